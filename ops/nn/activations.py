"""Activation functions. At a kink, each has the slope of its left side, as `relu` does."""

import math

from unified.core.errors import ArgumentError
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike
from unified.ops.math.arithmetic import abs, expm1, multiply, sign, square
from unified.ops.math.logic import isnan, where
from unified.ops.special.definitions import as_floats
from unified.ops.special.logistic import expit
from unified.ops.special.normal import ndtr

# The constants with which selu keeps a mean of 0 and a variance of 1.
_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805
# The approximate gelu is `x * expit(x * (linear + cubic * x**2))`.
_GELU_LINEAR = math.sqrt(8 / math.pi)
_GELU_CUBIC = 0.044715 * _GELU_LINEAR


def silu(x: TensorLike, /) -> Tensor:
    """`x * sigmoid(x)`, also known as swish."""
    x = as_floats("silu", x)
    return multiply(x, expit(x))


def gelu(x: TensorLike, /, *, approximate: bool = False) -> Tensor:
    """`x * ndtr(x)`. With `approximate=True`, the usual approximation by `tanh`."""
    if approximate not in (True, False):
        raise ArgumentError(f"approximate is True or False, not {approximate!r}")
    x = as_floats("gelu", x)
    # `(1 + tanh(u)) / 2` is `expit(2 * u)`, which keeps its digits in the left tail.
    gate = expit(x * (_GELU_LINEAR + _GELU_CUBIC * square(x))) if approximate else ndtr(x)
    return multiply(x, gate)


def elu(x: TensorLike, /, alpha: TensorLike = 1.0) -> Tensor:
    """`x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere."""
    x = as_floats("elu", x)
    return where(x > 0, x, alpha * expm1(x))


def selu(x: TensorLike, /) -> Tensor:
    """The self-normalising `elu`: about `1.0507 * elu(x, 1.6733)`."""
    return _SELU_SCALE * elu(as_floats("selu", x), _SELU_ALPHA)


def leaky_relu(x: TensorLike, /, negative_slope: TensorLike = 0.01) -> Tensor:
    """`x` where it is positive, and `negative_slope * x` elsewhere."""
    x = as_floats("leaky_relu", x)
    # As a product, its gradient is one multiplication. NaN has no slope.
    slope = where(x <= 0, negative_slope, where(isnan(x), math.nan, x.dtype.type(1)))
    return multiply(x, slope)


def softsign(x: TensorLike, /) -> Tensor:
    """`x / (1 + abs(x))`."""
    x = as_floats("softsign", x)
    size = abs(x)
    gap = 1 / (1 + size)
    # Far out, the two terms of the product's derivative would cancel.
    return where(size < 1, x * gap, sign(x) * (1 - gap))
