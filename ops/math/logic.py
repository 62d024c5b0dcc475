"""Comparisons, logic, bitwise ops, tests for special values, and `where`."""

from collections.abc import Sequence

import numpy as np

from unified.core.dtypes import DType, bool_
from unified.core.handles import Array
from unified.core.spec import TensorSpec, promote
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply
from unified.ops.basic.creation import to_tensor
from unified.ops.basic.elementwise import define_comparison, define_elementwise, define_ufunc
from unified.ops.math.complex_parts import imag, is_complex, real

define_comparison("Equal", np.equal)
define_comparison("NotEqual", np.not_equal)
define_comparison("Less", np.less)
define_comparison("LessEqual", np.less_equal)
define_ufunc("And", np.bitwise_and)
define_ufunc("Or", np.bitwise_or)
define_ufunc("Xor", np.bitwise_xor)
define_ufunc("Not", np.invert)
define_ufunc("LeftShift", np.left_shift)
define_ufunc("RightShift", np.right_shift)
define_ufunc("SignBit", np.signbit)
define_ufunc("IsFinite", np.isfinite)


def equal(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """`x1 == x2`, elementwise."""
    return apply("Equal", x1, x2)


def not_equal(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """`x1 != x2`, elementwise."""
    return apply("NotEqual", x1, x2)


def less(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """`x1 < x2`, elementwise."""
    return apply("Less", x1, x2)


def less_equal(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """`x1 <= x2`, elementwise."""
    return apply("LessEqual", x1, x2)


def greater(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """`x1 > x2`, elementwise."""
    return apply("Less", x2, x1)


def greater_equal(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """`x1 >= x2`, elementwise."""
    return apply("LessEqual", x2, x1)


def bitwise_and(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """`x1 & x2`, for booleans and integers."""
    return apply("And", x1, x2)


def bitwise_or(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """`x1 | x2`, for booleans and integers."""
    return apply("Or", x1, x2)


def bitwise_xor(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """`x1 ^ x2`, for booleans and integers."""
    return apply("Xor", x1, x2)


def bitwise_invert(x: TensorLike, /) -> Tensor:
    """`~x`, for booleans and integers."""
    return apply("Not", x)


def bitwise_left_shift(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """`x1 << x2`, for integers. A negative or oversized count shifts every bit out."""
    return apply("LeftShift", x1, x2)


def bitwise_right_shift(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """`x1 >> x2`, which keeps the sign. A negative or oversized count shifts every bit out."""
    return apply("RightShift", x1, x2)


def logical_and(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """Whether both elements of each pair are non-zero."""
    return to_tensor(x1, dtype=bool_) & to_tensor(x2, dtype=bool_)


def logical_or(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """Whether either element of each pair is non-zero."""
    return to_tensor(x1, dtype=bool_) | to_tensor(x2, dtype=bool_)


def logical_xor(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """Whether exactly one element of each pair is non-zero."""
    return to_tensor(x1, dtype=bool_) ^ to_tensor(x2, dtype=bool_)


def logical_not(x: TensorLike, /) -> Tensor:
    """Whether each element is zero."""
    return ~to_tensor(x, dtype=bool_)


def signbit(x: TensorLike, /) -> Tensor:
    """Whether the sign bit of each element is set, as it is for -0.0."""
    x = to_tensor(x)
    return x < 0 if x.dtype.kind in "biu" else apply("SignBit", x)


def isfinite(x: TensorLike, /) -> Tensor:
    """Whether each element is neither NaN nor infinite."""
    return apply("IsFinite", x)


def isnan(x: TensorLike, /) -> Tensor:
    """Whether each element is NaN."""
    x = to_tensor(x)
    return not_equal(x, x)


def isinf(x: TensorLike, /) -> Tensor:
    """Whether each element is infinite. A complex one is if either part is."""
    x = to_tensor(x)
    return isinf(real(x)) | isinf(imag(x)) if is_complex(x) else ~(isfinite(x) | isnan(x))


def isposinf(x: TensorLike, /) -> Tensor:
    """Whether each element is positive infinity."""
    return ~signbit(x) & isinf(x)


def isneginf(x: TensorLike, /) -> Tensor:
    """Whether each element is negative infinity."""
    return signbit(x) & isinf(x)


# For fewer elements, `np.where` is quick enough not to ask what they are.
_LEAST_MASKED_BY_BITS = 4096


def _where(condition: Array, x: Array | complex, y: Array | complex) -> Array:
    dtype = np.result_type(x, y)
    is_large = type(condition) is np.ndarray and condition.size >= _LEAST_MASKED_BY_BITS
    if is_large and type(y) is int and y == 0 and dtype.kind == "f" and condition.dtype == bool_:
        # Gradients mask much. `np.where` branches on each element, which takes five times as long.
        bits: Array = np.asarray(x, dtype).view(f"i{dtype.itemsize}") * condition
        return bits.view(dtype)
    return np.where(condition, np.asarray(x, dtype), np.asarray(y, dtype))


def _where_dtypes(condition: TensorSpec, x: TensorSpec, y: TensorSpec) -> Sequence[DType]:
    return [bool_, *[promote(x, y)] * 3]


define_elementwise("Where", _where, _where_dtypes, arity=3, linear=True, selects=True)


def where(condition: TensorLike, x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """Elements of `x1` where `condition` holds, and of `x2` elsewhere.

    An element that is not chosen adds exactly zero to gradients, even if it is NaN or infinite.
    """
    return apply("Where", to_tensor(condition, dtype=bool_), x1, x2)
