"""Picking and rearranging elements."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from unified.core import dims
from unified.core.context import current_frame
from unified.core.dims import is_unknown, same
from unified.core.dtypes import bool_, int64
from unified.core.errors import ArgumentError, DTypeError, ShapeError
from unified.core.handles import Array
from unified.core.shapes import normalize_axes, normalize_axis
from unified.core.spec import ShapeLike, as_shape, promote
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, as_result, as_tensor, holds_tensors
from unified.ops.array.diagonals import diag
from unified.ops.array.indexing import known_values, take, take_along_axis
from unified.ops.array.joining import hstack, split, vstack
from unified.ops.array.manipulation import broadcast_arrays, flip, meshgrid, swapaxes
from unified.ops.array.sets import flatnonzero
from unified.ops.basic.creation import arange, asarray, copy, to_tensor, zeros
from unified.ops.basic.shaping import as_integer, concat, moveaxis, ravel, reshape, stack
from unified.ops.basic.viewing import as_view
from unified.ops.batching.api import vmap
from unified.ops.effects.checks import require
from unified.ops.interop.counterparts import answers
from unified.ops.interop.numpy_only.writers import in_range
from unified.ops.interop.writing import repeated_to, split_positions
from unified.ops.math.logic import isnan, where
from unified.ops.reductions import reduce
from unified.ops.reductions.sorting import argsort, sort


@answers(np.rot90)
def _rot90(m: TensorLike, k: int = 1, axes: Sequence[int] = (0, 1)) -> Tensor:
    m = as_tensor(m)
    first, second = normalize_axes(tuple(axes), m.ndim)
    for _ in range(as_integer(k, "the number of turns") % 4):
        m = swapaxes(flip(m, second), first, second)
    return m[...]


@answers(np.rollaxis)
def _rollaxis(a: TensorLike, axis: int, start: int = 0) -> Tensor:
    a = as_tensor(a)
    axis, start = normalize_axis(axis, a.ndim), start + a.ndim if start < 0 else start
    start = normalize_axis(start, a.ndim + 1)
    return moveaxis(a, axis, start - (axis < start))


@answers(np.dsplit)
def _dsplit(ary: TensorLike, indices_or_sections: Any) -> Sequence[Tensor]:
    return split(ary, indices_or_sections, 2)


@answers(np.diagflat)
def _diagflat(v: TensorLike, k: int = 0) -> Tensor:
    return diag(ravel(v), k)


@answers(np.resize)
def _resize(a: TensorLike, new_shape: ShapeLike) -> Tensor:
    a, shape = to_tensor(a), as_shape(new_shape)
    return zeros(shape, a.dtype) if same(a.size, 0) else repeated_to(a, shape)


@answers(np.lib.stride_tricks.sliding_window_view)
def _sliding_window_view(x: TensorLike, window_shape: ShapeLike, axis: Any = None) -> Tensor:
    tensor, widths = as_tensor(x), tuple(map(int, as_shape(window_shape)))
    given = range(tensor.ndim) if axis is None else np.atleast_1d(axis).tolist()
    axes = [normalize_axis(i, tensor.ndim) for i in given]
    if len(axes) != len(widths):
        raise ShapeError(f"a window of shape {widths} cannot slide along {len(axes)} axes")

    def windows(whole: Tensor) -> Tensor:
        for i, width in zip(axes, widths, strict=True):
            size = whole.shape[i]
            if not is_unknown(size) and size < width:
                raise ShapeError(f"a window of {width} does not fit in an axis of size {size}")
            positions = arange(size - width + 1)[:, None] + arange(width)
            whole = moveaxis(take(whole, positions, i), i + 1, -1)
        return copy(whole)

    def locate(array: Array) -> Array:
        along: Any = tuple(axes)
        return np.lib.stride_tricks.sliding_window_view(array, widths, along)

    return as_view(windows(tensor._without_view()), x, windows, None, locate)


@answers(np.take)
def _take(
    a: TensorLike, indices: TensorLike, axis: int | None = None, *, mode: str = "raise"
) -> Tensor:
    a = as_tensor(a)
    size = a.size if axis is None else a.shape[normalize_axis(axis, a.ndim)]
    return take(a, in_range(indices, size, mode), axis)


@answers(np.compress)
def _compress(condition: TensorLike, a: TensorLike, axis: int | None = None) -> Tensor:
    chosen = known_values(condition, "compress", "use un.where(condition, x, other)")
    if chosen.ndim != 1:
        raise ShapeError(f"the condition should be a vector, not of shape {chosen.shape}")
    return take(a, np.flatnonzero(chosen), axis)


@answers(np.extract)
def _extract(condition: TensorLike, arr: TensorLike) -> Tensor:
    is_tensor = isinstance(condition, Tensor) or holds_tensors(condition)
    return _compress(ravel(condition) if is_tensor else np.ravel(np.asarray(condition)), arr)


@answers(np.choose)
def _choose(a: TensorLike, choices: Any, *, mode: str = "raise") -> Tensor:
    options = [as_tensor(x) for x in choices]
    dtype = promote(*(x._handle for x in options))
    if mode == "raise":
        require(to_tensor(a) >= 0, "choose has no choice {}", a)
        require(to_tensor(a) < len(options), "choose has no choice {}", a)
    picks = in_range(a, len(options), mode)
    picks, *options = broadcast_arrays(picks, *(to_tensor(x, dtype) for x in options))
    return as_result(copy(take_along_axis(stack(options), picks[None], 0)[0]))


@answers(np.piecewise)
def _piecewise(
    x: TensorLike, condlist: Any, funclist: Sequence[Any], *args: object, **kw: object
) -> Tensor:
    """Each function is given all of `x`, as the number of elements in its piece may be traced."""
    x, masks = to_tensor(x), to_tensor(condlist, bool_)
    conditions = list(masks) if masks.ndim > x.ndim else [masks]
    if len(funclist) == len(conditions) + 1:
        conditions.append(~reduce.any(stack(conditions), 0))
    if len(funclist) != len(conditions):
        count = len(conditions)
        raise ArgumentError(f"with {count} conditions, give {count} or {count + 1} functions")
    result = zeros(x.shape, x.dtype)
    for condition, piece in zip(conditions, funclist, strict=True):
        values = piece(x.flatten(), *args, **kw) if callable(piece) else piece
        values = to_tensor(values, x.dtype)
        values = reshape(values, x.shape) if same(values.size, x.size) else values
        result = where(condition, values, result)
    return asarray(result)


@answers(np.apply_along_axis)
def _apply_along_axis(
    func1d: Callable[..., TensorLike], axis: int, arr: TensorLike, *args: object, **kwargs: object
) -> Tensor:
    x = as_tensor(arr)
    axis = normalize_axis(axis, x.ndim)
    rows = moveaxis(x, axis, -1)

    def of_row(row: Tensor) -> Tensor:
        return to_tensor(func1d(row, *args, **kwargs))

    lines = reshape(rows, (dims.product(rows.shape[:-1]), rows.shape[-1]))
    # Eagerly it may branch on its row, as in NumPy. In a trace it cannot, so one copy of it serves.
    found = vmap(of_row)(lines) if current_frame().tracing else stack([of_row(r) for r in lines])
    added = found.ndim - 1
    found = reshape(found, rows.shape[:-1] + found.shape[1:])
    return copy(moveaxis(found, range(-added, 0), range(axis, axis + added)))


def _check_kth(x: Tensor, kth: TensorLike, axis: int | None) -> tuple[Tensor, int]:
    x, axis = (ravel(x), 0) if axis is None else (x, normalize_axis(axis, x.ndim))
    size, kth = x.shape[axis], to_tensor(kth)
    require((kth >= -size) & (kth < size), "kth={} is out of range", kth)
    return x, axis


@answers(np.partition)
def _partition(a: TensorLike, kth: TensorLike, axis: int | None = -1) -> Tensor:
    """NumPy leaves the order within each part open, so a sort will do."""
    return sort(*_check_kth(to_tensor(a), kth, axis))


@answers(np.argpartition)
def _argpartition(a: TensorLike, kth: TensorLike, axis: int | None = -1) -> Tensor:
    return argsort(*_check_kth(to_tensor(a), kth, axis))


@answers(np.lexsort)
def _lexsort(keys: Any, axis: int = -1) -> Tensor:
    first, *others = map(to_tensor, keys)
    order = argsort(first, axis)
    for key in others:
        order = take_along_axis(order, argsort(take_along_axis(key, order, axis), axis), axis)
    return order


@answers(np.ix_)
def _ix(*args: TensorLike) -> tuple[Tensor, ...]:
    vectors = [to_tensor(x) for x in args]
    if any(x.ndim != 1 for x in vectors):
        raise ShapeError("ix_ takes only vectors")
    vectors = [flatnonzero(x) if x.dtype == bool_ else x for x in vectors]
    return tuple(meshgrid(*vectors, indexing="ij", sparse=True))


@answers(np.unravel_index)
def _unravel_index(indices: TensorLike, shape: ShapeLike, order: str = "C") -> tuple[Tensor, ...]:
    step = -1 if order == "F" else 1
    positions, sizes = to_tensor(indices, int64), as_shape(shape)
    is_inside = (positions >= 0) & (positions < dims.product(sizes))
    require(is_inside, "index {} is out of range", positions)
    return tuple(as_result(copy(x)) for x in split_positions(positions, sizes[::step])[::step])


@answers(np.ravel_multi_index)
def _ravel_multi_index(
    multi_index: Any, dims: ShapeLike, mode: str = "raise", order: str = "C"
) -> Tensor:
    pairs = list(zip(map(to_tensor, multi_index), as_shape(dims), strict=True))
    flat = to_tensor(0)
    for index, size in reversed(pairs) if order == "F" else pairs:
        if mode == "raise":
            require((index >= 0) & (index < size), "index {} is out of range", index)
        flat = flat * size + in_range(index, size, mode)
    return flat


@answers(np.sort_complex)
def _sort_complex(a: TensorLike) -> Tensor:
    x = to_tensor(a)
    x = to_tensor(x, np.sort_complex(np.zeros(1, x.dtype)).dtype)
    return take_along_axis(x, _lexsort([x.imag, x.real, isnan(x.imag), isnan(x.real)]), -1)


@answers(np.apply_over_axes)
def _apply_over_axes(func: Callable[..., TensorLike], a: TensorLike, axes: Any) -> Tensor:
    x = to_tensor(a)
    for axis in (normalize_axis(i, x.ndim) for i in np.atleast_1d(axes).tolist()):
        found = to_tensor(func(x, axis))
        if found.ndim not in (x.ndim, x.ndim - 1):
            raise ShapeError(f"func may drop one axis of {x.shape}, but it gives {found.shape}")
        x = found if found.ndim == x.ndim else found[(*[slice(None)] * axis, None)]
    return x


def _joining(join: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def joined(
        arrays: Sequence[TensorLike],
        axis: int | None = 0,
        *,
        dtype: DTypeLike | None = None,
        casting: Any = "same_kind",
    ) -> Tensor:
        parts = [to_tensor(x) for x in arrays]
        dtype = promote(*(x._handle for x in parts)) if dtype is None else np.dtype(dtype)
        for x in parts:
            if not np.can_cast(x.dtype, dtype, casting):
                raise DTypeError(f"cannot cast {x.dtype} to {dtype} under the rule {casting!r}")
        parts = [to_tensor(x, dtype) for x in parts]
        return join(parts) if axis == 0 else join(parts, axis=axis)

    return joined


answers(np.concatenate)(_joining(concat))
answers(np.stack)(_joining(stack))
answers(np.hstack)(_joining(hstack))
answers(np.vstack)(_joining(vstack))
