"""A compiled function replaces large tensors in their own memory, and nobody can tell."""

import functools
import os
import signal
import threading
import tracemalloc

import numpy as np
import pytest

import unified as un
from unified.graph import overwriting

SHAPE = (200, 200)
assert_close = np.testing.assert_allclose


@pytest.fixture(autouse=True)
def _small_tensors_count(monkeypatch):
    monkeypatch.setattr(overwriting, "_LEAST_TOTAL_BYTES", 1)


def native(f):
    return un.function(f, implementation="native")


def arrays(count):
    return np.random.default_rng(0).normal(size=(count, *SHAPE))


def address(x):
    return x.numpy().ctypes.data


def adam(xp, w, m, v, x):
    g = x.T @ xp.tanh(x @ w)
    m[...] = 0.9 * m + 0.1 * g
    v[...] = 0.99 * v * v + 0.01 * g * g
    w -= 0.01 * m / (xp.sqrt(v) + 1e-8)
    return g.sum()


def rotate(xp, a, b, c, x):
    old = a.copy()
    a[...], b[...], c[...] = b + c, 2 * old, b.copy()
    return old


def reverse(xp, a, b, c, x):
    a[::-1] = a * 2 + b
    b[...] = b.T + c
    c += c[0]
    return c[1].copy()


def long_formulas(xp, a, b, c, x):
    old = a.copy()
    for _ in range(30):
        a[...] = xp.sin(a) + xp.cos(b)
    b[...] = old + c * x
    c[...] = 0
    return x.sum()


def with_sums(xp, a, b, c, x):
    a += x
    b[...] = b / xp.abs(a).sum() + a
    c[...] = b
    return x.sum()


@pytest.mark.parametrize("step", [adam, rotate, reverse, long_formulas, with_sums])
def test_updates_are_those_of_numpy(step):
    *expected, x = arrays(4)
    tensors, compiled = [*map(un.asarray, expected)], native(lambda *xs: step(un, *xs))
    for _ in range(4):
        assert_close(compiled(*tensors, x / 20), step(np, *expected, x / 20), atol=1e-9)
        assert_close(tensors, expected, atol=1e-9)


def test_no_tensor_is_held_twice():
    variables = [*map(un.Variable, arrays(20))]

    @native
    def step(rate):
        for w in variables:
            w.assign_sub(rate * un.grad(lambda w: un.sum(w**2))(w))

    step(0.25)
    places = [*map(address, variables)]
    tracemalloc.start()
    for _ in range(3):
        step(0.25)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * arrays(1).nbytes
    assert [*map(address, variables)] == places
    assert_close(variables, arrays(20) / 16)


HOLDERS = {
    "copy": lambda w: w.copy(),
    "array": lambda w: w.numpy(),
    "handle": lambda w: un.Tensor(w.handle),
    "part of an array": lambda w: w.numpy()[:],
    "reshaped copy": lambda w: w.reshape(-1).copy(),
}


@pytest.mark.parametrize("name", HOLDERS)
def test_an_old_value_stays_as_it_was(name):
    w = un.asarray(arrays(1)[0])
    double = doubling(w, un.zeros(()))
    double(np.int64(0))
    held = HOLDERS[name](w)
    double(np.int64(0))
    assert_close(np.reshape(np.asarray(held), SHAPE), 2 * arrays(1)[0])
    assert_close(w, 4 * arrays(1)[0])


def doubling(w, count):
    @native
    def step(position):
        w[...] *= 2
        count[...] += un.ones(3)[position]

    return step


def test_tensors_that_share_a_value_part():
    a = un.ones(SHAPE)
    b, count = a.copy(), un.zeros(())
    doubling(a, count)(np.int64(0))
    assert_close([a, b], [np.full(SHAPE, 2), np.ones(SHAPE)])


def test_a_call_that_fails_changes_nothing():
    w, count = un.ones(SHAPE), un.zeros(())
    step = doubling(w, count)
    step(np.int64(0))
    with pytest.raises(IndexError):
        step(np.int64(3))
    assert_close(w, 2)
    assert count == 1


@pytest.mark.skipif(os.name == "nt", reason="there, this signal ends the process")
def test_ctrl_c_waits_until_every_tensor_is_written(monkeypatch, request):
    # A job in the background starts with this signal ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    w, count = un.ones(SHAPE), un.zeros(())
    step, seize = doubling(w, count), overwriting.seize

    def interrupted(*arguments):
        os.kill(os.getpid(), signal.SIGINT)
        return seize(*arguments)

    step(np.int64(0))
    monkeypatch.setattr(overwriting, "seize", interrupted)
    with pytest.raises(KeyboardInterrupt):
        step(np.int64(0))
    assert_close(w, 4)
    assert count == 2


def test_another_thread_never_sees_half_an_update():
    w, done, seen = un.ones((1000, 1000)), threading.Event(), []
    step = functools.partial(doubling(w, un.zeros(())), np.int64(0))

    def watch():
        while not done.wait(1e-3):
            seen.append(np.ptp(w.numpy()))

    step()
    thread = threading.Thread(target=watch)
    thread.start()
    for _ in range(100):
        step()
    done.set()
    thread.join()
    assert set(seen) == {0}
    assert_close(w, 2.0**101)


def test_a_step_that_may_fail_still_writes_in_place_and_only_on_success():
    w = un.zeros(SHAPE)

    @native
    def step(a):
        w[...] = w + un.linalg.inv(a).sum()

    step(np.eye(2))
    before = address(w)
    step(np.eye(2))
    with pytest.raises(un.errors.LinAlgError):
        step(np.zeros((2, 2)))
    assert address(w) == before
    assert_close(w, 4)
    with un.errstate(failure="nan"):
        step(np.zeros((2, 2)))
    assert np.isnan(w).all()
