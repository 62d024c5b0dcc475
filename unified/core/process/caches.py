"""Bounded caches that can all be emptied at once."""

import weakref
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

from unified.core.process.locks import new_lock

T = TypeVar("T")


class Cache(Generic[T]):
    """Keeps the `capacity` newest entries. Read it through `get`, which needs no lock."""

    def __init__(self, capacity: int, kind: str | None = None) -> None:
        self._capacity, self._kind = capacity, kind
        self._entries: dict[Hashable, T] = {}
        self.get = self._entries.get
        with _lock:
            _caches.add(self)

    def put(self, key: Hashable, value: T) -> T:
        """Store and return `value`."""
        with _lock:
            self._entries.pop(key, None)
            self._entries[key] = value
            while len(self._entries) > self._capacity:
                del self._entries[next(iter(self._entries))]
        return value

    def trim(self, is_too_much: Callable[[list[T]], bool]) -> None:
        """Drop the oldest entries while it holds too much."""
        with _lock:
            while self._entries and is_too_much(self.values()):
                del self._entries[next(iter(self._entries))]

    def values(self) -> list[T]:
        """What it holds now, from the oldest."""
        return list(self._entries.values())


_lock = new_lock()
_caches: "weakref.WeakSet[Cache[Any]]" = weakref.WeakSet()


def entries_of(kind: str) -> int:
    """How many entries the caches of this kind hold."""
    with _lock:
        return sum(len(cache._entries) for cache in list(_caches) if cache._kind == kind)


def clear_caches() -> None:
    """Forget every trace, and release the code compiled for it."""
    with _lock:
        for cache in list(_caches):
            cache._entries.clear()


class cached_property(Generic[T]):  # noqa: N801
    """As in `functools`, without the lock that, before Python 3.12, a fork can leave held."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: object, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        value: T = vars(instance).setdefault(self._compute.__name__, self._compute(instance))
        return value
