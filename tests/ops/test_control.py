"""`cond`, `while_loop` and `scan`: values, errors, writes, and every transform through them."""

import contextlib
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from helpers import assert_close, assert_equal, f32, f64, run

import unified as un


def test_cond_runs_only_the_chosen_branch(mode):
    def f(i, table):
        return un.cond(i < 3, lambda t: {"y": t[i]}, lambda t: {"y": -1}, table)

    assert_equal(run(f, np.int64(1), f32([5, 6, 7])), {"y": 6})
    assert_equal(run(f, np.int64(9), f32([5, 6, 7])), {"y": -1})


def test_branches_may_order_a_dict_differently_and_give_python_scalars(implementation):
    def f(x):
        return un.cond(x > 0, lambda: {"a": 0, "b": x}, lambda: {"b": 1.5, "a": x})

    result = run(f, np.float32(-2))
    assert_equal(result, {"a": -2, "b": 1.5})
    assert [y.dtype for y in result.values()] == [un.float32] * 2


def test_while_loop_over_nested_containers(mode):
    def collatz(n):
        def step(state):
            n = state["n"]
            return {"n": un.where(n % 2 == 0, n // 2, 3 * n + 1), "steps": (state["steps"][0] + 1,)}

        return un.while_loop(lambda s: s["n"] != 1, step, {"n": n, "steps": (0,)})["steps"][0]

    assert [run(collatz, np.int64(n)).item() for n in (1, 6, 27)] == [0, 8, 111]


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("length", [0, 1, 70])
def test_scan_matches_a_running_sum(mode, reverse, length):
    xs = np.arange(length * 40, dtype=np.float32).reshape(length, 40)

    def f(xs):
        def step(total, row):
            return total + row["x"], {"before": total, "nothing": None}

        return un.scan(step, un.zeros(40, dtype=un.float32), {"x": xs}, reverse=reverse)

    order = slice(None, None, -1 if reverse else 1)
    before = (np.cumsum(xs[order], 0) - xs[order])[order]
    assert_equal(run(f, xs), (xs.sum(0), {"before": before, "nothing": None}))


def test_a_weak_carry_takes_its_bodys_dtype(mode):
    total, before = run(lambda xs: un.scan(lambda c, x: (c + x, c), 0, xs), f32([1, 2, 3]))
    assert_equal((total, before), (6, [0, 1, 3]))
    assert total.dtype == before.dtype == un.float32
    counter = run(lambda: un.while_loop(lambda i: i < 3, lambda i: i + 1, 0))
    assert (counter * un.ones(1, dtype=un.int8)).dtype == un.int8


def test_callbacks_get_fresh_boxes(mode):
    def f(init):
        def step(u, _):
            u += 1
            return u, u

        return un.scan(step, init, length=3)[1], init

    assert_equal(run(f, un.asarray(1.0)), ([2, 3, 4], 1))


def test_writes_to_outer_tensors_are_carried(mode):
    calls, history = un.Variable(0), un.zeros(4)

    def f(x):
        def note(i):
            history[i] = x * i

        def step(i):
            calls.assign_add(1)
            un.cond(i % 2 == 1, note, lambda i: None, i)
            return i + 1

        un.while_loop(lambda i: i < 4, step, 0)
        un.scan(lambda c, _: (None, calls.assign_add(10)), None, length=2)
        return un.sum(history)

    assert_equal(run(un.value_and_grad(f), 2.0), (8, 4))
    assert_equal((calls, history), (24, [0, 2, 0, 6]))


def test_a_variable_in_a_body_gets_its_gradient(mode):
    w = un.Variable(3.0)
    power = un.function(lambda: un.scan(lambda c, _: (c * w, None), 1.0, length=4)[0])
    with un.Tape() as tape:
        y = power()
    assert_equal(tape.gradient(y, w), 4 * 27)


def test_what_a_loop_does_not_differentiate_stays_unconnected(mode):
    def f(x, limit):
        with un.Tape() as tape:
            tape.watch([x, limit])
            y = un.while_loop(lambda y: y < limit, lambda y: y * x, x)
        return tape.gradient(y, [x, limit])

    assert_equal(run(f, 3.0, 20.0), [27, None])


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        (lambda c: {"u": un.concat([c["u"]] * 2)}, ValueError, r"carry\['u'\].*\[2\].*\[4\]"),
        (lambda c: {"u": un.astype(c["u"], un.float64)}, TypeError, r"carry\['u'\].*32.*64"),
        (lambda c: {"u": (c["u"],)}, ValueError, r"carry\['u'\].*a tuple"),
        (lambda c: {"v": c["u"]}, ValueError, r"carry should be a dict of \['u'\]"),
        (lambda c: {"u": "text"}, TypeError, r"\['u'\] is a str"),
    ],
)
def test_a_carry_that_changes_is_named(mode, body, error, message):
    for loop in (
        lambda init: un.while_loop(lambda c: c["u"][0] < 9, body, init),
        lambda init: un.scan(lambda c, _: (body(c), None), init, length=2),
    ):
        with pytest.raises(error, match=message):
            run(loop, {"u": f32([1, 2])})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: un.cond(x > 0, un.sin, un.cos, x), "un.any or un.all"),
        (lambda x: un.cond(True, x, un.cos), "function for if_true"),
        (lambda x: un.while_loop(lambda c: None, un.sin, x), "is None"),
        (lambda x: un.scan(lambda c, _: c, x, length=2), r"return \(carry, output\)"),
        (lambda x: un.scan(lambda c, _: (c, c), x), "xs or a length"),
        (lambda x: un.scan(lambda c, _: (c, c), x, x, length=3), r"length is 3, len\(xs\) is 2"),
        (lambda x: un.scan(lambda c, _: (c, c), x, [1.0, 2.0]), r"xs\[0\] has none"),
        (lambda x: un.scan(lambda c, _: (c, c), x, length=-1), "negative"),
        (lambda x: un.scan(lambda c, i: (c, x[i]), x, un.arange(3)), "index 2 is out of range"),
    ],
)
def test_mistakes_are_explained(mode, call, message):
    with pytest.raises(un.errors.UnifiedError, match=message) as caught:
        run(call, f64([1, 2]))
    assert "test_control.py" in str(caught.value)


def test_traced_branches_must_agree(implementation):
    with pytest.raises(
        ValueError, match=r"result\[1\] is float64\[2\] if true, but float64\[\] if"
    ):
        run(lambda x: un.cond(x[0] > 0, lambda: (x, x), lambda: (x, x[0])), f64([1, 2]))


# Each has a closed form in `x`, at 0.7 and at 1.3.


def by_cond(x):
    return un.cond(x > 1, lambda v: v**3, lambda v: v**5, x)


def by_while(x):
    def step(state):
        return state[0] + 1, state[1] * x

    return un.while_loop(lambda state: state[0] < un.where(x > 1, 3, 5), step, (0, 1.0))[1]


def by_scan(x):
    def step(product, k):
        factor = un.where(k < un.where(x > 1, 3, 5), x, 1)
        return product * factor, product

    return un.scan(step, 1.0, un.arange(6))[1][-1]


def by_nesting(x):
    def inner(c):
        return un.cond(
            x > 1, lambda: c * x, lambda: un.scan(lambda d, _: (d * x, None), c, length=2)[0]
        )

    def step(state):
        return state[0] + 1, inner(state[1])

    return un.while_loop(lambda state: state[0] < 2, step, (0, x))[1]


def by_checkpoint(x):
    return un.checkpoint(by_while)(x)


def forward(f):
    return lambda x: un.jvp(f, (x,), (1.0,))[1]


def exact(x, order):
    power = np.where(x > 1, 3, 5)
    return np.prod([power - k for k in range(order)], 0) * x ** (power - order)


POINTS = f64([0.7, 1.3, 0.7])
PROGRAMS = [by_cond, by_while, by_scan, by_nesting, by_checkpoint]
DERIVATIVES = {
    "": [],
    "r": [un.grad],
    "f": [forward],
    "rr": [un.grad, un.grad],
    "fr": [un.grad, forward],
    "rf": [forward, un.grad],
    "ff": [forward, forward],
}


@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize("derivatives", DERIVATIVES)
@pytest.mark.slow
def test_derivatives(mode, program, derivatives):
    for transform in DERIVATIVES[derivatives]:
        program = transform(program)
    expected, single = exact(POINTS, len(derivatives)), un.function(program)
    assert_close([single(x) for x in POINTS], expected, rtol=1e-12)
    assert_close(run(un.vmap(program), POINTS), expected, rtol=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("program", PROGRAMS)
def test_derivatives_from_outside_a_vmap_or_a_traced_function(mode, program):
    for mapped in (un.vmap(un.function(program)), un.function(un.vmap(program))):
        assert_close(un.grad(lambda xs, f=mapped: un.sum(f(xs)))(POINTS), exact(POINTS, 1), 1e-12)
        assert_close(un.jvp(mapped, (POINTS,), (np.ones(3),))[1], exact(POINTS, 1), 1e-12)


def test_third_derivative_of_a_loop(mode):
    assert_close(run(forward(forward(un.grad(by_while))), 0.7), exact(f64(0.7), 3), 1e-12)


def test_a_long_loop_of_large_carries_matches_its_closed_form(mode):
    def f(rate, x):
        def step(state):
            return state[0] + 1, state[1] * rate

        return un.sum(un.while_loop(lambda s: s[0] < 300, step, (0, x))[1])

    x = np.linspace(0, 1, 101)
    expected = 300 * 1.001**299 * x.sum(), np.full(101, 1.001**300)
    assert_close(run(un.grad(f, (0, 1)), 1.001, x), expected, rtol=1e-12)


def test_dead_elements_stay_dead_across_carries_and_branches(mode):
    def overwritten(x):
        return un.scan(lambda _, row: (un.sqrt(row), None), 0.0, x)[0]

    def selected_later(x):
        roots = un.while_loop(lambda s: s[0] < 2, lambda s: (s[0] + 1, un.sqrt(s[1])), (0, x))[1]
        return un.cond(x[1] > 0, lambda: un.log(roots), lambda: roots)[1]

    x = f64([0, 4])
    for f, slope in ((overwritten, 0.25), (selected_later, 1 / 16)):
        for way in ("forward", "reverse"):
            assert_close(run(un.jacobian(f, mode=way), x), [0, slope])


def test_lanes_that_do_not_take_a_branch_neither_raise_nor_hang_nor_spoil_gradients(mode):
    def f(x, w):
        def halve(v):
            return un.while_loop(lambda u: (u > 1) | (u < 0), lambda u: u / 2, v)

        def careful():
            return un.check_numerics(un.log(x * w), "log") + halve(x)

        return un.cond(x > 0, careful, lambda: x)

    def total(xs, w):
        return un.sum(un.vmap(f, (0, None))(xs, w))

    assert_close(run(un.grad(total, (0, 1)), f64([-1, 4, 0]), 2.0), ([1, 0.5, 1], 0.5))
    assert_close(run(total, f64([-1, -2]), 2.0), -3)
    assert_close(run(total, f64([]), 2.0), 0)


def test_under_vmap_a_body_may_write_only_what_all_lanes_share(mode):
    steps, outer = un.Variable(0), un.zeros(())

    def counted(x):
        return un.scan(lambda c, _: (c * x, steps.assign_add(1)), 1.0, length=3)[0]

    def leaking(x):
        def step(c):
            outer[...] += 1
            return c + 1

        return un.while_loop(lambda c: c < 3, step, x)

    assert_equal(run(un.vmap(counted), f64([2, 3])), [8, 27])
    assert_equal(steps, 3)
    with pytest.raises(ValueError, match="differs between the lanes"):
        run(un.vmap(leaking), f64([1, 2]))
    assert_equal(outer, 0)


def test_the_checker_sees_through_mapped_float32_control_flow(mode):
    def f(x):
        halved = un.while_loop(lambda u: u > 1, lambda u: un.astype(u * 0.6, un.float32), x)
        return un.cond(x > 2, lambda: halved * f32(3), lambda: un.astype(un.sin(x), un.float32))

    assert un.check_gradients(un.function(un.vmap(f)), f32([1.5, 4]), forward=True)


def test_code_size_does_not_depend_on_the_number_of_steps():
    def size(length):
        def f(x):
            return un.sum(un.scan(lambda c, _: (un.sin(c) * x, c), x, length=length)[1])

        traced = un.function(un.grad(f), implementation="native").trace(np.ones(3))
        assert traced.host_ops == set()
        return len(traced.source().splitlines())

    assert size(100_000) == pytest.approx(size(1000), rel=0.2)


def test_what_no_result_needs_is_pruned_from_a_loop():
    def f(x):
        return un.scan(lambda c, _: ((c[0] * 2, un.sin(c[1])), un.cos(c[0])), (x, x), length=9)[0][
            0
        ]

    source = un.function(f, implementation="graph").trace(1.0).source()
    assert [op in source for op in ("Mul", "Sin", "Cos", "[9]")] == [True, False, False, False]


ENDLESS = """
import numpy as np, unified as un
spin = un.function(lambda x, n: un.while_loop(lambda c: c[0] != n, lambda c: un.sin(c) + 1, x))
spin(np.ones({size}), 1.0)
try:
    print("spinning", flush=True)
    spin(np.ones({size}), -1.0)
except KeyboardInterrupt:
    print(spin(np.ones({size}), 1.0)[0])
"""


@pytest.mark.slow
@pytest.mark.parametrize("size", [1, 100_000])
def test_ctrl_c_stops_an_endless_compiled_loop(size):
    # A background job starts with the signal ignored.
    handler = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    command = [sys.executable, "-c", handler + ENDLESS.format(size=size)]
    with contextlib.ExitStack() as stack:
        child = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        stack.callback(child.kill)
        assert child.stdout.readline() == "spinning\n"
        time.sleep(0.3)
        child.send_signal(signal.SIGINT)
        assert child.communicate(timeout=60)[0] == "1.0\n"
