"""A place that a branch or a loop may have rebound, or may have left holding the same array.

Only the running graph knows which, so a traced flag goes with the value. The place then holds a
view that shares the old array if the flag is set, and has values of its own otherwise. So a write
in place reaches that array's other names exactly when it would in Python.
"""

import itertools
import weakref
from collections.abc import Mapping

import numpy as np

from unified.core import tree
from unified.core.context import current_frame
from unified.core.errors import TracingError
from unified.core.handles import ArrayHandle
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import apply, as_result, as_tensor
from unified.core.tensor.views import SameIf, View


def _is_array(leaf: object) -> bool:
    return isinstance(leaf, Tensor) and not leaf._is_scalar


def array_positions(value: tree.Tree) -> list[int]:
    """The leaves that can be written in place, so that it matters which tensors they are."""
    return [i for i, leaf in enumerate(tree.leaves(value)) if _is_array(leaf)]


def _same_if(new: Tensor, old: Tensor) -> Tensor | None:
    """The flag that says whether `new` is `old`, or None if it cannot be."""
    flag = as_tensor(np.True_)
    if new is old:
        return flag
    root, start = (old._view.root, old._view.steps) if old._view else (old, ())
    if new._view is None or new._view.root is not root:
        return None
    steps = new._view.steps
    if len(steps) < len(start) or steps == start:
        return None
    for step, before in itertools.zip_longest(steps, start):
        if step is before:
            continue
        if not isinstance(step, SameIf):
            return None
        is_twin = isinstance(before, SameIf) and step.flag is before.flag
        if not (before is None or is_twin):
            return None
        shares_own = isinstance(before, SameIf) and step.own is before.own
        flag = apply("Where", step.flag, flag, np.bool_(shares_own))
    return flag


def flags_of(new: tree.Tree, old: tree.Tree) -> dict[int, Tensor]:
    """By position, for each array in `new` that may be the one in `old`: whether it is."""
    pairs = enumerate(zip(tree.leaves(new), tree.leaves(old), strict=False))
    flags = {i: _same_if(x, y) for i, (x, y) in pairs if _is_array(x) and _is_array(y)}
    return {i: flag for i, flag in flags.items() if flag is not None}


def _known(flag: Tensor) -> bool | None:
    if current_frame().tracing and not isinstance(flag.handle, ArrayHandle):
        return None
    try:
        return bool(flag.handle.numpy())
    except TracingError:
        return None


def _either(new: Tensor, old: Tensor, flag: Tensor) -> Tensor:
    if (is_old := _known(flag)) is not None:
        return old if is_old else new
    return _alias(Tensor(new.handle), old, flag, is_scalar=new._is_scalar)


def _alias(own: Tensor, old: Tensor, flag: Tensor, *, is_scalar: bool) -> Tensor:
    """A tensor that is `old` if the flag is set, and otherwise `own`, which may be a scalar."""
    twin_of_old = old._view.twin if old._view else None

    def put(parent: Tensor, value: Tensor) -> Tensor:
        own._store(value)
        return apply("Where", flag, value, parent)

    def twin() -> Tensor:
        parent = twin_of_old() if twin_of_old else old
        made = _alias(Tensor(own.handle) if is_scalar else own, parent, flag, is_scalar=is_scalar)
        made._refresh(made._taken_again())
        return made

    step = SameIf(
        lambda x: apply("Where", flag, x, own),
        put,
        lambda x: x,
        flag=flag,
        own=own,
        twin=twin if is_scalar or twin_of_old else None,
    )
    result, scope = Tensor(own.handle), current_frame().scope
    if (outer := old._shared_view()) is None:
        result._view = View(old, (step,), scope)
    else:
        result._view = View(outer.root, (*outer.steps, step), scope)
        result._view.parents = [weakref.ref(old), *(x for x in outer.parents if x() is not None)]
    return result


def rejoined(new: tree.Tree, old: tree.Tree, flags: Mapping[int, Tensor]) -> tree.Tree:
    """`new`, fresh from a graph, with each array the one in `old` if its flag is set."""
    if not flags:
        return new
    (leaves, structure), olds = tree.flatten(new), tree.leaves(old)
    for i, flag in flags.items():
        if _is_array(olds[i]) and isinstance(leaves[i], Tensor):
            leaves[i] = _either(leaves[i], olds[i], flag)
    return tree.unflatten(structure, leaves)


def up_to_date(value: tree.Tree) -> tree.Tree:
    """A value that is only passed on, with each stale view in it taken again."""

    def current(leaf: object) -> object:
        if isinstance(leaf, Tensor) and leaf._view and leaf._view.twin:
            return as_result(leaf)  # Its flag tells whether it is the old array after all.
        if isinstance(leaf, Tensor) and leaf._is_stale(current_frame().scope):
            return leaf._taken_again()
        return leaf

    return tree.map(current, value)


def refresh_views(value: tree.Tree) -> None:
    """The same in place, for tensors that have to stay the ones that other names have."""
    for leaf in tree.leaves(value):
        if isinstance(leaf, Tensor) and leaf._is_stale(current_frame().scope):
            leaf._refresh(leaf._taken_again())
