"""Rough costs of storing values and of computing them again. Times are in processor cycles."""

import math

from unified.core.opdef import Kind
from unified.graph.ir import Value
from unified.graph.passes.taping.blocks import Block, Loop, Plain, Step, producer

#: A loop may store this much to save time. Beyond it, it stores about as little as it can.
HISTORY_BUDGET = 64 << 20
#: What a loop stores for each element that it reads or writes: the value, and perhaps the place.
ELEMENT_BYTES = 16
#: A branch that needs a whole array is taken to run this seldom, as one that rescales it would.
SHARE_OF_WHOLE_ARRAY_BRANCHES = 0.1
#: Where memory is short, a slice of traced length is taken to fill this much of its room.
SHARE_OF_PADDED_LENGTH = 0.05
#: Writing a byte of a long history, and reading it again.
CYCLES_PER_BYTE = 0.5

# The steps of a loop whose count is not known. Most are inner loops over a few neighbours, or
# iterations that converge.
_ASSUMED_STEPS = 16
_LEAST_PADDED = 64
_LANES = 4
_PRODUCTS_PER_CYCLE = 8
_FREE = frozenset({"Identity", "Cast", "Reshape", "Transpose", "BroadcastTo", "Slice"})
_QUICK = frozenset(
    {"Mul", "Square", "Abs", "Sign", "Relu", "Maximum", "Minimum", "Floor", "Ceil", "CheckIndex"}
)
_DIVISIONS = frozenset({"Div", "Sqrt"})
_DIVISION_CYCLES, _FUNCTION_CYCLES, _OTHER_CYCLES = 6, 25, 100


def size_of(value: Value) -> int:
    """How many elements a value has."""
    return int(value.spec.size)


def padded(value: Value) -> Plain | None:
    """The `Where` that gives a value, if it seems to pad a slice of traced length."""
    where = producer(value, "Where")
    if where is None or size_of(value) < _LEAST_PADDED or where.inputs[2].spec.shape:
        return None
    mask = where.inputs[0]
    while reshape := producer(mask, "Reshape"):
        mask = reshape.inputs[0]
    less = producer(mask, "Less")
    is_below_length = (
        less and less.inputs[1].spec.dtype.kind == "i" and not less.inputs[1].spec.shape
    )
    return where if is_below_length else None


def steps_of(loop: Loop) -> int:
    """How many steps a loop takes, or is taken to."""
    return _ASSUMED_STEPS if loop.length is None else loop.length


def has_fixed_counts(step: Step) -> bool:
    """Whether every loop in a step is a scan."""
    return all(each.length is not None for each in step.walk() if isinstance(each, Loop))


def frequency(block: Block, outermost: Step) -> float:
    """How often a block runs in one run of a loop around it."""
    count, owner = 1.0, block.owner
    while owner is not None:
        count *= steps_of(owner) if isinstance(owner, Loop) else 1 / len(owner.blocks())
        owner = None if owner is outermost else owner.block.owner
    return count


def bytes_read(loop: Loop) -> float:
    """About how much one run of a loop picks out of arrays."""
    return sum(
        step.outputs[0].nbytes * frequency(step.block, loop)
        for step in loop.walk()
        if isinstance(step, Plain) and step.op.name == "Gather"
    )


def cycles_to_compute(step: Plain) -> float:
    """The time that an op takes."""
    op, size = step.op, sum(map(size_of, step.outputs))
    if op.name in _FREE:
        return 0
    if op.name == "MatMul":
        return 1 + size * int(step.inputs[0].spec.shape[-1]) / _PRODUCTS_PER_CYCLE
    if op.kind is Kind.MOVEMENT:
        return size
    size = max([size, *map(size_of, step.inputs)])
    if op.kind is Kind.OTHER or op.is_users:
        return _OTHER_CYCLES * (1 + size)
    kind = step.outputs[0].spec.dtype.kind
    # Positions that wrap around an axis keep their stride only if they are not stored.
    if op.linear or op.name in _QUICK or kind == "b" or (op.name, kind) == ("Mod", "i"):
        each = 1
    else:
        each = _DIVISION_CYCLES if op.name in _DIVISIONS else _FUNCTION_CYCLES
    return each * math.ceil(size / _LANES)
