"""The von Mises distribution, whose tails have no closed form."""

import functools
import math

import numpy as np
from attrs import frozen

from unified.core.handles import Array
from unified.core.tensor import Tensor
from unified.ops.basic.creation import zeros_like
from unified.ops.basic.identity import stop_gradient
from unified.ops.control.loops import while_loop
from unified.ops.math.arithmetic import exp, log, log1p, minimum, sin, sqrt, square
from unified.ops.math.logic import where
from unified.ops.math.rounding import rint
from unified.ops.math.trigonometry import asin
from unified.ops.reductions.reduce import sum
from unified.ops.special.bessel import i0e
from unified.ops.stats.standard import LOG_2PI, Symmetric
from unified.ops.stats.univariate import Continuous

# A tail is integrated until the log density has fallen by so much, which takes so many nodes.
_FALL, _NODES = 45, 32
# Each of Newton's steps doubles the digits, and the orders of derivative that are right.
_BISECTIONS, _NEWTON_STEPS = 40, 3


@functools.cache
def _gauss_legendre() -> tuple[Array, Array]:
    """The nodes and weights for an integral from 0 to 1."""
    nodes, weights = np.polynomial.legendre.leggauss(_NODES)
    return (nodes + 1) / 2, weights / 2


@frozen(eq=False)
class _VonMises(Symmetric):
    """As in SciPy, the density is periodic, and `cdf` rises by 1 in each turn."""

    kappa: Tensor

    def _reach(self, start: Tensor | float) -> Tensor:
        """The angle up to pi beyond which the density is nothing beside that at `start`."""
        height = square(sin(start / 2)) + _FALL / (2 * self.kappa)
        reach: Tensor = stop_gradient(2 * asin(sqrt(minimum(height, 1))))
        return reach

    def _tail_over_density(self, start: Tensor) -> Tensor:
        """The probability between `start` and pi, over the density at `start`."""
        nodes, weights = _gauss_legendre()
        width = self._reach(start) - start
        half_steps = width[..., None] * (nodes / 2)
        fall = 2 * self.kappa[..., None] * sin(start[..., None] + half_steps) * sin(half_steps)
        return width * sum(weights * exp(-fall), -1)

    def _log_tail(self, start: Tensor) -> Tensor:
        return self.logpdf(start) + log(self._tail_over_density(start))

    def _split(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The whole turns in `x`, whether the rest is negative, and its size."""
        turns = rint(x / math.tau)
        rest = x - math.tau * turns
        return turns, rest < 0, where(rest < 0, -rest, rest)

    def is_valid(self) -> Tensor:
        return self.kappa >= 0

    def logpdf(self, x: Tensor) -> Tensor:
        return -2 * self.kappa * square(sin(x / 2)) - (LOG_2PI + log(i0e(self.kappa)))

    def cdf(self, x: Tensor) -> Tensor:
        turns, is_left, size = self._split(x)
        tail = self.pdf(size) * self._tail_over_density(size)
        return turns + where(is_left, tail, 1 - tail)

    def logcdf(self, x: Tensor) -> Tensor:
        turns, is_left, size = self._split(x)
        tail = self.pdf(size) * self._tail_over_density(size)
        beyond_half = log1p(turns + where(is_left, tail - 1, -tail))
        return where(is_left & (turns == 0), self._log_tail(size), beyond_half)

    def ppf(self, q: Tensor) -> Tensor:
        log_tail = log(where(q < 0.5, q, 1 - q))
        fixed, target = _VonMises(stop_gradient(self.kappa)), stop_gradient(log_tail)

        def bisect(carry: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
            width, low = carry[0] / 2, carry[1]
            return width, where(fixed._log_tail(low + width) > target, low + width, low)

        start = np.float64(math.pi), zeros_like(fixed.kappa + target)
        size = while_loop(lambda carry: carry[0] > 2.0**-_BISECTIONS, bisect, start)[1]
        for _ in range(_NEWTON_STEPS):
            size = size + (self._tail_over_density(size) - exp(log_tail - self.logpdf(size)))
        return where(q < 0.5, -size, size)

    def var(self) -> Tensor:
        nodes, weights = _gauss_legendre()
        reach = self._reach(0.0)
        angles = reach[..., None] * nodes
        density = _VonMises(self.kappa[..., None]).pdf(angles)
        return 2 * reach * sum(weights * square(angles) * density, -1)


vonmises = Continuous("vonmises", _VonMises)
