"""The reductions that skip NaN."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from unified.core.dtypes import float32, is_inexact
from unified.core.shapes import Axes
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike
from unified.ops.basic.creation import as_floating, to_tensor
from unified.ops.basic.identity import astype
from unified.ops.math.complex_parts import abs_squared
from unified.ops.math.for_derivatives import root_of_squares
from unified.ops.math.logic import isnan, where
from unified.ops.reductions import reduce
from unified.ops.reductions.reduce import mean


def nansum(
    x: TensorLike, /, axis: Axes = None, *, dtype: DTypeLike | None = None, keepdims: bool = False
) -> Tensor:
    """The sum along `axis` of the elements that are not NaN."""
    x = to_tensor(x)
    return reduce.sum(where(isnan(x), False, x), axis, dtype=dtype, keepdims=keepdims)


def nanmean(x: TensorLike, /, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The mean along `axis` of the elements that are not NaN; NaN if there are none."""
    x = as_floating(x)
    total = nansum(x, axis, dtype=np.result_type(x.dtype, float32), keepdims=keepdims)
    count = reduce.sum(~isnan(x), axis, keepdims=keepdims)
    return to_tensor(total / astype(count, total.dtype), x.dtype)


def _replace_nan(x: TensorLike, axis: Axes, filler: float) -> Tensor:
    """`x` with `filler` for NaN, except along axes that hold nothing else."""
    tensor = to_tensor(x)
    if not is_inexact(tensor.dtype):
        return tensor
    missing = isnan(tensor)
    return where(missing & reduce.any(~missing, axis, keepdims=True), filler, tensor)


def _nan_extreme(
    x: TensorLike,
    axis: Axes,
    keepdims: bool,
    worst: float,
    extreme: Callable[..., Tensor],
    opposite: Callable[..., Tensor],
) -> Tensor:
    """The reduction `extreme`, to which `worst` adds nothing, of the elements that are not NaN."""
    found = extreme(_replace_nan(x, axis, worst), axis, keepdims=keepdims)
    if not is_inexact(found.dtype):
        return found
    # If every number is `worst`, the stand-ins for NaN would tie with them and share the gradient.
    tied = opposite(_replace_nan(x, axis, -worst), axis, keepdims=keepdims)
    return where(found == worst, tied, found)


def nanmax(x: TensorLike, /, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The largest element along `axis` that is not NaN; NaN if there is none."""
    return _nan_extreme(x, axis, keepdims, -math.inf, reduce.max, reduce.min)


def nanmin(x: TensorLike, /, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The smallest element along `axis` that is not NaN; NaN if there is none."""
    return _nan_extreme(x, axis, keepdims, math.inf, reduce.min, reduce.max)


def nanvar(
    x: TensorLike, /, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False
) -> Tensor:
    """The variance along `axis` of the elements that are not NaN; NaN if there are too few."""
    x = as_floating(x)
    present, deviations = ~isnan(x), to_tensor(x, np.result_type(x.dtype, float32))
    for _ in range(2):  # The second pass removes the rounding of the mean, so constant data give 0.
        deviations = deviations - mean(deviations, axis, keepdims=True, where=present)
    total = reduce.sum(abs_squared(deviations), axis, keepdims=keepdims, where=present)
    freedom = astype(reduce.sum(present, axis, keepdims=keepdims) - ddof, total.dtype)
    return to_tensor(total / where(freedom > 0, freedom, math.nan), np.finfo(x.dtype).dtype)


def nanstd(
    x: TensorLike, /, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False
) -> Tensor:
    """The square root of `nanvar`. For constant data it is 0, and so is its gradient."""
    return root_of_squares(nanvar(x, axis, ddof=ddof, keepdims=keepdims))
