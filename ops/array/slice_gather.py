"""The ops behind indexing. `indexing` turns the user's index into these."""

import numpy as np
from numpy.typing import ArrayLike

from unified.core.attributes import (
    Attribute,
    check_axis,
    check_flag,
    check_key,
    check_shape,
    check_size,
    or_none,
)
from unified.core.dims import Size, differ
from unified.core.dtypes import int64
from unified.core.errors import DTypeError, IndexingError, ShapeError
from unified.core.handles import Array
from unified.core.opdef import Kind, define
from unified.core.shapes import Key, broadcast_shapes, out_of_range, sliced_shape
from unified.core.spec import Shape, TensorSpec
from unified.ops.basic.shaping import define_movement


def numpy_key(key: Key) -> tuple[int | slice | None, ...]:
    """The key as NumPy writes it."""
    return tuple([slice(*entry) if isinstance(entry, tuple) else entry for entry in key])


def _check_values(values: TensorSpec, expected: TensorSpec) -> None:
    if differ(values.shape, expected.shape) or values.dtype != expected.dtype:
        raise ShapeError(f"the values to place should be {expected}, but are {values}")


def _infer_slice(x: TensorSpec, key: Key) -> TensorSpec:
    return TensorSpec(sliced_shape(key, x.shape), x.dtype)


def _set_slice(x: ArrayLike, values: ArrayLike, key: Key) -> Array:
    result = np.array(x)
    result[numpy_key(key)] = values
    return result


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
    lambda x, key: np.asarray(x)[numpy_key(key)],
    _infer_slice,
    attributes={"key": Attribute(check_key)},
    selects=True,
)
define_movement(
    "SetSlice",
    _set_slice,
    _infer_set_slice,
    attributes={"key": Attribute(check_key)},
    arity=2,
    selects=True,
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
    _infer_check_index(TensorSpec((), index.dtype), size, axis)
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


def _infer_gather(x: TensorSpec, *indices: TensorSpec) -> TensorSpec:
    if not 0 < len(indices) <= x.ndim or any(index.dtype != int64 for index in indices):
        raise DTypeError(f"{x} takes one int64 index for each of its first axes")
    try:
        picked = broadcast_shapes("indexing", *(index.shape for index in indices))
    except ShapeError as error:
        raise IndexingError(error.args[0]) from None
    return TensorSpec(picked + x.shape[len(indices) :], x.dtype)


def _scatter(
    x: ArrayLike, values: ArrayLike, *indices: Array, accumulate: bool, unique: bool = False
) -> Array:
    result = np.array(x)
    if accumulate:
        np.add.at(result, indices, values)
    else:
        # NumPy writes in memory order, and the last write has to win.
        result[tuple(np.array(index, order="C") for index in indices)] = np.array(values, order="C")
    return result


def _infer_scatter(
    x: TensorSpec, values: TensorSpec, *indices: TensorSpec, accumulate: bool, unique: bool = False
) -> TensorSpec:
    _check_values(values, _infer_gather(x, *indices))
    return TensorSpec(x.shape, x.dtype)


# `x[indices]`; and `x` with `x[indices] = values`, or with the values added in. `unique` is the
# caller's word that no place is named twice.
define_movement("Gather", lambda x, *indices: x[indices], _infer_gather, arity=None, selects=True)
define_movement(
    "Scatter",
    _scatter,
    _infer_scatter,
    attributes={"accumulate": Attribute(check_flag), "unique": Attribute(check_flag, False)},
    arity=None,
    selects=True,
)
