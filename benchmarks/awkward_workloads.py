"""Losses that are meant to hurt: odd shapes, sorts, scatters, tiny matrices, nested transforms.

They use `lib.more`, so only JAX is timed beside us. See `workloads`.
"""

# ruff: noqa: D103

import numpy as np


def _normal(*shape, dtype=np.float64):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype(dtype)


def _positions(high, *shape):
    return np.random.default_rng(high).integers(high, size=shape)


def _definite(*shape):
    a = _normal(*shape)
    return a @ a.mT + np.eye(shape[-1])


def best_scores(lib):
    return lambda x: lib.xp.sum(lib.more.top_k(x, 10)[0] ** 2), _normal(100, 3000, dtype="f4")


def transport(lib):
    def loss(x, y):
        return lib.xp.mean((lib.xp.sort(x) - lib.xp.sort(y)) ** 2)

    return loss, _normal(20, 5000), _normal(20, 5001)[:, 1:]


def running_median(lib):
    def loss(x, windows):
        return lib.xp.sum(lib.xp.median(x[windows], axis=-1) ** 2)

    return loss, _normal(20_008), np.arange(20_000)[:, None] + np.arange(9)


def element_volumes(lib):
    def loss(points, corners):
        edges = points[corners[:, 1:]] - points[corners[:, :1]]
        return lib.xp.sum(lib.xp.linalg.det(edges) ** 2)

    return loss, _normal(3000, 3), _positions(3000, 10_000, 4)


def small_covariances(lib):
    def loss(a, y):
        factor = lib.xp.linalg.cholesky((a + a.mT) / 2)
        z = lib.more.solve_triangular(factor, y, lower=True)
        return lib.xp.sum(z * z) / 2 + lib.xp.sum(lib.xp.log(lib.xp.linalg.diagonal(factor)))

    return loss, _definite(1000, 5, 5), _normal(1000, 5, 1)


def transition_matrices(lib):
    def loss(rates, gaps):
        return lib.xp.sum(lib.expm(rates * gaps[:, None, None])[:, 0, 1] ** 2)

    return loss, _normal(3, 3), np.linspace(0.1, 3, 500)


def principal_stresses(lib):
    return lambda a: lib.xp.sum(lib.xp.linalg.eigvalsh(a + a.mT) ** 3), _normal(2000, 3, 3)


def two_state_ode(lib):
    def slope(y, t, p):
        return lib.xp.stack([(p[0] - p[1] * y[1]) * y[0], (p[3] * y[0] - p[2]) * y[1]])

    def loss(p, times):
        return lib.xp.sum((lib.xp.log(lib.more.odeint(slope, p[4:], times, p)) - 3) ** 2)

    return loss, np.array([0.55, 0.028, 0.8, 0.024, 30, 4]), np.arange(21.0)


def message_passing(lib):
    def loss(h, source, target):
        totals = lib.more.scatter_add(lib.xp.zeros_like(h), target, lib.xp.tanh(h[source]))
        return lib.xp.sum(totals**2)

    return loss, _normal(5000, 16, dtype="f4"), *_positions(5000, 2, 50_000)


def random_effects(lib):
    def loss(effects, groups, counts):
        rate = lib.xp.exp(effects[groups])
        return lib.xp.sum(lib.more.gammaln(counts + rate) - lib.more.gammaln(rate))

    return loss, _normal(300), _positions(300, 30_000), _positions(9, 30_000) * 1.0


def lookup_table(lib):
    def loss(values, x):
        return lib.xp.sum(lib.xp.interp(x, lib.xp.linspace(-5, 5, len(values)), values) ** 2)

    return loss, _normal(500), _normal(100_000)


def survival(lib):
    def loss(x):
        return lib.xp.sum(lib.xp.cumprod(1 - x * x / 100, axis=1) * lib.xp.cumsum(x, axis=0))

    return loss, _normal(500, 400)


def nearest_neighbours(lib):
    def loss(x, y):
        distances = lib.xp.sum((x[:, None] - y) ** 2, axis=-1)
        return lib.xp.sum(lib.xp.min(distances, axis=0)) + lib.xp.sum(lib.xp.min(distances, axis=1))

    return loss, _normal(1000, 3), _normal(900, 3)


def tensor_network(lib):
    def loss(a, b):
        joined = lib.xp.einsum("aibj,jckb->acik", a, b)
        return lib.xp.sum(lib.xp.einsum("acik,kcai->ac", joined, b) ** 2)

    return loss, _normal(16, 16, 16, 16), _normal(1, 16, 16, 16, 16)[0]


def rotations(lib):
    def loss(a, v):
        return lib.xp.sum(lib.xp.cross((a @ a.mT @ v[..., None])[..., 0], v) ** 2)

    return loss, _normal(20_000, 3, 3), _normal(20_000, 3)


def tall_and_thin(lib):
    return lambda x: lib.xp.sum(lib.xp.tanh(x @ (x.T @ x) / 1e5)), _normal(100_000, 4)


def laplacian_of_a_net(lib):
    def loss(weights, points):
        def net(x):
            return lib.xp.tanh(lib.xp.tanh(x @ weights[0]) @ weights[1]) @ weights[2]

        curvature = lib.more.vmap(lib.more.hessian(net))(points)
        return lib.xp.sum(lib.xp.trace(curvature, axis1=1, axis2=2) ** 2)

    return loss, [_normal(2, 32), _normal(32, 32) / 6, _normal(32)], _normal(500, 2)


def many_simulations(lib):
    def loss(rates):
        def simulate(rate):
            return lib.scan(lambda x, _: (x + rate * lib.xp.sin(x), x), 1.0, None, length=200)[1]

        return lib.xp.sum(lib.more.vmap(simulate)(rates / 100) ** 2)

    return loss, _normal(1000)


def hidden_markov(lib):
    def loss(moves, scores):
        def step(belief, score):
            return lib.logsumexp(belief[:, None] + moves, 0) + score, None

        return lib.logsumexp(lib.scan(step, scores[0], scores)[0], 0)

    return loss, _normal(6, 6), _normal(2000, 6)


def periodic_grid(lib):
    def loss(u):
        for _ in range(3):
            around = sum(lib.xp.roll(u, by, axis) for by in (-1, 1) for axis in range(3))
            u = u + (around - 6 * u) * u / 100
        return lib.xp.sum(u * u)

    return loss, _normal(48, 48, 48)


def long_filter(lib):
    return lambda x: lib.xp.sum(lib.xp.convolve(x, x[:300]) ** 2), _normal(20_000)


def many_pieces(lib):
    def loss(x):
        pieces = [x[i : i + 500 : 7] * (i + 1) for i in range(100)]
        return lib.xp.sum(lib.xp.sin(lib.xp.concatenate(pieces)))

    return loss, _normal(600)


def kronecker(lib):
    def loss(a, b):
        return lib.xp.sum(lib.xp.tril(lib.xp.kron(a, b) + lib.xp.kron(b, a)) ** 2)

    return loss, _normal(30, 30), _normal(20, 20)


def fitted_polynomial(lib):
    def loss(x, y):
        return lib.xp.sum(lib.xp.linalg.lstsq(x[:, None] ** lib.xp.arange(1, 7), y)[0] ** 2)

    return loss, _normal(5000) / 2, _normal(1, 5000)[0]


AWKWARD_WORKLOADS = (
    *(best_scores, transport, running_median, element_volumes, small_covariances),
    *(transition_matrices, principal_stresses, two_state_ode, message_passing, random_effects),
    *(lookup_table, survival, nearest_neighbours, tensor_network, rotations, tall_and_thin),
    *(laplacian_of_a_net, many_simulations, hidden_markov, periodic_grid, long_filter),
    *(many_pieces, kronecker, fitted_polynomial),
)
