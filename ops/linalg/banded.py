"""Banded systems, in time and memory that are linear in the size.

As in LAPACK, a matrix `a` with `upper` diagonals above the main one is stored by its diagonals:
`ab[upper + i - j, j]` is `a[i, j]`. The corners of `ab` that this leaves over are never read.
"""

import operator
from collections.abc import Sequence

import numpy as np

from unified.core.attributes import Attribute, check_count, check_flag
from unified.core.context import Failure
from unified.core.dims import Size, differ
from unified.core.errors import ArgumentError, DTypeError, ShapeError
from unified.core.failures import FAILURE
from unified.core.handles import Array
from unified.core.opdef import define
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike
from unified.graph.sizes import require_equal
from unified.ops.basic.creation import arange
from unified.ops.batching.context import batches
from unified.ops.linalg.matrices import as_matrices, each_matrix, routine, spec_like
from unified.ops.linalg.solving import apply_solve, batch_solve, singular_error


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
            x = routine("gttrs", ab.dtype)(*factors, b, "NT"[transpose])[0] if b.size else b
        else:
            with_room = np.concatenate([np.zeros_like(ab[:lower]), ab])
            lu, swaps, zero_pivot = routine("gbtrf", ab.dtype)(with_room, lower, upper)
            x = (
                routine("gbtrs", ab.dtype)(lu, lower, upper, b, swaps, transpose)[0]
                if b.size
                else b
            )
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
