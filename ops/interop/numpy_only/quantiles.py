"""Quantiles that skip NaN, and those by each of NumPy's methods."""

import functools
import math
from collections.abc import Callable

import numpy as np

from unified.core import dims
from unified.core.dims import same
from unified.core.dtypes import float64, int64, is_inexact
from unified.core.errors import ArgumentError, DTypeError
from unified.core.shapes import Axes, normalize_axes, reduced_shape
from unified.core.spec import promote
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply, as_result, as_tensor
from unified.ops.array.indexing import take_along_axis
from unified.ops.basic.creation import as_floating, full, to_tensor
from unified.ops.basic.shaping import broadcast_to, moveaxis, ravel, reshape
from unified.ops.effects.checks import require
from unified.ops.interop.counterparts import answers
from unified.ops.math.arithmetic import floor, maximum, minimum
from unified.ops.math.logic import isnan, where
from unified.ops.math.rounding import ceil, rint
from unified.ops.reductions import reduce
from unified.ops.reductions.cumulative import cumsum
from unified.ops.reductions.sorting import argsort, sort
from unified.ops.reductions.statistics import aligned_weights

#: From the fraction and the number of elements, the quantile's place among the sorted ones.
_Method = Callable[[Tensor, Tensor], Tensor]


def _plotting_position(alpha: float, beta: float) -> _Method:
    return lambda q, n: q * (n + 1 - alpha - beta) + (alpha - 1)


# These give one of the elements, and so keep their dtype.
_PICKING: dict[str, _Method] = {
    "lower": lambda q, n: floor(q * (n - 1)),
    "higher": lambda q, n: ceil(q * (n - 1)),
    "nearest": lambda q, n: rint(q * (n - 1)),
    "inverted_cdf": lambda q, n: ceil(q * n) - 1,
    "closest_observation": lambda q, n: rint(q * n) - 1,
}
_METHODS: dict[str, _Method] = _PICKING | {
    "linear": lambda q, n: q * (n - 1),
    "midpoint": lambda q, n: (floor(q * (n - 1)) + ceil(q * (n - 1))) / 2,
    "averaged_inverted_cdf": lambda q, n: (floor(q * n) + ceil(q * n) - 1) / 2,
    "interpolated_inverted_cdf": _plotting_position(0, 1),
    "hazen": _plotting_position(1 / 2, 1 / 2),
    "weibull": _plotting_position(0, 0),
    "median_unbiased": _plotting_position(1 / 3, 1 / 3),
    "normal_unbiased": _plotting_position(3 / 8, 3 / 8),
}


def _weighted_place(rows: Tensor, weights: Tensor, fractions: Tensor) -> Tensor:
    """The first place at which the weights so far reach each fraction of them all."""
    require(weights >= 0, "the weights of a quantile cannot be negative or NaN, as {} is", weights)
    totals = cumsum(take_along_axis(where(isnan(rows), 0, weights), argsort(rows)), -1)
    require((totals[..., -1] > 0) | reduce.all(isnan(rows), -1), "the weights are all zero")
    shares = (totals / totals[..., -1:])[..., None, :]
    return reduce.sum((shares < fractions[:, None]) | (shares == 0), -1)


def _quantile(
    a: TensorLike,
    q: TensorLike,
    axis: Axes = None,
    *,
    method: str = "linear",
    keepdims: bool = False,
    weights: TensorLike | None = None,
    _whole: int = 1,
    _skips_nan: bool = True,
) -> Tensor:
    if method not in _METHODS:
        raise ArgumentError(f"a quantile has no method {method!r}; it has: {', '.join(_METHODS)}")
    if weights is not None and method != "inverted_cdf":
        raise ArgumentError(f"weights need method='inverted_cdf', not {method!r}")
    x, given = to_tensor(a), as_tensor(q)
    if x.dtype.kind == "c":
        raise DTypeError("complex numbers have no median or quantiles; take un.real or un.abs")
    if method not in _PICKING:
        x = to_tensor(x, promote(as_floating(x)._handle, given._handle))
    fractions = ravel(to_tensor(given, float64)) / _whole
    is_valid = (fractions >= 0) & (fractions <= 1)
    require(is_valid, f"a quantile's q should be from 0 to {_whole}, not {{}}", ravel(given))
    fractions = where(is_valid, fractions, 0)
    axes, kept = normalize_axes(axis, x.ndim), reduced_shape(x.shape, axis, False)
    shape = given.shape + reduced_shape(x.shape, axis, keepdims)
    size = dims.product(x.shape[i] for i in axes)
    if same(size, 0):
        return as_result(full(shape, math.nan, as_floating(x).dtype))

    def as_rows(whole: Tensor) -> Tensor:
        return reshape(moveaxis(whole, axes, range(-len(axes), 0)), (*kept, size))

    rows = as_rows(x)
    count = maximum(reduce.sum(~isnan(rows), -1, keepdims=True), 1)
    if weights is None:
        place = _METHODS[method](fractions, count)
    else:
        spread = broadcast_to(aligned_weights(to_tensor(weights, float64), x, axis), x.shape)
        place = _weighted_place(rows, as_rows(spread), fractions)
    place = where(place < 0, 0, where(place > count - 1, count - 1, place))
    ranked, below = sort(rows), to_tensor(place, int64)  # NaN comes last.
    ranked = apply("ShareTies", ranked) if is_inexact(x.dtype) else ranked
    found = take_along_axis(ranked, below)
    if method not in _PICKING:
        high = take_along_axis(ranked, minimum(below + 1, count - 1))
        part = to_tensor(place - below, x.dtype)
        found = where(part == 0, found, found + (high - found) * part)
    if not _skips_nan:
        highest = reduce.max(rows, -1, keepdims=True)
        found = where(isnan(highest), highest, found)
    return as_result(reshape(moveaxis(found, -1, 0), shape, copy=True))


answers(np.quantile)(functools.partial(_quantile, _skips_nan=False))
answers(np.percentile)(functools.partial(_quantile, _whole=100, _skips_nan=False))
answers(np.nanquantile)(_quantile)
answers(np.nanpercentile)(functools.partial(_quantile, _whole=100))


@answers(np.nanmedian)
def _nanmedian(a: TensorLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    return _quantile(a, 0.5, axis, keepdims=keepdims)
