"""Factorials and binomial coefficients, in floating point."""

from unified.core.errors import ArgumentError
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike
from unified.ops.basic.identity import astype
from unified.ops.math.logic import where
from unified.ops.special.definitions import as_float64
from unified.ops.special.gamma import digamma, digamma_rise, gamma
from unified.ops.special.table import Binary, row

poch: Binary = row(
    "Poch",
    "The rising factorial, `gamma(z + m) / gamma(z)`.",
    z=lambda z, m, out: out * digamma_rise(z, m),
    m=lambda z, m, out: out * digamma(z + m),
)
binom: Binary = row(
    "Binom",
    "The binomial coefficient of two real numbers.",
    x=lambda x, y, out: out * digamma_rise(x - y + 1, y),
    y=lambda x, y, out: out * digamma_rise(y + 1, x - 2 * y),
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
