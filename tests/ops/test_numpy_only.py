"""NumPy's functions and options that have no public name of ours. NumPy is the reference."""

import numpy as np
import pytest
from helpers import assert_like_original, assert_maps_like_a_loop, run

import unified as un
from unified.ops.interop.counterparts import NUMPY_ONLY
from unified.ops.interop.numpy_dispatch import NoCounterpartError, call_function
from unified.ops.interop.ufunc_dispatch import call_ufunc

X = np.array([[0.31, 1.24, 0.73, -0.62], [1.93, 0.45, 1.16, 2.87], [0.27, -0.94, 2.58, 1.69]])
MASK = np.array([[1, 0, 1, 1], [0, 1, 1, 0], [1, 1, 0, 1]], bool)
HOLES = np.where(MASK, 0, np.nan)
TWICE = np.array([2, 0, 2, 2, -1, 0])
windows = np.lib.stride_tricks.sliding_window_view


def direct(function, *args, **options):
    """The call as converted code makes it, for what NumPy does not pass on."""
    if not any(isinstance(x, un.Tensor) for x in un.tree.leaves((args, options))):
        return function(*args, **options)
    if isinstance(function, np.ufunc):
        return call_ufunc(function, "__call__", args, options)
    if isinstance(ufunc := getattr(function, "__self__", None), np.ufunc):
        return call_ufunc(ufunc, function.__name__, args, options)
    return call_function(function, args, options)


def after(*writes):
    """The function that gives a copy of its argument after each of these writes."""

    def f(x):
        copies = [x.copy() for _ in writes]
        for write, y in zip(writes, copies, strict=True):
            write(y, x)
        return copies

    return f


def through(*takes):
    """The function that writes to what each of these takes, which may be a view or a copy."""
    return after(*[lambda y, x, take=take: take(y).fill(x[0, 0] ** 2) for take in takes])


def fortran_layout(x):
    made = [x.copy("F"), x.astype(float, order="F"), np.zeros_like(x, order="F"), np.copy(x, "F")]
    made += [np.full_like(x, 2, order="F"), direct(np.asfortranarray, x)]
    for y in made:
        y.ravel("F")[1] = x[2, 2]
        y.ravel()[2] = x[1, 1]
    return made


def set_flat(key, value):
    return lambda y, x: y.flat.__setitem__(key, value(x))


def picks(x):
    return (x[0] > 0.5) * 2


CASES = {
    "order": lambda x: (
        x.reshape(2, -1, order="F"),
        np.reshape(x, (2, 3, 2), "F"),
        x.ravel("F"),
        x.flatten(order="F"),
        x[0].ravel("K"),
        x.astype(np.complex128, "F"),
    ),
    "views by order": through(
        lambda y: y.ravel("F"),
        lambda y: y.T.ravel("F"),
        lambda y: y.T.flatten("F"),
        lambda y: y.T.reshape(2, 6, order="F"),
        lambda y: y.reshape(2, 6, order="F"),
        lambda y: y.reshape(3, 2, 2, order="F"),
        lambda y: direct(np.asarray, y, order="F"),
        lambda y: direct(np.asarray, y.T, order="F"),
        lambda y: direct(np.ascontiguousarray, y[1:]),
        lambda y: direct(np.ascontiguousarray, y[:, 1:]),
        lambda y: direct(np.array, y, copy=None, ndmin=3),
        lambda y: direct(np.array, y, ndmin=3),
        lambda y: direct(np.asanyarray, y),
        lambda y: np.rot90(y)[0],
    ),
    "fortran layout": fortran_layout,
    "lists": lambda x: (
        direct(np.array, [[x[0, 0], 1], [0, x[1, 1]]], float, order="F", ndmin=3),
        direct(np.asarray, [x[0], X[1]], dtype=float),
        direct(np.full, (2, 2), x[0, 0], order="F"),
        direct(np.linspace, x[0], x[1], 4, False, True, axis=1),
        direct(np.linalg.norm, [x[0, 0], x[0, 1]]),
        direct(np.sum, [x[0], x[1]], 0),
        direct(np.exp, [x[0, 0], 1.0]),
        direct(np.fromiter, [x[0, 0], 1.0], float),
        direct(np.asarray_chkfinite, [x[0]]),
        x * direct(np.shape, [x, x])[0] * direct(np.isscalar, x[0, 0]),
        direct(np.maximum.reduce, [x[0], x[1]], 1, None, None, True, 1.5),
    ),
    "where and out": after(
        lambda y, x: np.divide(1, x * MASK, out=y, where=MASK),
        lambda y, x: np.sqrt(x, y, where=x > 0),
        lambda y, x: direct(np.multiply, x, x[0], y),
        lambda y, x: direct(np.add, x[0], 1, out=y, where=[1, 0, 0, 1]),
        lambda y, x: np.sin(x[0], out=y[1], where=MASK[0]),
        lambda y, x: np.modf(x, out=(y, None)),
        lambda y, x: np.prod(x, 0, out=y[0], where=MASK, initial=2),
        lambda y, x: np.maximum.accumulate(x, out=y),
    ),
    "reductions": lambda x: (
        np.sum(x, 1, initial=3, where=x > 1),
        x.max(0, where=MASK, initial=0.5),
        np.min(x, where=x > 1, initial=9, keepdims=True),
        np.multiply.reduce(x, 1, where=MASK, initial=2),
        np.any(x > 2, 1, where=MASK),
        np.all(x > 0, 1, where=MASK),
        x.var(1, where=MASK, ddof=1),
        np.std(x, where=MASK),
    ),
    "skipping nan": lambda x: (
        np.nanprod(x + HOLES, 0),
        np.nansum(x + HOLES, where=x > 1, initial=1),
        np.nanmax(x + HOLES, 0, initial=1),
        np.nanmin(x + HOLES, where=x > 0, initial=1),
        np.nanmean(x + HOLES, where=x > 1),
        np.nanvar(x + HOLES, where=x > 1),
        np.nanstd(x + HOLES, where=x > 1),
        np.nancumsum(x + HOLES, 1),
        np.nancumprod(x + HOLES),
        np.nanargmax(x + HOLES, 1),
        np.nanargmin(x + HOLES),
        np.fmax.reduce(x + HOLES),
    ),
    "nan quantiles": lambda x: (
        np.nanmedian(x + HOLES, 1),
        np.nanpercentile(x + HOLES, [10, 100], 0, keepdims=True),
    ),
    "accumulate": lambda x: (
        np.maximum.accumulate(x.ravel()),
        np.minimum.accumulate(x, 1),
        np.logaddexp.accumulate(x),
        np.logical_or.accumulate(x > 1, -1),
    ),
    "at": after(
        lambda y, x: np.subtract.at(y[0], TWICE, x.ravel()[:6]),
        lambda y, x: np.multiply.at(y, TWICE, x[1]),
        lambda y, x: np.maximum.at(y, (TWICE, TWICE), x.ravel()[3:9] * 2),
        lambda y, x: np.minimum.at(y[1], picks(x), x[2]),
        lambda y, x: np.add.at(y, (slice(None), [0, 0]), x[:, :2]),
    ),
    "flat reads": lambda x: (
        x.flat[5],
        x.T.flat[-2],
        x.flat[1::5],
        x.flat[[[0, 3], [3, 7]]],
        x.flat[picks(x)],
        sum(v * i for i, v in enumerate(x.T.flat)) * len(x.flat),
        np.sin(x.flat) + np.sum(x.flat) + x.ravel() * x.flat,
        x.flat > 1,
    ),
    "flat writes": after(
        set_flat(-3, lambda x: x[0, 0]),
        set_flat(slice(None, None, 5), lambda x: x[0, :2]),
        set_flat([1, 7], lambda x: x[2]),
        lambda y, x: y.T.flat.__setitem__(picks(x), x[1]),
        lambda y, x: y.flat.__setitem__(x.ravel() > 1, x[1]),
        lambda y, x: setattr(y[1:], "flat", x[:, 0]),
    ),
    "writers": after(
        lambda y, x: np.copyto(y, x[0] ** 2, where=x > 1),
        lambda y, x: np.copyto(y[1], 3),
        lambda y, x: np.put(y, [0, -1, 5], x[1, :2]),
        lambda y, x: y.put([20, 3], x[1], mode="clip"),
        lambda y, x: np.put(y.T, picks(x) + 13, x[1], "wrap"),
        lambda y, x: np.putmask(y, x > 1, x[:, 0]),
        lambda y, x: np.place(y, x > 1, x[:, 0]),
        lambda y, x: np.fill_diagonal(y, x[1]),
        lambda y, x: np.fill_diagonal(y.reshape(6, 2), x[1], wrap=True),
        lambda y, x: np.put_along_axis(y, np.argmax(x, 1, keepdims=True), x[:, :1], 1),
        lambda y, x: np.nan_to_num(y, copy=False),
    ),
    "histograms": lambda x: (
        np.histogram(x, 4),
        np.histogram(x, 3, weights=x**2, density=True),
        np.histogram(x, 3, (0, 2), weights=x),
        np.histogram(X, [0, 0.5, 2, 2.7], weights=x, density=True),
        np.histogram(X, np.sort(x[0]) + 0.01),
        np.histogram_bin_edges(x, 3, (x[0, 0], 5)),
        np.histogram2d(x[0], x[1], (3, [0, 1, 3]), weights=x[2], density=True),
    ),
    "bins": lambda x: (
        np.digitize(x, [0, 1, 2]),
        np.digitize(X, np.sort(x[0] + 0.01)[::-1], right=True),
        np.bincount(picks(x), x[1], minlength=5),
    ),
    "arranging": lambda x: (
        [np.rot90(x, k) for k in (-1, 0, 1, 2)],
        np.rollaxis(x[None], 2),
        np.rollaxis(x[None], 0, 3),
        np.dsplit(x[None], 2),
        np.diagflat(x[:2, :2], 1),
        np.resize(x, (5, 3)),
        windows(x, (2, 3)),
        windows(x, 2, axis=0),
        x[np.triu_indices_from(x, 1)],
        np.apply_along_axis(lambda v, k: np.outer(v, v[:k]), 0, x, k=2),
        np.apply_along_axis(np.sum, 1, x),
    ),
    "picking": lambda x: (
        x.take([-1, 20], mode="clip"),
        x.compress([True, False, True], 1),
        np.extract(MASK, x),
        picks(x).choose([x[0], 1, x[2]]),
        np.choose([0, 4, 2, 1], x, mode="wrap"),
        np.piecewise(x, [x < 0, x > 2], [3, np.log, lambda v: v**2]),
        np.partition(x, 1)[:, 1],
        x.argpartition(2, axis=None)[2],
        np.lexsort((x[1], picks(x))),
        x[np.ix_(picks(x), [1, 3])],
        np.unravel_index(x.argmax(), x.shape),
        np.unravel_index(picks(x) * 5, (2, 3, 2), order="F"),
        np.ravel_multi_index((picks(x), [0, 1, 2, 3]), x.shape, order="F"),
    ),
    "numbers": lambda x: (
        np.fix(x),
        np.modf(x),
        np.ldexp(x, [-3, 0, 1, 5]),
        np.isreal(x),
        np.iscomplex(x * 1j),
        np.real_if_close(x),
        np.i0(x),
        direct(np.geomspace, x[0], x[0] * 9, 4),
        np.ediff1d(x, to_begin=x[0, 0], to_end=[1, 2]),
        np.unwrap(x * 3),
        np.unwrap(x, axis=0, period=1),
        np.matvec(x, x[0]),
        np.vecmat(x[:, 0] * 1j, x),
    ),
    "tensor solves": lambda x: (
        np.linalg.tensorinv((x.T @ x + np.eye(4)).reshape(4, 2, 2), 1),
        np.linalg.tensorsolve((x.T @ x + np.eye(4)).reshape(4, 2, 2), x[0]),
    ),
    "polynomials": lambda x: (
        np.polyadd(x[0], x[1, :2]),
        np.polysub(x[0, :2], x[1]),
        np.polymul(x[0], x[1, :2]),
        np.polyder(x[0], 2),
        np.polyint(x[0], 2, x[1, :2]),
        np.polyfit(x[0], x[1], 2, w=x[2]),
        np.polyfit(x[0], x[1:].T, 1, cov=True),
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_values_dtypes_and_slopes(mode, name):
    assert_like_original(CASES[name], CASES[name], X)


@pytest.mark.parametrize("name", CASES)
def test_under_vmap(name):
    assert_maps_like_a_loop(CASES[name], X)


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
@pytest.mark.parametrize(
    "name", ["order", "accumulate", "at", "flat writes", "writers", "arranging"]
)
def test_other_dtypes(name, dtype):
    x = (X * 3).astype(dtype)
    try:
        expected = un.tree.leaves(CASES[name](x))
    except TypeError:
        with pytest.raises(TypeError):
            CASES[name](un.asarray(x))
        return
    for ours, theirs in zip(un.tree.leaves(CASES[name](un.asarray(x))), expected, strict=True):
        np.testing.assert_allclose(ours.numpy(), theirs, rtol=1e-6, strict=True)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64])
@pytest.mark.parametrize("bins", [7, 30, 100])
def test_elements_on_the_edges_fall_in_numpys_bins(mode, dtype, bins):
    def counts(x):
        return np.histogram(x, bins), np.histogram(x, bins, (0.1, 23.3))

    for low, high in [(0.1, 23.3), (-17.7, 41.9), (3, 3), (1 / 3, 100)]:
        grid = np.linspace(dtype(low), dtype(high), bins + 1).astype(dtype)
        x = np.concatenate([grid, np.nextafter(grid, grid[0]).astype(dtype)])
        for ours, theirs in zip(*map(un.tree.leaves, (run(counts, x), counts(x))), strict=True):
            np.testing.assert_array_equal(ours.numpy(), theirs, strict=True)


def test_ldexp_reaches_the_ends_of_the_range(mode):
    x, powers = np.array([1e-300, 1e300, 0.0, 3.0]), np.array([2000, -2000, 5000, -1000])
    np.testing.assert_array_equal(run(np.ldexp, x, powers).numpy(), np.ldexp(x, powers))


def test_a_flat_write_leaves_views_of_other_elements_fresh(mode):
    def f(x):
        y = x.copy()
        row = y[0]
        y.flat[5] = 0
        np.put(y, [6], 1)
        return row * y[1]

    np.testing.assert_array_equal(run(f, X).numpy(), f(X))


def test_numpys_own_array_takes_a_tensor_that_has_a_value():
    a, x = np.zeros(4), un.asarray(X[0])
    np.copyto(a, x)
    np.add(x, 1, out=a, where=MASK[0])
    np.maximum.at(a, [1], x[0] + 5)
    np.testing.assert_array_equal(a, [X[0, 0] + 1, X[0, 0] + 5, X[0, 2] + 1, X[0, 3] + 1])


@pytest.mark.parametrize(
    ("f", "error"),
    [
        (lambda x: x.flat[12], IndexError),
        (lambda x: np.put(x.copy(), picks(x) + 11, 0), IndexError),
        (lambda x: np.putmask(x.copy(), [True], 0), ValueError),
        (lambda x: np.copyto(x.astype(int), x), TypeError),
        (lambda x: np.sin(x, out=x.copy(), where=x), TypeError),
        (lambda x: np.max(x, where=MASK), ValueError),
        (lambda x: np.histogram(x + HOLES), ValueError),
        (lambda x: np.histogram(x, x[0]), ValueError),
        (lambda x: np.digitize(x, x[0]), ValueError),
        (lambda x: np.nanargmax(x * np.nan), ValueError),
        (lambda x: np.choose(picks(x), [1, 2]), ValueError),
        (lambda x: windows(x, 2, 0).fill(0), ValueError),
        (lambda x: x.ravel("Z"), ValueError),
        (lambda x: x.astype(int, casting="safe"), TypeError),
        (lambda x: direct(np.asarray, x, order="F", copy=False), ValueError),
    ],
)
def test_what_numpy_refuses_is_refused(mode, f, error):
    with pytest.raises(error):
        f(X)
    with pytest.raises(error) as caught:
        run(f, X)
    assert isinstance(caught.value, un.errors.UnifiedError)


def test_a_traced_bincount_refuses_to_outgrow_minlength(implementation):
    with pytest.raises(IndexError, match="raise minlength"):
        run(lambda x: np.bincount(x, minlength=2), np.array([0, 2]))


@pytest.mark.parametrize(
    "f",
    [
        np.random.normal,
        np.emath.sqrt,
        np.min_scalar_type,
        lambda x: np.sort(x, order="field"),
    ],
)
def test_what_we_lack_has_an_error_of_its_own(f):
    x = un.asarray(X[0])
    with pytest.raises(NoCounterpartError, match="define_op"):
        f(x) if f.__name__ == "<lambda>" else direct(f, x)


def test_sizes_may_be_tensors_that_have_values():
    two = un.asarray(2)
    for ours, theirs in [
        (direct(np.ones, (two, 3), order="F"), np.ones((2, 3))),
        (direct(np.arange, 0, two, 1, float), np.arange(2.0)),
    ]:
        np.testing.assert_array_equal(ours.numpy(), theirs, strict=True)


def test_an_option_that_equals_its_default_may_still_set_the_dtype():
    assert np.select([MASK], [un.asarray(X).astype(int)], default=0.0).dtype == np.float64


def test_the_table_adds_no_public_names():
    np.rot90(un.asarray(X))
    assert np.rot90 in NUMPY_ONLY
    assert not hasattr(un, "rot90")
