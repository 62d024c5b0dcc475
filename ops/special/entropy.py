"""Products with logarithms, in which `0 * log(0)` is 0.

They are ops, as a `where` that put the zero there would also cut the derivative by the factor.
"""

import functools
import math

import numpy as np

from unified.core.attributes import Attribute, check_order
from unified.core.handles import Array
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply
from unified.ops.math.arithmetic import divide, log, log1p
from unified.ops.math.logic import isnan, where
from unified.ops.special.definitions import define_special


def _zero_with(x: Tensor, y: Tensor, otherwise: Tensor) -> Tensor:
    return where((x == 0) & ~isnan(y), 0, otherwise)


def _xlogy_slope(x: Array, y: Array, power: int) -> Array:
    quotient = functools.reduce(np.divide, [np.where(y < 0, math.nan, y + 0.0)] * power, x)
    return np.where((x == 0) & (y == y), 0, quotient)


def _xlogy_slope_in_parts(x: Tensor, y: Tensor, power: int) -> Tensor:
    return _zero_with(x, y, functools.reduce(divide, [log_domain(y)] * power, x))


def log_domain(x: Tensor) -> Tensor:
    """`x` where it has a logarithm and NaN elsewhere, for a slope to be divided by."""
    return x + where(x < 0, math.nan, x.dtype.type(0))


def log_ratio(x: Tensor, y: Tensor) -> Tensor:
    """`log(x / y)`, also where the ratio is out of range. NaN if either is negative."""
    ratio = x / y
    in_range = (ratio > np.finfo(ratio.dtype).smallest_normal) & (ratio < math.inf) & (x > 0)
    return where(in_range, log(ratio), log(x) - log(y))


def _rel_entr_in_parts(x: Tensor, y: Tensor) -> Tensor:
    close = (x > 0.5 * y) & (x < 2 * y)
    inside = x * where(close, log1p((x - y) / y), log_ratio(x, y))
    outside = ((x <= 0) | (y <= 0)) & ~(isnan(x) | isnan(y))
    return where((x == 0) & (y >= 0), 0, where(outside, math.inf, inside))


define_special("XLogY", "xlogy", arity=2, decompose=lambda x, y: _zero_with(x, y, x * log(y)))
define_special("XLog1pY", "xlog1py", arity=2, decompose=lambda x, y: _zero_with(x, y, x * log1p(y)))
# `x / y**power` with the zeros and the domain of XLogY: but for a factor, its derivatives by `y`.
define_special(
    "XLogYSlope",
    _xlogy_slope,
    arity=2,
    attributes={"power": Attribute(check_order, default=1)},
    decompose=_xlogy_slope_in_parts,
)
define_special(
    "Entr", "entr", decompose=lambda x: where(x < 0, -math.inf, _zero_with(x, x, -x * log(x)))
)
define_special("RelEntr", "rel_entr", arity=2, decompose=_rel_entr_in_parts)
define_special(
    "Weigh",
    lambda x, y: np.where(x == 0, 0, x * y),
    arity=2,
    decompose=lambda x, y: where(x == 0, 0, x * y),
)


def xlogy(x: TensorLike, y: TensorLike, /) -> Tensor:
    """`x * log(y)`, but 0 where `x` is 0, unless `y` is NaN."""
    return apply("XLogY", x, y)


def xlog1py(x: TensorLike, y: TensorLike, /) -> Tensor:
    """`x * log1p(y)`, but 0 where `x` is 0, unless `y` is NaN."""
    return apply("XLog1pY", x, y)


def entr(x: TensorLike, /) -> Tensor:
    """The terms of an entropy: `-x * log(x)`, with 0 at 0 and -inf below."""
    return apply("Entr", x)


def rel_entr(x: TensorLike, y: TensorLike, /) -> Tensor:
    """The terms of a relative entropy: `x * log(x / y)`, 0 for `x` of 0, and inf for negatives."""
    return apply("RelEntr", x, y)


def weigh(weight: TensorLike, value: TensorLike) -> Tensor:
    """`weight * value`, but 0 where the weight is 0, whatever the value."""
    return apply("Weigh", weight, value)
