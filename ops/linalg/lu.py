"""The LU factorisation, and solving with its factors."""

import numpy as np

from unified.core.attributes import Attribute, check_flag
from unified.core.dims import Size
from unified.core.dtypes import int32
from unified.core.errors import ArgumentError, DTypeError, ShapeError
from unified.core.handles import Array
from unified.core.opdef import define
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply, apply_many
from unified.graph.sizes import require_equal
from unified.ops.array.diagonals import tril, triu
from unified.ops.array.indexing import take_along_axis
from unified.ops.basic.creation import arange, eye, to_tensor
from unified.ops.basic.shaping import broadcast_to, concat
from unified.ops.batching.context import batches
from unified.ops.batching.rules import leading_axes
from unified.ops.effects.checks import require
from unified.ops.linalg.matrices import (
    as_inexact,
    as_matrices,
    check_matrices,
    each_matrix,
    is_floating,
    real_dtype,
    routine,
    row_order,
    spec_like,
)
from unified.ops.linalg.solving import as_columns, solve_triangular


def _infer_lu(a: TensorSpec) -> list[TensorSpec]:
    check_matrices("lu", a.shape)
    return [a, TensorSpec((*a.shape[:-2], min(a.shape[-2:])), int32)]


def _lu(a: Array) -> list[Array]:
    specs = _infer_lu(spec_like(a))
    if not a.size:
        return [np.empty(spec.shape, spec.dtype) for spec in specs]
    return each_matrix(lambda x: routine("getrf", x.dtype)(x)[:2], specs, a)


def _infer_row_order(swaps: TensorSpec, inverse: bool) -> TensorSpec:
    if not swaps.ndim or swaps.dtype != int32:
        raise DTypeError(f"swaps of rows should be a vector of int32, or a stack, not {swaps}")
    return swaps


def _row_order(swaps: Array, inverse: bool) -> Array:
    def one(swaps: Array) -> list[Array]:
        order = np.array(row_order(swaps[0].clip(0, swaps.size - 1)))
        return [order.argsort() if inverse else order]

    return each_matrix(one, [_infer_row_order(spec_like(swaps), inverse)], swaps[..., None, :])[0]


define("Lu", _lu, _infer_lu, accepts=is_floating, several_outputs=True)
define(
    "RowOrder", _row_order, _infer_row_order, attributes={"inverse": Attribute(check_flag, False)}
)
batches("Lu", "RowOrder")(leading_axes)


def order_of_rows(swaps: Tensor, count: Size, *, inverse: bool = False) -> Tensor:
    """The order in which the swaps leave `count` rows; if `inverse`, where each row has gone."""
    rest = arange(count, dtype=int32)[swaps.shape[-1] :]
    swaps = concat([swaps, broadcast_to(rest, (*swaps.shape[:-1], rest.size))], axis=-1)
    return apply("RowOrder", swaps, inverse=inverse)


def take_rows(x: Tensor, rows: Tensor) -> Tensor:
    """These rows of each matrix. The leading axes are broadcast."""
    if rows.ndim == 1:
        return x[..., rows, :]
    rows, ndim = rows[..., None], max(x.ndim, rows.ndim + 1)
    return take_along_axis(x[(None,) * (ndim - x.ndim)], rows[(None,) * (ndim - rows.ndim)], -2)


def lu_factor(a: TensorLike, *, check_finite: bool = True) -> tuple[Tensor, Tensor]:
    """The pair that `lu_solve` takes: both factors in one matrix, and the swaps of rows.

    Row `i` was swapped with row `piv[i]`. A singular matrix has factors too, but no solve.
    """
    factors, swaps = apply_many("Lu", as_matrices("lu_factor", a))
    return factors, swaps


def lu(
    a: TensorLike, permute_l: bool = False, *, check_finite: bool = True, p_indices: bool = False
) -> tuple[Tensor, ...]:
    """`(P, L, U)` for which `a == P @ L @ U`; with `permute_l`, `(P @ L, U)`.

    With `p_indices`, `P` is the indices for which `a == L[P] @ U`. Derivatives hold the order of
    the rows fixed, and are NaN or infinite if a pivot that is divided by is zero.
    """
    factors, swaps = apply_many("Lu", as_matrices("lu", a))
    rows, count = factors.shape[-2], swaps.shape[-1]
    lower = tril(factors[..., :count], -1) + eye(rows, count, dtype=factors.dtype)
    upper, places = triu(factors[..., :count, :]), order_of_rows(swaps, rows, inverse=True)
    if permute_l:
        return take_rows(lower, places), upper
    if p_indices:
        return places, lower, upper
    return to_tensor(places[..., None] == arange(rows), dtype=real_dtype(upper.dtype)), lower, upper


def lu_solve(
    lu_and_piv: tuple[TensorLike, TensorLike],
    b: TensorLike,
    trans: int = 0,
    *,
    check_finite: bool = True,
) -> Tensor:
    """The `x` for which `a @ x == b`, given `lu_factor(a)`. A singular `a` raises `LinAlgError`.

    `trans` 1 solves with the transpose of `a`, and 2 with its conjugate transpose.
    """
    if not isinstance(lu_and_piv, tuple | list) or len(lu_and_piv) != 2:
        raise ArgumentError("lu_solve takes a pair: write lu_solve(un.linalg.lu_factor(a), b)")
    if trans not in (0, 1, 2):
        raise ArgumentError(f"trans should be 0, 1 or 2, not {trans!r}")
    factors, swaps = as_matrices("lu_solve", lu_and_piv[0], square=True), to_tensor(lu_and_piv[1])
    size, given = factors.shape[-1], as_inexact(b)
    if swaps.dtype.kind not in "iu":
        raise DTypeError(f"lu_solve: the pivots should be integers, not {swaps.dtype}")
    if not require_equal(swaps.shape, factors.shape[:-1]):
        raise ShapeError(f"lu_solve: pivots {swaps.shape} do not fit the factors {factors.shape}")
    require((swaps >= 0) & (swaps < size), "lu_solve: there is no row {} to swap with", swaps)
    order = apply("RowOrder", to_tensor(swaps, dtype=int32), inverse=bool(trans))
    x = as_columns("lu_solve", factors, given)
    if trans:
        x = solve_triangular(factors, x, trans=trans)
        x = solve_triangular(factors, x, trans=trans, lower=True, unit_diagonal=True)
        x = take_rows(x, order)
    else:
        x = solve_triangular(factors, take_rows(x, order), lower=True, unit_diagonal=True)
        x = solve_triangular(factors, x)
    return apply("Reshape", x, shape=x.shape[:-1]) if given.ndim == 1 else x
