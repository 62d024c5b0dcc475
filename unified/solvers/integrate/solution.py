"""Running the two ops of `solve_ivp`, and putting its result together from theirs."""

from collections.abc import Sequence

import numpy as np
from attrs import frozen

from unified.core.context import current_frame
from unified.core.dtypes import float64
from unified.core.errors import ShapeError
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike
from unified.ops.basic.creation import arange, full, to_tensor, zeros
from unified.ops.basic.identity import stop_gradient
from unified.ops.basic.shaping import concat, ravel
from unified.ops.math.logic import where
from unified.ops.math.piecewise import clip
from unified.ops.reductions import reduce
from unified.ops.reductions.sorting import argsort, searchsorted
from unified.solvers.integrate.passes import Accuracy, Findings, direction_of, explore, retrace
from unified.solvers.integrate.results import Ending, OdeResult, Series, UnsizedArray
from unified.solvers.integrate.steps import Step
from unified.solvers.problem import Algorithm, Problem

# Eagerly, the first run has room for this many numbers of the steps, within these counts of steps.
_NUMBERS_KEPT, _FEWEST_STEPS_KEPT, _MOST_STEPS_KEPT = 2**20, 64, 4096


def _rounded_up(count: int) -> int:
    """A power of 4, as each size is compiled."""
    return int(4 ** max(((count - 1).bit_length() + 1) // 2, 3))


@frozen
class EventSpec:
    """The user's event functions as one, and their attributes."""

    problem: Problem
    directions: list[float]
    limits: list[float]


@frozen(eq=False)
class Task:
    """One call of `solve_ivp`."""

    problem: Problem
    y0: Tensor
    span: Tensor
    accuracy: Accuracy
    scheme: int
    max_steps: int
    sparse: bool

    def _solve(
        self,
        algorithm: Algorithm,
        operands: list[Tensor],
        events: EventSpec | None,
        **settings: int,
    ) -> Sequence[Tensor]:
        second, own = events.problem if events else None, self.problem.parameters
        operands = [
            self.y0,
            self.span,
            *self.accuracy,
            *operands,
            *own,
            *(second.parameters if second else ()),
        ]
        settings |= {"scheme": self.scheme, "max_steps": self.max_steps, "own": len(own)}
        settings["sparse"] = int(self.sparse)
        given = stop_gradient(operands) if algorithm is explore else operands
        return self.problem.solve(algorithm, *given, second=second, **settings)

    def explore(
        self,
        times: Tensor,
        last: Tensor,
        events: EventSpec | None = None,
        rooms: tuple[int, int] = (0, 0),
        parts: int = 1,
    ) -> Findings:
        """The values, with room for so many events of each kind and so many steps."""
        settings = (events.directions, events.limits) if events else ([], [])
        operands = [times, last, *(to_tensor(x, float64) for x in settings)]
        return Findings(
            *self._solve(
                explore, operands, events, event_room=rooms[0], step_room=rooms[1], step_parts=parts
            )
        )

    def attach(
        self, times: Tensor, ys: Tensor, found: Findings, events: EventSpec | None = None
    ) -> Sequence[Tensor]:
        """The states at these times, and the events' times and states, with their derivatives."""
        frame, count = current_frame(), len(times)
        values = [ys, found.event_times, found.event_states]
        if frame.has_values and not frame.watchers:
            return values
        start, has_failed = stop_gradient(self.span[0]), found.status < 0
        if frame.has_values:  # The number of times may be another on each call.
            spare = _rounded_up(count) - count
            times = concat([times, full(spare, start)])
            values[0] = concat([ys, zeros((spare, len(self.y0)), dtype=ys.dtype)])
        if events is None:
            values[1:] = values[1][:0, :0], values[2][:0, :0]
        else:
            is_used = arange(values[1].shape[1]) < found.event_counts[:, None]
            values[1] = where(is_used & ~has_failed, values[1], start)
        last = where(has_failed, start, found.finish)
        first, *others = self._solve(
            retrace, [where(has_failed, start, times), last, *values], events
        )
        return [first[:count], *others]


@frozen(eq=False)
class DenseOutput:
    """The solution as a function of time. Beyond its ends, it goes on along the nearest step."""

    _task: Task
    _found: Findings

    def _from_steps(self, times: Tensor) -> Tensor:
        found, sign = self._found, direction_of(self._task.span)
        ends = found.step_times[: int(found.step_count) + 1]
        after = clip(searchsorted(sign * ends, sign * times), min(1, len(ends) - 1), len(ends) - 1)
        before, rows = clip(after - 1, 0), found.step_states[after]
        y0, bends = found.step_states[before, 0], [rows[:, i] for i in (1, 2, 3)]
        return Step(ends[before, None], ends[after, None], y0, rows[:, 0], y0, bends).at(
            times[:, None]
        )

    def __call__(self, t: TensorLike) -> Tensor:
        """The state, or for a vector of times a column for each."""
        given, task, found = to_tensor(t, float64), self._task, self._found
        if given.ndim > 1:
            raise ShapeError(f"sol takes a time or a vector of times, not the shape {given.shape}")
        fixed = stop_gradient(times := ravel(given))
        if len(found.step_times) and current_frame().has_values:
            ys = self._from_steps(fixed)
        else:  # The steps could not be kept, so it takes them again.
            order = argsort(direction_of(task.span) * fixed)
            ys = task.explore(fixed[order], found.finish).ys[argsort(order)]
        ys = task.attach(times, ys, found)[0]
        return ys.T if given.ndim else ys[0]


def _explore_everything(
    task: Task,
    times: Tensor,
    events: EventSpec | None,
    event_room: int,
    *,
    keeps_steps: bool,
    parts: int,
) -> Findings:
    """Eagerly: run again, with more room, if the first run did not have enough."""
    fitting = _rounded_up(_NUMBERS_KEPT // (4 * parts * max(int(task.y0.size), 1)))
    step_room = min(max(fitting, _FEWEST_STEPS_KEPT), _MOST_STEPS_KEPT) if keeps_steps else 0
    found = task.explore(times, task.span[1], events, (event_room, step_room), parts)
    event_count = max(found.event_counts.tolist(), default=0)
    step_count = int(found.step_count) + 1 if keeps_steps else 0
    if (event_count <= event_room and step_count <= step_room) or found.status < 0:
        return found
    if event_count > event_room:
        event_room = _rounded_up(event_count)
    if step_count > step_room:
        step_room = _rounded_up(step_count)
    return task.explore(times, task.span[1], events, (event_room, step_room), parts)


def _first(x: Tensor, count: Tensor, axis: int) -> Series:
    """So many places of the first axis, which is to be `axis` from the end."""
    if current_frame().has_values:
        kept = x[: int(count)]
        return kept.T if axis == -1 else kept
    padded = where((arange(len(x)) < count)[(..., *[None] * (x.ndim - 1))], x, np.nan)
    return UnsizedArray(padded.T if axis == -1 else padded, count, axis)


def solve_task(
    task: Task, t_eval: Tensor | None, events: EventSpec | None, max_events: int, *, is_dense: bool
) -> OdeResult:
    """The result."""
    is_eager, (start, end), sign = current_frame().has_values, task.span, direction_of(task.span)
    asked, limits = zeros(0) if t_eval is None else t_eval, events.limits if events else []
    room = int(max((max_events if x == np.inf else x for x in limits), default=0))
    can_stop = min(limits, default=np.inf) < np.inf
    if is_eager:
        keeps_steps = is_dense or t_eval is None
        found = _explore_everything(
            task, asked, events, room, keeps_steps=keeps_steps, parts=4 if is_dense else 1
        )
    else:
        found = task.explore(asked, end, events, (room, 0))
    has_failed, has_stopped = found.status < 0, found.status == 1
    if t_eval is not None:
        is_reached = has_failed | (sign * t_eval <= sign * found.finish)
        times, ys = where(is_reached, t_eval, found.finish), found.ys[:-1]
    else:
        inner = slice(1, int(found.step_count) if is_eager else 1)
        times = concat([found.step_times[inner], where(found.status == 0, end, found.finish)[None]])
        ys = concat([found.step_states[inner, 0], found.ys])
    ys, event_times, event_states = task.attach(times, ys, found, events)
    t: Series
    y: Series
    if t_eval is None:
        if can_stop:
            place = found.stopper, clip(found.event_counts[found.stopper] - 1, 0, room - 1)
            times = concat([times[:-1], where(has_stopped, event_times[place], times[-1])[None]])
            ys = concat([ys[:-1], where(has_stopped, event_states[place], ys[-1])[None]])
        t, y = concat([start[None], times]), concat([task.y0[None], ys]).T
        if not is_eager:
            t, y = UnsizedArray(t, None, -1), UnsizedArray(y, None, -1)
    elif can_stop:
        t, y = (_first(x, reduce.sum(is_reached), -1) for x in (times, ys))
    else:
        t, y = times, ys.T
    # After a failure there is something to read, which is then refused.
    counts, kinds = where(has_failed, room, found.event_counts), range(len(limits))
    logs = (
        [_first(event_times[i], counts[i], -1) for i in kinds],
        [_first(event_states[i], counts[i], -2) for i in kinds],
    )
    calls = 2 + found.attempts * where(found.is_stiff, 9, 6)
    ending = Ending(
        found.status, found.finish, found.has_stalled, calls, found.attempts * found.is_stiff
    )
    dense = DenseOutput(task, found) if is_dense else None
    return OdeResult(t, y, logs if events else None, ending, dense, task.max_steps)
