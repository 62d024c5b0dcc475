"""Functions that are traced from others, such as the backward pass of a graph function."""

import functools
from collections.abc import Callable, Hashable, Sequence

from unified.core import tree
from unified.core.dims import Bindings
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor
from unified.graph.capture import Trace, trace
from unified.graph.context import create_tracing_context
from unified.graph.function import GraphFunction
from unified.graph.ir import Graph
from unified.graph.passes.specialise import specialise
from unified.graph.replay import call_graph


def retraced(graph: Graph, implementation: str) -> GraphFunction:
    """The function that this implementation makes of a graph, by recording its ops again."""
    context = create_tracing_context(graph.name, implementation)
    specs = [value.spec for value in graph.parameters]
    return trace(functools.partial(call_graph, graph), specs, graph.name, context).function


def call_derived(
    function: GraphFunction, key: Hashable, derive: Callable[..., object], *args: tree.Tree
) -> tree.Tree:
    """`derive(*args)`, traced as `function` was, and kept with it under `key`."""
    leaves, structure = tree.flatten(args)
    handles = [leaf._handle for leaf in leaves]
    key = (key, structure, *[(handle.shape, handle.dtype, handle.weak) for handle in handles])
    traced: Trace | None = function._derived.get(key)
    if traced is None:
        context = create_tracing_context(function.name, function.implementation)
        traced = trace(
            lambda *flat: derive(*tree.unflatten(structure, flat)), handles, function.name, context
        )
        function._derived.put(key, traced)
    return traced.call(leaves)


def call_with_sizes(
    function: Callable[..., object], specs: Sequence[TensorSpec], bindings: Bindings, *args: Tensor
) -> tree.Tree:
    """`function(*args)`, where it was made for `specs`, and may close over their symbols."""
    traced = trace(function, specs, "a derivative")
    outputs = call_graph(specialise(traced.graph, bindings), *args, *traced.captured)
    return traced.deliver([*args, *traced.captured], outputs)
