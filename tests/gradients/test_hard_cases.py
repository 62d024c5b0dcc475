"""Derivatives at the edges, with known answers. Each runs in every mode, and in both directions."""

import concurrent.futures
import gc
import math
import tracemalloc
import weakref

import numpy as np
import pytest
from helpers import assert_close, assert_equal, f64, run

import unified as un

Y = f64([3, math.nan])
ROWS, OK = f64([[1, 2], [math.nan, 5]]), np.array([True, False])


def missing_data(x):
    return un.sum(un.where(un.isnan(Y), 0, (x - Y) ** 2))


def powers(x):
    return un.sum(x ** f64([0, 1, 2]))


def last_write(x):
    z = un.zeros(2)
    z[[0, 0]] = x
    return un.sum(z)


def reused_buffer(x):
    buffer, total = np.zeros(2), 0
    for k in (1, 2, 3):
        buffer[:] = k
        total += un.mean(x * buffer)
    return total


def multiply_in_place(x):
    def step(y):
        y *= x
        return y

    return un.while_loop(lambda y: y < 20, step, x)


def eigenvector_product(x):
    v = un.linalg.eigh(un.array([[1, 0, x], [0, 1, 0], [x, 0, 3]]))[1][:, 2]
    return v[0] * v[2]


def impossible_terms(x):
    return un.logaddexp(un.special.logsumexp(x[:2] - math.inf), x[2])


def cross_entropy(logits):
    return un.nn.softmax_cross_entropy(logits, f64([1, 0, 0]))


CASES = {
    "norm at zero": (un.linalg.vector_norm, [0, 0], [0, 0]),
    "tiny norm": (un.linalg.vector_norm, [3e-200, 4e-200], [0.6, 0.8]),
    "impossible terms": (impossible_terms, [1, 2, 3], [0, 0, 1]),
    "impossible class": (cross_entropy, [0, 0, -math.inf], [-0.5, 0.5, 0]),
    "repeated eigenvalue": (eigenvector_product, 0, 0.5),
    "std of a constant": (un.std, [2, 2, 2], [0, 0, 0]),
    "std of tenths": (un.std, [0.1, 0.1, 0.1], [0, 0, 0]),
    "singular det": (un.linalg.det, [[1, 3], [2, 6]], [[6, -2], [-3, 1]]),
    "saturated expit": (un.special.expit, 45, math.exp(-45)),
    "entropy": (lambda x: un.sum(un.where(x > 0, x * un.log(x), 0)), [-2, 1], [0, 1]),
    "missing data": (missing_data, 1, -4),
    "missing data, twice": (un.grad(missing_data), 1, 2),
    "indexing": (lambda x: un.log(x)[1], [0, 4], [0, 0.25]),
    "gathering": (lambda x: un.sum(un.log(x)[[1, 1]]), [0, 4], [0, 0.5]),
    "missing rows": (lambda x: un.sum(un.where(OK, ROWS @ x, 0)), [1, 1], [1, 2]),
    "clipped root": (lambda x: un.sum(un.sqrt(un.where(x > 0, x, 0))), [-1, 4], [0, 0.25]),
    "root squared": (lambda x: un.sqrt(x) ** 2, 0, math.nan),
    "exp of log": (lambda x: un.exp(un.log(x))[0], [0, 1], [math.nan, 0]),
    "log": (un.log, [0, 4], [[math.inf, 0], [0, 0.25]]),
    "powers": (powers, 0, 1),
    "powers, twice": (un.grad(powers), 0, 2),
    "softplus": (lambda x: un.maximum(x, 0) + un.log1p(un.exp(-abs(x))), 0, 0.5),
    "prod": (un.prod, [2, 0, 5], [0, 10, 0]),
    "max of nan": (un.max, [1, math.nan], [math.nan, math.nan]),
    "last write": (last_write, [5, 7], [0, 1]),
    "reused buffer": (reused_buffer, 1, 6),
    "while": (lambda x: un.while_loop(lambda y: y < 20, lambda y: y * x, x), 3, 27),
    "while, in place": (multiply_in_place, 3, 27),
}


@pytest.mark.parametrize("way", ["forward", "reverse"])
@pytest.mark.parametrize("name", CASES)
@pytest.mark.slow
def test_known_derivatives(mode, name, way):
    f, x, expected = CASES[name]
    for slope in (un.function(un.jacobian(f, mode=way)), un.jacobian(un.function(f), mode=way)):
        assert_close(slope(f64(x)), expected, rtol=1e-12)


def test_known_values(mode):
    assert_close(run(un.linalg.vector_norm, f64([3e-200, 4e-200])), 5e-200, rtol=1e-15)
    assert_close(run(cross_entropy, f64([0, 0, -math.inf])), math.log(2), rtol=1e-15)


def test_one_tensor_passed_twice_has_separate_gradients(mode):
    x = un.asarray(3.0)
    assert_equal(run(un.grad(lambda a, b: a * b * b, (0, 1)), x, x), (9, 18))


def test_leaving_the_library_or_the_thread_is_refused(mode):
    with pytest.raises(un.errors.DroppedGradientError):
        run(un.grad(lambda x: x + math.sin(x)), 3.0)
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        threaded = un.grad(lambda x: x + pool.submit(lambda: x * x).result())
        with pytest.raises((un.errors.DroppedGradientError, un.errors.LeakError)):
            run(threaded, 3.0)


@pytest.mark.slow
def test_a_long_chain_needs_no_recursion_and_no_cycle_collector():
    def chain(x):
        for i in range(50_000):
            x = un.sin(x) + 0.5
            if i == 25_000:
                kept.append(weakref.ref(x.handle))
        return x

    kept, value, slope = [], 0.1, 1.0
    for _ in range(50_000):
        value, slope = math.sin(value) + 0.5, slope * math.cos(value)
    gc.collect()
    gc.disable()
    try:
        assert_close(un.value_and_grad(chain)(0.1), (value, slope), atol=1e-300)
        assert kept[0]() is None
        pullback = un.vjp(chain, 0.1)[1]
        assert kept[1]() is not None
        del pullback
        assert kept[1]() is None
    finally:
        gc.enable()


def test_the_tape_keeps_only_what_rules_read():
    start = un.Variable(np.ones(1_000_000))
    tracemalloc.start()
    with un.Tape() as tape:
        x = start
        for _ in range(200):
            x = (x + 1) * 0.5
    gradient = tape.gradient(x, start)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6
    assert gradient[0].item() == 0.5**200


@pytest.mark.parametrize("x", [1.0, np.float64(1), un.sum(un.ones(1))])
def test_a_scalar_argument_is_rebound_and_not_changed(mode, x):
    def growth(x):
        y = x
        y *= 1.5
        return y - x

    assert_equal(run(un.value_and_grad(growth), x), (0.5, 0.5))


def test_a_matrix_that_a_stack_shares_gets_one_gradient():
    rng = np.random.default_rng(0)
    stack, shared = rng.normal(size=(30, 40, 1, 50)), rng.normal(size=(50, 50))
    gradient = un.grad(lambda a, b: un.sum(un.sin(a @ b)[1:]), (0, 1))
    outer = np.cos(stack @ shared)
    outer[0] = 0
    expected = outer @ shared.T, np.einsum("ijkl,ijkm->lm", stack, outer)
    assert_close(gradient(stack, shared), expected, atol=1e-10)
    graph = un.function(gradient).trace(stack, shared).graph
    assert max(y.spec.size for node in graph.nodes for y in node.outputs) == stack.size
