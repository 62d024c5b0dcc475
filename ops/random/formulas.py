"""From random words to samples, by formulas that need no loop."""

import math

import numpy as np

from unified.core.dtypes import DType, float64, int64, uint64
from unified.core.tensor import Tensor
from unified.ops.basic.identity import astype
from unified.ops.math.arithmetic import cos, log, minimum, sqrt
from unified.ops.math.logic import bitwise_right_shift, where
from unified.ops.math.trigonometry import tan
from unified.ops.streams.words import threefry

_HALF = 2**32 - 1


def _leading_bits(words: Tensor, count: int, dtype: DType) -> Tensor:
    # Processors convert signed integers faster.
    return astype(astype(bitwise_right_shift(words, 64 - count), int64), dtype)


def unit(words: Tensor, dtype: DType = float64) -> Tensor:
    """Uniform in [0, 1), with all the digits of the dtype."""
    digits = np.finfo(dtype).nmant + 1
    return _leading_bits(words, digits, dtype) * 2.0**-digits


def open_unit(words: Tensor) -> Tensor:
    """Uniform in (0, 1) and symmetric about 0.5, so that quantile functions stay finite."""
    return (_leading_bits(words, 52, float64) + 0.5) * 2.0**-52


def normal(words: Tensor) -> Tensor:
    """Standard normal, by Box and Muller. Encrypting a word again gives the angle's bits."""
    angle = math.tau * unit(threefry(np.uint64(0), words))
    return sqrt(-2 * log(open_unit(words))) * cos(angle)


def exponential(words: Tensor) -> Tensor:
    """Exponential with mean 1, and never 0."""
    return -log(open_unit(words))


def laplace(words: Tensor) -> Tensor:
    """Standard Laplace."""
    u = open_unit(words)
    distance = -log(2 * minimum(u, 1 - u))
    return where(u < 0.5, -distance, distance)


def logistic(words: Tensor) -> Tensor:
    """Standard logistic."""
    u = open_unit(words)
    return log(u / (1 - u))


def gumbel(words: Tensor) -> Tensor:
    """Standard Gumbel."""
    return -log(exponential(words))


def cauchy(words: Tensor) -> Tensor:
    """Standard Cauchy."""
    return tan(math.pi * (open_unit(words) - 0.5))


def _upper_half(x: Tensor) -> Tensor:
    return bitwise_right_shift(x, 32)


def _high_product(x: Tensor, y: Tensor) -> Tensor:
    """The upper 64 bits of a product of words."""
    x_low, x_high, y_low, y_high = x & _HALF, _upper_half(x), y & _HALF, _upper_half(y)
    middle = x_high * y_low + _upper_half(x_low * y_low)
    return x_high * y_high + _upper_half(middle) + _upper_half(x_low * y_high + (middle & _HALF))


def below(span: Tensor, words: Tensor, more_words: Tensor) -> Tensor:
    """Uniform in `range(span)`, where a span of 0 stands for `2**64`.

    This scales a fraction of 128 bits, so no probability is off by one part in `2**64`.
    """
    fraction = words * span
    carry = astype(fraction + _high_product(more_words, span) < fraction, uint64)
    return where(span == 0, words, _high_product(words, span) + carry)
