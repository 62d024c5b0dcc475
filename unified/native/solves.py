"""Solves, determinants and the Cholesky factor, through LAPACK.

Each operand is copied to a buffer of doubles, column by column, and the routine works on that in
place. The routines are those that the ops' kernels call, so the two find the same faults.
"""

import math
import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from unified.core.dtypes import bool_, float64, int32
from unified.core.spec import Shape
from unified.graph.ir import Node, Value
from unified.native.code import Code
from unified.native.elementwise import FORMULAS, NoFormulaError, cast, is_native
from unified.native.expr import Expr, const, flat_offset, indices, select
from unified.native.host import HostCall
from unified.native.lowering import Lowering, at, lowers
from unified.native.math_rules import reduce
from unified.native.routines import EachMatrix, call
from unified.native.steps import Buffer


def _transposed(shape: Shape) -> Shape:
    return *shape[:-2], shape[-1], shape[-2]


def stack_size(value: Value) -> int:
    """How many matrices it holds. Declines the complex ones."""
    if not is_native(value.spec.dtype):
        raise NoFormulaError
    return math.prod(value.spec.shape[:-2])


def by_columns(lowering: Lowering, value: Value, formula: Expr | None = None) -> Buffer:
    """A new buffer, laid out for LAPACK, that holds `value` or a formula of its shape."""
    shape = _transposed(value.spec.shape)
    *batch, column, row = indices(shape)
    element = at(formula or lowering.formula(value), value, [*batch, row, column])
    return lowering.schedule.fill(cast(element, float64), shape)


def from_columns(buffer: Buffer, shape: Shape, stored: Shape | None = None) -> Expr:
    """The formula for matrices in that layout, or for the corners of larger ones."""
    *batch, row, column = indices(shape)
    return buffer.at(flat_offset([*batch, column, row], _transposed(stored or shape)))


def numbering(size: int) -> Buffer:
    """The numbers from 1 to `size`, as LAPACK counts."""
    return Buffer(int32, size, np.arange(1, size + 1, dtype=int32))


def in_triangle(shape: Shape, *, lower: bool) -> Expr:
    """Whether an element of these matrices lies in one triangle, or on the diagonal."""
    numbers = numbering(max(shape[-2:]))
    row, column = map(numbers.at, indices(shape)[-2:])
    return row >= column if lower else row <= column


def anywhere(lowering: Lowering, flags: Expr, shape: Shape, axes: Sequence[int]) -> Buffer:
    """Whether any flag along these axes is set."""
    return reduce(lowering, flags, shape, axes, operator.or_, const(False, bool_))


def _raise_if(lowering: Lowering, node: Node, faults: Expr, shape: Shape) -> None:
    """If there is any fault, the node's kernel runs, to raise the error."""
    fault = anywhere(lowering, faults, shape, range(len(shape)))
    lowering.schedule.append(HostCall(node, lowering.host_operands(node), [], only_if=fault))


def _nothing(node: Node) -> Expr:
    return const(0, node.outputs[0].spec.dtype)


@lowers("Cholesky")
def _cholesky(lowering: Lowering, node: Node) -> Expr:
    (a,), shape = node.inputs, node.inputs[0].spec.shape
    count, n = stack_size(a), shape[-1]
    if not a.spec.size:
        return _nothing(node)

    def write(code: Code, factor: str, status: str) -> None:
        call(code, "dpotrf", b"L", n, factor, n, status)

    factor, status = by_columns(lowering, a), Buffer(int32, count)
    lowering.schedule.append(EachMatrix(write, count, updated=[factor], written=[status]))
    _raise_if(lowering, node, status.viewed_as((count,)).differs(0), (count,))
    lower = select(in_triangle(shape, lower=True), from_columns(factor, shape), 0)
    return cast(lower, a.spec.dtype)


class _LU(NamedTuple):
    """What `getrf` gives."""

    factors: Buffer
    swaps: Buffer
    status: Buffer


def _lu(lowering: Lowering, a: Value) -> _LU:
    """A solve, its gradient and a determinant of one matrix share one factorisation."""
    count, n = stack_size(a), a.spec.shape[-1]

    def write(code: Code, factors: str, swaps: str, status: str) -> None:
        call(code, "dgetrf", n, n, factors, n, swaps, status)

    lu: _LU | None = lowering.shared.get(("LU", a))
    if lu is None:
        lu = _LU(by_columns(lowering, a), Buffer(int32, count * n), Buffer(int32, count))
        lowering.shared["LU", a] = lu
        if a.spec.size:
            lowering.schedule.append(EachMatrix(write, count, updated=lu[:1], written=lu[1:]))
    return lu


@lowers("Solve")
def _solve(lowering: Lowering, node: Node) -> Expr:
    (a, b), how = node.inputs, b"T" if node.attrs["transpose"] else b"N"
    count, (n, columns) = stack_size(a), b.spec.shape[-2:]
    if not a.spec.size:
        return _nothing(node)

    def write(code: Code, factors: str, swaps: str, x: str) -> None:
        call(code, "dgetrs", how, n, columns, factors, n, swaps, x, n, code.allocate("i32"))

    lu, x = _lu(lowering, a), by_columns(lowering, b)
    if node.attrs["check"]:
        _raise_if(lowering, node, lu.status.viewed_as((count,)).differs(0), (count,))
    if not columns:
        return _nothing(node)
    lowering.schedule.append(EachMatrix(write, count, lu[:2], [x]))
    return cast(from_columns(x, b.spec.shape), b.spec.dtype)


def _diagonal(matrices: Buffer, shape: Shape) -> Expr:
    *batch, along = indices(shape[:-1])
    return matrices.at(flat_offset([*batch, along, along], shape))


@lowers("SolveTriangular")
def _solve_triangular(lowering: Lowering, node: Node) -> Expr:
    (a, b), attrs = node.inputs, node.attrs
    count, (n, columns) = stack_size(a), b.spec.shape[-2:]
    if not a.spec.size:
        return _nothing(node)
    options = (
        b"L" if attrs["lower"] else b"U",
        b"T" if attrs["transpose"] else b"N",
        b"U" if attrs["unit_diagonal"] else b"N",
    )

    def write(code: Code, matrix: str, x: str) -> None:
        call(code, "dtrsm", b"L", *options, n, columns, 1.0, matrix, n, x, n)

    matrix, x = by_columns(lowering, a), by_columns(lowering, b)
    if attrs["check"]:
        _raise_if(lowering, node, _diagonal(matrix, a.spec.shape).equals(0), a.spec.shape[:-1])
    if not columns:
        return _nothing(node)
    lowering.schedule.append(EachMatrix(write, count, [matrix], [x]))
    return cast(from_columns(x, b.spec.shape), b.spec.dtype)


def _swap_signs(lu: _LU, shape: Shape) -> Expr:
    """For each pivot: -1 if rows were swapped to get it, and otherwise 1."""
    stayed = lu.swaps.viewed_as(shape).equals(numbering(shape[-1]).viewed_as(shape[-1:]))
    return select(stayed, const(1, float64), -1)


def _product(lowering: Lowering, factors: Expr, shape: Shape) -> Buffer:
    return reduce(lowering, factors, shape, [len(shape) - 1], operator.mul, const(1, float64))


@lowers("Det", "Slogdet")
def _determinant(lowering: Lowering, node: Node) -> list[Expr]:
    (a,), shape = node.inputs, node.inputs[0].spec.shape[:-1]
    lu = _lu(lowering, a)
    pivots = _diagonal(lu.factors, a.spec.shape)
    signs = _product(lowering, FORMULAS["Sign"](pivots) * _swap_signs(lu, shape), shape)
    terms = FORMULAS["Log"](FORMULAS["Abs"](pivots))
    logs = reduce(lowering, terms, shape, [len(shape) - 1], operator.add, const(0, float64))
    sign, log = signs.viewed_as(shape[:-1]) + 0, logs.viewed_as(shape[:-1])
    results = [sign * FORMULAS["Exp"](log)] if node.op_type == "Det" else [sign, log]
    return [cast(each, a.spec.dtype) for each in results]


def _write_triangular_cofactors(code: Code, n: int, upper: str, result: str) -> None:
    """The cofactors of an upper triangle, into zeros, by the recurrence of the op's kernel."""

    def place(matrix: str, row: str | int, column: str | int) -> str:
        return code.offset(matrix, "double", code.weighted_sum([(row, 1), (column, n)]))

    def load(pointer: str) -> str:
        return code.let(f"load double, ptr {pointer}")

    def store(instruction: str, pointer: str) -> None:
        code.do(f"store double {code.let(instruction)}, ptr {pointer}")

    minor = code.variable("double", "1.0")
    with code.loop(n) as k:
        pivot = load(place(upper, k, k))
        with code.when(code.let(f"icmp ne i64 {k}, 0")), code.loop(k) as j:
            total = code.variable("double", "0.0")
            with code.loop(k) as i:
                old = load(place(result, i, j))
                term = code.let(f"fmul double {old}, {load(place(upper, i, k))}")
                store(f"fadd double {load(total)}, {term}", total)
                store(f"fmul double {old}, {pivot}", place(result, i, j))
            store(f"fneg double {load(total)}", place(result, k, j))
        code.do(f"store double {load(minor)}, ptr {place(result, k, k)}")
        store(f"fmul double {load(minor)}, {pivot}", minor)


@lowers("Cofactors")
def _cofactors(lowering: Lowering, node: Node) -> Expr:
    (a,), shape, n = node.inputs, node.inputs[0].spec.shape, node.inputs[0].spec.shape[-1]

    def write(code: Code, factors: str, swaps: str, result: str) -> None:
        _write_triangular_cofactors(code, n, factors, result)
        call(code, "dtrsm", b"L", b"L", b"T", b"U", n, n, 1.0, factors, n, result, n)
        call(code, "dlaswp", n, result, n, 1, n, swaps, -1)

    lu, result = _lu(lowering, a), lowering.schedule.fill(const(0, float64), shape)
    lowering.schedule.append(EachMatrix(write, stack_size(a), lu[:2], [result]))
    signs = _product(lowering, _swap_signs(lu, shape[:-1]), shape[:-1])
    return cast(signs.viewed_as((*shape[:-2], 1, 1)) * from_columns(result, shape), a.spec.dtype)
