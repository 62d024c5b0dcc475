"""Determinants, and the cofactors that are their gradient."""

from typing import NamedTuple

import numpy as np

from unified.core.handles import Array
from unified.core.opdef import define
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply, apply_many, as_result
from unified.ops.batching.context import batches
from unified.ops.batching.rules import leading_axes
from unified.ops.linalg import tiny_stacks
from unified.ops.linalg.matrices import (
    as_matrices,
    check_matrices,
    double_dtype,
    is_floating,
    real_dtype,
    routine,
    row_order,
    spec_like,
)
from unified.ops.linalg.tiny_stacks import all_at_once_or_each


class SlogdetResult(NamedTuple):
    """A determinant as `sign * exp(logabsdet)`."""

    sign: Tensor
    logabsdet: Tensor


SlogdetResult.__module__ = "unified.types"


def _infer_det(a: TensorSpec) -> TensorSpec:
    check_matrices("a determinant", a.shape, square=True)
    return TensorSpec(a.shape[:-2], a.dtype)


def _infer_slogdet(a: TensorSpec) -> list[TensorSpec]:
    sign = _infer_det(a)
    return [sign, TensorSpec(sign.shape, real_dtype(a.dtype))]


def _pivots(a: Array) -> Array:
    """For each matrix, numbers whose product is its determinant."""

    def one(a: Array) -> list[Array]:
        factors, rows, _ = routine("getrf", a.dtype)(a)
        return [np.where(rows == np.arange(len(a)), factors.diagonal(), -factors.diagonal())]

    check_matrices("a determinant", a.shape, square=True)
    spec = TensorSpec(a.shape[:-1], double_dtype(a.dtype))
    return all_at_once_or_each(tiny_stacks.pivots, one, spec, a) if a.size else np.ones(spec.shape)


def _sign_and_log(a: Array) -> tuple[Array, Array]:
    pivots = _pivots(a)
    return np.sign(pivots).prod(-1), np.log(np.abs(pivots)).sum(-1)


def _slogdet(a: Array) -> list[Array]:
    sign, log = _sign_and_log(a)
    return [(sign + 0).astype(a.dtype), log.astype(real_dtype(a.dtype))]  # The sum clears -0.


def _det(a: Array) -> Array:
    # A product of the pivots could overflow on its way to a result that does not.
    sign, log = _sign_and_log(a)
    result: Array = ((sign + 0) * np.exp(log)).astype(a.dtype)
    return result


def _infer_cofactors(a: TensorSpec) -> TensorSpec:
    _infer_det(a)
    return a


def _cofactors_of_one(a: Array) -> list[Array]:
    factors, rows, _ = routine("getrf", a.dtype)(a)
    # The adjugate of U grows by a row and a column at a time. With no division, any rank will do.
    adjugate, minor = np.zeros_like(factors), 1.0
    for k, pivot in enumerate(factors.diagonal()):
        adjugate[:k, k] = -(adjugate[:k, :k] @ factors[:k, k])
        adjugate[:k, :k] *= pivot
        adjugate[k, k], minor = minor, minor * pivot
    cofactors, trsm = np.empty_like(factors), routine("trsm", a.dtype)
    cofactors[row_order(rows)] = trsm(1.0, factors, adjugate.T, lower=1, trans_a=1, diag=1)
    return [(-1) ** np.count_nonzero(rows != np.arange(len(a))) * cofactors]


def _cofactors(a: Array) -> Array:
    spec = _infer_cofactors(spec_like(a))
    return all_at_once_or_each(tiny_stacks.cofactors, _cofactors_of_one, spec, a) if a.size else a


define("Det", _det, _infer_det, accepts=is_floating)
define("Slogdet", _slogdet, _infer_slogdet, accepts=is_floating, several_outputs=True)
define("Cofactors", _cofactors, _infer_cofactors, accepts=is_floating)
batches("Det", "Slogdet", "Cofactors")(leading_axes)


def det(x: TensorLike, /) -> Tensor:
    """The determinant of each matrix. Its derivatives of every order are right at any rank."""
    return apply("Det", as_matrices("det", x, square=True))


def slogdet(x: TensorLike, /) -> SlogdetResult:
    """The sign of each determinant, and the logarithm of its size: 0 and -inf if it is singular."""
    parts = apply_many("Slogdet", as_matrices("slogdet", x, square=True))
    return SlogdetResult(*map(as_result, parts))
