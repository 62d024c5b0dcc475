"""`scipy.linalg` in terms of `un.linalg`, which has NumPy's conventions where the two differ."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from unified.core.errors import ArgumentError
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, as_tensor
from unified.core.tensor.tensor import library
from unified.ops.array.diagonals import tril, triu
from unified.ops.basic.creation import as_floating, in_double_precision, to_tensor
from unified.ops.basic.identity import stop_gradient
from unified.ops.interop.counterparts import no_option_error
from unified.ops.linalg.matrices import adjoint, check_matrices, hermitian_from_lower


def cholesky(a: TensorLike, lower: bool) -> Any:
    """The upper factor, unless it is asked for the lower."""
    return library.namespace.linalg.cholesky(a, upper=not lower)


def det(a: TensorLike) -> Any:
    """The determinant, always in double precision."""
    return library.namespace.linalg.det(in_double_precision(a))


def solve(a: TensorLike, b: TensorLike, lower: bool, assume_a: str | None, transposed: bool) -> Any:
    """Only that part of `a` is read which `assume_a` says is enough."""
    x = to_tensor(a)
    half, rest = (tril(x), tril(x, -1)) if lower else (triu(x), triu(x, 1))
    match assume_a:
        case None | "gen" | "general" | "banded":
            pass
        case "sym" | "symmetric":
            x = half + rest.mT
        case "her" | "hermitian":
            x = half + adjoint(rest)
        case "pos" | "positive definite":
            linalg = library.namespace.linalg
            factor = linalg.cho_factor(x.conj() if transposed else x, lower)
            return linalg.cho_solve(factor, b)
        case "diagonal":
            x = tril(triu(x))
        case "tridiagonal":
            x = tril(triu(x, -1), 1)
        case "upper triangular":
            x = triu(x)
        case "lower triangular":
            x = tril(x)
        case _:
            raise ArgumentError(f"{assume_a!r} is not a structure that solve knows")
    return library.namespace.linalg.solve(x.mT if transposed else x, b)


def eigh(
    a: TensorLike,
    b: TensorLike | None,
    *,
    lower: bool,
    eigvals_only: bool,
    type: int,
    subset_by_index: Sequence[int] | None,
) -> Any:
    """With `b`, the generalised problem. Those of `type` 2 and 3 are for `a @ b` and `b @ a`."""
    linalg, x, which = library.namespace.linalg, to_tensor(a), "L" if lower else "U"
    check_matrices("eigh", x.shape, square=True)
    first, last = (0, x.shape[-1] - 1) if subset_by_index is None else subset_by_index
    if subset_by_index is not None and not 0 <= first <= last < x.shape[-1]:
        raise ArgumentError(f"there are no eigenvalues {first} to {last} of {x.shape[-1]}")
    if type not in (1, 2, 3):
        raise ArgumentError(f"the type of eigh should be 1, 2 or 3, not {type!r}")
    factor = None
    if b is not None and type != 1:
        factor = linalg.cholesky(b if lower else adjoint(to_tensor(b)))
        x, b = adjoint(factor) @ hermitian_from_lower(x if lower else adjoint(x)) @ factor, None
    if eigvals_only:
        return linalg.eigvalsh(x, which, b=b)[..., first : last + 1]
    values, vectors = (part[..., first : last + 1] for part in linalg.eigh(x, which, b=b))
    if factor is None:
        return values, vectors
    if type == 3:
        return values, factor @ vectors
    return values, linalg.solve_triangular(factor, vectors, trans="C", lower=True)


def eig(a: TensorLike, *, right: bool) -> Any:
    """The eigenvalues, and if `right` the vectors, which are always complex."""
    values, vectors = library.namespace.linalg.eig(a)
    return (values, vectors) if right else values


def qr(a: TensorLike, *, mode: str) -> tuple[Tensor, ...]:
    """`Q` is square unless the mode is "economic", and "r" gives a tuple of one."""
    if mode not in ("full", "r", "economic"):
        raise no_option_error("scipy.linalg.qr", f"mode={mode!r}")
    q, r = library.namespace.linalg.qr(a, "reduced" if mode == "economic" else "complete")
    return (r,) if mode == "r" else (q, r)


def lstsq(a: TensorLike, b: TensorLike, cond: float | None) -> tuple[Tensor, ...]:
    """The cut-off is the dtype's epsilon, and a vector `b` has a scalar residual."""
    x, residuals, rank, values = library.namespace.linalg.lstsq(a, b, -1 if cond is None else cond)
    is_scalar = as_tensor(b).ndim == 1 and residuals.shape == (1,)
    return x, residuals[0] if is_scalar else residuals, rank, values


def pinv(a: TensorLike, *, atol: float | None, rtol: Any, return_rank: bool) -> Any:
    """The cut-off is the sum of an absolute tolerance and a relative one."""
    linalg, x = library.namespace.linalg, as_floating(a)
    if rtol is None:
        rtol = max(x.shape[-2:]) * float(np.finfo(x.dtype).eps)
    if atol is not None:
        rtol = rtol + atol / linalg.svdvals(stop_gradient(x))[..., 0]
    inverse = linalg.pinv(x, rtol=rtol)
    return (inverse, linalg.matrix_rank(x, rtol=rtol)) if return_rank else inverse


_SAME_NAMES = """
    block_diag cho_factor cho_solve cho_solve_banded cholesky_banded circulant companion
    convolution_matrix coshm cosm eigvals expm expm_frechet fiedler fiedler_companion
    fractional_matrix_power hankel inv khatri_rao leslie logm lu lu_factor lu_solve norm
    orthogonal_procrustes polar sinhm sinm solve_banded solve_continuous_lyapunov
    solve_discrete_lyapunov solve_sylvester solve_triangular solveh_banded sqrtm svd svdvals tanhm
    tanm toeplitz
"""

#: By the name in `scipy.linalg`: the name of our function, or a function that adapts it.
TABLE: dict[str, str | Callable[..., object]] = {
    **{name: f"linalg.{name}" for name in _SAME_NAMES.split()},
    "cholesky": cholesky,
    "det": det,
    "eig": eig,
    "eigh": eigh,
    "eigvalsh": functools.partial(eigh, eigvals_only=True),
    "lstsq": lstsq,
    "pinv": pinv,
    "qr": qr,
    "solve": solve,
}
