"""Banded systems, in time and memory that are linear in the size.

As in LAPACK, a matrix `a` with `upper` diagonals above the main one is stored by its diagonals:
`ab[upper + i - j, j]` is `a[i, j]`. The corners of `ab` that this leaves over are never read.
"""

import operator
from collections.abc import Sequence
from functools import partial

import numpy as np

from unified.core.attributes import Attribute, check_count, check_flag
from unified.core.context import Failure
from unified.core.dims import Size, differ, same
from unified.core.errors import ArgumentError, DTypeError, ShapeError
from unified.core.failures import FAILURE
from unified.core.handles import Array
from unified.core.opdef import define
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply
from unified.graph.sizes import require_equal
from unified.ops.basic.creation import arange
from unified.ops.basic.identity import stop_gradient
from unified.ops.basic.shaping import concat
from unified.ops.batching.context import batches
from unified.ops.batching.rules import leading_axes
from unified.ops.linalg.matrices import (
    as_inexact,
    as_matrices,
    check_matrices,
    each_matrix,
    fail_if_nan,
    is_floating,
    routine,
    spec_like,
)
from unified.ops.linalg.solving import (
    apply_solve,
    as_columns,
    batch_solve,
    factor_and_side,
    singular_error,
)
from unified.ops.math.complex_parts import conjugated, real


def _infer_solution(
    ab: TensorSpec, b: TensorSpec, lower: int, upper: int, **_: object
) -> TensorSpec:
    if ab.ndim < 2 or differ(ab.shape[-2], lower + upper + 1):
        raise ShapeError(f"the shape {ab.shape} is not that of {lower + upper + 1} diagonals")
    if differ((*ab.shape[:-2], ab.shape[-1]), b.shape[:-1]):
        raise ShapeError(f"diagonals of shape {ab.shape} do not fit the shape {b.shape}")
    if ab.dtype != b.dtype or ab.dtype.kind not in "fc":
        raise DTypeError(f"a solve needs one floating dtype, not {ab.dtype} and {b.dtype}")
    return b


def _solve_banded(
    ab: Array, b: Array, lower: int, upper: int, transpose: bool, check: bool, failure: Failure
) -> Array:
    def one(ab: Array, b: Array) -> list[Array | float]:
        # The tridiagonal routines are several times quicker, but SciPy's need three rows.
        if lower == upper == 1 and ab.shape[1] > 2:
            *factors, zero_pivot = routine("gttrf", ab.dtype)(ab[2, :-1], ab[1], ab[0, 1:])
            trans = "T" if transpose else "N"
            x = routine("gttrs", ab.dtype)(*factors, b, trans)[0] if b.size else b
        else:
            with_room = np.concatenate([np.zeros_like(ab[:lower]), ab])
            lu, swaps, zero_pivot = routine("gbtrf", ab.dtype)(with_room, lower, upper)
            gbtrs = routine("gbtrs", ab.dtype)
            x = gbtrs(lu, lower, upper, b, swaps, transpose)[0] if b.size else b
        if zero_pivot and check and failure != "nan":
            raise singular_error()
        return [np.nan if zero_pivot else x]

    spec = _infer_solution(spec_like(ab), spec_like(b), lower, upper)
    return each_matrix(one, [spec], ab, b)[0] if ab.size else b


define(
    "SolveBanded",
    _solve_banded,
    _infer_solution,
    arity=2,
    attributes={
        **dict.fromkeys(["lower", "upper"], Attribute(check_count)),
        **dict.fromkeys(["transpose", "check"], Attribute(check_flag, default=False)),
        "failure": FAILURE,
    },
    can_raise=lambda ab, b, check, failure, **_: check and failure != "nan",
)
batches("SolveBanded")(batch_solve)


def stored_rows(lower: int, upper: int, size: Size) -> Tensor:
    """For each element of the stored diagonals, its row in the matrix. Corners are out of range."""
    return arange(-upper, lower + 1)[:, None] + arange(size)


def solve_banded(
    l_and_u: Sequence[int], ab: TensorLike, b: TensorLike, *, check_finite: bool = True
) -> Tensor:
    """The `x` for which `a @ x == b`, where `ab[u + i - j, j]` is `a[i, j]`.

    `a` has `l` diagonals below the main one and `u` above, so a tridiagonal one has `(1, 1)`. Time
    and memory are linear in its size, for derivatives too. A singular one raises `LinAlgError`.
    """
    try:
        lower, upper = map(operator.index, l_and_u)
    except (TypeError, ValueError):
        raise ArgumentError(f"l_and_u should be two known integers, not {l_and_u!r}") from None
    ab = as_matrices("solve_banded", ab)
    if min(lower, upper) < 0 or not require_equal(ab.shape[-2], lower + upper + 1):
        raise ShapeError(
            f"solve_banded: ab has {ab.shape[-2]} rows, one for each diagonal, which does not fit "
            f"{lower} below the main one and {upper} above"
        )
    return apply_solve("solve_banded", "SolveBanded", ab, b, lower=lower, upper=upper, check=True)


def _infer_cholesky(ab: TensorSpec) -> TensorSpec:
    check_matrices("cholesky_banded", ab.shape)
    if same(ab.shape[-2], 0):
        raise ShapeError(f"a banded matrix has at least one diagonal, not the shape {ab.shape}")
    return ab


def _cholesky_banded(ab: Array) -> Array:
    """The lower factor from the lower diagonals, with their corner; NaN if there is none."""

    def one(ab: Array) -> list[Array | float]:
        factor, failed_at = routine("pbtrf", ab.dtype)(ab, lower=True)
        return [np.nan if failed_at else factor]

    spec = _infer_cholesky(spec_like(ab))
    return each_matrix(one, [spec], ab)[0] if ab.size else ab


define("CholeskyBanded", _cholesky_banded, _infer_cholesky, accepts=is_floating)
batches("CholeskyBanded")(leading_axes)


def _adjoint(ab: Tensor, *, lower: bool) -> Tensor:
    """The conjugate transpose of a triangular band. Its corner moves to the new one."""
    count, size = ab.shape[-2:]
    rows = arange(count)[::-1, None]
    columns = arange(size) + (-rows if lower else count - 1 - rows)
    return conjugated(ab[..., rows, columns % size]) if size else ab


def _checked_cholesky(lower_band: Tensor) -> Tensor:
    factor = apply("CholeskyBanded", lower_band)
    return fail_if_nan(factor, [lower_band], "the banded matrix is not positive definite")


def cholesky_banded(ab: TensorLike, *, lower: bool = False, check_finite: bool = True) -> Tensor:
    """The upper Cholesky factor of a banded matrix, or the `lower`, stored as `ab` is.

    `ab` has the diagonals down to the main one, or if `lower` those from it on, as in
    `solve_banded`. A matrix that is not positive definite raises `LinAlgError`.
    """
    ab = as_matrices("cholesky_banded", ab)
    if lower:
        return _checked_cholesky(ab)
    return _adjoint(_checked_cholesky(_adjoint(ab, lower=False)), lower=True)


def cho_solve_banded(
    cb_and_lower: tuple[TensorLike, bool], b: TensorLike, *, check_finite: bool = True
) -> Tensor:
    """The `x` for which `a @ x == b`, given `(cholesky_banded(ab, lower=lower), lower)`."""
    factor, lower = factor_and_side("cho_solve_banded", cb_and_lower, "cholesky_banded(ab), False")
    factor, given = as_matrices("cho_solve_banded", factor), as_inexact(b)
    upper = _adjoint(factor, lower=True) if lower else factor
    # Both solves take the upper factor, which needs no swaps of rows.
    bands = {"lower": 0, "upper": int(factor.shape[-2]) - 1, "check": True}
    solve = partial(apply_solve, "cho_solve_banded", "SolveBanded")
    x = as_columns("cho_solve_banded", factor, given)
    x = solve(upper, solve(conjugated(upper), x, transpose=True, **bands), **bands)
    return apply("Reshape", x, shape=x.shape[:-1]) if given.ndim == 1 else x


def solveh_banded(
    ab: TensorLike, b: TensorLike, *, lower: bool = False, check_finite: bool = True
) -> Tensor:
    """`solve_banded` for a positive definite matrix, of which `ab` is as in `cholesky_banded`."""
    ab = as_matrices("solveh_banded", ab)
    other = _adjoint(ab, lower=bool(lower))
    above, below = (other, ab) if lower else (ab, other)
    # The factor only tells whether the matrix is definite: a general solve has a cheaper gradient.
    one_or_nan = real(_checked_cholesky(stop_gradient(below))[..., :1, :1]) * 0 + 1
    whole = concat([above[..., :-1, :], real(below[..., :1, :]), below[..., 1:, :]], axis=-2)
    width = int(ab.shape[-2]) - 1
    bands = {"lower": width, "upper": width, "check": True}
    return apply_solve("solveh_banded", "SolveBanded", whole * one_or_nan, b, **bands)
