"""The native formulas for mathematical functions, against mpmath and the C library."""

import itertools

import mpmath
import numpy as np
import pytest
from helpers import assert_equal

import unified as un
from unified.native.runtime import jit
from unified.native.target.machine import Machine

NAMES = [
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt", "sin", "cos", "tan"),
    *("asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
]
EXACT = {
    "exp2": lambda x: mpmath.power(2, x),
    "log2": lambda x: mpmath.log(x, 2),
    "cbrt": lambda x: mpmath.sign(x) * mpmath.cbrt(abs(x)),
    "pow": mpmath.power,
}
each_float = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def native(f):
    return un.function(f, implementation="native")


def edges(dtype):
    info = np.finfo(dtype)
    sizes = [0, 0.5, 1, 2, 3, np.inf, info.max, info.smallest_normal, info.smallest_subnormal]
    sizes += [1 - info.epsneg, 1 + info.eps, 2.0 ** (info.nmant + 1) - 1]
    return np.array([np.nan, *sizes, *np.negative(sizes)], dtype)


def whole_range(dtype):
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    limit = np.log(float(info.max))
    sizes = [
        np.exp(rng.uniform(np.log(float(info.smallest_subnormal)), limit, 300)),
        rng.uniform(0, 2, 400),
        rng.uniform(0, 1.7 * limit, 200),
        limit + rng.uniform(-1, 1, 30),
        1 + rng.normal(size=60) * np.exp(rng.uniform(-30, -2, 60)),
        np.round(np.exp(rng.uniform(0, 32, 150))) * (np.pi / 2),
    ]
    return np.concatenate([*sizes, *map(np.negative, sizes)]).astype(dtype)


def assert_within_ulps(limit, name, *operands, function=None):
    found = native(function or getattr(un, name))(*operands).numpy()
    with np.errstate(all="ignore"):
        rough = getattr(np, name)(*operands)
    plain = np.isfinite([rough, *operands]).all(0) & np.all(operands, 0)
    # At an edge the result is exact, or a multiple of pi.
    np.testing.assert_allclose(found[~plain], rough[~plain], rtol=np.finfo(found.dtype).eps)
    assert np.array_equal(np.signbit(found[rough == 0]), np.signbit(rough[rough == 0]))
    ulps = np.spacing(np.abs(rough[plain]) * found.dtype.type(0.99999))
    exact = EXACT.get(name) or getattr(mpmath, name)
    rows = zip(ulps.tolist(), *(x[plain].tolist() for x in (found, *operands)), strict=True)
    with mpmath.workprec(120):
        assert [
            r for r in rows if not abs(exact(*map(mpmath.mpf, r[2:])) - r[1]) / r[0] <= limit
        ] == []


@pytest.mark.slow
@each_float
@pytest.mark.parametrize("name", NAMES)
def test_a_function_is_within_4_ulp(name, dtype):
    assert_within_ulps(4, name, np.concatenate([whole_range(dtype), edges(dtype)]))


@pytest.mark.slow
@each_float
@pytest.mark.parametrize("name", ["atan2", "hypot", "pow"])
def test_a_function_of_two_is_within_4_ulp(name, dtype):
    x = whole_range(dtype)
    pairs = [
        np.array(list(itertools.product(edges(dtype), repeat=2))).T,
        [x, np.random.default_rng(1).permutation(x)],
        [x, x * dtype(-0.7)],
    ]
    assert_within_ulps(4, name, *np.concatenate(pairs, axis=1))


@each_float
def test_powers_are_accurate_up_to_overflow(dtype):
    x = np.abs(whole_range(dtype))
    x = x[(x != 1) & (x != 0)]
    logs = np.random.default_rng(1).uniform(-1.2, 1, x.size) * np.log(float(np.finfo(dtype).max))
    assert_within_ulps(1.5, "pow", x, (logs / np.log(x)).astype(dtype))


@each_float
@pytest.mark.parametrize("exponent", [-32, -12, -7, -6, 5, 6, 31])
def test_a_constant_whole_power_is_within_2_ulp(exponent, dtype):
    x = np.concatenate([whole_range(dtype)[::4], edges(dtype)])
    assert_within_ulps(2, "pow", x, np.full_like(x, exponent), function=lambda x, _: x**exponent)


@each_float
def test_whole_results_are_exact(dtype):
    k, tens = np.arange(11, dtype=dtype), np.array([10**k for k in range(11)], dtype)
    twos = np.array([2**k for k in range(11)], dtype)

    def results(k, twos, tens):
        logs = [un.log2(twos), un.log10(tens), un.cbrt(k**3), un.hypot(3 * k, 4 * k) / 5]
        return *logs, un.exp2(k), 10**k, (-k) ** 5, un.cos(k[0])

    assert_equal(native(results)(k, twos, tens), (k, k, k, k, twos, tens, -k * k * k * k * k, 1))


@each_float
@pytest.mark.parametrize("function", [un.sin, un.cos, un.tan])
def test_a_huge_angle_does_not_change_its_neighbours(function, dtype):
    x = np.random.default_rng(0).normal(size=203).astype(dtype)
    mixed, compiled = x.copy(), native(function)
    mixed[::5] = 1e30
    expected = compiled(x).numpy().copy()
    expected[::5] = compiled(dtype(1e30)).item()
    assert_equal(compiled(mixed), expected)


def test_a_huge_angle_in_a_sum_and_outside_the_inner_loop():
    def f(x, y):
        return un.sum(un.sin(x) * un.cos(y), axis=1) + un.tan(y[0])

    x, y = np.array([[1e300], [2.0], [-1e20]]), np.geomspace(1e18, 1, 45)
    np.testing.assert_allclose(native(f)(x, y), f(un.asarray(x), un.asarray(y)), rtol=1e-13)


@each_float
def test_only_huge_angles_call_the_c_library_and_all_compiles_for_arm(dtype):
    def f(x):
        return [getattr(un, name)(x) for name in NAMES], x**x, un.hypot(x, 2), un.atan2(x, 2)

    source = native(f).trace(np.ones(64, dtype)).source()
    declared = [
        line for line in source.splitlines() if line.startswith(("declare float", "declare double"))
    ]
    called = {line.split("@")[1].split("(")[0].removesuffix("f") for line in declared}
    assert {name for name in called if not name.startswith("llvm.")} == {"sin", "cos", "tan"}
    assert jit.object_code(source, Machine("aarch64-unknown-linux-gnu", "generic", "+neon", 16, 32))
