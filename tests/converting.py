"""Comparing converted functions with what Python and NumPy make of them."""

import numpy as np

import unified as un

X = np.array([0.31, 0.72, 1.13, 1.64, 2.25, 2.96])
#: Other data, which takes other branches.
OTHER = np.array([2.71, 0.43, 1.87, 0.22, 0.94, 1.36])
M = np.random.default_rng(0).normal(size=(6, 6))


def collect(cases):
    """A decorator that adds a function to a list."""
    return lambda f: (cases.append(f), f)[1]


def name_of(f):
    return f.__name__ if f.__name__ != "<lambda>" else f"line{f.__code__.co_firstlineno}"


def _scalar(y):
    weights = np.cos(np.arange(np.size(y)) + 1.0).reshape(np.shape(y))
    return np.sum(np.real(y * (1 + 0.5j)) * weights)


def _slopes(f, x):
    steps = 1e-6 * np.eye(x.size).reshape(-1, *x.shape)
    return np.array([(_scalar(f(x + h)) - _scalar(f(x - h))) / 2e-6 for h in steps])


def assert_like_numpy(f):
    """In the current mode, one trace has NumPy's values and slopes for two sets of data."""
    converted = un.convert(f)
    both = un.function(un.value_and_grad(lambda x: _scalar(converted(x))))
    for x in (X, OTHER):
        value, gradient = both(x.copy())
        np.testing.assert_allclose(value, _scalar(f(x.copy())), rtol=1e-9, atol=1e-12)
        np.testing.assert_allclose(gradient, _slopes(f, x), rtol=1e-4, atol=1e-5)
    assert both.trace_count <= 1


def assert_maps_and_pushes_forward(f):
    converted, batch = un.convert(f), np.stack([X, OTHER])
    mapped = un.function(un.vmap(converted))(batch.copy())
    np.testing.assert_allclose(mapped, [f(x.copy()) for x in batch], rtol=1e-9, atol=1e-12)
    direction = np.sin(X)
    along = un.function(lambda x: un.jvp(lambda x: _scalar(converted(x)), (x,), (direction,))[1])
    np.testing.assert_allclose(along(X), _slopes(f, X) @ direction, rtol=1e-4, atol=1e-5)


def count_ops(graph):
    return sum(1 + sum(map(count_ops, node.subgraphs())) for node in graph.nodes)


def ops_of(f, *args):
    """The size of the graph of a function's value."""
    return count_ops(un.function(un.convert(f)).trace(*args).graph)
