"""What the steppers share: a `Step` is the solution between two times, as a polynomial."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from unified.core.tensor import Tensor
from unified.ops.basic.creation import zeros_like
from unified.ops.basic.identity import astype
from unified.ops.math.logic import where

#: From a state and a float64 time, the state's rate of change.
VectorField: TypeAlias = Callable[[Tensor, Tensor], Tensor]


def cast_to_precision(state: Tensor, scalar: Tensor) -> Tensor:
    """A real scalar in the precision of the state."""
    return astype(scalar, np.finfo(state.dtype).dtype, copy=False)


def weighted_sum(weights: Sequence[float], terms: Sequence[Tensor]) -> Tensor:
    """The sum of the first terms, each times its weight."""
    first, *others = [x if w == 1 else w * x for w, x in zip(weights, terms, strict=False) if w]
    return sum(others, first)


class Trial(NamedTuple):
    """What a stepper gives for one step. Each tensor is like the state."""

    y: Tensor
    slope: Tensor
    #: See `Step`.
    bends: Sequence[Tensor]
    #: Estimates of the error, each of fifth order in the length.
    errors: Sequence[Tensor]
    #: Of an explicit stepper: a small change of the state, and what that does to the slope.
    probe: Sequence[Tensor] = ()


#: `stepper(field, y, slope, start, end)`, where the state and its slope are those at the start.
Stepper: TypeAlias = Callable[[VectorField, Tensor, Tensor, Tensor, Tensor], Trial]


class Step(NamedTuple):
    """The solution between two times, and its slope at the second."""

    t0: Tensor
    t1: Tensor
    y0: Tensor
    y1: Tensor
    slope: Tensor
    #: Where `s` goes from 0 to 1, it leaves the straight line by `s * (1 - s)` times the quadratic
    #: in `s` that has these coefficients.
    bends: Sequence[Tensor]

    @classmethod
    def empty(cls, t: Tensor, y: Tensor, slope: Tensor) -> "Step":
        """A step of no length, to start from."""
        return cls(t, t, y, y, slope, [zeros_like(y)] * 3)

    def followed_by(self, end: Tensor, trial: Trial) -> "Step":
        """The step that a stepper has taken from the end of this one."""
        return Step(self.t1, end, self.y1, trial.y, trial.slope, [*trial.bends])

    def followed_straight(self, end: Tensor, y: Tensor, slope: Tensor) -> "Step":
        """A step along a straight line from the end of this one."""
        return Step(self.t1, end, self.y1, y, slope, [zeros_like(y)] * 3)

    def at(self, t: Tensor) -> Tensor:
        """The solution at a time within the step, to fourth order."""
        length, (constant, linear, square) = self.t1 - self.t0, self.bends
        s = cast_to_precision(self.y1, (t - self.t0) / where(length == 0, 1, length))
        left = 1 - s
        return left * self.y0 + s * (self.y1 + left * (constant + s * (linear + s * square)))
