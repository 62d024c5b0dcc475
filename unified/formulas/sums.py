"""Sums of NumPy arrays that stay accurate along any axis, as those of compiled code do."""

import math
from collections.abc import Callable

import numpy as np

from unified.core.dtypes import DType, complex64, complex128, float16, float32, float64
from unified.core.handles import Array

# NumPy's stubs have no overload for a `keepdims` that may be either.
_sum: Callable[..., Array] = np.add.reduce

#: For each narrow dtype: how many terms may be added one by one in it, and the dtype for more.
_LIMITS = {float16: (2, float64), float32: (256, float64), complex64: (256, complex128)}


def _terms_in_turn(x: Array, axis: int | tuple[int, ...] | None) -> int:
    """How many terms NumPy may add one after another. It pairs up only the last axes' terms."""
    given = range(x.ndim) if axis is None else axis if isinstance(axis, tuple) else [axis]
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
    if type(x) is np.ndarray and (limit := _LIMITS.get(x.dtype)):
        most, wide = limit
        if x.size > most and _terms_in_turn(x, axis) > most:
            return _sum(x, axis, wide, keepdims=keepdims).astype(x.dtype)
    return _sum(x, axis, dtype, keepdims=keepdims)
