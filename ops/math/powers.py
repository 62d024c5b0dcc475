"""Powers, roots and logarithms in bases other than e."""

import math

import numpy as np

from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply
from unified.ops.basic.elementwise import define_ufunc, operands_of
from unified.ops.math.arithmetic import abs, log1p, maximum, pow
from unified.ops.math.logic import where

define_ufunc("Exp2", np.exp2)
define_ufunc("Log2", np.log2)
define_ufunc("Log10", np.log10)
define_ufunc("Cbrt", np.cbrt)


def exp2(x: TensorLike, /) -> Tensor:
    """2 to the power of each element."""
    return apply("Exp2", x)


def log2(x: TensorLike, /) -> Tensor:
    """The logarithm of each element in base 2."""
    return apply("Log2", x)


def log10(x: TensorLike, /) -> Tensor:
    """The logarithm of each element in base 10."""
    return apply("Log10", x)


def cbrt(x: TensorLike, /) -> Tensor:
    """The real cube root of each element."""
    return apply("Cbrt", x)


def float_power(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """`x1 ** x2`, computed in float64 or complex128 whatever the operands' dtypes."""
    return pow(*operands_of(np.float_power, x1, x2))


def _logaddexp2_in_parts(x: Tensor, y: Tensor) -> Tensor:
    # Equal infinities have no difference.
    return maximum(x, y) + where(x == y, 1, log1p(exp2(-abs(x - y))) * math.log2(math.e))


define_ufunc("LogAddExp2", np.logaddexp2, decompose=_logaddexp2_in_parts)


def logaddexp2(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """`log2(2**x1 + 2**x2)`, without overflow. A term of -inf gets no gradient."""
    return apply("LogAddExp2", x1, x2)
