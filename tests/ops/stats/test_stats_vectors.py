"""The distributions of vectors, against SciPy."""

import numpy as np
import pytest
import scipy.stats
from helpers import assert_close, run

import unified as un

RNG = np.random.default_rng(0)
ROOT = RNG.normal(size=(3, 3))
COV, MEAN, SHARES = ROOT @ ROOT.T + np.eye(3), np.array([0.5, -1, 2]), np.array([0.2, 0.3, 0.5])
CALLS = [
    *[("multivariate_normal", RNG.normal(size=x), MEAN, COV) for x in (3, (4, 3), (2, 1, 3), ())],
    ("multivariate_normal", RNG.normal(size=(1, 3)), MEAN, SHARES),
    ("multivariate_normal", RNG.normal(size=(2, 4, 3)), MEAN, 2),
    ("multivariate_normal", RNG.normal(size=3), None, np.tril(COV)),
    ("multivariate_normal", RNG.normal(size=4), 0.5, 2.0),
    ("multivariate_normal", RNG.normal(size=(4, 1)), [0.5], [[2.0]]),
    ("multivariate_normal", 0.3),
    ("multivariate_normal", MEAN, None, scipy.stats.Covariance.from_precision(COV)),
    ("multivariate_normal", RNG.normal(size=(4, 3)), MEAN, COV, True),
    ("multivariate_normal", [[1, 2, 0], [1, 2, 3]], [0, 0, 0], [2, 3, 0], True),
    ("multivariate_normal", [ROOT[:, 0], MEAN], None, ROOT[:, :2] @ ROOT[:, :2].T, True),
    ("dirichlet", SHARES, [0.5, 2, 3]),
    ("dirichlet", SHARES[:2], [0.5, 2, 3]),
    ("dirichlet", [0, 0.5, 0.5], [1, 2, 3]),
    ("dirichlet", [0, 0.5, 0.5], [2, 2, 3]),
    ("dirichlet", RNG.dirichlet(SHARES + 1, 4).T, [0.5, 2, 3]),
    ("dirichlet", RNG.dirichlet(SHARES + 1, 1).T[:2], [0.5, 2, 3]),
    ("multinomial", [1, 2, 3], 6, SHARES),
    ("multinomial", [[1, 2, 3], [0, 0, 5], [-1, 4, 3], [0.5, 2.5, 3]], [[6], [5]], SHARES),
    ("multinomial", [0, 2], 2, [[0, 1], [1, 0], [-0.5, 1.5]]),
]


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call[0])
def test_values_and_shapes_frozen_or_not(call):
    name, x, *parameters = call
    ours, theirs = getattr(un.stats, name), getattr(scipy.stats, name)
    for method in ("pmf", "logpmf") if name == "multinomial" else ("pdf", "logpdf"):
        expected = getattr(theirs, method)(x, *parameters)
        assert_close(getattr(ours, method)(x, *parameters), expected, 1e-11)
        assert_close(getattr(ours(*parameters), method)(x), expected, 1e-11)


def test_moments():
    assert_close(un.stats.dirichlet(SHARES).mean(), scipy.stats.dirichlet(SHARES).mean())
    assert_close(un.stats.dirichlet.var(SHARES), scipy.stats.dirichlet.var(SHARES))
    assert_close(un.stats.multinomial(7, SHARES).mean(), 7 * SHARES)
    frozen = un.stats.multivariate_normal(MEAN, 2)
    assert_close([frozen.mean, frozen.cov], [MEAN, 2 * np.eye(3)])


def likelihood(v, stats):
    """The last covariance has rank 2, and turns with `v`. The one before has equal eigenvalues."""
    plane, shares = ROOT[:, :2] + v[:, None] ** 2, v / v.sum()
    normal = stats.multivariate_normal
    return (
        normal.logpdf(ROOT, v, COV + v[:, None] * v).sum()
        + normal.logpdf(MEAN, v, v, allow_singular=False)
        + normal.logpdf(MEAN, v, v[0], allow_singular=True)
        + normal.logpdf(plane @ v[:2], None, plane @ plane.T, allow_singular=True)
        + stats.dirichlet.logpdf(shares, 1 + v)
        + stats.multinomial.logpmf([2, 0, 3], 5, shares)
    )


def test_two_derivatives(mode):
    start, step = np.array([0.7, 1.1, 1.6]), 1e-4 * np.eye(3)

    def slopes(v):
        return (
            np.array(
                [likelihood(v + h, scipy.stats) - likelihood(v - h, scipy.stats) for h in step]
            )
            / 2e-4
        )

    gradient = un.grad(lambda v: likelihood(v, un.stats))
    first, second = run(lambda v: un.jvp(gradient, (v,), (np.eye(3)[0],)), start)
    assert_close(first, slopes(start), 1e-6)
    assert_close(second, (slopes(start + step[0]) - slopes(start - step[0])) / 2e-4, 1e-4)


def test_mapped_covariances_of_which_one_fails():
    with un.errstate(failure="nan"):
        for covs in (np.stack([COV, -COV]), np.stack([SHARES, -SHARES])):
            result = un.vmap(lambda cov: un.stats.multivariate_normal.logpdf(MEAN, -MEAN, cov))(
                covs
            )
            assert_close(
                result, [scipy.stats.multivariate_normal.logpdf(MEAN, -MEAN, covs[0]), np.nan]
            )


def test_probabilities_have_to_sum_to_one_within_their_rounding():
    assert np.isnan(un.stats.multinomial.pmf([1, 1], 2, [0.3, 0.3]))
    assert_close(un.stats.multinomial.pmf([1, 1], 2, np.float32([0.1, 0.9])), 0.18)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (("multivariate_normal", MEAN, MEAN, np.eye(2)), r"\(3,\) and \(2, 2\)"),
        (("multivariate_normal", MEAN, MEAN, np.ones((3, 3))), "positive definite"),
        (("multivariate_normal", MEAN, MEAN, [1, 0, 1]), "positive definite"),
        (("multivariate_normal", MEAN, MEAN, -COV, True), "positive semidefinite"),
        (("multivariate_normal", np.ones((4, 2))), "last axis of x"),
        (("dirichlet", SHARES, [1, 0, 1]), "alpha should be positive"),
        (("dirichlet", SHARES, np.ones((3, 1))), "alpha should be a vector"),
        (("dirichlet", SHARES, np.ones(5)), "as many components"),
        (("dirichlet", [-0.5, 1.5], [1, 1]), "from 0 to 1"),
        (("dirichlet", [0, 1], [0.5, 1]), "where alpha is below 1"),
        (("dirichlet", [0.5, 0.6], [1, 1]), "sum to 1"),
        (("multinomial", [1, 1], 2, SHARES), "same last axis"),
    ],
)
def test_what_scipy_refuses(call, message):
    name, *args = call
    method = "logpmf" if name == "multinomial" else "logpdf"
    with pytest.raises(ValueError):  # noqa: PT011 (in its own words)
        getattr(getattr(scipy.stats, name), method)(*args)
    with pytest.raises(ValueError, match=message):
        getattr(getattr(un.stats, name), method)(*args)
