"""Comparing a function of ours with SciPy's of the same name."""

import numpy as np
import scipy

import unified as un

rng = np.random.default_rng(0)


def draw(shape, dtype="float64"):
    """Random values, of which integers are from 0 to 200."""
    if np.dtype(dtype).kind in "iu":
        return rng.integers(0, 200, shape).astype(dtype)
    x = rng.normal(size=shape)
    return np.asarray(x + 1j * rng.normal(size=shape) if np.dtype(dtype).kind == "c" else x, dtype)


def assert_like_scipy(call, tolerance=1e-11):
    """`call(un)` has the values, shapes and dtypes of `call(scipy)`."""
    with np.errstate(all="ignore"):
        expected = un.tree.leaves(call(scipy))
    for ours, theirs in zip(un.tree.leaves(call(un)), expected, strict=True):
        theirs = np.asarray(theirs, theirs.dtype.newbyteorder("="))
        margin = 2e-5 if theirs.dtype in (np.float32, np.complex64) else tolerance
        np.testing.assert_allclose(ours.numpy(), theirs, margin, margin, strict=True)
