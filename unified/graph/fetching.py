"""Cutting out part of a graph: from arguments and fed values, to the values that have names."""

import collections
from collections.abc import Iterable, Sequence

from attrs import evolve

from unified.core.errors import ArgumentError, UnknownNameError
from unified.graph.ir import Graph, Node, Value


def _named_nodes(graph: Graph) -> dict[str, list[Node]]:
    found = collections.defaultdict(list)
    for node in graph.nodes:
        if node.op_type == "Named":
            found[node.attrs["name"]].append(node)
    return found


def _is_nested(name: str, graph: Graph) -> bool:
    inner = (each for node in graph.nodes for each in node.subgraphs())
    return any(name in _named_nodes(each) or _is_nested(name, each) for each in inner)


def value_named(name: object, graph: Graph) -> Value:
    """The one value that `un.named` gave this name."""
    named = _named_nodes(graph)
    if len(nodes := named.get(name, []) if isinstance(name, str) else []) == 1:
        # The operand, so that a feed also reaches those who use the value without its name.
        (operand,), (output,) = nodes[0].inputs, nodes[0].outputs
        return operand if operand.constant is None else output
    if nodes:
        places = "\n".join(f"  {node.origin}" for node in nodes[:3])
        raise ArgumentError(
            f"{len(nodes)} values of {graph.name} are named {name!r}; give each its own:\n{places}"
        )
    if isinstance(name, str) and _is_nested(name, graph):
        raise ArgumentError(
            f"{name!r} is inside a loop, branch or checkpoint; return it from there, and name that"
        )
    known = ", ".join(map(repr, named)) or "none; add one with un.named(x, name)"
    raise UnknownNameError(f"no value of {graph.name} is named {name!r}; the names are: {known}")


def _earlier_checks(graph: Graph, part: Graph) -> list[Node]:
    """The checks that come before the end of a part, and ask only about what that has."""
    known = {*(x for node in part.nodes for x in node.inputs), *part.outputs, *graph.constants}
    known &= {*part.parameters, *graph.constants, *(y for x in part.nodes for y in x.outputs)}
    waiting, checks = set(part.outputs).difference(part.parameters, graph.constants), []
    for node in graph.nodes:
        if not waiting:
            break
        waiting.difference_update(node.outputs)
        if known.issuperset(node.inputs) and not node.stateful:
            known.update(node.outputs)
            checks += [node] * (node.op_type == "Require")
    return checks


def cut(graph: Graph, given: Sequence[Value], wanted: Sequence[Value] | None) -> Graph:
    """The graph from `given` to `wanted`. For None: to its outputs, with its stateful nodes."""
    if wanted is None and tuple(given) == graph.parameters:
        return graph
    # No value depends on a check, though it may be wrong if that fails.
    return _cut(graph, given, wanted, _earlier_checks(graph, _cut(graph, given, wanted, ())))


def _cut(
    graph: Graph, given: Sequence[Value], wanted: Sequence[Value] | None, checks: Iterable[Node]
) -> Graph:
    """The same, with just these checks."""
    outputs = graph.outputs if wanted is None else wanted
    forced = {*checks, *(node for node in graph.nodes if wanted is None and node.stateful)}
    known, needed, kept = set(given), set(outputs), []
    for node in reversed(graph.nodes):
        if (set(node.outputs) - known) & needed or node in forced:
            needed.update(node.inputs)
            # An output that is fed is a parameter now, so the node gets a new one in its place.
            renamed = tuple(Value(y.spec) if y in known else y for y in node.outputs)
            kept.append(evolve(node, outputs=renamed))
    for place, parameter in enumerate(graph.parameters):
        if parameter in needed and parameter not in known:
            raise ArgumentError(
                f"what is fetched needs tensor {place} ({parameter.spec}) of the arguments of "
                f"{graph.name}; pass it, or feed what is computed from it"
            )
    return Graph(graph.name, given, kept[::-1], outputs)
