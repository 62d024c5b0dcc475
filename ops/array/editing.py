"""Adding and removing elements at positions, which set the shape and so cannot be traced."""

from typing import cast

import numpy as np

from unified.core.errors import IndexingError
from unified.core.handles import Array
from unified.core.shapes import normalize_axis
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike
from unified.ops.array.indexing import known_values, take
from unified.ops.basic.creation import full, to_tensor
from unified.ops.basic.shaping import concat, moveaxis, ravel, reshape, with_size


def _operand_and_axis(x: TensorLike, axis: int | None) -> tuple[Tensor, int]:
    x = to_tensor(x)
    return (ravel(x), 0) if axis is None else (x, normalize_axis(axis, x.ndim))


def _positions(name: str, given: TensorLike | slice, size: int, last: int) -> Array:
    """A slice, a mask or integers up to `last`, as positions along an axis of this size."""
    if isinstance(given, slice):
        return np.arange(size)[given]
    places = known_values(given, name, "give the positions as Python integers")
    if places.dtype.kind == "b" and places.shape == (size,):
        return np.flatnonzero(places)
    if places.size and (
        places.dtype.kind not in "iu"
        or places.ndim > 1
        or not -size <= places.min() <= places.max() <= last
    ):
        raise IndexingError(
            f"{name} takes a slice, a mask of {size} elements, or one or a list of integers from "
            f"{-size} to {last}, not {places}"
        )
    return places.astype(int)


def delete(x: TensorLike, /, obj: TensorLike | slice, axis: int | None = None) -> Tensor:
    """`x` without the positions `obj` along `axis`; by default, of `x` flattened."""
    x, axis = _operand_and_axis(x, axis)
    size = cast(int, x.shape[axis])  # NumPy finds the positions, and refuses an unknown size.
    return take(x, np.delete(np.arange(size), _positions("delete", obj, size, size - 1)), axis)


def insert(
    x: TensorLike, /, obj: TensorLike | slice, values: TensorLike, axis: int | None = None
) -> Tensor:
    """`x` with `values` put before the positions `obj` along `axis`; by default, flattened."""
    x, axis = _operand_and_axis(x, axis)
    size, new = cast(int, x.shape[axis]), to_tensor(values, x.dtype)
    places = _positions("insert", obj, size, size)
    new = reshape(new, (1,) * (x.ndim - new.ndim) + new.shape)
    if not places.ndim:
        new = moveaxis(new, 0, axis)
    count = new.shape[axis] if places.size == 1 else places.size  # One place takes any number.
    block = full(with_size(x.shape, axis, count), new)
    order = np.insert(np.arange(size), places, size + np.arange(cast(int, count)))
    return take(concat([x, block], axis=axis), order, axis)
