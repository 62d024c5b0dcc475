"""`checkpoint`: trading time for memory, by running a function again in the backward pass."""

import operator
import sys
from collections.abc import Callable, Sequence
from typing import ClassVar, ParamSpec, SupportsIndex, TypeVar

import numpy as np
from attrs import evolve

from unified.core import tree, watchers
from unified.core.context import AbstractContext, Frame, current_frame
from unified.core.dims import Size
from unified.core.dtypes import is_inexact
from unified.core.errors import ArgumentError
from unified.core.handles import Array, Handle
from unified.core.opdef import OpDef
from unified.core.scope import Box
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor
from unified.core.tensor.callbacks import name_of, transformed
from unified.core.tensor.dispatch import apply, apply_many, boxes, tensors_read
from unified.core.wrapping import inspector
from unified.gradients.engine.forward_rules import Duals, forward
from unified.gradients.engine.subgraphs import pull_back_graph, push_forward_graph
from unified.gradients.masks import Masked
from unified.gradients.registry import rule
from unified.gradients.reverse_rules import Derivatives, MaskedRule, Op
from unified.graph.context import GraphHandle
from unified.graph.executor import consuming_function
from unified.graph.ir import Graph, Value
from unified.graph.recompute import run_again
from unified.graph.replay import call_graph, inline
from unified.ops.batching.context import Lanes, batches, call_batched
from unified.ops.control.chunking import Chunking, has_loop
from unified.ops.control.definitions import check_specs, define_consuming, specs_of
from unified.ops.control.python_state import PythonState
from unified.ops.control.staging import (
    Body,
    NestedContext,
    captured_operands,
    fresh,
    stages_control_flow,
    write_back,
)

P = ParamSpec("P")
R = TypeVar("R")


class _OneCallContext(NestedContext):
    """Records a graph for one call only, so Python may look at its values, and branch on them.

    What is differentiated outside is differentiated here too, so it is a watcher of its values.
    """

    follows_variables: ClassVar[bool] = False

    def __init__(self, name: str, *, stages_loops: bool) -> None:
        """With `stages_loops`, loops and branches become ops even where Python could run them."""
        super().__init__(name)
        self.base: AbstractContext = self
        self._outer, self.knows_values = (
            current_frame(),
            not (stages_loops or stages_control_flow()),
        )
        self._known: dict[Value, Tensor] = {}
        self._nodes_run = 0
        self._recording.peek = self._peek

    def tracks(self, handle: Handle) -> bool:
        ours = isinstance(handle, GraphHandle) and handle.recording is self._recording
        return ours and is_inexact(handle.dtype) and bool(self._outer.watchers)

    def variable_read(self, variable: Box, handle: Handle) -> None:
        pass

    def _frame_over(self, outer: Frame) -> Frame:
        return evolve(super()._frame_over(outer), watchers=(self,))

    def _peek(self, value: Value) -> Array:
        known, nodes = self._known, self._recording.nodes[self._nodes_run :]
        outputs = [output for node in nodes for output in node.outputs]
        with self._outer:
            for box, handle in tensors_read(self._scope):
                assert isinstance(handle, GraphHandle)
                if handle.value_in_graph not in known:
                    known[handle.value_in_graph] = apply("StopGradient", box._without_view())
            results = run_again(Graph(self.name, list(known), nodes, outputs), *known.values())
            known.update(zip(outputs, results, strict=True))
            self._nodes_run += len(nodes)
            return known[value].numpy()


def _call_checkpointed(
    function: Callable[[], R],
    name: str = "checkpoint",
    every: int | None = None,
    *,
    stages_loops: bool = True,
) -> R:
    """`function()`, as one op, which leaves a tape nothing to keep but its operands.

    With `every`, it is each chunk of so many steps of its loops that becomes such an op.
    """
    frame = current_frame()
    if inspector(frame) or not (frame.tracing or frame.watchers):
        return function()
    context = _OneCallContext(name, stages_loops=stages_loops)
    with watchers.watching(context):
        body = Body(function, (), context)
    captured, written = body.captured.values(), body.written.values()
    graph = body.graph(body.before(captured), [*body.results, *body.after(written)])
    operands = captured_operands(captured, body)
    if every is not None and has_loop(graph):
        chunked = Chunking(every, _call_checkpointed).apply_to(graph)
        outputs = boxes(inline(chunked, [x.handle for x in operands]))
    else:
        outputs = apply_many("Checkpoint", *operands, body=graph)
    write_back(written, outputs[len(body.results) :], body)
    result: R = body.shaped(outputs)
    return result


def _infer(*specs: TensorSpec, body: Graph) -> list[TensorSpec]:
    check_specs(specs, specs_of(body.parameters), "Checkpoint")
    return specs_of(body.outputs)


define_consuming(
    "Checkpoint",
    lambda values, body: consuming_function(body)(values),
    _infer,
    "body",
    unroll=lambda *operands, body: _call_checkpointed(
        lambda: call_graph(body, *operands), body.name
    ),
    is_inlined=True,
)


@rule("Checkpoint", kind=MaskedRule)
def _checkpoint(op: Op, *cotangents: Masked | None) -> Derivatives:
    # Behind the barrier, the passes cannot merge the second run with the first.
    leaves, structure = tree.flatten((op.inputs, cotangents))
    inputs, cotangents = tree.unflatten(structure, apply_many("Barrier", *leaves))
    return pull_back_graph(op.attrs["body"], op, inputs, cotangents)


@forward("Checkpoint", joint=True)
def _checkpoint_forward(op: Op, *tangents: Masked | None) -> Duals:
    return _call_checkpointed(lambda: push_forward_graph(op.attrs["body"], op.inputs, tangents))


@batches("Checkpoint")
def _checkpoint_lanes(op: OpDef, size: Size, *operands: Lanes, body: Graph) -> list[Lanes]:
    def run(*tensors: Tensor) -> Sequence[Tensor]:
        return call_graph(body, *tensors)

    return _call_checkpointed(lambda: call_batched(size, run, operands))


def _as_interval(every: SupportsIndex) -> int:
    is_integer = isinstance(every, int | np.integer) and not isinstance(every, bool)
    if not is_integer or (steps := operator.index(every)) < 1:
        raise ArgumentError(
            "every is the number of steps between a loop's checkpoints, so it should be a positive "
            f"integer, not {every!r}"
        )
    return min(steps, sys.maxsize)


def checkpoint(
    f: Callable[P, object], *, every: SupportsIndex | None = None
) -> Callable[P, tree.Tree]:
    """`f`, but reverse mode keeps none of its intermediate values, and computes them again.

    Its ops run again, not its Python, so it sees the same random numbers and the same captured
    values both times, and its writes and prints happen once.

    With `every=k`, it is the outermost loops in `f` that are checkpointed: those of `un.scan`,
    `un.while_loop` and `un.convert`. Each keeps its state once in `k` steps, and runs the steps
    between again. So `n` steps keep about `n / k + k` states. The loops are traced, even eagerly.
    """
    steps = None if every is None else _as_interval(every)

    @transformed(f, "checkpoint")
    def checkpointed(*args: P.args, **kwargs: P.kwargs) -> tree.Tree:
        state = PythonState("a checkpoint", "once", f, args, kwargs)

        def attempt(values: list[tree.Tree]) -> tree.Tree:
            def run() -> tree.Tree:
                return state.call(lambda: fresh(f(*args, **kwargs)), values)

            return _call_checkpointed(run, name_of(f), steps, stages_loops=steps is not None)

        return state.settle(attempt)

    return checkpointed
