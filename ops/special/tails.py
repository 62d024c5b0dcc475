"""The tails of the gamma, beta and t distributions, in float64, as their derivatives need them.

The tail on the near side of a point is a product of powers, the *kernel*, over a continued
fraction. Their logarithms neither underflow nor cancel, and the fraction is an op that has every
derivative. The other tail is 1 less that.
"""

import math

import numpy as np

from unified.core.attributes import Attribute, integer_in, one_of, tuple_of
from unified.core.dtypes import float64
from unified.core.handles import Array
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import apply
from unified.formulas.fractions import FRACTIONS, Summation
from unified.ops.basic.identity import stop_gradient, with_value
from unified.ops.math.arithmetic import abs, exp, log, log1p, minimum, square
from unified.ops.math.logic import where
from unified.ops.special.definitions import define_special, polynomial
from unified.ops.special.entropy import log_domain, log_ratio, xlog1py, xlogy
from unified.ops.special.gamma import betaln, digamma, digamma_rise, gammaln

# Where Stirling's series takes over for gammaln, and its coefficients of 1 / x, 1 / x**3, ...
_STIRLING_FROM, _STIRLING = 15, (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188)
# Below this the upper gamma fraction is slow, whatever the shape.
_LEAST_UPPER = 2.5
# There the upper gamma fraction ends at once, and a t distribution is normal.
_HUGE = 1e30


def _sum_fraction(*operands: Array, fraction: str, orders: tuple[int, ...]) -> Array:
    summation = Summation(FRACTIONS[fraction], orders, np.where)
    arrays = np.broadcast_arrays(*operands)
    state = np.broadcast_arrays(
        *summation.first_state(*[x.astype(float64).ravel() for x in arrays])
    )
    result, places = np.empty(arrays[0].size), np.arange(arrays[0].size)
    while places.size:
        if 2 * np.count_nonzero(live := state[0]) > places.size:
            state = (*summation(*state),)
        else:  # Go on with only the elements that need it.
            result[places] = state[1]
            places, state = places[live], tuple(x[live] for x in state)
    return result.reshape(arrays[0].shape)


# One of `FRACTIONS`, differentiated so many times by each operand.
define_special(
    "ContinuedFraction",
    _sum_fraction,
    arity=None,
    attributes={
        "fraction": Attribute(one_of(*FRACTIONS)),
        "orders": Attribute(tuple_of(integer_in(0, 8))),
    },
    accepts=lambda *specs, fraction, orders: len(specs) == len(orders) == FRACTIONS[fraction].arity,
)


def _fraction(name: str, *operands: Tensor, by: int | None = None) -> Tensor:
    orders = tuple(int(i == by) for i in range(len(operands)))
    return apply("ContinuedFraction", *operands, fraction=name, orders=orders)


def _stirling_rest(a: Tensor) -> Tensor:
    """`gammaln(a + 1) - a * log(a) + a`."""
    series = 0.5 * log(2 * math.pi * a) + polynomial(square(1 / a), _STIRLING) / a
    return where(a < _STIRLING_FROM, gammaln(a + 1) - xlogy(a, a) + a, series)


def _log_power(a: Tensor, x: Tensor, excess: Tensor) -> Tensor:
    """`a * log(x / a)`, given `x - a`."""
    return a * where(abs(excess) < 0.5 * a, log1p(excess / a), log_ratio(x, a))


def _log_gamma_kernel(a: Tensor, x: Tensor) -> Tensor:
    """`log(x**a * exp(-x) / a!)`, also for a large shape."""
    return _log_power(a, x, x - a) - (x - a) - _stirling_rest(a)


class GammaTail:
    """The tail of the gamma distribution of shape `a` on the near side of `x`."""

    def __init__(self, a: Tensor, x: Tensor) -> None:
        #: Where `x` is at an end. There, all else is computed for a harmless point.
        self.at_end = (x == 0) | (x == math.inf)
        self._a, self._x = a, x = log_domain(a), where(self.at_end, 1, log_domain(x))
        self.is_lower = (x < a + 1) | (x < _LEAST_UPPER)

    def _log_kernel(self) -> Tensor:
        exact = _log_gamma_kernel(stop_gradient(self._a), stop_gradient(self._x))
        return with_value(self._a * log(self._x) - self._x - gammaln(self._a + 1), exact)

    def _fraction(self, by: int | None = None) -> Tensor:
        lower = _fraction("lower gamma", self._a, where(self.is_lower, self._x, 0), by=by)
        upper = _fraction("upper gamma", self._a, where(self.is_lower, _HUGE, self._x), by=by)
        return where(self.is_lower, lower, upper)

    def _shift(self) -> Tensor:
        """The derivative of the distribution function by the shape, over the kernel."""
        a, fraction = self._a, self._fraction()
        slope = log(self._x) - digamma(a + 1) - self._fraction(by=0) / fraction
        return where(self.is_lower, slope, -(a * slope + 1)) / fraction

    def log(self) -> Tensor:
        """The logarithm of the tail."""
        return self._log_kernel() - log(self._fraction()) + where(self.is_lower, 0, log(self._a))

    def by_shape(self) -> Tensor:
        """The derivative of the distribution function by the shape."""
        return where(self.at_end, 0 * self._a, exp(self._log_kernel()) * self._shift())

    def quantile_by_shape(self) -> Tensor:
        """How `x` moves with the shape, at a fixed probability."""
        return where(self.at_end, 0 * self._a, -self._shift() * self._x / self._a)


def gamma_density(a: Tensor, x: Tensor) -> Tensor:
    """The density of the gamma distribution of shape `a`."""
    a, finite = log_domain(a), where(x == math.inf, 1, log_domain(x))
    plain = xlogy(a - 1, finite) - finite - gammaln(a)
    shape, point = stop_gradient(a), stop_gradient(finite)
    exact = with_value(plain, _log_gamma_kernel(shape, point) + log_ratio(shape, point))
    return where(x == math.inf, 0 * a, exp(where((a > _STIRLING_FROM) & (x > 0), exact, plain)))


def _log_beta_kernel(*operands: Tensor) -> Tensor:
    """The value of `log(x**a * y**b * gamma(a + b) / (a! * b!))`, also for large shapes."""
    a, b, x, y = map(stop_gradient, operands)
    n, excess = a + b, b * x - a * y
    powers = _log_power(a, n * x, excess) + _log_power(b, n * y, -excess)
    return powers + (_stirling_rest(n) - _stirling_rest(a) - _stirling_rest(b) - log(n))


class BetaTail:
    """The tail of the beta distribution on the near side of `x`. `y` is `1 - x`, in full digits."""

    def __init__(self, a: Tensor, b: Tensor, x: Tensor, y: Tensor) -> None:
        self._a, self._b, self._x, self._y = a, b, x, y = [*map(log_domain, (a, b, x, y))]
        self.is_lower = x * (b + 1) < y * (a + 1)
        pairs = [(a, b), (b, a), (x, y), (y, x)]
        self._operands = [where(self.is_lower, one, other) for one, other in pairs]

    def _log_kernel(self) -> Tensor:
        a, b, x, y = self._a, self._b, self._x, self._y
        scale = betaln(a + 1, b + 1) + log(a + b) + log1p(a + b)
        plain = a * _log_of_share(x, y) + b * _log_of_share(y, x) - scale
        return with_value(plain, _log_beta_kernel(a, b, x, y))

    def shift(self) -> Tensor:
        """The derivative of the distribution function by `a`, over the kernel."""
        a, b, fraction = self._a, self._b, _fraction("beta", *self._operands)
        moved = where(self.is_lower, *[_fraction("beta", *self._operands, by=i) for i in (0, 1)])
        slope = _log_of_share(self._x, self._y) + digamma_rise(a + 1, b - 1) - moved / fraction
        return where(self.is_lower, b * slope, -(a * slope + 1)) / fraction

    def log(self) -> Tensor:
        """The logarithm of the tail."""
        return self._log_kernel() + log(self._operands[1] / _fraction("beta", *self._operands))

    def by_shape(self) -> Tensor:
        """The derivative of the distribution function by `a`."""
        return exp(self._log_kernel()) * self.shift()

    def quantile_by_shape(self) -> Tensor:
        """How `x` moves with `a`, at a fixed probability."""
        return -self.shift() * (self._x / self._a) * (self._y / self._b)


def _log_of_share(x: Tensor, rest: Tensor) -> Tensor:
    return where(x < 0.5, log(x), log1p(-rest))


def beta_density(a: Tensor, b: Tensor, x: Tensor) -> Tensor:
    """The density of the beta distribution."""
    a, b, x = log_domain(a), log_domain(b), log_domain(x)
    plain = xlogy(a - 1, x) + xlog1py(b - 1, -x) - betaln(a, b) + 0 * log_domain(1 - x)
    exact = _log_beta_kernel(a, b, x, 1 - x) + log_ratio(a, x) + log_ratio(b, 1 - x)
    return exp(where((a + b > _STIRLING_FROM) & (x > 0) & (x < 1), with_value(plain, exact), plain))


def t_density(df: Tensor, t: Tensor) -> Tensor:
    """The density of Student's t distribution."""
    a = minimum(log_domain(df), _HUGE) / 2
    exact = _stirling_rest(a + 0.5) - _stirling_rest(a) + (a - 0.5) * log1p(0.5 / a) - 0.5
    scale = with_value(-betaln(a, 0.5) - 0.5 * log(a), exact - 0.5 * math.log(math.pi))
    at_end = abs(t) == math.inf
    falloff = (a + 0.5) * log1p(square(t) / (2 * a))
    return where(at_end, 0 * a, math.sqrt(0.5) * exp(scale - falloff))


def t_quantile_by_df(df: Tensor, t: Tensor) -> Tensor:
    """How a quantile `t` of Student's distribution moves with the degrees of freedom."""
    df, t = minimum(df, _HUGE), where(abs(t) == math.inf, 0, t)
    total = df + square(t)
    tail = BetaTail(df / 2, df * 0 + 0.5, df / total, square(t) / total)
    return t * (tail.shift() + 0.5) / df
