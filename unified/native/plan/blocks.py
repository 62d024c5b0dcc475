"""Analysing a block: updates in place, and work that a loop need not repeat."""

import collections
from collections.abc import Collection, Mapping, Sequence

from unified.native.ir.expr import Buffer
from unified.native.ir.steps import Block, Step, last_successor


def in_place_updates(
    block: Block, given_up: Mapping[Buffer, Collection[Buffer]] | None = None
) -> dict[Buffer, Buffer]:
    """For each buffer that takes over one that is not read again: the first to hold that memory.

    `given_up` has the parameters that the block may overwrite, each with the outputs that may end
    up in its memory.
    """
    successors, outputs = block.successors(), set(block.outputs)
    for parameter in block.parameters:
        allowed, last = (given_up or {}).get(parameter), last_successor(parameter, successors)
        if allowed is None or (last in outputs and last not in allowed):
            successors.pop(parameter, None)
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
