"""Equations that jump, and states that the absolute tolerance swamps."""

import numpy as np
import pytest
from helpers import assert_close, f64

import unified as un

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _without_compiling():
    with un.config.override(tracing_implementation="graph"):
        yield


def last(slope, end=4.0, start=0.0):
    """The final state, as a function of the parameter of `slope(y, t, p)`."""
    return lambda p: un.integrate.odeint(slope, start, [0, end], (p,))[-1]


def converted_dose(y, t, s):
    if t < s:
        return 1 - y / 2
    return -y / 2


DOSE = last(lambda y, t, s: un.where(t < s, 1.0, 0.0) - y / 2)
#: A function, and its slope at 1.
SLOPES = {
    "time": (DOSE, np.exp(-1.5)),
    "branch": (last(un.convert(converted_dose)), np.exp(-1.5)),
    "state": (last(lambda y, t, a: un.where(y < 1, a, 3.0), end=2), 3),
    "level": (last(lambda y, t, c: un.where(y < c, 1.0, 3.0), end=2), -2),
    "floor": (last(lambda y, t, p: un.floor(t / p), end=2.5), -3),
    "table": (
        last(lambda y, t, s: un.asarray([1.0, 5, 2])[un.searchsorted(s * f64([1, 2]), t)]),
        2,
    ),
    "friction": (lambda v: last(lambda y, t, _: -1 - y / abs(y) / 2, start=v)(0.0), 1 / 3),
    "over a root": (
        lambda v: last(lambda y, t, _: -1 - y / un.sqrt(y @ y) / 2, start=v[None])(0.0)[0],
        1 / 3,
    ),
    # The integral of the wrapped angle is `(4 * w - 2 * pi) ** 2 / (2 * w)`.
    "wrapped angle": (last(lambda y, t, w: un.angle(un.exp(1j * w * t))), 8 - 2 * np.pi**2),
    "pole": (last(lambda y, t, s: un.atan(1 / (t - s))), np.arctan(-1) - np.arctan(1 / 3)),
    "backwards": (last(lambda y, t, s: un.sign(t + s), end=-3), -2),
}


@pytest.mark.parametrize("name", SLOPES)
def test_a_switch_moves_with_its_parameter(name):
    f, slope = SLOPES[name]
    assert_close(un.grad(f)(f64(1.0)), slope, 1e-5)


DAYS = np.arange(101.0)


@pytest.mark.parametrize(
    "is_dosed",
    [
        lambda t: un.floor(t) == 50,
        lambda t: un.asarray(DAYS == 50)[un.minimum(t.astype(int), 100)],
        lambda t: un.searchsorted(DAYS, t) == 51,
    ],
)
def test_no_step_passes_over_a_dose_from_a_schedule(is_dosed):
    total = last(lambda y, t, dose: dose * is_dosed(t) - y / 100, end=99)
    share = 100 * (np.exp(-0.48) - np.exp(-0.49))
    assert_close(un.value_and_grad(total)(2.0), (2 * share, share), 1e-5)


@pytest.mark.exhaustive
def test_compiled_and_to_second_order():
    assert_close(un.function(un.grad(DOSE), implementation="native")(1.0), np.exp(-1.5), 1e-5)
    assert_close(un.hessian(DOSE)(1.0), np.exp(-1.5) / 2, 1e-5)


def test_a_fit_finds_the_time_of_a_switch():
    times = np.linspace(0, 4, 9)
    data = 2 * (np.exp((np.minimum(times, 1.7) - times) / 2) - np.exp(-times / 2))

    def residuals(s):
        return un.integrate.odeint(lambda y, t: un.where(t < s, 1, 0) - y / 2, 0.0, times) - data

    assert_close(un.optimize.least_squares(residuals, 1.2).x, 1.7, 1e-5)


@pytest.mark.parametrize("end", [1.01, 1.1, 1.5])
def test_sliding_along_a_threshold_warns(end):
    def sliding(c):
        def slope(y, t):
            return un.where(y < c, 1.0, -1.0)

        return un.integrate.odeint(slope, 0.0, [0, end], rtol=1e-3, atol=1e-3)[-1]

    with pytest.warns(un.errors.SwitchWarning, match="may be wrong"):
        un.grad(sliding)(1.0)


def test_a_state_far_below_the_absolute_tolerance_warns():
    with pytest.warns(un.errors.ToleranceWarning, match="swamps element 0"):
        last(lambda y, t, k: k * y, end=10, start=1e-9)(0.5)


def test_a_state_that_only_decays_does_not_warn():
    assert_close(last(lambda y, t, k: -k * y, end=60, start=1.0)(1.0), 0, atol=1e-7)


def test_friction_that_stops_a_vector_warns():
    def slope(y, t):
        return un.concat([y[2:], -y[2:] / un.linalg.norm(y[2:])])

    def distance(speed):
        start = speed * f64([0, 0, 0.6, 0.8])
        return un.integrate.odeint(slope, start, [0, 2.0], rtol=1e-4, atol=1e-4)[-1, 0]

    with pytest.warns(un.errors.SwitchWarning, match="may be wrong"):
        un.function(un.grad(distance), implementation="native")(1.0)
