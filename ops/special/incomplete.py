"""The regularised incomplete gamma and beta functions and Student's t, with their inverses."""

from collections.abc import Callable

from unified.core.tensor import Tensor
from unified.ops.basic.identity import stop_gradient, with_value
from unified.ops.math.arithmetic import exp, expm1, log, log1p
from unified.ops.math.logic import where
from unified.ops.special.definitions import in_float64
from unified.ops.special.entropy import log_domain
from unified.ops.special.table import Binary, Ternary, row
from unified.ops.special.tails import (
    BetaTail,
    GammaTail,
    beta_density,
    gamma_density,
    t_density,
    t_quantile_by_df,
)

# Where the logarithm of a tail is above this, 1 less the tail has lost a digit.
_NEARLY_ALL = -0.1


def _inside(x: Tensor) -> tuple[Tensor, Tensor]:
    """Where `x` is at an end of the unit interval, and `x` with a harmless point there."""
    at_end = (x == 0) | (x == 1)
    return at_end, where(at_end, 0.5, x)


def _beta_slope(
    slope: Callable[[BetaTail], Tensor], by: str, a: Tensor, b: Tensor, x: Tensor
) -> Tensor:
    at_end, x = _inside(x)
    inside = slope(BetaTail(a, b, x, 1 - x)) if by == "a" else -slope(BetaTail(b, a, 1 - x, x))
    return where(at_end, 0 * log_domain(a) * log_domain(b), inside)


def beta_quantile_by_a(a: Tensor, b: Tensor, out: Tensor) -> Tensor:
    """How the quantile `out` of a beta distribution moves with `a`, in float64."""
    return _beta_slope(BetaTail.quantile_by_shape, "a", a, b, out)


def beta_quantile_by_b(a: Tensor, b: Tensor, out: Tensor) -> Tensor:
    """How the quantile `out` of a beta distribution moves with `b`, in float64."""
    return _beta_slope(BetaTail.quantile_by_shape, "b", a, b, out)


def gamma_quantile_by_shape(a: Tensor, out: Tensor) -> Tensor:
    """How the quantile `out` of a gamma distribution moves with the shape, in float64."""
    return GammaTail(a, out).quantile_by_shape()


gammainc: Binary = row(
    "GammaInc",
    "The regularised lower incomplete gamma function: the gamma distribution function.",
    a=lambda a, x: GammaTail(a, x).by_shape(),
    x=gamma_density,
)
gammaincc: Binary = row(
    "GammaIncC",
    "`1 - gammainc(a, x)`, accurate for large `x`.",
    a=lambda a, x: -GammaTail(a, x).by_shape(),
    x=lambda a, x: -gamma_density(a, x),
)
gammaincinv: Binary = row(
    "GammaIncInv",
    "The `x` at which `gammainc(a, x)` is `y`.",
    a=gamma_quantile_by_shape,
    y=lambda a, out: 1 / gamma_density(a, out),
)
gammainccinv: Binary = row(
    "GammaIncCInv",
    "The `x` at which `gammaincc(a, x)` is `y`.",
    a=gamma_quantile_by_shape,
    y=lambda a, out: -1 / gamma_density(a, out),
)
betainc: Ternary = row(
    "BetaInc",
    "The regularised incomplete beta function: the beta distribution function.",
    a=lambda a, b, x: _beta_slope(BetaTail.by_shape, "a", a, b, x),
    b=lambda a, b, x: _beta_slope(BetaTail.by_shape, "b", a, b, x),
    x=beta_density,
)
betaincc: Ternary = row(
    "BetaIncC",
    "`1 - betainc(a, b, x)`, accurate where that is small.",
    a=lambda a, b, x: -_beta_slope(BetaTail.by_shape, "a", a, b, x),
    b=lambda a, b, x: -_beta_slope(BetaTail.by_shape, "b", a, b, x),
    x=lambda a, b, x: -beta_density(a, b, x),
)
betaincinv: Ternary = row(
    "BetaIncInv",
    "The `x` at which `betainc(a, b, x)` is `y`.",
    a=beta_quantile_by_a,
    b=beta_quantile_by_b,
    y=lambda a, b, out: 1 / beta_density(a, b, out),
)
betainccinv: Ternary = row(
    "BetaIncCInv",
    "The `x` at which `betaincc(a, b, x)` is `y`.",
    a=beta_quantile_by_a,
    b=beta_quantile_by_b,
    y=lambda a, b, out: -1 / beta_density(a, b, out),
)
stdtr: Binary = row(
    "Stdtr",
    "The distribution function of Student's t, with `df` degrees of freedom.",
    df=lambda df, t: -t_density(df, t) * t_quantile_by_df(df, t),
    t=t_density,
)
stdtrit: Binary = row(
    "Stdtrit",
    "The `t` at which `stdtr(df, t)` is `p`.",
    df=lambda df, out: t_quantile_by_df(df, out),
    p=lambda df, out: 1 / t_density(df, out),
)


def _log_of(
    plain: Callable[[Tensor], Tensor], x: Tensor, at_end: Tensor, is_near: Tensor, near: Tensor
) -> Tensor:
    """`log(plain(x))`, from the logarithm `near` of the tail on the near side of `x`.

    `plain` is slow, so it sees only the points at the ends, and those where the other tail cancels.
    """
    cancels = ~is_near & (near > _NEARLY_ALL)
    exact = plain(where(at_end, x, where(cancels, stop_gradient(x), 0)))
    far = where(cancels, log(with_value(-expm1(near), exact)), log1p(-exp(near)))
    return where(at_end, log(exact), where(is_near, near, far))


def _log_gamma_tail(plain: Binary, a: Tensor, x: Tensor) -> Tensor:
    tail = GammaTail(a, x)
    is_near = tail.is_lower if plain is gammainc else ~tail.is_lower
    return _log_of(lambda x: plain(stop_gradient(a), x), x, tail.at_end, is_near, tail.log())


def _log_beta_tail(plain: Ternary, a: Tensor, b: Tensor, x: Tensor) -> Tensor:
    at_end, inside = _inside(x)
    tail, shapes = BetaTail(a, b, inside, 1 - inside), (stop_gradient(a), stop_gradient(b))
    is_near = tail.is_lower if plain is betainc else ~tail.is_lower
    return _log_of(lambda x: plain(*shapes, x), x, at_end, is_near, tail.log())


@in_float64
def log_gammainc(a: Tensor, x: Tensor) -> Tensor:
    """`log(gammainc(a, x))`, also where that function underflows."""
    return _log_gamma_tail(gammainc, a, x)


@in_float64
def log_gammaincc(a: Tensor, x: Tensor) -> Tensor:
    """`log(gammaincc(a, x))`, also where that function underflows."""
    return _log_gamma_tail(gammaincc, a, x)


@in_float64
def log_betainc(a: Tensor, b: Tensor, x: Tensor) -> Tensor:
    """`log(betainc(a, b, x))`, also where that function underflows."""
    return _log_beta_tail(betainc, a, b, x)


@in_float64
def log_betaincc(a: Tensor, b: Tensor, x: Tensor) -> Tensor:
    """`log(betaincc(a, b, x))`, also where that function underflows."""
    return _log_beta_tail(betaincc, a, b, x)
