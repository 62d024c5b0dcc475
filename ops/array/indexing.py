"""NumPy's indexing, in terms of the ops in `slice_gather`."""

from collections.abc import Callable
from types import EllipsisType
from typing import Any, SupportsIndex, TypeAlias, TypeGuard, cast

import numpy as np
from attrs import mutable

from unified.core.context import current_frame
from unified.core.dims import Size, same, symbols_in
from unified.core.dtypes import bool_, int64
from unified.core.errors import DTypeError, IndexingError, ShapeError, TracingError
from unified.core.handles import Array, ArrayHandle
from unified.core.memory import is_large
from unified.core.shapes import Key, broadcast_shapes, broadcasts_to, normalize_axis, sliced_shape
from unified.core.spec import Shape, as_size, promote
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply, as_tensor, holds_tensors
from unified.core.tensor.inputs import to_array
from unified.core.writes import Region, stamp
from unified.graph.sizes import require_equal
from unified.ops.array.slice_gather import numpy_key
from unified.ops.basic.creation import arange, full, to_tensor
from unified.ops.basic.shaping import moveaxis, ravel, reshape
from unified.ops.basic.viewing import as_view
from unified.ops.math.logic import where

_WHOLE_AXIS = (None, None, None)
_BASIC = (int, slice, type(None), type(Ellipsis))
# Writing at a list of positions costs about this many times as much, for each, as `where` does.
_LEAST_ELEMENTS_PER_PICK = 32

#: One item of an index. The tuple is a slice's start, stop and step.
_Entry: TypeAlias = (
    int | tuple[Size | None, Size | None, Size | None] | Tensor | EllipsisType | None
)


@mutable(eq=False)  # Every indexing makes one, and a frozen record is slower to make.
class _Index:
    """An index in two stages: a basic key, then positions along some axes of its result."""

    key: Key
    positions: dict[int, Tensor]
    #: Where NumPy puts the axes that the positions make.
    destination: int

    @property
    def place(self) -> dict[str, object]:
        """The attributes with which a Gather or a Scatter reaches these elements."""
        axes = tuple(self.positions)
        return {
            "axes": None if axes[-1] < len(axes) else axes,
            "key": None if all(entry == _WHOLE_AXIS for entry in self.key) else self.key,
        }

    @property
    def picked_shape(self) -> Shape:
        try:
            return broadcast_shapes("indexing", *(x.shape for x in self.positions.values()))
        except ShapeError as error:
            raise IndexingError(error.args[0]) from None

    @property
    def placed_axes(self) -> tuple[range, range] | None:
        """The axes that the positions make: where a Gather puts them, and where NumPy does.

        None if that is the same.
        """
        first = next(iter(self.positions))
        if first == self.destination or not (count := len(self.picked_shape)):
            return None
        return range(first, first + count), range(self.destination, self.destination + count)


def _slice_bound(value: SupportsIndex | None) -> Size | None:
    try:
        return value if value is None or type(value) is int else as_size(value)
    except TracingError as error:
        raise TracingError(
            "a slice's bounds set its shape, so they cannot be traced outside un.convert, nor "
            "along an unknown size; "
            f"index with start + un.arange(length) instead. {error.args[0]}"
        ) from None
    except TypeError:
        raise IndexingError(f"a slice's bounds are integers or None, not {value!r}") from None


def _parse_entry(item: Any) -> _Entry:
    """One item of an index as None, Ellipsis, an int, a slice's triple, or a tensor."""
    if item is None or item is Ellipsis or type(item) is int:
        return item
    if isinstance(item, slice):
        if (step := _slice_bound(item.step)) == 0:
            raise ShapeError("a slice's step cannot be 0")
        return _slice_bound(item.start), _slice_bound(item.stop), step
    if isinstance(item, np.integer):
        return int(item)
    try:
        tensor = as_tensor(item)
    except DTypeError:
        raise IndexingError(
            f"cannot index with a {type(item).__name__}; use integers, slices, None, ..., "
            "or arrays of integers or booleans"
        ) from None
    return (
        to_tensor(tensor, dtype=int64)
        if isinstance(item, list | tuple) and not tensor.size
        else tensor
    )


def _is_mask(entry: object) -> TypeGuard[Tensor]:
    return isinstance(entry, Tensor) and entry.dtype == bool_


def _axes_used(entry: object) -> int:
    if entry is None or entry is Ellipsis:
        return 0
    return entry.ndim if _is_mask(entry) else 1


def _check_mask(mask: Tensor, shape: Shape) -> None:
    # As in NumPy, an axis of size 0 in a mask fits any axis.
    if mask.ndim != len(shape) or any(
        not same(n, 0) and not require_equal(n, m) for n, m in zip(mask.shape, shape, strict=True)
    ):
        raise IndexingError(f"a mask of shape {mask.shape} cannot index axes of shape {shape}")


def known_values(x: TensorLike, result: str, repair: str) -> Array:
    """Values that set the shape of `result`, or an error that names the repair if it is traced."""
    if not isinstance(x, Tensor) and not holds_tensors(x):
        return to_array(x, copy=None)
    try:
        return as_tensor(x).numpy()
    except TracingError:
        raise TracingError(
            f"the shape of {result} depends on values, so it cannot be traced or mapped; {repair}"
        ) from None


def _true_positions(mask: Tensor) -> list[Tensor]:
    repair = (
        "use un.where(mask, x, other) or x[mask] = scalar, or decorate with un.convert and give "
        "the mask a fixed size"
    )
    values = known_values(mask, "x[mask]", repair)
    return [to_tensor(positions) for positions in np.nonzero(np.atleast_1d(values))]


def _parse(index: object, shape: Shape) -> _Index:
    if type(index) is int and shape:
        return _Index((index,) + (_WHOLE_AXIS,) * (len(shape) - 1), {}, 0)
    entries = [*map(_parse_entry, index)] if isinstance(index, tuple) else [_parse_entry(index)]
    if len(entries) <= len(shape) and {*map(type, entries)} <= {int, tuple}:  # The commonest kind.
        whole_axes = [_WHOLE_AXIS] * (len(shape) - len(entries))
        return _Index(cast(Key, (*entries, *whole_axes)), {}, 0)
    spare = len(shape) - sum(map(_axes_used, entries))
    ellipses = sum(entry is Ellipsis for entry in entries)
    if spare < 0:
        raise IndexingError(f"too many indices: {len(shape) - spare} for a tensor of shape {shape}")
    if ellipses > 1:
        raise IndexingError("an index can hold only one ellipsis (...)")
    if len(entries) == 1 and isinstance(rows := entries[0], Tensor) and not _is_mask(rows):
        checked = apply("CheckIndex", rows, size=shape[0], axis=0)
        return _Index((_WHOLE_AXIS,) * len(shape), {0: checked}, 0)
    advanced = any(isinstance(entry, Tensor) for entry in entries)
    key: list[Any] = []
    positions: dict[int, Tensor] = {}
    places, axis = [], 0
    for place, entry in enumerate(entries if ellipses else [*entries, Ellipsis]):
        if entry is Ellipsis:
            key += [_WHOLE_AXIS] * spare
            axis += spare
            continue
        if _is_mask(entry):
            _check_mask(entry, shape[axis : axis + entry.ndim])
            positions.update(enumerate(_true_positions(entry), len(key)))
            key += [_WHOLE_AXIS] * entry.ndim if entry.ndim else [None]
            places.append(place)
        elif isinstance(entry, Tensor) or (advanced and isinstance(entry, int)):
            positions[len(key)] = apply("CheckIndex", entry, size=shape[axis], axis=axis)
            key.append(_WHOLE_AXIS)
            places.append(place)
        else:
            key.append(entry)
        axis += _axes_used(entry)
    adjacent = bool(places) and places[-1] - places[0] == len(places) - 1
    return _Index(tuple(key), positions, min(positions) if adjacent else 0)


def _slice(x: Tensor, key: Key) -> Tensor:
    return x if all(entry == _WHOLE_AXIS for entry in key) else apply("Slice", x, key=key)


def _known(positions: Tensor) -> Array | None:
    """Their values, if those are at hand."""
    handle = positions._handle if current_frame().scope.owns(positions) else None
    return handle.numpy() if isinstance(handle, ArrayHandle) else None


def _cover(index: object) -> Callable[[Array], Array]:
    """For an index of single positions, some traced: the view of all that it may pick."""

    def as_slice(position: int) -> slice:
        return slice(position, position + 1 or None)  # Unlike the position, it is never refused.

    items = [
        as_slice(int(item)) if isinstance(item, int | np.ndarray) else item
        for item in _numpy_index(index)
    ]
    return lambda x: x[tuple(items)]


def _locate(x: Array, index: _Index, positions: dict[int, Array | None]) -> Array:
    """The view that NumPy would make of `x`. A position that is not known counts as 0."""
    sliced = x[(*numpy_key(index.key), ...)]
    if not positions:
        return sliced
    if not sliced.size:  # A traced position into an empty axis is an error only once it runs.
        return np.empty([n for i, n in enumerate(sliced.shape) if i not in positions], x.dtype)
    axes = range(sliced.ndim)
    return sliced[(*(int(positions[i] or 0) if i in positions else slice(None) for i in axes), ...)]


def _numpy_index(index: object) -> tuple[Any, ...]:
    """An index for a NumPy array that picks the same elements, or more where this one is traced."""
    items: list[Any] = []
    for item in index if isinstance(index, tuple) else (index,):
        if isinstance(entry := _parse_entry(item), Tensor):
            values = _known(entry)
            items += [slice(None)] * _axes_used(entry) if values is None else [values]
        else:
            items.append(slice(*entry) if isinstance(entry, tuple) else entry)
    return tuple(items)


def region_of(index: object) -> Region:
    """The elements that a write to `x[index]` may reach."""
    picks = _numpy_index(index)

    def mark(times: Array, time: int) -> None:
        try:
            times[picks] = stamp(times, time)
        except (IndexError, TracingError):  # The call will raise, or a bound is an unknown size.
            times[...] = stamp(times, time)

    return mark


def _take(x: Tensor, index: _Index) -> Tensor:
    if not index.positions:
        return apply("Slice", x, key=index.key)
    picked = apply("Gather", x, *index.positions.values(), **index.place)
    return moveaxis(picked, *moved).copy() if (moved := index.placed_axes) else picked


def broadcast_to_target(value: Tensor, shape: Shape) -> Tensor:
    """`value` broadcast to the shape of the elements that it replaces."""
    extra = max(value.ndim - len(shape), 0)
    if not all(require_equal(size, 1) for size in value.shape[:extra]) or not broadcasts_to(
        value.shape[extra:], shape
    ):
        raise ShapeError(
            f"cannot assign a value of shape {value.shape} to elements of shape {shape}"
        )
    value = reshape(value, value.shape[extra:]) if extra else value
    return value if same(value.shape, shape) else apply("BroadcastTo", value, shape=shape)


def _put(x: Tensor, index: _Index, value: Tensor, *, accumulate: bool = False) -> Tensor:
    if not index.positions:
        value = broadcast_to_target(value, sliced_shape(index.key, x.shape))
        value = _slice(x, index.key) + value if accumulate else value
        return apply("SetSlice", x, value, key=index.key)
    region = sliced_shape(index.key, x.shape)
    others = tuple([size for axis, size in enumerate(region) if axis not in index.positions])
    picked, at = index.picked_shape, index.destination
    value = broadcast_to_target(value, others[:at] + picked + others[at:])
    value = moveaxis(value, *moved[::-1]) if (moved := index.placed_axes) else value
    operands = x, value, *index.positions.values()
    return apply("Scatter", *operands, accumulate=accumulate, unique=not picked, **index.place)


def _has_ellipsis(index: object) -> bool:
    """With one, NumPy gives a view even of a single element."""
    if isinstance(index, tuple):
        return any(item is Ellipsis for item in index)
    return index is Ellipsis


def get_item(x: Tensor, index: object) -> Tensor:
    """`x[index]`."""
    parsed = _parse(index, x._handle.shape)
    result = _take(x if x._view is None else x._without_view(), parsed)
    # A scalar tensor as an index stands for a Python integer, as when it is a traced loop counter.
    is_array = result._handle.shape or (type(index) is not int and _has_ellipsis(index))
    if is_array and not (parsed.positions and parsed.picked_shape):
        known = (
            {axis: _known(x) for axis, x in parsed.positions.items()} if parsed.positions else {}
        )
        is_traced = known and any(position is None for position in known.values())
        return as_view(
            result,
            x,
            lambda parent: _take(parent, parsed),
            lambda parent, new: _put(parent, parsed, new),
            lambda array: _locate(array, parsed, known),
            cover=_cover(index) if is_traced else None,
        )
    if x._view is not None:
        x._warn_if_stale(lambda: _numpy_index(index))
    return result


def _as_full_mask(index: object, shape: Shape, value: Shape) -> Tensor | None:
    """An index with one mask as a mask for the whole tensor, if each place gets the same value.

    That needs no count of the places, so it can be traced.
    """
    if type(index) in _BASIC:
        return None
    items = index if isinstance(index, tuple) else (index,)
    arrays = [i for i, item in enumerate(items) if isinstance(item, Tensor | np.ndarray | list)]
    if len(arrays) != 1 or not _is_mask(mask := _parse_entry(items[at := arrays[0]])):
        return None
    before, after = items[:at], items[at + 1 :]
    shared = () if before or after else shape[mask.ndim :]
    if not broadcasts_to(value, shared) or (
        symbols_in(value) and not same(value, shared[len(shared) - len(value) :])
    ):
        return None
    if any(type(x) not in _BASIC for x in (*before, *after)):
        return None
    around = _parse((*before, *[slice(None)] * mask.ndim, *after), shape).key
    last = sum(map(_axes_used, before)) + mask.ndim
    if Ellipsis in before:
        last = len(shape) - sum(map(_axes_used, after))
    _check_mask(mask, masked := shape[last - mask.ndim : last])
    mask = full(masked, False) if same(mask.size, 0) else mask
    mask = reshape(mask, mask.shape + (1,) * (len(shape) - last))
    if all(entry == _WHOLE_AXIS for entry in around):
        return mask
    return mask & apply("Unslice", full(sliced_shape(around, shape), True), key=around, shape=shape)


def _picks_few(mask: Tensor, x: Tensor) -> bool:
    """Whether a mask is known to pick so little of a large tensor that writing in place pays."""
    if not (current_frame().has_values and isinstance(x._handle, ArrayHandle)):
        return False
    known = _known(mask) if is_large(x._handle) else None
    return (
        known is not None and int(np.count_nonzero(known)) <= known.size // _LEAST_ELEMENTS_PER_PICK
    )


def _update(x: Tensor, index: object, value: TensorLike, *, accumulate: bool) -> Tensor:
    value = to_tensor(value, dtype=x.dtype)
    if (mask := _as_full_mask(index, x.shape, value.shape)) is None or _picks_few(mask, x):
        return _put(x, _parse(index, x.shape), value, accumulate=accumulate)
    return where(mask, x + value if accumulate else value, x)


def with_item(x: Tensor, index: object, value: TensorLike) -> Tensor:
    """The value that `x[index] = value` gives to `x`."""
    return _update(x, index, value, accumulate=False)


def scatter_add(x: TensorLike, index: object, values: TensorLike, /) -> Tensor:
    """A new tensor: `x` with `values` added at `x[index]`, as `np.add.at` would leave it.

    Unlike `x[index] += values`, a place that is named several times gets every value.
    """
    x, values = to_tensor(x), as_tensor(values)
    if not np.can_cast(dtype := promote(x._handle, values._handle), x.dtype, "same_kind"):
        raise DTypeError(
            f"scatter_add cannot store {dtype} in a tensor of {x.dtype}; cast with un.astype first"
        )
    return _update(x, index, values, accumulate=True)


def along(x: Tensor, axis: int, start: Size | None, stop: Size | None) -> Tensor:
    """The slice `start:stop` of one axis."""
    return x[(*[slice(None)] * normalize_axis(axis, x.ndim), slice(start, stop))]


def take(x: TensorLike, indices: TensorLike, /, axis: int | None = None) -> Tensor:
    """The elements at these positions along `axis`; by default, of `x` flattened."""
    x, axis = (ravel(x), 0) if axis is None else (as_tensor(x), axis)
    positions = _parse_entry(indices) if isinstance(indices, list | tuple) else as_tensor(indices)
    if _is_mask(positions):
        positions = to_tensor(positions, dtype=int64)
    picked = get_item(x, (*[slice(None)] * normalize_axis(axis, x.ndim), positions))
    return to_tensor(picked, copy=True)


def index_along(positions: Tensor, axis: int, shape: Shape) -> list[Tensor]:
    """An index for each axis of this shape: `positions` for one, and all in turn for the others."""
    return [
        positions if i == axis else reshape(arange(size), (size, *[1] * (len(shape) - i - 1)))
        for i, size in enumerate(shape)
    ]


def pick_along(x: Tensor, positions: Tensor, axis: int) -> Tensor:
    """`take_along_axis`, for positions that need no check."""
    return apply("Gather", x, *index_along(positions, axis, x.shape))


def take_along_axis(x: TensorLike, indices: TensorLike, /, axis: int | None = -1) -> Tensor:
    """For each place in `indices`, the element of `x` at that position along `axis`."""
    x, axis = (ravel(x), 0) if axis is None else (as_tensor(x), axis)
    indices = as_tensor(indices)
    if indices.ndim != x.ndim:
        raise ShapeError(
            f"the indices {indices.shape} should have as many axes as the tensor {x.shape}"
        )
    axis = normalize_axis(axis, x.ndim)
    return pick_along(x, apply("CheckIndex", indices, size=x.shape[axis], axis=axis), axis)
