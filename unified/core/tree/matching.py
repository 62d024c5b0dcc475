"""Naming the places in a tree, and matching one tree to the structure of another."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from unified.core.errors import ArgumentError
from unified.core.tree.containers import (
    Structure,
    Tree,
    container_of,
    flatten,
    is_container,
    unflatten,
)


def _child_labels(kind: type, extra: Hashable, count: int) -> list[str]:
    container = container_of(kind)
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
    container = container_of(kind)
    if container.declared is None or container.keys is None:
        return [flag for child in children for flag in undeclared(child)]
    return [
        name not in container.declared or flag
        for name, child in zip(container.keys(extra), children, strict=True)
        for flag in undeclared(child)
    ]


def argument_paths(args: Sequence[object]) -> list[str]:
    """A name for each leaf of some positional arguments, such as `argument 0['w']`."""
    return [path for i, arg in enumerate(args) for path in paths(flatten(arg)[1], f"argument {i}")]


def flatten_like(structure: Structure, tree: object, name: str) -> list[Any]:
    """What `tree` holds in the place of each leaf of `structure`.

    Dicts are matched by key, and a list may stand for a tuple. `name` is for errors.
    """
    return flatten_prefix(structure, tree, name, spreads=lambda _: False)


def _is_single(value: object) -> bool:
    return value is None or not is_container(type(value))


def flatten_prefix(
    structure: Structure, tree: object, name: str, spreads: Callable[[object], bool] = _is_single
) -> list[Any]:
    """`flatten_like`, where a value that `spreads` stands for all the leaves in its place."""
    if structure is None:
        return [tree]
    if spreads(tree):
        return [tree] * len(paths(structure))
    kind, extra, children = structure
    labels = _child_labels(kind, extra, len(children))
    got = type(tree).__name__
    if is_container(type(tree)):
        given, given_extra = container_of(type(tree)).split(tree)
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


def map(function: Callable[..., object], tree: Tree, *others: Tree) -> Tree:
    """Apply `function` to each leaf of `tree`, with the matching leaves of `others`."""
    found, structure = flatten(tree)
    columns = [flatten_like(structure, other, f"tree {i}") for i, other in enumerate(others, 2)]
    return unflatten(structure, [function(*row) for row in zip(found, *columns, strict=True)])


def is_unchanged(tree: object, flattened: tuple[Sequence[object], Structure]) -> bool:
    """Whether a tree has the very leaves, and the structure, that `flatten` gave."""
    (leaves, structure), (earlier, earlier_structure) = flatten(tree), flattened
    pairs = zip(leaves, earlier, strict=True)
    return structure == earlier_structure and all(one is other for one, other in pairs)
