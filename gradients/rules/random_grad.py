"""Rules for the ops behind random numbers. A sample gets its own from its arithmetic."""

from typing import NoReturn

from unified.core.errors import GradientError
from unified.core.tensor import Tensor
from unified.gradients.registry import register_not_differentiable, rule
from unified.gradients.reverse_rules import NO_INPUTS, Op

register_not_differentiable("Threefry")


@rule("ShapeParameter", NO_INPUTS)
def _shape_parameter(op: Op, g: Tensor) -> NoReturn:
    # Differentiating the accepted proposal would leave out how acceptance depends on the shape.
    raise GradientError(
        "a sample of gamma, beta, chisquare, standard_t or dirichlet has no derivative by its "
        "shape parameter. Pass un.stop_gradient of that, or differentiate the sample's log density"
    )
