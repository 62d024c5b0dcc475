"""`+=` rebinds a scalar and changes an array, wherever the value goes."""

import numpy as np
import pytest
from helpers import assert_close, assert_equal, run

import unified as un

SERIES = np.array([1.0, 2, 0.5, 3, 1.5])


def test_a_scalar_from_outside_a_loop_is_left_alone(mode):
    def loss(q):
        alpha, beta = q

        def step(total, row):
            mu = alpha
            mu += beta * row[0]
            return total + (row[1] - mu) ** 2, None

        return un.scan(step, 0.0, np.c_[SERIES[:-1], SERIES[1:]])[0]

    expected = np.sum((SERIES[1:] - 0.3 - 0.5 * SERIES[:-1]) ** 2)
    assert_close(run(loss, np.array([0.3, 0.5])), expected)


def moved(value):
    """1 for a scalar, and 0 for an array."""
    alias = value
    alias += 1.0
    return alias - value


ENTRIES = {
    "function": lambda x: un.function(moved)(x),
    "closure": lambda x: un.function(lambda: moved(x))(),
    "carry": lambda x: un.scan(lambda c, _: (c, moved(c)), x, length=2)[1][1],
    "result of a loop": lambda x: moved(un.scan(lambda c, _: (c, None), x, length=2)[0]),
    "while": lambda x: un.while_loop(lambda c: c[1] < 0, lambda c: (c[0], moved(c[0])), (x, -1.0))[
        1
    ],
    "operand": lambda x: un.cond(x > 0, moved, un.zeros_like, x),
    "result of a branch": lambda x: moved(un.cond(x > 0, lambda: x, lambda: x)),
    "checkpoint": lambda x: un.checkpoint(moved)(x),
}


@pytest.mark.parametrize("entry", ENTRIES)
def test_a_value_stays_a_scalar_or_an_array(mode, entry):
    found = run(lambda p: [ENTRIES[entry](p[0]), ENTRIES[entry](un.array(p[0]))], SERIES)
    assert_equal(found, [moved(SERIES[0]), moved(np.array(SERIES[0]))])


def test_numpy_scalars_slices_of_a_vmap_and_rows_of_a_scan_are_scalars(mode):
    assert_equal(run(moved, np.float64(1)), 1)
    assert_equal(run(un.vmap(moved), SERIES), np.ones(5))
    assert_equal(
        run(lambda xs: un.scan(lambda _, x: (None, moved(x)), None, xs)[1], SERIES),
        [1] * np.ones(5),
    )


def test_one_function_serves_scalars_and_arrays(mode):
    f = un.function(moved)
    for _ in range(4):
        assert_equal([f(un.sum(SERIES)), f(un.asarray(1.0))], [1, 0])


def test_a_carry_that_a_step_makes_a_scalar_is_one_in_later_steps(mode):
    def f(x):
        return un.scan(lambda c, _: (c + x, moved(c)), un.zeros(()), length=3)[1][1:]

    assert_equal(run(f, 1.0), np.ones(2))


def test_a_compiled_call_leaves_a_fit_alone(mode):
    def f(p):
        mu = p["a"]
        mu += 1.0
        return (mu - 3) ** 2

    fit = un.optimize.minimize(f, {"a": 0.0})
    run(f, fit.x)
    assert_close(fit.x["a"], 2.0, rtol=1e-4)


def test_results_of_functions_and_transforms_are_arrays(mode):
    gradients = un.grad(lambda p: run(un.square, p["a"]))({"a": 3.0})
    for gradient in gradients.values():
        gradient *= 0.1
    assert_close(gradients["a"], 0.6)
    assert_equal(moved(run(un.sum, SERIES)), 0)


def test_an_update_of_a_scalar_argument_that_has_no_effect_at_all_warns(implementation):
    def bump(total, x):
        total += x

    total = un.sum(SERIES)
    with pytest.warns(un.errors.LostWriteWarning, match="total, which is a scalar"):
        run(bump, total, 1.0)
    assert_equal(total, SERIES.sum())
    run(bump, np.float64(1), 1.0)


@pytest.mark.parametrize(
    "source",
    [
        "(a > 0) + (b > 0)",
        "(a < 0) - (b > 0)",
        "-(a > 0)",
        "(a > 0) + True",
        "(a > 0) * (b > 0) + (b > 0)",
    ],
)
def test_comparisons_of_python_floats_compute_as_integers(mode, source):
    f = eval(f"lambda a, b: {source}")
    assert_equal(run(f, 1.0, 1.0), f(1.0, 1.0))


def test_the_copy_method_keeps_a_scalar_a_scalar_and_an_array_an_array(mode):
    def program(x):
        found = []
        for start in (x.sum(), x[0, ...]):
            first = second = start.copy()
            second += 1
            found += [first * 1, second * 1]
        return found

    assert [y.item() for y in un.function(program)(np.ones(2))] == program(np.ones(2))


def test_round_gives_an_integer_or_raises(mode):
    nearest = un.function(lambda x: round(x))
    assert [nearest(np.float64(x)).item() for x in (2.5, -3.5, 1e18)] == [2, -4, 10**18]
    for x in (1e20, -np.inf, np.nan):
        with pytest.raises(un.errors.RangeError, match="round cannot"):
            nearest(np.float64(x))
