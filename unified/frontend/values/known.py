"""Giving Python the value of a tensor, where that loses nothing."""

from collections.abc import Container, Iterator

import numpy as np

from unified.core.context import current_frame
from unified.core.dims import guess
from unified.core.errors import ConversionError
from unified.core.handles import ArrayHandle, Handle
from unified.core.interrupts import contextmanager
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import tensors_read
from unified.core.tree import exact_key
from unified.core.watchers import times_differentiated
from unified.core.wrapping import inspector
from unified.frontend.values.rows import Row
from unified.frontend.values.slots import Value
from unified.graph.context import GraphContext, GraphHandle
from unified.graph.ir import Value as GraphValue
from unified.graph.known import KnownValues, is_known

_DEEPEST_COMPARISON = 4


def has_value(x: Tensor) -> bool:
    """Whether its value is known, if perhaps only by computing it."""
    return is_known(x.handle)


def is_constant(x: Tensor) -> bool:
    """Whether its value is known, and no derivative passes through it."""
    handle = (x.table if type(x) is Row else x).handle  # Taking a row would record an op.
    return not times_differentiated(handle) and is_known(handle)


def is_plain(x: Tensor) -> bool:
    """Whether NumPy can take over from here: the value is in memory, and nothing follows it."""
    is_at_hand = isinstance(handle := x.handle, ArrayHandle)
    return is_at_hand and not times_differentiated(handle) and not inspector(current_frame())


def as_python(x: Tensor) -> Value:
    """The number or the array that a known tensor stands for."""
    values = x.table.numpy()[x.position, ...] if type(x) is Row else x.numpy()
    return values.item() if x._handle.weak else values[()] if x._is_scalar else values.copy()


def example_of(value: Value) -> Value:
    """The number or the array that a tensor stands for, but with zeros. Anything else stays."""
    if not isinstance(value, Tensor):
        return value
    zero = value.dtype.type(0)
    if value._is_scalar:
        return zero.item() if value._handle.weak else zero
    return np.broadcast_to(zero, [*map(guess, value.shape)])


def if_constant(value: Value) -> Value:
    """What a tensor stands for, if it is a constant. Anything else stays as it is."""
    return as_python(value) if isinstance(value, Tensor) and is_constant(value) else value


def if_plain(value: Value) -> Value:
    """What a tensor stands for, if NumPy can take over. Anything else stays as it is."""
    return as_python(value) if isinstance(value, Tensor) and is_plain(value) else value


def constant(value: Value, use: str) -> Value:
    """`if_constant`, or an error. `use` is what the value is needed for."""
    if isinstance(value := if_constant(value), Tensor):
        raise ConversionError(
            f"{use} has to be known, but here it is traced or differentiated. Write this with "
            "arrays, or list the argument that it comes from in un.function(..., static=...)"
        )
    return value


def hashable(value: Value) -> Value:
    """A key of a dict or a member of a set, whose numbers Python has to see."""
    if type(value) is tuple:
        return tuple(map(hashable, value))
    return constant(value, "a key of a dict, or a member of a set,")


def recorded_count() -> int:
    """How many ops the current trace has so far."""
    base = current_frame().base
    return len(base._recording.nodes) if isinstance(base, GraphContext) else 0


@contextmanager
def computing_known_values(varying: Container[int] | None = None) -> Iterator[list[Tensor]]:
    """In the block, tensors of the current trace that depend on none of its inputs have values.

    In a subgraph, so do the outer tensors that are constants, but for those whose ids are
    `varying`. After the block, the list has the outer tensors whose values were used.
    """
    frame, assumed = current_frame(), list[Tensor]()
    if not isinstance(frame.base, GraphContext) or frame.base._recording.peek is not None:
        yield assumed
        return

    def box_of(parameter: GraphValue) -> Tensor | None:
        reads = () if varying is None else tensors_read(frame.scope)
        found = (box for box, x in reads if getattr(x, "value_in_graph", None) is parameter)
        return next(found, None)

    def outer(parameter: GraphValue) -> Handle | None:
        box, parent = box_of(parameter), frame.scope.parent
        if box is None or parent is None or id(box) in (varying or ()) or type(box) is not Tensor:
            return None
        return None if times_differentiated(handle := parent.read(box)) else handle

    recording = frame.base._recording
    recording.peek = known = KnownValues(recording.nodes, outer)
    try:
        yield assumed
        assumed += [box for box in map(box_of, known.assumed) if box is not None]
    finally:
        recording.peek = None


def are_computed_alike(one: Tensor, other: Tensor) -> bool:
    """Whether two tensors are sure to be equal, as the same few ops make both."""
    first, second = one.handle, other.handle
    if not (isinstance(first, GraphHandle) and isinstance(second, GraphHandle)):
        return first is second
    if not isinstance(known := first.recording.peek, KnownValues):
        return first is second

    def alike(a: GraphValue, b: GraphValue, depth: int) -> bool:
        if a is b or a.spec != b.spec:
            return a is b
        if a.constant is not None and b.constant is not None:
            return not a.spec.shape and bool(a.constant == b.constant)
        x, y = known.producer(a), known.producer(b)
        if not (x and y and depth) or x.op is not y.op or x.stateful or len(x.outputs) > 1:
            return False
        if len(x.inputs) != len(y.inputs) or exact_key(dict(x.attrs)) != exact_key(dict(y.attrs)):
            return False
        pairs = zip(x.inputs, y.inputs, strict=True)
        return all(alike(p, q, depth - 1) for p, q in pairs)

    return alike(first.value_in_graph, second.value_in_graph, _DEEPEST_COMPARISON)
