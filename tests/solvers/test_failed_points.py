"""Fitting and sampling where the model fails at some points."""

import runpy

import numpy as np
import pytest
import scipy.optimize
from helpers import ROOT, assert_close, f64

import unified as un
from unified.errors import ConvergenceError, GradientError, LinAlgError
from unified.optimize import least_squares, minimize

METHODS = [
    *(None, "L-BFGS-B", "CG", "Newton-CG", "TNC", "SLSQP", "Nelder-Mead", "Powell", "COBYLA"),
    *("COBYQA", "trust-constr", "trust-ncg", "trust-exact", "trust-krylov"),
]


def root_of(x):
    """The square root, which raises unless `x` is positive."""
    return un.linalg.cholesky(un.reshape(x, (1, 1)))[0, 0]


def funnel(p):
    """Least at 0.1. It is nearly straight on the way there, so steps go too far."""
    return un.sum(un.sqrt(1 + 100 * (p - 0.1) ** 2)) + 0 * root_of(p[0])


@pytest.mark.parametrize("method", METHODS)
def test_every_method_backs_off(method):
    assert_close(minimize(funnel, [0.6, 0.3], method=method).x, [0.1, 0.1], atol=2e-3)


def test_minimize_backs_off_but_raises_at_the_start(mode):
    sample, seen = f64([[1, 0.95], [0.95, 1]]) / 100, []

    def cost(p):
        factor = un.linalg.cholesky(un.array([[p[0], p[1]], [p[1], p[2]]]))
        misfit = un.linalg.cho_solve((factor, True), sample)
        return 2 * un.sum(un.log(un.diagonal(factor))) + un.trace(misfit)

    found = minimize(cost, [1, 0, 1], method="L-BFGS-B", callback=seen.append, tol=1e-12)
    assert_close([found.x, seen[-1]], [sample.flat[[0, 1, 3]]] * 2, 1e-4)
    with pytest.raises(LinAlgError):
        minimize(cost, [1, 2, 1])
    with un.errstate(failure="nan"):
        assert not minimize(cost, [1, 2, 1]).success


def test_a_plain_nan_is_a_failure_too():
    found = minimize(lambda x: 10 * x - un.log(x), 0.9, method="L-BFGS-B")
    assert_close(found.x, 0.1, 1e-5)


@pytest.mark.parametrize("method", ["BFGS", "L-BFGS-B", "trust-exact"])
def test_a_slope_that_runs_into_failure_gives_the_best_point_and_no_success(method):
    found = minimize(lambda x: (x + 1) ** 2 + 0 * root_of(x), 1.0, method=method)
    assert 0 < found.x < 1e-3
    assert found.fun == pytest.approx((found.x.item() + 1) ** 2)
    assert not found.success
    assert "fun failed at" in found.message


@pytest.mark.parametrize("method", ["SLSQP", "trust-constr"])
def test_a_constraint_may_fail(method):
    above = {"type": "ineq", "fun": lambda x: root_of(x) - 0.1}
    found = minimize(lambda x: (x + 1) ** 2, 1.0, method=method, constraints=above)
    assert_close(found.x, 0.01, atol=1e-3)


@pytest.mark.parametrize("method", ["trf", "dogbox", "lm"])
def test_least_squares_backs_off_but_raises_at_the_start(mode, method):
    def residuals(p):
        return un.log(root_of(p[0])) - np.log(0.1), p[1] - 100

    assert_close(least_squares(residuals, [1.0, 99.0], method=method).x, [0.01, 100])
    with pytest.raises(LinAlgError):
        least_squares(residuals, [-1.0, 99.0], method=method)


def test_least_squares_backs_off_where_only_the_jacobian_fails():
    @un.custom_gradient
    def wary(x):
        return x, lambda g: g + 0 * root_of(x)

    # The first step ends near -0.6, where the residual is smaller.
    found = least_squares(lambda p: [un.arctan(wary(p[0]) - 0.25), p[1] - 9], [1.4, 9.0])
    assert_close(found.x, [0.25, 9])


@pytest.mark.slow
def test_a_fit_passes_rates_at_which_the_solution_blows_up():
    t = np.linspace(0, 1, 5)

    def residuals(p):
        y = un.integrate.odeint(lambda y, t: (p - 10) * y * y, 1.0, t)
        return y - 1 / (1 - 0.9 * t)

    assert_close(least_squares(residuals, 10.0).x, 10.9)
    assert_close(minimize(lambda p: un.sum(residuals(p) ** 2), 10.0).x, 10.9)
    with pytest.raises(ConvergenceError):
        least_squares(residuals, 12.0)


@pytest.mark.parametrize("method", ["trf", "dogbox", "lm"])
def test_a_jacobian_that_is_not_finite_names_the_parameter(mode, method):
    def residuals(p):
        return p["a"] - 2, un.sqrt(p["k"] ** 2) - 1

    with pytest.raises(GradientError, match=r"by x0\['k'\]\[1, 0\] = 0 it is nan") as caught:
        least_squares(residuals, {"a": 1.0, "k": f64([[2], [0]])}, method=method)
    assert "['a']" not in str(caught.value)
    assert isinstance(caught.value, ValueError)


def test_a_jacobian_that_turns_nan_later_names_it_too():
    @un.custom_gradient
    def wrong(x):
        return x, lambda g: un.where(x > 2, np.nan, g)

    with pytest.raises(GradientError, match="by x0 = "):
        least_squares(lambda x: wrong(x) - 10, 1.0)


def test_an_infinite_slope_may_hold_a_parameter_at_its_bound():
    found = least_squares(lambda p: un.sqrt(p) + 1, [1.0], bounds=(0, 9), method="dogbox")
    assert_close(found.x, [0])


def test_without_failures_least_squares_takes_the_path_of_scipy():
    def residuals(x):
        return [10 * (x[1] - x[0] ** 2), 1 - x[0]]

    expected = scipy.optimize.least_squares(
        residuals, [-1.2, 1], lambda x: [[-20 * x[0], 10], [-1, 0]]
    )
    found = least_squares(residuals, [-1.2, 1])
    assert (found.nfev, found.njev) == (expected.nfev, expected.njev)


@pytest.mark.slow
def test_the_sampler_of_the_examples_survives_a_model_that_blows_up():
    transition = runpy.run_path(str(ROOT / "examples" / "eight_schools.py"))["transition"]

    def potential(q):
        y = un.integrate.odeint(lambda y, t: q[0] * y * y, 1.0, [0.0, 1.0], rtol=1e-5)[-1]
        return (q[0] ** 2 + (y - 1) ** 2) / 2

    def chain(start):
        return un.scan(lambda q, _: (transition(q, 0.4)[0], q[0]), start, length=200)[1]

    transition.__wrapped__.__globals__["potential"] = potential
    draws = un.function(un.vmap(chain))(np.zeros((8, 1))).numpy()
    k = np.linspace(-8, 0.99, 10_000)
    mean = np.average(k, weights=np.exp(-(k**2 + (1 / (1 - k) - 1) ** 2) / 2))
    assert draws.max() < 1
    assert draws.mean() == pytest.approx(mean, abs=0.15)
