"""The events of `solve_ivp`: finding them as the steps go by, and giving them derivatives."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from unified.core.tensor import Tensor
from unified.ops.array.indexing import with_item
from unified.ops.basic.creation import arange, full, to_tensor, zeros
from unified.ops.basic.identity import stop_gradient
from unified.ops.control.branching import cond
from unified.ops.control.loops import while_loop
from unified.ops.math.arithmetic import minimum, sign
from unified.ops.math.logic import where
from unified.ops.reductions import reduce
from unified.solvers.integrate.crossings import bisect, delay_of_crossing, value_and_rate
from unified.solvers.integrate.runge_kutta import flow
from unified.solvers.integrate.steps import Step, VectorField
from unified.solvers.integrate.system import System
from unified.solvers.integrate.trajectory import LastHop


class Events(NamedTuple):
    """What the user has asked for, with one element for each kind of event."""

    #: From the state and the time: the numbers whose zeros are the events.
    levels: Callable[[Tensor, Tensor], Tensor]
    directions: Tensor
    #: The occurrence that ends the solution, or infinity.
    limits: Tensor


class EventLog(NamedTuple):
    """The events so far. There is room for the first few of each kind, and one slot to spare."""

    levels: Tensor
    counts: Tensor
    times: Tensor
    states: Tensor
    #: The time of the event that has ended the solution, or infinity; and its kind.
    stop: Tensor
    stopper: Tensor

    @classmethod
    def empty(cls, events: Events, y: Tensor, t: Tensor, room: int) -> "EventLog":
        """The log at the start."""
        shape = len(events.limits), room + 1
        logs = zeros(shape[0], dtype=np.int64), zeros(shape), zeros((*shape, len(y)), dtype=y.dtype)
        return cls(events.levels(y, t), *logs, to_tensor(np.inf), to_tensor(0))

    def after(self, events: Events, step: Step, is_new: Tensor) -> "EventLog":
        """With the events of this step, unless it has been seen before."""
        old, new = self.levels, events.levels(step.y1, step.t1)
        rises = (old <= 0) & (new >= 0) & (events.directions >= 0)
        falls = (old >= 0) & (new <= 0) & (events.directions <= 0)
        active = (rises | falls) & is_new
        log: EventLog = cond(
            reduce.any(active), lambda: self._with(events, step, active), lambda: self
        )
        return log._replace(levels=new)

    def _with(self, events: Events, step: Step, active: Tensor) -> "EventLog":
        kinds = arange(len(active))

        def locate(state: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
            waiting, roots = state
            kind = reduce.argmax(waiting)
            side = sign(self.levels[kind])

            def is_beyond(t: Tensor) -> Tensor:
                return sign(events.levels(step.at(t), t)[kind]) != side

            width = np.finfo(np.float64).eps * (step.t1 - step.t0)
            root = where(side == 0, step.t0, bisect(is_beyond, step.t0, step.t1, width)[1])
            return waiting & (kinds != kind), where(kinds == kind, root, roots)

        roots = while_loop(
            lambda x: reduce.any(x[0]), locate, (active, full(active.shape, step.t1))
        )[1]
        stops = where(active & (self.counts + 1 >= events.limits), roots, np.inf)
        happens, spare = active & (roots <= reduce.min(stops)), self.times.shape[1] - 1
        places = kinds, where(happens, minimum(self.counts, spare), spare)
        return self._replace(
            counts=self.counts + happens,
            times=with_item(self.times, places, roots),
            states=with_item(self.states, places, step.at(roots[:, None])),
            stop=reduce.min(stops),
            stopper=reduce.argmin(stops),
        )


def moving_event(
    system: System, level: VectorField, y: Tensor, t: Tensor, since: Tensor, hop: LastHop | None
) -> tuple[Tensor, Tensor]:
    """An event's time and state with their derivatives, from the state at that time held fixed.

    `since` is the time of the one before it.
    """
    if hop is not None:
        # If the equation switches at the event, only the near side says how fast it is approached.
        before, after = stop_gradient((level(hop.y0, hop.start), level(hop.y1, hop.end)))
        is_at_hop = (
            (hop.end > (since + t) / 2) & (hop.end > hop.start) & (sign(before) != sign(after))
        )
        y, t = where(is_at_hop, hop.y0, y), where(is_at_hop, hop.start, t)
    field, fixed = system.field(system.parameters), stop_gradient(y)
    rate = stop_gradient(value_and_rate(level, fixed, system.fixed_field(fixed, t), t)[1])
    delay = delay_of_crossing(field, level, y, t, rate, system.order)
    return t + delay, flow(field, y, t, delay, system.order)
