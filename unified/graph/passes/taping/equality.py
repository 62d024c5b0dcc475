"""Telling which steps compute the same."""

import weakref
from collections.abc import Callable, Hashable, Sequence

from unified.core.tree import exact_key
from unified.graph.ir import Value
from unified.graph.passes.taping.blocks import (
    Branch,
    Carry,
    Last,
    Local,
    Loop,
    Plain,
    Result,
    Row,
    Stacked,
    Step,
)

# Constants that were folded in both loops are equal but not the same. Larger ones are not compared.
_LARGEST_COMPARED_CONSTANT = 2**20

_contents: weakref.WeakKeyDictionary[Value, Hashable] = weakref.WeakKeyDictionary()


def _identity(value: Value) -> Hashable:
    if value.constant is None:
        return value
    if value.spec.size > _LARGEST_COMPARED_CONSTANT:
        return id(value.constant)
    if value not in _contents:
        _contents[value] = exact_key(value.constant)
    return _contents[value]


def _settings(step: Plain) -> Hashable:
    return (
        step if step.op.stateful or step.op.unroll else (step.op, exact_key((*step.attrs.items(),)))
    )


def signature(step: Plain) -> Hashable:
    """What two steps have in common if they give the same."""
    return _settings(step), *map(_identity, step.inputs)


def _course(loop: Step) -> tuple[Hashable, list[Value]]:
    """What decides which steps a loop takes."""
    assert isinstance(loop, Loop)
    if loop.unwinds:
        return loop, []
    condition = loop.carries[:1] if loop.length is None else []
    return (loop.block.depth, loop.length, loop.reverse), [*condition]


def _definition(value: Value) -> tuple[Hashable, Sequence[Value]]:
    """How a value is made, and from what."""
    assert isinstance(value, Local)
    step = value.step
    match value:
        case Carry():
            course, condition = _course(step)
            return course, [value.first, value.following, *condition]
        case Last():
            return None, [value.carry]
        case Row():
            return _course(step)[0], [value.array]
        case Stacked():
            return _course(step)[0], [value.value]
        case Result():
            assert isinstance(step, Branch)
            return None, [step.predicate, *value.sides]
    assert isinstance(step, Plain)
    return (_settings(step), step.outputs.index(value)), step.inputs


def are_equal(carry: Carry, other: Carry, name: Callable[[Value], Value]) -> bool:
    """Whether two loops' carries are the same in every step.

    By induction: a pair that comes up again while it is being compared counts as equal. `name`
    gives what stands for a value that the first loop reads from outside.
    """
    pending: list[tuple[Value, Value]] = [(carry, other)]
    assumed = set(pending)
    while pending:
        mine, theirs = pending.pop()
        if not carry.step.holds(mine):
            if _identity(name(mine)) != _identity(theirs):
                return False
            continue
        if type(mine) is not type(theirs) or mine.spec != theirs.spec:
            return False
        (how, sources), (other_how, other_sources) = _definition(mine), _definition(theirs)
        if how != other_how or len(sources) != len(other_sources):
            return False
        new = [x for x in zip(sources, other_sources, strict=True) if x not in assumed]
        assumed.update(new)
        pending += reversed(new)  # First values differ most often, so they come first.
    return True
