"""Kernels that work on whole tiny matrices, each element of which is a formula of its own.

They fill the buffers that LAPACK would, so the rules in `solve_rules` can choose either.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from unified.core.dtypes import float64, int32
from unified.formulas import tiny_matrices as matrices
from unified.graph.ir import Value
from unified.native.ir.expr import Buffer, Expr, Var, const, intrinsic, select
from unified.native.ir.indexing import affine, flat_offset, indices
from unified.native.ir.steps import Kernel, Store
from unified.native.lower.lowering import Lowering, at_index, shape_of
from unified.native.math.exact import cast
from unified.native.target import tuning

Matrix: TypeAlias = matrices.Matrix[Expr]


def is_tiny(lowering: Lowering, a: Value) -> bool:
    """Whether spelling out the work on these square matrices would repay its compiling."""
    *batch, _, n = shape_of(a)
    is_frequent = lowering.schedule.in_loop or math.prod(batch) >= tuning.FEWEST_SPELT_OUT_MATRICES
    return is_frequent and 0 < n <= tuning.LARGEST_SPELT_OUT_MATRIX and a.spec.size > 0


class Stack:
    """One matrix of a stack, at the loop indices of the leading axes."""

    def __init__(self, lowering: Lowering, a: Value) -> None:
        self._lowering, self._a, shape = lowering, a, shape_of(a)
        self._batch, self._n = indices(shape)[:-2], shape[-1]
        self._number = flat_offset(self._batch, shape[:-2])
        self._count = math.prod(shape[:-2])

    def _offset(self, buffer: Buffer, position: int, column: Expr | None = None) -> Expr:
        """Of an element in this matrix's part of a buffer, or in one column of that."""
        parts = [(self._number, buffer.size // self._count)]
        return affine(parts if column is None else [*parts, (column, self._n)], position)

    def _column_of(self, value: Value, column: Expr) -> list[Expr]:
        formula = cast(self._lowering.cheap(value), float64)
        return [at_index(formula, value, [*self._batch, const(i), column]) for i in range(self._n)]

    def elements(self) -> Matrix:
        """The matrix, in double precision."""
        return matrices.transposed([self._column_of(self._a, const(j)) for j in range(self._n)])

    def vector_in(self, buffer: Buffer) -> list[Expr]:
        """This matrix's part of a buffer."""
        return [buffer.at(self._offset(buffer, i)) for i in range(buffer.size // self._count)]

    def matrix_in(self, buffer: Buffer) -> Matrix:
        """The same, where that is a square matrix in LAPACK's layout."""
        elements = self.vector_in(buffer)
        return [elements[i :: self._n] for i in range(self._n)]

    def _stores(
        self, buffer: Buffer, values: Iterable[Expr], column: Expr | None = None
    ) -> list[Store]:
        return [Store(buffer, self._offset(buffer, i, column), x) for i, x in enumerate(values)]

    def _run(self, stores: list[Store], *more_indices: Expr) -> None:
        domain = tuple(x for x in (*self._batch, *more_indices) if isinstance(x, Var))
        self._lowering.schedule.append(Kernel(domain, stores))

    def fill(self, *parts: Sequence[Expr]) -> list[Buffer]:
        """For each list: a new buffer, of which that is this matrix's part."""
        buffers = [Buffer(part[0].dtype, self._count * len(part)) for part in parts]
        self._run([x for pair in zip(buffers, parts, strict=True) for x in self._stores(*pair)])
        return buffers

    def solve_each_column(self, b: Value, solve: Callable[[list[Expr]], list[Expr]]) -> Buffer:
        """The solutions for the columns of `b`, in LAPACK's layout."""
        result, column = Buffer(float64, math.prod(shape_of(b))), indices(shape_of(b))[-1]
        self._run(self._stores(result, solve(self._column_of(b, column)), column), column)
        return result


def column_major(a: Matrix) -> list[Expr]:
    """The elements in LAPACK's order."""
    return [x for column in matrices.transposed(a) for x in column]


def _unless_in_doubt(is_clear: Expr, factors: Matrix, a: Matrix) -> tuple[list[Expr], list[Expr]]:
    """The factors and a status of 0; or the matrix as it was and 1, which leaves it to LAPACK."""
    pairs = zip(column_major(factors), column_major(a), strict=True)
    return [select(is_clear, *pair) for pair in pairs], [(~is_clear).to(int32)]


def lu(stack: Stack) -> list[Buffer]:
    """The factors, the status and the swaps."""
    factors, swaps, is_clear = matrices.lu(a := stack.elements())
    return stack.fill(*_unless_in_doubt(is_clear, factors, a), [row.to(int32) for row in swaps])


def cholesky(stack: Stack) -> list[Buffer]:
    """The factor and the status."""
    factor, is_clear = matrices.cholesky(a := stack.elements(), lambda x: intrinsic("sqrt", x))
    return stack.fill(*_unless_in_doubt(is_clear, factor, a))
