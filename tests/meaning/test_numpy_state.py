"""NumPy arrays that traced code writes to, or rebinds, end as in plain Python; or that warns."""

import types

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import unified as un
from unified.errors import SideEffectWarning


def plain_cond(runs, action, otherwise):
    return action() if runs else otherwise()


def plain_while_loop(goes_on, body, carry):
    while goes_on(carry):
        carry = body(carry)
    return carry


def plain_scan(step, carry, length):
    for _ in range(length):
        carry, _ = step(carry, None)


#: What a program uses in place of `un`, to show what it means.
PLAIN = types.SimpleNamespace(
    function=lambda f: f,
    checkpoint=lambda f: f,
    cond=plain_cond,
    while_loop=plain_while_loop,
    scan=plain_scan,
)


def by_cond(lib, runs, action):
    lib.cond(runs, action, lambda: None)


def by_while_loop(lib, runs, action):
    lib.while_loop(lambda again: again, lambda _: action() or np.False_, runs)


def in_a_function(lib, runs, action):
    lib.function(lambda runs: by_cond(lib, runs, action))(runs)


def in_a_checkpoint(lib, runs, action):
    lib.checkpoint(lambda runs: by_cond(lib, runs, action))(runs)


def in_a_step(lib, runs, action):
    lib.scan(lambda *_: (by_while_loop(lib, runs, action), None), None, length=1)


MAYBE = [by_cond, by_while_loop, in_a_function, in_a_checkpoint, in_a_step]


# Writes that the function itself does not read


def sets_an_element(a):
    def f():
        a[1] = 0.0

    return f


def adds_to_an_element(a):
    def f():
        a[1] += 0.25

    return f


def scales_the_whole(a):
    def f():
        nonlocal a
        a *= 0.5

    return f


def sets_one_and_counts_in_another(a):
    def f():
        a[0] = 0.0
        a[1] += 1

    return f


@pytest.mark.parametrize("start", [0.0, 3.0])
@pytest.mark.parametrize("kind", [np.array, pd.Series])
@pytest.mark.parametrize(
    "make", [sets_an_element, adds_to_an_element, scales_the_whole, sets_one_and_counts_in_another]
)
def test_a_write_that_is_no_count_happens_on_every_call(implementation, make, kind, start):
    def history(lib):
        a, seen = kind([start] * 2), []
        f = lib.function(make(a))
        for _ in range(2):
            f(), f()
            seen.append(np.array(a))
            a += 1
        return seen

    assert_allclose(history(un), history(PLAIN))


def test_setting_elements_to_what_they_are_needs_no_new_trace(implementation):
    f = un.function(sets_an_element(np.ones(2)))
    for _ in range(5):
        f()
    assert f.trace_count == 1


def counts_in(a):
    def f():
        a[0] += 1

    return f


@pytest.mark.parametrize("dtype", [int, float])
def test_a_count_in_an_array_happens_only_while_tracing(implementation, dtype):
    f = un.function(counts_in(calls := np.zeros(1, dtype)))
    for _ in range(5):
        f()
    assert (calls[0], f.trace_count) == (1, 1)


def test_a_count_in_an_array_that_another_function_reads_is_kept(implementation):
    def history(lib):
        steps = np.zeros(2, int)
        count, decay = lib.function(counts_in(steps[1:])), lib.function(lambda x: x / steps[1])
        return [count() or decay(1.0) for _ in range(4)]

    assert_allclose(history(un), history(PLAIN))


def test_reading_a_count_in_an_array_that_has_missed_calls_warns(implementation):
    count = un.function(counts_in(steps := np.zeros(1, int)))
    count(), count()
    with pytest.warns(SideEffectWarning, match="reads the data in steps"):
        un.function(lambda x: x / steps[0])(1.0)


def test_a_count_in_a_loop_that_another_function_reads_is_kept(implementation):
    def history(lib):
        state = {"steps": 1}

        def step(carry, _):
            state["steps"] += 1
            return carry, None

        train = lib.function(lambda: lib.scan(step, None, length=3) and None)
        decay = lib.function(lambda x: x / state["steps"])
        return [(decay(1.0), train())[0] for _ in range(3)]

    assert_allclose(history(un), history(PLAIN))


@pytest.mark.parametrize("make", [sets_an_element, adds_to_an_element, scales_the_whole])
@pytest.mark.parametrize("maybe", [by_cond, by_while_loop])
def test_a_write_that_may_not_run_warns(implementation, maybe, make):
    write = make(np.ones(2))
    with pytest.warns(SideEffectWarning, match="happens once"):
        un.function(lambda runs: maybe(un, runs, write))(np.False_)


def test_setting_an_element_of_an_array_that_is_also_passed_warns(implementation):
    reset = sets_an_element(a := np.zeros(2))
    f = un.function(lambda same: reset() or same.sum())
    assert f(a) == 0
    a += 1
    with pytest.warns(un.errors.LostWriteWarning, match="another name"):
        f(a)


# A place that may still hold its array


def rebinding(lib, maybe, runs, array):
    """An object whose `a` is that array, unless `runs` holds."""
    box = types.SimpleNamespace(a=array)

    def rebind():
        box.a = 2 * box.a

    maybe(lib, runs, rebind)
    return box


def writes_to_the_place(lib, maybe, runs):
    whole = np.ones(3)
    rebinding(lib, maybe, runs, whole[1:]).a[0] = 5.0
    return whole


def writes_to_the_array(lib, maybe, runs):
    box = rebinding(lib, maybe, runs, array := np.ones(2))
    array += 1
    return 1 * box.a


def writes_to_the_array_under_a_slice(lib, maybe, runs):
    part = rebinding(lib, maybe, runs, array := np.ones(2)).a[1:]
    array += 1
    return 1 * part


def writes_to_the_array_between_calls(lib, maybe, runs):
    box = rebinding(lib, maybe, runs, array := np.ones(2))
    read = lib.function(lambda: 1 * box.a)
    read()
    array += 1
    return read()


SHARING = [
    *(writes_to_the_place, writes_to_the_array),
    *(writes_to_the_array_under_a_slice, writes_to_the_array_between_calls),
]


@pytest.mark.parametrize("program", SHARING)
@pytest.mark.parametrize("maybe", MAYBE)
def test_a_write_that_a_carried_copy_cannot_share_warns(implementation, maybe, program):
    with pytest.warns(SideEffectWarning, match=r"rebinds box\.a.*carried as a copy"):
        un.function(lambda runs: program(un, maybe, runs))(np.False_)


@pytest.mark.parametrize("runs", [np.False_, np.True_])
@pytest.mark.parametrize("program", SHARING)
def test_a_call_that_does_not_rebind_a_place_leaves_its_array_there(mode, program, runs):
    assert_allclose(program(un, in_a_function, runs), program(PLAIN, in_a_function, runs))


@pytest.mark.parametrize("runs", [np.False_, np.True_])
@pytest.mark.parametrize("maybe", MAYBE)
def test_an_array_with_no_other_name_may_be_carried_and_written(implementation, maybe, runs):
    def f(lib, runs):
        box = types.SimpleNamespace(a=np.ones(2))

        def rebind():
            box.a = 2 * box.a

        maybe(lib, runs, rebind)
        box.a[0] += 5.0
        return box.a

    assert_allclose(un.function(lambda runs: f(un, runs))(runs), f(PLAIN, runs))


@pytest.mark.parametrize("maybe", MAYBE)
def test_an_array_with_other_names_may_be_carried_and_read(implementation, maybe):
    def f(lib, runs):
        return rebinding(lib, maybe, runs, array := np.ones(2)).a + array

    assert_allclose(un.function(lambda runs: f(un, runs))(np.True_), f(PLAIN, np.True_))


def test_a_write_in_one_branch_to_an_array_that_the_other_rebinds_warns(implementation):
    def f(runs):
        name = array = np.ones(2)

        def rebind():
            nonlocal name
            name = 2 * name

        un.cond(runs, rebind, lambda: name.fill(5.0))
        return array

    with pytest.warns(SideEffectWarning, match="carried as a copy"):
        un.function(f)(np.False_)


def momentum(lib, state):
    @lib.function
    def step(g):
        state["v"] *= 0.5
        state["v"] = state["v"] + g
        return state["v"]

    return step


def test_a_function_may_write_to_an_array_that_it_then_replaces(mode):
    def history(lib):
        step = momentum(lib, {"v": np.ones(2)})
        return [1 * step(g) for g in (1.0, 2.0, 3.0)]

    assert_allclose(history(un), history(PLAIN))


def test_that_warns_if_the_array_has_another_name(implementation):
    start = np.ones(2)
    with pytest.warns(SideEffectWarning, match="other names miss"):
        momentum(un, {"v": start})(1.0)
