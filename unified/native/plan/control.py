"""Planning branches and loops: what is hoisted, and where the carried values lie."""

from collections.abc import Iterator, Sequence

from attrs import frozen

from unified.graph.ir import split
from unified.native.ir.control import Cond, Scan, Unwind, While
from unified.native.ir.expr import Buffer
from unified.native.ir.steps import Block
from unified.native.plan.actions import Action, Place, PlannedBlock
from unified.native.plan.blocks import hoist, in_place_updates
from unified.native.plan.planner import Planner
from unified.native.target import tuning


@frozen(eq=False, repr=False)
class Carried:
    """A value that each step of a loop reads from one place, and writes anew to another."""

    initial: Buffer
    current: Place
    #: None if the body updates the value in place.
    following: Place | None
    #: Whether the places swap after a step. A small value is copied back, to stay in registers.
    swaps: bool


@frozen(eq=False, repr=False)
class Loop:
    """What every loop has. The last parameters of `body` are `fixed`, then what is hoisted."""

    fixed: Sequence[Buffer]
    #: Runs once, on `fixed`, and puts its outputs at `hoisted_places`.
    hoisted: PlannedBlock
    hoisted_places: Sequence[Place]
    #: These are the first parameters of `body`, and its first outputs.
    carried: Sequence[Carried]
    #: None if it never runs.
    body: PlannedBlock | None
    #: This is counted down to the next check for signals.
    work_per_step: int


@frozen(eq=False, repr=False)
class Branch(Action):
    """Runs one of two blocks."""

    step: Cond
    if_true: PlannedBlock
    if_false: PlannedBlock
    family = "control"


@frozen(eq=False, repr=False)
class WhileLoop(Action):
    """Runs a loop for as long as its first carried value is true."""

    step: While
    loop: Loop
    family = "control"


@frozen(eq=False, repr=False)
class ScanLoop(Action):
    """Runs a loop that takes a row of each of `scanned`, and gives one of each of `stacked`."""

    step: Scan
    loop: Loop
    scanned: Sequence[Buffer]
    stacked: Sequence[Buffer]
    family = "control"


@frozen(eq=False, repr=False)
class UnwindLoops(Action):
    """`forward` pushes each carry on a stack. Each step of `backward` first takes one from it."""

    step: Unwind
    forward: Loop
    backward: Loop
    family = "control"


def _plan_loop(
    planner: Planner,
    body: Block,
    initial: Sequence[Buffer],
    fixed: Sequence[Buffer],
    *,
    in_place: bool = True,
    runs: bool = True,
) -> Loop:
    """The caller frees the loop's places, with `_places`."""
    before, body = hoist(body, len(fixed))
    hoisted_places = [planner.allocate(buffer.nbytes) for buffer in before.outputs]
    hoisted = planner.plan_block(before, {})
    owners = in_place_updates(body, len(initial) if in_place else 0)
    carried = []
    for buffer, parameter, output in zip(initial, body.parameters, body.outputs, strict=False):
        current = planner.allocate(buffer.nbytes)
        following = None if owners.get(output) is parameter else planner.allocate(buffer.nbytes)
        swaps = buffer.nbytes > tuning.LARGEST_LOCAL_BYTES
        carried.append(Carried(buffer, current, following, swaps))
    work_before, planned = planner.work, None
    if runs:
        planner.count_work(1)
        planned = planner.plan_block(body, owners)
    return Loop(fixed, hoisted, hoisted_places, carried, planned, planner.work - work_before)


def _places(loop: Loop) -> Iterator[Place]:
    yield from loop.hoisted_places
    for value in loop.carried:
        yield value.current
        if value.following is not None:
            yield value.following


def _plan_cond(planner: Planner, step: Cond) -> Branch:
    if_true = planner.plan_block(step.if_true, in_place_updates(step.if_true))
    if_false = planner.plan_block(step.if_false, in_place_updates(step.if_false))
    return Branch(step, if_true, if_false)


def _plan_while(planner: Planner, step: While) -> WhileLoop:
    initial, fixed = split(step.operands, len(step.results))
    with planner.inside_loop(tuning.ASSUMED_LOOP_LENGTH):
        loop = _plan_loop(planner, step.body, initial, fixed)
    planner.free(_places(loop))
    return WhileLoop(step, loop)


def _plan_scan(planner: Planner, step: Scan) -> ScanLoop:
    initial, scanned, fixed = split(step.operands, step.carried, step.scanned)
    with planner.inside_loop(step.length):
        loop = _plan_loop(planner, step.body, initial, fixed, runs=step.length > 0)
    planner.free(_places(loop))
    return ScanLoop(step, loop, scanned, step.results[step.carried :])


def _plan_unwind(planner: Planner, step: Unwind) -> UnwindLoops:
    initial, totals, fixed = split(step.operands, len(step.body.outputs), len(step.results))
    with planner.inside_loop(tuning.ASSUMED_LOOP_LENGTH):
        forward = _plan_loop(planner, step.body, initial, fixed)
        # The first parameters of `step_back` are what was popped, and not its own carry.
        backward = _plan_loop(planner, step.step_back, totals, fixed, in_place=False)
    planner.free([*_places(forward), *_places(backward)])
    return UnwindLoops(step, forward, backward)


def plan_step(planner: Planner, step: Cond | While | Scan | Unwind) -> Action:
    """The action that runs the step."""
    match step:
        case Cond():
            return _plan_cond(planner, step)
        case While():
            return _plan_while(planner, step)
        case Scan():
            return _plan_scan(planner, step)
        case Unwind():
            return _plan_unwind(planner, step)
