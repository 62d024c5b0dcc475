"""What a traced method keeps for each object, for as long as that object lives.

Guards refer to an object's attributes. If those lead back to the object, then whatever holds the
guards keeps it alive, so such an object has to hold them itself.
"""

import gc
import types
import weakref
from collections.abc import Callable
from typing import Any

from unified.core import tree
from unified.core.process.caches import Cache
from unified.state.survey import TRACES_ATTRIBUTE

#: Of the objects whose end cannot be seen, this many keep their traces, and are kept alive.
MOST_KEPT_ALIVE = 64
_MOST_OBJECTS_SEARCHED = 10_000


class State(dict[str, Any]):
    """The attributes of a method's `Function` for one object."""


class _Held(dict[int, State]):
    """The states that an object holds itself. Copies and pickles of the object get none."""

    def __reduce__(self) -> Any:
        return type(None), ()


def _parts(value: object) -> list[Any]:
    if isinstance(value, types.FunctionType):
        return [value.__closure__, value.__defaults__]
    return [] if isinstance(value, type | types.ModuleType) else gc.get_referents(value)


def _leads_back(instance: object) -> bool:
    found, seen = [instance], {id(instance)}
    for value in found:
        for part in _parts(value):
            if part is instance:
                return True
            if gc.is_tracked(part) and id(part) not in seen and len(seen) < _MOST_OBJECTS_SEARCHED:
                seen.add(id(part))
                found.append(part)
    return False


class States:
    """One method's state for each object."""

    def __init__(self) -> None:
        #: By identity: what gives the state, and the reference that reports the object's end.
        self._watched: dict[int, tuple[Callable[[], State | None], object]] = {}
        self._kept_alive: Cache[tuple[State, object]] = Cache(MOST_KEPT_ALIVE)

    def get(self, instance: object) -> State | None:
        """The state that was put for this object."""
        if watched := self._watched.get(id(instance)):
            return watched[0]()
        kept = self._kept_alive.get(id(instance))
        return kept[0] if kept else None

    def put(self, instance: object, state: State) -> State:
        """Store and return `state`."""
        identity, watched = id(instance), self._watched
        try:
            watch = weakref.ref(instance, lambda _: watched.pop(identity, None))
        except TypeError:
            return self._kept_alive.put(identity, (state, instance))[0]
        watched[identity] = lambda: state, watch
        return state

    def avoid_keeping_alive(self, instance: object) -> None:
        """After a trace, see to it that the new guards do not keep the object alive for ever."""
        identity, state = id(instance), self.get(instance)
        if state is None or identity not in self._watched or not _leads_back(instance):
            return
        own = getattr(instance, "__dict__", None)
        # In a dataclass, a new attribute would be a new leaf.
        if isinstance(own, dict) and not tree.is_container(type(instance)):
            if not isinstance(own.get(TRACES_ATTRIBUTE), _Held):
                own[TRACES_ATTRIBUTE] = _Held()
            own[TRACES_ATTRIBUTE][id(state)] = state
            self._watched[identity] = weakref.ref(state), self._watched[identity][1]
        else:
            self._kept_alive.put(identity, (state, instance))
            self._watched.pop(identity, None)
