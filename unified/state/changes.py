"""What some code has changed in Python's state, from a survey before it ran and one after."""

from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Sequence
from contextvars import ContextVar

import numpy as np

from unified.core import tree
from unified.core.context import current_frame
from unified.core.errors import ArgumentError
from unified.core.handles import ArrayHandle
from unified.core.interrupts import Block, setting
from unified.core.tensor import Tensor
from unified.graph.context import GraphHandle
from unified.state.counters import Counter
from unified.state.names import Names
from unified.state.objects import instance_dict
from unified.state.places import (
    MISSING,
    SCALARS,
    Binding,
    Elements,
    Members,
    Place,
    RandomState,
    Slot,
    Unbound,
)
from unified.state.survey import Survey

#: What the traced function around this code does with names, if there is one.
_enclosing: ContextVar[Names | None] = ContextVar("enclosing", default=None)


def tensors_in(value: object) -> list[Tensor]:
    """The tensors among the leaves of any value."""
    try:
        return [leaf for leaf in tree.leaves(value) if isinstance(leaf, Tensor)]
    except ArgumentError:
        return []  # It contains itself, so it is no container of parameters.


def is_computed(value: object) -> bool:
    """Whether it holds a tensor that the current trace has computed."""
    scope = current_frame().scope
    return any(scope.owns(x) and not isinstance(x._handle, ArrayHandle) for x in tensors_in(value))


def _is_traced(value: object) -> bool:
    return any(isinstance(x._handle, GraphHandle) for x in tensors_in(value))


def is_leaked(value: object) -> bool:
    """Whether it holds a tensor that cannot be used here, as its trace or `vmap` has ended."""
    return any(x._handle._has_ended for x in tensors_in(value))


class Watch:
    """Python's state before a function runs, to compare with afterwards, or to go back to."""

    def __init__(
        self,
        function: Callable[..., object],
        roots: Iterable[tuple[str, object]] = (),
        ignored: Container[Hashable] = (),
    ) -> None:
        self._arguments = function, list(roots), ignored
        self.before = self.after = Survey(*self._arguments)

    def enclosing(self) -> Block:
        """In the block, branches and loops know that this function goes on after them."""
        return setting(_enclosing, self.before.names | (_enclosing.get() or Names()))

    def changes(self) -> list[Place]:
        """The places that hold something else now. Each still expects what it held before."""
        self.after = Survey(*self._arguments)
        names = self.after.names | self.before.names
        self.before.mark_uses(names)
        places = self.before.places
        changed = [x for x in places.values() if not (isinstance(x, Unbound) or x.holds())]
        changed += [
            place.expecting(MISSING)
            for key, place in self.after.places.items()
            if isinstance(place, Binding) and key not in places and self._is_new(place)
        ]
        for place in changed:
            if isinstance(place, Elements) and place.tallied and not place.consulted:
                place.consulted = not place.has_only_counted()  # `a += dt` is no count of calls.
        # Where items shift, they change as one.
        shifted = {x.key[0] for x in changed if isinstance(x, Members) and not x.has_named_items}
        return [x for x in changed if isinstance(x, Members) or x.key[0] not in shifted]

    def take_back_traced(self) -> None:
        """After an interrupted trace, restore the places that were left with its tensors."""
        slots = [place for place in self.changes() if isinstance(place, Slot)]
        restore(x for x in slots if _is_traced(x.get()) or is_leaked(x.get()))

    def _is_new(self, place: Binding) -> bool:
        """Whether a place that the first survey lacks has been added, and not merely found."""
        owner, name = place.key
        if (owner, Members) in self.before.places:
            return True
        unbound = self.before.places.get((owner, Unbound))
        return isinstance(unbound, Unbound) and unbound.lacked(name)

    def is_read_later(self, place: Place) -> bool:
        """Whether a result may depend on a changed place: in the function, or in what follows."""
        if place.tallied and Counter.at(place).is_read:
            return True
        if place.consulted or (names := _enclosing.get()) is None:
            return place.consulted or (place.tallied and isinstance(place, Binding))
        survey = self.after if place.key in self.after.places else self.before
        return survey.routes.is_consulted(survey.places[place.key], names)

    def is_assigned(self, place: Place) -> bool:
        """Whether the function may set a place, as in `x = 0` or `a[i] = 0`."""
        survey = self.after if place.key in self.after.places else self.before
        return survey.routes.is_assigned(place, survey.names)

    def share_counters(self, changed: Sequence[Place]) -> None:
        """Tell other traced functions which numbers this one reads, and learn which they read."""
        for place in self.after.places.values():
            if place.consulted and _may_hold_a_count(place):
                place.counter = counter = Counter.at(place)
                counter.note_read(place.path)
        for place in _unread(changed):
            place.consulted = place.tallied and Counter.at(place).is_read

    def assignments(self, changed: Sequence[Place]) -> list[Binding]:
        """The places that the function sets to a constant. Restoring them does that again."""
        return [x for x in _assigned(changed) if self._is_constant(x.expected)]

    def guards(self, changed: Sequence[Place]) -> list[Place]:
        """What has to stay as it is now, for the function to do the same again."""
        # To set elements again does nothing, as long as they are as this trace has left them.
        keys = {x.key for x in changed if x.tallied or not isinstance(x, Elements)}
        guards = [
            place
            for key, place in self.after.places.items()
            if key not in keys
            and not isinstance(place, RandomState)
            and (place.consulted or self._may_hide_assignment(place))
        ]
        for place in _assigned(changed):
            if not self._is_constant(place.expected):
                # Only Python can make another such object, which it must once this one is used.
                guards += [place, *self._places_in(place.expected)]
        for guard in guards:
            if isinstance(guard, Members):
                guard.expected = None  # A guard restores nothing, so need not keep the items alive.
        return guards + [Counter.at(x) for x in _unread(changed) if x.tallied]

    def _is_constant(self, value: object) -> bool:
        """Whether each call may be given this very object: it cannot change, or it is not new."""
        if isinstance(value, tuple | frozenset):
            return all(map(self._is_constant, value))
        is_plain = value is MISSING or isinstance(value, (*SCALARS, np.dtype, type))
        return is_plain or id(value) in self.before.reached or self.before.holders[id(value)] > 0

    def _may_hide_assignment(self, place: Place) -> bool:
        """Whether the function may have given a place the value that it had, leaving no sign."""
        if isinstance(place, Elements):
            return place.tallied or self.is_assigned(place)
        if not isinstance(place, Binding):
            return False
        value = place.expected
        return self.is_assigned(place) and (
            isinstance(value, (*SCALARS, tuple)) or self.after.holders[id(value)] > 1
        )

    def _places_in(self, value: object) -> Iterator[Place]:
        """The places that have the contents of an object that the function has made."""
        owners = {id(value), id(instance_dict(value))}
        for place in self.after.places.values():
            if place.key[0] in owners and place.key not in self.before.places:
                yield place
                if isinstance(place, Binding) and self.after.holders[id(place.expected)] == 1:
                    yield from self._places_in(place.expected)


def _may_hold_a_count(place: Place) -> bool:
    if isinstance(place, Binding):
        return isinstance(place.expected, int | float | np.number)
    return isinstance(place, Elements)


def _unread(changed: Iterable[Place]) -> list[Binding | Elements]:
    return [x for x in changed if isinstance(x, Binding | Elements) and not x.consulted]


def _assigned(changed: Iterable[Place]) -> list[Binding]:
    """The places that were given a value that no trace computes, each expecting that."""
    return [
        place.expecting(value)
        for place in _unread(changed)
        if isinstance(place, Binding)
        and not (place.tallied or _is_traced(value := place.get()) or is_leaked(value))
    ]


def restore(changed: Iterable[Place]) -> None:
    """Undo these changes, as far as what they replaced has been kept."""
    for place in sorted(changed, key=lambda x: isinstance(x, Members)):
        place.restore()


def computed_slots(changed: Iterable[Place]) -> list[Slot]:
    """The changed places that now hold a result of the current trace, but for logs."""

    def counts(place: Slot) -> bool:
        if isinstance(place, Members):
            return place.consulted and not place.has_named_items
        return True

    def is_result(slot: Slot) -> bool:
        if is_computed(value := slot.get()) or is_accumulated(slot):
            return True
        # A constant tensor can be written to, so a function that only makes it needs one per call.
        return not slot.consulted and any(map(current_frame().scope.owns, tensors_in(value)))

    slots = [place for place in changed if isinstance(place, Slot) and counts(place)]
    return [slot for slot in slots if is_result(slot) and not is_leaked(slot.get())]


def is_accumulated(place: Place) -> bool:
    """Whether the code only updates a float, as in `t += dt`. That is no count of calls."""
    if not isinstance(place, Binding) or place.consulted:
        return False
    return place.tallied and isinstance(place.get(), float | np.floating)
