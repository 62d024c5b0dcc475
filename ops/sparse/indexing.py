"""Reading and replacing rows, columns and elements of a sparse matrix."""

from typing import NamedTuple

import numpy as np

from unified.core.errors import IndexingError
from unified.core.handles import Array
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike
from unified.ops.basic.creation import to_tensor, zeros
from unified.ops.basic.identity import astype
from unified.ops.basic.shaping import broadcast_to, reshape
from unified.ops.sparse.entries import Entries, joined, pick
from unified.ops.sparse.pattern import MatrixShape, Pattern
from unified.ops.sparse.reading import known


class Selection(NamedTuple):
    """What an index picks."""

    rows: Array
    columns: Array
    #: Whether it is every row with every column. Otherwise the two are broadcast, and paired.
    is_block: bool


def _positions(index: TensorLike | slice, size: int) -> Array:
    if isinstance(index, slice):
        parts = (x if x is None else int(known(x, "a slice")) for x in _bounds(index))
        return np.arange(*slice(*parts).indices(size))
    array = known(index, "an index")
    if array.dtype.kind == "b" and array.shape == (size,):
        return np.flatnonzero(array)
    if array.dtype.kind not in "iu" and array.size:
        raise IndexingError(f"an index holds integers, or {size} booleans; not {array!r:.60}")
    if len(outside := array[(array < -size) | (array >= size)]):
        raise IndexingError(f"the index {outside[0]} is out of range for an axis of size {size}")
    return array.astype(np.int64) % max(size, 1)


def _bounds(index: slice) -> tuple[TensorLike | None, ...]:
    return index.start, index.stop, index.step


def select(key: object, shape: MatrixShape) -> Selection:
    """What `a[key]` means, for a matrix of this shape."""
    items = [slice(None) if x is ... else x for x in (key if isinstance(key, tuple) else (key,))]
    if not 0 < len(items) <= 2 or any(x is None for x in items):
        raise IndexingError(f"a sparse matrix takes an index for its rows and its columns: {key!r}")
    first, second = [*items, slice(None)][:2]
    rows, columns = _positions(first, shape[0]), _positions(second, shape[1])
    if isinstance(first, slice) or isinstance(second, slice):
        if max(rows.ndim, columns.ndim) > 1:
            raise IndexingError("beside a slice, an index of a sparse matrix is at most a vector")
        return Selection(rows, columns, is_block=True)
    if rows.ndim == 2 and rows.shape[1] == 1 and columns.shape[:-1] in ((), (1,)):  # As `np.ix_`.
        return Selection(rows.ravel(), columns.ravel(), is_block=True)
    return Selection(rows, columns, is_block=False)


def block(a: Entries, rows: Array, columns: Array) -> Entries:
    """The matrix of these rows and columns."""
    a = a.in_rows(rows.ravel())
    if np.array_equal(columns, np.arange(a.shape[1])):
        return a
    return a.transposed.in_rows(columns.ravel()).transposed


def _last_of_each(new: Entries) -> Entries:
    """Of several writes to one place, only the last."""
    backwards = np.unique(new.pattern.places[::-1], return_index=True)[1]
    last = len(new.pattern) - 1 - backwards
    return Entries(pick(new.values, last), new.pattern.taken(last))


def _written(selection: Selection, value: Entries | TensorLike, shape: MatrixShape) -> Entries:
    """The entries that an assignment adds."""
    rows, columns, is_block = selection
    if isinstance(value, Entries):
        if is_block and value.shape == (rows.size, columns.size):
            value = value.canonical()
            places = rows.ravel()[value.pattern.rows], columns.ravel()[value.pattern.columns]
            return value.moved(shape, *places)
        value = value.dense()
    if not isinstance(value, Tensor) and np.isscalar(value) and value == 0:
        return Entries(to_tensor([]), Pattern(shape, [], []))
    rows, columns = np.broadcast_arrays(
        rows[..., None] if is_block and columns.ndim else rows, columns
    )
    values = to_tensor(value)
    if values.size != rows.size:
        values = broadcast_to(values, rows.shape)
    return Entries(reshape(values, -1), Pattern(shape, rows.flatten(), columns.flatten()))


def replaced(
    a: Entries, selection: Selection, value: Entries | TensorLike, *, keeps_zeros: bool
) -> Entries:
    """`a`, with other values at the selected places. Its entries there may stay, as zeros."""
    rows, columns, is_block = selection
    if is_block:
        is_replaced = np.isin(a.pattern.rows, rows) & np.isin(a.pattern.columns, columns)
    else:
        is_replaced = np.isin(a.pattern.places, rows * a.shape[1] + columns)
    values, pattern = _last_of_each(_written(selection, value, a.shape))
    parts = [a.kept(~is_replaced), Entries(astype(values, a.values.dtype), pattern)]
    if keeps_zeros:
        cleared = a.pattern.taken(np.flatnonzero(is_replaced))
        parts.append(Entries(zeros(len(cleared), dtype=a.values.dtype), cleared))
    return joined(parts).canonical()
