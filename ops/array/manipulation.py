"""Reordering, repeating and padding, as plain functions over indexing and joining."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, SupportsIndex, cast

import numpy as np

from unified.core import dims, shapes
from unified.core.dims import Size, same
from unified.core.errors import ArgumentError, ShapeError
from unified.core.shapes import normalize_axes, normalize_axis
from unified.core.spec import Shape, ShapeLike, as_shape
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply, as_tensor
from unified.graph.sizes import require_equal
from unified.ops.array.indexing import along, get_item, known_values, take
from unified.ops.basic.creation import arange, full, to_tensor
from unified.ops.basic.shaping import (
    as_integer,
    broadcast_to,
    concat,
    permute_dims,
    ravel,
    reshape,
    with_size,
)

_PAD_MODES = ("constant", "edge", "reflect", "symmetric", "wrap")


def broadcast_shapes(*given: ShapeLike) -> Shape:
    """The shape that these shapes broadcast to."""
    return shapes.broadcast_shapes("broadcast_shapes", *map(as_shape, given))


def broadcast_arrays(*arrays: TensorLike) -> tuple[Tensor, ...]:
    """The tensors, broadcast to one shape. Those that had to grow are read-only."""
    tensors = [to_tensor(x) for x in arrays]
    shape = shapes.broadcast_shapes("broadcast_arrays", *[x.shape for x in tensors])
    return tuple(x if same(x.shape, shape) else broadcast_to(x, shape) for x in tensors)


def meshgrid(*arrays: TensorLike, indexing: str = "xy", sparse: bool = False) -> tuple[Tensor, ...]:
    """For each vector, its coordinate at every point of the grid that they span.

    With "xy" the first two axes are swapped, as for an image; with "ij" they are in order.
    """
    if indexing not in ("xy", "ij"):
        raise ArgumentError(f'indexing should be "xy" or "ij", not {indexing!r}')
    axes = list(range(len(arrays)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    lines = [
        reshape(x, [-1 if i == axis else 1 for i in range(len(axes))])
        for x, axis in zip(arrays, axes, strict=True)
    ]
    return tuple(grid.copy() for grid in (lines if sparse else broadcast_arrays(*lines)))


def swapaxes(x: TensorLike, /, axis1: int, axis2: int) -> Tensor:
    """`x` with two axes exchanged."""
    x = as_tensor(x)
    one, other = normalize_axis(axis1, x.ndim), normalize_axis(axis2, x.ndim)
    return permute_dims(x, [{one: other, other: one}.get(i, i) for i in range(x.ndim)])


def flip(x: TensorLike, /, axis: int | Sequence[int] | None = None) -> Tensor:
    """`x` in reverse order along these axes; by default, along all."""
    x = as_tensor(x)
    axes = normalize_axes(axis, x.ndim)
    return get_item(x, tuple(slice(None, None, -1 if i in axes else None) for i in range(x.ndim)))


def flipud(x: TensorLike, /) -> Tensor:
    """`x` with its rows in reverse order: `flip` along axis 0."""
    return flip(x, 0)


def fliplr(x: TensorLike, /) -> Tensor:
    """`x` with its columns in reverse order: `flip` along axis 1."""
    return flip(x, 1)


def _roll_axis(x: Tensor, shift: SupportsIndex, axis: int) -> Tensor:
    size = x.shape[axis]
    if isinstance(shift, Tensor) and shift.dtype.kind in "iu" and not shift.shape:
        return take(x, arange(size) - shift.astype(int) % dims.maximum(size, 1), axis)
    cut = -as_integer(shift, "a shift") % dims.maximum(size, 1)
    return concat([along(x, axis, cut, None), along(x, axis, None, cut)], axis=axis)


def roll(
    x: TensorLike,
    /,
    shift: SupportsIndex | Iterable[SupportsIndex],
    axis: int | Sequence[int] | None = None,
) -> Tensor:
    """`x` shifted along axes, or as if flattened; what leaves one end comes in at the other.

    A shift may be a traced integer.
    """
    result = to_tensor(x, copy=True)
    if axis is None:
        return to_tensor(reshape(roll(ravel(result), shift, 0), result.shape), copy=True)
    shifts, axes = (list(each) if np.iterable(each) else [each] for each in (shift, axis))
    if len(shifts) != len(axes) and 1 not in (len(shifts), len(axes)):
        raise ArgumentError(f"roll needs one shift, or one for each axis of {axis}, not {shift}")
    for i in range(len(axes) if len(shifts) == 1 else len(shifts)):
        result = _roll_axis(
            result, shifts[i % len(shifts)], normalize_axis(axes[i % len(axes)], result.ndim)
        )
    return result


def _broadcast_and_merge(
    x: Tensor, spaced: Sequence[Size], grown: Sequence[Size], shape: Shape
) -> Tensor:
    copies = apply("BroadcastTo", reshape(x, spaced), shape=tuple(grown))
    return apply("Reshape", copies, shape=shape)


def tile(x: TensorLike, repetitions: int | Sequence[int], /) -> Tensor:
    """Copies of the whole of `x` side by side, this many along each axis."""
    x, counts = as_tensor(x), as_shape(repetitions)
    extra = len(counts) - x.ndim
    pairs = list(zip((1,) * -extra + counts, (1,) * extra + x.shape, strict=True))
    return _broadcast_and_merge(
        x,
        [n for _, size in pairs for n in (1, size)],
        [n for pair in pairs for n in pair],
        tuple(map(math.prod, pairs)),
    )


def repeat(x: TensorLike, repeats: TensorLike, /, axis: int | None = None) -> Tensor:
    """Each element of `x` several times over, along `axis` or flattened.

    `repeats` is one count, or one for each element. The counts cannot be traced values.
    """
    x, axis = (ravel(x), 0) if axis is None else (as_tensor(x), axis)
    axis = normalize_axis(axis, x.ndim)
    before, size, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    counts = known_values(repeats, "repeat", "give the counts as Python integers")
    if counts.shape not in ((), (1,)) and not require_equal(counts.shape, (size,)):
        raise ShapeError(f"repeat needs one count, or {size}, but got the shape {counts.shape}")
    if counts.size and (counts.dtype.kind in "fc" or counts.min() < 0):
        raise ArgumentError(f"repeat needs counts that are integers from 0 up, not {counts}")
    if counts.size != 1:
        return take(x, np.repeat(np.arange(counts.size), counts.astype(int)), axis)
    count = int(counts.item())
    spaced, grown = ((*before, size, n, *after) for n in (1, count))
    return _broadcast_and_merge(x, spaced, grown, (*before, size * count, *after))


def pad_widths(pad_width: TensorLike, ndim: int) -> list[list[int]]:
    """A pair (before, after) for each axis."""
    widths = known_values(pad_width, "pad", "give the widths as Python integers")
    fits = shapes.broadcasts_to(widths.shape, (ndim, 2))
    if not fits or widths.dtype.kind not in "iu" or (widths < 0).any():
        raise ArgumentError(
            "pad_width should be a width, a pair (before, after), or a pair for each of the "
            f"{ndim} axes, all integers from 0 up, not {pad_width}"
        )
    pairs: list[list[int]] = np.broadcast_to(widths, (ndim, 2)).tolist()
    return pairs


def _pad_margins(x: Tensor, axis: int, before: int, after: int, mode: str) -> list[Tensor]:
    """What goes before and after `x`, copied from `x` itself."""
    size = cast(int, x.shape[axis])  # NumPy finds the positions, and refuses an unknown size.
    if not size:
        raise ShapeError(f'axis {axis} is empty, so only mode="constant" can pad it, not {mode!r}')
    sources = np.pad(np.arange(size), (before, after), cast(Any, mode))
    return [take(x, part, axis) for part in (sources[:before], sources[before + size :])]


def pad(
    x: TensorLike,
    /,
    pad_width: TensorLike,
    mode: str = "constant",
    *,
    constant_values: TensorLike = 0,
) -> Tensor:
    """`x` with margins: `pad_width` is one width, a pair (before, after), or a pair for each axis.

    `mode` is "constant", "edge", "reflect", "symmetric" or "wrap". `constant_values` has the
    same forms as `pad_width`, and may be differentiated.
    """
    result = to_tensor(x, copy=True)
    widths = pad_widths(pad_width, result.ndim)
    if mode not in _PAD_MODES:
        raise ArgumentError(f"pad has no mode {mode!r}; it has: {', '.join(_PAD_MODES)}")
    if mode == "constant" and type(constant_values) is int and constant_values == 0:
        pairs = list(zip(widths, result.shape, strict=True))
        key = tuple((before, before + size, None) for (before, _), size in pairs)
        return apply(
            "Unslice", result, key=key, shape=tuple(sum(pair) + size for pair, size in pairs)
        )
    fills = broadcast_to(to_tensor(constant_values, dtype=result.dtype), (result.ndim, 2))
    for axis, (before, after) in enumerate(widths):
        if not before + after:
            continue
        if mode == "constant":
            first, last = (
                full(with_size(result.shape, axis, width), fills[axis, side])
                for side, width in enumerate((before, after))
            )
        else:
            first, last = _pad_margins(result, axis, before, after, mode)
        result = concat([first, result, last], axis=axis)
    return result
