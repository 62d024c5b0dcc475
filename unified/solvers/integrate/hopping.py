"""Step-size control for an equation with switches: no step spans one, except for a hop."""

import numpy as np

from unified.core.tensor import Tensor
from unified.core.warnings import SwitchWarning
from unified.ops.basic.creation import arange, full, to_tensor
from unified.ops.control.branching import cond
from unified.ops.effects.checks import warn_unless
from unified.ops.math.arithmetic import abs, maximum, minimum
from unified.ops.math.logic import isfinite, where
from unified.ops.reductions import reduce
from unified.solvers.integrate.control import Controller, Limits, Progress, select
from unified.solvers.integrate.crossings import Approach, Hop, bisect, find_cause
from unified.solvers.integrate.steps import Step, Stepper, cast_to_precision
from unified.solvers.integrate.system import System

# A jump that changes a step by less than this part of the tolerance can be missed.
_LEAST_JUMP = 0.1


class HoppingController(Controller):
    """A controller that reads the switches at the end of each trial."""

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
        super().__init__(system, stepper, limits, start, end, may_give_up=may_give_up)
        modes = system.read(self.first.step.y0[: system.size], start).modes
        never = to_tensor(np.inf)
        flips = full(modes.shape, -np.inf), full(modes.shape, False)
        approach = Approach(modes, never, to_tensor(0), to_tensor(False), Hop.none(), *flips, never)
        self.first = self.first._replace(approach=approach)

    def attempt(self, progress: Progress) -> Progress:
        """Try one step, or hop."""
        approach, unaimed = progress.approach, self._next_end(progress)
        assert approach is not None
        is_aimed = approach.aim < unaimed
        following, trial, ratio = self._attempt_to(progress, minimum(approach.aim, unaimed))
        modes, is_good = self.system.read(trial.y1[: self.system.size], trial.t1).modes, ratio <= 1

        def go_on() -> Progress:
            passed = approach._replace(
                modes=modes,
                aim=where(is_aimed, np.inf, approach.aim),
                tries=where(is_aimed, approach.tries, 0),
                is_muted=approach.is_muted & isfinite(approach.missed_at),
            )
            if self.system.order:
                slides_at = where(self._slides(progress.step.slope, trial, modes), trial.t0, np.inf)
                passed = passed._replace(missed_at=minimum(passed.missed_at, slides_at))
            return following._replace(
                length=where(is_good & is_aimed, progress.length, following.length),
                approach=select(is_good, passed, approach)._replace(has_hopped=to_tensor(False)),
            )

        def close_in() -> Progress:
            length = where(is_aimed, progress.length, minimum(progress.length, following.length))
            refused = progress._replace(length=length, attempts=following.attempts)
            return self._close_in(refused, approach, trial, is_good, is_aimed)

        flips = reduce.any((modes != approach.modes) & ~approach.is_muted) & isfinite(ratio)
        result: Progress = cond(flips, close_in, go_on)
        return result

    def _slides(self, first_slope: Tensor, trial: Step, modes: Tensor) -> Tensor:
        """Whether stages beyond a switch have held a trial back, though neither of its ends is.

        Some element then has one slope at both ends and does not follow it, as that would cross.
        """
        size, length = self.system.size, cast_to_precision(trial.y0, trial.t1 - trial.t0)
        start, first, last = (
            trial.y0[:size],
            length * first_slope[:size],
            length * trial.slope[:size],
        )
        is_straight = abs(last - first) < 0.1 * abs(first)
        is_held_back = is_straight & (abs(trial.y1[:size] - start - first) > 0.5 * abs(first))

        def would_cross() -> Tensor:
            return reduce.any(self.system.read(start + first, trial.t1).modes != modes)

        return cond(reduce.any(is_held_back), would_cross, lambda: to_tensor(False))

    def _close_in(
        self,
        progress: Progress,
        approach: Approach,
        trial: Step,
        is_good: Tensor,
        was_aimed: Tensor,
    ) -> Progress:
        """After a trial in which a switch flips: aim just short of it, or hop if it is near."""
        system, size, start = self.system, self.system.size, trial.t0
        precision = float(np.finfo(trial.y0.dtype).eps)
        scale = trial.t1 - self.start
        # Each end of a hop keeps this far from the switch, so that no rounding puts it across.
        margin = precision**0.75 * scale + 4 * precision * abs(trial.t1)
        margin = maximum(margin, precision**0.75 * progress.length)

        def flipped_at(t: Tensor) -> Tensor:
            modes = system.read(trial.at(t)[:size], t).modes
            return (modes != approach.modes) & ~approach.is_muted

        low, high = bisect(lambda t: reduce.any(flipped_at(t)), start, trial.t1, margin / 2)
        end = minimum(high + margin, trial.t1)
        beyond = trial.at(end)
        is_near = low - start <= 2 * margin * 2.0**approach.tries
        straight = trial.y0 + cast_to_precision(beyond, end - start) * progress.step.slope
        is_sound = is_good | (self._error_ratio(beyond - straight, trial) <= 1)

        def aim() -> Progress:
            # Stages beyond the switch bend the polynomial, so a second miss calls for more care.
            target = start + where(was_aimed, 0.9, 1.0) * (low - margin - start)
            shorter = minimum(progress.length, (trial.t1 - start) / 2)
            aimed = approach._replace(
                aim=where(is_near, np.inf, target),
                tries=approach.tries + 1,
                has_hopped=to_tensor(False),
            )
            return progress._replace(
                length=where(is_near, shorter, progress.length), approach=aimed
            )

        def hop() -> Progress:
            return self._hop(progress, approach, trial, end, beyond[:size], precision**0.5 * scale)

        result: Progress = cond(is_near & is_sound, hop, aim)
        return result

    def _hop(
        self,
        progress: Progress,
        approach: Approach,
        trial: Step,
        end: Tensor,
        beyond: Tensor,
        moment: Tensor,
    ) -> Progress:
        """The hop at the start of a trial. A switch that flips twice in a `moment` chatters."""
        system, last = self.system, progress.step
        modes = system.read(beyond, end).modes
        flipped = (modes != approach.modes) & ~approach.is_muted
        chatters = flipped & (last.t1 - approach.flipped_at <= moment)
        hop, missed_at = approach.hop, approach.missed_at
        if system.order:
            hop, is_missed = find_cause(system, trial, last.slope, end, beyond, flipped)
        y, slope = system.sensitivities.call(
            lambda parameters, y: hop.take(system, parameters, y, last.t1, end, beyond), last.y1
        )
        if system.order:
            # A jump in the slope of the last row would matter only to a higher order.
            below = arange(len(slope)) < len(slope) - system.size
            jump = where(below, slope - last.slope, 0) * (trial.t1 - trial.t0)
            matters = self._error_ratio(jump, last) > _LEAST_JUMP
            is_wrong = matters & (is_missed | reduce.any(chatters))
            missed_at = minimum(missed_at, where(is_wrong, last.t1, np.inf))
        flips = where(flipped, end, approach.flipped_at), approach.is_muted | chatters
        across = Approach(
            modes, to_tensor(np.inf), to_tensor(0), to_tensor(True), hop, *flips, missed_at
        )
        return progress._replace(step=last.followed_straight(end, y, slope), approach=across)

    def warn(self, progress: Progress, has_arrived: Tensor, name: str) -> None:
        """Also of a jump that a derivative has missed."""
        super().warn(progress, has_arrived, name)
        if progress.approach is not None and self.system.order:
            warn_unless(
                ~(has_arrived & isfinite(progress.approach.missed_at)),
                f"the derivative of {name} may be wrong: at t = {{:.9g}} the equation jumps, and "
                "it cannot tell how that time moves. The solution may slide along a threshold, "
                "several switches may flip at once, or one may lie in a sort or a while loop. "
                "Smooth the jump, as with tanh, or stop there with an event of solve_ivp",
                self.system.sign * progress.approach.missed_at,
                category=SwitchWarning,
            )


def controller_for(system: System) -> type[Controller]:
    """The class that suits it."""
    return HoppingController if system.switches else Controller
