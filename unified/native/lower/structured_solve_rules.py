"""Banded matrices and explicit LU factors, real and complex, by the kernels' routines."""

import math
from collections.abc import Sequence

from unified.core.dtypes import float64, int32
from unified.formulas.sizes import FixedShape, fixed_shape
from unified.graph.ir import Node, Value
from unified.native.ir.expr import Buffer, Expr, const, select
from unified.native.ir.indexing import affine, clamp, flat_offset, indices, view
from unified.native.ir.lapack import Argument, EachMatrix, LuFactorisation, Memory, Routine
from unified.native.lower.lowering import Lowering, at_index, lowers, lowers_complex, shape_of
from unified.native.lower.solve_rules import one_based_range, raise_if, takes_32_bit_integers
from unified.native.math.exact import cast
from unified.native.math.registry import NoFormulaError, is_native


class _Matrices:
    """A stack of matrices. If they are complex, its formulas have a last axis for the two parts."""

    def __init__(self, lowering: Lowering, value: Value) -> None:
        self._lowering, self._value = lowering, value
        self._dtype = Buffer.to_hold(value).dtype
        if not (value.spec.size and is_native(self._dtype) and takes_32_bit_integers()):
            raise NoFormulaError
        *self._batch, self.rows, self.columns = fixed_shape(value.spec.shape)
        self._parts = shape_of(value)[value.spec.ndim :]
        self.count, self.letter = math.prod(self._batch), "z" if self._parts else "d"

    def _shape(self, *sides: int) -> FixedShape:
        return *self._batch, *sides, *self._parts

    def _split(self, *sides: int) -> tuple[Sequence[Expr], Expr, Expr, Sequence[Expr]]:
        index, depth = indices(self._shape(*sides)), len(self._batch)
        return index[:depth], index[depth], index[depth + 1], index[depth + 2 :]

    def copy(self, rows: range | None = None, first_column: int = 0) -> Buffer:
        """A new buffer of doubles, column by column. Beyond an edge, that edge is repeated."""
        rows = range(self.rows) if rows is None else rows
        batch, column, row, part = self._split(self.columns, len(rows))
        row = clamp(affine([(row, 1)], rows.start), self.rows)
        column = clamp(affine([(column, 1)], first_column), self.columns)
        formula = self._lowering.formula(self._value)
        element = cast(at_index(formula, self._value, [*batch, row, column, *part]), float64)
        return self._lowering.schedule.fill(element, self._shape(self.columns, len(rows)))

    def read(self, buffer: Buffer, faults: Buffer | None = None) -> Expr:
        """The formula for such a copy. It is NaN for each matrix whose fault is not 0."""
        batch, row, column, part = self._split(self.rows, self.columns)
        stored = self._shape(self.columns, self.rows)
        element: Expr = buffer.at(flat_offset([*batch, column, row, *part], stored))
        if faults is not None:
            has_failed = view(faults, (*self._batch, 1, 1, *[1] * len(part))).differs(0)
            element = select(has_failed, const(math.nan, float64), element)
        return cast(element, self._dtype)


def _factorise(
    lowering: Lowering, ab: _Matrices, lower: int, upper: int
) -> tuple[list[Buffer], Buffer, Buffer]:
    """The factors, the swaps of rows and the status. A tridiagonal matrix has four factors."""
    n, schedule = ab.columns, lowering.schedule
    swaps, status = Buffer(int32, ab.count * n), Buffer(int32, ab.count)
    schedule.close_kernels()  # With a kernel of its own, it can leave a loop.
    if lower == upper == 1 and n > 2:
        factors = [ab.copy(range(2, 3)), ab.copy(range(1, 2)), ab.copy(range(1), 1)]
        filled_in = [Buffer(float64, factors[0].size)]
        routine = Routine(f"{ab.letter}gttrf", [n, *factors, *filled_in, swaps, status])
    else:
        factors, filled_in = [ab.copy(range(-lower, ab.rows))], []
        band: list[Argument] = [lower, upper, *factors, lower + ab.rows]
        routine = Routine(f"{ab.letter}gbtrf", [n, n, *band, swaps, status])
    schedule.close_kernels()
    schedule.append(LuFactorisation([routine], ab.count, (), factors, [*filled_in, swaps, status]))
    return factors + filled_in, swaps, status


@lowers("SolveBanded")
@lowers_complex("SolveBanded")
def _solve_banded(lowering: Lowering, node: Node) -> Expr:
    ab, b = (_Matrices(lowering, x) for x in node.inputs)
    lower, upper, how = node.attrs["lower"], node.attrs["upper"], b"N"
    if node.attrs["transpose"]:
        how = b"T"
    if (key := ("banded LU", node.inputs[0], lower)) not in lowering.shared:
        lowering.shared[key] = _factorise(lowering, ab, lower, upper)
    factors, swaps, status = lowering.shared[key]
    if node.has_effect:
        raise_if(lowering, node, view(status, (ab.count,)).differs(0), (ab.count,))
    x = b.copy()
    rest: list[Argument] = [swaps, x, b.rows, Memory.IGNORED_STATUS]
    if len(factors) > 1:
        routine = Routine(f"{b.letter}gttrs", [how, b.rows, b.columns, *factors, *rest])
    else:
        band = [lower, upper, b.columns, *factors, lower + ab.rows]
        routine = Routine(f"{b.letter}gbtrs", [how, b.rows, *band, *rest])
    lowering.schedule.append(EachMatrix([routine], b.count, [*factors, swaps], [x]))
    return b.read(x, status)


@lowers("CholeskyBanded")
@lowers_complex("CholeskyBanded")
def _cholesky_banded(lowering: Lowering, node: Node) -> Expr:
    ab = _Matrices(lowering, node.inputs[0])
    factor, status = ab.copy(), Buffer(int32, ab.count)
    routine = Routine(f"{ab.letter}pbtrf", [b"L", ab.columns, ab.rows - 1, factor, ab.rows, status])
    lowering.schedule.append(EachMatrix([routine], ab.count, (), [factor], [status]))
    return ab.read(factor, status)


@lowers("Lu")
@lowers_complex("Lu")
def _lu(lowering: Lowering, node: Node) -> list[Expr]:
    """Even a tiny matrix goes to LAPACK, as other rounding could choose other pivots."""
    a, swaps = _Matrices(lowering, node.inputs[0]), Buffer.to_hold(node.outputs[1])
    factors, status = a.copy(), Memory.IGNORED_STATUS
    routine = Routine(f"{a.letter}getrf", [a.rows, a.columns, factors, a.rows, swaps, status])
    lowering.schedule.append(EachMatrix([routine], a.count, (), [factors], [swaps]))
    return [a.read(factors), view(swaps, shape_of(node.outputs[1])) - 1]


@lowers("RowOrder")
def _row_order(lowering: Lowering, node: Node) -> Expr:
    (given,), shape = node.inputs, shape_of(node.inputs[0])
    if not given.spec.size:
        raise NoFormulaError
    n, row = shape[-1], lowering.formula(given)
    swaps = lowering.schedule.fill(select(row < 0, 0, select(row < n, row, n - 1)) + 1, shape)
    order = lowering.schedule.fill(cast(view(one_based_range(n), (n,)) - 1, float64), shape)
    routine = Routine("swap_rows", [n, 1, 1, order, swaps, -1 if node.attrs["inverse"] else 1])
    lowering.schedule.append(EachMatrix([routine], math.prod(shape[:-1]), [swaps], [order]))
    return cast(view(order, shape), int32)
