"""Losses whose loops read and write parts of arrays, written with `scan`. See `workloads`."""

# ruff: noqa: D103

import numpy as np


def _normal(*shape):
    return np.random.default_rng(len(shape)).standard_normal(shape)


def neighbours(lib, n=3000):
    def loss(x):
        heights = lib.xp.tanh(x)

        def step(total, i):
            return total + (heights[i] - heights[i - 1]) ** 2, None

        return lib.scan(step, 0.0, lib.xp.arange(1, n))[0]

    return loss, _normal(n)


def lookup(lib, words=4000):
    def loss(table, sentence):
        def step(state, word):
            return lib.xp.tanh(state / 2 + table[word]), None

        return lib.xp.sum(lib.scan(step, table[-1], sentence)[0])

    return loss, _normal(words, 48), np.random.default_rng(0).integers(words, size=250)


def running_product(lib, n=2000):
    def loss(x):
        def step(y, i):
            return lib.updated(y, i, 0.5 + y[i] * y[i - 1]), None

        return lib.xp.sum(lib.scan(step, x / 5, lib.xp.arange(1, n))[0])

    return loss, _normal(n)


def columns(lib, n=120):
    def loss(a):
        def step(a, j):
            return lib.updated(a, (slice(None), j), a[:, j] + a[:, j - 1] ** 2 / 20), None

        return lib.xp.sum(lib.scan(step, a, lib.xp.arange(1, n))[0])

    return loss, _normal(n, n)


def implicit_steps(lib, n=80):
    def loss(u, a):
        def step(u, _):
            return lib.xp.linalg.solve(a, u + lib.xp.sin(u) / 10), None

        return lib.xp.sum(lib.scan(step, u, None, length=120)[0])

    return loss, _normal(n), np.eye(n) + _normal(n, n) / 200


LOOP_WORKLOADS = (neighbours, lookup, running_product, columns, implicit_steps)
