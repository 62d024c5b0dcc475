"""Taking a kink into and out of a call, a branch, a loop or a checkpoint.

The graph inside is differentiated by a context of its own, which knows nothing of the kinks
outside, and the other way round. So a value that may be a kink gets a companion, placed right after
it: zeros with the derivatives that its square would lack. See `unified.gradients.kinks`.
"""

import itertools
import weakref
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from unified.core.dtypes import is_inexact
from unified.core.opdef import OPS, Attrs
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor
from unified.graph.ir import Graph, Node, Value
from unified.graph.replay import call_graph

#: The ops that a kink can cross, and the attributes that hold their graphs.
CROSSED = {
    "Call": ("function",),
    "Checkpoint": ("body",),
    "Cond": ("if_true", "if_false"),
    "Scan": ("body",),
    "While": ("body",),
}

#: From an op type and which of its operands may be kinks: whether it may square one, and whether
#: its result may be one.
Effect: TypeAlias = Callable[[str, Sequence[bool]], tuple[bool, bool]]


class Crossing(NamedTuple):
    """Where kinks may enter and leave an op's graphs."""

    operands: frozenset[int]
    outputs: frozenset[int]
    #: Whether one may be squared after it has entered, or has been carried to another step.
    is_squared: bool


_followed: weakref.WeakKeyDictionary[Graph, dict[object, Crossing]] = weakref.WeakKeyDictionary()


def graphs_of(op_type: str, attrs: Attrs) -> dict[str, Graph]:
    """The graphs of an op in `CROSSED`, by attribute."""
    return {key: attrs[key].graph if op_type == "Call" else attrs[key] for key in CROSSED[op_type]}


def _first_parameter(op_type: str) -> int:
    return 1 if op_type == "Cond" else 0  # No branch is given the predicate.


def _follow(graph: Graph, entering: frozenset[int], effect: Effect) -> Crossing:
    """What becomes of kinks in these parameters, and of those that the graph makes."""
    known = _followed.setdefault(graph, {})
    if (entering, effect) in known:
        return known[entering, effect]
    # For each value that may be a kink, whether that may have come from outside.
    kinks, is_squared = {graph.parameters[i]: True for i in entering}, False
    for node in graph.nodes:
        given = [x in kinks for x in node.inputs]
        entered = node.op_type != "WithSquare" and any(map(kinks.get, node.inputs))
        if node.op_type in CROSSED:
            inner = find_crossing(node.op_type, node.attrs, given, effect)
            squares, results = inner.is_squared, [node.outputs[i] for i in inner.outputs]
        elif node.op_type == "IdentityN":
            squares, results = False, list(itertools.compress(node.outputs, given))
        else:
            squares, gives_kink = effect(node.op_type, given)
            results = [*node.outputs] if gives_kink else []
        is_squared |= squares and entered
        kinks.update({y: entered for y in results if is_inexact(y.spec.dtype)})
    leaving = frozenset(i for i, y in enumerate(graph.outputs) if y in kinks)
    return known.setdefault((entering, effect), Crossing(entering, leaving, is_squared))


def find_crossing(op_type: str, attrs: Attrs, given: Sequence[bool], effect: Effect) -> Crossing:
    """The crossing of an op in `CROSSED`. `given` tells which operands may be kinks."""
    graphs, first = graphs_of(op_type, attrs).values(), _first_parameter(op_type)
    carried = range(len(attrs["body"].outputs) if op_type == "While" else attrs.get("carried", 0))
    entering = frozenset(i for i, is_kink in enumerate(given[first:]) if is_kink)
    while True:
        found = [_follow(graph, entering, effect) for graph in graphs]
        leaving = frozenset(i for each in found for i in each.outputs)
        if (fed_back := {i for i in leaving if i in carried}) <= entering:
            return Crossing(
                frozenset(first + i for i in entering),
                leaving | {i for i in entering if i in carried},
                any(each.is_squared for each in found),
            )
        entering |= fed_back


def _with_companions(graph: Graph, entering: Collection[int], leaving: Collection[int]) -> Graph:
    """The graph with a companion after each of these parameters and outputs."""

    def like(value: Value) -> Value:
        return Value(TensorSpec(value.spec.shape, value.spec.dtype))

    parameters: list[Value] = []
    before, after, outputs = [], [], []
    for i, x in enumerate(graph.parameters):
        if i in entering:
            pair, joined = (Value(x.spec), like(x)), like(x)
            parameters += pair
            before += [
                Node(OPS["WithSquare"], {}, pair, (joined,)),
                Node(OPS["Cast"], {"dtype": x.spec.dtype, "weak": x.spec.weak}, (joined,), (x,)),
            ]
        else:
            parameters.append(x)
    for i, y in enumerate(graph.outputs):
        outputs.append(y)
        if i in leaving:
            outputs.append(like(y))
            after.append(Node(OPS["LackingSquare"], {}, (y,), (outputs[-1],)))
    return Graph(graph.name, parameters, [*before, *graph.nodes, *after], outputs)


def run_with_companions(
    op_type: str,
    attrs: Attrs,
    crossing: Crossing,
    operands: Sequence[Tensor],
    companions: Mapping[int, Tensor],
) -> tuple[list[Tensor], dict[int, Tensor]]:
    """The op's outputs, and the companions of those that may be kinks, by position."""
    entering = {i - _first_parameter(op_type) for i in crossing.operands}
    graphs = {
        key: _with_companions(graph, entering, crossing.outputs)
        for key, graph in graphs_of(op_type, attrs).items()
    }
    inputs = []
    for i, x in enumerate(operands):
        inputs += [x, companions[i]] if i in companions else [x]
    attrs = {**attrs, **graphs}
    if op_type == "Scan":
        ends = attrs["carried"], attrs["carried"] + attrs["scanned"]
        carried, both = (end + sum(i < end for i in entering) for end in ends)
        attrs |= {"carried": carried, "scanned": both - carried}
    if op_type == "Call":
        results = iter(call_graph(graphs["function"], *inputs))
    else:
        unroll = OPS[op_type].unroll
        assert unroll is not None
        results = iter(unroll(*inputs, **attrs))
    outputs: list[Tensor] = []
    leaving = {}
    for i, y in enumerate(results):
        outputs.append(y)
        if i in crossing.outputs:
            leaving[i] = next(results)
    return outputs, leaving
