"""Making, arranging, sorting and summarising tensors. What cannot be traced is in test_sets."""

import numpy as np

import unified as un
from records.kinds import FLOATS, POSITIVE, Record, added_at, op

# What only moves elements behaves alike for all dtypes, so a few serve.
FEW = ("float64", "int8")
ORDERED = (*FLOATS, "int8", "uint64", "bool")
REAL_AND_COMPLEX = ("float64", "complex128")
ROUNDED = {"exact": False, "dtypes": (*FLOATS, "int8")}
VECTOR, MATRIX, CUBE = np.ones(3), np.ones((2, 3)), np.ones((2, 3, 4))
MIXED = [[(), (3,)]]
BINS = np.array([3, 0, 3, 1])
KNOTS = np.array([-2, -0.5, 0.25, 2.5])
PAD_MODES = ("constant", "edge", "reflect", "symmetric", "wrap")


def like_numpy(call, shapes, *bad, dtypes=FEW, **options):
    """The record of `call(xp, ...)`, which runs with either library as `xp`.

    Each of `bad` is a function of no arguments that must raise `ValueError`.
    """
    return Record(
        lambda *xs: call(un, *xs),
        lambda *xs: call(np, *xs),
        shapes,
        [each if isinstance(each, tuple) else (ValueError, each) for each in bad],
        dtypes=dtypes,
        **options,
    )


def made(call, *bad):
    """The record of a function that takes no tensor."""
    return like_numpy(lambda xp, x: [x + 0, call(xp)], [[()]], *bad, dtypes=("int64",))


def largest_two(x):
    positions = np.lexsort((-x.astype(float), ~np.isnan(x)), 0)[:2]
    return np.take_along_axis(x, positions, 0), positions


def joined(name, shapes):
    return like_numpy(
        lambda xp, x, y: getattr(xp, name)([x, y, x]),
        shapes,
        lambda: getattr(un, name)([MATRIX, MATRIX.T]),
        lambda: getattr(un, name)([]),
    )


def summary(name, *bad, **options):
    def call(xp, x):
        function = getattr(xp, name)
        return [function(x), function(x, 1), function(x, axis=(0, -1), keepdims=True)]

    out_of_range = (ValueError, lambda: getattr(un, name)(VECTOR, axis=1))
    return like_numpy(call, [[(2, 3, 2)]], out_of_range, *bad, **options)


def running(name, **options):
    return like_numpy(
        lambda xp, x: [getattr(xp, name)(x, axis) for axis in (None, 0, -1)],
        [[(3, 19)], [(1,)], [(2, 0)]],
        lambda: getattr(un, name)(VECTOR, 1),
        **options,
    )


def cumulative(name):
    return like_numpy(
        lambda xp, x: getattr(xp, name)(x, axis=1, include_initial=True),
        [[(2, 3, 2)], [(1, 0)]],
        lambda: getattr(un, name)(MATRIX),
    )


def recurrence(factors, terms):
    rows = [terms[0]]
    for factor, term in zip(factors, terms[1:], strict=True):
        rows.append(term + factor * rows[-1])
    return np.stack(rows)


def scattered(add):
    places = [np.s_[[1, 1, 0]], np.s_[1:, ::-1], np.s_[:, [2, 2, 0]], np.array([True, False])]
    return lambda x, y: [add(x, index, y) for index in places]


def atleast(name):
    return like_numpy(
        lambda xp, x, y: [getattr(xp, name)(x), getattr(xp, name)(x, y)],
        [*MIXED, [(2, 3), (2, 1, 2)]],
        (TypeError, lambda: getattr(un, name)("text")),
    )


def triangle(name):
    return like_numpy(
        lambda xp, x: [getattr(xp, name)(x, k=k) for k in (0, 1, -2)],
        [[(2, 3, 4)], [(3,)], [(0, 2)]],
        lambda: getattr(un, name)(1.0),
        dtypes=(*FEW, "bool"),
    )


RECORDS = {
    # Making
    "arange": made(
        lambda xp: [xp.arange(4), xp.arange(1, 0, -0.3), xp.arange(0, 3, 0.5, dtype=int)],
        lambda: un.arange(0, 1, 0),
        lambda: un.arange(np.inf),
        lambda: un.arange(300, 303, dtype=un.int8),
    ),
    "linspace": like_numpy(
        lambda xp, a, b: [xp.linspace(a, b, 5), xp.linspace(a, b, 3, endpoint=False)],
        MIXED,
        lambda: un.linspace(0, 1, -1),
        lambda: un.linspace(0, 1, 2.5),
        **ROUNDED,
    ),
    "identity": made(lambda xp: [xp.identity(2), xp.eye(2, 3, 1, int)], lambda: un.identity(-1)),
    "empty": Record(
        lambda x: [un.empty((2, 1), dtype=x.dtype), un.empty_like(x, device="cpu")],
        lambda x: [np.zeros((2, 1), x.dtype), np.zeros_like(x)],
        [[(3,)]],
        [(ValueError, lambda: un.empty(2, device="gpu"))],
        dtypes=("int8",),
    ),
    "copy": like_numpy(lambda xp, x: xp.copy(x), [[(3,)]], (TypeError, lambda: un.copy("text"))),
    "meshgrid": like_numpy(
        lambda xp, x, y: [xp.meshgrid(x, y, x), xp.meshgrid(x, y, indexing="ij", sparse=True)],
        [[(2,), (3,)]],
        lambda: un.meshgrid(VECTOR, indexing="yx"),
    ),
    "tril": triangle("tril"),
    "triu": triangle("triu"),
    "tril_indices": made(lambda xp: xp.tril_indices(3, -1, 4), lambda: un.tril_indices(-1)),
    "triu_indices": made(lambda xp: xp.triu_indices(3, 1), lambda: un.triu_indices(2, 0.5)),
    "diag": like_numpy(
        lambda xp, x: [xp.diag(x, k) for k in (0, 1, -3)],
        [[(3,)], [(2, 4)], [(0,)]],
        lambda: un.diag(CUBE),
    ),
    "diagonal": like_numpy(
        lambda xp, x: [xp.diagonal(x), xp.diagonal(x, 1, 2, 0), xp.diagonal(x, -1, -2, -1)],
        [[(2, 3, 4)]],
        lambda: un.diagonal(VECTOR),
        lambda: un.diagonal(MATRIX, 0, 1, 1),
    ),
    # Arranging
    "broadcast_arrays": like_numpy(
        lambda xp, x, y: xp.broadcast_arrays(x, y),
        [[(2, 1), (3,)]],
        lambda: un.broadcast_arrays(MATRIX, MATRIX.T),
        lambda: un.broadcast_shapes((2,), (3,)),
    ),
    "ravel": like_numpy(
        lambda xp, x: xp.ravel(x.T), [[(2, 3)], [()]], (TypeError, lambda: un.ravel("text"))
    ),
    "swapaxes": like_numpy(
        lambda xp, x: xp.swapaxes(x, 0, -1), [[(2, 3, 1)]], lambda: un.swapaxes(VECTOR, 0, 1)
    ),
    "flip": like_numpy(
        lambda xp, x: [xp.flip(x), xp.flip(x, -1), xp.flipud(x), xp.fliplr(x)],
        [[(2, 3, 2)]],
        lambda: un.fliplr(VECTOR),
    ),
    "roll": like_numpy(
        lambda xp, x: [xp.roll(x, 8), xp.roll(x, (1, -1), (0, 1)), xp.roll(x, 1, (1, 1))],
        [[(2, 3)], [(0, 2)]],
        lambda: un.roll(CUBE, (1, 2), (0, 1, 2)),
        lambda: un.roll(VECTOR, 0.5),
    ),
    "tile": like_numpy(
        lambda xp, x: [xp.tile(x, 2), xp.tile(x, (2, 1, 2)), xp.tile(x, (0, 1))],
        [[(2, 3)], [()]],
        lambda: un.tile(VECTOR, -1),
    ),
    "repeat": like_numpy(
        lambda xp, x: [xp.repeat(x, 2), xp.repeat(x, [2], 0), xp.repeat(x, [2, 0, 1], axis=1)],
        [[(2, 3)]],
        lambda: un.repeat(VECTOR, [1, 2]),
        lambda: un.repeat(VECTOR, -1),
    ),
    "pad": like_numpy(
        lambda xp, x, y: [
            *[xp.pad(x, ((1, 0), (4, 2)), mode) for mode in PAD_MODES],
            xp.pad(x, (1, 2), constant_values=y),
        ],
        [[(2, 3), (2, 2)]],
        lambda: un.pad(VECTOR, -1),
        lambda: un.pad(VECTOR, 1, "mirror"),
        lambda: un.pad(np.ones(0), 1, "edge"),
    ),
    "atleast_1d": atleast("atleast_1d"),
    "atleast_2d": atleast("atleast_2d"),
    "atleast_3d": atleast("atleast_3d"),
    "concatenate": joined("concatenate", [[(2, 3), (1, 3)]]),
    "vstack": joined("vstack", [[(3,), (2, 3)]]),
    "hstack": joined("hstack", [*MIXED, [(2, 1), (2, 2)]]),
    "dstack": joined("dstack", [[(3,), (1, 3, 2)]]),
    "column_stack": joined("column_stack", [[(3,), (3, 2)]]),
    "append": like_numpy(
        lambda xp, x, y: [xp.append(x, y), xp.append(x, y, 1)],
        [[(2, 3), (2, 1)]],
        lambda: un.append(MATRIX, VECTOR, 0),
    ),
    "block": like_numpy(
        lambda xp, x, y: [xp.block([[x, x], [y]]), xp.block([y, y[0]])],
        [[(2, 2), (4,)]],
        lambda: un.block([[VECTOR], VECTOR]),
    ),
    "unstack": like_numpy(
        lambda xp, x: xp.unstack(x, axis=-1), [[(2, 3)]], lambda: un.unstack(1.0)
    ),
    "split": like_numpy(
        lambda xp, x: [xp.split(x, 2), xp.split(x, [1, -1, 9], 1)],
        [[(2, 3)]],
        lambda: un.split(VECTOR, 2),
        lambda: un.split(VECTOR, 0),
    ),
    "array_split": like_numpy(
        lambda xp, x: xp.array_split(x, 3), [[(5,)], [(2,)]], lambda: un.array_split(VECTOR, 1.5)
    ),
    # Indexing
    "take": like_numpy(
        lambda xp, x: [xp.take(x, [[5, -1]]), xp.take(x, [1, 1], axis=1), xp.take(x, 1, 0)],
        [[(2, 3)]],
        (IndexError, lambda: un.take(VECTOR, [3])),
    ),
    "scatter_add": Record(
        scattered(un.scatter_add),
        scattered(added_at),
        [[(2, 3), (3,)]],
        [
            (TypeError, lambda: un.scatter_add(BINS, 0, 0.5)),
            (IndexError, lambda: un.scatter_add(VECTOR, [3], 1)),
        ],
        dtypes=FEW,
    ),
    "bincount": Record(
        lambda w: [un.bincount(BINS, w, length=5), un.bincount(BINS, length=4)],
        lambda w: [np.bincount(BINS, w, 5), np.bincount(BINS)],
        [[(4,)]],
        [
            (IndexError, lambda: un.bincount(BINS, length=3)),
            (IndexError, lambda: un.bincount(-BINS, length=4)),
            (TypeError, lambda: un.bincount(VECTOR, length=2)),
        ],
        dtypes=FEW,
    ),
    # Running totals
    "CumSum": running("cumsum", dtypes=(*FLOATS, "int8", "bool")),
    "CumProd": running("cumprod", dtypes=(*FLOATS, "uint16"), domain=(0.7, 1.3)),
    "Recurrence": Record(
        op("Recurrence", axis=0),
        recurrence,
        [[(3, 2), (4, 2)], [(0,), (1,)]],
        [(ValueError, lambda: op("Recurrence", axis=0)(VECTOR, VECTOR))],
        dtypes=FLOATS,
        domain=(-1.5, 1.5),
    ),
    "cumulative_sum": cumulative("cumulative_sum"),
    "cumulative_prod": cumulative("cumulative_prod"),
    # Sorting
    "ArgSort": like_numpy(
        lambda xp, x: [xp.argsort(x, axis, stable=True) for axis in (None, 0, -1)],
        [[(3, 37)], [(1, 2)], [(0, 2)]],
        lambda: un.argsort(VECTOR, 1),
        lambda: un.argsort(VECTOR, kind="bubble"),
        dtypes=ORDERED,
    ),
    "Sort": like_numpy(
        lambda xp, x: [xp.sort(x, axis) for axis in (None, 0, -1)],
        [[(3, 4)], [(1, 2)], [(0, 2)]],
        lambda: un.sort(1.0),
        dtypes=ORDERED,
    ),
    "ArgTopK": like_numpy(
        lambda xp, x: list(un.top_k(x, 2, axis=0) if xp is un else largest_two(x)),
        [[(5, 3)], [(2,)], [(3, 0)]],
        lambda: un.top_k(VECTOR, 9),
        lambda: un.top_k(VECTOR, 1, axis=1),
        lambda: un.top_k(VECTOR, -1),
    ),
    "SearchSorted": like_numpy(
        lambda xp, x, y: [
            xp.searchsorted(xp.sort(x), y),
            xp.searchsorted(x, y, side="right", sorter=xp.argsort(x)),
        ],
        [[(11,), (2, 9)], [(0,), ()]],
        lambda: un.searchsorted(MATRIX, 1),
        lambda: un.searchsorted(VECTOR, 1, side="middle"),
        dtypes=ORDERED,
    ),
    "ShareTies": Record(
        op("ShareTies"),
        np.copy,
        [[(2, 3)]],
        [(ValueError, lambda: op("ShareTies")(VECTOR, VECTOR))],
        dtypes=FLOATS,
    ),
    "isin": like_numpy(
        lambda xp, x, y: [xp.isin(x, y), xp.isin(x, y[:2], invert=True)],
        [[(2, 5), (9,)], [(), (0,)]],
        (TypeError, lambda: un.isin(VECTOR, "text")),
    ),
    # Statistics
    "count_nonzero": summary("count_nonzero"),
    "amax": summary("amax"),
    "amin": summary("amin"),
    "ptp": summary("ptp"),
    "mean": summary("mean", **ROUNDED),
    "var": summary(
        "var",
        lambda: un.var(VECTOR, correction=1, ddof=1),
        exact=False,
        dtypes=("float32", *REAL_AND_COMPLEX, "int8"),
    ),
    "std": summary("std", exact=False, dtypes=("float32", *REAL_AND_COMPLEX, "int8")),
    "median": summary("median", (TypeError, lambda: un.median(VECTOR * 1j)), **ROUNDED),
    "nansum": summary("nansum", **ROUNDED),
    "nanmean": summary("nanmean", **ROUNDED),
    "nanmax": summary("nanmax"),
    "nanmin": summary("nanmin"),
    "quantile": like_numpy(
        lambda xp, x: [xp.quantile(x, 0.3), xp.quantile(x, [0, 0.6, 1], 1, keepdims=True)],
        [[(2, 4)], [(1, 1)]],
        lambda: un.quantile(VECTOR, 1.5),
        lambda: un.quantile(VECTOR, [0.5, -0.1]),
        **ROUNDED,
    ),
    "average": like_numpy(
        lambda xp, x, w: [
            xp.average(x),
            xp.average(x, (1, 0), w.T + 1),
            xp.average(x, 1, w[0] + 1),
        ],
        [[(2, 3, 2), (2, 3)]],
        lambda: un.average(MATRIX, weights=VECTOR),
        domain=POSITIVE,
        **ROUNDED,
    ),
    "cov": like_numpy(
        lambda xp, x, y: [xp.cov(x, y), xp.cov(x, rowvar=False, bias=True), xp.cov(y, ddof=2)],
        [[(2, 3), (3,)]],
        lambda: un.cov(CUBE),
        exact=False,
        dtypes=(*REAL_AND_COMPLEX, "int8"),
    ),
    # Sampled data
    "diff": like_numpy(
        lambda xp, x, y: [xp.diff(x, 2), xp.diff(x, axis=0, prepend=y, append=x)],
        [[(2, 3), ()]],
        lambda: un.diff(VECTOR, -1),
        dtypes=(*FEW, "bool"),
    ),
    "gradient": like_numpy(
        lambda xp, x: [xp.gradient(x, 0.5), xp.gradient(x, KNOTS, axis=1)],
        [[(2, 4)]],
        lambda: un.gradient(np.ones(1)),
        lambda: un.gradient(VECTOR, 1, 2),
        **ROUNDED,
    ),
    "trapezoid": like_numpy(
        lambda xp, y, x: [xp.trapezoid(y, dx=0.5), xp.trapezoid(y, x, axis=0), xp.trapezoid(y, y)],
        [[(3, 2), (3,)]],
        lambda: un.trapezoid(KNOTS, VECTOR),
        **ROUNDED,
    ),
    "interp": like_numpy(
        lambda xp, x, knots, values: [
            xp.interp(x, KNOTS + knots / 20, values),
            xp.interp(x, KNOTS[:1], values[:1], left=values[1], right=7),
        ],
        [[(7,), (4,), (4,)]],
        lambda: un.interp(0.5, KNOTS, VECTOR),
        **ROUNDED,
    ),
    "polyval": like_numpy(
        lambda xp, p, x: xp.polyval(p, x), [[(3,), (2, 2)], [(0,), ()]], lambda: un.polyval(1, 2)
    ),
    "convolve": like_numpy(
        lambda xp, a, v: [xp.convolve(a, v, mode) for mode in ("full", "same", "valid")],
        [[(5,), (2,)], [(3,), (4,)]],
        lambda: un.convolve(MATRIX, VECTOR),
        lambda: un.convolve(VECTOR, VECTOR, "wrap"),
        **ROUNDED,
    ),
}
