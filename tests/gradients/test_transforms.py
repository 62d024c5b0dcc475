"""Forward mode, `vmap`, Jacobians and `checkpoint`, alone and nested."""

import concurrent.futures
import itertools
import math
import tracemalloc

import numpy as np
import pytest
import scipy.optimize
from helpers import assert_close, assert_equal, f32, f64, run

import unified as un

X = f64([0.5, -1.2, 2.0])


def rosenbrock(x):
    return un.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def test_jvp_takes_and_gives_containers(mode):
    def f(params, n):
        return {"y": params["a"] * un.sin(params["b"]), "count": un.arange(n), "fixed": 2.0}

    def both(params):
        return un.jvp(f, (params, 2), ({"b": 1.0, "a": f32([1, 0])}, None))

    value, tangent = run(both, {"a": f32([2, 3]), "b": np.float32(0)})
    assert_equal(value, {"y": [0, 0], "count": [0, 1], "fixed": 2})
    assert_equal(tangent, {"y": [2, 3], "count": [0, 0], "fixed": 0})
    assert tangent["y"].dtype == un.float32


def test_hessian_and_its_product_match_scipy(mode):
    v = f64([1, 2, -1])
    assert_close(run(un.hessian(rosenbrock), X), scipy.optimize.rosen_hess(X), rtol=1e-13)
    product = run(lambda x: un.hvp(rosenbrock, (x,), (v,)), X)
    assert_close(product, (scipy.optimize.rosen_hess_prod(X, v),), rtol=1e-13)


@pytest.mark.parametrize("way", ["forward", "reverse", "auto"])
def test_jacobian_blocks(mode, way):
    def f(p, k):
        return {"outer": p["m"] * k, "total": un.sum(p["m"]) + p["none"].sum()}

    m = f32([[1, 2, 3], [4, 5, 6]])
    blocks = run(un.jacobian(f, (0, 1), mode=way), {"m": m, "none": np.ones(0)}, 2.0)
    by_p = {"m": 2 * np.eye(6).reshape(2, 3, 2, 3), "none": np.zeros((2, 3, 0))}
    assert_equal(
        blocks, {"outer": (by_p, m), "total": ({"m": np.ones((2, 3)), "none": np.zeros(0)}, 0)}
    )
    assert (blocks["outer"][0]["m"].dtype, blocks["outer"][1].dtype) == (un.float32, un.float64)


def forward_gradient(f):
    return un.jacobian(f, mode="forward")


def taped(f):
    def gradient(x):
        x = un.asarray(x, copy=True)
        with un.Tape() as tape:
            tape.watch(x)
            y = f(x)
        return tape.gradient(y, x)

    return gradient


def mapped(f):
    return lambda x: un.vmap(f)(un.stack([x, 2 * x]))[0]


DIFFERENTIATING = [un.grad, forward_gradient, taped]


@pytest.mark.parametrize(
    "transforms",
    list(itertools.permutations([*DIFFERENTIATING, mapped, un.function, un.checkpoint], 3)),
    ids=lambda transforms: "-".join(t.__name__ for t in transforms),
)
def test_transforms_nest_in_any_order(transforms):
    def f(x):
        return un.exp(2 * x)

    for transform in transforms:
        f = transform(f)
    order = sum(transform in DIFFERENTIATING for transform in transforms)
    with un.config.override(tracing_implementation="graph"):
        assert_close(f(un.asarray(0.3)), 2**order * math.exp(0.6), rtol=1e-13)


@pytest.mark.parametrize("outer", DIFFERENTIATING)
@pytest.mark.parametrize("inner", DIFFERENTIATING)
def test_nested_derivatives_are_not_confused(mode, outer, inner):
    assert_equal(run(outer(lambda x: x * inner(lambda y: x * y)(x)), 2.0), 4)


@pytest.mark.parametrize("way", ["forward", "reverse", "auto"])
def test_a_jacobian_writes_and_prints_once(mode, way, capsys):
    calls = un.Variable(0.0)

    def f(x):
        un.debug_print("{}", x)
        return un.stack([x, x]) * calls.assign_add(1)

    assert_equal((run(un.jacobian(f, mode=way), 3.0), calls), ([1, 1], 1))
    assert capsys.readouterr().out == "3.0\n"


@un.custom_gradient
def cube(x):
    return x**3, lambda g: 3 * g * x**2


def test_a_custom_gradient_has_no_forward_form_so_reverse_mode_stands_in(mode):
    with pytest.raises(un.errors.MissingRuleError, match="cube has a custom gradient"):
        run(lambda x: un.jvp(cube, (x,), (1.0,)), 2.0)
    with pytest.raises(un.errors.MissingRuleError, match="cube"):
        run(un.jacobian(cube, mode="forward"), 2.0)

    def looped(x):
        return un.sum(
            un.while_loop(lambda s: s[0] < 1, lambda s: (s[0] + 1, cube(s[1])), (0, x))[1]
        )

    assert_close(run(un.jacobian(cube), X), np.diag(3 * X**2))
    assert_close(run(un.hessian(looped), X), np.diag(6 * X))
    assert_close(run(lambda x: un.hvp(looped, (x,), (np.ones(3),)), X), (6 * X,))


def test_a_missing_forward_rule_matters_only_if_a_result_needs_it(mode):
    assert_equal(
        run(lambda x: un.jvp(lambda x: x * un.stop_gradient(cube(x)), (x,), (1.0,)), 2.0), (16, 8)
    )


def test_jacobian_works_with_a_backward_function_in_numpy():
    @un.custom_gradient
    def running(x):
        return un.asarray(np.cumsum(x.numpy())), lambda g: np.cumsum(g.numpy()[::-1])[::-1]

    assert_equal(un.jacobian(running)(X), np.tri(3))


def test_forward_mode_drops_nothing_in_silence():
    with pytest.raises(un.errors.DroppedGradientError):
        un.jvp(lambda x: x + math.sin(x), (3.0,), (1.0,))
    with (
        concurrent.futures.ThreadPoolExecutor(1) as pool,
        pytest.raises(un.errors.DroppedGradientError),
    ):
        un.jvp(lambda x: x + pool.submit(lambda: x * x).result(), (3.0,), (1.0,))
    assert_equal(un.jvp(lambda x: x * x if x > 0 else -x, (3.0,), (1.0,)), (9, 6))


def test_vmap_axes(mode):
    def f(pair, scale, *, shift):
        return {"sum": pair[0] + pair[1] * scale + shift, "scale": scale, "constant": 7}

    rows, columns = np.arange(6.0).reshape(2, 3), np.arange(6.0).reshape(3, 2)
    mapped = un.vmap(f, ((0, -1), None), {"sum": 1, "scale": None, "constant": 0})
    result = run(lambda *args: mapped(*args, shift=1), (rows, columns), 2.0)
    assert_equal(result, {"sum": rows.T + 2 * columns + 1, "scale": 2, "constant": [7, 7]})


def test_vmap_nests_and_closes_over_outer_lanes(mode):
    table = run(un.vmap(lambda x: un.vmap(lambda y: x - y)(X)), f64([1, 2]))
    assert_equal(table, np.subtract.outer([1, 2], X))


def test_per_example_gradients_through_a_custom_function(mode):
    def loss(w, x):
        return un.sum(cube(w)) * x + cube(x * w[0])

    xs = f64([1, 2])
    expected = np.outer(xs, 3 * X**2) + np.outer(3 * xs**3, [X[0] ** 2, 0, 0])
    assert_close(run(un.vmap(un.grad(loss), (None, 0)), X, xs), expected)
    summed = un.grad(lambda w: un.sum(un.vmap(loss, (None, 0))(w, xs)))
    assert_close(run(summed, X), expected.sum(0))


def test_a_mapped_python_scalar_stays_weak(mode):
    def f(x):
        return x * (un.cond(x > 0, lambda: 0.5, lambda: 2.0) + 1)

    result = run(un.vmap(f), f32([-1, 2]))
    assert_equal(result, [-3, 3])
    assert result.dtype == un.float32


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: un.vmap(un.add)(np.ones(2), np.ones(3)), "argument 0 has 2 .* argument 1 has 3"),
        (lambda: un.vmap(un.add)(np.ones(2), 1.0), "argument 1, which has shape \\(\\)"),
        (lambda: un.vmap(un.add, (0,))(X, X), "in_axes should be a tuple of 2"),
        (lambda: un.vmap(un.sin, "rows")(X), "integers and None"),
        (lambda: un.vmap(un.sin, None)(X), "argument to map"),
        (lambda: un.vmap(un.sin, 0, None)(X), "differs between the lanes"),
        (lambda: un.vmap(lambda x: x if x > 0 else -x)(X), "un.cond"),
        (lambda: un.vmap(un.add)(np.ones((5, 2)), np.ones((5, 3))), r"\(2,\) and \(3,\)"),
        (lambda: un.jvp(un.sin, X, X), "tuples"),
        (lambda: un.jvp(un.sin, (X,), (1.0,)), r"tangent of argument 0 should have shape \(3,\)"),
        (lambda: un.jvp(un.sin, (1,), (1,)), "int64"),
        (lambda: un.jacobian(un.sin, mode="sideways"), "'forward'"),
        (lambda: un.jacobian(un.argmax)(X), "int64"),
        (lambda: un.hvp(un.sin, (X,), (X,)), "scalar"),
        (lambda: un.checkpoint(3), "needs a function"),
    ],
)
def test_mistakes_are_explained(mode, call, message):
    with pytest.raises(un.errors.UnifiedError, match=message):
        run(call)


def test_a_tensor_kept_from_a_vmap_says_where_it_is_from():
    kept = []
    un.vmap(lambda x: kept.append(x))(X)
    with pytest.raises(un.errors.LeakError, match=r"vmap called at .*test_transforms"):
        kept[0] + 1


SEEN = []
counted_sine = un.define_op("TestCountedSine", lambda x: SEEN.append(1) or np.sin(x), lambda x: x)
un.register_gradient("TestCountedSine")(lambda op, g: g * un.cos(op.inputs[0]))


@pytest.mark.parametrize(("wrap", "runs"), [(lambda f: f, 1), (un.checkpoint, 2)])
def test_checkpoint_recomputes_also_after_the_passes(mode, wrap, runs):
    SEEN.clear()
    both = run(un.value_and_grad(wrap(lambda x: un.exp(counted_sine(x)))), 0.0)
    assert_equal(both, (1, 1))
    assert len(SEEN) == runs


@pytest.mark.slow
def test_checkpoint_saves_memory(mode):
    def block(x):
        for _ in range(8):
            x = un.tanh(x @ np.eye(16))
        return x

    def peak(block):
        def loss(x):
            for _ in range(8):
                x = block(x)
            return un.sum(x)

        gradient, x = un.function(un.grad(loss)), np.ones((8192, 16))
        tracemalloc.start()
        gradient(x)
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    assert peak(un.checkpoint(block)) < 0.5 * peak(block)


def test_checkpoint_repeats_ops_and_not_python(mode, capsys):
    calls, w = un.Variable(0), un.Variable(2.0)

    def loss(x):
        def block(x):
            un.debug_print("ran")
            calls.assign_add(1)
            return x * x * k * w

        for k in (2, 3):  # noqa: B007
            x = un.checkpoint(block)(x)
        return x

    with un.Tape() as tape:
        y = run(loss, 1.0)
    assert_equal((y, tape.gradient(y, w), calls), (96, 144, 2))
    assert capsys.readouterr().out == "ran\nran\n"


def test_an_eager_checkpoint_may_branch_on_values_but_not_lose_them():
    def halve_until_small(x):
        while x > 1:
            x = x / 2
        return x * x

    assert_equal(un.grad(un.checkpoint(halve_until_small))(6.0), 2 * 0.75 / 8)
    with pytest.raises(un.errors.DroppedGradientError):
        un.grad(un.checkpoint(lambda x: x + math.sin(x)))(1.0)


def test_an_eager_checkpoint_leaves_loops_to_python():
    def f(x):
        factors = iter([2, 3, 4])
        y = un.scan(lambda c, _: (c * next(factors), None), x, length=3)[0]
        return un.while_loop(lambda c: c < 100, lambda c: c * 2 if c < 50 else c * x + 10, y)

    assert_close(un.value_and_grad(un.checkpoint(f))(1.0), (106, 192))
