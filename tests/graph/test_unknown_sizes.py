"""One trace that serves every size."""

import itertools
import math
import operator

import numpy as np
import pytest
from helpers import assert_close, assert_equal

import unified as un
from unified.core import dims
from unified.core.dims import Dim
from unified.core.shapes import sliced_shape
from unified.errors import DTypeError, ShapeError, TracingError
from unified.graph.function import MOST_SPECIALISATIONS, GraphFunction

Spec = un.TensorSpec
n, m = dims.symbol("n"), dims.symbol("m")
W = np.linspace(-1, 1, 9).reshape(3, 3)


def sample(*shape):
    return np.random.default_rng(0).uniform(0.5, 2, shape)


def at(size, **bindings):
    return dims.evaluate([size], bindings)[0]


def test_arithmetic_on_sizes_is_that_of_ints():
    rng = np.random.default_rng(0)
    functions = [operator.add, operator.sub, operator.mul, dims.maximum, dims.minimum]
    functions += [
        lambda a, b: a // (abs(b) + 1),
        lambda a, b: a % (abs(b) + 2),
        lambda a, b: a // -3,
    ]
    for _ in range(60):
        steps = [(functions[rng.integers(8)], *rng.integers(5 + i, size=2)) for i in range(4)]

        def worked_out(a, b, steps=steps):
            values = [a, b, -2, 1, 3]
            for function, i, j in steps:
                values.append(function(values[i], values[j]))
            return values[5:]

        sizes = worked_out(n, m)
        assert all(Dim.from_data(x.to_data()) == x for x in sizes if isinstance(x, Dim))
        for a, b in itertools.product([0, 1, 7], repeat=2):
            for size, expected in zip(sizes, worked_out(a, b), strict=True):
                low, high = dims.bounds(size)
                assert low <= at(size, n=a, m=b) == expected <= high


def test_sizes_have_a_normal_form():
    assert (n + 1) * (n - 1) == n**2 - 1
    assert type(n - n) is type(6 * n * m // (n * m)) is type(2 * n % 2) is int
    assert n >= 0
    assert n + 1 != n
    assert len({*map(un.TensorSpec, [(n + m,), (m + n,)])}) == 1


@pytest.mark.parametrize(
    "data", [1.5, True, None, [], ["pow", 2, 2], "a b", ["mod", "n", 0], ["mul", *"n" * 99], 2**70]
)
def test_malformed_formulas_are_refused(data):
    with pytest.raises(ShapeError):
        Dim.from_data(data)


def test_slices_have_pythons_lengths():
    ends = [None, 0, 2, -1, -3, n - 2, n // 2, -n]
    for key in itertools.product(ends, ends, [None, 2, -1, -3]):
        (length,) = sliced_shape((key,), (n,))
        for size in range(6):
            assert at(length, n=size) == len(range(size)[slice(*dims.evaluate(key, {"n": size}))])


@un.custom_gradient
def scaled(x):
    return x * 2, lambda g: g * x / x.shape[0]


def written(x):
    y = x.copy()
    y[:, 0] += 1
    y[1:] = x[:-1]
    y /= x.shape[0]
    y[y > 1] = 1
    flat = y.reshape(-1)
    flat *= 2
    return y


def convolved(x):
    images = (x[:, :, None] * un.arange(12.0)).reshape(-1, 6, 6, 1)
    y = un.nn.conv2d(images, un.sin(W * un.sum(x)).reshape(3, 3, 1, 1), padding="same", stride=2)
    return un.nn.max_pool2d(y, 2) + un.nn.avg_pool2d(y, 2)


PROGRAMS = {
    "sizes": lambda x: un.sum(x, 0) / (x.shape[0] + 1) * un.sqrt(x.size) + x.shape[0] // 2,
    "ranges": lambda x: un.eye(x.shape[0]) @ x * un.arange(x.shape[0], 0, -1)[:, None],
    "statistics": lambda x: (x - x.mean(0)) * x.var(0) * (x.std() + 1),
    "attention": lambda x: un.nn.softmax(un.einsum("ik,jk->ij", x @ W, x)) @ un.nn.layer_norm(x),
    "logsumexp": lambda x: un.exp(un.special.logsumexp(x, axis=0)),
    "labels": lambda x: (
        un.nn.sparse_softmax_cross_entropy(x, un.argmax(x, axis=1))
        + un.nn.softmax_cross_entropy(x, un.nn.one_hot(un.argmin(x, axis=1), 3))
    ),
    "joins": lambda x: un.stack([un.concat([x, un.pad(x, ((1, 2), (0, 0)))])[::2].T] * 2),
    "masks": lambda x: un.where(x[1:] > 1, un.log(x[1:] - 1), x[:-1])[: x.shape[0] // 2],
    "writes": written,
    "convolution": convolved,
    "solve": lambda x: un.linalg.solve(x @ x.T + un.eye(x.shape[0]), x),
    "scan": lambda x: un.scan(lambda h, row: (un.tanh(h @ W + row), h / x.size), un.ones(3), x),
    "carry": lambda x: un.scan(lambda h, w: (un.sin(h * w), None), x, un.asarray(W))[0],
    "cond": lambda x: un.cond(un.asarray(x.shape[0]) > 1, lambda: x / x.size, lambda: x * x),
    "while": lambda x: un.while_loop(
        lambda c: c[0] < x.shape[0], lambda c: (c[0] + 1, un.sin(c[1])), (0, x)
    )[1],
    "vmap": un.vmap(un.grad(lambda row: un.sum(un.tanh(W @ row)))),
    "mapped cond": un.vmap(lambda row: un.cond(row[0] > 1, un.sin, un.cos, row)),
    "checkpoint": un.checkpoint(lambda x: un.sin(x) / x.shape[0]),
    "custom": scaled,
    "mapped custom": lambda x: un.vmap(scaled)(x) + un.vmap(scaled, 1, 1)(x),
    "custom mean": un.custom_gradient(lambda x: (x.sum(), lambda g: un.full(x.shape, g / x.size))),
    "NumPy": lambda x: np.sum(x, axis=0) * np.shape(x)[0] + np.linalg.norm(x + 1),
    "jvp": lambda x: un.jvp(lambda y: un.cumsum(un.sin(y), axis=0), (x,), (x,)),
    "jacobian": lambda x: un.jacobian(lambda y: un.sin(y[:, 0]))(x),
    "nested": lambda x: un.function(lambda y: y / y.shape[0])(un.concat([x, x])),
}


def total(f):
    return lambda x: sum(un.sum(un.sin(y)) for y in un.tree.leaves(f(x)))


@pytest.mark.slow
@pytest.mark.parametrize("name", PROGRAMS)
def test_one_trace_gives_values_and_gradients_at_every_size(name):
    def both(x):
        return PROGRAMS[name](x), un.grad(total(PROGRAMS[name]))(x)

    signature = [Spec((None, 3))]
    inside = un.function(both, input_signature=signature)
    outside = un.function(PROGRAMS[name], input_signature=signature, implementation="graph")
    for size in (5, 1, 0):
        x = un.asarray(sample(size, 3))
        with un.config.override(run_eagerly=True):
            expected = both(x)
        assert_close(inside(x), expected, 1e-9, 1e-12)
        assert_close(un.grad(total(outside))(x), expected[1], 1e-9, 1e-12)
    assert inside.trace_count == outside.trace_count == 1


def test_a_training_step_with_variables_and_dropout(implementation):
    def losses(wrap):
        w, rng = un.Variable(W), un.random.default_rng(0)

        def step(x):
            def loss(w):
                noise = un.vmap(lambda _: rng.normal())(x)[:, None]
                return un.sum(un.nn.dropout(x @ w + noise, 0.5, rng=rng) ** 2)

            value, slope = un.value_and_grad(loss)(w)
            w.assign_sub(0.01 * slope)
            return value

        step = wrap(step)
        return [step(un.asarray(sample(size, 3))) for size in (4, 0, 1, 4, 4, 4)]

    traced = losses(un.function(input_signature=[Spec((None, 3))]))
    assert_close(traced, losses(lambda f: f), 1e-10)


def test_each_none_is_a_size_of_its_own(mode):
    spec = Spec((None,))
    add = un.function(lambda a, b: un.grad(lambda a: un.sum(a * b))(a), input_signature=[spec] * 2)
    assert_equal(add(np.ones(1), np.ones(4)), np.array([4.0]))
    assert_equal(add(np.ones(3), np.ones(1)), np.ones(3))
    with pytest.raises(ShapeError, match="do not broadcast"):
        add(np.ones(2), np.ones(3))


@pytest.mark.parametrize(
    "f",
    [
        operator.matmul,
        lambda a, b: operator.iadd(a.copy(), b),
        lambda a, b: un.stack([a, b]),
        lambda a, b: un.vmap(un.add)(a, b),
        lambda a, b: un.scan(lambda c, x: (c, x[0]), 0, (a, b)),
        lambda a, b: un.scan(lambda c, _: (c + b, None), a, length=2),
        lambda a, b: un.nn.softmax_cross_entropy(a, b),
        lambda a, b: un.vjp(un.sin, b)[1](a),
        lambda a, b: un.function(un.add, input_signature=[Spec(("k",))] * 2)(a, b),
        lambda a, b: un.function(un.sin, input_signature=[Spec((1,))])(b),
    ],
)
def test_sizes_that_must_agree_are_checked_for_every_call(f, mode):
    g = un.function(f, input_signature=[Spec((None,))] * 2)
    g(np.ones(1), np.ones(1))
    for _ in range(2):
        with pytest.raises(ShapeError):
            g(np.ones(1), np.ones(3))


def test_a_call_that_breaks_the_signature_says_how(mode):
    specs = [Spec(("n", 3)), {"y": Spec(("n",))}]
    f = un.function(lambda x, data: x.T @ data["y"], input_signature=specs)
    for call in (f, f.trace()):
        assert_equal(call(np.ones((2, 3)), {"y": np.ones(2)}), np.full(3, 2.0))
        with pytest.raises(
            ShapeError, match=r"data\['y'\].*\(5,\): n is 2, from axis 0 of argument x"
        ):
            call(np.ones((2, 3)), {"y": np.ones(5)})
        for wrong in (np.ones((2, 4)), np.ones(3)):
            with pytest.raises(ShapeError, match=r"argument x .* should have shape \(n, 3\)"):
                call(wrong, {"y": np.ones(2)})
        with pytest.raises(DTypeError, match="argument x"):
            call(np.ones((2, 3), np.float32), {"y": np.ones(2)})


@pytest.mark.parametrize(
    "decide",
    [
        len,
        list,
        un.squeeze,
        lambda x: x.shape[0] == 1,
        lambda x: x.shape == (3,),
        lambda x: bool(x.size),
        lambda x: x.shape[0] < 3,
        lambda x: range(x.shape[0]),
        lambda x: math.sqrt(x.shape[0]),
        lambda x: np.zeros(x.shape),
    ],
)
def test_a_decision_on_an_unknown_size_is_refused(decide):
    with pytest.raises(TracingError, match="size n is unknown"):
        un.function(decide).trace(Spec(("n",)))


def test_a_size_is_a_python_scalar(mode):
    def f(x):
        return x * (1 / x.shape[0]) + x.shape[0], un.asarray(x.shape)

    y, shape = un.function(f, input_signature=[Spec((None,), un.float32)])(np.ones(2, np.float32))
    assert (y.dtype, y.tolist(), shape.tolist()) == (un.float32, [2.5, 2.5], [2])


@pytest.mark.parametrize("name", ["n", None])
def test_an_inner_signature_does_not_capture_an_outer_size(name):
    def outer(x):
        size = x.shape[0]
        inner = un.function(lambda y: 100 * size + y.shape[0], input_signature=[Spec((name,))])
        return inner(x[1:])

    assert un.function(outer, input_signature=[Spec((name,))])(np.ones(3)).item() == 302


def test_a_graph_function_can_be_mapped_inlined_and_differentiated(implementation):
    context = un.create_tracing_context("average")
    parameter = un.Tensor(context.add_parameter(un.float64, (None,)))
    with context:
        average = un.mean(parameter)
    g, x = context.finalize([average]), sample(2, 4)
    assert_close(un.vmap(g)(x)[0], x.mean(1))
    assert_close(un.function(g)(x[0])[0], x[0].mean())
    assert_close(un.function(un.vmap(g)).trace(Spec(("a", "b")))(x)[0], x.mean(1))
    assert_close(un.grad(lambda x: g(x)[0])(x[0]), np.full(4, 0.25))
    with pytest.raises(TracingError, match="no one program"):
        g.source()


def test_specialisations_are_kept_within_a_bound():
    traced, compiled = un.function(un.sum, implementation="graph").trace(Spec((None,))), []
    g = GraphFunction(traced.graph, "graph", lambda x: compiled.append(x) or traced._compile(x))
    for size in [0, 0, *range(1, MOST_SPECIALISATIONS + 1), 0]:
        assert g(np.ones(size))[0].item() == size
    assert len(compiled) == MOST_SPECIALISATIONS + 2
    assert not any(graph.symbols for graph in compiled)


def test_a_solver_is_mapped_over_an_unknown_size_and_differentiated_later():
    def root(x):
        return un.optimize.brentq(lambda y: y * y - x, 0.0, 2.0, xtol=1e-14)

    g, x = un.function(un.vmap(root), implementation="graph").trace(Spec((None,))), sample(3)
    assert_close(g(x), np.sqrt(x))
    assert_close(un.grad(lambda x: un.sum(g(x)))(x), 0.5 / np.sqrt(x))


def test_a_file_keeps_the_checks_on_sizes(tmp_path):
    f = un.function(lambda a, b: un.vmap(un.add)(a, b) * (a.shape[0] - 5))
    f.trace(Spec((None,)), Spec((None,))).save(tmp_path / "f")
    g = un.load(tmp_path / "f")
    assert_equal(g(np.ones(3), np.ones(3)), np.full(3, -4.0))
    with pytest.raises(ShapeError):
        g(np.ones(3), np.ones(1))


def test_repeated_calls_skip_the_signature_but_other_calls_do_not(monkeypatch):
    f = un.function(un.add, input_signature=[Spec(("n",))] * 2)
    for size in (2, 3) * 2:
        f(np.ones(size), np.ones(size))
    with pytest.raises(ShapeError):
        f(np.ones(2), np.ones(1))
    monkeypatch.delattr(type(f._parameters), "prepare")
    for size in (2, 3):
        assert_equal(f(np.ones(size), np.ones(size)), np.full(size, 2.0))


@pytest.mark.parametrize("f", [lambda x: x.shape[0] in {1, 2}, lambda x: {(1,): 1.0}.get(x.shape)])
def test_a_look_up_by_an_unknown_size_is_refused(f):
    with pytest.raises(un.errors.TracingError, match="key"):
        un.function(f).trace(un.TensorSpec((None,)))


def test_a_negative_power_of_a_size():
    assert un.function(lambda x: x.shape[0] ** -1).trace(un.TensorSpec((None,)))(np.ones(4)) == 0.25
