"""Plain NumPy programs with loops over elements, which Numba can compile as they are.

Each is differentiated by its first argument. `PROGRAMS` gives the arguments of each.
"""

# ruff: noqa: D103

import math

import numpy as np


def smoothing(p, series):
    """Holt-Winters smoothing with a season of twelve."""
    level, trend, season, misfit = series[0], 0.0, np.zeros(12), 0.0
    for t in range(1, len(series)):
        error = series[t] - level - trend - season[t % 12]
        level += trend + p[0] * error
        trend += p[1] * error
        season[t % 12] += p[2] * error
        misfit += math.log(1 + error * error)
    return misfit


def relaxation(conductance):
    n = len(conductance)
    potential = np.zeros((n, n))
    potential[0] = 1.0
    for _ in range(20):
        for i in range(1, n - 1):
            for j in range(1, n - 1):
                vertical = potential[i - 1, j] + potential[i + 1, j]
                across = potential[i, j - 1] + potential[i, j + 1]
                potential[i, j] = (vertical + conductance[i, j] * across) / (
                    2 + 2 * conductance[i, j]
                )
    return np.sum(potential)


def elimination(a):
    """LU without pivots, in three loops."""
    lu, n = a.copy(), len(a)
    for k in range(n):
        for i in range(k + 1, n):
            lu[i, k] /= lu[k, k]
            for j in range(k + 1, n):
                lu[i, j] -= lu[i, k] * lu[k, j]
    return np.sum(lu**2)


def back_substitution(upper, b):
    x = np.zeros(len(b))
    for i in range(len(b) - 1, -1, -1):
        x[i] = (b[i] - upper[i, i + 1 :] @ x[i + 1 :]) / upper[i, i]
    return x @ x


def gravity(x):
    energy = 0.0
    for i in range(len(x)):
        for j in range(i):
            dx, dy, dz = x[i, 0] - x[j, 0], x[i, 1] - x[j, 1], x[i, 2] - x[j, 2]
            energy -= 1 / math.sqrt(dx * dx + dy * dy + dz * dz + 0.01)
    return energy


def alignment(scores, one, other):
    """The best local alignment of two sequences."""
    table, best = np.zeros((len(one) + 1, len(other) + 1)), 0.0
    for i in range(len(one)):
        for j in range(len(other)):
            matched = table[i, j] + scores[one[i], other[j]]
            gap = max(table[i, j + 1], table[i + 1, j]) - 0.7
            table[i + 1, j + 1] = max(0.0, matched, gap)
            best = max(best, table[i + 1, j + 1])
    return best


def epidemic(rates, days):
    healthy, ill, worst = 0.99, 0.01, 0.0
    for _ in range(days[0]):
        contact = rates[0] if ill < 0.02 else rates[0] * math.exp(-rates[2] * ill)
        caught = contact * healthy * ill
        healthy += 0.003 * (1 - healthy - ill) - caught
        ill += caught - rates[1] * ill
        worst += ill * ill
    return worst


def implied_rates(coupons, prices):
    """Newton's method for the yield of each bond."""
    total = 0.0
    for k in range(len(prices)):
        rate, step = 0.05, 1.0
        while abs(step) > 1e-12:
            discount = math.exp(-10 * rate)
            step = ((1 + coupons[k]) * discount - prices[k]) / (-10 * (1 + coupons[k]) * discount)
            rate -= step
        total += rate * rate
    return total


def histogram(samples):
    counts = np.zeros(1001)
    for x in samples:
        cell = int(1000 * x)
        share = 1000 * x - cell
        counts[cell] += 1 - share
        counts[cell + 1] += share
    return np.sum(counts * np.log(1 + counts))


def ranking(weights, sources, offsets):
    """PageRank on a graph that is stored by rows."""
    rank = np.ones(len(offsets) - 1)
    for _ in range(8):
        following = np.empty_like(rank)
        for node in range(len(rank)):
            inflow = 0.0
            for edge in range(offsets[node], offsets[node + 1]):
                inflow += weights[edge] * rank[sources[edge]]
            following[node] = 0.15 + 0.85 * inflow
        rank = following
    return np.sum(rank**2)


def projectile(launch):
    """Vectors of two elements, stepped until they land."""
    total = 0.0
    for shot in range(len(launch)):
        place, velocity = np.array([0.0, 0.1]), launch[shot].copy()
        while place[1] > 0:
            speed = math.sqrt(np.sum(velocity * velocity))
            velocity += 0.005 * (np.array([0.0, -9.8]) - 0.1 * speed * velocity)
            place += 0.005 * velocity
        total += place[0]
    return total


_rng = np.random.default_rng(0)
_offsets = np.cumsum(_rng.integers(1, 15, 15_001)) - 1
_offsets[0] = 0

#: Each program, and its arguments.
PROGRAMS = {
    program.__name__.replace("_", "-"): (program, arguments)
    for program, *arguments in [
        (smoothing, np.array([0.3, 0.01, 0.1]), _rng.normal(size=100_000)),
        (relaxation, 0.5 + _rng.random((120, 120))),
        (elimination, _rng.random((150, 150)) + 150 * np.eye(150)),
        (back_substitution, _rng.random((700, 700)) + 700 * np.eye(700), _rng.random(700)),
        (gravity, _rng.normal(size=(1000, 3))),
        (alignment, _rng.normal(size=(20, 20)) - 0.5, *_rng.integers(20, size=(2, 600))),
        (epidemic, np.array([0.3, 0.1, 8.0]), np.array([100_000])),
        (implied_rates, _rng.random(20_000) / 2, 0.7 + _rng.random(20_000) / 5),
        (histogram, _rng.random(300_000)),
        (
            ranking,
            _rng.random(_offsets[-1]) / 4,
            _rng.integers(15_000, size=_offsets[-1]),
            _offsets,
        ),
        (projectile, 5 + 5 * _rng.random((200, 2))),
    ]
}
