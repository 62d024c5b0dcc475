"""Spread, correlation and weighted averages."""

import math

import numpy as np
from numpy.typing import DTypeLike

from unified.core.dims import same
from unified.core.dtypes import as_dtype, float16, float32, is_inexact
from unified.core.errors import ArgumentError, DTypeError, ShapeError
from unified.core.shapes import Axes, normalize_axes, reduced_shape
from unified.core.spec import promote
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, as_result
from unified.ops.array.diagonals import diagonal
from unified.ops.array.joining import atleast_2d
from unified.ops.basic.creation import as_floating, in_double_precision, to_tensor
from unified.ops.basic.identity import astype, stop_gradient
from unified.ops.basic.shaping import concat, inverse_order, permute_dims, reshape, squeeze
from unified.ops.math import arithmetic
from unified.ops.math.complex_parts import (
    abs_squared,
    conjugated,
    from_parts,
    imag,
    is_complex,
    real,
)
from unified.ops.math.for_derivatives import root_of_squares
from unified.ops.math.logic import where
from unified.ops.math.piecewise import clip
from unified.ops.reductions import reduce
from unified.ops.reductions.reduce import mean


def _deviations(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    """`x` less its mean: exactly zero for constant data, whose mean may be off by a rounding."""
    x = astype(x, float32) if x.dtype == float16 else x
    first = stop_gradient(x[tuple(slice(1 if i in axes else None) for i in range(x.ndim))])
    x = x - where(reduce.all(x == first, axes, keepdims=True), first, 0)
    return x - mean(x, axes, keepdims=True)


def _variance_operand(x: TensorLike, dtype: DTypeLike | None) -> Tensor:
    if dtype is not None and not is_inexact(dtype := as_dtype(dtype)):
        raise DTypeError(f"a variance is computed in a floating dtype, not {dtype}")
    return as_floating(x) if dtype is None else to_tensor(x, dtype)


def _mean_square(x: Tensor, axes: tuple[int, ...], correction: float, ddof: float) -> Tensor:
    if not any(type(each) in (int, float) and each == 0 for each in (correction, ddof)):
        raise ArgumentError("correction and ddof are two names for one option; give only one")
    squares = abs_squared(x)
    freedom = arithmetic.maximum(math.prod(x.shape[i] for i in axes) - correction - ddof, 0)
    return reduce.sum(squares, axes, keepdims=True) / astype(freedom, squares.dtype)


def _finish_variance(x: Tensor, spread: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    shape = reduced_shape(x.shape, axis, keepdims)
    return as_result(to_tensor(reshape(spread, shape), np.finfo(x.dtype).dtype))


def var(
    x: TensorLike,
    /,
    axis: Axes = None,
    *,
    dtype: DTypeLike | None = None,
    correction: float = 0.0,
    ddof: float = 0,
    keepdims: bool = False,
) -> Tensor:
    """The variance along `axis`: squared deviations over `n - correction`, or `n - ddof`."""
    x = _variance_operand(x, dtype)
    axes = normalize_axes(axis, x.ndim)
    variance = _mean_square(_deviations(x, axes), axes, correction, ddof)
    return _finish_variance(x, variance, axis, keepdims)


def _safe_scale(deviations: Tensor, axes: tuple[int, ...]) -> Tensor | float:
    """1, unless the squares would underflow or overflow: then the largest deviation."""
    if same(deviations.size, 0):
        return 1
    info = np.finfo(deviations.dtype)
    small = math.sqrt(info.tiny) / float(info.eps)
    largest = reduce.max_from(abs(stop_gradient(deviations)), axes, 0)
    extreme = (largest < small) | (largest > 1 / small)
    return where(extreme & (largest > 0) & (largest < math.inf), largest, 1)


def std(
    x: TensorLike,
    /,
    axis: Axes = None,
    *,
    dtype: DTypeLike | None = None,
    correction: float = 0.0,
    ddof: float = 0,
    keepdims: bool = False,
) -> Tensor:
    """The square root of `var`. For constant data it is exactly 0, and so is its gradient."""
    x = _variance_operand(x, dtype)
    axes = normalize_axes(axis, x.ndim)
    deviations = _deviations(x, axes)
    unit = _safe_scale(deviations, axes)
    variance = _mean_square(deviations / unit, axes, correction, ddof)
    spread = root_of_squares(variance) * unit
    return _finish_variance(x, spread, axis, keepdims)


def as_variables(m: TensorLike, y: TensorLike | None, rowvar: bool) -> Tensor:
    """The operands of `cov` as one matrix, with a row for each variable."""
    tables = []
    for table in map(to_tensor, [m] if y is None else [m, y]):
        if table.ndim > 2:
            raise ShapeError(f"cov takes vectors and matrices, not the shape {table.shape}")
        tables.append(atleast_2d(table if rowvar else table.T))
    return in_double_precision(concat(tables))


def cov(
    m: TensorLike,
    y: TensorLike | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
) -> Tensor:
    """The covariance matrix of the rows of `m` and `y`; unless `rowvar`, of their columns.

    The divisor is `n - ddof`, where `ddof` is by default 1, or 0 with `bias`.
    """
    x = _deviations(as_variables(m, y, rowvar), (1,))
    freedom = max(x.shape[1] - (int(not bias) if ddof is None else ddof), 0)
    return squeeze(x @ conjugated(x).T / freedom)


def corrcoef(x: TensorLike, y: TensorLike | None = None, rowvar: bool = True) -> Tensor:
    """The correlations between the rows of `x` and `y`; unless `rowvar`, between their columns."""
    c = cov(x, y, rowvar)
    if not c.ndim:
        return c / c
    spread = arithmetic.sqrt(real(diagonal(c)))
    c = c / spread[:, None] / spread
    # Rounding may leave [-1, 1]. The excess is taken off as a constant, which keeps the gradient.
    fixed: Tensor = stop_gradient(c)
    parts = [clip(part(fixed), -1, 1) for part in (real, imag)]
    return c - (fixed - (from_parts(*parts) if is_complex(c) else parts[0]))


def ptp(x: TensorLike, /, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The range from the smallest to the largest element along `axis`."""
    highest = reduce.max(x, axis, keepdims=keepdims)
    return highest - reduce.min(x, axis, keepdims=keepdims)


def aligned_weights(weights: Tensor, x: Tensor, axis: Axes) -> Tensor:
    """Weights that are shaped like `x` or like those of its axes, made to broadcast with it."""
    if weights.shape == x.shape:
        return weights
    axes = normalize_axes(axis, x.ndim)
    if weights.shape != tuple(x.shape[i] for i in axes):
        raise ShapeError(
            f"the weights should have the shape {x.shape}, or that of the axes given as axis=, "
            f"but have {weights.shape}"
        )
    in_order = permute_dims(weights, inverse_order(axes))
    return reshape(in_order, [size if i in axes else 1 for i, size in enumerate(x.shape)])


def average(
    x: TensorLike,
    /,
    axis: Axes = None,
    weights: TensorLike | None = None,
    *,
    keepdims: bool = False,
) -> Tensor:
    """The mean along `axis`, with weights that are shaped like `x` or like those axes."""
    if weights is None:
        return mean(x, axis, keepdims=keepdims)
    x = as_floating(to_tensor(x))
    weights = aligned_weights(to_tensor(weights), x, axis)
    weights = to_tensor(weights, promote(x._handle, weights._handle))
    total = reduce.sum(x * weights, axis, keepdims=keepdims)
    return total / reduce.sum(weights, axis, keepdims=keepdims)
