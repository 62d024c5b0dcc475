"""The functions whose result's shape depends on values."""

import numpy as np
import pytest
from helpers import assert_equal, f64, run

import unified as un

SAMPLES = [
    f64([[2, 0, np.nan], [2, np.nan, -1]]),
    np.array([[3, 0], [3, 0], [1, 1]], np.int8),
    np.array([1j, 0, 1j]),
    np.array([True, False]),
    np.ones((0, 2)),
]
UNIQUES = ["unique_all", "unique_counts", "unique_inverse"]


@pytest.mark.parametrize("x", SAMPLES)
@pytest.mark.parametrize(
    "call",
    [
        *[lambda xp, x, name=name: getattr(xp, name)(x) for name in UNIQUES],
        lambda xp, x: xp.sort(xp.unique_values(x)),
        lambda xp, x: xp.unique(x),
        lambda xp, x: xp.unique(x, return_index=True, return_counts=True),
        lambda xp, x: xp.unique(x, return_inverse=True, axis=0),
        lambda xp, x: xp.nonzero(x),
        lambda xp, x: xp.flatnonzero(x),
        lambda xp, x: xp.bincount(xp.count_nonzero(x[..., None], axis=-1).reshape(-1), minlength=1),
    ],
)
def test_results_are_numpys(call, x):
    found, expected = call(un, un.asarray(x)), call(np, x)
    assert getattr(found, "_fields", None) == getattr(expected, "_fields", None)
    assert [y.dtype for y in un.tree.leaves(found)] == [y.dtype for y in un.tree.leaves(expected)]
    assert_equal(found, expected)


def test_gradients_pass():
    x = f64([3, 1, 3])
    assert_equal(un.grad(lambda x: un.sum(un.unique(x) ** 2))(x), [6, 2, 0])
    assert_equal(un.grad(lambda x: un.sum(un.repeat(x, un.astype(x, int))))(x), [3, 1, 3])
    assert_equal(un.grad(lambda x: un.sum(x[un.nonzero(x - 1)]))(x), [1, 0, 1])
    assert_equal(un.grad(lambda x: un.bincount(un.asarray([1, 0, 1]), x)[1])(x), [1, 0, 1])


@pytest.mark.parametrize(
    "function",
    [
        *[getattr(un, name) for name in UNIQUES],
        un.unique,
        un.unique_values,
        un.nonzero,
        un.flatnonzero,
        un.bincount,
        lambda x: un.repeat(x, x),
        lambda x: un.split(x, x),
    ],
)
def test_tracing_and_mapping_are_refused(implementation, function):
    for call in (
        lambda: run(function, np.arange(2)),
        lambda: un.vmap(function)(np.eye(2, dtype=int)),
    ):
        with pytest.raises(un.errors.TracingError, match="depends on values, so it cannot be"):
            call()


def test_a_scalar_has_no_positions():
    with pytest.raises(ValueError, match="atleast_1d"):
        un.nonzero(1.0)
