"""Counters that one traced function advances, and that another turns out to read.

A count that feeds no result is kept only while tracing. But a function cannot tell by itself that
it feeds none, so the functions that count in a place, and those that read it, meet here.
"""

import weakref
from collections.abc import Hashable

from unified.core.warnings import SideEffectWarning, warn
from unified.state.places import Elements, Place

#: By the key of the place. Each lasts as long as some trace that counts in it or reads it.
_counters: "weakref.WeakValueDictionary[Hashable, Counter]" = weakref.WeakValueDictionary()


class Counter(Place):
    """The guard of a trace that leaves out a count: no traced function reads that."""

    __slots__ = ("__weakref__", "_is_behind", "_owner", "is_read")

    verb = "read by another function"

    def __init__(self, owner: object, path: str) -> None:
        super().__init__(owner, Counter, path)
        self._owner = owner  # While it lives, its key is not used again.
        self.is_read = self._is_behind = False

    @staticmethod
    def at(place: Place) -> "Counter":
        """The one that all traces share for this place."""
        if isinstance(place, Elements):
            return _counters.setdefault(id(place.owner), Counter(place.owner, place.path))
        return _counters.setdefault(place.key, Counter(place, place.path))

    def holds(self) -> bool:
        """Whether a call may leave out the count. Only a call that is about to do so asks."""
        self._is_behind = not self.is_read
        return self._is_behind

    def note_read(self, path: str) -> None:
        """From now on the count is kept. Warn if it has missed some calls already."""
        is_behind, self.is_read, self._is_behind = self._is_behind, True, False
        if is_behind:
            warn(
                f"this reads {path}, which a traced function has so far advanced only while it was "
                "traced, and not on each call. Keep the count in a un.Variable",
                SideEffectWarning,
            )
