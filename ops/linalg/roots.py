"""The square root of a matrix, what is built on it, and the polar decomposition.

None goes through eigenvectors, so their derivatives hold where eigenvalues repeat. Each op has a
second output, which says whether the matrix is regular: a singular one has no derivative.
"""

import math

import numpy as np

from unified.core.dtypes import bool_
from unified.core.errors import ArgumentError, LinAlgError, ShapeError
from unified.core.handles import Array
from unified.core.opdef import OPS, define
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply, apply_many
from unified.graph.sizes import require_equal
from unified.ops.basic.creation import eye, to_tensor
from unified.ops.basic.identity import stop_gradient
from unified.ops.basic.shaping import broadcast_to
from unified.ops.batching.context import batches
from unified.ops.batching.rules import leading_axes
from unified.ops.control.loops import while_loop
from unified.ops.effects.checks import fail_unless
from unified.ops.linalg.equations import schur
from unified.ops.linalg.factorisations import svdvals
from unified.ops.linalg.functions import expm, matrix_power
from unified.ops.linalg.matrices import (
    adjoint,
    as_matrices,
    check_matrices,
    double_dtype,
    each_matrix,
    fail_if_nan,
    is_floating,
    routine,
    spec_like,
)
from unified.ops.math.arithmetic import abs
from unified.ops.math.logic import isnan, where
from unified.ops.reductions import reduce

_ROUNDING = 8 * math.ulp(1)
# Gauss-Legendre quadrature of `x / (1 + t * x)` over t is the Padé approximant of `log(1 + x)`.
_LOG_DEGREE = 12
# Up to this norm, the approximant and its derivatives are right to double precision.
_LOG_RADIUS = 0.5


def _with_flag(a: TensorSpec) -> list[TensorSpec]:
    return [a, TensorSpec((*a.shape[:-2], 1, 1), bool_)]


def _infer_sqrtm(a: TensorSpec) -> list[TensorSpec]:
    check_matrices("sqrtm", a.shape, square=True)
    return _with_flag(a)


def _root_of_schur_form(t: Array) -> Array:
    """The roots of the two halves give the corner between them, by a Sylvester equation."""
    if len(t) < 2:
        return np.sqrt(t)
    if len(t) == 2 and t[1, 0]:  # Its eigenvalues are `t[0, 0]`, plus or minus i times `spread`.
        spread = np.sqrt(np.abs(t[0, 1])) * np.sqrt(np.abs(t[1, 0]))
        real_part = np.sqrt(complex(t[0, 0], spread)).real
        block: Array = np.where(np.eye(2), real_part, t / (2 * real_part))
        return block
    half = len(t) // 2
    half += bool(t[half, half - 1])
    root = np.zeros_like(t)
    root[:half, :half] = first = _root_of_schur_form(t[:half, :half])
    root[half:, half:] = second = _root_of_schur_form(t[half:, half:])
    corner, scale, _ = routine("trsyl", t.dtype)(first, second, t[:half, half:])
    root[:half, half:] = corner / scale
    return root


def _sqrtm_of_one(a: Array) -> list[Array | float]:
    if (form := schur(a)) is None:
        return [np.nan, False]
    (t, z, values), size = form, len(a)
    # By element, so that a small eigenvalue counts if no large elements cancel to give it.
    noise = _ROUNDING * (np.abs(z) * (np.abs(a) @ np.abs(z))).sum(0)
    tolerance = 8 * size * np.finfo(a.dtype).eps * np.abs(t).max()
    is_zero = np.abs(values) <= noise
    is_negative = (values.real < 0) & (np.abs(values.imag) <= size * noise)
    if a.dtype.kind == "c":  # Rounding is not to choose the side of the branch cut.
        np.fill_diagonal(t, np.where(is_negative, values.real, values))
    else:
        is_zero |= (values.real < 0) & (np.abs(values) <= tolerance)
        if (is_negative & ~is_zero).any():
            return [np.nan, False]
    rank, root = size, np.zeros_like(t)
    if is_zero.any():  # They are moved last, where their block has to vanish.
        t, z, *_, rank, _, _, failed = routine("trsen", a.dtype)(~is_zero, t, z, job="N")
        if failed or np.abs(t[rank:, rank:]).max(initial=0) > 100 * tolerance:
            return [np.nan, False]
    root[:rank, :rank] = _root_of_schur_form(t[:rank, :rank])
    if 0 < rank < size:
        root[:rank, rank:] = np.linalg.solve(root[:rank, :rank], t[:rank, rank:])
    return [z @ root @ z.conj().T, rank == size]


def _sqrtm(a: Array) -> list[Array]:
    specs = _infer_sqrtm(spec_like(a))
    return each_matrix(_sqrtm_of_one, specs, a) if a.size else [a, np.ones(specs[1].shape, bool)]


def _infer_polar(a: TensorSpec) -> list[TensorSpec]:
    check_matrices("polar", a.shape)
    if a.shape[-2] < a.shape[-1]:
        raise ShapeError(f"Polar takes no more columns than rows, not the shape {a.shape}")
    return _with_flag(a)


def _polar(a: Array) -> list[Array]:
    s, u, vh = OPS["Svd"].kernel(a, vectors=True, full=False)
    return [u @ vh, (s > _ROUNDING * s[..., :1]).all(-1)[..., None, None]]


def _polar_in_parts(a: Tensor) -> list[Tensor]:
    s, u, vh = apply_many("Svd", a)
    return [u @ vh, reduce.all(s > _ROUNDING * s[..., :1], -1)[..., None, None]]


define("Sqrtm", _sqrtm, _infer_sqrtm, accepts=is_floating, several_outputs=True)
define(
    "Polar",
    _polar,
    _infer_polar,
    accepts=is_floating,
    several_outputs=True,
    decompose=_polar_in_parts,
)
batches("Sqrtm", "Polar")(leading_axes)


def _checked_root(x: Tensor, what: str) -> tuple[Tensor, Tensor]:
    root, is_regular = apply_many("Sqrtm", x)
    message = f"the matrix has no {what}: it is singular"
    if x.dtype.kind != "c":
        message = (
            f"the matrix has no real {what}: it has a negative eigenvalue, or is singular. For a "
            "complex result, pass a complex matrix, such as a + 0j"
        )
    return fail_if_nan(root, [x], message), is_regular


def sqrtm(A: TensorLike) -> Tensor:  # noqa: N803
    """The principal square root of each matrix. If there is none, raises `LinAlgError`.

    A real matrix has a real root, so one with a negative eigenvalue has to be passed as complex.
    An eigenvalue within rounding of zero counts as zero, and the derivative there is NaN.
    """
    return _checked_root(as_matrices("sqrtm", A, square=True), "square root")[0]


def _is_far_from_identity(x: Tensor) -> Tensor:
    sums = reduce.sum(abs(stop_gradient(x) - eye(x.shape[-1])), -2, keepdims=True)
    return reduce.any(sums > _LOG_RADIUS, -1, keepdims=True)


def _rooting_step(state: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
    x, power = state
    is_far = _is_far_from_identity(x)
    return where(is_far, apply("Sqrtm", x), x), where(is_far, 2 * power, power)


def logm(A: TensorLike) -> Tensor:  # noqa: N803
    """The principal logarithm of each matrix. A singular one raises `LinAlgError`.

    As for `sqrtm`, a real matrix with a negative eigenvalue has to be passed as complex.
    """
    x = as_matrices("logm", A, square=True)
    wide, identity = to_tensor(x, dtype=double_dtype(x.dtype)), eye(x.shape[-1])
    root, is_regular = _checked_root(wide, "logarithm")
    message = "the matrix has no logarithm: to rounding, it is singular"
    root = fail_unless(is_regular | isnan(root), root, message, error=LinAlgError)
    # Roots are taken until the approximant holds. Near the identity, even one would cost digits.
    start = where(_is_far_from_identity(wide), root, wide), 1.0 + _is_far_from_identity(wide)
    root, power = while_loop(
        lambda s: reduce.any(_is_far_from_identity(s[0])), _rooting_step, start
    )
    nodes, weights = (y[:, None, None] for y in np.polynomial.legendre.leggauss(_LOG_DEGREE))
    rest = (root - identity)[..., None, :, :]
    denominators = identity + rest * (nodes + 1) / 2
    terms = apply("Solve", denominators, broadcast_to(rest, denominators.shape))
    return to_tensor(power * reduce.sum(terms * weights / 2, -3), dtype=x.dtype)


def fractional_matrix_power(A: TensorLike, t: TensorLike) -> Tensor:  # noqa: N803
    """Each matrix to the power `t`, a real scalar, which can be differentiated too.

    Unless `t` is a whole or half Python number, the matrix has to have a logarithm: see `logm`.
    """
    x = as_matrices("fractional_matrix_power", A, square=True)
    if isinstance(t, int | float | np.integer) and float(2 * t).is_integer():
        return matrix_power(sqrtm(x), int(2 * t)) if t % 1 else matrix_power(x, int(t))
    if (power := to_tensor(t)).ndim or power.dtype.kind == "c":
        raise ShapeError(f"the power of a matrix should be a real scalar, not {t!r}")
    wide = to_tensor(x, dtype=double_dtype(x.dtype))
    return to_tensor(expm(power * logm(wide)), dtype=x.dtype)


def polar(a: TensorLike, side: str = "right") -> tuple[Tensor, Tensor]:
    """`(u, p)` for which `a == u @ p`, or with the side "left", `a == p @ u`.

    `u` has orthonormal columns or rows, and `p` is positive semidefinite. Derivatives hold where
    singular values repeat, and are NaN for a matrix without full rank.
    """
    if side not in ("right", "left"):
        raise ArgumentError(f"side should be 'right' or 'left', not {side!r}")
    x = as_matrices("polar", a)
    u = adjoint(apply("Polar", adjoint(x))) if x.shape[-2] < x.shape[-1] else apply("Polar", x)
    p = adjoint(u) @ x if side == "right" else x @ adjoint(u)
    return u, (p + adjoint(p)) / 2


def orthogonal_procrustes(
    A: TensorLike,  # noqa: N803
    B: TensorLike,  # noqa: N803
    check_finite: bool = True,
) -> tuple[Tensor, Tensor]:
    """The orthogonal `R` that brings `A @ R` nearest to `B`, and the nuclear norm of `A.mT @ B`."""
    x, y = (as_matrices("orthogonal_procrustes", each) for each in (A, B))
    if not require_equal(x.shape[-2:], y.shape[-2:]):
        raise ShapeError(f"orthogonal_procrustes needs equal shapes, not {x.shape} and {y.shape}")
    product = adjoint(x) @ y
    return apply("Polar", product), reduce.sum(svdvals(product), -1)
