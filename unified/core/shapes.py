"""Arithmetic on shapes and axes, shared by shape rules, gradient rules and back ends."""

import operator
from collections.abc import Sequence
from typing import SupportsIndex, TypeAlias

from unified.core import dims
from unified.core.dims import Size, differ, surely
from unified.core.errors import ArgumentError, AxisError, IndexingError, ShapeError, TracingError
from unified.core.spec import Shape

#: A basic index that names every axis. An entry is a position, None for a new axis, or a slice's
#: `(start, stop, step)` as the user wrote them.
Key: TypeAlias = tuple[int | tuple[int | None, int | None, int | None] | None, ...]
#: One axis, several, or None for all.
Axes: TypeAlias = SupportsIndex | Sequence[SupportsIndex] | None


def broadcast_shapes(name: str, *shapes: Shape) -> Shape:
    """The shape that these broadcast to. `name` is for the error."""
    if len(shapes) == 1:
        return tuple(shapes[0])
    result: list[Size] = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            if dims.is_unknown(size, result[axis]):
                result[axis] = dims.broadcast(result[axis], size)
            elif result[axis] == 1:
                result[axis] = size
            elif size not in (1, result[axis]):
                raise ShapeError(
                    f"{name}: the shapes {' and '.join(map(str, shapes))} do not broadcast: "
                    f"axis {axis - len(result)} has sizes {result[axis]} and {size}, "
                    "which should be equal or 1"
                )
    return tuple(result)


def broadcasts_to(shape: Shape, target: Shape) -> bool:
    """Whether broadcasting alone can turn `shape` into `target`."""
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and not any(
        differ(size, wanted) and differ(size, 1) for size, wanted in pairs
    )


def broadcast_axes(shape: Shape, target: Shape) -> tuple[int, ...]:
    """The axes of `target` that broadcasting `shape` to it adds or stretches."""
    padded = (1,) * (len(target) - len(shape)) + shape
    return tuple(axis for axis, size in enumerate(target) if size != padded[axis])


def normalize_axis(axis: SupportsIndex, ndim: int) -> int:
    """`axis` counted from the front."""
    try:
        number = operator.index(axis)
    except TypeError:
        raise ArgumentError(f"an axis is an integer, not {axis!r}") from None
    if not -ndim <= number < ndim:
        raise AxisError(f"axis {number} is out of range for a tensor of {ndim} axes")
    return number % ndim


def normalize_axes(axis: Axes, ndim: int) -> tuple[int, ...]:
    """The axes that one axis, several, or None for all names, counted from the front."""
    if axis is None:
        return tuple(range(ndim))
    if type(axis) is int:
        return (normalize_axis(axis, ndim),)
    given = axis if isinstance(axis, Sequence) else (axis,)
    axes = tuple([normalize_axis(each, ndim) for each in given])
    if len(set(axes)) != len(axes):
        raise AxisError(f"an axis is named twice in {axis}")
    return axes


def reduced_shape(shape: Shape, axis: Axes, keepdims: bool) -> Shape:
    """What a reduction along `axis` leaves of `shape`."""
    axes = normalize_axes(axis, len(shape))
    return tuple(1 if i in axes else n for i, n in enumerate(shape) if keepdims or i not in axes)


def out_of_range(index: Size, axis: int, size: Size) -> IndexingError:
    """The error for an index beyond an axis."""
    return IndexingError(f"index {index} is out of range for axis {axis}, which has size {size}")


def _check_key(key: Key, shape: Shape) -> None:
    if sum(entry is not None for entry in key) != len(shape):
        raise IndexingError(f"the index {key} does not name each axis of the shape {shape}")


def resolve_key(key: Key, shape: Shape) -> list[int | range | None]:
    """For each entry of the key: the positions that it picks, or None if it adds an axis."""
    _check_key(key, shape)
    axes = enumerate(shape)
    resolved: list[int | range | None] = []
    for entry in key:
        if entry is None:
            resolved.append(None)
            continue
        axis, size = next(axes)
        if isinstance(entry, tuple):
            resolved.append(range(size)[slice(*entry)])
        elif -size <= entry < size:
            resolved.append(entry % size)
        else:
            raise out_of_range(entry, axis, size)
    return resolved


def _from_front(bound: Size, size: Size) -> Size:
    """A slice's bound, with `size` added if it is negative."""
    return bound + size * dims.minimum(dims.maximum(-bound, 0), 1)


def _slice_length(start: Size | None, stop: Size | None, step: Size | None, size: Size) -> Size:
    """`len(range(size)[start:stop:step])`, where any of these may be unknown."""
    start, stop = (None if x is None else _from_front(x, size) for x in (start, stop))
    step = 1 if step is None else step
    if step < 0:  # The same count as forwards from `stop`, which is left out, to `start`.
        start, stop = (None if x is None else x + 1 for x in (stop, start))
    first = 0 if start is None else dims.maximum(start, 0)
    end = size if stop is None else dims.minimum(stop, size)
    return dims.maximum((end - first - 1) // abs(step) + 1, 0)


def _unknown_sliced_shape(key: Key, shape: Shape) -> Shape:
    axes = enumerate(shape)
    sizes: list[Size] = []
    for entry in key:
        if entry is None:
            sizes.append(1)
            continue
        axis, size = next(axes)
        if isinstance(entry, tuple):
            sizes.append(_slice_length(*entry, size))
        elif surely(operator.ge, entry, size) or surely(operator.lt, entry, -size):
            raise out_of_range(entry, axis, size)
    return tuple(sizes)


def sliced_shape(key: Key, shape: Shape) -> Shape:
    """The shape of `x[key]`."""
    try:
        picks = resolve_key(key, shape)
    except TracingError:
        return _unknown_sliced_shape(key, shape)
    return tuple(1 if pick is None else len(pick) for pick in picks if not isinstance(pick, int))


def indexed_axes(axes: Sequence[int] | None, count: int) -> Sequence[int]:
    """The axes that the `count` indices of a Gather or a Scatter run along. None is the first."""
    return range(count) if axes is None else axes


def gathered_shape(shape: Shape, axes: Sequence[int], picked: Shape) -> Shape:
    """`shape` without these axes, and with `picked` in the place of the first of them."""
    kept = tuple([size for axis, size in enumerate(shape) if axis not in axes])
    return kept[: axes[0]] + picked + kept[axes[0] :]
