"""Adding sensitivities to a differential equation, so that the choice of steps heeds them too.

One sensitivity, along a random direction, stands for all: what is hard to integrate in any of them
is hard in their sum. Each order of derivative doubles a vector, by joining its tangent to its end.
The result is *augmented*, and its parts of the first length are its *rows*.
"""

import functools
from collections.abc import Callable, Sequence
from typing import TypeAlias, TypeVar

import numpy as np

from unified.core import tree
from unified.core.errors import MissingRuleError
from unified.core.tensor import Tensor
from unified.gradients.engine.forward import push_forward
from unified.gradients.engine.pullback import Pullback
from unified.gradients.masks import Masked
from unified.gradients.reverse_rules import Derivatives, instantiate_zeros, zeros_for
from unified.ops.basic.creation import to_tensor, zeros
from unified.ops.basic.shaping import concat
from unified.ops.math import arithmetic

R = TypeVar("R")

#: For each derivative that is being taken: whether it is by the first state, and each parameter.
Wanted: TypeAlias = Sequence[Sequence[bool]]


def random_direction(x: Tensor, rng: "np.random.Generator") -> Tensor:
    """A change of `x` that leaves out no element, however small."""
    weights = rng.uniform(0.5, 1, x.shape) * rng.choice([-1, 1], x.shape)
    return to_tensor(weights, dtype=x.dtype) * arithmetic.maximum(arithmetic.abs(x), 1)


def values_and_tangents(
    function: Callable[..., Sequence[Tensor]], inputs: Sequence[Tensor], tangents: Derivatives
) -> tuple[list[Tensor], list[Tensor]]:
    """The function's outputs and their tangents, by whichever rules there are."""
    try:
        outputs, found = push_forward(function, inputs, tangents)
    except MissingRuleError:
        # This is wrong for a reverse rule that is not linear, but it only steers the steps.
        pullback = Pullback(function, inputs, [t is not None for t in tangents])
        outputs = pullback.outputs
        transposed = Pullback(
            lambda *seeds: instantiate_zeros(pullback([*map(Masked, seeds)]), inputs),
            [*map(zeros_for, outputs)],
        )
        try:
            found = transposed(tangents)
        except MissingRuleError:
            found = [None] * len(outputs)
    return outputs, instantiate_zeros(found, outputs)


def _with_tangents(
    function: Callable[..., R],
    directions: Derivatives,
    parameters: Sequence[Tensor],
    *vectors: Tensor,
) -> R:
    structure: tree.Structure = None

    def flat(*tensors: Tensor) -> list[Tensor]:
        nonlocal structure
        leaves, structure = tree.flatten(
            function(tensors[len(vectors) :], *tensors[: len(vectors)])
        )
        return leaves

    inputs = [*(x[: len(x) // 2] for x in vectors), *parameters]
    tangents = [*(Masked(x[len(x) // 2 :]) for x in vectors), *directions]
    pairs = zip(*values_and_tangents(flat, inputs, tangents), strict=True)
    result: R = tree.unflatten(structure, [concat(pair) for pair in pairs])
    return result


def with_sensitivity(
    function: Callable[..., Tensor], directions: Derivatives
) -> Callable[..., Tensor]:
    """`function(y, t, *parameters)`, for a `y` that is augmented once, along these directions."""
    return lambda y, t, *parameters: _with_tangents(
        lambda parameters, y: function(y, t, *parameters), directions, parameters, y
    )


class Sensitivities:
    """The directions for one equation. Its first state and its parameters carry no derivative."""

    def __init__(self, wanted: Wanted, y0: Tensor, parameters: Sequence[Tensor]) -> None:
        self.parameters, self.order = parameters, len(wanted)
        #: The first state, augmented.
        self.state = y0
        self._directions: list[Derivatives] = []
        for seed, (by_y0, *by_parameters) in enumerate(wanted):
            rng, pairs = np.random.default_rng(seed), zip(parameters, by_parameters, strict=True)
            self._directions.append(
                [Masked(random_direction(p, rng)) if by else None for p, by in pairs]
            )
            tangent = [random_direction(y0, rng)] if by_y0 else []
            rest = zeros(len(self.state) - len(tangent) * len(y0), dtype=y0.dtype)
            self.state = concat([self.state, *tangent, rest])

    def call(self, function: Callable[..., R], *vectors: Tensor) -> R:
        """`function(parameters, *vectors)`, where the vectors that go in and out are augmented."""
        for directions in self._directions:
            function = functools.partial(_with_tangents, function, directions)
        return function(self.parameters, *vectors)
