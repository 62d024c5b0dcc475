"""The distributions of one variable, against SciPy and mpmath."""

import pickle

import mpmath as mp
import numpy as np
import pandas as pd
import pytest
import scipy.stats
from helpers import assert_close, run

import unified as un

INF, NAN = np.inf, np.nan
#: For each distribution, some ordinary shape parameters.
CONTINUOUS = {
    **dict.fromkeys(["norm", "halfnorm", "cauchy", "halfcauchy", "laplace"], ((),)),
    **dict.fromkeys(["logistic", "uniform", "expon"], ((),)),
    **dict.fromkeys(["lognorm", "weibull_min", "vonmises"], ((1.7,), (0.4,), (1.0,))),
    **dict.fromkeys(["gamma", "invgamma", "chi2"], ((2.6,), (0.4,), (1.0,), (2.0,))),
    "t": ((3.5,), (0.7,), (1.5,), (80.0,), (INF,)),
    "beta": ((2.5, 1.5), (0.4, 0.7), (1.0, 1.0)),
    "truncnorm": ((-0.5, 2.0), (0.0, INF), (-INF, -1.5), (2.0, 5.0)),
}
DISCRETE = {
    "bernoulli": ((0.3,), (0.0,), (1.0,)),
    "binom": ((7, 0.35), (5, 0.5), (2.5, 0.5)),
    "poisson": ((2.6,), (0.0,), (300.0,)),
    "nbinom": ((2.6, 0.35), (40.0, 0.9)),
}
SHAPES = CONTINUOUS | DISCRETE
TAILS, QUANTILES = ["cdf", "logcdf", "sf", "logsf"], ["ppf", "isf"]
POINTS = [-INF, -5, -1.3, -1, -0.7, 0.1, 0.5, 1, 1.4, 2, 3, 4.5, 6, INF, NAN]
PROBABILITIES = [-0.1, 0, 1e-4, 0.2, 0.5, 0.85, 1, 1.1, NAN]


def densities(name):
    return ["pmf", "logpmf"] if name in DISCRETE else ["pdf", "logpdf"]


def table_of(name):
    """A column for each parameter. The last rows are not valid."""
    place = (-1.0,) if name in DISCRETE else (-1.0, 2.0)
    rows = [(*shapes, *place) for shapes in SHAPES[name]]
    rows += [(*np.full(len(SHAPES[name][0]), bad), *place) for bad in (-1, NAN)]
    rows += [] if name in DISCRETE else [(*rows[0][:-1], bad) for bad in (0, -1)]
    return list(np.array(rows, float).T[..., None])


def from_scipy(name, method, *args):
    with np.errstate(all="ignore"):
        return getattr(getattr(scipy.stats, name), method)(*args)


def assert_values_are_scipys(name):
    parameters, ours = table_of(name), getattr(un.stats, name)
    given = dict.fromkeys(densities(name) + TAILS, POINTS) | dict.fromkeys(QUANTILES, PROBABILITIES)

    def everything(given, parameters):
        return {method: getattr(ours, method)(x, *parameters) for method, x in given.items()}

    results = run(everything, {key: np.array(x, float) for key, x in given.items()}, parameters)
    for method, result in results.items():
        points = np.array(given[method])
        expected = from_scipy(name, method, points, *parameters)
        # There SciPy's formulas give NaN, or its masks overrule parameters that are not valid.
        is_valid = ~np.isnan(from_scipy(name, "support", *parameters)[0])
        if method in densities(name):
            expected[:, np.isinf(points)] = -INF if method.startswith("log") else 0
        expected = np.where(is_valid, expected, NAN)
        assert result.dtype == np.float64
        np.testing.assert_allclose(result, expected, rtol=1e-9, atol=1e-14, err_msg=method)


@pytest.mark.parametrize("name", SHAPES)
def test_values_inside_outside_and_for_bad_parameters(name):
    with un.config.override(run_eagerly=True):
        assert_values_are_scipys(name)


@pytest.mark.parametrize("name", ["truncnorm", "poisson"])
def test_compiled_values(name, implementation):
    assert_values_are_scipys(name)


@pytest.mark.parametrize("name", SHAPES)
def test_summaries_of_frozen_distributions(name):
    for shapes in SHAPES[name][:3]:
        options = {"loc": 2} if name in DISCRETE else {"loc": 2, "scale": 3}
        ours, theirs = (getattr(x, name)(*shapes, **options) for x in (un.stats, scipy.stats))
        for method in ("mean", "var", "std", "median", "support"):
            assert_close(getattr(ours, method)(), getattr(theirs, method)(), 1e-7, 1e-12)
        assert_close(ours.interval(0.9), theirs.interval(0.9), 1e-9)


def smooth_parts(name, library):
    """A function of all that can be differentiated, and a point for it."""
    family, shapes = getattr(library, name), SHAPES[name][0]
    counts = shapes[:1] if name == "binom" else ()

    def of_counts(v):
        methods = densities(name) + TAILS
        points = np.array([0, 0 if name == "bernoulli" else 4])
        return [getattr(family, x)(points, *counts, *v) for x in methods]

    def of_reals(v):
        points, q, parameters = v[0] * np.array([0.3, 1.9]), v[0] * np.array([0.1, 0.9]), v[1:]
        results = [getattr(family, x)(points, *parameters) for x in densities(name) + TAILS]
        return results + [getattr(family, x)(q, *parameters) for x in QUANTILES]

    if name in DISCRETE:
        return of_counts, np.array(shapes[len(counts) :])
    return of_reals, np.array([0.8, *shapes, 0.1, 1.6])


def differences(f, x, step):
    return np.stack([(f(x + h) - f(x - h)) / (2 * step) for h in step * np.eye(len(x))], -1)


@pytest.mark.parametrize("name", SHAPES)
def test_two_derivatives_by_every_parameter(name):
    (ours, start), (theirs, _) = smooth_parts(name, un.stats), smooth_parts(name, scipy.stats)
    weights = np.cos(np.arange(2 * len(theirs(start))))
    direction = np.sin(1 + np.arange(len(start)))

    def total(v):
        return np.sum(weights * np.concatenate(theirs(v)))

    gradient = un.grad(lambda v: un.sum(weights * un.concat(ours(v))))
    slopes, curvature = un.jvp(gradient, (start,), (direction,))
    assert_close(slopes, differences(total, start, 1e-5), 1e-6, 1e-8)
    ahead, behind = (gradient(start + h * direction).numpy() for h in (1e-5, -1e-5))
    assert_close(curvature, (ahead - behind) / 2e-5, 1e-6, 1e-7)


@pytest.mark.parametrize("name", SHAPES)
def test_points_outside_the_support_and_missing_ones_add_nothing_to_a_gradient(name):
    family, shapes = getattr(un.stats, name), SHAPES[name][0]
    start = np.array([*shapes, 0.0] if name in DISCRETE else [*shapes, 0.0, 1.5])
    good = [0.0] if name in DISCRETE else [0.6]
    ends = getattr(scipy.stats, name).support(*start)
    odd = [NAN, -INF, INF, ends[0] - 2, ends[1] + 2]

    def total(v, x):
        terms = [getattr(family, method)(x, *v) for method in densities(name) + TAILS]
        return sum(un.sum(un.where(un.isfinite(term), term, 0)) for term in terms)

    gradient = un.grad(total)
    assert_close(gradient(start, np.array(good + odd)), gradient(start, np.array(good)), 1e-12)


def test_a_bad_parameter_has_a_slope_of_nan_which_stays_in_its_element(mode):
    slopes = run(un.grad(lambda s: un.sum(un.stats.norm.logcdf(1.0, 0, s))), np.array([1.0, -1.0]))
    assert_close(slopes, [-scipy.stats.norm.pdf(1) / scipy.stats.norm.cdf(1), NAN])


def test_a_density_of_zero_at_the_end_of_the_support_does_not_move():
    for family in (un.stats.gamma, un.stats.weibull_min, un.stats.lognorm, un.stats.invgamma):
        assert_close(
            un.grad(lambda v, of=family: of.pdf(0.0, *v))(np.array([3.0, 0, 2])), [0, 0, 0]
        )


def test_curvature_at_the_centre():
    assert_close(un.hessian(un.stats.logistic.logpdf)(0.0), -0.5)
    assert_close(un.hessian(un.stats.t(3).logpdf)(0.0), -4 / 3)
    for family in (un.stats.t(3), un.stats.vonmises(2), un.stats.cauchy()):
        density = float(family.pdf(0))
        assert_close(un.hessian(family.logcdf)(0.0), -4 * density**2)
        assert_close(un.grad(family.ppf)(0.5), 1 / density)


def test_an_infinite_bound_of_a_truncated_normal_that_is_shifted_and_scaled(mode):
    def likelihood(v, stats):
        a, b = (0 - v[0]) / v[1], (INF - v[0]) / v[1]
        return stats.truncnorm.logpdf(1.0, a, b, *v) + stats.truncnorm.logsf(2.0, a, b, *v)

    start = np.array([0.5, 1.5])
    expected = differences(lambda v: likelihood(v, scipy.stats), start, 1e-6)
    assert_close(run(un.grad(lambda v: likelihood(v, un.stats)), start), expected)


def upper_gamma(a, x):
    return mp.gammainc(a, x, mp.inf, regularized=True)


def lower_gamma(a, x):
    return mp.gammainc(a, 0, x, regularized=True)


def lower_beta(a, b, x):
    return mp.betainc(a, b, 0, x, regularized=True)


def von_mises_below(x, kappa):
    cuts = [-mp.pi, *[x - 2**k / kappa for k in range(8, -1, -2) if x - 2**k / kappa > -mp.pi], x]
    area = mp.quad(lambda t: mp.exp(kappa * (mp.cos(t) - mp.cos(x))), cuts)
    return area * mp.exp(kappa * mp.cos(x)) / (2 * mp.pi * mp.besseli(0, kappa))


def t_below(x, df):
    return lower_beta(df / 2, 0.5, df / (df + x * x)) / 2


def truncated_above(x, a, b):
    return (mp.ncdf(-x) - mp.ncdf(-b)) / (mp.ncdf(-a) - mp.ncdf(-b))


#: The name, the tail, its formula, and arguments at which it is small. The last is differentiated.
FAR_TAILS = [
    ("norm", "cdf", mp.ncdf, [(-12,), (-300,)]),
    ("lognorm", "sf", lambda x, s: mp.ncdf(-mp.log(x) / s), [(1e3, 0.5), (1e30, 0.5)]),
    ("halfnorm", "sf", lambda x: 2 * mp.ncdf(-x), [(12,), (300,)]),
    ("halfnorm", "cdf", lambda x: mp.erf(x / mp.sqrt(2)), [(1e-30,)]),
    ("truncnorm", "sf", truncated_above, [(52, 50, 52.1), (200, -1, 200.01)]),
    ("truncnorm", "cdf", lambda x, a, b: 1 - truncated_above(x, a, b), [(1e-20, 0, 2)]),
    ("t", "cdf", t_below, [(-19, 400), (-21, 400), (-21, 3), (-60, 5000), (-1e200, 4)]),
    ("cauchy", "sf", lambda x: mp.acot(x) / mp.pi, [(1e100,)]),
    ("halfcauchy", "sf", lambda x: 2 * mp.acot(x) / mp.pi, [(1e100,)]),
    ("laplace", "cdf", lambda x: mp.exp(x) / 2, [(-50,), (-2000,)]),
    ("logistic", "sf", lambda x: 1 / (1 + mp.exp(x)), [(50,), (2000,)]),
    ("expon", "cdf", lambda x: -mp.expm1(-x), [(1e-30,)]),
    ("weibull_min", "cdf", lambda x, c: -mp.expm1(-(x**c)), [(1e-3, 3), (1e-30, 20)]),
    ("weibull_min", "sf", lambda x, c: mp.exp(-(x**c)), [(4, 3), (100, 3)]),
    ("gamma", "sf", lambda x, a: upper_gamma(a, x), [(60, 2.5), (5000, 2.5)]),
    ("gamma", "cdf", lambda x, a: lower_gamma(a, x), [(1e-3, 5.5), (2, 500)]),
    ("invgamma", "cdf", lambda x, a: upper_gamma(a, 1 / x), [(1e-4, 2.5)]),
    ("chi2", "sf", lambda x, df: upper_gamma(df / 2, x / 2), [(4000, 3)]),
    ("beta", "cdf", lambda x, a, b: lower_beta(a, b, x), [(1e-3, 8, 3), (1e-3, 300, 3)]),
    ("beta", "sf", lambda x, a, b: lower_beta(b, a, 1 - x), [(0.99, 3, 400)]),
    ("vonmises", "cdf", von_mises_below, [(-3, 20), (-1, 3000)]),
    ("bernoulli", "sf", lambda k, p: p, [(0, 1e-30)]),
    ("binom", "sf", lambda k, n, p: lower_beta(k + 1, n - k, p), [(40, 50, 0.1), (900, 999, 0.1)]),
    ("poisson", "cdf", lambda k, mu: upper_gamma(k + 1, mu), [(2, 60), (3, 2000)]),
    ("poisson", "sf", lambda k, mu: lower_gamma(k + 1, mu), [(500, 2)]),
    ("nbinom", "sf", lambda k, n, p: lower_beta(k + 1, n, 1 - p), [(3000, 2.5, 0.4)]),
]


@pytest.mark.parametrize(
    ("name", "tail", "formula", "cases"), FAR_TAILS, ids=[f"{x[0]}-{x[1]}" for x in FAR_TAILS]
)
def test_far_tails_and_their_complements_in_logarithms(name, tail, formula, cases):
    family, other = getattr(un.stats, name), {"cdf": "sf", "sf": "cdf"}[tail]
    for *fixed, last in np.array(cases, float).tolist():
        value, slope = un.value_and_grad(lambda v: getattr(family, f"log{tail}")(*fixed, v))(last)  # noqa: B023
        with mp.workdps(45):
            known, step = [*map(mp.mpf, fixed)], mp.mpf(last) * 1e-12
            exact, moved = formula(*known, mp.mpf(last)), formula(*known, last + step)
            assert_close(value, float(mp.log(exact)), 1e-12)
            assert_close(slope, float(mp.log(moved / exact) / step), 1e-7)
            assert_close(
                getattr(family, f"log{other}")(*fixed, last), float(mp.log1p(-exact)), 1e-10
            )


@pytest.mark.parametrize("name", CONTINUOUS)
def test_quantiles_far_in_an_endless_tail(name):
    for shapes in SHAPES[name][:2]:
        family = getattr(un.stats, name)(*shapes)
        for end, quantile, tail in zip(family.support(), QUANTILES, ["cdf", "sf"], strict=True):
            q = 1e-25 if np.isinf(end) and name != "vonmises" else 1e-2
            assert_close(getattr(family, tail)(getattr(family, quantile)(q)), q, 1e-9)


def test_densities_whose_plain_formulas_overflow_or_cancel():
    assert_close(un.stats.cauchy.logpdf(1e200), -np.log(np.pi) - 400 * np.log(10), 1e-14)
    assert_close(
        un.stats.t.logpdf(1.5, [59, 61, 1e12]), scipy.stats.t.logpdf(1.5, [59, 61, 1e12]), 1e-12
    )
    assert_close(un.stats.binom.pmf(3, 1e12, 2e-12), scipy.stats.binom.pmf(3, 1e12, 2e-12), 1e-10)


def test_quantiles_of_counts_undo_their_tails_and_have_no_slope():
    family, counts = un.stats.nbinom(2.5, 0.3), np.arange(40.0)
    assert_close(family.ppf(family.cdf(counts)), counts, 0)
    assert_close(family.isf(family.sf(counts)), counts, 0)
    assert_close(un.stats.poisson.ppf(0.3, 1e9), scipy.stats.poisson.ppf(0.3, 1e9), 0)
    assert_close(un.grad(lambda mu: un.stats.poisson.ppf(0.3, mu))(4.0), 0.0)


def test_mapped_over_parameters_and_traced_for_any_size(mode):
    def summary(a, x, stats):
        return stats.vonmises.ppf(x, a) + stats.binom.isf(x, 9, a / 4) + stats.gamma.logsf(x, a)

    a, x = np.array([0.5, 3.0]), np.array([0.1, 0.4, 0.8])
    mapped = un.vmap(lambda a, x: summary(a, x, un.stats), in_axes=(0, None))
    f = un.function(mapped, input_signature=[un.TensorSpec((2,)), un.TensorSpec((None,))])
    assert_close(f(a, x), summary(a[:, None], x, scipy.stats), 1e-9)


def test_operands_of_any_kind_give_float64():
    series = pd.Series([1.0, 2.0], index=[1, 0])
    kinds = [[1, 2], np.float32([1, 2]), np.array([1, 2], ">f8"), np.uint8([1, 2]), series]
    for x in kinds:
        result = un.stats.gamma.logpdf(x, a=pd.Series([2, 3]), scale=np.float32(2), loc=False)
        assert result.dtype == np.float64
        assert_close(result, scipy.stats.gamma.logpdf([1, 2], [2, 3], scale=2), 1e-14)
    assert_close(un.stats.poisson.cdf(k=np.uint8(1), mu=2, loc=np.uint8(3)), 0.0)
    assert un.stats.binom.ppf(np.zeros((0, 2)), 3, 0.5).shape == (0, 2)


def test_a_frozen_distribution_is_a_container_of_its_parameters(mode):
    frozen = un.stats.norm(1.0, scale=2.0)
    gradient = run(un.grad(lambda prior: prior.logpdf(3.0)), frozen)
    assert_close(un.tree.leaves(gradient), [0.5, 0.0])
    assert repr(pickle.loads(pickle.dumps(frozen))) == "un.stats.norm(loc=1.0, scale=2.0)"


def test_a_compiled_function_follows_the_arrays_in_a_frozen_distribution(implementation):
    loc = np.zeros(2)
    frozen = un.stats.laplace(loc)
    f = un.function(lambda x: frozen.logpdf(x))
    f(np.ones(2))
    loc += 3
    assert_close(f(np.ones(2)), scipy.stats.laplace.logpdf(1, loc))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: un.stats.gamma.pdf(1), TypeError, r"gamma has the parameters \(a, loc=0, scale=1"),
        (lambda: un.stats.poisson(1, scale=2), TypeError, "scale"),
        (lambda: un.stats.norm.cdf(1j), TypeError, "norm takes real numbers"),
        (lambda: un.stats.norm.pdf(0, [1, 2], [1, 2, 3]), ValueError, "parameters of norm"),
        (lambda: un.stats.norm.interval(95), ValueError, "from 0 to 1, not 95"),
        (lambda: un.stats.norm().entropy(), AttributeError, r"stats.norm.entropy.*define_op"),
    ],
)
def test_bad_calls(call, error, message):
    with pytest.raises(error, match=message) as caught:
        call()
    assert isinstance(caught.value, un.errors.UnifiedError)
