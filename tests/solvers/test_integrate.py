"""`odeint`, against closed forms and SciPy."""

import math

import numpy as np
import pytest
import scipy.integrate
from helpers import assert_close, f32, run

import unified as un
from unified.errors import ConvergenceError
from unified.integrate import odeint

pytestmark = pytest.mark.slow

TIMES = np.array([0.0, 0.3, 0.3, 1.1, 2.0])
RATES = np.array([1.5, 1.0, 1.0, 3.0])


def decay(y, t, k=1.0):
    return -k * y


def predators(y, t, p):
    return [p[0] * y[0] - p[1] * y[0] * y[1], p[2] * y[0] * y[1] - p[3] * y[1]]


def by_scipy(p, times):
    options = {"method": "DOP853", "rtol": 1e-13, "atol": 1e-13, "t_eval": times}
    y0, span = np.ones(2, p.dtype), times[[0, -1]]
    return scipy.integrate.solve_ivp(lambda t, y: predators(y, t, p), span, y0, **options).y.T


def test_value_and_gradient_match_scipy(mode):
    times = np.linspace(0, 4, 30)

    def loss(p):
        ys = odeint(predators, [1, 1], times, (p,), rtol=1e-9, atol=1e-9)
        return un.sum(ys[:, 0]), ys

    gradient, ys = run(un.grad(loss, has_aux=True), RATES)
    assert_close(ys, by_scipy(RATES, times), rtol=2e-8)
    moved = [by_scipy(RATES + step, times).imag / 1e-20 for step in 1e-20j * np.eye(4)]
    assert_close(gradient, [slopes[:, 0].sum() for slopes in moved], rtol=1e-7)


@pytest.mark.parametrize("tolerance", [1e-4, 1e-8, 1e-12])
def test_error_follows_the_tolerance_between_the_steps_too(tolerance):
    times = np.linspace(0, 3, 301)
    ys = odeint(lambda y, t: y * un.cos(t), 1.0, times, rtol=tolerance, atol=tolerance)
    assert_close(ys, np.exp(np.sin(times)), rtol=20 * tolerance)


def test_nested_state_backwards_in_time(mode):
    def spring(t, y):
        return {"v": -y["x"], "x": y["v"]}

    y0 = {"x": np.ones((2, 1)), "v": np.zeros((2, 1))}
    ys = run(lambda y0, t: odeint(spring, y0, t, tfirst=True), y0, -TIMES)
    angles = TIMES[:, None, None] * np.ones((2, 1))
    assert_close(ys, {"x": np.cos(angles), "v": np.sin(angles)}, atol=1e-7)


def test_dtypes_and_small_sizes(mode):
    ys = run(lambda y0: odeint(decay, y0, TIMES, (np.float64(2),)), f32([1]))
    assert ys.dtype == un.float32
    assert_close(ys, np.exp(-2 * TIMES)[:, None], atol=1e-4)
    assert_close(run(lambda: odeint(decay, 1 + 0j, TIMES, 1j)), np.exp(-1j * TIMES))
    assert_close(run(lambda: odeint(decay, 3, [5])), [3.0])
    assert run(lambda: odeint(decay, np.ones(0), TIMES)).shape == (5, 0)


def test_hmax_finds_a_short_pulse_and_func_is_not_called_past_the_end():
    def pulse(y, t):
        return un.exp(-(((t - 7) / 0.01) ** 2)) + 0 * un.sqrt(10 - t)

    assert_close(odeint(pulse, 0.0, [0, 10], hmax=0.01)[1], 0.01 * math.sqrt(math.pi), rtol=1e-5)


@pytest.mark.parametrize("direction", ["forward", "reverse"])
def test_derivatives_by_start_times_args_and_closure(mode, direction):
    def solution(y0, t, k, c):
        return odeint(lambda y, t, k: -k * c * t * y, y0, t, (k,))

    def exact(y0, t, k, c):
        return y0 * un.exp(-k * c * (t**2 - t[0] ** 2) / 2)

    args = 2.0, 2.5 - TIMES, 0.5, 0.7
    found = run(un.jacobian(solution, (0, 1, 2, 3), mode=direction), *args)
    assert_close(found, un.jacobian(exact, (0, 1, 2, 3))(*args), rtol=2e-7, atol=1e-9)


def test_a_variable_that_func_reads_has_a_gradient(mode):
    k = un.Variable(2.0)
    with un.Tape() as tape:
        y = run(lambda: odeint(lambda y, t: -k * y, 1.0, [0, 1])[1])
    assert_close(tape.gradient(y, k), -math.exp(-2))


def test_derivatives_are_accurate_where_the_solution_rests(mode):
    by_start = run(un.grad(lambda y0: odeint(decay, y0, [0, 10])[1]), 0.0)
    assert_close(by_start, math.exp(-10), atol=2e-8)
    forced = run(un.grad(lambda a: odeint(lambda y, t: a * un.cos(9 * t), 0.0, [0, 3])[1]), 0.0)
    assert_close(forced, math.sin(27) / 9)


@pytest.mark.exhaustive
def test_second_derivatives_are_accurate_where_the_first_rest(mode):
    def end(a):
        return odeint(lambda y, t: a * a * un.cos(9 * t), 0.0, [0, 1])[1]

    assert_close(run(un.grad(un.grad(end)), 0.0), 2 * math.sin(9) / 9)


@pytest.mark.exhaustive
def test_the_checker_passes():
    def pendulum(y0, end, k):
        return odeint(lambda y, t: -k * un.sin(y) + t, y0, [0.0, end])

    assert un.check_gradients(pendulum, f32(0.7), 0.5, 1.3, forward=True)
    assert un.check_gradients(lambda k: pendulum(0.7, 0.5, k), 1.3, order=2, forward=True)


def test_the_checker_is_not_misled_by_the_choice_of_steps():
    def populations(p):
        return odeint(predators, [1, 1], [0, 5, 10], (p,), rtol=1e-3)

    assert un.check_gradients(populations, RATES)


def test_trial_steps_that_give_nan_leave_no_trace(mode):
    @un.custom_gradient
    def power(y):  # Overshooting 0 gives NaN, which no mask stops in a rule of the user's.
        return un.exp(un.log(y)), lambda g: g * un.exp(un.log(y)) / y

    def end(k):
        return odeint(lambda y, t: -k * power(y), 1.0, [0, 40], rtol=1e-5, atol=1e-5)[1]

    assert_close(run(un.grad(end), 1.0), 0.0, atol=1e-5)


def test_vmap_inside_and_outside_a_gradient(mode):
    def end(k, t):
        return odeint(decay, 1.0, [0.0, t], (k,))[1]

    ks, ends = np.array([0.1, 5.0, 1.0]), np.array([1.0, 0.5, -1.0])
    slopes = -ends * np.exp(-ks * ends)
    assert_close(run(un.vmap(un.grad(end)), ks, ends), slopes)
    assert_close(run(un.grad(lambda ks: un.sum(un.vmap(end)(ks, ends))), ks), slopes)


def test_it_compiles_to_loops_alone():
    gradient = un.function(un.grad(lambda k: odeint(decay, 1.0, TIMES, k)[-1]))
    assert gradient.trace(1.0).host_ops == set()


def test_eager_calls_see_every_change():
    rate = np.ones(1)
    for value in (1.0, 2.0, 3.0):
        rate[:] = value
        ys = odeint(lambda y, t: -rate * y + 0 * y**value, [1.0], [0, 1])  # noqa: B023
        assert_close(ys[1], [math.exp(-value)])


def test_python_may_branch_unless_a_graph_is_needed():
    def end(y0):
        return odeint(lambda y, t: -y if t < 5 else y, y0, [0, 1])[1]

    assert_close(end(1.0), math.exp(-1))
    with pytest.raises(un.errors.TracingError, match="odeint traces its function"):
        un.grad(end)(1.0)


@pytest.mark.exhaustive
def test_solvers_nest(mode):
    def shot(target):  # The rate at which 1 decays to `target`.
        return un.optimize.root(lambda k: odeint(decay, 1.0, [0, 1], k)[1] - target, 1.0).x

    def implicit(k):
        def slope(y, t):
            return un.optimize.root(lambda v: un.exp(v) - un.exp(-k * y), 0.0).x

        return odeint(slope, 1.0, [0, 0.1])[1]

    assert_close(run(un.value_and_grad(shot), 0.5), (math.log(2), -2))
    assert_close(run(un.grad(implicit), 1.0), -0.1 * math.exp(-0.1))


def test_func_prints_no_more_for_a_gradient(mode, capsys):
    def slope(y, t):
        un.debug_print("{}", t)
        return -y

    def end(y0):
        return odeint(slope, y0, [0, 0.1])[1]

    run(end, 1.0)
    printed = capsys.readouterr().out
    run(un.grad(end), 1.0)
    assert capsys.readouterr().out == printed != ""


FAILURES = {
    "steps": (ConvergenceError, "max_steps = 5", lambda y: odeint(decay, y, TIMES, max_steps=5)),
    "pole": (
        ConvergenceError,
        "blows up",
        lambda y: odeint(lambda y, t: y * y, y, [0, 2], rtol=1e-3),
    ),
    "nan": (ConvergenceError, "t = 1,", lambda y: odeint(lambda y, t: un.sqrt(1 - t), y, [0, 2])),
    "start": (FloatingPointError, "cannot start", lambda y: odeint(decay, y / 0, TIMES)),
    "unsorted": (ValueError, "sort them", lambda y: odeint(decay, y, [0, 2 * y, 1])),
    "nan time": (ValueError, "finite", lambda y: odeint(decay, y, [0, np.nan])),
    "no times": (ValueError, "vector of times", lambda y: odeint(decay, y, 1.0)),
    "tolerance": (ValueError, "negative", lambda y: odeint(decay, y, TIMES, atol=-y)),
    "shape": (ValueError, r"has shape \(2,\)", lambda y: odeint(lambda y, t: [y, y], y, TIMES)),
    "complex": (TypeError, "make y0 complex", lambda y: odeint(decay, y, TIMES, 1j)),
}


@pytest.mark.parametrize("name", FAILURES)
def test_a_failure_raises(mode, name):
    error, text, call = FAILURES[name]
    with pytest.raises(error, match=text) as caught:
        run(call, 1.0)
    assert "test_integrate.py" in str(caught.value)


def test_a_failure_raises_from_one_lane_and_from_a_gradient(mode):
    def end(k):
        return odeint(decay, 1.0, [0, 1], k, max_steps=30)[1]

    for call, k in ((un.vmap(end), np.array([1.0, 1e4])), (un.grad(end), 1e4)):
        with pytest.raises(ConvergenceError, match="max_steps"):
            run(call, k)


def test_func_cannot_write_to_outer_tensors():
    calls = un.Variable(0.0)
    with pytest.raises(ValueError, match="writes to a tensor"):
        odeint(lambda y, t: calls.assign_add(1.0), 1.0, TIMES)
