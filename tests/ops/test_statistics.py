"""The edges of statistics, and of functions of sampled data."""

import warnings

import numpy as np
import pytest
from helpers import assert_close, assert_equal, f32, f64, run

import unified as un

NAN, INF = np.nan, np.inf
GAPS = f64([[1, NAN, 4], [NAN, NAN, NAN], [INF, 2, 2]])
STEPS = f64([-1, 0, 0.5, 1, 1.5, 2, 2.5, 3, 4, NAN, INF])


@pytest.mark.parametrize(
    "call",
    [
        *[
            lambda xp, name=name, x=x: getattr(xp, name)(x, axis=1)
            for name in ("nansum", "nanmean", "nanmax", "nanmin", "median", "std", "var", "ptp")
            for x in (GAPS, np.array([[1, 2, 4]], np.float16))
        ],
        *[
            lambda xp, name=name: getattr(xp, name)(np.ones((2, 0)), axis=1)
            for name in ("nansum", "nanmean", "median", "std", "var", "average", "trapezoid")
        ],
        lambda xp: xp.var([1, 2, 4], ddof=1),
        lambda xp: xp.std(f32([1, 2, 4]), correction=1.5),
        lambda xp: xp.std([1, 2], ddof=3),
        lambda xp: xp.std([3, 3], ddof=2),
        lambda xp: xp.var([INF, INF]),
        lambda xp: xp.std(2.0),
        lambda xp: xp.median(2),
        lambda xp: xp.mean(f32([1, 2]), dtype=xp.float64),
        lambda xp: xp.nanmean([1j, NAN]),
        lambda xp: xp.quantile(GAPS[:2], [[0.25, 1]], axis=1),
        lambda xp: xp.average(f32([1, 2]), weights=np.array([1, 2], np.int8)),
        lambda xp: xp.average(np.array([1, 2], np.int8), weights=f32([1, 2])),
        lambda xp: xp.interp(STEPS, [0, 1, 2, 3], [INF, INF, 1, -INF]),
        lambda xp: xp.interp(STEPS, [0, 1, 1, 3, 3], [1, 2, 5, 3, 8]),
        lambda xp: xp.interp(STEPS, [0, 1, 2], [1, NAN, 3]),
        lambda xp: xp.interp(0.25, [0, 1], [1j, 2]),
        lambda xp: xp.convolve([1, 2, 3], [INF, 1]),
        lambda xp: xp.convolve([True, False], [True, True]),
        lambda xp: xp.convolve([1, 2], [3, 4], "same"),
        lambda xp: xp.convolve(2, [3, 4]),
        lambda xp: xp.diff([1, 2], n=3),
    ],
)
def test_values_and_dtypes_are_numpys(mode, call):
    with warnings.catch_warnings(action="ignore"):
        expected = call(np)
    found = run(lambda: call(un))
    assert found.dtype == expected.dtype
    assert_close(found, expected, rtol=4 * np.finfo(np.result_type(found.dtype, 1.0)).eps)


@pytest.mark.parametrize("x", [f64([2, 2, 2]), f64([0.1] * 3), f32([0.1] * 1001), f64([5])])
def test_constant_data_has_no_spread_and_no_gradient(mode, x):
    for spread in (un.std, un.var):
        assert_equal(run(un.value_and_grad(spread), x), (0, 0 * x))
        assert_equal(run(un.jvp, spread, (x,), (np.arange(x.size, dtype=x.dtype),)), (0, 0))


def test_the_variance_of_constant_data_has_its_true_hessian(mode):
    assert_close(run(un.hessian(un.var), f64([0.1] * 3)), 2 / 3 * (np.eye(3) - 1 / 3))


@pytest.mark.parametrize("x", [f64([0, 2e-200]), f64([0, 2e200]), f32([0, 2e-30]), f32([0, 2e30])])
def test_std_neither_underflows_nor_overflows(mode, x):
    assert_close(run(un.value_and_grad(un.std), x), (x[1] / 2, [-0.5, 0.5]))


@pytest.mark.parametrize("way", ["forward", "reverse"])
@pytest.mark.parametrize(
    ("function", "x", "expected"),
    [
        (un.median, [2, 1, 2, 2, 5], [1 / 3, 0, 1 / 3, 1 / 3, 0]),
        (un.median, [1, 1, 3, 4], [0.25, 0.25, 0.5, 0]),
        (un.median, [1, NAN, 3], [NAN, NAN, NAN]),
        (lambda x: un.quantile(x, 1), [3, 1, 3], [0.5, 0, 0.5]),
        (lambda q: un.quantile([1, 2, 6], q), [0.25, 1], [[2, 0], [0, 8]]),
        (lambda x: un.nansum(x * x), [1, NAN, 3], [2, 0, 6]),
        (lambda x: un.nanmean(x * x), [1, NAN, 3], [1, 0, 3]),
        (lambda x: un.nanmax(x * x), [3, NAN, 3], [3, 0, 3]),
        (lambda x: un.interp(x, [0, 1, 2], [0, 1, 4]).sum(), [-1, 0, 1, 2, INF], [0, 1, 3, 3, 0]),
        (lambda f: un.interp([-INF, 0.25, INF], [0, 1], f).sum(), [1, 2], [1.75, 1.25]),
    ],
)
def test_conventions(mode, way, function, x, expected):
    assert_close(run(un.jacobian(function, mode=way), f64(x)), f64(expected))


def test_a_traced_quantile_is_checked(mode):
    with pytest.raises(un.errors.ArgumentError, match=r"from 0 to 1, not 1\.01"):
        run(un.quantile, f64([1, 2, 3]), f64(1.01))


def test_nan_takes_no_share_of_an_infinite_extreme(mode):
    x = f64([np.nan, -np.inf, -np.inf])
    np.testing.assert_array_equal(run(un.grad(un.nanmax), x), [0, 0.5, 0.5])
    np.testing.assert_array_equal(run(un.grad(un.nanmin), -x), [0, 0.5, 0.5])


def test_spread_without_nan(mode):
    x = f64([[1, np.nan, 4], [np.nan, 2, np.nan], [0.1, 0.1, 0.1]])
    np.testing.assert_array_equal(run(lambda x: un.nanvar(x, 1, ddof=1), x), [4.5, np.nan, 0])
    slopes = run(un.grad(lambda x: un.nanstd(x, 1).sum()), x)
    np.testing.assert_allclose(slopes, [[-0.5, 0, 0.5], [0, 0, 0], [0, 0, 0]])
