"""Which outputs of a branch or a loop can carry a derivative from which of its operands."""

from collections.abc import Callable, Sequence

from unified.core.dtypes import is_inexact
from unified.core.opdef import Attrs
from unified.graph.ir import Graph

#: The ops that this module can see into.
BRANCHES_AND_LOOPS = frozenset({"Cond", "While", "Scan"})
#: From an op type, whether no derivative passes through it.
Stops = Callable[[str], bool]


def _through_graph(graph: Graph, marked: Sequence[bool], stops: Stops) -> list[bool]:
    reached = {value for value, mark in zip(graph.parameters, marked, strict=True) if mark}
    for node in graph.nodes:
        if reached.isdisjoint(node.inputs) or stops(node.op_type):
            continue
        marks = [True] * len(node.outputs)
        if node.op_type in BRANCHES_AND_LOOPS:
            operands = [value in reached for value in node.inputs]
            marks = reached_outputs(node.op_type, node.attrs, operands, stops)
        pairs = zip(node.outputs, marks, strict=True)
        reached.update(y for y, mark in pairs if mark and is_inexact(y.spec.dtype))
    return [value in reached for value in graph.outputs]


def reached_outputs(op_type: str, attrs: Attrs, marked: Sequence[bool], stops: Stops) -> list[bool]:
    """For each output, whether it may depend on a marked operand. A carry may at any step."""
    if op_type == "Cond":
        sides = (_through_graph(attrs[x], marked[1:], stops) for x in ("if_true", "if_false"))
        return [a or b for a, b in zip(*sides, strict=True)]
    body: Graph = attrs["body"]
    carried, marked = attrs.get("carried", len(body.outputs)), list(marked)
    while True:
        outputs = _through_graph(body, marked, stops)
        grown = [a or b for a, b in zip(marked[:carried], outputs, strict=False)]
        if grown == marked[:carried]:
            return [*grown, *outputs[carried:]]
        marked[:carried] = grown
