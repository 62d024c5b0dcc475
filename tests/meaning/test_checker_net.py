"""The checker sees what compiled code and NumPy do otherwise, and leaves all state as it was."""

import io
import random
import threading
import warnings

import numpy as np
import pytest
from helpers import assert_close, assert_equal, f32, f64

import unified as un
from unified.errors import LostWriteWarning, NumPyMismatchWarning, StaleViewWarning

X = f64([0.5, 1.5, 2.5])


def text_of(report):
    return " ".join(repr(report).split())


def normal(*shape, dtype=np.float64):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype(dtype)


def warnings_of(run):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        run()
    return [warning.category for warning in caught]


# Compiled code


@pytest.mark.parametrize(("dtype", "change"), [(np.float64, 1e-2), (np.float32, 100)])
@pytest.mark.parametrize("called", [False, True])
def test_a_stale_trace_fails(implementation, dtype, change, called):
    data = np.ones(1_000_000, dtype)
    compiled = un.function(lambda x: x * un.sum(data))
    f = (lambda x: 2 * compiled(x)) if called else compiled
    f(1.0)
    assert un.check_gradients(f, 1.0)
    data[654_321] += change
    report = un.check_gradients(f, 1.0)
    assert report.status == "fail"
    for words in ("compiled value and gradient", "they differ by", "out of date"):
        assert words in text_of(report)


@pytest.mark.parametrize("make", [un.Variable, un.array, np.array, np.float64, float])
def test_the_trace_of_a_plain_call_is_compared(implementation, make):
    data, x = np.ones(100_000), make(1.0)
    f = un.function(lambda x: x + un.sum(data))
    f(x)
    data[54_321] = 2
    assert "compiled value of" in un.check_gradients(f, x).summary


def test_a_stale_gradient_fails_though_the_value_is_right(implementation):
    data = np.ones(100_000)
    f = un.function(lambda p: un.sum(data) * (p["w"] - 1))
    f({"w": 1.0})
    data[54_321] = 2
    report = un.check_gradients(f, {"w": 1.0})
    assert "compiled gradient of" in report.summary
    assert "argument 0['w'] is 100000 compiled, and 100001 op by op" in text_of(report)


def test_a_large_element_does_not_hide_a_stale_small_one(implementation):
    data = np.ones(100_000, np.float32)
    f = un.function(lambda x: un.stack([1e9 * un.sin(x), 1e-9 * x * un.sum(data)]))
    f(f32(0.3))
    data[54_321] = 1000
    assert "the value, element [1]" in text_of(un.check_gradients(f, f32(0.3)))


def test_a_wrong_rule_is_still_named_in_a_stale_function(implementation):
    data = np.ones(100_000)
    f = un.function(lambda x: x * un.stop_gradient(x) + un.mean(data))
    f(1.0)
    data[54_321] = 2
    report = un.check_gradients(f, 1.0)
    assert report.culprit.name == "stop_gradient"
    assert "compiled value" in text_of(report)


def test_graph_functions_and_loaded_ones_are_compared(implementation):
    traced = un.function(lambda x: un.sum(un.sin(x))).trace(X)
    traced.save(file := io.BytesIO())
    for f in (traced, un.load(io.BytesIO(file.getvalue()))):
        assert un.check_gradients(f, X).notes == ()
        executable = f._trace.function._executable
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(executable, "run", lambda *_: [f64(7)])
            assert "compiled value" in un.check_gradients(f, X).summary


def test_a_function_that_cannot_be_traced_gets_a_note(implementation):
    report = un.check_gradients(un.function(lambda x: x * x if x > 0 else x), 2.0)
    assert report.status == "pass"
    assert "was not compared" in report.notes[0]


def chaotic(x):
    return un.scan(lambda y, _: (un.sin(np.pi * y) * 0.97, None), x, un.arange(25))[0]


def network(w):
    hidden = un.nn.relu(normal(300, 40, dtype=w.dtype) @ w)
    return un.mean(un.nn.log_softmax(hidden)[:, 0] ** 2)


def ill_conditioned(x):
    hilbert = (1 / (np.arange(5)[:, None] + np.arange(5) + 1)).astype(x.dtype)
    return un.linalg.solve(hilbert + un.diag(1e-6 * x), x)


ROUNDED = {
    "long sum": (lambda x: un.sum(un.exp(x) * 0.1), normal(300_000)),
    "columns": (lambda x: un.sum(x * np.full((200_000, 2), 0.1, x.dtype), 0), f64([0.3, 0.7])),
    "running sum": (lambda x: un.cumsum(x * np.full(100_000, 0.1, x.dtype))[-1], f64([0.3])),
    "terms cancel": (lambda x: un.sum(un.concat([un.exp(x), -un.exp(x)])) + 1e-9 * x, normal(999)),
    "centred": (lambda x: un.sum(x - un.mean(x)) + 1e-3 * x[0], 100 + normal(5000)),
    "identity": (lambda x: un.cosh(x) ** 2 - un.sinh(x) ** 2 - 1 + 1e-3 * x, 5 + normal(30)),
    "small change": (lambda x: (un.exp(x + 1e-6) - un.exp(x)) * 1e6, normal(30)),
    "chaotic": (chaotic, f64([0.31, 0.62])),
    "network": (network, normal(40, 30)),
    "ill conditioned": (ill_conditioned, f64([1, 2, 3, 4, 5])),
    "complex": (lambda x: un.fft.fft(un.exp(1j * x)), normal(50)),
}


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ROUNDED)
def test_rounding_is_no_difference(implementation, name, dtype):
    f, x = ROUNDED[name]
    report = un.check_gradients(un.function(f), x.astype(dtype))
    assert report.status != "fail", report
    assert "compiled" not in text_of(report)


@pytest.mark.slow
def test_a_solvers_tolerance_is_no_difference(implementation):
    @un.function
    def decay(k):
        return un.integrate.odeint(lambda y, t: -k * y * y, f32([1]), [0, 5], rtol=1e-2)

    assert un.check_gradients(decay, 1.3).notes == ()


def test_checks_leave_no_traces_and_cause_no_retracing_warning(implementation):
    f = un.function(lambda x: un.sum(x * x))
    for size in range(1, 11):
        assert un.check_gradients(f, np.ones(size))
    assert f.trace_count == 0


# NumPy


@pytest.mark.parametrize("wrap", [lambda f: f, un.function, lambda f: lambda x: un.function(f)(x)])
def test_another_value_on_numpy_warns_and_keeps_the_status(mode, wrap):
    with pytest.warns(NumPyMismatchWarning, match="is 9 with NumPy, and 27 op by op") as caught:
        report = un.check_gradients(wrap(lambda x: x**2 if np.isscalar(x) else x**3), 3.0)
    assert [warning.filename for warning in caught] == [__file__]
    assert report.status == "pass"
    assert "NumPy" in report.notes[0]


def test_tensors_go_in_as_numpy_copies(mode):
    def f(x):
        x *= 2
        return x if isinstance(x, np.ndarray) else 3 * x

    x = un.array(X)
    with pytest.warns(NumPyMismatchWarning):
        un.check_gradients(un.function(f), x)
    assert_equal(x, X)


def test_a_function_for_tensors_alone_is_not_compared(mode):
    assert un.check_gradients(un.function(lambda x: x * len(x.handle.shape)), X).notes == ()


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (lambda x: x[np.argsort(np.arange(100) % 3 + 0 * x)], normal(100)),
        (lambda x: x + np.std(0 * x + 0.1) * 1e17, X),
        (lambda x: np.linalg.norm(x * 1e200) / 1e200, X),
        (lambda x: np.std(x * 1e-200) * 1e200, X),
        (lambda x: np.linalg.eigh(np.diag(x) + 1j * np.tri(3, k=-1))[1], X),
        (lambda x: np.linalg.eigh(np.diag(x) + 1)[1], X),
        (lambda x: np.linalg.svd(np.diag(x) + np.tri(3))[0], X),
        (lambda x: np.linalg.lstsq(np.ones((3, 2)) + 0 * x[0], x)[:2], X),
        (lambda x: np.log(np.where(x > 1, x, -x)), X),
        (lambda x: x**0.5, -1.0),
    ],
)
def test_known_differences_do_not_warn(mode, f, x):
    un.check_gradients(un.function(f), x)


def test_a_listed_function_excuses_nothing_where_it_agrees(mode):
    def f(x):
        return np.std(x) * x[np.argsort(x)] * (2 if isinstance(x, np.ndarray) else 1)

    with pytest.warns(NumPyMismatchWarning):
        un.check_gradients(un.function(f), X)


# State


def test_a_counter_and_a_momentum_start_alike_each_time(mode):
    state, log = {"steps": 0, "momentum": np.ones(3)}, []
    momentum = state["momentum"]

    @un.function
    def f(x):
        state["steps"] += 1
        state["momentum"] = 0.9 * state["momentum"] + x
        state["last"] = x
        log.append("called")
        return un.sum(state["momentum"] ** 2) * state["steps"]

    assert un.check_gradients(f, X, order=2, forward=True).notes == ()
    assert_close(un.numerical_gradient(f, X), 2 * (0.9 + X))
    assert (state.keys(), state["steps"], log) == ({"steps", "momentum"}, 0, [])
    assert state["momentum"] is momentum


def test_state_that_changes_only_at_some_points_is_restored(mode):
    class Model:
        best = 1.0

        def loss(self, x):
            y = x * x * self.best
            if x > 1:
                self.best, self.where = 2.0, "here"
            return y

    model = Model()
    assert un.check_gradients(model.loss, 1.0).notes == ()
    assert vars(model) == {}


@pytest.mark.parametrize("check", [un.assert_gradients, un.numerical_gradient])
def test_generators_draw_the_same_and_are_left_alone(mode, check):
    def sampler():
        np.random.seed(0)
        random.seed(0)
        ours, numpys, pythons = un.random.default_rng(0), np.random.default_rng(0), random.Random(0)

        def draw():
            shared = np.random.normal() + random.random()
            return ours.normal() + numpys.normal() + pythons.gauss() + shared

        return draw

    expected, draw = sampler()().item(), sampler()
    check(un.function(lambda x: un.sin(x * draw())), X)
    assert draw().item() == expected


def test_a_generator_may_be_an_argument(mode):
    for make in (np.random.default_rng, un.random.default_rng):
        rng = make(0)
        assert un.check_gradients(un.function(lambda x, rng: x * rng.normal()), X, rng).notes == ()
        assert rng.normal() == make(0).normal()


def test_a_custom_function_may_have_state(mode):
    calls = [0]

    @un.custom_gradient
    def scaled(x):
        calls[0] += 1
        factor = calls[0]
        return x * factor, lambda g: g * factor

    assert un.check_gradients(un.function(lambda x: scaled(scaled(x))), X)
    assert calls == [0]


@pytest.mark.parametrize("size", [3, 100_000])
def test_arrays_that_the_function_writes_are_restored(mode, size):
    captured, given, x = np.zeros(size), np.zeros(size), X.copy()

    def f(x, given):
        captured[size // 3] += 1
        given[size // 3] += 1
        x *= captured[size // 3] + given[size // 3]
        return x

    assert un.check_gradients(f, x, given, argnums=0).notes == ()
    assert (captured.any(), given.any(), [*x]) == (False, False, [*X])


def test_tensors_and_variables_are_left_alone(mode):
    total, v, calls = un.zeros(3), un.Variable(X), un.Variable(0)

    @un.function
    def f(v):
        total[...] += v
        calls.assign_add(1)
        return total * total

    assert un.check_gradients(f, v).notes == ()
    assert_equal([total, v, calls], [np.zeros(3), X, 0])


def test_state_is_restored_after_an_error(mode):
    state = {"calls": 0}

    def f(x):
        state["calls"] += 1
        raise KeyError

    with pytest.raises(KeyError):
        un.check_gradients(un.function(f), X)
    assert state == {"calls": 0}


# Warnings


@pytest.mark.parametrize("check", [un.check_gradients, un.numerical_gradient])
def test_the_functions_warnings_come_once(mode, check):
    def stale(x):
        y = x.copy()
        first = y[:1]
        y[0] = 5.0
        return first * x

    def lost(x):
        un.function(lambda u: u.__imul__(2))(np.ones(2))
        warnings.warn(f"x is {x}", FutureWarning, stacklevel=1)
        return x

    assert warnings_of(lambda: check(un.function(stale), X)).count(StaleViewWarning) == 1
    assert warnings_of(lambda: check(lost, 1.0)) == [LostWriteWarning, FutureWarning]


def test_other_threads_keep_their_warnings(mode):
    def f(x):
        thread = threading.Thread(target=warnings.warn, args=("elsewhere", FutureWarning))
        thread.start()
        thread.join()
        return x

    filters = list(warnings.filters)
    assert len(warnings_of(lambda: un.check_gradients(f, 1.0))) > 6
    assert warnings.filters == filters
