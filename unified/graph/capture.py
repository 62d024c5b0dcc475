"""Tracing a Python function, with the outer tensors that it reads and writes."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from attrs import frozen

from unified.core import tree
from unified.core.context import current_frame
from unified.core.errors import ArgumentError, DTypeError
from unified.core.handles import Handle
from unified.core.scope import Box, Scope
from unified.core.spec import HasSpec
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import boxes, tensors_read, unbox
from unified.core.tensor.views import overlap
from unified.graph.context import GraphContext, TracingContext
from unified.graph.function import GraphFunction
from unified.graph.ir import Graph


def _add_parameter(context: TracingContext, like: HasSpec) -> Handle:
    if like.weak:
        return context.add_parameter(like.dtype, like.shape, weak=True)
    return context.add_parameter(like.dtype, like.shape)


class _CaptureScope(Scope):
    """Makes a parameter of each outer box that is read."""

    def __init__(self, context: TracingContext) -> None:
        super().__init__(current_frame().scope)
        self._context = context

    def bring_in(self, box: Box) -> Handle:
        return _add_parameter(self._context, box._handle)


@frozen
class Trace:
    """A traced Python function.

    The graph's parameters are the arguments, then `captured`. Its outputs are the leaves of the
    result, then the last values of the parameters listed in `written`.
    """

    function: GraphFunction
    captured: Sequence[Tensor]
    written: Sequence[int]
    structure: tree.Structure

    @property
    def graph(self) -> Graph:
        """The recorded graph."""
        return self.function.graph

    @property
    def result_count(self) -> int:
        """How many of the graph's outputs are leaves of the result."""
        return len(self.graph.outputs) - len(self.written)

    def call(self, arguments: Sequence[Tensor]) -> tree.Tree:
        """Run under the current context, write back, and give the result."""
        inputs = [*arguments, *self.captured]
        return self.deliver(inputs, boxes(self.function._run([x.handle for x in inputs])))

    def deliver(self, inputs: Sequence[Any], outputs: Sequence[Tensor]) -> tree.Tree:
        """Write the outputs of a run back into its inputs, and give the result."""
        first_capture = len(inputs) - len(self.captured)
        if self.written and any(getattr(x, "_view", None) for x in inputs):
            self._refuse_overlaps(inputs, first_capture)
        for position, value in zip(self.written, outputs[self.result_count :], strict=True):
            target = inputs[position]
            if position >= first_capture:
                target._store(value)  # If it is a view, its parent was captured and written too.
            elif isinstance(target, Tensor):
                target._assign(value)
        return tree.unflatten(self.structure, outputs)

    def _refuse_overlaps(self, inputs: Sequence[Any], first_capture: int) -> None:
        """The trace took its arguments for separate tensors, so a write to one missed the other."""
        for written, other in itertools.product(self.written, range(len(inputs))):
            pair = inputs[written], inputs[other]
            if (
                written != other
                and min(written, other) < first_capture
                and all(isinstance(x, Tensor) for x in pair)
                and (pair[0]._view or pair[1]._view)
                and overlap(*pair)
            ):
                raise ArgumentError(
                    f"{self.graph.name} writes to a tensor that overlaps another one that it is "
                    "given or captures; pass the whole tensor and write x[i, j] = v, or pass a copy"
                )


def result_handles(result: object, root: str = "result") -> tuple[list[Handle], tree.Structure]:
    """A container of tensors and numbers, unboxed and taken apart. Errors call it `root`."""
    leaves, structure = tree.flatten(result)
    handles = []
    for i, leaf in enumerate(leaves):
        try:
            handles.append(unbox(leaf))
        except DTypeError as error:
            raise DTypeError(
                f"{root} should be made of tensors, numbers, None and containers, but "
                f"{tree.paths(structure, root)[i]} is a {type(leaf).__name__}: {error.args[0]}"
            ) from None
    return handles, structure


def trace(
    function: Callable[..., object],
    specs: Sequence[HasSpec],
    name: str,
    context: TracingContext | None = None,
    make_boxes: Callable[[list[Handle]], list[Tensor]] = boxes,
) -> Trace:
    """Record `function(*tensors)`, for tensors of these specs."""
    context = context or GraphContext(name)
    scope = context._scope = _CaptureScope(context)
    try:
        with context:
            arguments = make_boxes([_add_parameter(context, spec) for spec in specs])
            outputs, structure = result_handles(function(*arguments))
            captured = [box for box, _ in tensors_read(scope)]
            positions = {id(box): i for i, box in enumerate([*arguments, *captured])}
            writes = [(box, box._handle) for box in arguments if box._version] + scope.writes()
    finally:
        scope.close()
    recorded = context.finalize([*outputs, *(handle for _, handle in writes)])
    recorded.implementation = context.implementation
    return Trace(recorded, captured, [positions[id(box)] for box, _ in writes], structure)
