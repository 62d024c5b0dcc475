"""Plain code that meets a tensor is told about `un.convert`."""

import contextlib
import inspect
import math
import warnings

import numpy as np
import pytest

import unified as un

X = np.array([1.0, 2.0, 3.0])


def assign(key):
    def f(x):
        out = np.zeros(3)
        out[key] = x[key]
        return out.sum()

    return f


def add_in_place(x):
    out = np.zeros(3)
    out += x
    return out.sum()


def halve(x):
    while x[0] > 1:
        x = x / 2
    return x


def under_a_tape(f):
    def taped(x):
        x = un.asarray(x)
        with un.Tape() as tape:
            tape.watch(x)
            return f(x)

    return taped


EXPORTS = [
    assign(0),
    assign(slice(None)),
    add_in_place,
    lambda x: math.exp(x[0]),
    lambda x: np.array([x[0], x[1]]),
    lambda x: np.add.at(np.zeros(3), [0], x[0]),
    lambda x: np.copyto(np.zeros(3), x),
]
NEED_VALUES = [
    lambda x: x if x[0] > 0 else -x,
    halve,
    lambda x: range(x.argmax()),
    lambda x: x[: x.argmax()],
    lambda x: x[x > 1],
]
TRACERS = [un.function, lambda f: lambda x: un.vmap(f)(x[None])]
DERIVATIVES = [un.grad, under_a_tape, lambda f: lambda x: un.jvp(f, (x,), (x,))]


@pytest.mark.parametrize(
    ("transform", "f"),
    [(t, f) for t in TRACERS + DERIVATIVES for f in EXPORTS + NEED_VALUES * (t in TRACERS)],
)
def test_the_error_names_convert(transform, f):
    with pytest.raises(ValueError, match=r"un\.convert"):
        transform(f)(X)


def step(x):
    for _ in range(3):
        x = un.sin(x)
    return x


def counted(x):
    for _ in range(1500):  # blamed
        for _ in range(2):
            x = un.sin(x)
    return x


def conditional(x):
    n = 0
    while n < 1500:  # blamed
        with contextlib.nullcontext():
            x, n = step(x), n + 1
    return x


def comprehension(x):
    return [un.sin(x) for _ in range(2500)][-1]  # blamed


def twice_over(x):
    for _ in range(2):
        x = counted(x)
    return x


def warnings_of(trace):
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        trace()
    return seen


@pytest.mark.parametrize(
    ("f", "home"),
    [(f, f) for f in (counted, conditional, comprehension)] + [(twice_over, counted)],
)
def test_a_long_loop_warns_once_at_its_line(f, home):
    lines, first = inspect.getsourcelines(home)
    line = first + next(i for i, text in enumerate(lines) if "# blamed" in text)
    (seen,) = warnings_of(lambda: un.function(f).trace(X))
    assert (seen.category, seen.filename, seen.lineno) == (un.errors.UnrollWarning, __file__, line)
    assert "un.convert" in str(seen.message)


def test_short_loops_and_those_around_the_trace_do_not_warn():
    def short(x):
        for _ in range(1000):
            x = un.sin(x)
        return x

    def trace():
        for _ in range(2):
            un.function(lambda x: short(short(short(x)))).trace(X)

    assert warnings_of(trace) == []


def test_converted_code_gives_its_own_warnings():
    __unified__ = un

    def converted(x):
        for _ in range(1000):
            x = __unified__.cos(step(x))
        return x

    assert warnings_of(lambda: un.function(converted).trace(X)) == []
