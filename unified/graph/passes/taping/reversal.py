"""Carries that a backward loop can step backwards, and so need no history.

A counter follows from the number of the step. An array that each step changes in a few places is
taken from the end of the loop, and the elements that were overwritten are put back.
"""

import collections
from collections.abc import Iterator

from unified.core.dtypes import int64
from unified.graph.ir import Value
from unified.graph.passes.taping import costs
from unified.graph.passes.taping.blocks import (
    Block,
    Carry,
    Last,
    Local,
    Loop,
    Plain,
    Result,
    producer,
    uncast,
)

#: For each op that writes to a part of its first operand, the op that reads that part.
READ_OF_WRITE = {"Scatter": "Gather", "SetSlice": "Slice"}

_SMALL_PART_RATIO = 8
# Undoing a write costs more than storing a read. It pays if there are this many reads to a write.
_LEAST_READS_PER_WRITE = 8


def counter_stride(carry: Carry) -> int | None:
    """What each step adds to an integer, if that is a constant."""
    step = producer(uncast(carry.following), "Add", "Sub")
    if step is None or carry.spec.shape or carry.spec.dtype != int64:
        return None
    counter, stride = map(uncast, step.inputs)
    if counter is not carry or stride.constant is None or stride.spec.dtype != int64:
        return None
    return int(stride.constant) if step.op.name == "Add" else -int(stride.constant)


def _before_update(value: Value) -> Value | None:
    """The array of which this one is a later state, after writes to small parts."""
    if entry := producer(value, "Identity"):
        return entry.inputs[0]
    if write := producer(value, *READ_OF_WRITE):
        array, part = write.inputs[:2]
        return array if _SMALL_PART_RATIO * costs.size_of(part) <= costs.size_of(array) else None
    # The second half of an `Unwind` has no steps of its own to count, until it is taped itself.
    if isinstance(value, Last) and isinstance(value.step, Loop) and not value.step.unwinds:
        carry = value.carry
        return carry.first if states(carry.following, carry.block)[0] is carry else None
    if isinstance(value, Result):
        true, false = (
            states(*side)[0] for side in zip(value.sides, value.step.blocks(), strict=True)
        )
        return true if true is false else None
    return None


def states(last: Value, block: Block) -> list[Value]:
    """The states that an array goes through in a block, as far back as updates in parts lead."""
    found = [last]
    while isinstance(value := found[-1], Local) and value.step.block is block:
        if (earlier := _before_update(value)) is None:
            break
        found.append(earlier)
    return found[::-1]


def is_updated_in_parts(carry: Carry) -> bool:
    """Whether a step changes an array only by writes to small parts of it."""
    return costs.size_of(carry) >= _SMALL_PART_RATIO and _before_update(carry.last) is not None


def inner_states(last: Value) -> Iterator[Value]:
    """The states of an array inside the loop or branch that gives `last`, at any depth."""
    if isinstance(last, Last):
        ends = [(last.carry.following, last.carry.block)]
    elif isinstance(last, Result):
        ends = list(zip(last.sides, last.step.blocks(), strict=True))
    else:
        return
    for end, block in ends:
        first, *later = states(end, block)
        yield first
        for state in later:
            yield state
            yield from inner_states(state)


def reversible_arrays(outermost: Loop) -> dict[Carry, set[Value]]:
    """The carries whose writes are cheaper to undo than their reads to store, with their states.

    A carry of an inner loop is listed only if it is no state of an outer one that is.
    """
    read: dict[Value, float] = collections.defaultdict(float)
    written: dict[Value, float] = collections.defaultdict(float)
    for step in outermost.walk():
        if not isinstance(step, Plain) or step.op.name == "Identity":
            continue
        count = costs.frequency(step.block, outermost)
        for position, value in enumerate(step.inputs):
            if position == 0 and step.op.name in READ_OF_WRITE:
                written[value] += count * costs.size_of(step.inputs[1])
            elif position == 0 and step.op.name in READ_OF_WRITE.values():
                read[value] += count * costs.size_of(step.outputs[0])
            else:
                read[value] += count * costs.size_of(value)
    found: dict[Carry, set[Value]] = {}
    for loop in outermost.walk():
        for carry in loop.carries if isinstance(loop, Loop) else ():
            if is_updated_in_parts(carry) and not any(carry in x for x in found.values()):
                family = set(inner_states(carry.last))
                reads, writes = (sum(sizes[x] for x in family) for sizes in (read, written))
                if reads > _LEAST_READS_PER_WRITE * writes:
                    found[carry] = family
    return found
