"""What the special functions share: real operands, and SciPy's kernels, loaded on first use."""

import functools
import importlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from unified.core import opdef
from unified.core.dtypes import DType, complex64, complex128, float16, float32, float64
from unified.core.errors import ArgumentError, DTypeError
from unified.core.handles import Array
from unified.core.shapes import broadcast_shapes
from unified.core.spec import TensorSpec, promote
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, as_tensor
from unified.ops.basic.identity import astype, with_value
from unified.ops.math.logic import where
from unified.ops.math.rounding import trunc


def floating_dtype(name: str, dtype: DType) -> DType:
    """The dtype in which a real function gives its result: integers and booleans give float64."""
    if dtype.kind == "c":
        raise DTypeError(f"{name} takes real numbers, not {dtype}; take un.real or un.abs first")
    return dtype if dtype.kind == "f" else float64


def as_floats(name: str, x: TensorLike) -> Tensor:
    """An operand of the function `name`, as real floating-point numbers."""
    x = as_tensor(x)
    return astype(x, floating_dtype(name, x.dtype), copy=False)


@functools.cache
def scipy_function(name: str) -> Callable[..., Array]:
    """The function of this name in `scipy.special`."""
    function: Callable[..., Array] = getattr(importlib.import_module("scipy.special"), name)
    return function


def _complex_dtype(name: str, dtype: DType) -> DType:
    return np.result_type(dtype, complex64) if dtype.kind in "fc" else complex128


def define_special(
    name: str,
    compute: str | Callable[..., Array],
    *,
    is_complex: bool = False,
    widens: bool = False,
    **traits: Any,
) -> None:
    """Register an elementwise op on real floats, or on complex ones.

    `compute` takes operands of one dtype, of single or double precision; if it `widens`, of double.
    A string names SciPy's function.
    """
    result_dtype = _complex_dtype if is_complex else floating_dtype
    least = float64 if widens else float32

    def kernel(*operands: Array, **attrs: object) -> Array:
        function = scipy_function(compute) if isinstance(compute, str) else compute
        dtype = result_dtype(name, np.result_type(*operands))
        working = np.promote_types(dtype, least)
        result = function(*[np.asarray(x, working) for x in operands], **attrs)
        return result.astype(dtype, copy=False)

    def dtypes(*specs: TensorSpec) -> Sequence[DType]:
        return [result_dtype(name, promote(*specs))] * len(specs)

    def infer(*specs: TensorSpec, **attrs: object) -> TensorSpec:
        dtype = dtypes(*specs)[0]
        return TensorSpec(broadcast_shapes(name, *[spec.shape for spec in specs]), dtype)

    opdef.define(name, kernel, infer, kind=opdef.Kind.ELEMENTWISE, operand_dtypes=dtypes, **traits)


def widened(x: Tensor) -> Tensor:
    """float16 as float32. Its squares overflow from 256, and a sum of ones from 65,520."""
    return astype(x, float32) if x.dtype == float16 else x


def polynomial(x: Tensor, coefficients: Sequence[Tensor | float]) -> Tensor:
    """The polynomial with these two or more coefficients, lowest power first."""
    total = coefficients[-1] * x + coefficients[-2]
    for coefficient in coefficients[-3::-1]:
        total = total * x + coefficient
    return total


def as_float64(name: str, *operands: TensorLike) -> tuple[DType, list[Tensor]]:
    """The dtype of the result of the real function `name`, and its operands in float64."""
    tensors = [as_tensor(x) for x in operands]
    broadcast_shapes(name, *[x.shape for x in tensors])
    dtype = floating_dtype(name, promote(*[x.handle for x in tensors]))
    return dtype, [astype(x, float64, copy=False) for x in tensors]


def in_float64(formula: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """A decorator for a formula of float64 tensors, which lets it take any real operands."""

    @functools.wraps(formula)
    def function(*operands: TensorLike) -> Tensor:
        dtype, wide = as_float64(formula.__name__, *operands)
        return astype(formula(*wide), dtype, copy=False)

    return function


def whole_order(n: Tensor) -> Tensor:
    """An order cut to a whole number, as SciPy does. A derivative reaches it, and so raises."""
    return with_value(n, where(abs(n) < 2**31, trunc(n), np.nan))


def known_orders(name: str, n: TensorLike) -> Array:
    """Orders or degrees that say which ops are needed, and so cannot be traced."""
    orders = np.asarray(n)
    is_valid = orders.dtype.kind in "iuf" and np.all((orders >= 0) & (orders < 2**31))
    if not is_valid or np.any(orders != np.floor(orders)):
        raise ArgumentError(f"the order of {name} is a whole number, 0 or more, not {n!r}")
    return orders.astype(int)
