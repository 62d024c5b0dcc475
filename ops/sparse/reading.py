"""The entries of a matrix, from each of the forms in which users give one."""

import copy
import operator
from typing import Any

import numpy as np

from unified.core.errors import ArgumentError, IndexingError, ShapeError, TracingError
from unified.core.handles import Array
from unified.core.process.caches import Cache
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, as_tensor, holds_tensors
from unified.core.tensor.inputs import to_array
from unified.formulas.sizes import fixed_shape
from unified.graph.known import value_if_known
from unified.ops.basic.creation import to_tensor
from unified.ops.basic.shaping import reshape
from unified.ops.sparse.entries import Entries, pick
from unified.ops.sparse.pattern import MatrixShape, Pattern

# A constant matrix is read at each use, as it may have changed. Its uses share one pattern.
_recent: Cache[Pattern] = Cache(16)


def known(value: TensorLike, role: str) -> Array:
    """The value of something that the pattern depends on."""
    array = value_if_known(as_tensor(value).handle)
    if array is None:
        raise TracingError(
            f"the pattern of a sparse matrix is fixed, so {role} cannot be traced or mapped. Keep "
            "such indices in NumPy arrays, and close over them instead of passing them to "
            "un.function"
        )
    return np.asarray(array)


def known_integers(value: TensorLike, role: str) -> Array:
    """The same, for indices. As in SciPy, they may be whole floats."""
    array = known(value, role)
    if array.dtype.kind == "c" or (array.dtype.kind == "f" and np.any(array != np.trunc(array))):
        raise IndexingError(f"{role} of a sparse matrix should be integers, not {array.dtype}")
    return array.astype(np.int64)


def as_matrix_shape(shape: Any) -> MatrixShape:
    """Two sizes, whose product still fits in 64 bits."""
    sizes = [*map(operator.index, shape)] if np.iterable(shape) else []
    if len(sizes) != 2 or min(sizes) < 0 or sizes[0] * sizes[1] >= 2**63:
        raise ShapeError(f"the shape of a sparse matrix is two sizes, not {shape!r}")
    return sizes[0], sizes[1]


def checked_pattern(rows: TensorLike, columns: TensorLike, shape: object = None) -> Pattern:
    """The pattern of these places. The shape is by default the least that holds them."""
    indices = known_integers(rows, "the rows"), known_integers(columns, "the columns")
    if indices[0].ndim != 1 or indices[0].shape != indices[1].shape:
        shapes = f"{indices[0].shape} and {indices[1].shape}"
        raise ShapeError(f"the rows and the columns should be vectors of one length, not {shapes}")
    sizes = as_matrix_shape([x.max(initial=-1) + 1 for x in indices] if shape is None else shape)
    for name, index, size in zip(("row", "column"), indices, sizes, strict=True):
        if len(outside := index[(index < 0) | (index >= size)]):
            raise IndexingError(f"the {name} {outside[0]} is outside a matrix of shape {sizes}")
    return Pattern(sizes, *indices)


def with_values(values: TensorLike, pattern: Pattern) -> Entries:
    """The entries, if there is one value for each."""
    tensor = to_tensor(values)
    if tensor.shape != (len(pattern),):
        raise ShapeError(f"{len(pattern)} entries need as many values, not shape {tensor.shape}")
    return Entries(tensor, pattern)


def _rows_of(row_starts: Array) -> Array:
    return np.repeat(np.arange(len(row_starts) - 1), np.diff(row_starts))


def from_compressed_rows(
    values: TensorLike, columns: TensorLike, row_starts: TensorLike, shape: MatrixShape | None
) -> Entries:
    """From SciPy's `(data, indices, indptr)`."""
    starts, indices = known_integers(row_starts, "indptr"), known_integers(columns, "indices")
    if starts.ndim != 1 or not len(starts) or starts[0] or np.any(np.diff(starts) < 0):
        raise ArgumentError("indptr should be a vector that starts at 0 and never decreases")
    shape = shape or (len(starts) - 1, int(indices.max(initial=-1)) + 1)
    if len(starts) != shape[0] + 1:
        raise ShapeError(f"indptr should have {shape[0] + 1} elements, not {len(starts)}")
    return with_values(values, checked_pattern(_rows_of(starts), indices, shape))


def from_dense(matrix: TensorLike) -> Entries:
    """Every element of a tensor, as any may be other than zero; of an array, those that are."""
    is_tensor = isinstance(matrix, Tensor) or holds_tensors(matrix)
    given = to_tensor(matrix) if is_tensor else to_array(matrix)
    shape = as_matrix_shape(given.shape)
    pattern = Pattern(shape, *np.nonzero(np.ones(shape, bool) if is_tensor else given))
    return Entries(pick(reshape(given, -1), pattern.places), pattern)


def from_scipy(matrix: Any, data: Tensor | None = None) -> Entries:
    """From a matrix of SciPy's, in the order of its format. `data` may stand in for its own."""
    shape = as_matrix_shape(matrix.shape)
    if matrix.format in ("csr", "csc"):
        places = _rows_of(matrix.indptr), matrix.indices[: matrix.nnz].astype(np.int64)
        pattern = Pattern(shape, *places[:: 1 if matrix.format == "csr" else -1])
        values = as_tensor(matrix.data if data is None else data)
        values = values if values.size == matrix.nnz else values[: matrix.nnz]
    elif matrix.format == "coo":
        pattern = Pattern(shape, *(x.astype(np.int64) for x in matrix.coords))
        values = as_tensor(matrix.data if data is None else data)
    else:
        if data is not None:  # Numbers in place of the values show where each of these goes.
            matrix = copy.copy(matrix)
            matrix.data = 1 + np.arange(int(data.size)).reshape(fixed_shape(data.shape))
        triplets = matrix.tocoo()
        pattern = Pattern(shape, *(x.astype(np.int64) for x in triplets.coords))
        values = as_tensor(triplets.data) if data is None else reshape(data, -1)[triplets.data - 1]
    return with_values(values, _recent.get(pattern) or _recent.put(pattern, pattern))
