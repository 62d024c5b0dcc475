"""Where tensors meet pandas outside any op: `frame @ tensor`, picking rows, and methods."""

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from unified.core.context import before_entering
from unified.core.dtypes import is_inexact
from unified.core.errors import DroppedGradientError, TracingError
from unified.core.handles import Array, ArrayHandle
from unified.core.marks import MARKED, Use, internally, put_mark
from unified.core.origin import is_our_module
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, as_tensor, holds_tensors
from unified.core.tensor.labels import (
    Labelled,
    PandasDefaultWarning,
    changed,
    check_labels,
    check_positions,
    labels_of,
)
from unified.core.tensor.tables import Table, is_table
from unified.core.warnings import warn
from unified.ops.array.indexing import get_item
from unified.ops.linalg.matmul import matmul


def _deferring(dot: Callable[[Table, TensorLike], object]) -> Callable[[Table, TensorLike], object]:
    @functools.wraps(dot)
    def method(self: Table, other: TensorLike) -> object:
        if isinstance(other, Tensor) or holds_tensors(other):
            try:
                np.asarray(other)
            except (DroppedGradientError, TracingError):
                return matmul(self, other)
        return dot(self, other)

    return method


def take_over_products() -> None:
    """If pandas is loaded, let its `dot` give a tensor where it would otherwise raise.

    Unlike its other operators, `@` does not defer to `__pandas_priority__`: it calls `dot`, which
    makes an array of the other operand.
    """
    if (pandas := sys.modules.get("pandas")) is None or not hasattr(pandas, "DataFrame"):
        return
    for kind in (pandas.Series, pandas.DataFrame):
        kind.dot = _deferring(kind.dot)
    with contextlib.suppress(ValueError):  # Another thread was at it too, which does no harm.
        before_entering.remove(take_over_products)


def call_labelled_method(
    name: str, x: Tensor, args: Sequence[Any], options: Mapping[str, Any]
) -> object:
    """A method of a tensor that has labels. A few differ from NumPy's function of their name."""
    if name == "dot" and len(args) == 1 and not options and np.ndim(args[0]) in (1, 2):
        return matmul(x, args[0])
    if name in ("std", "var") and len(args) < 4 and not {"ddof", "correction"} & options.keys():
        warn(
            f"pandas' .{name}() has ddof=1, but that of a tensor has ddof=0, as in NumPy. "
            "Say which you mean",
            PandasDefaultWarning,
        )
    return getattr(np, name)(x, *args, **options)


def call_with_labels(function: Callable[..., Tensor], inputs: Sequence[TensorLike]) -> Tensor:
    """An elementwise function whose steps would lose the labels, which its result should have."""
    tensors = list(map(as_tensor, inputs))
    marks = [labels_of(x._handle) for x in tensors]
    if not any(marks):
        return function(*inputs)
    with internally():
        result = function(*tensors)
    use = Use("Add", {}, [x._handle for x in tensors], [result._handle])
    for mark in filter(None, Labelled.follow(use, marks)):
        put_mark(result._handle, Labelled(mark.axes))  # These need not pass a NaN on.
    return result


def pass_labels_on(x: object, result: object, move: Callable[[Array], Array] | None = None) -> None:
    """Give `result` the labels of `x`. `move` does to an array what was done to a series."""
    if not (MARKED and isinstance(x, Tensor) and isinstance(result, Tensor)):
        return
    if (mark := labels_of(x._without_view().handle)) is None:
        return
    if move is None:
        put_mark(result._handle, mark if is_inexact(result.dtype) else Labelled(mark.axes))
    elif x.ndim == 1:
        labels = changed(mark.axes[0], lambda labels: labels[move(np.arange(len(labels)))])
        put_mark(result._handle, mark.moved([labels], move))


def _is_indexed_by_user() -> bool:
    """Our own functions, such as `diff`, take slices and mean their positions."""
    frame = inspect.currentframe()
    while frame is not None and is_our_module(frame.f_globals.get("__name__")):
        if frame.f_globals is not globals() and frame.f_code.co_name != "__getitem__":
            return False
        frame = frame.f_back
    return True


def _rows(index: object) -> slice | Array | None:
    """The index, if it is known and picks the same rows of a series as of an array."""
    if isinstance(index, slice):
        bounds = index.start, index.stop, index.step
        return index if all(isinstance(x, int | np.integer | None) for x in bounds) else None
    if isinstance(index, Tensor | np.ndarray) or is_table(index):
        mask = as_tensor(index)._handle  # type: ignore[arg-type]
        if isinstance(mask, ArrayHandle) and mask.dtype.kind == "b" and len(mask.shape) == 1:
            return mask.numpy()
    return None


def get_labelled_item(x: Tensor, index: object) -> Tensor:
    """`x[index]`, where rows that are picked as pandas would pick them keep their labels."""
    result = get_item(x, index)
    if not MARKED or (mark := labels_of(x._without_view().handle)) is None:
        return result
    if not _is_indexed_by_user():
        return result
    if x.ndim == 1 and isinstance(index, int | np.integer):
        check_positions(mark.axes)
    if (rows := _rows(index)) is None:
        return result
    if (isinstance(index, Tensor) or is_table(index)) and (
        picker := labels_of(as_tensor(index)._handle)  # type: ignore[arg-type]
    ):
        check_labels((mark.axes[0], picker.axes[0]))
    labels = changed(mark.axes[0], lambda labels: labels[rows])
    put_mark(result._handle, mark.moved((labels, *mark.axes[1:]), lambda mask: mask[rows]))
    return result
