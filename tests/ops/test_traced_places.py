"""A read or a write at traced places is one op on the whole array, along any axis."""

import numpy as np
import pytest
from helpers import assert_close, assert_equal, run

import unified as un
from records.kinds import added_at, assigned

X = np.arange(120.0).reshape(4, 5, 6)
PAIR = np.arange(2)
PLACES = {
    "element": lambda i, j: np.s_[i, j, i],
    "column": lambda i, j: np.s_[:, j],
    "part of a row": lambda i, j: np.s_[i, 1:-1],
    "part of a column": lambda i, j: np.s_[1:-1, j, ::-2],
    "apart": lambda i, j: np.s_[i, :, j],
    "window": lambda i, j: np.s_[i + PAIR],
    "inner window": lambda i, j: np.s_[1:, j + PAIR],
    "block": lambda i, j: np.s_[:, i + PAIR[:, None], j - PAIR],
    "windows apart": lambda i, j: np.s_[None, i + PAIR, 1:4, j + PAIR],
    "repeats": lambda i, j: np.s_[:2, None, :, j + 0 * PAIR],
}
# The windows of the last two wrap around the ends of their axes.
ROWS, COLUMNS = np.array([1, 2, -1, 0]), np.array([3, -4, -1, 0])
each_place = pytest.mark.parametrize("place", PLACES.values(), ids=PLACES)


def values_for(place):
    shape = X[place(0, 1)].shape
    return -np.arange(1.0, np.prod(shape) + 1).reshape(shape)


def access(x, values, index):
    add = un.scatter_add if isinstance(x, un.Tensor) else added_at
    return x[index], assigned(x, index, values), add(x, index, values)


@each_place
def test_values(mode, place):
    values = values_for(place)
    traced = un.function(lambda x, values, i, j: access(x, values, place(i, j)))
    for i, j in zip(ROWS, COLUMNS, strict=True):
        found = traced(un.array(X), values, un.array(i), un.array(j))
        assert_equal(found, access(X, values, place(i, j)))


@each_place
@pytest.mark.parametrize("in_axes", [(0, 0, 0), (0, None, None), (None, 0, None)], ids=str)
def test_mapped(mode, place, in_axes):
    def f(x, i, j):
        return access(x, values_for(place), place(i, j))

    batches = np.stack([X * n for n in range(4)]), ROWS, COLUMNS
    pairs = list(zip(batches, in_axes, strict=True))
    lanes = [f(*(x[1 if axis is None else n] for x, axis in pairs)) for n in range(4)]
    found = run(un.vmap(f, in_axes), *(un.array(x[1] if axis is None else x) for x, axis in pairs))
    assert_equal(found, [np.stack(each) for each in zip(*lanes, strict=True)])


@each_place
def test_gradients(mode, place):
    def loss(x, values, i, j):
        return sum((y**2).sum() for y in access(x, values, place(i, j))) / 2

    values, index = values_for(place), place(1, 3)
    _, written, added = access(X, values, index)
    by_x = added_at(assigned(X, index, 0) + added, index, X[index])
    by_values = np.where(written[index] == values, values, 0) + added[index]
    args = map(un.array, (X, values, 1, 3))
    assert_close(run(un.grad(loss, (0, 1)), *args), [by_x, by_values])


@each_place
def test_nothing_else_is_as_large_as_the_array(place):
    def f(x, i, j):
        x[place(i, j)] += 1
        return x

    graph = un.function(f).trace(*map(un.array, (X, 1, 3))).graph
    whole = {n.op_type for n in graph.nodes if any(x.spec.size == X.size for x in n.inputs)}
    assert whole == {"Gather", "Scatter"}


@each_place
def test_unknown_sizes(implementation, place):
    def f(x, i, j):
        return access(x, 2 * x[place(i, j)], place(i, j))

    position = un.TensorSpec((), np.int64)
    traced = un.function(f).trace(un.TensorSpec(("a", "b", "c"), np.float64), position, position)
    for x in (X, X[:3, :, 1:]):
        assert_equal(traced(un.array(x), un.array(1), un.array(2)), f(x, 1, 2))
