"""The logarithm of the gamma function and its derivatives, as formulas that vectorise.

A small argument is moved by whole steps into the range of a polynomial, and a large one takes
Stirling's series. The two ways share their logarithm or division. Below zero, SciPy is called.
"""

import functools
import math

from unified.core.dtypes import float32, float64
from unified.native.ir.expr import Expr, Rarely, select
from unified.native.math import polynomials
from unified.native.math.exponentials import log
from unified.native.math.floats import multiply_add, polynomial, whole_power
from unified.native.math.registry import long_formula
from unified.native.math.scipy_calls import call_scipy

_STIRLING_FROM = 8
# The positive zero of digamma, less 1, as a sum of two floats.
_ZERO_PARTS = {
    float32: (0.4616321325302124, 1.2438149938918909e-08),
    float64: (0.46163214496836236, -1.5522348162858677e-17),
}
# The Bernoulli numbers B2, B4, ..., and how many terms of zeta are added before they are used.
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)
_ZETA_TERMS = 10
_LARGEST_FACTORIAL = 170


@long_formula("GammaLn")
def gammaln(x: Expr) -> Expr:
    """The logarithm of the size of the gamma function."""
    is_large, offset = x >= _STIRLING_FROM, x - (x + 0.5).floor()
    product = select(x < 0.5, multiply_add(x, x, x), select(x < 1.5, x, 1))
    for k in range(1, _STIRLING_FROM - 1):
        product = select(x >= k + 1.5, product * (x - k), product)
    logarithm, inverse = log(select(is_large, x, product)), 1 / x
    shift = select(x < 1.5, -logarithm, logarithm)
    small = multiply_add(offset, polynomial(offset, polynomials.GAMMALN[x.dtype]), shift)
    series = polynomial(inverse * inverse, polynomials.STIRLING[x.dtype])
    rest = multiply_add(inverse, series, 0.5 * math.log(2 * math.pi) - 0.5)
    value = select(is_large, multiply_add(x - 0.5, logarithm - 1, rest), small)
    return Rarely(x <= 0, functools.partial(call_scipy, "gammaln"), [x], value)


@long_formula("Digamma")
def digamma(x: Expr) -> Expr:
    """The derivative of `gammaln`."""
    is_large, fraction, (high, low) = x >= _STIRLING_FROM, x - x.floor(), _ZERO_PARTS[x.dtype]
    # The sum of the reciprocals that lead to `x` from `1 + fraction`, as one quotient.
    above, below = select(x < 1, -1, x.like(0)), select(x < 1, x, 1)
    for k in range(1, _STIRLING_FROM - 1):
        above = select(x >= k + 1, multiply_add(above, x - k, below), above)
        below = select(x >= k + 1, below * (x - k), below)
    base = (fraction - high - low) * polynomial(fraction - 0.5, polynomials.DIGAMMA[x.dtype])
    above = multiply_add(base, below, multiply_add(above, fraction, above))
    quotient = select(is_large, 1, above) / select(
        is_large, x, multiply_add(below, fraction, below)
    )
    series = polynomial(quotient * quotient, polynomials.DIGAMMA_TAIL[x.dtype])
    large = multiply_add(quotient, multiply_add(quotient, series, -0.5), log(x))
    return Rarely(
        x <= 0, functools.partial(call_scipy, "psi"), [x], select(is_large, large, quotient)
    )


def _zeta(s: int, x: Expr) -> Expr:
    """The sum of `(x + k) ** -s` over all `k >= 0`, for `x >= 0`, by Euler and Maclaurin."""
    inverse = 1 / (x + _ZETA_TERMS)
    weights = [b * math.comb(s + 2 * j, s - 1) / (2 * j + 2) for j, b in enumerate(_BERNOULLI)]
    series = multiply_add(inverse, polynomial(inverse * inverse, weights), 0.5)
    total = whole_power(inverse, s - 1) * multiply_add(inverse, series, 1 / (s - 1))
    for k in reversed(range(_ZETA_TERMS)):
        total = total + whole_power(1 / (x + k), s)
    return total


def polygamma(x: Expr, order: int) -> Expr:
    """The derivative of digamma of this order, which is 1 or more, in float64."""
    s, sign = order + 1, 1 if order % 2 else -1

    def reflected(x: Expr, right: Expr) -> Expr:
        return _zeta(s, x - x.floor()) + (_zeta(s, x.floor() + 1 - x) - right) * sign

    right = _zeta(s, select(x < 0, 1 - x, x))
    factorial = math.factorial(order) if order <= _LARGEST_FACTORIAL else math.inf
    return Rarely(x < 0, reflected, [x, right], right) * (sign * float(factorial))
