"""Making one update of two that reach the same place, as `x[i] += y` and derivatives give."""

import collections
from collections.abc import Hashable

from attrs import evolve

from unified.core.opdef import OPS
from unified.graph.ir import Graph, Node, Value
from unified.graph.passes.simplify import Replacement, remove_dead_code, rewrite
from unified.native.target import tuning

_READS, _WRITES = ("Gather", "Slice"), ("Scatter", "SetSlice")


def _indices(node: Node) -> tuple[Value, ...]:
    return node.inputs[1 if node.op_type in _READS else 2 :]


def _place(node: Node) -> Hashable:
    indices = [x if x.constant is None or x.spec.shape else int(x.constant) for x in _indices(node)]
    return tuple(indices), node.attrs.get("axes"), node.attrs["key"]


def _leaves_its_values(write: Node) -> bool:
    """Whether reading the place afterwards gives what was written."""
    is_unique = write.attrs.get("unique") or not any(x.spec.shape for x in _indices(write))
    return is_unique and not write.attrs.get("accumulate")


def _earlier_write(node: Node, writes: dict[Value, Node]) -> Node | None:
    """The write that gives the node its array, if it has the same place. Notes each write."""
    if node.op_type in _WRITES:
        writes[node.outputs[0]] = node
    earlier = writes.get(node.inputs[0]) if node.op_type in (*_READS, *_WRITES) else None
    return earlier if earlier and _place(earlier) == _place(node) else None


def _forward_written_values(graph: Graph) -> Graph:
    writes: dict[Value, Node] = {}
    slices = collections.Counter(node.inputs[0] for node in graph.nodes if node.op_type == "Slice")
    # Beside its neighbours in a stencil, a slice is quicker to load than to compute again.
    loaded = {
        node.outputs[0]
        for node in graph.nodes
        if node.op_type == "Slice"
        and slices[node.inputs[0]] > 1
        and node.outputs[0].spec.size > tuning.MOST_UNROLLED_POINTS
    }

    def forward(node: Node) -> Replacement | None:
        write = _earlier_write(node, writes)
        if write is None or node.op_type in _WRITES or not _leaves_its_values(write):
            return None
        (read,), written = node.outputs, write.inputs[1]
        return ((), [written]) if written.spec == read.spec and read not in loaded else None

    return rewrite(graph, forward)


def merge_updates(graph: Graph) -> Graph:
    """The graph without the writes that the next one replaces, or only adds to."""
    if not any(node.op_type in _WRITES for node in graph.nodes):
        return graph
    graph = remove_dead_code(_forward_written_values(graph))
    uses = collections.Counter([*graph.outputs, *(x for node in graph.nodes for x in node.inputs)])
    writes: dict[Value, Node] = {}

    def merge(node: Node) -> Replacement | None:
        first = _earlier_write(node, writes)
        if first is None or node.op_type in _READS or uses[first.outputs[0]] > 1:
            return None
        nodes, values, attrs = [], node.inputs[1], node.attrs
        if attrs.get("accumulate"):
            terms = first.inputs[1], values
            if not _leaves_its_values(first) or any(x.spec.weak for x in terms):
                return None
            values, attrs = Value(values.spec), first.attrs
            nodes.append(evolve(node, op=OPS["Add"], attrs={}, inputs=terms, outputs=(values,)))
        merged = evolve(node, attrs=attrs, inputs=(first.inputs[0], values, *_indices(node)))
        writes[node.outputs[0]] = merged
        return [*nodes, merged], node.outputs

    return remove_dead_code(rewrite(graph, merge))
