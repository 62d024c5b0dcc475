"""The functions for neural networks, beyond what their records test."""

import mpmath as mp
import numpy as np
import pytest
import scipy.signal
from helpers import assert_close, assert_equal, f32, f64, run
from higher_derivatives import derivatives, exact

import unified as un
from records.nn import conv2d, conv_transpose2d, fold, in_groups, windows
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


# Window, stride, dilation, and the groups with the channels into and out of each.
GEOMETRIES = [
    ((3, 3), (1, 1), (1, 2), (1, 9, 10)),
    ((3, 2), (2, 3), (1, 1), (1, 9, 10)),
    ((4, 4), (4, 4), (1, 1), (1, 3, 16)),
    ((1, 1), (2, 2), (1, 1), (2, 8, 8)),
    ((3, 3), (2, 4), (3, 2), (3, 2, 5)),
    ((9, 11), (2, 3), (1, 1), (2, 3, 2)),
    ((2, 19), (1, 4), (2, 2), (1, 2, 1)),
    ((3, 3), (2, 1), (1, 1), (9, 1, 1)),
    ((5, 5), (1, 1), (1, 1), (4, 1, 2)),
]


@pytest.mark.parametrize(("window", "stride", "dilation", "channels"), GEOMETRIES)
def test_convolutions_and_their_gradients_match_loops(window, stride, dilation, channels, mode):
    rng, (groups, ins, outs), margins = np.random.default_rng(0), channels, [(2, 0), (1, 3)]
    size = [(k - 1) * gap + 6 for k, gap in zip(window, dilation, strict=True)]
    x, w = rng.normal(size=(2, *size, groups * ins)), rng.normal(size=(*window, ins, groups * outs))
    y = in_groups(conv2d, x, w, groups, stride, margins, dilation)
    g = rng.normal(size=y.shape)
    turned = np.concatenate([each.mT for each in np.split(w, groups, -1)], -1)
    by_x = in_groups(conv_transpose2d, g, turned, groups, stride, (2, 1), size, dilation)

    def by_filter(x, g):
        return np.einsum("nyxihw,nyxo->hwio", windows(x, window, stride, margins, dilation), g)

    options = {"stride": stride, "padding": margins, "dilation": dilation, "groups": groups}
    spare = [(5 + sum(pair)) % step for pair, step in zip(margins, stride, strict=True)]

    def everything(x, w, g, turned):
        value, pull_back = un.vjp(lambda x, w: nn.conv2d(x, w, **options), x, w)
        return value, *pull_back(g), nn.conv_transpose2d(g, turned, output_padding=spare, **options)

    expected = y, by_x, in_groups(by_filter, x, g, groups), by_x
    for found, wanted in zip(run(everything, x, w, g, turned), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-11, strict=True)


@pytest.mark.parametrize(("window", "stride"), [(2, 2), (3, 2), (2, 3), (4, 1)])
def test_gradients_of_pooling_match_loops(window, stride, mode):
    rng, moves = np.random.default_rng(0), [(window, window), (stride, stride), [(1, 1)] * 2]
    x = rng.integers(4, size=(2, 7, 8, 3)).astype(float)  # With many ties.
    seen = np.moveaxis(windows(x, *moves, fill=-INF), 3, -1)
    g = rng.normal(size=seen[:, :, :, :1, :1].shape)
    wins = seen == seen.max((3, 4), keepdims=True)
    for pool, weights in ((nn.max_pool2d, wins), (nn.avg_pool2d, np.ones(seen.shape))):
        shares = g * weights / weights.sum((3, 4), keepdims=True)

        def loss(x, pool=pool):
            return un.sum(pool(x, window, stride=stride, padding=1) * g[:, :, :, 0, 0])

        expected = fold(shares, (9, 10), moves[1])[:, 1:-1, 1:-1]
        np.testing.assert_allclose(run(un.grad(loss), x), expected, atol=1e-14)


def test_pixels_that_reach_no_selected_output_add_nothing(mode):
    x = f64([[1, 2], [3, 4], [NAN, 5], [6, 7]])
    first = un.grad(lambda x, w: nn.conv1d(un.sqrt(x), w, padding=(1, 0), groups=2)[1, 0], (0, 1))
    by_x, by_w = run(first, x**2, np.ones((2, 1, 2)))
    assert_close(by_x, [[1 / 2, 0], [1 / 6, 0], [0, 0], [0, 0]])
    assert_equal(by_w, [[[1, 0]], [[3, 0]]])


def test_batch_norm_keeps_running_statistics(mode):
    x = np.random.default_rng(0).normal(3, 2, (4, 2, 5)).astype(np.float32)
    means, variances = un.Variable(f32([0, 0])), un.ones(2, dtype=un.float32)
    running = {"running_mean": means, "running_var": variances, "axis": 1}

    @un.function
    @un.grad
    def step(x):
        return un.sum(nn.batch_norm(x, training=True, momentum=0.25, **running) ** 3)

    plain = un.grad(lambda x: un.sum(nn.batch_norm(x, training=True, axis=1) ** 3))(x)
    for _ in range(2):
        np.testing.assert_allclose(step(x), plain, atol=1e-5)
    mean, variance = 7 / 16 * x.mean((0, 2)), 9 / 16 + 7 / 16 * x.var((0, 2), ddof=1)
    found = run(lambda x: nn.batch_norm(x, training=False, eps=0, **running), x)
    assert found.dtype == means.dtype == variances.dtype == un.float32
    np.testing.assert_allclose([means, variances], [mean, variance], rtol=1e-6)
    np.testing.assert_allclose(found, (x - mean[:, None]) / variance[:, None] ** 0.5, atol=1e-5)


def test_batch_norm_refuses_statistics_that_it_cannot_update(mode):
    def train(x, means, **options):
        return nn.batch_norm(x, training=True, running_mean=means, running_var=variances, **options)

    x, means, variances = np.ones((3, 2)), un.zeros(2), un.ones(2)
    for problem, call in {
        "should be a tensor": lambda: train(x, np.zeros(2)),
        "should hold floats": lambda: train(x, un.zeros(2, dtype=un.int64)),
        "2 or more values": lambda: train(x[:1], means),
        "momentum is from 0 to 1": lambda: train(x, means, momentum=2),
        "between the lanes": lambda: un.vmap(lambda x: train(x, means))(x[None]),
    }.items():
        with pytest.raises(un.errors.UnifiedError, match=problem):
            run(call)
    assert_equal([means, variances], [[0, 0], [1, 1]])


def test_an_ignored_label_adds_nothing(mode):
    def loss(logits, labels):
        return un.sum(nn.sparse_softmax_cross_entropy(logits, labels, ignore_index=-100))

    logits, labels = f64([[0, 0], [NAN, INF], [0, np.log(3)]]), np.array([1, -100, 0])
    value, gradient = run(un.value_and_grad(loss), logits, labels)
    assert_close([value, gradient], [np.log(8), [[0.5, -0.5], [0, 0], [-0.75, 0.75]]])
    curvature = run(un.vmap(un.hessian(loss)), logits, labels)
    assert_close(curvature, np.multiply.outer([1 / 4, 0, 3 / 16], [[1, -1], [-1, 1]]))
    assert_close(run(loss, logits[:1], np.array([1], np.uint8)), np.log(2))
    with pytest.raises(IndexError):
        run(loss, logits, np.array([1, -1, 0]))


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


def test_a_softmax_of_more_classes_than_float16_can_count(mode):
    def all_three(x):
        return un.nn.softmax(x), un.nn.log_softmax(x), un.nn.sparse_softmax_cross_entropy(x, 3)

    found = run(all_three, np.zeros(70_000, np.float16))
    for y, expected in zip(found, [1 / 70_000, -np.log(70_000), np.log(70_000)], strict=True):
        assert y.dtype == np.float16
        assert (y.numpy() == np.float16(expected)).all()


def test_running_statistics_among_the_differentiated_parameters_warn(mode):
    def loss(p):
        x = np.arange(6.0).reshape(3, 2)
        y = un.nn.batch_norm(x, p["w"], training=True, running_mean=p["m"], running_var=p["v"])
        return un.sum(y)

    with pytest.warns(un.errors.LostWriteWarning, match="is being differentiated"):
        un.function(un.grad(loss))({"w": un.ones(2), "m": un.zeros(2), "v": un.ones(2)})


def test_running_statistics_are_updated_once_under_a_checkpoint(mode):
    running = {"running_mean": un.zeros(2), "running_var": un.ones(2)}
    layer = un.checkpoint(lambda x: un.sum(nn.batch_norm(x, training=True, **running)))
    un.function(un.grad(layer))(np.arange(6.0).reshape(3, 2))
    assert_close(running["running_mean"], np.array([0.2, 0.3]))
