"""Elementwise arithmetic and mathematical functions."""

import functools
from collections.abc import Sequence

import numpy as np

from unified.core.dtypes import DType
from unified.core.errors import ArgumentError, RangeError
from unified.core.handles import Array
from unified.core.spec import TensorSpec, promote
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply, as_tensor
from unified.ops.basic.creation import to_tensor
from unified.ops.basic.elementwise import (
    define_elementwise,
    define_ufunc,
    operands_of,
    ufunc_dtypes,
)
from unified.ops.math import complex_kernels
from unified.ops.math.complex_parts import from_parts, imag, is_complex, real
from unified.ops.math.logic import isfinite, isinf, where

define_ufunc("Add", np.add, linear=True)
define_ufunc("Sub", np.subtract, linear=True)
define_ufunc("Neg", np.negative, linear=True)
define_ufunc("Mul", np.multiply)
define_ufunc("Div", np.true_divide)
define_ufunc("Mod", np.remainder)
define_ufunc("Maximum", np.maximum)
define_ufunc("Minimum", np.minimum)
define_ufunc("Abs", np.absolute)
define_ufunc("Hypot", np.hypot)
define_ufunc("Sign", np.sign)
define_ufunc("Floor", np.floor)
define_ufunc("Square", np.square)
define_ufunc("Sqrt", np.sqrt)
define_ufunc("Exp", np.exp)
define_ufunc("Expm1", np.expm1, kernel=complex_kernels.expm1)
define_ufunc("Log", np.log)
define_ufunc("Log1p", np.log1p, kernel=complex_kernels.log1p)
define_ufunc("Sin", np.sin)
define_ufunc("Cos", np.cos)
define_ufunc("Tanh", np.tanh, kernel=complex_kernels.tanh)


def add(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """`x1 + x2`, elementwise."""
    return apply("Add", x1, x2)


def subtract(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """`x1 - x2`, elementwise."""
    return apply("Sub", x1, x2)


def multiply(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """`x1 * x2`, elementwise."""
    return apply("Mul", x1, x2)


def divide(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """`x1 / x2`, elementwise."""
    return apply("Div", x1, x2)


def _floor_divide(x: Array, y: Array) -> Array:
    quotient = np.floor_divide(x, y)
    if quotient.dtype.kind != "f":
        return quotient
    x, y = np.asarray(x, quotient.dtype), np.asarray(y, quotient.dtype)
    return np.where(np.isinf(x) | np.isinf(y), x / y, quotient)


define_ufunc("FloorDiv", np.floor_divide, kernel=_floor_divide)


def floor_divide(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """`x1 // x2`, elementwise. With an infinity it is `x1 / x2`, as the Array API prefers."""
    return apply("FloorDiv", x1, x2)


def remainder(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """`x1 % x2`, elementwise, with the sign of `x2`."""
    return apply("Mod", x1, x2)


def maximum(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """The larger of each pair, or NaN if either is. Ties share the gradient equally."""
    return apply("Maximum", x1, x2)


def minimum(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """The smaller of each pair, or NaN if either is. Ties share the gradient equally."""
    return apply("Minimum", x1, x2)


def reciprocal(x: TensorLike, /) -> Tensor:
    """`1 / x`, in the dtype of `x`: as in NumPy, that is 0 for an integer above 1."""
    (x,) = operands_of(np.reciprocal, x)
    return to_tensor(1 / x, dtype=x.dtype)


def negative(x: TensorLike, /) -> Tensor:
    """`-x`, elementwise."""
    return apply("Neg", x)


def positive(x: TensorLike, /) -> Tensor:
    """`+x`: the same values."""
    return to_tensor(x, copy=True)


def abs(x: TensorLike, /) -> Tensor:
    """The absolute value of each element. Its gradient at 0 is 0."""
    x = as_tensor(x)
    return hypot(real(x), imag(x)) if is_complex(x) else apply("Abs", x)


def fabs(x: TensorLike, /) -> Tensor:
    """The absolute value of each real element, as a float."""
    return abs(*operands_of(np.fabs, x))


def hypot(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """`sqrt(x1**2 + x2**2)`, without overflow or underflow. Its gradient at the origin is 0."""
    return apply("Hypot", x1, x2)


def sign(x: TensorLike, /) -> Tensor:
    """-1, 0 or 1 for each element, and NaN for NaN. For a complex one, `x / abs(x)`, or 0 at 0."""
    x = as_tensor(x)
    if not is_complex(x):
        return apply("Sign", x)
    a, b = real(x), imag(x)
    size = hypot(a, b)

    def part(one: Tensor, other: Tensor) -> Tensor:
        return where(isinf(one) & isfinite(other), sign(one), div_no_nan(one, size))

    return from_parts(part(a, b), part(b, a))


def floor(x: TensorLike, /) -> Tensor:
    """Each element rounded down."""
    return apply("Floor", x)


def square(x: TensorLike, /) -> Tensor:
    """`x * x`, elementwise."""
    return apply("Square", x)


def sqrt(x: TensorLike, /) -> Tensor:
    """The square root of each element."""
    return apply("Sqrt", x)


def exp(x: TensorLike, /) -> Tensor:
    """e to the power of each element."""
    return apply("Exp", x)


def expm1(x: TensorLike, /) -> Tensor:
    """`exp(x) - 1`, accurate near 0."""
    return apply("Expm1", x)


def log(x: TensorLike, /) -> Tensor:
    """The natural logarithm of each element."""
    return apply("Log", x)


def log1p(x: TensorLike, /) -> Tensor:
    """`log(1 + x)`, accurate near 0."""
    return apply("Log1p", x)


def sin(x: TensorLike, /) -> Tensor:
    """The sine of each element, in radians."""
    return apply("Sin", x)


def cos(x: TensorLike, /) -> Tensor:
    """The cosine of each element, in radians."""
    return apply("Cos", x)


def tanh(x: TensorLike, /) -> Tensor:
    """The hyperbolic tangent of each element."""
    return apply("Tanh", x)


def _power(x: Array, y: Array) -> Array:
    if np.ndim(y):
        # NumPy takes a square root for a repeated exponent of 0.5, which rounds differently.
        # Whether an array's elements are stored once or many times must not change a result.
        y = np.broadcast_to(y, np.broadcast_shapes(np.shape(x), y.shape)).copy()
    try:
        power = np.power(x, y)
    except ValueError:
        raise RangeError("an integer cannot be raised to a negative power; use floats") from None
    if np.size(y) == 1 and power.dtype.kind == "f" and np.asarray(y, power.dtype) == 0.5:
        return np.where(x == -np.inf, np.inf, power + 0)  # Unlike a root, at -inf and -0.0.
    return power


_power_dtypes = ufunc_dtypes("Pow", np.power)
define_ufunc(
    "Pow", np.power, kernel=_power, can_raise=lambda *specs: _power_dtypes(*specs)[-1].kind in "iu"
)


def pow(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """`x1 ** x2`, elementwise."""
    return square(x1) if type(x2) is int and x2 == 2 else apply("Pow", x1, x2)


def _logaddexp_in_parts(x: Tensor, y: Tensor) -> Tensor:
    # Equal infinities have no difference.
    return maximum(x, y) + log1p(exp(where(x == y, 0, -abs(x - y))))


define_ufunc("LogAddExp", np.logaddexp, decompose=_logaddexp_in_parts)


def logaddexp(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """`log(exp(x1) + exp(x2))`, without overflow. A term of -inf gets no gradient."""
    return apply("LogAddExp", x1, x2)


def _div_no_nan(x: Array, y: Array) -> Array:
    quotient = np.true_divide(x, y)
    return np.where(np.asarray(y, quotient.dtype) == 0, 0, quotient)


define_ufunc(
    "DivNoNan", np.true_divide, kernel=_div_no_nan, decompose=lambda x, y: where(y == 0, 0, x / y)
)


def div_no_nan(x: TensorLike, y: TensorLike, /) -> Tensor:
    """`x / y`, but 0, with gradients of 0, wherever `y` is 0."""
    return apply("DivNoNan", x, y)


def _add_n(*terms: Array) -> Array:
    dtype = np.result_type(*terms)
    return functools.reduce(np.add, [np.asarray(term, dtype) for term in terms])


def _add_n_dtypes(*specs: TensorSpec) -> Sequence[DType]:
    if not specs:
        raise ArgumentError("add_n needs at least one tensor")
    return [promote(*specs)] * (len(specs) + 1)


define_elementwise(
    "AddN",
    _add_n,
    _add_n_dtypes,
    arity=None,
    linear=True,
    decompose=lambda *xs: functools.reduce(add, xs),
)


def add_n(tensors: Sequence[TensorLike], /) -> Tensor:
    """The sum of several tensors, added in order."""
    return apply("AddN", *tensors)
