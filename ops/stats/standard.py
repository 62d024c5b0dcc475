"""The standard forms of distributions, which have a location of 0 and a scale of 1.

The fields of each class are its shape parameters, under SciPy's names. A formula has to be right
only for valid parameters and inside the support: whatever it gives elsewhere is left out, of the
derivatives too.
"""

import functools
import math
import operator
from abc import ABC, abstractmethod

from attrs import astuple, frozen

from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import as_tensor
from unified.ops.math.arithmetic import abs, exp, expm1, log, log1p
from unified.ops.math.logic import where

LOG_2, LOG_PI, LOG_2PI = math.log(2), math.log(math.pi), math.log(math.tau)
_LARGEST_SQUARED = 1e75  # Second derivatives have the fourth power.


def log1mexp(x: Tensor) -> Tensor:
    """`log(1 - exp(x))`, accurate near 0 and far below it."""
    return where(x > -LOG_2, log(-expm1(x)), log1p(-exp(x)))


def log1p_square(x: Tensor) -> Tensor:
    """`log(1 + x**2)`, also where the square overflows."""
    is_huge = abs(x) > _LARGEST_SQUARED
    logarithm = log1p(where(is_huge, abs(x), x * x))
    return where(is_huge, 2 * logarithm, logarithm)


@frozen(eq=False)
class Standard(ABC):
    """The formulas of a distribution. For a discrete one, the density is the probability."""

    def is_valid(self) -> Tensor:
        """Where the shape parameters are allowed. It has the shape of all of them together."""
        signs = [x > 0 for x in astuple(self, recurse=False)]
        return functools.reduce(operator.and_, signs) if signs else as_tensor(True)

    def support(self) -> tuple[Tensor | float, Tensor | float]:
        """The least and the greatest value."""
        return 0.0, math.inf

    @abstractmethod
    def logpdf(self, x: Tensor) -> Tensor:
        """The log density, at the finite ends of the support too."""

    def pdf(self, x: Tensor) -> Tensor:
        """The density."""
        return exp(self.logpdf(x))

    @abstractmethod
    def cdf(self, x: Tensor) -> Tensor:
        """The probability of `x` or less."""

    @abstractmethod
    def sf(self, x: Tensor) -> Tensor:
        """The probability of more than `x`."""

    def logcdf(self, x: Tensor) -> Tensor:
        """`log(cdf(x))`. A class whose `cdf` can underflow has a formula of its own."""
        below = self.cdf(x)
        return where(below < 0.5, log(below), log1p(-self.sf(x)))

    def logsf(self, x: Tensor) -> Tensor:
        """`log(sf(x))`. A class whose `sf` can underflow has a formula of its own."""
        above = self.sf(x)
        return where(above < 0.5, log(above), log1p(-self.cdf(x)))

    @abstractmethod
    def ppf(self, q: Tensor) -> Tensor:
        """The inverse of `cdf`."""

    @abstractmethod
    def isf(self, q: Tensor) -> Tensor:
        """The inverse of `sf`."""

    @abstractmethod
    def mean(self) -> Tensor | float:
        """The mean."""

    @abstractmethod
    def var(self) -> Tensor | float:
        """The variance."""


@frozen(eq=False)
class Symmetric(Standard):
    """A distribution on the whole line whose right half mirrors its left."""

    def support(self) -> tuple[float, float]:  # noqa: D102
        return -math.inf, math.inf

    def sf(self, x: Tensor) -> Tensor:  # noqa: D102
        return self.cdf(-x)

    def logsf(self, x: Tensor) -> Tensor:  # noqa: D102
        return self.logcdf(-x)

    def isf(self, q: Tensor) -> Tensor:  # noqa: D102
        return -self.ppf(q)

    def mean(self) -> Tensor | float:  # noqa: D102
        return 0.0
