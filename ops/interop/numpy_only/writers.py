"""The functions that write to their first argument, which is a tensor."""

from typing import Any

import numpy as np

from unified.core import dims
from unified.core.dims import Size, is_unknown, same
from unified.core.dtypes import bool_, int64
from unified.core.errors import ArgumentError, DTypeError, IndexingError
from unified.core.spec import promote
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, as_tensor, holds_tensors
from unified.ops.array.diagonals import fill_diagonal
from unified.ops.array.indexing import take_along_axis
from unified.ops.basic.creation import arange, to_tensor
from unified.ops.basic.shaping import broadcast_to, reshape
from unified.ops.effects.checks import require
from unified.ops.interop.counterparts import answers
from unified.ops.interop.writing import (
    as_mask,
    mask_for,
    put_flat,
    put_in_turn,
    repeated_to,
    write_where,
)


def in_range(positions: Any, size: Size, mode: str) -> Any:
    """Positions among `size` elements, by NumPy's `mode` for those that are out of range."""
    if mode not in ("raise", "wrap", "clip"):
        raise ArgumentError(f"mode should be 'raise', 'wrap' or 'clip', not {mode!r}")
    if isinstance(positions, Tensor) or holds_tensors(positions) or is_unknown(size):
        positions = to_tensor(positions)
    else:  # Kept in NumPy, they tell which elements are written even in a trace.
        positions = np.asarray(positions)
    if positions.dtype.kind in "fc" and not same(positions.size, 0):
        raise DTypeError(f"positions are integers, not {positions.dtype}")
    positions = positions.astype(int64)
    if mode == "clip":
        return np.clip(positions, 0, size - 1)
    if mode == "raise":
        is_inside = (positions >= -size) & (positions < size)
        require(is_inside, "index {} is out of range", positions, error=IndexingError)
    return positions % dims.maximum(size, 1)


@answers(np.copyto)
def _copyto(
    dst: Tensor, src: TensorLike, casting: Any = "same_kind", where: TensorLike = True
) -> None:
    src = as_tensor(src)
    dtype = promote(dst._handle, src._handle) if src._handle.weak else src.dtype
    if not np.can_cast(dtype, dst.dtype, casting):
        raise DTypeError(f"copyto cannot cast {dtype} to {dst.dtype} under the rule {casting!r}")
    write_where(dst, None if where is True else as_mask(where), src)


@answers(np.put)
def _put(a: Tensor, ind: TensorLike, v: TensorLike, mode: str = "raise") -> None:
    put_flat(a, in_range(ind, a.size, mode), v)


@answers(np.putmask)
def _putmask(a: Tensor, mask: TensorLike, values: TensorLike) -> None:
    mask, values = mask_for(a, mask), to_tensor(values, a.dtype)
    if not same(values.size, 0):
        write_where(a, mask, repeated_to(values, a.shape))


@answers(np.place)
def _place(arr: Tensor, mask: TensorLike, vals: TensorLike) -> None:
    if same(as_tensor(vals).size, 0):
        require(~to_tensor(mask, bool_), "place cannot insert from an empty array")
    put_in_turn(arr, mask, vals)


@answers(np.fill_diagonal)
def _fill_diagonal(a: Tensor, val: TensorLike, wrap: bool = False) -> None:
    if wrap and a.ndim == 2:
        put_flat(a, np.arange(0, int(a.size), int(a.shape[1]) + 1), val)
    else:
        fill_diagonal(a, val)


@answers(np.put_along_axis)
def _put_along_axis(arr: Tensor, indices: TensorLike, values: TensorLike, axis: int | None) -> None:
    places = reshape(arange(arr.size), arr.shape)
    positions = take_along_axis(places, indices, axis)
    put_flat(arr, positions, broadcast_to(values, positions.shape))
