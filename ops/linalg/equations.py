"""Sylvester and Lyapunov equations, by the Schur forms of their matrices (Bartels and Stewart)."""

import functools

import numpy as np

from unified.core.attributes import Attribute, check_flag
from unified.core.dims import differ
from unified.core.errors import ArgumentError, DTypeError, ShapeError
from unified.core.handles import Array
from unified.core.opdef import define
from unified.core.shapes import broadcast_shapes
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply
from unified.formulas.lapack_workspace import schur_workspace
from unified.graph.sizes import require_equal
from unified.ops.basic.creation import eye, to_tensor
from unified.ops.basic.shaping import broadcast_to
from unified.ops.batching.context import batches
from unified.ops.batching.rules import leading_axes
from unified.ops.linalg.matrices import (
    adjoint,
    as_matrices,
    check_matrices,
    double_dtype,
    each_matrix,
    fail_if_nan,
    routine,
    spec_like,
)
from unified.ops.linalg.solving import inv


def schur(a: Array) -> tuple[Array, Array, Array] | None:
    """`t`, `z` and the eigenvalues, where `a` is `z @ t @ adjoint(z)`. None if it cannot be had.

    `t` is upper triangular, but a real one has a 2 by 2 block for each pair of complex eigenvalues.
    """
    if not np.isfinite(a).all():
        return None
    gees = routine("gees", a.dtype)
    t, _, *parts, z, _, failed = gees(lambda *_: None, a, lwork=schur_workspace(len(a)))
    return None if failed else (t, z, parts[0] + 1j * parts[1] if parts[1:] else parts[0])


def _infer_sylvester(a: TensorSpec, b: TensorSpec, q: TensorSpec, **_: object) -> TensorSpec:
    for x in (a, b):
        check_matrices("a Sylvester equation", x.shape, square=True)
    if differ(a.shape[:-2], b.shape[:-2]) or differ(q.shape, (*a.shape[:-1], b.shape[-1])):
        raise ShapeError(f"the shapes {a.shape} and {b.shape} do not fit {q.shape}")
    if not a.dtype == b.dtype == q.dtype or q.dtype.kind not in "fc":
        raise DTypeError(f"a Sylvester equation needs one floating dtype, not {a}, {b} and {q}")
    return q


def _solve_sylvester(a: Array, b: Array, q: Array, adjoint_a: bool, adjoint_b: bool) -> Array:
    """NaN if the equation is singular."""

    @functools.lru_cache(2)  # Often `b` is `a`, and the lanes of a `vmap` share both.
    def form_of(data: bytes, size: int) -> tuple[Array, Array, Array] | None:
        return schur(np.frombuffer(data, q.dtype).reshape(size, size))

    def one(a: Array, b: Array, q: Array) -> list[Array | float]:
        left, right = (form_of(x.tobytes(), len(x)) for x in (a, b))
        if left is None or right is None:
            return [np.nan]
        (s, u, _), (t, v, _) = left, right
        y, scale, is_singular = routine("trsyl", q.dtype)(
            s, t, u.conj().T @ q @ v, "NC"[adjoint_a], "NC"[adjoint_b]
        )
        return [np.nan if is_singular else u @ y @ v.conj().T / scale]

    spec = _infer_sylvester(*map(spec_like, (a, b, q)))
    return each_matrix(one, [spec], a, b, q)[0] if q.size else q


define(
    "SolveSylvester",
    _solve_sylvester,
    _infer_sylvester,
    arity=3,
    attributes=dict.fromkeys(["adjoint_a", "adjoint_b"], Attribute(check_flag, default=False)),
)
batches("SolveSylvester")(leading_axes)


def _aligned(name: str, q: TensorLike, *squares: TensorLike) -> list[Tensor]:
    """The right-hand side and the one or two matrices, with one dtype and the same leading axes."""
    matrices = [as_matrices(name, q), *[as_matrices(name, x, square=True) for x in squares]]
    shape, sides = matrices[0].shape, (matrices[1].shape[-1], matrices[-1].shape[-1])
    if not require_equal(shape[-2:], sides):
        raise ShapeError(f"{name}: q should be a matrix of shape {sides}, not {shape}")
    dtype = np.result_type(*[x.dtype for x in matrices])
    batch = broadcast_shapes(f"the leading axes of {name}", *[x.shape[:-2] for x in matrices])
    return [broadcast_to(to_tensor(x, dtype=dtype), (*batch, *x.shape[-2:])) for x in matrices]


def _solve(a: Tensor, b: Tensor, q: Tensor, cause: str, *, adjoint_b: bool = True) -> Tensor:
    x = apply("SolveSylvester", a, b, q, adjoint_b=adjoint_b)
    return fail_if_nan(x, [a, b, q], f"the equation has no single solution: to rounding, {cause}")


def solve_sylvester(a: TensorLike, b: TensorLike, q: TensorLike) -> Tensor:
    """The `x` for which `a @ x + x @ b == q`. If there is no single one, raises `LinAlgError`."""
    q, a, b = _aligned("solve_sylvester", q, a, b)
    return _solve(a, b, q, "a and -b have an eigenvalue in common", adjoint_b=False)


def solve_continuous_lyapunov(a: TensorLike, q: TensorLike) -> Tensor:
    """The `x` for which `a @ x + x @ conj(a).mT == q`. See `solve_sylvester`."""
    q, a = _aligned("solve_continuous_lyapunov", q, a)
    return _solve(a, a, q, "an eigenvalue of a and the conjugate of one add up to 0")


def solve_discrete_lyapunov(a: TensorLike, q: TensorLike, method: str | None = None) -> Tensor:
    """The `x` for which `x == a @ x @ conj(a).mT + q`. See `solve_sylvester`.

    Whichever `method` is named, it is turned into a continuous equation, and takes cubic time.
    """
    if method is not None and str(method).lower() not in ("direct", "bilinear"):
        raise ArgumentError(f"method should be 'direct', 'bilinear' or None, not {method!r}")
    q, a = _aligned("solve_discrete_lyapunov", q, a)
    wide, identity = to_tensor(a, dtype=double_dtype(a.dtype)), eye(a.shape[-1])
    inverse = inv(wide + identity)  # It is singular only if the equation is.
    b, c = inverse @ (wide - identity), -2 * inverse @ q @ adjoint(inverse)
    x = _solve(b, b, c, "an eigenvalue of a times the conjugate of one is 1")
    return to_tensor(x, dtype=q.dtype)
