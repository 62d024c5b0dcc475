"""The median and other quantiles, by sorting."""

import math
from collections.abc import Callable

from unified.core.dtypes import DType, float64, int64
from unified.core.errors import DTypeError
from unified.core.shapes import Axes, normalize_axes, reduced_shape
from unified.core.spec import Shape, promote
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply, as_result, as_tensor
from unified.ops.basic.creation import as_floating, full, to_tensor
from unified.ops.basic.identity import astype
from unified.ops.basic.shaping import moveaxis, reshape
from unified.ops.effects.checks import require
from unified.ops.math import arithmetic
from unified.ops.math.complex_parts import is_complex
from unified.ops.math.logic import isnan, where
from unified.ops.reductions import reduce
from unified.ops.reductions.reduce import mean
from unified.ops.reductions.sorting import sort


def _of_sorted_rows(
    statistic: Callable[[Tensor], Tensor], x: Tensor, axis: Axes, extra: Shape = ()
) -> Tensor:
    """A statistic of the elements along `axis`, which puts axes of shape `extra` last."""
    if is_complex(x):
        raise DTypeError("complex numbers have no median or quantiles; take un.real or un.abs")
    axes, kept = normalize_axes(axis, x.ndim), reduced_shape(x.shape, axis, False)
    count = math.prod(x.shape[i] for i in axes)
    if not count:
        return full(kept + extra, math.nan, x.dtype)
    rows = reshape(moveaxis(x, axes, range(-len(axes), 0)), (*kept, count))
    # NaN makes the result NaN, and by way of `max` the whole gradient too.
    highest = reshape(reduce.max(rows, -1), kept + (1,) * len(extra))
    return where(isnan(highest), highest, statistic(apply("ShareTies", sort(rows))))


def median(x: TensorLike, /, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The middle value along `axis`, or NaN if any is. Ties share the gradient equally."""

    def middle(rows: Tensor) -> Tensor:
        count = rows.shape[-1]
        return mean(rows[..., (count - 1) // 2 : count // 2 + 1], -1)

    x = as_floating(x)
    found = _of_sorted_rows(middle, x, axis)
    return as_result(reshape(found, reduced_shape(x.shape, axis, keepdims)))


def quantile(
    x: TensorLike, /, q: TensorLike, axis: Axes = None, *, keepdims: bool = False
) -> Tensor:
    """The values below which the fractions `q` of the data lie, interpolated linearly.

    The axes of `q` come first in the result. Ties share the gradient equally.
    """
    x, given = as_floating(to_tensor(x)), as_tensor(q)
    x, fractions = to_tensor(x, promote(x._handle, given._handle)), to_tensor(given, float64)
    valid = (fractions >= 0) & (fractions <= 1)
    require(valid, "a quantile's q should be from 0 to 1, not {}", fractions)

    def between(rows: Tensor) -> Tensor:
        last = rows.shape[-1] - 1
        place = fractions * last
        below = arithmetic.minimum(astype(where(valid, place, 0), int64), max(last - 1, 0))
        low, high = rows[..., below], rows[..., arithmetic.minimum(below + 1, last)]
        return _interpolate(low, high, place - below, x.dtype)

    found = _of_sorted_rows(between, x, axis, given.shape)
    found = moveaxis(found, range(-given.ndim, 0), range(given.ndim))
    return as_result(reshape(found, given.shape + reduced_shape(x.shape, axis, keepdims)))


def percentile(
    x: TensorLike, /, q: TensorLike, axis: Axes = None, *, keepdims: bool = False
) -> Tensor:
    """`quantile`, with `q` from 0 to 100."""
    q = as_tensor(q)
    require((q >= 0) & (q <= 100), "a percentile's q should be from 0 to 100, not {}", q)
    return quantile(x, q / 100, axis, keepdims=keepdims)


def _interpolate(low: Tensor, high: Tensor, part: Tensor, dtype: DType) -> Tensor:
    # Starting from the nearer end makes both ends exact.
    far = part >= 0.5
    return where(far, high, low) + (high - low) * astype(where(far, part - 1, part), dtype)
