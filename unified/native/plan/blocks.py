"""Analysing a block: updates in place, and work that a loop need not repeat."""

import collections
from collections.abc import Sequence

from unified.native.ir.expr import Buffer
from unified.native.ir.steps import Block, Copy, Step


def in_place_updates(block: Block, carried: int = 0) -> dict[Buffer, Buffer]:
    """For the target of each copy whose source is not read again: the first to hold that memory.

    The first `carried` parameters are a loop's own, and are fed from the first outputs.
    """
    last_read = {buffer: i for i, step in enumerate(block.steps) for buffer in step.reads()}
    kept = {*block.parameters[carried:], *block.outputs}
    successors = {
        step.source: step.target
        for i, step in enumerate(block.steps)
        if isinstance(step, Copy)
        and last_read[step.source] == i
        and step.source not in kept
        and step.source.constant is None
    }
    for parameter, output in zip(block.parameters[:carried], block.outputs, strict=False):
        last = parameter
        while last in successors:
            last = successors[last]
        if last in block.outputs and last is not output:
            del successors[parameter]  # That output has to land somewhere else.
    owners: dict[Buffer, Buffer] = {}
    for source, target in successors.items():
        owners[target] = owners.get(source, source)
    return owners


def hoist(body: Block, fixed_count: int) -> tuple[Block, Block]:
    """The steps of a loop's body that depend on its last parameters alone, and the other steps.

    The first block takes those parameters; its outputs are more parameters of the second.
    """
    fixed: Sequence[Buffer] = body.parameters[len(body.parameters) - fixed_count :]
    writers = collections.Counter(buffer for step in body.steps for buffer in step.writes())
    invariant = set(fixed)
    before: list[Step] = []
    inside: list[Step] = []
    for step in body.steps:
        movable = (
            step.is_pure
            and all(x in invariant or x.constant is not None for x in step.reads())
            and not any(x in body.outputs for x in step.writes())
        )
        (before if movable else inside).append(step)
        if movable:
            writers.subtract(list(step.writes()))
            invariant.update(x for x in step.writes() if not writers[x])
    made = list(dict.fromkeys(buffer for step in before for buffer in step.writes()))
    if not invariant.issuperset(made):  # The loop writes to part of one of them too.
        return Block(fixed, [], []), body
    return Block(fixed, before, made), Block([*body.parameters, *made], inside, body.outputs)
