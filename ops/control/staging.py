"""Tracing a callback into a graph that reads nothing but its parameters."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from unified.core import tree
from unified.core.context import current_frame
from unified.core.dims import differ
from unified.core.dtypes import bool_
from unified.core.errors import DTypeError, ShapeError, TracingError
from unified.core.failures import keeping_errstate
from unified.core.handles import ArrayHandle, Token
from unified.core.scope import watch_writes
from unified.core.spec import HasSpec, spec_of
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import (
    TensorLike,
    apply,
    as_tensor,
    boxes,
    is_scalar,
    mark_scalars,
)
from unified.core.wrapping import entering, subgraph_contexts
from unified.core.writes import one_of
from unified.graph.capture import result_handles, trace
from unified.graph.context import GraphContext
from unified.graph.ir import Graph, Value
from unified.ops.basic.creation import zeros

#: Tensors, alone or in a plain container. Control flow gives these back with the same type, while
#: Python scalars and NumPy arrays come back as tensors.
Tensors = TypeVar("Tensors", bound=Tensor | tuple[Tensor, ...] | list[Tensor] | dict[str, Tensor])


def fresh(value: tree.Tree, root: str = "result") -> tree.Tree:
    """A container of tensors, arrays and numbers, with each in a new box. Errors call it `root`."""
    handles, structure = result_handles(value, root)
    copies = boxes(handles)
    if not all(handle.shape for handle in handles):
        mark_scalars(copies, map(is_scalar, tree.leaves(value)))
    return tree.unflatten(structure, copies)


def placeholder(like: HasSpec) -> Tensor:
    """A tensor that has a spec but no value. Without axes it is a scalar, as a row would be."""
    return mark_scalars([Tensor(Token(like))], [True])[0]


def as_predicate(value: TensorLike | None, name: str) -> Tensor:
    """The truth of one element, as a boolean scalar."""
    if value is None:
        raise DTypeError(f"{name} should be true or false, but is None")
    tensor = as_tensor(value)
    if differ(tensor.size, 1):
        raise ShapeError(
            f"{name} should be one truth value, but has shape {tensor.shape}; reduce it with "
            "un.any or un.all, or choose element by element with un.where"
        )
    return apply(
        "Cast", apply("Reshape", tensor, shape=()) if tensor.shape else tensor, dtype=bool_
    )


class NestedContext(GraphContext):
    """Records a subgraph, which is part of the computation around it and not one of its own."""

    #: Whether it records one call whose arguments are known, so that Python may see its values.
    knows_values = False


def stages_control_flow() -> bool:
    """Whether branches and loops become ops, even where Python could run them."""
    frame = current_frame()
    return frame.tracing and not (isinstance(frame.base, NestedContext) and frame.base.knows_values)


def known_truth(predicate: Tensor) -> bool | None:
    """The predicate's value, or None if it is traced or differs between the lanes of a `vmap`."""
    handle = predicate.handle
    if stages_control_flow() and not isinstance(handle, ArrayHandle):
        return None
    try:
        return bool(handle.numpy())
    except TracingError:
        return None


class Body:
    """A callback, traced for arguments like these containers of tensors."""

    def __init__(
        self, function: Callable[..., tree.Tree], args: Sequence[tree.Tree], context: NestedContext
    ) -> None:
        leaves, structure = tree.flatten(tuple(args))
        around = subgraph_contexts(current_frame())

        @keeping_errstate
        def flat(*tensors: Tensor) -> tree.Tree:
            # New boxes, so that a write to an argument counts for nothing outside.
            copies = mark_scalars(boxes([x.handle for x in tensors]), map(is_scalar, leaves))
            self._logs = list(map(watch_writes, copies))
            with entering(around):
                return function(*tree.unflatten(structure, copies))

        self.trace = trace(flat, [x._handle for x in leaves], context.name, context)
        graph, count = self.trace.graph, self.trace.result_count
        self.arguments, self.results = graph.parameters[: len(leaves)], graph.outputs[:count]
        #: The outer tensors that it reads, and those of them that it writes, by id.
        self.captured = {id(box): box for box in self.trace.captured}
        written = [self.trace.captured[place - len(leaves)] for place in self.trace.written]
        self.written = {id(box): box for box in written}
        self.changes = {
            id(box): self.trace.changes[x]
            for box, x in zip(written, self.trace.written, strict=True)
        }
        self._before = dict(zip(self.captured, graph.parameters[len(leaves) :], strict=True))
        self._after = dict(zip(self.written, graph.outputs[count:], strict=True))

    @property
    def result(self) -> tree.Tree:
        """What it gives, with a placeholder for each tensor."""
        return self.shaped([placeholder(value.spec) for value in self.results])

    def shaped(self, tensors: Iterable[Tensor]) -> tree.Tree:
        """The first of these new tensors, in the containers of its result."""
        results = list(itertools.islice(tensors, len(self.results)))
        mark_scalars(results, self.trace.scalar_results)
        self.trace.mark_permuted(results)
        return tree.unflatten(self.trace.structure, results)

    def reads(self, box: Tensor) -> bool:
        """Whether the value that an outer tensor has at the start matters."""
        places = enumerate(self.trace.captured, len(self.arguments))
        return any(x is box and position in self.trace.read for position, x in places)

    def writes_to_argument(self, position: int) -> bool:
        """Whether it changes a leaf of its arguments in place."""
        return self._logs[position].latest > 0

    def before(self, outer: Iterable[Tensor]) -> list[Value]:
        """The parameter for each of these outer tensors, whether or not it reads them."""
        return [self._before.setdefault(id(box), Value(spec_of(box._handle))) for box in outer]

    def after(self, outer: Iterable[Tensor]) -> list[Value]:
        """The last value of each of these outer tensors, whether or not it writes them."""
        return [self._after.get(id(box)) or self.before([box])[0] for box in outer]

    def graph(self, parameters: Sequence[Value], outputs: Sequence[Value]) -> Graph:
        """Its nodes, as a function between these values."""
        return Graph(self.trace.graph.name, parameters, self.trace.graph.nodes, outputs)


def captured_operands(outer: Iterable[Tensor], *bodies: Body) -> list[Tensor]:
    """Captured tensors, for an op. Tracing has already warned of each stale view that is read.

    A view that may be written catches up first, as it counts as current even if no body runs.
    """

    def operand(box: Tensor) -> Tensor:
        if box._view is None or box._view.is_alias:
            return box
        if any(id(box) in body.written for body in bodies):
            return box._taken_again()
        if any(body.reads(box) for body in bodies):
            return box._without_view()
        # Any value will do. With its own, or its root's, a trace around this would seem to read it.
        return zeros(box.shape, dtype=box.dtype)

    return list(map(operand, outer))


def write_back(outer: Iterable[Tensor], values: Sequence[Tensor], *bodies: Body) -> None:
    """Give outer tensors the values that one of these subgraphs left in them."""
    for box, value in zip(outer, values, strict=True):
        changes = [body.changes[id(box)] for body in bodies if id(box) in body.changes]
        box._store(value, one_of(changes, box._handle))


def check_views_for_next_step(body: Body) -> None:
    """After a loop, warn if a step leaves a view stale that the next one reads."""
    for position, box in enumerate(body.trace.captured, len(body.arguments)):
        if box._view is not None:
            body.trace.warn_if_stale(position, box)
