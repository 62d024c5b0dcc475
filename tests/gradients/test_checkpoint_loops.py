"""`checkpoint(f, every=k)`: the same results as the plain loop, from a shorter history."""

import numpy as np
import pytest
from helpers import assert_close, peak_megabytes, run

import unified as un

STEPS = 11
X = np.array([0.3, -0.2, 0.5])
PUSHES = np.cos(np.arange(STEPS * 3.0)).reshape(STEPS, 3)


def plain(x):
    u, total = x * 1, 0.0
    for i in range(STEPS):
        u = np.sin(u) * x[0] + PUSHES[i] * x
        total = total + (i + 1) * u[1]
    return total + u.sum()


def scanned(x):
    def step(u, push):
        u = un.sin(u) * x[0] + push
        return u, u[1]

    u, seconds = un.scan(step, x, PUSHES * x)
    return seconds @ np.arange(1.0, STEPS + 1) + u.sum()


def scanned_backwards(x):
    def step(u, push):
        u = un.sin(u) * x[0] + push
        return u, u[1]

    u, seconds = un.scan(step, x, PUSHES[::-1] * x, reverse=True)
    return seconds[::-1] @ np.arange(1.0, STEPS + 1) + u.sum()


def with_while(x):
    def step(state):
        i, u, total = state
        u = un.sin(u) * x[0] + un.asarray(PUSHES)[i] * x
        return i + 1, u, total + (i + 1) * u[1]

    _, u, total = un.while_loop(lambda state: state[0] < STEPS, step, (0, x, 0.0))
    return total + u.sum()


def in_a_branch(x):
    return un.cond(x[0] > -5, lambda: scanned(x), x.sum)


LOOPS = [scanned, scanned_backwards, with_while, in_a_branch, un.convert(plain)]


def slopes(f, x, h=1e-6):
    return np.array([(f(x + step) - f(x - step)) / (2 * h) for step in h * np.eye(len(x))])


@pytest.mark.slow
@pytest.mark.parametrize("every", [1, 4, STEPS, np.int64(50)])
@pytest.mark.parametrize("f", LOOPS)
def test_value_and_gradient(f, every, mode):
    value, gradient = run(un.value_and_grad(un.checkpoint(f, every=every)), X)
    assert_close(value, plain(X), 1e-12)
    assert_close(gradient, slopes(plain, X))


@pytest.mark.slow
@pytest.mark.parametrize("f", [scanned, with_while, un.convert(plain)])
def test_other_transforms(f, mode):
    f, both = un.checkpoint(f, every=4), np.stack([X, X / 2])
    assert_close(run(f, X), plain(X))
    assert_close(run(un.jacobian(f, mode="forward"), X), slopes(plain, X))
    hessian = slopes(lambda x: slopes(plain, x, 1e-4), X, 1e-4)
    assert_close(run(un.hessian(f), X), hessian, 1e-5, 1e-5)
    assert_close(run(un.grad(lambda x: un.grad(f)(x)[0]), X), hessian[0], 1e-5, 1e-5)
    expected = np.stack([slopes(plain, x) for x in both])
    assert_close(run(un.vmap(un.grad(f)), both), expected)
    assert_close(run(un.grad(lambda xs: un.vmap(f)(xs).sum()), both), expected)


def test_lanes_that_take_different_numbers_of_steps(mode):
    grow = un.checkpoint(lambda x: un.while_loop(lambda u: u < 100, lambda u: 2 * u, x), every=3)
    assert_close(run(un.vmap(un.grad(grow)), np.array([1.0, 20.0, 200.0])), np.array([128, 8, 1]))


@pytest.mark.parametrize("reverse", [False, True])
def test_an_unknown_number_of_steps(reverse, implementation):
    def f(xs):
        return un.scan(lambda u, x: (u * x, u * x), 1.0, xs, reverse=reverse)[1].sum()

    def expected(xs):
        return np.cumprod(xs[::-1] if reverse else xs).sum()

    spec = un.TensorSpec((None,), un.float64)
    gradient = un.function(un.grad(un.checkpoint(f, every=3)), input_signature=[spec])
    for xs in (np.linspace(0.5, 1.5, n) for n in (0, 2, 6, 7)):
        assert_close(gradient(xs), slopes(expected, xs))


def test_writes_prints_and_stopped_gradients_stay_as_they_are(mode, capsys):
    count, weight = un.zeros(()), un.Variable(2.0)

    def step(u, _):
        count[...] += 1
        un.debug_print("step")
        return u * weight + un.stop_gradient(u), None

    def gradients(x):
        with un.Tape() as tape:
            tape.watch(x)
            y = un.checkpoint(lambda: un.scan(step, x, length=5)[0], every=2)()
        return tape.gradient(y, [x, weight])

    by_weight = sum(3.0**i * 2.0 ** (4 - i) for i in range(5))
    assert_close(run(gradients, un.asarray(1.0)), [32.0, by_weight])
    assert count == 5
    assert capsys.readouterr().out.split() == ["step"] * 5


def test_inside_converted_code(mode):
    f = un.convert(lambda x: un.checkpoint(plain, every=4)(x))
    assert_close(run(un.grad(f), X), slopes(plain, X))


def _simulate_by_scan(u):
    return un.scan(lambda u, _: (un.sin(u) * 1.01, None), u, length=403)[0].sum()


def _simulate_by_while(u):
    def step(state):
        return state[0] + 1, un.sin(state[1]) * 1.01

    return un.while_loop(lambda state: state[0] < 403, step, (0, u))[1].sum()


@un.convert
def _simulate_converted(u):
    for _ in range(403):
        u = np.sin(u) * 1.01
    return u.sum()


@pytest.mark.slow
@pytest.mark.parametrize("f", [_simulate_by_scan, _simulate_by_while, _simulate_converted])
def test_the_history_is_bounded(f, mode):
    u, found = np.linspace(0.1, 1, 25_000), []
    gradient = un.function(un.grad(un.checkpoint(f, every=20)))
    # A state has 0.2 MB, so all the steps would take 80.
    assert peak_megabytes(lambda: found.append(gradient(u))) < 25
    slope = np.ones_like(u)
    for _ in range(403):
        u, slope = np.sin(u) * 1.01, slope * np.cos(u) * 1.01
    assert_close(found[0], slope)


@pytest.mark.parametrize("every", [0, -3, 2.0, True, "4", [2], un.asarray(2.5)])
def test_a_bad_interval(every):
    with pytest.raises(un.errors.ArgumentError, match="positive integer"):
        un.checkpoint(scanned, every=every)
