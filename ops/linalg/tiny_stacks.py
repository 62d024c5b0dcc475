"""Kernels for long stacks of tiny matrices, on which a call of LAPACK for each would be slow.

Each gives its results, and for each matrix whether they hold. The others are left to LAPACK.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from unified.core.handles import Array
from unified.core.spec import TensorSpec
from unified.formulas import tiny_matrices
from unified.ops.linalg.matrices import double_dtype, each_matrix

# The calls of NumPy number about twice the cube of the side, and one of LAPACK costs some ten.
_LARGEST_SIDE, _FEWEST_MATRICES = 12, 16

_Results: TypeAlias = tuple[Array, Array]


class _Elements(np.ndarray):
    """One element of each matrix, with what `formulas.tiny_matrices` needs of a value."""

    def like(self, number: float) -> "_Elements":
        return np.full_like(self, number)

    def equals(self, number: float) -> Any:
        return self == number

    def select(self, if_true: "_Elements | float", if_false: "_Elements | float") -> "_Elements":
        return np.where(self, if_true, if_false).view(_Elements)


def _elements(a: Array) -> Any:
    """By row and column, each with one last axis, which runs over the columns of other operands."""
    moved = np.moveaxis(a, (-2, -1), (0, 1))[..., None]
    return [list(row) for row in np.array(moved, double_dtype(a.dtype), order="C").view(_Elements)]


def _rows(b: Array) -> Any:
    return list(np.array(np.moveaxis(b, -2, 0), double_dtype(b.dtype), order="C").view(_Elements))


def _from_rows(rows: Sequence[Array]) -> Array:
    return np.asarray(np.stack(rows, -2))


def _from_elements(a: Any) -> Array:
    return _from_rows([np.concatenate(row, -1) for row in a])


def _signs(swaps: Any) -> Array:
    """For each pivot: -1 if rows were swapped to get it, and otherwise 1."""
    return np.where(np.concatenate(swaps, -1) == np.arange(1, len(swaps) + 1), 1, -1)


def pivots(a: Array) -> _Results:
    """Numbers whose product is the determinant."""
    factors, swaps, is_clear = tiny_matrices.lu(_elements(a))
    return _signs(swaps) * _from_elements(factors).diagonal(0, -2, -1), is_clear


def cofactors(a: Array) -> _Results:
    """The gradient of the determinant."""
    factors, swaps, is_clear = tiny_matrices.lu(_elements(a))
    sign = _signs(swaps).prod(-1)
    return sign[..., None, None] * _from_elements(tiny_matrices.cofactors(factors, swaps)), is_clear


def solve(a: Array, b: Array, *, transpose: bool) -> _Results:
    """The solutions."""
    factors, swaps, is_clear = tiny_matrices.lu(_elements(a))
    return _from_rows(tiny_matrices.solve(factors, swaps, _rows(b), transpose=transpose)), is_clear


def solve_triangular(
    a: Array, b: Array, *, lower: bool, unit_diagonal: bool, transpose: bool
) -> _Results:
    """The solutions."""
    rows = _elements(a.mT if transpose else a)
    x = tiny_matrices.solve_triangular(
        rows, _rows(b), lower=lower != transpose, unit_diagonal=unit_diagonal
    )
    return _from_rows(x), np.all(a.diagonal(0, -2, -1), -1, keepdims=True) | unit_diagonal


def cholesky(a: Array) -> _Results:
    """The lower factor of a real matrix."""
    factor, is_clear = tiny_matrices.cholesky(_elements(a), np.sqrt)
    return np.tril(_from_elements(factor)), is_clear


def all_at_once_or_each(
    all_at_once: Callable[..., _Results],
    one: Callable[..., Sequence[Array | float]],
    spec: TensorSpec,
    *stacks: Array,
) -> Array:
    """The result of one of these kernels if that pays, and else of `one` for each matrix."""
    side = stacks[0].shape[-1]
    if side > _LARGEST_SIDE or stacks[0].size < side**2 * max(_FEWEST_MATRICES, side**3):
        return each_matrix(one, [spec], *stacks)[0]
    result, is_clear = all_at_once(*stacks)
    if (doubted := ~np.asarray(is_clear)[..., 0]).any():
        part = TensorSpec(result[doubted].shape, result.dtype)
        result[doubted] = each_matrix(one, [part], *[x[doubted] for x in stacks])[0]
    return result.astype(spec.dtype, copy=False)
