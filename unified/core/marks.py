"""Marks: facts about a few values, which follow them from the operands of ops to the outputs.

Hardly any value has one, so they lie in a table beside the handles, and ops look at them only
while that is not empty.
"""

import weakref
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextvars import ContextVar
from typing import NamedTuple, Self, TypeVar, cast

from unified.core.context import AbstractOperation
from unified.core.handles import Handle
from unified.core.interrupts import Block, setting
from unified.core.opdef import Attrs


class Use(NamedTuple):
    """One run of an op."""

    op_type: str
    attrs: Attrs
    operands: Sequence[Handle]
    outputs: Sequence[Handle]


class Mark(ABC):
    """A fact about a value. A handle has at most one of each class."""

    __slots__ = ()

    @classmethod
    @abstractmethod
    def follow(cls, use: Use, marks: Sequence[Self | None]) -> Sequence[Self | None]:
        """From the mark of each operand, that of each output. It may stop short."""


M = TypeVar("M", bound=Mark)

#: By the id of a handle: a reference whose callback removes the entry, and its marks.
MARKED: dict[int, tuple["weakref.ref[Handle]", dict[type[Mark], Mark]]] = {}
#: Whether the ops that run now are steps of the library's own, such as those of a derivative.
is_internal: ContextVar[bool] = ContextVar("is_internal", default=False)


def put_mark(handle: Handle, mark: Mark) -> None:
    """Mark a handle for as long as it lives."""
    key, forget = id(handle), MARKED.pop
    if key not in MARKED:
        try:
            MARKED[key] = weakref.ref(handle, lambda _: forget(key, None)), {}
        except TypeError:  # A user's class of handles may allow no weak references.
            return
    MARKED[key][1][type(mark)] = mark


def mark_of(handle: Handle, kind: type[M]) -> M | None:
    """A handle's mark of this class, if it has one."""
    entry = MARKED.get(id(handle))
    return None if entry is None else cast("M | None", entry[1].get(kind))


def copy_marks(source: Handle, target: Handle) -> Handle:
    """`target`, which stands for the same value as `source`, with the marks of that."""
    if entry := MARKED.get(id(source)):
        for mark in [*entry[1].values()]:
            put_mark(target, mark)
    return target


def internally() -> Block:
    """Count the ops of the block as steps of the library's own."""
    return setting(is_internal, True)


def execute_marked(
    operation: AbstractOperation, op_type: str, attrs: Attrs, handles: Sequence[Handle]
) -> tuple[Handle, ...]:
    """Run an operation, and pass the marks of its operands on."""
    was_internal = is_internal.get()
    try:  # Quicker than `internally`, and as sure: the `finally` is one call of C.
        is_internal.set(True)  # A context may run further ops for this one.
        outputs = operation.execute(*handles)
    finally:
        is_internal.set(was_internal)
    for kind in {kind for x in handles if id(x) in MARKED for kind in MARKED[id(x)][1]}:
        use, marks = Use(op_type, attrs, handles, outputs), [mark_of(x, kind) for x in handles]
        for output, mark in zip(outputs, kind.follow(use, marks), strict=False):
            if mark is not None:
                put_mark(output, mark)
    return outputs
