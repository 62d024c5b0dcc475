"""Warning where pandas would compute something else than a tensor that came from it.

pandas pairs elements by their labels, and its reductions skip missing values. A tensor does
neither. So one that stands for a series or a frame has a mark with its labels and its missing
elements, which ops compare and pass on.
"""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from attrs import evolve, field, frozen

from unified.core.dims import same
from unified.core.dtypes import is_inexact
from unified.core.handles import Array, Handle
from unified.core.marks import Mark, Use, is_internal, mark_of
from unified.core.opdef import OPS, Kind
from unified.core.origin import Origin, user_line
from unified.core.shapes import normalize_axes
from unified.core.tensor.tables import Table
from unified.core.warnings import warn


class AlignmentWarning(UserWarning):
    """Elements were picked or paired by position, where pandas would go by their labels."""


class MissingValueWarning(UserWarning):
    """A reduction met missing values of a series or a data frame, which pandas would skip."""


class PandasDefaultWarning(UserWarning):
    """A method ran with NumPy's defaults, where a series or a data frame has other ones."""


#: A pandas index, a mask of missing elements, or a `Pending` one of either.
Fact: TypeAlias = Any
Check: TypeAlias = Callable[[Sequence[Fact], Origin | None], None]


@frozen(eq=False)
class Checks:
    """The checks that a trace leaves to each call, as they depend on its arguments."""

    #: By the check and the ids of its facts, so that an unrolled loop leaves one of each.
    waiting: dict[object, tuple[Check, Sequence[Fact], Origin | None]] = field(factory=dict)
    #: A trace inside another has the higher number.
    number: int = field(factory=itertools.count().__next__)


@frozen
class Pending:
    """The labels or the missing elements of an argument, which only a call can tell."""

    checks: Checks
    position: int
    #: The axis whose labels these are, or None for the missing elements.
    axis: int | None
    steps: tuple[Callable[[Fact], Fact], ...] = ()


def changed(fact: Fact, step: Callable[[Fact], Fact]) -> Fact:
    """`step(fact)`, now or once it is known."""
    if isinstance(fact, Pending):
        return evolve(fact, steps=(*fact.steps, step))
    return None if fact is None else step(fact)


def _is_put_off(check: Check, facts: Sequence[Fact], origin: Origin | None) -> bool:
    owners = [x.checks for x in facts if isinstance(x, Pending)]
    if owners:
        waiting = max(owners, key=lambda x: x.number).waiting
        waiting.setdefault((check, *map(id, facts)), (check, facts, origin or user_line()))
    return bool(owners)


def _where(origin: Origin | None) -> str:
    return f"\n  at {origin}" if origin else ""


def check_labels(pair: Sequence[Fact], origin: Origin | None = None) -> None:
    """Warn unless two axes whose elements are being paired have the same labels."""
    one, other = pair
    if one is None or other is None or one is other or _is_put_off(check_labels, pair, origin):
        return
    if not one.equals(other):
        warn(
            "these operands come from pandas and have different labels. pandas would pair their "
            "elements by label, but tensors pair them by position. Align them first, as with "
            f"x, y = x.align(y), or use .to_numpy() if position is what you mean{_where(origin)}",
            AlignmentWarning,
        )


def check_positions(axis: Sequence[Fact], origin: Origin | None = None) -> None:
    """Warn if pandas could take an integer for the label of another element of this axis."""
    (labels,) = axis
    if labels is None or _is_put_off(check_positions, axis, origin) or labels.dtype.kind != "i":
        return
    values, count = np.asarray(labels), len(labels)
    if ((values >= 0) & (values < count) & (values != np.arange(count))).any():
        warn(
            "pandas would take this integer for a label of the series, but a tensor takes it for a "
            f"position. Index its .to_numpy(), or .sort_index() it first{_where(origin)}",
            AlignmentWarning,
        )


def check_complete(masks: Sequence[Fact], origin: Origin | None = None) -> None:
    """Warn if any of the elements that are being reduced is missing."""
    if not _is_put_off(check_complete, masks, origin) and any(mask.any() for mask in masks):
        warn(
            "this reduces values from pandas, some of which are missing. pandas would skip those, "
            "but a tensor gives NaN. Use np.nansum, np.nanmean and the like, or .dropna() first"
            f"{_where(origin)}",
            MissingValueWarning,
        )


def merged(masks: Iterable[Fact]) -> tuple[Fact, ...]:
    """The same missing elements in as few masks as may be, so that a long loop gathers none."""
    distinct = {id(x): x for x in masks}.values()
    known = [x for x in distinct if not isinstance(x, Pending)]
    pending = [x for x in distinct if isinstance(x, Pending)]
    return (*pending, np.logical_or.reduce(known)) if len(known) > 1 else (*pending, *known)


@frozen(eq=False)
class Labelled(Mark):
    """The mark of a value that would be a series or a data frame."""

    #: For each axis its labels, or None.
    axes: tuple[Fact, ...]
    #: Masks in the shape of the value. An element is missing if any of them says so.
    missing: tuple[Fact, ...] = ()

    @staticmethod
    def of(table: Table, values: Array) -> "Labelled":
        """The mark for a series or a frame that has these values."""
        mask = np.isnan(values) if is_inexact(values.dtype) else np.False_
        return Labelled(tuple(table.axes), (mask,) if mask.any() else ())

    def moved(self, axes: Iterable[Fact], step: Callable[[Array], Array]) -> "Labelled":
        """The mark after the elements have been moved as `step` moves those of an array."""
        return Labelled(tuple(axes), tuple(changed(mask, step) for mask in self.missing))

    @classmethod
    def follow(cls, use: Use, marks: Sequence["Labelled | None"]) -> Sequence["Labelled | None"]:
        """Check an op that pandas has too. Any other gives what NumPy would: a plain array."""
        if is_internal.get() or use.op_type not in OPS:
            return []
        if use.op_type == "IdentityN":
            return marks
        rule = _RULES.get(use.op_type) or _RULES.get(OPS[use.op_type].kind)
        mark = rule(use, marks) if rule else None
        return [mark] if mark and any(labels is not None for labels in mark.axes) else []


_Marks: TypeAlias = Sequence[Labelled | None]


def labels_of(handle: Handle) -> Labelled | None:
    """The mark of a value that would be a series or a data frame."""
    return mark_of(handle, Labelled)


def _elementwise(use: Use, marks: _Marks) -> Labelled:
    output = use.outputs[0]
    axes: list[Fact] = [None] * len(output.shape)
    missing: list[Fact] = []
    for operand, mark in zip(use.operands, marks, strict=True):
        if mark is None:
            continue
        for axis, labels in enumerate(mark.axes, -len(mark.axes)):
            check_labels((axes[axis], labels))
            if axes[axis] is None and same(operand.shape[axis], output.shape[axis]):
                axes[axis] = labels
        if is_inexact(output.dtype) and same(operand.shape, output.shape):
            missing += mark.missing
    return Labelled(tuple(axes), merged(missing))


def _accumulation(use: Use, marks: _Marks) -> Labelled:
    (mark,) = marks
    assert mark is not None
    check_complete(mark.missing)
    return Labelled(mark.axes)


def _reduction(use: Use, marks: _Marks) -> Labelled:
    axes = _accumulation(use, marks).axes
    gone = normalize_axes(use.attrs.get("axis"), len(axes))
    if use.attrs.get("keepdims"):
        return Labelled(tuple(None if i in gone else x for i, x in enumerate(axes)))
    return Labelled(tuple(x for i, x in enumerate(axes) if i not in gone))


def _transposed(mark: Labelled, order: Sequence[int]) -> Labelled:
    return mark.moved([mark.axes[i] for i in order], lambda mask: mask.transpose(order))


def _transpose(use: Use, marks: _Marks) -> Labelled | None:
    order = use.attrs.get("axes")
    return _transposed(marks[0], order) if marks[0] and order else None


def _reshape(use: Use, marks: _Marks) -> Labelled | None:
    """Axes of size 1 come and go around a product with a vector, so labels outlast that."""
    (mark,), shapes = marks, (use.operands[0].shape, use.outputs[0].shape)
    old, new = ([i for i, size in enumerate(x) if not same(size, 1)] for x in shapes)
    if mark is None or not same(*(tuple(n for n in x if not same(n, 1)) for x in shapes)):
        return None
    labels = {after: mark.axes[before] for before, after in zip(old, new, strict=True)}
    gone, added = (tuple(i for i, size in enumerate(x) if same(size, 1)) for x in shapes)
    return mark.moved(
        map(labels.get, range(len(shapes[1]))),
        lambda mask: np.expand_dims(mask.squeeze(gone), added),
    )


def _product(use: Use, marks: _Marks) -> Labelled | None:
    shape = use.outputs[0].shape
    if len(shape) != 2:
        return None
    left, right = (
        _transposed(mark or Labelled((None, None)), (1, 0) if use.attrs.get(flag) else (0, 1))
        for mark, flag in zip(marks, ("transpose_a", "transpose_b"), strict=True)
    )
    check_labels((left.axes[1], right.axes[0]))

    def spread(mark: Labelled, axis: int) -> tuple[Fact, ...]:
        # A product skips nothing, in pandas either: a missing element spoils a row or a column.
        if not isinstance(size := shape[axis], int):
            return ()
        return mark.moved((), lambda mask: mask.any(axis, keepdims=True).repeat(size, axis)).missing

    return Labelled((left.axes[0], right.axes[1]), merged([*spread(left, 1), *spread(right, 0)]))


_RULES: dict[str | Kind, Callable[[Use, _Marks], Labelled | None]] = {
    Kind.ELEMENTWISE: _elementwise,
    # `np.where` gives a plain array, and a variable is one.
    **dict.fromkeys(("Where", "Assign"), lambda use, marks: None),
    **dict.fromkeys(("Sum", "Prod", "Max", "Min", "ArgMax", "ArgMin"), _reduction),
    **dict.fromkeys(("CumSum", "CumProd"), _accumulation),
    "Transpose": _transpose,
    "Reshape": _reshape,
    "MatMul": _product,
}
