"""Solves, determinants and the Cholesky factor of complex matrices. See `solve_rules`."""

import math
import operator
from collections.abc import Sequence
from typing import TypeAlias

from unified.core.dtypes import bool_, float64, int32
from unified.formulas.sizes import FixedShape, fixed_shape
from unified.graph.ir import Node, Value
from unified.native.ir.expr import Buffer, Expr, const, select
from unified.native.ir.indexing import affine, clamp, flat_offset, indices, view, within
from unified.native.ir.lapack import EachMatrix, LuFactorisation, Routine
from unified.native.ir.traversal import substitute
from unified.native.lower.complex_rules import interleave, parts_of
from unified.native.lower.lowering import Lowering, lowers_complex, shape_of
from unified.native.lower.math_rules import any_along, reduce
from unified.native.lower.solve_rules import (
    LU,
    in_triangle,
    raise_if,
    solving_routines,
    swap_signs,
    takes_32_bit_integers,
)
from unified.native.math.exact import cast
from unified.native.math.registry import FORMULAS, NoFormulaError

_Parts: TypeAlias = tuple[Expr, Expr]


def _shape(z: Value) -> FixedShape:
    """Without the axis of the two parts."""
    return fixed_shape(z.spec.shape)


def _stack_size(node: Node) -> int:
    """How many matrices it works on. Declines empty operands, and a LAPACK of another kind."""
    if not (all(x.spec.size for x in node.inputs) and takes_32_bit_integers()):
        raise NoFormulaError
    return math.prod(_shape(node.inputs[0])[:-2])


def _to_column_major(lowering: Lowering, z: Value) -> Buffer:
    *batch, rows, columns = shape = _shape(z)
    *_, column, row = indices(stored := (*batch, columns, rows))
    moved = dict(zip(indices(shape)[-2:], (row, column), strict=True))
    real, imag = (cast(part, float64) for part in substitute(parts_of(lowering, z), moved))
    return interleave(lowering, real, imag, stored)


def _element(buffer: Buffer, shape: FixedShape, index: Sequence[Expr]) -> _Parts:
    real, imag = (flat_offset([*index, const(part)], (*shape, 2)) for part in range(2))
    return buffer.at(real), buffer.at(imag)


def _matrices(buffer: Buffer, shape: FixedShape) -> _Parts:
    """Those that lie in a buffer column by column."""
    *batch, row, column = indices(shape)
    return _element(buffer, (*shape[:-2], shape[-1], shape[-2]), [*batch, column, row])


def _diagonals(buffer: Buffer, shape: FixedShape) -> _Parts:
    *batch, along = indices(shape[:-1])
    return _element(buffer, shape, [*batch, along, along])


def _result(lowering: Lowering, y: Value, parts: _Parts) -> Expr:
    real, imag = (cast(part, Buffer.to_hold(y).dtype) for part in parts)
    return view(interleave(lowering, real, imag, _shape(y)), shape_of(y))


def _checked_result(lowering: Lowering, node: Node, faults: Buffer, parts: _Parts) -> Expr:
    """`faults` has a number for each matrix. Any but 0 raises, or gives NaN, as the node asks."""
    (y,), (real, imag) = node.outputs, parts
    if node.has_effect:
        raise_if(lowering, node, view(faults, (faults.size,)).differs(0), (faults.size,))
    if node.attrs["failure"] == "nan":
        has_failed = view(faults, (*_shape(y)[:-2], 1, 1)).differs(0)
        parts = select(has_failed, math.nan, real), select(has_failed, 0, imag)
    return _result(lowering, y, parts)


@lowers_complex("Cholesky")
def _cholesky(lowering: Lowering, node: Node) -> Expr:
    count, shape = _stack_size(node), _shape(node.inputs[0])
    factor, status, n = _to_column_major(lowering, node.inputs[0]), Buffer(int32, count), shape[-1]
    routine = Routine("zpotrf", [b"L", n, factor, n, status])
    lowering.schedule.append(EachMatrix([routine], count, updated=[factor], written=[status]))
    real, imag = (select(in_triangle(shape, lower=True), x, 0) for x in _matrices(factor, shape))
    return _checked_result(lowering, node, status, (real, imag))


def _lu(lowering: Lowering, a: Value, count: int) -> LU:
    """A solve, its gradient and a determinant of one matrix share one factorisation."""
    lu: LU | None = lowering.shared.get(("LU", a))
    if lu is None:
        n, schedule = _shape(a)[-1], lowering.schedule
        schedule.close_kernels()  # With a kernel of its own, it can leave a loop.
        lu = LU(_to_column_major(lowering, a), Buffer(int32, count * n), Buffer(int32, count))
        lowering.shared["LU", a] = lu
        schedule.close_kernels()
        routines = [Routine("zgetrf", [n, n, lu.factors, n, lu.swaps, lu.status])]
        schedule.append(LuFactorisation(routines, count, (), [lu.factors], [lu.swaps, lu.status]))
    return lu


@lowers_complex("Solve")
def _solve(lowering: Lowering, node: Node) -> Expr:
    (a, b), transpose = node.inputs, node.attrs["transpose"]
    count, (n, columns) = _stack_size(node), _shape(b)[-2:]
    lu, x = _lu(lowering, a, count), _to_column_major(lowering, b)
    routines = solving_routines(lu, x, (n, columns), transpose=transpose, is_complex=True)
    lowering.schedule.append(EachMatrix(routines, count, [lu.factors, lu.swaps], [x]))
    return _checked_result(lowering, node, lu.status, _matrices(x, _shape(b)))


@lowers_complex("SolveTriangular")
def _solve_triangular(lowering: Lowering, node: Node) -> Expr:
    (a, b), attrs = node.inputs, node.attrs
    count, (n, columns) = _stack_size(node), _shape(b)[-2:]
    options = (
        b"L" if attrs["lower"] else b"U",
        b"T" if attrs["transpose"] else b"N",
        b"U" if attrs["unit_diagonal"] else b"N",
    )
    matrix, x = _to_column_major(lowering, a), _to_column_major(lowering, b)
    routine = Routine("ztrsm", [b"L", *options, n, columns, 1 + 0j, matrix, n, x, n])
    lowering.schedule.append(EachMatrix([routine], count, [matrix], [x]))
    real, imag = _diagonals(matrix, _shape(a))
    zeros = real.equals(0) & imag.equals(0) & const(not attrs["unit_diagonal"], bool_)
    singular = any_along(lowering, zeros, _shape(a)[:-1], [a.spec.ndim - 2])
    return _checked_result(lowering, node, singular, _matrices(x, _shape(b)))


def _product(lowering: Lowering, factors: _Parts, shape: FixedShape) -> _Parts:
    """Along the last axis. A reduction has only one total, so this multiplies half by half."""
    stored, (*batch, count) = interleave(lowering, *factors, shape), shape
    if count == 1:
        return _element(stored, shape[:-1], indices(shape[:-1]))
    halved = (*batch, (count + 1) // 2)
    *outer, first = indices(halved)
    second = affine([(first, 1)], halved[-1])
    (a, b), (c, d) = (_element(stored, shape, [*outer, i]) for i in (first, clamp(second, count)))
    is_paired = within(second, count)
    products = select(is_paired, a * c - b * d, a), select(is_paired, a * d + b * c, b)
    return _product(lowering, products, halved)


@lowers_complex("Det", "Slogdet")
def _determinant(lowering: Lowering, node: Node) -> list[Expr]:
    (a,), shape = node.inputs, _shape(node.inputs[0])[:-1]
    lu = _lu(lowering, a, _stack_size(node))
    pivots = _diagonals(lu.factors, _shape(a))
    sizes = lowering.schedule.materialise(FORMULAS["Hypot"](*pivots))
    x, y = (select(sizes.equals(0), 0, part / sizes) * swap_signs(lu, shape) for part in pivots)
    real, imag = (part + 0 for part in _product(lowering, (x, y), shape))
    terms = FORMULAS["Log"](sizes)
    logs = reduce(lowering, terms, shape, [len(shape) - 1], operator.add, const(0, float64))
    log = view(logs, shape[:-1])
    if node.op_type == "Slogdet":
        sign, size = node.outputs
        return [_result(lowering, sign, (real, imag)), cast(log, size.spec.dtype)]
    scale = FORMULAS["Exp"](log)
    return [_result(lowering, node.outputs[0], (real * scale, imag * scale))]


@lowers_complex("Cofactors")
def _cofactors(lowering: Lowering, node: Node) -> Expr:
    (a,), count = node.inputs, _stack_size(node)
    shape, n = _shape(a), _shape(a)[-1]
    lu, result = _lu(lowering, a, count), lowering.schedule.fill(const(0, float64), shape_of(a))
    routines = [
        Routine("complex_triangular_cofactors", [n, lu.factors, result]),
        Routine("ztrsm", [b"L", b"L", b"T", b"U", n, n, 1 + 0j, lu.factors, n, result, n]),
        Routine("swap_rows", [n, n, 2, result, lu.swaps, -1]),
    ]
    lowering.schedule.append(EachMatrix(routines, count, [lu.factors, lu.swaps], [result]))
    swaps = swap_signs(lu, shape[:-1])
    signs = reduce(lowering, swaps, shape[:-1], [len(shape) - 2], operator.mul, const(1, float64))
    real, imag = (view(signs, (*shape[:-2], 1, 1)) * part for part in _matrices(result, shape))
    return _result(lowering, node.outputs[0], (real, imag))
