"""Complex numbers and Fourier transforms in compiled code, against NumPy and SciPy."""

import re
import sys

import numpy as np
import pytest
import scipy.linalg
from helpers import HAS_JAX, assert_close, run_python

import unified as un
from unified.native.plan import plan
from unified.native.target import fourier_loops

COMPLEX = pytest.mark.parametrize("dtype", [np.complex128, np.complex64])
FUNCTIONS = [
    *("exp", "exp2", "log", "log2", "log10", "sqrt", "square", "rint"),
    *("sinh", "cosh", "sin", "cos", "tan", "asin", "acos", "atan", "asinh", "acosh", "atanh"),
]
OPERATORS = ["add", "subtract", "multiply", "divide", "maximum", "minimum"]
COMPARISONS = ["equal", "not_equal", "less", "less_equal", "greater"]
la = un.linalg


def compiled(f, *args, host_ops=(), implementation="native"):
    """`f(*args)`, from code that leaves only these ops to NumPy."""
    traced = un.function(f, implementation=implementation).trace(*args)
    assert traced.host_ops == set(host_ops)
    return traced(*args)


def normal(*shape, dtype=np.complex128):
    real, imag = np.random.default_rng(sum(shape)).normal(size=(2, *shape))
    return np.asarray(real + 1j * imag, dtype)


def grid(sizes, dtype):
    """Every complex number whose parts are NaN, or one of these sizes with either sign."""
    sizes = np.array(sizes, float)
    parts = np.array([*sizes, *-sizes, np.nan])
    z = np.empty((len(parts), len(parts)), dtype)
    z.real, z.imag = parts[:, None], parts
    return z.ravel()


def edges(dtype):
    info = np.finfo(dtype)
    overflow = np.log(info.max)
    small = [0, info.tiny / 8, info.tiny * 2, 1e-20, info.eps / 4, 1e-4, 0.3, 1 - info.eps, 1]
    large = [15, 25, overflow / 2 + 1, overflow + 0.3, overflow + 9, 3 * overflow, 1e7, 1e18]
    return grid([*small, 1 + info.eps, np.pi / 2, 2, *large, info.max / 8, info.max, np.inf], dtype)


def assert_alike(found, expected, name, roundings=8):
    """Infinities, NaN and zeros are the same, and the rest is close beside the number's size."""
    found, expected = np.asarray(found), np.asarray(expected)
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape), name
    info, parts = np.finfo(found.dtype), np.stack([expected.real, expected.imag])
    size = np.abs(parts).max(0, initial=0, where=np.isfinite(parts))
    with np.errstate(all="ignore"):
        for one, other in zip((found.real, found.imag), parts, strict=True):
            is_close = np.abs(one - other) <= roundings * info.eps * size + info.tiny
            agrees = (one == other) | (np.isnan(one) & np.isnan(other)) | is_close
            agrees &= (other != 0) | (np.signbit(one) == np.signbit(other)) | np.isnan(expected)
            assert agrees.all(), (name, found[~agrees], expected[~agrees])


def assert_gradient_as_eagerly(loss, *args):
    both = un.value_and_grad(loss, tuple(range(len(args))))
    assert_close(compiled(both, *args), un.tree.map(np.asarray, both(*args)), 1e-10, 1e-12)


# Elementwise


@COMPLEX
@pytest.mark.skipif(sys.platform != "linux", reason="where C leaves a sign open, ours is glibc's")
def test_functions_at_their_edges(dtype):
    z, mended = edges(dtype), ["expm1", "log1p", "tanh"]
    found = compiled(lambda z: {name: getattr(un, name)(z) for name in FUNCTIONS + mended}, z)
    # Whether the terms of a square overflow to NaN depends on NumPy's choice of instructions.
    is_safe = {"square": ~(np.abs(z) > np.sqrt(np.finfo(dtype).max)) | np.isinf(z)}
    with np.errstate(all="ignore"):
        for name in FUNCTIONS:
            kept = is_safe.get(name, ...)
            assert_alike(found[name].numpy()[kept], getattr(np, name)(z)[kept], name)
    for (
        name
    ) in mended:  # The kernels of these differ from NumPy's, as docs/reference/numpy.md says.
        assert_alike(found[name], getattr(un, name)(z), name)


def test_log1p_does_not_overflow():
    z = np.array([1.5e308 + 1.5e308j, -1, np.inf])
    assert_close(un.log1p(z), np.array([np.log(z[0]), -np.inf, np.inf]), rtol=1e-15)


@COMPLEX
def test_operators_on_special_values(dtype):
    y = grid([0, 0.5, 1, 2, 3, np.inf], dtype)
    x, names = y[:, None], [*OPERATORS, *COMPARISONS, "pow"]
    found = compiled(lambda x, y: {name: getattr(un, name)(x, y) for name in names}, x, y)
    with np.errstate(all="ignore"):
        for name in OPERATORS:
            assert_alike(found[name], getattr(np, name)(x, y), name, roundings=2)
        for name in COMPARISONS:
            np.testing.assert_array_equal(found[name], getattr(np, name)(x, y), name)
        # The rounding of a logarithm is multiplied by the exponent.
        assert_alike(found["pow"], x**y, "pow", roundings=32)


def test_constants_and_real_operands_keep_numpys_special_values():
    def f(xp, z, x):
        powers = [xp.pow(z, exponent) for exponent in (0, 1, 3, 5, -1, -2, 0.5, 1j)]
        return [*powers, z * x, x * z, z / x, x / z, z + x, x - z, z * 2, z / 2j, xp.exp(1j * x)]

    z = grid([0, 0.5, 3, np.inf], np.complex128)
    x = np.resize([0, -0.0, 2.5, np.inf, -np.inf, np.nan, -1], z.shape)
    with np.errstate(all="ignore"):
        pairs = zip(compiled(lambda *args: f(un, *args), z, x), f(np, z, x), strict=True)
    for i, (found, expected) in enumerate(pairs):
        assert_alike(found, expected, i)


def test_a_quotient_does_not_overflow_before_its_result():
    x, y = np.array([3e300 + 4e300j, 3e-300j]), np.array([1e300 + 2e300j, 1e-300 - 1e-300j])
    assert_close(compiled(un.divide, x, y), np.array([2.2 - 0.4j, -1.5 + 1.5j]), rtol=1e-15)


def test_dtypes_and_python_scalars_promote_as_in_numpy():
    def f(z, number, counts, flags):
        wide = z.astype(np.complex128)
        return z * number, number, z + counts, flags * z, wide.astype(np.complex64), z.astype(bool)

    args = np.array([0, 1j, 2], np.complex64), 1.5 - 2j, np.arange(3), np.arange(3) > 0
    for found, expected in zip(compiled(f, *args), f(*args), strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)


def test_check_numerics_looks_at_both_parts():
    check = un.function(lambda z: un.check_numerics(z * 2, "doubled"), implementation="native")
    assert_close(check(np.array([1j, 2])), np.array([2j, 4]))
    assert check.trace(np.array([1j, 2])).host_ops == set()
    with pytest.raises(un.errors.UnifiedError, match="doubled"):
        check(np.array([1, complex(0, np.inf)]))


# Arrays


def folds(xp, z):
    reductions = [
        getattr(xp, name)(z, axis=axis, keepdims=axis == 1)
        for name in ("sum", "prod", "max", "min")
        for axis in (None, 1, (0, 2))
    ]
    totals = [f(z, axis=axis) for f in (xp.cumsum, xp.cumprod) for axis in (0, -1)]
    return [*reductions, *totals, xp.argmax(z, axis=1), xp.prod(z[:0], axis=0), xp.cumprod(z[:0])]


def test_reductions_and_running_totals():
    z = normal(3, 1, 5) * normal(4, 1)
    z[1, 2, 3], z[0, 1, 1] = complex(1, np.nan), complex(z[0, 0, 1].real, 9)
    f = un.function(lambda z: folds(un, z), implementation="native").trace(z)
    assert f.host_ops == set()
    for given in (z, np.nan_to_num(z)):
        assert_close(f(given), folds(np, given), rtol=1e-13)


def test_gradients_of_products_along_an_axis():
    z = normal(3, 4)
    z[1, 2] = 0
    assert_gradient_as_eagerly(lambda z: abs(un.prod(z[0]) + un.cumprod(z, axis=1).sum()), z)


def test_indexing_and_joining():
    def f(xp, z, places):
        y = z.copy()
        y[places, 0] = 1j
        y[1:, ::2] *= z[:-1, ::2]
        y.imag[0] = 5
        return y, z[places], xp.concat([z.T, z.real.T], axis=1), xp.pad(z, 1), xp.flip(z)

    z, places = normal(4, 5), np.array([3, -4])
    assert_close(compiled(lambda *args: f(un, *args), z, places), f(np, z, places), rtol=1e-15)
    added = compiled(lambda z, at: un.scatter_add(z, at, z[:2]), z, np.array([1, 1]))
    assert_close(added[1], z[1] + z[0] + z[1], rtol=1e-15)


@COMPLEX
def test_matrix_products(dtype):
    def f(xp, a, b):
        both = xp.einsum("bij,jk,bik->b", a, b, xp.conj(a @ b))
        return a @ b, a.real @ b, a[0] @ b.imag, a[1, 0] @ b, a[0, :2, :2] @ b[:2, :2], both

    a, b = normal(2, 19, 23, dtype=dtype), normal(23, 17, dtype=dtype)
    tolerance = 200 * np.finfo(dtype).eps
    assert_close(compiled(lambda *xs: f(un, *xs), a, b), f(np, a, b), tolerance, tolerance)


def test_a_product_with_a_vector_follows_the_rows_of_the_matrix():
    a, x = normal(60, 40), normal(40)
    graph = un.function(un.matmul, implementation="graph").trace(a, x).graph
    assert re.search(r"in range\(40\), \d+ lanes", str(plan(graph)))
    assert_close(compiled(un.matmul, a, x), a @ x, rtol=1e-12)


def test_convolutions():
    z, taps = normal(40), normal(7)
    found = compiled(lambda z, taps: (un.convolve(z, taps), un.correlate(z.real, taps)), z, taps)
    assert_close(found, (np.convolve(z, taps), np.correlate(z.real, taps)), rtol=1e-12)


def test_ops_that_stay_with_numpy_get_whole_values():
    def f(z):
        return un.scan(lambda z, _: (un.sort(z * 1j), None), z, length=2)[0] + 1

    z = normal(5)
    assert_close(compiled(f, z, host_ops={"Sort"}), np.sort(-z) + 1, rtol=1e-15)


# Loops and branches


def test_a_scan_and_its_gradient():
    def loss(z, pulses):
        def step(state, pulse):
            turned = un.cond(pulse.real > 0, lambda: state * pulse, lambda: un.exp(state / 9))
            return turned + z, turned[0]

        last, firsts = un.scan(step, z, pulses)
        return un.sum(abs(last) ** 2) + un.sum(firsts).imag

    assert_gradient_as_eagerly(loss, normal(3), normal(7) / 2)


def escape(c):
    def step(state):
        return state[0] * state[0] + c, state[1] + 1

    z, _ = un.while_loop(lambda s: (abs(s[0]) < 4) & (s[1] < 20), step, (0 * c, un.asarray(0)))
    return z.real


def test_a_while_loop_keeps_a_history_of_complex_values():
    c, z, slope, curve = 0.4 + 0.3j, 0, 0, 0
    while abs(z) < 4:
        z, slope, curve = z * z + c, 2 * z * slope + 1, 2 * (slope * slope + z * curve)
    found = compiled(un.value_and_grad(escape), np.array(c))
    assert_close(found, (z.real, np.conj(slope)), rtol=1e-10)
    second = compiled(un.grad(lambda c: un.grad(escape)(c).real), np.array(c))
    assert_close(second, np.conj(curve), rtol=1e-10)


def substitution(a, b):
    x = np.zeros(len(b), complex)
    for i in range(len(b)):
        x[i] = (b[i] - a[i, :i] @ x[:i]) / a[i, i]
        x[:i] *= 1 + x[i] / 100
    return np.sum(np.abs(x) ** 2)


def segments(a, b):
    """Its history holds slices without their padding."""
    x, start = a.ravel() / 30, 0
    for i in range(len(b)):
        stop = start + int(len(b) * (0.5 + 0.4 * np.tanh(b[i].real)))
        x[start:stop] *= np.cos(x[start:stop] + b[i] / 9)
        start = stop - 2
    return np.sum(x**2).real


@pytest.mark.parametrize("program", [substitution, segments])
def test_a_converted_loop_with_slices_of_traced_length(program):
    a, b = normal(70, 70) + 30 * np.eye(70), normal(70)
    value, (by_a, by_b) = compiled(un.value_and_grad(un.convert(program), (0, 1)), a, b)
    da, db = 1e-6 * normal(1, 70, 70)[0], 1e-6 * normal(1, 70)[0]
    change = (program(a + da, b + db) - program(a - da, b - db)) / 2
    assert_close(value, program(a, b), rtol=1e-12)
    assert_close((un.vdot(by_a, da) + un.vdot(by_b, db)).real, change, rtol=1e-6)


def test_a_step_that_updates_a_slice_passes_over_no_whole_array():
    a, b = normal(70, 70), normal(70)
    listing = str(plan(un.function(un.convert(segments)).trace(a, b).graph))
    in_the_body = [line for line in listing.splitlines() if line.startswith("    ")]
    assert [line for line in in_the_body if "copy(" in line or "range(4900)" in line] == []


# Linear algebra


@COMPLEX
def test_solves_and_determinants(dtype):
    a, b = normal(2, 5, 5, dtype=dtype), normal(2, 5, 3, dtype=dtype)
    square = a @ a.conj().mT + np.eye(5, dtype=dtype)

    def f(a, b, square):
        lower = la.solve_triangular(square[0], b[0], lower=True, trans="C")
        return la.solve(a, b), la.inv(a), la.det(a), *la.slogdet(a), la.cholesky(square), lower

    expected = [np.linalg.solve(a, b), np.linalg.inv(a), np.linalg.det(a), *np.linalg.slogdet(a)]
    expected.append(np.linalg.cholesky(square))
    expected.append(scipy.linalg.solve_triangular(square[0], b[0], lower=True, trans="C"))
    tolerance = 500 * np.finfo(dtype).eps
    assert_close(compiled(f, a, b, square), expected, tolerance, tolerance)


def test_the_gradient_of_a_determinant_is_right_at_any_rank():
    a = normal(2, 3, 3)
    a[1, :, 0] = 0
    cofactors = np.cross(np.roll(a, -1, axis=1), np.roll(a, -2, axis=1))
    found = compiled(un.grad(lambda a: la.det(a).real.sum()), a)
    assert_close(found, cofactors.conj(), rtol=1e-13, atol=1e-14)


def test_a_singular_matrix_raises_or_gives_nan():
    a = np.array([[[1j, 0], [0, 2]], [[1j, 2], [0, 0]]])
    for solve in (la.solve, la.solve_triangular):
        f = un.function(lambda a, solve=solve: solve(a, un.ones(2)), implementation="native")
        with pytest.raises(un.errors.LinAlgError, match="singular"):
            f(a)
        with un.errstate(failure="nan"):
            assert_close(f(a), np.array([[-1j, 0.5], [np.nan, np.nan]]))


def test_the_matrix_exponential():
    a = 3 * normal(2, 2, 2)
    assert_close(compiled(la.expm, a), scipy.linalg.expm(a), rtol=1e-12)
    assert_gradient_as_eagerly(lambda a: abs(la.expm(a)[0, 1]), a[0])


# Fourier transforms


@COMPLEX
@pytest.mark.parametrize("shape", [(1,), (256,), (3, 97, 2), (2, 30, 11), (101, 512)])
def test_transforms_along_each_axis(shape, dtype):
    def f(fft, z):
        return [along(fft, z, axis) for axis in range(z.ndim)]

    def along(fft, z, axis):
        real = fft.rfft(z.real, axis=axis), fft.irfft(z, z.shape[axis], axis)
        return (
            *real,
            fft.fft(z, axis=axis),
            fft.ifft(z, axis=axis),
            fft.ifft(z, None, axis, "ortho"),
        )

    z = normal(*shape, dtype=dtype)
    expected = f(np.fft, z.astype(complex))
    assert_close(compiled(lambda z: f(un.fft, z), z), expected, 0, 400 * np.finfo(dtype).eps)


def test_transforms_of_special_values_are_numpys():
    z = normal(5, 64)
    z[0, 3], z[1, 0], z[2, 32], z[3, 9] = np.inf, np.nan, complex(0, -np.inf), 1e308
    for given in (z, z[2]):
        with np.errstate(all="ignore"):
            assert_alike(compiled(un.fft.fft, given), np.fft.fft(given), "fft", roundings=200)


@pytest.mark.parametrize("module", ["numpy.fft.gone", "numpy.fft", "numpy._core.umath"])
def test_without_numpys_private_loops_a_transform_calls_its_kernel(module, monkeypatch):
    monkeypatch.setattr(fourier_loops, "MODULE", module)
    z = normal(6)
    found = compiled(lambda z: un.fft.fft(z * 1j) + 1, z, host_ops={"Fft"})
    assert_close(found, np.fft.fft(z * 1j) + 1, rtol=1e-14)


@pytest.mark.skipif(sys.platform != "linux", reason="limits the memory of a process")
def test_a_transform_that_finds_no_memory_raises():
    source = """
import resource, numpy as np, unified as un
z = un.asarray(np.ones((2, 1_000_003), complex))  # A prime length takes several times its memory.
f = un.function(un.fft.fft, implementation="native").trace(z)
assert not f.host_ops
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 60 * 2**20, resource.RLIM_INFINITY))
try:
    f(z)
except MemoryError as error:
    print(repr(error))
"""
    assert run_python(source) == "MemoryError()"


# The pass


def test_a_real_graph_does_not_load_the_pass():
    source = """
import sys, numpy as np, unified as un
un.function(lambda x: un.scan(lambda c, _: (c @ c, None), x, length=3)[0])(np.ones((2, 2)))
print([name for name in sys.modules if "complex_pairs" in name or "complex_rules" in name])
"""
    assert run_python(source) == "[]"


@pytest.mark.skipif(not HAS_JAX, reason="needs JAX")
def test_mlir_computes_on_pairs_too():
    def f(xp, z):
        return xp.fft.fft(xp.exp(z) / z) @ xp.cumprod(xp.sqrt(z)), xp.fft.irfft(z**3)

    z, c = normal(6), np.array(0.4 + 0.3j)
    assert_close(compiled(lambda z: f(un, z), z, implementation="mlir"), f(np, z), rtol=1e-12)
    slope = compiled(un.grad(escape), c, implementation="mlir")
    assert_close(slope, un.grad(escape)(c).numpy(), rtol=1e-10)
