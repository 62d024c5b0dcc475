"""What converted code raises: the user's errors when they would arise, and clear refusals."""

import io
import math
import traceback

import numpy as np
import pytest
import scipy.special
from converting import OTHER, X
from helpers import assert_close, this_line

import unified as un
from unified.errors import ConversionError, UnrollWarning


def compiled(f):
    return un.function(un.convert(f))


class OutOfBoundsError(ValueError):
    def __init__(self, value, *, limit):
        super().__init__(f"{value:.2f} is over {limit} {{really}}")
        self.limit = limit


def bounded(x):
    for value in x:
        if value > 2.8:
            raise OutOfBoundsError(value, limit=2.8)
    return x.sum()


def test_a_raise_is_the_users_own_error_with_the_values_of_that_call(mode):
    f = compiled(bounded)
    assert_close(f(OTHER), OTHER.sum())
    with pytest.raises(OutOfBoundsError) as caught:
        f(X)
    assert (str(caught.value), caught.value.limit) == ("2.96 is over 2.8 {really}", 2.8)


def test_in_a_file_it_is_the_nearest_known_error(implementation):
    compiled(bounded).trace(X).save(file := io.BytesIO())
    loaded = un.load(io.BytesIO(file.getvalue()))
    assert_close(loaded(OTHER), OTHER.sum())
    with pytest.raises(ValueError, match=r"2\.96 is over 2\.8"):
        loaded(X)


def test_under_vmap_only_the_lanes_that_get_there_raise(mode):
    def root(x):
        if x > 0:
            assert x < 10, "%.1f is too large" % x  # noqa: UP031
            return math.sqrt(x)
        return 0.0

    f = un.function(un.vmap(un.convert(root)))
    assert_close(f(np.array([4.0, -20, 9])), np.array([2.0, 0, 3]))
    with pytest.raises(AssertionError, match=r"12\.0 is too large"):
        f(np.array([4.0, 12]))


def unbound(x):
    if x > 0:
        y = x
    return y


def missing_key(x):
    return {}["rate"] if x < 0 else x


def never_converges(x):
    for _ in range(20):
        x = x / 2
        if 0 < x < 1:
            return x
    raise RuntimeError("no convergence")


RAISING = {
    "log": (lambda x: math.log(x), 0.0),
    "sqrt": (lambda x: math.sqrt(x), -1.0),
    "exp": (lambda x: math.exp(x), 1e3),
    "sin": (lambda x: math.sin(x), math.inf),
    "acos": (lambda x: math.acos(x / 4), 8.0),
    "division": (lambda x: 1 / x, 0.0),
    "remainder": (lambda x: 7 % int(x), 0.5),
    "power of zero": (lambda x: x**-1, 0.0),
    "large power": (lambda x: x**2, 1e200),
    "int of NaN": (lambda x: int(x), math.nan),
    "index": (lambda x: X[int(x)], 6.0),
    "list index": (lambda x: [1.0, 2, 3, 4][int(x)], -5.0),
    "index of a slice": (lambda x: X[: int(x)][2], 2.0),
    "lengths": (lambda x: X[: int(x)] @ X[3:], 2.0),
    "empty max": (lambda x: X[: int(x)].max(), 0.0),
    "empty min": (lambda x: min(X[i] for i in range(int(x))), 0.0),
    "step": (lambda x: sum(i for i in range(0, 9, int(x))), 0.0),
    "unbound": (unbound, -1.0),
    "key": (missing_key, -1.0),
    "after a loop": (never_converges, -1.0),
}


@pytest.mark.parametrize("name", RAISING)
def test_errors_are_those_of_cpython(mode, name):
    f, bad = RAISING[name]
    with pytest.raises(Exception) as expected:  # noqa: PT011
        f(bad)
    g = compiled(f)
    assert_close(g(3.0), f(3.0))
    with pytest.raises(expected.type):
        g(bad)


@pytest.mark.parametrize("name", ["log", "sqrt", "exp", "division", "power of zero"])
def test_under_errstate_they_are_nan(mode, name):
    f, bad = RAISING[name]
    with un.errstate(failure="nan"):
        assert np.isnan(compiled(f)(bad))
        assert np.isnan(un.convert(f)(bad))
        assert_close(compiled(f)(3.0), f(3.0))


def test_numpys_numbers_do_not_raise(mode):
    assert_close(compiled(lambda x: 1 / (x[0] - x[0]))(X), np.inf)


@pytest.mark.parametrize(
    "grow", [lambda n: n * 10, lambda n: n + n, lambda n: n**2, lambda n: n << 3]
)
def test_a_traced_integer_that_overflows_raises(implementation, grow):
    def f(x):
        n = 3
        for _ in range(int(x)):
            n = grow(n)
        return n

    assert compiled(f)(4.0).item() == f(4.0)
    with pytest.raises(OverflowError, match="64 bits"):
        compiled(f)(70.0)


def test_a_failed_call_writes_nothing(implementation):
    def f(out, x):
        out[:] = 1
        out[0] = math.log(x)

    with pytest.raises(ValueError, match="math domain error"):
        compiled(f)(out := np.zeros(3), -1.0)
    assert not out.any()


def catches(x):
    try:
        return math.log(x[0] - 1)
    except ValueError:
        return 0.0


def recurses(x):
    return x if x[0] > 100 else recurses(2 * x)


def filters(x):
    return np.array([value for value in x if value > 1])


def draws_in_a_branch(x):
    return np.random.default_rng(0).normal() if x[0] > 1 else 0.0


def changes_shape(x):
    y = x if x[0] > 1 else 0.0
    return np.sum(y)


def writes_to_a_view_or_a_copy(x):
    a = np.outer(x, x)
    row = a[0] if x[0] > 1 else x.copy()
    row[0] = 0.0
    return a


def reads_after_a_write_that_may_overlap(x):
    a = np.outer(x, x)
    row = a[0] if x[0] > 1 else x.copy()
    a[0] = 0.0
    return row


def asks_whether_a_chosen_view_is_another(x):
    first, second = x[:3], x[3:]
    return 1.0 if (first if x[0] > 1 else 2 * second) is first else 0.0


def changes_a_chosen_list(x):
    a, b = [1.0], [2.0]
    (a if x[0] > 1 else b)[0] = 5.0
    return a[0]


def changes_what_a_traced_index_has_picked(x):
    rows = [[value, 1.0] for value in x]
    row = rows[int(x[0])]
    rows[0][1] = x[1]
    return row[1]


def changes_what_a_loop_has_ended_on(x):
    rows = [[value, 1.0] for value in x]
    for row in rows:
        x = x * row[0]
    rows[-1][1] = x[1]
    return row[1]


def changes_what_inner_branches_have_chosen(x):
    first, second, chosen = [x[0]], [x[1]], [x[2]]
    if x[1] > 0.5:
        chosen = first if x[0] < 1 else second
        chosen = chosen if x[2] > 1 else [x[3]]
    first[0] = x[4]
    return chosen[0]


def changes_what_a_loop_has_appended(x):
    shared, items = [x[0]], []
    for value in x:
        items.append((value, shared))
    shared[0] = x[1]
    return items[3][1][0]


def changes_what_an_inner_loop_has_appended(x):
    items = []
    for value in x:
        shared = [value]
        for _ in range(5):
            items.append(shared)
        shared[0] = 2 * value
    return items[3][0]


def changes_an_item_that_has_a_name(x):
    items = []
    for value in x:
        items.append(last := [value])
    items[-1][0] = x[0]
    return last[0]


def changes_an_item_of_two_lists(x, make=list):
    first, second = [], []
    for value in x:
        item = make([value])
        first.append(item)
        second.append(item)
    first[2][0] = x[0]
    return second[2][0]


@pytest.mark.parametrize(
    "f",
    [
        changes_an_item_that_has_a_name,
        changes_an_item_of_two_lists,
        lambda x: changes_an_item_of_two_lists(x, np.array),
        changes_what_a_traced_index_has_picked,
        changes_what_a_loop_has_ended_on,
        changes_what_inner_branches_have_chosen,
        changes_what_a_loop_has_appended,
        changes_what_an_inner_loop_has_appended,
    ],
)
def test_a_change_that_another_name_would_miss_is_refused(f):
    with pytest.raises(ConversionError, match=r"changes a list|another array"):
        compiled(f)(X)


def sets_an_attribute_on_one_side(x):
    if x[0] > 1:
        bounded.flag = 1
    return x


REFUSED = {
    "would catch ValueError": catches,
    "calls itself": recurses,
    "number of items must not depend on traced data": filters,
    "calls numpy.random": draws_in_a_branch,
    "no one shape": changes_shape,
    "may have to reach another array": writes_to_a_view_or_a_copy,
    "may have missed a write": reads_after_a_write_that_may_overlap,
    "whether these are one array": asks_whether_a_chosen_view_is_another,
    "changes a list": changes_a_chosen_list,
    "the attribute flag": sets_an_attribute_on_one_side,
    r"scipy\.special\.struve.*define_op": lambda x: scipy.special.struve(1, x),
    "numpy.sort cannot take an array whose length": lambda x: np.sort(x[x > 1])[0],
    "cannot take an array whose length": lambda x: x[x > 1],
    "an index into a dict": lambda x: {0: 1.0}[int(x[0])],
    "in text": lambda x: len(str(x[0])),
    r"locals\(\)": lambda x: locals()["x"],
}


@pytest.mark.parametrize("reason", REFUSED)
def test_what_cannot_be_converted_says_why_and_where(reason):
    f = REFUSED[reason]
    with pytest.raises(ConversionError, match=reason) as caught:
        compiled(f)(X)
    assert caught.value.origin.filename == __file__
    assert not hasattr(bounded, "flag")


def test_a_handler_does_not_hide_a_refusal():
    def f(x):
        try:
            return len(str(x[0]))
        except:  # noqa: E722
            return 0

    with pytest.raises(ConversionError):
        compiled(f)(X)


def test_under_an_eager_vmap_a_handler_is_refused_too():
    with pytest.raises(ConversionError, match="would catch"):
        un.vmap(un.convert(catches))(np.stack([X, OTHER]))


def test_tracebacks_show_the_users_lines(mode):
    def inner(x):
        return x.reshape(7)

    def outer(x):
        for _ in range(9):
            x = inner(x)

    line = this_line()
    with pytest.raises(ValueError, match="7") as caught:
        compiled(outer)(X)
    ours = [x for x in traceback.extract_tb(caught.value.__traceback__) if x.filename == __file__]
    assert [(x.name, x.lineno) for x in ours[-2:]] == [("outer", line - 2), ("inner", line - 6)]


def test_a_long_loop_that_is_unrolled_says_why_and_repeats_no_effect():
    def f(x):
        rng, total = np.random.default_rng(0), x[0]
        for _ in range(100):
            total = total + x[1] * rng.normal()
        return total

    with pytest.warns(UnrollWarning, match="calls numpy.random") as seen:
        assert_close(compiled(f)(X), f(X))
    assert [(x.filename, x.lineno) for x in seen] == [(__file__, f.__code__.co_firstlineno + 2)]


def test_the_same_array_appended_in_each_step_is_one_array():
    def f(x):
        u, history = x.copy(), []
        for _ in range(70):
            u += 1
            history.append(u)
        return np.array(history)

    with pytest.warns(UnrollWarning, match=r"\.copy\(\)"):
        assert_close(compiled(f)(X), f(X))


def test_percent_d_cuts_off_the_fraction_of_a_traced_float(mode):
    def f(x):
        assert x < 0, "%d and %i" % (x, -x / 4)  # noqa: UP031
        return x

    with pytest.raises(AssertionError, match=r"^2 and 0"):
        un.function(un.convert(f))(2.7)
