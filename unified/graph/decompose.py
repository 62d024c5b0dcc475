"""Rewriting the ops that a back end does not know in terms of simpler ones."""

import functools
from collections.abc import Container, Hashable

from unified.core.origin import attributed_to
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import apply
from unified.core.tree import exact_key
from unified.graph.capture import trace
from unified.graph.ir import Graph, Node
from unified.graph.passes.simplify import Replacement, rewrite, splice


def _in_simpler_ops(node: Node, *operands: Tensor) -> object:
    assert node.op.decompose is not None
    if node.op.operand_dtypes is not None:
        dtypes = node.op.operand_dtypes(*[value.spec for value in node.inputs])
        operands = tuple(apply("Cast", x, dtype=d) for x, d in zip(operands, dtypes, strict=True))
    return node.op.decompose(*operands, **node.attrs)


def decompose(graph: Graph, primitives: Container[str]) -> Graph:
    """The graph with each op outside `primitives` decomposed, as far as it can be."""
    known: dict[Hashable, Graph] = {}

    def decomposed(node: Node) -> Replacement | None:
        op, specs = node.op, [value.spec for value in node.inputs]
        if op.name in primitives:
            return None
        if op.is_inlined:  # It is not replayed, as passes may have put ops of their own in it.
            return splice(decompose(node.attrs["body"], primitives), node.inputs)
        if op.decompose is None:
            return None
        if op.operand_dtypes is not None and node.has_effect:
            return None  # Only its kernel checks that a Python integer fits.
        # An unrolled loop has the same use on the same line many times.
        use = op, exact_key(tuple(node.attrs.items())), node.origin, *specs
        if use not in known:
            with attributed_to(node.origin):
                traced = trace(functools.partial(_in_simpler_ops, node), specs, op.name)
            known[use] = decompose(traced.graph, primitives)
        return splice(known[use], node.inputs)

    return rewrite(graph, decomposed)
