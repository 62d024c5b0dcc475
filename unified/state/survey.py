"""Finding the places that a function can reach.

Starting from the function, we follow its globals and closure to the user's other functions and
objects. Of each object we take the attributes whose names appear in any code that we reached. That
covers aliases and helpers without watching the function run, and errs towards finding too much.
"""

import collections
import contextlib
import importlib.util
import inspect
import io
import operator
import random
import sys
import types
import weakref
from collections.abc import Callable, Container, Hashable, Iterable, Iterator
from typing import Any

import numpy as np

from unified.core import tree
from unified.core.origin import is_installed, is_our_module, is_standard
from unified.core.tensor import Tensor
from unified.state.copies import copied_array
from unified.state.names import Key, Names, names_used
from unified.state.objects import instance_dict, is_data, place_of, wrapped_by
from unified.state.places import (
    CONTAINERS,
    MISSING,
    SCALARS,
    Binding,
    Members,
    Place,
    Unbound,
)
from unified.state.routes import Route, Routes

_OPAQUE = (*SCALARS, np.dtype, np.ufunc, Tensor)
_WITHOUT_ATTRIBUTES = (*CONTAINERS, tuple, frozenset, types.MethodType, types.BuiltinMethodType)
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
#: Where an object that refers to itself keeps the traces of its methods.
TRACES_ATTRIBUTE = "_unified_traces"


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
        home = (getattr(inspect.unwrap(function), "__module__", None) or "").partition(".")[0]
        self._home = "" if home in ("numpy", "builtins") else home
        self._bound_to = inner.__self__ if inspect.ismethod(inner) else MISSING
        self._ignored = ignored
        #: By key.
        self.places: dict[Hashable, Place] = {}
        #: What the code that was reached does with names.
        self.names = Names()
        #: By id, all that was reached.
        self.reached: dict[int, object] = {}
        #: By the id of a value, how many names, attributes and items hold it.
        self.holders: dict[int, int] = collections.defaultdict(int)
        self._iterators: list[tuple[str, object]] = []
        self._codes: set[types.CodeType] = set()
        self.routes = Routes()
        self._pending: list[tuple[str, object]] = []
        self._objects: list[tuple[str, object]] = []
        for path, value in [("function", function), *roots]:
            self._follow(path, value)
        self._walk()
        if "random" in self.names.attributes or "numpy.random" in sys.modules:
            # Any library may draw from NumPy's own generator, which loads on first use.
            self._visit("np.random", np.random)
        self.mark_uses(self.names)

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
        """What the code does that gives something new each time, from state that is not seen."""
        actions = [
            f"takes items from {path}"
            for path, iterator in self._iterators
            if "next" in self.names.global_names or self.routes.is_used(iterator, self.names)
        ]
        if self.names.takes_entropy:
            actions.append("makes a random generator without a seed")
        return actions

    def mark_uses(self, names: Names) -> None:
        """Note on each place what code that uses these names does with it."""
        for place in self.places.values():
            place.tallied = self.routes.is_tallied(place, names)
            place.consulted = self.routes.is_consulted(place, names)

    # Whose code it is

    def _is_users(self, module_name: str | None, filename: str | None) -> bool:
        if is_our_module(module_name) or (filename and is_standard(filename)):
            return False
        at_home = (module_name or "").partition(".")[0] == self._home
        return at_home or bool(filename and not is_installed(filename))

    def _is_users_class(self, kind: type) -> bool:
        name = str(kind.__module__)  # Of some of Cython's classes, it is a descriptor.
        filename = getattr(sys.modules.get(name), "__file__", None)
        return name == "__main__" or self._is_users(name, filename)

    # The walk

    def _add(self, place: Place) -> None:
        self.places[place.key] = place

    def _follow(self, path: str, value: object, route: Route | None = None) -> None:
        if isinstance(value, Tensor) and (array := copied_array(value)) is not None:
            value = array
        if value is not MISSING and not isinstance(value, _OPAQUE):
            self.routes.to[id(value)].append(route or Route())
            self._pending.append((path, value))

    def _bind(self, owner: object, key: Hashable, path: str, name: Hashable) -> None:
        """Add the place that the code would call `name`, and follow what it holds."""
        if (id(owner), key) in self.places or (id(owner), key) in self._ignored:
            return
        # A method is called only while its object lives, so a place in a slot need not keep it.
        is_weak = owner is self._bound_to and not isinstance(owner, (*CONTAINERS, type))
        proxy = weakref.proxy(owner) if is_weak and hasattr(type(owner), "__weakref__") else None
        self._add(place := Binding(owner, key, path, through=proxy))
        self.routes.names[place.key] = name
        self.holders[id(place.expected)] += 1
        self._follow(path, place.expected, Route(id(owner), name))

    def _visit(self, path: str, value: Any) -> None:
        if id(value) in self.reached:
            return
        self.reached[id(value)] = value
        if len(path) > _LONGEST_PATH:  # Or a long chain would take the square of its length.
            path = f"{path[:40]}...<{id(value):#x}>"
        if place := place_of(value, path):
            if place.key not in self._ignored:
                self._add(place)
            for part in wrapped_by(value):
                self._follow(path, part)
            if isinstance(value, np.ndarray) and type(value) is not np.ndarray:
                self._objects.append((path, value))  # It may have more, such as a mask.
        elif isinstance(value, types.FunctionType):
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
        elif isinstance(value, operator.attrgetter | operator.methodcaller):
            self.names |= Names(reflects=True)
        elif isinstance(value, Iterator) and not self._is_users_class(type(value)):
            if not isinstance(value, io.IOBase):
                self._iterators.append((path, value))
        else:
            for part in wrapped_by(value):
                is_self = inspect.ismethod(value) and part is value.__self__
                self._follow("self" if is_self else path, part)
            self._visit_container(path, value)
            if not is_our_module(type(value).__module__) and type(value) not in _WITHOUT_ATTRIBUTES:
                self._objects.append((path, value))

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
        if code not in self._codes:  # Many closures may share it.
            self._codes.add(code)
            self.names |= names
        for name in sorted((names.global_names & namespace.keys()) | names.stored_globals):
            self._bind(namespace, name, name, name)
        for name, cell in cells.items():
            self._bind(cell, "cell_contents", name, name)
        positional = code.co_varnames[: code.co_argcount]
        defaults = dict(zip(positional[::-1], (function.__defaults__ or ())[::-1], strict=False))
        for name, value in (defaults | (function.__kwdefaults__ or {})).items():
            self._follow(name, value, Route(name=name))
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
        elif isinstance(value, CONTAINERS) and (id(value), Members) not in self._ignored:
            has_places = len(value) <= MOST_ITEMS_FOLLOWED and not isinstance(value, set)
            self._add(Members(value, path, items_are_places=has_places))
            if not isinstance(value, dict):
                self.routes.sequences.add(id(value))
            if has_places:
                for key in list(value) if isinstance(value, dict) else range(len(value)):
                    self._bind(value, key, f"{path}[{key!r}]", Key(key))

    def _visit_attributes(self, path: str, owner: object) -> None:
        kind = owner if isinstance(owner, type) else type(owner)
        # Places hold the instance's dict, not the instance, which can then be collected.
        if owner is not kind and (own := instance_dict(owner)) is not None:
            self._visit_instance(path, kind, own)
        if owner is not kind:
            self._visit_interpolator(path, owner)
        for cls in filter(self._is_users_class, kind.__mro__):
            self._visit_class(path, owner, cls, is_record=tree.is_container(kind))

    def _visit_interpolator(self, path: str, owner: object) -> None:
        """`convert` copies the arrays and the options of SciPy's interpolators, slots included."""
        bases = [
            x for x in type(owner).__mro__ if str(x.__module__).startswith("scipy.interpolate")
        ]
        if not bases:
            return
        slots = [name for base in bases for name in vars(base).get("__slots__", ())]
        for holder, names in ((owner, slots), (own := instance_dict(owner), own or ())):
            for name in list(names):
                self.routes.open_attributes.add((id(holder), name))
                self._bind(holder, name, f"{path}.{name}", name)

    def _visit_instance(self, path: str, kind: type, own: dict[str, object]) -> None:
        names, is_module = self.names, issubclass(kind, types.ModuleType)
        reflects = names.reflects and not is_module
        wanted = own.keys() & (names.attributes | names.stored_attributes)
        wraps_container = any(base.__module__ == "collections" for base in kind.__mro__)
        if reflects or wraps_container or tree.is_container(kind):
            self.routes.open_owners.add(id(own))
            wanted = own.keys() - {TRACES_ATTRIBUTE}
        elif not (is_module or self._is_users_class(kind)):
            # Its library's own code reads it, and of that, data is what shapes a result.
            data = {name for name, value in own.items() if is_data(value)}
            self.routes.open_attributes.update((id(own), name) for name in data)
            wanted |= data
        for name in sorted(wanted, key=str):
            self._bind(own, name, f"{path}.{name}", name)
        self._add(Unbound(own, own.keys(), None if reflects else names.attributes, path))

    def _visit_class(self, path: str, owner: object, cls: type, *, is_record: bool) -> None:
        """Take what `cls` gives to an object, which is an instance or a subclass of it."""
        names, members = self.names, vars(cls)
        slots = {x for x, member in members.items() if type(member) is types.MemberDescriptorType}
        wanted = members.keys() & (names.attributes | names.stored_attributes)
        if names.reflects:
            wanted |= {name for name in members if not _is_special(name)}
        elif is_record:
            wanted |= slots
        for name in sorted(wanted):
            holder = owner if name in slots and not isinstance(owner, type) else cls
            if names.reflects or (is_record and holder is owner):
                self.routes.open_owners.add(id(holder))
            self._bind(holder, name, f"{path}.{name}", name)
        idle = _IDLE_METHODS | _GENERATED_METHODS if is_record else _IDLE_METHODS
        for name in sorted(members.keys() - idle - wanted):
            if _is_special(name) and inspect.isroutine(members[name]):
                self._follow(f"{path}.{name}", members[name])
        if owner is cls or names.reflects or any(map(self._is_users_class, cls.__bases__)):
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
