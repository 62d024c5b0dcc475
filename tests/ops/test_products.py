"""Products and convolutions: their memory, their edges, and half precision."""

import tracemalloc

import numpy as np
import pytest
import scipy.signal
from helpers import assert_close, assert_equal, f64, run

import unified as un

INF, NAN = np.inf, np.nan


def within_megabytes(most, f, *arguments):
    run(f, *arguments)  # What is loaded on first use does not count.
    tracemalloc.start()
    try:
        result = run(lambda *xs: f(*xs), *arguments)
        assert tracemalloc.get_traced_memory()[1] < most * 1e6
    finally:
        tracemalloc.stop()
    return result


@pytest.mark.parametrize("direction", ["forward", "reverse"])
def test_a_jacobian_holds_no_matrix_for_each_column(direction, mode):
    rng = np.random.default_rng(0)
    a, x = rng.normal(size=(200, 200)), rng.normal(size=200) / 20
    found = within_megabytes(16, un.jacobian(lambda x: un.tanh(a @ x), mode=direction), x)
    np.testing.assert_allclose(found, a / np.cosh(a @ x)[:, None] ** 2, atol=1e-13)


def test_the_gradient_of_a_jacobian_by_its_matrix(mode):
    a = np.random.default_rng(0).normal(size=(200, 200))
    penalty = un.grad(lambda a: un.sum(un.jacobian(lambda x: un.tanh(a @ x))(np.zeros(200)) ** 2))
    np.testing.assert_allclose(within_megabytes(30, penalty, a), 2 * a, atol=1e-13)


@pytest.mark.parametrize("direction", ["forward", "reverse"])
def test_a_jacobian_keeps_what_is_not_finite_in_its_place(direction, mode):
    a = np.random.default_rng(0).normal(size=(200, 200))
    a[3, 4], a[5, 6] = NAN, -INF
    found = within_megabytes(16, un.jacobian(lambda x: a @ x, mode=direction), np.ones(200))
    assert_equal(found, a)


SHARED = {
    "right": (lambda w, x: x @ w, "bti,bto->io"),
    "left": (lambda w, x: (w @ x.mT).mT, "bti,bto->oi"),
    "transposed": (lambda w, x: un.matmul(x.mT, w, transpose_a=True), "bti,bto->io"),
    "stack of one": (lambda w, x: x @ w[None], "bti,bto->io"),
    "mapped": (lambda w, x: un.vmap(lambda rows: w @ rows.T)(x).mT, "bti,bto->oi"),
    "einsum": (lambda w, x: un.einsum("oi,bti->bto", w, x), "bti,bto->oi"),
}


@pytest.mark.parametrize("name", SHARED)
def test_the_gradient_of_a_shared_weight_is_one_product(name, mode):
    (layer, formula), rng = SHARED[name], np.random.default_rng(0)
    w, (x, g) = rng.normal(size=(128, 128)), rng.normal(size=(2, 300, 2, 128))
    found = within_megabytes(12, un.grad(lambda w, x, g: un.sum(layer(w, x) * g)), w, x, g)
    np.testing.assert_allclose(found, np.einsum(formula, x, g, optimize=True), atol=1e-11)


def test_a_weight_that_each_head_shares_over_a_batch(mode):
    rng = np.random.default_rng(0)
    w, (x, g) = rng.normal(size=(2, 96, 96)), rng.normal(size=(2, 300, 2, 1, 96))
    found = within_megabytes(12, un.grad(lambda w, x, g: un.sum(x @ w * g)), w, x, g)
    np.testing.assert_allclose(found, np.einsum("bhti,bhto->hio", x, g), atol=1e-11)


def test_a_long_convolution_takes_linear_memory(mode):
    a, v = np.random.default_rng(0).normal(size=(2, 2500))
    loss = un.grad(lambda a, v: un.sum(un.convolve(a, v) ** 2) / 2, (0, 1))
    whole = np.convolve(a, v)
    for found, other in zip(within_megabytes(10, loss, a, v), (v, a), strict=True):
        np.testing.assert_allclose(found, np.correlate(whole, other), atol=1e-8)


def test_a_long_filter_takes_linear_memory(mode):
    x, w = np.random.default_rng(0).normal(size=(2, 9000, 1))
    w = w[:2001, :, None]
    loss = un.grad(lambda x, w: un.sum(un.nn.conv1d(x, w, stride=2) ** 2) / 2, (0, 1))
    spread = np.zeros(7000)
    spread[::2] = scipy.signal.correlate(x[:, 0], w[:, 0, 0], "valid")[::2]
    by_x, by_w = within_megabytes(25, loss, x, w)
    np.testing.assert_allclose(by_x[:, 0], np.convolve(spread, w[:, 0, 0]), atol=1e-8)
    np.testing.assert_allclose(by_w[:, 0, 0], np.correlate(x[:, 0], spread), atol=1e-8)


def test_what_is_not_finite_reaches_only_its_own_sums(mode):
    a, v = f64([1, 2, 3, 4, 5]), f64([INF, 1, NAN])
    for kind in ("full", "same"):
        assert_equal(run(un.convolve, a, v, kind), np.convolve(a, v, kind))
    assert_equal(run(un.convolve, a, v[1::-1]), np.convolve(a, v[1::-1]))
    second = un.grad(lambda a, v: un.convolve(un.sqrt(a), v)[1], (0, 1))
    by_a, by_v = run(second, f64([1, 4, 0, NAN]), f64([2, 3, INF]))
    assert_close([by_a, by_v], [[1.5, 0.5, 0, 0], [2, 1, 0]])
    one, v = f64([1]), f64([1, 2, INF])
    slope = run(lambda v: un.jvp(lambda t: un.convolve(un.pad(t, (0, 2)), v), [one], [one]), v)
    assert_equal(slope[1], [1, 2, INF, 0, 0])


def test_half_precision_products_are_summed_in_single_precision(mode):
    a = np.full((3, 4096), 1, np.float16)
    found = run(lambda a: [a @ a.T, un.nn.conv1d(a[..., None], a[0, :, None, None])], a)
    assert [y.dtype for y in found] == [un.float16] * 2
    assert_equal(found, [np.full((3, 3), 4096), np.full((3, 1, 1), 4096)])


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_masking_a_large_array_keeps_every_bit(dtype):
    x = np.resize(np.array([NAN, -INF, -0.0, -3, 1e-7], dtype), (1, 5000))
    mask = np.random.default_rng(0).integers(3, size=(2, 5000), dtype=np.uint8).view(bool)
    assert un.where(mask, x, 0).numpy().tobytes() == np.where(mask, x, 0).tobytes()
