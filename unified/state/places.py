"""The places in which Python keeps state. Each remembers what it held when it was surveyed."""

import collections
import copy
import functools
import random
import types
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, KeysView, Sequence
from typing import Any, TypeAlias

import numpy as np

from unified.core.handles import Array
from unified.core.tree import exact_key

#: What a place holds if its name is not bound.
MISSING = object()
SCALARS = (int, float, complex, str, bytes, type(None), np.generic)

#: An array of up to this many bytes is compared in full on each call; a larger one by a sample.
MOST_BYTES_COMPARED = 65_536
#: The same for the items of a list, dict, set or deque. Beyond it, only a list has a sample.
MOST_ITEMS_COMPARED = 8192
_SAMPLE_SIZE = 256

Container: TypeAlias = list[Any] | dict[Any, Any] | set[Any] | collections.deque[Any]
CONTAINERS = (list, dict, set, collections.deque)


class Place(ABC):
    """Somewhere that the code under a trace can read, or change."""

    __slots__ = ("consulted", "counter", "key", "path", "tallied")

    #: What messages say was done to it.
    verb = "changed"

    def __init__(self, owner: object, name: Hashable, path: str) -> None:
        #: The same in every survey.
        self.key = (id(owner), name)
        self.path = path
        #: Whether results may depend on it, so that it is more than a count or a log of calls.
        self.consulted = True
        #: Whether the code updates it, as in `calls += 1`.
        self.tallied = False
        #: As a guard, it keeps alive the note that a trace reads it. See `counters`.
        self.counter: Place | None = None

    @abstractmethod
    def holds(self) -> bool:
        """Whether it still holds what it did."""

    def holds_as_source(self, name: Callable[[object], str]) -> str:
        """Python for `holds`. `name` gives the name by which that code can refer to an object."""
        return f"{name(self.holds)}()"

    def restore(self) -> None:  # noqa: B027
        """Put back what it held, if that has been kept."""


class Slot(Place):
    """A place whose value can be taken out and replaced, and so be passed through a graph."""

    __slots__ = ("expected",)

    expected: Any

    @abstractmethod
    def get(self) -> Any:
        """What it holds now."""

    @abstractmethod
    def set(self, value: Any) -> None:
        """Make it hold this."""

    def restore(self) -> None:
        """Put back what it held."""
        self.set(self.expected)


def _cell_contents(cell: types.CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


def _item(items: Sequence[object], index: int) -> object:
    return items[index] if index < len(items) else MISSING


class Binding(Slot):
    """A name, an attribute, or an item of a dict, list or deque."""

    __slots__ = ("_owner", "read")

    verb = "rebound"

    def __init__(self, owner: Any, name: Any, path: str, *, through: Any = None) -> None:
        """`through` is a weak proxy, by which to reach an owner that is not to be kept alive."""
        super().__init__(owner, name, path)
        self._owner = owner = owner if through is None else through
        #: `get`, without the cost of a call in Python where there is a way.
        self.read: Callable[[], object]
        if isinstance(owner, dict):
            self.read = functools.partial(dict.get, owner, name, MISSING)
        elif isinstance(owner, list | collections.deque):
            self.read = functools.partial(_item, owner, name)
        elif isinstance(owner, types.CellType):
            self.read = functools.partial(_cell_contents, owner)
        elif isinstance(owner, type):
            self.read = functools.partial(vars(owner).get, name, MISSING)
        else:
            self.read = functools.partial(getattr, owner, name, MISSING)
        self.expected = self.read()

    def holds(self) -> bool:
        """Whether it still holds that object, or a scalar exactly equal to it."""
        found = self.read()
        return found is self.expected or (
            isinstance(found, SCALARS) and exact_key(found) == exact_key(self.expected)
        )

    def get(self) -> object:
        """What it holds now, or `MISSING`."""
        return self.read()

    def set(self, value: object) -> None:
        """Bind it to this, or unbind it for `MISSING`."""
        owner, name = self._owner, self.key[1]
        if value is self.read():
            return
        is_item = isinstance(owner, dict | list | collections.deque)
        if is_item and value is MISSING:
            del owner[name]
        elif is_item:
            owner[name] = value
        elif value is MISSING:
            delattr(owner, str(name))
        else:
            setattr(owner, str(name), value)

    def as_source(self, name: Callable[[object], str]) -> str:
        """Python that reads it with no call, and that may raise if it has become unbound.

        `name` gives the name by which that code can refer to an object.
        """
        if self.expected is MISSING:
            return f"{name(self.read)}()"
        if type(self._owner) in (dict, list):
            return f"{name(self._owner)}[{name(self.key[1])}]"
        if type(self._owner) is types.CellType:
            return f"{name(self._owner)}.cell_contents"
        return f"{name(self.read)}()"

    def expecting(self, value: object) -> "Binding":
        """This place, as a survey would have found it while it held this value."""
        other = copy.copy(self)
        other.expected = value
        return other


class Members(Slot):
    """What a container has in it. If its items are places of their own, just how many."""

    __slots__ = ("_compared", "_container", "_length")

    def __init__(self, container: Container, path: str, *, items_are_places: bool) -> None:
        super().__init__(container, Members, path)
        self._container, self._length = container, len(container)
        self.expected = self.get() if self._length <= MOST_ITEMS_COMPARED else None
        self._compared = None if items_are_places else self._to_compare()

    def _to_compare(self) -> object:
        container = self._container
        if len(container) <= MOST_ITEMS_COMPARED:
            return container.copy()
        return container[:: len(container) // _SAMPLE_SIZE] if isinstance(container, list) else None

    def holds(self) -> bool:
        """Whether it has the same members."""
        try:
            return len(self._container) == self._length and (
                self._compared is None or self._compared == self._to_compare()
            )
        except (ValueError, TypeError):  # An array has been replaced, and has no one truth value.
            return False

    def get(self) -> list[object] | dict[object, object]:
        """A copy of its members."""
        return dict(self._container) if isinstance(self._container, dict) else [*self._container]

    def set(self, value: Iterable[Any] | None) -> None:
        """Replace its members."""
        if value is not None:
            container = self._container
            container.clear()
            (container.update if isinstance(container, dict | set) else container.extend)(value)

    @property
    def has_named_items(self) -> bool:
        """Whether each item is a place of its own, which other items' coming and going leaves."""
        return isinstance(self._container, dict) and self._compared is None


class Unbound(Place):
    """The attributes that the code may look for in an object, and that it does not have."""

    __slots__ = ("_had", "_lacking", "_present")

    def __init__(
        self, owner: object, present: KeysView[str], names: frozenset[str] | None, path: str
    ) -> None:
        """`present` is a live view of its attributes. For None, the code may look for any name."""
        super().__init__(owner, Unbound, f"an attribute of {path}")
        self._present, self._had = present, frozenset(present)
        self._lacking = None if names is None else names - self._had

    def holds(self) -> bool:
        """Whether none of them has been added."""
        if self._lacking is None:
            return self._present <= self._had
        return self._present.isdisjoint(self._lacking)

    def holds_as_source(self, name: Callable[[object], str]) -> str:
        """Python for `holds`, with no call of ours."""
        if self._lacking is None:
            return f"{name(self._present)} <= {name(self._had)}"
        if 0 < len(self._lacking) < len(self._had):
            return " and ".join(f"{name(x)} not in {name(self._present)}" for x in self._lacking)
        return f"{name(self._lacking.isdisjoint)}({name(self._present)})"

    def lacked(self, name: object) -> bool:
        """Whether the object had no attribute of this name."""
        return name not in self._had


def _sampler(array: Array) -> Callable[[Array], Array]:
    """What picks the elements to compare, from this array or one of its shape."""
    if array.nbytes <= MOST_BYTES_COMPARED:
        return lambda whole: whole
    flat = random.Random(0).sample(range(array.size), min(_SAMPLE_SIZE, array.size))
    flat += [0, array.size - 1]
    if array.dtype.kind in "biuf":  # Scaling a sparse array changes few elements but these.
        flat += [int(array.argmin()), int(array.argmax())]
    if array.flags.c_contiguous:
        positions = np.sort(flat)
        return lambda whole: whole.take(positions)
    index = np.unravel_index(np.sort(flat), array.shape)
    return lambda whole: whole[index]


def _bits(array: Array) -> object:
    return array.tolist() if array.dtype.hasobject else array.tobytes()


class Elements(Place):
    """All the values in an array or a table."""

    __slots__ = ()

    @property
    @abstractmethod
    def owner(self) -> object:
        """What keeps the values, which is the same for all views of them."""

    @abstractmethod
    def has_only_counted(self) -> bool:
        """Whether each value that has changed was a whole number, and is one still."""


class Contents(Elements):
    """The elements of a NumPy array."""

    __slots__ = ("_array", "_bits", "_dtype", "_sample", "_shape")

    def __init__(self, array: Array, path: str) -> None:
        super().__init__(array, Contents, f"the data in {path}")
        self._array = array = array if type(array) is np.ndarray else np.asarray(array)
        self._shape, self._dtype, self._sample = array.shape, array.dtype, _sampler(array)
        self._bits = _bits(self._sample(array))

    def holds(self) -> bool:
        """Whether they are the same, or those of the sample are."""
        return self.matches(self._array)

    def matches(self, array: Array) -> bool:
        """Whether another array has them."""
        try:
            return (
                array.shape == self._shape
                and array.dtype == self._dtype
                and _bits(self._sample(array)) == self._bits
            )
        except (ValueError, TypeError):  # It holds objects with no one truth value.
            return False

    @property
    def owner(self) -> Array:
        """The array that this one is a view of, or else itself."""
        array = self._array
        while isinstance(array.base, np.ndarray):
            array = array.base
        return array

    def has_only_counted(self) -> bool:
        """Whether each element that has changed was a whole number, and is one still."""
        return self.differs_by_counts(self._array)

    def differs_by_counts(self, array: Array) -> bool:
        """Whether another array has the same elements, but for some that are whole in both."""
        if array.shape != self._shape or array.dtype != self._dtype:
            return False
        if array.dtype.kind not in "fc":
            return True
        assert isinstance(self._bits, bytes)
        old, new = np.frombuffer(self._bits, self._dtype), self._sample(array).ravel()
        is_same = (old == new) | (np.isnan(old) & np.isnan(new))
        return bool(np.all(is_same | ((old == old.round()) & (new == new.round()))))

    def restore(self) -> None:
        """Put the elements back, if all were kept."""
        if isinstance(self._bits, bytes) and len(self._bits) == self._array.nbytes:
            self._array[...] = np.frombuffer(self._bits, self._dtype).reshape(self._shape)


class Table(Elements):
    """The labels and values of a pandas series or data frame, which may swap its arrays."""

    __slots__ = ("_axes", "_columns", "_table")

    def __init__(self, table: Any, path: str) -> None:
        super().__init__(table, Table, f"the data in {path}")
        self._table, self._axes = table, table.axes
        self._columns = [Contents(column, path) for column in self._arrays()]

    def _arrays(self) -> list[Array]:
        columns = [self._table] if self._table.ndim == 1 else [x for _, x in self._table.items()]
        # Turning categories or text into an array would cost time for every row.
        arrays = [getattr(column.array, "codes", column.array) for column in columns]
        rows = len(self._table)
        stride = 1 if rows <= MOST_ITEMS_COMPARED else rows // _SAMPLE_SIZE
        return [np.asarray(x if x.dtype.kind != "O" else x[::stride]) for x in arrays]

    def holds(self) -> bool:
        """Whether they are the same, or those of a sample are."""
        pairs = zip(self._axes, self._table.axes, strict=True)
        return all(one is other or one.equals(other) for one, other in pairs) and all(
            map(Contents.matches, self._columns, self._arrays())
        )

    @property
    def owner(self) -> object:
        """The series or the data frame."""
        return self._table

    def has_only_counted(self) -> bool:
        """Whether each value that has changed was a whole number, and is one still."""
        return all(map(Contents.differs_by_counts, self._columns, self._arrays()))


class Reading(Place):
    """What a function gives, such as the bytes of a buffer."""

    __slots__ = ("_key", "_read")

    def __init__(self, owner: object, read: Callable[[], object], path: str) -> None:
        super().__init__(owner, Reading, path)
        self._read, self._key = read, exact_key(read())

    def holds(self) -> bool:
        """Whether it gives exactly the same."""
        return exact_key(self._read()) == self._key


class RandomState(Place):
    """A generator of NumPy's or Python's. It matters only if the code draws from it."""

    __slots__ = ("_get", "_set", "_state")

    def __init__(
        self, owner: object, get: Callable[[], object], set: Callable[[Any], None], path: str
    ) -> None:
        super().__init__(owner, RandomState, path)
        self._get, self._set, self._state = get, set, get()

    def holds(self) -> bool:
        """Whether nothing has been drawn."""
        now = self._get()
        return (
            now == self._state if type(now) is tuple else exact_key(now) == exact_key(self._state)
        )

    def restore(self) -> None:
        """Take it back to where it was."""
        self._set(self._state)


def all_hold(places: Iterable[Place]) -> bool:
    """Whether nothing has changed."""
    for place in places:  # noqa: SIM110 (this runs on every call, and a generator is slower)
        if not place.holds():
            return False
    return True
