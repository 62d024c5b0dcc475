"""Sparse matrices from diagonals, and from other matrices."""

import itertools
import operator
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from unified.core.dtypes import float64
from unified.core.errors import ArgumentError, ShapeError
from unified.core.tensor.dispatch import TensorLike
from unified.ops.array.joining import atleast_1d, atleast_2d
from unified.ops.basic.creation import to_tensor
from unified.ops.basic.shaping import broadcast_to
from unified.ops.sparse.entries import Entries, diagonal_places, eye, joined, kronecker
from unified.ops.sparse.matrix import Operand, SparseArray, csr_array, entries_of, is_sparse
from unified.ops.sparse.pattern import MatrixShape, Pattern
from unified.ops.sparse.reading import as_matrix_shape, known_integers


def _finished(result: Entries, format: str | None, dtype: DTypeLike | None = None) -> SparseArray:
    return csr_array._of(Entries(to_tensor(result.values, dtype), result.pattern)).asformat(format)


def diags_array(
    diagonals: TensorLike,
    /,
    *,
    offsets: TensorLike = 0,
    shape: MatrixShape | None = None,
    format: str | None = None,
    dtype: DTypeLike | None = None,
) -> SparseArray:
    """The matrix that has these diagonals, each so far above the main one as its offset.

    With one offset, `diagonals` is one vector. A diagonal of one value is filled with that. The
    shape is by default square, and fits the first diagonal. Integers become floats.
    """
    steps = known_integers(offsets, "the offsets")
    listed = diagonals if isinstance(diagonals, Sequence) else to_tensor(diagonals)
    if not steps.ndim and to_tensor(listed).ndim < 2:
        listed = [listed]
    vectors, steps = [atleast_1d(x) for x in listed], np.atleast_1d(steps)
    if not 0 < len(vectors) == len(steps) == len({*steps}) or any(x.ndim > 1 for x in vectors):
        raise ArgumentError(f"the offsets {steps} should differ, and each have one diagonal")
    sizes = as_matrix_shape([len(vectors[0]) + abs(steps[0])] * 2 if shape is None else shape)
    parts = []
    for vector, k in zip(vectors, steps, strict=True):
        pattern = Pattern(sizes, *diagonal_places(sizes, k))
        if len(vector) < len(pattern) and len(vector) != 1:
            raise ShapeError(f"diagonal {k} has {len(pattern)} places, but {len(vector)} values")
        parts.append(Entries(broadcast_to(vector[: len(pattern)], len(pattern)), pattern))
    result = joined(parts)
    default_dtype = None if result.values.dtype.kind in "fc" else float64
    return _finished(result, format, dtype or default_dtype)


def eye_array(
    m: int, n: int | None = None, *, k: int = 0, dtype: DTypeLike = float, format: str | None = None
) -> SparseArray:
    """An `m` by `n` matrix, by default square, with ones on the diagonal `k` above the main one."""
    shape = as_matrix_shape((m, m if n is None else n))
    return _finished(eye(shape, dtype, operator.index(k)), format)


def _block_of(matrix: Operand) -> Entries:
    is_matrix = is_sparse(matrix) or getattr(matrix, "ndim", None) == 2
    return entries_of(matrix if is_matrix else atleast_2d(matrix))


def kron(A: Operand, B: Operand, format: str | None = None) -> SparseArray:  # noqa: N803 (as in SciPy)
    """The Kronecker product of two matrices, sparse or dense."""
    return _finished(kronecker(_block_of(A), _block_of(B)), format)


def _starts(sizes: Sequence[set[int]], line: str) -> list[int]:
    """Where each row or column of blocks begins, from the sizes of its blocks."""
    for i, found in enumerate(sizes):
        if len(found) > 1:
            raise ShapeError(
                f"the blocks in {line} {i} should fit, but have {sorted(found)} {line}s"
            )
    return [*itertools.accumulate((max(found, default=0) for found in sizes), initial=0)]


def _assembled(blocks: dict[tuple[int, int], Entries], counts: MatrixShape) -> Entries:
    if not blocks:
        raise ArgumentError("there should be at least one block")
    sizes: list[list[set[int]]] = [[set() for _ in range(count)] for count in counts]
    for (i, j), block in blocks.items():
        sizes[0][i].add(block.shape[0])
        sizes[1][j].add(block.shape[1])
    tops, lefts = _starts(sizes[0], "row"), _starts(sizes[1], "column")
    return joined(
        [
            x.moved((tops[-1], lefts[-1]), x.pattern.rows + tops[i], x.pattern.columns + lefts[j])
            for (i, j), x in blocks.items()
        ]
    )


def block_array(
    blocks: Sequence[Sequence[Operand]],
    *,
    format: str | None = None,
    dtype: DTypeLike | None = None,
) -> SparseArray:
    """The matrix of these rows of blocks, sparse or dense. None stands for a block of zeros."""
    if len(widths := {len(row) for row in blocks}) != 1:
        raise ShapeError("each row should have the same number of blocks; use None for zeros")
    given = {
        (i, j): _block_of(x)
        for i, row in enumerate(blocks)
        for j, x in enumerate(row)
        if x is not None
    }
    return _finished(_assembled(given, (len(blocks), widths.pop())), format, dtype)


def hstack(
    blocks: Sequence[Operand], format: str | None = None, dtype: DTypeLike | None = None
) -> SparseArray:
    """These matrices side by side."""
    return block_array([blocks], format=format, dtype=dtype)


def vstack(
    blocks: Sequence[Operand], format: str | None = None, dtype: DTypeLike | None = None
) -> SparseArray:
    """These matrices one above another."""
    return block_array([[x] for x in blocks], format=format, dtype=dtype)


def block_diag(
    mats: Sequence[Operand], format: str | None = None, dtype: DTypeLike | None = None
) -> SparseArray:
    """These matrices along the diagonal."""
    given = {(i, i): _block_of(x) for i, x in enumerate(mats)}
    return _finished(_assembled(given, (len(given), len(given))), format, dtype)


def tril(A: Operand, k: int = 0, format: str | None = None) -> SparseArray:  # noqa: N803
    """The entries on and below the diagonal that is `k` above the main one."""
    a = entries_of(A)
    return _finished(a.kept(a.pattern.columns - a.pattern.rows <= k), format)


def triu(A: Operand, k: int = 0, format: str | None = None) -> SparseArray:  # noqa: N803
    """The entries on and above the diagonal that is `k` above the main one."""
    a = entries_of(A)
    return _finished(a.kept(a.pattern.columns - a.pattern.rows >= k), format)
