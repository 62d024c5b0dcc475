"""Cutting from a branch or loop the outputs, carries and operands that nothing needs."""

from collections.abc import Collection, Iterable, Sequence
from typing import TypeVar

from attrs import evolve

from unified.graph.ir import Graph, Node, Value
from unified.graph.passes.simplify import PASSES, remove_dead_code, splice

T = TypeVar("T")


def _items_at(items: Sequence[T], places: Iterable[int]) -> tuple[T, ...]:
    return tuple(items[place] for place in sorted(places))


def _needed_outputs(node: Node, needed: Collection[Value]) -> set[int]:
    return {i for i, value in enumerate(node.outputs) if value in needed}


def _specialise(graph: Graph, fixed: Sequence[Value]) -> Graph:
    """The graph, simplified, given the operands of its last parameters. Constants move inside."""
    first = len(graph.parameters) - len(fixed)
    known = [
        operand if operand.constant is not None else parameter
        for parameter, operand in zip(graph.parameters[first:], fixed, strict=True)
    ]
    nodes, outputs = splice(graph, (*graph.parameters[:first], *known))
    graph = evolve(graph, nodes=nodes, outputs=outputs)
    # `_keep_outputs` removes dead code. Doing it here too would double the work at each level.
    for run_pass in PASSES:
        if run_pass is not remove_dead_code:
            graph = run_pass(graph)
    return graph


def _keep_outputs(graph: Graph, outputs: Iterable[int]) -> tuple[Graph, set[int]]:
    """The graph with only these outputs, and the places of the parameters that it still reads."""
    graph = remove_dead_code(evolve(graph, outputs=_items_at(graph.outputs, outputs)))
    read = {*graph.outputs, *(value for node in graph.nodes for value in node.inputs)}
    return graph, {i for i, value in enumerate(graph.parameters) if value in read}


def _keep_loop_outputs(
    body: Graph, wanted: set[int], carried: int, first: int = 0
) -> tuple[Graph, set[int], set[int]]:
    """`_keep_outputs`, where outputs feed the `carried` parameters from the place `first` on.

    Also gives the places of the outputs that are kept.
    """
    while True:
        graph, read = _keep_outputs(body, wanted)
        fed_back = {place - first for place in read if first <= place < first + carried}
        if fed_back <= wanted:
            return graph, read | {first + i for i in wanted if i < carried}, wanted
        wanted = wanted | fed_back


def _keep_parameters(graph: Graph, places: Iterable[int]) -> Graph:
    return evolve(graph, parameters=_items_at(graph.parameters, places))


def _rebuild_node(
    node: Node, inputs: Iterable[int], outputs: Iterable[int], **changes: object
) -> Node:
    return evolve(
        node,
        inputs=_items_at(node.inputs, inputs),
        outputs=_items_at(node.outputs, outputs),
        attrs={**node.attrs, **changes},
    )


def cond(node: Node, needed: Collection[Value]) -> Node:
    """A `Cond`, pruned."""
    wanted = _needed_outputs(node, needed)
    cuts = {
        name: _keep_outputs(_specialise(x, node.inputs[1:]), wanted)
        for name, x in node.attrs.items()
    }
    read = cuts["if_true"][1] | cuts["if_false"][1]
    branches = {name: _keep_parameters(graph, read) for name, (graph, _) in cuts.items()}
    return _rebuild_node(node, {0, *(place + 1 for place in read)}, wanted, **branches)


def while_(node: Node, needed: Collection[Value]) -> Node:
    """A `While`, pruned."""
    carried = len(node.outputs)
    body = _specialise(node.attrs["body"], node.inputs[carried:])
    body, read, kept = _keep_loop_outputs(body, {0} | _needed_outputs(node, needed), carried)
    return _rebuild_node(node, read, kept, body=_keep_parameters(body, read))


def scan(node: Node, needed: Collection[Value]) -> Node:
    """A `Scan`, pruned."""
    carried, first_fixed = node.attrs["carried"], node.attrs["carried"] + node.attrs["scanned"]
    body = _specialise(node.attrs["body"], node.inputs[first_fixed:])
    body, read, kept = _keep_loop_outputs(body, _needed_outputs(node, needed), carried)
    return _rebuild_node(
        node,
        read,
        kept,
        body=_keep_parameters(body, read),
        carried=sum(place < carried for place in read),
        scanned=sum(carried <= place < first_fixed for place in read),
    )


def unwind(node: Node, needed: Collection[Value]) -> Node:
    """An `Unwind`, pruned."""
    carried, totals = len(node.attrs["body"].outputs), len(node.outputs)
    fixed = node.inputs[carried + totals :]
    back = _specialise(node.attrs["step_back"], fixed)
    back, read, kept = _keep_loop_outputs(back, _needed_outputs(node, needed), totals, carried)
    states = {0, *(place for place in read if place < carried)}
    body, body_read, _ = _keep_loop_outputs(_specialise(node.attrs["body"], fixed), states, carried)
    # The body has no parameters for the totals.
    places = [*range(carried), *range(carried + totals, len(node.inputs))]
    read |= {places[i] for i in body_read}
    body = _keep_parameters(body, [i for i, place in enumerate(places) if place in read])
    return _rebuild_node(node, read, kept, body=body, step_back=_keep_parameters(back, read))
