"""`sparse=True` in the solvers, against closed forms, SciPy and the dense solvers."""

import numpy as np
import pytest
import scipy.optimize
from helpers import assert_close, peak_megabytes, run

import unified as un


def second_differences(u):
    padded = np.concatenate([np.zeros(1), u, np.zeros(1)])
    return (padded[:-2] - 2 * u + padded[2:]) * (len(u) + 1) ** 2


def bratu(u, rate):
    return second_differences(u) + rate * np.exp(u)


def middle_of_bratu(rate):
    """From the closed form of the continuous problem."""
    angle = scipy.optimize.brentq(lambda a: a - np.sqrt(2 * rate) * np.cosh(a / 4), 0, 4)
    return 2 * np.log(np.cosh(angle / 4))


@pytest.mark.exhaustive
def test_a_large_root_and_its_slope():
    def middle(rate):
        return un.optimize.root(bratu, np.zeros(20_001), (rate,), sparse=True).x[10_000]

    expected = middle_of_bratu(1), (middle_of_bratu(1 + 1e-5) - middle_of_bratu(1 - 1e-5)) / 2e-5
    assert peak_megabytes(lambda: assert_close(un.value_and_grad(middle)(1.0), expected)) < 300


@pytest.mark.usefixtures("mode")
def test_a_laplace_approximation_has_the_derivatives_of_the_dense_one():
    rng = np.random.default_rng(0)
    group, counts = rng.integers(9, size=60), rng.poisson(1, 60)

    def joint(u, s):
        prior = un.sum(un.diff(u) ** 2 + u[1:] ** 2) / (2 * s**2)
        return un.sum(un.exp(u[group]) - counts * u[group]) + prior

    def marginal(s, sparse):
        u = un.optimize.root(un.grad(joint), np.zeros(9), (s,), sparse=sparse).x
        curvature = un.hessian(joint, sparse=sparse)(u, s)
        return (
            joint(u, s)
            + (un.sparse.logdet(curvature) if sparse else un.linalg.slogdet(curvature)[1]) / 2
        )

    with un.config.override(tracing_implementation="graph"):
        expected = un.hessian(marginal)(0.5, False).numpy()
    assert_close(run(un.hessian(marginal), 0.5, True), expected)


def test_a_root_that_fails_raises():
    with pytest.raises(un.errors.ConvergenceError):
        un.optimize.root(lambda x: x**2 + 1, np.ones(3), sparse=True)


def test_a_saved_root_stays_sparse(tmp_path):
    def solve(rate):
        return un.optimize.root(bratu, np.zeros(5001), (rate,), sparse=True).x[2500]

    un.function(solve).trace(1.0).save(tmp_path / "f")
    assert_close(un.load(tmp_path / "f")(2.0), middle_of_bratu(2))


def test_minimize_with_constraints():
    """The nearest point to `targets` on each of many circles."""
    targets = 1 + np.random.default_rng(0).random((2000, 2))
    on_circles = {"type": "eq", "fun": lambda x: un.sum(x**2, 1) - 1}
    fit = un.optimize.minimize(
        lambda x: un.sum((x - targets) ** 2), targets / 2, constraints=on_circles, sparse=True
    )
    assert fit.success
    assert fit.jac[0].nnz == 4000
    assert_close(fit.x, targets / np.linalg.norm(targets, axis=1, keepdims=True), 1e-6)
    with pytest.raises(un.errors.ArgumentError, match="trust-constr"):
        un.optimize.minimize(un.sum, np.ones(2), method="SLSQP", sparse=True)


def test_least_squares():
    def broyden(x):
        padded = np.concatenate([np.zeros(1), x, np.zeros(1)])
        return (3 - x) * x + 1 - padded[:-2] - 2 * padded[2:]

    fit = un.optimize.least_squares(broyden, -np.ones(20_000), sparse=True)
    assert fit.jac.nnz == 3 * 20_000 - 2
    assert np.abs(broyden(fit.x.numpy())).max() < 1e-8
    with pytest.raises(un.errors.GradientError, match=r"x0\[1\] = 0 it is inf in residual 1"):
        un.optimize.least_squares(lambda x: un.sqrt(x) - 2, np.array([1.0, 0.0]), sparse=True)


@pytest.mark.exhaustive
@pytest.mark.parametrize("solver", ["solve_ivp", "odeint"])
def test_a_large_stiff_equation_and_its_slope(solver):
    """The lowest mode of the heat equation decays at its eigenvalue."""
    size, options = 5000, {"rtol": 1e-7, "atol": 1e-9, "sparse": True}
    start = np.sin(np.pi * np.arange(1, size + 1) / (size + 1))
    rate = (2 * (size + 1) * np.sin(np.pi / (2 * size + 2))) ** 2

    def total(k):
        def slope(t, u):
            return k * second_differences(u)

        if solver == "odeint":
            return un.integrate.odeint(slope, start, [0, 0.1], tfirst=True, **options)[-1].sum()
        return un.integrate.solve_ivp(slope, (0, 0.1), start, "BDF", **options).y[:, -1].sum()

    value = start.sum() * np.exp(-0.1 * rate)
    with un.config.override(tracing_implementation="graph"):
        assert_close(un.value_and_grad(total)(1.0), (value, -0.1 * rate * value), 1e-5)
