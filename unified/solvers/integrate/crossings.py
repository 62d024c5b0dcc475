"""The time at which something crosses a level: where it is, and how it moves with the parameters.

The steps close in on a switch, and then *hop* over it, between two points that are next to no time
apart. A derivative moves the hop: it follows the slope on the near side up to the new time, and
that on the far side back again. The user's function is never called on the wrong side of a switch.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from unified.core.tensor import Tensor
from unified.gradients.masks import Masked
from unified.ops.basic.creation import to_tensor
from unified.ops.basic.identity import stop_gradient, with_value
from unified.ops.basic.shaping import reshape
from unified.ops.control.loops import while_loop
from unified.ops.math.arithmetic import abs, maximum
from unified.ops.math.logic import isfinite, isnan, where
from unified.ops.reductions import reduce
from unified.solvers.integrate.runge_kutta import flow
from unified.solvers.integrate.sensitivities import values_and_tangents
from unified.solvers.integrate.steps import Step, VectorField
from unified.solvers.integrate.system import System

# A signal that moves less than this part of its change over a whole step only grazes its level.
_GRAZING = 1e-6
# One that changes in a hop by more than this part of a step's worth has itself been switched.
_SUDDEN = 1e-3
# Two times of crossing move alike if they differ by less than this part.
_ALIKE = 1e-4


def bisect(
    is_beyond: Callable[[Tensor], Tensor], low: Tensor, high: Tensor, width: Tensor
) -> tuple[Tensor, Tensor]:
    """Two times at most `width` apart, or neighbours, of which only the second is beyond."""

    def is_wide(ends: tuple[Tensor, Tensor]) -> Tensor:
        middle = (ends[0] + ends[1]) / 2
        return (ends[1] - ends[0] > width) & (ends[0] < middle) & (middle < ends[1])

    def halve(ends: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        beyond = is_beyond(middle := (ends[0] + ends[1]) / 2)
        return where(beyond, ends[0], middle), where(beyond, middle, ends[1])

    return while_loop(is_wide, halve, (low, high))


def value_and_rate(
    signal: VectorField, y: Tensor, slope: Tensor, t: Tensor
) -> tuple[Tensor, Tensor]:
    """A function of the state and the time, and how fast it changes along the solution."""
    (value,), (rate,) = values_and_tangents(
        lambda y, t: [signal(y, t)], [y, t], [Masked(slope), Masked(to_tensor(1.0))]
    )
    return value, rate


def delay_of_crossing(
    field: VectorField, signal: VectorField, y: Tensor, t: Tensor, rate: Tensor, order: int
) -> Tensor:
    """A time of value 0, with the derivatives of that at which a signal is at its present level.

    Each Newton step with the signal's `rate` held fixed makes one more order exact.
    """
    delay = to_tensor(0.0)
    for done in range(order):
        level = signal(flow(field, y, t, delay, order) if done else y, t + delay)
        delay = delay - (level - stop_gradient(level)) / rate
    return delay


class Hop(NamedTuple):
    """What a derivative needs to know of a hop."""

    #: The switch that causes it.
    cause: Tensor
    #: How fast its signal changes on the near side. It is infinite if there is no known cause.
    rate: Tensor

    @classmethod
    def none(cls) -> "Hop":
        """One that does not move."""
        return cls(to_tensor(0), to_tensor(np.inf))

    def take(
        self,
        system: System,
        parameters: Sequence[Tensor],
        y: Tensor,
        start: Tensor,
        end: Tensor,
        beyond: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """The state at the end, whose value is `beyond`, and its slope."""
        field, order = system.field(parameters), system.order

        def signal(y: Tensor, t: Tensor) -> Tensor:
            return where(isfinite(self.rate), system.read(y, t, parameters).signals[self.cause], 0)

        if order:
            delay = delay_of_crossing(field, signal, y, start, self.rate, order)
            moved = with_value(flow(field, y, start, delay, order), beyond)
            beyond = flow(field, moved, end + delay, -delay, order)
        return beyond, field(beyond, end)


class Approach(NamedTuple):
    """How the steps stand to the switches."""

    modes: Tensor
    #: The next step ends here at the latest, just short of a switch.
    aim: Tensor
    #: How often that has been set for this crossing.
    tries: Tensor
    #: Whether the last attempt was a hop, and which.
    has_hopped: Tensor
    hop: Hop
    #: For each switch: when it last flipped.
    flipped_at: Tensor
    #: Whether the next step is to ignore it, as it chatters.
    is_muted: Tensor
    #: The first time at which a derivative missed a jump, or infinity.
    missed_at: Tensor


def find_cause(
    system: System, trial: Step, slope: Tensor, end: Tensor, beyond: Tensor, flipped: Tensor
) -> tuple[Hop, Tensor]:
    """The hop from the start of a trial, and whether it leaves the move of some switch out."""
    size, start, length = system.size, trial.t0, trial.t1 - trial.t0

    def signals(y: Tensor, t: Tensor) -> Tensor:
        return system.read(y[:size], t).signals

    near, rates = value_and_rate(signals, trial.y0[:size], slope[:size], start)
    far, whole = signals(beyond, end), signals(trial.y1, trial.t1)
    is_grazing = ~(abs(rates) * length > _GRAZING * abs(whole - near)) | ~isfinite(rates)
    pace = maximum(abs(rates), abs(whole - far) / length)
    is_smooth = abs(far - near) <= pace * maximum(_SUDDEN * length, (end - start) / _SUDDEN)
    # What lies upstream comes first in the program, so it is taken for the cause.
    causes = flipped & is_smooth & ~is_grazing
    cause, is_known = reduce.argmax(causes), reduce.any(causes)
    augmented = system.sensitivities.call(
        lambda parameters, y: system.read(y, start, parameters).signals, trial.y0
    )
    moves = reshape(augmented, (2**system.order, len(near)))[1:]
    delays = moves / where(causes, rates, 1)
    first = delays[:, cause][:, None]
    has_rival = causes & (abs(delays - first) > _ALIKE * (abs(delays) + abs(first)))
    is_unexplained = flipped & (isnan(near) | (is_smooth & (moves != 0)))
    is_missed = where(is_known, reduce.any(has_rival), reduce.any(is_unexplained))
    return Hop(cause, where(is_known, rates[cause], np.inf)), is_missed
