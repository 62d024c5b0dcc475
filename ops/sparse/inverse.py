"""The entries of an inverse that lie in the matrix's own pattern, from its factors.

With `a = l @ diag(d) @ u`, the inverse `z` has `z = diag(1 / d) @ inv(l) + (1 - u) @ z`, and the
like from the other side. Takahashi's recurrence solves these from the last column to the first, and
never needs an entry outside the pattern of the factors. It takes about as much arithmetic as
factorising does. SciPy has no routine for it, so its loops go through our own compiler.
"""

import contextvars
import functools
import math
import weakref
from typing import NamedTuple

import numpy as np

from unified.core.dtypes import float64, int64
from unified.core.handles import Array
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor
from unified.graph.capture import trace
from unified.graph.context import create_tracing_context
from unified.graph.executable import Executable
from unified.ops.basic.creation import to_tensor, zeros_like
from unified.ops.control.loops import while_loop
from unified.ops.math.logic import where
from unified.ops.sparse.factors import Factors, Structure
from unified.ops.sparse.pattern import Pattern

_LEAST_CAPACITY = 2**12


def filled_in(pattern: Pattern) -> Pattern:
    """The upper triangle, with the diagonal, that eliminating a pattern and its transpose fills."""
    size, ends = pattern.shape[0], np.sort([pattern.rows, pattern.columns], axis=0)
    upper = Pattern(pattern.shape, *ends).merging.pattern
    given, starts = upper.columns.tolist(), upper.row_starts.tolist()
    inherited: dict[int, set[int]] = {}
    rows = []
    for i in range(size):
        row = inherited.pop(i, set()).union(given[starts[i] : starts[i + 1]], [i])
        rows.append(np.array(columns := sorted(row)))
        if len(columns) > 1:  # What is left of a row passes to that of its first column.
            inherited.setdefault(columns[1], set()).update(columns[1:])
    counts = [*map(len, rows)]
    return Pattern(pattern.shape, np.repeat(np.arange(size), counts), np.concatenate(rows))


class _Triangles(NamedTuple):
    """A value for each entry `(i, j)` of the filled pattern, and one for `(j, i)`."""

    upper: Tensor
    lower: Tensor


def _search(columns: Tensor, wanted: Tensor, first: Tensor, last: Tensor) -> Tensor:
    """Where a column is among these entries. Mostly it is the first."""

    def halve(bounds: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        middle = (bounds[0] + bounds[1] + 1) >> 1
        is_reached = columns[middle] <= wanted
        return where(is_reached, middle, bounds[0]), where(is_reached, bounds[1], middle - 1)

    found: Tensor = while_loop(lambda ends: columns[ends[0]] != wanted, halve, (first, last))[0]
    return found


def _recurrence(
    size: Tensor, starts: Tensor, columns: Tensor, u: Tensor, lower: Tensor
) -> _Triangles:
    """The inverse, from unit triangles whose diagonals hold the pivots."""
    z = _Triangles(zeros_like(u), zeros_like(u))

    def invert_row(i: Tensor) -> Tensor:
        diagonal, end = starts[i], starts[i + 1]

        def take_entry(p: Tensor) -> Tensor:
            """Add the terms of `z[j, k]` and `z[k, j]`, for its column `j` and each `k >= j`."""
            own, last = starts[columns[p]], starts[columns[p] + 1] - 1

            def take_pair(state: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
                q, found, above, below = state
                found = _search(columns, columns[q], found + 1, last)
                z_jk, z_kj = z.upper[found], z.lower[found]
                z.upper[q] -= u[p] * z_jk
                z.lower[q] -= z_kj * lower[p]
                return q + 1, found, above + u[q] * z_kj, below + z_jk * lower[q]

            first = p + 1, own, u[p] * z.upper[own], z.upper[own] * lower[p]
            _, _, above, below = while_loop(lambda state: state[0] < end, take_pair, first)
            z.upper[p] -= above
            z.lower[p] -= below
            z.upper[diagonal] -= u[p] * z.lower[p]
            return p + 1

        z.upper[diagonal] = 1 / u[diagonal]
        while_loop(lambda p: p < end, take_entry, diagonal + 1)
        return i - 1

    while_loop(lambda i: i >= 0, invert_row, to_tensor(size - 1))
    return z


@functools.lru_cache(maxsize=8)
def _compiled(capacity: int) -> Executable:
    """The recurrence, for arrays of this length. Sizes are rounded up, so that few are compiled."""
    indices, values = TensorSpec((capacity,), int64), TensorSpec((capacity,), float64)
    specs = [TensorSpec((), int64), indices, indices, values, values]

    def compile_it() -> Executable:
        context = create_tracing_context("selected inverse", "native")
        return trace(_recurrence, specs, "selected inverse", context).function._executable

    # The tapes and traces of whoever runs the kernel are not to see this.
    return contextvars.Context().run(compile_it)


_filled: weakref.WeakKeyDictionary[Structure, Pattern] = weakref.WeakKeyDictionary()


def transposed_inverse(factors: Factors) -> Array:
    """For each entry `(i, j)` of the matrix, element `(j, i)` of its inverse."""
    structure, lu = factors.structure, factors.unpivoted
    if structure not in _filled:
        _filled[structure] = filled_in(structure.ordered)
    filled, size = _filled[structure], structure.size
    capacity = max(_LEAST_CAPACITY, 4 ** math.ceil(len(filled).bit_length() / 2))
    starts, columns, u, lower = (np.zeros(capacity, x) for x in (int64, int64, float64, float64))
    starts[: size + 1], columns[: len(filled)] = filled.row_starts, filled.columns
    # SuperLU leaves out the entries that happen to be zero.
    for target, triangle in ((u, lu.U.tocsr().tocoo()), (lower, lu.L.T.tocoo())):
        target[filled.find(triangle.row.astype(int64) * size + triangle.col)] = triangle.data
    pivots = u[filled.row_starts[:-1]]
    u[: len(filled)] /= np.where(filled.rows == filled.columns, 1, pivots[filled.rows])
    z_upper, z_lower = _compiled(capacity).run(np.array(size), starts, columns, u, lower)
    i, j = structure.ordered.rows, structure.ordered.columns
    found = filled.find(np.minimum(i, j) * size + np.maximum(i, j))
    entries: Array = np.where(j <= i, z_upper[found], z_lower[found])
    return entries
