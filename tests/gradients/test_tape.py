"""Tapes, `grad` and custom gradients."""

import contextvars
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import assert_close, assert_equal, f32, f64, run

import unified as un


def test_seeds_several_targets_and_intermediate_sources(mode):
    def f(x):
        with un.Tape(persistent=True) as tape:
            tape.watch(x)
            middle = x * x
            targets = {"a": middle * 3, "b": un.sum(middle)}
        seeded = tape.gradient(targets, {"x": x, "m": middle}, {"b": 10.0, "a": [1, -1]})
        return seeded, tape.gradient([middle, middle], x), tape.gradient(x, middle)

    assert_equal(run(f, f64([1, 2])), ({"x": [26, 28], "m": [13, 7]}, [4, 8], None))


def test_nested_tapes_keep_their_derivatives_apart(mode):
    assert_equal(run(un.grad(lambda x: x * un.grad(lambda y: x * y)(x)), 2.0), 4)
    assert_close(run(un.grad(un.grad(un.grad(un.sin))), 1.0), -math.cos(1))


def test_a_persistent_tape_records_its_own_backward_pass(mode):
    def f(x):
        with un.Tape(persistent=True) as tape:
            tape.watch(x)
            slope = tape.gradient(x**3, x)
        return tape.gradient(slope, x)

    assert_equal(run(f, f64(2)), 12)


def test_a_source_means_its_value_when_watched(mode):
    def f(x):
        twin = un.Tensor(x.handle)
        with un.Tape() as tape:
            tape.watch([x, twin])
            x *= 3
            y = x * twin * twin
        return tape.gradient(y, [x, twin])

    assert_equal(run(f, un.asarray(2.0)), (12, 24))
    assert_equal(run(lambda x: un.grad(lambda a, b: a * b * b, (0, 1))(x, x), 3.0), (9, 18))


@pytest.mark.parametrize("tape_is_outside", [False, True])
def test_a_variables_gradient_sums_over_its_reads(mode, tape_is_outside):
    v, x = un.Variable(2.0), un.Variable(5.0)

    def body():
        before = v * v
        v.assign(v * x)
        return before + 3 * v

    def taped(f):
        with un.Tape() as tape:
            y = f()
        return y, tape.gradient(y, [v, x])

    found = taped(un.function(body)) if tape_is_outside else run(lambda: taped(body))
    assert_equal((found, v), ((34, (7, None)), 10))


def test_gradients_have_their_sources_shape_and_dtype(mode):
    found = run(
        un.grad(lambda a, b, c: un.sum(a * b * c), (0, 1, 2)), f32([[1], [2]]), f64([1, 2, 3]), 0.5
    )
    assert_equal(found, ([[3], [3]], [1.5, 1.5, 1.5], 18))
    assert [x.dtype for x in found] == ["float32", "float64", "float64"]


def test_value_and_grad_with_containers_and_aux(mode):
    def loss(params, scale):
        return params["w"] * scale, {"twice": params["w"] * 2}

    found = run(un.value_and_grad(loss, has_aux=True), {"w": 2.0, "unused": np.ones(2)}, 3)
    assert_equal(found, ((6, {"twice": 4}), {"w": 3, "unused": [0, 0]}))


def test_the_function_gets_fresh_boxes():
    def f(x, other):
        x += 1
        other += 1
        return x * other

    x, other = un.asarray(1.0), un.asarray(1.0)
    with pytest.warns(un.errors.LostWriteWarning, match="other arguments"):
        assert_equal((un.grad(f)(x, other), x, other), (2, 1, 1))


def test_vjp_can_be_pulled_back_many_times(mode):
    def f(x):
        value, pullback = un.vjp(lambda a, b: {"p": a * b, "s": a + b}, x, 2.0)
        return value, pullback({"p": [1, 0], "s": None}), pullback({"p": [0, 0], "s": [1, 1]})

    assert_equal(run(f, f64([3, 4])), ({"p": [6, 8], "s": [5, 6]}, ([2, 0], 3), ([1, 1], 2)))


def test_a_pullback_from_outside_can_be_traced(mode):
    def slope(x):
        return un.function(un.vjp(un.sin, x)[1])(1.0)[0]

    assert_close(un.grad(slope)(1.0), -math.sin(1))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: un.grad(un.sin)(3), "argument 0, which has dtype int64"),
        (lambda: un.grad(lambda p: p["a"])({"a": 1.0, "n": "text"}), r"argument 0\['n'\]"),
        (lambda: un.grad(un.sin)(np.ones(2)), r"returned shape \(2,\)"),
        (lambda: un.grad(lambda x: (x, x))(1.0), "has_aux"),
        (lambda: un.grad(un.sin, has_aux=True)(1.0), r"\(scalar, aux\)"),
        (lambda: un.grad(un.sin, 1)(1.0), "argnums is 1"),
        (lambda: un.Tape().watch(np.ones(2)), "un.asarray"),
        (lambda: un.Tape().gradient(un.ones(()), un.ones(())), "never watched"),
        (lambda: un.vjp(un.sin, np.ones(2))[1](1.0), r"should have shape \(2,\)"),
    ],
)
def test_mistakes_are_explained(call, message):
    with pytest.raises(un.errors.UnifiedError, match=message):
        call()


def test_a_spent_tape_raises():
    v = un.Variable(1.0)
    with un.Tape() as tape:
        y = v * v
    tape.gradient(y, v)
    with pytest.raises(RuntimeError, match="persistent=True"):
        tape.gradient(y, v)


@pytest.mark.parametrize("escape", [float, math.sin, np.asarray, lambda x: np.array([x, x])])
def test_leaving_for_python_or_numpy_is_refused(escape):
    with pytest.raises(un.errors.DroppedGradientError, match=r"\.item\(\)|un\.array"):
        un.grad(lambda x: x + un.sum(escape(x)))(3.0)


def test_explicit_reads_work_while_differentiating():
    def f(x):
        assert (x.item(), x.numpy(), str(x), bool(x), float(un.stop_gradient(x))) == (
            3,
            3,
            "3.0",
            True,
            3,
        )
        return x * x

    value, gradient = un.value_and_grad(f)(3.0)
    assert (float(value), float(gradient)) == (9, 6)


def test_another_thread_is_differentiated_or_refused():
    with ThreadPoolExecutor(1) as pool:
        with pytest.raises(un.errors.DroppedGradientError, match="another thread"):
            un.grad(lambda x: x + pool.submit(lambda: x * x).result())(3.0)
        shared = un.grad(
            lambda x: x + pool.submit(contextvars.copy_context().run, lambda: x * x).result()
        )
        assert_equal(shared(3.0), 7)


def test_an_unrelated_context_cannot_hide_an_op_from_a_tape():
    def f(x):
        with un.EagerContext():
            return x * x

    with pytest.raises(un.errors.DroppedGradientError):
        un.grad(f)(3.0)


def test_a_rule_may_write_to_its_cotangent_but_not_give_a_wrong_shape():
    def gradient_with(rule):
        registry = un.GradientRegistry.default().copy()
        registry.register("Sin", rule, replace=True)
        x = un.Variable([1.0, 2.0])
        with un.Tape(registry=registry) as tape:
            y = x * 1 + un.sin(x)
        return tape.gradient(y, x)

    assert_equal(gradient_with(lambda op, g: g.__imul__(5)), [6, 6])
    with pytest.raises(un.errors.GradientError, match=r"Sin gave shape \(2, 2\)"):
        gradient_with(lambda op, g: un.ones((2, 2)))
    with pytest.raises(un.errors.GradientError, match="each of its 1 input"):
        gradient_with(lambda op, g: (g, g))


@un.custom_gradient
def softplus(x):
    grown = un.exp(x)
    return un.log1p(grown), lambda g: g * grown / (1 + grown)


@un.custom_gradient
def sine(x):
    return un.sin(un.stop_gradient(x)), lambda g: g * sine(x + math.pi / 2)


@un.custom_gradient
def opaque_exp(x):
    y = un.exp(un.stop_gradient(x))
    return y, lambda g: g * y


@pytest.mark.parametrize(
    ("f", "expected"),
    [(softplus, math.e / (1 + math.e) ** 2), (sine, -math.sin(1)), (opaque_exp, math.e)],
)
def test_custom_gradients_have_second_derivatives(mode, f, expected):
    assert_close(run(un.grad(un.grad(f)), 1.0), expected, rtol=1e-12)
    assert_close(un.grad(un.grad(un.function(f)))(1.0), expected, rtol=1e-12)


def test_a_custom_gradient_takes_containers_and_options(mode):
    @un.custom_gradient
    def f(params, n, x, *, scale):
        return {"y": params["w"] * x * n}, lambda g: ({"w": g["y"] * scale}, None, None)

    found = run(
        un.grad(lambda p, x: un.sum(f(p, 2, x, scale=5)["y"]), (0, 1)), {"w": 1.0}, np.ones(3)
    )
    assert_equal(found, ({"w": 15}, [0, 0, 0]))


def test_a_custom_gradient_may_leave_for_numpy_if_nothing_is_lost():
    @un.custom_gradient
    def arctan(x):
        slope = 1 / (1 + np.asarray(x) ** 2)
        return np.arctan(np.asarray(x)), lambda g: g * slope

    assert_equal(un.grad(arctan)(1.0), 0.5)
    with pytest.raises(un.errors.DroppedGradientError):
        un.grad(un.grad(arctan))(1.0)


def test_a_custom_gradient_may_not_close_over_a_differentiated_tensor(mode):
    def f(x, w):
        return un.custom_gradient(lambda x: (x * w, lambda g: g * w))(x)

    assert_equal(run(un.grad(f), 1.0, 2.0), 2)
    for gradient in (un.function(un.grad(f, 1)), un.grad(un.function(f), 1)):
        with pytest.raises(un.errors.DroppedGradientError, match="closes over"):
            gradient(1.0, 2.0)


def test_a_faulty_backward_function_raises_only_when_it_is_needed(mode):
    f = un.custom_gradient(lambda x: (un.sum(x), lambda g: un.ones(5)))
    assert_equal(run(f, np.ones(2)), 2)
    with pytest.raises(
        un.errors.GradientError, match=r"shape \(5,\) for an argument of shape \(2,\)"
    ):
        run(un.grad(f), np.ones(2))


def test_a_custom_backward_sees_captured_tensors_as_the_forward_pass_left_them(mode):
    k, x = un.asarray(2.0), un.Variable(1.0)
    scaled = un.function(un.custom_gradient(lambda x: (x * k, lambda g: g * k)))
    with un.Tape() as tape:
        y = scaled(x)
    k[...] = 5
    assert_equal(tape.gradient(y, x), 2)
