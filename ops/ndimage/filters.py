"""Linear filters. Each pads its input by a mode, and slides weights over it."""

import functools
import operator
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from unified.core.dtypes import DType, int64, is_inexact
from unified.core.errors import ArgumentError, ShapeError, TracingError
from unified.core.shapes import Axes, normalize_axis
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, holds_tensors
from unified.core.tensor.inputs import to_array
from unified.ops.array.manipulation import flip, pad
from unified.ops.basic.creation import arange, full, in_double_precision, to_tensor
from unified.ops.basic.identity import stop_gradient
from unified.ops.basic.shaping import as_integer, reshape
from unified.ops.control.branching import cond
from unified.ops.effects.checks import require
from unified.ops.interop.counterparts import no_option_error
from unified.ops.math.arithmetic import exp
from unified.ops.math.complex_parts import conjugated
from unified.ops.math.logic import isfinite, where
from unified.ops.ndimage.options import PADDINGS, check_mode, chosen_axes, per_axis, result_dtype
from unified.ops.signal.array_convolution import slide

#: One for all the axes, or one for each.
Modes: TypeAlias = str | Sequence[str]
Integers: TypeAlias = int | Sequence[int]

# A Gaussian that is no wider than this leaves its input as it is.
_LEAST_SIGMA = 1e-15


def _slide_without_zeros(x: Tensor, weights: Tensor) -> Tensor:
    """`slide`, where a NaN or an infinity under a weight of zero does no harm."""
    is_finite = isfinite(x)

    def with_care() -> Tensor:
        is_reached = slide(to_tensor(~is_finite, int64), to_tensor(weights != 0, int64)) > 0
        return where(is_reached, slide(x, weights), slide(where(is_finite, x, 0), weights))

    sums: Tensor = cond(is_finite.all(), lambda: slide(x, weights), with_care)
    return sums


def _correlate(
    x: Tensor,
    weights: Tensor,
    axes: Sequence[int],
    mode: str,
    cval: TensorLike,
    origins: Sequence[int],
    *,
    skips_zeros: bool = False,
) -> Tensor:
    """The sums, in double precision. `weights` has an axis for each of `axes`, in their order."""
    padding, x = PADDINGS[check_mode(mode)], in_double_precision(x)
    if weights.ndim != len(axes) or not weights.size:
        raise ShapeError(
            f"the weights should have {len(axes)} axes that are not empty, not {weights.shape}"
        )
    shape, margins = [1] * x.ndim, [(0, 0)] * x.ndim
    for axis, size, origin in zip(axes, map(int, weights.shape), origins, strict=True):
        before = size // 2 + as_integer(origin, "origin")
        if not 0 <= before < size:
            raise ArgumentError(f"origin would move the centre out of {size} weights")
        shape[axis], margins[axis] = size, (before, size - 1 - before)
    weights = reshape(in_double_precision(weights), shape)
    if not (x.ndim and int(x.size)):
        return x if x.ndim else x * weights
    padded = pad(x, margins, padding, constant_values=cval)
    return (_slide_without_zeros if skips_zeros else slide)(padded, weights)


def _is_whole(x: TensorLike) -> bool:
    """Whether it has integers: by its dtype, or by values that are at hand, as in `np.ones(3)`."""
    if isinstance(x, Tensor) or holds_tensors(x):
        return not is_inexact(to_tensor(x).dtype)
    values = to_array(x, copy=None)
    return not is_inexact(values.dtype) or bool(np.all(values == np.round(values)))


def _stored(sums: Tensor, dtype: DType, *operands: TensorLike) -> Tensor:
    """The sums in the result's dtype. That may be an integer if all these operands are whole."""
    if is_inexact(dtype):
        return to_tensor(sums, dtype, copy=True)
    if not all(map(_is_whole, operands)):
        raise no_option_error(
            "a filter of fractions",
            f"{dtype} for its result",
            "its sums would be truncated, so that a rounding error could change them by 1. "
            "Convert the input to floats, or pass output=float",
        )
    return to_tensor(to_tensor(sums, int64), dtype)


def _filter(
    input: TensorLike,
    weights: TensorLike,
    axes: Axes,
    output: DTypeLike | None,
    mode: str,
    cval: TensorLike,
    origin: Integers,
    *,
    flips: bool,
    skips_zeros: bool,
) -> Tensor:
    x, given, weights = to_tensor(input), weights, to_tensor(weights)
    axes, dtype = chosen_axes(axes, x), result_dtype(output, x, weights)
    # As in SciPy, the axes of the weights are in the order of the input's, whatever that of `axes`.
    pairs = sorted(zip(axes, per_axis("origin", origin, len(axes)), strict=True))
    origins = [each for _, each in pairs]
    if flips and weights.ndim == len(axes):
        origins = [int(n) % 2 - 1 - each for n, each in zip(weights.shape, origins, strict=True)]
    weights = flip(weights) if flips else conjugated(weights)
    sums = _correlate(x, weights, sorted(axes), mode, cval, origins, skips_zeros=skips_zeros)
    return _stored(sums, dtype, input, given)


def correlate(
    input: TensorLike,
    weights: TensorLike,
    output: DTypeLike | None = None,
    mode: str = "reflect",
    cval: TensorLike = 0.0,
    origin: Integers = 0,
    *,
    axes: Axes = None,
) -> Tensor:
    """The weighted sum of the neighbours of each element, along `axes`, by default all.

    `mode` extends the input: "reflect" as `b a | a b`, "mirror" as `c b | a b c`, "nearest",
    "wrap", or "constant" with `cval`. `origin` moves the centre of the weights. `output` is a
    dtype, by default the input's; it can be an integer only for whole numbers and weights.
    """
    return _filter(input, weights, axes, output, mode, cval, origin, flips=False, skips_zeros=True)


def convolve(
    input: TensorLike,
    weights: TensorLike,
    output: DTypeLike | None = None,
    mode: str = "reflect",
    cval: TensorLike = 0.0,
    origin: Integers = 0,
    *,
    axes: Axes = None,
) -> Tensor:
    """`correlate` with the weights reversed, and not conjugated."""
    return _filter(input, weights, axes, output, mode, cval, origin, flips=True, skips_zeros=True)


def correlate1d(
    input: TensorLike,
    weights: TensorLike,
    axis: int = -1,
    output: DTypeLike | None = None,
    mode: str = "reflect",
    cval: TensorLike = 0.0,
    origin: int = 0,
) -> Tensor:
    """`correlate` along one axis."""
    return _filter(input, weights, axis, output, mode, cval, origin, flips=False, skips_zeros=False)


def convolve1d(
    input: TensorLike,
    weights: TensorLike,
    axis: int = -1,
    output: DTypeLike | None = None,
    mode: str = "reflect",
    cval: TensorLike = 0.0,
    origin: int = 0,
) -> Tensor:
    """`convolve` along one axis."""
    return _filter(input, weights, axis, output, mode, cval, origin, flips=True, skips_zeros=False)


def _radius(sigma: TensorLike, truncate: float, radius: int | None) -> int:
    if radius is None:
        try:
            width = float(stop_gradient(sigma) if isinstance(sigma, Tensor) else to_tensor(sigma))
        except TracingError:
            raise TracingError(
                "sigma sets the number of weights of a Gaussian filter, so it can be traced or "
                "mapped only with a fixed radius=, such as 4 times the largest sigma"
            ) from None
        if not np.isfinite(width):
            raise ArgumentError(f"sigma should be finite, not {width}")
        radius = int(truncate * max(width, 0) + 0.5)
    if (radius := as_integer(radius, "radius")) < 0:
        raise ArgumentError(f"the radius of a filter cannot be negative, but is {radius}")
    return radius


def _gaussian_weights(sigma: Tensor, order: int, radius: int) -> Tensor:
    """Weights that sum to 1, or their derivative, which has a Hermite polynomial as a factor."""
    if (order := as_integer(order, "order")) < 0:
        raise ArgumentError(f"the order of a derivative cannot be negative, but is {order}")
    offsets, has_width = arange(-radius, radius + 1), ~(sigma <= _LEAST_SIGMA)
    sigma = where(has_width, sigma, 1)
    z = offsets / sigma
    bell = exp(-0.5 * z * z)
    weights = earlier = bell / bell.sum()
    for n in range(order):
        weights, earlier = (z * weights - n * earlier / sigma) / sigma, weights
    return where(has_width, weights, offsets == 0)


def gaussian_filter(
    input: TensorLike,
    sigma: TensorLike,
    order: Integers = 0,
    output: DTypeLike | None = None,
    mode: Modes = "reflect",
    cval: TensorLike = 0.0,
    truncate: float = 4.0,
    *,
    radius: Integers | None = None,
    axes: Axes = None,
) -> Tensor:
    """Smooths with a Gaussian of the standard deviation `sigma`, or with a derivative of one.

    It reaches `radius` elements to each side, by default `truncate * sigma`, so a traced `sigma`
    needs a `radius`. `sigma`, `order`, `mode` and `radius` may have a value for each axis.
    """
    x = to_tensor(input)
    axes, dtype = chosen_axes(axes, x), result_dtype(output, x)
    options = {"sigma": sigma, "order": order, "mode": mode, "radius": radius}
    columns = [per_axis(name, option, len(axes)) for name, option in options.items()]
    for axis, width, derivative, extension, reach in zip(axes, *columns, strict=True):
        if isinstance(width, Tensor) or not width <= _LEAST_SIGMA:
            reach = _radius(width, truncate, reach)
            weights = _gaussian_weights(in_double_precision(width), derivative, reach)
            x = _correlate(x, weights, [axis], extension, cval, [0])
    return _stored(x, dtype, x)


def gaussian_filter1d(
    input: TensorLike,
    sigma: TensorLike,
    axis: int = -1,
    order: int = 0,
    output: DTypeLike | None = None,
    mode: str = "reflect",
    cval: TensorLike = 0.0,
    truncate: float = 4.0,
    *,
    radius: int | None = None,
) -> Tensor:
    """`gaussian_filter` along one axis, for a positive `sigma`."""
    require(to_tensor(sigma) > 0, "sigma should be positive, not {}", sigma)
    return gaussian_filter(
        input, sigma, order, output, mode, cval, truncate, radius=radius, axes=axis
    )


def uniform_filter(
    input: TensorLike,
    size: Integers = 3,
    output: DTypeLike | None = None,
    mode: Modes = "reflect",
    cval: TensorLike = 0.0,
    origin: Integers = 0,
    *,
    axes: Axes = None,
) -> Tensor:
    """The mean of a box of this size around each element. The options are those of `correlate`."""
    x = to_tensor(input)
    axes, dtype = chosen_axes(axes, x), result_dtype(output, x)
    sizes, origins = per_axis("size", size, len(axes)), per_axis("origin", origin, len(axes))
    rows = zip(axes, sizes, per_axis("mode", mode, len(axes)), origins, strict=True)
    for axis, n, extension, offset in rows:
        if n > 1:
            x = _correlate(x, full(int(n), 1 / int(n)), [axis], extension, cval, [offset])
    return _stored(x, dtype, x)


def uniform_filter1d(
    input: TensorLike,
    size: int,
    axis: int = -1,
    output: DTypeLike | None = None,
    mode: str = "reflect",
    cval: TensorLike = 0.0,
    origin: int = 0,
) -> Tensor:
    """`uniform_filter` along one axis."""
    if as_integer(size, "size") < 1:
        raise ArgumentError(f"the size of a filter should be positive, not {size}")
    return uniform_filter(input, size, output, mode, cval, origin, axes=axis)


def laplace(
    input: TensorLike,
    output: DTypeLike | None = None,
    mode: Modes = "reflect",
    cval: TensorLike = 0.0,
    *,
    axes: Axes = None,
) -> Tensor:
    """The sum of the second differences along `axes`, by default all."""
    x = to_tensor(input)
    axes = chosen_axes(axes, x)
    rows = zip(axes, per_axis("mode", mode, len(axes)), strict=True)
    terms = [correlate1d(x, [1, -2, 1], axis, output, each, cval) for axis, each in rows]
    return functools.reduce(operator.add, terms or [to_tensor(x, output, copy=True)])


def sobel(
    input: TensorLike,
    axis: int = -1,
    output: DTypeLike | None = None,
    mode: Modes = "reflect",
    cval: TensorLike = 0.0,
) -> Tensor:
    """The central differences along `axis`, smoothed by `[1, 2, 1]` along each of the others."""
    x = to_tensor(input)
    axis, modes = normalize_axis(axis, x.ndim), per_axis("mode", mode, x.ndim)
    x = correlate1d(x, [-1, 0, 1], axis, output, modes[axis], cval)
    for other in range(x.ndim):
        x = x if other == axis else correlate1d(x, [1, 2, 1], other, None, modes[other], cval)
    return x
