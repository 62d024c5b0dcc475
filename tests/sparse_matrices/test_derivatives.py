"""Sparse Jacobians and Hessians, against dense ones."""

import random

import numpy as np
import pytest
import scipy.sparse as sp
from helpers import assert_close, peak_megabytes, run

import unified as un
from unified.gradients.sparsity import colouring, links

SIZE = 12
X = np.linspace(0.3, 1.9, SIZE)
D = sp.diags_array([-1.0, 1.0], offsets=[-1, 0], shape=(SIZE, SIZE))
opaque = un.define_op("Reversed", lambda x: x[::-1].copy(), lambda x: x)
un.register_gradient("Reversed")(lambda op, g: opaque(g))


@un.custom_gradient
def shifted_gradient(x):
    return x, lambda g: un.roll(g, 1)


@un.convert
def differences(x):
    result = np.zeros(len(x))
    for i in range(1, len(x) - 1):
        if x[i] > 1:
            result[i] = x[i] * x[i - 1]
        else:
            result[i] = np.sin(x[i + 1])
    return result


def written(x, index, values):
    y = x.copy()
    y[index] = values
    return y


def halved_until_small(x):
    return un.while_loop(lambda y: un.max(abs(y[:3])) > 0.5, lambda y: y * 0.4 * un.cos(y[::-1]), x)


def counted(x):
    def step(state):
        i, y = state
        return i + 1, written(y, i, un.sin(y[i]) * y[i + 1])

    return un.while_loop(lambda state: state[0] < 3, step, (0, x))[1]


#: Each takes two vectors and a vector of positions, and gives a vector.
STEPS = [
    lambda a, b, i: un.sin(a) * b,
    lambda a, b, i: a[i] - un.roll(b, 2),
    lambda a, b, i: un.where(a > b, a[::-1], b**2),
    lambda a, b, i: un.where(i > 5, a, b[::-1]),
    lambda a, b, i: un.maximum(a, b[i]),
    lambda a, b, i: un.concat([un.diff(a), b[:1]]),
    lambda a, b, i: un.scatter_add(a, i[:5], b[:5]),
    lambda a, b, i: written(a, i[:4], b[4:8]),
    lambda a, b, i: written(a, slice(1, 9, 3), b[0]),
    lambda a, b, i: written(a, un.argmax(b[:3]), b[7]),
    lambda a, b, i: written(a, 3, un.sum(b) / SIZE),
    lambda a, b, i: un.ravel(a.reshape(3, 4).T * un.sum(b.reshape(4, 3), 1, keepdims=True)) / 3,
    lambda a, b, i: un.ravel(un.cumsum(a.reshape(4, 3), 1) * un.max(b.reshape(4, 3), 0)) / 3,
    lambda a, b, i: un.ravel(un.cumprod(un.sin(a).reshape(4, 3), 1)),
    lambda a, b, i: un.ravel(un.sort(a.reshape(4, 3))),
    lambda a, b, i: un.ravel(a.reshape(3, 2, 2) @ b.reshape(3, 2, 2).mT) / 2,
    lambda a, b, i: un.ravel(
        un.linalg.solve(un.sin(a).reshape(3, 2, 2) + 3 * np.eye(2), b.reshape(3, 2, 2))
    ),
    lambda a, b, i: un.ravel(un.fft.fft(a.reshape(4, 3)).imag),
    lambda a, b, i: un.convolve(a, b[:2], "same"),
    lambda a, b, i: un.ravel(
        un.nn.conv1d(a.reshape(1, 6, 2), b[:8].reshape(2, 2, 2), padding="same")
    ),
    lambda a, b, i: un.tile(un.ravel(un.nn.max_pool1d(a.reshape(1, 12, 1), 2)), 2),
    lambda a, b, i: un.interp(un.sin(a), np.linspace(-1.1, 1.1, 3), b[:3]),
    lambda a, b, i: D @ a + un.stop_gradient(b[i]) * a,
    lambda a, b, i: un.cond(a[0] > b[1], lambda: a * b[i], lambda: b[::-1]),
    lambda a, b, i: un.scan(lambda last, x: (x, last * x), b[0], a)[1],
    lambda a, b, i: un.checkpoint(lambda: un.tanh(a[i]) * b)(),
    lambda a, b, i: differences(a),
    lambda a, b, i: halved_until_small(a),
    lambda a, b, i: counted(a),
    lambda a, b, i: written(a, slice(3), opaque(b[:3])),
    lambda a, b, i: shifted_gradient(a) * b,
]


def random_program(seed):
    rng = random.Random(seed)
    steps = [STEPS[seed % len(STEPS)], *rng.choices(STEPS, k=2)]
    plan = [
        (step, rng.randrange(n + 1), np.array(rng.choices(range(SIZE), k=SIZE)))
        for n, step in enumerate(steps)
    ]

    def program(x):
        values = [x]
        for step, other, positions in plan:
            values.append(step(values[-1], values[other], positions))
        return values[-1]

    return program


@pytest.mark.parametrize("seed", range(2 * len(STEPS)))
def test_on_random_programs_one_pattern_covers_the_dense_derivative_at_every_point(seed):
    f, points = random_program(seed), np.random.default_rng(seed).normal(size=(3, SIZE))

    def loss(x):
        return un.sum(un.sin(f(x)))

    mode = ["auto", "reverse"][seed // len(STEPS)]
    for transform, g, options in ((un.jacobian, f, {"mode": mode}), (un.hessian, loss, {})):
        sparse = un.function(transform(g, sparse=True, **options), implementation="graph")
        dense = un.function(transform(g, **options), implementation="graph")
        for x in points:
            assert_close(sparse(x).toarray(), dense(x).numpy(), 1e-9, 1e-12)


def rosenbrock(x):
    return un.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def band(*offsets):
    return sum(np.eye(SIZE, k=k) for k in offsets) != 0


def pattern_of(matrix):
    return un.tree.map(un.ones_like, matrix).toarray().numpy() != 0


INNER = (np.arange(SIZE) % (SIZE - 1) > 0)[:, None]
BLOCKS = np.kron(np.eye(4), np.ones((3, 3))) != 0
PATTERNS = {
    "zero by chance": (un.grad(rosenbrock), band(-1, 0, 1)),
    "both sides": (lambda x: un.where(x > 1, un.roll(x, 1), x), band(0, -1, SIZE - 1)),
    "known sides": (lambda x: un.where(X > 0, x, x[::-1]), band(0)),
    "converted loop": (differences, band(-1, 0, 1) & INNER),
    "sort": (lambda x: un.sort(x.reshape(4, 3)), BLOCKS),
    "mapped solver": (un.vmap(lambda c: un.optimize.root(lambda y: y + y**3 - c, 0.5).x), band(0)),
    "unknown loop": (halved_until_small, band(0) | band(0)[::-1]),
    "unknown op": (opaque, band(*range(-SIZE, SIZE))),
    "custom gradient": (shifted_gradient, band(1, 1 - SIZE)),
    "constant": (un.floor, np.zeros((SIZE, SIZE), bool)),
}


@pytest.mark.parametrize("name", PATTERNS)
@pytest.mark.usefixtures("mode")
def test_the_pattern_is_the_least_that_holds_everywhere(name):
    f, expected = PATTERNS[name]
    found = run(un.jacobian(f, sparse=True), np.zeros(SIZE))
    np.testing.assert_array_equal(pattern_of(found), expected)


def test_a_long_loop_is_followed_step_by_step():
    assert un.function(un.jacobian(differences, sparse=True))(np.ones(1000)).nnz == 3 * 998


def test_one_dense_row_or_column_does_not_cost_a_pass_for_each_entry():
    def bordered(x):
        return un.sum(un.sin(x[0] * un.diff(x[1:])))

    pattern = un.hessian(bordered, sparse=True)(np.ones(1000))._pattern
    assert len(colouring.symmetric(pattern).forward) == 4
    passes = colouring.both_ways(pattern)
    assert (len(passes.forward), len(passes.reverse)) == (4, 1)
    for f, transform in ((bordered, un.hessian), (un.grad(bordered), un.jacobian)):
        assert_close(transform(f, sparse=True)(X).toarray(), transform(f)(X).numpy(), 1e-12)


def test_a_hessian_that_is_not_symmetric_is_not_mirrored():
    def f(x):
        return un.sum(un.stop_gradient(un.sin(x[0])) * x[1:] ** 2 + x[0] ** 2 * x[1:])

    assert_close(un.hessian(f, sparse=True)(X).toarray(), un.hessian(f)(X).numpy(), 1e-12)


@pytest.mark.usefixtures("mode")
def test_an_infinite_slope_stays_in_its_own_entry():
    found = run(un.jacobian(lambda x: un.sqrt(x[1:]) + x[:-1], sparse=True), np.array([1.0, 0, 4]))
    assert_close(found.toarray(), np.array([[1, np.inf, 0], [0, 1, 0.25]]))


@pytest.mark.usefixtures("mode")
def test_nested_arguments_and_results_are_flattened(capsys):
    calls = un.asarray(0)

    def f(p, scale):
        calls[...] += 1
        un.debug_print("ran")
        return {"u": p["a"] * p["b"], "v": scale * p["b"]}

    p = {"a": np.float32([1, 2]), "b": np.float32(3)}
    found = run(un.jacobian(f, (0, 1), sparse=True), p, np.float32(5))
    assert_close(found.toarray(), np.array([[3, 0, 1, 0], [0, 3, 2, 0], [0, 0, 5, 3]]))
    assert (found.dtype, calls.item(), capsys.readouterr().out) == (np.float32, 1, "ran\n")


@pytest.mark.usefixtures("mode")
def test_it_can_be_mapped_and_differentiated():
    def total(sparse):
        def f(x):
            hessian = un.hessian(rosenbrock, sparse=sparse)(x)
            return un.sum((hessian @ x) ** 2)

        return un.vmap(un.grad(f))

    assert_close(run(total(True), np.array([X, -X])), total(False)(np.array([X, -X])).numpy())


def test_traced_indices_warn_and_known_ones_do_not():
    x, group = np.ones(1100), un.arange(1100)[::-1]
    jacobian = un.jacobian(lambda x, group: x[group], sparse=True)
    assert (
        jacobian(x, group).nnz == un.function(lambda x: jacobian(x, un.arange(1100)))(x).nnz == 1100
    )
    with pytest.warns(un.errors.DensePatternWarning, match="close over it"):
        un.function(jacobian).trace(x, group)


def test_bad_input_gets_a_clear_error(monkeypatch):
    with pytest.raises(un.errors.ShapeError, match="that of a scalar"):
        un.hessian(un.sin, sparse=True)(X)
    with pytest.raises(un.errors.TracingError, match="every input"):
        un.jacobian(lambda x: x if x[0] > 0 else -x, sparse=True)(X)
    monkeypatch.setattr(links, "MOST_ENTRIES", 100)
    with pytest.raises(un.errors.ArgumentError, match="not sparse"):
        un.jacobian(lambda x: x - x.mean(), sparse=True)(X)


def test_the_pattern_of_a_sum_over_a_running_sum_takes_linear_memory():
    def f(x):
        running = un.cumsum(x)
        return un.concat([un.sum(running)[None], running[700:702], x[:2]])

    size = 5000
    jacobian = un.jacobian(f, sparse=True)
    lines = np.arange(size)
    expected = [size - lines, lines <= 700, lines <= 701, lines == 0, lines == 1]
    assert_close(jacobian(np.ones(size)).toarray(), np.array(expected))
    assert peak_megabytes(lambda: jacobian(np.ones(size))) < 40
