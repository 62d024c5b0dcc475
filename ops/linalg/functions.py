"""Powers and the exponential of square matrices, and what is built on that."""

import math
import operator

from unified.core.errors import ArgumentError, ShapeError
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply
from unified.graph.sizes import require_equal
from unified.ops.basic.creation import eye, ones, to_tensor, zeros_like
from unified.ops.basic.identity import stop_gradient
from unified.ops.basic.shaping import concat
from unified.ops.control.loops import while_loop
from unified.ops.linalg.matrices import (
    as_matrices,
    check_matrices,
    diagonal_matrices,
    double_dtype,
    main_diagonal,
)
from unified.ops.linalg.solving import identity_like, inv, solve
from unified.ops.math.arithmetic import abs, floor, log, maximum
from unified.ops.math.complex_parts import imag, is_complex, real
from unified.ops.math.logic import isfinite, where
from unified.ops.reductions import reduce

_DEGREE = 9
# The numerator of the Padé approximant of exp, from the constant term up.
_PADE = [math.comb(_DEGREE, k) / math.perm(2 * _DEGREE, k) for k in range(_DEGREE + 1)]
# Up to this norm, the approximant and its derivative are right to double precision.
_PADE_RADIUS = 1.75


def matrix_power(x: TensorLike, n: int, /) -> Tensor:
    """Each matrix multiplied by itself `n` times; for a negative `n`, its inverse."""
    x = to_tensor(x)
    check_matrices("matrix_power", x.shape, square=True)
    try:
        n = operator.index(n)
    except TypeError:
        raise ArgumentError(f"matrix_power needs an integer that is known, not {n!r}") from None
    if n == 0:
        return identity_like(x)
    base = inv(x) if n < 0 else x
    result = base
    for digit in f"{max(n, -n):b}"[1:]:
        result = result @ result @ base if digit == "1" else result @ result
    return result


def _scaling_steps(x: Tensor) -> Tensor:
    """How often each matrix must be halved for the approximant to hold."""
    sizes = abs(stop_gradient(x))
    norms, sums = [], ones((1, x.shape[-1]))
    for _ in range(6):
        sums = sums @ sizes
        norms.append(reduce.max(sums, -1, keepdims=True))
    # Far from a normal matrix, these roots are much less than the norm, and bound the error too.
    growth = maximum(norms[3] ** (1 / 4), norms[5] ** (1 / 6))
    growth = where(isfinite(growth), growth, norms[0])
    count = floor(log(growth / _PADE_RADIUS) / math.log(2)) + 1
    return where(isfinite(count) & (count > 0), count, 0)


def _expm1_near_zero(x: Tensor) -> Tensor:
    """`expm(x)` less the identity."""
    powers = [eye(x.shape[-1]), x @ x]
    while len(powers) <= _DEGREE // 2:
        powers.append(powers[-1] @ powers[1])
    even, odd = (
        apply("AddN", *[c * power for c, power in zip(_PADE[first::2], powers, strict=True)])
        for first in (0, 1)
    )
    odd = x @ odd
    return apply("Solve", even - odd, 2 * odd)


def _squaring_step(state: tuple[Tensor, Tensor, Tensor]) -> tuple[Tensor, Tensor, Tensor]:
    """Squares `rest + diag(apart)` where any squarings are left.

    A diagonal element near 1 keeps its 1 `apart`, or a slow mode beside a fast one would be
    rounded away. One that decays takes the 1 back, so as to stay accurate when it is tiny.
    """
    left, rest, apart = state
    decayed = apart & (real(main_diagonal(rest)) < -0.5)
    rest, apart = rest + diagonal_matrices(decayed), apart & ~decayed
    square = rest @ rest + where(apart[..., None], rest, 0) + where(apart[..., None, :], rest, 0)
    return left - 1, where(left > 0, square, rest), apart


def expm(x: TensorLike, /) -> Tensor:
    """The matrix exponential of each square matrix, by scaling and squaring."""
    x = as_matrices("expm", x, square=True)
    if not x.size:
        return to_tensor(x, copy=True)
    wide = to_tensor(x, dtype=double_dtype(x.dtype))
    halvings = _scaling_steps(wide)
    start = halvings, _expm1_near_zero(wide * 0.5**halvings), ones(x.shape[:-1], dtype=bool)
    _, rest, apart = while_loop(lambda state: reduce.any(state[0] > 0), _squaring_step, start)
    return to_tensor(rest + diagonal_matrices(apart), dtype=x.dtype)


def expm_frechet(
    A: TensorLike,  # noqa: N803
    E: TensorLike,  # noqa: N803
    method: str | None = None,
    compute_expm: bool = True,
    check_finite: bool = True,
) -> Tensor | tuple[Tensor, Tensor]:
    """`expm(A)`, if `compute_expm`, and its derivative in the direction `E`.

    Whichever `method` is named, both are read off the exponential of a block matrix.
    """
    if method not in (None, "SPS", "blockEnlarge"):
        raise ArgumentError(f"method should be 'SPS', 'blockEnlarge' or None, not {method!r}")
    x, change = (as_matrices("expm_frechet", each, square=True) for each in (A, E))
    if not require_equal(x.shape, change.shape):
        raise ShapeError(f"expm_frechet needs equal shapes, not {x.shape} and {change.shape}")
    size = x.shape[-1]
    # The derivative is linear in the direction, whose length is not to cause more squarings.
    scale = maximum(reduce.sum(abs(stop_gradient(change)), (-2, -1), keepdims=True), 1)
    rows = [concat([x, change / scale], axis=-1), concat([zeros_like(x), x], axis=-1)]
    top = expm(concat(rows, axis=-2))[..., :size, :]
    derivative = top[..., size:] * scale
    return (top[..., :size], derivative) if compute_expm else derivative


def _cosh_and_sinh(x: Tensor) -> tuple[Tensor, Tensor]:
    growing, decaying = expm(x), expm(-x)
    return (growing + decaying) / 2, (growing - decaying) / 2


def _cosine_and_sine(name: str, matrices: TensorLike) -> tuple[Tensor, Tensor]:
    x = as_matrices(name, matrices, square=True)
    if is_complex(x):
        even, odd = _cosh_and_sinh(1j * x)
        return even, -1j * odd
    turn = expm(1j * x)
    return real(turn), imag(turn)


def cosm(A: TensorLike) -> Tensor:  # noqa: N803
    """The matrix cosine of each square matrix."""
    return _cosine_and_sine("cosm", A)[0]


def sinm(A: TensorLike) -> Tensor:  # noqa: N803
    """The matrix sine of each square matrix."""
    return _cosine_and_sine("sinm", A)[1]


def tanm(A: TensorLike) -> Tensor:  # noqa: N803
    """The matrix tangent of each square matrix."""
    return solve(*_cosine_and_sine("tanm", A))


def coshm(A: TensorLike) -> Tensor:  # noqa: N803
    """The matrix hyperbolic cosine of each square matrix."""
    return _cosh_and_sinh(as_matrices("coshm", A, square=True))[0]


def sinhm(A: TensorLike) -> Tensor:  # noqa: N803
    """The matrix hyperbolic sine of each square matrix."""
    return _cosh_and_sinh(as_matrices("sinhm", A, square=True))[1]


def tanhm(A: TensorLike) -> Tensor:  # noqa: N803
    """The matrix hyperbolic tangent of each square matrix."""
    return solve(*_cosh_and_sinh(as_matrices("tanhm", A, square=True)))
