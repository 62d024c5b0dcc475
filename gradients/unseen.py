"""Following what is computed from a variable that was read out of a tape's sight.

Such a reading is no error in itself: another thread may just be evaluating a model. It becomes one
when the tape is asked for a gradient that would have had to pass through it.
"""

import weakref
from collections.abc import Sequence
from typing import TypeAlias

from attrs import frozen

from unified.core import watchers
from unified.core.context import Watcher
from unified.core.dtypes import is_inexact
from unified.core.handles import Handle
from unified.core.marks import Mark, Use, mark_of, put_mark
from unified.gradients.registry import is_not_differentiable
from unified.graph.function import GraphFunction
from unified.graph.ir import Graph


@frozen(eq=False)
class Missed:
    """Stands for all the readings of one variable that one tape did not see."""

    tape: "weakref.ref[Watcher]"


_Readings: TypeAlias = frozenset[Missed]
_NONE: _Readings = frozenset()


def _through(
    op_type: str, function: object, given: Sequence[_Readings], count: int
) -> list[_Readings]:
    """For each of an op's outputs, the readings to which its gradient would go."""
    if op_type == "Assign":  # Writing to a variable is not differentiated.
        return [given[0]]
    if op_type in ("IdentityN", "Barrier"):
        return list(given)
    if op_type == "Call" and isinstance(function, GraphFunction):
        return _through_graph(function.graph, given)
    if is_not_differentiable(op_type):
        return [_NONE] * count
    return [_NONE.union(*given)] * count


def _through_graph(graph: Graph, given: Sequence[_Readings]) -> list[_Readings]:
    known = dict(zip(graph.parameters, given, strict=True))
    for node in graph.nodes:
        if any(operands := [known.get(x, _NONE) for x in node.inputs]):
            found = _through(node.op.name, node.attrs.get("function"), operands, len(node.outputs))
            pairs = zip(node.outputs, found, strict=True)
            known.update(pair for pair in pairs if is_inexact(pair[0].spec.dtype))
    return [known.get(x, _NONE) for x in graph.outputs]


@frozen(eq=False)
class Unseen(Mark):
    """The mark of a value that depends on readings which their tapes did not see."""

    readings: _Readings

    @classmethod
    def follow(cls, use: Use, marks: Sequence["Unseen | None"]) -> list["Unseen | None"]:
        """The marks go where a gradient could come from, until their tapes stop recording."""
        given = [
            frozenset(x for x in mark.readings if x.tape() in watchers.recording) if mark else _NONE
            for mark in marks
        ]
        if not any(given):
            return []
        found = _through(use.op_type, use.attrs.get("function"), given, len(use.outputs))
        pairs = zip(use.outputs, found, strict=True)
        return [Unseen(each) if each and is_inexact(y.dtype) else None for y, each in pairs]


def readings_behind(handle: Handle) -> _Readings:
    """The unseen readings on which a value depends."""
    mark = mark_of(handle, Unseen)
    return mark.readings if mark else _NONE


def mark_reading(handle: Handle, missed: Missed) -> None:
    """Note that `handle` is such a reading."""
    put_mark(handle, Unseen(readings_behind(handle) | {missed}))
