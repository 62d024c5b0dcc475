"""Stable sorts along the last axis, from NumPy's unstable ones, which are several times quicker."""

import numpy as np

from unified.core.handles import Array
from unified.core.kernels import with_true_as_one

# With fewer elements, the further passes would cost more than they save.
_FEWEST_FOR_QUICK_SORT = 1000


def _is_stable_as_quick(x: Array) -> bool:
    """NumPy sorts the narrow dtypes by their digits, and has no vector code for complex ones."""
    return x.size < _FEWEST_FOR_QUICK_SORT or x.itemsize <= 2 or x.dtype.kind == "c"


def stable_sort(x: Array) -> Array:
    """The sorted elements."""
    if _is_stable_as_quick(x):
        return np.sort(with_true_as_one(x), kind="stable")
    result = np.sort(x)
    if x.dtype.kind == "f":  # Only zeros and NaNs tie and yet can be told apart.
        if (is_zero := x == 0).any():
            result[result == 0] = x[is_zero]
        if np.isnan(result[..., -1]).any():
            result[np.isnan(result)] = x[np.isnan(x)]
    return result


def _argsort(x: Array) -> Array:
    if _is_stable_as_quick(x):
        return np.argsort(x, kind="stable")
    order, values = np.argsort(x), np.sort(x)
    earlier, later = values[..., :-1], values[..., 1:]
    rises = (earlier != later) & (earlier == earlier)
    if rises.all():
        return order
    # Sorting once more, by the rank of each value and then by position, puts ties in order.
    ranks = np.cumulative_sum(rises, axis=-1, include_initial=True) * x.shape[-1]
    result: Array = np.sort(ranks + order) - ranks
    return result


def _argsort_least(x: Array, count: int) -> Array:
    last = np.partition(x, count - 1)[..., count - 1, None]
    if np.isnan(last).any():
        return _argsort(x)[..., :count].copy()
    chosen = x <= last
    if np.count_nonzero(chosen) > last.size * count:
        is_last = x == last
        room = count - np.count_nonzero(x < last, axis=-1, keepdims=True)
        chosen &= ~is_last | (np.cumsum(is_last, -1) <= room)
    positions = np.flatnonzero(chosen).reshape(*x.shape[:-1], count) % x.shape[-1]
    return np.take_along_axis(positions, _argsort(np.take_along_axis(x, positions, -1)), -1)


def stable_argsort(x: Array, count: int | None) -> Array:
    """The positions that sort the elements, or the first `count` of those."""
    x = with_true_as_one(x)
    if count is None:
        return _argsort(x)
    if x.size < _FEWEST_FOR_QUICK_SORT or x.dtype.kind == "c" or not count:
        return _argsort(x)[..., :count].copy()
    return _argsort_least(x, count)
