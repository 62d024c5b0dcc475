"""`Push` and `Pop`, which keep values for as many steps as a loop turns out to take.

Each stack is pushed in one place and popped in one. Only compiled graphs hold these ops, so they
are not registered: they are never differentiated, mapped or saved.
"""

import threading
from collections.abc import Sequence

from attrs import field, mutable

from unified.core.handles import Array
from unified.core.opdef import OpDef
from unified.core.spec import TensorSpec


class _Records(threading.local):
    def __init__(self) -> None:
        self.items: list[Sequence[Array]] = []


@mutable(eq=False, repr=False)
class Stack:
    """Names a stack."""

    #: The values in one record.
    specs: list[TensorSpec] = field(factory=list)
    #: What the NumPy executor has pushed, on this thread.
    records: _Records = field(factory=_Records)

    def __repr__(self) -> str:
        return f"<stack of {', '.join(map(str, self.specs))}>"


def _push(*values: Array, stack: Stack) -> Sequence[Array]:
    stack.records.items.append(values)
    return ()


def _pop(stack: Stack) -> Sequence[Array]:
    return stack.records.items.pop()


PUSH = OpDef(
    "stack.Push", _push, lambda *_, stack: (), arity=None, several_outputs=True, stateful=True
)
POP = OpDef(
    "stack.Pop", _pop, lambda stack: stack.specs, arity=0, several_outputs=True, stateful=True
)
