"""Adding sensitivities to a differential equation, so that the choice of steps heeds them too.

One sensitivity, along a random direction, stands for all: what is hard to integrate in any of them
is hard in their sum.
"""

from collections.abc import Callable, Sequence

import numpy as np

from unified.core.errors import MissingRuleError
from unified.core.tensor import Tensor
from unified.gradients.engine.forward import push_forward
from unified.gradients.engine.pullback import Pullback
from unified.gradients.masks import Masked
from unified.gradients.reverse_rules import Derivatives, instantiate_zeros, zeros_for
from unified.ops.basic.creation import to_tensor
from unified.ops.basic.shaping import concat
from unified.ops.math import arithmetic


def random_direction(x: Tensor, rng: "np.random.Generator") -> Tensor:
    """A change of `x` that leaves out no element, however small."""
    weights = rng.uniform(0.5, 1, x.shape) * rng.choice([-1, 1], x.shape)
    return to_tensor(weights, dtype=x.dtype) * arithmetic.maximum(arithmetic.abs(x), 1)


def _value_and_tangent(
    function: Callable[..., Sequence[Tensor]], inputs: Sequence[Tensor], tangents: Derivatives
) -> list[Tensor]:
    """The function's one output and its tangent, by whichever rules there are."""
    try:
        outputs, found = push_forward(function, inputs, tangents)
    except MissingRuleError:
        # This is wrong for a reverse rule that is not linear, but it only steers the steps.
        pullback = Pullback(function, inputs, [t is not None for t in tangents])
        outputs = pullback.outputs
        transposed = Pullback(
            lambda g: instantiate_zeros(pullback([Masked(g)]), inputs), [zeros_for(outputs[0])]
        )
        try:
            found = transposed(tangents)
        except MissingRuleError:
            found = [None]
    return [*outputs, *instantiate_zeros(found, outputs)]


def with_sensitivity(
    function: Callable[..., Tensor], parameter_tangents: Derivatives
) -> Callable[..., Tensor]:
    """`function(y, t, *parameters)`, for a state whose second half is the tangent of the first.

    `parameter_tangents` are the tangents of the parameters.
    """

    def extended(state: Tensor, t: Tensor, *parameters: Tensor) -> Tensor:
        y, tangent = state[: len(state) // 2], state[len(state) // 2 :]
        inputs, tangents = [y, t, *parameters], [Masked(tangent), None, *parameter_tangents]
        return concat(_value_and_tangent(lambda *xs: [function(*xs)], inputs, tangents))

    return extended
