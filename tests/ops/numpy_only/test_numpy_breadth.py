"""The rest of what `jax.numpy` has: ufunc methods, quantiles, bits, sets and more options."""

import numpy as np
import pytest
from helpers import assert_like_original, assert_maps_like_a_loop, run

import unified as un
from unified.ops.interop.numpy_dispatch import answered_names

X = np.array([[0.31, 1.24, 0.73, -0.62], [1.93, 0.45, 1.16, 2.87], [0.27, -0.94, 2.58, 1.69]])
INTEGERS = np.array([[12, -18, 0, 7], [30, 42, -5, 0], [-128, 127, 9, 64]])
METHODS = """linear lower higher nearest midpoint inverted_cdf averaged_inverted_cdf hazen weibull
closest_observation interpolated_inverted_cdf median_unbiased normal_unbiased""".split()  # noqa: SIM905


def at(ufunc, x, *operands):
    y = x.copy()
    ufunc.at(y, ([0, 1, 0, 0], [2, 2, 2, 3]), *operands)
    return y


CASES = {
    "ufunc methods": lambda x: (
        np.subtract.reduce(x, 1, keepdims=True),
        np.divide.reduce(x, initial=2, where=X > 0.4),
        np.hypot.reduce(x, None),
        np.logaddexp.reduce(x, initial=1),
        np.subtract.accumulate(x, 1),
        np.add.reduceat(x, [0, 3, 1, 1, 0], 1),
        np.maximum.reduceat(x.ravel(), (x[:, 0] * 4).astype(int)),
        np.subtract.reduceat(x.ravel(), [2, 7]),
        at(np.divide, x, x[1]),
        at(np.negative, x),
    ),
    "statistics": lambda x: (
        np.quantile(x, [0.1, 0.6], 1, method="hazen"),
        np.percentile(x, 40, method="lower", keepdims=True),
        np.quantile(x, [0, 0.5], 1, method="inverted_cdf", weights=[0, 1, 3, 1]),
        np.cov(x, fweights=[1, 2, 0, 3], aweights=x[0] ** 2),
        np.average(x, 1, x[1], returned=True),
        np.std(x, 0, mean=x[:1] / 2, ddof=1),
        np.histogramdd(X.T, [2, 3, [-1, 1, 3]], density=True, weights=x[1]),
    ),
    "samples": lambda x: (
        np.gradient(x**3, 0.1, edge_order=2),
        np.gradient(x[0], np.cumsum(x[1]), edge_order=2),
        np.interp(3 * x[0], x[1], x[2], period=2),
        np.pad(x, (1, 2), "mean", stat_length=2),
        np.pad(x[0], (2, 3), "linear_ramp", end_values=(1, 5)),
        np.pad(x[0], (9, 11), "reflect", reflect_type="odd"),
        np.pad(x[0], (9, 11), "symmetric", reflect_type="odd"),
        np.logspace(x[0], 1, 3, base=[[2.0], [3.0]], axis=-1),
        np.apply_over_axes(np.sum, x, [0, -1]),
        np.hstack([x, x], dtype=complex),
        np.frexp(x),
        np.logical_and(np.array_equiv(x, x[0]), True),
    ),
    "polynomials": lambda x: (
        np.poly(x[0]),
        np.poly(x[:, :3]),
        np.polydiv(x.ravel()[:6], x[1, :3]),
        np.abs(np.sort_complex(np.roots(x[0]))),
        np.polyfit(x[0], x[1], 1, full=True)[:2],
    ),
}


def assert_same(f, *arrays, call=run):
    found = un.tree.leaves(call(f, *map(un.asarray, arrays)))
    for ours, theirs in zip(found, un.tree.leaves(f(*arrays)), strict=True):
        np.testing.assert_allclose(np.asarray(ours), theirs, rtol=1e-12, strict=True)


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_values_dtypes_and_slopes(mode, name):
    assert_like_original(CASES[name], CASES[name], X)


@pytest.mark.parametrize("name", CASES)
def test_under_vmap(name):
    assert_maps_like_a_loop(CASES[name], X)


@pytest.mark.parametrize("dtype", [np.int64, np.int8])
def test_integers(mode, dtype):
    def f(x):
        octets = np.packbits(x, 0, bitorder="little")
        return (
            (np.gcd(x[:2], x[2]), np.lcm(x[:2] // 4, 6), np.gcd.reduce(x, 1), np.bitwise_count(x)),
            (octets, np.packbits(x), np.unpackbits(octets, 1, 35), np.unpackbits(octets, count=-3)),
            (
                np.bitwise_xor.accumulate(x),
                np.bitwise_and.reduce(x[:0]),
                np.add.reduceat(x, [0, 1]),
            ),
        )

    assert_same(f, INTEGERS.astype(dtype))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_exponents_at_the_ends_of_the_range(mode, dtype):
    info = np.finfo(dtype)
    x = np.array([0, -1, 0.5, np.nextafter(dtype(8), 0), info.max, 1e-20, np.inf, np.nan], dtype)
    assert_same(lambda x: (np.frexp(x), np.spacing(x[1:4])), x)


def test_every_method_of_quantile_at_and_between_its_steps():
    q, holes = np.arange(21) / 20, np.where(X > 2, np.nan, X)
    for method in METHODS:

        def f(x, y, k, method=method):
            return [
                np.quantile(x.ravel()[:10], q, method=method),
                np.nanpercentile(y, 100 * q, 1, method=method),
                np.quantile(y, 0.5, 1, method=method),
                np.quantile(k, [0.3], method=method),
            ]

        assert_same(f, X, holes, INTEGERS, call=lambda f, *xs: f(*xs))


def of_unknown_shape(x):
    y = np.round(x)
    return (
        np.union1d(y[0], y[1]),
        np.intersect1d(y[0], y[1:], return_indices=True),
        np.setdiff1d(y, y[0]),
        np.setdiff1d(x[2], x[2, :1], assume_unique=True),
        np.setxor1d(y[0], y[2]),
        [np.trim_zeros(np.pad(x[0], 2), trim) for trim in ("fb", "f", "b")],
        np.trim_zeros(np.pad(x, 1), axis=0),
        np.histogram(x, "auto"),
        np.sort(np.real(np.roots(np.pad(np.poly(x[0, :2]), 1)))),
    )


def test_shapes_that_depend_on_values_work_eagerly():
    assert_same(of_unknown_shape, X, call=lambda f, x: f(x))
    slopes = un.grad(lambda x: np.setxor1d(x, [1.0, 5.0]) @ [1, 2, 3])(np.array([7.0, 1, 2]))
    np.testing.assert_array_equal(slopes, [3, 0, 1])
    with pytest.raises(un.errors.TracingError, match="union1d depends on values"):
        un.function(of_unknown_shape)(X)


def test_a_window_by_its_shape():
    f = un.convert(lambda beta: np.kaiser(5, beta).sum())
    slope = (np.kaiser(5, 3 + 1e-6) - np.kaiser(5, 3 - 1e-6)).sum() / 2e-6
    np.testing.assert_allclose(un.value_and_grad(f)(3.0), [np.kaiser(5, 3).sum(), slope], 1e-7)


@pytest.mark.parametrize(
    ("f", "error"),
    [
        (lambda x: np.add.reduceat(x, [3]), IndexError),
        (lambda x: np.subtract.reduce(x, None), ValueError),
        (lambda x: np.subtract.reduce(x[:0]), ValueError),
        (lambda x: np.bitwise_or.reduce(x), TypeError),
        (lambda x: np.gcd(x, 2), TypeError),
        (lambda x: np.quantile(x, 0.5, weights=x), ValueError),
        (lambda x: np.quantile(x, 0.5, method="inverted_cdf", weights=x), ValueError),
        (lambda x: np.cov(x, fweights=x[1]), TypeError),
        (lambda x: np.pad(x, 1, "edge", end_values=1), ValueError),
        (lambda x: np.gradient(x[:2], edge_order=2), ValueError),
        (lambda x: np.vstack([x, x], dtype=int), TypeError),
    ],
)
def test_what_numpy_refuses_is_refused(f, error):
    with pytest.raises(error):
        f(X)
    with pytest.raises(error) as caught:
        f(un.asarray(X))
    assert isinstance(caught.value, un.errors.UnifiedError)


def test_traced_roots_refuse_a_leading_zero():
    with pytest.raises(ValueError, match="leading coefficient"):
        un.function(np.roots)(np.array([0.0, 1, 2]))


def test_the_names_that_are_answered():
    names = set(answered_names())
    assert {"sum", "abs", "rot90", "gcd", "shape"} <= names
    assert not {"load", "float64", "pi", "isnat"} & names
    assert set(np.fft.__all__) == set(answered_names("numpy.fft"))
