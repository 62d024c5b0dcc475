"""The gradient checker's verdicts."""

import numpy as np
import pytest
from helpers import assert_close, assert_equal, f32, f64

import unified as un


def hidden_half(x):
    return un.sum(x * un.stop_gradient(x))


def softplus(x):
    return un.maximum(x, 0) + un.log1p(un.exp(-abs(x)))


@pytest.mark.parametrize(
    ("f", "x", "status", "says"),
    [
        (lambda x: un.sum(un.sin(x)), f32(np.linspace(1, 9, 20)), "pass", "agrees"),
        (lambda x: un.sum(x * x), f64([1e12, 2e12]), "pass", "agrees"),
        (lambda x: un.sum(un.log(x)), f64([1e-7, 1]), "pass", "agrees"),
        (lambda x: un.sin(x + 1), 1e-13, "pass", "agrees"),
        (un.sin, 1e6, "pass", "agrees"),
        (lambda x: (x + 1e9) - 1e9, 1.0, "pass", "agrees"),
        (un.nn.softmax, f64([1, 2]), "pass", "agrees"),
        (lambda x: un.sum(un.nn.relu(x)), f64([0, 1]), "pass", "kink at argument 0, element [0]"),
        (lambda x: un.sum(un.sqrt(x) ** 2 + x), f64([0, 1]), "inconclusive", "edge of the domain"),
        (lambda x: un.sum(x**2.5 + x), f64([0, 1]), "pass", "edge of the domain"),
        (hidden_half, f64([1, 2]), "fail", "stop_gradient"),
        (lambda x: 1e-9 * hidden_half(x), f64([1, 2]), "fail", "stop_gradient"),
        (hidden_half, f64([1e-9, 2e-9]), "fail", "stop_gradient"),
        (lambda x: x * x.item(), 2.0, "fail", ".item()"),
        (hidden_half, f64([0, 0]), "inconclusive", "zeros prove nothing"),
        (lambda x: un.sum(un.sqrt(x)), f64([-1, -2]), "inconclusive", "outside the domain"),
        (lambda x: un.floor(x) + x, 1.0, "inconclusive", "jumps"),
        (lambda x: 1 - un.tanh(x), 30.0, "inconclusive", "zeros prove nothing"),
    ],
)
def test_verdicts(mode, f, x, status, says):
    report = un.check_gradients(un.function(f), x)
    assert (report.status, bool(report)) == (status, status == "pass"), report
    assert says in " ".join(repr(report).split())


def test_second_order(mode):
    assert un.check_gradients(un.function(softplus), 0.0).status == "pass"
    assert un.check_gradients(un.function(softplus), 0.0, order=2).status == "fail"
    assert un.check_gradients(un.function(lambda x: 3 * x), 1.0, order=2).status == "pass"


def test_captures_and_casts_are_widened_in_graph_functions_too(implementation):
    weight = un.Variable(f32([0.1, 0.7]))
    inner = un.function(lambda x: un.sum(un.sin(un.astype(x, un.float32) * weight)))
    x = f32([1, 2])
    expected = weight.numpy() * np.cos(f64(x) * weight.numpy())
    for f in (inner, inner.trace(x)):
        assert_close(un.numerical_gradient(f, x), expected, rtol=1e-9)
        assert un.check_gradients(f, x, order=2)


def test_only_floating_leaves_are_checked_and_state_is_left_alone():
    calls = un.Variable(0.0)

    def f(params, labels):
        calls.assign_add(1)
        return params["w"][labels] ** params["power"] * calls

    assert un.check_gradients(f, {"w": f64([1, 2]), "power": 3}, np.array([1]))
    assert_equal(calls, 0)


def test_randomness_that_cannot_be_restored_is_inconclusive():
    report = un.check_gradients(lambda x: x * np.random.default_rng().random(), 1.0)
    assert report.status == "inconclusive"
    assert "different results" in report.summary


def test_assert_gradients_raises_with_the_report():
    with pytest.raises(
        AssertionError, match=r"(?s)FAIL.*element \[1\] = 2.*analytic +2 .*numerical +4 "
    ):
        un.assert_gradients(hidden_half, f64([1, 2]))
    with pytest.raises(AssertionError, match="INCONCLUSIVE"):
        un.assert_gradients(hidden_half, f64([0, 0]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: un.check_gradients(un.sin, 1), "no floating argument"),
        (lambda: un.check_gradients(un.argmax, f64([1, 2])), "no real floats"),
        (lambda: un.check_gradients(un.sin, 1.0, order=0), "positive integer"),
        (lambda: un.numerical_gradient(un.sin, 1), "int64"),
    ],
)
def test_mistakes_are_explained(call, message):
    with pytest.raises(un.errors.UnifiedError, match=message):
        call()


def scaled_by(factor):
    @un.custom_gradient
    def passed_on(x):
        return x * 1, lambda g: factor * g

    return passed_on


@pytest.mark.slow
@pytest.mark.parametrize("factor", [-1, 0, 1, 1.01])
def test_many_kinks_do_not_hide_a_wrong_gradient(factor):
    x = np.random.default_rng(0).normal(size=100)
    x[::2] = 0
    report = un.check_gradients(lambda x: un.sum(un.nn.relu(scaled_by(factor)(x))), x)
    assert report.status == ("pass" if factor == 1 else "fail"), report
    assert factor == 1 or report.culprit.name == "passed_on"


def test_a_variable_is_checked_wherever_the_function_reads_it(mode):
    v = un.Variable(f32([1, 2]))
    loss = un.function(lambda: un.sum(v * v))
    assert un.check_gradients(lambda _: loss(), v, order=2, forward=True)
    assert_close(un.numerical_gradient(lambda _: loss(), v), [2, 4])


def thirty_ops(x):
    for _ in range(5):
        x = un.tanh(x * 0.9 + 0.1)
    x = scaled_by(1.01)(x)  # The faulty line.
    for _ in range(5):
        x = un.sin(x) * 0.5 + x
    return un.sum(x)


@pytest.mark.slow
def test_the_faulty_function_and_its_line_are_named(mode):
    x = f32([0.3, -0.7, 1.1])
    for f in (un.function(thirty_ops), un.function(thirty_ops).trace(x)):
        report = un.check_gradients(f, x)
        assert (report.status, report.culprit.name) == ("fail", "passed_on")
        assert "gradient of thirty_ops" in report.summary
        assert "# The faulty line." in repr(report)
        assert report.culprit.mismatch.analytic == pytest.approx(1.01)
        assert report.culprit.mismatch.numerical == pytest.approx(1)
    mapped = un.check_gradients(un.function(un.vmap(thirty_ops)), np.stack([x, -x]))
    assert mapped.culprit.name == "passed_on"


def test_a_report_in_a_notebook_keeps_the_users_text_as_text():
    report = un.check_gradients(lambda p: hidden_half(p["<b>"]), {"<b>": f64([1, 2])})
    assert "&lt;b&gt;" in report._repr_html_()
    assert "<b>" not in report._repr_html_()


def test_forward_mode_is_held_to_the_differences_already_taken():
    def evaluations(**options):
        return un.assert_gradients(un.sin, np.arange(3.0), order=2, **options).evaluations

    # One forward pass for each element and order.
    assert evaluations(forward=True) - evaluations() == 6


@pytest.mark.slow
@pytest.mark.parametrize(("size", "factor"), [(1_000_000, 1), (50_000, 1.01)])
def test_many_parameters_take_tens_of_evaluations(size, factor):
    w = np.random.default_rng(0).normal(size=size)
    report = un.check_gradients(lambda w: un.sum(un.tanh(scaled_by(factor)(w))), w)
    assert report.status == ("pass" if factor == 1 else "fail")
    assert report.evaluations < 50
    assert factor == 1 or report.mismatch.element is not None


def square_with_slope_times(factor):
    @un.custom_gradient
    def square(x):
        return x * x, lambda g: factor * 2 * g * x

    return square


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (lambda x: (1e5 * x, square_with_slope_times(1.01)(x)), [1, 2]),
        (lambda x: 1e12 * x[0] + square_with_slope_times(-1)(x[1]), [1, 2]),
        (lambda x: 1e6 * un.sum(x[1:] ** 2) + square_with_slope_times(2)(x[0]), [1] * 100),
        (lambda x: 1e12 + un.sum(square_with_slope_times(2)(x)), [1, 2]),
    ],
)
def test_a_large_term_does_not_hide_a_wrong_rule(f, x):
    report = un.check_gradients(f, np.array(x, float))
    assert (report.status, report.culprit.name) == ("fail", "square")
    assert "square" in repr(report)


def test_a_large_output_does_not_hide_an_error_in_a_small_one():
    report = un.check_gradients(lambda t: [1e5 * t, 1e-3 * un.stop_gradient(t)], 1.0)
    assert (report.status, report.culprit.name) == ("fail", "stop_gradient")


def test_a_derivative_that_is_lost_in_rounding_is_named():
    report = un.check_gradients(lambda x: 1e12 * x[0] + x[1] ** 2, np.array([1.0, 2.0]))
    assert "not confirmed at argument 0, element [1]" in repr(report)
