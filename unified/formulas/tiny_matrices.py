"""LAPACK's algorithms spelt out for tiny matrices, so that vectors can run across a stack.

An element is a formula for compiled code, or an array that has it for each matrix.

Rounding differs from LAPACK's. That could decide whether a matrix counts as singular, so each
factorisation also says whether the matrix is clearly not.
"""

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from unified.formulas.values import V

#: A list of rows.
Matrix: TypeAlias = Sequence[Sequence[V]]

# Of a matrix scaled to 1, a determinant that is well above what rounding could make of 0.
_CLEAR_OF_ZERO = 2.0**-32


def _size(x: V) -> V:
    return x.__abs__()  # mypy loses the type through `abs`.


def _product(factors: Iterable[V]) -> V:
    return functools.reduce(operator.mul, factors)


def _total(terms: Iterable[V]) -> V:
    return functools.reduce(operator.add, terms)


def _less_products(start: V, xs: Sequence[V], ys: Sequence[V]) -> V:
    return functools.reduce(operator.sub, map(operator.mul, xs, ys), start)


def transposed(a: Matrix[V]) -> Matrix[V]:
    """The columns."""
    return list(zip(*a, strict=True))


def _swap(column: list[V], k: int, other: V) -> None:
    """Exchange element `k` with that one or a later one, which is counted from 1."""
    first = column[k]
    for i in range(k + 1, len(column)):
        is_it = other.equals(i + 1)
        column[k], column[i] = is_it.select(column[i], column[k]), is_it.select(first, column[i])


def lu(a: Matrix[V]) -> tuple[Matrix[V], list[V], V]:
    """`getrf`'s factors and swaps, all as floats, and whether the matrix is clearly regular."""
    columns, swaps, n = [list(column) for column in transposed(a)], [], len(a)
    scale = _product(_total(map(_size, column)) for column in columns)
    for k, current in enumerate(columns):
        largest = _size(current[k])
        row = largest.like(k + 1)
        for i in range(k + 1, n):
            is_larger = _size(current[i]) > largest
            largest, row = (
                is_larger.select(_size(current[i]), largest),
                is_larger.select(i + 1, row),
            )
        swaps.append(row)
        for column in columns:
            _swap(column, k, row)
        for i in range(k + 1, n):
            current[i] = current[i] / current[k]
            for column in columns[k + 1 :]:
                column[i] = column[i] - current[i] * column[k]
    is_clear = _size(_product(columns[k][k] for k in range(n))) > scale * _CLEAR_OF_ZERO
    return transposed(columns), swaps, is_clear


def cholesky(a: Matrix[V], sqrt: Callable[[V], V]) -> tuple[Matrix[V], V]:
    """The matrix with the factor in its lower triangle, and whether it is clearly definite."""
    factor, squares = [list(row) for row in a], []
    for k, current in enumerate(factor):
        squares.append(_less_products(current[k], current[:k], current[:k]))
        current[k] = sqrt(squares[-1])
        for row in factor[k + 1 :]:
            row[k] = _less_products(row[k], row[:k], current[:k]) / current[k]
    # A negative square makes NaN of all later ones, and a negative last one fails the first test.
    scale = _product(a[k][k] for k in range(len(a)))
    return factor, (squares[-1] > 0) & (_product(squares) > scale * _CLEAR_OF_ZERO)


def solve_triangular(
    a: Matrix[V], b: Sequence[V], *, lower: bool, unit_diagonal: bool = False
) -> list[V]:
    """The solution for one right-hand side."""
    x, n = list(b), len(b)
    for i in range(n) if lower else reversed(range(n)):
        known = slice(i) if lower else slice(i + 1, n)
        rest = _less_products(x[i], a[i][known], x[known])
        x[i] = rest if unit_diagonal else rest / a[i][i]
    return x


def _undo_lower_and_swaps(factors: Matrix[V], swaps: Sequence[V], y: Sequence[V]) -> list[V]:
    """The last two steps of a solve with the transposed matrix."""
    x = solve_triangular(transposed(factors), y, lower=False, unit_diagonal=True)
    for k in reversed(range(len(x))):
        _swap(x, k, swaps[k])
    return x


def solve(factors: Matrix[V], swaps: Sequence[V], b: Sequence[V], *, transpose: bool) -> list[V]:
    """What `getrs` gives for one right-hand side."""
    if transpose:
        y = solve_triangular(transposed(factors), b, lower=True)
        return _undo_lower_and_swaps(factors, swaps, y)
    y = list(b)
    for k, other in enumerate(swaps):
        _swap(y, k, other)
    y = solve_triangular(factors, y, lower=True, unit_diagonal=True)
    return solve_triangular(factors, y, lower=False)


def cofactors(factors: Matrix[V], swaps: Sequence[V]) -> Matrix[V]:
    """The cofactors but for the sign of the swaps, by the recurrence of the op's kernel."""
    zero, minor = factors[0][0].like(0), factors[0][0].like(1)
    adjugate: list[list[V]] = []
    for k, column in enumerate(transposed(factors)):
        adjugate = [
            [*(x * column[k] for x in row), _less_products(zero, row, column[:k])]
            for row in adjugate
        ]
        adjugate.append([*[zero] * k, minor])
        minor = minor * column[k]
    return transposed([_undo_lower_and_swaps(factors, swaps, row) for row in adjugate])
