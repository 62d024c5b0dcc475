"""Putting the readers of an array ahead of the node that updates it, which then needs no copy."""

import collections
import itertools
from collections.abc import Collection, Mapping, Sequence

from unified.graph.ir import Graph, Node, Value
from unified.native.target import tuning

# What these give is read from their operand's memory, and only when it is needed.
_VIEWS = ("Reshape", "Slice", "Transpose")


def updated_by(node: Node) -> Sequence[Value]:
    """The operands whose memory the node's results may take over."""
    match node.op_type:
        case "SetSlice" | "Scatter":
            return node.inputs[:1]
        case "While":
            operands = node.inputs[: len(node.outputs)]
        case "Scan":
            operands = node.inputs[: node.attrs["carried"]]
        case "Cond":
            operands = tuple(x for x in node.inputs if any(x.spec == y.spec for y in node.outputs))
        case _:
            return ()
    return [x for x in operands if x.spec.size > tuning.MOST_UNROLLED_POINTS]


def _predecessors(graph: Graph) -> dict[Node, list[Node]]:
    """For each node, those that must run before it. Effects keep their order."""
    makers = {value: node for node in graph.nodes for value in node.outputs}
    before = {node: [makers[x] for x in node.inputs if x in makers] for node in graph.nodes}
    effects = [node for node in graph.nodes if node.has_effect or node.op_type == "Barrier"]
    for earlier, later in itertools.pairwise(effects):
        before[later].append(earlier)
    return before


def _readers(graph: Graph) -> dict[Value, list[Node]]:
    """The nodes that read each value, or a view of it, and do not update it."""
    readers: dict[Value, list[Node]] = collections.defaultdict(list)
    viewed: dict[Value, Value] = {}
    for node in graph.nodes:
        for value in set(node.inputs).difference(updated_by(node)):
            readers[viewed.get(value, value)].append(node)
        if node.op_type in _VIEWS:
            viewed[node.outputs[0]] = viewed.get(node.inputs[0], node.inputs[0])
    return readers


def _needed_for(
    reader: Node,
    before: Mapping[Node, Sequence[Node]],
    placed: Collection[Node],
    waiting: Collection[Node],
) -> set[Node]:
    """The reader and all that is yet to run before it. Empty if it cannot be moved."""
    needed: set[Node] = set()
    todo = [reader]
    while todo:
        if (node := todo.pop()) in placed or node in needed:
            continue
        if node in waiting or len(needed) == tuning.MOST_MOVED_NODES:
            return set()
        needed.add(node)
        todo += before[node]
    return needed


def readers_first(graph: Graph) -> Sequence[Node]:
    """The nodes in their own order, except that readers move ahead of an update where they can."""
    if not any(map(updated_by, graph.nodes)):
        return graph.nodes
    before, readers = _predecessors(graph), _readers(graph)
    position = {node: i for i, node in enumerate(graph.nodes)}
    placed: dict[Node, None] = {}
    waiting: set[Node] = set()
    todo = [*reversed(graph.nodes)]
    while todo:
        if (node := todo.pop()) in waiting:
            placed[node] = None
            continue
        waiting.add(node)
        later = (reader for x in updated_by(node) for reader in readers.pop(x, ()))
        moved = {x for reader in later for x in _needed_for(reader, before, placed, waiting)}
        todo += [node, *sorted(moved, key=position.__getitem__, reverse=True)]
    return list(placed)
