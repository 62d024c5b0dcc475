"""Sets, and trimming. Their shapes depend on values, so NumPy finds the positions."""

from typing import Any

import numpy as np

from unified.core.handles import Array
from unified.core.shapes import Axes, normalize_axes
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, as_tensor
from unified.ops.array.indexing import known_values
from unified.ops.array.sets import unique
from unified.ops.basic.creation import to_tensor
from unified.ops.basic.shaping import concat, ravel
from unified.ops.interop.counterparts import answers
from unified.ops.reductions.sorting import isin, sort


def _values(name: str, *operands: TensorLike) -> list[Array]:
    return [known_values(x, name, "use un.isin and un.where").ravel() for x in operands]


@answers(np.isin)
def _isin(
    element: TensorLike,
    test_elements: TensorLike,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: str | None = None,
) -> Tensor:
    return isin(element, test_elements, invert=invert)


@answers(np.unique)
def _unique(
    ar: TensorLike,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Tensor | tuple[Tensor, ...]:
    return unique(ar, return_index, return_inverse, return_counts, axis, equal_nan=equal_nan)


@answers(np.union1d)
def _union1d(ar1: TensorLike, ar2: TensorLike) -> Tensor:
    both = concat([ar1, ar2], axis=None)
    return both[np.unique(_values("union1d", both)[0], return_index=True)[1]]


@answers(np.intersect1d)
def _intersect1d(
    ar1: TensorLike, ar2: TensorLike, assume_unique: bool = False, return_indices: bool = False
) -> Tensor | tuple[Tensor, Tensor, Tensor]:
    """As in `unique`, the gradient of a value goes to its first occurrence."""
    one, other = _values("intersect1d", ar1, ar2)
    values, first, second = np.intersect1d(one, other, return_indices=True)
    found = to_tensor(ravel(ar1)[first], values.dtype)
    return (found, to_tensor(first), to_tensor(second)) if return_indices else found


def _only_in_first(name: str, ar1: TensorLike, ar2: TensorLike, is_unique: bool) -> Tensor:
    one, other = _values(name, ar1, ar2)
    positions = np.arange(one.size) if is_unique else np.unique(one, return_index=True)[1]
    return ravel(ar1)[positions[~np.isin(one[positions], other)]]


@answers(np.setdiff1d)
def _setdiff1d(ar1: TensorLike, ar2: TensorLike, assume_unique: bool = False) -> Tensor:
    return _only_in_first("setdiff1d", ar1, ar2, assume_unique)


@answers(np.setxor1d)
def _setxor1d(ar1: TensorLike, ar2: TensorLike, assume_unique: bool = False) -> Tensor:
    pairs = (ar1, ar2), (ar2, ar1)
    return sort(concat([_only_in_first("setxor1d", *pair, assume_unique) for pair in pairs]))


@answers(np.trim_zeros)
def _trim_zeros(filt: TensorLike, trim: Any = "fb", axis: Axes = None) -> Tensor:
    x = as_tensor(filt)
    mask = known_values(x != 0, "trim_zeros", "keep the zeros, or slice by known positions")
    key = [slice(None)] * x.ndim
    for i in normalize_axes(axis, x.ndim):
        line = np.any(np.moveaxis(mask, i, 0), tuple(range(1, x.ndim)))
        start = int(line.argmax()) if "f" in trim.lower() and line.size else 0
        key[i] = slice(start, start + len(np.trim_zeros(line, trim)))
    return x[tuple(key)]
