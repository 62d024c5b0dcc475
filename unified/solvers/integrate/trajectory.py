"""The solution at given times, with its derivatives; and the choice between the steppers."""

import enum
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from unified.core.context import current_frame
from unified.core.dims import guess
from unified.core.tensor import Tensor
from unified.ops.basic.identity import stop_gradient, with_value
from unified.ops.control.branching import cond
from unified.ops.control.loops import scan, while_loop
from unified.solvers.failures import Outcome
from unified.solvers.integrate.control import Controller, Progress, select
from unified.solvers.integrate.rosenbrock import stiff_step
from unified.solvers.integrate.runge_kutta import explicit_step, flow
from unified.solvers.integrate.steps import Step, Stepper
from unified.solvers.integrate.watching import LARGEST_STIFF_STATE
from unified.solvers.solver_op import Method, Orders, defer, subroutine


class Scheme(enum.IntEnum):
    """Which stepper to use. Files hold these numbers."""

    EXPLICIT = 0
    STIFF = 1
    #: The explicit one; but if that finds the equation stiff, the other starts afresh.
    EITHER = 2


#: `run(stepper, may_give_up, orders, *operands)` gives its results, and whether it has given up.
Run = Callable[..., tuple[Sequence[Tensor], Tensor]]


def run_scheme(
    scheme: int, run: Run, orders: Orders, operands: Sequence[Tensor], name: str, sparse: int
) -> Sequence[Tensor]:
    """The results of `run`, whose first operand is the first state."""
    can_be_stiff = bool(sparse) or guess(operands[0].size) <= LARGEST_STIFF_STATE
    may_give_up = scheme == Scheme.EITHER and can_be_stiff
    stiff: Stepper = functools.partial(stiff_step, sparse=bool(sparse))
    stepper = stiff if scheme == Scheme.STIFF else explicit_step
    results, gave_up = run(stepper, may_give_up, orders, *operands)
    if not may_give_up:
        return results
    count = len(operands)

    def run_stiff(orders: Orders, *tensors: Tensor) -> Sequence[Tensor]:
        return run(stiff, False, tuple(by[:count] for by in orders), *tensors[:count])[0]

    def start_afresh() -> list[Tensor]:
        if not current_frame().tracing:
            return [*run_stiff((), *operands)]
        # Most equations never get here, and should not wait for this to be compiled.
        like = range(count, count + len(results))
        return defer(method, *operands, *stop_gradient(results), like=like)

    method = Method(name, run_stiff, run_stiff)
    return cond(gave_up, start_afresh, lambda: [*results])


class LastHop(NamedTuple):
    """The latest hop before some time."""

    start: Tensor
    end: Tensor
    #: The state at the start, with its derivatives.
    y0: Tensor
    y1: Tensor


class _State(NamedTuple):
    progress: Progress
    #: The last accepted step of the solution alone, if derivatives are being taken.
    differentiated: Step | None
    hop: LastHop | None


def _stop_time_gradients(step: Step) -> Step:
    """The same step. A loop would compute derivatives by its times, only to throw them away."""
    return step._replace(t0=stop_gradient(step.t0), t1=stop_gradient(step.t1))


def _replay(controller: Controller, last: Step, progress: Progress) -> Step:
    """The controller's attempt, with derivatives. After a rejection, this step has no length."""
    system, last, end = controller.system, _stop_time_gradients(last), progress.step.t1
    field, approach = system.field(system.parameters), progress.approach

    def step() -> Step:
        return last.followed_by(end, controller.stepper(field, last.y1, last.slope, last.t1, end))

    if approach is None:
        return step()
    reached = progress.step.y1[: system.size]

    def hop() -> Step:
        across = approach.hop.take(system, system.parameters, last.y1, last.t1, end, reached)
        return last.followed_straight(end, *across)

    taken: Step = cond(approach.has_hopped, hop, step)
    # Rounding is not to add up until the two copies are on different sides of a switch.
    return taken._replace(y1=with_value(taken.y1, reached))


def solution_at(
    controller: Controller, times: Tensor, last: Tensor, *, by_times: bool, notes_hops: bool = False
) -> tuple[Tensor, LastHop | None, Progress]:
    """The state at each of these increasing times, any hops, and where the controller has got to.

    The first time stands for the start, and gives the derivatives by that.
    """
    system, start, progress = controller.system, controller.start, controller.first
    field, y0 = system.field(system.parameters), system.y0
    if by_times:
        y0 = flow(field, y0, times[0], start - times[0], system.order)
    differentiated = Step.empty(start, y0, field(y0, start)) if system.order else None
    hop = LastHop(start, start, y0, y0) if notes_hops and system.switches else None

    def replay(last: Step, progress: Progress) -> Step:
        return _replay(controller, last, progress)

    attempt = subroutine(controller.attempt, progress)
    if differentiated is not None:
        replay = subroutine(replay, differentiated, progress)

    def take_step(current: _State) -> _State:
        progress, hop = attempt(stop_gradient(current.progress)), current.hop
        step = current.differentiated and replay(current.differentiated, progress)
        if hop and step and progress.approach:
            hop = select(
                progress.approach.has_hopped,
                LastHop(stop_gradient(step.t0), stop_gradient(step.t1), step.y0, step.y1),
                hop,
            )
        return _State(progress, step, hop)

    def advance(
        current: _State, row: tuple[Tensor, Tensor]
    ) -> tuple[_State, tuple[Tensor, LastHop | None]]:
        target, t = row
        current = while_loop(
            lambda x: controller.goes_on(x.progress, target, last), take_step, current
        )
        y = _stop_time_gradients(current.differentiated or current.progress.step).at(target)
        return current, (
            flow(field, y, target, t - target, system.order) if by_times else y,
            current.hop,
        )

    first = _State(progress, differentiated, hop)
    final, (ys, hops) = scan(advance, first, (stop_gradient(times), times))
    return ys, hops, stop_gradient(final.progress)


#: Why the steps have stopped early: they got too short, or they ran out.
STALLED = (
    "no step is short enough to meet the tolerances. There {what} blows up, or the function "
    "gives NaN or infinity; end the times earlier, or check the function"
)
SPENT = "{what} takes more than max_steps = {steps} steps. Raise max_steps, or rtol and atol"


def require_arrival(
    outcome: Outcome, controller: Controller, progress: Progress, last: Tensor, name: str
) -> Tensor:
    """Fail unless the controller has got to `last`, or has given up. Gives whether it has."""
    system, gave_up = controller.system, controller.gave_up(progress, last)
    what = "a derivative of the solution" if system.order else "the solution"
    arrived = progress.step.t1 >= last
    stopped = f"{name} stopped at t = {{:.9g}}, short of {{:.9g}}: "
    shown = system.sign * progress.step.t1, system.sign * last
    outcome.require(
        arrived | gave_up | progress.can_step(), stopped + STALLED.format(what=what), *shown
    )
    spent = SPENT.format(what=what, steps=controller.limits.max_steps)
    outcome.require(arrived | gave_up, stopped + spent, *shown)
    controller.warn(progress, arrived, name)
    return gave_up
