"""Contexts that record ops instead of running them."""

from abc import abstractmethod
from collections.abc import Callable, Sequence

import numpy as np
from attrs import field, frozen, mutable
from numpy.typing import DTypeLike

from unified.core.context import (
    AbstractContext,
    AbstractOperation,
    Frame,
    OpDefContext,
    current_context,
)
from unified.core.dims import symbols_in
from unified.core.errors import ArgumentError, LeakError, TracingError, UnifiedError
from unified.core.handles import AbstractTensorHandle, Array, ArrayHandle, Handle
from unified.core.implementations import (
    FACTORIES,
    check_implementation,
    register_tracing_implementation,
)
from unified.core.opdef import Attrs, Kind, OpDef
from unified.core.origin import Origin, user_line
from unified.core.process.config import config
from unified.core.process.progress import report
from unified.core.scope import OUTERMOST, Scope
from unified.core.spec import DeclaredShape, TensorSpec
from unified.core.tensor import Tensor
from unified.graph.executable import Executable
from unified.graph.executor import NumpyProgram
from unified.graph.function import GraphFunction
from unified.graph.ir import Graph, Node, Value
from unified.graph.optimistic import optimistically
from unified.graph.sizes import name_unknowns, symbols_in_use
from unified.graph.unrolling import OPS_BETWEEN_SAMPLES, LoopWatch


class TracingContext(AbstractContext):
    """A context that records ops into a function."""

    #: The name under which it was asked for.
    implementation = "graph"
    _scope: Scope = OUTERMOST

    @abstractmethod
    def add_parameter(
        self, dtype: DTypeLike, shape: DeclaredShape, *, weak: bool = False
    ) -> Handle:
        """A handle for the function's next argument. A `weak` one stands for a Python scalar."""

    @abstractmethod
    def finalize(self, outputs: Sequence[Handle]) -> GraphFunction:
        """End the trace, and give the function from the parameters to `outputs`."""

    def _frame_over(self, outer: Frame) -> Frame:
        return Frame(self, self, self._scope, tracing=True)


@mutable(eq=False)
class _Recording:
    name: str
    parameters: list[Value] = field(factory=list)
    nodes: list[Node] = field(factory=list)
    #: By the id of their array, so that one that is used many times is one constant.
    constants: dict[int, Value] = field(factory=dict)
    finished: bool = False
    #: Gives a value early, where the graph is for one call whose arguments are known.
    peek: Callable[[Value], Array] | None = None
    loops: LoopWatch = field(factory=LoopWatch)

    def check_open(self) -> None:
        if self.finished:
            raise LeakError(f"the trace of {self.name!r} has been finalized; begin a new one")

    def value_of(self, handle: Handle) -> Value:
        if isinstance(handle, GraphHandle) and handle.recording is self and not self.finished:
            return handle.value_in_graph
        if isinstance(handle, ArrayHandle):
            if type(array := handle.value) is not np.ndarray:
                return Value.of(array)
            if id(array) not in self.constants:
                self.constants[id(array)] = Value.of(array)
            return self.constants[id(array)]
        if isinstance(handle, AbstractTensorHandle):
            raise handle.misplaced()
        raise ArgumentError(f"expected a handle, not a {type(handle).__name__}; use tensor.handle")


class GraphHandle(AbstractTensorHandle):
    """A value of a graph that is being recorded."""

    __slots__ = (
        "__weakref__",
        "dtype",
        "origin",
        "permuted",
        "recording",
        "shape",
        "token",
        "value_in_graph",
        "weak",
    )

    def __init__(self, value: Value, recording: _Recording, origin: Origin | None) -> None:
        self.value_in_graph, self.recording, self.origin = value, recording, origin
        self.shape, self.dtype, self.weak = value.spec.shape, value.spec.dtype, value.spec.weak
        self.token, self.permuted = None, False

    @property
    def _is_permuted(self) -> bool:
        return self.permuted

    def _replaces(self, old: Handle) -> None:
        self.permuted = old._is_permuted  # In NumPy a write leaves the order in memory as it is.

    @property
    def _has_ended(self) -> bool:
        return self.recording.finished

    def numpy(self) -> Array:
        """Raises: the value is not known yet."""
        if self.recording.finished:
            raise self.misplaced()
        if self.recording.peek is not None:
            return self.recording.peek(self.value_in_graph)
        raise TracingError(
            f"this {self.value_in_graph.spec} tensor has no value while {self.recording.name!r} is "
            "being traced, so Python cannot branch on it or convert it. Decorate the function with "
            "un.convert, under which if, while, range and math take traced values. Or use un.cond "
            "or un.where to branch, un.while_loop to loop, or list the argument that it comes "
            "from in un.function(..., static=...)"
        )

    def misplaced(self) -> UnifiedError:
        """The error for a use outside its trace, which says where it was made."""
        state = "which has ended" if self.recording.finished else "and is used outside it"
        return LeakError(
            f"this {self.value_in_graph.spec} tensor belongs to the trace of "
            f"{self.recording.name!r}, {state}. It was made at {self.origin or 'an unknown line'}\n"
            "Return it from the function, or write it into an existing tensor (x[...] = value), "
            "instead of keeping it"
        )


def _gives_permuted(node: Node, operands: Sequence[Handle]) -> bool:
    """Whether NumPy may keep a result out of C order. Most ops keep their operands' order."""
    if node.op_type == "Transpose":
        return list(node.attrs["axes"]) != sorted(node.attrs["axes"])
    if node.op_type == "Cast" and node.inputs[0].spec.dtype == node.outputs[0].spec.dtype:
        return False  # It is a copy.
    if node.op.kind is Kind.OTHER or node.op_type == "Reshape":
        return False
    matrices = [x for x in operands if len(x.shape) > 1]
    return bool(matrices) and all(x._is_permuted for x in matrices)


@frozen(eq=False)
class _GraphOperation(AbstractOperation):
    recording: _Recording
    op: OpDef
    attrs: Attrs

    def execute(self, *handles: Handle) -> tuple[Handle, ...]:
        recording = self.recording
        inputs = tuple([recording.value_of(handle) for handle in handles])
        recording.check_open()
        specs = self.op.output_specs([value.spec for value in inputs], self.attrs)
        node = Node(self.op, self.attrs, inputs, tuple(map(Value, specs)), user_line())
        recording.nodes.append(node)
        if not len(recording.nodes) % OPS_BETWEEN_SAMPLES:
            recording.loops.sample(len(recording.nodes))
            report(f"{len(recording.nodes):,} ops in {recording.name}")
        outputs = [GraphHandle(value, recording, node.origin) for value in node.outputs]
        if len(outputs) == 1 and len(outputs[0].shape) > 1:
            outputs[0].permuted = _gives_permuted(node, handles)
        return tuple(outputs)


class GraphContext(OpDefContext, TracingContext):
    """Records a graph, which NumPy then runs. Override `compile` to run it another way."""

    def __init__(self, name: str = "function") -> None:
        super().__init__()
        if not isinstance(name, str):
            raise ArgumentError(f"a function's name is a string, not {name!r}")
        self.name, self._recording = name, _Recording(name)
        self._enclosing = current_context()
        #: The names of the unknown sizes of its parameters.
        self.symbols: set[str] = set()

    def build_operation(self, op: OpDef, attrs: Attrs) -> AbstractOperation:
        """An operation that infers its outputs' specs and appends a node."""
        return _GraphOperation(self._recording, op, attrs)

    def add_parameter(
        self, dtype: DTypeLike, shape: DeclaredShape, *, weak: bool = False
    ) -> Handle:
        """A handle for the function's next argument. A `weak` one stands for a Python scalar."""
        self._recording.check_open()
        spec = TensorSpec(shape, dtype, weak=weak)
        if any(type(size) is not int for size in spec.shape):
            named = name_unknowns(spec.shape, self.symbols | symbols_in_use())
            spec = TensorSpec(named, dtype, weak=weak)
            self.symbols |= symbols_in(spec.shape)
        value = Value(spec)
        self._recording.parameters.append(value)
        return GraphHandle(value, self._recording, user_line())

    def finalize(self, outputs: Sequence[Handle | Tensor]) -> GraphFunction:
        """End the trace, and give the function from the parameters to `outputs`."""
        recording = self._recording
        if not isinstance(outputs, Sequence):
            raise ArgumentError("finalize takes a list of outputs; write finalize([y])")
        values = [recording.value_of(x.handle if isinstance(x, Tensor) else x) for x in outputs]
        recording.check_open()
        recording.finished, recording.peek = True, None
        recording.loops.stop()
        self._enclosing = None  # The function outlives the tapes and traces around it.
        graph = Graph(recording.name, recording.parameters, recording.nodes, values)
        return GraphFunction(graph, self.implementation, self.compile)

    def compile(self, graph: Graph) -> Executable:
        """What runs the recorded graph."""
        return optimistically(graph, NumpyProgram)


def create_tracing_context(name: str, implementation: str | None = None) -> TracingContext:
    """A new context that records a function called `name`, by default as `un.config` says."""
    chosen = check_implementation(
        config.tracing_implementation if implementation is None else implementation
    )
    context = FACTORIES[chosen](name)
    if not isinstance(context, TracingContext):
        raise ArgumentError(
            f"the factory of the implementation {chosen!r} should give a TracingContext, "
            f"but gave a {type(context).__name__}"
        )
    context.implementation = chosen
    return context


register_tracing_implementation("graph", GraphContext)
