"""Powers and the exponential of square matrices."""

import math
import operator

from unified.core.errors import ArgumentError
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply
from unified.ops.basic.creation import eye, ones, to_tensor
from unified.ops.basic.identity import stop_gradient
from unified.ops.control.loops import while_loop
from unified.ops.linalg.matrices import (
    as_matrices,
    check_matrices,
    diagonal_matrices,
    double_dtype,
    main_diagonal,
)
from unified.ops.linalg.solving import identity_like, inv
from unified.ops.math.arithmetic import abs, floor, log, maximum
from unified.ops.math.complex_parts import real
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
