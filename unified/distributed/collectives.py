"""Running what holds an `AllReduce`, for a parallel context.

A graph function is cut at each one, and the parts run on every component in turn. So no component
ever waits for another inside a kernel, and a failure cannot leave one hanging.
"""

import functools
import itertools
from collections.abc import Callable, Sequence

from attrs import evolve

from unified.core.handles import Handle
from unified.core.opdef import OPS, Attrs, OpDef
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import apply, boxes, execute, unbox
from unified.graph.capture import trace
from unified.graph.derived import retraced
from unified.graph.function import GraphFunction
from unified.graph.ir import Graph, Node, Value
from unified.graph.passes.simplify import remove_transparent_ops
from unified.graph.replay import replay

#: The op that each reduction folds the components with.
FOLDS = {"sum": "Add", "prod": "Mul", "max": "Maximum"}


def is_collective(op: OpDef, attrs: Attrs) -> bool:
    """Whether running this op needs the values of other components."""
    if op.name == "AllReduce":
        return True
    inner = [x.graph if isinstance(x, GraphFunction) else x for x in attrs.values()]
    return any(isinstance(x, Graph) and _holds_collective(x) for x in inner)


def _holds_collective(graph: Graph) -> bool:
    return graph.stateful and any(is_collective(node.op, node.attrs) for node in graph.nodes)


@functools.lru_cache(maxsize=64)
def folding(reduction: str, specs: tuple[TensorSpec, ...], count: int) -> GraphFunction:
    """The function from values like these for each component in turn, to their reductions."""

    def fold(*tensors: Tensor) -> list[Tensor]:
        columns = [tensors[i :: len(specs)] for i in range(len(specs))]
        return [functools.reduce(functools.partial(apply, FOLDS[reduction]), x) for x in columns]

    return trace(fold, specs * count, "all_reduce").function


def _call(nodes: Sequence[Node], needed: set[Value], like: GraphFunction) -> Node:
    """One node that calls a function made of these."""
    made = [value for node in nodes for value in node.outputs]
    read = dict.fromkeys(x for node in nodes for x in node.inputs if x.constant is None)
    own = set(made)
    inputs, outputs = [x for x in read if x not in own], [x for x in made if x in needed]
    part = retraced(Graph(like.name, inputs, nodes, outputs), like.implementation)
    return Node(evolve(OPS["Call"], unroll=None), {"function": part}, (*inputs,), (*outputs,))


def _in_parts(function: GraphFunction) -> Graph:
    """The function's graph, with each run of nodes between collectives as one call."""
    graph = remove_transparent_ops(function.graph)
    needed = set(graph.outputs)
    nodes: list[Node] = []
    runs = itertools.groupby(graph.nodes, lambda node: is_collective(node.op, node.attrs))
    for collective, run in reversed([(key, list(run)) for key, run in runs]):
        nodes[:0] = run if collective else [_call(run, needed, function)]
        needed.update(value for node in run for value in node.inputs)
    return evolve(graph, nodes=nodes)


def run(
    op: OpDef,
    attrs: Attrs,
    handles: Sequence[Handle],
    combine: Callable[[Sequence[Handle], str], tuple[Handle, ...]],
) -> tuple[Handle, ...]:
    """Run an op that `is_collective`, under the parallel context that is current."""
    if op.name == "AllReduce":
        return combine(handles, attrs["reduction"])
    if op.name == "Call":
        function = attrs["function"]
        parts = function._derived.get("parts") or function._derived.put(
            "parts", _in_parts(function)
        )
        return execute("IdentityN", *replay(parts, handles))
    if op.name in ("Cond", "While", "Unwind"):
        handles[0].numpy()  # Raises unless the components agree on the way to go.
    assert op.unroll is not None
    return execute("IdentityN", *map(unbox, op.unroll(*boxes(handles), **attrs)))
