"""What libraries make of the values of converted code: they see the latest, or are refused."""

import collections
import contextlib
import copy
import dataclasses
import functools
import heapq
import itertools
import logging
import math
import pickle
import random
import statistics

import numpy as np
import pandas as pd
import pytest
from converting import M, X, assert_like_numpy, collect, name_of

import unified as un
from unified.errors import ConversionError

Pair = collections.namedtuple("Pair", "first second")


@dataclasses.dataclass
class Record:
    u: np.ndarray
    k: float = 0.0

    def __post_init__(self):
        self.rate = math.exp(self.k) if self.k > 1 else 0.0


def squares(x):
    """A NumPy array whose own memory holds zeros."""
    u = np.zeros(6)
    u[:] = x**2
    return u


PROGRAMS = [
    lambda x: np.einsum("i,i->i", x, x) + x,
    lambda x: np.einsum("i,ij", x, M[:, :2]),
    lambda x: dataclasses.asdict(Record(squares(x)))["u"],
    lambda x: dataclasses.replace(Record(x), k=x[0]).rate,
    lambda x: np.concatenate(Pair(squares(x), x)),
    lambda x: np.mean(collections.deque([squares(x), squares(2 * x)]), axis=0),
    lambda x: sum(itertools.chain.from_iterable([squares(x), squares(2 * x)])),
    lambda x: list(itertools.accumulate([squares(x), squares(2 * x)]))[-1],
    lambda x: sum(itertools.starmap(lambda a, b: a if a > b else math.exp(b), [squares(x)[:2]])),
    lambda x: statistics.fmean(squares(x)) + statistics.stdev(x) + math.dist(x[:3], x[3:]),
    lambda x: np.fromiter((v * v for v in x), float, 4),
    lambda x: np.apply_along_axis(lambda row: row[0] * x[0], 1, M),
    lambda x: np.piecewise(M[0], [M[0] < 0], [lambda y: y * x[0], lambda y: x[1]]),
    lambda x: un.tree.leaves(Record(squares(x)))[0],
]
program = collect(PROGRAMS)


@program
def deep_copies(x):
    u = 2 * x
    state = {"record": Record(squares(x)), "view": u[:2]}
    u[0] = x[1]
    saved = copy.deepcopy(state)
    state["record"].u[0] = saved["view"][1] = 0
    return saved["record"].u + state["record"].u + u + saved["view"].sum()


@program
def a_library_rearranges_a_list(x):
    rows, heap = [squares(k * x) for k in range(4)], []
    random.Random(1).shuffle(rows)
    for k, row in enumerate(rows):
        heapq.heappush(heap, (-k, row))
    return heapq.heappop(heap)[1] * len(heap) + rows[0]


@contextlib.contextmanager
def perturbed(u, step):
    u[1] += step
    yield
    u[1] -= step


@program
def a_context_manager_writes(x):
    u = np.zeros(3)
    with perturbed(u, x[0]):
        inside = np.exp(u)
    return inside + u


@program
def a_cached_function_reads_traced_values(x):
    u = squares(x)

    @functools.cache
    def price(step, ups):
        if step == 16:
            return max(u[2] * ups - 10, 0)
        return 0.5 * price(step + 1, ups + 1) + 0.4 * price(step + 1, ups)

    return price(0, 0)


@program
def logging_that_is_off(x):
    while x.sum() < 50:
        logging.getLogger("solver").debug("x is %s", x)
        x = 1.5 * x
    return x


@pytest.mark.slow
@pytest.mark.parametrize("f", PROGRAMS, ids=name_of)
def test_values_and_gradients(mode, f):
    assert_like_numpy(f)


def test_pythons_sum_keeps_narrow_integers(mode):
    f = un.function(un.convert(lambda x: sum(x.astype(np.uint8))))
    assert (f(X).dtype, f(X).item()) == (np.uint8, 6)


def series_over_an_array(x):
    u = np.zeros(6)
    series = pd.Series(u, copy=False)
    u[:] = x
    return series.sum()


@pytest.mark.parametrize(
    ("f", "reason"),
    [
        (series_over_an_array, "could read an array inside an object"),
        (lambda x: pickle.loads(pickle.dumps(Record(squares(x)))).u[0], "inside an object"),
        (lambda x: pd.Series(x).sum(), "Series cannot take traced"),
    ],
)
def test_what_a_library_would_get_wrong_is_refused(mode, f, reason):
    with pytest.raises(ConversionError, match=reason):
        un.function(un.grad(un.convert(f)))(X)


def test_the_parts_of_a_complex_array_are_views_of_it(mode):
    def f(x):
        z = np.ones((2, 6), complex, order="F")
        earlier = z.imag[1, ::-2]
        z.real = x
        for i in range(6):
            z.imag[1, i] = x[i] * z.real[0, i - 1]
        return z * earlier.sum()

    assert_like_numpy(f)


def multiples(x):
    return [x * i for i in range(20)]


def stacked_into(x):
    out = np.zeros((20, 6))
    np.stack(multiples(x), out=out)
    return out


def concatenated_into(x):
    out = np.zeros(120)
    np.concatenate(multiples(x), 0, out)
    return out


@pytest.mark.parametrize(
    "f",
    [
        stacked_into,
        concatenated_into,
        lambda x: np.concatenate(multiples(x), dtype=np.int64, casting="unsafe"),
        lambda x: np.vstack(multiples(x), dtype=np.float32),
        lambda x: np.hstack(multiples(x), dtype=np.float32),
    ],
    ids=name_of,
)
def test_joining_the_rows_of_a_loop_heeds_out_and_dtype(mode, f):
    np.testing.assert_array_equal(un.function(un.convert(f))(X).numpy(), f(X), strict=True)


def test_a_function_that_is_only_named_all_gets_every_item(mode):
    class Totals:
        def all(self, items):
            return sum(items)

    assert_like_numpy(lambda x: Totals().all(v * v for v in x))


def test_a_traced_range_is_false_if_it_is_empty(mode):
    assert_like_numpy(lambda x: x if range(int(x[0])) else -x)
    with pytest.raises(ConversionError, match="range with traced bounds"):
        un.function(un.convert(lambda x: range(int(x[0])) == range(0))).trace(X)


@pytest.mark.parametrize("digits", [-1, 0, 1, 2, 3])
@pytest.mark.usefixtures("implementation")
def test_a_float_is_rounded_by_its_exact_value_as_in_python(digits):
    def f(xs):
        return np.array([round(float(x), digits) for x in xs])

    xs = np.arange(-3000, 3000) / 200
    np.testing.assert_array_equal(un.function(un.convert(f))(xs), f(xs))
