"""SciPy's own spelling of distributions, inside `convert` and outside it."""

import io

import numpy as np
import pytest
from converting import OTHER, M, X, assert_like_numpy, collect, name_of, ops_of
from helpers import assert_close
from scipy import stats
from scipy.stats import norm

import unified as un

GRID = np.linspace(0.5, 3, 6)
PRIORS = [stats.norm(1, 2), stats.gamma(2, scale=3), stats.t(df=4, loc=1)]
MANY = [stats.norm(i / 100, 2) for i in range(300)]
JOINT = stats.multivariate_normal(GRID, M @ M.T + np.eye(6))
PROGRAMS = []
program = collect(PROGRAMS)

program(lambda x: norm.logpdf(GRID, x[0], scale=x[1]) + stats.poisson.logpmf(np.arange(6), mu=x))
program(lambda x: stats.weibull_min(x[3], scale=x[0]).logsf(GRID) + norm(0, 3).cdf(x=x))
program(lambda x: sum(prior.logpdf(value) for prior, value in zip(PRIORS, x, strict=False)))
program(lambda x: list(map(norm(x[0]).pdf, x))[1] + norm.interval(0.9, *x[:2])[1])
program(lambda x: JOINT.logpdf(x) + stats.multivariate_normal(x, np.diag(x)).logpdf(GRID))
program(lambda x: stats.dirichlet(GRID).logpdf(x / x.sum()) + stats.dirichlet(x).mean())
program(lambda x: stats.multinomial(3, x / x.sum()).logpmf([1, 0, 0, 2, 0, 0]))
program(lambda x: x * stats.gumbel_r(1, 2).pdf(0.5) * norm(np.cumsum(GRID)).entropy())


class Model:
    def __init__(self, x):
        self.noise, self.prior = stats.t(3, scale=x[0]), stats.laplace(0, 2)

    def score(self, value):
        return self.noise.logpdf(value) if value > 1 else self.prior.logcdf(value)


@program
def in_attributes_loops_and_branches(x):
    model, total, i = Model(x), 0.0, 0
    while total > -7 and i < 6:
        total += model.score(x[i]) + norm(x[0], 3).logpdf(x[i])
        i += 1
    return total


@program
def chosen_by_a_branch(x):
    first = norm(x[1], 2) if x[0] > 1 else norm(scale=x[2])
    second = norm(0, 2) if x[0] > 1 else norm(x[3])
    third = PRIORS[0] if x[0] > 1 else norm(3)
    return first.logpdf(x) + second.logsf(GRID) + third.cdf(x)


@program
def carried_by_a_loop(x):
    belief = norm(0, 1)
    while belief.std() > x[0] / 10:
        belief = norm(belief.mean() + x[1], belief.std() / 2)
    return belief.logpdf(x)


@program
def listed_and_read_by_a_long_loop(x):
    total = 0.0
    for i in range(len(MANY)):
        total += MANY[i].logpdf(x[i % 6])
    return total


@program
def written_to_after_freezing(x):
    loc, cov = np.zeros(6), np.eye(6)
    single, joint = norm(loc), stats.multivariate_normal(loc, cov)
    traced = norm(loc, x[0])
    loc[:3] = x[:3]
    cov *= 2
    return single.logpdf(GRID) + single.cdf(x) + joint.logpdf(x) + traced.sf(GRID)


@pytest.mark.parametrize("f", PROGRAMS, ids=name_of)
def test_like_scipy(f):
    with un.config.override(tracing_implementation="graph"):
        assert_like_numpy(f)
    assert_close(un.value_and_grad(lambda x: np.sum(un.convert(f)(x)))(X)[0], np.sum(f(X)), 1e-10)


def test_a_loop_over_many_frozen_distributions_is_compiled():
    assert ops_of(listed_and_read_by_a_long_loop, X) < 300


def test_a_compiled_function_follows_the_arrays_in_scipys_frozen_distribution():
    loc = np.zeros(6)
    frozen = norm(loc)
    f = un.function(un.convert(lambda x: frozen.logpdf(x)), implementation="graph")
    f(X)
    loc += 3
    assert_close(f(X), frozen.logpdf(X))


def test_a_saved_likelihood_can_be_differentiated():
    def likelihood(x):
        return np.sum(stats.gamma(x[0], scale=x[1]).logsf(GRID)) + stats.binom.ppf(0.3, 9, x[0] / 3)

    f = un.convert(likelihood)
    un.save(file := io.BytesIO(), un.function(f, implementation="graph").trace(X))
    value, gradient = un.value_and_grad(un.load(io.BytesIO(file.getvalue())))(OTHER)
    assert_close([value, gradient], [likelihood(OTHER), un.grad(f)(OTHER).numpy()], 1e-10)


LACKING = {
    "scipy.stats.gumbel_r.logpdf": lambda x: stats.gumbel_r.logpdf(x),
    "scipy.stats.gumbel_r,": lambda x: stats.gumbel_r(x).pdf(1),
    "scipy.stats.gumbel_r.cdf": lambda x: stats.gumbel_r(1).cdf(x),
    "scipy.stats.norm.fit": lambda x: norm.fit(x),
    "scipy.stats.norm.entropy": lambda x: norm(x).entropy(),
    "scipy.stats.multivariate_normal.cdf": lambda x: JOINT.cdf(x),
    "scipy.stats.norm.pdf": lambda x: type(norm)(a=0).pdf(x),
}


@pytest.mark.parametrize("name", LACKING)
def test_what_we_lack_is_named(name):
    with pytest.raises(un.errors.UnifiedError, match=f"{name}.*define_op"):
        un.grad(un.convert(LACKING[name]))(X)


@pytest.mark.parametrize(
    "f",
    [
        norm.logpdf,
        JOINT.logpdf,
        lambda x: norm(x).logpdf(1),
        lambda x: stats.gamma.ppf(0.5, [x[0], x[1]]),
        lambda x: stats.multivariate_normal(x).logpdf(GRID),
    ],
)
def test_without_convert_scipy_does_not_drop_a_gradient(f):
    with pytest.raises(un.errors.DroppedGradientError):
        un.grad(lambda x: un.sum(f(x)))(X)
