"""`solve_ivp`: its options and results, stiff equations, and events."""

import io

import numpy as np
import pytest
import scipy.integrate
import scipy.linalg
from helpers import assert_close, f64

import unified as un

solve_ivp = un.integrate.solve_ivp
TIGHT = {"rtol": 1e-10, "atol": 1e-12}
pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _without_compiling():
    """A solver takes seconds to compile, so only the tests that ask for that do it."""
    with un.config.override(tracing_implementation="graph"):
        yield


def spring(t, y, k=1.0):
    return [y[1], -k * y[0]]


def event(function, **attributes):
    vars(function).update(attributes)
    return function


@pytest.mark.parametrize("method", ["RK45", "Radau"])
def test_values_at_given_times_backwards_too(method):
    for span, times in (((0, 3), f64([0, 0.4, 3])), ((0, -2), f64([-0.5, -2]))):
        found = solve_ivp(spring, span, [0, 2], method, times, args=(4.0,), rtol=1e-7, atol=1e-9)
        assert (found.success, found.status) == (True, 0)
        assert_close(found.t, times)
        assert_close(found.y, np.array([np.sin(2 * times), 2 * np.cos(2 * times)]), 0, 1e-6)


def test_the_steps_are_scipys():
    ours, theirs = (f(spring, (0, 5), [0, 1]) for f in (solve_ivp, scipy.integrate.solve_ivp))
    assert_close([ours.t, ours.y], [theirs.t, theirs.y], 1e-9, 1e-12)
    assert ours.nfev == theirs.nfev


def test_dense_output_with_derivatives_by_the_time_and_a_parameter():
    def height(p):
        return solve_ivp(spring, (0, 2), [1, 0], dense_output=True, args=[p[1]], **TIGHT).sol(p[0])[
            0
        ]

    expected = np.cos(1.4), f64([-2 * np.sin(1.4), -0.7 / 4 * np.sin(1.4)])
    for f in (un.value_and_grad(height), un.function(un.value_and_grad(height))):
        assert_close(f(f64([0.7, 4])), expected, 1e-7)


def test_traced_steps_give_only_their_ends():
    def solution(end):
        return solve_ivp(lambda t, y: -y, (0, end), [2.0], **TIGHT)

    last = un.function(un.value_and_grad(lambda end: solution(end).y[0, -1]))
    assert_close(last(1.0), (2 / np.e, -2 / np.e), 1e-8)
    for use in (
        lambda x: x.y.sum(),
        lambda x: x.y[:, 1],
        lambda x: np.sin(x.t),
        lambda x: len(x.t),
    ):
        with pytest.raises(un.errors.TracingError, match="t_eval"):
            un.function(lambda end, use=use: use(solution(end)))(1.0)


def test_a_complex_state_under_vmap():
    def last(w):
        return solve_ivp(lambda t, y: 1j * w * y, (0, 1), [1 + 0j], "BDF", [1], rtol=1e-7).y[0, 0]

    assert_close(un.vmap(last)(f64([1, 3])), np.exp(1j * f64([1, 3])), 1e-5)


def test_a_failure_is_reported_and_its_solution_refused():
    found = solve_ivp(lambda t, y: y * y, (0, 2), [1.0], t_eval=[2])
    assert (found.success, found.status) == (False, -1)
    with pytest.raises(un.errors.ConvergenceError, match="blows up"):
        found.y  # noqa: B018
    with un.errstate(failure="nan"):
        assert np.isnan(solve_ivp(lambda t, y: y * y, (0, 2), [1.0], t_eval=[2]).y.numpy()).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "Euler"}, "method should be one of"),
        ({"t_eval": [2]}, "within t_span"),
        ({"t_eval": [0.5, 0.2]}, "sorted"),
        ({"y0": 1.0}, "y0 should be a vector"),
        ({"args": 3.0}, "args should be a tuple"),
        ({"fun": lambda t, y: [1, 2, 3]}, "fun should give the shape"),
        ({"events": lambda t, y: y}, "one real number"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(un.errors.UnifiedError, match=message):
        solve_ivp(**{"fun": spring, "t_span": (0, 1), "y0": [0, 1]} | options)


# Stiff equations

RATES = f64([[-1e6, 1e6 - 1], [0, -1]])


def test_a_stiff_equation_compiled_with_its_gradient_and_saved():
    def last(k):
        found = solve_ivp(lambda t, y: k * RATES @ y, (0, 2), [0, 1], "Radau", [2], rtol=1e-8)
        return found.y[0, 0], found.nfev

    both = un.function(un.value_and_grad(last, has_aux=True), implementation="native")
    (value, calls), slope = both(0.5)
    y = scipy.linalg.expm(RATES)[:, 1]
    assert_close((value, slope), (y[0], -2 * y[0]), 1e-5)
    assert calls < 3000
    un.save(file := io.BytesIO(), un.function(last).trace(0.5))
    assert_close(un.load(io.BytesIO(file.getvalue()))(0.5)[0], y[0], 1e-5)


@pytest.mark.exhaustive
def test_the_second_derivative_of_a_stiff_equation():
    def last(k):
        def slope(t, y):
            return -1e5 * (y - un.cos(k * t))

        return solve_ivp(slope, (0, 1), [1.0], "Radau", [1], rtol=1e-6, atol=1e-8).y[0, 0]

    assert_close(un.hessian(last)(1.0), -np.cos(1), 1e-3)


def test_odeint_copes_with_a_stiff_equation_by_itself():
    def last(k):
        return un.integrate.odeint(lambda y, t: k * RATES @ y, f64([0, 1]), [0, 2], rtol=1e-6)[1, 0]

    expected = scipy.linalg.expm(RATES)[0, 1]
    assert_close(un.value_and_grad(last)(0.5), (expected, -2 * expected), 1e-4)


# Events


def test_events_are_scipys():
    events = [
        event(lambda t, y: y[0], direction=-1),
        event(lambda t, y: y[1] - 0.5, terminal=3),
        lambda t, y: y[0] - 5,
    ]
    ours, theirs = (
        f(spring, (0, 20), [0, 1], t_eval=np.arange(20), events=events, rtol=1e-8, atol=1e-10)
        for f in (solve_ivp, scipy.integrate.solve_ivp)
    )
    assert ours.status == theirs.status == 1
    assert_close([ours.t, ours.y], [theirs.t, theirs.y], 1e-7, 1e-9)
    assert_close(ours.t_events, theirs.t_events, 1e-8)
    assert_close(ours.y_events[:2], theirs.y_events[:2], 1e-7, 1e-9)


def landing(p):
    """The time and the speed at which a body lands from the height `p[0]`, under gravity `p[1]`."""
    ground = event(lambda t, y: y[0], terminal=True)
    fall = solve_ivp(lambda t, y: [y[1], -p[1]], (0, 9), [p[0], 0], events=ground, **TIGHT)
    return un.stack([fall.t_events[0][0], fall.y[1, -1]])


def landing_in_closed_form(p):
    return un.stack([un.sqrt(2 * p[0] / p[1]), -un.sqrt(2 * p[0] * p[1])])


@pytest.mark.parametrize("transform", [un.jacobian, lambda f: un.function(un.hessian(f))])
def test_an_event_has_a_differentiable_time_and_state(transform):
    p = f64([4, 2])
    assert_close(transform(landing)(p), transform(landing_in_closed_form)(p).numpy(), 1e-7, 1e-9)


def test_traced_a_missing_event_is_not_made_up():
    with pytest.raises(IndexError, match="has found 0 of these events"):
        un.function(landing)(f64([400, 2]))


def test_scipys_own_spelling_with_an_event():
    def level(t, y, k):
        return y[0] - 0.5

    level.terminal = True

    def half_life(k):
        found = scipy.integrate.solve_ivp(
            lambda t, y, k: -k * y, (0, 9), [1], args=(k,), events=level, **TIGHT
        )
        return found.t_events[0][0] if found.status == 1 else 9.0

    both = un.value_and_grad(un.convert(half_life))
    for f in (both, un.function(both)):
        assert_close(f(2.0), (np.log(2) / 2, -np.log(2) / 4), 1e-7)


def test_a_derivative_at_times_that_end_before_the_span():
    def early(k):
        return solve_ivp(lambda t, y: -k * y, (0, 9), [1], t_eval=[0, 0.5], **TIGHT).y[0, 1]

    assert_close(un.grad(early)(1.0), -0.5 * np.exp(-0.5), 1e-8)
