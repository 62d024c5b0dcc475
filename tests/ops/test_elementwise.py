"""Elementwise functions at their edges: special values, kinks, branch cuts and whole dtypes."""

import itertools
import math

import mpmath
import numpy as np
import pytest
from helpers import assert_close, assert_equal, f32, f64, run

import unified as un

inf, nan = math.inf, math.nan
INTEGERS = ["int8", "uint8", "int16", "int32", "uint32", "int64", "uint64"]


def pairs(values, dtype):
    return np.array(list(itertools.product(values, repeat=2)), dtype).T.copy()


def assert_identical(actual, expected):
    """Equal in dtype and value, with the same signs of zero."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.dtype == expected.dtype
    for part in (np.real, np.imag):
        np.testing.assert_array_equal(part(actual), part(expected))
        zero = part(expected) == 0
        assert np.array_equal(np.signbit(part(actual)[zero]), np.signbit(part(expected)[zero]))


def assert_as_numpy(names, *operands):
    results = run(lambda *xs: [getattr(un, name)(*xs) for name in names], *operands)
    for name, result in zip(names, results, strict=True):
        with np.errstate(all="ignore"):
            assert_identical(result, getattr(np, name)(*operands))


def slope(f):
    return un.grad(lambda x: un.sum(f(x)))


def slopes(f, *args):
    return run(un.grad(lambda *xs: un.sum(f(*xs)), tuple(range(len(args)))), *map(f64, args))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_exact_functions_of_special_values(mode, dtype):
    info = np.finfo(dtype)
    sizes = [0.0, info.smallest_subnormal, 0.3, 0.5, 1, 1.5, 2.5, info.max, inf]
    x, y = pairs([nan, *sizes, *np.negative(sizes)], dtype)
    unary = "ceil floor trunc rint round signbit sign fabs reciprocal isposinf isneginf nan_to_num"
    assert_as_numpy(unary.split(), x)
    assert_as_numpy(["copysign", "nextafter", "fmod", "mod", "heaviside", "isclose"], x, y)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_functions_over_the_whole_dtype(mode, dtype):
    info = np.iinfo(dtype)
    values = [info.min, -3, -1, 0, 1, 2, 3, 7, info.bits - 1, info.bits, 65, info.max]
    x, y = pairs([value for value in values if value >= info.min], dtype)
    assert_as_numpy(["left_shift", "right_shift", "fmod"], x, y)
    assert_as_numpy(["power"], x, np.maximum(y, 0))


def test_integer_powers_are_native_and_still_refuse_negative_exponents(mode):
    x = np.arange(4)
    assert un.function(un.pow, implementation="native").trace(x, x).host_ops == set()
    for f in (un.pow, lambda x, y: [x**y, x][1]):
        with pytest.raises(ValueError, match="negative power"):
            run(f, x, x - 1)
    assert run(un.pow, np.ones((0, 4), int), x - 1).shape == (0, 4)


def test_a_power_of_one_half_is_not_quite_a_square_root(mode):
    x = f64([-inf, -0.0, 4, -1])
    for exponent in (0.5, f64(0.5), f64([0.5]), np.full(4, 0.5)):
        assert_identical(run(un.pow, x, exponent), [inf, 0.0, 2, nan])
    assert_identical(run(lambda x: x**0.5, f32(x)), f32([inf, 0.0, 2, nan]))
    assert_identical(run(un.pow, f64([-inf]), f64([0.5])), [inf])


def test_floor_division_with_an_infinity_is_plain_division(mode):
    x, y = f64([inf, -inf, -1, 1, inf, -1]), f64([2, 2, inf, inf, inf, 2])
    assert_identical(run(un.floor_divide, x, y), [inf, -inf, -0.0, 0.0, nan, -1])
    assert_equal(slopes(un.remainder, x, y)[1], [nan, nan, 1, 0, nan, 1])


def test_numpys_spellings_are_the_same_functions():
    x = np.array([0.25, 0.5])
    inverses = ["arccos", "arcsin", "arcsinh", "arctan", "arctanh"]
    for name in ("absolute", "around", "conjugate", "degrees", "radians", *inverses):
        assert_close(getattr(un, name)(x), getattr(np, name)(x))
    for name in ("arctan2", "mod", "power", "true_divide"):
        assert_close(getattr(un, name)(x, 0.2), getattr(np, name)(x, 0.2))
    assert_close([un.arccosh(2), un.invert(2)], [np.arccosh(2), ~2])


def test_python_scalars_are_weak(mode):
    def f(x, k):
        names = ["clip", "hypot", "atan2", "copysign", "nextafter", "fmax", "heaviside", "fmod"]
        return [getattr(un, name)(*xs) for name in names for xs in [(x, k), (k, x)]]

    assert {y.dtype for y in run(f, f32([1, 2]), 1.5)} == {un.float32}


def test_clip(mode):
    assert_identical(run(lambda x: un.clip(x, -1, 300), np.uint8([0, 255])), np.uint8([0, 255]))
    assert_equal(run(un.clip, f64([nan, 1, 1]), f64([0, nan, 0]), f64([2, 2, nan])), [nan] * 3)
    assert_equal(slopes(un.clip, [-1, 0, 1, 2, 3], 0, 2), ([0, 0.5, 1, 0.5, 0], 1.5, 1.5))
    x = un.zeros(2)
    un.clip(x)[0] = 1
    assert_equal(x, [0, 0])


def test_rounding_far_from_a_values_digits(mode):
    x = f64([1e300, -2.5, inf])
    assert_equal(run(lambda x: [un.round(x, 20), un.round(x, -400)], x), [x, [0, 0, nan]])


def test_gradients_at_kinks_and_replaced_values(mode):
    assert_close(
        slopes(un.hypot, [0, 3e-200, 3e200], [0, 4e-200, 4e200]), ([0, 0.6, 0.6], [0, 0.8, 0.8])
    )
    assert_close(slopes(un.atan2, [0, 1e-200], [0, 1e-200]), ([nan, 5e199], [nan, -5e199]))
    assert_equal(slopes(un.copysign, [-2, 0, 2, 2], [1, 1, 1, -0.0]), ([-1, 0, 1, -1], [0] * 4))
    assert_equal(slopes(un.fmax, [1, nan, 2, 3], [nan, 1, 2, 1]), ([1, 0, 0.5, 1], [0, 1, 0.5, 0]))
    assert_equal(slopes(un.heaviside, [-1, 0, 1], [5, 5, 5]), ([0, 0, 0], [0, 1, 0]))
    assert_equal(slopes(lambda x: un.nan_to_num(un.log(x)), [-1, 0, 2]), ([0, 0, 0.5],))
    assert_equal(slopes(un.logaddexp2, [-inf, 1e300], [1, 1e300]), ([0, 0.5], [1, 0.5]))
    assert_equal(slopes(un.fmod, 1, 0.1), (1, -9))  # 1 / 0.1 rounds up to 10.


@pytest.mark.parametrize(
    ("name", "outside", "edge"),
    [
        ("asin", 2, 1),
        ("acos", -2, -1),
        ("atanh", 2, -1),
        ("acosh", -2, 1),
        ("log2", -1, -0.0),
        ("log10", -1, 0),
    ],
)
def test_a_slope_is_nan_outside_the_domain_and_infinite_at_its_edge(mode, name, outside, edge):
    assert_equal(
        slopes(getattr(un, name), [outside, edge]), ([nan, -inf if name == "acos" else inf],)
    )


@pytest.mark.parametrize(
    ("name", "exact", "points"),
    [
        ("sinc", mpmath.sincpi, [0, 1e-30, -1e-8, 1e-3, 0.1, 0.318, 0.319, 2.2]),
        ("asin", mpmath.asin, [1e-20, 1 - 1e-12]),
        ("atanh", mpmath.atanh, [1e-20, -1 + 1e-12]),
        ("acosh", mpmath.acosh, [1 + 1e-12, 1e12]),
        ("asinh", mpmath.asinh, [1e-20, -1e12]),
    ],
)
def test_two_derivatives_keep_their_digits(mode, name, exact, points):
    first = slope(getattr(un, name))
    for order, derivative in [(1, first), (2, slope(first))]:
        with mpmath.workprec(300):
            expected = [float(mpmath.diff(exact, x, order)) for x in points]
        assert_close(run(derivative, f64(points)), expected, rtol=1e-14, atol=1e-80)


def test_slopes_do_not_overflow_before_their_values(mode):
    for f, expected in [(un.asinh, 1e-308), (un.acosh, 1e-308), (un.log10, 1e-308 / math.log(10))]:
        assert_close(slopes(f, 1e308), (expected,), rtol=1e-14)


def test_a_narrow_exponent_does_not_round_the_gradient(mode):
    y = np.float32(0.1)
    assert_close(run(un.grad(lambda x: x**y), f64(3)), float(y) * 3 ** (float(y) - 1), rtol=1e-14)


def test_complex_special_values(mode):
    def check(f, cases):
        given, expected = (
            [complex(*parts) for parts in column] for column in zip(*cases, strict=True)
        )
        assert_identical(run(f, np.array(given)), expected)

    check(
        un.expm1,
        [((-0.0, 0), (0, 0)), ((inf, 0), (inf, 0)), ((nan, 0), (nan, 0)), ((1, inf), (nan, nan))],
    )
    check(
        un.expm1,
        [
            ((-inf, inf), (-1, 0)),
            ((-inf, nan), (-1, 0)),
            ((inf, nan), (inf, nan)),
            ((800, 0), (inf, 0)),
        ],
    )
    check(un.log1p, [((-1, 0), (-inf, 0)), ((nan, inf), (inf, nan)), ((-inf, 1), (inf, math.pi))])
    check(
        un.sign,
        [((0, 0), (0, 0)), ((inf, nan), (nan, nan)), ((0, nan), (nan, nan)), ((-inf, 1), (-1, 0))],
    )
    check(un.tanh, [((inf, 2), (1, 0)), ((-inf, -2), (-1, -0.0))])
    z = np.array([complex(nan, inf), complex(-inf, nan), complex(nan, 1), 1j])
    assert_as_numpy(["isinf", "isnan", "isfinite", "abs", "positive"], z)


@pytest.mark.parametrize("name", ["log1p", "expm1"])
def test_complex_values_near_zero_keep_their_digits(mode, name):
    for z in (1e-20 + 1e-20j, np.complex64(1e-20 + 1e-20j)):
        assert_close(un.real(run(getattr(un, name), z)), 1e-20)


def test_complex_gradients_at_zero_and_far_out(mode):
    z = np.array([0, 3e-200 + 4e-200j])
    assert_close(run(slope(un.abs), z), [0, 0.6 + 0.8j])
    assert_close(run(slope(lambda z: un.real(un.sign(z))), z)[0], 0)
    for f, direction in [(un.tanh, 1), (un.tan, 1j)]:
        found = run(
            slope(lambda z, f=f: un.real(f(z))), np.array([30, -30, 900]) * (direction + 0j)
        )
        assert_close(found, [4 * math.exp(-60), 4 * math.exp(-60), 0])


@pytest.mark.parametrize("name", ["asin", "acos", "acosh", "atanh", "asinh", "atan"])
def test_on_a_branch_cut_the_sign_of_zero_picks_the_slope(name):
    def points(tiny):
        parts = [(x, side * tiny) for x in (-2, -0.5, 2) for side in (1, -1)]
        return np.array([complex(*p[:: -1 if name in ("asinh", "atan") else 1]) for p in parts])

    f = getattr(un, name)
    for part in (un.real, un.imag):
        gradient = slope(lambda z, part=part: part(f(z)))
        assert_close(gradient(points(0.0)), gradient(points(1e-12)).numpy())
