"""The room for each size of a graph, and the conditions under which that serves a call.

All is decided from one example, whose sizes are known to fit the graph. Sizes that are equal there
share their room, so other sizes fit just as well if the same ones are equal.
"""

import math
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from attrs import frozen

from unified.core import dims
from unified.core.dims import Dim, Size
from unified.core.spec import Shape

#: The length of the parameter that holds the integers which depend on the sizes.
MOST_INTEGERS = 64
#: An axis of 0 or 1 is unlike any other: it is empty, or it broadcasts.
LEAST_PADDED_SIZE = 2


class CannotPadError(Exception):
    """The graph has to be compiled for each size on its own."""


@frozen(eq=False)
class Padded:
    """An axis whose true size varies from call to call."""

    size: Dim
    room: int


Extent: TypeAlias = int | Padded


def rooms(extents: Sequence[Extent]) -> tuple[int, ...]:
    """The shape of the array that holds a value with these axes."""
    return tuple([x.room if isinstance(x, Padded) else x for x in extents])


def size_of(extent: Extent) -> Size:
    """The true size of an axis."""
    return extent.size if isinstance(extent, Padded) else extent


def padded_axes(extents: Sequence[Extent]) -> list[int]:
    """The axes that have padding."""
    return [axis for axis, extent in enumerate(extents) if isinstance(extent, Padded)]


def _at(size: Size, bindings: Mapping[str, int]) -> int:
    return int(size.evaluate(bindings)) if isinstance(size, Dim) else size


class Extents:
    """What has been decided about the sizes of one graph."""

    def __init__(self, example: Mapping[str, int], room: Mapping[str, int]) -> None:
        self._example, self._room = example, room
        self._by_text: dict[str, Extent] = {}
        self._by_example: dict[int, Padded] = {}
        #: Sizes, each with the least and the most that it may be.
        self._conditions: dict[str, tuple[Dim, float, float]] = {}
        self._integers: dict[str, Dim] = {}
        for name in room:
            self.of(dims.symbol(name))

    def in_example(self, size: Size) -> int:
        """The value of a size in the example."""
        return _at(size, self._example)

    def require(self, size: Size, least: float, most: float = math.inf) -> None:
        """Serve only the calls in which a size is in this range."""
        if not least <= self.in_example(size) <= most:
            raise CannotPadError
        low, high = dims.bounds(size)
        if isinstance(size, Dim) and (low < least or high > most):
            _, low, high = self._conditions.get(str(size), (size, least, most))
            self._conditions[str(size)] = size, max(low, least), min(high, most)

    def of(self, size: Size) -> Extent:
        """The axis that holds this size."""
        if not isinstance(size, Dim):
            return size
        if str(size) not in self._by_text:
            self._by_text[str(size)] = self._new(size)
        return self._by_text[str(size)]

    def of_shape(self, shape: Shape) -> list[Extent]:
        """`of`, for each size."""
        return list(map(self.of, shape))

    def _new(self, size: Dim) -> Extent:
        value, room = _at(size, self._example), _at(size, self._room)
        if value == room:  # As for the length of `x[:3]`.
            self.require(size, value, value)
            return value
        padded = self._by_example.setdefault(value, Padded(size, room))
        if padded.size is size:
            self.require(size, LEAST_PADDED_SIZE, room)
        else:
            self.require(size - padded.size, 0, 0)
        return padded

    def position_of(self, integer: Dim) -> int:
        """Where the graph's last parameter has this integer."""
        self._integers.setdefault(str(integer), integer)
        if len(self._integers) > MOST_INTEGERS:
            raise CannotPadError
        return [*self._integers].index(str(integer))

    def integers(self, bindings: Mapping[str, int]) -> list[int] | None:
        """The start of that parameter for these sizes, or None if they are not served."""
        for size, least, most in self._conditions.values():
            if not least <= _at(size, bindings) <= most:
                return None
        return [_at(integer, bindings) for integer in self._integers.values()]
