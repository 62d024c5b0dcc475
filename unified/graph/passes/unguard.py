"""Trading the guards of derivatives for a check.

A `Guard` keeps a zero that was not selected from turning into NaN. It changes nothing while values
are finite, yet around a matrix product it costs a copy, and its mask a few passes. Without it, each
element that follows is right or else not finite. So it is enough to check the last values that
would show that, and to raise `GuardsNeededError` if one does.
"""

import functools
import itertools
from collections.abc import Iterable, Sequence

from attrs import evolve

from unified.core.errors import UnifiedError
from unified.core.opdef import Kind, find_op
from unified.graph.ir import Graph, Node, Value
from unified.graph.passes.simplify import Replacement, rewrite, simplify

_PRODUCTS = ("MatMul", "Convolve", "PaddedConvolve", "ConvolveVectors")
#: An element of an operand that is not finite makes all that it reaches so.
_CARRIERS = frozenset(
    {*_PRODUCTS, "Add", "AddN", "Sub", "Neg", "Mul", "Square", "Sqrt", "Sum", "Where", "Cast"}
    | {"Conj", "Fft", "Rfft"}
)
#: The ops whose subgraphs take and give doubtful values, so that no step has to check them. For
#: each, the subgraphs that give its outputs.
_SEEN_THROUGH = {
    "Cond": ("if_true", "if_false"),
    "While": ("body",),
    "Scan": ("body",),
    "Unwind": ("step_back",),
}
# A smaller product is quicker to check whole than by its edges.
_SMALLEST_CHECKED_BY_EDGES = 4096


class GuardsNeededError(UnifiedError):
    """A graph without its guards met a value that is not finite. It never reaches the user."""


def _has_guards(graph: Graph) -> bool:
    return any(node.op_type == "Guard" for node in graph.walk())


def _has_costly_guards(graph: Graph) -> bool:
    """Whether some guard is in a loop or a branch, adjoins a product, or asks if one is pinned."""
    if any(_has_guards(inner) for node in graph.nodes for inner in node.subgraphs()):
        return True
    guards = {x for n in graph.nodes if n.op_type == "Guard" for x in (n.inputs[1], *n.outputs)}
    return bool(guards) and any(
        node.op_type == "Pins"
        or (node.op_type in _PRODUCTS and not guards.isdisjoint(node.inputs + node.outputs))
        for node in graph.walk()
    )


def _carries(node: Node, position: int) -> bool:
    """Whether the node's result shows it, if it uses an element of this operand that is wrong."""
    if node.op_type == "Div":
        return position == 0
    is_carrier = node.op_type in _CARRIERS or node.op.kind is Kind.MOVEMENT
    return is_carrier and node.outputs[0].spec.dtype.kind in "fc"


class _Unguarding:
    """One walk over one graph."""

    def __init__(self, doubtful: Iterable[Value] = ()) -> None:
        #: The values that may differ from what they would be with guards, if they are not finite.
        self._doubtful = set(doubtful)
        self._made_by: dict[Value, Node] = {}
        self._new_nodes: list[Node] = []
        #: Scalars that tell whether values were finite, and that no node has looked at yet.
        self._verdicts: list[Value] = []

    def _add(self, op_type: str, *inputs: Value, **given: object) -> Sequence[Value]:
        op = find_op(op_type)
        self._new_nodes.append(node := Node.of(op, op.bind(given), inputs))
        return node.outputs

    def _witnesses(self, value: Value) -> Sequence[Value]:
        """What is finite only if the value is right."""
        node = self._made_by.get(value)
        if node is not None and node.op_type in ("Reshape", "Transpose"):
            return self._witnesses(node.inputs[0])
        if node is None or node.op_type != "MatMul" or value.spec.size < _SMALLEST_CHECKED_BY_EDGES:
            return [value]
        # Each element of either operand reaches the first row or the first column.
        whole, first = (None, None, None), (0, 1, 1)
        batch = [whole] * (value.spec.ndim - 2)
        keys = (*batch, first, whole), (*batch, whole, first)
        return [self._add("Slice", value, key=key)[0] for key in keys]

    def _check(self, value: Value) -> None:
        if value in self._doubtful and value.spec.size:
            self._doubtful.remove(value)
            for witness in self._witnesses(value):
                self._verdicts += self._add("Min", *self._add("IsFinite", witness))

    def _require_verdicts(self) -> None:
        if self._verdicts:
            holds = functools.reduce(lambda a, b: self._add("And", a, b)[0], self._verdicts)
            self._add("Require", holds, error=GuardsNeededError, message="")
            self._verdicts.clear()

    def _take_new_nodes(self) -> list[Node]:
        nodes, self._new_nodes = self._new_nodes, []
        return nodes

    def _offer(self, node: Node) -> Replacement:
        if node.op_type == "Guard":
            value, (result,) = node.inputs[1], node.outputs
            if value.spec.weak:
                (value,) = self._add("Cast", value, dtype=result.spec.dtype)
            if value.spec.shape != result.spec.shape:
                (value,) = self._add("BroadcastTo", value, shape=result.spec.shape)
            self._doubtful.add(value)
            return self._take_new_nodes(), [value]
        if node.op_type in _SEEN_THROUGH:
            node = self._see_through(node)
        else:
            for position, value in enumerate(node.inputs):
                if value in self._doubtful and _carries(node, position):
                    self._doubtful.update(node.outputs)
                else:
                    self._check(value)
            if graphs := {name: _checked(x) for name, x in node.named_subgraphs().items()}:
                node = evolve(node, attrs={**node.attrs, **graphs})
        if node.op.unroll or node.has_effect:  # A wrong value could make it raise, or never end.
            self._require_verdicts()
        self._made_by.update(dict.fromkeys(node.outputs, node))
        return [*self._take_new_nodes(), node], node.outputs

    def _see_through(self, node: Node) -> Node:
        """Unguard a branch or a loop, and note which of its outputs are doubtful."""
        operands = node.inputs[1:] if node.op_type == "Cond" else node.inputs
        doubts, graphs = [value in self._doubtful for value in operands], {}
        carried = range(
            0 if node.op_type == "Cond" else node.attrs.get("carried", len(node.outputs))
        )
        if node.op_type == "Unwind":  # Its second loop reads the carries of its first.
            first = len(node.attrs["body"].outputs)
            carried = range(first, first + len(node.outputs))
            graphs["body"], doubts[:first] = _unguarded_steps(
                node.attrs["body"], doubts[:first] + doubts[carried.stop :], range(first)
            )
        for name in _SEEN_THROUGH[node.op_type]:
            graphs[name], outputs = _unguarded_steps(node.attrs[name], doubts, carried)
            self._doubtful.update(itertools.compress(node.outputs, outputs))
        return evolve(node, attrs={**node.attrs, **graphs})

    def run(self, graph: Graph, *, checks_outputs: bool) -> tuple[Graph, list[bool]]:
        """The graph without guards, and whether each of its outputs is doubtful."""
        graph = rewrite(graph, self._offer)
        for value in graph.outputs if checks_outputs else ():
            self._check(value)
        self._require_verdicts()
        graph = evolve(graph, nodes=[*graph.nodes, *self._take_new_nodes()])
        return graph, [value in self._doubtful for value in graph.outputs]


def _unguarded_steps(
    graph: Graph, doubts: Sequence[bool], carried: range
) -> tuple[Graph, list[bool]]:
    """`_Unguarding.run` for a graph whose first outputs come back as the `carried` parameters."""
    doubts = list(doubts)
    while True:
        walk = _Unguarding(itertools.compress(graph.parameters, doubts))
        unguarded, outputs = walk.run(graph, checks_outputs=False)
        grown = [doubts[i] or doubt for i, doubt in zip(carried, outputs, strict=False)]
        if grown == doubts[carried.start : carried.stop]:
            return unguarded, [*grown, *outputs[len(grown) :]]
        doubts[carried.start : carried.stop] = grown


def _checked(graph: Graph) -> Graph:
    """The graph without guards, whose outputs are right if it does not raise."""
    if not _has_guards(graph):
        return graph
    return _Unguarding().run(simplify(graph), checks_outputs=True)[0]


def unguard(graph: Graph) -> Graph | None:
    """The graph with checks for its guards. None if that would not pay, or it cannot run twice."""
    if graph.stateful or not _has_costly_guards(graph):
        return None
    graph = simplify(graph)
    return _checked(graph) if _has_costly_guards(graph) else None
