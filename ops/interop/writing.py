"""NumPy's writes: to `out=`, by a mask, and by flat positions, which repeat too few values."""

from typing import Any

import numpy as np

from unified.core import dims
from unified.core.dims import is_unknown, same
from unified.core.dtypes import bool_, int64
from unified.core.errors import (
    ArgumentError,
    DroppedGradientError,
    DTypeError,
    ShapeError,
    TracingError,
)
from unified.core.handles import Array
from unified.core.shapes import broadcasts_to
from unified.core.spec import Shape
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike
from unified.graph.sizes import require_equal
from unified.ops.basic.creation import arange, to_tensor
from unified.ops.basic.shaping import ravel, reshape
from unified.ops.math.logic import where
from unified.ops.reductions.cumulative import cumsum


def as_mask(given: TensorLike) -> Tensor:
    """The option `where=`. As in NumPy, a list may hold numbers, but an array only booleans."""
    if isinstance(given, Tensor | np.ndarray) and given.dtype != bool_:
        raise DTypeError(f"where= takes booleans, not {given.dtype}; write a comparison")
    return to_tensor(given, bool_)


def write_where(target: Tensor, mask: Tensor | None, values: TensorLike) -> None:
    """Write the elements of `values` that the mask picks. Both are broadcast to the target."""
    if mask is not None:
        if not broadcasts_to(mask.shape, target.shape):
            raise ShapeError(f"a mask of shape {mask.shape} does not fit the shape {target.shape}")
        values = where(mask, to_tensor(values, target.dtype), target._taken_again())
    target[...] = values


def store_in_out(
    result: Tensor,
    out: Tensor | Array | None,
    name: str,
    mask: Tensor | None = None,
    casting: Any = "same_kind",
    *,
    broadcasts: bool = True,
) -> Tensor | Array:
    """What NumPy's function `name` gives: `out`, with the result written to it, or the result."""
    if out is None or out is Ellipsis:  # type: ignore[comparison-overlap]
        # What the mask leaves out, NumPy leaves unset.
        return result if mask is None else where(mask, result, False)
    if not isinstance(out, Tensor | np.ndarray):
        raise ArgumentError(f"{name} takes an array for out=, not a {type(out).__name__}")
    if not np.can_cast(result.dtype, out.dtype, casting):
        raise ArgumentError(f"{name} cannot store {result.dtype} in an output of {out.dtype}")
    if not broadcasts:
        message = f"{name} gives the shape {result.shape}, but out= has the shape {out.shape}"
        if not require_equal(result.shape, out.shape, message):
            raise ShapeError(message)
    if isinstance(out, Tensor):
        write_where(out, mask, result)
        return out
    try:
        if mask is None:
            out[...] = result
        else:
            np.copyto(out, np.asarray(result), casting, np.asarray(mask))
    except (DroppedGradientError, TracingError) as error:
        raise type(error)(
            f"{name} cannot write a traced or differentiated tensor into a NumPy array. Decorate "
            "the function with un.convert, write a = a + t in place of a += t, or make the array "
            "a tensor, as with un.zeros"
        ) from None
    return out


def repeated_to(values: Tensor, shape: Shape) -> Tensor:
    """The elements of `values`, of which there are some, over and over until they fill a shape."""
    count = dims.product(shape)
    values = ravel(values)
    if not same(values.size, count):
        values = values[arange(count) % values.size]
    return reshape(values, shape, copy=True)


def split_positions(positions: Any, shape: Shape) -> tuple[Any, ...]:
    """The index along each axis of flat positions, an array or a tensor, that are in range."""
    index = []
    for size in shape[:0:-1]:
        size = dims.maximum(size, 1)
        positions, last = positions // size, positions % size
        index.append(last)
    return (positions, *index[::-1])


def put_flat(target: Tensor, positions: Any, values: TensorLike) -> None:
    """Write to the elements at these flat positions, which are in range."""
    values = to_tensor(values, target.dtype)
    if same(values.size, 0) or same(positions.size, 0):
        return
    if is_unknown(*target.shape):
        positions = to_tensor(positions)
    index = split_positions(positions, target.shape)
    (target if target.ndim else target[None])[index] = repeated_to(values, positions.shape)


def mask_for(target: Tensor, mask: TensorLike) -> Tensor:
    """A mask with as many elements as the target, in its shape."""
    mask = to_tensor(mask, bool_)
    if not require_equal(mask.size, target.size):
        raise ShapeError(f"the mask has {mask.size} elements, but the array has {target.size}")
    return reshape(mask, target.shape)


def put_in_turn(target: Tensor, mask: TensorLike, values: TensorLike) -> None:
    """Give the first value to the first element that the mask picks, and so on."""
    mask, values = mask_for(target, mask), ravel(to_tensor(values, target.dtype))
    if same(values.size, 0):
        return
    turns = (cumsum(mask, dtype=int64) - 1) % values.size
    write_where(target, mask, reshape(values[turns], target.shape))
