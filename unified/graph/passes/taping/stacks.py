"""`Push` and `Pop`, which keep values for as many steps as a loop turns out to take.

Each stack is pushed in one place and popped in one. Only compiled graphs hold these ops, so they
are not registered: they are never differentiated, mapped or saved.
"""

import threading
from collections.abc import Sequence

import numpy as np
from attrs import evolve, field, mutable

from unified.core.handles import Array
from unified.core.opdef import OpDef
from unified.core.spec import TensorSpec


@mutable(eq=False, repr=False)
class Stack:
    """Names a stack."""

    #: The values in one record.
    specs: list[TensorSpec] = field(factory=list)

    def __repr__(self) -> str:
        return f"<stack of {', '.join(map(str, self.specs))}>"


class _Pushed(threading.local):
    def __init__(self) -> None:
        self.records: dict[Stack, list[Sequence[Array]]] = {}


#: What the NumPy executor has on its stacks, in this thread's current call.
pushed = _Pushed()


def _push(*values: Array, stack: Stack) -> Sequence[Array]:
    pushed.records.setdefault(stack, []).append(values)
    return ()


def _pop(stack: Stack) -> Sequence[Array]:
    return pushed.records[stack].pop()


PUSH = OpDef(
    "stack.Push", _push, lambda *_, stack: (), arity=None, several_outputs=True, stateful=True
)
POP = OpDef(
    "stack.Pop", _pop, lambda stack: stack.specs, arity=0, several_outputs=True, stateful=True
)


def _push_part(value: Array, mask: Array, stack: Stack) -> Sequence[Array]:
    selected = np.flatnonzero(np.broadcast_to(mask, value.shape))
    return _push(value.flat[: selected.max(initial=-1) + 1], stack=stack)


def _pop_part(stack: Stack) -> Sequence[Array]:
    (part,), (spec,) = _pop(stack), stack.specs
    value = np.zeros([*map(int, spec.shape)], spec.dtype)
    value.flat[: part.size] = part
    return (value,)


#: Pushes an array at least as far as a mask selects from it. After a pop, the rest is undefined.
PUSH_PART = evolve(PUSH, name="stack.PushPart", kernel=_push_part)
POP_PART = evolve(POP, name="stack.PopPart", kernel=_pop_part)
