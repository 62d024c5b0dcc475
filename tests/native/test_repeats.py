"""Long programs, whose kernels repeat."""

import gc
import warnings

import numpy as np
import pytest

import unified as un
from unified.native.plan import plan

DATA = np.random.default_rng(0).uniform(0.5, 1.5, (121, 6))


def chain(xp, x, data):
    for _ in range(120):
        x = xp.sin(x) * x + 0.5
    return x


def indexed_steps(xp, x, data):
    total = 0.0
    for t in range(120):
        x = xp.tanh(x * 0.9 + data[t])
        total = total + xp.sum((x - data[t + 1]) ** 2)
    return total


def numbers_that_vary(xp, x, data):
    for t in range(120):
        x = xp.cos(x * float(DATA[t, 0])) + 0.25 * float(DATA[t, 1] - 1)
    return x


def powers_that_vary(xp, x, data):
    return xp.stack([(x + data[t]) ** (5.0 + t // 40) for t in range(120)])


def reductions_with_temporaries(xp, x, data):
    wide = data[:, :, None] * data[:, None, :]
    return xp.stack([xp.sum(xp.exp(wide[t : t + 60] * x), axis=(0, 2)) for t in range(40)])


def many_results(xp, x, data):
    return [data[t, t % 3 :] - 0.1 * x[t % 3 :] for t in range(120)] * 3


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "program",
    [
        chain,
        indexed_steps,
        numbers_that_vary,
        powers_that_vary,
        reductions_with_temporaries,
        many_results,
    ],
)
def test_kernels_share_their_code_and_keep_their_data(program, dtype):
    arguments = np.linspace(0.1, 0.8, 6, dtype=dtype), DATA.astype(dtype)
    with warnings.catch_warnings(action="ignore", category=un.errors.UnrollWarning):
        traced = un.function(lambda *args: program(un, *args), implementation="native").trace(
            *arguments
        )
    found, expected = (
        np.concatenate([np.ravel(x) for x in un.tree.leaves(result)])
        for result in (traced(*arguments), program(np, *arguments))
    )
    np.testing.assert_allclose(found, expected, rtol=500 * np.finfo(dtype).eps)
    assert " again, over " in str(plan(traced.graph))


def test_the_kernels_of_a_longer_chain_are_no_more():
    def definitions(steps):
        def loss(x):
            for _ in range(steps):
                x = un.sin(x) * x + 0.5
            return un.sum(x)

        gradient = un.function(un.grad(loss), implementation="native")
        source = gradient.trace(np.ones(8)).source()
        return source.count("define "), source.count("call double @sin(")

    assert definitions(300) <= (10, 1)


@pytest.mark.parametrize("switch", [gc.enable, gc.disable])
def test_compiling_leaves_the_collector_as_it_was(switch):
    switch()
    try:
        un.function(un.exp, implementation="native")(1.0)
        assert gc.isenabled() is (switch is gc.enable)
    finally:
        gc.enable()
