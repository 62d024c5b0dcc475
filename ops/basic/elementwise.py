"""Defining elementwise ops, with NumPy's broadcasting and promotion."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from unified.core import opdef
from unified.core.dims import same
from unified.core.dtypes import DType, int64, uint64
from unified.core.errors import DTypeError
from unified.core.shapes import broadcast_shapes
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply, as_tensor

_PYTHON_TYPES = {"i": int, "f": float, "c": complex}


def define_elementwise(
    name: str,
    kernel: Callable[..., ArrayLike],
    dtypes: Callable[..., Sequence[DType]],
    **traits: Any,
) -> None:
    """Register an op. `dtypes(*specs)` gives each operand's working dtype, then the output's."""

    def infer(*specs: TensorSpec) -> TensorSpec:
        dtype = dtypes(*specs)[-1]
        shaped = [spec for spec in specs if spec.shape] or specs
        first = shaped[0]
        if (
            first.dtype is dtype
            and not first.weak
            and all(same(x.shape, first.shape) for x in shaped[1:])
        ):
            return first  # The usual case, which a long trace meets thousands of times.
        return TensorSpec(broadcast_shapes(name, *[spec.shape for spec in specs]), dtype)

    def narrows_python_integer(*specs: TensorSpec) -> bool:
        return any(
            spec.weak and spec.dtype == int64 and dtype.kind in "iu" and dtype != int64
            for spec, dtype in zip(specs, dtypes(*specs), strict=False)
        )

    traits.setdefault("can_raise", narrows_python_integer)
    opdef.define(
        name,
        kernel,
        infer,
        kind=opdef.Kind.ELEMENTWISE,
        operand_dtypes=lambda *specs: dtypes(*specs)[:-1],
        **traits,
    )


@functools.cache
def _resolve_dtypes(
    name: str, ufunc: np.ufunc, kinds: tuple[tuple[DType, bool], ...]
) -> Sequence[DType]:
    all_weak = all(weak for _, weak in kinds)
    given = [_PYTHON_TYPES.get(d.kind, d) if weak and not all_weak else d for d, weak in kinds]
    try:
        return ufunc.resolve_dtypes((*given, None))
    except TypeError:
        names = " and ".join(str(dtype) for dtype, _ in kinds)
        raise DTypeError(f"{name} is not defined for {names}; cast with un.astype first") from None


def ufunc_dtypes(name: str, ufunc: np.ufunc) -> Callable[..., Sequence[DType]]:
    """The `dtypes` function of an op that promotes as this NumPy ufunc does."""
    return lambda *specs: _resolve_dtypes(name, ufunc, tuple([(x.dtype, x.weak) for x in specs]))


def operands_of(ufunc: np.ufunc, *operands: TensorLike) -> list[Tensor]:
    """The operands in the dtypes that this ufunc works in, for a function that stands for it."""
    tensors = [as_tensor(x) for x in operands]
    dtypes = ufunc_dtypes(ufunc.__name__, ufunc)(*[x._handle for x in tensors])
    return [
        x if x.dtype == dtype and not x._handle.weak else apply("Cast", x, dtype=dtype)
        for x, dtype in zip(tensors, dtypes, strict=False)
    ]


def define_ufunc(name: str, ufunc: np.ufunc, **traits: Any) -> None:
    """Register a NumPy ufunc as an op."""
    kernel = traits.pop("kernel", ufunc)
    define_elementwise(name, kernel, ufunc_dtypes(name, ufunc), arity=ufunc.nin, **traits)


def define_comparison(name: str, ufunc: np.ufunc) -> None:
    """Register a comparison, which takes Python integers at their true value."""
    promoted = ufunc_dtypes(name, ufunc)

    def dtypes(*specs: TensorSpec) -> Sequence[DType]:
        x, y, result = promoted(*specs)
        widen = x.kind in "iu" and uint64 not in (x, y) and any(spec.weak for spec in specs)
        return (int64, int64, result) if widen else (x, y, result)

    define_elementwise(name, ufunc, dtypes, arity=2, can_raise=None)
