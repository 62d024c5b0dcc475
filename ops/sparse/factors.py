"""Factorising by SuperLU, and remembering the latest factors.

A solve, its gradient and the later steps of a loop are separate ops, which find the same factors
here by the matrix's contents. So factors need not be a kind of value that graphs know.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import structural_rank
from scipy.sparse.linalg import spilu, splu

from unified.core.handles import Array
from unified.core.process.caches import Cache, cached_property
from unified.ops.linalg.matrices import double_dtype
from unified.ops.sparse.pattern import Pattern
from unified.ops.sparse.reading import checked_pattern

_MOST_STRUCTURES, _MOST_FACTORS, _MOST_BYTES = 8, 16, 2**28
# With more than this times the root of the size, a row counts as dense.
_DENSE_ROW = 10
_NO_PIVOTING = {"diag_pivot_thresh": 0.0, "options": {"SymmetricMode": True}}


class Structure:
    """What is worked out once for all matrices of one pattern."""

    def __init__(self, pattern: Pattern) -> None:
        self.pattern, self.size = pattern, pattern.shape[0]

    def _matrix(self, layout: Pattern, values: Array) -> Any:
        """SciPy's matrix of these values, where `layout` is the pattern of its transpose."""
        merged, _, targets = layout.merging
        data = np.zeros(len(merged), values.dtype)
        np.add.at(data, targets, values)
        return scipy.sparse.csc_array((data, merged.columns, merged.row_starts), layout.shape)

    def matrix(self, values: Array) -> Any:
        """SciPy's matrix of these values."""
        return self._matrix(self.pattern.transposed, values)

    def ordered_matrix(self, values: Array) -> Any:
        """The same, with its rows and columns in the order of elimination."""
        return self._matrix(self.ordered.transposed, values)

    @cached_property
    def _ones(self) -> Any:
        return self.matrix(np.ones(len(self.pattern)))

    @cached_property
    def is_singular(self) -> bool:
        """Whether it is so whatever the values. SuperLU does not cope with that."""
        return not self._ones.diagonal().all() and structural_rank(self._ones) < self.size

    @cached_property
    def is_triangular(self) -> bool:
        """Whether it needs no elimination."""
        rows, columns = self.pattern.rows, self.pattern.columns
        return bool(np.all(rows >= columns) or np.all(rows <= columns))

    @cached_property
    def ranks(self) -> Array:
        """For each unknown, its turn in an elimination along the diagonal that fills in little."""
        if self.is_triangular:
            return np.arange(self.size)
        graph = (self._ones + self._ones.T).tocsc()
        # Minimum degree takes quadratic time over a dense row, which is best left to the end.
        is_dense = np.diff(graph.indptr) > _DENSE_ROW * self.size**0.5
        ranks, rest = np.empty(self.size, np.int64), np.flatnonzero(~is_dense)
        ranks[is_dense] = np.arange(len(rest), self.size)
        if len(rest):
            # SciPy gives an ordering only with factors. These are nearly empty, and cost little.
            dominant = scipy.sparse.diags_array(1 + 2 * graph.sum(0)) + graph
            part = dominant.tocsr()[rest][:, rest].tocsc()
            ranks[rest] = spilu(part, 1, 1, permc_spec="MMD_AT_PLUS_A", **_NO_PIVOTING).perm_c
        return ranks

    @cached_property
    def ordered(self) -> Pattern:
        """The pattern in that order."""
        ranks, pattern = self.ranks, self.pattern
        return Pattern(pattern.shape, ranks[pattern.rows], ranks[pattern.columns])


class Factors:
    """A matrix, which is factorised in each of two ways when that is first needed."""

    def __init__(self, structure: Structure, values: Array) -> None:
        self.structure, self._values = structure, values.astype(double_dtype(values.dtype))
        self._is_unsolvable = structure.is_singular or not np.isfinite(values).all()

    def _factorised(self, matrix: Any, **options: object) -> Any:
        try:
            return None if self._is_unsolvable else splu(matrix, **options)
        except RuntimeError as error:
            if "singular" not in str(error):
                raise
            return None

    @cached_property
    def ordered_matrix(self) -> Any:
        """SciPy's matrix, in the order of elimination."""
        return self.structure.ordered_matrix(self._values)

    @cached_property
    def unpivoted(self) -> Any:
        """SuperLU's factors of the ordered matrix, with no swaps. None if a pivot is zero."""
        lu = self._factorised(self.ordered_matrix, permc_spec="NATURAL", **_NO_PIVOTING)
        turns = np.arange(self.structure.size)
        return lu if lu and np.all((lu.perm_r == turns) & (lu.perm_c == turns)) else None

    @cached_property
    def _pivoted(self) -> Any:
        return self._factorised(self.structure.matrix(self._values))

    @cached_property
    def _needs_no_pivoting(self) -> bool:
        """That holds if the diagonal dominates, or the matrix is Hermitian and definite."""
        if self.structure.is_triangular:
            return True
        a = self.structure.matrix(self._values)
        diagonal, sizes = a.diagonal(), abs(a)
        room = 2 * (1 + 1e-12) * abs(diagonal)
        if np.all(sizes.sum(0) <= room) or np.all(sizes.sum(1) <= room):
            return True
        has_one_sign = np.all(diagonal.real > 0) or np.all(diagonal.real < 0)
        if not has_one_sign or abs(a - a.conj().T).max() > 1e-14 * sizes.max():
            return False
        lu = self.unpivoted
        return lu is not None and bool(np.all(lu.U.diagonal().real * diagonal[0].real > 0))

    def solve(self, b: Array, transpose: bool) -> Array:
        """The solution for each column. It is NaN if the matrix is singular."""
        b, trans = b.astype(self._values.dtype), "T" if transpose else "N"
        if not self._is_unsolvable and self._needs_no_pivoting and self.unpivoted:
            ordered = np.empty_like(b)
            ordered[self.structure.ranks] = b
            solution: Array = self.unpivoted.solve(ordered, trans)[self.structure.ranks]
            return solution
        return self._pivoted.solve(b, trans) if self._pivoted else np.full_like(b, np.nan)

    @property
    def nbytes(self) -> int:
        """About how much memory it holds."""
        made = filter(None, map(vars(self).get, ["unpivoted", "_pivoted"]))
        return (
            sum(2 * lu.nnz * (self._values.itemsize + 4) for lu in made) + 4 * self._values.nbytes
        )


class _ContentKey(NamedTuple):
    """A key that is compared and never hashed, as a difference shows in the first few bytes."""

    contents: tuple[object, ...]

    def __hash__(self) -> int:
        return 0


_structures: Cache[Structure] = Cache(_MOST_STRUCTURES)
_factors: Cache[Factors] = Cache(_MOST_FACTORS)


def factors_of(values: Array, rows: Array, columns: Array, size: int) -> Factors:
    """The factors of the square matrix that has these triplets."""
    key = _ContentKey((size, rows.tobytes(), columns.tobytes()))
    if (structure := _structures.get(key)) is None:
        structure = _structures.put(key, Structure(checked_pattern(rows, columns, (size, size))))
    key = _ContentKey((structure, values.dtype, values.tobytes()))
    if (factors := _factors.get(key)) is None:
        _factors.trim(lambda held: sum(x.nbytes for x in held) > _MOST_BYTES)
        factors = _factors.put(key, Factors(structure, values))
    return factors
