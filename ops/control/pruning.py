"""Cutting from a branch or loop the outputs, carries and operands that nothing needs."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

from attrs import evolve

from unified.graph.ir import Graph, Node, Value
from unified.graph.passes.simplify import PASSES, remove_dead_code, splice


def _taken(items: Sequence[Any], places: Iterable[int]) -> tuple[Any, ...]:
    return tuple(items[place] for place in sorted(places))


def _wanted(node: Node, needed: Collection[Value]) -> set[int]:
    return {i for i, value in enumerate(node.outputs) if value in needed}


def _specialised(graph: Graph, fixed: Sequence[Value]) -> Graph:
    """The graph, simplified, given the operands of its last parameters. Constants move inside."""
    first = len(graph.parameters) - len(fixed)
    known = [
        operand if operand.constant is not None else parameter
        for parameter, operand in zip(graph.parameters[first:], fixed, strict=True)
    ]
    nodes, outputs = splice(graph, (*graph.parameters[:first], *known))
    graph = evolve(graph, nodes=nodes, outputs=outputs)
    # `_cut` removes dead code. Doing so here too would double the work for each level of nesting.
    for run_pass in PASSES:
        if run_pass is not remove_dead_code:
            graph = run_pass(graph)
    return graph


def _cut(graph: Graph, outputs: Iterable[int]) -> tuple[Graph, set[int]]:
    """The graph with only these outputs, and the places of the parameters that it still reads."""
    graph = remove_dead_code(evolve(graph, outputs=_taken(graph.outputs, outputs)))
    read = {*graph.outputs, *(value for node in graph.nodes for value in node.inputs)}
    return graph, {i for i, value in enumerate(graph.parameters) if value in read}


def _cut_loop(
    body: Graph, wanted: set[int], carried: int, first: int = 0
) -> tuple[Graph, set[int], set[int]]:
    """`_cut`, where outputs are fed back to the `carried` parameters from the place `first` on.

    Also gives the places of the outputs that are kept.
    """
    while True:
        graph, read = _cut(body, wanted)
        fed_back = {place - first for place in read if first <= place < first + carried}
        if fed_back <= wanted:
            return graph, read | {first + i for i in wanted if i < carried}, wanted
        wanted = wanted | fed_back


def _taking(graph: Graph, places: Iterable[int]) -> Graph:
    return evolve(graph, parameters=_taken(graph.parameters, places))


def _with(node: Node, inputs: Iterable[int], outputs: Iterable[int], **changes: Any) -> Node:
    return evolve(
        node,
        inputs=_taken(node.inputs, inputs),
        outputs=_taken(node.outputs, outputs),
        attrs={**node.attrs, **changes},
    )


def cond(node: Node, needed: Collection[Value]) -> Node:
    """A `Cond`, pruned."""
    wanted = _wanted(node, needed)
    cuts = {name: _cut(_specialised(x, node.inputs[1:]), wanted) for name, x in node.attrs.items()}
    read = cuts["if_true"][1] | cuts["if_false"][1]
    branches = {name: _taking(graph, read) for name, (graph, _) in cuts.items()}
    return _with(node, {0, *(place + 1 for place in read)}, wanted, **branches)


def while_(node: Node, needed: Collection[Value]) -> Node:
    """A `While`, pruned."""
    carried = len(node.outputs)
    body = _specialised(node.attrs["body"], node.inputs[carried:])
    body, read, kept = _cut_loop(body, {0} | _wanted(node, needed), carried)
    return _with(node, read, kept, body=_taking(body, read))


def scan(node: Node, needed: Collection[Value]) -> Node:
    """A `Scan`, pruned."""
    carried, first_fixed = node.attrs["carried"], node.attrs["carried"] + node.attrs["scanned"]
    body = _specialised(node.attrs["body"], node.inputs[first_fixed:])
    body, read, kept = _cut_loop(body, _wanted(node, needed), carried)
    return _with(
        node,
        read,
        kept,
        body=_taking(body, read),
        carried=sum(place < carried for place in read),
        scanned=sum(carried <= place < first_fixed for place in read),
    )


def unwind(node: Node, needed: Collection[Value]) -> Node:
    """An `Unwind`, pruned."""
    carried, totals = len(node.attrs["body"].outputs), len(node.outputs)
    fixed = node.inputs[carried + totals :]
    back = _specialised(node.attrs["step_back"], fixed)
    back, read, kept = _cut_loop(back, _wanted(node, needed), totals, carried)
    states = {0, *(place for place in read if place < carried)}
    body, body_read, _ = _cut_loop(_specialised(node.attrs["body"], fixed), states, carried)
    # The body has no parameters for the totals.
    places = [*range(carried), *range(carried + totals, len(node.inputs))]
    read |= {places[i] for i in body_read}
    body = _taking(body, [i for i, place in enumerate(places) if place in read])
    return _with(node, read, kept, body=body, step_back=_taking(back, read))
