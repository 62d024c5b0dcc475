"""What some code has changed in Python's state, from a survey before it ran and one after."""

from collections.abc import Callable, Container, Hashable, Iterable
from contextvars import ContextVar

from unified.core import tree
from unified.core.context import current_frame
from unified.core.errors import ArgumentError
from unified.core.handles import ArrayHandle
from unified.core.interrupts import Block, setting
from unified.core.tensor import Tensor
from unified.graph.context import GraphHandle
from unified.state.names import Names
from unified.state.places import Binding, Members, Place, RandomState, Slot, Unbound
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
    return any(scope.owns(x) and type(x._handle) is not ArrayHandle for x in tensors_in(value))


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
        self.before.judge(names)
        places = self.before.places
        changed = [x for x in places.values() if not (isinstance(x, Unbound) or x.holds())]
        changed += [
            place.as_missing()
            for key, place in self.after.places.items()
            if isinstance(place, Binding) and key not in places and self._is_new(place)
        ]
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
        if place.consulted or (names := _enclosing.get()) is None:
            return place.consulted or (place.tallied and isinstance(place, Binding))
        survey = self.after if place.key in self.after.places else self.before
        return survey.routes.is_consulted(survey.places[place.key], names)

    def guards(self, changed: Iterable[Place]) -> list[Place]:
        """What has to stay as it is now, for the function to do the same again."""
        keys = {place.key for place in changed}
        return [
            place
            for key, place in self.after.places.items()
            if place.consulted and key not in keys and not isinstance(place, RandomState)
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

    slots = [place for place in changed if isinstance(place, Slot) and counts(place)]
    return [slot for slot in slots if is_computed(slot.get()) and not is_leaked(slot.get())]
