"""What the plans of loops and branches copy and check, and that their results are eager mode's."""

import re

import numpy as np
import pytest

import unified as un
from unified.native.plan import plan

X = np.linspace(-1.0, 2.0, 100)


def listing(f, *arguments):
    return str(plan(un.function(f, implementation="graph").trace(*arguments).graph))


def copies_in_steps(f, *arguments):
    """The lines of the plan, inside its outermost loops, that copy a large array."""
    copy = r" {6,}(\w+ = copy\(|carry (?!on)\w+ in b.*, in place)"
    return [x for x in listing(f, *arguments).splitlines() if re.match(copy, x)]


def assert_same_as_eager(f, *arguments):
    kept = [np.copy(x) for x in arguments]
    found = un.function(f, implementation="native")(*arguments)
    np.testing.assert_equal([np.asarray(x) for x in arguments], kept)
    np.testing.assert_allclose(np.asarray(found), np.asarray(f(*map(un.asarray, kept))), rtol=1e-13)


def repeat(count, step, state):
    return un.scan(lambda state, i: (step(i, state), None), state, un.arange(count))[0]


def bump(x, i):
    return un.scatter_add(x, i, x[i - 1] / 2)


def nested_scans(x):
    return repeat(5, lambda i, x: repeat(7, lambda j, x: bump(x, i + j), x), x)


def while_in_scan(x):
    def inner(i, x):
        return un.while_loop(lambda s: s[0] < i, lambda s: (s[0] + 1, bump(s[1], s[0])), (0, x))[1]

    return repeat(6, inner, x)


def guarded_write(x):
    return repeat(90, lambda i, x: un.cond(x[i] > 0, lambda x: bump(x, i), lambda x: x, x), x)


def loop_in_branch(x):
    def step(i, x):
        return un.cond(x[i] < 0, lambda: x, lambda: guarded_write(x))

    return repeat(40, step, x)


def read_before_inner_loop(x):
    def step(i, x):
        before = x[i]
        return un.scatter_add(repeat(3, lambda j, x: bump(x, j), x), i, before)

    return repeat(9, step, x)


def swapped(x):
    u, w = repeat(5, lambda i, s: (bump(s[1], i), s[0]), (x, 2 * x))
    return u - 3 * w


def rotated(x):
    u, v, w = repeat(7, lambda i, s: (s[1], s[2], s[0][::-1] + s[2]), (x, 2 * x, x * x))
    return u - 3 * v + 5 * w


def logs_what_it_overwrites(x):
    def step(x, i):
        y = bump(x, i)
        return bump(y, 2 * i), (x[i + 1], y[2 * i], x.reshape(10, 10).T[i % 10, 3])

    x, logs = un.scan(step, x, un.arange(30))
    return un.concatenate([x, *logs])


def reads_the_old_array_after_a_branch(x):
    def step(i, x):
        y = un.cond(x[0] < 0, lambda x: un.scatter_add(x, 3, 0.5), lambda x: x, x)
        return un.scatter_add(y, i, x[3] + un.sum(x[:7]))

    return repeat(9, step, x)


def marks(x):
    def step(s, i):
        seen, order = s
        before = seen[order[i]]
        seen[order[i]] = ~before
        order[order[i]] = order[i + 1]
        return (seen, order), before

    (seen, order), log = un.scan(step, (x > 0, un.arange(100) // 3), un.arange(99))
    return un.concatenate([seen, order, log])


IN_PLACE = [
    logs_what_it_overwrites,
    reads_the_old_array_after_a_branch,
    marks,
    nested_scans,
    while_in_scan,
    guarded_write,
    loop_in_branch,
    read_before_inner_loop,
    swapped,
    rotated,
]


@pytest.mark.parametrize("f", IN_PLACE)
def test_no_step_copies_an_array_that_is_updated_or_handed_on(f):
    assert copies_in_steps(f, X) == []
    assert_same_as_eager(f, X)


def reversed_in_one_branch(x):
    return repeat(50, lambda i, x: un.cond(x[i] > 0, lambda x: x[::-1] + 1, lambda x: x, x), x)


def swapped_in_one_branch(x):
    def step(i, s):
        return un.cond(i % 3 > 0, lambda u, w: (w, bump(u, i)), lambda u, w: (u, w), *s)

    u, w = repeat(8, step, (x, 2 * x))
    return u - 3 * w


def read_after_inner_loop(x):
    return repeat(4, lambda i, x: nested_scans(x) - x[::-1], x)


def carried_and_fixed(x):
    return repeat(3, lambda i, x: repeat(5, lambda j, y: un.scatter_add(y, j, x[j - 1]), x), x)


def written_anew_by_inner_loop(x):
    def inner(i, x):
        return un.while_loop(lambda s: s[0] < i, lambda s: (s[0] + 1, s[1][::-1] + i), (0, x))[1]

    return repeat(4, inner, x)


def swapped_by_inner_loop(x):
    return repeat(3, lambda i, x: swapped(x) / 4, x)


@pytest.mark.parametrize(
    "f",
    [
        reversed_in_one_branch,
        swapped_in_one_branch,
        read_after_inner_loop,
        carried_and_fixed,
        written_anew_by_inner_loop,
        swapped_by_inner_loop,
    ],
)
def test_what_is_still_needed_is_not_overwritten(f):
    assert_same_as_eager(f, X)


@pytest.mark.parametrize("f", [while_in_scan, written_anew_by_inner_loop, swapped_in_one_branch])
def test_gradients_through_loops_that_work_in_place(f):
    assert_same_as_eager(un.grad(lambda x: un.sum(f(x) ** 2)), X)
