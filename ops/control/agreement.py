"""Making two results fit one spec: those of two branches, or a carry before and after a step."""

from collections.abc import Callable
from typing import TypeAlias

from attrs import frozen

from unified.core import tree
from unified.core.context import current_frame
from unified.core.dims import differ
from unified.core.errors import ArgumentError, DTypeError, ShapeError
from unified.core.spec import promote, spec_of
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import apply, as_result
from unified.graph.conforming import are_worked_alike

#: `reconcile(mine, other)` gives `mine` in a form that `other` can take too. It looks only at the
#: containers and specs of `other`.
Reconcile: TypeAlias = Callable[[tree.Tree, tree.Tree], tree.Tree]


def item_by_item(reconcile: Reconcile) -> Reconcile:
    """The same, for the items of nested lists and plain tuples. Bare tensors are left alone."""

    def nested(mine: tree.Tree, other: tree.Tree) -> tree.Tree:
        if type(mine) in (list, tuple):
            return type(mine)(nested(a, b) for a, b in zip(mine, other, strict=True))
        return mine if isinstance(mine, Tensor) else reconcile(mine, other)

    return nested


def have_same_specs(one: tree.Tree, other: tree.Tree) -> bool:
    """Whether two containers of tensors differ in their values alone."""
    (these, structure), (those, other_structure) = tree.flatten(one), tree.flatten(other)
    return structure == other_structure and all(
        (a.dtype, a._handle.weak) == (b.dtype, b._handle.weak) and not differ(a.shape, b.shape)
        for a, b in zip(these, those, strict=True)
    )


@frozen
class StrictReconciler:
    """Reconciles the user's values, of which only Python scalars adapt."""

    #: What the values are called in errors.
    name: str
    #: The template of an error, from the `path` of a leaf and its specs `mine` and `other`.
    mismatch: str

    def __call__(self, mine: tree.Tree, other: tree.Tree) -> tree.Tree:
        """`mine` in the containers of `other`, with its Python scalars in the dtypes there."""
        others, structure = tree.flatten(other)
        leaves, own_structure = tree.flatten(mine)
        if own_structure != structure:
            leaves = tree.flatten_like(structure, mine, self.name)
        for i, (leaf, like) in enumerate(zip(leaves, others, strict=True)):
            if not isinstance(leaf, Tensor) or (converted := _cast_to_match(leaf, like)) is None:
                raise self._error(tree.paths(structure, self.name)[i], leaf, like)
            # What is a scalar on one side is one on both, so that `+=` means one thing for it.
            is_number = like._is_scalar and not like._handle.weak
            leaves[i] = as_result(converted) if is_number else converted
        return tree.unflatten(structure, leaves)

    def _error(self, path: str, leaf: object, like: Tensor) -> Exception:
        given = spec_of(leaf._handle) if isinstance(leaf, Tensor) else f"a {type(leaf).__name__}"
        message = self.mismatch.format(path=path, mine=given, other=spec_of(like._handle))
        if not isinstance(leaf, Tensor):
            return ArgumentError(f"{message}; use the same containers for both")
        if differ(leaf.shape, like.shape):
            return ShapeError(f"{message}; give both one shape, as with un.zeros(shape)")
        return DTypeError(f"{message}; give both one dtype, as with un.astype")


def _cast_to_match(leaf: Tensor, like: Tensor) -> Tensor | None:
    """`leaf` in a dtype that `like` can take too, or None if their specs conflict."""
    mine, other = leaf._handle, like._handle
    if differ(mine.shape, other.shape):
        return None
    if mine.dtype == other.dtype and (other.weak or not mine.weak):
        return leaf
    if mine.weak and promote(mine, other) == other.dtype:
        return apply("Cast", leaf, dtype=other.dtype, weak=other.weak)
    if other.weak and promote(mine, other) == mine.dtype:
        return leaf
    # A context may widen what ops give, but not what is merely passed on.
    if are_worked_alike(mine.dtype, other.dtype):
        return apply("Cast", leaf, dtype=current_frame().working_dtype(mine.dtype))
    return None
