"""What a generator's methods draw. Every test is seeded, so none fails by chance."""

import itertools
import math

import numpy as np
import pytest
from scipy import stats

import unified as un
from records.kinds import op
from unified.random import default_rng

COUNT = 20_000
UNLIKELY = 1e-3

CONTINUOUS = [
    ("random", (), stats.uniform()),
    ("uniform", (-1, 3), stats.uniform(-1, 4)),
    ("standard_normal", (), stats.norm()),
    ("normal", (1, 2), stats.norm(1, 2)),
    ("lognormal", (1, 0.5), stats.lognorm(0.5, scale=math.e)),
    ("standard_exponential", (), stats.expon()),
    ("exponential", (3,), stats.expon(scale=3)),
    ("laplace", (1, 2), stats.laplace(1, 2)),
    ("logistic", (1, 2), stats.logistic(1, 2)),
    ("gumbel", (1, 2), stats.gumbel_r(1, 2)),
    ("standard_cauchy", (), stats.cauchy()),
    *[("standard_gamma", (shape,), stats.gamma(shape)) for shape in (0.05, 1, 1e6)],
    ("gamma", (2.5, 3), stats.gamma(2.5, scale=3)),
    ("chisquare", (3,), stats.chi2(3)),
    ("standard_t", (2.5,), stats.t(2.5)),
    *[("beta", pair, stats.beta(*pair)) for pair in [(2, 5), (0.02, 0.7)]],
]
DISCRETE = [
    ("integers", (-3, 8), stats.randint(-3, 8)),
    ("integers", (3 * 2**61,), stats.uniform(0, 3 * 2.0**61)),
    *[("poisson", (lam,), stats.poisson(lam)) for lam in (0.3, 9.9, 10, 200)],
    ("poisson", (1e15,), stats.norm(1e15, 1e15**0.5)),
    *[
        ("binomial", pair, stats.binom(*pair))
        for pair in [(1, 0.3), (19, 0.5), (20, 0.5), (100, 0.95), (1000, 0.7), (10**12, 3e-12)]
    ],
]
OTHERS = [
    ("choice", (5, 3)),
    ("choice", (np.arange(6.0).reshape(3, 2), 2, False, np.array([0.2, 0.3, 0.5]))),
    ("choice", (3, 9, True, np.array([0.2, 0.3, 0.5]))),
    ("permutation", (np.arange(6.0),)),
    ("dirichlet", (np.array([0.5, 2.0]), 3)),
    ("multivariate_normal", (np.ones(2), np.eye(2) + 1, 3)),
]


@pytest.mark.parametrize(("name", "parameters", "law"), CONTINUOUS)
def test_continuous_laws(name, parameters, law):
    samples = getattr(default_rng(0), name)(*parameters, size=COUNT).numpy()
    assert stats.kstest(samples, law.cdf).pvalue > UNLIKELY


@pytest.mark.parametrize(("name", "parameters", "law"), DISCRETE)
def test_discrete_laws(name, parameters, law):
    samples = getattr(default_rng(0), name)(*parameters, size=COUNT).numpy()
    # Spreading each count over its step of the distribution function makes it uniform.
    spread = np.random.default_rng(0).uniform(law.cdf(samples - 1), law.cdf(samples))
    assert stats.kstest(spread, "uniform").pvalue > UNLIKELY


ONE_OF_EACH = [
    *{name: (name, parameters) for name, parameters, _ in CONTINUOUS + DISCRETE}.values()
]


@pytest.mark.parametrize(("name", "parameters"), ONE_OF_EACH + OTHERS)
def test_modes_agree_with_numpys_shapes_and_dtypes(name, parameters, implementation):
    options = {} if any(name == other for other, _ in OTHERS) else {"size": (2, 9)}

    def draw(rng, *given):
        return getattr(rng, name)(*given, **options)

    traced = un.function(draw)
    found, expected = traced(default_rng(0), *parameters), draw(default_rng(0), *parameters)
    np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-14)
    like = draw(np.random.default_rng(0), *parameters)
    assert (
        (found.shape, found.dtype) == (expected.shape, expected.dtype) == (like.shape, like.dtype)
    )
    if implementation == "native":
        on_host = {"Cholesky"} if name == "multivariate_normal" else set()
        assert traced.trace(default_rng(0), *parameters).host_ops <= on_host


@pytest.mark.parametrize(("name", "parameters"), ONE_OF_EACH)
def test_sizes(name, parameters):
    draw = getattr(default_rng(0), name)
    assert [draw(*parameters, size=n).shape for n in (None, 1, (2, 0))] == [(), (1,), (2, 0)]
    if parameters:
        wide = [[parameters[0]] * 3, *parameters[1:]]
        assert draw(*wide, size=(2, 3)).shape == (2, 3)
        assert draw(*wide).shape == (3,)
        with pytest.raises(un.errors.ShapeError, match="do not broadcast"):
            draw(*wide, size=2)


@pytest.mark.parametrize("name", ["standard_gamma", "poisson", "standard_t"])
def test_lanes_of_a_rejection_loop_are_as_if_alone(name, mode):
    def draw(seed, parameter):
        return getattr(default_rng(seed), name)(parameter, 5)

    seeds, parameters = np.arange(3), np.array([0.5, 4, 50])
    expected = [draw(*lane) for lane in zip(seeds, parameters, strict=True)]
    np.testing.assert_allclose(un.function(un.vmap(draw))(seeds, parameters), expected, rtol=1e-12)


@pytest.mark.parametrize("name", ["random", "standard_normal", "standard_exponential"])
def test_single_precision_is_the_same_stream(name):
    single, double = (getattr(default_rng(0), name)(99, dtype) for dtype in ("float32", "float64"))
    assert single.dtype == un.float32
    np.testing.assert_allclose(single, double, rtol=2**-24, atol=2**-24)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "int64", "uint64"])
def test_integers_reach_both_ends_of_a_dtype(dtype, mode):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    draw = un.function(
        lambda *ends, **options: default_rng(0).integers(*ends, 999, dtype, **options)
    )
    whole = draw(low, high + 1)
    assert whole.dtype == dtype
    assert stats.kstest(whole.numpy() * 1.0, "uniform", (low, high - low)).pvalue > UNLIKELY
    ends = np.array([low, high], dtype)
    assert draw(*ends, endpoint=True).tolist() == whole.tolist()
    assert set(draw(high - 1, high, endpoint=True).tolist()) == {high - 1, high}
    assert set(draw(np.array(low, dtype), low + 2).tolist()) == {low, low + 1}


def test_integers_scale_a_fraction_of_128_bits():
    span = 3 * 2**62 + 12345
    words = default_rng(0).integers(2**64, size=800, dtype=un.uint64).tolist()
    fractions = [(high << 64) + low for high, low in zip(words[:400], words[400:], strict=True)]
    found = default_rng(0).integers(span, size=400, dtype=un.uint64)
    assert found.tolist() == [x * span >> 128 for x in fractions]


def test_booleans():
    assert set(default_rng(0).integers(2, size=30, dtype=bool).tolist()) == {False, True}


def assert_frequencies(rows, chances):
    found = [rows.count(list(outcome)) for outcome in chances]
    assert sum(found) == len(rows)
    assert stats.chisquare(found, np.array([*chances.values()]) * len(rows)).pvalue > UNLIKELY


def test_choices_and_orders_are_as_likely_as_they_should_be():
    rng, p = default_rng(0), [0.1, 0, 0.3, 0.6]

    def many(draw):
        return un.vmap(lambda _: draw())(np.ones(5000)).tolist()

    pairs = list(itertools.product([0, 2, 3], repeat=2))
    assert_frequencies(many(lambda: rng.choice(4, 2, p=p)), {(i, j): p[i] * p[j] for i, j in pairs})
    assert_frequencies(
        many(lambda: rng.choice(4, 2, replace=False, p=p)),
        {(i, j): p[i] * p[j] / (1 - p[i]) for i, j in pairs if i != j},
    )
    orders = dict.fromkeys(itertools.permutations(range(4)), 1 / 24)
    assert_frequencies(many(lambda: rng.permutation(4)), orders)


def test_choosing_along_an_axis_and_among_nothing():
    rng, x = default_rng(0), np.arange(6).reshape(2, 3)
    assert rng.choice(x, (4, 5), axis=1).shape == (2, 4, 5)
    assert rng.choice(x).tolist() in x.tolist()
    assert sorted(rng.permutation(x, axis=-1).T.tolist()) == x.T.tolist()
    assert rng.choice(0, 0).shape == rng.permutation(0).shape == rng.permutation([]).shape == (0,)


def test_shuffle_works_in_place(mode):
    order = default_rng(0).permutation(9).tolist()
    tensor, array, items = un.arange(9), np.arange(9), list(range(9))
    un.function(lambda x: default_rng(0).shuffle(x))(tensor)
    default_rng(0).shuffle(array)
    default_rng(0).shuffle(items)
    assert tensor.tolist() == array.tolist() == items == order


def test_dirichlet():
    samples = default_rng(0).dirichlet([0.5, 2, 0, 3], COUNT).numpy()
    assert stats.kstest(samples[:, 0], stats.beta(0.5, 5).cdf).pvalue > UNLIKELY
    assert not samples[:, 2].any()
    np.testing.assert_allclose(default_rng(0).dirichlet([1e-5] * 3, 50).sum(-1), 1)


GRID = np.linspace(0, 1, 40)


@pytest.mark.parametrize(
    "cov",
    [
        np.array([[2, -1], [-1, 1]]),
        np.array([[1.0, 0, 1], [0, 0, 0], [1, 0, 1]]),
        np.exp(-((GRID[:, None] - GRID) ** 2)),
        np.exp(-((GRID[:, None] - GRID) ** 2)).astype(np.float32),
    ],
    ids=["regular", "singular", "smooth kernel", "float32"],
)
def test_multivariate_normal(cov):
    mean = np.arange(len(cov))
    samples = default_rng(0).multivariate_normal(mean, cov, COUNT).numpy()
    np.testing.assert_allclose(samples.mean(0), mean, atol=0.04)
    np.testing.assert_allclose(np.cov(samples.T), cov, atol=0.08)


def test_parameters_at_their_limits(mode):
    def draws(zero, nan):
        rng = default_rng(0)
        return [
            *(rng.normal(2, zero), rng.standard_gamma(zero), rng.poisson(zero)),
            *(rng.binomial(0, 0.5), rng.binomial(7, zero), rng.binomial(70, 1 - zero)),
            *(rng.normal(0, nan), rng.standard_gamma(nan), rng.standard_gamma(1 / zero)),
        ]

    expected = [2, 0, 0, 0, 0, 70, np.nan, np.nan, np.inf]
    np.testing.assert_array_equal(un.function(draws)(0.0, np.nan), expected)


@pytest.mark.parametrize(
    "name", ["uniform", "normal", "lognormal", "laplace", "logistic", "gumbel"]
)
def test_derivatives_by_location_and_scale(name):
    rng = default_rng(0)
    un.assert_gradients(lambda a, b: getattr(rng, name)(a, b, (2, 2)), np.ones(2), 1.5, order=2)


def test_other_derivatives():
    rng = default_rng(0)
    un.assert_gradients(lambda s: [rng.exponential(s, 2), rng.gamma(0.5, s, 2)], 1.5, order=2)
    un.assert_gradients(lambda x: [rng.choice(x, 4), rng.permutation(x)], np.arange(3.0))
    un.assert_gradients(
        lambda m, c: rng.multivariate_normal(m, c, 2), np.ones(2), np.eye(2), order=2
    )


def test_a_compiled_gradient_is_of_the_numbers_drawn(mode):
    rng = default_rng(0)
    step = un.function(un.value_and_grad(lambda s: rng.gamma(2.0, s) + rng.normal(0, s)))
    for _ in range(2):
        value, gradient = step(2.0)
        np.testing.assert_allclose(value, 2 * gradient)


def test_a_gamma_sample_moves_with_its_shape_as_a_quantile(mode):
    def total(shape):
        return default_rng(0).standard_gamma(shape).sum()

    shape = np.array([0.05, 0.6, 1.0, 4.0, 300.0])
    samples = default_rng(0).standard_gamma(shape).numpy()
    slopes, curvatures = un.function(lambda a: un.jvp(un.grad(total), (a,), (a,)))(shape)
    level, step = stats.gamma.cdf(samples, shape), 1e-4
    ahead, behind = (stats.gamma.ppf(level, shape * (1 + h)) for h in (step, -step))
    np.testing.assert_allclose(slopes * shape, (ahead - behind) / (2 * step), 1e-4)
    second = (ahead - 2 * samples + behind) / step**2
    np.testing.assert_allclose(curvatures * shape, second, 1e-3, 1e-4)


@pytest.mark.parametrize(
    ("statistic", "shape", "slope"),
    [
        (lambda rng, df, n: rng.chisquare(df, n) ** 2, 3.0, 8.0),
        (lambda rng, df, n: rng.standard_t(df, n) ** 2, 10.0, -2 / 64),
        (lambda rng, a, n: rng.beta(a, 2.0, n), 0.5, 2 / 2.5**2),
        (lambda rng, a, n: rng.beta(1e-3, a, n), 1e-3, -250.0),  # The gamma samples underflow.
        (lambda rng, a, n: rng.dirichlet([a, 0.0, 3.0], n)[:, 2], 1.0, -3 / 16),
    ],
)
def test_the_slope_of_a_mean_by_a_shape(statistic, shape, slope):
    count = 20_000
    slopes = un.jvp(lambda a: statistic(default_rng(0), a, count), (shape,), (1.0,))[1].numpy()
    assert abs(slopes.mean() - slope) < 4 * slopes.std() / count**0.5 < abs(slope)


def test_a_file_from_before_samples_had_a_derivative_by_their_shape_still_raises():
    with pytest.raises(un.errors.GradientError, match="no derivative by its shape"):
        un.grad(op("ShapeParameter"))(2.0)


@pytest.mark.parametrize(
    ("name", "parameters", "message"),
    [
        ("normal", (0, -1.0), "scale cannot be negative"),
        ("normal", (1j,), "should be real"),
        ("normal", (0, 1, -2), "negative size"),
        ("random", (2, "int64"), "float32 or float64"),
        ("uniform", (2.0, 1.0), "high - low cannot be negative"),
        ("integers", (np.array([1, 3]), 3), "low should be below high"),
        ("integers", (0, 257, 2, "uint8"), "between 1 and 256"),
        ("integers", (np.array(-1), 5, 2, "uint8"), "between 0 and 255"),
        ("integers", (2.5,), "should hold integers"),
        ("integers", (0, 5, 2, "float32"), "dtype of integers"),
        ("choice", (0,), "among 0 items"),
        ("choice", (2.0,), "whole number of items"),
        ("choice", (2, 3, False), "3 different items of 2"),
        ("choice", (2, 2, False, np.array([1.0, 0])), "fewer than 2"),
        ("choice", (2, 1, True, np.array([0.5, 0.6])), "sum to 1"),
        ("choice", (2, 1, True, np.array([-0.5, 1.5])), "cannot be negative"),
        ("choice", (2, 1, True, np.ones(1)), "one for each item"),
        ("shuffle", ((1, 2),), "use permutation"),
        ("multivariate_normal", (np.ones(2), np.eye(3)), "should have shapes"),
        ("multivariate_normal", (np.ones(2), 2 - np.eye(2)), "positive definite"),
        ("standard_gamma", (-1.0,), "shape cannot be negative"),
        ("beta", (1.0, 0.0), "b should be positive"),
        ("dirichlet", (np.ones((2, 2)),), "should be a vector"),
        ("poisson", (np.nan,), "lam should be between"),
        ("binomial", (2.5, 0.5), "whole number"),
        ("binomial", (30, np.nan), "p should be between"),
    ],
)
def test_bad_parameters(name, parameters, message, mode):
    with pytest.raises(un.errors.UnifiedError, match=message):
        un.function(lambda *given: getattr(default_rng(0), name)(*given))(*parameters)
