"""The error function, and the standard normal distribution."""

import math

from unified.core.dtypes import float64
from unified.core.handles import Array
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply
from unified.ops.special.definitions import define_special, scipy_function


def _log_ndtr_slope(x: Array) -> Array:
    return math.sqrt(2 / math.pi) / scipy_function("erfcx")(x.astype(float64) * -math.sqrt(0.5))


define_special("Erf", "erf")
define_special("Erfc", "erfc")
define_special("ErfInv", "erfinv")
define_special("Ndtr", "ndtr")
define_special("Ndtri", "ndtri")
define_special("LogNdtr", "log_ndtr")
# The density over the distribution function, also where both underflow.
define_special("LogNdtrSlope", _log_ndtr_slope)


def erf(x: TensorLike, /) -> Tensor:
    """The error function."""
    return apply("Erf", x)


def erfc(x: TensorLike, /) -> Tensor:
    """`1 - erf(x)`, accurate for large `x`."""
    return apply("Erfc", x)


def erfinv(y: TensorLike, /) -> Tensor:
    """The inverse of `erf`."""
    return apply("ErfInv", y)


def ndtr(x: TensorLike, /) -> Tensor:
    """The probability that a standard normal variable is below `x`."""
    return apply("Ndtr", x)


def log_ndtr(x: TensorLike, /) -> Tensor:
    """`log(ndtr(x))`, accurate in both tails."""
    return apply("LogNdtr", x)


def ndtri(p: TensorLike, /) -> Tensor:
    """The inverse of `ndtr`: the quantiles of the standard normal distribution."""
    return apply("Ndtri", p)
