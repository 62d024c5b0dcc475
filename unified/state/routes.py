"""Telling state that a result may depend on from a mere log or count, by how it is reached."""

import collections
from collections.abc import Hashable
from typing import NamedTuple

from unified.state.names import Key, Names
from unified.state.places import MISSING, SCALARS, Binding, Elements, Members, Place

# A container that lies inside more others than this is taken to be read.
_DEEPEST_LOG = 2
_UNNAMED = object()


class Route(NamedTuple):
    """One way to a value: by a name or a `Key`, in the owner of this id."""

    owner: int = 0
    name: Hashable = _UNNAMED


class Routes:
    """The ways to each value that a survey has reached."""

    def __init__(self) -> None:
        #: By the id of the value.
        self.to: dict[int, list[Route]] = collections.defaultdict(list)
        #: By the key of each binding, what the code would call it.
        self.names: dict[Hashable, Hashable] = {}
        #: The ids of the containers whose items are counted from either end.
        self.sequences: set[int] = set()
        #: What may be read without being named: all the attributes of these owners, and these ones.
        self.open_owners: set[int] = set()
        self.open_attributes: set[Hashable] = set()

    def is_tallied(self, place: Place, names: Names) -> bool:
        """Whether code that uses these names updates a place, as in `calls += 1`."""
        if isinstance(place, Elements) and self._is_among(place, names.tallied):
            return True
        is_named = self.names.get(place.key, _UNNAMED) in names.tallied
        return is_named or self._is_among(place, names.tallied_in)

    def is_assigned(self, place: Place, names: Names) -> bool:
        """Whether code that uses these names may set a place, as in `x = 0` or `a[i] = 0`."""
        if isinstance(place, Elements):
            return self._is_among(place, names.assigned_in)
        return self.names.get(place.key, _UNNAMED) in names.assigned

    def _is_among(self, place: Place, containers: frozenset[Hashable]) -> bool:
        """Whether the owner of a place goes by one of these names."""
        return any(route.name in containers for route in self.to[place.key[0]])

    def is_consulted(self, place: Place, names: Names) -> bool:
        """Whether the results of code that uses these names may depend on a place."""
        owner = place.key[0]
        is_tallied = self.is_tallied(place, names)
        if is_tallied and self.is_assigned(place, names):
            return True  # What is also reset, as the patience of early stopping is, is no mere log.
        if isinstance(place, Members | Elements):
            return self._is_read(owner, names, by_key=True)
        if not isinstance(place, Binding) or (name := self.names[place.key]) in names.consulted:
            return True
        if is_tallied and not (place.expected is MISSING or isinstance(place.expected, SCALARS)):
            return True  # `+=` may change it in place, so it matters which object is there.
        if isinstance(name, Key):
            return self._is_read(owner, names, by_key=owner in self.sequences)
        return (owner in self.open_owners or place.key in self.open_attributes) and not is_tallied

    def is_used(self, value: object, names: Names) -> bool:
        """Whether code that uses these names takes hold of a value, and not just of its owner."""
        return any(x.name is _UNNAMED or x.name in names.opened for x in self.to[id(value)])

    def _is_read(self, container: int, names: Names, *, by_key: bool, depth: int = 0) -> bool:
        """Whether any item of a container may be read. `by_key`, one constant key counts."""

        def is_read_through(owner: int, name: Hashable) -> bool:
            if name is _UNNAMED or name in names.opened or (by_key and name in names.indexed):
                return True
            if isinstance(name, Key):
                return self._is_read(owner, names, by_key=owner in self.sequences, depth=depth + 1)
            is_open = owner in self.open_owners and name not in names.attributes
            return is_open or (owner, name) in self.open_attributes

        return depth > _DEEPEST_LOG or any(is_read_through(*route) for route in self.to[container])
