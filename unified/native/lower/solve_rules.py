"""Solves, determinants and the Cholesky factor, through LAPACK.

Each operand is copied to a buffer of doubles, column by column, and the routine works on that in
place. Only a triangular solve keeps to single precision, as SciPy's does. The routines are those
that the ops' kernels call, so the two find the same faults. Tiny matrices are spelt out instead,
and reach LAPACK only if they are close to having a fault.
"""

import math
import operator
from functools import cache, partial

import numpy as np
from attrs import evolve, frozen

from unified.core.dtypes import DType, bool_, float64, int32
from unified.formulas import edge_cases, tiny_matrices as matrices
from unified.formulas.sizes import FixedShape
from unified.graph.ir import Node, Value
from unified.native.ir.expr import Buffer, Expr, Var, const, select
from unified.native.ir.indexing import flat_offset, indices, stride, view
from unified.native.ir.lapack import Argument, EachMatrix, LuFactorisation, Memory, Routine
from unified.native.ir.steps import HostCall
from unified.native.ir.traversal import loads
from unified.native.lower import tiny_matrices
from unified.native.lower.lowering import Lowering, at_index, lowers, shape_of
from unified.native.lower.math_rules import any_along, reduce
from unified.native.lower.tiny_matrices import Stack, is_tiny
from unified.native.math.exact import cast
from unified.native.math.registry import FORMULAS, NoFormulaError, is_native
from unified.native.target import externals


def _transposed(shape: FixedShape) -> FixedShape:
    return *shape[:-2], shape[-1], shape[-2]


@cache
def takes_32_bit_integers() -> bool:
    """Whether SciPy's C functions do. In a build for 64 bits, their signatures say `int64_t`."""
    return "(char *, int *, " in externals.exports("scipy.linalg.cython_lapack")["dpotrf"]


def stack_size(value: Value) -> int:
    """How many matrices it holds. Declines complex ones, and all if LAPACK is of another kind."""
    if not (is_native(value.spec.dtype) and takes_32_bit_integers()):
        raise NoFormulaError
    return math.prod(shape_of(value)[:-2])


def to_column_major(
    lowering: Lowering, value: Value, formula: Expr | None = None, dtype: DType = float64
) -> Buffer:
    """A new buffer, laid out for LAPACK, that holds `value` or a formula of its shape."""
    shape = _transposed(shape_of(value))
    *batch, column, row = indices(shape)
    element = at_index(formula or lowering.formula(value), value, [*batch, row, column])
    return lowering.schedule.fill(cast(element, dtype), shape)


def from_column_major(buffer: Buffer, shape: FixedShape, stored: FixedShape | None = None) -> Expr:
    """The formula for matrices in that layout, or for the corners of larger ones."""
    *batch, row, column = indices(shape)
    return buffer.at(flat_offset([*batch, column, row], _transposed(stored or shape)))


def one_based_range(size: int) -> Buffer:
    """The numbers from 1 to `size`, as LAPACK counts."""
    return Buffer(int32, size, np.arange(1, size + 1, dtype=int32))


def in_triangle(shape: FixedShape, *, lower: bool) -> Expr:
    """Whether an element of these matrices lies in one triangle, or on the diagonal."""
    numbers = one_based_range(max(shape[-2:]))
    row, column = map(numbers.at, indices(shape)[-2:])
    return row >= column if lower else row <= column


def raise_if(lowering: Lowering, node: Node, faults: Expr, shape: FixedShape) -> None:
    """If there is any fault, the node's kernel runs, to raise the error."""
    fault = any_along(lowering, faults, shape, range(len(shape)))
    lowering.schedule.append(HostCall(node, lowering.host_operands(node), [], only_if=fault))


def _nan_if_asked(node: Node, faults: Expr, result: Expr) -> Expr:
    """The node's result. Where failures are values, it is NaN for each matrix that has a fault."""
    if node.attrs["failure"] == "nan":
        result = select(faults, math.nan, result)
    return cast(result, node.outputs[0].spec.dtype)


def _for_each_matrix(flags: Buffer, a: Value) -> Expr:
    """One number for each matrix, ready to broadcast against it."""
    return view(flags, (*shape_of(a)[:-2], 1, 1))


def _empty_result(node: Node) -> Expr:
    return const(0, node.outputs[0].spec.dtype)


@lowers("Cholesky")
def _cholesky(lowering: Lowering, node: Node) -> Expr:
    (a,), shape = node.inputs, shape_of(node.inputs[0])
    count, n = stack_size(a), shape[-1]
    if not a.spec.size:
        return _empty_result(node)
    if is_tiny(lowering, a):
        factor, status = tiny_matrices.cholesky(Stack(lowering, a))
        step = EachMatrix((), count, updated=[factor, status], only_if=status)
    else:
        factor, status = to_column_major(lowering, a), Buffer(int32, count)
        step = EachMatrix((), count, updated=[factor], written=[status])
    lowering.schedule.append(
        evolve(step, routines=[Routine("dpotrf", [b"L", n, factor, n, status])])
    )
    if node.has_effect:
        raise_if(lowering, node, view(status, (count,)).differs(0), (count,))
    lower = select(in_triangle(shape, lower=True), from_column_major(factor, shape), 0)
    return _nan_if_asked(node, _for_each_matrix(status, a).differs(0), lower)


@frozen(eq=False, repr=False)
class LU:
    """What `getrf` gives."""

    factors: Buffer
    swaps: Buffer
    status: Buffer


def _factorise(lowering: Lowering, a: Value) -> LU:
    count, n = stack_size(a), shape_of(a)[-1]
    lowering.schedule.close_kernels()  # With a kernel of its own, it can leave a loop.
    if is_tiny(lowering, a):
        factors, status, swaps = tiny_matrices.lu(Stack(lowering, a))
        step = LuFactorisation((), count, updated=[factors, swaps, status], only_if=status)
    else:
        factors = to_column_major(lowering, a)
        swaps, status = Buffer(int32, count * n), Buffer(int32, count)
        step = LuFactorisation((), count, updated=[factors], written=[swaps, status])
    lowering.schedule.close_kernels()
    if a.spec.size:
        routine = Routine("dgetrf", [n, n, factors, n, swaps, status])
        lowering.schedule.append(evolve(step, routines=[routine]))
    return LU(factors, swaps, status)


def _lu(lowering: Lowering, a: Value) -> LU:
    """A solve, its gradient and a determinant of one matrix share one factorisation."""
    if ("LU", a) not in lowering.shared:
        lowering.shared["LU", a] = _factorise(lowering, a)
    lu: LU = lowering.shared["LU", a]
    return lu


def solving_routines(
    lu: LU, x: Buffer, shape: FixedShape, *, transpose: bool, is_complex: bool = False
) -> list[Routine]:
    """What turns right-hand sides of this shape into solutions.

    For several columns OpenBLAS's `getrs` wakes its threads, which on a busy machine takes
    milliseconds. Its `trsm` does that only for large matrices.
    """
    (n, columns), how = shape, b"T" if transpose else b"N"
    letter, one, doubles = ("z", 1 + 0j, 2) if is_complex else ("d", 1.0, 1)
    if columns == 1:
        arguments: list[Argument] = [how, n, 1, lu.factors, n, lu.swaps, x, n]
        return [Routine(f"{letter}getrs", [*arguments, Memory.IGNORED_STATUS])]
    routines = [Routine("swap_rows", [n, columns, doubles, x, lu.swaps, -1 if transpose else 1])]
    for triangle, diagonal in ((b"L", b"U"), (b"U", b"N")):
        arguments = [b"L", triangle, how, diagonal, n, columns, one, lu.factors, n, x, n]
        routines.append(Routine(f"{letter}trsm", arguments))
    return routines[::-1] if transpose else routines


@lowers("Solve")
def _solve(lowering: Lowering, node: Node) -> Expr:
    (a, b), transpose = node.inputs, node.attrs["transpose"]
    count, (n, columns) = stack_size(a), shape_of(b)[-2:]
    if not a.spec.size:
        return _empty_result(node)
    lu = _lu(lowering, a)
    if node.has_effect:
        raise_if(lowering, node, view(lu.status, (count,)).differs(0), (count,))
    if not columns:
        return _empty_result(node)
    if is_tiny(lowering, a):
        stack = Stack(lowering, a)
        factors, swaps = stack.matrix_in(lu.factors), stack.vector_in(lu.swaps)
        x = stack.solve_each_column(b, partial(matrices.solve, factors, swaps, transpose=transpose))
    else:
        x = to_column_major(lowering, b)
        routines = solving_routines(lu, x, (n, columns), transpose=transpose)
        lowering.schedule.append(EachMatrix(routines, count, [lu.factors, lu.swaps], [x]))
    singular = _for_each_matrix(lu.status, a).differs(0)
    return _nan_if_asked(node, singular, from_column_major(x, shape_of(b)))


def _diagonal(matrices: Buffer, shape: FixedShape) -> Expr:
    *batch, along = indices(shape[:-1])
    return matrices.at(flat_offset([*batch, along, along], shape))


def _lies_in_columns(formula: Expr, shape: FixedShape) -> bool:
    """Whether the largest buffer that these matrices come from is in LAPACK's layout."""
    row = indices(shape)[-2]
    largest = max(loads([formula]), key=lambda x: x.buffer.nbytes, default=None)
    return not isinstance(row, Var) or largest is None or stride(largest.offset, row) == 1


def _copy_as_it_lies(lowering: Lowering, value: Value) -> tuple[Buffer, bool]:
    """A copy, and whether LAPACK sees it transposed. Transposing is the slower copy."""
    formula, shape = lowering.formula(value), shape_of(value)
    if shape[-1] == 1 or _lies_in_columns(formula, shape):
        return to_column_major(lowering, value, dtype=value.spec.dtype), False
    return lowering.schedule.fill(formula, shape), True


def _substitute(lowering: Lowering, node: Node) -> Expr:
    """The solutions of a triangular solve."""
    (a, b), shape = node.inputs, shape_of(node.inputs[1])
    lower, transpose, unit = (node.attrs[x] for x in ("lower", "transpose", "unit_diagonal"))
    if is_tiny(lowering, a):
        stack = Stack(lowering, a)
        rows = matrices.transposed(stack.elements()) if transpose else stack.elements()
        solve = partial(
            matrices.solve_triangular, rows, lower=lower != transpose, unit_diagonal=unit
        )
        return from_column_major(stack.solve_each_column(b, solve), shape)
    if ("triangle", a) not in lowering.shared:
        lowering.shared["triangle", a] = _copy_as_it_lies(lowering, a)
    (matrix, a_is_flipped), (n, columns) = lowering.shared["triangle", a], shape[-2:]
    x, x_is_flipped = _copy_as_it_lies(lowering, b)
    height, width = (columns, n) if x_is_flipped else (n, columns)
    options = (
        b"R" if x_is_flipped else b"L",
        b"L" if lower != a_is_flipped else b"U",
        b"T" if transpose ^ a_is_flipped ^ x_is_flipped else b"N",
        b"U" if unit else b"N",
    )
    name, one = ("dtrsm", 1.0) if x.dtype == float64 else ("strsm", np.float32(1))
    routine = Routine(name, [*options, height, width, one, matrix, n, x, height])
    lowering.schedule.append(EachMatrix([routine], stack_size(a), [matrix], [x]))
    return view(x, shape) if x_is_flipped else from_column_major(x, shape)


@lowers("SolveTriangular")
def _solve_triangular(lowering: Lowering, node: Node) -> Expr:
    (a, b), attrs = node.inputs, node.attrs
    if not stack_size(a) or not a.spec.size:
        return _empty_result(node)
    *batch, along = indices(shape_of(a)[:-1])
    zeros = at_index(lowering.formula(a), a, [*batch, along, along]).equals(0)
    if node.has_effect:
        raise_if(lowering, node, zeros, shape_of(a)[:-1])
    if not b.spec.size:
        return _empty_result(node)
    x = _substitute(lowering, node)
    singular: Expr = const(False, bool_)
    if attrs["failure"] == "nan" and not attrs["unit_diagonal"]:
        found = any_along(lowering, zeros, shape_of(a)[:-1], [a.spec.ndim - 2])
        singular = _for_each_matrix(found, a)
    return _nan_if_asked(node, singular, x)


def swap_signs(lu: LU, shape: FixedShape) -> Expr:
    """For each pivot: -1 if rows were swapped to get it, and otherwise 1."""
    stayed = view(lu.swaps, shape).equals(view(one_based_range(shape[-1]), shape[-1:]))
    return select(stayed, const(1, float64), -1)


def _product(lowering: Lowering, factors: Expr, shape: FixedShape) -> Buffer:
    return reduce(lowering, factors, shape, [len(shape) - 1], operator.mul, const(1, float64))


@lowers("Det", "Slogdet")
def _determinant(lowering: Lowering, node: Node) -> list[Expr]:
    (a,), shape = node.inputs, shape_of(node.inputs[0])[:-1]
    lu = _lu(lowering, a)
    pivots = _diagonal(lu.factors, shape_of(a))
    signs = _product(lowering, edge_cases.sign(pivots) * swap_signs(lu, shape), shape)
    terms = FORMULAS["Log"](abs(pivots))
    logs = reduce(lowering, terms, shape, [len(shape) - 1], operator.add, const(0, float64))
    sign, log = view(signs, shape[:-1]) + 0, view(logs, shape[:-1])
    results = [sign * FORMULAS["Exp"](log)] if node.op_type == "Det" else [sign, log]
    return [cast(each, a.spec.dtype) for each in results]


@lowers("Cofactors")
def _cofactors(lowering: Lowering, node: Node) -> Expr:
    (a,), shape, n = node.inputs, shape_of(node.inputs[0]), shape_of(node.inputs[0])[-1]
    lu = _lu(lowering, a)
    if is_tiny(lowering, a):
        stack = Stack(lowering, a)
        found = matrices.cofactors(stack.matrix_in(lu.factors), stack.vector_in(lu.swaps))
        (result,) = stack.fill(tiny_matrices.column_major(found))
    else:
        result = lowering.schedule.fill(const(0, float64), shape)
        routines = [
            Routine("triangular_cofactors", [n, lu.factors, result]),
            Routine("dtrsm", [b"L", b"L", b"T", b"U", n, n, 1.0, lu.factors, n, result, n]),
            Routine("swap_rows", [n, n, 1, result, lu.swaps, -1]),
        ]
        step = EachMatrix(routines, stack_size(a), [lu.factors, lu.swaps], [result])
        lowering.schedule.append(step)
    signs = _product(lowering, swap_signs(lu, shape[:-1]), shape[:-1])
    return cast(view(signs, (*shape[:-2], 1, 1)) * from_column_major(result, shape), a.spec.dtype)
