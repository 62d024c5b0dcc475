"""The two ops of `solve_ivp`. As for a root, one finds the values and the other their derivatives.

`explore` is never differentiated. It goes as far as it can, notes events and steps on the way, and
does not raise. `retrace` hands on the values that it has found, and works only for a derivative.
Both take `y0`, the span and `Accuracy` first, and the parameters of `fun` and of the events last.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from unified.core.tensor import Tensor
from unified.graph.ir import split
from unified.ops.array.indexing import with_item
from unified.ops.basic.creation import arange, full, to_tensor, zeros
from unified.ops.basic.identity import stop_gradient
from unified.ops.basic.shaping import broadcast_to, concat, ravel, reshape, stack
from unified.ops.batching.api import vmap
from unified.ops.control.loops import scan, while_loop
from unified.ops.math.arithmetic import minimum
from unified.ops.math.logic import isfinite, where
from unified.ops.reductions import reduce
from unified.ops.reductions.sorting import argsort
from unified.solvers.failures import Outcome
from unified.solvers.integrate.control import Controller, Limits, Progress
from unified.solvers.integrate.events import EventLog, Events, moving_event
from unified.solvers.integrate.hopping import controller_for
from unified.solvers.integrate.runge_kutta import explicit_step
from unified.solvers.integrate.steps import Step, Stepper
from unified.solvers.integrate.system import System, in_forward_time
from unified.solvers.integrate.trajectory import LastHop, require_arrival, run_scheme, solution_at
from unified.solvers.solver_op import Orders

_NAME = "solve_ivp"


class Accuracy(NamedTuple):
    """The operands that say how to choose the steps."""

    rtol: Tensor
    atol: Tensor
    max_step: Tensor
    #: 0 for an estimate.
    first_step: Tensor


class Findings(NamedTuple):
    """What `explore` gives. Its times are the user's."""

    #: The state at each of the times that were asked for, and at `finish`.
    ys: Tensor
    finish: Tensor
    #: As SciPy's: -1, 0 or 1.
    status: Tensor
    has_stalled: Tensor
    attempts: Tensor
    is_stiff: Tensor
    #: See `EventLog`.
    event_counts: Tensor
    event_times: Tensor
    event_states: Tensor
    stopper: Tensor
    #: See `_StepLog`.
    step_count: Tensor
    step_times: Tensor
    step_states: Tensor


class _StepLog(NamedTuple):
    """The start, and the end of each step that there is room for."""

    taken: Tensor
    times: Tensor
    #: For each: the state, and then, for dense output, the step's bends.
    states: Tensor

    def after(self, step: Step, is_new: Tensor) -> "_StepLog":
        count = self.taken + is_new
        if not len(self.times):
            return self._replace(taken=count)
        row, parts = minimum(count, len(self.times) - 1), [step.y1, *step.bends]
        states = with_item(self.states, row, stack(parts[: self.states.shape[1]]))
        return _StepLog(count, with_item(self.times, row, step.t1), states)


class _State(NamedTuple):
    progress: Progress
    events: EventLog | None
    steps: _StepLog


def direction_of(span: Tensor) -> Tensor:
    """1 if time runs forwards, and otherwise -1."""
    fixed = stop_gradient(span)
    return where(fixed[1] < fixed[0], -1.0, 1.0)


def _controller(
    system: System,
    stepper: Stepper,
    span: Tensor,
    accuracy: Sequence[Tensor],
    max_steps: int,
    may_give_up: bool,
) -> Controller:
    start, end = system.sign * stop_gradient(span)
    rtol, atol, longest, first = stop_gradient(accuracy)
    limits = Limits(rtol, atol, longest, first, max_steps, is_averaged=True)
    return controller_for(system)(system, stepper, limits, start, end, may_give_up=may_give_up)


def _march(
    controller: Controller, events: Events | None, first: _State, times: Tensor, last: Tensor
) -> tuple[_State, Tensor]:
    """The state at each of these increasing times; at infinity, that where the solution ends."""

    def finish(current: _State) -> Tensor:
        return minimum(last, current.events.stop) if current.events else last

    def take_step(current: _State) -> _State:
        progress = controller.attempt(current.progress)
        is_new, log = progress.step.t1 > current.progress.step.t1, current.events
        log = log.after(events, progress.step, is_new) if events and log else None
        return _State(progress, log, current.steps.after(progress.step, is_new))

    def advance(current: _State, t: Tensor) -> tuple[_State, Tensor]:
        current = while_loop(
            lambda x: controller.goes_on(x.progress, t, finish(x)), take_step, current
        )
        step = current.progress.step
        return current, step.at(where(t == np.inf, minimum(finish(current), step.t1), t))

    return scan(advance, first, concat([times, to_tensor([np.inf])]))


def explore(
    function: Callable[..., Tensor],
    orders: Orders,
    *operands: Tensor,
    scheme: int,
    max_steps: int,
    own: int,
    event_room: int,
    step_room: int,
    step_parts: int,
    sparse: int = 0,
    second: Callable[..., Tensor] | None = None,
) -> Sequence[Tensor]:
    """`Findings`, for times in order, a time after which no step begins, and the events' settings.

    `function` has so many parameters of its `own`. The others are those of the `second`.
    """

    def run(
        stepper: Stepper, may_give_up: bool, _: Orders, *operands: Tensor
    ) -> tuple[Findings, Tensor]:
        (y0, span), accuracy, (times, last, *settings), parameters, others = split(
            operands, 2, 4, 4, own
        )
        system = System(function, sign := direction_of(span), y0, parameters)
        controller = _controller(system, stepper, span, accuracy, max_steps, may_give_up)
        events = second and Events(in_forward_time(second, sign, others), *settings)
        rows = zeros(step_room), zeros((step_room, step_parts, len(y0)), dtype=y0.dtype)
        first = _State(
            controller.first,
            events and EventLog.empty(events, y0, controller.start, event_room),
            _StepLog(to_tensor(0), *rows).after(controller.first.step, to_tensor(False)),
        )
        (progress, log, steps), ys = _march(controller, events, first, sign * times, sign * last)
        log = log or EventLog.empty(Events(lambda y, t: zeros(0), zeros(0), zeros(0)), y0, last, 0)
        finish, reached = minimum(sign * last, log.stop), progress.step.t1
        controller.warn(progress, reached >= finish, _NAME)
        findings = Findings(
            ys,
            sign * minimum(finish, reached),
            where(reached >= finish, where(isfinite(log.stop), 1, 0), -1),
            ~progress.can_step(),
            progress.attempts,
            to_tensor(stepper is not explicit_step),
            log.counts,
            sign * log.times[:, :-1],
            log.states[:, :-1],
            log.stopper,
            steps.taken,
            sign * steps.times,
            steps.states,
        )
        return findings, controller.gave_up(progress, finish)

    return run_scheme(scheme, run, orders, operands, _NAME, sparse)


def _moving_events(
    system: System,
    levels: Callable[[Tensor, Tensor], Tensor],
    ys: Tensor,
    times: Tensor,
    start: Tensor,
    hops: LastHop | None,
) -> tuple[Tensor, Tensor]:
    """`moving_event` for each element of a matrix of times, which has a row for each kind."""

    def move(
        kind: Tensor, y: Tensor, t: Tensor, since: Tensor, hop: LastHop | None
    ) -> tuple[Tensor, Tensor]:
        return moving_event(system, lambda y, t: levels(y, t)[kind], y, t, since, hop)

    kinds = broadcast_to(arange(len(times))[:, None], times.shape)
    earlier = concat([full((len(times), 1), start), times[:, :-1]], axis=1)
    moved, states = vmap(move)(ravel(kinds), ys, ravel(times), ravel(earlier), hops)
    return reshape(moved, times.shape), reshape(states, (*times.shape, system.size))


def retrace(
    function: Callable[..., Tensor],
    orders: Orders,
    *operands: Tensor,
    scheme: int,
    max_steps: int,
    own: int,
    sparse: int = 0,
    second: Callable[..., Tensor] | None = None,
) -> Sequence[Tensor]:
    """The states at some times, and the times and states of events, with their derivatives.

    It takes those times, the one after which no step begins, and the three results' values.
    """
    if not orders:
        return operands[8:11]

    def run(
        stepper: Stepper, may_give_up: bool, orders: Orders, *operands: Tensor
    ) -> tuple[list[Tensor], Tensor]:
        (y0, span), accuracy, (times, last), values, parameters, others = split(
            operands, 2, 4, 2, 3, own
        )
        wanted = [(by[0] or by[1], *by[11 : 11 + own]) for by in orders]
        system = System(function, sign := direction_of(span), y0, parameters, wanted)
        controller = _controller(system, stepper, span, accuracy, max_steps, may_give_up)
        event_times, last = sign * stop_gradient(values[1]), sign * stop_gradient(last)
        targets = concat([sign * times, ravel(event_times)])
        order = argsort(stop_gradient(targets))
        # The steps go no further than the last time that is asked for.
        last = minimum(last, reduce.max(concat([controller.start[None], stop_gradient(targets)])))
        ys, hops, progress = solution_at(
            controller,
            concat([sign * span[:1], targets[order]]),
            last,
            by_times=any(by[1] or by[6] for by in orders),
            notes_hops=second is not None,
        )
        at_times, at_events = (places := 1 + argsort(order))[: len(times)], places[len(times) :]
        results = [ys[at_times], *values[1:]]
        if second is not None:
            hops = hops and LastHop(*(x[at_events] for x in hops))
            levels = in_forward_time(second, sign, others)
            moved, states = _moving_events(
                system, levels, ys[at_events], event_times, controller.start, hops
            )
            results[1:] = sign * moved, states
        gave_up = require_arrival(outcome := Outcome(), controller, progress, last, _NAME)
        sources = [y0, span, times, *parameters, *others]
        return [outcome.result(y, sources) for y in results], gave_up

    return run_scheme(scheme, run, orders, operands, _NAME, sparse)
