"""`ParallelContext`, `all_reduce` and devices."""

import threading

import numpy as np
import pytest
from helpers import assert_close, assert_equal, f32, f64

import unified as un


def parallel(count=2):
    return un.ParallelContext([un.EagerContext() for _ in range(count)])


@pytest.fixture(params=[un.EagerContext, un.AsyncContext])
def pair(request):
    return un.ParallelContext([request.param(), request.param()])


def test_a_variable_has_a_value_in_each_component(pair, mode):
    with pair:
        v = un.Variable(f32(0))
        v.assign(20)
        un.function(v.assign_add)(pair.pack(f32([3, -2])))
    assert_equal(pair.unpack(v), [23, 18])
    assert_equal(pair.unpack(pair.device_ids()), [0, 1])


@pytest.mark.parametrize(
    ("reduction", "expected"), [("sum", 16), ("mean", 8), ("prod", 63), ("max", 9)]
)
def test_all_reduce(pair, mode, reduction, expected):
    def f(x):
        return un.all_reduce({"x": x + 1}, reduction)["x"] * 1

    with pair:
        total = un.function(f)(pair.pack(f32([6, 8])))
    assert_equal(pair.unpack(total), [expected] * 2)
    assert (total.dtype, total.item()) == (un.float32, expected)


def test_nesting(mode):
    inner = parallel()
    outer = un.ParallelContext([inner, un.EagerContext()])
    x = outer.pack([inner.pack([1.0, 2.0]), 3.0])
    with outer:
        tripled, total = un.function(lambda x: (x * 3, un.all_reduce(x)))(x)
    first, second = outer.unpack(tripled)
    assert_equal([*inner.unpack(first), second, total], [3, 6, 9, 6])


@pytest.mark.parametrize("reduction", ["sum", "mean", "prod", "max"])
@pytest.mark.parametrize("compiled", ["inside", "outside"])
@pytest.mark.slow
def test_derivatives_are_those_of_the_components_total(mode, reduction, compiled):
    x, trio = f64([[2, 0, 0, 1], [3, 5, 0, 4], [-1, 2, 7, 4]]), parallel(3)

    def local(x):
        return un.sum(un.sin(un.all_reduce(x, reduction) + 1) * un.exp(x / 9))

    def whole(x):
        return un.sum(un.sin(getattr(un, reduction)(x, axis=0) + 1) * un.exp(x / 9))

    def second(f):
        return un.grad(lambda x: un.sum(un.grad(f)(x) ** 2))

    def along_itself(f):
        return lambda x: un.hvp(f, (x,), (x,))[0]

    for transform in (un.grad, second, along_itself):
        f = un.function(transform(local)) if compiled == "inside" else transform(un.function(local))
        with trio:
            found = f(trio.pack(x))
        assert_close(trio.unpack(found), transform(whole)(x).numpy(), rtol=1e-12, atol=1e-12)


def test_an_element_that_one_component_does_not_select_still_gets_the_others_gradient(pair):
    with pair:
        f = un.grad(lambda x: un.all_reduce(x * x)[pair.device_ids()])
        assert_equal(pair.unpack(f(pair.pack([[1.0, 2.0], [3.0, 4.0]]))), [[2, 4], [6, 8]])


def test_collectives_in_loops_and_loops_that_differ(pair, mode):
    def f(x):
        shared = un.while_loop(lambda y: un.all_reduce(y) < 20, lambda y: y * 2, x)
        own = un.while_loop(lambda y: y < 20, lambda y: y * 2, x)
        return shared, own, un.scan(lambda y, _: (y + un.all_reduce(y), None), x, length=2)[0]

    with pair:
        found = un.function(f)(pair.pack([1.0, 3.0]))
    assert_equal(list(map(pair.unpack, found)), [[8, 24], [32, 24], [17, 19]])


def test_a_collective_in_a_branch_that_only_some_take_is_refused(pair, mode):
    f = un.function(lambda x: un.cond(x > 1, un.all_reduce, un.negative, x))
    with pair, pytest.raises(un.errors.DeviceError, match="differ"):
        f(pair.pack([1.0, 3.0]))


def test_components_run_at_once():
    meeting, both = threading.Barrier(2), parallel()
    meet = un.define_op("TestMeet", lambda x: [meeting.wait(60), x][1], lambda x: x, replace=True)
    with both:
        assert_equal(both.unpack(un.function(meet)(both.pack([1.0, 2.0]))), [1, 2])


def test_one_component_fails_before_a_collective(mode):
    both = parallel()
    f = un.function(lambda x: un.all_reduce(un.check_numerics(x, "mine")))
    with both:
        with pytest.raises(un.errors.NumericsError, match="mine: found inf"):
            f(both.pack([1.0, np.inf]))
        assert_equal(both.unpack(f(both.pack([1.0, 2.0]))), [3, 3])


def test_a_failure_cancels_an_endless_loop_in_another_component(implementation):
    def f(x):
        return un.while_loop(lambda y: y > 0, lambda y: y * 1, un.check_numerics(x, "mine"))

    both, before = parallel(), set(threading.enumerate())
    with both, pytest.raises(un.errors.NumericsError, match="mine"):
        un.function(f)(both.pack([1.0, np.nan]))
    for thread in set(threading.enumerate()) - before:
        thread.join(60)
        assert not thread.is_alive()


def test_devices():
    one, other = parallel(), parallel()
    x, y = un.asarray([1.0], device=one), un.asarray([2.0]).to_device(other)
    assert {"cpu", one, other} <= set(un.devices())
    assert [t.device for t in (x, x + 1, y, y.to_device("cpu"))] == [one, one, other, "cpu"]
    assert_equal(one.unpack(x + y.to_device(one)), [[3], [3]])
    with pytest.raises(un.errors.DeviceError) as caught:
        x + y
    assert str(one) in str(caught.value)
    assert str(other) in str(caught.value)


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (ValueError, lambda both: both.pack([1.0])),
        (ValueError, lambda both: both.pack([1.0, [1.0, 2.0]])),
        (ValueError, lambda both: both.device_ids().numpy()),
        (ValueError, lambda both: un.ParallelContext([])),
        (ValueError, lambda both: un.ones(1).to_device("gpu")),
        (un.errors.DroppedGradientError, lambda both: un.grad(lambda x: both.pack([x, x]))(1.0)),
        (un.errors.DroppedGradientError, lambda both: un.grad(lambda x: x.to_device(both))(1.0)),
        (un.errors.TracingError, lambda both: un.function(both.unpack)(1.0)),
    ],
)
def test_bad_input(error, call):
    with pytest.raises(error) as caught:
        call(parallel())
    assert isinstance(caught.value, un.errors.UnifiedError)


@pytest.mark.parametrize(("reduction", "expected"), [("sum", [2, 4]), ("max", [0, 4])])
def test_a_gradient_is_the_same_outside_the_with_block(reduction, expected):
    both = parallel()
    x = both.pack([1.0, 2.0])
    assert_equal(both.unpack(un.grad(lambda w: un.all_reduce(w * x, reduction))(3.0)), expected)


def test_a_jacobian_agrees_with_the_gradient(mode):
    with parallel() as both:
        slopes = un.function(un.jacobian(lambda z: un.all_reduce(z) * z))(both.pack([1.0, 2.0]))
    assert_equal(both.unpack(slopes), [6, 6])


@pytest.mark.parametrize("x", [np.uint8(200), np.float16(6e4)])
def test_a_mean_does_not_overflow(x):
    with parallel():
        assert_equal(un.all_reduce(x, "mean"), x)


def test_nested_components_have_different_ids():
    inner = parallel()
    outer = un.ParallelContext([inner, un.EagerContext()])
    first, second = outer.unpack(outer.device_ids())
    assert_equal([*inner.unpack(first), second], [0, 1, 2])


def test_an_asynchronous_components_error_can_be_cleared():
    with un.ParallelContext([un.AsyncContext(), un.AsyncContext()]) as both:
        un.check_numerics(both.pack([1.0, np.nan]), "mine")
        with pytest.raises(un.errors.NumericsError, match="mine"):
            both.sync()
        both.clear_error()
        assert_equal(un.all_reduce(1), 2)
