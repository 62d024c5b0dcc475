"""The continued fractions of the incomplete gamma and beta functions, with their derivatives.

A fraction is `b0 + a1 / (b1 + a2 / (b2 + ...))`. Steed's method sums the differences between its
convergents, and doing that on Taylor series gives any derivative. A back end supplies the loop.
"""

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

from attrs import frozen

from unified.formulas.taylor import Number, Powers, Series, powers_up_to

# Beside the mean, a shape `a` takes about `10 * cbrt(a)` steps. So this is enough up to 1e11.
_MOST_STEPS = 50_000
_TOLERANCE = 2.0**-54

_Terms: TypeAlias = tuple[Series, Series]


def _beta_terms(n: Number, a: Series, rise: Series, fall: Series, slack: Series) -> _Terms:
    """DiDonato and Morris's terms (ACM TOMS 18, 1992), over `a`. They are all positive at first."""
    before, after = (a + (2 * n - 1)).reciprocal(), (a + (2 * n + 1)).reciprocal()
    share = fall * before * n
    numerator = share * (rise * before)
    if not isinstance(n, int):  # The first is `a` times this.
        numerator = numerator * (a + (n - 1))
    return numerator, share + (a + n) * after * slack + n


def _beta(n: Number, a: Series, b: Series, x: Series, y: Series) -> _Terms:
    slack = a * y - b * x + (y + 1) * n + 1
    return _beta_terms(n, a, (a + b + (n - 1)) * x, (b - n) * x, slack)


def _lower_gamma(n: Number, a: Series, x: Series) -> _Terms:
    """The limit of `_beta` for a large `b`."""
    return _beta_terms(n, a, x, x, a - x + (2 * n + 1))


def _upper_gamma(n: Number, a: Series, x: Series) -> _Terms:
    """Legendre's terms."""
    return (a - n) * n, x - a + (2 * n + 1)


@frozen
class Fraction:
    """A continued fraction in some variables."""

    arity: int
    #: From the variables, `b0`.
    start: Callable[..., Series]
    #: From `n` and the variables, `(an, bn)`. Only the first `n` is a Python integer.
    terms: Callable[..., _Terms]


#: Each is what has to divide a product of powers to give a tail. See `ops/special/tails.py`.
FRACTIONS = {
    "beta": Fraction(4, lambda a, b, x, y: (a * y - b * x + 1) * (a + 1).reciprocal(), _beta),
    "lower gamma": Fraction(2, lambda a, x: (a - x + 1) * (a + 1).reciprocal(), _lower_gamma),
    "upper gamma": Fraction(2, lambda a, x: x - a + 1, _upper_gamma),
}


@frozen
class Summation:
    """The loop that gives one derivative of a fraction.

    Its state is a list of numbers. The first says whether to go on, and the second is the result,
    which later steps leave as it is.
    """

    fraction: Fraction
    #: The order of the derivative by each variable.
    orders: Powers
    #: The back end's `where`.
    select: Callable[[Number, Number, Number], Number]

    def first_state(self, *operands: Number) -> list[Number]:
        """The state after one term."""
        variables = Series.variables(self.orders, operands)
        numerator, denominator = self.fraction.terms(1, *variables)
        ratio = denominator.reciprocal()
        change = numerator * ratio
        total = self.fraction.start(*variables) + change
        is_number = abs(total.value) < math.inf
        # The derivative is NaN wherever the value is, also if it is a constant.
        result = self.select(is_number, total.value * 0 + total.derivative, math.nan)
        parts = [self.select(is_number, x, total.value) for x in (2, *self._flat(ratio, change))]
        return [is_number, result, total.value, *operands, *parts]

    def __call__(self, live: Number, result: Number, value: Number, *rest: Number) -> list[Number]:
        """The state after one more term."""
        operands, (n, *terms) = rest[: len(self.orders)], rest[len(self.orders) :]
        ratio, change = self._series(terms)
        numerator, denominator = self.fraction.terms(n, *Series.variables(self.orders, operands))
        pull = numerator * ratio
        ratio = (denominator + pull).reciprocal()
        change = -(change * pull * ratio)
        step = self.select(n < _MOST_STEPS, change.derivative, math.nan)
        result, value = self.select(live, result + step, result), value + change.value
        moves = abs(step) > abs(result) * _TOLERANCE
        moves = moves | (abs(change.value) > abs(value) * _TOLERANCE) & (n < _MOST_STEPS)
        return [live & moves, result, value, *operands, n + 1, *self._flat(ratio, change)]

    def _flat(self, *series: Series) -> list[Number]:
        return [x.terms.get(powers, 0.0) for x in series for powers in powers_up_to(self.orders)]

    def _series(self, terms: Sequence[Number]) -> list[Series]:
        powers = powers_up_to(self.orders)
        halves = terms[: len(powers)], terms[len(powers) :]
        return [Series(self.orders, zip(powers, half, strict=True)) for half in halves]
