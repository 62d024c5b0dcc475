"""Planning branches and loops: what is hoisted, and where the carried values lie."""

import itertools
from collections.abc import Iterator, Mapping, Sequence

from attrs import frozen

from unified.graph.ir import split
from unified.native.ir.control import Cond, Scan, While
from unified.native.ir.expr import Buffer
from unified.native.ir.steps import Block, Copy
from unified.native.plan.actions import Action, Place, PlannedBlock
from unified.native.plan.blocks import hoist, in_place_updates
from unified.native.plan.planner import Planner
from unified.native.target import tuning


@frozen(eq=False, repr=False)
class Carried:
    """A value that each step of a loop hands to the next."""

    #: None if `result` has taken it over, and it starts there.
    initial: Buffer | None
    #: Where the last step's value is wanted.
    result: Buffer
    #: Where it starts; None for the memory of `result`.
    current: Place | None
    #: Where a step writes it anew; None if a step leaves it in the memory of a carried value.
    following: Place | None
    #: The position of the carried value whose memory it gets after a step, or, if it is written
    #: anew, whose memory is then free for the next step to write to.
    source: int
    #: Whether its memory changes from step to step. If not, what is written anew is copied back,
    #: which keeps a small value in registers.
    moves: bool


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
    #: This is counted down to the next check for signals. Inner loops that check count their own.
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
    #: If not, it is short, and its work counts as that of the step that it is in.
    checks_signals: bool
    family = "control"


def _plan_carried(
    planner: Planner,
    initial: Sequence[Buffer],
    results: Sequence[Buffer],
    sources: Sequence[int | None],
) -> Iterator[Carried]:
    """`sources` has, for each value, the one in whose memory a step leaves it, if any."""
    heirs = {source: i for i, source in enumerate(sources) if source is not None}
    for i, (buffer, source) in enumerate(zip(initial, sources, strict=True)):
        following = planner.allocate(buffer.nbytes) if source is None else None
        if source is None:
            source = i
            while source in heirs:
                source = heirs[source]
        is_large = buffer.nbytes > tuning.LARGEST_LOCAL_BYTES
        moves = is_large and sources[i] != i
        result = results[i]
        # Values that trade places could end up in the memory of each other's results.
        if is_large and source == i:
            start = None if result in planner.taken_over else buffer
            yield Carried(start, result, None, following, source, moves)
        else:
            yield Carried(buffer, result, planner.allocate(buffer.nbytes), following, source, moves)


def _plan_loop(
    planner: Planner,
    body: Block,
    initial: Sequence[Buffer],
    results: Sequence[Buffer],
    fixed: Sequence[Buffer],
    *,
    runs: bool = True,
) -> Loop:
    """The caller frees the loop's places, with `_places`."""
    before, body = hoist(body, len(fixed))
    hoisted_places = [planner.allocate(buffer.nbytes) for buffer in before.outputs]
    hoisted = planner.plan_block(before, {})
    parameters = body.parameters[: len(initial)]
    outputs = body.outputs[: len(initial)]
    given_up = {
        x: outputs if x.nbytes > tuning.LARGEST_LOCAL_BYTES else [y]
        for x, y in zip(parameters, outputs, strict=True)
    }
    owners = in_place_updates(body, given_up)
    positions: dict[Buffer | None, int] = {x: i for i, x in enumerate(parameters)}
    sources = [positions.get(owners.get(output)) for output in outputs]
    carried = list(_plan_carried(planner, initial, results, sources))
    work_before, planned = planner.unchecked_work, None
    if runs:
        planner.count_work(1)
        planned = planner.plan_block(body, owners)
    work, planner.unchecked_work = planner.unchecked_work - work_before, work_before
    return Loop(fixed, hoisted, hoisted_places, carried, planned, work)


def _places(loop: Loop) -> Iterator[Place]:
    yield from loop.hoisted_places
    for value in loop.carried:
        yield from filter(None, (value.current, value.following))


def _plan_branch(planner: Planner, block: Block, shared: Mapping[int, int]) -> PlannedBlock:
    """`shared` has the position of each output that lies where a parameter does, and of that."""
    owners = in_place_updates(
        block, {block.parameters[i]: [block.outputs[k]] for k, i in shared.items()}
    )
    uses = [{owners.get(x, x) for x in (*s.reads(), *s.writes())} for s in block.steps]
    steps, outputs = [*block.steps], [*block.outputs]
    for k, i in shared.items():
        parameter, owner = block.parameters[i], owners.get(outputs[k], outputs[k])
        since_begun = itertools.dropwhile(lambda used: owner not in used, uses)  # noqa: B023
        if owner is not parameter and any(parameter in used for used in since_begun):
            # It would overwrite what is still needed, so it is made elsewhere first.
            steps.append(copy := Copy(outputs[k], Buffer(owner.dtype, owner.size)))
            outputs[k] = copy.target
    return planner.plan_block(Block(block.parameters, steps, outputs), owners)


def _plan_cond(planner: Planner, step: Cond) -> Branch:
    shared = {
        step.results.index(result): step.operands.index(operand) - 1
        for operand, result in step.reusable().items()
        if result in planner.taken_over
    }
    if_true = _plan_branch(planner, step.if_true, shared)
    return Branch(step, if_true, _plan_branch(planner, step.if_false, shared))


def _plan_while(planner: Planner, step: While) -> WhileLoop:
    initial, fixed = split(step.operands, len(step.results))
    with planner.inside_loop(tuning.ASSUMED_LOOP_LENGTH):
        loop = _plan_loop(planner, step.body, initial, step.results, fixed)
    planner.free(_places(loop))
    return WhileLoop(step, loop)


def _plan_scan(planner: Planner, step: Scan) -> ScanLoop:
    initial, scanned, fixed = split(step.operands, step.carried, step.scanned)
    with planner.inside_loop(step.length):
        loop = _plan_loop(planner, step.body, initial, step.results, fixed, runs=step.length > 0)
    planner.free(_places(loop))
    work = step.length * loop.work_per_step
    is_long = work > tuning.WORK_BETWEEN_SIGNAL_CHECKS
    planner.unchecked_work += 0 if is_long else work
    return ScanLoop(step, loop, scanned, step.results[step.carried :], checks_signals=is_long)


def plan_step(planner: Planner, step: Cond | While | Scan) -> Action:
    """The action that runs the step."""
    match step:
        case Cond():
            return _plan_cond(planner, step)
        case While():
            return _plan_while(planner, step)
        case Scan():
            return _plan_scan(planner, step)
