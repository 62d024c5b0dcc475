"""The places that a traced branch or loop may change: variables, attributes and containers."""

import collections
from collections.abc import Callable
from types import CellType
from typing import Any, TypeAlias

from attrs import frozen

from unified.core.tensor import Tensor
from unified.core.tree import Exact
from unified.state.places import MISSING, Binding, Container, Slot

#: Any object of the user's program.
Value: TypeAlias = Any


class _Unbound:
    def __repr__(self) -> str:
        return "no value"


#: What a variable of converted code holds until it is bound.
UNBOUND = _Unbound()


@frozen(eq=False)
class MaybeBound:
    """What a variable holds if a traced branch or loop may have bound it."""

    value: Value
    is_bound: Tensor


@frozen(eq=False)
class Undefined:
    """What a variable holds if no one value can stand for it. Only reading it is an error."""

    reason: str


def cells_in(function: Callable[..., object]) -> dict[str, CellType]:
    """The free variables of a function."""
    return dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))


class Variable(Binding):
    """A local or nonlocal variable. Each read goes through a hook, so it may be `MaybeBound`."""

    __slots__ = ()

    def __init__(self, name: str, cell: CellType) -> None:
        super().__init__(cell, "cell_contents", "the result" if name == "__result" else name)
        self.expected = self.get()

    def get(self) -> object:
        """What it holds now."""
        return UNBOUND if (value := self.read()) is MISSING else value


class Contents(Slot):
    """All that a container holds, as a tuple. For a dict, that begins with its keys."""

    __slots__ = ("container",)

    def __init__(self, container: Container) -> None:
        super().__init__(container, Contents, f"what a {type(container).__name__} holds")
        self.container = container
        self.expected = self.get()

    def get(self) -> tuple[object, ...]:
        """What it holds now."""
        if isinstance(self.container, dict):
            return Exact(tuple(self.container)), *self.container.values()
        if isinstance(self.container, set):
            return (frozenset(self.container),)
        return tuple(self.container)

    def set(self, value: tuple[Any, ...]) -> None:
        """Make it hold this."""
        self.container.clear()
        if isinstance(self.container, dict):
            for key, item in zip(value[0].value, value[1:], strict=True):
                self.container[key] = item
        elif isinstance(self.container, set):
            self.container.update(value[0])
        else:
            self.container.extend(value)

    def holds(self) -> bool:
        """Whether it holds the same objects."""
        now, then = self.get(), self.expected
        # A dict's keys and a set's members come first, as one value that is compared by equality.
        start = 0 if isinstance(self.container, list | collections.deque) else 1
        pairs = zip(now[start:], then[start:], strict=False)
        is_alike = len(now) == len(then) and now[:start] == then[:start]
        return is_alike and all(one is other for one, other in pairs)
