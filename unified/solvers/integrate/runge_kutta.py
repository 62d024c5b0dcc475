"""One step of the Dormand-Prince 5(4) pair, and the polynomial that spans it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from unified.core.tensor import Tensor
from unified.ops.basic.creation import zeros_like
from unified.ops.basic.identity import astype
from unified.ops.math.logic import where

#: From a state and a float64 time, the state's rate of change.
VectorField: TypeAlias = Callable[[Tensor, Tensor], Tensor]

_NODES = (1 / 5, 3 / 10, 4 / 5, 8 / 9, 1, 1)
_STAGES = (
    (1 / 5,),
    (3 / 40, 9 / 40),
    (44 / 45, -56 / 15, 32 / 9),
    (19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729),
    (9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656),
    (35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84),
)
_ERROR = (71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40)
_QUARTIC = (
    -12715105075 / 11282082432,
    0,
    87487479700 / 32700410799,
    -10690763975 / 1880347072,
    701980252875 / 199316789632,
    -1453857185 / 822651844,
    69997945 / 29380423,
)


def cast_to_precision(state: Tensor, scalar: Tensor) -> Tensor:
    """A real scalar in the precision of the state."""
    return astype(scalar, np.finfo(state.dtype).dtype, copy=False)


def _weighted_sum(weights: Sequence[float], slopes: Sequence[Tensor]) -> Tensor:
    first, *others = [w * slope for w, slope in zip(weights, slopes, strict=True) if w]
    return sum(others, first)


class Step(NamedTuple):
    """The solution between two times: its values and slopes there, and one term more."""

    t0: Tensor
    t1: Tensor
    y0: Tensor
    y1: Tensor
    slope0: Tensor
    slope1: Tensor
    quartic: Tensor

    @classmethod
    def empty(cls, field: VectorField, y: Tensor, t: Tensor) -> "Step":
        """A step of no length, to start from."""
        slope = field(y, t)
        return cls(t, t, y, y, slope, slope, zeros_like(y))

    def next_step(self, field: VectorField, end: Tensor) -> tuple["Step", Tensor]:
        """The step from the end of this one to `end`, and an estimate of its error."""
        start, length, slopes = self.t1, end - self.t1, [self.slope1]
        h = cast_to_precision(self.y1, length)
        for node, weights in zip(_NODES, _STAGES, strict=True):
            y = self.y1 + h * _weighted_sum(weights, slopes)
            slopes.append(field(y, end if node == 1 else start + node * length))
        step = Step(start, end, self.y1, y, slopes[0], slopes[-1], _weighted_sum(_QUARTIC, slopes))
        return step, h * _weighted_sum(_ERROR, slopes)

    def at(self, t: Tensor) -> Tensor:
        """The solution at a time within the step, to fourth order."""
        length, rise = self.t1 - self.t0, self.y1 - self.y0
        h = cast_to_precision(rise, length)
        done = cast_to_precision(rise, (t - self.t0) / where(length == 0, 1, length))
        left = 1 - done
        bend = left * (h * self.slope0 - rise) + done * (rise - h * self.slope1)
        return left * self.y0 + done * (self.y1 + left * (bend + done * left * h * self.quartic))
