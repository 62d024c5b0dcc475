"""Differentiating a graph by running it again, and the rules for calling a graph function."""

import functools
from collections.abc import Sequence

from unified.core.tensor import Tensor
from unified.gradients.engine.forward import push_forward
from unified.gradients.engine.forward_rules import Duals, forward
from unified.gradients.engine.pullback import Pullback
from unified.gradients.masks import Masked
from unified.gradients.registry import rule
from unified.gradients.reverse_rules import Derivatives, MaskedRule, Op
from unified.graph.derived import call_derived
from unified.graph.function import GraphFunction
from unified.graph.ir import Graph
from unified.graph.recompute import run_again
from unified.graph.replay import call_graph


def pull_back_graph(
    graph: Graph, op: Op, inputs: Sequence[Tensor], cotangents: Derivatives
) -> Derivatives:
    """The gradients of a graph's parameters, from running it again.

    `op` says which are needed, and has the totals that they are added to.
    """
    pullback = Pullback(functools.partial(run_again, graph), inputs, op.needs, registry=op.registry)
    return pullback(cotangents, op.needs_mask, op.totals)


def push_forward_graph(
    graph: Graph, inputs: Sequence[Tensor], tangents: Derivatives
) -> tuple[list[Tensor], Derivatives]:
    """A graph's outputs, and their tangents."""
    return push_forward(functools.partial(call_graph, graph), inputs, tangents)


@rule("Call", kind=MaskedRule)
def _call(op: Op, *cotangents: Masked | None) -> Derivatives:
    function: GraphFunction = op.attrs["function"]
    key = ("backward", op.registry, tuple(op.needs), tuple(op.needs_mask))
    backward = functools.partial(pull_back_graph, function.graph, op)
    gradients: Derivatives = call_derived(function, key, backward, op.inputs, cotangents)
    return gradients


@forward("Call", joint=True)
def _call_forward(op: Op, *tangents: Masked | None) -> Duals:
    function: GraphFunction = op.attrs["function"]
    both = functools.partial(push_forward_graph, function.graph)
    result: Duals = call_derived(function, "forward", both, op.inputs, tangents)
    return result
