"""`Unfold` gives the windows that slide over an array, and `Fold` adds windows into their places.

Each is the other's gradient. They work along the axes before the last, which holds channels:
`(*batch, *sizes, channels)` unfolds to `(*batch, *steps, *window, channels)`.
"""

import itertools
import math
import operator
from collections.abc import Sequence

import numpy as np

from unified.core.attributes import LARGEST_SIZE, Attribute, check_count, integer_in, tuple_of
from unified.core.errors import ShapeError
from unified.core.handles import Array, ArrayHandle
from unified.core.spec import HasSpec, Shape, TensorSpec
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import apply
from unified.formulas.sizes import fixed_shape
from unified.formulas.windows import phase_count, step_count
from unified.ops.array.indexing import scatter_add
from unified.ops.basic.creation import zeros
from unified.ops.basic.shaping import define_movement


def windows_of(
    x: Array, first: int, window: Sequence[int], stride: Sequence[int], dilation: Sequence[int]
) -> Array:
    """A view in which the axes from `first` are replaced by the steps, and then by the window."""
    stop = first + len(window)
    sizes, strides = x.shape[first:stop], x.strides[first:stop]
    steps = map(step_count, sizes, window, stride, dilation)
    moves = [a * b for each in (stride, dilation) for a, b in zip(strides, each, strict=True)]
    return np.lib.stride_tricks.as_strided(
        x,
        (*x.shape[:first], *steps, *window, *x.shape[stop:]),
        (*x.strides[:first], *moves, *x.strides[stop:]),
    )


def _infer_unfold(
    x: HasSpec, window: Sequence[int], stride: Sequence[int], dilation: Sequence[int]
) -> TensorSpec:
    first = len(x.shape) - len(window) - 1
    if first < 0 or not len(window) == len(stride) == len(dilation):
        raise ShapeError(f"cannot slide a window of shape {window} over the shape {x.shape}")
    steps = map(step_count, _fixed(x.shape[first:-1]), window, stride, dilation)
    return TensorSpec((*x.shape[:first], *steps, *window, x.shape[-1]), x.dtype)


def _fixed(sizes: Shape) -> Sequence[int]:
    """A window slides only along axes of fixed sizes, so an unknown one raises here."""
    return tuple(map(operator.index, sizes))


def _unfold(
    x: Array, window: Sequence[int], stride: Sequence[int], dilation: Sequence[int]
) -> Array:
    _infer_unfold(ArrayHandle(x), window, stride, dilation)
    view = windows_of(x, x.ndim - len(window) - 1, window, stride, dilation)
    view.flags.writeable = False  # Windows that overlap share their memory.
    return view


def _infer_fold(
    windows: HasSpec, sizes: Sequence[int], stride: Sequence[int], dilation: Sequence[int]
) -> TensorSpec:
    count, first = len(sizes), len(windows.shape) - 2 * len(sizes) - 1
    if first >= 0 and count == len(stride) == len(dilation):
        steps, window = windows.shape[first : first + count], _fixed(windows.shape[-count - 1 : -1])
        if all(window) and _fixed(steps) == (*map(step_count, sizes, window, stride, dilation),):
            return TensorSpec((*windows.shape[:first], *sizes, windows.shape[-1]), windows.dtype)
    raise ShapeError(f"windows of shape {windows.shape} do not cover axes of the sizes {sizes}")


def _fold(
    windows: Array, sizes: Sequence[int], stride: Sequence[int], dilation: Sequence[int]
) -> Array:
    shape = fixed_shape(_infer_fold(ArrayHandle(windows), sizes, stride, dilation).shape)
    total, window = np.zeros(shape, windows.dtype), windows.shape[-len(sizes) - 1 : -1]
    places = windows_of(total, total.ndim - len(sizes) - 1, window, stride, dilation)
    # Within one of these blocks of a window's elements, no two windows share a place.
    blocks = [
        [slice(start, start + phases) for start in range(0, size, phases)]
        for size, phases in zip(window, map(phase_count, stride, dilation), strict=True)
    ]
    whole = [slice(None)] * (total.ndim - 1)
    for block in itertools.product(*blocks):
        index = (*whole, *block)
        part = places[index]
        part += windows[index]
    return total


def _positions(
    sizes: Sequence[int], window: Sequence[int], stride: Sequence[int], dilation: Sequence[int]
) -> Array:
    """For each element of each window, its position among the spatial axes, flattened."""
    numbers = np.arange(math.prod(sizes)).reshape(sizes)
    return windows_of(numbers, 0, window, stride, dilation).copy()


def _unfold_by_indexing(
    x: Tensor, window: Sequence[int], stride: Sequence[int], dilation: Sequence[int]
) -> Tensor:
    batch, sizes = x.shape[: -len(window) - 1], fixed_shape(x.shape[-len(window) - 1 : -1])
    flat = apply("Reshape", x, shape=(*batch, math.prod(sizes), x.shape[-1]))
    return flat[..., _positions(sizes, window, stride, dilation), :]


def _fold_by_indexing(
    windows: Tensor, sizes: Sequence[int], stride: Sequence[int], dilation: Sequence[int]
) -> Tensor:
    batch, channels = windows.shape[: -2 * len(sizes) - 1], windows.shape[-1]
    places = _positions(sizes, fixed_shape(windows.shape[-len(sizes) - 1 : -1]), stride, dilation)
    flat = zeros((*batch, math.prod(sizes), channels), dtype=windows.dtype)
    total = scatter_add(flat, (..., places, slice(None)), windows)
    return apply("Reshape", total, shape=(*batch, *sizes, channels))


_POSITIVE = Attribute(tuple_of(integer_in(1, LARGEST_SIZE)))
define_movement(
    "Unfold",
    _unfold,
    _infer_unfold,
    attributes={"window": _POSITIVE, "stride": _POSITIVE, "dilation": _POSITIVE},
    selects=True,
    decompose=_unfold_by_indexing,
)
define_movement(
    "Fold",
    _fold,
    _infer_fold,
    attributes={
        "sizes": Attribute(tuple_of(check_count)),
        "stride": _POSITIVE,
        "dilation": _POSITIVE,
    },
    decompose=_fold_by_indexing,
)


def crop(x: Tensor, starts: Sequence[int], sizes: Sequence[int]) -> Tensor:
    """So many elements from these starts, along the axes after the first; zeros beyond its ends."""
    whole, count = [(None, None, None)], len(sizes)
    lengths, rest = fixed_shape(x.shape[1 : count + 1]), x.shape[count + 1 :]
    kept, places = [], []
    for start, size, length in zip(starts, sizes, lengths, strict=True):
        first = min(max(start, 0), length)
        taken = max(min(start + size, length) - first, 0)
        place = min(max(-start, 0), size)
        kept.append((first, first + taken, 1))
        places.append((place, place + taken, 1))
    if kept != [(0, length, 1) for length in lengths]:
        x = apply("Slice", x, key=(*whole, *kept, *whole * len(rest)))
    if places != [(0, size, 1) for size in sizes]:
        key = (*whole, *places, *whole * len(rest))
        x = apply("Unslice", x, key=key, shape=(x.shape[0], *sizes, *rest))
    return x
