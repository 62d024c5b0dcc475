"""Ops that leave values as they are, check them, or only change their dtype."""

from collections.abc import Sequence
from typing import TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from unified.core import tree
from unified.core.attributes import Attribute, check_dtype, check_flag, check_text
from unified.core.devices import DeviceLike
from unified.core.dims import differ
from unified.core.dtypes import (
    SCALAR_DTYPES,
    DType,
    as_dtype,
    float64,
    int32,
    int64,
    uint32,
    uint64,
)
from unified.core.errors import DTypeError, NumericsError, ShapeError
from unified.core.handles import Array, is_permuted
from unified.core.opdef import Kind, define
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply, apply_many, as_tensor
from unified.core.tensor.inputs import ALIGNMENT

T = TypeVar("T")


def _itself(x: T) -> T:
    return x


def _second(old: object, new: T) -> T:
    return new


def _infer_assign(old: TensorSpec, new: TensorSpec) -> TensorSpec:
    if differ(old.shape, new.shape):
        raise ShapeError(f"cannot assign a value of shape {new.shape} to one of shape {old.shape}")
    return TensorSpec(old.shape, new.dtype, weak=new.weak)


def _all(*xs: T) -> tuple[T, ...]:
    return xs


define("Identity", _itself, _itself, kind=Kind.ELEMENTWISE, linear=True, transparent=True)
define("StopGradient", _itself, _itself, kind=Kind.ELEMENTWISE, transparent=True)
# The accuracy that a solver is asked for. No derivative passes, and a context may tighten it.
define("Tolerance", _itself, _itself, kind=Kind.ELEMENTWISE, transparent=True)
define("IdentityN", _all, _all, arity=None, several_outputs=True, transparent=True)
# The same, but it stays through the passes, and what follows it is not moved ahead of it.
define("Barrier", _all, _all, arity=None, several_outputs=True)
# A variable's new value, whose gradient goes to the old one.
define("Assign", _second, _infer_assign, arity=2, kind=Kind.ELEMENTWISE, transparent=True)


@overload
def stop_gradient(x: Tensor, /) -> Tensor: ...
@overload
def stop_gradient(x: tree.Tree, /) -> tree.Tree: ...
def stop_gradient(x: tree.Tree, /) -> tree.Tree:
    """The same value, or container of values, through which no derivative passes."""
    return tree.map(lambda leaf: apply("StopGradient", leaf), x)


def with_value(formula: Tensor, value: Tensor) -> Tensor:
    """`value`, with the derivatives of a finite formula that equals it but for rounding."""
    return stop_gradient(value) + (formula - stop_gradient(formula))


def as_tolerance(x: TensorLike, /) -> Tensor:
    """The same value, marked as the accuracy that a solver is asked for."""
    return apply("Tolerance", x)


def identity_n(tensors: Sequence[TensorLike], /) -> list[Tensor]:
    """The same tensors, as the outputs of one op."""
    return apply_many("IdentityN", *tensors)


def _float_to_integer(x: Array, dtype: DType) -> Array:
    # C leaves values out of range undefined. This is what NumPy gives on x86, on every machine.
    through = int64 if dtype in (int64, uint32, uint64) else int32
    lowest = np.iinfo(through).min
    x = x.astype(float64)
    result = np.where((x >= lowest) & (x < -float(lowest)), x, lowest).astype(through).astype(dtype)
    return (
        np.where((x >= 2.0**63) & (x < 2.0**64), x.astype(dtype), result)
        if dtype == uint64
        else result
    )


def _check_cast(source: DType, dtype: DType) -> None:
    if source.kind == "c" and dtype.kind not in "cb":
        raise DTypeError(f"casting {source} to {dtype} would drop the imaginary part")


def _needs_own_memory(x: Array) -> bool:
    """Whether a copy of a value has to be a real one. Otherwise it can share, as values are fixed.

    That is so if someone else can change the memory, if a much larger array would be kept alive,
    or if the axes are permuted, which those of NumPy's `.copy()` are not.
    """
    owner = x.base if isinstance(x.base, np.ndarray) else x
    return owner.base is not None or owner.nbytes > 2 * x.nbytes + ALIGNMENT or is_permuted(x)


def _cast(x: ArrayLike, dtype: DTypeLike, weak: bool) -> ArrayLike:
    x, dtype = np.asarray(x), as_dtype(dtype)
    _check_cast(x.dtype, dtype)
    truncates = x.dtype.kind == "f" and dtype.kind in "iu"
    result = _float_to_integer(x, dtype) if truncates else x.astype(dtype, copy=False)
    if result is x and _needs_own_memory(x):
        result = x.copy()
    return result.item() if weak else result


def _infer_cast(x: TensorSpec, dtype: DTypeLike, weak: bool) -> TensorSpec:
    _check_cast(x.dtype, as_dtype(dtype))
    return TensorSpec(x.shape, dtype, weak=weak)


define(
    "Cast",
    _cast,
    _infer_cast,
    attributes={"dtype": Attribute(check_dtype), "weak": Attribute(check_flag, default=False)},
    kind=Kind.ELEMENTWISE,
    linear=True,
)


def astype(
    x: TensorLike, dtype: DTypeLike, /, *, copy: bool = True, device: DeviceLike | None = None
) -> Tensor:
    """The same values in another dtype. With `copy=False`, `x` itself if it already has it."""
    if device is not None:
        return astype(x, dtype, copy=copy).to_device(device)
    tensor, dtype = as_tensor(x), as_dtype(dtype)
    if not copy and tensor.dtype == dtype and not tensor._handle.weak:
        return tensor
    return apply("Cast", tensor, dtype=dtype)


def weaken(x: Tensor) -> Tensor:
    """A scalar of a default dtype as a stand-in for a Python scalar."""
    return apply("Cast", x, dtype=x.dtype, weak=True) if x.dtype in SCALAR_DTYPES.values() else x


def _check_numerics(x: Array, message: str) -> Array:
    finite = np.isfinite(x)
    if not finite.all():
        first = tuple(map(int, np.argwhere(~finite)[0]))
        place = f" at {list(first)}" if first else ""
        raise NumericsError(f"{message}: found {np.asarray(x)[first]}{place}")
    return x


define(
    "CheckNumerics",
    _check_numerics,
    lambda x, message: x,
    attributes={"message": Attribute(check_text)},
    kind=Kind.ELEMENTWISE,
    can_raise=lambda x, message: True,
)


def check_numerics(x: TensorLike, message: str) -> Tensor:
    """`x`, unless it holds NaN or infinity: then `NumericsError`. Its gradient is checked too."""
    return apply("CheckNumerics", x, message=str(message))
