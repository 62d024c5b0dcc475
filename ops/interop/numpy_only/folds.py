"""Reductions with `where=` and `initial=`, more of those that skip NaN, and `accumulate`."""

import functools
import math
import operator
from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from unified.core import dims
from unified.core.dims import same
from unified.core.dtypes import float64, int64, is_inexact
from unified.core.errors import ArgumentError
from unified.core.shapes import Axes, normalize_axes, reduced_shape
from unified.core.spec import promote
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply, as_result, as_tensor
from unified.ops.array.indexing import take_along_axis
from unified.ops.basic.creation import as_floating, copy, full, to_tensor, zeros
from unified.ops.basic.shaping import broadcast_to, concat, moveaxis, ravel, reshape
from unified.ops.effects.checks import require
from unified.ops.interop.counterparts import answers
from unified.ops.interop.writing import as_mask
from unified.ops.math.arithmetic import logaddexp, maximum, minimum
from unified.ops.math.logic import isnan, logical_and, logical_or, where
from unified.ops.math.piecewise import fmax, fmin
from unified.ops.reductions import reduce
from unified.ops.reductions.cumulative import cumprod, cumsum
from unified.ops.reductions.skipping_nan import nanmean, nanstd, nanvar
from unified.ops.reductions.sorting import sort

Combine = Callable[[Tensor, Tensor], Tensor]

#: The ufuncs with no op for their running result, whose operands may be grouped in any way.
ASSOCIATIVE: dict[np.ufunc, Combine] = {
    np.maximum: maximum,
    np.minimum: minimum,
    np.fmax: fmax,
    np.fmin: fmin,
    np.logaddexp: logaddexp,
    np.logical_and: logical_and,
    np.logical_or: logical_or,
}


def running(combine: Combine, x: Tensor, groups: Tensor | None = None) -> Tensor:
    """Each row combined with all those before it; or with those of its group, if these are sorted.

    Each step doubles how far back a row has seen, so the graph grows only as the logarithm.
    """
    reach = 1
    while reach < len(x):
        later = combine(x[:-reach], x[reach:])
        if groups is not None:
            later = where(groups[:-reach] == groups[reach:], later, x[reach:])
        x, reach = concat([x[:reach], later]), 2 * reach
    return x


def _accumulate(combine: Combine, array: TensorLike, axis: int = 0) -> Tensor:
    x = to_tensor(array)
    dtype = combine(*[zeros((), x.dtype)] * 2).dtype
    return copy(moveaxis(running(combine, moveaxis(to_tensor(x, dtype), axis, 0)), 0, axis))


for _ufunc, _combine in ASSOCIATIVE.items():
    answers(_ufunc.accumulate)(functools.partial(_accumulate, _combine))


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
    ) -> Tensor:
        a = as_floating(to_tensor(a, dtype))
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


@answers(np.nanquantile)
def _nanquantile(
    a: TensorLike, q: TensorLike, axis: Axes = None, *, keepdims: bool = False
) -> Tensor:
    x, given = as_floating(to_tensor(a)), as_tensor(q)
    x, fractions = to_tensor(x, promote(x._handle, given._handle)), ravel(to_tensor(given, float64))
    is_valid = (fractions >= 0) & (fractions <= 1)
    require(is_valid, "a quantile's q should be from 0 to 1, not {}", fractions)
    axes, kept = normalize_axes(axis, x.ndim), reduced_shape(x.shape, axis, False)
    shape = given.shape + reduced_shape(x.shape, axis, keepdims)
    count = dims.product(x.shape[i] for i in axes)
    if same(count, 0):
        return as_result(full(shape, math.nan, x.dtype))
    rows = reshape(moveaxis(x, axes, range(-len(axes), 0)), (*kept, count))
    rows = apply("ShareTies", sort(rows))  # NaN comes last.
    last = maximum(reduce.sum(~isnan(rows), -1, keepdims=True) - 1, 0)
    place = where(is_valid, fractions, 0) * last
    below = to_tensor(place, int64)
    low, high = (take_along_axis(rows, i) for i in (below, minimum(below + 1, last)))
    part = to_tensor(place - below, x.dtype)
    found = where(part == 0, low, low + (high - low) * part)
    return as_result(reshape(moveaxis(found, -1, 0), shape, copy=True))


@answers(np.nanpercentile)
def _nanpercentile(
    a: TensorLike, q: TensorLike, axis: Axes = None, *, keepdims: bool = False
) -> Tensor:
    return _nanquantile(a, as_tensor(q) / 100, axis, keepdims=keepdims)


@answers(np.nanmedian)
def _nanmedian(a: TensorLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    return _nanquantile(a, 0.5, axis, keepdims=keepdims)
