"""Noticing that something a traced function read from outside has been rebound.

Starting from the function, we follow its globals and closure to the user's other functions and
objects. Of each object we guard the attributes whose names appear in any code that we reached.
That covers aliases and helpers without watching the function run, and errs towards retracing.
"""

import functools
import inspect
import sys
import types
import weakref
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from unified.core import tree
from unified.core.errors import ArgumentError
from unified.core.origin import is_installed, is_our_module, is_standard
from unified.core.tensor import Tensor
from unified.core.tree import exact_key
from unified.function.names import names_used
from unified.graph.context import GraphHandle

MISSING: Any = object()
_LENGTH: Any = object()
_SCALARS = (int, float, complex, str, bytes, type(None), np.generic)
_OPAQUE = (*_SCALARS, np.ndarray, np.dtype, np.ufunc, Tensor)
# Python calls these without their names appearing in the calling code.
_IMPLICIT_NAMES = ("__call__", "__getitem__", "__getattr__", "__iter__", "__init__", "__enter__")
_OPERATORS = ("add", "sub", "mul", "truediv", "matmul", "pow", "neg")
# Code that uses these may read any attribute.
_REFLECTION = ("getattr", "vars", "__dict__")
# Every item costs time on every call, so the items of longer lists and dicts go unguarded.
LONGEST_GUARDED_CONTAINER = 256
_LONGEST_PATH = 400


class Guard(NamedTuple):
    """One place that held `expected` when the function was traced."""

    read: Callable[[], Any]
    expected: Any
    path: str
    write: Callable[[Any], None]
    #: Identifies the container, for a guard on its contents.
    container: int | None = None
    #: Whether results may depend on it, so that it is more than a count or a log of calls.
    consulted: bool = False

    def holds(self) -> bool:
        """Whether the place still holds that object, or a scalar exactly equal to it."""
        found = self.read()
        return found is self.expected or (
            isinstance(found, _SCALARS) and exact_key(found) == exact_key(self.expected)
        )

    def restore(self) -> None:
        """Put the expected object back."""
        if self.expected is not MISSING:
            self.write(self.expected)


def holds_a_leak(value: Any) -> bool:
    """Whether a tensor of a finished trace is in it."""
    try:
        handles = [leaf._handle for leaf in tree.leaves(value) if isinstance(leaf, Tensor)]
    except ArgumentError:
        return False  # It contains itself, so it is no container of parameters.
    return any(isinstance(x, GraphHandle) and x.recording.finished for x in handles)


def _cell_contents(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


def _list_item(items: list[Any], index: int) -> Any:
    return items[index] if index < len(items) else MISSING


def _accessors(owner: Any, key: Any) -> tuple[Callable[[], Any], Callable[[Any], None]]:
    """How to read and write one item of a dict or list, or one attribute of anything else."""
    partial = functools.partial
    if isinstance(owner, list | dict):
        write = partial(owner.__setitem__, key)
        if key is _LENGTH:
            return owner.__len__, write
        if isinstance(owner, list):
            return partial(_list_item, owner, key), write
        return partial(dict.get, owner, key, MISSING), write
    if isinstance(owner, types.CellType):
        return partial(_cell_contents, owner), partial(setattr, owner, key)
    read = vars(owner).get if isinstance(owner, type) else partial(getattr, owner)
    return partial(read, key, MISSING), partial(setattr, owner, key)


class _Survey:
    """A walk over everything that some functions can reach."""

    def __init__(self, roots: Iterable[tuple[str, Any]], home: str, bound_to: Any) -> None:
        self._bound_to = bound_to
        self._guards: list[tuple[Guard, Any]] = []
        self._consulted: set[str] = set()
        self._home = home
        self._pending = list(roots)
        self._visited: dict[int, Any] = {}
        self._guarded: set[tuple[int, Any]] = set()
        self._objects: list[tuple[str, Any]] = []
        self._attributes = {
            *_IMPLICIT_NAMES,
            *(f"__{r}{n}__" for n in _OPERATORS for r in ("", "r")),
        }
        done, names = 0, (0, 0)
        while self._pending:
            while self._pending:
                self._visit(*self._pending.pop())
            # An object needs another look only if more names have turned up.
            before, names = names, (len(self._attributes), len(self._consulted))
            for path, owner in self._objects[done if names == before else 0 :]:
                self._guard_attributes(path, owner)
            done = len(self._objects)

    def guards(self) -> list[Guard]:
        def is_consulted(guard: Guard, name: Any) -> bool:
            if guard.container is None and name in self._consulted:
                return True
            return isinstance(guard.expected, Tensor | np.ndarray) and not holds_a_leak(
                guard.expected
            )

        return [guard._replace(consulted=is_consulted(guard, name)) for guard, name in self._guards]

    def _is_users(self, module_name: str | None, filename: str | None) -> bool:
        if is_our_module(module_name) or (filename and is_standard(filename)):
            return False
        at_home = (module_name or "").partition(".")[0] == self._home
        return at_home or bool(filename and not is_installed(filename))

    def _is_users_module(self, name: str) -> bool:
        return name == "__main__" or self._is_users(
            name, getattr(sys.modules.get(name), "__file__", None)
        )

    def _held(self, owner: Any) -> Any:
        """A method is called only while its object lives, so a guard on a slot need not keep it."""
        weakly = owner is self._bound_to and not isinstance(owner, list | dict | type)
        return weakref.proxy(owner) if weakly and hasattr(type(owner), "__weakref__") else owner

    def _guard(self, owner: Any, key: Any, path: str, *, contents: bool = False) -> None:
        if (id(owner), key) not in self._guarded:
            self._guarded.add((id(owner), key))
            read, write = _accessors(self._held(owner), key)
            guard = Guard(read, read(), path, write, id(owner) if contents else None)
            self._guards.append((guard, path if isinstance(owner, types.CellType) else key))
            self._pending.append((path, guard.expected))

    def _follow(self, path: str, *values: Any) -> None:
        self._pending += [(path, value) for value in values]

    def _visit(self, path: str, value: Any) -> None:
        if value is MISSING or isinstance(value, _OPAQUE) or id(value) in self._visited:
            return
        self._visited[id(value)] = value
        if len(path) > _LONGEST_PATH:  # Or a long chain would take the square of its length.
            path = f"{path[:40]}...<{id(value):#x}>"
        if isinstance(value, types.FunctionType):
            self._visit_function(path, value)
        elif isinstance(value, types.MethodType):
            self._follow(path, value.__func__)
            self._follow("self", value.__self__)
        elif isinstance(value, functools.partial):
            self._follow(path, value.func, *value.args, *value.keywords.values())
        elif isinstance(value, property):
            self._follow(path, value.fget)
        elif isinstance(value, staticmethod | classmethod):
            self._follow(path, value.__func__)
        elif isinstance(value, types.ModuleType):
            if self._is_users(value.__name__, vars(value).get("__file__")):
                self._objects.append((path, value))
        elif isinstance(value, type):
            if self._is_users_module(value.__module__):
                self._objects.append((path, value))
        elif is_our_module(type(value).__module__):
            self._follow(
                path, *(getattr(value, x, None) for x in ("__wrapped__", "_users_function"))
            )
        else:
            self._visit_container(path, value)
            if type(value) not in (list, tuple, dict):
                self._objects.append((path, value))

    def _visit_function(self, path: str, function: types.FunctionType) -> None:
        code = function.__code__
        cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
        if not self._is_users(function.__globals__.get("__name__"), code.co_filename):
            # A library's wrapper around the user's function, such as `grad(f)`.
            inner = [_cell_contents(cell) for _, cell in cells]
            self._follow(path, getattr(function, "__wrapped__", None), *filter(callable, inner))
            return
        global_names, attributes, consulted = names_used(code)
        self._consulted |= consulted
        self._attributes |= attributes
        for name in sorted(global_names & function.__globals__.keys()):
            self._guard(function.__globals__, name, name)
        for name, cell in cells:
            self._guard(cell, "cell_contents", name)
        self._follow(
            path, *(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()
        )

    def _visit_container(self, path: str, value: Any) -> None:
        if not isinstance(value, list | tuple | dict) or len(value) > LONGEST_GUARDED_CONTAINER:
            return
        if isinstance(value, tuple):
            self._pending += [(f"{path}[{i}]", item) for i, item in enumerate(value)]
            return
        self._guard(value, _LENGTH, f"len({path})", contents=True)
        for key in range(len(value)) if isinstance(value, list) else list(value):
            self._guard(value, key, f"{path}[{key!r}]", contents=True)

    def _guard_attributes(self, path: str, owner: Any) -> None:
        kind = owner if isinstance(owner, type) else type(owner)
        # Guards hold the instance's dict, not the instance, which can then be collected.
        own = inspect.getattr_static(owner, "__dict__", None) and getattr(owner, "__dict__", None)
        instance_dict = own if isinstance(own, dict) else None
        if instance_dict is not None:
            reflected = tree.is_container(kind) or not self._consulted.isdisjoint(_REFLECTION)
            every = reflected and not isinstance(owner, types.ModuleType)
            for name in sorted(instance_dict if every else self._attributes & instance_dict.keys()):
                self._guard(instance_dict, name, f"{path}.{name}")
        for cls in kind.__mro__:
            if not self._is_users_module(cls.__module__):
                continue
            fields = getattr(cls, "__slots__", ()) if tree.is_container(kind) else ()
            for name in sorted(self._attributes.union(fields) & vars(cls).keys()):
                place = f"{path}.{name}"
                if isinstance(vars(cls)[name], types.MemberDescriptorType) and owner is not kind:
                    self._guard(owner, name, place)
                    continue
                self._guard(cls, name, place)
                if instance_dict is not None and not name.startswith("__"):
                    self._guard(instance_dict, name, place)


def survey(function: Callable[..., Any], arguments: Iterable[tuple[str, Any]]) -> list[Guard]:
    """Guards on what `function` may read, given these named static arguments."""
    home = (getattr(inspect.unwrap(function), "__module__", None) or "").partition(".")[0]
    if home in ("numpy", "builtins"):
        home = ""
    bound_to = function.__self__ if isinstance(function, types.MethodType) else MISSING
    return _Survey([("function", function), *arguments], home, bound_to).guards()


def all_hold(guards: Iterable[Guard]) -> bool:
    """Whether nothing guarded has been rebound."""
    for guard in guards:  # noqa: SIM110 (this runs on every call, and a generator is slower)
        if guard[0]() is not guard[1] and not guard.holds():
            return False
    return True
