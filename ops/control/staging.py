"""Tracing a callback into a graph that reads nothing but its parameters."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from unified.core import tree
from unified.core.context import current_frame
from unified.core.dims import differ
from unified.core.dtypes import bool_
from unified.core.errors import DTypeError, ShapeError, TracingError
from unified.core.handles import ArrayHandle, Token
from unified.core.spec import HasSpec, spec_of
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply, as_tensor, boxes
from unified.core.wrapping import entering, subgraph_contexts
from unified.graph.capture import result_handles, trace
from unified.graph.context import GraphContext
from unified.graph.ir import Graph, Value

#: Tensors, alone or in a plain container. Control flow gives these back with the same type, while
#: Python scalars and NumPy arrays come back as tensors.
Tensors = TypeVar("Tensors", bound=Tensor | tuple[Tensor, ...] | list[Tensor] | dict[str, Tensor])


def fresh(value: tree.Tree, root: str = "result") -> tree.Tree:
    """A container of tensors, arrays and numbers, with each in a new box. Errors call it `root`."""
    handles, structure = result_handles(value, root)
    return tree.unflatten(structure, boxes(handles))


def placeholder(like: HasSpec) -> Tensor:
    """A tensor that has a spec but no value."""
    return Tensor(Token(like))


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

        def flat(*tensors: Tensor) -> tree.Tree:
            # New boxes, so that a write to an argument counts for nothing outside.
            arguments = tree.unflatten(structure, boxes([x.handle for x in tensors]))
            with entering(around):
                return function(*arguments)

        self.trace = trace(flat, [x._handle for x in leaves], context.name, context)
        graph, count = self.trace.graph, self.trace.result_count
        self.arguments, self.results = graph.parameters[: len(leaves)], graph.outputs[:count]
        #: The outer tensors that it reads, and those of them that it writes, by id.
        self.captured = {id(box): box for box in self.trace.captured}
        written = [self.trace.captured[place - len(leaves)] for place in self.trace.written]
        self.written = {id(box): box for box in written}
        self._before = dict(zip(self.captured, graph.parameters[len(leaves) :], strict=True))
        self._after = dict(zip(self.written, graph.outputs[count:], strict=True))

    @property
    def result(self) -> tree.Tree:
        """What it gives, with a placeholder for each tensor."""
        return self.shaped([placeholder(value.spec) for value in self.results])

    def shaped(self, tensors: Iterable[Tensor]) -> tree.Tree:
        """The first of these tensors, in the containers of its result."""
        return tree.unflatten(self.trace.structure, tensors)

    def before(self, outer: Iterable[Tensor]) -> list[Value]:
        """The parameter for each of these outer tensors, whether or not it reads them."""
        return [self._before.setdefault(id(box), Value(spec_of(box._handle))) for box in outer]

    def after(self, outer: Iterable[Tensor]) -> list[Value]:
        """The last value of each of these outer tensors, whether or not it writes them."""
        return [self._after.get(id(box)) or self.before([box])[0] for box in outer]

    def graph(self, parameters: Sequence[Value], outputs: Sequence[Value]) -> Graph:
        """Its nodes, as a function between these values."""
        return Graph(self.trace.graph.name, parameters, self.trace.graph.nodes, outputs)


def write_back(outer: Iterable[Tensor], values: Sequence[Tensor]) -> None:
    """Give outer tensors the values that a subgraph left in them."""
    for box, value in zip(outer, values, strict=True):
        box._store(value)
