"""The zeta functions of Riemann and Hurwitz, and the Bernoulli numbers."""

import math
import operator

from unified.core.errors import ArgumentError
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, as_tensor
from unified.formulas.taylor import Series
from unified.ops.math.arithmetic import exp, log
from unified.ops.math.logic import where
from unified.ops.special.definitions import scipy_function
from unified.ops.special.gamma import cospi_and_sinpi, digamma, gammaln
from unified.ops.special.table import Binary, Unary, row

# The Bernoulli numbers B2, B4, ..., and how many terms are added before they are used.
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)
_TERMS = 12


def _by_exponent(x: Tensor, q: Tensor) -> Tensor:
    """The derivative of Euler and Maclaurin's sum, for `x` from -1/2."""
    (s,), end = Series.variables((1,), [x]), q + _TERMS
    rest, factor = (s - 1).reciprocal() * end + 0.5, s * (0.5 / end)
    for j, number in enumerate(_BERNOULLI, 1):
        rest = rest + factor * number
        factor = factor * (s + (2 * j - 1)) * (s + 2 * j)
        factor = factor * (1 / ((2 * j + 1) * (2 * j + 2) * end * end))
    total: Tensor = end**-x * (rest.derivative - log(end) * rest.value)
    for k in reversed(range(_TERMS)):
        total = total - log(q + k) * (q + k) ** -x
    return total


def _riemann_slope(x: Tensor) -> Tensor:
    is_left = x < -0.5
    direct = _by_exponent(where(is_left, 1 - x, x), as_tensor(1.0))
    mirror = where(is_left, 1 - x, 2)
    (cosine, sine), value = cospi_and_sinpi(x / 2), _riemann(mirror)
    bracket = sine * ((math.log(2 * math.pi) - digamma(mirror)) * value - direct)
    scale = 2 * exp(gammaln(mirror) - mirror * math.log(2 * math.pi))
    return where(is_left, scale * (bracket + math.pi / 2 * cosine * value), direct)


_riemann: Unary = row("RiemannZeta", name="zeta", ufunc="_riemann_zeta", x=_riemann_slope)
_hurwitz: Binary = row(
    "Zeta",
    ufunc="_zeta",
    x=lambda x, q: _by_exponent(where(x > 1, x, math.nan), q),
    q=lambda x, q: -x * _hurwitz(x + 1, q) * where(x > 1, 1, math.nan),
)


def zeta(x: TensorLike, q: TensorLike | None = None) -> Tensor:
    """The sum of `(k + q) ** -x` over all `k` from 0. Without `q`, Riemann's function."""
    return _riemann(x) if q is None else _hurwitz(x, q)


def bernoulli(n: int) -> Tensor:
    """The Bernoulli numbers from the 0th to the `n`th."""
    if not hasattr(n, "__index__") or operator.index(n) < 0:
        raise ArgumentError(f"bernoulli takes an integer, 0 or more, not {n!r}")
    return as_tensor(scipy_function("bernoulli")(operator.index(n)))
