"""Passing Python's state through a graph: as more arguments, and as more results.

Which places some code rebinds is known only once it has run. So its first trace is given up, its
changes are undone, and it is traced again with those places among its arguments and results.
"""

from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar

from attrs import frozen

from unified.core import tree
from unified.core.interrupts import Block
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import is_scalar
from unified.state.copies import ArrayCopies
from unified.state.identity import flags_of, refresh_views, rejoined, up_to_date
from unified.state.places import MISSING, Binding, Slot

STATE = "outer state"


class StateFound(BaseException):
    """Ends a trace that has to be made again. No handler of the user's is meant to catch it."""

    def __init__(self, slots: Sequence[Slot]) -> None:
        super().__init__()
        # They forget what they held, which would otherwise look as if it had another name.
        self.slots = [x.expecting(MISSING) if isinstance(x, Binding) else x for x in slots]


def holding(slots: Sequence[Slot], values: Sequence[object]) -> Block:
    """Let these places hold these values in the block, and what they held before after it."""
    earlier = [slot.get() for slot in slots]
    return Block(lambda: put(slots, values), lambda: put(slots, earlier))


def put(slots: Sequence[Slot], values: Sequence[object]) -> None:
    """Let each place hold its value."""
    for slot, value in zip(slots, values, strict=True):
        slot.set(value)


@frozen
class Packed:
    """Any value, as a container whose leaves are its tensors. The rest is part of its structure."""

    tensors: Sequence[Tensor]
    #: The value's structure, and for each leaf the class of its tensor or else the leaf itself.
    layout: tuple[tree.Structure, tuple[object, ...]]
    #: For each array that may be the one that its place held before: whether it is.
    flags: dict[int, Tensor]

    @classmethod
    def of(cls, value: object, old_leaves: list[object]) -> "Packed":
        """The new value of a place, taken apart."""
        leaves, structure = tree.flatten(up_to_date(value))
        kinds = [
            (type(x), is_scalar(x)) if isinstance(x, Tensor) else tree.Identity(x) for x in leaves
        ]
        tensors = [x for x in leaves if isinstance(x, Tensor)]
        return cls(tensors, (structure, tuple(kinds)), flags_of(value, old_leaves))

    def unpack(self, old: object) -> object:
        """What replaces `old`. Its tensors must be new ones, which nobody else holds."""
        tensors, (structure, kinds) = iter(self.tensors), self.layout

        def leaf(kind: object) -> object:
            if isinstance(kind, tree.Identity):
                return kind.value
            assert isinstance(kind, tuple)
            tensor = next(tensors)
            tensor.__class__, tensor._is_array = kind[0], not kind[1]
            return tensor

        return rejoined(tree.unflatten(structure, map(leaf, kinds)), old, self.flags)


tree.register(
    Packed,
    lambda x: ((x.tensors, x.flags), x.layout),
    lambda layout, xs: Packed(xs[0], layout, xs[1]),
)


class WithState:
    """A function that takes the values of some places too, and gives those that it changes."""

    def __init__(self, function: Callable[..., object], slots: Sequence[Slot]) -> None:
        self.__wrapped__, self.slots = function, slots
        #: It takes the values under this name, which no parameter can have, and which differs
        #: from that of a `WithState` inside it.
        self.keyword: str = f"{function.keyword}'" if isinstance(function, WithState) else STATE

    def __call__(self, /, *args: object, **kwargs: object) -> tuple[object, dict[int, Packed]]:
        """The function's result, and the new value of each changed place by its position."""
        state = kwargs.pop(self.keyword)
        assert isinstance(state, list)
        before = list(map(tree.flatten, state))
        with holding(self.slots, state):
            result = self.__wrapped__(*args, **kwargs)
            after = [slot.get() for slot in self.slots]
        changed = (i for i, value in enumerate(after) if not tree.is_unchanged(value, before[i]))
        return result, {i: Packed.of(after[i], before[i][0]) for i in changed}


class HeldState:
    """What some places hold, to pass to one call of a `WithState`."""

    def __init__(self, slots: Sequence[Slot], user: str, *, copies_arrays: bool) -> None:
        self._slots, self._copies = slots, ArrayCopies(user)
        self.values = [
            self._copies.in_place_of(x.get(), x.path) if copies_arrays else x.get() for x in slots
        ]
        refresh_views(self.values)

    def update(self, changed: Mapping[int, Packed]) -> None:
        """Give the places what the call has left in them."""
        copies = self._copies
        for position, (slot, old) in enumerate(zip(self._slots, self.values, strict=True)):
            if position in changed:
                slot.set(copies.with_arrays(changed[position].unpack(old)))
            elif copies.is_written(old):
                slot.set(copies.with_arrays(old))
        copies.watch()


#: The function whose trace is under way, if places can be made arguments of that.
traced_function: ContextVar[object] = ContextVar("traced_function", default=None)


def is_traced_directly(function: object) -> bool:
    """Whether this very function is being traced, and may raise `StateFound`."""
    traced = traced_function.get()
    while isinstance(traced, WithState):
        traced = traced.__wrapped__
    return getattr(traced, "__func__", traced) is function
