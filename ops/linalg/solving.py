"""Solving square systems, and the Cholesky factor."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from unified.core.attributes import Attribute, check_flag
from unified.core.context import Failure
from unified.core.dims import Size, differ, same
from unified.core.errors import ArgumentError, DTypeError, LinAlgError, ShapeError
from unified.core.failures import FAILURE, current_failure
from unified.core.handles import Array
from unified.core.opdef import OpDef, define
from unified.core.shapes import broadcast_shapes
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply
from unified.graph.sizes import require_equal
from unified.ops.basic.creation import eye, to_tensor
from unified.ops.basic.shaping import broadcast_to, moveaxis, reshape
from unified.ops.batching.context import Lanes, batches
from unified.ops.batching.rules import leading_axes
from unified.ops.linalg import tiny_stacks
from unified.ops.linalg.matrices import (
    adjoint,
    as_inexact,
    as_matrices,
    check_matrices,
    each_matrix,
    routine,
    row_order,
    spec_like,
)
from unified.ops.linalg.tiny_stacks import all_at_once_or_each
from unified.ops.math.complex_parts import conjugated


def singular_error() -> LinAlgError:
    """The error for a matrix that has a pivot of zero."""
    return LinAlgError(
        "the matrix is singular, so it has no inverse and its system no single solution; "
        "un.linalg.pinv and un.linalg.lstsq take any matrix"
    )


def _infer_solution(a: TensorSpec, b: TensorSpec, **_: object) -> TensorSpec:
    check_matrices("a solve", a.shape, square=True)
    if differ(a.shape[:-1], b.shape[:-1]):
        raise ShapeError(f"the shapes {a.shape} and {b.shape} should differ only in the last axis")
    if a.dtype != b.dtype or a.dtype.kind not in "fc":
        raise DTypeError(f"a solve needs one floating dtype, not {a.dtype} and {b.dtype}")
    return b


def _solve_factorised(factors: Array, swaps: Array, b: Array, transpose: bool) -> Array:
    """`getrs`. For several columns OpenBLAS's own wakes its threads, however few the elements."""
    x = np.empty(b.shape, factors.dtype)
    trsm = partial(routine("trsm", factors.dtype), 1.0, factors)
    if b.shape[1] == 1:
        x = routine("getrs", factors.dtype)(factors, swaps, b, trans=transpose)[0]
    elif transpose:
        x[row_order(swaps)] = trsm(trsm(b, trans_a=1), lower=1, trans_a=1, diag=1, overwrite_b=1)
    else:
        x = trsm(trsm(b[row_order(swaps)], lower=1, diag=1), overwrite_b=1)
    return x


def _solve(a: Array, b: Array, transpose: bool, check: bool, failure: Failure) -> Array:
    def one(a: Array, b: Array) -> list[Array | float]:
        factors, pivots, zero_pivot = routine("getrf", a.dtype)(a)
        if zero_pivot and failure == "nan":
            return [np.nan]
        if zero_pivot and check:
            raise singular_error()
        return [_solve_factorised(factors, pivots, b, transpose) if b.size else b]

    spec = _infer_solution(spec_like(a), spec_like(b))
    all_at_once = partial(tiny_stacks.solve, transpose=transpose)
    return all_at_once_or_each(all_at_once, one, spec, a, b) if a.size else b


def _solve_triangular(
    a: Array,
    b: Array,
    lower: bool,
    unit_diagonal: bool,
    transpose: bool,
    check: bool,
    failure: Failure,
) -> Array:
    def one(a: Array, b: Array) -> list[Array | float]:
        if failure == "nan" and not unit_diagonal and not a.diagonal().all():
            return [np.nan]
        trsm = routine("trsm", a.dtype, single=a.dtype == np.float32)  # As in SciPy.
        return [trsm(1.0, a, b, lower=lower, trans_a=transpose, diag=unit_diagonal)]

    spec = _infer_solution(spec_like(a), spec_like(b))
    if check and failure != "nan" and not a.diagonal(0, -2, -1).all():
        raise singular_error()
    all_at_once = partial(
        tiny_stacks.solve_triangular, lower=lower, unit_diagonal=unit_diagonal, transpose=transpose
    )
    return all_at_once_or_each(all_at_once, one, spec, a, b) if b.size else b


def _define_solve(name: str, kernel: Callable[..., Array], *options: str) -> None:
    """Without `check`, a singular matrix gives NaN or infinity, and an unused solve is dropped."""
    flags = dict.fromkeys([*options, "transpose", "check"], Attribute(check_flag, default=False))
    define(
        name,
        kernel,
        _infer_solution,
        arity=2,
        attributes={**flags, "failure": FAILURE},
        can_raise=lambda a, b, check, failure, **_: check and failure != "nan",
    )


_define_solve("Solve", _solve)
_define_solve("SolveTriangular", _solve_triangular, "lower", "unit_diagonal")


def _solve_as_columns(op_type: str, a: Tensor, b: Tensor, **attrs: object) -> Tensor:
    """Solves for the extra leading axes of `b` with one factorisation of `a`."""
    extra = range(b.ndim - a.ndim)
    behind = [axis - len(extra) for axis in extra]
    moved = moveaxis(b, extra, behind)
    columns = reshape(moved, (*moved.shape[: a.ndim - 1], math.prod(moved.shape[a.ndim - 1 :])))
    return moveaxis(reshape(apply(op_type, a, columns, **attrs), moved.shape), behind, extra)


@batches("Solve", "SolveTriangular")
def batch_solve(
    op: OpDef, size: Size, a: Lanes, b: Lanes, **attrs: object
) -> Tensor | Sequence[Lanes]:
    """The rule of a solve under `vmap`: lanes that share a matrix share its factors."""
    if a.batched:
        return leading_axes(op, size, a, b, **attrs)
    return _solve_as_columns(op.name, a.value, b.value, **attrs)


def as_columns(name: str, a: Tensor, given: Tensor) -> Tensor:
    """The right-hand side of a solve with `a`, as a stack of matrices."""
    b = given[:, None] if given.ndim == 1 else given
    if b.ndim < 2 or not require_equal(b.shape[-2], a.shape[-1]):
        size = a.shape[-1]
        raise ShapeError(
            f"{name}: for matrices of shape {a.shape}, the right-hand side should have the shape "
            f"({size},) or (..., {size}, k), not {given.shape}; a stack of vectors is b[..., None]"
        )
    return b


def apply_solve(name: str, op_type: str, a: Tensor, right: TensorLike, **attrs: int) -> Tensor:
    """Applies a solve with NumPy's rules for vectors, dtypes and broadcasting."""
    given = as_inexact(right)
    b = as_columns(name, a, given)
    if a.dtype != b.dtype:
        dtype = np.result_type(a.dtype, b.dtype)
        a, b = to_tensor(a, dtype=dtype), to_tensor(b, dtype=dtype)
    if not same(a.shape[:-2], b.shape[:-2]):
        batch = broadcast_shapes(f"the leading axes of {name}", a.shape[:-2], b.shape[:-2])
        a = broadcast_to(a, (*batch[len(batch) + 2 - a.ndim :], *a.shape[-2:]))
        b = broadcast_to(b, (*batch, *b.shape[-2:]))
    run = apply if a.ndim == b.ndim else _solve_as_columns
    x = run(op_type, a, b, failure=current_failure(), **attrs)
    return apply("Reshape", x, shape=x.shape[:-1]) if given.ndim == 1 else x


def solve(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """The `x` for which `x1 @ x == x2`. A singular matrix raises `LinAlgError`.

    `x2` is a vector if it has exactly one axis, and otherwise a stack of matrices.
    """
    return apply_solve("solve", "Solve", as_matrices("solve", x1, square=True), x2, check=True)


def identity_like(x: Tensor) -> Tensor:
    """An identity matrix in the place of each of these square ones."""
    return apply("BroadcastTo", eye(x.shape[-1], dtype=x.dtype), shape=x.shape)


def inv(x: TensorLike, /) -> Tensor:
    """The inverse of each matrix. A singular one raises `LinAlgError`."""
    x = as_matrices("inv", x, square=True)
    return apply("Solve", x, identity_like(x), check=True, failure=current_failure())


def solve_triangular(
    a: TensorLike,
    b: TensorLike,
    /,
    *,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    check_finite: bool = True,
) -> Tensor:
    """The `x` for which `a @ x == b`, reading only the upper triangle of `a`, or the `lower`.

    `trans` 1 or "T" solves with the transpose of `a`, and 2 or "C" with its conjugate transpose.
    With `unit_diagonal` the diagonal is taken to be ones; otherwise a zero there raises
    `LinAlgError`. `check_finite` changes nothing: NaN gives NaN.
    """
    if trans not in (0, 1, 2, "N", "T", "C"):
        raise ArgumentError(f"trans should be 0, 1, 2, 'N', 'T' or 'C', not {trans!r}")
    a = as_matrices("solve_triangular", a, square=True)
    return apply_solve(
        "solve_triangular",
        "SolveTriangular",
        conjugated(a) if trans in (2, "C") else a,
        b,
        lower=bool(lower),
        unit_diagonal=bool(unit_diagonal),
        transpose=trans not in (0, "N"),
        check=not unit_diagonal,
    )


def _infer_cholesky(a: TensorSpec, **_: object) -> TensorSpec:
    check_matrices("cholesky", a.shape, square=True)
    return a


def _cholesky(a: Array, failure: Failure) -> Array:
    def one(a: Array) -> list[Array | float]:
        factor, failed_at = routine("potrf", a.dtype)(a, lower=True)
        if failed_at and failure == "nan":
            return [np.nan]
        if failed_at:
            raise LinAlgError(
                f"the matrix is not positive definite: its leading {failed_at} by {failed_at} "
                "block has no Cholesky factor. If rounding is the cause, add a small multiple of "
                "un.eye(n)"
            )
        return [factor]

    spec = _infer_cholesky(spec_like(a))
    if a.dtype.kind == "c" and a.size:
        return each_matrix(one, [spec], a)[0]
    return all_at_once_or_each(tiny_stacks.cholesky, one, spec, a) if a.size else a


define(
    "Cholesky",
    _cholesky,
    _infer_cholesky,
    attributes={"failure": FAILURE},
    can_raise=lambda a, failure: failure != "nan",
)
batches("Cholesky")(leading_axes)


def cholesky(x: TensorLike, /, *, upper: bool = False) -> Tensor:
    """The lower triangular `L` for which `L @ conj(L).mT == x`; with `upper`, `conj(L).mT`.

    Only that triangle of `x` is read, and only it gets a gradient. A matrix that is not positive
    definite raises `LinAlgError`.
    """
    x = as_matrices("cholesky", x, square=True)
    factor = apply("Cholesky", adjoint(x) if upper else x, failure=current_failure())
    return adjoint(factor) if upper else factor


def cho_factor(
    a: TensorLike, /, lower: bool = False, *, check_finite: bool = True
) -> tuple[Tensor, bool]:
    """The pair that `cho_solve` takes: the upper Cholesky factor or the `lower`, and `lower`."""
    return cholesky(a, upper=not lower), bool(lower)


def factor_and_side(
    name: str, pair: tuple[TensorLike, bool], example: str
) -> tuple[TensorLike, bool]:
    """The first argument of a solve with a Cholesky factor, once it is seen to be such a pair."""
    is_flag = (
        [isinstance(x, int | np.bool_) for x in pair] if isinstance(pair, tuple | list) else []
    )
    if is_flag != [False, True]:
        raise ArgumentError(
            f"{name} takes the factor and whether it is lower triangular as a pair: "
            f"write {name}((un.linalg.{example}), b)"
        )
    return pair


def cho_solve(
    c_and_lower: tuple[TensorLike, bool], b: TensorLike, /, *, check_finite: bool = True
) -> Tensor:
    """The `x` for which `a @ x == b`, given `cho_factor(a)` or `(cholesky(a), True)`."""
    factor, lower = factor_and_side("cho_solve", c_and_lower, "cholesky(a), True")
    b = to_tensor(b)
    first, second = ("N", "C") if lower else ("C", "N")
    halfway = solve_triangular(factor, b, trans=first, lower=lower)
    if b.ndim == 1:  # A stack of factors has made a stack of vectors.
        return solve_triangular(factor, halfway[..., None], trans=second, lower=lower)[..., 0]
    return solve_triangular(factor, halfway, trans=second, lower=lower)
