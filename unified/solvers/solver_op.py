"""An iterative method as one op, which tells the method what derivatives are taken through it.

Iterations that suit a value need not suit its derivatives: an integrator takes long steps over a
state that is at rest, and a root finder that starts at the root does nothing. So a derivative of
this op is the op again, on the derivative of the method as it runs for one more order.

A method that is seldom needed can be deferred: it is then traced and compiled only once it runs.
"""

import contextvars
import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeAlias, TypeVar

from attrs import evolve, field, frozen

from unified.core import tree
from unified.core.attributes import Attribute
from unified.core.context import Failure, current_frame, stack
from unified.core.dims import Bindings, Size
from unified.core.failures import FAILURE, current_failure, failing, keeping_errstate
from unified.core.handles import Array, ArrayHandle
from unified.core.interrupts import setting
from unified.core.opdef import OpDef, define
from unified.core.origin import Origin, attributed_to, user_line
from unified.core.process.caches import Cache
from unified.core.process.config import config
from unified.core.spec import TensorSpec, spec_of
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import apply, apply_many, boxes
from unified.core.wrapping import WrappingContext, entering, subgraph_contexts
from unified.gradients.engine.forward import push_forward
from unified.gradients.engine.forward_rules import forward
from unified.gradients.engine.pullback import Pullback
from unified.gradients.masks import Masked
from unified.gradients.registry import rule
from unified.gradients.reverse_rules import (
    Derivatives,
    MaskedRule,
    Op,
    RuleTable,
    instantiate_zeros,
)
from unified.graph.capture import Trace, trace
from unified.graph.context import create_tracing_context
from unified.graph.derived import call_with_sizes
from unified.graph.ir import Graph
from unified.graph.recompute import RecomputeContext
from unified.graph.replay import call_graph
from unified.ops.batching.context import FlatFunction, Lanes, batches, call_batched
from unified.ops.control.definitions import check_specs, define_nested, specs_of
from unified.ops.control.staging import Body, NestedContext

R = TypeVar("R")

#: For each derivative that is being taken, whether it is by each operand.
Orders: TypeAlias = tuple[tuple[bool, ...], ...]
Run: TypeAlias = Callable[..., Sequence[Tensor]]

_MOST_TRACES_KEPT = 128
# Apart, so that the many parts of traces do not push out what has been compiled.
_compiled: Cache[Trace] = Cache(_MOST_TRACES_KEPT)
_recorded: Cache[Trace] = Cache(_MOST_TRACES_KEPT)


@frozen(repr=False)
class Method:
    """`run(orders, *operands)`, which reads no other tensors. Equal keys mean equal work."""

    name: str
    run: Run = field(eq=False)
    #: It also says how the method was made, which is what a file keeps of it: it is a `SizedKey`,
    #: `MappedKey`, `DerivativeKey` or `problem.AlgorithmKey`, or the graph of a subroutine.
    key: Hashable
    orders: Orders = ()
    #: If its one result is linear in its first operand, and it has no other derivative: the
    #: transpose of `run`. Its derivatives are then these two, however they iterate.
    run_transposed: Run | None = field(default=None, eq=False)

    def __repr__(self) -> str:
        return self.name

    def wrapped(self, wrapper: Callable[..., Sequence[Tensor]], key: Hashable) -> "Method":
        """The method that runs `wrapper(run, orders, *operands)`."""
        transposed = self.run_transposed and functools.partial(wrapper, self.run_transposed)
        run = functools.partial(wrapper, self.run)
        return evolve(self, run=run, key=key, run_transposed=transposed)

    def _with_sizes(self, operands: Sequence[TensorSpec], bindings: Bindings) -> "Method":
        def sized(run: Run, orders: Orders, *tensors: Tensor) -> Sequence[Tensor]:
            results: Sequence[Tensor] = call_with_sizes(
                keeping_errstate(lambda *xs: run(orders, *xs)), operands, bindings, *tensors
            )
            return results

        return self.wrapped(sized, SizedKey(self, (*bindings.items(),)))


@frozen
class SizedKey:
    """The key of a method with sizes in the place of its unknown ones."""

    of: Method
    bindings: tuple[tuple[str, Size], ...]


@frozen
class MappedKey:
    """The key of a method under `vmap`."""

    of: Method
    size: Size
    #: Of the operands, as `Lanes`.
    structure: tree.Structure


@frozen
class DerivativeKey:
    """The key of a method's derivative."""

    of: Method
    needs: tuple[bool, ...]
    #: The rules of reverse mode. None means forward mode.
    registry: RuleTable | None
    #: Of the operands, as `(inputs, seeds)`.
    structure: tree.Structure


def solve(method: Method, *operands: Tensor, failure: Failure = None) -> list[Tensor]:
    """The method's results. It is traced, and if need be compiled, once for each kind of call.

    `failure` is the `errstate` in which it runs, if that is not the current one.
    """
    frame, failure = current_frame(), failure or current_failure()
    # The trace has to be for the dtypes that the op will get.
    operands = tuple(
        x if (dtype := frame.working_dtype(x.dtype)) == x.dtype else apply("Cast", x, dtype=dtype)
        for x in operands
    )
    compiles = not (frame.tracing or config.run_eagerly)
    implementation = config.tracing_implementation if compiles else "graph"
    specs, contexts = [x._handle for x in operands], subgraph_contexts(frame)
    if method.orders and RecomputeContext not in contexts:
        contexts = (*contexts, RecomputeContext)

    def run(*tensors: Tensor) -> Sequence[Tensor]:
        with failing(failure), entering(contexts):
            return method.run(method.orders, *tensors)

    # A trace's errors name the line that it was made for.
    key = (method, implementation, contexts, failure, user_line(), *map(spec_of, specs))
    cache = _compiled if compiles else _recorded
    traced = cache.get(key) or cache.put(
        key, trace(run, specs, method.name, create_tracing_context(method.name, implementation))
    )
    attrs = {"method": method, "body": traced.graph, "traced": traced.function}
    return apply_many("Solver", *operands, **attrs, failure=failure)


def subroutine(function: Callable[..., R], *like: object) -> Callable[..., R]:
    """`function`, for arguments like these, as one op.

    A loop's body is traced again and again as it is differentiated. This part of it is traced once.
    """
    if not current_frame().tracing:
        return function
    body = Body(function, like, NestedContext(function.__name__))
    captured = body.captured.values()
    graph = body.graph([*body.arguments, *body.before(captured)], body.results)
    method = Method(graph.name, lambda _, *tensors: call_graph(graph, *tensors), graph)
    return lambda *args: body.shaped(solve(method, *tree.leaves(args), *captured))


def _infer(*specs: TensorSpec, body: Graph, **_: object) -> list[TensorSpec]:
    check_specs(specs, specs_of(body.parameters), "Solver")
    return specs_of(body.outputs)


define_nested(
    "Solver",
    lambda *values, traced, **_: traced._executable.run(*values),
    _infer,
    "body",
    attributes={"method": Attribute(), "traced": Attribute(), "failure": FAILURE},
    unroll=lambda *operands, method, failure, **_: solve(method, *operands, failure=failure),
    is_inlined=True,
)


def defer(
    method: Method, *operands: Tensor, like: Sequence[int], failure: Failure = None
) -> list[Tensor]:
    """`solve`, where the results have the shapes and dtypes of the operands at these positions.

    It is dropped if they are not used, even if it would have raised.
    """
    frame, failure = current_frame(), failure or current_failure()
    if not frame.tracing:
        return solve(method, *operands, failure=failure)
    # An inspector has to see every op, so it is entered again when they are traced.
    contexts = tuple(x for x in subgraph_contexts(frame) if x is not RecomputeContext)
    attrs = {"method": method, "like": tuple(like), "line": user_line(), "contexts": contexts}
    return apply_many("DeferredSolver", *operands, **attrs, failure=failure)


def _solve_deferred(
    *operands: Tensor,
    method: Method,
    contexts: Sequence[type[WrappingContext]],
    failure: Failure,
    **_: object,
) -> list[Tensor]:
    def inspected(run: Run, orders: Orders, *tensors: Tensor) -> Sequence[Tensor]:
        with entering(contexts):
            return run(orders, *tensors)

    return solve(method.wrapped(inspected, (method, contexts)), *operands, failure=failure)


def _run_deferred(*values: Array, line: Origin | None, **attrs: Any) -> list[Array]:
    # The tapes and transforms of whoever runs the kernel have seen this op already.
    with setting(stack, contextvars.Context().run(stack.get)), attributed_to(line):
        results = _solve_deferred(*boxes(map(ArrayHandle, values)), **attrs)
        return [y.numpy() for y in results]


define(
    "DeferredSolver",
    _run_deferred,
    lambda *specs, like, **_: [TensorSpec(specs[i].shape, specs[i].dtype) for i in like],
    arity=None,
    attributes={
        **dict.fromkeys(["method", "like", "line", "contexts"], Attribute()),
        "failure": FAILURE,
    },
    several_outputs=True,
    reusable=False,
    decompose=_solve_deferred,
)


def _solve_derivative(
    op: Op,
    registry: RuleTable | None,
    derive: Callable[[FlatFunction, Sequence[Tensor], Derivatives], list[Tensor]],
    seeds: Derivatives,
) -> list[Tensor]:
    """`derive(function, inputs, seeds)`, as an op whose first operands are those of `op`."""
    method: Method = op.attrs["method"]
    leaves, structure = tree.flatten((list(op.inputs), list(seeds)))
    count = len(op.inputs)

    def run(orders: Orders, *tensors: Tensor) -> Sequence[Tensor]:
        inner = tuple(by[:count] for by in orders if any(by[:count]))
        return derive(lambda *xs: method.run(inner, *xs), *tree.unflatten(structure, tensors))

    key = DerivativeKey(method, tuple(op.needs), registry, structure)
    derivative = Method(method.name, run, key, (*method.orders, key.needs))
    if "like" not in op.attrs:
        return solve(derivative, *leaves, failure=op.attrs["failure"])
    like = op.attrs["like"] if registry is None else [i for i, by in enumerate(op.needs) if by]
    return defer(derivative, *leaves, like=like, failure=op.attrs["failure"])


def _solve_linear(op: Op, method: Method, seed: Masked | None) -> Masked | None:
    return seed and Masked(
        solve(method, seed.value, *op.inputs[1:], failure=op.attrs["failure"])[0]
    )


@rule("DeferredSolver", kind=MaskedRule)
@rule("Solver", kind=MaskedRule)
def pull_back_solver(op: Op, *cotangents: Masked | None) -> Derivatives:
    """The reverse rule."""
    needs, registry, method = tuple(op.needs), op.registry, op.attrs["method"]
    if method.run_transposed:
        transposed = Method(
            method.name, method.run_transposed, ("transposed", method), (), method.run
        )
        return [_solve_linear(op, transposed, cotangents[0]), *[None] * len(needs[1:])]

    def pull_back(
        function: FlatFunction, inputs: Sequence[Tensor], seeds: Derivatives
    ) -> list[Tensor]:
        gradients = instantiate_zeros(
            Pullback(function, inputs, needs, registry=registry)(seeds), inputs
        )
        return [g for g, need in zip(gradients, needs, strict=True) if need]

    found = iter(_solve_derivative(op, registry, pull_back, cotangents))
    return [Masked(next(found)) if need else None for need in needs]


@forward("Solver", "DeferredSolver")
def push_forward_solver(op: Op, *tangents: Masked | None) -> Derivatives:
    """The forward rule."""
    if op.attrs["method"].run_transposed:
        return [_solve_linear(op, op.attrs["method"], tangents[0])]

    def push(function: FlatFunction, inputs: Sequence[Tensor], seeds: Derivatives) -> list[Tensor]:
        outputs, found = push_forward(function, inputs, seeds)
        return instantiate_zeros(found, outputs)

    return [Masked(tangent) for tangent in _solve_derivative(op, None, push, tangents)]


@batches("Solver", "DeferredSolver")
def map_solver(
    op: OpDef,
    size: Size,
    *operands: Lanes,
    method: Method,
    failure: Failure,
    like: Sequence[int] = (),
    **_: object,
) -> list[Lanes]:
    """The batching rule."""
    like_results = (0,) if method.run_transposed else like
    operands = tuple(x.spread(size) if i in like_results else x for i, x in enumerate(operands))
    leaves, structure = tree.flatten(operands)

    def in_lanes(run: Run, orders: Orders, *tensors: Tensor) -> list[Tensor]:
        lanes = tree.unflatten(structure, tensors)
        results = call_batched(size, lambda *xs: run(orders, *xs), lanes)
        return [y.spread(size).value for y in results]

    mapped = method.wrapped(in_lanes, MappedKey(method, size, structure))
    run_mapped = functools.partial(defer, like=like) if like else solve
    return [Lanes(y) for y in run_mapped(mapped, *leaves, failure=failure)]
