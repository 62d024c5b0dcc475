"""Containers of the user's classes, which a file cannot import: stand-ins, and the way back."""

import collections
import dataclasses
import functools
from typing import Any

from unified.archive.limits import MOST_RECORD_PARTS
from unified.core import tree
from unified.core.attributes import expect
from unified.core.errors import ArgumentError
from unified.core.tree import exact_key
from unified.ops.random.generator import Generator
from unified.ops.sparse.matrix import ALL_FORMATS
from unified.solvers.optimize.roots import RootResult

MAPPINGS = (dict, collections.OrderedDict, collections.defaultdict)
_REBUILT = (tuple, list, type(None), Generator, RootResult, *ALL_FORMATS.values(), *MAPPINGS)


class Record:
    """The base of the dataclasses that stand in for a user's. No code is generated for them."""

    def __init__(self, /, **fields: object) -> None:
        vars(self).update(fields)

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({fields})"


def is_record(value: object) -> bool:
    """Whether it is a named tuple, a dataclass, an attrs class or a registered container."""
    return type(value) not in _REBUILT and tree.is_container(type(value))


def fields_of(record: tree.Tree) -> tuple[dict[str, tree.Tree], dict[str, object]]:
    """A record's children, and its static fields, by name."""
    kind = type(record)
    extra: Any
    children, extra = tree.container_of(kind).split(record)
    if tree.is_registered(kind):
        return {f"item{i}": child for i, child in enumerate(children)}, {"extra": extra}
    if isinstance(record, tuple):
        return dict(zip(extra, children, strict=True)), {}
    return dict(zip(extra[0], children, strict=True)), {name: x.value for name, x in extra[1]}


def check_names(*names: str) -> None:
    """Raise unless a stand-in can have fields of these names."""
    expect(len(names) <= MOST_RECORD_PARTS, f"a record has over {MOST_RECORD_PARTS} fields")
    for name in names:
        expect(name.isidentifier() and name[:2] != "__", f"a field is named {name!r:.60}")


def _named_tuple(fields: tuple[str, ...]) -> type:
    return collections.namedtuple("Record", fields, rename=True)


@functools.cache
def stand_in(name: str, fields: tuple[str, ...], static: tuple[str, ...], is_tuple: bool) -> type:
    """A class with these fields. It is the same for every file, so that their trees match."""
    check_names(*fields, *static)
    kind: type
    if is_tuple:
        kind = _named_tuple(fields)
    else:
        declared = [
            (field, Any, dataclasses.field(metadata={"static": field in static}))
            for field in (*fields, *static)
        ]
        kind = dataclasses.make_dataclass(
            "Record", declared, bases=(Record,), init=False, repr=False, eq=False
        )
    # Classes of this library's own modules are never taken for containers.
    kind.__name__, kind.__qualname__, kind.__module__ = name, name, "types"
    return kind


def recast(value: tree.Tree, like: tree.Tree) -> tree.Tree:
    """`value`, with each record in the class of the one in its place in `like`.

    Parts that do not match are left as they are, for the caller to complain of.
    """
    kind = type(value)
    if is_record(value) and is_record(like):
        (given, fixed), (wanted, expected) = fields_of(value), fields_of(like)
        if given.keys() != wanted.keys() or fixed.keys() != expected.keys():
            return value
        for name, setting in expected.items():
            if exact_key(recast(fixed[name], setting)) != exact_key(setting):
                raise ArgumentError(
                    f"the static field {name} of {kind.__name__} should be {setting!r}, "
                    f"but is {fixed[name]!r}"
                )
        kind, children = type(like), [recast(given[name], x) for name, x in wanted.items()]
        return tree.container_of(kind).join(tree.container_of(kind).split(like)[1], children)
    if kind in MAPPINGS and type(like) in MAPPINGS:
        children = [recast(x, like.get(key)) for key, x in value.items()]
        return tree.container_of(kind).join(tree.container_of(kind).split(value)[1], children)
    if kind in (list, tuple) and type(like) in (list, tuple) and len(value) == len(like):
        return kind(map(recast, value, like))
    return value


def examples_in(value: tree.Tree) -> dict[tuple[str, ...], tree.Tree]:
    """A record of each class in a nested value, by its name and fields."""
    kind = type(value)
    if not tree.is_container(kind):
        return {}
    found = {(kind.__name__, *fields_of(value)[0]): value} if is_record(value) else {}
    for child in tree.container_of(kind).split(value)[0]:
        found |= examples_in(child)
    return found


def in_classes_of(value: tree.Tree, examples: dict[tuple[str, ...], tree.Tree]) -> tree.Tree:
    """`value`, with each record in the class of the example that has its name and fields."""
    kind = type(value)
    if not examples or not tree.is_container(kind):
        return value
    if is_record(value) and (key := (kind.__name__, *fields_of(value)[0])) in examples:
        return recast(value, examples[key])
    children, extra = tree.container_of(kind).split(value)
    return tree.container_of(kind).join(
        extra, [in_classes_of(child, examples) for child in children]
    )
