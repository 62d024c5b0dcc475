"""The diagonals and triangles of matrices."""

from collections.abc import Callable, Sequence
from typing import cast

import numpy as np

from unified.core import dims
from unified.core.dims import Size
from unified.core.errors import ArgumentError, ShapeError
from unified.core.handles import Array
from unified.core.spec import as_shape
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply, as_tensor
from unified.ops.basic.creation import arange, to_tensor
from unified.ops.basic.shaping import as_integer, moveaxis, reshape
from unified.ops.basic.viewing import as_view
from unified.ops.math.logic import where


def _flat_diagonal(rows: Size, columns: Size, offset: int) -> tuple[Size, Size, Size]:
    """Where a diagonal lies in a flattened matrix, as a slice's start, stop and step."""
    row, column, step = max(-offset, 0), max(offset, 0), columns + 1
    start, length = row * columns + column, dims.minimum(rows - row, columns - column)
    return (
        (0, 0, 1)
        if dims.bounds(length)[1] <= 0
        else (start, start + dims.maximum(length, 0) * step, step)
    )


def diagonal(x: TensorLike, /, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """A diagonal of the matrices in two axes, as a new last axis. As in NumPy, it is read-only.

    A positive `offset` is above the main diagonal.
    """
    offset = as_integer(offset, "a diagonal's offset")

    def take(parent: Tensor) -> Tensor:
        matrices = moveaxis(parent, (axis1, axis2), (-2, -1))
        *leading, rows, columns = matrices.shape
        flat = reshape(matrices, (*leading, rows * columns))
        return flat[..., slice(*_flat_diagonal(rows, columns, offset))].copy()

    result = take(as_tensor(x)._without_view())
    return as_view(result, x, take, None, lambda a: a.diagonal(offset, axis1, axis2))


def diag(x: TensorLike, /, k: int = 0) -> Tensor:
    """The `k`th diagonal of a matrix; or, of a vector, the matrix with it on that diagonal."""
    x, k = as_tensor(x), as_integer(k, "a diagonal's offset")
    if x.ndim == 2:
        return diagonal(x, k)
    if x.ndim != 1:
        raise ShapeError(
            f"diag takes a vector or a matrix, not the shape {x.shape}; use un.diagonal for a stack"
        )
    size = x.size + abs(k)
    flat = apply("Unslice", x, key=(_flat_diagonal(size, size, k),), shape=(size * size,))
    return apply("Reshape", flat, shape=(size, size))


def _diagonal_offsets(x: Tensor) -> Tensor:
    """For each place in a matrix, the number of its diagonal. A vector stands for every row."""
    if not x.ndim:
        raise ShapeError("a triangle is part of a matrix, but this tensor has no axes")
    rows, columns = (x.shape * 2)[-2:]
    return arange(columns) - reshape(arange(rows), (rows, 1))


def tril(x: TensorLike, /, k: int = 0) -> Tensor:
    """Each matrix in the last two axes, with zeros above its `k`th diagonal."""
    x = as_tensor(x)
    return where(_diagonal_offsets(x) <= as_integer(k, "a diagonal's offset"), x, False)


def triu(x: TensorLike, /, k: int = 0) -> Tensor:
    """Each matrix in the last two axes, with zeros below its `k`th diagonal."""
    x = as_tensor(x)
    return where(_diagonal_offsets(x) >= as_integer(k, "a diagonal's offset"), x, False)


def _triangle_indices(
    find: Callable[..., Sequence[Array]], n: int, k: int, m: int | None
) -> tuple[Tensor, Tensor]:
    height, width = as_shape((n, n if m is None else m))
    rows, columns = find(height, as_integer(k, "a diagonal's offset"), width)
    return to_tensor(rows), to_tensor(columns)


def tril_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Tensor, Tensor]:
    """The rows and columns of what `tril` keeps of an `n` by `m` matrix, by default square."""
    return _triangle_indices(np.tril_indices, n, k, m)


def triu_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Tensor, Tensor]:
    """The rows and columns of what `triu` keeps of an `n` by `m` matrix, by default square."""
    return _triangle_indices(np.triu_indices, n, k, m)


def diag_indices(n: Size, ndim: int = 2) -> tuple[Tensor, ...]:
    """The index of the main diagonal of a tensor that has `ndim` axes of size `n`."""
    size, count = as_shape((n, ndim))
    return tuple(arange(size) for _ in range(count))


def fill_diagonal(x: Tensor, /, val: TensorLike) -> None:
    """Write to the main diagonal of `x` in place. Too few values are repeated."""
    if not isinstance(x, Tensor):
        raise ArgumentError(
            f"fill_diagonal writes into a tensor, not a {type(x).__name__}; use un.asarray first"
        )
    if x.ndim < 2 or (x.ndim > 2 and len(set(x.shape)) > 1):
        raise ShapeError(f"fill_diagonal takes a matrix, or more axes of one size, not {x.shape}")
    values, count = reshape(val, as_tensor(val).size), min(x.shape)
    if values.size:
        x[diag_indices(count, x.ndim)] = values[np.arange(cast(int, count)) % values.size]
