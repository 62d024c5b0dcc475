"""Reductions along axes."""

import builtins
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from unified.core import dims
from unified.core.attributes import REDUCTION_ATTRIBUTES
from unified.core.dims import Size, is_unknown, same
from unified.core.dtypes import bool_, float16, float32, float64, int64, is_inexact
from unified.core.errors import DTypeError, ShapeError
from unified.core.handles import Array
from unified.core.opdef import Kind, define
from unified.core.shapes import Axes, normalize_axes, normalize_axis, reduced_shape
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply, as_tensor
from unified.formulas.sums import accurate_sum
from unified.ops.basic.creation import arange, full, to_tensor
from unified.ops.basic.identity import astype
from unified.ops.basic.shaping import broadcast_to, concat, moveaxis, reshape, with_size
from unified.ops.math import logic
from unified.ops.math.logic import isnan


def _define_reduction(
    name: str, kernel: Callable[..., Array], *, needs_elements: bool = False, **traits: Any
) -> None:
    def infer(x: TensorSpec, axis: Axes, keepdims: bool) -> TensorSpec:
        if needs_elements and builtins.any(
            same(x.shape[i], 0) for i in normalize_axes(axis, x.ndim)
        ):
            raise ShapeError(f"{name} has no value over an empty axis, and the shape is {x.shape}")
        dtype = kernel(np.zeros(1, x.dtype), axis=0, keepdims=False).dtype
        return TensorSpec(reduced_shape(x.shape, axis, keepdims), dtype)

    define(
        name,
        kernel,
        infer,
        attributes=REDUCTION_ATTRIBUTES,
        kind=Kind.REDUCTION,
        **traits,
    )


def _reduce(op_type: str, x: TensorLike, axis: Axes, keepdims: bool) -> Tensor:
    x = as_tensor(x)
    return apply(op_type, x, axis=normalize_axes(axis, x.ndim), keepdims=bool(keepdims))


def _reduce_in_dtype(
    op_type: str, x: TensorLike, axis: Axes, keepdims: bool, dtype: DTypeLike | None
) -> Tensor:
    if dtype is None:
        return _reduce(op_type, x, axis, keepdims)
    return to_tensor(_reduce(op_type, astype(x, dtype), axis, keepdims), dtype=dtype)


_define_reduction("Sum", accurate_sum, linear=True)
_define_reduction("Prod", np.multiply.reduce)
_define_reduction("Max", np.maximum.reduce, needs_elements=True)
_define_reduction("Min", np.minimum.reduce, needs_elements=True)


def _where_mask(where: TensorLike, x: Tensor) -> Tensor:
    """The option `where`, in the shape of `x`."""
    mask = to_tensor(where)
    if mask.dtype != bool_:
        raise DTypeError(f"where= takes booleans, not {mask.dtype}; write a comparison")
    return broadcast_to(mask, x.shape)


def sum(
    x: TensorLike,
    /,
    axis: Axes = None,
    *,
    dtype: DTypeLike | None = None,
    keepdims: bool = False,
    where: TensorLike = True,
) -> Tensor:
    """The sum along `axis`, by default of everything, of the elements that `where` chooses."""
    if where is not True:
        x = to_tensor(x)
        x = logic.where(_where_mask(where, x), x, False)
    return _reduce_in_dtype("Sum", x, axis, keepdims, dtype)


def prod(
    x: TensorLike, /, axis: Axes = None, *, dtype: DTypeLike | None = None, keepdims: bool = False
) -> Tensor:
    """The product along `axis`; by default, of everything."""
    return _reduce_in_dtype("Prod", x, axis, keepdims, dtype)


def _extreme(
    op_type: str, x: TensorLike, axis: Axes, keepdims: bool, initial: TensorLike | None
) -> Tensor:
    if initial is None:
        return _reduce(op_type, x, axis, keepdims)
    x = as_tensor(x)
    initial, axes = to_tensor(initial, x.dtype), normalize_axes(axis, x.ndim)
    if initial.shape:
        raise ShapeError(f"initial should be a scalar, but has shape {initial.shape}")
    # As one more element of each row, it shares a tie like any other.
    kept, count = reduced_shape(x.shape, axes, False), dims.product(x.shape[i] for i in axes)
    rows = reshape(moveaxis(x, axes, range(-len(axes), 0)), (*kept, count))
    found = _reduce(op_type, concat([rows, full((*kept, 1), initial)], axis=-1), -1, False)
    return apply("Reshape", found, shape=reduced_shape(x.shape, axes, keepdims))


def max(
    x: TensorLike,
    /,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    initial: TensorLike | None = None,
) -> Tensor:
    """The largest of the elements along `axis` and `initial`, or NaN if any is.

    Ties share the gradient equally.
    """
    return _extreme("Max", x, axis, keepdims, initial)


def min(
    x: TensorLike,
    /,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    initial: TensorLike | None = None,
) -> Tensor:
    """The smallest of the elements along `axis` and `initial`, or NaN if any is.

    Ties share the gradient equally.
    """
    return _extreme("Min", x, axis, keepdims, initial)


def max_from(x: Tensor, axes: Sequence[int], initial: float) -> Tensor:
    """`max` with the axes kept, which is `initial` where an unknown size turns out to be 0."""
    for axis in axes:
        if is_unknown(x.shape[axis]):
            row = full(with_size(x.shape, axis, 1), initial, x.dtype)
            x = max(concat([x, row], axis=axis), axis, keepdims=True)
    return max(x, axes, keepdims=True)


def amax(
    x: TensorLike,
    /,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    initial: TensorLike | None = None,
) -> Tensor:
    """NumPy's other name for `max`."""
    return max(x, axis, keepdims=keepdims, initial=initial)


def amin(
    x: TensorLike,
    /,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    initial: TensorLike | None = None,
) -> Tensor:
    """NumPy's other name for `min`."""
    return min(x, axis, keepdims=keepdims, initial=initial)


def mean(
    x: TensorLike,
    /,
    axis: Axes = None,
    *,
    dtype: DTypeLike | None = None,
    keepdims: bool = False,
    where: TensorLike = True,
) -> Tensor:
    """The mean along `axis`, by default of everything, of the elements that `where` chooses."""
    x = as_tensor(x)
    if dtype is None:
        dtype = x.dtype if is_inexact(x.dtype) else float64
    terms = to_tensor(x, dtype=float32 if dtype == float16 else dtype)
    total = sum(terms, axis, keepdims=keepdims, where=where)
    count: Tensor | Size
    if where is True:
        count = dims.product(x.shape[i] for i in normalize_axes(axis, x.ndim))
    else:
        count = sum(_where_mask(where, x), axis, keepdims=keepdims).astype(total.dtype)
    return to_tensor(total / count, dtype=dtype)


def count_nonzero(x: TensorLike, /, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """How many elements along `axis` are not zero; by default, of all."""
    return sum(to_tensor(x, dtype=bool_), axis, keepdims=keepdims)


def any(x: TensorLike, /, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """Whether any element along `axis` is non-zero."""
    return count_nonzero(x, axis, keepdims=keepdims) > 0


def all(x: TensorLike, /, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """Whether every element along `axis` is non-zero."""
    return ~any(~to_tensor(x, dtype=bool_), axis, keepdims=keepdims)


def _define_search(name: str, search: Callable[..., Array], extreme: Callable[..., Tensor]) -> None:
    def in_parts(x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
        (along,) = normalize_axes(axis, x.ndim)
        places = reshape(arange(x.shape[along]), (-1, *[1] * (x.ndim - along - 1)))
        found = (x == extreme(x, along, keepdims=True)) | isnan(x)
        return min(logic.where(found, places, np.iinfo(int64).max), along, keepdims=keepdims)

    def kernel(x: Array, axis: Axes, keepdims: bool) -> Array:
        (along,) = normalize_axes(axis, np.ndim(x))
        return search(x, along, keepdims=keepdims)

    def has_one_axis(x: TensorSpec, axis: Axes, keepdims: bool) -> bool:
        return len(normalize_axes(axis, x.ndim)) == 1

    _define_reduction(name, kernel, needs_elements=True, accepts=has_one_axis, decompose=in_parts)


_define_search("ArgMax", np.argmax, max)
_define_search("ArgMin", np.argmin, min)


def _search(op_type: str, x: TensorLike, axis: int | None, keepdims: bool) -> Tensor:
    x = as_tensor(x)
    if axis is not None:
        return _reduce(op_type, x, normalize_axis(axis, x.ndim), keepdims)
    found = _reduce(op_type, reshape(x, x.size), 0, False)
    return reshape(found, [1] * x.ndim) if keepdims else found


def argmax(x: TensorLike, /, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """The position of the first largest element along `axis`; by default, in `x` flattened."""
    return _search("ArgMax", x, axis, keepdims)


def argmin(x: TensorLike, /, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """The position of the first smallest element along `axis`; by default, in `x` flattened."""
    return _search("ArgMin", x, axis, keepdims)
