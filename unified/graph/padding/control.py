"""Padding branches and loops. Their subgraphs take the graph's integers last, as it does."""

from collections.abc import Sequence

import numpy as np
from attrs import evolve

from unified.core.dtypes import bool_
from unified.core.spec import TensorSpec
from unified.graph.ir import Graph, Node, Value, split
from unified.graph.padding.extents import Extent, Padded
from unified.graph.padding.padder import Operand, Padder, pads, require


def _subgraph(
    padder: Padder,
    graph: Graph,
    given: Sequence[Sequence[Extent]],
    expected: Sequence[Sequence[Extent]],
) -> Graph:
    """A subgraph, whose parameters and first outputs have to have these axes."""
    require(list(map(padder.extents_of, graph.parameters)) == given)
    require(list(map(padder.extents_of, graph.outputs[: len(expected)])) == expected)
    return Padder(padder.extents).graph(graph)


def _with_integers(
    padder: Padder, node: Node, operands: Sequence[Operand], **graphs: Graph
) -> Sequence[Value]:
    return padder.like(node, *[x.value for x in operands], padder.integers, **graphs)


@pads("Cond")
def _cond(padder: Padder, node: Node, operands: Sequence[Operand]) -> Sequence[Value]:
    given, results = [x.extents for x in operands[1:]], list(map(padder.extents_of, node.outputs))
    graphs = {k: _subgraph(padder, x, given, results) for k, x in node.named_subgraphs().items()}
    return _with_integers(padder, node, operands, **graphs)


@pads("While")
def _while(padder: Padder, node: Node, operands: Sequence[Operand]) -> Sequence[Value]:
    given = [x.extents for x in operands]
    body = _subgraph(padder, node.attrs["body"], given, given[: len(node.outputs)])
    return _with_integers(padder, node, operands, body=body)


@pads("Unwind")
def _unwind(padder: Padder, node: Node, operands: Sequence[Operand]) -> Sequence[Value]:
    given, body = [x.extents for x in operands], node.attrs["body"]
    carry, totals, fixed = split(given, len(body.outputs), len(node.outputs))
    return _with_integers(
        padder,
        node,
        operands,
        body=_subgraph(padder, body, [*carry, *fixed], carry),
        step_back=_subgraph(padder, node.attrs["step_back"], given, totals),
    )


def _skippable(padder: Padder, body: Graph, carried: int) -> Graph:
    """A scan's body with one more row after its carry, which says whether to take the step."""
    parameters, runs = [Value(x.spec) for x in body.parameters], Value(TensorSpec((), bool_))
    own = dict(zip(body.parameters, parameters, strict=True))
    # A history of the carry stays outside the branch, where the taping of loops looks for it.
    inside = [i for i, y in enumerate(body.outputs) if i < carried or y not in own]
    idle, outer = Padder(padder.extents), Padder(padder.extents)
    unchanged = [Value(x.spec) for x in body.parameters]

    def idle_output(i: int) -> Value:
        if i < carried:
            return unchanged[i]
        spec = body.outputs[i].spec
        zero = np.zeros((), spec.dtype)
        if spec.weak:
            return Value.of(zero.item())
        return idle.add("BroadcastTo", Value.of(zero), shape=spec.shape)

    skipped = list(map(idle_output, inside))
    results = outer.add_many(
        "Cond",
        runs,
        *parameters,
        if_true=evolve(body, outputs=[body.outputs[i] for i in inside]),
        if_false=Graph("skip", unchanged, idle.nodes, skipped),
    )
    chosen = dict(zip(inside, results, strict=True))
    outputs = [chosen.get(i) or own[y] for i, y in enumerate(body.outputs)]
    taken = [*parameters[:carried], runs, *parameters[carried:]]
    return Graph(body.name, taken, outer.nodes, outputs)


@pads("Scan")
def _scan(padder: Padder, node: Node, operands: Sequence[Operand]) -> Sequence[Value]:
    carried, scanned = node.attrs["carried"], node.attrs["scanned"]
    length = padder.extents.of(node.attrs["length"])
    carry, xs, fixed = split([x.extents for x in operands], carried, scanned)
    require(all(x[0] == length for x in xs))
    body = _subgraph(padder, node.attrs["body"], [*carry, *[x[1:] for x in xs], *fixed], carry)
    values = [*(x.value for x in operands), padder.integers]
    if not isinstance(length, Padded):
        return padder.like(node, *values, body=body, length=length)
    values.insert(carried, padder.is_inside(length))
    body = _skippable(padder, body, carried)
    return padder.like(node, *values, body=body, length=length.room, scanned=scanned + 1)
