"""Rules for eigenvalues, singular values, QR, LU and the banded Cholesky factor.

The formulas are for gradients that point uphill, so each rule conjugates what it takes and gives.

A vector turns towards another at a rate that is divided by the gap between their values. Only the
live mask may excuse a pair from that: a numerator that happens to be 0 over a gap of 0 has a limit
that cannot be known here, and has to stay NaN.
"""

import math
from typing import NamedTuple

from unified.core.dims import Size
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import apply
from unified.gradients.masks import Masked
from unified.gradients.registry import register_not_differentiable
from unified.gradients.reverse_rules import Op, zeros_for
from unified.gradients.rules.eigenvalue_grad import Spectrum, divide_by_gaps, divide_where
from unified.gradients.rules.linalg_grad import matrix_rule, onto_lower
from unified.gradients.rules.product_grad import swapped
from unified.ops.array.diagonals import tril, triu
from unified.ops.basic.creation import arange, eye, to_tensor, zeros
from unified.ops.basic.shaping import concat, moveaxis
from unified.ops.control.loops import scan
from unified.ops.linalg.banded import stored_rows
from unified.ops.linalg.lu import order_of_rows, take_rows
from unified.ops.linalg.matrices import (
    adjoint,
    diagonal_matrices,
    hermitian_from_lower,
    on_diagonal,
    triangle,
)
from unified.ops.math.arithmetic import abs, add_n
from unified.ops.math.complex_parts import conjugated, from_parts, imag, is_complex, real
from unified.ops.math.logic import where
from unified.ops.reductions import reduce


class _Columns(NamedTuple):
    """The uphill gradient by a matrix of vectors, and a row that says which of them are used."""

    gradient: Tensor
    used: Tensor

    @classmethod
    def of(cls, cotangent: Masked, part: slice = slice(None)) -> "_Columns":
        value, live = cotangent
        used = to_tensor(True) if live is None else reduce.any(live[..., part], -2, keepdims=True)
        return cls(conjugated(value[..., part]), used)


def _overlaps(vectors: Tensor, g: Tensor) -> Tensor:
    """The inner product of each column with its own gradient, as a row."""
    return reduce.sum(conjugated(vectors) * g, -2, keepdims=True)


def _phase_correction(vectors: Tensor, overlaps: Tensor) -> Tensor:
    """What it adds to the gradient by complex vectors that their largest elements are kept real."""
    rows = arange(int(vectors.shape[-2]))[:, None]  # An unknown size might leave no largest.
    largest = rows == reduce.argmax(abs(real(vectors)), -2, keepdims=True)
    return from_parts(0, divide_where(-imag(overlaps), real(vectors), largest))


def _with_fixed_phases(vectors: Tensor, g: Tensor) -> Tensor:
    return g + _phase_correction(vectors, _overlaps(vectors, g)) if is_complex(vectors) else g


def _completion_gradient(basis: Tensor, cotangent: Masked, count: Size) -> _Columns:
    """The gradient that the columns past `count` pass to those before, by staying orthogonal."""
    g, used = _Columns.of(cotangent, slice(count, None))
    if g.shape[-1] > 1 or is_complex(g):  # They may also turn among themselves, in any way.
        g = where(used, g * math.nan, 0)
    passed = -basis[..., count:] @ (adjoint(g) @ basis[..., :count])
    return _Columns(passed, reduce.any(used, -1, keepdims=True) if used.ndim else used)


@matrix_rule("Eigh", outputs=True, reads_lower=True)
def _eigh(op: Op, of_values: Masked | None, of_vectors: Masked | None = None) -> Tensor:
    if of_vectors is None:
        assert of_values is not None
        return conjugated(onto_lower(Spectrum.of(op).gradient(of_values)))
    (values, vectors), (g, used) = op.outputs, _Columns.of(of_vectors)
    terms = [] if of_values is None else [vectors * of_values.value[..., None, :]]
    rotations = adjoint(vectors) @ _with_fixed_phases(vectors, g)
    terms.append(vectors @ divide_by_gaps(rotations, values, used))
    return conjugated(onto_lower(add_n(terms) @ adjoint(vectors)))


@matrix_rule("Eig", outputs=True)
def _eig(op: Op, of_values: Masked | None, of_vectors: Masked | None) -> Tensor:
    values, vectors = op.outputs
    terms = [] if of_values is None else [diagonal_matrices(conjugated(of_values.value))]
    if of_vectors is not None:
        g, used = _Columns.of(of_vectors)
        g = _with_fixed_phases(vectors, g)
        across = g - vectors * real(_overlaps(vectors, g))  # Their lengths stay 1.
        terms.append(divide_by_gaps(adjoint(vectors) @ across, conjugated(values), used))
    return conjugated(apply("Solve", adjoint(vectors), add_n(terms) @ adjoint(vectors)))


def _left_vectors_gradient(
    whole: Tensor, values: Tensor, g: _Columns, of_whole: Masked | None
) -> Tensor:
    """The `m` for which the left singular vectors add `m @ vh` to the gradient.

    `g` is for those that have singular values, and `of_whole` is read for the others.
    """
    count, row = values.shape[-1], values[..., None, :]
    u = whole[..., :count]
    gradient, used = g
    inner = adjoint(u) @ gradient
    rotations = divide_where(
        divide_by_gaps(inner, values, used), row + values[..., None], used & ~on_diagonal(count)
    )
    total = u @ ((rotations + adjoint(rotations)) * row)
    if whole.shape[-2] > count:
        total = total + divide_where(gradient - u @ inner, row, used)
    if whole.shape[-1] > count and of_whole is not None:
        passed, used = _completion_gradient(whole, of_whole, count)
        total = total + divide_where(passed, row, used)
    return total


@matrix_rule("Svd", outputs=True)
def _svd(
    op: Op, of_values: Masked | None, of_u: Masked | None = None, of_vh: Masked | None = None
) -> Tensor:
    if of_values is not None and of_u is None and of_vh is None:
        return conjugated(Spectrum.of(op).gradient(of_values))
    values, whole_u, whole_vh = op.outputs
    count, row, whole_v = values.shape[-1], values[..., None, :], adjoint(whole_vh)
    u, v = whole_u[..., :count], whole_v[..., :count]
    of_v = of_vh and swapped(of_vh._replace(value=conjugated(of_vh.value)), True)
    left = [] if of_values is None else [u * of_values.value[..., None, :]]
    by_v = of_v and _Columns.of(of_v, slice(count))
    if by_v is not None:
        by_v = by_v._replace(gradient=_with_fixed_phases(v, by_v.gradient))
    if of_u is not None:
        g, used = by_u = _Columns.of(of_u, slice(count))
        left.append(_left_vectors_gradient(whole_u, values, by_u, of_u))
        if is_complex(u):  # The phase of a left vector follows from that of the right one.
            overlaps = _overlaps(u, g)
            left.append(u * from_parts(0, divide_where(imag(overlaps), row, used)))
            extra = _Columns(_phase_correction(v, overlaps), used)
            by_v = (
                extra
                if by_v is None
                else _Columns(by_v.gradient + extra.gradient, by_v.used | used)
            )
    terms = [add_n(left) @ adjoint(v)] if left else []
    if by_v is not None:
        terms.append(u @ adjoint(_left_vectors_gradient(whole_v, values, by_v, of_v)))
    return conjugated(add_n(terms))


@matrix_rule("Qr", outputs=True)
def _qr(op: Op, of_q: Masked | None, of_r: Masked | None) -> Tensor:
    (a,), (whole_q, whole_r), count = op.inputs, op.outputs, min(op.inputs[0].shape[-2:])
    q, r = whole_q[..., :count], whole_r[..., :count, :count]
    by_q = zeros_for(q) if of_q is None else conjugated(of_q.value[..., :count])
    by_r = zeros_for(whole_r) if of_r is None else conjugated(of_r.value)
    if of_q is not None and whole_q.shape[-1] > count:
        by_q = by_q + _completion_gradient(whole_q, of_q, count).gradient
    # The columns of a wide matrix past its square part are only multiplied by the adjoint of Q.
    by_square, by_rest = by_r[..., :count, :count], by_r[..., :count, count:]
    by_q = by_q + a[..., count:] @ adjoint(by_rest)
    by_square = where(triangle(count, lower=False), by_square, 0)
    scaled = by_q + q @ hermitian_from_lower(r @ adjoint(by_square) - adjoint(by_q) @ q)
    leading = adjoint(apply("SolveTriangular", r, adjoint(scaled)))
    return conjugated(concat([leading, q @ by_rest], axis=-1))


@matrix_rule("Lu", outputs=True)
def _lu(op: Op, cotangent: Masked, _: None) -> Tensor:
    (factors, swaps), g = op.outputs, cotangent.value
    rows, count = factors.shape[-2], swaps.shape[-1]
    square, by_square = factors[..., :count, :count], g[..., :count, :count]
    if rows == count:  # Nothing is divided by the last pivot, so any other number will do for 0.
        is_last = on_diagonal(count) & (arange(count) == count - 1)
        square = square + (is_last & (square == 0))

    def over_lower(x: Tensor) -> Tensor:
        return apply("SolveTriangular", square, x, lower=True, unit_diagonal=True, transpose=True)

    def over_upper(x: Tensor) -> Tensor:
        return apply("SolveTriangular", square, x.mT).mT

    # Beyond the square, the rows or columns are only solved for.
    by_right, by_below = over_lower(g[..., :count, count:]), over_upper(g[..., count:, :count])
    by_lower = tril(by_square - by_right @ factors[..., :count, count:].mT, -1)
    by_upper = triu(by_square - factors[..., count:, :count].mT @ by_below)
    lower = tril(square, -1) + eye(count, dtype=square.dtype)
    leading = over_upper(
        over_lower(tril(lower.mT @ by_lower, -1) + triu(by_upper @ triu(square).mT))
    )
    swapped_rows = (
        concat([leading, by_right], axis=-1)
        if rows == count
        else concat([leading, by_below], axis=-2)
    )
    return take_rows(swapped_rows, order_of_rows(swaps, rows, inverse=True))


register_not_differentiable("RowOrder")


def _undo_elimination(window: Tensor, column: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
    """The gradient by one column of a band, from that by its factor's.

    `window` is twice the Hermitian gradient by the block from which the column was eliminated.
    """
    factor, g = column
    pivot, below, width = real(factor[..., :1, :]), factor[..., 1:, :], window.shape[-1]
    by_below = (g[..., 1:, :] - window @ below) / pivot
    by_pivot = (real(g[..., :1, :]) - real(_overlaps(below, by_below))) / pivot
    rows = [concat([by_pivot, adjoint(by_below)], axis=-1), concat([by_below, window], axis=-1)]
    return concat(rows, axis=-2)[..., :width, :width], concat([by_pivot / 2, by_below], axis=-2)


@matrix_rule("CholeskyBanded", outputs=True)
def _cholesky_banded(op: Op, g: Masked) -> Tensor:
    (factor,), (*batch, count, size) = op.outputs, g.value.shape
    is_read = stored_rows(int(count) - 1, 0, size) < size
    values, slopes = (
        moveaxis(where(is_read, x, 0), -1, 0)[::-1, ..., None]
        for x in (factor, conjugated(g.value))
    )
    start = zeros((*batch, count - 1, count - 1), dtype=factor.dtype)
    columns = scan(_undo_elimination, start, (values, slopes))[1]
    return where(is_read, conjugated(moveaxis(columns[::-1, ..., 0], 0, -1)), g.value)
