"""The distributions whose formulas need no special function."""

import math

from attrs import frozen

from unified.core.tensor import Tensor
from unified.ops.math.arithmetic import abs, exp, expm1, log, log1p, square
from unified.ops.math.logic import where
from unified.ops.math.trigonometry import atan, atan2, tan
from unified.ops.special.entropy import xlogy
from unified.ops.special.gamma import gammaln
from unified.ops.special.logistic import expit, log_expit, logit
from unified.ops.stats.standard import LOG_2, LOG_PI, Standard, Symmetric, log1mexp, log1p_square
from unified.ops.stats.univariate import Continuous

# Below this, 1 - exp(-exp(x)) rounds to exp(x).
_LOG_OF_NEGLIGIBLE = -40


@frozen(eq=False)
class _Uniform(Standard):
    def support(self) -> tuple[float, float]:
        return 0.0, 1.0

    def logpdf(self, x: Tensor) -> Tensor:
        return 0 * x

    def cdf(self, x: Tensor) -> Tensor:
        return x

    def sf(self, x: Tensor) -> Tensor:
        return 1 - x

    def ppf(self, q: Tensor) -> Tensor:
        return q

    def isf(self, q: Tensor) -> Tensor:
        return 1 - q

    def mean(self) -> float:
        return 0.5

    def var(self) -> float:
        return 1 / 12


@frozen(eq=False)
class _Exponential(Standard):
    def logpdf(self, x: Tensor) -> Tensor:
        return -x

    def cdf(self, x: Tensor) -> Tensor:
        return -expm1(self.logsf(x))

    def sf(self, x: Tensor) -> Tensor:
        return exp(self.logsf(x))

    def logcdf(self, x: Tensor) -> Tensor:
        return log1mexp(self.logsf(x))

    def logsf(self, x: Tensor) -> Tensor:
        return -x

    def ppf(self, q: Tensor) -> Tensor:
        return -log1p(-q)

    def isf(self, q: Tensor) -> Tensor:
        return -log(q)

    def mean(self) -> Tensor | float:
        return 1.0

    def var(self) -> Tensor | float:
        return 1.0


@frozen(eq=False)
class _Weibull(_Exponential):
    c: Tensor

    def logpdf(self, x: Tensor) -> Tensor:
        return log(self.c) + xlogy(self.c - 1, x) + self.logsf(x)

    def logcdf(self, x: Tensor) -> Tensor:
        log_hazard = self.c * log(x)
        return where(log_hazard < _LOG_OF_NEGLIGIBLE, log_hazard, super().logcdf(x))

    def logsf(self, x: Tensor) -> Tensor:
        return -(x**self.c)

    def ppf(self, q: Tensor) -> Tensor:
        return super().ppf(q) ** (1 / self.c)

    def isf(self, q: Tensor) -> Tensor:
        return super().isf(q) ** (1 / self.c)

    def mean(self) -> Tensor:
        return exp(gammaln(1 + 1 / self.c))

    def var(self) -> Tensor:
        return exp(gammaln(1 + 2 / self.c)) - square(self.mean())


@frozen(eq=False)
class _Laplace(Symmetric):
    def logpdf(self, x: Tensor) -> Tensor:
        return -abs(x) - LOG_2

    def cdf(self, x: Tensor) -> Tensor:
        return where(x < 0, exp(x) / 2, 1 - exp(-x) / 2)

    def logcdf(self, x: Tensor) -> Tensor:
        return where(x < 0, x - LOG_2, log1p(-exp(-x) / 2))

    def ppf(self, q: Tensor) -> Tensor:
        return where(q < 0.5, log(2 * q), -log(2 * (1 - q)))

    def var(self) -> float:
        return 2.0


@frozen(eq=False)
class _Logistic(Symmetric):
    def logpdf(self, x: Tensor) -> Tensor:
        left = where(x > 0, -x, x)  # With `abs`, the curvature at 0 would be lost.
        return left - 2 * log1p(exp(left))

    def cdf(self, x: Tensor) -> Tensor:
        return expit(x)

    def logcdf(self, x: Tensor) -> Tensor:
        return log_expit(x)

    def ppf(self, q: Tensor) -> Tensor:
        return logit(q)

    def var(self) -> float:
        return math.pi**2 / 3


def _quarter_tan(q: Tensor, rest: Tensor) -> Tensor:
    """`tan(q * pi / 2)`, where `rest` is `1 - q` and has more digits when it is small."""
    return where(q < 0.5, tan(math.pi / 2 * q), 1 / tan(math.pi / 2 * rest))


@frozen(eq=False)
class _Cauchy(Symmetric):
    def logpdf(self, x: Tensor) -> Tensor:
        return -LOG_PI - log1p_square(x)

    def cdf(self, x: Tensor) -> Tensor:
        return atan2(1.0, -x) / math.pi

    def ppf(self, q: Tensor) -> Tensor:
        tail = 2 * where(q < 0.5, q, 1 - q)
        return where(q < 0.5, -1.0, 1.0) * _quarter_tan(1 - tail, tail)

    def mean(self) -> float:
        return math.nan

    var = mean


@frozen(eq=False)
class _HalfCauchy(Standard):
    def logpdf(self, x: Tensor) -> Tensor:
        return LOG_2 - LOG_PI - log1p_square(x)

    def cdf(self, x: Tensor) -> Tensor:
        return 2 / math.pi * atan(x)

    def sf(self, x: Tensor) -> Tensor:
        return 2 / math.pi * atan2(1.0, x)

    def ppf(self, q: Tensor) -> Tensor:
        return _quarter_tan(q, 1 - q)

    def isf(self, q: Tensor) -> Tensor:
        return _quarter_tan(1 - q, q)

    def mean(self) -> float:
        return math.inf

    var = mean


uniform = Continuous("uniform", _Uniform)
expon = Continuous("expon", _Exponential)
weibull_min = Continuous("weibull_min", _Weibull)
laplace = Continuous("laplace", _Laplace)
logistic = Continuous("logistic", _Logistic)
cauchy = Continuous("cauchy", _Cauchy)
halfcauchy = Continuous("halfcauchy", _HalfCauchy)
