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


def stable_argsort(x: Array) -> Array:
    """The positions that sort the elements."""
    x = with_true_as_one(x)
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


def _positions_of_largest_by_sorting(x: Array, count: int) -> Array:
    """A stable sort of the reversed elements, read from its end, has the earliest ties first."""
    result: Array = x.shape[-1] - 1 - stable_argsort(x[..., ::-1])[..., : -count - 1 : -1]
    return result


def positions_of_largest(x: Array, count: int) -> Array:
    """The positions of so many elements, from the largest down. NaN comes first."""
    x, length = with_true_as_one(x), x.shape[-1]
    if x.size < _FEWEST_FOR_QUICK_SORT or not count or np.isnan(x).any():
        return _positions_of_largest_by_sorting(x, count)
    last = np.partition(x, length - count)[..., length - count, None]
    chosen = x >= last
    if np.count_nonzero(chosen) > last.size * count:
        is_last = x == last
        room = count - np.count_nonzero(x > last, axis=-1, keepdims=True)
        chosen &= ~is_last | (np.cumsum(is_last, -1) <= room)
    positions = np.flatnonzero(chosen).reshape(*x.shape[:-1], count) % length
    order = _positions_of_largest_by_sorting(np.take_along_axis(x, positions, -1), count)
    return np.take_along_axis(positions, order, -1)
