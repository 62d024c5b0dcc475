"""Rules for the ops behind random numbers. A sample gets its own from its arithmetic."""

import math
from typing import NoReturn

from unified.core.errors import GradientError
from unified.core.tensor import Tensor
from unified.gradients.registry import register_not_differentiable, rule
from unified.gradients.reverse_rules import NO_INPUTS, Op
from unified.ops.math.arithmetic import exp
from unified.ops.math.logic import where
from unified.ops.special.gamma import digamma
from unified.ops.special.incomplete import gamma_quantile_by_shape

# Below the exponential of this, the gamma distribution function is a plain power.
_LOG_OF_TINY = -40

register_not_differentiable("Threefry")


def _log_quantile_by_shape(shape: Tensor, logarithm: Tensor) -> Tensor:
    """The slope of the logarithm of a gamma quantile, also where the quantile underflows."""
    is_tiny = logarithm < _LOG_OF_TINY
    quantile = exp(where(is_tiny, 0, logarithm))
    of_power = where(logarithm == -math.inf, 0, (digamma(shape + 1) - logarithm) / shape)
    return where(is_tiny, of_power, gamma_quantile_by_shape(shape, quantile) / quantile)


@rule("GammaSample", slice(1), outputs=True)
def _gamma_sample(op: Op, g: Tensor) -> tuple[Tensor, None]:
    """Implicit reparameterisation (Figurnov, Mohamed and Mnih, 2018)."""
    slope = _log_quantile_by_shape if op.attrs["logarithm"] else gamma_quantile_by_shape
    return g * slope(op.inputs[0], op.outputs[0]), None


@rule("ShapeParameter", NO_INPUTS)
def _shape_parameter(op: Op, g: Tensor) -> NoReturn:
    raise GradientError(
        "this function was saved when a sample of gamma, beta, chisquare, standard_t or dirichlet "
        "had no derivative by its shape parameter. Trace it and save it again"
    )
