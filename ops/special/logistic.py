"""The logistic function and its relatives.

All decompose through `exp(-abs(x))`, so compiled code takes one exponential for a value and its
derivatives together.
"""

import numpy as np

from unified.core.handles import Array
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply
from unified.ops.math.arithmetic import abs, exp, log, log1p, maximum
from unified.ops.math.logic import where
from unified.ops.special.definitions import as_floats, define_special


def _expit(x: Array) -> Array:
    odds = np.exp(np.minimum(x, 40))  # From there on the result rounds to 1.
    result: Array = odds / (1 + odds)
    return result


def _expit_slope(x: Array) -> Array:
    odds = np.exp(-np.abs(x))
    result: Array = odds / np.square(1 + odds)
    return result


def _softplus(x: Array) -> Array:
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def _expit_pair(x: Tensor) -> tuple[Tensor, Tensor]:
    """The smaller and the larger of `expit(x)` and `expit(-x)`."""
    odds = exp(-abs(x))
    larger = 1 / (1 + odds)
    return odds * larger, larger


def _expit_slope_in_parts(x: Tensor) -> Tensor:
    smaller, larger = _expit_pair(x)
    return smaller * larger


def _softplus_in_parts(x: Tensor) -> Tensor:
    return maximum(x, 0) + log1p(exp(-abs(x)))


def _logit_in_parts(x: Tensor) -> Tensor:
    # Near a half the odds are near 1, and rounding them would swamp their logarithm.
    return where(x < 0.25, log(x / (1 - x)), log1p((2 * x - 1) / (1 - x)))


define_special("Expit", _expit, decompose=lambda x: where(x < 0, *_expit_pair(x)))
define_special("ExpitSlope", _expit_slope, decompose=_expit_slope_in_parts)
define_special("Softplus", _softplus, decompose=_softplus_in_parts)
define_special("Logit", "logit", decompose=_logit_in_parts)


def expit(x: TensorLike, /) -> Tensor:
    """The logistic sigmoid, `1 / (1 + exp(-x))`."""
    return apply("Expit", x)


def log_expit(x: TensorLike, /) -> Tensor:
    """`log(expit(x))`, accurate in both tails."""
    return -softplus(-as_floats("log_expit", x))


def softplus(x: TensorLike, /) -> Tensor:
    """`log(1 + exp(x))`, accurate in both tails."""
    return apply("Softplus", x)


def logit(x: TensorLike, /) -> Tensor:
    """`log(x / (1 - x))`, the inverse of `expit`."""
    return apply("Logit", x)
