"""Reductions with `where=` and `initial=`, and more of those that skip NaN."""

import math
import operator
from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from unified.core.dtypes import is_inexact
from unified.core.errors import ArgumentError
from unified.core.shapes import Axes
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike
from unified.ops.basic.creation import as_floating, full, to_tensor
from unified.ops.basic.shaping import broadcast_to
from unified.ops.effects.checks import require
from unified.ops.interop.counterparts import answers
from unified.ops.interop.writing import as_mask
from unified.ops.math.arithmetic import maximum
from unified.ops.math.complex_parts import abs_squared
from unified.ops.math.for_derivatives import root_of_squares
from unified.ops.math.logic import isnan, where
from unified.ops.reductions import reduce
from unified.ops.reductions.cumulative import cumprod, cumsum
from unified.ops.reductions.skipping_nan import nanmean, nanstd, nanvar

Combine = Callable[[Tensor, Tensor], Tensor]


def _fill_left_out(x: TensorLike, mask: TensorLike, filler: TensorLike) -> Tensor:
    x = to_tensor(x)
    return x if mask is True else where(broadcast_to(as_mask(mask), x.shape), x, filler)


def _without_nan(x: TensorLike, filler: bool) -> Tensor:
    x = to_tensor(x)
    return where(isnan(x), filler, x)


def _total(
    fold: Callable[..., Tensor], combine: Combine, identity: bool, *, skips_nan: bool = False
) -> Callable[..., Tensor]:
    def total(
        a: TensorLike,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        *,
        keepdims: bool = False,
        initial: TensorLike | None = None,
        where: TensorLike = True,
    ) -> Tensor:
        a = _fill_left_out(_without_nan(a, identity) if skips_nan else a, where, identity)
        result = fold(a, axis, dtype=dtype, keepdims=keepdims)
        return result if initial is None else combine(to_tensor(initial, result.dtype), result)

    return total


answers(np.sum)(_total(reduce.sum, operator.add, False))
answers(np.prod)(_total(reduce.prod, operator.mul, True))
answers(np.nansum)(_total(reduce.sum, operator.add, False, skips_nan=True))
answers(np.nanprod)(_total(reduce.prod, operator.mul, True, skips_nan=True))


def _extreme(fold: Callable[..., Tensor], *, skips_nan: bool = False) -> Callable[..., Tensor]:
    def extreme(
        a: TensorLike,
        axis: Axes = None,
        *,
        keepdims: bool = False,
        initial: TensorLike | None = None,
        where: TensorLike = True,
    ) -> Tensor:
        if initial is None:
            raise ArgumentError("a maximum or minimum with where= needs initial= too")
        a = to_tensor(a)
        initial = to_tensor(initial, a.dtype)
        a = _fill_left_out(a, ~isnan(a), initial) if skips_nan else a
        return fold(_fill_left_out(a, where, initial), axis, keepdims=keepdims, initial=initial)

    return extreme


answers(np.max, np.amax)(_extreme(reduce.max))
answers(np.min, np.amin)(_extreme(reduce.min))
answers(np.nanmax)(_extreme(reduce.max, skips_nan=True))
answers(np.nanmin)(_extreme(reduce.min, skips_nan=True))


@answers(np.any)
def _any(
    a: TensorLike, axis: Axes = None, *, keepdims: bool = False, where: TensorLike = True
) -> Tensor:
    return reduce.any(_fill_left_out(a, where, False), axis, keepdims=keepdims)


@answers(np.all)
def _all(
    a: TensorLike, axis: Axes = None, *, keepdims: bool = False, where: TensorLike = True
) -> Tensor:
    return reduce.all(_fill_left_out(a, where, True), axis, keepdims=keepdims)


def _of_chosen(statistic: Callable[..., Tensor], *, skips_nan: bool) -> Callable[..., Tensor]:
    """From a statistic that skips NaN, one that skips what `where` leaves out."""

    def of_chosen(
        a: TensorLike,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        *,
        ddof: float = 0,
        correction: float = 0,
        keepdims: bool = False,
        where: TensorLike = True,
        mean: TensorLike | None = None,
    ) -> Tensor:
        a = as_floating(to_tensor(a, dtype))
        if mean is not None:
            counts = as_mask(where) & (~isnan(a) if skips_nan else full(a.shape, True))
            freedom = reduce.sum(counts, axis, keepdims=keepdims) - (ddof or correction)
            squares = _fill_left_out(abs_squared(a - mean), counts, 0)
            total = reduce.sum(squares, axis, keepdims=keepdims)
            spread = total / to_tensor(maximum(freedom, 0), total.dtype)
            return root_of_squares(spread) if statistic is nanstd else spread
        options = {"ddof": ddof or correction} if ddof or correction else {}
        result = statistic(_fill_left_out(a, where, math.nan), axis, keepdims=keepdims, **options)
        if skips_nan:
            return result
        is_whole = ~_any(isnan(a), axis, keepdims=keepdims, where=where)
        return _fill_left_out(result, is_whole, math.nan)

    return of_chosen


answers(np.var)(_of_chosen(nanvar, skips_nan=False))
answers(np.std)(_of_chosen(nanstd, skips_nan=False))
answers(np.nanvar)(_of_chosen(nanvar, skips_nan=True))
answers(np.nanstd)(_of_chosen(nanstd, skips_nan=True))
answers(np.nanmean)(_of_chosen(nanmean, skips_nan=True))


@answers(np.nancumsum)
def _nancumsum(a: TensorLike, axis: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
    return cumsum(_without_nan(a, False), axis, dtype)


@answers(np.nancumprod)
def _nancumprod(a: TensorLike, axis: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
    return cumprod(_without_nan(a, True), axis, dtype)


def _nan_search(search: Callable[..., Tensor], worst: float) -> Callable[..., Tensor]:
    def nan_search(a: TensorLike, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
        a = to_tensor(a)
        if is_inexact(a.dtype):
            require(reduce.any(~isnan(a), axis), "All-NaN slice encountered")
            a = where(isnan(a), worst, a)
        return search(a, axis, keepdims=keepdims)

    return nan_search


answers(np.nanargmax)(_nan_search(reduce.argmax, -math.inf))
answers(np.nanargmin)(_nan_search(reduce.argmin, math.inf))
