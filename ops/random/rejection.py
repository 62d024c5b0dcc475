"""Distributions whose samples take an unknown number of tries: gamma, Poisson and binomial.

Each sample takes one word of the stream, as the key of a stream of its own. So a generator moves
on by a fixed amount, and no sample depends on how long the others took.
"""

import math
from collections.abc import Callable

import numpy as np

from unified.core.attributes import Attribute, check_flag
from unified.core.dtypes import bool_, int64, uint64
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply
from unified.ops.array.manipulation import broadcast_arrays
from unified.ops.basic.creation import to_tensor, zeros
from unified.ops.basic.identity import astype, stop_gradient
from unified.ops.control.loops import while_loop
from unified.ops.math.arithmetic import exp, floor, log, log1p, maximum, minimum, sqrt
from unified.ops.math.logic import where
from unified.ops.random.formulas import normal, open_unit
from unified.ops.special.definitions import define_special
from unified.ops.streams.words import threefry

# Counts with a smaller mean are found by adding up their probabilities.
_LARGE_MEAN = 10
_NEGLIGIBLE = 1e-20
_TABULATED = 16
_STIRLING_TABLE = [math.lgamma(k + 1) - k * math.log(k or 1) + k for k in range(_TABULATED)]

# Gamma samples or their logarithms, as they are. For derivatives they are the quantiles of fixed
# probabilities, which move with the first operand, the shape.
define_special(
    "GammaSample",
    lambda shape, sample, logarithm: np.broadcast_arrays(shape, sample)[1].copy(),
    arity=2,
    attributes={"logarithm": Attribute(check_flag)},
    decompose=lambda shape, sample, logarithm: broadcast_arrays(shape, sample)[1],
)


def _spare_uniform(keys: Tensor) -> Tensor:
    """A number that `_first_accepted` does not use."""
    return open_unit(threefry(keys, np.uint64(0)))


def _first_accepted(
    keys: Tensor, propose: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]
) -> Tensor:
    """`propose(words, uniforms)` gives candidates, and whether to accept each."""

    def attempt(carry: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        used, accepted, samples = carry
        candidates, good = propose(threefry(keys, used + 1), open_unit(threefry(keys, used + 2)))
        return used + 2, accepted | good, where(accepted, samples, candidates)

    start = zeros((), dtype=uint64), zeros(keys.shape, dtype=bool_), zeros(keys.shape)
    samples: Tensor = while_loop(lambda carry: ~carry[1].all(), attempt, start)[2]
    return samples


def _gamma_in_parts(keys: Tensor, shape: Tensor) -> tuple[Tensor, Tensor]:
    """Marsaglia and Tsang's method (2000). A sample is the first part times `exp` of the second."""
    # Differentiating the accepted proposal would leave out how acceptance depends on the shape.
    shape = stop_gradient(shape)
    small = shape < 1
    centre = where(small, shape + 1, shape) - 1 / 3

    def propose(words: Tensor, uniforms: Tensor) -> tuple[Tensor, Tensor]:
        x = normal(words)
        root = 1 + x / sqrt(9 * centre)
        cube = root * root * root
        # Put this way, a shape of NaN or infinity is accepted at once.
        refused = (root <= 0) | (log(uniforms) >= x * x / 2 + centre * (1 - cube + log(cube)))
        return cube, ~refused

    boost = where(small, log(_spare_uniform(keys)) / abs(shape), 0)
    return centre * _first_accepted(keys, propose), boost


def gamma(keys: Tensor, shape: Tensor) -> Tensor:
    """Gamma samples of scale 1."""
    factor, exponent = _gamma_in_parts(keys, shape)
    return apply("GammaSample", shape, factor * exp(exponent), logarithm=False)


def log_gamma(keys: Tensor, shape: Tensor) -> Tensor:
    """The logarithm of `gamma`, which for a small shape would underflow."""
    factor, exponent = _gamma_in_parts(keys, shape)
    return apply("GammaSample", shape, log(factor) + exponent, logarithm=True)


def _log_poisson_mass(k: Tensor, mean: Tensor) -> Tensor:
    """By Stirling's series, as the terms of the plain formula cancel when the mean is large."""
    large = maximum(k, _TABULATED)
    r = 1 / (large * large)
    series = (
        log(math.tau * large) / 2 + (1 / 12 - r * (1 / 360 - r * (1 / 1260 - r / 1680))) / large
    )
    tabulated = apply(
        "Gather", to_tensor(_STIRLING_TABLE), astype(minimum(k, _TABULATED - 1), int64)
    )
    deviance = k * log1p((maximum(k, 1) - mean) / mean) - (k - mean)
    return -deviance - where(k < _TABULATED, tabulated, series)


def _small_count(keys: Tensor, mass_of_zero: Tensor, ratio: Callable[[Tensor], Tensor]) -> Tensor:
    """By inversion. `ratio(k)` is the probability of `k + 1` over that of `k`."""

    def is_unfinished(carry: tuple[Tensor, ...]) -> Tensor:
        k, mass, left = carry
        return (left > mass) & (mass * ratio(k) > _NEGLIGIBLE)

    def step(carry: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        (k, mass, left), going = carry, is_unfinished(carry)
        return k + going, where(going, mass * ratio(k), 0), left - mass

    start = zeros(keys.shape), mass_of_zero + zeros(keys.shape), _spare_uniform(keys)
    counts: Tensor = while_loop(lambda carry: is_unfinished(carry).any(), step, start)[0]
    return counts


def _large_count(
    keys: Tensor,
    hat: tuple[Tensor, Tensor, Tensor, Tensor],
    log_mass: Callable[[Tensor], Tensor],
    largest: TensorLike,
) -> Tensor:
    """Hörmann's transformed rejection (1993). The callers have his constants for the hat."""
    a, b, centre, height = hat

    def propose(words: Tensor, uniforms: Tensor) -> tuple[Tensor, Tensor]:
        u = open_unit(words) - 0.5
        room = 0.5 - abs(u)
        k = floor((2 * a / room + b) * u + centre)
        possible = minimum(maximum(k, 0), largest)
        under = log(uniforms * height / (a / (room * room) + b)) <= log_mass(possible)
        return k, (k == possible) & under

    return _first_accepted(keys, propose)


def poisson(keys: Tensor, mean: Tensor) -> Tensor:
    """Poisson samples."""
    mean = stop_gradient(mean)
    is_small = mean < _LARGE_MEAN
    small, large = where(is_small, mean, 0), maximum(mean, _LARGE_MEAN)
    few = _small_count(keys, exp(-small), lambda k: small / (k + 1))
    b = 0.931 + 2.53 * sqrt(large)
    hat = 0.02483 * b - 0.059, b, large + 0.43, 1.1239 + 1.1328 / (b - 3.4)
    many = _large_count(keys, hat, lambda k: _log_poisson_mass(k, large), math.inf)
    return astype(where(is_small, few, many), int64)


def _many_successes(keys: Tensor, n: Tensor, p: Tensor) -> Tensor:
    def log_mass(k: Tensor) -> Tensor:  # But for a constant.
        return _log_poisson_mass(k, n * p) + _log_poisson_mass(n - k, n * (1 - p))

    spread, at_mode = sqrt(n * p * (1 - p)), log_mass(floor((n + 1) * p))
    b = 1.15 + 2.53 * spread
    hat = 0.0248 * b + 0.01 * p - 0.0873, b, n * p + 0.5, (2.83 + 5.1 / b) * spread
    return _large_count(keys, hat, lambda k: log_mass(k) - at_mode, n)


def binomial(keys: Tensor, n: Tensor, p: Tensor) -> Tensor:
    """Binomial samples. `n` holds whole floats."""
    n, p = stop_gradient((n, p))
    rarer = minimum(p, 1 - p)
    is_small = n * rarer < _LARGE_MEAN
    small = where(is_small, rarer, 0)
    odds = small / (1 - small)
    few = _small_count(keys, exp(n * log1p(-small)), lambda k: odds * (n - k) / (k + 1))
    many = _many_successes(keys, where(is_small, 2 * _LARGE_MEAN, n), where(is_small, 0.5, rarer))
    count = where(is_small, few, many)
    return astype(where(p > 0.5, n - count, count), int64)
