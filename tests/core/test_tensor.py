"""Tensors: what they take in, how they promote, and that they are values."""

import copy
import pickle

import numpy as np
import pytest
from helpers import assert_close, assert_equal, f32, f64, run, this_line

import unified as un

BASE = np.arange(12.0).reshape(3, 4)


@pytest.mark.parametrize(
    "value",
    [
        BASE[::-1, ::2],
        BASE.T,
        BASE.astype(">f8"),
        np.broadcast_to(2.0, (2, 3)),
        np.float32(2),
        np.frombuffer(bytes(17), offset=1),
    ],
)
def test_any_array_is_accepted(mode, value):
    assert_equal(run(lambda x: x * 2 + value, value), np.asarray(value) * 3)


def test_nested_lists_may_hold_tensors(mode):
    gradient = run(un.grad(lambda x: un.sum(un.asarray([[x, 1.0], [x * x, 2]]))), 3.0)
    assert_equal(gradient, 7)


@pytest.mark.parametrize(
    ("value", "name"),
    [
        (np.ma.array([1.0]), "masked array"),
        ([np.ma.array([1.0])], "masked array"),
        ("1", "strings"),
        (np.array([1, None]), "Python objects"),
        (None, "NoneType"),
        ({"a": 1}, "dict"),
    ],
)
def test_other_values_are_refused_by_name(value, name):
    for take in (un.asarray, un.sin, lambda x: un.asarray(x, dtype=un.float32)):
        with pytest.raises(un.errors.DTypeError, match=name):
            take(value)


def test_ragged_and_self_containing_lists_are_refused():
    loop = []
    loop.append(loop)
    for value in ([[1], [1, 2]], loop):
        with pytest.raises(un.errors.UnifiedError):
            un.asarray(value)


def test_python_scalars_are_weak(mode):
    def f(x, rate):
        return x * (1 - rate), x * -(rate**2), x * un.sqrt(rate), x * un.asarray(rate), x + 10**20

    assert [y.dtype for y in run(f, f32([1]), 0.25)] == [
        "float32",
        "float32",
        "float64",
        "float64",
        "float32",
    ]


def test_a_float_argument_is_immutable_as_in_python(mode):
    def f(rate):
        other = rate
        other *= 2
        return rate, other

    assert_equal(run(f, 1.5), (1.5, 3))


def test_numpy_operands_give_tensors(mode):
    found = run(lambda x: (BASE * x, np.float64(2) - x, BASE @ x, np.sin(x), x < BASE), BASE[0])
    assert_close(
        found, (BASE * BASE[0], 2 - BASE[0], BASE @ BASE[0], np.sin(BASE[0]), BASE[0] < BASE)
    )


def test_arithmetic_is_not_rearranged(mode):
    a = np.random.default_rng(0).random(100)
    found = run(
        lambda a, b: (un.sqrt(a * a - b * b), (a + 1e17) - 1e17, un.log(un.exp(a + 800))),
        a,
        a.copy(),
    )
    assert_equal(found, (np.zeros(100), np.zeros(100), np.full(100, np.inf)))


def test_floating_faults_are_silent(mode):
    assert_equal(run(lambda x: (1 / x, un.log(x - 1), x // 0), f64(0)), (np.inf, np.nan, np.nan))


@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.uint32])
def test_integer_division_matches_numpy_at_the_edges(mode, dtype):
    edges = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max, 0, 1, 7, -1, -7]).astype(dtype)
    with np.errstate(all="ignore"):
        expected = np.divmod(edges[:, None], edges)
    assert_equal(run(lambda x: (x[:, None] // x, x[:, None] % x), edges), expected)


def test_changing_an_array_later_changes_nothing(mode):
    array = np.ones(3)
    tensor, shared, returned = (
        un.asarray(array),
        un.asarray(array, copy=False),
        run(lambda x: x[:], array),
    )
    array[:] = 5
    assert_equal((tensor, returned, shared), ([1, 1, 1], [1, 1, 1], [5, 5, 5]))


def test_exported_arrays_are_read_only():
    tensor = un.asarray([1.0])
    assert not tensor.numpy().flags.writeable
    assert not np.asarray(tensor).flags.writeable
    assert np.array(tensor).flags.writeable
    assert un.asarray(tensor) is tensor


def test_in_place_operators_keep_shape_and_dtype():
    x = un.asarray(f32([1, 2]))
    x += f64([1, 1])
    assert x.dtype == un.float32
    with pytest.raises(ValueError, match="cannot change a tensor's shape"):
        x += np.ones((2, 2))
    counts = un.asarray([1])
    with pytest.raises(TypeError, match="cannot store float64"):
        counts /= 2
    assert_equal((x, counts), ([2, 3], [1]))


def test_copies_and_pickles_are_independent():
    variable = un.Variable([1.0])
    copies = [copy.copy(variable), copy.deepcopy(variable), pickle.loads(pickle.dumps(variable))]
    variable.assign([2.0])
    assert all(isinstance(each, un.Variable) and each.item() == 1 for each in copies)


def test_variable_assignment_is_checked():
    variable = un.Variable(f32([1, 2]))
    assert variable.assign_add(1.0).assign_sub([0.5, 0.5]) is variable
    with pytest.raises(ValueError, match=r"shape \(3,\) to a variable of shape \(2,\)"):
        variable.assign(np.ones(3))
    with pytest.raises(TypeError, match="cannot assign float64"):
        un.Variable(1).assign(0.5)
    assert_equal(variable, [1.5, 2.5])
    assert variable.dtype == un.float32


def test_printing():
    x = un.asarray([1.5, 2])
    assert (repr(x), str(x), f"{x[0]:.2f}") == (
        "Tensor([1.5, 2. ], dtype=float64)",
        "[1.5 2. ]",
        "1.50",
    )


def test_errors_give_the_shapes_and_the_users_line(mode):
    add, line = lambda a, b: a + b, this_line()
    with pytest.raises(un.errors.ShapeError, match=rf"(?s)\(2,\) and \(3,\).*py:{line}: add, "):
        run(add, np.ones(2), np.ones(3))


@pytest.mark.parametrize(
    "make",
    [
        lambda xp: xp.zeros((2, 0)),
        lambda xp: xp.ones(3, dtype=xp.int8),
        lambda xp: xp.full((2,), 7),
        lambda xp: xp.full_like(f32([1]), 2),
        lambda xp: xp.arange(1, 7, 2),
        lambda xp: xp.linspace(0.1, 0.7, 7),
        lambda xp: xp.linspace(0, 1, 4, endpoint=False),
        lambda xp: xp.eye(2, 3, k=1),
        lambda xp: xp.mean(np.arange(6).reshape(2, 3), axis=0),
        lambda xp: xp.sum(np.ones(300, np.int8), dtype=xp.int8),
        lambda xp: xp.all(BASE, axis=1),
        lambda xp: xp.any(BASE > 20),
        lambda xp: xp.squeeze(xp.expand_dims(BASE, (0, -1)), 0),
        lambda xp: xp.moveaxis(np.ones((2, 3, 4)), 0, -1),
        lambda xp: xp.stack([BASE, -BASE], axis=1),
        lambda xp: xp.take_along_axis(BASE, np.array([[1], [0], [-1]]), 1),
        lambda xp: xp.isinf(f64([np.nan, np.inf, 1])),
        lambda xp: xp.logical_or(xp.logical_and(BASE, 1), xp.logical_not(BASE)),
        lambda xp: xp.matmul(BASE[0], BASE[1]),
    ],
)
def test_composite_functions_match_numpy(mode, make):
    found, expected = run(lambda: make(un)), make(np)
    assert found.dtype == expected.dtype
    assert_equal(found, expected)
