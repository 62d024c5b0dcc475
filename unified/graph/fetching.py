"""Running part of a graph: from arguments and fed values, to the values that have names."""

import collections
from collections.abc import Mapping, Sequence
from typing import Any

from attrs import evolve

from unified.core import tree
from unified.core.errors import ArgumentError, UnknownNameError
from unified.core.tensor.dispatch import boxes
from unified.core.wrapping import note_results
from unified.graph.function import GraphFunction, conform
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


def _value_named(name: Any, graph: Graph) -> Value:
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


def _cut(graph: Graph, given: Sequence[Value], wanted: Sequence[Value] | None) -> Graph:
    """The graph from `given` to `wanted`. For None: to its outputs, with its stateful nodes."""
    outputs = graph.outputs if wanted is None else wanted
    known, needed, kept = set(given), set(outputs), []
    for node in reversed(graph.nodes):
        if (set(node.outputs) - known) & needed or (wanted is None and node.stateful):
            needed.update(node.inputs)
            kept.append(
                evolve(
                    node, outputs=tuple(Value(y.spec) if y in known else y for y in node.outputs)
                )
            )
    for place, parameter in enumerate(graph.parameters):
        if parameter in needed and parameter not in known:
            raise ArgumentError(
                f"what is fetched needs tensor {place} ({parameter.spec}) of the arguments of "
                f"{graph.name}; pass it, or feed what is computed from it"
            )
    return Graph(graph.name, given, kept[::-1], outputs)


def run_part(
    function: GraphFunction,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    fetches: Any,
    feeds: Mapping[str, Any],
) -> Any:
    """See `GraphFunction.run`."""
    if not isinstance(feeds, Mapping):
        raise ArgumentError(f"feeds is a dict from names to values, not a {type(feeds).__name__}")
    graph, inputs = function.graph, function._inputs(args, kwargs, optional=True)
    names, structure = tree.flatten(fetches)
    fed = [_value_named(name, graph) for name in feeds]
    if len(set(fed)) < len(fed):
        raise ArgumentError(f"two of {', '.join(map(repr, feeds))} name one value; feed it once")
    pairs = zip(graph.parameters, inputs, strict=True)
    given = {value: x for value, x in pairs if x is not None and value not in fed}
    key = ("part", None if fetches is None else (*names,), (*feeds,), (*given,))
    cached = function._derived.get(key) if all(isinstance(x, str) for x in names) else None
    if cached is None:
        wanted = None if fetches is None else [_value_named(name, graph) for name in names]
        cut = _cut(graph, [*given, *fed], wanted)
        if unbound := cut.symbols - {str(n) for x in cut.parameters for n in x.spec.shape}:
            raise ArgumentError(
                f"the unknown size {min(unbound)} of {graph.name} cannot be told from what is fed; "
                "pass the argument that has it too"
            )
        cached = GraphFunction(cut, function.implementation, function._compile)
        function._derived.put(key, cached)
    specs = [value.spec for value in cached.graph.parameters[len(given) :]]
    rows = zip(feeds.items(), specs, strict=True)
    values = [conform(value, spec, f"the value fed to {name!r}") for (name, value), spec in rows]
    outputs = boxes(cached._run([x.handle for x in (*given.values(), *values)]))
    if fetches is None:
        return note_results(function._delivered(inputs, outputs))
    return note_results(tree.unflatten(structure, outputs))
