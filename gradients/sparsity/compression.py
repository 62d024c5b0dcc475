"""A sparse Jacobian or Hessian, from a few passes that each give many of its entries."""

import functools
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from unified.core import tree
from unified.core.dtypes import is_inexact
from unified.core.errors import MissingRuleError, TracingError
from unified.core.handles import Array
from unified.core.tensor import Tensor
from unified.gradients.engine.forward import push_forward
from unified.gradients.engine.pullback import Pullback
from unified.gradients.masks import Masked
from unified.gradients.reverse_rules import instantiate_zeros
from unified.gradients.sparsity import colouring
from unified.gradients.sparsity.dependence import pattern_of
from unified.graph.ir import Graph
from unified.graph.known import value_if_known
from unified.graph.recompute import RecomputeContext
from unified.graph.replay import call_graph
from unified.ops.array.flattening import ravel
from unified.ops.basic.creation import ones, to_tensor, zeros
from unified.ops.basic.identity import astype
from unified.ops.basic.shaping import concat, reshape
from unified.ops.batching.context import FlatFunction, Lanes, call_batched
from unified.ops.control.staging import Body, NestedContext
from unified.ops.sparse.entries import Entries, pick
from unified.ops.sparse.matrix import csr_array
from unified.ops.sparse.pattern import Pattern

_VectorFunction: TypeAlias = Callable[[Tensor], Tensor]
#: One pass: from a function, a point and a seed, to a vector.
_Pass: TypeAlias = Callable[[_VectorFunction, Tensor, Masked], Tensor]


def _forward(function: _VectorFunction, x: Tensor, seed: Masked) -> Tensor:
    outputs, tangents = push_forward(lambda x: [function(x)], [x], [seed])
    return instantiate_zeros(tangents, outputs)[0]


def _reverse(function: _VectorFunction, x: Tensor, seed: Masked) -> Tensor:
    return instantiate_zeros(Pullback(lambda x: [function(x)], [x])([seed]), [x])[0]


def _pattern_of_pass(run: _Pass, function: _VectorFunction, x: Tensor, like: Tensor) -> Pattern:
    """Its rows are the elements of the result, and its columns those of a seed like this."""
    body = Body(lambda seed: run(function, x, Masked(seed)), [like], NestedContext("a derivative"))
    captured = body.captured.values()
    # Floats are data, even where they are at hand. Integers and booleans say where data goes.
    constants = [None if is_inexact(x.dtype) else value_if_known(x.handle) for x in captured]
    return pattern_of(
        body.graph([*body.arguments, *body.before(captured)], body.results), constants
    )


def _has_true_derivatives(graph: Graph) -> bool:
    """If the user has had a say in them, second derivatives need not be symmetric."""
    return not any(
        node.op.is_users
        or node.op_type in ("StopGradient", "CustomGradient")
        or (node.op_type != "Solver" and not all(map(_has_true_derivatives, node.subgraphs())))
        for node in graph.nodes
    )


def _with_transpose(pattern: Pattern) -> Pattern:
    ends = pattern.rows, pattern.columns
    return Pattern(pattern.shape, np.concatenate(ends), np.concatenate(ends[::-1])).merging.pattern


def _plan(
    function: _VectorFunction, x: Tensor, y: Tensor, mode: str, is_symmetric: bool
) -> tuple[Pattern, colouring.Passes]:
    if mode != "reverse":
        try:
            pattern = _pattern_of_pass(_forward, function, x, x)
        except MissingRuleError:
            if mode == "forward":
                raise
        else:
            if is_symmetric:
                pattern = _with_transpose(pattern)
                return pattern, colouring.symmetric(pattern)
            if mode == "auto":
                return pattern, colouring.both_ways(pattern)
            return pattern, colouring.one_way(pattern, reverse=False)
    pattern = _pattern_of_pass(_reverse, function, x, y).transposed.merging.pattern
    return pattern, colouring.one_way(pattern, reverse=True)


def _run_passes(
    run: _Pass, function: _VectorFunction, x: Tensor, seeds: Array, like: Tensor
) -> Tensor:
    def one(live: Tensor) -> list[Tensor]:
        # The other elements are not merely zero, but dead, so their slopes may be infinite.
        return [run(function, x, Masked(astype(live, like.dtype), live))]

    if not len(seeds):
        return zeros(0, dtype=x.dtype)
    (results,) = call_batched(len(seeds), one, [Lanes(to_tensor(seeds))])
    return astype(reshape(results.spread(len(seeds)).value, -1), x.dtype, copy=False)


def sparse_derivative(
    function: FlatFunction, inputs: Sequence[Tensor], mode: str, *, of_gradient: bool = False
) -> csr_array:
    """The Jacobian of all the results by all the inputs, or that of the one result's gradient."""
    x, unravel = ravel([*inputs])
    try:
        body = Body(
            lambda x: ravel(function(*unravel(x)))[0], [x], NestedContext("a sparse derivative")
        )
    except TracingError as error:
        error.add_note("A pattern has to hold for every input, so sparse=True traces, even eagerly")
        raise
    graph, captured, (y,) = body.trace.graph, body.trace.captured, tree.leaves(body.result)

    def flat(x: Tensor) -> Tensor:
        with RecomputeContext():
            return call_graph(graph, x, *captured)[0]

    if of_gradient:
        flat, y = functools.partial(_reverse, flat, seed=Masked(ones(1, dtype=y.dtype))), x
    pattern, passes = _plan(flat, x, y, mode, of_gradient and _has_true_derivatives(graph))
    results = [
        _run_passes(_forward, flat, x, passes.forward, x),
        _run_passes(_reverse, flat, x, passes.reverse, y),
    ]
    # It prints, writes and raises as if it ran once.
    if graph.stateful or body.written or not len(pattern):
        body.trace.call([x])
    return csr_array._of(Entries(pick(concat(results), passes.positions), pattern))
