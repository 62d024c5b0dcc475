"""Small forms of the random programs that once differed from NumPy, or warned without need."""

import pytest
from numpy.testing import assert_equal

import unified as un


@pytest.mark.parametrize(
    "view_of", [lambda v: v.T, lambda v: v.reshape(-1), lambda v: v.ravel(), lambda v: v.real]
)
def test_taking_a_view_of_a_stale_view_reads_nothing(view_of):
    x = un.zeros(3, complex)
    v = x[:2]
    x[0] = 1
    view_of(v)[1] = 2
    assert_equal(x.numpy(), [1, 2, 0])


def test_a_reshape_that_copies_a_stale_view_reads_it():
    x = un.zeros(4)
    v = x[::2]
    x[0] = 1
    with pytest.warns(un.errors.StaleViewWarning):
        v.ravel()


def test_a_view_of_a_captured_view_catches_up_in_every_call(mode):
    x = un.zeros(3)
    v = x[:2]

    @un.function
    def bump():
        v[:1] += 1

    bump()
    x[0] = 5
    bump()
    assert_equal(x.numpy(), [6, 0, 0])


def maybe_by_cond(runs, action):
    un.cond(runs, action, lambda: None)


def maybe_by_while_loop(runs, action):
    un.while_loop(lambda again: again, lambda _: action() or un.asarray(False), runs)


def maybe_in_a_function(runs, action):
    un.function(lambda runs: maybe_by_cond(runs, action))(runs)


MAYBE = [maybe_by_cond, maybe_by_while_loop, maybe_in_a_function]


@pytest.mark.parametrize("maybe", MAYBE)
def test_a_write_that_does_not_run_leaves_no_stale_view_looking_current(implementation, maybe):
    @un.function
    def f(x, runs):
        x = x.copy()
        v = x[:2]
        x[0] = 1
        maybe(runs, lambda: v.__setitem__(1, 2))
        return v

    assert_equal(f(un.zeros(3), un.asarray(False)).numpy(), [1, 0])


@pytest.mark.parametrize("runs", [False, True])
@pytest.mark.parametrize("maybe", MAYBE)
def test_a_name_that_is_not_rebound_stays_an_alias(mode, maybe, runs):
    @un.function
    def f(x, runs):
        a = b = x.copy()

        def rebind():
            nonlocal a
            a = a + 10

        maybe(runs, rebind)
        a[0] = 1
        b[1] = 2
        return un.stack([a, b])

    expected = [[1, 10], [0, 2]] if runs else [[1, 2], [1, 2]]
    assert_equal(f(un.zeros(2), un.asarray(runs)).numpy(), expected)


def test_a_name_is_an_alias_until_a_step_rebinds_it(mode):
    @un.function
    def f(x):
        a = b = x.copy()

        def step(carry, row):
            nonlocal a
            a[0] += 1
            b[1] += 1
            a = a + 10
            return None, None

        un.scan(step, None, length=2)
        return un.stack([a, b])

    assert_equal(f(un.zeros(2)).numpy(), [[22, 21], [1, 2]])


def test_state_changes_once_in_a_call_that_passes_a_captured_tensor(mode):
    x, state = un.ones(2), {"count": 0}

    @un.function
    def f(y):
        state["count"] += 1
        return x * y * state["count"]

    assert_equal([f(x).numpy(), f(x).numpy()], [[1, 1], [2, 2]])
