"""Integrals of functions and of samples, and the roots that have SciPy's conventions."""

import math

import numpy as np
import pytest
from helpers import assert_close, assert_like_original, f64, run
from scipy import integrate, interpolate, optimize, special, stats

import unified as un

quad = un.integrate.quad
X = f64([0.31, 0.72, 1.13, 1.64, 2.25, 2.96])


def test_an_integral_to_second_order_by_its_limit_and_its_parameter(mode):
    def area(p):
        return quad(lambda t, k: un.exp(-k * t), 0, p[0], args=(p[1],))[0]

    def closed_form(p):
        return -un.expm1(-p[0] * p[1]) / p[1]

    def orders(f):
        return lambda p: (f(p), un.hessian(f)(p))

    p = f64([2, 0.7])
    assert_close(run(orders(area), p), [x.numpy() for x in orders(closed_form)(p)], 1e-9)


@pytest.mark.parametrize(
    ("integral", "value", "slope"),
    [
        (lambda k: quad(lambda t: un.exp(-k * t * t), -np.inf, np.inf), 2**-0.5, -(2**-2.5)),
        (
            lambda k: quad(lambda t: t ** (k / 4 - 1) * un.exp(-t), 0, np.inf),
            1,
            special.psi(0.5) / 4,
        ),
        (lambda k: quad(lambda t: np.pi**0.5 * un.where(t < k, t, 0), 0, 3), 2, 2),
        (lambda k: quad(lambda t: np.pi**0.5 * abs(t - k), 3, 0, points=[k]), -2.5, -1),
    ],
    ids=["infinite", "singular", "jump", "kink, backwards"],
)
def test_hard_integrands(integral, value, slope):
    """Each is a multiple of the root of pi."""
    both = un.value_and_grad(lambda k: integral(k)[0] / np.pi**0.5)
    with un.config.override(tracing_implementation="graph"):
        assert_close(both(2.0), (value, slope), 1e-6)


def test_a_divergent_integral_raises():
    with pytest.raises(un.errors.ConvergenceError):
        quad(lambda t: 1 / t, 0, 1)


def test_many_integrals_and_complex_ones():
    found = un.vmap(lambda k: quad(lambda t: un.exp(1j * k * t), 0, 1, complex_func=True)[0])(X)
    assert_close(found, np.expm1(1j * X) / (1j * X), 1e-12)


def test_integrals_of_samples(mode):
    def calls(module):
        return lambda x: [
            module.simpson(x**2, x=x),
            module.simpson(np.outer(x[:5], x), dx=0.3, axis=0),
            module.simpson(x[:2]),
            module.cumulative_trapezoid(np.sin(x), x, initial=0),
        ]

    assert_like_original(calls(un.integrate), calls(integrate), X)


ROOTS = {
    "fsolve": lambda x: optimize.fsolve(lambda v: [v[0] ** 3 - x[0], v[1] * v[0] - x[1]], [1, 1]),
    "root": lambda x: optimize.root(lambda v, c: np.exp(v) - c, np.zeros(6), (x,), tol=1e-13).x,
    "secant": lambda x: optimize.newton(lambda v: v**3 - x[2], 1.0, tol=1e-13),
    "newton": lambda x: optimize.newton(lambda v: v**2 - x, np.ones(6), lambda v: 2 * v, tol=1e-13),
    "root_scalar": lambda x: x * optimize.root_scalar(lambda v: v**3 - x[0], bracket=(0, 2)).root,
}


@pytest.mark.parametrize("name", ROOTS)
def test_scipys_roots_in_converted_code(name):
    with un.config.override(tracing_implementation="graph"):
        assert_like_original(un.convert(ROOTS[name]), ROOTS[name], X)


def test_no_root_raises_or_is_reported():
    with pytest.raises(un.errors.ConvergenceError):
        un.optimize.newton(lambda v: v * v + 1, 0.5)
    x, _, ier, _ = un.optimize.fsolve(lambda v: v * v + 1, 0.5, full_output=True)
    assert ier == 5
    assert np.isnan(x.numpy()).all()


def test_a_jump_at_a_pole_moves():
    slope = un.grad(lambda s: quad(lambda t: un.atan(1 / (t - s)), 0, 2)[0])(0.7)
    assert_close(slope, np.arctan(-1 / 0.7) - np.arctan(1 / 1.3))


@pytest.mark.parametrize(
    "program",
    [
        lambda x: integrate.quad(stats.norm.pdf, 0, x[0])[0],
        lambda x: integrate.quad(math.sin, 0, x[0])[0],
        lambda x: integrate.quad(stats.gamma(x[4]).pdf, 0.5, 2)[0],
        lambda x: optimize.brentq(interpolate.CubicSpline(X, x - 1), 0.4, 2),
    ],
)
def test_a_solver_takes_a_librarys_function(program):
    with un.config.override(run_eagerly=True):
        assert_like_original(
            un.convert(lambda x: np.array(program(x))), lambda x: np.array(program(x)), X
        )


def test_fsolve_starts_from_a_singular_point():
    def corner(a):
        return un.optimize.fsolve(lambda x: [x[0] ** 2 + x[1] ** 2 - a, x[0] - x[1]], [0, 0])[0]

    assert_close(un.value_and_grad(corner)(2.0), (1.0, 0.25))


@pytest.mark.parametrize(
    ("program", "message"),
    [
        (
            lambda k: integrate.odeint(lambda y, t: -k * y, 1, [0, 1], full_output=True),
            "full_output=",
        ),
        (
            lambda k: optimize.minimize(lambda y: (y[0] - k) ** 2, [0]).fun,
            "of scipy.optimize.minimize",
        ),
    ],
)
def test_what_we_lack_is_named_if_a_callback_closes_over_the_parameter(program, message):
    with pytest.raises(un.errors.ConversionError, match=message):
        un.grad(un.convert(program))(1.0)
