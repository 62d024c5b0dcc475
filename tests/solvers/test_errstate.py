"""`errstate`: failures as values."""

import io
import threading

import numpy as np
import pytest
from helpers import assert_close, f64, run

import unified as un
from unified.core.failures import failures_are_values
from unified.errors import ArgumentError, ConvergenceError, LinAlgError, ShapeError
from unified.ops.effects.checks import fail_unless

NAN = np.nan
linalg = un.linalg
as_values, as_errors = un.errstate(failure="nan"), un.errstate(failure="raise")


def crossing(r):
    return un.array([[1, r], [r, 1]])


def factor(r):
    return linalg.cholesky(crossing(r))[1, 1]


def blow_up(k):
    return un.integrate.odeint(lambda y, t: k * y * y, 1.0, [0.0, 1.0])[-1]


def square_root(a):
    return un.optimize.root(lambda x: x * x - a, 1.0).x


def holed(a):
    """The root of a function that is NaN around it if `a` is negative."""
    return un.optimize.brentq(lambda x: x - a + 0 * un.sqrt(abs(x - a) + a), -4.0, 4.0)


# A function, a good and a bad argument, its error, and its value and slope at the good one.
LINEAR = {
    "cholesky": (factor, 0.6, 1.5, LinAlgError, 0.8, -0.75),
    "upper": (
        lambda r: linalg.cholesky(crossing(r), upper=True)[0, 1],
        *(0.6, 1.5, LinAlgError, 0.6, 1),
    ),
    "solve": (
        lambda r: linalg.solve(crossing(r), un.ones(2))[0],
        *(3.0, 1.0, LinAlgError, 1 / 4, -1 / 16),
    ),
    "right-hand side": (
        lambda r: linalg.solve(un.stop_gradient(crossing(r)), r * f64([1, 0]))[0],
        *(3.0, 1.0, LinAlgError, -3 / 8, -1 / 8),
    ),
    "inv": (lambda r: linalg.inv(crossing(r))[0, 0], 2.0, 1.0, LinAlgError, -1 / 3, 4 / 9),
    "triangular": (
        lambda r: linalg.solve_triangular(un.array([[r, 1], [0, 1]]), f64([3, 1]))[0],
        *(2.0, 0.0, LinAlgError, 1, -0.5),
    ),
    "scan": (
        lambda r: un.scan(lambda x, _: (x * factor(r), None), 1.0, length=2)[0],
        *(0.6, 1.5, LinAlgError, 0.64, -1.2),
    ),
    "while": (
        lambda r: un.while_loop(lambda x: x > 0.7, lambda x: x * factor(r), 1.0),
        *(0.6, 1.5, LinAlgError, 0.64, -1.2),
    ),
    "cond": (
        lambda r: un.cond(r > 0, factor, lambda r: r, r),
        *(0.6, 1.5, LinAlgError, 0.8, -0.75),
    ),
    "fail_unless": (
        lambda x: fail_unless(x > 0, x * x, "{} is not positive", x, error=ConvergenceError),
        *(3.0, -1.0, ConvergenceError, 9, 6),
    ),
    "checkpoint": (un.checkpoint(factor), 0.6, 1.5, LinAlgError, 0.8, -0.75),
}
SOLVERS = {
    "odeint": (blow_up, 0.5, 2.0, ConvergenceError, 2, 4),
    "root": (square_root, 4.0, -1.0, ConvergenceError, 2, 0.25),
    "brentq": (holed, 1.0, -1.0, ConvergenceError, 1, 1),
}
CASES = [
    *LINEAR,
    pytest.param("odeint", marks=pytest.mark.exhaustive),  # A blow-up compiles both steppers.
    *(pytest.param(name, marks=pytest.mark.slow) for name in ("root", "brentq")),
]


def reloaded(function):
    un.save(file := io.BytesIO(), function)
    return un.load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize("name", CASES)
def test_only_the_failed_element_is_nan_and_each_call_follows_the_state(mode, name):
    f, good, bad, error, value, slope = (LINEAR | SOLVERS)[name]
    both, x = un.function(un.vmap(un.value_and_grad(f))), f64([good, bad])
    for _ in range(3):  # The third call takes a shortcut.
        with as_values:
            assert_close(both(x), ([value, NAN], [slope, NAN]), 1e-5)
        with pytest.raises(error):
            both(x)


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_a_loaded_function_follows_the_state_and_can_be_differentiated(name):
    f, good, bad, error, value, slope = (LINEAR | SOLVERS)[name]
    with as_values:
        loaded = reloaded(un.function(f).trace(f64(good)))
        assert_close(un.vmap(loaded)(f64([good, bad])), [value, NAN], 1e-5)
        assert_close(un.value_and_grad(loaded)(f64(bad)), (NAN, NAN))
        assert_close(un.grad(loaded)(f64(good)), slope, 1e-5)
    with pytest.raises(error):
        loaded(f64(bad))


@pytest.mark.parametrize("name", ["cholesky", "right-hand side", "while", *CASES[-3:]])
def test_a_state_inside_a_function_holds_whatever_is_outside(implementation, name):
    f, _, bad, error, *_ = (LINEAR | SOLVERS)[name]
    lenient = un.function(un.value_and_grad(as_values(f)))
    for each in (lenient, reloaded(lenient.trace(bad))):
        assert_close(each(bad), (NAN, NAN))
    strict = un.function(as_errors(f))
    for each in (strict, strict.trace(bad), reloaded(strict.trace(bad))):
        with as_values, pytest.raises(error):
            each(bad)


@pytest.mark.parametrize("name", ["cholesky", "solve", *CASES[-3:]])
def test_forward_and_second_derivatives(name):
    f, good, bad, _, _, slope = (LINEAR | SOLVERS)[name]
    with as_values:
        assert_close(un.vmap(un.jacobian(f, mode="forward"))(f64([good, bad])), [slope, NAN], 1e-5)
        assert np.isnan(un.vmap(un.hessian(f))(f64([good, bad])).numpy()).tolist() == [False, True]


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex128])
def test_a_stack_fails_matrix_by_matrix(mode, dtype):
    a = np.array([[[4, 0], [0, 9]], [[1, 0], [0, 0]]], dtype)
    nans = np.full((2, 2), NAN)
    with as_values:
        assert_close(run(linalg.cholesky, a), [np.diag([2, 3]), nans])
        for invert in (linalg.inv, lambda a: linalg.solve_triangular(a, np.eye(2, dtype=dtype))):
            assert_close(run(invert, a), [np.diag([1 / 4, 1 / 9]), nans])
        unit = run(lambda a: linalg.solve_triangular(a, a, unit_diagonal=True), a)
        assert_close(unit, a)


@pytest.mark.parametrize("name", ["cholesky", "solve", *CASES[-3:-1]])
def test_a_failure_that_is_not_selected_leaves_a_shared_gradient_alone(name):
    f, good, bad, _, _, slope = (LINEAR | SOLVERS)[name]

    def total(shift):
        values = un.vmap(f)(f64([good, bad]) + shift)
        return un.sum(un.where(un.isnan(values), 0, values))

    assert_close(run(un.grad(as_values(total)), 0.0), slope, 1e-5)


def test_a_backward_pass_keeps_the_state_of_its_forward_pass(mode):
    compiled = un.function(factor)
    for f in (compiled, compiled.trace(1.5)):
        with as_values:
            _, pull_back = un.vjp(f, 1.5)
        assert np.isnan(un.tree.leaves(pull_back(1.0))[0].item())


@pytest.mark.slow
def test_a_failure_passes_through_later_solvers():
    def chain(r):
        x = factor(r)
        decay = un.integrate.odeint(lambda y, t: -y, x, [0.0, 1.0])[-1]
        until = un.integrate.odeint(lambda y, t: 1.0, 0.0, [0.0, x, 2.0])[1]
        return [decay, until, un.optimize.brentq(lambda y: y - x, 0.0, 1.0), square_root(x * x)]

    expected = [[0.8 / np.e, NAN], *[[0.8, NAN]] * 3]
    assert_close(as_values(un.vmap(chain))(f64([0.6, 1.5])), expected)


def test_the_result_of_root_says_whether_it_failed():
    def search(a):
        return un.optimize.root(lambda x: x * x - a, 1.0)

    with as_values:
        assert search(4.0).success is True
        assert search(-4.0).success is False
        assert un.vmap(lambda a: search(a).success)(f64([4, -4])).tolist() == [True, False]


def test_unknown_sizes(implementation):
    spec = un.TensorSpec((None,), un.float64)
    for f, x, value in [(factor, [0.6, 1.5], 0.8), (square_root, [4, -1], 2)]:
        traced = un.function(un.vmap(f)).trace(spec)
        with as_values:
            assert_close(traced(f64(x)), [value, NAN])


@pytest.mark.parametrize("make", [un.AsyncContext, lambda: un.ParallelContext([un.EagerContext()])])
def test_other_contexts_inside_it_and_around_it(mode, make):
    context, compiled = make(), un.function(factor)
    with as_values, context:
        results = [compiled(1.5), compiled.trace(1.5)(1.5)]
    with context, as_values:
        results.append(compiled(1.5))
    assert np.isnan([x.item() for x in results]).all()


def test_each_thread_has_its_own_state():
    seen = []
    with as_values:
        thread = threading.Thread(target=lambda: seen.append(failures_are_values()))
        thread.start()
        thread.join()
        with as_errors:
            seen.append(failures_are_values())
        seen.append(failures_are_values())
    assert [*seen, failures_are_values()] == [False, False, True, False]


def test_library_code_can_ask_while_tracing(mode):
    @un.function
    def ask(x):
        return un.scan(lambda x, _: (x + failures_are_values(), None), x, length=1)[0]

    assert [ask(0.0).item(), as_values(ask)(0.0).item(), ask(0.0).item()] == [0, 1, 0]


def test_a_decorated_function_is_guarded():
    scale = [1]
    f = un.function(as_values(lambda x: x * scale[0]))
    f(1.0)
    scale[0] = 2
    assert f(1.0) == 2


def test_mistakes_still_raise():
    with as_values, pytest.raises(ShapeError):
        linalg.cholesky(np.ones((2, 3)))
    with as_values, pytest.raises(ArgumentError, match="different signs"):
        un.optimize.brentq(lambda x: x, 1.0, 2.0)
    with pytest.raises(ArgumentError, match='"nan" or "raise"'):
        un.errstate(failure="ignore")
    assert not failures_are_values()
