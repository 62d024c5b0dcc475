"""Questions about dtypes, and the Array API's inspection of this library."""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from unified.core.attributes import MOST_AXES
from unified.core.context import current_frame
from unified.core.devices import DeviceLike, check_device, devices
from unified.core.dtypes import SCALAR_DTYPES, DType, as_dtype, complex128, float64, int64
from unified.core.errors import ArgumentError, DTypeError
from unified.core.handles import CPU
from unified.core.spec import HasSpec, TensorSpec, promote
from unified.core.tensor import Tensor

_STANDARD_DTYPES = [np.dtype(code) for code in "?bhiqBHIQfdFD"]

#: A dtype, or a value that has one.
_HasDType: TypeAlias = DTypeLike | Tensor | np.ndarray | np.generic | complex
#: A dtype, a name such as "real floating", or a tuple of them.
_DTypeKind: TypeAlias = DTypeLike | tuple[DTypeLike, ...]


def _spec(value: Any) -> HasSpec:
    if isinstance(value, Tensor):
        return value._handle
    if type(value) in SCALAR_DTYPES:
        return TensorSpec((), SCALAR_DTYPES[type(value)], weak=True)
    return TensorSpec((), value.dtype if isinstance(value, np.ndarray | np.generic) else value)


def result_type(*arrays_and_dtypes: _HasDType) -> DType:
    """The dtype in which these tensors, scalars and dtypes are combined."""
    if not arrays_and_dtypes:
        raise ArgumentError("result_type needs at least one tensor or dtype")
    return promote(*map(_spec, arrays_and_dtypes))


def can_cast(
    from_: _HasDType,
    to: DTypeLike,
    /,
    casting: Literal["no", "equiv", "safe", "same_kind", "unsafe"] = "safe",
) -> bool:
    """Whether a tensor or dtype can be cast to the dtype `to`; by default, without loss."""
    return bool(np.can_cast(_spec(from_).dtype, as_dtype(to), casting))


def isdtype(dtype: DTypeLike, kind: _DTypeKind) -> bool:
    """Whether a dtype is of a kind: a dtype, a name such as "real floating", or a tuple of them."""
    try:
        return bool(np.isdtype(as_dtype(dtype), kind))
    except (TypeError, ValueError) as error:
        raise ArgumentError(f"isdtype: {error.args[0]}") from None


@dataclass(frozen=True)
class FloatInfo:
    """The limits of a floating dtype, as Python numbers."""

    __module__ = "unified.types"

    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    smallest_subnormal: float
    tiny: float
    dtype: DType


@dataclass(frozen=True)
class IntegerInfo:
    """The limits of an integer dtype."""

    __module__ = "unified.types"

    bits: int
    max: int
    min: int
    dtype: DType


def finfo(type: _HasDType, /) -> FloatInfo:
    """The limits of a floating dtype or tensor; for a complex one, those of its parts."""
    if (dtype := _spec(type).dtype).kind not in "fc":
        raise DTypeError(f"finfo needs a floating dtype, not {dtype}; iinfo is for integers")
    info = np.finfo(dtype)
    limits = info.eps, info.max, info.min, info.tiny, info.smallest_subnormal
    eps, largest, lowest, normal, subnormal = map(float, limits)
    return FloatInfo(info.bits, eps, largest, lowest, normal, subnormal, normal, info.dtype)


def iinfo(type: _HasDType, /) -> IntegerInfo:
    """The limits of an integer dtype or tensor."""
    if (dtype := _spec(type).dtype).kind not in "iu":
        raise DTypeError(f"iinfo needs an integer dtype, not {dtype}; finfo is for floats")
    info = np.iinfo(dtype)
    return IntegerInfo(info.bits, int(info.max), int(info.min), dtype)


class NamespaceInfo:
    """What the Array API lets code ask of a library."""

    __module__ = "unified.types"

    def capabilities(self) -> dict[str, bool | int]:
        """What works here and now. Shapes cannot depend on data in a trace or a `vmap`."""
        has_values = current_frame().has_values
        return {
            "boolean indexing": has_values,
            "data-dependent shapes": has_values,
            "max dimensions": MOST_AXES,
        }

    def default_device(self) -> str:
        """The device on which tensors are made."""
        return CPU

    def devices(self) -> tuple[DeviceLike, ...]:
        """Every device."""
        return devices()

    def default_dtypes(self, *, device: DeviceLike | None = None) -> dict[str, DType]:
        """The dtype of each kind that is used where none is given."""
        check_device(device)
        floats = {"real floating": float64, "complex floating": complex128}
        return floats | {"integral": int64, "indexing": int64}

    def dtypes(
        self, *, device: DeviceLike | None = None, kind: _DTypeKind | None = None
    ) -> dict[str, DType]:
        """The standard's dtypes of a kind, by name."""
        check_device(device)
        return {x.name: x for x in _STANDARD_DTYPES if kind is None or isdtype(x, kind)}


__array_namespace_info__ = NamespaceInfo
