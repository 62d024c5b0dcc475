"""The normal distribution, and those that are made from it."""

import math

from attrs import frozen

from unified.core.tensor import Tensor
from unified.ops.math.arithmetic import exp, expm1, log, log1p, logaddexp, square
from unified.ops.math.logic import isinf, where
from unified.ops.special.normal import erf, erfinv, log_ndtr, ndtr, ndtri, ndtri_exp
from unified.ops.stats.standard import LOG_2, LOG_2PI, Standard, Symmetric, log1mexp
from unified.ops.stats.univariate import Continuous

_ROOT_HALF = math.sqrt(0.5)
# It stands for an infinite bound, whose slopes would be zero times infinity.
_FAR = 1e50


def _normal_logpdf(x: Tensor) -> Tensor:
    return -0.5 * square(x) - LOG_2PI / 2


@frozen(eq=False)
class _Normal(Symmetric):
    def logpdf(self, x: Tensor) -> Tensor:
        return _normal_logpdf(x)

    def cdf(self, x: Tensor) -> Tensor:
        return ndtr(x)

    def logcdf(self, x: Tensor) -> Tensor:
        return log_ndtr(x)

    def ppf(self, q: Tensor) -> Tensor:
        return ndtri(q)

    def var(self) -> float:
        return 1.0


@frozen(eq=False)
class _LogNormal(Standard):
    s: Tensor

    def logpdf(self, x: Tensor) -> Tensor:
        logarithm = log(x)
        return where(
            x == 0, -math.inf, _normal_logpdf(logarithm / self.s) - logarithm - log(self.s)
        )

    def cdf(self, x: Tensor) -> Tensor:
        return ndtr(log(x) / self.s)

    def sf(self, x: Tensor) -> Tensor:
        return ndtr(-log(x) / self.s)

    def logcdf(self, x: Tensor) -> Tensor:
        return log_ndtr(log(x) / self.s)

    def logsf(self, x: Tensor) -> Tensor:
        return log_ndtr(-log(x) / self.s)

    def ppf(self, q: Tensor) -> Tensor:
        return exp(self.s * ndtri(q))

    def isf(self, q: Tensor) -> Tensor:
        return exp(-self.s * ndtri(q))

    def mean(self) -> Tensor:
        return exp(square(self.s) / 2)

    def var(self) -> Tensor:
        return exp(square(self.s)) * expm1(square(self.s))


@frozen(eq=False)
class _HalfNormal(Standard):
    def logpdf(self, x: Tensor) -> Tensor:
        return LOG_2 + _normal_logpdf(x)

    def cdf(self, x: Tensor) -> Tensor:
        return erf(x * _ROOT_HALF)

    def sf(self, x: Tensor) -> Tensor:
        return 2 * ndtr(-x)

    def logsf(self, x: Tensor) -> Tensor:
        return where(x < 1, log1p(-self.cdf(x)), LOG_2 + log_ndtr(-x))

    def ppf(self, q: Tensor) -> Tensor:
        return erfinv(q) / _ROOT_HALF

    def isf(self, q: Tensor) -> Tensor:
        return -ndtri(q / 2)

    def mean(self) -> float:
        return math.sqrt(2 / math.pi)

    def var(self) -> float:
        return 1 - 2 / math.pi


def _log_mass(low: Tensor, high: Tensor) -> Tensor:
    """The log probability that a normal variable is between these."""
    is_right = low > 0
    low, high = where(is_right, -high, low), where(is_right, -low, high)
    central = log((erf(high * _ROOT_HALF) - erf(low * _ROOT_HALF)) / 2)
    below_high = log_ndtr(high)
    return where(high > -1, central, below_high + log1mexp(log_ndtr(low) - below_high))


@frozen(eq=False)
class _TruncatedNormal(Standard):
    a: Tensor
    b: Tensor

    def _bounds(self) -> tuple[Tensor, Tensor]:
        return where(isinf(self.a), -_FAR, self.a), where(isinf(self.b), _FAR, self.b)

    def _log_tails(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The log probabilities below and above `x`. Only the smaller has all its digits."""
        a, b = self._bounds()
        whole = _log_mass(a, b)
        return _log_mass(a, x) - whole, _log_mass(x, b) - whole

    def _between(self, log_below: Tensor, log_above: Tensor) -> Tensor:
        """The inverse of `_log_tails`, from the normal distribution's nearer tail."""
        a, b = self._bounds()
        whole = _log_mass(a, b)
        left = logaddexp(log_ndtr(a), log_below + whole)
        right = logaddexp(log_ndtr(-b), log_above + whole)
        return where(left < right, 1.0, -1.0) * ndtri_exp(where(left < right, left, right))

    def is_valid(self) -> Tensor:
        return self.a < self.b

    def support(self) -> tuple[Tensor, Tensor]:
        return self.a, self.b

    def logpdf(self, x: Tensor) -> Tensor:
        return _normal_logpdf(x) - _log_mass(*self._bounds())

    def cdf(self, x: Tensor) -> Tensor:
        return exp(self.logcdf(x))

    def sf(self, x: Tensor) -> Tensor:
        return exp(self.logsf(x))

    def logcdf(self, x: Tensor) -> Tensor:
        below, above = self._log_tails(x)
        return where(below < above, below, log1p(-exp(above)))

    def logsf(self, x: Tensor) -> Tensor:
        below, above = self._log_tails(x)
        return where(above < below, above, log1p(-exp(below)))

    def ppf(self, q: Tensor) -> Tensor:
        return self._between(log(q), log1p(-q))

    def isf(self, q: Tensor) -> Tensor:
        return self._between(log1p(-q), log(q))

    def mean(self) -> Tensor:
        a, b = self._bounds()
        return self.pdf(a) - self.pdf(b)

    def var(self) -> Tensor:
        (a, b), mean = self._bounds(), self.mean()
        return 1 + (a - mean) * self.pdf(a) - (b - mean) * self.pdf(b)


norm = Continuous("norm", _Normal)
lognorm = Continuous("lognorm", _LogNormal)
halfnorm = Continuous("halfnorm", _HalfNormal)
truncnorm = Continuous("truncnorm", _TruncatedNormal)
