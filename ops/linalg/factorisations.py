"""Eigenvalues, singular values and QR.

A matrix that holds NaN or infinity never reaches an iteration, which might not end. Its results
are all NaN, as are those of one for which LAPACK does not converge.
"""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, overload

import numpy as np

from unified.core.attributes import Attribute, check_flag
from unified.core.dtypes import complex64
from unified.core.errors import ArgumentError, ShapeError
from unified.core.handles import Array
from unified.core.opdef import define
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply, apply_many
from unified.formulas.lapack_workspace import eigh_workspace, qr_workspace, svd_workspace
from unified.graph.sizes import require_equal
from unified.ops.basic.creation import to_tensor
from unified.ops.batching.context import batches
from unified.ops.batching.rules import leading_axes
from unified.ops.linalg.matrices import (
    adjoint,
    as_matrices,
    check_matrices,
    double_dtype,
    each_matrix,
    hermitian_from_lower,
    is_floating,
    real_dtype,
    routine,
    spec_like,
)
from unified.ops.linalg.solving import cholesky, solve_triangular


class EigResult(NamedTuple):
    """Eigenvalues, and an eigenvector of length 1 in the column of the same number."""

    eigenvalues: Tensor
    eigenvectors: Tensor


class SVDResult(NamedTuple):
    """A matrix as `U @ diag(S) @ Vh`."""

    U: Tensor
    S: Tensor
    Vh: Tensor


class QRResult(NamedTuple):
    """A matrix as `Q @ R`."""

    Q: Tensor
    R: Tensor


EigResult.__module__ = SVDResult.__module__ = QRResult.__module__ = "unified.types"


def _define_factorisation(
    name: str,
    one: Callable[..., Sequence[Array] | None],
    infer: Callable[..., list[TensorSpec]],
    **defaults: bool,
) -> None:
    """`one` factorises one finite matrix that has elements, or gives None if it cannot."""

    def kernel(a: Array, **attrs: bool) -> list[Array]:
        specs = infer(spec_like(a), **attrs)
        if not a.size:  # Only a complete basis can have elements.
            return [
                np.broadcast_to(np.eye(int(y.shape[-1]), dtype=y.dtype), tuple(map(int, y.shape)))
                if y.size
                else np.empty(y.shape, y.dtype)
                for y in specs
            ]

        def factors_or_nan(x: Array) -> Sequence[Array | float]:
            factors = one(x, **attrs) if np.isfinite(x).all() else None
            return [np.nan] * len(specs) if factors is None else factors

        return each_matrix(factors_or_nan, specs, a)

    flags = {flag: Attribute(check_flag, default) for flag, default in defaults.items()}
    define(name, kernel, infer, attributes=flags, accepts=is_floating, several_outputs=True)
    batches(name)(leading_axes)


def _phases(vectors: Array) -> Array:
    """For each column, the factor that makes its largest element real and positive."""
    result: Array = np.sign(vectors[np.abs(vectors).argmax(0), np.arange(vectors.shape[1])]).conj()
    return result


def _infer_eigh(a: TensorSpec, vectors: bool) -> list[TensorSpec]:
    check_matrices("eigh", a.shape, square=True)
    values = TensorSpec(a.shape[:-1], real_dtype(a.dtype))
    return [values, a] if vectors else [values]


def _eigh(a: Array, vectors: bool) -> list[Array] | None:
    is_complex = a.dtype.kind == "c"
    driver = routine("heevd" if is_complex else "syevd", a.dtype)
    lwork = eigh_workspace(len(a), vectors, is_complex)
    w, v, failed = driver(a, compute_v=vectors, lower=True, lwork=lwork)
    if failed:
        return None
    return [w, v * _phases(v) if is_complex else v] if vectors else [w]


def _infer_eig(a: TensorSpec) -> list[TensorSpec]:
    check_matrices("eig", a.shape, square=True)
    dtype = np.result_type(a.dtype, complex64)
    return [TensorSpec(a.shape[:-1], dtype), TensorSpec(a.shape, dtype)]


def _eig(a: Array) -> Sequence[Array] | None:
    try:
        return np.linalg.eig(a.astype(double_dtype(a.dtype)))
    except np.linalg.LinAlgError:
        return None


def _infer_svd(a: TensorSpec, vectors: bool, full: bool) -> list[TensorSpec]:
    check_matrices("svd", a.shape)
    *batch, rows, columns = a.shape
    count = min(rows, columns)
    values = TensorSpec((*batch, count), real_dtype(a.dtype))
    left = TensorSpec((*batch, rows, rows if full else count), a.dtype)
    right = TensorSpec((*batch, columns if full else count, columns), a.dtype)
    return [values, left, right] if vectors else [values]


def _svd(a: Array, vectors: bool, full: bool) -> list[Array] | None:
    rows, columns = a.shape
    lwork = svd_workspace(rows, columns, vectors, full, a.dtype.kind == "c")
    u, s, vh, failed = routine("gesdd", a.dtype)(
        a, compute_uv=vectors, full_matrices=full, lwork=lwork
    )
    if failed:
        return None
    if vectors and a.dtype.kind == "c":
        phases = _phases(vh[: len(s)].conj().T)
        u[:, : len(s)] *= phases
        vh[: len(s)] *= phases.conj()[:, None]
    return [s, u, vh] if vectors else [s]


def _infer_qr(a: TensorSpec, full: bool) -> list[TensorSpec]:
    check_matrices("qr", a.shape)
    *batch, rows, columns = a.shape
    count = rows if full else min(rows, columns)
    return [TensorSpec((*batch, *shape), a.dtype) for shape in ((rows, count), (count, columns))]


def _qr(a: Array, full: bool) -> list[Array]:
    count = len(a) if full else min(a.shape)
    lwork = qr_workspace(len(a), a.shape[1], full, a.dtype.kind == "c")
    packed, scales, _, _ = routine("geqrf", a.dtype)(a, lwork=lwork)
    reflectors = np.zeros((len(a), count), packed.dtype, order="F")
    reflectors[:, : len(scales)] = packed[:, : len(scales)]
    expand = routine("ungqr" if a.dtype.kind == "c" else "orgqr", a.dtype)
    return [expand(reflectors, scales, lwork=lwork, overwrite_a=True)[0], np.triu(packed[:count])]


_define_factorisation("Eigh", _eigh, _infer_eigh, vectors=True)
_define_factorisation("Eig", _eig, _infer_eig)
_define_factorisation("Svd", _svd, _infer_svd, vectors=True, full=False)
_define_factorisation("Qr", _qr, _infer_qr, full=False)


def _hermitian(name: str, x: TensorLike, which: str) -> Tensor:
    if which not in ("L", "U", "l", "u"):
        raise ArgumentError(f"UPLO should be 'L' or 'U', not {which!r}")
    x = as_matrices(name, x, square=True)
    return hermitian_from_lower(x if which in "Ll" else adjoint(x))


def _ordinary_problem(name: str, x: TensorLike, b: TensorLike, which: str) -> tuple[Tensor, Tensor]:
    """A matrix that has the generalised eigenvalues of `x` and `b`, and the factor of `b`."""
    x, metric = _hermitian(name, x, which), _hermitian(name, b, which)
    if not require_equal(x.shape[-1], metric.shape[-1]):
        raise ShapeError(f"{name} needs matrices of one size, not {x.shape} and {metric.shape}")
    factor = cholesky(to_tensor(metric, dtype=np.result_type(x.dtype, metric.dtype)))
    halfway = solve_triangular(factor, x, lower=True)
    return solve_triangular(factor, adjoint(halfway), lower=True), factor


def eigh(x: TensorLike, /, UPLO: str = "L", *, b: TensorLike | None = None) -> EigResult:  # noqa: N803
    """The eigenvalues, ascending, and the eigenvectors of each symmetric or Hermitian matrix.

    Only the lower triangle is read, or the upper with `UPLO="U"`, and only it gets a gradient.
    The largest element of a complex eigenvector is real and positive. A derivative through an
    eigenvector of a repeated eigenvalue is NaN or infinite; those that are not used do no harm.

    With a positive definite `b`, they solve `x @ v == w * b @ v`, and `conj(v) @ b @ v` is 1.
    """
    if b is None:
        return EigResult(*apply_many("Eigh", _hermitian("eigh", x, UPLO)))
    ordinary, factor = _ordinary_problem("eigh", x, b, UPLO)
    values, vectors = eigh(ordinary)
    return EigResult(values, solve_triangular(factor, vectors, trans="C", lower=True))


def eigvalsh(x: TensorLike, /, UPLO: str = "L", *, b: TensorLike | None = None) -> Tensor:  # noqa: N803
    """The eigenvalues, ascending, of each symmetric or Hermitian matrix. See `eigh`."""
    if b is not None:
        return eigvalsh(_ordinary_problem("eigvalsh", x, b, UPLO)[0])
    return apply("Eigh", _hermitian("eigvalsh", x, UPLO), vectors=False)


def eig(x: TensorLike, /) -> EigResult:
    """The eigenvalues, in no set order, and the eigenvectors of each matrix. Both are complex."""
    return EigResult(*apply_many("Eig", as_matrices("eig", x, square=True)))


def eigvals(x: TensorLike, /) -> Tensor:
    """The eigenvalues of each matrix, in no set order. They are always complex."""
    return apply("Eig", as_matrices("eigvals", x, square=True))


@overload
def svd(
    x: TensorLike, /, full_matrices: bool = True, compute_uv: Literal[True] = True
) -> SVDResult: ...
@overload
def svd(x: TensorLike, /, full_matrices: bool = True, *, compute_uv: Literal[False]) -> Tensor: ...
@overload
def svd(
    x: TensorLike, /, full_matrices: bool = True, compute_uv: bool = True
) -> SVDResult | Tensor: ...
def svd(
    x: TensorLike, /, full_matrices: bool = True, compute_uv: bool = True
) -> SVDResult | Tensor:
    """The singular value decomposition `(U, S, Vh)` of each matrix; without `compute_uv`, `S`.

    With `full_matrices`, `U` and `Vh` are square. A derivative is NaN or infinite if it passes
    through vectors that are not unique: those of a repeated singular value, and those that
    `full_matrices` adds, unless that is a single real one. Those that are not used do no harm.
    """
    if not compute_uv:
        return svdvals(x)
    s, u, vh = apply_many("Svd", as_matrices("svd", x), full=bool(full_matrices))
    return SVDResult(u, s, vh)


def svdvals(x: TensorLike, /) -> Tensor:
    """The singular values of each matrix, descending."""
    return apply("Svd", as_matrices("svdvals", x), vectors=False)


@overload
def qr(x: TensorLike, /, mode: Literal["reduced", "complete"] = "reduced") -> QRResult: ...
@overload
def qr(x: TensorLike, /, mode: Literal["r"]) -> Tensor: ...
@overload
def qr(x: TensorLike, /, mode: str) -> QRResult | Tensor: ...
def qr(x: TensorLike, /, mode: str = "reduced") -> QRResult | Tensor:
    """`(Q, R)` for each matrix: orthonormal columns, and an upper triangle.

    With the mode "complete", `Q` is square, and a derivative through the columns that this adds
    is NaN, unless that is a single real one. The mode "r" gives only `R`. Derivatives need the
    leading columns of `x` to be independent.
    """
    if mode not in ("reduced", "complete", "r"):
        raise ArgumentError(f"the mode of qr should be 'reduced', 'complete' or 'r', not {mode!r}")
    result = QRResult(*apply_many("Qr", as_matrices("qr", x), full=mode == "complete"))
    return result.R if mode == "r" else result
