"""Simplifying a graph. No pass changes a value, an error or the order of effects."""

import weakref
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import TypeAlias

from unified.core.kernels import run_kernel
from unified.core.tree import exact_key
from unified.graph.ir import Graph, Node, Value

#: Nodes to run in the place of one, and the values that stand for its outputs.
Replacement: TypeAlias = tuple[Sequence[Node], Sequence[Value]]

# Folding may make a constant of this many elements even from smaller ones.
_SMALL_CONSTANT = 64


def rewrite(graph: Graph, offer: Callable[[Node], Replacement | None]) -> Graph:
    """Put `offer(node)` in each node's place, once its inputs are rewritten. None keeps it.

    If all are kept, the result is the graph itself.
    """
    renamed: dict[Value, Value] = {}
    nodes: list[Node] = []
    has_changed, old_values = False, renamed.keys()
    for node in graph.nodes:
        if renamed and not old_values.isdisjoint(node.inputs):
            inputs = tuple([renamed.get(x, x) for x in node.inputs])
            node = Node(node.op, node.attrs, inputs, node.outputs, node.origin)
        if (replacement := offer(node)) is None:
            nodes.append(node)
        else:
            has_changed = True
            nodes += replacement[0]
            if replacement[1] is not node.outputs:
                renamed.update(zip(node.outputs, replacement[1], strict=True))
    if not has_changed:
        return graph
    return Graph(graph.name, graph.parameters, nodes, [renamed.get(x, x) for x in graph.outputs])


def splice(graph: Graph, operands: tuple[Value, ...]) -> Replacement:
    """The graph's nodes and outputs, reading `operands` in the place of its parameters."""
    renamed = dict(zip(graph.parameters, operands, strict=True))
    nodes = []
    for node in graph.nodes:
        outputs = tuple(Value(value.spec) for value in node.outputs)
        inputs = tuple(renamed.get(value, value) for value in node.inputs)
        renamed.update(zip(node.outputs, outputs, strict=True))
        nodes.append(Node(node.op, node.attrs, inputs, outputs, node.origin))
    return nodes, [renamed.get(value, value) for value in graph.outputs]


def remove_transparent_ops(graph: Graph) -> Graph:
    """Drop the ops that only matter to derivatives."""

    def bypass(node: Node) -> Replacement | None:
        # Such a kernel only picks among its operands, so it works on the graph's values too.
        return ((), run_kernel(node.op, node.attrs, node.inputs)) if node.op.transparent else None

    return rewrite(graph, bypass)


def folded(node: Node) -> Replacement | None:
    """The outputs of a node on constants, unless they take more memory or it raises."""
    for value in node.inputs:
        if value.constant is None:
            return None
    if node.stateful or not node.op.reusable:
        return None
    room = max(_SMALL_CONSTANT, sum(x.spec.size for x in node.inputs))
    if any(x.spec.size > room for x in node.outputs):
        return None
    try:
        results = run_kernel(node.op, node.attrs, [x.constant for x in node.inputs])
    except Exception:
        return None  # It raises when the function runs, if control gets there.
    return (), [Value(x.spec, result) for x, result in zip(node.outputs, results, strict=True)]


def fold_constants(graph: Graph) -> Graph:
    """Compute now what depends on constants alone."""
    return rewrite(graph, folded)


def merge_common_subexpressions(graph: Graph) -> Graph:
    """Compute once what several nodes compute alike."""
    seen: dict[Hashable, Node] = {}
    small = {x: exact_key(x.constant) for x in graph.constants if x.spec.size <= _SMALL_CONSTANT}

    def merge(node: Node) -> Replacement | None:
        if node.stateful:
            return None
        if node.op_type == "Where" and node.inputs[1] is node.inputs[2]:  # They have been merged.
            return ((), node.inputs[2:]) if node.inputs[2].spec == node.outputs[0].spec else None
        settings = exact_key(tuple(node.attrs.items())) if node.attrs else None
        first = seen.setdefault((node.op, settings, *[small.get(x, x) for x in node.inputs]), node)
        return None if first is node else ((), first.outputs)

    return rewrite(graph, merge)


def _pruning_key(node: Node, needed: Collection[Value]) -> Hashable:
    """All that pruning a node depends on, besides its subgraphs."""
    constants = tuple([x.constant is not None for x in node.inputs])
    return node.op_type, constants, tuple([y in needed for y in node.outputs])


def _pruned(node: Node, needed: Collection[Value]) -> Node:
    """Each pass over a nest of loops would else simplify all of its bodies again."""
    if node.op.prune is None:
        return node
    key, graphs = _pruning_key(node, needed), [*node.subgraphs()]
    if graphs and all(key in graph.pruned_for for graph in graphs):
        return node
    pruned: Node = node.op.prune(node, needed)
    for graph in pruned.subgraphs():
        graph.pruned_for.add(_pruning_key(pruned, needed))
    return pruned


def remove_dead_code(graph: Graph) -> Graph:
    """Drop the nodes that have no effect and that no output needs."""
    needed = set(graph.outputs)
    kept = []
    for node in reversed(graph.nodes):
        if not needed.isdisjoint(node.outputs) or node.has_effect:
            node = _pruned(node, needed)
            needed.update(node.inputs)
            kept.append(node)
    return Graph(graph.name, graph.parameters, kept[::-1], graph.outputs)


PASSES = [remove_transparent_ops, fold_constants, merge_common_subexpressions, remove_dead_code]
_simplified: weakref.WeakSet[Graph] = weakref.WeakSet()


def simplify(graph: Graph) -> Graph:
    """The graph after every pass."""
    if graph in _simplified:
        return graph
    for run_pass in PASSES:
        graph = run_pass(graph)
    if not any(node.op.prune for node in graph.nodes):  # Pruning may leave more to do.
        _simplified.add(graph)
    return graph
