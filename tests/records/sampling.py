"""Operands for a record, and comparing what it gives for them."""

import contextlib

import numpy as np

import unified as un
from records import RECORDS
from records.kinds import COMPLEX

SPECIAL_VALUES = [np.nan, np.inf, -np.inf, 0.0, 1.0, -1.0]


def operands(record, shapes, dtype, special=False):
    rng = np.random.default_rng(0)
    low, high = record.domain
    arrays = []
    for shape in shapes:
        values = rng.uniform(low, high, shape)
        if dtype == "bool":
            values = values > (low + high) / 2
        elif dtype.startswith("uint"):
            values = np.abs(values)
        elif dtype in COMPLEX:
            values = values + 1j * rng.uniform(-1, 1, shape)
        elif special:
            values = np.where(rng.random(shape) < 0.4, rng.choice(SPECIAL_VALUES, shape), values)
        arrays.append(np.asarray(values).astype(dtype))
    return arrays


def samples(record):
    return [operands(record, s, dtype) for s in record.shapes for dtype in record.dtypes]


def assert_same(actual, expected, record):
    for one, other in zip(un.tree.leaves(actual), un.tree.leaves(expected), strict=True):
        one, other = np.asarray(one), np.asarray(other)
        assert (one.dtype, one.shape) == (other.dtype, other.shape)
        if record.exact or one.dtype.kind not in "fc":
            np.testing.assert_array_equal(one, other)
        else:
            tolerance = record.roundings * np.finfo(one.dtype).eps
            size = np.abs(other).max(initial=1, where=np.isfinite(other))
            np.testing.assert_allclose(one, other, rtol=tolerance, atol=tolerance * size)


def agrees_on_special_values(name, implementation):
    """As the manual says, XLA meets infinities in another order in transforms and in sums."""
    # The loop of this record ends when a sum of -inf and of terms that overflow turns NaN.
    depends_on_order = name == "While" or "fft" in name.lower()
    return RECORDS[name].takes_special_values and not (
        implementation == "mlir" and depends_on_order
    )


def differentiable_samples(record):
    dtypes = [dtype for dtype in record.dtypes if dtype in ("float64", "complex128")]
    if record.cuts_derivatives:
        return []
    cases = [operands(record, shapes, dtype) for dtype in dtypes for shapes in record.shapes]
    return [arrays for arrays in cases if float_outputs(record)(*map(un.asarray, arrays))]


def real_parts(tensors):
    floats = [y for y in tensors if y.dtype.kind == "f"]
    return floats + [f(y) for y in tensors if y.dtype.kind == "c" for f in (un.real, un.imag)]


def float_outputs(record):
    def call(*tensors):
        return real_parts(un.tree.leaves(record.call(*tensors)))

    return call


def loss_through(record):
    """A scalar whose derivatives are not zero, even where the op's own are."""

    def loss(*tensors):
        terms = [*map(un.sin, float_outputs(record)(*tensors)), *map(un.cos, real_parts(tensors))]
        return sum(map(un.sum, terms))

    return loss


with contextlib.redirect_stdout(None):  # One record prints.
    DIFFERENTIABLE = [name for name, record in RECORDS.items() if differentiable_samples(record)]


def gradients_of(record, cases):
    return [un.grad(lambda xs: loss_through(record)(*xs))(arrays) for arrays in cases]


def assert_gradients_agree(actual, expected, name):
    tolerance = 1e-6 if name == "Cast" else 1e-11  # Cast goes through float32.
    for one, other in zip(un.tree.leaves(actual), un.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(one, other, rtol=tolerance, atol=tolerance, err_msg=name)
