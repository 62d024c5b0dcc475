"""The edges of making, arranging, sorting and accumulating tensors."""

import array

import numpy as np
import pytest
from helpers import assert_close, assert_equal, f32, f64, run

import unified as un

NAN, INF = np.nan, np.inf


def assert_same(actual, expected):
    assert actual.dtype == expected.dtype
    assert_equal(actual, expected)


@pytest.mark.parametrize(
    "make",
    [
        lambda xp: xp.arange(2**63, 2**63 + 3, dtype=xp.uint64),
        lambda xp: xp.arange(0.1, 1, 0.1, dtype=xp.float32),
        lambda xp: xp.arange(np.float32(3)),
        lambda xp: xp.linspace(-3, 3, 5, dtype=int),
        lambda xp: xp.linspace(np.int8(-100), np.int8(100), 3),
        lambda xp: xp.linspace(np.float32(0), 1, 7),
        lambda xp: xp.linspace(0, 1j, 3, dtype=xp.complex64),
        lambda xp: xp.linspace(0, 1, 0),
        lambda xp: xp.asarray(array.array("h", [1, 2])),
        lambda xp: xp.asarray(memoryview(b"ab")),
        lambda xp: xp.asarray(range(3)),
        lambda xp: xp.cumsum(True),
        lambda xp: xp.cumsum([100, 100], dtype=xp.int8),
        lambda xp: xp.cumsum([True, True], dtype=xp.bool),
        lambda xp: xp.cumprod(np.array([1j, 2, 1j], np.complex64)),
        lambda xp: xp.sort([2 + 1j, 2 - 1j, 1 + 5j]),
        lambda xp: xp.sort(np.array([2, NAN, -1], np.float16)),
        lambda xp: xp.pad([True], 1),
        lambda xp: xp.pad(np.ones((0, 2)), (1, 2)),
        lambda xp: xp.pad([1], 3, "reflect"),
        lambda xp: xp.take([1.0, 2], []),
        lambda xp: xp.repeat(np.ones(0), np.ones(0, int)),
        lambda xp: xp.roll(3.0, 1),
        lambda xp: xp.flip(3.0),
        lambda xp: xp.tile(3.0, ()),
        lambda xp: xp.tril(np.ones((2, 2), np.complex64), -5),
        lambda xp: xp.isin([NAN, 1, 20], [NAN, *range(12)]),
        lambda xp: xp.searchsorted([1, 2, 3], [1.5, NAN]),
        lambda xp: xp.take_along_axis(np.eye(2), np.array([3, 1]), None),
    ],
)
def test_values_and_dtypes_are_numpys(mode, make):
    assert_same(run(lambda: make(un)), make(np))


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        *[(name, [2]) for name in ("asarray", "arange", "eye", "zeros", "ones", "empty")],
        *[(name, [2]) for name in ("zeros_like", "ones_like", "empty_like")],
        *[(name, [2, 3]) for name in ("full", "full_like", "linspace")],
        ("astype", [2, float]),
    ],
)
def test_the_only_device_is_the_cpu(name, arguments):
    getattr(un, name)(*arguments, device="cpu")
    with pytest.raises(ValueError, match="no device 'gpu'"):
        getattr(un, name)(*arguments, device="gpu")


def test_a_buffer_is_shared_only_on_request():
    buffer = array.array("d", [1, 2])
    copied, shared = un.asarray(buffer), un.asarray(buffer, copy=False)
    buffer[0] = 5
    assert_equal([copied, shared], [[1, 2], [5, 2]])


@pytest.mark.parametrize(
    "call",
    [
        lambda: un.asarray([un.ones(())], copy=False),
        lambda: un.asarray(1.0, copy=False),
        lambda: un.asarray(np.ones(2), dtype=un.float32, copy=False),
        lambda: un.reshape(un.ones((2, 3)).T, 6, copy=False),
    ],
)
def test_a_copy_that_was_forbidden_is_refused(call):
    with pytest.raises(ValueError, match="needs a copy, but copy=False"):
        call()


def test_broadcast_shapes():
    assert un.broadcast_shapes() == ()
    assert un.broadcast_shapes((2, 1), 3, (0, 1, 1)) == (0, 2, 3)


def test_a_shift_can_be_traced(mode):
    x = np.arange(5.0)
    for shift in (np.array(-7), np.array(200, np.uint8)):
        assert_equal(run(un.roll, x, shift), np.roll(x, int(shift)))


@pytest.mark.parametrize("size", [2, 3, 64, 65, 5000])
def test_sorting_is_stable_with_nan_last(mode, size):
    values = [NAN, -NAN, INF, -INF, 0.0, -0.0, 1, -1, 5e-324, -2.5]
    x = np.random.default_rng(size).choice(values, (2, size))
    up, down = run(lambda x: (un.argsort(x), un.argsort(x, descending=True)), x)
    assert_equal([up, down], [np.argsort(x, stable=True), np.argsort(-x, stable=True)])
    row = np.sort(x[0])
    for side in ("left", "right"):
        assert_equal(run(un.searchsorted, row, f64(values), side), row.searchsorted(values, side))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("size", [5, 3000])
def test_sorted_zeros_and_nans_keep_their_order(mode, size, dtype):
    x = np.random.default_rng(size).choice([NAN, -NAN, 0.0, -0.0, 1, -1], (3, size)).astype(dtype)
    x[1] = np.arange(size)[::-1]
    up, down = run(lambda x: (un.sort(x), un.sort(x, descending=True)), x)
    for found, keys in ((up, x), (down, -x)):
        expected = np.take_along_axis(x, np.argsort(keys, stable=True), -1)
        assert_equal(found, expected)
        assert_equal(np.signbit(found[found == 0]), np.signbit(expected[expected == 0]))


def awkward_rows(size):
    """Keys that differ only in their last bits, with ties, in and against order, and with NaN."""
    rng = np.random.default_rng(size)
    close = 1 + rng.integers(-50, 50, size) * 2.0**-52
    spread, rising = rng.normal(size=size), np.arange(size)
    return np.stack([close, -close, spread, rising, -rising, np.where(spread > 2, spread, NAN)])


@pytest.mark.parametrize(("size", "k"), [(1, 1), (9, 0), (30, 6), (31, 6), (700, 5), (700, 700)])
def test_top_k_takes_nan_first_and_the_earliest_of_ties(mode, size, k):
    for x in (awkward_rows(size), awkward_rows(size)[:-1], np.arange(3 * size).reshape(3, -1) % 7):
        values, indices = run(lambda x: un.top_k(x, k=k), x)
        assert_equal(indices, np.lexsort((-x, ~np.isnan(x)))[:, :k])
        assert_equal(values, np.take_along_axis(x, indices, -1))


def test_what_top_k_and_sort_leave_out_adds_no_nan(mode):
    x = np.array([4.0, 0.0, 9.0])
    for largest in (lambda y: un.top_k(y, 2).values, lambda y: un.sort(y)[1:]):
        assert_equal(run(un.grad(lambda x, f=largest: f(un.sqrt(x)).sum()), x), [1 / 4, 0, 1 / 6])


@pytest.mark.parametrize("dtype", ["int64", "uint64", "int8"])
def test_the_extreme_integers_sort(mode, dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    x = np.array([high, 1, low, high - 1, low], dtype)
    assert run(un.argsort, x).tolist() == [2, 4, 1, 3, 0]
    assert run(lambda x: un.argsort(x, descending=True), x).tolist() == [0, 3, 1, 2, 4]


def test_a_symmetric_function_of_sorted_ties_has_its_true_hessian(mode):
    assert_equal(run(un.hessian(lambda x: un.sum(un.sort(x) ** 2)), np.ones(2)), 2 * np.eye(2))


@pytest.mark.parametrize(
    "function",
    [un.sort, un.cumsum, lambda x: un.searchsorted(x, x), un.grad(lambda x: un.cumprod(x).sum())],
)
def test_native_code_does_not_grow_with_the_size(function):
    compiled = un.function(function, implementation="native")
    small, large = (compiled.trace(un.TensorSpec((n,))).source() for n in (10**5, 10**7))
    assert large.count("\n") < 1.5 * small.count("\n")


def test_sorting_and_accumulating_inside_a_loop(mode):
    def step(carry, row):
        return un.cumsum(un.sort(row - carry)), un.searchsorted(un.sort(carry), row)

    rows, carry, places = np.random.default_rng(0).normal(size=(4, 5)), np.zeros(5), []
    found = run(lambda: un.scan(step, carry, rows))
    for row in rows:
        places.append(np.sort(carry).searchsorted(row))
        carry = np.sort(row - carry).cumsum()
    assert_equal(found, (carry, np.array(places)))


@pytest.mark.parametrize(
    "function", [un.cumsum, un.cumprod, un.prod, un.sort, un.mean, un.diag, un.max]
)
def test_complex_derivatives(function):
    un.assert_gradients(
        lambda z: un.sum(un.real(function(z) ** 2)), np.array([2 + 1j, -1j, 0.5]), order=2
    )


def test_a_running_sum_adds_in_order(mode):
    x = f32(np.random.default_rng(0).normal(size=(300, 21)) * 1e4)
    for axis in (None, 0, 1):
        assert_same(run(un.cumsum, x, axis), np.cumsum(x, axis))


def test_a_running_product_is_differentiated_at_zeros(mode):
    def total(x):
        return un.sum(un.cumprod(x))

    # a + ab + abc
    assert_equal(run(un.grad(total), f64([2, 0, 5])), [1, 12, 0])
    assert_equal(run(un.grad(total), f64([0, 3, 0])), [4, 0, 0])
    assert_equal(run(un.hessian(total), f64([2, 0, 0])), f64([[0, 1, 0], [1, 0, 2], [0, 2, 0]]))


@pytest.mark.parametrize("way", ["forward", "reverse"])
@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda y: un.cumsum(y)[1], [0.5, 0.25, 0]),
        (lambda y: un.cumprod(y)[1], [1, 0.25, 0]),
        (lambda y: un.cumprod(1 / y)[1], [-0.25, -0.0625, 0]),
        (lambda y: un.sort(y)[-1], [0, 0.25, 0]),
        (un.median, [0.5, 0, 0]),
        (lambda y: un.tril(un.stack([y, y])).sum(), [1, 0.25, 0]),
        (lambda y: un.pad(y, 1, "edge")[:2].sum(), [1, 0, 0]),
    ],
)
def test_what_is_not_selected_adds_exactly_zero(mode, way, function, expected):
    slopes = un.jacobian(lambda x: function(un.sqrt(x)), mode=way)
    assert_close(run(slopes, f64([1, 4, 0])), f64(expected))
