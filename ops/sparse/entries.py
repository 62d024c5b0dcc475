"""The arithmetic of sparse matrices, on their bare entries."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from unified.core.errors import ShapeError
from unified.core.handles import Array, ArrayHandle
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import apply
from unified.ops.basic.creation import ones, zeros
from unified.ops.basic.identity import astype
from unified.ops.basic.shaping import concat, moveaxis, reshape
from unified.ops.sparse.pattern import MatrixShape, Pattern


def constant(positions: Array) -> Tensor:
    """Indices that nobody will change, without a copy."""
    return Tensor(ArrayHandle(np.asarray(positions, np.int64)))


def _is_everything(positions: Array, size: object) -> bool:
    return positions.shape == (size,) and np.array_equal(positions, np.arange(len(positions)))


def pick(x: Tensor, positions: Array) -> Tensor:
    """`x[positions]`, which are known to be in range."""
    if _is_everything(positions, x.shape[0]):
        return Tensor(x.handle)
    return apply("Gather", x, constant(positions))


def add_up(values: Tensor, positions: Array, size: int) -> Tensor:
    """So many rows, each the sum of the values that have its position."""
    if _is_everything(positions, size):
        return Tensor(values.handle)
    blank = zeros((size, *values.shape[1:]), dtype=values.dtype)
    return apply("Scatter", blank, values, constant(positions), accumulate=True)


class Entries(NamedTuple):
    """A matrix, as a value for each entry of a pattern. Those at one place add up."""

    values: Tensor
    pattern: Pattern

    @property
    def shape(self) -> MatrixShape:
        """That of the matrix."""
        return self.pattern.shape

    @property
    def transposed(self) -> "Entries":
        """The transpose, which has the very same values."""
        return Entries(self.values, self.pattern.transposed)

    def canonical(self) -> "Entries":
        """The same matrix, row by row and with no place twice."""
        if self.pattern.is_canonical:
            return self
        pattern, sources, targets = self.pattern.merging
        if len(pattern) == len(self.pattern):
            return Entries(pick(self.values, sources), pattern)
        return Entries(add_up(self.values, targets, len(pattern)), pattern)

    def kept(self, mask: Array) -> "Entries":
        """Without the entries at which the mask is false."""
        positions = np.flatnonzero(mask)
        return Entries(pick(self.values, positions), self.pattern.taken(positions))

    def moved(self, shape: MatrixShape, rows: Array, columns: Array) -> "Entries":
        """The same values at other places."""
        return Entries(self.values, Pattern(shape, rows, columns))

    def dense(self) -> Tensor:
        """The whole matrix."""
        flat = add_up(self.values, self.pattern.places, self.shape[0] * self.shape[1])
        return apply("Reshape", flat, shape=self.shape)

    def at(self, rows: Array, columns: Array) -> Tensor:
        """The elements at these places, which are broadcast."""
        values, pattern = self.canonical()
        found = pattern.find(rows * self.shape[1] + columns)
        return pick(concat([values, zeros(1, dtype=values.dtype)]), found)

    def in_rows(self, rows: Array) -> "Entries":
        """The matrix of these rows."""
        values, pattern = self.canonical()
        which, entries = pattern.entries_in_rows(rows)
        picked = Pattern((len(rows), self.shape[1]), which, pattern.columns[entries])
        return Entries(pick(values, entries), picked)


def joined(parts: Sequence[Entries]) -> Entries:
    """The sum of some matrices of one shape, with all their entries side by side."""
    if len(shapes := {part.shape for part in parts}) > 1:
        raise ShapeError(f"cannot add sparse matrices of the shapes {sorted(shapes)}")
    rows = np.concatenate([part.pattern.rows for part in parts])
    columns = np.concatenate([part.pattern.columns for part in parts])
    return Entries(concat([part.values for part in parts]), Pattern(shapes.pop(), rows, columns))


def _in_common_dtype(a: Entries, b: Entries) -> tuple[Entries, Entries]:
    dtype = np.result_type(a.values.dtype, b.values.dtype)

    def convert(x: Entries) -> Entries:
        if x.values.dtype == dtype:
            return x
        values, pattern = x.canonical()  # Values at one place add up in their own dtype.
        return Entries(astype(values, dtype), pattern)

    return convert(a), convert(b)


def add(a: Entries, b: Entries) -> Entries:
    """The sum."""
    a, b = _in_common_dtype(a, b)
    return Entries(a.values + b.values, a.pattern) if a.pattern == b.pattern else joined([a, b])


def subtract(a: Entries, b: Entries) -> Entries:
    """The difference."""
    a, b = _in_common_dtype(a, b)  # Negated in a narrower dtype, an integer could wrap around.
    return add(a, Entries(-b.values, b.pattern))


def multiply(a: Entries, b: Entries) -> Entries:
    """The product element by element, which has the places that both have."""
    if a.shape != b.shape:
        raise ShapeError(f"cannot multiply sparse matrices of the shapes {a.shape} and {b.shape}")
    a, b = a.canonical(), b.canonical()
    found = b.pattern.find(a.pattern.places)
    is_shared = found < len(b.pattern)
    values, pattern = a.kept(is_shared)
    return Entries(values * pick(b.values, found[is_shared]), pattern)


def at_entries(pattern: Pattern, x: Tensor) -> Tensor:
    """For each entry, the element of a dense array that broadcasting pairs with it."""
    if not x.ndim:
        return x
    height, width = (1, *x.shape)[-2:]
    if x.ndim > 2 or height not in (1, pattern.shape[0]) or width not in (1, pattern.shape[1]):
        raise ShapeError(f"the shape {x.shape} does not broadcast to a sparse {pattern.shape}")
    row_stride, column_stride = 0 if height == 1 else width, 0 if width == 1 else 1
    return pick(reshape(x, -1), pattern.rows * row_stride + pattern.columns * column_stride)


def _check_product(left: Sequence[object], right: Sequence[object]) -> None:
    if not left or not right or left[-1] != right[-2:][0]:
        raise ShapeError(f"cannot multiply matrices of the shapes {left} and {right}")


def product(a: Entries, b: Entries) -> Entries:
    """The matrix product, with an entry for each of its terms."""
    _check_product(a.shape, b.shape)
    a, b = a.canonical(), b.canonical()
    left, right = b.pattern.entries_in_rows(a.pattern.columns)
    pattern = Pattern((a.shape[0], b.shape[1]), a.pattern.rows[left], b.pattern.columns[right])
    return Entries(pick(a.values, left) * pick(b.values, right), pattern)


def _times_rows(a: Entries, x: Tensor, axis: int) -> Tensor:
    x = moveaxis(x, axis, 0)
    terms = a.values[(..., *[None] * (x.ndim - 1))] * pick(x, a.pattern.columns)
    return Tensor(moveaxis(add_up(terms, a.pattern.rows, a.shape[0]), 0, axis).handle)


def times_dense(a: Entries, x: Tensor) -> Tensor:
    """`a @ x`."""
    _check_product(a.shape, x.shape)
    return _times_rows(a, x, max(x.ndim - 2, 0))


def dense_times(x: Tensor, a: Entries) -> Tensor:
    """`x @ a`."""
    _check_product(x.shape, a.shape)
    return _times_rows(a.transposed, x, x.ndim - 1)


def kronecker(a: Entries, b: Entries) -> Entries:
    """The Kronecker product."""
    height, width = b.shape
    rows = a.pattern.rows[:, None] * height + b.pattern.rows
    columns = a.pattern.columns[:, None] * width + b.pattern.columns
    pattern = Pattern((a.shape[0] * height, a.shape[1] * width), rows.ravel(), columns.ravel())
    return Entries(reshape(a.values[:, None] * b.values, -1), pattern)


def diagonal_places(shape: MatrixShape, k: int) -> tuple[Array, Array]:
    """The rows and the columns of the diagonal that is `k` above the main one."""
    rows = np.arange(max(-k, 0), min(shape[0], shape[1] - k))
    return rows, rows + k


def eye(shape: MatrixShape, dtype: DTypeLike, k: int = 0) -> Entries:
    """The matrix with ones on the diagonal that is `k` above the main one."""
    pattern = Pattern(shape, *diagonal_places(shape, k))
    return Entries(ones(len(pattern), dtype=dtype), pattern)
