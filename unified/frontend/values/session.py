"""The state of one converted call."""

import sys
import weakref
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from attrs import field, frozen, mutable

from unified.core.context import Frame, current_frame
from unified.core.errors import ConversionError
from unified.core.handles import Array
from unified.core.interrupts import contextmanager
from unified.core.tensor import Tensor
from unified.core.tree import Identity
from unified.frontend.values.slots import Value
from unified.state.places import CONTAINERS, Slot

if TYPE_CHECKING:
    Weak = weakref.WeakValueDictionary[int, Any]


@frozen(eq=False)
class Link:
    """Says that an array which came out of a graph may share its memory with another."""

    #: The one that came out, and the other.
    copy: "weakref.ref[Tensor]"
    other: "weakref.ref[Tensor]"
    #: Whether they are the very same array. None if they may overlap in any way.
    is_same: Tensor | None


@mutable(eq=False)
class Region:
    """A call of converted code, or one trace of a branch or of a loop's step."""

    kind: Literal["call", "branch", "loop"]
    #: Which branch or loop of the program it is.
    site: object = None
    frame: Frame = field(factory=current_frame)
    #: By id, the arrays and the other objects that were made in it.
    arrays: "Weak" = field(factory=weakref.WeakValueDictionary)
    objects: dict[int, object] = field(factory=dict)
    #: The older places that it changes, each with what it held before.
    slots: dict[Hashable, Slot] = field(factory=dict)
    #: The ids of the objects that those are in.
    changed: set[int] = field(factory=set)
    #: By the id of either array.
    links: dict[int, list[Link]] = field(factory=dict)
    #: By id, the containers that must not change, as they are copies or a table has copied them.
    sealed: dict[int, object] = field(factory=dict)
    #: By the id of such a copy, the containers that it may stand for.
    originals: dict[int, frozenset[Identity]] = field(factory=dict)
    #: By the function and its arguments: what functions with a cache have given in it.
    cached: dict[Hashable, object] = field(factory=dict)
    #: About how many steps the loops in it take, all told.
    steps: int = 0

    def is_new(self, value: object) -> bool:
        """Whether it was made in here."""
        return id(value) in self.objects or id(value) in self.arrays

    def is_sealed(self, value: object) -> bool:
        """Whether it is a copy, or a copy that is still in use may stand for it."""
        if id(value) in self.sealed:
            return True
        copies = (key for key, each in self.originals.items() if Identity(value) in each)
        return any(_references(self.sealed, key) > _ALONE + (key in self.objects) for key in copies)


@mutable(eq=False)
class Shadow:
    """A tensor that stands for a NumPy array which owns its memory."""

    array: "weakref.ref[Array]"
    root: Tensor
    #: The array's own, in bytes, when it got its shadow.
    strides: tuple[int, ...]
    #: Whether the tensor has been written. Until then NumPy has the same values.
    is_ahead: bool = False


class Retry(BaseException):
    """The step of a loop has to be traced again. No handler of the user's is meant to catch it."""

    def __init__(self, region: Region, growing: list[Value] | None = None) -> None:
        super().__init__()
        #: If that is because a list has to become a table, the list.
        self.region, self.growing = region, growing


@mutable(eq=False)
class Session:
    """What the outermost converted call, and those inside it, have to keep track of."""

    #: Outermost first.
    regions: Sequence[Region] = ()
    #: The top-level packages whose functions are the user's, even if they are installed.
    homes: set[str] = field(factory=set)
    #: By the id of the NumPy array, and by that of the tensor.
    shadows: dict[int, Shadow] = field(factory=dict)
    shadows_by_root: dict[int, Shadow] = field(factory=dict)
    #: By the id of the list.
    tables: dict[int, Any] = field(factory=dict)
    #: By id, the copies that may have missed a write to the array which they stand for.
    spoiled: "Weak" = field(factory=weakref.WeakValueDictionary)
    #: By id, the labels that are in use.
    labels: "Weak" = field(factory=weakref.WeakValueDictionary)
    #: The product of the counts of the short loops around this code.
    unrolled: int = 1
    #: The loops that have been warned of.
    warned: set[object] = field(factory=set)
    #: By id, each error that a `raise` has made, with the traced values that its message shows.
    raised: dict[int, tuple[Exception, list[Tensor]]] = field(factory=dict)
    #: While the message of an error or a print is made: the traced values that it shows.
    shown: list[Tensor] | None = None

    def since(self, value: object) -> Sequence[Region]:
        """The regions that began after an object was made, outermost first."""
        for depth in range(len(self.regions) - 1, 0, -1):
            if self.regions[depth].is_new(value):
                return self.regions[depth + 1 :]
        return self.regions[1:]

    def traced_since(self, value: object) -> list[Region]:
        """Of those, the branches and loops."""
        return [region for region in self.since(value) if region.kind != "call"]

    @property
    def is_in_graph(self) -> bool:
        """Whether this code runs once here, for a branch or loop that may run it any times."""
        return any(region.kind != "call" for region in self.regions)

    @contextmanager
    def inside(self, regions: Sequence[Region]) -> Iterator[None]:
        """Run the block in these regions."""
        before = self.regions
        try:
            self.regions = regions
            yield
        finally:
            self.regions = before


active: ContextVar[Session | None] = ContextVar("session", default=None)


def current_session() -> Session:
    """The session of the converted code that is running."""
    if (session := active.get()) is None:
        raise ConversionError(
            "this generator was made by converted code, and cannot go on after that has returned, "
            "or on another thread; make a list of it"
        )
    return session


def will_change(owner: object, make_slot: Callable[[], Slot], key: Hashable) -> None:
    """Note a place in an object, before it changes, so that the change can be undone.

    `key` is that of the slot, which is made only if it is needed.
    """
    session = current_session()
    if any(region.is_sealed(owner) for region in session.regions):
        raise ConversionError(
            f"this changes a {type(owner).__name__} that a traced branch, loop or index may or may "
            "not have chosen. Change a copy of it, make a new one, or keep its numbers in arrays"
        )
    regions = [x for x in session.traced_since(owner) if key not in x.slots]
    if regions:
        slot = make_slot()
        for region in regions:
            region.slots[key] = slot
            region.changed.add(id(owner))


def refuse_side_effect(action: str) -> None:
    """Raise if this code is being traced for a branch or loop. `action` is what it is to do."""
    if current_session().is_in_graph:
        raise ConversionError(
            f"this {action}, which may have effects that a graph cannot repeat, in a traced branch "
            "or loop. Do that outside it, and pass in the results. For random numbers there is "
            "un.random.default_rng, and un.define_op wraps a function that has no effects"
        )


# Which objects are new


def new(value: Value) -> Value:
    """Note that an object has just been made, and give it back."""
    session = current_session()
    if isinstance(value, np.ndarray):
        session.regions[-1].arrays[id(value)] = value
    elif session.is_in_graph:
        session.regions[-1].objects[id(value)] = value
    return value


def _references(holder: Sequence[object] | dict[int, object], position: int) -> int:
    return sys.getrefcount(holder[position])


_ALONE = _references([object()], 0)
_IMMUTABLE = frozenset({int, float, complex, bool, str, type(None), np.float64, np.int64, Tensor})
_MOST_ITEMS_NOTED = 4096


def _note_new(holder: Sequence[Value], position: int, others: int = 0) -> None:
    if type(holder[position]) in _IMMUTABLE or _references(holder, position) > _ALONE + others:
        return
    value = new(holder[position])
    if isinstance(value, np.ndarray):
        if value.base is not None:
            _note_new([value.base], 0, others=1)
    elif isinstance(value, (tuple, *CONTAINERS)) and len(value) <= _MOST_ITEMS_NOTED:
        items = value if isinstance(value, tuple | list) else [*getattr(value, "values", list)()]
        for i in range(len(items)):
            _note_new(items, i, others=items is not value)


def made_by(function: Callable[..., Value], /, *args: Value, **kwargs: Value) -> Value:
    """The result of a call into a library, noted as new if nothing else refers to it.

    Taking a new object for an old one only makes a loop fall back to Python.
    """
    holder = [function(*args, **kwargs)]
    _note_new(holder, 0)
    return holder[0]
