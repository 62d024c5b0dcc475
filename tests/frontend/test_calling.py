"""Converted functions among plain code: sources, writes that reach the caller, guards and files."""

import collections
import dataclasses
import importlib
import linecache
import math
import pickle
import sys

import numpy as np
import pytest
from converting import OTHER, X, assert_like_numpy, ops_of
from helpers import assert_close, assert_equal, run_python

import unified as un
from unified.errors import ConversionError


@un.convert
def running_total(u):
    """Each element becomes the sum of those up to it."""
    for i in range(1, len(u)):
        u[i] += u[i - 1]


def test_it_keeps_the_name_and_pickles():
    assert running_total.__doc__.startswith("Each element")
    assert pickle.loads(pickle.dumps(running_total)) is running_total
    assert un.convert(running_total) is running_total


def test_with_nothing_traced_it_calls_the_function():
    def f(x):
        return sys._getframe().f_code, np.zeros(2) + x

    code, result = un.convert(f)(1.0)
    assert (code, type(result)) == (f.__code__, np.ndarray)


@pytest.mark.parametrize("dtype", ["<f8", ">f8", "f4", "i8"])
def test_a_write_reaches_a_numpy_argument(mode, dtype):
    whole, f = np.ones((2, 50), dtype), un.function(running_total)
    for _ in range(3):
        f(whole[1, ::2])
    assert whole[1, ::2].tolist() == np.ones(25).cumsum().cumsum().cumsum().tolist()
    assert whole[0].tolist() == whole[1, 1::2].tolist() * 2


def test_a_write_reaches_a_tensor_and_its_parent(mode):
    whole = un.ones(12)
    un.function(running_total)(part := whole[2:])
    assert_equal([whole[2:], part], [np.arange(1.0, 11)] * 2)


def test_arguments_that_overlap_are_refused_if_one_is_written(implementation):
    def shift(a, b):
        a[:] = 1
        return b.sum()

    u = np.zeros(5)
    with pytest.raises(ValueError, match="overlaps"):
        un.function(un.convert(shift))(u[1:], u[:-1])


def test_under_a_gradient_only_the_other_arguments_are_written(mode):
    def f(x, out):
        x *= 2
        out[:] = x**2
        return out.sum()

    x, out = X.copy(), np.zeros(6)
    assert_close(un.function(un.grad(un.convert(f)))(x, out), 8 * X)
    assert (x.tolist(), out.tolist()) == (X.tolist(), (4 * X**2).tolist())


def test_a_write_reaches_a_captured_array_in_every_call(mode):
    totals, calls = np.zeros((2, 6)), np.zeros(1, int)

    def f(x):
        calls[0] += 1
        totals[1] += x**2
        return totals.sum()

    g = un.function(un.value_and_grad(un.convert(f)))
    for count in range(1, 11):
        assert_close(g(X), (count * np.sum(X**2), 2 * X))
    assert (calls[0], g.trace_count <= 1) == (10, True)
    np.testing.assert_allclose(totals, [0 * X, 10 * X**2])


@un.convert
def square_into(x, out):
    out[:] = x**2


@pytest.mark.slow
def test_a_gradient_is_not_lost_in_an_unconverted_callers_array(mode):
    def loss(x):
        out = np.zeros(6)
        square_into(x, out)
        return out.sum()

    with pytest.raises(TypeError, match=r"un\.convert"):
        un.function(un.grad(loss))(X)
    assert_close(un.function(un.grad(un.convert(loss)))(X), 2 * X)
    hidden = un.grad(loss)
    with pytest.raises(TypeError, match=r"un\.convert"):
        un.function(un.convert(lambda x: hidden(x)))(X)


def test_an_object_that_outlives_the_call_gets_tensors():
    class Grid:
        def __init__(self, x):
            self.cells = np.zeros(8)
            self.cells[1:-1] = x**2

    assert_close(un.grad(lambda x: un.convert(Grid)(x).cells.sum())(X), 2 * X)


def test_state_in_objects_goes_on_from_call_to_call(mode):
    class Filter:
        def __init__(self):
            self.level, self.recent = 0.0, np.zeros(2)

        def update(self, xs):
            for x in xs:
                if x > self.level:
                    self.level += 0.1 * (x - self.level)
            self.recent[:] = self.recent[1], self.level
            return self.recent.sum()

        fast = un.function(un.convert(update))

    ours, plain = Filter(), Filter()
    for xs in (X, OTHER, X):
        assert_close(ours.fast(xs), plain.update(xs))
    np.testing.assert_allclose(ours.recent, plain.recent)


RATE = 2.0


def test_guards_see_the_original_function(implementation, monkeypatch):
    @dataclasses.dataclass
    class Settings:
        steps: int

    settings, weights = Settings(6), np.ones(6)

    def f(x):
        total = 0.0
        for i in range(settings.steps):
            total += RATE * weights[i] * x[i]
        return total

    g = un.function(un.convert(f))
    changes = [lambda: None, lambda: monkeypatch.setitem(globals(), "RATE", 3.0)]
    for change in [*changes, lambda: weights.fill(2), lambda: setattr(settings, "steps", 5)]:
        change()
        assert_close(g(X), f(X))


def cubes(x):
    out = np.zeros(len(x))
    for i, value in enumerate(x):
        out[i] = value**3 if value > 1 else math.sin(value)
    return out.sum()


CURVATURE = np.diag(np.where(X > 1, 6 * X, -np.sin(X)))
SLOPES = np.where(X > 1, 3 * X**2, np.cos(X))


@pytest.mark.slow
def test_every_transform_takes_it(mode):
    f = un.convert(cubes)
    assert_close(un.function(un.hessian(f))(X), CURVATURE)
    assert_close(un.function(un.jacobian(un.grad(f), mode="reverse"))(X), CURVATURE)
    assert_close(un.function(un.grad(un.checkpoint(f)))(X), SLOPES)
    assert_close(un.function(un.vmap(un.grad(f)))(np.stack([X, X])), np.stack([SLOPES] * 2))
    assert_close(un.grad(un.function(f))(X), SLOPES)
    assert un.check_gradients(f, X).status == "pass"


@pytest.mark.parametrize("context", [un.AsyncContext, un.debug_numerics, un.profile])
def test_it_runs_under_other_contexts(context):
    with context():
        gradient = un.grad(un.convert(cubes))(X)
    assert_close(gradient, SLOPES)


def test_our_own_functions_convert_their_callbacks(mode):
    def f(x):
        table = np.zeros(6)
        table[:] = x
        slopes = un.grad(cubes)(x)
        step = lambda total, i: (total + (table[i] if table[i] > 1 else 0.0), None)  # noqa: E731
        return slopes.sum() + un.scan(step, 0.0, un.arange(6))[0] + un.function(cubes)(table)

    assert_close(un.function(un.convert(f))(X), SLOPES.sum() + X[X > 1].sum() + cubes(X))


def test_float32_stays_float32(mode):
    def f(x):
        total = 0.0
        for value in x:
            total += max(value, 1.0) * 2
        return total

    assert un.function(un.convert(f))(X.astype("f4")).dtype == f(X.astype("f4")).dtype


def test_one_trace_serves_every_size(implementation):
    def f(x):
        total = 0.0
        for i in range(1, len(x)):
            total += x[i] * x[i - 1]
        return total

    g = un.function(un.convert(f), input_signature=[un.TensorSpec((None,))])
    assert_close([g(X), g(X[:3])], [f(X), f(X[:3])])


def test_an_unknown_size_can_size_an_array_of_numpys(implementation):
    def f(x):
        y = np.zeros(len(x))
        for i in range(1, len(x)):
            y[i] = y[i - 1] / 2 + x[i]
        return np.eye(len(x)) @ y * np.arange(len(x)) + np.full(x.shape, 2.0)

    g = un.function(un.convert(f), input_signature=[un.TensorSpec((None,))])
    assert_close([g(X), g(X[:3])], [f(X), f(X[:3])])
    assert g.trace_count == 1


def test_a_print_happens_in_each_call_and_once_for_each_step(mode, capsys):
    def f(x):
        for i in range(6):
            if x[i] > 2:
                print(f"{{{i}}}: {x[i]:.1f}", [i], sep="; ")
        return x.sum()

    g = un.function(un.grad(un.convert(f)))
    for x in (X, OTHER):
        f(x)
        expected = capsys.readouterr().out
        g(x)
        assert capsys.readouterr().out == expected


@pytest.mark.slow
def test_it_loads_without_its_source(tmp_path):
    un.function(un.grad(un.convert(cubes))).trace(X).save(path := tmp_path / "cubes.unified")
    source = (
        f"import unified as un; print(un.load({str(path)!r})(un.asarray({X.tolist()})).tolist())"
    )
    np.testing.assert_allclose(eval(run_python(source)), SLOPES)


def simulation(x, steps):
    u, w, path = np.zeros(6), np.zeros(6), [0.0]
    for t in range(steps):
        for i in range(1, 5 + t % 2):
            w[i] = u[i - 1] + 0.1 * x[:i] @ u[:i] + x[i] if t > 3 else 1.0
        u, w = w, u
        path.append(u[3])
    return (
        np.sum(path) + sum(x[0] * t for t in range(steps)) + np.mean([x[0] / (1 + p) for p in path])
    )


@pytest.mark.slow
def test_the_size_of_the_graph_does_not_depend_on_the_count():
    assert ops_of(simulation, X, 20) == ops_of(simulation, X, 2000) < 200


def moving_product(x, count=100):
    window, total = collections.deque(maxlen=7), 0.0
    for i in range(count):
        window.append(x[i % 6] ** 2)
        total += window[0] * window[-1]
    return total


def test_a_loop_is_compiled_once_its_window_has_filled(mode):
    assert_like_numpy(moving_product)
    assert ops_of(moving_product, X, 20) == ops_of(moving_product, X, 2000)


@dataclasses.dataclass
class Particle:
    place: float
    speed: float = 0.0


def moves_objects(x, count=8):
    particles = [Particle(value) for value in x]
    for _ in range(count):
        for one in particles:
            one.speed += 0.1 * sum(math.sin(other.place - one.place) for other in particles)
        for one in particles:
            one.place += 0.1 * one.speed
    return np.array([one.place for one in particles])


def moves_arrays(x, count=8):
    places = [value * x[:2] for value in x]
    for _ in range(count):
        for i, place in enumerate(places):
            place += 0.1 * np.sin(places[i - 1])
    return np.array(places)


def reads_by_its_counter(x, count=8):
    particles, total = [Particle(value) for value in x], 0.0
    for i in range(count):
        particles[5].place *= 0.9
        total += particles[i % 6].place
        for one in particles:
            one.place = math.sin(one.place + 0.1 * total)
        total += particles[(i + 2) % 6].place
    return total


@pytest.mark.slow
@pytest.mark.parametrize("f", [moves_objects, moves_arrays, reads_by_its_counter])
def test_a_loop_is_compiled_around_one_that_changes_the_items_of_a_list(mode, f):
    assert_like_numpy(f)
    assert ops_of(f, X, 20) == ops_of(f, X, 2000)


def changes_what_it_has_appended(x):
    particles, picked = [Particle(value) for value in x], []
    for i in range(12):
        picked.append(particles[i % 6])
        particles[5].place *= 0.9
    return np.array([one.place for one in picked])


def appends_what_it_has_changed(x):
    particles, picked = [Particle(value) for value in x], []
    for i in range(12):
        particles[5].place *= 0.9
        picked.append(particles[i % 6])
    return np.array([one.place for one in picked])


def reads_what_the_last_step_picked(x):
    particles, total = [Particle(value) for value in x], 0.0
    picked = particles[0]
    for i in range(12):
        particles[5].place *= 0.9
        total += picked.place
        picked = particles[i % 6]
    return total


@pytest.mark.parametrize(
    "f",
    [
        changes_what_it_has_appended,
        appends_what_it_has_changed,
        reads_what_the_last_step_picked,
    ],
)
def test_an_object_that_a_loop_has_picked_sees_later_changes(f):
    with un.config.override(tracing_implementation="graph"):
        assert_like_numpy(f)


# Where the source comes from


def test_helpers_in_other_modules_and_a_file_that_has_changed(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    text = "def first(x):\n    return x if x > 0 else -x\n\ndef second(x):\n    return 2 * x\n"
    (path := tmp_path / "helpers_of_a_user.py").write_text(text)
    module = importlib.import_module("helpers_of_a_user")
    assert_close(un.function(un.convert(lambda x: module.first(x)))(-2.0), 2.0)
    path.write_text(text.replace("2 * x", "3 * x") + "\n")
    linecache.checkcache()
    with pytest.raises(ConversionError, match="has changed"):
        un.function(un.convert(module.second))(1.0)


def test_lambdas_on_one_line():
    functions = [lambda x: x + 1, lambda x: (lambda y: y * 3 if y > 0 else y)(x), lambda x: x - 1]
    assert [un.function(un.convert(f))(2.0).item() for f in functions] == [3, 6, 1]


def test_methods_of_every_kind(mode):
    class Model:
        scale = 2

        @un.convert
        def plain(self, x):
            return self.scale * x if x > 0 else x

        @un.convert
        @classmethod
        def of_class(cls, x):
            return cls.scale * x if x > 0 else x

        @staticmethod
        @un.convert
        def static(x):
            return 2 * x if x > 0 else x

        def __call__(self, x):
            return self.plain(x) if x > 0 else x

    model = Model()
    for f in (
        model.plain,
        Model.of_class,
        model.static,
        un.convert(model),
        un.convert(model.__call__),
    ):
        assert_close(un.function(un.grad(f))(1.5), 2.0)


def test_a_function_with_no_source_says_so():
    exec("def f(x): return x if x > 0 else -x", namespace := {})
    with pytest.raises(ConversionError, match="f has no source"):
        un.convert(namespace["f"])
    with pytest.raises(ConversionError, match="f has no source"):
        un.function(un.convert(lambda x: namespace["f"](x)))(1.0)


@pytest.mark.slow
def test_a_function_from_a_notebook():
    cells = [
        "import numpy as np, unified as un",
        "%time pass\ndef f(x):\n    return np.sum(x, axis=0) if x[0] > 0 else x[1]",
        "print(un.function(un.grad(un.convert(f)))(np.array([-1.0, 2])))",
    ]
    source = f"""
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance()
for cell in {cells!r}: shell.run_cell(cell, store_history=False).raise_error()
"""
    assert run_python(source).endswith("[0. 1.]")


def test_bad_arguments():
    async def waits():
        pass

    for wrong in (3, waits, un.grad(cubes), un.function(cubes)):
        with pytest.raises(un.errors.ArgumentError):
            un.convert(wrong)
