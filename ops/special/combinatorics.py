"""Factorials and binomial coefficients, in floating point."""

from unified.core.errors import ArgumentError
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike
from unified.ops.basic.identity import astype
from unified.ops.math.logic import where
from unified.ops.special.definitions import as_float64
from unified.ops.special.gamma import digamma, digamma_rise, gamma, rgamma, rgamma_slope
from unified.ops.special.table import Binary, row


def _ratio_slope(top: Tensor, bottom: Tensor, is_wanted: Tensor) -> Tensor:
    """The slope of `gamma(top) / gamma(bottom)` as both rise, which holds where that is zero."""
    top, bottom = where(is_wanted, top, 1), where(is_wanted, bottom, 1)
    inverse = rgamma(bottom)
    return gamma(top) * (digamma(top) * inverse + rgamma_slope(bottom, inverse))


def _poch_slope(z: Tensor, m: Tensor, out: Tensor) -> Tensor:
    # For a whole `m` on the left, the poles of the two digammas cancel. Reflected, they have none.
    is_mirrored = (m % 1 == 0) & (z < 0.5) & (z + m < 0.5)
    rise = digamma_rise(where(is_mirrored, 1 - z, z), where(is_mirrored, -m, m))
    return where(out == 0, _ratio_slope(z + m, z, out == 0), out * rise)


def _is_pole(z: Tensor) -> Tensor:
    return (z <= 0) & (z % 1 == 0)


def _binom_by_y(x: Tensor, y: Tensor, out: Tensor) -> Tensor:
    # Where a pole below the line makes it zero, the digamma has that pole too.
    pair = y + 1, x - y + 1
    at_pole = (out == 0) & (_is_pole(pair[0]) | _is_pole(pair[1]))
    top, left, right = (where(at_pole, z, 1) for z in (x + 1, *pair))
    of_left, of_right = rgamma(left), rgamma(right)
    change = rgamma_slope(left, of_left) * of_right - of_left * rgamma_slope(right, of_right)
    return where(at_pole, gamma(top) * change, out * digamma_rise(y + 1, x - 2 * y))


poch: Binary = row(
    "Poch",
    "The rising factorial, `gamma(z + m) / gamma(z)`.",
    z=_poch_slope,
    m=lambda z, m, out: out * digamma(z + m),
)
binom: Binary = row(
    "Binom",
    "The binomial coefficient of two real numbers.",
    x=lambda x, y, out: where(
        out == 0,
        _ratio_slope(x + 1, x - y + 1, out == 0) * rgamma(y + 1),
        out * digamma_rise(x - y + 1, y),
    ),
    y=_binom_by_y,
)


def _refuse_exact(name: str, exact: bool) -> None:
    if exact:
        raise ArgumentError(f"{name} has no exact=True for tensors; math.{name} gives integers")


def factorial(n: TensorLike, exact: bool = False, extend: str = "zero") -> Tensor:
    """`gamma(n + 1)` in float64. It is 0 for a negative `n`, unless `extend` is "complex"."""
    _refuse_exact("factorial", exact)
    if extend not in ("zero", "complex"):
        raise ArgumentError(f'factorial takes "zero" or "complex" for extend=, not {extend!r}')
    _, (n,) = as_float64("factorial", n)
    return gamma(n + 1) if extend == "complex" else where(n < 0, 0, gamma(n + 1))


def comb(N: TensorLike, k: TensorLike, *, exact: bool = False, repetition: bool = False) -> Tensor:  # noqa: N803
    """The number of ways to choose `k` things of `N`."""
    _refuse_exact("comb", exact)
    dtype, (n, k) = as_float64("comb", N, k)
    if repetition:
        return astype(where((k == 0) & (n == 0), 1, binom(n + k - 1, k)), dtype, copy=False)
    return astype(where((k <= n) & (k >= 0), binom(n, k), 0), dtype, copy=False)


def perm(N: TensorLike, k: TensorLike, exact: bool = False) -> Tensor:  # noqa: N803
    """The number of ways to put in order `k` things of `N`."""
    _refuse_exact("perm", exact)
    dtype, (n, k) = as_float64("perm", N, k)
    return astype(where((k <= n) & (k >= 0), poch(n - k + 1, k), 0), dtype, copy=False)
