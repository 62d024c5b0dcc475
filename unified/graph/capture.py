"""Tracing a Python function, with the outer tensors that it reads and writes."""

import itertools
from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any

from attrs import field, frozen

from unified.core import tree
from unified.core.context import current_frame
from unified.core.errors import ArgumentError, DTypeError
from unified.core.handles import AbstractTensorHandle, Handle
from unified.core.interrupts import afterwards
from unified.core.marks import copy_marks
from unified.core.process.caches import cached_property
from unified.core.scope import Box, Scope, Write, watch_writes
from unified.core.spec import HasSpec
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import boxes, is_scalar, tensors_read, unbox
from unified.core.tensor.views import PartMasks, check_layout, overlap
from unified.core.writes import WHOLE, Change, Cuts
from unified.graph.context import GraphContext, GraphHandle, TracingContext
from unified.graph.function import GraphFunction
from unified.graph.ir import Graph
from unified.graph.needs import needed_elements, needed_values
from unified.graph.overwriting import Overwriting, overwriting
from unified.graph.stages import Stages, in_stages


def _add_parameter(context: TracingContext, like: HasSpec) -> Handle:
    if like.weak:
        return context.add_parameter(like.dtype, like.shape, weak=True)
    parameter = context.add_parameter(like.dtype, like.shape)
    if isinstance(like, AbstractTensorHandle):
        parameter._replaces(like)  # In NumPy it is that array, with its order in memory.
    return parameter


class _CaptureScope(Scope):
    """Makes a parameter of each outer box that is read."""

    def __init__(self, context: TracingContext) -> None:
        super().__init__(current_frame().scope)
        self._context = context
        #: By the id of each scalar that met a `+=`: the scalar, and the values that gave.
        self.rebindings: dict[int, tuple[Box, list[Handle]]] = {}

    def note_rebinding(self, scalar: Box, handle: Handle) -> None:
        self.rebindings.setdefault(id(scalar), (scalar, []))[1].append(handle)

    def write(self, box: Box, handle: Handle, change: Change = WHOLE) -> None:
        self.read(box)  # What a trace writes has to be among its parameters.
        super().write(box, handle, change)

    def bring_in(self, box: Box) -> Handle:
        return copy_marks(box._handle, _add_parameter(self._context, box._handle))


@frozen(slots=False)
class Trace:
    """A traced Python function.

    The graph's parameters are the arguments, then `captured`. Its outputs are the leaves of the
    result, then the last values of the parameters listed in `written`.
    """

    function: GraphFunction
    captured: Sequence[Tensor]
    written: Sequence[int]
    structure: tree.Structure
    #: By position, what the writes to a parameter reach, where that is known.
    changes: Mapping[int, Change] = field(factory=dict)
    #: For each leaf of the result, whether it was a scalar.
    scalar_results: Sequence[bool] = ()
    #: The scalar parameters on which a `+=` had no effect at all.
    lost_updates: Sequence[int] = ()
    #: The leaves of the result that NumPy may keep out of C order.
    permuted_results: Sequence[int] = ()
    #: By position, the reshapes of an argument that it writes to. They assume C order.
    reshapes: Mapping[int, Sequence[Cuts]] = field(factory=dict)

    @property
    def graph(self) -> Graph:
        """The recorded graph."""
        return self.function.graph

    @property
    def result_count(self) -> int:
        """How many of the graph's outputs are leaves of the result."""
        return len(self.graph.outputs) - len(self.written)

    @cached_property
    def read(self) -> Container[int]:
        """The positions of the parameters whose first values matter."""
        needed = needed_values(self.graph)
        return {i for i, value in enumerate(self.graph.parameters) if value in needed}

    @cached_property
    def stages(self) -> Stages | Overwriting | None:
        """How to run it without copying the large tensors that it writes to, if that pays."""
        if not self.written:
            return None
        return in_stages(self.function, self.written) or overwriting(self.function, self.written)

    def mark_permuted(self, results: Sequence[Tensor]) -> None:
        """Pass on what it knows of the order in memory, to the results of an op that runs it."""
        for position in self.permuted_results:
            if isinstance(handle := results[position]._handle, GraphHandle):
                handle.permuted = True

    def warn_if_stale(self, position: int, view: Tensor) -> None:
        """Warn if it reads elements that are out of date in the view given for a parameter."""

        def index() -> tuple[Any, ...]:
            mask = needed_elements(self.graph, self.graph.parameters[position])
            if mask is None:
                return (...,)
            return PartMasks(*mask) if view.dtype.kind == "c" else (mask,)

        if position in self.read:
            view._warn_if_stale(index)

    def call(self, arguments: Sequence[Tensor]) -> tree.Tree:
        """Run under the current context, write back, and give the result."""
        inputs = [*arguments, *self.captured]
        handles = self.operands(inputs)
        stages = self.stages if self.written and Stages.can_run(handles) else None
        if isinstance(stages, Stages):
            return self.deliver(inputs, boxes(stages.run(handles)))
        # A view may overlap another input, for which `deliver` raises.
        if stages is not None and stages.can_run() and all(x._view is None for x in inputs):
            return stages.run(handles, lambda outputs: self.deliver(inputs, boxes(outputs)))
        return self.deliver(inputs, boxes(self.function._run(handles)))

    def operands(self, inputs: Sequence[Tensor]) -> list[Handle]:
        """The handles to run on. A view among them is brought up to date if it is to be written."""
        handles = []
        for position, x in enumerate(inputs):
            if x._view is not None:
                if position in self.written and position < len(inputs) - len(self.captured):
                    x._catch_up()
                if position in self.written and x._is_stale(current_frame().scope):
                    x = x._taken_again()
                else:
                    self.warn_if_stale(position, x)
                    x = x._without_view()
            handles.append(x.handle)
        return handles

    def deliver(self, inputs: Sequence[Any], outputs: Sequence[Tensor]) -> tree.Tree:
        """Write the outputs of a run back into its inputs, and give the result."""
        first_capture = len(inputs) - len(self.captured)
        for position, reshapes in self.reshapes.items():
            if isinstance(x := inputs[position], Tensor):
                check_layout(self.graph.name, reshapes, x, x._shared_view())
        if self.written and any(getattr(x, "_view", None) for x in inputs):
            self._refuse_overlaps(inputs, first_capture)
        for position, value in zip(self.written, outputs[self.result_count :], strict=True):
            target, change = inputs[position], self.changes.get(position, WHOLE)
            if position >= first_capture:
                target._store(value, change)  # If it is a view, its root is written too.
            elif isinstance(target, Tensor):
                target._assign(value, change.region)
        return tree.unflatten(self.structure, outputs)

    def _refuse_overlaps(self, inputs: Sequence[Any], first_capture: int) -> None:
        """The trace took its arguments for separate tensors, so a write to one missed the other."""
        for written, other in itertools.product(self.written, range(len(inputs))):
            pair = inputs[written], inputs[other]
            if (
                written != other
                and min(written, other) < first_capture
                and (other < first_capture or other in self.read or other in self.written)
                and all(isinstance(x, Tensor) for x in pair)
                and (pair[0]._view or pair[1]._view)
                and overlap(pair[0], pair[0]._shared_view(), pair[1], pair[1]._shared_view())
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


def _lost_updates(graph: Graph, updates: Mapping[int, Sequence[Handle]]) -> list[int]:
    """The parameters of which no updated value is needed."""
    needed = needed_values(graph) if updates else set()
    return [
        position
        for position, handles in updates.items()
        if all(isinstance(x, GraphHandle) and x.value_in_graph not in needed for x in handles)
    ]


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
    with afterwards(scope.close), context:
        arguments = make_boxes([_add_parameter(context, spec) for spec in specs])
        logs = [watch_writes(box) for box in arguments]
        for log in logs:
            log.reshapes = []
        result = function(*arguments)
        outputs, structure = result_handles(result)
        captured = [box for box, _ in tensors_read(scope)]
        positions = {id(box): i for i, box in enumerate([*arguments, *captured])}
        writes = [
            Write(box, box._handle, Change(log.region()))
            for box, log in zip(arguments, logs, strict=True)
            if log.latest
        ]
        writes += scope.writes()
    recorded = context.finalize([*outputs, *(write.handle for write in writes)])
    recorded.implementation = context.implementation
    changes = {positions[id(write.box)]: write.change for write in writes}
    updates = {positions[key]: x for key, (_, x) in scope.rebindings.items() if key in positions}
    scalars = list(map(is_scalar, tree.leaves(result)))
    lost = _lost_updates(recorded.graph, updates)
    permuted = [i for i, handle in enumerate(outputs) if handle._is_permuted]
    reshapes = {position: log.reshapes for position, log in enumerate(logs) if log.reshapes}
    return Trace(
        recorded, captured, list(changes), structure, changes, scalars, lost, permuted, reshapes
    )
