"""Telling whether two values have the same derivatives, as they come from the same steps.

`norm(w - a) * norm(w - a)` is a square, although its factors are two values.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from unified.core.dims import same
from unified.core.handles import Handle, Token
from unified.core.opdef import Attrs, OpDef
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import boxes
from unified.ops.math.logic import isnan
from unified.ops.reductions import reduce

#: How far a context looks back. Both computations have to lie within this many steps.
MOST_RECENT_STEPS = 128


class Step(NamedTuple):
    """An op with one output that a context has differentiated."""

    op: OpDef
    attrs: Attrs
    #: The identity of each operand, or None if it is not being differentiated.
    sources: Sequence[object]
    #: The identity of the output.
    result: object
    #: The values on which its derivative depends. A token stands for one whose spec alone counts.
    values: Sequence[Handle]


def _are_alike(one: Step, other: Step) -> bool:
    if one.op is not other.op or one.op.stateful:
        return False
    # A context builds each operation once, or is given its graph, so equal settings are one object.
    if any(setting is not other.attrs.get(key) for key, setting in one.attrs.items()):
        return False
    varying = [[x is not None for x in step.sources] for step in (one, other)]
    return varying[0] == varying[1] and all(
        x.dtype == y.dtype and same(x.shape, y.shape) and (type(x) is Token) == (type(y) is Token)
        for x, y in zip(one.values, other.values, strict=True)
    )


def conditions_for_repeat(one: object, other: object, steps: Iterable[Step]) -> list[Tensor] | None:
    """What has to hold for the values with these identities to be alike. None if they are not."""
    if one is other:
        return []
    made_by = {id(step.result): step for step in steps}
    pending, seen = [(one, other)], set()
    compared: list[tuple[Handle, Handle]] = []
    while pending:
        a, b = pending.pop()
        if a is b or (id(a), id(b)) in seen:
            continue
        seen.add((id(a), id(b)))
        first, second = made_by.get(id(a)), made_by.get(id(b))
        if first is None or second is None or not _are_alike(first, second):
            return None
        pending += zip(first.sources, second.sources, strict=True)
        compared += zip(first.values, second.values, strict=True)
    pairs = [
        boxes(pair) for pair in compared if pair[0] is not pair[1] and type(pair[0]) is not Token
    ]
    return [reduce.all((x == y) | (isnan(x) & isnan(y))) for x, y in pairs]
