"""Nested containers: taking them apart into leaves, and putting them back together.

A `Structure` is hashable: None for a leaf, else `(type, extra, structures of the children)`.
`None` itself is a container with no children.
"""

import collections
import dataclasses
import functools
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from unified.core.errors import ArgumentError, RegistrationError
from unified.core.origin import is_our_module

Structure: TypeAlias = "tuple[type, Hashable, tuple[Structure, ...]] | None"

DEEPEST_NESTING = 100


class _Container(NamedTuple):
    split: Callable[[Any], tuple[Iterable[Any], Hashable]]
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


def _mapping(kind: type) -> _Container:
    def join(extra: Any, children: list[Any]) -> Any:
        keys, _, factory = extra
        items = zip(keys, children, strict=True)
        return kind(factory, items) if kind is collections.defaultdict else kind(items)

    return _Container(_split_mapping, join, lambda extra: extra[0])


def _record(kind: type, fields: Sequence[Any]) -> _Container:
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

    from unified.core.exact import Exact  # It takes containers apart in its turn.

    return _Container(split, join, lambda extra: extra[0], ".{}", declared)


def _discover(kind: Any) -> _Container | None:
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        return _Container(lambda x: (x, x._fields), lambda _, xs: kind._make(xs), tuple, ".{}")
    if is_our_module(kind.__module__):
        return None
    if hasattr(kind, "__dataclass_fields__"):
        return _record(kind, dataclasses.fields(kind))
    if hasattr(kind, "__attrs_attrs__"):
        return _record(kind, kind.__attrs_attrs__)
    return None


class _Containers(dict[type, _Container | None]):
    def __missing__(self, kind: type) -> _Container | None:
        return self.setdefault(kind, _discover(kind))


_CONTAINERS = _Containers(
    {
        tuple: _Container(lambda x: (x, None), lambda _, xs: tuple(xs)),
        list: _Container(lambda x: (x, None), lambda _, xs: xs),
        type(None): _Container(lambda _: ((), None), lambda _, xs: None),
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
    _CONTAINERS[kind] = _Container(flatten, unflatten)


def is_container(kind: type) -> bool:
    """Whether objects of this class are taken apart."""
    return _CONTAINERS[kind] is not None


def splitter(kind: type) -> Callable[[Any], tuple[Iterable[Any], Hashable]]:
    """The function from a container of this class to its children and its `extra`."""
    return _CONTAINERS[kind].split  # type: ignore[union-attr]


def joiner(kind: type) -> Callable[[Any, list[Any]], Any]:
    """The function from `extra` and children to a container of this class."""
    return _CONTAINERS[kind].join  # type: ignore[union-attr]


def flatten(tree: Any) -> tuple[list[Any], Structure]:
    """The leaves in order, and the structure that `unflatten` puts them back into."""
    found: list[Any] = []
    return found, _flatten(tree, found, DEEPEST_NESTING)


def _flatten(tree: Any, found: list[Any], room: int) -> Structure:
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


def unflatten(structure: Structure, leaves: Iterable[Any]) -> Any:
    """The tree of this structure that holds these leaves."""
    return _unflatten(structure, iter(leaves))


def _unflatten(structure: Structure, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    kind, extra, children = structure
    built = [next(leaves) if child is None else _unflatten(child, leaves) for child in children]
    return _CONTAINERS[kind].join(extra, built)  # type: ignore[union-attr]


def _child_labels(kind: type, extra: Hashable, count: int) -> list[str]:
    container = _CONTAINERS[kind]
    assert container is not None
    keys = range(count) if container.keys is None else container.keys(extra)
    return [container.key_format.format(key) for key in keys]


def paths(structure: Structure, root: str = "") -> list[str]:
    """How Python would reach each leaf from `root`, such as `params['w'][0]`."""
    if structure is None:
        return [root]
    kind, extra, children = structure
    labels = _child_labels(kind, extra, len(children))
    return [
        p for child, label in zip(children, labels, strict=True) for p in paths(child, root + label)
    ]


def undeclared(structure: Structure) -> list[bool]:
    """For each leaf, whether it lies in an attribute of a record that is none of its fields."""
    if structure is None:
        return [False]
    kind, extra, children = structure
    container, flags = _CONTAINERS[kind], []
    assert container is not None
    for i, child in enumerate(children):
        is_extra = container.declared is not None and extra[0][i] not in container.declared  # type: ignore[index]
        flags += [is_extra or flag for flag in undeclared(child)]
    return flags


def argument_paths(args: Sequence[Any]) -> list[str]:
    """A name for each leaf of some positional arguments, such as `argument 0['w']`."""
    return [path for i, arg in enumerate(args) for path in paths(flatten(arg)[1], f"argument {i}")]


def flatten_like(structure: Structure, tree: Any, name: str) -> list[Any]:
    """What `tree` holds in the place of each leaf of `structure`.

    Dicts are matched by key, and a list may stand for a tuple. `name` is for errors.
    """
    return flatten_prefix(structure, tree, name, spreads=lambda _: False)


def _is_single(value: Any) -> bool:
    return value is None or not is_container(type(value))


def flatten_prefix(
    structure: Structure, tree: Any, name: str, spreads: Callable[[Any], bool] = _is_single
) -> list[Any]:
    """`flatten_like`, where a value that `spreads` stands for all the leaves in its place."""
    if structure is None:
        return [tree]
    if spreads(tree):
        return [tree] * len(paths(structure))
    kind, extra, children = structure
    labels = _child_labels(kind, extra, len(children))
    got = type(tree).__name__
    if container := _CONTAINERS[type(tree)]:
        given, given_extra = container.split(tree)
        values = list(given)
        by_label = dict(
            zip(_child_labels(type(tree), given_extra, len(values)), values, strict=True)
        )
        alike = type(tree) is kind or {type(tree), kind} == {list, tuple}
        if alike and by_label.keys() == set(labels):
            return [
                leaf
                for child, at in zip(children, labels, strict=True)
                for leaf in flatten_prefix(child, by_label[at], name + at, spreads)
            ]
        got = _summary(type(tree), list(by_label))
    raise ArgumentError(f"{name} should be {_summary(kind, labels)}, but is {got}")


def _summary(kind: type, labels: list[str]) -> str:
    if kind is type(None):
        return "None"
    contents = f"{len(labels)} item(s)" if kind in (list, tuple) else ", ".join(labels) or "nothing"
    return f"a {kind.__name__} of {contents}"


def leaves(tree: Any) -> list[Any]:
    """The leaves of a nested container, in order. A dict's keys are not sorted."""
    return flatten(tree)[0]


def map(function: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """Apply `function` to each leaf of `tree`, with the matching leaves of `others`."""
    found, structure = flatten(tree)
    columns = [flatten_like(structure, other, f"tree {i}") for i, other in enumerate(others, 2)]
    return unflatten(structure, [function(*row) for row in zip(found, *columns, strict=True)])
