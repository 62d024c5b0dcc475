"""Contexts that do their work by running ops under the context around them."""

from collections.abc import Iterable
from functools import partial
from typing import ClassVar, TypeVar

from unified.core.context import (
    AbstractOperation,
    Frame,
    NamedFunction,
    OpDefContext,
    current_frame,
    stack,
)
from unified.core.handles import Handle
from unified.core.interrupts import Block
from unified.core.opdef import Attrs, OpDef

T = TypeVar("T")


class WrappingContext(OpDefContext):
    """Runs each op under the context that was current when it was made. Subclasses add to that."""

    #: Whether it also holds inside the branches and loop bodies that are traced under it.
    #: Others see those ops later, when their rule for the branch or loop replays them.
    spans_subgraphs: ClassVar[bool] = False

    def __init__(self) -> None:
        super().__init__()
        self.outer = current_frame()
        self._enclosing = self.outer.context

    @property
    def _functions(self) -> dict[str, NamedFunction]:
        return self.outer.context._functions

    def _frame_over(self, outer: Frame) -> Frame:
        return self.outer.wrapped_by(self)

    def outer_operation(self, op: OpDef, attrs: Attrs) -> AbstractOperation:
        """The same op under the wrapped context."""
        return self.outer.context.create_operation(op.name, **attrs)

    def build_operation(self, op: OpDef, attrs: Attrs) -> AbstractOperation:
        """The op as it is."""
        return self.outer_operation(op, attrs)

    def in_subgraphs(self) -> type["WrappingContext"]:
        """If it `spans_subgraphs`, the context that stands for it inside one."""
        return type(self)


class InspectingContext(WrappingContext):
    """A context that has to see every op, such as a debugger.

    Under it, traced functions run op by op, nothing is checkpointed, and tapes note the user's
    lines. The innermost one also hears of the values that leave the computation.
    """

    spans_subgraphs = True
    #: Whether `un.function` hands its arguments to the Python function without converting them.
    calls_plain_python: ClassVar[bool] = False

    def ran_op_by_op(self) -> None:
        """Hear that a function which would have run compiled does not, because of this context."""

    def value_read(self, handle: Handle) -> None:
        """Hear that Python is about to look at this value."""

    def results_returned(self, results: object) -> None:
        """Hear that a traced function or a transform has given this container of tensors."""


def inspector(frame: Frame) -> InspectingContext | None:
    """The innermost inspecting context that sees the ops under this frame."""
    return frame.innermost(InspectingContext) if frame.wrappers else None


def note_results(results: T) -> T:
    """Tell the inspector of what a call gives, unless the caller is inside another transform."""
    frame, below = stack.get()
    if (listener := inspector(frame)) and inspector(below[0]) is not listener:
        listener.results_returned(results)
    return results


def subgraph_contexts(frame: Frame) -> tuple[type[WrappingContext], ...]:
    """The contexts to enter inside a subgraph that is traced from this frame, outermost first."""
    spanning = (x for x in frame.wrappers if isinstance(x, WrappingContext) and x.spans_subgraphs)
    return tuple(dict.fromkeys(context.in_subgraphs() for context in spanning))


def entering(kinds: Iterable[type[WrappingContext]]) -> Block:
    """Run the block under a new context of each kind."""

    def enter() -> None:
        for kind in kinds:
            kind().__enter__()

    return Block(enter, partial(stack.set, stack.get()))
