"""`custom_gradient`: a function whose derivative the user supplies.

The function's own ops run, and are recorded, as usual. The op in `custom_op` then passes its
outputs through and sends their cotangents to the user's backward function instead. What that
function reads of the forward pass therefore stays differentiable, and higher derivatives come out
right.
"""

import contextvars
from collections.abc import Callable, Sequence
from typing import ParamSpec

import numpy as np
from attrs import frozen

from unified.core import tree
from unified.core.context import current_frame, in_scope
from unified.core.dtypes import is_inexact
from unified.core.errors import (
    ArgumentError,
    GradientError,
    TracingError,
)
from unified.core.failures import keeping_errstate
from unified.core.interrupts import setting
from unified.core.scope import Scope
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor
from unified.core.tensor.callbacks import name_of, transformed, warning_of_writes
from unified.core.tensor.dispatch import (
    TensorLike,
    apply_many,
    as_tensor,
    boxes,
    is_scalar,
    mark_scalars,
    tensors_read,
)
from unified.core.tensor.variable import Variable
from unified.core.watchers import CustomGradientContext
from unified.gradients.backward import can_project, project
from unified.gradients.masks import Masked
from unified.gradients.transforms.custom_op import Custom, Gradients
from unified.graph.capture import result_handles, trace
from unified.graph.ir import Graph
from unified.graph.replay import call_graph
from unified.ops.streams.state import State

P = ParamSpec("P")
# A backward function may call its own custom function, so tracing ahead has to stop somewhere.
HIGHEST_TRACED_ORDER = 4
_order = contextvars.ContextVar("order", default=0)
_LOST_WRITE = (
    "a function with a custom gradient writes to its argument, which changes a copy of it. "
    "Write to a .copy(), and return the new value"
)


@frozen
class _TracedBackward:
    graph: Graph
    structure: tree.Structure
    #: For each residual that is an output of the function, which one.
    aliases: dict[int, int]

    def __call__(
        self, residuals: Sequence[Tensor], outputs: Sequence[Tensor], cotangents: Sequence[Tensor]
    ) -> Gradients:
        read = [
            outputs[self.aliases[i]] if i in self.aliases else x for i, x in enumerate(residuals)
        ]
        leaves = call_graph(self.graph, *cotangents, *read)
        gradients: Gradients = tree.unflatten(self.structure, leaves)
        return gradients


def _is_input(leaf: object) -> bool:
    """A generator's state is passed on as it is, so that it advances."""
    return isinstance(leaf, Tensor | np.ndarray | np.generic | float) and not isinstance(
        leaf, State
    )


class _Call:
    """The arguments of a call, of which the arrays and floats become tensors."""

    def __init__(
        self, function: Callable[..., object], args: tuple[object, ...], kwargs: dict[str, object]
    ) -> None:
        self._function, self._kwargs, self.name = function, kwargs, name_of(function)
        leaves, self._structure = tree.flatten(args)
        self._arguments = [tree.flatten(arg)[1] for arg in args]
        self._leaf_indices = [i for i, leaf in enumerate(leaves) if _is_input(leaf)]
        self._fixed = [None if _is_input(leaf) else leaf for leaf in leaves]
        self.scalars = [is_scalar(leaves[i]) for i in self._leaf_indices]
        self.inputs = boxes([as_tensor(leaves[i]).handle for i in self._leaf_indices])

    def forward(self, tensors: Sequence[Tensor]) -> tuple[tree.Tree, Callable[[tree.Tree], object]]:
        given = dict(zip(self._leaf_indices, tensors, strict=True))
        args = tree.unflatten(
            self._structure, [given.get(i, leaf) for i, leaf in enumerate(self._fixed)]
        )
        result = self._function(*args, **self._kwargs)
        if not (isinstance(result, tuple) and len(result) == 2 and callable(result[1])):
            raise ArgumentError(
                f"{self.name} has a custom gradient, so it should return (value, backward)"
            )
        return result[0], result[1]

    def gradients(self, result: object, specs: Sequence[TensorSpec]) -> Gradients:
        """What the user's backward function gave, as a gradient or None for each input."""
        name, arguments = f"the gradient from {self.name}", self._arguments
        wrapped = isinstance(result, tuple | list) and len(result) == 1
        if len(arguments) == 1 and not (
            wrapped and (arguments[0] is None or len(arguments[0][2]) != 1)
        ):
            result = (result,)
        if not isinstance(result, tuple | list) or len(result) != len(arguments):
            raise GradientError(
                f"{name} should be a tuple with a gradient or None for each of its "
                f"{len(arguments)} arguments"
            )
        leaves: list[TensorLike | None] = []
        for i, (structure, gradient) in enumerate(zip(arguments, result, strict=True)):
            no_gradients = [None] * len(tree.paths(structure))
            leaves += (
                no_gradients
                if gradient is None
                else tree.flatten_like(structure, gradient, f"{name} for argument {i}")
            )
        return [
            self._unbroadcast_gradient(leaves[i], x, specs)
            for i, x in zip(self._leaf_indices, self.inputs, strict=True)
        ]

    def _unbroadcast_gradient(
        self, gradient: TensorLike | None, x: Tensor, specs: Sequence[TensorSpec]
    ) -> Tensor | None:
        if gradient is None or not is_inexact(x.dtype):
            return None
        shape = (tensor := as_tensor(gradient)).shape
        if not can_project(shape, x.shape, specs):
            raise GradientError(
                f"{self.name} gave a gradient of shape {shape} for an argument of shape {x.shape}"
            )
        return project(Masked(tensor), x._handle).value


def _trace_backward(
    backward: Callable[..., Gradients],
    specs: Sequence[TensorSpec],
    name: str,
    results: dict[int, int],
) -> tuple[Callable[..., Gradients], Sequence[Tensor]]:
    """`backward` as a graph, and its residuals. A failure waits until a gradient is asked for."""
    try:
        if _order.get() >= HIGHEST_TRACED_ORDER:
            raise TracingError(
                f"custom gradients can be traced only {HIGHEST_TRACED_ORDER} derivatives deep"
            )
        with setting(_order, _order.get() + 1):
            traced = trace(keeping_errstate(backward), specs, f"the backward function of {name}")
        if traced.written and max(traced.written) >= len(specs):
            raise TracingError(
                f"the backward function of {name} cannot write to an outer tensor when traced"
            )
    except Exception as error:
        failure = error

        def fail(*_: object) -> Gradients:
            raise failure

        return fail, []
    aliases = {i: results[id(box)] for i, box in enumerate(traced.captured) if id(box) in results}
    return _TracedBackward(traced.graph, traced.structure, aliases), traced.captured


def _call_with_custom_gradient(call: _Call, inputs: Sequence[Tensor]) -> tree.Tree:
    frame = current_frame()
    with CustomGradientContext(), in_scope(Scope(frame.scope)) as scope:
        arguments = mark_scalars(boxes([x._handle for x in inputs]), call.scalars)
        with warning_of_writes(arguments, _LOST_WRITE):
            value, backward = call.forward(arguments)
        handles, structure = result_handles(value)
        reads = tensors_read(scope)
        values_read = [(box, scope.read(box)) for box, _ in reads]
        # If `backward` reads an output, that output's own derivative is the custom one.
        made_here = [
            (i, x) for i, x in enumerate(tree.leaves(value)) if type(x) is Tensor and scope.owns(x)
        ]
        results = [(i, x) for i, x in made_here if not any(x is argument for argument in arguments)]
        scope.commit()
    closed_over = [box if isinstance(box, Variable) else Tensor(handle) for box, handle in reads]
    specs = [TensorSpec(handle.shape, handle.dtype) for handle in handles]

    def flat_backward(*cotangents: Tensor) -> Gradients:
        return call.gradients(backward(tree.unflatten(structure, cotangents)), specs)

    def closure(_: object, __: object, cotangents: Sequence[Tensor]) -> Gradients:
        with in_scope(Scope(current_frame().scope)) as backward_scope:
            for box, handle in values_read:  # These may have been written since.
                backward_scope.rename(box, handle)
            gradients = flat_backward(*cotangents)
            backward_scope.commit()
        return gradients

    # Python's closure is of no use once the trace or `vmap` that made its tensors has ended.
    staged = not frame.has_values
    run: Callable[..., Gradients] = closure
    residuals: Sequence[Tensor] = []
    if staged:
        run, residuals = _trace_backward(
            flat_backward, specs, call.name, {id(x): i for i, x in results}
        )
    rerun = (
        None if staged and closed_over else lambda *others: _call_with_custom_gradient(call, others)
    )
    custom = Custom(call.name, len(handles), len(inputs), len(closed_over), run, rerun)
    outputs = apply_many(
        "CustomGradient", *boxes(handles), *inputs, *closed_over, *residuals, custom=custom
    )
    for i, result in results:
        frame.scope.rename(result, outputs[i].handle)
    return tree.unflatten(structure, outputs)


def custom_gradient(fn: Callable[P, object]) -> Callable[P, tree.Tree]:
    """A decorator for a function that returns `(value, backward)`, to make it return `value`.

    `backward(cotangent)` gives one gradient, or None, for each positional argument, and is used in
    the place of the function's own derivative. Keyword arguments are not differentiated.
    """

    @transformed(fn, "custom_gradient")
    def with_custom_gradient(*args: P.args, **kwargs: P.kwargs) -> tree.Tree:
        call = _Call(fn, args, kwargs)
        return _call_with_custom_gradient(call, call.inputs)

    return with_custom_gradient
