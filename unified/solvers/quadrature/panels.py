"""The Gauss-Kronrod rule of 21 nodes, on one part of the range.

A panel runs from `near` to `far`. If `near` is an *edge* (a limit, a given point or a crossing),
the integrand may be singular there. The nodes are then squared, which makes an inverse square root
smooth, and any other power is fitted and integrated exactly.
"""

from collections.abc import Callable

import numpy as np

from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike
from unified.ops.basic.shaping import stack
from unified.ops.math.arithmetic import abs, log, maximum, minimum, sign
from unified.ops.math.logic import isfinite, isinf, where
from unified.ops.reductions import reduce

# Kronrod's nodes on [-1, 1], from the end to the middle, each with its weight.
_HALF = np.array(
    [
        (0.9956571630258081, 0.011694638867371874),
        (0.9739065285171717, 0.032558162307964725),
        (0.9301574913557082, 0.054755896574351995),
        (0.8650633666889845, 0.07503967481091996),
        (0.7808177265864169, 0.0931254545836976),
        (0.6794095682990244, 0.10938715880229764),
        (0.5627571346686047, 0.12349197626206584),
        (0.4333953941292472, 0.13470921731147334),
        (0.2943928627014602, 0.14277593857706009),
        (0.14887433898163122, 0.14773910490133849),
        (0.0, 0.1494455540029169),
    ]
)
#: The rule on [0, 1].
NODES = np.r_[1 - _HALF[:, 0], 1 + _HALF[-2::-1, 0]] / 2
WEIGHTS = np.r_[_HALF[:, 1], _HALF[-2::-1, 1]] / 2
_GAUSS_WEIGHTS = np.insert(np.polynomial.legendre.leggauss(10)[1] / 2, range(11), 0)


def _reach(near: Tensor, far: Tensor) -> Tensor:
    """The unit of length on the way from `far` to an infinite `near`."""
    return sign(near) * maximum(abs(far), 1)


def place(near: Tensor, far: Tensor, fractions: TensorLike) -> Tensor:
    """The points at these fractions of the way from `near`, which may be infinite."""
    start = where(isinf(near), far, near)
    return where(
        isinf(near),
        far + _reach(near, far) * (1 - fractions) / fractions,  # type: ignore[operator]
        start + (far - start) * fractions,
    )


def fractions_of(at_edge: Tensor) -> Tensor:
    """How far along a panel its nodes are."""
    return where(at_edge, NODES**2, NODES)


def candidates(
    integrand: Callable[[Tensor], Tensor], near: Tensor, far: Tensor, at_edge: Tensor
) -> Tensor:
    """Three rows of terms, each of which gives the integral when it is weighted by `WEIGHTS`.

    The first is the plain rule's. In the others, a power of the distance from `near` is replaced by
    its mean. It is fitted at the nearest two nodes, and as a check at the next two.
    """
    fractions, stretch = fractions_of(at_edge), where(at_edge, 2 * NODES, 1)
    points, start = place(near, far, fractions), where(isinf(near), far, near)
    values = integrand(points) * where(isinf(near), -_reach(near, far) / fractions**2, far - start)
    # Next to an edge, rounding moves a node by much of its distance.
    distances = where(isinf(near), fractions, (points - start) / (far - start))
    power = (log(values[1:3] / values[:2]) / log(distances[1:3] / distances[:2]))[:, None]
    scale = values[:2, None] / distances[:2, None] ** power
    mean = where(power > -1, scale / (1 + power), np.nan)
    return stack([values * stretch, *((values - scale * distances**power) * stretch + mean)])


def _error(terms: Tensor) -> Tensor:
    """QUADPACK's estimate, which trusts the gap to Gauss's rule only if that is small."""
    gap = abs(terms @ (WEIGHTS - _GAUSS_WEIGHTS))
    spread = abs(terms - (terms @ WEIGHTS)[..., None]) @ WEIGHTS
    error = where(spread == 0, 0, spread * minimum(200 * gap / spread, 1) ** 1.5)
    return where(isfinite(error), error, np.inf)


def assess(rows: Tensor, at_edge: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """From the `candidates` of an integrand and its derivatives, which are along the first axis:

    whether to take the fitted one; and for each, the integral, its error and that of the modulus.
    """
    values, errors = rows @ WEIGHTS, _error(rows[:, :2])
    doubt = errors[:, 1] + abs(values[:, 1] - values[:, 2])
    is_fitted = at_edge & reduce.all(isfinite(doubt) & (doubt <= errors[:, 0]))
    value, size = where(is_fitted, values[:, 1], values[:, 0]), abs(rows[:, 0]) @ WEIGHTS
    error = where(is_fitted, doubt, errors[:, 0])
    return is_fitted, where(isfinite(value), value, 0), error, where(isfinite(size), size, 0)
