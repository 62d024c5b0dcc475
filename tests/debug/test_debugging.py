"""`debug_print` and `debug_numerics`."""

import numpy as np
import pytest
from helpers import assert_equal, f32, f64, run

import unified as un


def test_prints_happen_on_every_call_in_order_and_only_where_control_goes(mode, capsys):
    @un.function
    def f(x):
        def step(c, _):
            un.cond(c > 1, lambda: un.debug_print("big {:.1f}", c), lambda: None)
            return c * x, None

        un.debug_print("start {} {}", x, un.arange(2))
        y = un.scan(step, 1.0, length=3)[0]
        un.debug_print("end")
        return y

    for call in (f, f, un.grad(f), lambda x: un.jvp(f, (x,), (1.0,)), un.function(un.hessian(f))):
        call(2.0)
        assert capsys.readouterr().out == "start 2.0 [0 1]\nbig 2.0\nbig 4.0\nend\n"


def test_under_vmap_each_lane_prints_what_it_runs(mode, capsys):
    def countdown(n):
        def step(n):
            un.debug_print("{}", n)
            return n - 1

        un.debug_print("shared")
        un.cond(n > 1, lambda: un.debug_print("long {}", n), lambda: None)
        return un.while_loop(lambda n: n > 0, step, n)

    run(un.vmap(countdown), np.array([2, 0, 1]))
    assert capsys.readouterr().out.split("\n") == ["shared", "long 2", "2", "1", "1", ""]


def report(f, *args):
    with pytest.raises(un.errors.NumericsError) as caught, un.debug_numerics():
        f(*args)
    return str(caught.value)


def norm(x):
    return un.sqrt(un.sum(x * x))  # Its slope at zero is infinite.


def test_a_forward_fault_is_reported_with_its_line_and_operands(mode):
    def f(x):
        dead = un.where(x > 0, un.log(x), 0)
        live = 1 / (x - 2)  # The culprit.
        return un.sum(un.sin(dead + live))

    x = f32([-1, 2, 3])
    for each in (un.function(f), un.function(f).trace(x), un.vmap(un.function(f))):
        text = report(each, x)
        assert text.startswith("Div gave inf at element [1]")
        assert "operands were: 1, 0." in text
        assert "# The culprit." in text


def test_a_backward_fault_names_the_forward_op_and_line(mode):
    def taped(x):
        x = un.Variable(x)
        with un.Tape() as tape:
            y = un.function(norm)(x)
        tape.gradient(y, x)

    for f in (un.function(un.grad(norm)), un.grad(un.function(norm)), taped):
        text = report(f, np.zeros(2))
        assert text.startswith("Div, in the gradient of Sqrt, gave inf")
        assert "# Its slope at zero is infinite." in text


def test_faults_are_followed_element_by_element_through_loops(mode):
    def f(x):
        harmless = un.log(x - 5)
        grown = un.scan(lambda c, _: (un.exp(c), None), x, length=4)[0]
        return un.concat([harmless, grown])[3]

    assert report(un.function(f), f64([0, 2])).startswith("Exp gave inf at element [1]")


def test_what_reaches_no_result_is_not_reported(mode):
    def f(x):
        un.log(-abs(x) - 1)
        masked = un.nn.softmax(un.where(x > 0, x, -un.inf))
        return un.sum(un.where(x > 0, x * un.log(x), 0)) + masked[0]

    x = f64([-2, 1])
    with un.debug_numerics():
        logarithms = un.log(x)
        results = logarithms[1], run(un.value_and_grad(f), x), un.jvp(f, (x,), (np.ones(2),))
        chosen = un.where(x > 0, run(un.log, x), 0)
    assert_equal((results, chosen), ((0, (0, [0, 1]), (0, 1)), [0, 0]))


def test_plain_eager_code_is_reported_when_read_or_when_the_block_ends():
    assert report(lambda: un.log(un.asarray(-1.0)).item()).startswith("Log gave nan")
    assert report(lambda: print(un.log(un.asarray(-1.0)) + 1)).startswith("Log gave nan")
    with pytest.raises(FloatingPointError, match="Sqrt"), un.debug_numerics():
        y = un.sqrt(un.asarray(-1.0)) * 2
    assert np.isnan(y.item())


def test_it_needs_values(implementation):
    def f(x):
        with un.debug_numerics():
            return x

    with pytest.raises(un.errors.TracingError, match="around the call"):
        run(f, 1.0)


def decay_until_small():
    u = un.asarray([1.0, 0.5])
    for _ in range(5):
        u = un.sqrt(u - 0.6)
        if un.max(u) > 1e3:
            break
    return u


@pytest.mark.parametrize(
    "f", [decay_until_small, lambda: un.while_loop(lambda y: y > 0, lambda y: un.sqrt(y - 5), 1.0)]
)
def test_a_convergence_test_does_not_hide_a_nan(f):
    with pytest.raises(un.errors.NumericsError, match="Sqrt gave nan"), un.debug_numerics():
        _held = f()
