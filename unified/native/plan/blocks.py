"""Analysing a block: updates in place, and work that a loop need not repeat."""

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


def _invariant_steps(
    body: Block, fixed: Sequence[Buffer], pinned: Collection[Buffer]
) -> list[Step]:
    """The steps that need only `fixed` and each other, and write to nothing that is pinned."""
    known, steps = set(fixed), []
    for step in body.steps:
        if (
            step.is_pure
            and all(x in known or x.constant is not None for x in step.reads())
            and not any(x in pinned for x in step.writes())
        ):
            steps.append(step)
            known.update(step.writes())
    return steps


def hoist(body: Block, fixed_count: int) -> tuple[Block, Block]:
    """The steps of a loop's body that depend on its last parameters alone, and the other steps.

    The first block takes those parameters; its outputs are more parameters of the second.
    """
    fixed: Sequence[Buffer] = body.parameters[len(body.parameters) - fixed_count :]
    pinned = set(body.outputs)
    while True:
        before = _invariant_steps(body, fixed, pinned)
        made, moved = [*dict.fromkeys(x for step in before for x in step.writes())], set(before)
        inside = [step for step in body.steps if step not in moved]
        # A buffer is filled wholly ahead of the loop, or wholly inside it.
        pinned.update(x for step in inside for x in step.writes())
        if pinned.isdisjoint(made):
            return Block(fixed, before, made), Block(
                [*body.parameters, *made], inside, body.outputs
            )
