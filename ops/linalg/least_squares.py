"""Rank, the pseudo-inverse, and least squares: what depends on which singular values count."""

from typing import NamedTuple

import numpy as np

from unified.core.errors import ArgumentError, ShapeError
from unified.core.handles import Array
from unified.core.opdef import OPS, define
from unified.core.shapes import broadcasts_to
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply, apply_many
from unified.ops.basic.creation import to_tensor, zeros
from unified.ops.basic.shaping import broadcast_to
from unified.ops.batching.context import batches
from unified.ops.batching.rules import leading_axes
from unified.ops.linalg.factorisations import svdvals
from unified.ops.linalg.matrices import (
    adjoint,
    as_inexact,
    as_matrices,
    check_matrices,
    hermitian_from_lower,
    is_floating,
    real_dtype,
)
from unified.ops.math.complex_parts import conjugated, real
from unified.ops.math.logic import where
from unified.ops.reductions import reduce


class LstsqResult(NamedTuple):
    """The solution, each column's squared distance, and the matrix's rank and singular values."""

    solution: Tensor
    residuals: Tensor
    rank: Tensor
    singular_values: Tensor


LstsqResult.__module__ = "unified.types"


def _pinv(a: Array, rtol: Array) -> Array:
    s, u, vh = OPS["Svd"].kernel(a, vectors=True, full=False)
    inverses = np.where(s <= rtol[..., None] * s[..., :1], 0, 1 / s)
    result: Array = (vh.conj().mT * inverses[..., None, :]) @ u.conj().mT
    return result


def _pinv_in_parts(a: Tensor, rtol: Tensor) -> Tensor:
    s, u, vh = apply_many("Svd", a)
    inverses = where(s <= rtol[..., None] * s[..., :1], 0, 1 / s)
    return (adjoint(vh) * inverses[..., None, :]) @ adjoint(u)


def _infer_pinv(a: TensorSpec, rtol: TensorSpec) -> TensorSpec:
    check_matrices("pinv", a.shape)
    if not broadcasts_to(rtol.shape, a.shape[:-2]):
        raise ShapeError(f"pinv takes one rtol, or one for each matrix, not shape {rtol.shape}")
    return TensorSpec((*a.shape[:-2], a.shape[-1], a.shape[-2]), a.dtype)


# An op of its own, as its derivative exists where those of the singular vectors do not.
define(
    "Pinv",
    _pinv,
    _infer_pinv,
    arity=2,
    accepts=lambda a, rtol: is_floating(a) and not rtol.weak,
    decompose=_pinv_in_parts,
)
batches("Pinv")(leading_axes)


def _default_rtol(x: Tensor) -> float:
    """Singular values up to this part of the largest may be nothing but rounding."""
    return max(x.shape[-2:]) * float(np.finfo(x.dtype).eps)


def _tolerances(x: Tensor, rtol: TensorLike | None) -> Tensor:
    given = to_tensor(_default_rtol(x) if rtol is None else rtol, dtype=real_dtype(x.dtype))
    return broadcast_to(given, x.shape[:-2])


def _count_above(values: Tensor, rtol: Tensor) -> Tensor:
    return reduce.sum(values > rtol[..., None] * values[..., :1], -1)


def _truncate_rank(x: Tensor, rtol: Tensor) -> Tensor:
    """`x` less the part that `rtol` cuts off, as the rule of Pinv holds only if nothing is cut."""
    s, u, vh = apply_many("Svd", x)
    cut = (s <= rtol[..., None] * s[..., :1]) & (s > _default_rtol(x) * s[..., :1])
    return x - where(cut[..., None, :], u * s[..., None, :], 0) @ where(cut[..., None], vh, 0)


def pinv(
    x: TensorLike,
    /,
    rcond: TensorLike | None = None,
    hermitian: bool = False,
    *,
    rtol: TensorLike | None = None,
) -> Tensor:
    """The pseudo-inverse of each matrix.

    Singular values up to `rtol` (or `rcond`) times the largest count as zero. The default is the
    dtype's epsilon times the longer side. Derivatives are those at a constant rank. With
    `hermitian`, only the lower triangle is read.
    """
    if rcond is not None and rtol is not None:
        raise ArgumentError("rcond and rtol are two names for one tolerance; give only one")
    x = as_matrices("pinv", x, square=hermitian)
    x = hermitian_from_lower(x) if hermitian else x
    given = rtol if rcond is None else rcond
    tolerances = _tolerances(x, given)
    return apply("Pinv", x if given is None else _truncate_rank(x, tolerances), tolerances)


def matrix_rank(
    x: TensorLike,
    /,
    tol: TensorLike | None = None,
    hermitian: bool = False,
    *,
    rtol: TensorLike | None = None,
) -> Tensor:
    """How many singular values of each matrix exceed `tol`, or `rtol` times the largest.

    The default `rtol` is the dtype's epsilon times the longer side. With `hermitian`, only the
    lower triangle is read.
    """
    if tol is not None and rtol is not None:
        raise ArgumentError("matrix_rank takes an absolute tol or a relative rtol, not both")
    x = to_tensor(x)
    x = as_matrices("matrix_rank", x[None] if x.ndim == 1 else x, square=hermitian)
    values = svdvals(hermitian_from_lower(x) if hermitian else x)
    if tol is not None:
        return reduce.sum(values > to_tensor(tol)[..., None], -1)
    return _count_above(values, _tolerances(x, None) if rtol is None else to_tensor(rtol))


def lstsq(a: TensorLike, b: TensorLike, /, rcond: float | None = None) -> LstsqResult:
    """The shortest `x` that brings `a @ x` closest to `b`, then residuals, rank, singular values.

    `rcond` is as in `pinv`; a negative one means the dtype's epsilon. The residuals are empty
    unless `a` has more rows than columns. Unlike NumPy's, they are given whatever the rank.
    """
    a, given = as_matrices("lstsq", a), as_inexact(b)
    b = given[:, None] if given.ndim == 1 else given
    *_, rows, columns = a.shape
    if b.ndim < 2 or b.shape[-2] != rows:
        raise ShapeError(
            f"lstsq: for a matrix of shape {a.shape}, the right-hand side should have the shape "
            f"({rows},) or (..., {rows}, k), not {given.shape}"
        )
    a = to_tensor(a, dtype=np.result_type(a.dtype, real_dtype(b.dtype)))
    if isinstance(rcond, int | float) and rcond < 0:
        rcond = float(np.finfo(a.dtype).eps)
    inverse, values = pinv(a, rcond), svdvals(a)
    x = inverse @ b
    x = x + inverse @ (b - a @ x)  # Multiplying by an inverse leaves more error than it need.
    if rows > columns:
        misfit = b - a @ x
        residuals = reduce.sum(real(misfit * conjugated(misfit)), -2)
    else:
        residuals = zeros((*x.shape[:-2], 0), dtype=values.dtype)
    rank = _count_above(values, _tolerances(a, rcond))
    return LstsqResult(x[..., 0] if given.ndim == 1 else x, residuals, rank, values)
