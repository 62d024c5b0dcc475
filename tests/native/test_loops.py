"""What the plans of loops and branches copy and check, and that their results are eager mode's."""

import concurrent.futures
import operator
import re
import tracemalloc

import numpy as np
import pytest

import unified as un
from unified.native.plan import plan
from unified.native.runtime import host, jit
from unified.native.target import tuning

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


def compiled(program):
    return un.function(un.convert(program), implementation="native")


@pytest.mark.parametrize("interval", [1, 40, tuning.WORK_BETWEEN_SIGNAL_CHECKS])
@pytest.mark.parametrize(
    ("goes_on", "step"),
    [
        (operator.lt, 1),
        (operator.le, 1),
        (operator.gt, -1),
        (operator.ge, -1),
        (lambda i, n: ~(i > n), 1),
        (lambda i, n: ~(n >= i), -1),
    ],
)
def test_a_loop_that_only_counts_takes_as_many_steps(goes_on, step, interval, monkeypatch):
    monkeypatch.setattr(tuning, "WORK_BETWEEN_SIGNAL_CHECKS", interval)

    def f(i, n):
        return un.while_loop(
            lambda s: goes_on(s[0], n),
            lambda s: (s[0] + step, s[1] - 3, s[2] + s[0] * s[1]),
            (i, i, i),
        )

    native = un.function(f, implementation="native")
    assert " steps:" in listing(f, np.int64(0), np.int64(0))
    for i, n in np.array([[0, 0], [2, 3], [3, 2], [-20, 17], [17, -20]]):
        assert [*map(int, native(i, n))] == [*map(int, f(un.asarray(i), un.asarray(n)))]


@pytest.mark.parametrize(
    ("goes_on", "step"),
    [
        (lambda i, n: i < n, lambda i, n: (i + 2, n)),
        (lambda i, n: i < n, lambda i, n: (i + 1, n - 1)),
        (lambda i, n: i + 3 < n, lambda i, n: (i + 1, n)),
        (lambda i, n: i < n + 0.5, lambda i, n: (i + 1, n)),
    ],
)
def test_a_loop_that_nearly_only_counts(goes_on, step):
    def f(i, n):
        return un.stack(un.while_loop(lambda s: goes_on(*s), lambda s: step(*s), (i, n)))

    assert_same_as_eager(f, np.int64(1), np.int64(12))


def eliminated(a):
    a = a.copy()
    for k in range(len(a)):
        for i in range(k + 1, len(a)):
            a[i, k] /= a[k, k]
            for j in range(k + 1, len(a)):
                a[i, j] -= a[i, k] * a[k, j]
    return a


def smoothed(a):
    b = np.zeros_like(a)
    for i in range(1, len(a)):
        for j in range(1, len(a) - 1):
            b[i, j] = 0.3 * a[i, j - 1] + a[i - 1, j + 1] / 7
    return b


@pytest.mark.parametrize("program", [eliminated, smoothed])
def test_independent_steps_work_on_vectors_and_round_as_numpy_does(program, monkeypatch):
    texts, optimise = [], jit._with_loops_optimised
    monkeypatch.setattr(jit.disk_cache, "cached", lambda _, make: make())
    monkeypatch.setattr(
        jit, "_with_loops_optimised", lambda *x: texts.append(optimise(*x)) or texts[-1]
    )
    a = np.random.default_rng(0).random((37, 37)) + 9 * np.eye(37)
    np.testing.assert_array_equal(compiled(program)(a), program(a))
    assert re.search(r"fmul <\d+ x double>", texts[-1])


def shifted(x, start, stop, gap):
    x = x.copy()
    for i in range(start, stop):
        x[i] = 0.3 * x[i - gap] + 1
    return x


def test_steps_that_depend_on_each_other_keep_their_order():
    native = compiled(shifted)
    for bounds in np.array([[0, 100, 1], [3, 100, 3], [0, 90, -2], [-100, 100, 0], [5, 5, 999]]):
        np.testing.assert_array_equal(native(X, *bounds), shifted(X, *bounds))


@pytest.mark.parametrize(
    ("bounds", "index"), [([0, 150, 0], 100), ([0, 99, -7], 100), ([-3, 50, 99], -102)]
)
def test_the_first_index_out_of_range_raises_and_nothing_is_written(bounds, index):
    state = un.asarray(X.copy())

    def update(*bounds):
        state[:] = un.convert(shifted)(state, *bounds)

    with pytest.raises(IndexError, match=f"index {index} "):
        un.function(update, implementation="native")(*np.array(bounds))
    np.testing.assert_array_equal(state, X)


def counted(x, n):
    for _ in range(n):
        x = 3.9 * x * (1 - x)
    return x


def short_inside_long(x, n):
    for _ in range(10**15):
        for _ in range(20):
            x = 3.9 * x * (1 - x)
    return x


def empty_inside_long(x, n):
    for i in range(n):
        x = counted(x, -i)
    return x


def short_inside_short(x, n):
    for _ in range(300):
        for _ in range(300):
            x = counted(x, n // 10**13)
    return x


@pytest.mark.parametrize(
    "program", [counted, short_inside_long, empty_inside_long, short_inside_short]
)
def test_every_long_loop_lets_python_stop_it(program, monkeypatch):
    def interrupt():
        raise KeyboardInterrupt

    native = compiled(program).trace(np.float64(0.3), np.int64(0))
    monkeypatch.setattr(host, "check_cancelled", interrupt)
    with pytest.raises(KeyboardInterrupt):
        native(np.float64(0.3), np.int64(10**15))


def test_short_inner_loops_do_not_call_python_often(monkeypatch):
    def program(x, n):
        for _ in range(10_000):
            x = counted(x, n)
        return x

    calls = []
    monkeypatch.setattr(host, "check_cancelled", lambda: calls.append(None))
    assert compiled(program)(np.float64(0.3), np.int64(3)) == program(0.3, 3)
    assert not calls


def decay(x, n):
    """Its slope is the product of `1 - 2e-6 * x` over the steps."""
    return un.while_loop(lambda s: s[0] < n, lambda s: (s[0] + 1, s[1] - 1e-6 * s[1] ** 2), (0, x))[
        1
    ]


def test_a_history_keeps_its_memory_for_the_next_call():
    slope = un.function(un.grad(decay), implementation="native")
    arguments = np.float64(1), np.int64(500_000)
    first = float(slope(*arguments))
    tracemalloc.start()
    try:
        assert float(slope(*arguments)) == first == pytest.approx(1 / 1.5**2, rel=1e-5)
        assert tracemalloc.get_traced_memory()[1] < 500_000
    finally:
        tracemalloc.stop()


def test_threads_never_share_a_history():
    slope = un.function(un.grad(decay), implementation="native")
    counts = np.random.default_rng(0).integers(50_000, size=60)

    def call(n):
        return float(slope(np.float64(1), n))

    expected = list(map(call, counts))
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert list(pool.map(call, counts)) == expected
