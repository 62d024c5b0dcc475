"""NumPy's indexing, where positions, the bounds of slices and masks may be traced."""

import math
import operator
from collections.abc import Sequence

import numpy as np

from unified.core.dims import is_unknown
from unified.core.errors import IndexingError, TracingError
from unified.core.handles import Array
from unified.core.shapes import out_of_range
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import apply, as_tensor, holds_tensors
from unified.frontend.values import integers, ragged, windows
from unified.frontend.values.arrays import as_array, link, locate, operand, up_to_date, write
from unified.frontend.values.integers import Int
from unified.frontend.values.known import constant, if_constant
from unified.frontend.values.ragged import Extent, Ragged, unsupported
from unified.frontend.values.slots import Value
from unified.frontend.values.windows import Path, Pick, Span
from unified.ops.array.indexing import broadcast_to_target, with_item
from unified.ops.array.joining import concatenate
from unified.ops.basic.creation import range_in_parts, to_tensor, zeros
from unified.ops.effects.checks import require

Key = tuple[Value, ...]
_ALL = slice(None)


def _known_item(item: Value) -> Value:
    if isinstance(item, slice):
        return slice(*map(_known_item, (item.start, item.stop, item.step)))
    if isinstance(item, list | tuple) and holds_tensors(item):
        item = to_tensor([*map(operand, item)])
    item = operand(item)
    is_for_python = isinstance(item, Tensor) and (not item.shape or item.dtype.kind == "b")
    return if_constant(item) if is_for_python else item


def parse(index: Value) -> Key:
    """The items of an index, with Python's values for the positions and masks that are known."""
    return tuple(map(_known_item, index if type(index) is tuple else (index,)))


def is_traced(item: Value) -> bool:
    """Whether an item of a parsed index has any tensor in it."""
    parts = (item.start, item.stop, item.step) if isinstance(item, slice) else (item,)
    return any(isinstance(part, Tensor | Ragged) for part in parts)


# Integers and slices


def position_in(position: Value, length: Int, axis: int) -> Int:
    """A position counted from the front, which is checked unless it is sure to be in range."""
    position = integers.as_int(position)
    if isinstance(position, int) and isinstance(length, int):
        if not -length <= position < length:
            raise out_of_range(position, axis, length)
        return position % length
    is_inside = integers.bounds(position)[0] >= -integers.bounds(length)[0]
    if is_inside and integers.surely(operator.lt, position, length):
        return integers.from_the_front(position, length)
    if isinstance(length, int):
        checked = apply("CheckIndex", position, size=length, axis=axis)
    else:
        message = f"index {{}} is out of bounds for axis {axis} with size {{}}"
        require(
            (position >= -length) & (position < length),
            message,
            position,
            length,
            error=IndexingError,
        )
        checked = as_tensor(integers.from_the_front(position, length)).astype(np.int64)
    return integers.with_bounds(checked, 0, integers.bounds(length)[1] - 1)


def _span(part: slice, length: Int, size: int) -> tuple[Span, Extent | None]:
    """The positions of a slice, along an axis that has room for `size`."""
    if isinstance(length, int) and not is_traced(part):
        picked = range(*part.indices(length))
        return Span(picked.start, picked.step, len(picked)), None
    step = 1 if part.step is None else operator.index(constant(part.step, "the step of a slice"))
    if not step:
        raise ValueError("slice step cannot be zero")
    low, high = (0, length) if step > 0 else (-1, integers.subtract(length, 1))
    defaults = (low, high) if step > 0 else (high, low)
    given = [None if x is None else integers.as_int(x) for x in (part.start, part.stop)]
    start, stop = (
        default
        if x is None
        else integers.minimum(integers.maximum(integers.from_the_front(x, length), low), high)
        for x, default in zip(given, defaults, strict=True)
    )
    if isinstance(count := integers.count_of_range(start, stop, step), int):
        return Span(start, step, count), None
    room = min(integers.bounds(count)[1], math.ceil(size / abs(step)))
    if given[0] is not None and given[1] is not None:
        least, most = (
            (integers.sum_of(given[1]) - integers.sum_of(given[0])) * (step // abs(step))
        ).bounds
        room = min(room, -(-most // abs(step))) if least >= 0 else room
    ends = [x + offset for x in integers.bounds(start) for offset in (0, (room - 1) * step)]
    may_overrun = room > 0 and not 0 <= min(ends) <= max(ends) < size
    span = Span(start, step, room, may_overrun, is_padded=room > 0)
    return span, Extent(count) if room else None


def _is_basic(item: Value) -> bool:
    return item is None or item is ... or isinstance(item, slice) or integers.is_integer(item)


def _for_each_axis(key: Key, ndim: int) -> list[Value]:
    """A basic index with its ellipsis spelt out."""
    ellipses = [i for i, item in enumerate(key) if item is ...]
    spare = ndim - sum(item is not None and item is not ... for item in key)
    if spare < 0:
        raise IndexingError(f"too many indices: {ndim - spare} for an array of {ndim} axes")
    if len(ellipses) > 1:
        raise IndexingError("an index can hold only one ellipsis (...)")
    at = ellipses[0] if ellipses else len(key)
    return [*key[:at], *[_ALL] * spare, *key[at + 1 :]]


def _locate_basic(x: Tensor | Ragged | Array, key: Key) -> tuple[Path, list[Extent | None]]:
    """Where the elements of a basic index are, and the extent of each of their axes."""
    if isinstance(x, Ragged) and (compact := x.compact()) is not x:
        link(compact.padded, windows.path_of(x.padded)[0], None)
        x = compact
    base = x.padded if isinstance(x, Ragged) else x
    items, picks, extents = _for_each_axis(key, x.ndim), list[Pick](), list[Extent | None]()
    for item in items:
        axis = len(picks)
        if item is None:
            extents.append(None)
        elif isinstance(item, slice):
            span, extent = _span(item, x.shape[axis], int(base.shape[axis]))  # type: ignore[arg-type]
            picks.append(span)
            extents.append(extent)
        else:
            picks.append(position_in(item, x.shape[axis], axis))  # type: ignore[arg-type]
    path = windows.extended(locate(base), tuple(picks))
    if any(item is None for item in items):
        new_axes = [item and _ALL for item in items if item is None or isinstance(item, slice)]
        path = windows.path_of(windows.view_at(path)[tuple(new_axes)])
    return path, extents


# Arrays of positions, and masks


def _is_traced_mask(item: Value) -> bool:
    return isinstance(item, Tensor | Ragged) and item.dtype.kind == "b"


def _flat_extent(mask: Tensor | Ragged) -> Extent:
    return Extent.of_mask((mask.filled(False) if isinstance(mask, Ragged) else mask).reshape(-1))


def nonzero(mask: Tensor) -> tuple[Ragged, ...]:
    """`np.nonzero`."""
    extent = _flat_extent(mask != 0)
    flat, shared, axes = extent.positions(), (Extent(extent.length),), []
    for size in mask.shape[:0:-1]:
        flat, last = divmod(flat, size)
        axes.append(last)
    return tuple(Ragged(positions, shared) for positions in (flat, *reversed(axes)))


def _under_mask(x: Tensor | Ragged, mask: Tensor | Ragged) -> Ragged:
    """`x[mask]`, with its elements left where they are."""
    if isinstance(x, Ragged) or isinstance(mask, Ragged):
        if x.ndim != 1 or mask.ndim != 1:
            raise unsupported("a mask for more axes than one")
        (values, padded), extents = ragged.align([x, mask])
        return Ragged(values.copy(), (_flat_extent(ragged.make(padded, extents)),))
    if x.shape[: mask.ndim] != mask.shape:
        raise IndexingError(
            f"a mask of shape {mask.shape} cannot index an array of shape {x.shape}"
        )
    rows = x.reshape(mask.size, *x.shape[mask.ndim :]).copy()
    return Ragged(rows, (_flat_extent(mask), *[None] * (rows.ndim - 1)))


def _is_one_mask(key: Key) -> bool:
    rest = (item is ... or (isinstance(item, slice) and item == _ALL) for item in key[1:])
    return _is_traced_mask(key[0]) and not any(map(is_traced, key[1:])) and all(rest)


def _gather(x: Tensor, key: Key) -> Tensor | Ragged:
    """`x[key]`, where some index arrays are ragged, or are masks."""
    items: list[Value] = []
    for item in key:
        if isinstance(item, Tensor) and _is_traced_mask(item):
            if x.shape[len(items) :][: item.ndim] != item.shape:
                raise IndexingError(f"a mask of shape {item.shape} cannot index {x.shape} there")
            items += nonzero(item)
        else:
            items.append(item)
    arrays = [i for i, item in enumerate(items) if not isinstance(item, slice)]
    if arrays != [*range(arrays[0], arrays[-1] + 1)] or any(
        items[i] is None or items[i] is ... or _is_traced_mask(items[i]) for i in arrays
    ):
        raise unsupported("an index with None, an ellipsis, or slices between its arrays")
    padded, extents = ragged.align([items[i] for i in arrays])
    for i, positions in zip(arrays, padded, strict=True):
        is_padded = isinstance(items[i], Ragged) and any(extents)
        items[i] = (
            Ragged(positions, tuple(extents[len(extents) - positions.ndim :])).filled(0)
            if is_padded
            else positions
        )
    result = x[tuple(items)]
    after = result.ndim - arrays[0] - len(extents)
    return ragged.make(result, [*[None] * arrays[0], *extents, *[None] * after])


def _without_traced_slices(x: Value, key: Key) -> tuple[Value, Key]:
    """A view that has had the traced slices of an index applied, and the rest of the index."""
    traced = [isinstance(item, slice) and is_traced(item) for item in key]
    if not any(traced):
        return x, key
    slices: list[Value] = []
    for item, is_slice in zip(key, traced, strict=True):
        is_mask = getattr(getattr(item, "dtype", None), "kind", "") == "b"
        count = 0 if item is None else item.ndim if is_mask else 1
        slices += [item] if is_slice or item is ... else [_ALL] * count
    rest = tuple(_ALL if is_slice else item for item, is_slice in zip(key, traced, strict=True))
    return get_elements(x, tuple(slices)), rest


def _needs_padding(key: Key) -> bool:
    return any(isinstance(item, Ragged) or _is_traced_mask(item) for item in key)


def _is_left_to_tensors(x: Value) -> bool:
    """Whether it has unknown sizes, or labels from pandas, which its own indexing sees to."""
    return isinstance(x, Tensor) and (is_unknown(*x.shape) or hasattr(x, "_layout") or x._is_scalar)


def get_elements(x: Tensor | Ragged | Array, key: Key) -> Value:
    """`x[key]`."""
    if _is_left_to_tensors(x):
        return operand(x)[key[0] if len(key) == 1 else key]
    if all(map(_is_basic, key)):
        path, extents = _locate_basic(x, key)
        if not extents and not any(item is ... for item in key):
            return windows.value_at(path)
        return ragged.make(windows.view_at(path), extents)
    x, key = _without_traced_slices(x, key)
    values = x if isinstance(x, Ragged) else as_tensor(operand(x))
    if _is_one_mask(key):
        return _under_mask(values, key[0])
    if isinstance(values, Ragged):
        raise unsupported("indexing by an array")
    return _gather(values, key) if _needs_padding(key) else values[key]


def assign(path: Path, extents: Sequence[Extent | None], value: Value) -> None:
    """Write a value, of any shape that broadcasts and of any dtype, to all of an array."""
    old = windows.value_at(path)
    if any(extents):
        write(path, ragged.fitted_to(Ragged(old, tuple(extents)), value))
        return
    if isinstance(value, Ragged):
        (_, value), left_over = ragged.align([old, value])
        if any(left_over):
            raise unsupported("an axis of length 1 that is assigned to")
    write(path, broadcast_to_target(to_tensor(value, old.dtype), old.shape))


def _scattered(x: Tensor, key: Key, value: Value) -> Tensor:
    """`x` after `x[key] = value`, where the number of elements is traced."""
    if _is_one_mask(key) and isinstance(key[0], Tensor):
        return ragged.fitted_to(_under_mask(x, key[0]), value).reshape(x.shape)
    size = int(x.size)
    places = _gather(range_in_parts(size).reshape(x.shape), key)
    # The padding is written to one more element, which is then dropped.
    longer = concatenate([x.reshape(-1), zeros(1, x.dtype)])
    if isinstance(places, Ragged):
        blank = Ragged(zeros(places.padded.shape, x.dtype), places.extents)
        places, value = places.filled(size), ragged.fitted_to(blank, value)
    return with_item(longer, places, value)[:size].reshape(x.shape)


def _check_assignable(x: Tensor | Ragged | Array) -> None:
    if isinstance(x, np.ndarray) and not x.flags.writeable:
        raise ValueError("assignment destination is read-only")
    if isinstance(x, Tensor) and x._is_scalar:
        raise TypeError("a number does not support item assignment")


def set_all_elements(x: Tensor | Array, changed: Tensor) -> None:
    """Give `x` the values of a copy that has been written to. This costs no more than that did."""
    _check_assignable(x)
    write(locate(x), changed)


def set_elements(x: Tensor | Ragged | Array, key: Key, value: Value) -> None:
    """`x[key] = value`."""
    _check_assignable(x)
    if not _is_left_to_tensors(x) and all(map(_is_basic, key)):
        assign(*_locate_basic(x, key), value)
        return
    x, key = _without_traced_slices(x, key)
    if isinstance(x, Ragged):
        if not _is_one_mask(key) or isinstance(value, Ragged) or np.ndim(value):
            raise unsupported("assigning through an index array")
        assign(locate(x.padded), x.extents, ragged.elementwise(np.where, key[0], value, x))
        return
    old = up_to_date(target := as_array(x))
    try:
        if isinstance(value, Ragged) or any(isinstance(item, Ragged) for item in key):
            raise unsupported("assigning through a fixed index array")
        new = with_item(old, key, value)
    except TracingError:
        if not _needs_padding(key):
            raise
        new = _scattered(old, key, value)
    write(locate(target), new)
