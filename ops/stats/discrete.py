"""Distributions of counts."""

import math
from collections.abc import Callable

from attrs import astuple, frozen

from unified.core.tensor import Tensor
from unified.ops.basic.creation import zeros_like
from unified.ops.basic.identity import stop_gradient
from unified.ops.control.loops import while_loop
from unified.ops.math.arithmetic import floor, log, log1p, minimum, square
from unified.ops.math.logic import isfinite, where
from unified.ops.special.entropy import xlog1py, xlogy
from unified.ops.special.gamma import betaln, gammaln
from unified.ops.special.incomplete import (
    betainc,
    betaincc,
    gammainc,
    gammaincc,
    log_betainc,
    log_betaincc,
    log_gammainc,
    log_gammaincc,
)
from unified.ops.stats.standard import Standard
from unified.ops.stats.univariate import Discrete

# A tail that misses a probability by less than this share of it is taken to reach it. Otherwise
# rounding would decide, say, the median of a symmetric binomial distribution.
_ROUNDING = 1e-14

Bracket = tuple[Tensor, ...]


@frozen(eq=False)
class _Count(Standard):
    """Its quantiles are found by search. They move in steps, so their derivatives are zero."""

    def _search(self, q: Tensor, is_short: Callable[["_Count", Tensor, Tensor], Tensor]) -> Tensor:
        """The least count that does not fall short of `q`. Doubling brackets it, for bisection."""
        fixed, q = type(self)(*stop_gradient(astuple(self, recurse=False))), stop_gradient(q)
        is_asked: Tensor = fixed.is_valid() & (q > 0) & (q < 1) & isfinite(fixed.mean())
        greatest, guess = fixed.support()[1], floor(fixed.mean())

        def trial(low: Tensor, high: Tensor) -> Tensor:
            return where(high == math.inf, 2 * (low + 1) + guess, floor(low / 2 + high / 2))

        def is_open(bracket: Bracket) -> Tensor:
            k = trial(*bracket)
            return is_asked & (bracket[0] < k) & (k < bracket[1])

        def narrow(bracket: Bracket) -> Bracket:
            k, goes_on = trial(*bracket), is_open(bracket)
            short = is_short(fixed, k, q)
            return where(goes_on & short, k, bracket[0]), where(goes_on & ~short, k, bracket[1])

        zeros = zeros_like(q + guess)
        start = zeros - 1, zeros + greatest
        found: Bracket = while_loop(lambda bracket: is_open(bracket).any(), narrow, start)
        return found[1]

    def ppf(self, q: Tensor) -> Tensor:
        return self._search(q - _ROUNDING * minimum(q, 1 - q), lambda of, k, q: of.cdf(k) < q)

    def isf(self, q: Tensor) -> Tensor:
        return self._search(q + _ROUNDING * minimum(q, 1 - q), lambda of, k, q: of.sf(k) > q)


@frozen(eq=False)
class _Bernoulli(_Count):
    p: Tensor

    def is_valid(self) -> Tensor:
        return (self.p >= 0) & (self.p <= 1)

    def support(self) -> tuple[float, float]:
        return 0.0, 1.0

    def logpdf(self, x: Tensor) -> Tensor:
        return xlogy(x, self.p) + xlog1py(1 - x, -self.p)

    def pdf(self, x: Tensor) -> Tensor:
        return x * self.p + (1 - x) * (1 - self.p)

    def cdf(self, x: Tensor) -> Tensor:
        return self.pdf(x)

    def sf(self, x: Tensor) -> Tensor:
        return self.pdf(1 - x)

    def mean(self) -> Tensor:
        return self.p

    def var(self) -> Tensor:
        return self.p * (1 - self.p)


@frozen(eq=False)
class _Binomial(_Count):
    n: Tensor
    p: Tensor

    def is_valid(self) -> Tensor:
        return (self.n >= 0) & (self.n == floor(self.n)) & (self.p >= 0) & (self.p <= 1)

    def support(self) -> tuple[float, Tensor]:
        return 0.0, self.n

    def logpdf(self, x: Tensor) -> Tensor:
        log_ways = -log1p(self.n) - betaln(x + 1, self.n - x + 1)
        log_ways = where((x == 0) | (x == self.n), 0, log_ways)  # Or a certainty could exceed 1.
        return log_ways + xlogy(x, self.p) + xlog1py(self.n - x, -self.p)

    def cdf(self, x: Tensor) -> Tensor:
        return betaincc(x + 1, self.n - x, self.p)

    def sf(self, x: Tensor) -> Tensor:
        return betainc(x + 1, self.n - x, self.p)

    def logcdf(self, x: Tensor) -> Tensor:
        return log_betaincc(x + 1, self.n - x, self.p)

    def logsf(self, x: Tensor) -> Tensor:
        return log_betainc(x + 1, self.n - x, self.p)

    def mean(self) -> Tensor:
        return self.n * self.p

    def var(self) -> Tensor:
        return self.mean() * (1 - self.p)


@frozen(eq=False)
class _Poisson(_Count):
    mu: Tensor

    def is_valid(self) -> Tensor:
        return self.mu >= 0

    def logpdf(self, x: Tensor) -> Tensor:
        return xlogy(x, self.mu) - gammaln(x + 1) - self.mu

    def cdf(self, x: Tensor) -> Tensor:
        return gammaincc(x + 1, self.mu)

    def sf(self, x: Tensor) -> Tensor:
        return gammainc(x + 1, self.mu)

    def logcdf(self, x: Tensor) -> Tensor:
        return log_gammaincc(x + 1, self.mu)

    def logsf(self, x: Tensor) -> Tensor:
        return log_gammainc(x + 1, self.mu)

    def mean(self) -> Tensor:
        return self.mu

    var = mean


@frozen(eq=False)
class _NegativeBinomial(_Count):
    n: Tensor
    p: Tensor

    def is_valid(self) -> Tensor:
        return (self.n > 0) & (self.p > 0) & (self.p <= 1)

    def logpdf(self, x: Tensor) -> Tensor:
        log_ways = gammaln(self.n + x) - gammaln(self.n) - gammaln(x + 1)
        return log_ways + self.n * log(self.p) + xlog1py(x, -self.p)

    def cdf(self, x: Tensor) -> Tensor:
        return betainc(self.n, x + 1, self.p)

    def sf(self, x: Tensor) -> Tensor:
        return betaincc(self.n, x + 1, self.p)

    def logcdf(self, x: Tensor) -> Tensor:
        return log_betainc(self.n, x + 1, self.p)

    def logsf(self, x: Tensor) -> Tensor:
        return log_betaincc(self.n, x + 1, self.p)

    def mean(self) -> Tensor:
        return self.n * (1 - self.p) / self.p

    def var(self) -> Tensor:
        return self.n * (1 - self.p) / square(self.p)


bernoulli = Discrete("bernoulli", _Bernoulli)
binom = Discrete("binom", _Binomial)
poisson = Discrete("poisson", _Poisson)
nbinom = Discrete("nbinom", _NegativeBinomial)
