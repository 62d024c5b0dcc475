"""The losses to time. Each function gives `(loss, *arguments)`; the first is differentiated."""

# ruff: noqa: D103

from functools import partial

import numpy as np
from awkward_workloads import AWKWARD_WORKLOADS
from complex_workloads import COMPLEX_LOOP_WORKLOADS, COMPLEX_WORKLOADS
from likelihood_workloads import LIKELIHOOD_WORKLOADS
from loop_workloads import LOOP_WORKLOADS


def _normal(*shapes, dtype=np.float64):
    rng = np.random.default_rng(1)
    return [rng.standard_normal(shape).astype(dtype) for shape in shapes]


def _weights(*shapes):
    return [w / np.float32(w.size / w.shape[-1]) ** 0.5 for w in _normal(*shapes, dtype=np.float32)]


def _uniform(shape, dtype=np.float64):
    return np.random.default_rng(2).random(shape).astype(dtype)


def _labels(count, classes):
    return np.random.default_rng(3).integers(classes, size=count)


def rosenbrock(lib, size):
    return lambda x: lib.xp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2), _uniform(
        size
    )


def lotka_volterra(lib):
    def loss(rates, start):
        def growth(u):
            meetings = u[0] * u[1]
            return lib.xp.stack(
                [rates[0] * u[0] - rates[1] * meetings, rates[2] * meetings - rates[3] * u[1]]
            )

        def runge_kutta(u, _, h=0.01):
            slopes = [growth(u)]
            for fraction in (0.5, 0.5, 1.0):
                slopes.append(growth(u + fraction * h * slopes[-1]))
            u = u + h / 6 * (slopes[0] + 2 * slopes[1] + 2 * slopes[2] + slopes[3])
            return u, u

        return lib.xp.sum((lib.scan(runge_kutta, start, None, length=1000)[1] - 1) ** 2)

    return lib.scan and (loss, np.array([1.5, 1.0, 1.0, 3.0]), np.ones(2))


def logistic(lib):
    def loss(w, x, y):
        odds = x @ w
        misfit = lib.xp.logaddexp(odds, lib.xp.zeros_like(odds)) - y * odds
        return lib.xp.sum(misfit) + 0.5 * lib.xp.sum(w * w)

    w, x = _normal(25, (1000, 25))
    return loss, w / 5, x, _labels(1000, 2) * 1.0


def mixture(lib):
    def loss(parameters, points):
        shares, centres, log_widths = parameters
        distances = (points[:, None, :] - centres) * lib.xp.exp(-log_widths)
        scores = shares - lib.xp.sum(0.5 * distances * distances + log_widths, axis=-1)
        return len(points) * lib.logsumexp(shares, 0) - lib.xp.sum(lib.logsumexp(scores, 1))

    shares, centres, log_widths, points = _normal(25, (25, 10), (25, 10), (2000, 10))
    return loss, [shares, centres, log_widths / 5], points


def mlp(lib, batch, inputs, hidden):
    def loss(layers, x, targets):
        logits = lib.relu(x @ layers[0] + layers[1]) @ layers[2] + layers[3]
        return -lib.xp.sum(targets * lib.log_softmax(logits)) / batch

    layers = _weights((inputs, hidden), (hidden,), (hidden, 10), (10,))
    targets = np.eye(10, dtype=np.float32)[_labels(batch, 10)]
    return loss, layers, _uniform((batch, inputs), np.float32), targets


def attention(lib):
    def loss(weights, x):
        queries, keys, values = (x @ w for w in weights[:3])
        x = x + lib.softmax(queries @ keys.mT / 8) @ values
        x = x - lib.xp.mean(x, axis=-1, keepdims=True)
        x = x / lib.xp.sqrt(lib.xp.mean(x * x, axis=-1, keepdims=True) + 1e-5)
        return lib.xp.mean((lib.xp.tanh(x @ weights[3]) @ weights[4]) ** 2)

    weights = _weights(*[(64, 64)] * 3, (64, 256), (256, 64))
    return loss, weights, *_normal((8, 128, 64), dtype=np.float32)


def convnet(lib):
    def loss(filters, images):
        features = lib.relu(lib.convolve(lib.relu(lib.convolve(images, filters[0])), filters[1]))
        return lib.xp.mean(features * features)

    return loss, _weights((3, 3, 1, 16), (3, 3, 16, 32)), _uniform((32, 28, 28, 1), np.float32)


def stencil(lib):
    def loss(u, source):
        for _ in range(3):
            middle = u[1:-1, 1:-1]
            u = middle + 0.1 * (
                u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * middle
            )
            u = u - 0.01 * u**3
        return lib.xp.sum((u - source) ** 2)

    return loss, *_normal((403, 517), (397, 511))


def pairwise(lib):
    def loss(positions, apart):
        gaps = positions[:, None, :] - positions[None, :, :]
        inverse = (lib.xp.sum(gaps * gaps, axis=-1) + apart) ** -3
        return lib.xp.sum(inverse * inverse - inverse)

    return loss, 8 * _uniform((501, 3)), 0.5 + np.eye(501)


def embedding(lib):
    def loss(tables, users, items, ratings):
        guesses = lib.xp.sum(tables[0][users] * tables[1][items], axis=-1)
        return lib.xp.mean((guesses - ratings) ** 2)

    *tables, ratings = _normal((3001, 24), (1009, 24), 20_000, dtype=np.float32)
    return loss, tables, _labels(20_000, 3001), _labels(20_000, 1009)[::-1].copy(), ratings


def springs(lib):
    def loss(points, heads, tails):
        gaps = points[heads] - points[tails]
        return lib.xp.sum((lib.xp.sqrt(lib.xp.sum(gaps * gaps, axis=-1)) - 1) ** 2)

    heads = _labels(50_000, 10_007)
    return loss, *_normal((10_007, 3)), heads, (heads + 1 + np.arange(50_000) % 50) % 10_007


def recurrent(lib):
    def loss(weights, inputs, start):
        def step(state, x):
            state = lib.xp.tanh(state @ weights[0] + x @ weights[1])
            return state, lib.xp.sum(state * state)

        return lib.xp.sum(lib.scan(step, start, inputs)[1])

    inputs, start = _normal((200, 16, 11), (16, 48), dtype=np.float32)
    return lib.scan and (loss, [w / 2 for w in _weights((48, 48), (11, 48))], inputs, start)


def kalman(lib):
    def loss(model, observed, start, spread):
        moves, sees = model

        def step(belief, y):
            mean, covariance = moves @ belief[0], moves @ belief[1] @ moves.T + spread
            surprise, variance = y - sees @ mean, sees @ covariance @ sees + 1
            gain = covariance @ sees / variance
            belief = mean + gain * surprise, covariance - variance * gain[:, None] * gain
            return belief, lib.xp.log(variance) + surprise**2 / variance

        return lib.xp.sum(lib.scan(step, (start, spread), observed)[1])

    moves, sees, observed = _normal((4, 4), 4, 500)
    return lib.scan and (loss, [moves / 4, sees], observed, np.zeros(4), np.eye(4))


def waves(lib):
    def loss(modes, times, signal):
        sizes, rates, phases = modes
        terms = sizes * lib.xp.sin(times[:, None] * rates + phases)
        return lib.xp.mean((lib.xp.sum(terms, axis=-1) - signal) ** 2)

    *modes, signal = _normal(7, 7, 7, 30_011)
    return loss, modes, 10 * _uniform(30_011), signal


def odd_layers(lib):
    def loss(layers, x):
        for w in layers:
            x = lib.xp.tanh(x @ w)
        return lib.xp.sum(x * x)

    *layers, x = _normal((301, 203), (203, 97), (97, 3), (257, 301))
    return loss, [w / 15 for w in layers], x


def big_product(lib):
    def loss(factors, target):
        return lib.xp.mean((factors[0] @ factors[1] - target) ** 2)

    return loss, _weights((1000, 1000), (1000, 1000)), _uniform((1000, 1000), np.float32)


def gaussian_process(lib):
    def loss(scales, x, y, identity):
        gaps = (x[:, None, :] - x[None, :, :]) * scales
        covariance = lib.xp.exp(-lib.xp.sum(gaps * gaps, axis=-1)) + 0.1 * identity
        factor = lib.xp.linalg.cholesky(covariance)
        fit = lib.xp.sum(y * lib.xp.linalg.solve(covariance, y))
        return fit + 2 * lib.xp.sum(lib.xp.log(lib.xp.diagonal(factor)))

    return loss, np.full(4, 0.7), *_normal((200, 4), (200, 1)), np.eye(200)


def transposed(lib):
    return lambda x: lib.xp.sum(lib.xp.sin(x) * x.T), *_normal((1024, 1024), dtype=np.float32)


def random_walks(lib):
    return lambda steps: lib.xp.sum(lib.xp.cumsum(steps, 1) ** 2), *_normal((300, 2000))


def spectrum(lib):
    def loss(signals, wanted):
        return lib.xp.sum((lib.xp.abs(lib.xp.fft.rfft(signals)) - wanted) ** 2)

    return loss, *_normal((64, 1024), 513)


def eigenvalues(lib):
    return lambda a: lib.xp.sum(lib.xp.linalg.eigvalsh(a + a.T) ** 3), *_normal((100, 100))


def _if_it_has_loops(make, lib):
    return lib.scan and make(lib)


def _named(makers, prefix="", *, target=1, needs_loops=False):
    return {
        prefix + make.__name__.replace("_", "-"): (
            partial(_if_it_has_loops, make) if needs_loops else make,
            target,
        )
        for make in makers
    }


#: By table: each workload, and the speed-up over the fastest peer that it is meant to reach.
TABLES = {
    "arrays": {
        "rosenbrock-10": (partial(rosenbrock, size=10), 2),
        "rosenbrock-1m": (partial(rosenbrock, size=1_000_000), 2),
        "lotka-volterra": (lotka_volterra, 3),
        "logistic": (logistic, 1.5),
        "mixture": (mixture, 3),
        "mlp-small": (partial(mlp, batch=32, inputs=64, hidden=32), 2),
        "mlp-large": (partial(mlp, batch=128, inputs=784, hidden=256), 1),
        "attention": (attention, 1.5),
        "convnet": (convnet, 1),
        **_named([stencil, pairwise, embedding, springs, recurrent, kalman, waves, odd_layers]),
        **_named([big_product, gaussian_process, transposed, random_walks, spectrum, eigenvalues]),
    },
    "loops": _named(LOOP_WORKLOADS, "loop-", target=1.2, needs_loops=True),
    "complex": _named(COMPLEX_WORKLOADS, "complex-")
    | _named(COMPLEX_LOOP_WORKLOADS, "complex-", needs_loops=True),
    "awkward": _named(AWKWARD_WORKLOADS, needs_loops=True),
    "likelihoods": _named(LIKELIHOOD_WORKLOADS, "likelihood-", needs_loops=True),
}
WORKLOADS = {name: entry for table in TABLES.values() for name, entry in table.items()}
