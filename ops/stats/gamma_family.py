"""The continuous distributions whose tails are incomplete gamma and beta functions."""

import math

from attrs import frozen

from unified.core.tensor import Tensor
from unified.ops.math.arithmetic import log, log1p, sqrt, square
from unified.ops.math.logic import where
from unified.ops.special.entropy import xlog1py, xlogy
from unified.ops.special.gamma import betaln, gammaln
from unified.ops.special.incomplete import (
    betainc,
    betaincc,
    betainccinv,
    betaincinv,
    gammainc,
    gammaincc,
    gammainccinv,
    gammaincinv,
    log_betainc,
    log_betaincc,
    log_gammainc,
    log_gammaincc,
    stdtr,
    stdtrit,
)
from unified.ops.stats.standard import LOG_2, LOG_2PI, Standard, Symmetric, log1p_square
from unified.ops.stats.univariate import Continuous


@frozen(eq=False)
class _Gamma(Standard):
    a: Tensor

    def logpdf(self, x: Tensor) -> Tensor:
        return xlogy(self.a - 1, x) - x - gammaln(self.a)

    def cdf(self, x: Tensor) -> Tensor:
        return gammainc(self.a, x)

    def sf(self, x: Tensor) -> Tensor:
        return gammaincc(self.a, x)

    def logcdf(self, x: Tensor) -> Tensor:
        return log_gammainc(self.a, x)

    def logsf(self, x: Tensor) -> Tensor:
        return log_gammaincc(self.a, x)

    def ppf(self, q: Tensor) -> Tensor:
        return gammaincinv(self.a, q)

    def isf(self, q: Tensor) -> Tensor:
        return gammainccinv(self.a, q)

    def mean(self) -> Tensor:
        return self.a

    var = mean


@frozen(eq=False)
class _ChiSquare(Standard):
    df: Tensor

    def logpdf(self, x: Tensor) -> Tensor:
        return _Gamma(self.df / 2).logpdf(x / 2) - LOG_2

    def cdf(self, x: Tensor) -> Tensor:
        return gammainc(self.df / 2, x / 2)

    def sf(self, x: Tensor) -> Tensor:
        return gammaincc(self.df / 2, x / 2)

    def logcdf(self, x: Tensor) -> Tensor:
        return log_gammainc(self.df / 2, x / 2)

    def logsf(self, x: Tensor) -> Tensor:
        return log_gammaincc(self.df / 2, x / 2)

    def ppf(self, q: Tensor) -> Tensor:
        return 2 * gammaincinv(self.df / 2, q)

    def isf(self, q: Tensor) -> Tensor:
        return 2 * gammainccinv(self.df / 2, q)

    def mean(self) -> Tensor:
        return self.df

    def var(self) -> Tensor:
        return 2 * self.df


@frozen(eq=False)
class _InverseGamma(Standard):
    a: Tensor

    def logpdf(self, x: Tensor) -> Tensor:
        return where(x == 0, -math.inf, -(self.a + 1) * log(x) - 1 / x - gammaln(self.a))

    def cdf(self, x: Tensor) -> Tensor:
        return gammaincc(self.a, 1 / x)

    def sf(self, x: Tensor) -> Tensor:
        return gammainc(self.a, 1 / x)

    def logcdf(self, x: Tensor) -> Tensor:
        return log_gammaincc(self.a, 1 / x)

    def logsf(self, x: Tensor) -> Tensor:
        return log_gammainc(self.a, 1 / x)

    def ppf(self, q: Tensor) -> Tensor:
        return 1 / gammainccinv(self.a, q)

    def isf(self, q: Tensor) -> Tensor:
        return 1 / gammaincinv(self.a, q)

    def mean(self) -> Tensor:
        return where(self.a > 1, 1 / (self.a - 1), math.inf)

    def var(self) -> Tensor:
        return where(self.a > 2, square(self.mean()) / (self.a - 2), math.inf)


@frozen(eq=False)
class _Beta(Standard):
    a: Tensor
    b: Tensor

    def support(self) -> tuple[float, float]:
        return 0.0, 1.0

    def logpdf(self, x: Tensor) -> Tensor:
        return xlogy(self.a - 1, x) + xlog1py(self.b - 1, -x) - betaln(self.a, self.b)

    def cdf(self, x: Tensor) -> Tensor:
        return betainc(self.a, self.b, x)

    def sf(self, x: Tensor) -> Tensor:
        return betaincc(self.a, self.b, x)

    def logcdf(self, x: Tensor) -> Tensor:
        return log_betainc(self.a, self.b, x)

    def logsf(self, x: Tensor) -> Tensor:
        return log_betaincc(self.a, self.b, x)

    def ppf(self, q: Tensor) -> Tensor:
        return betaincinv(self.a, self.b, q)

    def isf(self, q: Tensor) -> Tensor:
        return betainccinv(self.a, self.b, q)

    def mean(self) -> Tensor:
        return self.a / (self.a + self.b)

    def var(self) -> Tensor:
        total = self.a + self.b
        return self.a * self.b / (square(total) * (total + 1))


# They stand for infinitely many degrees of freedom.
_MOST_FREEDOM = 1e50
# From so many on, the t density at 0 is the normal one times the exponential of a series in
# 1 / df, with these coefficients of the odd powers. The gamma functions would cancel.
_SERIES_FROM, _SERIES = 60, (-1 / 4, 1 / 24, -1 / 20, 17 / 112, -31 / 36)
# So far out, so many terms of the tail's series give all its digits, whatever `df` is.
_FAR_TAIL, _TAIL_TERMS = 20, 10


@frozen(eq=False)
class _Student(Symmetric):
    df: Tensor

    def _finite_df(self) -> Tensor:
        return where(self.df > _MOST_FREEDOM, _MOST_FREEDOM, self.df)

    def _log_peak(self) -> Tensor:
        df = self._finite_df()
        inverse = 1 / df
        series = _SERIES[-1] * inverse
        for coefficient in _SERIES[-2::-1]:
            series = (series * inverse + coefficient) * inverse
        exact = gammaln((df + 1) / 2) - gammaln(df / 2) - log(df / 2) / 2
        return where(df > _SERIES_FROM, series, exact) - LOG_2PI / 2

    def _log_far_tail(self, x: Tensor) -> Tensor:
        """The tail over the density is `(x / df + 1 / x) * 2F1(1/2, 1; df/2 + 1; -df / x**2)`."""
        df, inverse_square, series = self._finite_df(), square(1 / x), 0 * x
        for k in range(_TAIL_TERMS, 0, -1):
            series = -(2 * k - 1) * df / (df + 2 * k) * inverse_square * (1 + series)
        return self.logpdf(x) + log(x) + log(1 / df + inverse_square) + log1p(series)

    def logpdf(self, x: Tensor) -> Tensor:
        df = self._finite_df()
        return self._log_peak() - (df + 1) / 2 * log1p_square(x * (1 / sqrt(df)))

    def cdf(self, x: Tensor) -> Tensor:
        return stdtr(self._finite_df(), x)

    def logcdf(self, x: Tensor) -> Tensor:
        tail = self.cdf(where(x < 0, x, -x))
        return where(x < -_FAR_TAIL, self._log_far_tail(-x), where(x < 0, log(tail), log1p(-tail)))

    def ppf(self, q: Tensor) -> Tensor:
        return stdtrit(self._finite_df(), q)

    def mean(self) -> Tensor:
        return where(self.df > 1, 0.0, math.inf)

    def var(self) -> Tensor:
        df = self._finite_df()
        return where(df > 2, df / (df - 2), where(df > 1, math.inf, math.nan))


gamma = Continuous("gamma", _Gamma)
chi2 = Continuous("chi2", _ChiSquare)
invgamma = Continuous("invgamma", _InverseGamma)
beta = Continuous("beta", _Beta)
t = Continuous("t", _Student)
