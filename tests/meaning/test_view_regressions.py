"""Small forms of the random programs that once differed from NumPy, or warned without need."""

import numpy as np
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


def sum_in_a_loop(a):
    return un.scan(lambda *_: (a.sum(), None), 0.0, length=1)[0]


@pytest.mark.parametrize("runs", [False, True])
@pytest.mark.parametrize("read", [un.sum, sum_in_a_loop])
def test_a_name_that_may_be_an_alias_can_be_both_passed_and_captured(implementation, read, runs):
    @un.function
    def f(x, runs):
        a = x.copy()

        def rebind():
            nonlocal a
            a = a + 10

        @un.function
        def write_and_read(same):
            same[0] = 1
            return read(a)

        maybe_by_cond(runs, rebind)
        return write_and_read(a)

    assert f(un.zeros(2), un.asarray(runs)) == (11 if runs else 1)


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


def test_what_a_view_was_taken_of_is_current_after_a_write_to_it_as_an_argument(mode):
    x = un.zeros((2, 3))
    row = x[0]
    part = row[:1]

    @un.function
    def f(same):
        x[0] += 1
        same *= 2
        return row.sum() + part.sum()

    assert f(part) == 6


def test_a_trace_that_was_put_aside_warns_of_a_stale_view_once_it_is_used(mode):
    x = un.zeros(3)
    v = x[:2]

    @un.function
    def f(other):
        x[0] += 1
        other += 1
        return v.sum()

    assert f(v) == 3
    with pytest.warns(un.errors.StaleViewWarning):
        f(un.zeros(2))


def test_a_captured_view_is_current_after_a_write_to_it_as_an_argument(mode):
    x = un.zeros(3)
    v = x[:2]

    @un.function
    def f(same):
        same += 1
        return v.sum() + v[::-1][1:].sum()

    x[0] = 5
    assert f(v) == 7 + 6
    x[0] = 0
    with pytest.warns(un.errors.StaleViewWarning):
        un.function(lambda same: v.sum())(v)


@pytest.mark.parametrize("is_passed", [False, True])
@pytest.mark.parametrize(
    "pick",
    [
        lambda v, i: v[i],
        lambda v, i: v.reshape(1, -1).T[i, 0],
        lambda v, i: v[[i]].sum(),
        lambda v, i: un.cond(v[0] < 0, lambda: v[0], lambda: v[i]),
        lambda v, i: un.scan(lambda *_: (v[i], None), 0.0, un.ones(2))[0],
        lambda v, i: un.while_loop(lambda x: x < 0, lambda _: v[i], -v[0]),
    ],
)
def test_a_call_warns_only_of_the_stale_elements_that_it_reads(implementation, pick, is_passed):
    x = un.arange(4.0)
    v = x[1:]
    first, last = (un.function(lambda u=v, i=i: 2 * pick(u, i)) for i in (0, -1))
    args = [v] * is_passed
    assert_equal([first(*args).item(), last(*args).item()], [2, 6])
    x[3] = 9.0
    assert first(*args) == 2
    with pytest.warns(un.errors.StaleViewWarning):
        last(*args)


@pytest.mark.parametrize("is_passed", [False, True])
@pytest.mark.parametrize("key", [slice(1, None), (1, ...)])
def test_a_call_warns_only_of_the_stale_complex_parts_that_it_reads(implementation, key, is_passed):
    z = un.asarray([1 + 2j, 3 + 4j])
    v = z[key]
    real, imag, whole = (un.function(lambda u=v, f=f: f(u).sum()) for f in (un.real, un.imag, abs))
    args = [v] * is_passed
    assert_equal([f(*args).item() for f in (real, imag, whole)], [3, 4, 5])
    z.imag = 9.0
    assert real(*args) == 3
    for f in (imag, whole):
        with pytest.warns(un.errors.StaleViewWarning):
            f(*args)


def test_a_step_may_read_the_part_of_a_view_that_no_step_writes(mode):
    @un.function
    def f(x):
        v = x[1:]

        def step(carry, _):
            x[2] += v[0]
            return carry, None

        un.scan(step, None, length=3)
        return x

    assert_equal(f(un.arange(3.0)).numpy(), [0, 1, 5])


@pytest.mark.parametrize("flag", [-1.0, 1.0])
def test_a_view_is_current_if_each_branch_writes_through_it_or_beside_it(mode, flag):
    @un.function
    def f(x, flag):
        v = x[:1]
        un.cond(flag > 0, lambda: v.fill(7.0), lambda: x[1:].fill(8.0))
        return v[0]

    assert f(un.ones(2), flag) == (7 if flag > 0 else 1)


@pytest.mark.parametrize(("flag", "expected"), [(-1.0, 8), (1.0, 7)])
def test_a_name_that_may_be_an_alias_sees_the_writes_of_earlier_steps(mode, flag, expected):
    @un.function
    def f(x, flag):
        name = x

        def rebind():
            nonlocal name
            name = 2 * x

        def step(carry, _):
            x[...] += name
            return carry, None

        un.cond(flag > 0, rebind, lambda: None)
        un.scan(step, None, length=3)
        return x[0]

    assert f(un.ones(1), flag) == expected


def test_a_write_through_a_transpose_leaves_the_order_in_memory(mode):
    def f(x):
        a = 2 * x
        a.T[0, 1] = 5.0
        a.ravel()[0] = 7.0
        return a

    assert_equal(un.function(f)(np.ones((2, 3))).numpy(), f(np.ones((2, 3))))


def test_a_write_to_a_part_of_a_transpose_leaves_the_order_in_memory():
    def f(z):
        z.T.real[2:][:1, 1:] = 5.0
        z.ravel()[0] = 7.0
        return z

    assert_equal(f(un.ones((2, 4), complex)).numpy(), f(np.ones((2, 4), complex)))


@pytest.mark.parametrize("maybe", MAYBE)
def test_a_name_that_a_body_rebinds_keeps_its_order_in_memory(implementation, maybe):
    def f(x, runs):
        a = 2 * x.T

        def rebind():
            nonlocal a
            a = a + 1

        maybe(runs, rebind)
        a.ravel()[0] = 7.0

    with pytest.warns(un.errors.MemoryOrderWarning):
        un.function(f)(np.ones((2, 3)), np.True_)


@pytest.mark.parametrize("maybe", MAYBE)
def test_a_write_through_a_reshape_that_only_a_rebound_name_shares_warns(implementation, maybe):
    def f(x, runs):
        v = x.copy()[::2]

        def rebind():
            nonlocal v
            v = v + 1

        maybe(runs, rebind)
        v.ravel()[:1] += 7.0

    with pytest.warns(un.errors.MemoryOrderWarning, match="may have rebound"):
        un.function(f)(np.ones(4), np.True_)


def test_an_argument_may_overlap_a_captured_tensor_that_nothing_needs(implementation):
    x, ignore = un.zeros(3), un.function(lambda _: 1.0)
    un.function(lambda part: part.fill(ignore(x)))(x[1:])
    assert_equal(x.numpy(), [0, 1, 1])


def test_changing_a_numpy_argument_under_another_name_warns(mode):
    a = np.ones(2)

    @un.function
    def f(same):
        a[...] *= 2
        return same.sum()

    with pytest.warns(un.errors.LostWriteWarning, match="another name"):
        f(a)


def test_a_name_that_a_loop_rebinds_sees_writes_to_the_view_that_it_starts_as(implementation):
    def f(x, scan):
        name = view = (1 * x)[1:]

        def step(carry, _):
            nonlocal name
            view[...] += 1
            name = 2 * name + view
            return carry, None

        scan(step, None, length=2)
        return name

    def plain_scan(step, carry, length):
        for _ in range(length):
            step(carry, None)

    x = np.arange(3.0)
    assert_equal(un.function(lambda x: f(x, un.scan))(x).numpy(), f(x, plain_scan))


def _both_in_a_call(through_view, to_parent, flag):
    un.function(lambda: (through_view(), to_parent()))()


def _both_in_a_branch(through_view, to_parent, flag):
    un.cond(flag > 0, lambda: through_view() or to_parent(), lambda: None)


def _both_in_a_loop(through_view, to_parent, flag):
    un.scan(lambda *_: (through_view(), to_parent()), None, length=2)


def _one_in_each_branch(through_view, to_parent, flag):
    through_view()
    un.cond(flag > 0, to_parent, through_view)


@pytest.mark.parametrize(
    "write", [_both_in_a_call, _both_in_a_branch, _both_in_a_loop, _one_in_each_branch]
)
def test_a_written_view_is_stale_only_where_its_parent_was_written_later(mode, write):
    def f(flag, read):
        x = flag * un.zeros(3)
        v = x[:2]
        write(lambda: v.__setitem__(..., 1.0), lambda: x.__setitem__(0, 5.0), flag)
        return read(v)

    assert un.function(f)(1.0, lambda v: v[1]) == 1
    for read in (lambda v: v[0], lambda v: v[:1].sum(), un.function(un.sum)):
        with pytest.warns(un.errors.StaleViewWarning):
            un.function(f)(1.0, read)


def test_a_checkpoint_that_branches_in_python_may_write_to_a_stale_view():
    def f(x):
        a = 1 * x
        v = a[:2]
        a[1] *= 3

        @un.checkpoint
        def overwrite(w):
            v[0] = w * w
            return w if w > 0 else -w

        return overwrite(x[2]) + a.sum()

    assert_equal(un.grad(f)(np.array([1.0, 2.0, 3.0])).numpy(), [0, 3, 8])


@pytest.mark.parametrize("column", [2, slice(2, 3)])
def test_a_traced_row_of_a_stale_view_reads_only_its_own_columns(implementation, column):
    x = un.asarray(np.arange(6.0).reshape(2, 3))
    view = x[::-1]
    x[:, 0] = -1
    assert un.function(lambda i: view[i, column].sum())(np.int64(0)) == 5
    with pytest.warns(un.errors.StaleViewWarning):
        un.function(lambda i: view[i, 0])(np.int64(0))


def test_a_write_through_a_traced_row_reaches_only_its_own_column(implementation):
    x = un.asarray(np.arange(6.0).reshape(2, 3))
    first, last = x[:, 0], x[:, -1]

    @un.function
    def lower(i):
        x[None, i, -1] -= 1

    lower(np.int64(1))
    assert first.tolist() == [0, 3]
    with pytest.warns(un.errors.StaleViewWarning):
        last.sum()


@pytest.mark.parametrize("rebinds", [False, True])
@pytest.mark.parametrize("adds", [False, True])
@pytest.mark.parametrize("when_true", [False, True])
def test_a_branch_may_leave_a_scalar_or_an_array_without_axes(mode, rebinds, adds, when_true):
    def program(xp, cond, rebinds, adds):
        first = total = xp.array(1.0)

        def rebind():
            nonlocal total
            total = total * 3

        def add():
            nonlocal total
            total += 10

        if when_true:
            cond(rebinds, rebind, lambda: None)
        else:
            cond(xp.logical_not(rebinds), lambda: None, rebind)
        second = total
        cond(adds, add, lambda: None)
        third = total
        total += 100
        return [first * 1, second * 1, third * 1, total * 1]

    expected = program(np, lambda flag, yes, no: yes() if flag else no(), rebinds, adds)
    found = un.function(lambda *flags: program(un, un.cond, *flags))(
        np.bool_(rebinds), np.bool_(adds)
    )
    assert [x.item() for x in found] == expected


def test_a_view_that_a_checkpoint_takes_but_never_reads_overlaps_nothing(mode):
    whole = un.ones(4)
    part = whole[1:]

    @un.checkpoint
    def unaffected(x):
        part.reshape(-1)
        return 2 * x

    def halve(given):
        given *= 0.5
        return unaffected(3.0)

    assert un.function(halve)(part).item() == 6
    assert whole.tolist() == [1, 0.5, 0.5, 0.5]


@pytest.mark.parametrize("rebinds", [False, True])
@pytest.mark.parametrize("is_outer_name", [False, True])
def test_a_function_may_be_given_a_scalar_or_an_array_without_axes(mode, rebinds, is_outer_name):
    def program(xp, cond, function, rebinds):
        first = total = xp.array(1.0)

        def rebind():
            nonlocal total
            total = total * 3

        def add_to_argument(given):
            given += 10
            return 2 * given

        def add_to_outer_name(given):
            nonlocal total
            total += 10
            return 2 * given

        cond(rebinds, rebind, lambda: None)
        result = function(add_to_outer_name if is_outer_name else add_to_argument)(total)
        return [first * 1, total * 1, result]

    expected = program(np, lambda flag, yes, no: yes() if flag else no(), lambda f: f, rebinds)
    found = un.function(lambda flag: program(un, un.cond, un.function, flag))(np.bool_(rebinds))
    assert [x.item() for x in found] == expected


def test_a_stale_view_that_only_a_branch_takes_is_not_read(mode):
    whole = un.ones(3)
    part = whole[:2]
    whole += 1

    @un.function
    def unaffected(given, x):
        return un.cond(x > 0, lambda: (given[:1], 2 * x)[1], lambda: x)

    assert unaffected(part, 3.0).item() == 6


def test_a_traced_write_through_a_transpose_leaves_the_tensor_in_c_order(mode):
    def program(xp, function):
        whole = xp.ones((2, 3), complex)
        turned = whole.T.real

        def write():
            nonlocal turned
            turned *= 2

        function(write)()
        whole.reshape(-1)[1] = 5
        return whole.tolist()

    assert program(un, un.function) == program(np, lambda f: f)


def test_a_traced_write_leaves_a_tensor_in_fortran_order(mode):
    doubled = 2 * un.ones((2, 3)).T

    @un.function
    def write():
        doubled[0] += 1

    write()
    with pytest.warns(un.errors.MemoryOrderWarning):
        doubled.reshape(-1)[1] = 5


@pytest.mark.parametrize("maybe", MAYBE)
def test_a_write_through_a_reshape_that_a_rebound_name_would_copy_warns(implementation, maybe):
    def f(x, runs):
        v = x.copy()[::-1]

        def rebind():
            nonlocal v
            v = v + 1

        maybe(runs, rebind)
        v[::-1].ravel()[:1] += 7.0

    with pytest.warns(un.errors.MemoryOrderWarning, match="may have rebound"):
        un.function(f)(np.ones(4), np.True_)


@pytest.mark.parametrize("runs", [False, True])
@pytest.mark.parametrize("maybe", MAYBE)
def test_a_reshape_is_a_copy_if_it_is_one_whether_or_not_a_name_is_rebound(mode, maybe, runs):
    def f(x, runs):
        v = x.copy()

        def rebind():
            nonlocal v
            v = v + 1

        maybe(runs, rebind)
        v[::2].ravel()[:1] += 7.0
        return v

    assert un.function(f)(np.ones(4), np.bool_(runs)).tolist() == [1 + runs] * 4


def test_a_stale_view_that_a_functions_loop_rebinds_is_not_read(mode):
    whole = un.ones(3)
    part = whole[:2]
    whole += 1

    def step(i):
        nonlocal part
        part = un.zeros(2)
        return i + 1

    un.function(lambda count: un.while_loop(lambda i: i < count, step, 0))(np.array(2))
    assert part.tolist() == [0, 0]
