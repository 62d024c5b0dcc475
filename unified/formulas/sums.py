"""Sums of NumPy arrays that stay accurate along any axis, as those of compiled code do."""

import math
from collections.abc import Callable

import numpy as np

from unified.core.dtypes import DType, complex64, float16, float32, float64
from unified.core.handles import Array

# NumPy's stubs have no overload for a `keepdims` that may be either.
_sum: Callable[..., Array] = np.add.reduce

#: For each narrow dtype, how many terms may be added one by one in it.
_MOST_IN_TURN = {float16: 2, float32: 256, complex64: 256}
#: A long product is taken in parts of this many terms. Shorter parts would slow BLAS down.
_BLOCK = 2048


def _terms_in_turn(x: Array, axis: int | tuple[int, ...] | None) -> int:
    """How many terms NumPy may add one after another. It pairs up only the last axes' terms."""
    if axis is None:
        axis = tuple(range(x.ndim))
    given = axis if isinstance(axis, tuple) else (axis,)
    axes = {each + x.ndim if each < 0 else each for each in given}
    if x.flags.c_contiguous:
        last = x.ndim - 1
        while last in axes:
            axes.remove(last)
            last -= 1
    return math.prod([size for i, size in enumerate(x.shape) if i in axes])


def accurate_sum(
    x: Array, axis: int | tuple[int, ...] | None, keepdims: bool = False, dtype: DType | None = None
) -> Array:
    """`np.sum`, whose error does not grow with the number of rows."""
    most = _MOST_IN_TURN.get(x.dtype) if type(x) is np.ndarray else None
    if most and x.size > most and _terms_in_turn(x, axis) > most:
        return _sum(x, axis, wider(x.dtype), keepdims=keepdims).astype(x.dtype)
    return _sum(x, axis, dtype, keepdims=keepdims)


def is_long_product(rows: int, terms: int, columns: int, dtype: DType) -> bool:
    """Whether a library would lose digits. It takes matrices in blocks by itself, but no vector."""
    return terms > 2 * _BLOCK and 1 in (rows, columns) and dtype in (float32, complex64)


def accurate_matmul(a: Array, b: Array) -> Array:
    """`np.matmul` of stacks of matrices, whose error does not grow with the length of its sums."""
    if (a.itemsize == 2 or b.itemsize == 2) and np.result_type(a, b) == float16:
        # NumPy sums these in float32 too, but without BLAS.
        return accurate_matmul(a.astype(float32), b.astype(float32)).astype(float16)
    count = a.shape[-1]
    may_be_long = count > _BLOCK and count == b.shape[-2]
    if not may_be_long or not is_long_product(
        a.shape[-2], count, b.shape[-1], dtype := np.result_type(a, b)
    ):
        result: Array = np.matmul(a, b)
        return result
    blocks = count // _BLOCK
    end = blocks * _BLOCK
    left = a[..., :end].reshape(*a.shape[:-1], blocks, _BLOCK).swapaxes(-3, -2)
    right = b[..., :end, :].reshape(*b.shape[:-2], blocks, _BLOCK, b.shape[-1])
    total: Array = _sum(left @ right, -3, wider(dtype)) + a[..., end:] @ b[..., end:, :]
    return total.astype(dtype)


def wider(dtype: DType) -> DType:
    """The dtype in which to take a long sum."""
    return np.result_type(dtype, float64)
