"""Saving and loading: what comes back, and where files may lie."""

import collections
import dataclasses
import io
import os
import sys
from typing import NamedTuple

import attrs
import numpy as np
import pytest
from archives import FIXTURES, loaded, ops_in, ops_in_no_fixture, reloaded, saved
from helpers import IMPLEMENTATIONS, ROOT, assert_close, assert_equal, f32, f64, run_python

import unified as un
from records import RECORDS
from records.core import QUEUE_OPS
from unified.core.tree import flatten
from unified.errors import ArgumentError, FileFormatError

X = f64([0.5, -1.0, 2.0])


def traced(f, *args, **kwargs):
    return un.function(f).trace(*args, **kwargs)


class Pair(NamedTuple):
    first: object
    second: object


@dataclasses.dataclass
class Layer:
    w: object
    kind: str = dataclasses.field(default="dense", metadata={"static": True})


@attrs.frozen
class Private:
    _scale: object


class Bag:
    def __init__(self, label, items):
        self.label, self.items = label, items


un.tree.register(Bag, lambda bag: (bag.items, bag.label), Bag)


# Parameters


def test_plain_data_comes_back_exactly():
    value = {
        "z": [None, True, 2**70, -0.0, float("inf"), 1 + 2j, "é\ud800", b"\0", ..., slice(1, None)],
        1: (np.float32(2), un.int8, np.float16, {3, 4}),
        (True, 1.0): collections.OrderedDict(b=1, a=2),
        None: collections.defaultdict(list, a=[1]),
    }
    assert repr(reloaded(value)) == repr(value)


@pytest.mark.parametrize("dtype", [*"?bhiqBHIQefdFD", ">f8"])
@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3)])
def test_arrays_and_tensors_keep_their_kind_and_bits(dtype, shape):
    array = np.arange(np.prod(shape)).reshape(shape).astype(dtype).T
    plain, tensor, variable = reloaded([array, un.asarray(array), un.Variable(array)])
    assert [type(x) for x in (plain, tensor, variable)] == [np.ndarray, un.Tensor, un.Variable]
    for x in (plain, tensor, variable):
        np.testing.assert_array_equal(np.asarray(x), un.asarray(array).numpy(), strict=True)
    plain[...] = 1
    assert_equal(tensor, array)


def test_weak_scalars_stay_weak_and_tied_weights_tied():
    weak, w = un.function(lambda rate: 1 - rate)(0.25), un.Variable(X)
    weak, one, other = reloaded([weak, w, w])
    assert (weak * un.asarray(f32([2]))).dtype == un.float32
    assert one is other


def test_records_come_back_as_stand_ins_or_like_an_example():
    value = Pair(Layer(un.asarray(X)), [Private(2.0), Bag("b", [1, 2])])
    layer, (private, bag) = back = reloaded(value)
    assert (type(back).__name__, back._fields) == ("Pair", Pair._fields)
    assert (layer.kind, private._scale, bag.item1, bag.extra) == ("dense", 2.0, 2, "b")
    assert_equal(un.tree.map(un.add, layer, reloaded(value).first).w, 2 * X)
    assert saved(back) == saved(value)
    like = reloaded(value, like=value)
    assert flatten(like)[1] == flatten(value)[1]
    assert_equal(like.first.w, X)
    with pytest.raises(ArgumentError, match="kind of Layer should be 'other'"):
        reloaded(value.first, like=Layer(0, "other"))
    with pytest.raises(ArgumentError, match="saved value should be a Private"):
        reloaded(value.first, like=Private(0))


def test_a_generator_goes_on_from_where_it_was():
    rng = un.random.default_rng(3)
    rng.normal(size=5)
    assert_equal(reloaded(rng).normal(size=2), rng.normal(size=2).numpy())


@pytest.mark.parametrize(
    ("value", "problem"),
    [({"f": un.function(abs)}, r"save un.function\(f\).trace"), ([object()], "not plain data")],
)
def test_code_is_refused(value, problem):
    with pytest.raises(FileFormatError, match=problem):
        saved(value)


# Functions


@pytest.mark.parametrize("name", sorted(QUEUE_OPS))
def test_a_queue_cannot_be_saved(name):
    with pytest.raises(FileFormatError, match="queue"):
        saved(traced(RECORDS[name].call, np.ones(2)))


@pytest.mark.parametrize("name", sorted(RECORDS.keys() - QUEUE_OPS - {"DeferredSolver"}))
def test_every_record_and_its_gradient_is_the_same_once_loaded(name):
    from records.sampling import operands

    record = RECORDS[name]
    args = operands(record, record.shapes[-1], record.dtypes[0])

    def with_gradient(*xs):
        with un.Tape() as tape:
            tape.watch(sources := [x for x in xs if x.dtype.kind == "f"])
            ys = un.tree.leaves(record.call(*xs))
        targets = [y for y in ys if y.dtype.kind == "f"]
        differentiable = sources and targets and not record.cuts_derivatives
        return ys, tape.gradient(targets, sources) if differentiable else None

    with un.config.override(tracing_implementation="graph"):
        g = traced(with_gradient, *args)
        assert_equal(un.tree.leaves(reloaded(g)(*args)), un.tree.leaves(g(*args)))


def test_the_calling_convention_is_kept(implementation):
    def f(params, x, mode, *, rate, again):
        return {"y": Pair(params["layer"].w * x * rate, None), "same": x is again, "n": len(mode)}

    x, layer = un.asarray(f32([1, 2])), Layer(f32([3, 4]))
    g = reloaded(
        un.function(f, static="mode").trace({"layer": layer}, x, (1, 2), rate=1.0, again=x)
    )
    for given in (layer, reloaded(layer)):
        result = g({"layer": given}, x, (1, 2), again=x, rate=0.5)
        assert_equal(result, {"y": ([1.5, 4], None), "same": True, "n": 2})
        assert result["y"].first.dtype == un.float32
    with pytest.raises(ArgumentError, match=r"mode of f was fixed at \(1, 2\)"):
        g({"layer": layer}, x, (1, 2.0), rate=0.5, again=x)
    with pytest.raises(un.errors.ShapeError, match=r"params\['layer'\].w"):
        g({"layer": Layer(f32([1]))}, x, (1, 2), rate=0.5, again=x)


def test_a_static_argument_is_plain_data():
    g = un.function(lambda x, layer: x * layer.w, static="layer").trace(X, Layer(2))
    assert_equal(reloaded(g)(X, Layer(2)), 2 * X)
    with pytest.raises(FileFormatError, match=r"argument f .*close over it"):
        saved(traced(lambda f, x: f(x), un.sin, X))


@pytest.mark.parametrize("target", IMPLEMENTATIONS)
def test_a_function_from_the_interfaces_loads_under_any_implementation(implementation, target):
    context = un.create_tracing_context("square")
    x = context.add_parameter(un.float64, (3,))
    g = reloaded(
        context.finalize(context.create_operation("Mul").execute(x, x)), implementation=target
    )
    assert (g.name, g.implementation) == ("square", target)
    assert_equal(g(X), (X * X,))


def test_a_training_step_goes_on_and_shares_variables_with_its_model(implementation):
    w, rng = un.Variable(X), un.random.default_rng(0)
    optimizer = un.optimize.Adam(w, learning_rate=0.1)

    def step(x):
        optimizer.step(un.grad(lambda w: un.sum((w * x - rng.normal(size=3)) ** 2))(w))

    step(X)
    back = reloaded({"step": traced(step, X), "model": traced(lambda x: w @ x, X), "w": w})
    before = w.numpy()
    for _ in range(3):
        back["step"](X)
    assert_equal(w, before)
    for _ in range(3):
        step(X)
    assert_close(back["w"], w.numpy(), rtol=1e-12)
    assert_close(back["model"](X), w.numpy() @ X, rtol=1e-12)
    assert [v is back["w"] for v in back["step"].variables] == [True]
    with un.Tape() as tape:
        y = back["model"](X)
    assert_equal(tape.gradient(y, back["model"].variables), (X,))


def test_arguments_are_written_back_and_lanes_draw_their_own_numbers(implementation):
    def noisy(x, rng):
        x += rng.normal(size=3)

    g = reloaded(traced(noisy, X, un.random.default_rng(0)))
    x, rng, twin = un.zeros(3), un.random.default_rng(1), un.random.default_rng(1)
    g(x, rng)
    assert_close(x, twin.normal(size=3).numpy(), rtol=1e-12)
    draw = reloaded(traced(lambda x: x + rng.random(), 0.0))
    assert_equal(un.vmap(lambda _: draw(0.0))(X), un.vmap(lambda _: twin.random())(X).numpy())


@un.custom_gradient
def doubled_slope(x, count):
    y = un.exp(x)
    return y, lambda g: (2 * g * y, None)


def cubed(x):
    return un.while_loop(lambda c: c[0] < 3, lambda c: (c[0] + 1, c[1] * x), (0, 1.0))[1]


def decayed(k):
    return un.integrate.odeint(lambda y, t: -k * y, 1.0, [0.0, 1.0])[-1]


def root_of(x):
    return un.optimize.root(lambda y: y * y - x, 1.0).x


AT, E = 0.7, np.exp(0.7)
DERIVATIVES = {
    "custom": (lambda x: doubled_slope(x, 1.0), [E, 2 * E, 4 * E]),
    "mapped custom": (
        lambda x: un.vmap(doubled_slope, (0, None))(un.stack([x, x]), 1.0)[0],
        [E, 2 * E, 4 * E],
    ),
    "checkpoint": (un.checkpoint(un.exp), [E, E, E]),
    "while": (cubed, [AT**3, 3 * AT**2, 6 * AT]),
    "reversed while": (un.grad(cubed), [3 * AT**2, 6 * AT]),
    "scan": (lambda x: un.scan(lambda c, _: (c * x, None), x, length=2)[0], [AT**3, 3 * AT**2]),
    "cond": (lambda x: un.cond(x > 0, un.exp, un.sin, x), [E, E]),
    "odeint": (decayed, [1 / E, -1 / E]),
    "root": (root_of, [AT**0.5, AT**-0.5 / 2, -(AT**-1.5) / 4]),
    "reversed root": (un.grad(root_of), [AT**-0.5 / 2, -(AT**-1.5) / 4]),
    "forward root": (lambda x: un.jvp(root_of, (x,), (1.0,))[1], [AT**-0.5 / 2, -(AT**-1.5) / 4]),
    "mapped root": (lambda x: un.vmap(root_of)(un.stack([x, 2 * x]))[0], [AT**0.5, AT**-0.5 / 2]),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", DERIVATIVES)
def test_a_loaded_function_can_be_differentiated(name, implementation):
    f, expected = DERIVATIVES[name]
    g = reloaded(reloaded(traced(f, f64(AT))))
    for value in expected:
        assert_close(g(f64(AT)), value)
        g = un.grad(g)


def test_a_backward_function_that_cannot_be_traced_fails_only_when_needed():
    f = un.custom_gradient(lambda x: (x, lambda g: g if g > 0 else -g))
    g = reloaded(traced(f, 1.0))
    assert_equal(g(2.0), 2)
    with pytest.raises(un.errors.GradientError, match="could not be traced"):
        un.grad(g)(f64(2))


def test_errors_prints_and_names_survive(implementation, capsys):
    def f(x, i):
        un.debug_print("{0[0]:.1f} {0.shape}", x)
        return un.named(2 * x, "twice")[i]

    g = reloaded(traced(f, X, np.int64(0)))
    assert_equal(g(X, np.int64(1)), -2)
    assert capsys.readouterr().out == "0.5 (3,)\n"
    assert_equal(g.run(X, np.int64(0), fetches="twice"), 2 * X)
    with pytest.raises(IndexError, match="index 7"):
        g(X, np.int64(7))


@pytest.mark.slow
def test_a_users_op_is_stored_by_name(tmp_path):
    scale = un.define_op("TestSavedScale", lambda x, by: x * by, lambda x, by: x)
    traced(lambda x: scale(x, by=X), X).save(path := tmp_path / "f")
    assert_equal(un.load(path)(X), X * X)
    program = f"""
import unified as un
try:
    un.load({str(path)!r})
except un.errors.UnknownNameError as error:
    print(error)
"""
    assert "call un.define_op('TestSavedScale', ...) before loading" in run_python(program)
    apply = un.define_op("TestSavedApply", lambda x, f: f(x), lambda x, f: x)
    with pytest.raises(
        FileFormatError, match="the op TestSavedApply: this ufunc is not plain data"
    ):
        saved(traced(lambda x: apply(x, f=np.sin), X))


def test_a_constant_is_stored_once():
    big = un.asarray(np.arange(10_000.0))
    assert len(saved([traced(lambda x: x + big, 1.0), traced(lambda x: x * big, 1.0)])) < 82_000


MODEL = """
import numpy as np
import unified as un

rng = np.random.default_rng(0)
w1, w2 = un.Variable(rng.normal(size=(4, 8))), un.Variable(rng.normal(size=(8, 3)))

def loss(x, labels):
    return un.mean(un.nn.sparse_softmax_cross_entropy(un.tanh(x @ w1) @ w2, labels))

def gradient(x, labels):
    with un.Tape() as tape:
        value = loss(x, labels)
    return tape.gradient(value, [w1, w2])
"""


@pytest.mark.slow
def test_a_model_and_its_gradient_serve_any_batch_in_a_new_process(tmp_path):
    exec(MODEL, model := {})
    specs = un.TensorSpec(("n", 4)), un.TensorSpec(("n",), un.int64)
    for name in ("loss", "gradient"):
        traced(model[name], *specs).save(tmp_path / name)
    rng = np.random.default_rng(1)
    batches = [(rng.normal(size=(n, 4)), rng.integers(3, size=n)) for n in (1, 7, 1000)]
    un.save(tmp_path / "batches", batches)
    program = f"""
import unified as un

results = []
for name in {IMPLEMENTATIONS}:
    loss, gradient = (un.load(path, implementation=name) for path in ("loss", "gradient"))
    for batch in un.load("batches"):
        with un.Tape() as tape:
            value = loss(*batch)
        results.append([value, gradient(*batch), tape.gradient(value, loss.variables)])
un.save("results", results)
"""
    run_python(program, cwd=tmp_path, PYTHONPATH=str(ROOT))
    eager = [[model["loss"](*batch), *[model["gradient"](*batch)] * 2] for batch in batches]
    assert_close(un.load(tmp_path / "results"), eager * len(IMPLEMENTATIONS), 1e-10, 1e-14)


WITH_SIZES = {
    "sizes": lambda x: un.concat([x[1:], un.arange(x.shape[0]) * x]) / (x.shape[0] - 5),
    "custom": lambda x: doubled_slope(un.concat([x, x]), 1.0),
    "mapped custom": lambda x: un.vmap(doubled_slope, (0, None))(x, 1.0),
    "scan": lambda x: un.scan(lambda c, row: (c * row, c), 1.0, x)[1],
    "checkpoint": un.checkpoint(lambda x: un.exp(x) / x.shape[0]),
    "mapped root": lambda x: un.vmap(root_of)(x),
    "root of a size": lambda x: un.optimize.root(lambda y: y * x.shape[0] - 1, x[0]).x * x,
}


@pytest.mark.slow
@pytest.mark.parametrize("name", WITH_SIZES)
def test_unknown_sizes_stay_unknown_until_a_trace_binds_them(name):
    f = WITH_SIZES[name]
    general = reloaded(traced(f, un.TensorSpec((None,))), implementation="graph")
    bound = reloaded(traced(general, X), implementation="graph")
    for g, x in [(general, f64([0.5])), (general, f64([0.5, 2])), (bound, f64([0.5, 1, 2]))]:
        (value, pullback), (expected, eager) = un.vjp(g, x), un.vjp(f, x)
        assert_close([value, pullback(expected)], [expected, eager(expected)])


def test_sizes_that_must_agree_are_checked():
    g = reloaded(traced(lambda a, b: a + b, un.TensorSpec(("n",)), un.TensorSpec(("n",))))
    with pytest.raises(un.errors.ShapeError, match=r"argument b .* n is 3"):
        g(X, X[:1])


# Places


def test_paths_urls_and_files(tmp_path):
    for place in (tmp_path / "a", str(tmp_path / "b"), f"file://{tmp_path}/c", "memory://saved/d"):
        un.save(place, [1])
        assert un.load(place) == [1]
    assert sorted(os.listdir(tmp_path)) == ["a", "b", "c"]
    stream = io.BytesIO(saved(1) + saved(2))
    assert [un.load(stream), un.load(stream)] == [1, 2]
    with pytest.raises(FileNotFoundError):
        un.load(tmp_path / "absent")
    with pytest.raises(ArgumentError, match="mode 'wb'"):
        un.save(io.StringIO(), 1)
    with pytest.raises(ArgumentError, match="first argument should be a path"):
        un.save({"w": X}, "path")


def test_a_url_says_how_to_get_fsspec(monkeypatch):
    monkeypatch.setitem(sys.modules, "fsspec", None)
    with pytest.raises(ImportError, match="pip install fsspec"):
        un.load("memory://saved/d")


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError("no space left")

    un.save(path := tmp_path / "f", "old")
    with pytest.raises(FileFormatError):
        un.save(path, object())
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="no space"):
        un.save(path, "new")
    assert (un.load(path), os.listdir(tmp_path)) == ("old", ["f"])


def test_saving_again_keeps_links_and_permissions(tmp_path):
    un.save(path := tmp_path / "f", "old")
    path.chmod(0o600)
    (tmp_path / "link").symlink_to(path)
    un.save(tmp_path / "link", "new")
    assert (un.load(path), path.stat().st_mode & 0o777) == ("new", 0o600)


# Files from earlier releases. These never change: if a test here fails, the reader has to.


def test_every_op_is_in_a_fixture():
    assert ops_in_no_fixture() == [], "run `make generated`"


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("ops-*")), ids=lambda path: path.name)
def test_saved_ops_give_what_they_did(path):
    content = path.read_bytes()
    assert ops_in(content)
    for name, case in loaded(content, implementation="graph").items():
        results = un.tree.leaves(case["function"](*case["args"]))
        for result, expected in zip(results, case["expected"], strict=True):
            rtol = 1e-4 if expected.dtype.char in "fF" else 1e-7
            assert (result.dtype, result.shape) == (expected.dtype, expected.shape), name
            np.testing.assert_allclose(result.numpy(), expected, rtol, rtol / 10, err_msg=name)


def test_the_first_file_of_parameters_opens():
    value = un.load(FIXTURES / "parameters-1.unified")
    assert list(value) == ["layers", "pair", 7, "rng", "plain", "tied"]
    (layer,), pair = value["layers"], value["pair"]
    assert (type(layer.w), layer.w.dtype, layer.kind) == (un.Variable, un.float32, "dense")
    assert value["tied"] is layer.w
    assert_equal([layer.w, pair.first, pair.second], [[[0, 1, 2], [3, 4, 5]], [True, False], 0.75])
    assert pair.second.handle.weak
    np.testing.assert_array_equal(value[7], np.array([1 - 2j], np.complex64), strict=True)
    assert_equal(value["rng"].random(2), un.random.default_rng(5).random(2).numpy())
    plain = (None, "é", -0.0, -np.inf, 1j, b"x", np.int8(3), un.uint16, int, {1}, slice(2), ...)
    mappings = collections.OrderedDict(b=1, a=2), collections.defaultdict(list)
    assert repr(value["plain"]) == repr([*plain, *mappings, frozenset({2})])


def test_the_first_file_of_a_model_opens(implementation):
    """`predict` is `tanh(batch.first @ w) * rate`; `step` descends on the mean of its square."""
    model = un.load(FIXTURES / "model-1.unified")
    w = np.arange(6).reshape(3, 2) / 10
    for n in (1, 7):
        x = np.sin(np.arange(n * 3)).reshape(n, 3)
        y = np.tanh(x @ w)
        assert_close(model["predict"](Pair(x, None), "tanh", rate=0.5), {"y": y / 2})
        assert_close(model["step"](x), np.mean(y * y))
        w = w - 0.1 * x.T @ (2 * y * (1 - y * y)) / y.size
        assert_close(model["predict"].variables, (w,))
    rng = un.random.default_rng(5)
    assert_equal([model["draw"](), model["draw"]()], [rng.random(), rng.random()])


@pytest.mark.slow
def test_the_first_file_of_derivatives_opens():
    functions = un.load(FIXTURES / "derivatives-1.unified", implementation="graph")
    assert len(functions) == 12
    for name, g in functions.items():
        assert_close(un.value_and_grad(g)(f64(AT)), DERIVATIVES[name][1][:2])


def test_like_must_have_the_saved_shapes():
    with pytest.raises(ValueError, match=r"\['w'\] should have shape \(5, 5\)"):
        loaded(saved({"w": np.ones(3)}), like={"w": un.Variable(np.ones((5, 5)))})


def test_a_loaded_gradient_comes_in_the_classes_that_were_passed():
    parameters = Pair(np.ones(2), 3.0)
    gradient = reloaded(traced(un.grad(lambda p: un.sum(p.first) * p.second), parameters))
    assert_equal(un.tree.map(un.subtract, parameters, gradient(parameters)), ([-2, -2], 1))


@pytest.mark.parametrize(
    ("f", "value", "slope"),
    [
        (lambda a: un.integrate.quad(lambda t: a * t, 0, a)[0], 32.0, 24.0),
        (lambda a: un.optimize.newton(lambda x: x * x - a, 1.0), 2.0, 0.25),
    ],
    ids=["quad", "newton"],
)
def test_quad_and_newton_can_be_saved(tmp_path, f, value, slope):
    un.save(path := tmp_path / "f.un", un.function(un.value_and_grad(f)).trace(3.0))
    np.testing.assert_allclose(un.load(path, implementation="graph")(4.0), (value, slope))
