"""Relying on checks: what comes after one that raises runs only if it held.

A graph leaves it open whether a failure raises or gives NaN, and so holds the code for both. Once
it is compiled they raise, and the code for NaN is dead.
"""

import numpy as np
from attrs import evolve

from unified.core.opdef import find_op
from unified.graph.ir import Graph, Node, Value
from unified.graph.passes.simplify import Replacement, folded, rewrite, simplify

_TRUE = np.asarray(True)


def _chosen(node: Node) -> Value | None:
    """The operand that a node gives, if a constant condition settles that."""
    operands = node.inputs
    if node.op_type in ("And", "Or") and node.outputs[0].spec.dtype.kind == "b":
        for flag, other in (operands, operands[::-1]):
            if flag.constant is not None and not flag.spec.shape:
                return other if bool(flag.constant) == (node.op_type == "And") else flag
    if node.op_type in ("Where", "Guard"):
        flag, if_true = operands[:2]
        if_false = operands[2] if len(operands) > 2 else Value.of(0)
        if flag.constant is not None and not flag.spec.shape:
            return if_true if flag.constant else if_false
    return None


def _settled(node: Node) -> Replacement | None:
    if (replacement := folded(node)) is not None:
        return replacement
    if (value := _chosen(node)) is None or value.spec.shape != node.outputs[0].spec.shape:
        return None
    spec, op = node.outputs[0].spec, find_op("Cast")
    if value.spec == spec:
        return (), [value]
    attrs = op.bind({"dtype": spec.dtype, "weak": spec.weak})
    cast = evolve(node, op=op, attrs=attrs, inputs=(value,))
    return folded(cast) or ([cast], cast.outputs)


def _relying_on_checks(graph: Graph) -> Graph:
    held: dict[Value, Value] = {}

    def offer(node: Node) -> Replacement:
        node = evolve(node, inputs=tuple([held.get(x, x) for x in node.inputs]))
        node = node.map_subgraphs(_relying_on_checks)
        if node.op_type == "Require" and node.has_effect:
            spec = node.inputs[0].spec
            if not spec.shape and node.inputs[0].constant is None:
                held[node.inputs[0]] = Value(spec, True if spec.weak else _TRUE)
        return _settled(node) or ([node], node.outputs)

    return rewrite(graph, offer)


def rely_on_checks(graph: Graph) -> Graph:
    """The graph without the code for failures that raise. It can then only be run."""
    return _relying_on_checks(simplify(graph)) if graph.follows_errstate else graph
