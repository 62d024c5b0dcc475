"""Nested containers: taking them apart into leaves, and putting them back together.

A `Structure` is hashable: None for a leaf, else `(type, extra, structures of the children)`.
`None` itself is a container with no children. The static fields of a record are part of its
structure, and may be containers in turn, so comparing values exactly belongs here too.
"""

import collections
import dataclasses
import functools
import struct
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from unified.core.errors import ArgumentError, RegistrationError
from unified.core.origin import is_our_module

Structure: TypeAlias = "tuple[type, Hashable, tuple[Structure, ...]] | None"

#: A leaf, or containers of leaves. The user chooses their classes, so no type can describe it.
Tree: TypeAlias = Any

DEEPEST_NESTING = 100


class Container(NamedTuple):
    """One kind of container. `extra` is what its structure holds beside its children's."""

    #: From a container to its children and its `extra`.
    split: Callable[[Any], tuple[Iterable[Any], Hashable]]
    #: From `extra` and children to a container.
    join: Callable[[Any, list[Any]], Any]
    #: From `extra`, each child's key; None where children are known by position.
    keys: Callable[[Any], Sequence[Any]] | None = None
    key_format: str = "[{!r}]"
    #: For a record, its fields. It may have other attributes too.
    declared: Sequence[str] | None = None


def _split_mapping(mapping: dict[Any, Any]) -> tuple[Iterable[Any], Any]:
    # The key types keep {1: x} and {True: x} apart.
    factory = getattr(mapping, "default_factory", None)
    return mapping.values(), (tuple(mapping), tuple([type(key) for key in mapping]), factory)


def _mapping(kind: type) -> Container:
    def join(extra: Any, children: list[Any]) -> Any:
        keys, _, factory = extra
        items = zip(keys, children, strict=True)
        return kind(factory, items) if kind is collections.defaultdict else kind(items)

    return Container(_split_mapping, join, lambda extra: extra[0])


def _record(kind: type, fields: Sequence[Any]) -> Container:
    """A dataclass or attrs class. A field with `metadata={"static": True}` is no child.

    Nor is a cached property, which a rebuilt record works out again from its own children.
    """
    declared = [field.name for field in fields]
    static = {field.name for field in fields if field.metadata.get("static")}

    def split(record: Any) -> tuple[Iterable[Any], Hashable]:
        others = (
            name
            for name in getattr(record, "__dict__", ())
            if not isinstance(getattr(kind, name, None), functools.cached_property)
        )
        names = dict.fromkeys([*declared, *others])
        present = {name: getattr(record, name) for name in names if hasattr(record, name)}
        fixed = tuple((name, Exact(present.pop(name))) for name in sorted(static & present.keys()))
        return present.values(), (tuple(present), fixed)

    def join(extra: Any, children: list[Any]) -> Any:
        # Validators and `__post_init__` are for the user's values, not for gradients or tracers.
        record: Any = object.__new__(kind)
        for name, child in zip(extra[0], children, strict=True):
            object.__setattr__(record, name, child)
        for name, exact in extra[1]:
            object.__setattr__(record, name, exact.value)
        return record

    return Container(split, join, lambda extra: extra[0], ".{}", declared)


def _discover(kind: Any) -> Container | None:
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        return Container(lambda x: (x, x._fields), lambda _, xs: kind._make(xs), tuple, ".{}")
    if is_our_module(kind.__module__):
        return None
    if hasattr(kind, "__dataclass_fields__"):
        return _record(kind, dataclasses.fields(kind))
    if hasattr(kind, "__attrs_attrs__"):
        return _record(kind, kind.__attrs_attrs__)
    return None


class _Containers(dict[type, Container | None]):
    def __missing__(self, kind: type) -> Container | None:
        return self.setdefault(kind, _discover(kind))


_CONTAINERS = _Containers(
    {
        tuple: Container(lambda x: (x, None), lambda _, xs: tuple(xs)),
        list: Container(lambda x: (x, None), lambda _, xs: xs),
        type(None): Container(lambda _: ((), None), lambda _, xs: None),
        dict: _mapping(dict),
        collections.OrderedDict: _mapping(collections.OrderedDict),
        collections.defaultdict: _mapping(collections.defaultdict),
    }
)
_registered: set[type] = {*_CONTAINERS}


def register(
    kind: type,
    flatten: Callable[[Any], tuple[Iterable[Any], Hashable]],
    unflatten: Callable[[Any, list[Any]], Any],
) -> None:
    """Make a class a container.

    `flatten(x)` gives `(children, extra)`, where `extra` is hashable, and
    `unflatten(extra, children)` builds the object again.
    """
    if kind in _registered:
        raise RegistrationError(f"{kind.__name__} is already registered as a container")
    _registered.add(kind)
    _CONTAINERS[kind] = Container(flatten, unflatten)


def is_container(kind: type) -> bool:
    """Whether objects of this class are taken apart."""
    return _CONTAINERS[kind] is not None


def is_registered(kind: type) -> bool:
    """Whether it is a built-in container, or one that `register` was given."""
    return kind in _registered


def container_of(kind: type) -> Container:
    """How objects of a class that `is_container` are taken apart and put together."""
    container = _CONTAINERS[kind]
    assert container is not None
    return container


def flatten(tree: object) -> tuple[list[Any], Structure]:
    """The leaves in order, and the structure that `unflatten` puts them back into."""
    found: list[Any] = []
    return found, _flatten(tree, found, DEEPEST_NESTING)


def _flatten(tree: object, found: list[Any], room: int) -> Structure:
    kind = type(tree)
    container = _CONTAINERS[kind]
    if container is None:
        found.append(tree)
        return None
    if not room:
        raise ArgumentError(
            f"containers are nested more than {DEEPEST_NESTING} deep; does one contain itself?"
        )
    children, extra = container.split(tree)
    return kind, extra, tuple([_flatten(child, found, room - 1) for child in children])


def unflatten(structure: Structure, leaves: Iterable[object]) -> Tree:
    """The tree of this structure that holds these leaves."""
    return _unflatten(structure, iter(leaves))


def _unflatten(structure: Structure, leaves: Iterator[object]) -> Tree:
    if structure is None:
        return next(leaves)
    kind, extra, children = structure
    built = [next(leaves) if child is None else _unflatten(child, leaves) for child in children]
    return _CONTAINERS[kind].join(extra, built)  # type: ignore[union-attr]


def leaves(tree: object) -> list[Any]:
    """The leaves of a nested container, in order. A dict's keys are not sorted."""
    return flatten(tree)[0]


# Comparing by type and exact value, for cache keys

_PLAIN = frozenset({int, bool, str, bytes, type(None)})


def exact_key(value: object) -> object:
    """A key that tells 1 from 1.0 from True, and 0.0 from -0.0, through any nesting."""
    kind = type(value)
    if kind in _PLAIN:
        return kind, value
    if type(value) is tuple:
        return kind, tuple(map(exact_key, value))
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        return kind, value.dtype, value.shape, value.tobytes()
    if isinstance(value, float | complex):
        return kind, struct.pack("dd", value.real, value.imag)
    if isinstance(value, set | frozenset):
        return kind, frozenset(map(exact_key, value))
    if isinstance(value, slice):
        return kind, exact_key((value.start, value.stop, value.step))
    if is_container(kind):
        leaves, structure = flatten(value)
        return structure, tuple(map(exact_key, leaves))
    try:
        hash(value)
    except TypeError:
        return Identity(value)
    return kind, value


class Identity:
    """Holds an object, and equals only another holder of the same one."""

    __slots__ = ("value",)

    def __init__(self, value: object) -> None:
        self.value: Any = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Identity) and other.value is self.value


class Exact(Identity):
    """Holds a value, and equals any holder of a value with the same `exact_key`."""

    __slots__ = ("_key",)

    def __init__(self, value: object) -> None:
        super().__init__(value)
        self._key = exact_key(value)

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Exact) and other._key == self._key

    def __repr__(self) -> str:
        return repr(self.value)
