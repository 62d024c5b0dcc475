"""Choosing which values of a forward loop to store, and which to compute again.

A value that is needed is either stored, at the cost of its bytes, or computed again, which takes
time and makes its operands needed too. The cheapest choice for a whole nest of loops is a minimum
cut between what the backward loop reads and what it has for nothing.
"""

import itertools
import math
from collections.abc import Collection, Iterator, Sequence

from attrs import frozen

from unified.graph.ir import Value
from unified.graph.passes.taping import costs
from unified.graph.passes.taping.blocks import Carry, Local, Loop, Plain, producer
from unified.graph.passes.taping.cuts import SINK, Network
from unified.graph.passes.taping.merging import can_move
from unified.graph.passes.taping.reversal import READ_OF_WRITE, counter_stride, reversible_arrays

# When memory comes first, time counts for this much: it only breaks ties.
_WEIGHT_OF_TIME_IF_LEAN = 1e-6
# Between the two, these still store the values that save most time for their bytes.
_LESSER_WEIGHTS_OF_TIME = (1 / 8, 1 / 64)
_LESS_THAN_WHOLE = 0.9
# Beyond the budget, speed may still take this many times the least memory, and a few more scalars.
_MOST_OVER_LEAN, _SPARE_BYTES_PER_STEP = 2, 64


@frozen
class Choice:
    """How a backward loop gets the forward one's values. Those not named here are stored."""

    #: The values that it computes from their operands, as the forward loop did.
    recomputed: Collection[Value]
    #: The carries that it steps backwards by undoing writes.
    reversed: Collection[Carry]
    #: What it stores if each slice of traced length fills its room, and if few do.
    most_bytes: float
    likely_bytes: float


@frozen
class _Recipe:
    """A way to get some values again."""

    outputs: Sequence[Local]
    operands: Sequence[Value]
    cycles: float


def _recipes(outermost: Loop) -> Iterator[_Recipe]:
    invariant: set[Value] = set()
    for owner in outermost.walk():
        if isinstance(owner, Loop):
            yield from (_Recipe([row], [row.array], 0) for row in owner.rows)
            counters = (x for x in owner.carries if counter_stride(x) is not None)
            yield from (_Recipe([counter], [counter.first], 0) for counter in counters)
        for step in (step for block in owner.blocks() for step in block.in_order()):
            if isinstance(step, Plain) and can_move(step):
                # What is the same in every step is later hoisted out of the loop.
                is_hoisted = all(x in invariant or not outermost.holds(x) for x in step.inputs)
                invariant.update(step.outputs if is_hoisted else ())
                cycles = 0 if is_hoisted else costs.cycles_to_compute(step)
                yield _Recipe(step.outputs, step.inputs, cycles)


def _cheapest(
    outermost: Loop, needed: Sequence[Value], free: Collection[Value], weight_of_time: float
) -> tuple[set[Value], set[Value]]:
    """The values to compute again, and all that are then needed."""
    network, made_by, unmade = Network(), {}, dict.fromkeys(needed)
    for number, recipe in enumerate(_recipes(outermost)):
        if not recipe.outputs or any(y in free for y in recipe.outputs):
            continue
        count = costs.frequency(recipe.outputs[0].block, outermost)
        network.connect(number, SINK, count * recipe.cycles * weight_of_time)
        made_by.update(dict.fromkeys(recipe.outputs, number))
        for operand in recipe.operands:
            network.connect(number, operand, math.inf)
            unmade[operand] = None
    for value in unmade:
        if isinstance(value, Local) and outermost.holds(value) and value not in free:
            cycles = _bytes_in_all(value, outermost) * costs.CYCLES_PER_BYTE
            if producer(value, "Identity"):  # An array, as it enters a branch.
                cycles *= costs.SHARE_OF_WHOLE_ARRAY_BRANCHES
            if costs.padded(value):  # Its real length is unknown, but is all that is stored.
                cycles *= max(weight_of_time * _LESS_THAN_WHOLE, costs.SHARE_OF_PADDED_LENGTH)
            network.connect(value, made_by.get(value, SINK), cycles)
    wanted = network.cut(needed)
    recomputed: set[Value] = {value for value, number in made_by.items() if number in wanted}
    return recomputed, {value for value in unmade if value in wanted}


def _bytes_in_all(value: Local, outermost: Loop) -> float:
    return value.nbytes * costs.frequency(value.block, outermost)


def _choose(outermost: Loop, needed: Sequence[Value], weight_of_time: float) -> Choice:
    """Begins by undoing every array that can be, and drops those whose states nothing needs."""
    arrays = reversible_arrays(outermost)
    masks: list[Value] = []  # A padded value is stored without its padding, and needs that again.
    while True:
        free = {state for family in arrays.values() for state in family}
        writes = [write for state in free if (write := producer(state, *READ_OF_WRITE))]
        places = [index for write in writes for index in write.inputs[2:]]
        to_undo = [*(carry.last for carry in arrays), *places, *masks]
        recomputed, wanted = _cheapest(outermost, [*needed, *to_undo], free, weight_of_time)
        used = {carry: family for carry, family in arrays.items() if family & wanted}
        paddings = filter(None, map(costs.padded, wanted - recomputed))
        more_masks = [x for where in paddings for x in where.inputs[::2] if x not in wanted]
        if len(used) == len(arrays) and not more_masks:
            break
        arrays, masks = used, [*masks, *more_masks]
    stored = [x for x in wanted - recomputed - free if isinstance(x, Local) and outermost.holds(x)]
    overwritten = sum(
        write.inputs[1].nbytes * costs.frequency(write.block, outermost) for write in writes
    )
    total = overwritten + sum(_bytes_in_all(x, outermost) for x in stored)
    room = sum(_bytes_in_all(x, outermost) for x in stored if costs.padded(x))
    return Choice(recomputed, set(arrays), total, total - room * (1 - costs.SHARE_OF_PADDED_LENGTH))


def choose(outermost: Loop, needed: Sequence[Value]) -> Choice:
    """The quickest way to the `needed` values, unless that takes too much memory."""
    quick = _choose(outermost, needed, 1)
    budget = costs.HISTORY_BUDGET if costs.has_fixed_counts(outermost) else 0
    if quick.most_bytes <= budget:
        return quick
    lean = _choose(outermost, needed, _WEIGHT_OF_TIME_IF_LEAN)
    spare = _SPARE_BYTES_PER_STEP * costs.steps_of(outermost)
    most = _MOST_OVER_LEAN * lean.likely_bytes + spare
    slower = (_choose(outermost, needed, weight) for weight in _LESSER_WEIGHTS_OF_TIME)
    choices = itertools.chain([quick], slower)
    return next((x for x in choices if x.most_bytes <= budget or x.likely_bytes <= most), lean)
