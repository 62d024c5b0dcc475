"""Rules for eigenvalues, singular values and QR.

The formulas are for gradients that point uphill, so each rule conjugates what it takes and gives.

A vector turns towards another at a rate that is divided by the gap between their values. Only the
live mask may excuse a pair from that: a numerator that happens to be 0 over a gap of 0 has a limit
that cannot be known here, and has to stay NaN.
"""

import math
from typing import NamedTuple

import numpy as np

from unified.core.dims import Size
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import apply, apply_many
from unified.gradients.masks import Masked
from unified.gradients.reverse_rules import Op, zeros_for
from unified.gradients.rules.linalg_grad import matrix_rule, onto_lower
from unified.gradients.rules.product_grad import swapped
from unified.ops.basic.creation import arange, to_tensor
from unified.ops.basic.shaping import concat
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


def _divide_where(x: Tensor, y: Tensor, used: Tensor) -> Tensor:
    return where(used, x / where(used, y, 1), 0)


def _divide_by_gaps(x: Tensor, values: Tensor, used: Tensor) -> Tensor:
    """`x[i, j] / (values[j] - values[i])` in the columns that are used, and off the diagonal."""
    gaps, sizes = values[..., None, :] - values[..., None], abs(values)[..., None, :]
    # A gap that is only rounding would give a number that looks right and means nothing.
    noise = 8 * math.ulp(1) * reduce.max_from(sizes, [sizes.ndim - 1], 0)
    noise = noise + 2 * float(np.finfo(values.dtype).eps) * sizes
    return _divide_where(x, where(abs(gaps) <= noise, 0, gaps), used & ~on_diagonal(x.shape[-1]))


def _overlaps(vectors: Tensor, g: Tensor) -> Tensor:
    """The inner product of each column with its own gradient, as a row."""
    return reduce.sum(conjugated(vectors) * g, -2, keepdims=True)


def _phase_correction(vectors: Tensor, overlaps: Tensor) -> Tensor:
    """What it adds to the gradient by complex vectors that their largest elements are kept real."""
    rows = arange(int(vectors.shape[-2]))[:, None]  # An unknown size might leave no largest.
    largest = rows == reduce.argmax(abs(real(vectors)), -2, keepdims=True)
    return from_parts(0, _divide_where(-imag(overlaps), real(vectors), largest))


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
    values, vectors = op.outputs if op.attrs["vectors"] else apply_many("Eigh", op.inputs[0])
    terms = [] if of_values is None else [vectors * of_values.value[..., None, :]]
    if of_vectors is not None:
        g, used = _Columns.of(of_vectors)
        rotations = adjoint(vectors) @ _with_fixed_phases(vectors, g)
        terms.append(vectors @ _divide_by_gaps(rotations, values, used))
    return conjugated(onto_lower(add_n(terms) @ adjoint(vectors)))


@matrix_rule("Eig", outputs=True)
def _eig(op: Op, of_values: Masked | None, of_vectors: Masked | None) -> Tensor:
    values, vectors = op.outputs
    terms = [] if of_values is None else [diagonal_matrices(conjugated(of_values.value))]
    if of_vectors is not None:
        g, used = _Columns.of(of_vectors)
        g = _with_fixed_phases(vectors, g)
        across = g - vectors * real(_overlaps(vectors, g))  # Their lengths stay 1.
        terms.append(_divide_by_gaps(adjoint(vectors) @ across, conjugated(values), used))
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
    rotations = _divide_where(
        _divide_by_gaps(inner, values, used), row + values[..., None], used & ~on_diagonal(count)
    )
    total = u @ ((rotations + adjoint(rotations)) * row)
    if whole.shape[-2] > count:
        total = total + _divide_where(gradient - u @ inner, row, used)
    if whole.shape[-1] > count and of_whole is not None:
        passed, used = _completion_gradient(whole, of_whole, count)
        total = total + _divide_where(passed, row, used)
    return total


@matrix_rule("Svd", outputs=True)
def _svd(
    op: Op, of_values: Masked | None, of_u: Masked | None = None, of_vh: Masked | None = None
) -> Tensor:
    values, whole_u, whole_vh = op.outputs if op.attrs["vectors"] else apply_many("Svd", *op.inputs)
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
            left.append(u * from_parts(0, _divide_where(imag(overlaps), row, used)))
            extra = _Columns(_phase_correction(v, overlaps), used)
            by_v = extra if by_v is None else _Columns(by_v[0] + extra[0], by_v.used | used)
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
