import importlib.util
import inspect
import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np

import unified as un

HAS_JAX = importlib.util.find_spec("jax") is not None
#: XLA compiles slowly, so only some tests run under "mlir", unless this asks for all of them.
ALL_UNDER_MLIR = os.environ.get("UNIFIED_TEST_MLIR") == "all"
IMPLEMENTATIONS = ["graph", "native", *["mlir"] * ALL_UNDER_MLIR]
ROOT = Path(__file__).parent.parent


def run(f, *args):
    """`f(*args)` in the current mode."""
    return un.function(f)(*args)


def f32(values):
    return np.array(values, np.float32)


def f64(values):
    return np.array(values, np.float64)


def assert_close(actual, expected, rtol=1e-6, atol=0.0):
    """Compares tensors, or containers of them, with the values that they should hold."""
    if isinstance(actual, dict):
        assert list(actual) == list(expected)
        actual, expected = list(actual.values()), list(expected.values())
    if isinstance(actual, tuple | list):
        for one, other in zip(actual, expected, strict=True):
            assert_close(one, other, rtol, atol)
    elif expected is None:
        assert actual is None
    else:
        assert isinstance(actual, un.Tensor)
        assert actual.shape == np.shape(expected)
        np.testing.assert_allclose(actual.numpy(), np.asarray(expected), rtol=rtol, atol=atol)


def assert_equal(actual, expected):
    assert_close(actual, expected, rtol=0)


def this_line():
    return inspect.currentframe().f_back.f_lineno


def run_python(source, cwd=None, **environment):
    """Runs a program in a new process, and gives what it printed."""
    command = [sys.executable, "-c", source]
    done = subprocess.run(
        command, capture_output=True, text=True, cwd=cwd, env=os.environ | environment, timeout=300
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def peak_megabytes(work):
    """The most memory that Python and NumPy held at once while `work()` ran."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def assert_maps_like_a_loop(f, x):
    """Under `vmap`, `f` gives what it does on each array, for `x` and one near it."""
    lanes = np.stack([x, x * 1.1 + 0.01])
    mapped = un.tree.leaves(un.vmap(f)(lanes))
    for ours, *theirs in zip(mapped, *(un.tree.leaves(f(lane)) for lane in lanes), strict=True):
        np.testing.assert_allclose(ours.numpy(), theirs, rtol=1e-10, atol=1e-12)


def assert_like_original(ours, original, x):
    """In the current mode, `ours` has the values, dtypes and slopes of a function of arrays."""
    expected = un.tree.leaves(original(x.copy()))
    for i, (one, other) in enumerate(zip(un.tree.leaves(run(ours, x)), expected, strict=True)):
        np.testing.assert_allclose(one.numpy(), other, 1e-7, 1e-10, err_msg=f"#{i}", strict=True)

    def total(results):
        return sum(
            np.sum(np.real(y * (1 + 0.5j)) * np.cos(np.arange(y.size) + i).reshape(y.shape))
            for i, y in enumerate(un.tree.leaves(results))
        )

    steps = 1e-6 * np.eye(x.size).reshape(-1, *x.shape)
    slopes = np.array([total(original(x + h)) - total(original(x - h)) for h in steps]) / 2e-6
    gradient = run(un.grad(lambda x: total(ours(x))), x)
    np.testing.assert_allclose(gradient.numpy().ravel(), slopes, 1e-5, 1e-6)
    _, slope = run(lambda x: un.jvp(lambda x: total(ours(x)), (x,), (un.ones_like(x),)), x)
    np.testing.assert_allclose(slope.numpy(), slopes.sum(), 1e-5, 1e-5)
