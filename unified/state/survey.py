"""Finding the places that a function can reach.

Starting from the function, we follow its globals and closure to the user's other functions and
objects. Of each object we take the attributes whose names appear in any code that we reached. That
covers aliases and helpers without watching the function run, and errs towards finding too much.
"""

import array
import collections
import contextlib
import contextvars
import functools
import gc
import importlib.util
import inspect
import io
import random
import sys
import threading
import types
import weakref
from collections.abc import Callable, Container, Hashable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from unified.core import tree
from unified.core.origin import is_installed, is_our_module, is_standard
from unified.core.tensor import Tensor
from unified.state.names import Names, names_used
from unified.state.places import (
    MISSING,
    SCALARS,
    Binding,
    Contents,
    Members,
    Place,
    RandomState,
    Reading,
    Table,
    Unbound,
)

_OPAQUE = (*SCALARS, np.dtype, np.ufunc, Tensor)
_CONTAINERS = (list, dict, set, collections.deque)
# Python calls special methods without their names appearing in the code. These feed no result.
_IDLE_METHODS = frozenset(
    f"__{name}__"
    for name in """repr str format del dir sizeof reduce reduce_ex getstate setstate copy deepcopy
    init_subclass set_name class_getitem""".split()  # noqa: SIM905
)
# In a dataclass these are written for it, and read every field.
_GENERATED_METHODS = frozenset(f"__{x}__" for x in ("eq", "ne", "lt", "le", "gt", "ge", "hash"))
#: Every place costs time on every call, so the items of a longer container are compared, but not
#: followed.
MOST_ITEMS_FOLLOWED = 256
_LONGEST_PATH = 400
# A container that lies inside more others than this is taken to be read, and to be no mere log.
_DEEPEST_LOG = 2
#: Where an object that refers to itself keeps the traces of its methods.
TRACES_ATTRIBUTE = "_unified_traces"
# How a value was reached, if not by a name that the code uses.
_UNNAMED = object()


class _Route(NamedTuple):
    """How a value is reached: by a name or key, in the owner of this id."""

    owner: int = 0
    name: Hashable = _UNNAMED


def _is_special(name: object) -> bool:
    return isinstance(name, str) and name.startswith("__") and name.endswith("__")


class Survey:
    """The places that a function can reach, from itself and from some named values.

    Those whose keys are in `ignored` are left out, with what is reached only through them.
    """

    def __init__(
        self,
        function: Callable[..., object],
        roots: Iterable[tuple[str, object]] = (),
        ignored: Container[Hashable] = (),
    ) -> None:
        inner = inspect.unwrap(function, stop=inspect.ismethod)
        home = getattr(inspect.unwrap(function), "__module__", None) or ""
        self._home = (
            "" if home.partition(".")[0] in ("numpy", "builtins") else home.partition(".")[0]
        )
        self._bound_to = inner.__self__ if inspect.ismethod(inner) else MISSING
        self._ignored = ignored
        #: By key.
        self.places: dict[Hashable, Place] = {}
        #: What the code that was reached does with names.
        self.names = Names()
        #: By id, all that was reached.
        self.reached: dict[int, object] = {}
        self._iterators: list[str] = []
        #: By the id of each value, the ways to it.
        self._routes: dict[int, list[_Route]] = collections.defaultdict(list)
        #: The owners of which any attribute may be read, and single attributes that may be.
        self._read_whole: set[int] = set()
        self._library_arrays: set[Hashable] = set()
        self._cell_names: dict[int, str] = {}
        self._pending: list[tuple[str, object]] = []
        self._objects: list[tuple[str, object]] = []
        for path, value in [("function", function), *roots]:
            self._follow(path, value)
        if numpy_random := sys.modules.get("numpy.random"):  # Any library may draw from it.
            self._follow("np.random", numpy_random.get_bit_generator())
        self._walk()
        self.judge(self.names)

    def _walk(self) -> None:
        done, names = 0, self.names
        while self._pending:
            while self._pending:
                self._visit(*self._pending.pop())
            # An object needs another look only if more names have turned up.
            before, names = names, self.names
            for path, owner in self._objects[done if names == before else 0 :]:
                self._visit_attributes(path, owner)
            done = len(self._objects)

    @property
    def unrepeatable(self) -> list[str]:
        """What the code reads that gives something new each time, and whose state is not seen."""
        found = [f"takes items from {path}" for path in self._iterators]
        found = found if "next" in self.names.global_names else []
        return (
            [*found, "makes a random generator without a seed"]
            if self.names.takes_entropy
            else found
        )

    # What the code depends on

    def judge(self, names: Names) -> None:
        """Note on each place what code that uses these names does with it."""
        for place in self.places.values():
            place.tallied = self._is_tallied(place, names)
            place.consulted = self.is_consulted(place, names)

    def _name_of(self, place: Place) -> Hashable:
        return self._cell_names.get(*place.key)

    def _is_tallied(self, place: Place, names: Names) -> bool:
        containers = (route.name for route in self._routes[place.key[0]])
        return self._name_of(place) in names.tallied or not names.tallied_in.isdisjoint(containers)

    def is_consulted(self, place: Place, names: Names) -> bool:
        """Whether the results of code that uses these names may depend on a place."""
        owner = place.key[0]
        if isinstance(place, Binding):
            if self._name_of(place) in names.consulted:
                return True
            if (owner, Members) in self.places:
                # An item of a list has more than one index.
                is_list = not isinstance(self.reached[owner], dict)
                return self._is_read(owner, names, by_index=is_list)
            is_unnamed = owner in self._read_whole or place.key in self._library_arrays
            return is_unnamed and not place.tallied
        if isinstance(place, Members | Contents | Table):
            return self._is_read(owner, names, by_index=True)
        return True

    def _is_read(self, identity: int, names: Names, *, by_index: bool, depth: int = 0) -> bool:
        """Whether any item of a container may be read. `by_index`, a constant key counts."""
        return depth > _DEEPEST_LOG or any(
            name is _UNNAMED
            or name in names.opened
            or (by_index and name in names.indexed)
            or (owner in self._read_whole and name not in names.attributes)
            or (owner, name) in self._library_arrays
            or (
                (owner, Members) in self.places
                and self._is_read(owner, names, by_index=type(name) is int, depth=depth + 1)
            )
            for owner, name in self._routes[identity]
        )

    # Whose code it is

    def _is_users(self, module_name: str | None, filename: str | None) -> bool:
        if is_our_module(module_name) or (filename and is_standard(filename)):
            return False
        at_home = (module_name or "").partition(".")[0] == self._home
        return at_home or bool(filename and not is_installed(filename))

    def _is_users_class(self, kind: type) -> bool:
        name = kind.__module__
        filename = getattr(sys.modules.get(name), "__file__", None)
        return name == "__main__" or self._is_users(name, filename)

    # The walk

    def _add(self, place: Place) -> None:
        self.places[place.key] = place

    def _follow(self, path: str, value: object, route: _Route | None = None) -> None:
        if value is not MISSING and not isinstance(value, _OPAQUE):
            self._routes[id(value)].append(route or _Route())
            self._pending.append((path, value))

    def _bind(self, owner: object, key: Hashable, path: str, name: Hashable = None) -> None:
        if (id(owner), key) in self.places or (id(owner), key) in self._ignored:
            return
        # A method is called only while its object lives, so a place in a slot need not keep it.
        is_weak = owner is self._bound_to and not isinstance(owner, (*_CONTAINERS, type))
        proxy = weakref.proxy(owner) if is_weak and hasattr(type(owner), "__weakref__") else None
        self._add(place := Binding(owner, key, path, through=proxy))
        self._follow(path, place.expected, _Route(id(owner), key if name is None else name))

    def _visit(self, path: str, value: Any) -> None:
        if id(value) in self.reached:
            return
        self.reached[id(value)] = value
        if len(path) > _LONGEST_PATH:  # Or a long chain would take the square of its length.
            path = f"{path[:40]}...<{id(value):#x}>"
        if isinstance(value, types.FunctionType):
            self._visit_function(path, value)
        elif isinstance(value, types.ModuleType):
            if value is random:
                self._follow(path, random.random)
            elif self._is_users(value.__name__, vars(value).get("__file__")):
                self._objects.append((path, value))
        elif isinstance(value, type):
            if self._is_users_class(value):
                self._objects.append((path, value))
                self._follow(path, type(value))
        elif not self._visit_data(path, value):
            for part in _wrapped_by(value):
                is_self = inspect.ismethod(value) and part is value.__self__
                self._follow("self" if is_self else path, part)
            self._visit_container(path, value)
            if not is_our_module(type(value).__module__) and _may_have_attributes(value):
                self._objects.append((path, value))

    def _visit_data(self, path: str, value: Any) -> bool:
        """Add the place of a value whose state lies in no attribute, and tell whether it is one."""
        pandas, numpy_random = sys.modules.get("pandas"), sys.modules.get("numpy.random")
        if isinstance(value, np.ndarray):
            self._add(Contents(value, path))
        elif pandas and isinstance(value, pandas.Series | pandas.DataFrame):
            self._add(Table(value, path))
        elif isinstance(value, bytearray | array.array):
            self._add(Reading(value, functools.partial(bytes, value), f"the data in {path}"))
        elif isinstance(value, contextvars.ContextVar):
            self._add(Reading(value, functools.partial(value.get, None), path))
        elif isinstance(value, random.Random) and not isinstance(value, random.SystemRandom):
            self._add(RandomState(value, value.getstate, value.setstate, path))
        elif numpy_random and isinstance(value, numpy_random.Generator):
            self._follow(path, value.bit_generator)
        elif numpy_random and isinstance(value, numpy_random.RandomState):
            get = functools.partial(value.get_state, legacy=False)
            self._add(RandomState(value, get, value.set_state, path))
        elif numpy_random and isinstance(value, numpy_random.BitGenerator):
            get, set_ = (functools.partial(f, value, "state") for f in (getattr, setattr))
            self._add(RandomState(value, get, set_, path))
        elif isinstance(value, Iterator) and not isinstance(value, io.IOBase):
            if self._is_users_class(type(value)):
                return False
            self._iterators.append(path)
        else:
            return False
        return True

    def _visit_function(self, path: str, function: types.FunctionType) -> None:
        code, namespace = function.__code__, function.__globals__
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        if not self._is_users(namespace.get("__name__"), code.co_filename):
            # A library's wrapper around the user's function, such as `grad(f)`.
            inner = [Binding(cell, "cell_contents", name).expected for name, cell in cells.items()]
            attributes = vars(function)
            for value in (attributes.get("__wrapped__"), attributes.get("registry")):
                self._follow(path, value)
            for value in filter(callable, inner):
                self._follow(path, value)
            return
        names = names_used(code)
        self.names |= names
        self.reached[id(namespace)] = namespace
        for name in sorted((names.global_names & namespace.keys()) | names.stored_globals):
            self._bind(namespace, name, name)
        for name, cell in cells.items():
            self._cell_names[id(cell)] = name
            self._bind(cell, "cell_contents", name, name)
        positional = code.co_varnames[: code.co_argcount]
        defaults = dict(zip(positional[::-1], (function.__defaults__ or ())[::-1], strict=False))
        for name, value in (defaults | (function.__kwdefaults__ or {})).items():
            self._follow(name, value, _Route(name=name))
        for name in names.imports:
            with contextlib.suppress(ImportError):  # The import itself will say so.
                parts = importlib.util.resolve_name(name, namespace.get("__package__")).split(".")
                for end in range(1, len(parts) + 1):
                    self._follow(parts[end - 1], sys.modules.get(".".join(parts[:end])))
        if vars(function):
            self._objects.append((path, function))

    def _visit_container(self, path: str, value: object) -> None:
        if isinstance(value, tuple | frozenset):
            for i, item in enumerate(value if len(value) <= MOST_ITEMS_FOLLOWED else ()):
                self._follow(f"{path}[{i}]", item)
        elif isinstance(value, _CONTAINERS) and (id(value), Members) not in self._ignored:
            has_places = len(value) <= MOST_ITEMS_FOLLOWED and not isinstance(value, set)
            self._add(Members(value, path, items_are_places=has_places))
            if has_places:
                for key in list(value) if isinstance(value, dict) else range(len(value)):
                    self._bind(value, key, f"{path}[{key!r}]")

    def _visit_attributes(self, path: str, owner: Any) -> None:
        kind = owner if isinstance(owner, type) else type(owner)
        names = self.names
        named = names.attributes | names.stored_attributes
        is_record = tree.is_container(kind)
        # Places hold the instance's dict, not the instance, which can then be collected.
        own = None if owner is kind else _instance_dict(owner)
        if own is not None:
            is_module = isinstance(owner, types.ModuleType)
            wraps_container = any(base.__module__ == "collections" for base in kind.__mro__)
            reads_all = (is_record or names.reflects or wraps_container) and not is_module
            self.reached[id(own)] = own
            if reads_all:
                self._read_whole.add(id(own))
            elif not (is_module or self._is_users_class(kind)):
                # Its library's own code reads it, and of that, arrays are what shapes a result.
                arrays = {name for name, x in own.items() if isinstance(x, np.ndarray)}
                self._library_arrays.update((id(own), name) for name in arrays)
                named |= arrays
            for name in sorted(own if reads_all else named & own.keys(), key=str):
                if name != TRACES_ATTRIBUTE:
                    self._bind(own, name, f"{path}.{name}")
            self._add(
                Unbound(
                    own,
                    own.keys(),
                    None if names.reflects and not is_module else names.attributes,
                    path,
                )
            )
        for cls in filter(self._is_users_class, kind.__mro__):
            members = vars(cls)
            idle = _IDLE_METHODS | _GENERATED_METHODS if is_record else _IDLE_METHODS
            special = {x for x in members if _is_special(x) and inspect.isroutine(members[x])}
            others = {x for x in members if not _is_special(x)}
            slots = {x for x in others if isinstance(members[x], types.MemberDescriptorType)}
            wanted = (named & members.keys()) | (
                others if names.reflects else slots if is_record else set()
            )
            self.reached[id(cls)] = cls
            for name in sorted(special - idle - wanted):
                self._follow(f"{path}.{name}", members[name])
            for name in sorted(wanted):
                holder = owner if name in slots and owner is not kind else cls
                if names.reflects or (is_record and holder is owner):
                    self._read_whole.add(id(holder))
                self._bind(holder, name, f"{path}.{name}")
            if owner is kind or names.reflects:
                self._add(Unbound(cls, members.keys(), names.attributes, path))


def classes_in(value: object) -> list[object]:
    """What in a tree, beside its leaves, may lead to state: classes, keys and static fields."""
    found: dict[int, object] = {}
    pending = [tree.flatten(value)[1]]
    for structure in pending:
        if structure is not None:
            kind, extra, children = structure
            pending += children
            if kind not in (tuple, list):
                found |= {id(kind): kind, id(extra): extra}
    return list(found.values())


def _instance_dict(owner: object) -> dict[str, object] | None:
    """The dict of an object's attributes, without asking a `__getattr__` of the user's."""
    try:
        own = object.__getattribute__(owner, "__dict__")
    except AttributeError:
        own = vars(owner) if isinstance(owner, threading.local) else None
    return own if isinstance(own, dict) else None


def _may_have_attributes(value: object) -> bool:
    return type(value) not in (*_CONTAINERS, tuple, frozenset) and not inspect.isroutine(value)


def _wrapped_by(value: Any) -> Iterable[object]:
    """What calling or reading an object of Python's own, or of ours, passes on to."""
    match value:
        case types.MethodType():
            return value.__func__, value.__self__
        case types.BuiltinMethodType():
            return [value.__self__]
        case functools.partial() | functools.partialmethod():
            return value.func, *value.args, *value.keywords.values()
        case functools.cached_property():
            return [value.func]
        case functools.singledispatchmethod():
            return [value.dispatcher]
        case property():
            return value.fget, value.fset
        case staticmethod() | classmethod():
            return [value.__func__]
        case np.vectorize():
            return [value.pyfunc]
        case types.MappingProxyType():
            return gc.get_referents(value)
        case weakref.ref():
            return [value()]
        case tree.Identity():
            return [value.value]
    if is_our_module(type(value).__module__):
        return [getattr(value, name, None) for name in ("__wrapped__", "_users_function")]
    return [(_instance_dict(value) or {}).get("__wrapped__")]
