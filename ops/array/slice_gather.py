"""The ops behind indexing. `indexing` turns the user's index into these."""

import functools
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from unified.core.attributes import (
    Attribute,
    check_axis,
    check_axis_from_front,
    check_flag,
    check_key,
    check_shape,
    check_size,
    or_none,
    tuple_of,
)
from unified.core.dims import Size, differ
from unified.core.dtypes import int64, uint64
from unified.core.errors import DTypeError, IndexingError, ShapeError
from unified.core.handles import Array
from unified.core.memory import detached
from unified.core.opdef import Elements, Kind, Update, define
from unified.core.shapes import (
    Key,
    broadcast_shapes,
    gathered_shape,
    indexed_axes,
    out_of_range,
    sliced_shape,
)
from unified.core.spec import Shape, TensorSpec
from unified.ops.basic.shaping import define_movement


@functools.lru_cache(maxsize=1024)
def numpy_key(key: Key) -> tuple[int | slice | None, ...]:
    """The key as NumPy writes it."""
    return tuple([slice(*entry) if isinstance(entry, tuple) else entry for entry in key])


def _check_values(values: TensorSpec, expected: TensorSpec) -> None:
    if differ(values.shape, expected.shape) or values.dtype != expected.dtype:
        raise ShapeError(f"the values to place should be {expected}, but are {values}")


def _infer_slice(x: TensorSpec, key: Key) -> TensorSpec:
    return TensorSpec(sliced_shape(key, x.shape), x.dtype)


def _slice(x: ArrayLike, key: Key) -> Array:
    return detached(np.asarray(x)[numpy_key(key)])


def _set_slice(x: Array, values: ArrayLike, key: Key) -> None:
    x[numpy_key(key)] = values


_SET_SLICE = Update(lambda x, key: (x, numpy_key(key)), _set_slice)


def _infer_set_slice(x: TensorSpec, values: TensorSpec, key: Key) -> TensorSpec:
    _check_values(values, _infer_slice(x, key))
    return TensorSpec(x.shape, x.dtype)


def _unslice(values: Array, key: Key, shape: tuple[int, ...]) -> Array:
    result = np.zeros(shape, np.result_type(values))
    result[numpy_key(key)] = values
    return result


def _infer_unslice(values: TensorSpec, key: Key, shape: Shape) -> TensorSpec:
    return _infer_set_slice(TensorSpec(shape, values.dtype), values, key)


# `x[key]`; `x` with `x[key] = values`; and zeros with `zeros[key] = values`.
define_movement(
    "Slice",
    _slice,
    _infer_slice,
    attributes={"key": Attribute(check_key)},
    selects=True,
    gives_view=True,
)
define_movement(
    "SetSlice",
    _SET_SLICE.on_copy,
    _infer_set_slice,
    attributes={"key": Attribute(check_key)},
    arity=2,
    selects=True,
    update=_SET_SLICE,
)
define_movement(
    "Unslice",
    _unslice,
    _infer_unslice,
    attributes={"key": Attribute(check_key), "shape": Attribute(check_shape)},
)


def check_index(index: ArrayLike, size: int, axis: int | None) -> Array:
    """Positions counted from the front. With no axis they are class labels, never negative."""
    index = np.asarray(index)
    if index.dtype != int64:
        _infer_check_index(TensorSpec((), index.dtype), size, axis)
    elif not np.count_nonzero(index.view(uint64) >= size):  # Negative ones look huge.
        return index
    outside = (index < (0 if axis is None else -size)) | (index >= size)
    if outside.any():
        if axis is None:
            raise IndexingError(f"the label {index[outside][0]} is out of range for {size} classes")
        raise out_of_range(index[outside][0], axis, size)
    index = index.astype(int64, copy=False)
    return np.where(index < 0, index + size, index)


def _infer_check_index(index: TensorSpec, size: Size, axis: int | None) -> TensorSpec:
    if index.dtype.kind not in "iu":
        raise IndexingError(
            f"an index holds integers or booleans, not {index.dtype}; cast it with un.astype"
        )
    return TensorSpec(index.shape, int64)


# Gather and Scatter take only indices that have been through this.
define(
    "CheckIndex",
    check_index,
    _infer_check_index,
    attributes={"size": Attribute(check_size), "axis": Attribute(or_none(check_axis))},
    kind=Kind.ELEMENTWISE,
    can_raise=lambda index, size, axis: True,
)


_Axes: TypeAlias = tuple[int, ...] | None


def _infer_gather(
    x: TensorSpec, *indices: TensorSpec, axes: _Axes = None, key: Key | None = None
) -> TensorSpec:
    shape = x.shape if key is None else sliced_shape(key, x.shape)
    along = list(indexed_axes(axes, len(indices)))
    fits = 0 < len(indices) == len(along) and along == sorted({*along} & {*range(len(shape))})
    if not fits or any(index.dtype != int64 for index in indices):
        raise DTypeError(f"{x} takes one int64 index for each of some of its axes, in their order")
    try:
        picked = broadcast_shapes("indexing", *(index.shape for index in indices))
    except ShapeError as error:
        raise IndexingError(error.args[0]) from None
    return TensorSpec(gathered_shape(shape, along, picked), x.dtype)


def _numpy_index(x: Array, indices: Sequence[Array], axes: _Axes, key: Key | None) -> Elements:
    """A view of `x`, and the index that picks from it what a Gather does."""
    if key is not None:
        x = x[numpy_key(key)]
    if axes is None:
        return x, tuple(indices)
    first = axes[0]
    if axes[-1] - first >= len(axes):  # NumPy would put the picked axes in front.
        later = [axis for axis in range(first, x.ndim) if axis not in axes]
        x = x.transpose(*range(first), *axes, *later)
    return x, (*[slice(None)] * first, *indices)


def _gather(x: Array, *indices: Array, axes: _Axes = None, key: Key | None = None) -> Array:
    part, index = _numpy_index(x, indices, axes, key)
    return part[index]


def _scatter(
    x: Array,
    values: ArrayLike,
    *indices: Array,
    accumulate: bool,
    unique: bool = False,
    axes: _Axes = None,
    key: Key | None = None,
) -> None:
    if not (accumulate or unique):  # NumPy writes in memory order, and the last write has to win.
        indices = tuple([np.array(index, order="C") for index in indices])
        values = np.array(values, order="C")
    part, index = _numpy_index(x, indices, axes, key)
    if not accumulate:
        part[index] = values
    elif unique or not any(map(np.ndim, indices)):
        part[index] += values
    else:
        np.add.at(part, index, values)


def _scattered_to(
    x: Array, *indices: Array, axes: _Axes = None, key: Key | None = None, **_: bool
) -> Elements:
    return _numpy_index(x, indices, axes, key)


_SCATTER = Update(_scattered_to, _scatter)


def _infer_scatter(
    x: TensorSpec,
    values: TensorSpec,
    *indices: TensorSpec,
    accumulate: bool,
    unique: bool = False,
    axes: _Axes = None,
    key: Key | None = None,
) -> TensorSpec:
    _check_values(values, _infer_gather(x, *indices, axes=axes, key=key))
    return TensorSpec(x.shape, x.dtype)


# Where a Gather or a Scatter reaches. Its indices run along `axes` of `x[key]`: by default, along
# the first axes of all of `x`. The axes that they make stand where the first of those was.
_PLACE = {
    "axes": Attribute(or_none(tuple_of(check_axis_from_front)), None),
    "key": Attribute(or_none(check_key), None),
}
# The elements at that place; and `x` with values written there, or added in. `unique` is the
# caller's word that no element is named twice.
define_movement("Gather", _gather, _infer_gather, attributes=_PLACE, arity=None, selects=True)
define_movement(
    "Scatter",
    _SCATTER.on_copy,
    _infer_scatter,
    attributes={"accumulate": Attribute(check_flag), "unique": Attribute(check_flag, False)}
    | _PLACE,
    arity=None,
    selects=True,
    update=_SCATTER,
)
