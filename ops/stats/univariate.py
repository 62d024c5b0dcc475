"""Distributions of one variable: a standard form, shifted and scaled, and with SciPy's edges."""

import inspect
import math
from collections.abc import Callable
from typing import NamedTuple

from attrs import fields_dict

from unified.core.shapes import broadcast_shapes
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike
from unified.ops.effects.checks import require
from unified.ops.math.arithmetic import exp, floor, log, sqrt
from unified.ops.math.logic import isinf, where
from unified.ops.stats.distribution import Distribution, nan_unless
from unified.ops.stats.standard import Standard

_Parameter = inspect.Parameter


class _Member(NamedTuple):
    """One member of a family."""

    standard: Standard
    loc: Tensor
    scale: Tensor
    is_valid: Tensor

    def standardise(self, x: Tensor) -> Tensor:
        return (x - self.loc) / self.scale

    def place(self, z: Tensor | float) -> Tensor:
        """The inverse of `standardise`."""
        return nan_unless(self.is_valid, z * self.scale + self.loc)


class Univariate(Distribution):
    """After its own argument, each method takes the shape parameters, `loc` and perhaps `scale`."""

    __module__ = Distribution.__module__

    def __init__(self, name: str, standard: type[Standard], **defaults: int) -> None:
        named = dict.fromkeys(fields_dict(standard), _Parameter.empty) | defaults
        kind = _Parameter.POSITIONAL_OR_KEYWORD
        super().__init__(
            name, inspect.Signature([_Parameter(x, kind, default=y) for x, y in named.items()])
        )
        self._standard = standard

    def _member(self, *args: TensorLike, **kwds: TensorLike) -> _Member:
        given = {name: self._real(x) for name, x in self._bind(*args, **kwds).items()}
        broadcast_shapes(f"the parameters of {self.name}", *[x.shape for x in given.values()])
        loc, scale = given.pop("loc"), given.pop("scale", self._real(1))
        standard = self._standard(**given)
        return _Member(standard, loc, scale, standard.is_valid() & (scale > 0))

    def _least(self, member: _Member) -> Tensor | float:
        """The greatest standard value whose `cdf` is 0."""
        return member.standard.support()[0]

    def _point(self, member: _Member, x: TensorLike) -> Tensor:
        """The standard value that has the same `cdf`."""
        return member.standardise(self._real(x))

    def _tail(
        self,
        member: _Member,
        formula: Callable[[Tensor], Tensor],
        x: TensorLike,
        limits: tuple[float, float],
    ) -> Tensor:
        """A probability, or its logarithm. `limits` are its values below and above the support."""
        z, greatest = self._point(member, x), member.standard.support()[1]
        value = where(
            z <= self._least(member), limits[0], where(z >= greatest, limits[1], formula(z))
        )
        return nan_unless(member.is_valid, value)

    def _quantile(
        self, member: _Member, formula: Callable[[Tensor], Tensor], q: TensorLike, at_least: int
    ) -> Tensor:
        """`at_least` is the probability that stands for the lower end of the support."""
        q = self._real(q)
        inside = nan_unless((q > 0) & (q < 1), formula(q))
        greatest = member.standard.support()[1]
        return member.place(
            where(q == at_least, self._least(member), where(q == 1 - at_least, greatest, inside))
        )

    def cdf(self, x: TensorLike, *args: TensorLike, **kwds: TensorLike) -> Tensor:
        """The probability of `x` or less."""
        member = self._member(*args, **kwds)
        return self._tail(member, member.standard.cdf, x, (0, 1))

    def logcdf(self, x: TensorLike, *args: TensorLike, **kwds: TensorLike) -> Tensor:
        """The logarithm of `cdf`, accurate in both tails."""
        member = self._member(*args, **kwds)
        return self._tail(member, member.standard.logcdf, x, (-math.inf, 0))

    def sf(self, x: TensorLike, *args: TensorLike, **kwds: TensorLike) -> Tensor:
        """The survival function: the probability of more than `x`."""
        member = self._member(*args, **kwds)
        return self._tail(member, member.standard.sf, x, (1, 0))

    def logsf(self, x: TensorLike, *args: TensorLike, **kwds: TensorLike) -> Tensor:
        """The logarithm of `sf`, accurate in both tails."""
        member = self._member(*args, **kwds)
        return self._tail(member, member.standard.logsf, x, (0, -math.inf))

    def ppf(self, q: TensorLike, *args: TensorLike, **kwds: TensorLike) -> Tensor:
        """The quantile: the least value whose `cdf` is `q` or more."""
        member = self._member(*args, **kwds)
        return self._quantile(member, member.standard.ppf, q, 0)

    def isf(self, q: TensorLike, *args: TensorLike, **kwds: TensorLike) -> Tensor:
        """The least value whose `sf` is `q` or less."""
        member = self._member(*args, **kwds)
        return self._quantile(member, member.standard.isf, q, 1)

    def median(self, *args: TensorLike, **kwds: TensorLike) -> Tensor:
        """`ppf` of a half."""
        return self.ppf(0.5, *args, **kwds)

    def interval(
        self, confidence: TensorLike, *args: TensorLike, **kwds: TensorLike
    ) -> tuple[Tensor, Tensor]:
        """The ends of the range that has this probability, with equal tails on either side."""
        level = self._real(confidence)
        require(~((level < 0) | (level > 1)), "confidence should be from 0 to 1, not {}", level)
        return self.ppf((1 - level) / 2, *args, **kwds), self.ppf((1 + level) / 2, *args, **kwds)

    def support(self, *args: TensorLike, **kwds: TensorLike) -> tuple[Tensor, Tensor]:
        """The least and the greatest value."""
        member = self._member(*args, **kwds)
        least, greatest = member.standard.support()
        return member.place(least), member.place(greatest)

    def mean(self, *args: TensorLike, **kwds: TensorLike) -> Tensor:
        """The mean."""
        member = self._member(*args, **kwds)
        return member.place(member.standard.mean())

    def var(self, *args: TensorLike, **kwds: TensorLike) -> Tensor:
        """The variance."""
        standard, loc, scale, is_valid = self._member(*args, **kwds)
        return nan_unless(is_valid & (loc == loc), standard.var() * scale * scale)

    def std(self, *args: TensorLike, **kwds: TensorLike) -> Tensor:
        """The standard deviation."""
        return sqrt(self.var(*args, **kwds))


def _is_outside(standard: Standard, z: Tensor) -> Tensor:
    """False for NaN, which the formulas pass on."""
    least, greatest = standard.support()
    return (z < least) | (z > greatest) | isinf(z)


class Continuous(Univariate):
    """A distribution that has a density."""

    __module__ = Distribution.__module__

    def __init__(self, name: str, standard: type[Standard]) -> None:
        super().__init__(name, standard, loc=0, scale=1)

    def logpdf(self, x: TensorLike, *args: TensorLike, **kwds: TensorLike) -> Tensor:
        """The logarithm of the density."""
        member = self._member(*args, **kwds)
        z = self._point(member, x)
        inside = member.standard.logpdf(z) - log(member.scale)
        return nan_unless(
            member.is_valid, where(_is_outside(member.standard, z), -math.inf, inside)
        )

    def pdf(self, x: TensorLike, *args: TensorLike, **kwds: TensorLike) -> Tensor:
        """The density."""
        logarithm = self.logpdf(x, *args, **kwds)
        # At an end of the support the slopes of the logarithm may be infinite, and these are 0.
        return where(logarithm == -math.inf, 0, exp(logarithm))


class Discrete(Univariate):
    """A distribution of whole numbers."""

    __module__ = Distribution.__module__

    def __init__(self, name: str, standard: type[Standard]) -> None:
        super().__init__(name, standard, loc=0)

    def _least(self, member: _Member) -> Tensor | float:
        return member.standard.support()[0] - 1

    def _point(self, member: _Member, x: TensorLike) -> Tensor:
        return floor(super()._point(member, x))

    def _mass(
        self, member: _Member, formula: Callable[[Tensor], Tensor], k: TensorLike, otherwise: float
    ) -> Tensor:
        k = self._real(k) - member.loc
        is_impossible = _is_outside(member.standard, k) | (k > floor(k))
        return nan_unless(member.is_valid, where(is_impossible, otherwise, formula(k)))

    def logpmf(self, k: TensorLike, *args: TensorLike, **kwds: TensorLike) -> Tensor:
        """The logarithm of the probability of `k`."""
        member = self._member(*args, **kwds)
        return self._mass(member, member.standard.logpdf, k, -math.inf)

    def pmf(self, k: TensorLike, *args: TensorLike, **kwds: TensorLike) -> Tensor:
        """The probability of `k`."""
        member = self._member(*args, **kwds)
        return self._mass(member, member.standard.pdf, k, 0)

    # SciPy calls the point `k` in these too.

    def cdf(self, k: TensorLike, *args: TensorLike, **kwds: TensorLike) -> Tensor:  # type: ignore[override]
        """The probability of `k` or less."""
        return super().cdf(k, *args, **kwds)

    def logcdf(self, k: TensorLike, *args: TensorLike, **kwds: TensorLike) -> Tensor:  # type: ignore[override]
        """The logarithm of `cdf`, accurate in both tails."""
        return super().logcdf(k, *args, **kwds)

    def sf(self, k: TensorLike, *args: TensorLike, **kwds: TensorLike) -> Tensor:  # type: ignore[override]
        """The survival function: the probability of more than `k`."""
        return super().sf(k, *args, **kwds)

    def logsf(self, k: TensorLike, *args: TensorLike, **kwds: TensorLike) -> Tensor:  # type: ignore[override]
        """The logarithm of `sf`, accurate in both tails."""
        return super().logsf(k, *args, **kwds)
