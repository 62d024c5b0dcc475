"""The functions for neural networks, beyond what their records test."""

import mpmath as mp
import numpy as np
import pytest
import scipy.signal
from helpers import assert_close, assert_equal, f32, f64, run
from higher_derivatives import derivatives, exact

import unified as un
from records.nn import conv2d
from unified import nn

INF, NAN = np.inf, np.nan


def approximate_gelu(x):
    return x * (1 + mp.tanh(mp.sqrt(2 / mp.pi) * (x + mp.mpf("0.044715") * x**3))) / 2


ACTIVATIONS = {
    "softplus": (nn.softplus, lambda x: mp.log1p(mp.exp(x)), (-100, -1, 0, 100)),
    "silu": (nn.silu, lambda x: x / (1 + mp.exp(-x)), (-100, -0.5, 1e-9, 100)),
    "gelu": (nn.gelu, lambda x: x * mp.ncdf(x), (-20, -2, 1e-9, 10)),
    "approximate": (lambda x: nn.gelu(x, approximate=True), approximate_gelu, (-10, 1e-9, 10)),
    "elu": (nn.elu, mp.expm1, (-100, -1e-9)),
    "softsign": (nn.softsign, lambda x: x / (1 + abs(x)), (-1e12, -1, 1e-9, 1, 1e12)),
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations_are_accurate_in_the_tails(name, mode):
    f, definition, points = ACTIVATIONS[name]
    assert_close(run(derivatives(f, 2), f64(points)), exact(definition, points, 2), rtol=2e-13)


def test_kinks_and_extremes(mode):
    x = f64([-INF, 0, 1000, INF, NAN])
    assert_equal(run(derivatives(nn.elu, 1), x), [[-1, 0, 1000, INF, NAN], [0, 1, 1, 1, NAN]])
    assert_equal(run(derivatives(nn.leaky_relu, 1), x), [x, [0.01, 0.01, 1, 1, NAN]])
    assert_close(
        run(derivatives(nn.softplus, 1), x), [[0, np.log(2), 1000, INF, NAN], [0, 0.5, 1, 1, NAN]]
    )
    assert_equal(run(nn.softsign, f64([-INF, INF])), [-1, 1])
    by_slope = un.grad(lambda slope: un.sum(nn.leaky_relu(f64([-2, 3]), slope)))
    assert_equal(run(by_slope, 0.1), -2)


def test_cross_entropy_with_an_impossible_class(mode):
    both = un.value_and_grad(nn.softmax_cross_entropy, (0, 1))
    value, (by_logits, by_targets) = run(both, f64([0, 0, -INF]), f64([1, 0, 0]))
    assert_close([value, by_logits], [np.log(2), [-0.5, 0.5, 0]])
    assert_close(by_targets, [np.log(2), np.log(2), INF])
    assert run(nn.softmax_cross_entropy, f32([1, 2]), np.array([0, 1])).dtype == un.float32


def test_a_row_that_is_not_selected_adds_nothing(mode):
    x = f64([[1, 2], [NAN, 0]])
    for f in (nn.softmax, nn.log_softmax, nn.layer_norm, lambda x: un.special.logsumexp(x, 1)):
        assert_equal(run(un.grad(lambda x, f=f: un.sum(f(x)[0])), x)[1], [0, 0])


def test_conv2d_is_a_correlation(mode):
    rng = np.random.default_rng(0)
    image, kernel = rng.normal(size=(5, 6)), rng.normal(size=(3, 3))
    for padding, kind in (("valid", "valid"), ("same", "same"), (2, "full")):
        found = run(
            lambda x, w, padding: nn.conv2d(x, w, padding=padding),
            image[None, ..., None],
            kernel[..., None, None],
            padding,
        )
        assert_close(found[0, ..., 0], scipy.signal.correlate2d(image, kernel, kind), rtol=1e-12)


def test_convolution_takes_any_batch_axes_and_integers(mode):
    x, w = np.arange(2 * 7 * 6 * 2).reshape(2, 7, 6, 2), np.arange(24).reshape(2, 3, 2, 2)
    expected = conv2d(x, w, (2, 1), [(0, 3), (1, 1)], (3, 2))

    def convolve(x):
        return nn.conv2d(x, w, stride=(2, 1), padding=[(0, 3), 1], dilation=(3, 2))

    assert_equal(run(convolve, x[0]), expected[0])
    assert_equal(run(convolve, x[None]), expected[None])
    empty = run(lambda x: nn.conv1d(x, np.ones((3, 2, 4)), padding="same"), np.ones((1, 0, 2)))
    assert empty.shape == (1, 0, 4)


def test_max_pooling_shares_ties_and_never_picks_padding(mode):
    total = un.grad(lambda x: un.sum(nn.max_pool1d(x[:, None], 2, padding="same")))
    assert_equal(run(total, f64([1, 1, -3, -2, -5])), [0.5, 0.5, 0, 1, 1])
    small = np.array([[-3], [-2], [-5]], np.int8)
    assert_equal(run(lambda x: nn.max_pool1d(x, 2, padding="same"), small), [[-2], [-5]])


def test_layer_norm_of_large_constant_and_half_precision_values(mode):
    assert_close(run(lambda x: nn.layer_norm(x, eps=0), f64([1e9 - 1, 1e9 + 1])), [-1, 1])
    assert_equal(run(nn.layer_norm, f64([2, 2])), [0, 0])
    assert_equal(run(nn.layer_norm, np.array([-1000, 1000], np.float16)), [-1, 1])


def test_dropout(mode):
    rng, twin = un.random.default_rng(0), un.random.default_rng(0)
    x = np.full(50, 3, np.float32)

    @un.function
    def step(x, rate):
        y, pull_back = un.vjp(lambda x: nn.dropout(x, rate, rng=rng), x)
        return y, *un.tree.leaves(pull_back(x))

    for rate in (0.25, 0.25, 0.0, 1.0):
        expected = np.where(twin.random(50).numpy() >= rate, 4 if rate else 3, 0)
        found = step(x, rate)
        assert found[0].dtype == un.float32
        assert_equal(found, [expected, expected])


def test_dropout_refuses_a_bad_rate_or_generator(mode):
    rng = un.random.default_rng(0)
    for rate in (-0.1, 1.5, NAN):
        with pytest.raises(un.errors.ArgumentError, match=f"from 0 to 1, not {rate}"):
            run(lambda x, rate: nn.dropout(x, rate, rng=rng), np.ones(2), rate)
    with pytest.raises(un.errors.ArgumentError, match=r"un\.random\.default_rng"):
        run(lambda x: nn.dropout(x, 0.5, rng=np.random.default_rng(0)), np.ones(2))


def test_dropout_compiles_whole():
    rng = un.random.default_rng(0)
    f = un.function(lambda x, rate: nn.dropout(x, rate, rng=rng), implementation="native")
    assert not f.trace(np.ones(3), 0.5).host_ops
