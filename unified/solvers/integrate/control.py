"""Step-size control, for any stepper: a `Controller` takes `Progress` on by one attempt."""

import functools
from typing import NamedTuple, TypeVar

import numpy as np

from unified.core import tree
from unified.core.dtypes import float64
from unified.core.tensor import Tensor
from unified.ops.basic.creation import arange, to_tensor
from unified.ops.basic.shaping import reshape
from unified.ops.math.arithmetic import abs, maximum, minimum, sqrt
from unified.ops.math.logic import isfinite, where
from unified.ops.reductions import reduce
from unified.solvers.integrate.crossings import Approach
from unified.solvers.integrate.runge_kutta import explicit_step
from unified.solvers.integrate.steps import Step, Stepper, Trial, cast_to_precision
from unified.solvers.integrate.system import System
from unified.solvers.integrate.watching import Scales, Stiffness

T = TypeVar("T")

_SAFETY, _MOST_SHRINKING, _MOST_GROWTH = 0.9, 0.2, 10.0
# Relative to the time, the shortest step whose stages can still be told apart.
_SHORTEST_STEP = 10 * float(np.finfo(float64).eps)


class Limits(NamedTuple):
    """What the user asks of the steps. The tolerances are like the state."""

    rtol: Tensor
    atol: Tensor
    longest: Tensor
    #: The length of the first, or 0 for an estimate. With None, it is a fixed part of the span.
    first: Tensor | None
    max_steps: int
    #: Whether the root mean square of the errors counts, as in `solve_ivp`, or else the largest.
    is_averaged: bool


class Progress(NamedTuple):
    """The state of a controller. It carries no derivative."""

    #: The last accepted step of the augmented system.
    step: Step
    #: The length of the next step to try.
    length: Tensor
    attempts: Tensor
    was_rejected: Tensor
    scales: Scales | None
    stiffness: Stiffness | None
    approach: Approach | None = None

    def can_step(self) -> Tensor:
        """Whether the next step would be long enough to take."""
        return self.length > _SHORTEST_STEP * abs(self.step.t1)


def select(chosen: Tensor, if_true: T, if_false: T) -> T:
    """`where`, for containers."""
    result: T = tree.map(functools.partial(where, chosen), if_true, if_false)
    return result


class Controller:
    """Chooses the steps from `start` to `end`. If it `may_give_up`, stiffness stops it."""

    def __init__(
        self,
        system: System,
        stepper: Stepper,
        limits: Limits,
        start: Tensor,
        end: Tensor,
        *,
        may_give_up: bool,
    ) -> None:
        self.system, self.stepper, self.limits = system, stepper, limits
        self.start, self.end = start, end
        y, size = system.sensitivities.state, system.size
        slope = system.augmented_field(y, start)
        length = self._first_length(y[:size], slope[:size])
        self.first = Progress(
            Step.empty(start, y, slope),
            maximum(length, 10 * _SHORTEST_STEP * abs(start)),
            attempts=to_tensor(0),
            was_rejected=to_tensor(False),
            scales=None if system.order else Scales.at_start(y),
            stiffness=Stiffness.at_start() if may_give_up else None,
        )

    def _first_length(self, y: Tensor, slope: Tensor) -> Tensor:
        """By the estimate of Hairer, Norsett and Wanner, from the first two derivatives."""
        limits, span = self.limits, self.end - self.start
        if limits.first is None:
            return 1e-4 * span

        def size_of(x: Tensor) -> Tensor:
            ratios = where(x == 0, 0, abs(x) / (limits.atol + limits.rtol * abs(y)))
            return sqrt(reduce.mean(ratios * ratios))

        size, speed = size_of(y), size_of(slope)
        trial = minimum(where((size < 1e-5) | (speed < 1e-5), 1e-6, 0.01 * size / speed), span)
        later = self.system.fixed_field(y + cast_to_precision(y, trial) * slope, self.start + trial)
        pace = maximum(speed, size_of(later - slope) / trial)
        fitting = where(pace <= 1e-15, maximum(1e-6, 1e-3 * trial), (0.01 / pace) ** 0.2)
        estimate = minimum(100 * trial, fitting)
        return where(limits.first > 0, limits.first, where(estimate > 0, estimate, 1e-6))

    def goes_on(self, progress: Progress, target: Tensor, last: Tensor) -> Tensor:
        """Whether to attempt a step, to get one that spans `target`. None begins beyond `last`."""
        reached = progress.step.t1
        is_wanted = ((reached < target) | (reached == self.start)) & (reached < last)
        is_possible = progress.can_step() & (progress.attempts < self.limits.max_steps)
        if progress.stiffness is not None:
            is_possible = is_possible & ~progress.stiffness.is_too_costly
        return is_wanted & is_possible

    def gave_up(self, progress: Progress, last: Tensor) -> Tensor:
        """Whether it stopped early, where a stiff stepper may do better."""
        if progress.stiffness is None:
            return to_tensor(False)
        is_spent = progress.attempts >= self.limits.max_steps
        return (progress.step.t1 < last) & progress.stiffness.blames(is_spent, self.system.size)

    def _rows(self, augmented: Tensor) -> Tensor:
        return reshape(augmented, (2**self.system.order, self.system.size))

    def _error_ratio(self, error: Tensor, step: Step) -> Tensor:
        """The size of an error, as a multiple of what is allowed."""
        error, y0, y1 = (abs(self._rows(x)) for x in (error, step.y0, step.y1))
        allowed = self.limits.atol + self.limits.rtol * maximum(y0, y1)
        # The first row is the solution, which a derivative that is not finite does not spoil.
        penalty = where(arange(len(error))[:, None] == 0, np.inf, 0)
        ratios = where(
            isfinite(error) & isfinite(y1), where(error == 0, 0, error / allowed), penalty
        )
        if self.limits.is_averaged:
            return sqrt(reduce.max(reduce.mean(ratios * ratios, -1)))
        return reduce.max(ratios)

    def _try(self, last: Step, end: Tensor) -> Trial:
        system, stepper = self.system, self.stepper
        if stepper is explicit_step:  # The same as below, in fewer ops.
            return stepper(system.augmented_field, last.y1, last.slope, last.t1, end)
        return system.sensitivities.call(
            lambda parameters, y, slope: stepper(system.field(parameters), y, slope, last.t1, end),
            last.y1,
            last.slope,
        )

    def _next_end(self, progress: Progress) -> Tensor:
        return minimum(progress.step.t1 + minimum(progress.length, self.limits.longest), self.end)

    def _attempt_to(self, progress: Progress, end: Tensor) -> tuple[Progress, Step, Tensor]:
        """What follows from trying the step to `end`; that step; and its error ratio."""
        last, scales, stiffness = progress.step, progress.scales, progress.stiffness
        step, length = last.followed_by(end, trial := self._try(last, end)), end - last.t1
        error = functools.reduce(maximum, map(abs, trial.errors))
        ratio, most = self._error_ratio(error, step), where(progress.was_rejected, 1, _MOST_GROWTH)
        growth = minimum(maximum(_SAFETY * ratio**-0.2, _MOST_SHRINKING), most)
        attempts, is_good = progress.attempts + 1, ratio <= 1
        if scales is not None:
            scales = select(is_good, scales.after(step.y1, error), scales)
        if stiffness is not None:
            left = self.end - end, self.limits.max_steps - attempts
            stiffness = select(
                is_good, stiffness.after(trial.probe, length, *left, self.system.size), stiffness
            )
        kept = select(is_good, step, last)
        return Progress(kept, length * growth, attempts, ~is_good, scales, stiffness), step, ratio

    def attempt(self, progress: Progress) -> Progress:
        """Try one step. If it is rejected, the last one stays."""
        return self._attempt_to(progress, self._next_end(progress))[0]

    def warn(self, progress: Progress, has_arrived: Tensor, name: str) -> None:
        """Say what may be wrong with a result that has been reached."""
        if progress.scales is not None:
            progress.scales.warn(has_arrived, self.limits.rtol, self.limits.atol, name)
