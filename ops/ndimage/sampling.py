"""Sampling an array between its elements, by a B-spline with a knot at each or between each two."""

import functools
import operator
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from unified.core.dtypes import DType, int64, is_inexact
from unified.core.errors import ArgumentError, ShapeError
from unified.core.handles import Array
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike
from unified.ops.array.manipulation import pad
from unified.ops.basic.creation import arange, in_double_precision, to_tensor
from unified.ops.basic.shaping import as_integer, concat, moveaxis, reshape
from unified.ops.interpolate.base import as_points, with_axes
from unified.ops.interpolate.bsplines import Stencil, basis_values, combine
from unified.ops.math.arithmetic import floor
from unified.ops.math.logic import where
from unified.ops.math.piecewise import clip
from unified.ops.math.rounding import trunc
from unified.ops.ndimage.options import PADDINGS, check_mode, per_axis, result_dtype
from unified.ops.signal.feedback import feed_back

#: For each order, the values of its B-spline at the integers, up to a factor.
_SAMPLED_SPLINES = {2: [1, 6, 1], 3: [1, 4, 1], 4: [1, 76, 230, 76, 1], 5: [1, 26, 66, 26, 1]}
#: How the coefficients repeat in each mode. It is "mirror" in the others.
_SYMMETRIES = {"reflect": "reflect", "grid-mirror": "reflect", "nearest": "reflect"}
_SYMMETRIES |= {"grid-wrap": "grid-wrap"}
#: A mode that does not repeat is spelt out for this many elements before the prefilter.
_MARGIN = 12


# The prefilter, which finds the coefficients of the spline that passes through the elements


def _history_weights(z: float, n: int, symmetry: str) -> Array:
    """The weight of each element in the sum of `z**i * x[-i]` over all `i` from 0."""
    powers = z ** np.arange(n)
    if symmetry == "grid-wrap":
        return np.roll(powers[::-1], 1) / (1 - z**n)
    if symmetry == "mirror":
        powers[1:-1] += z ** (n - 1) * powers[-2:0:-1]
        return powers / (1 - z ** (2 * n - 2))
    # SciPy's has a partial sum in the place of `x[0]` in its last term, an error of `z**(2 * n)`.
    weights = powers + z**n * powers[::-1]
    weights[0], weights[-1] = 1, z**n
    weights *= 1 + z ** (2 * n - 1)
    weights[-1] += z ** (n - 1)
    result: Array = np.eye(1, n)[0] + weights * z / (1 - z ** (2 * n))
    return result


def _filter_both_ways(x: Tensor, z: float, symmetry: str) -> Tensor:
    """Apply the pole `z` forwards and then backwards along the last axis."""
    weights = _history_weights(z, int(x.shape[-1]), symmetry)
    x = feed_back([-z], concat([(x @ weights)[..., None], x[..., 1:]], axis=-1))[..., ::-1]
    if symmetry == "grid-wrap":
        last = x @ weights
    else:
        last = (
            (x[..., 0] + z * x[..., 1]) / (1 - z * z)
            if symmetry == "mirror"
            else x[..., 0] / (1 - z)
        )
    return feed_back([-z], concat([last[..., None], x[..., 1:]], axis=-1))[..., ::-1] * (1 - z) ** 2


def _prefilter(x: Tensor, order: int, symmetry: str) -> Tensor:
    poles = [float(z) for z in np.roots(_SAMPLED_SPLINES[order]).real if abs(z) < 1]
    for axis in range(x.ndim):
        for z in poles if x.shape[axis] > 1 else ():
            x = moveaxis(_filter_both_ways(moveaxis(x, axis, -1), z, symmetry), -1, axis)
    return x


# Evaluating the spline


def _folded(places: Tensor, n: int, mode: str) -> Tensor:
    """For each place, the one from 0 to `n - 1` that has the same coefficient."""
    if n == 1 or mode in ("nearest", "grid-constant"):
        return clip(places, 0, n - 1)
    if mode == "grid-wrap":
        return places % n
    period, shift = (2 * n, 1) if mode in _SYMMETRIES else (2 * n - 2, 0)
    places = places % period
    return where(places < n, places, period - shift - places)


def _wrapped(x: Tensor, n: int) -> Tensor:
    """Mode "wrap" has the period `n - 1`, and the two ends may differ."""
    periods = where(x < 0, floor(-x / (n - 1)) + 1, where(x > n - 1, -floor(x / (n - 1)), 0))
    return x + periods * (n - 1)


def _runs_backwards(x: Tensor, n: int, mode: str) -> Tensor:
    """Whether each point lies in a mirror image, where a tie is rounded the other way."""
    if mode == "mirror":
        return where(x < 0, x % (2 * n - 2) > n - 1, x % (2 * n - 2) >= n)
    return x % (2 * n) >= n


def _stencil(x: Tensor, n: int, order: int, mode: str) -> Stencil:
    if mode == "wrap" and n > 1:
        x = _wrapped(x, n)
    if mode in ("nearest", "grid-constant"):  # Far out nothing changes, and a cast could overflow.
        x = clip(x, -order - 1, n + order)
    centred = x if order % 2 else x + 0.5
    knot = floor(centred)
    if not order and mode in ("mirror", "reflect", "grid-mirror"):
        knot = where(_runs_backwards(x, n, mode), -floor(0.5 - x), knot)
    if order == 1 and n > 1 and mode in ("constant", "wrap"):
        knot = where(x == n - 1, n - 2, knot)  # The slope at the last element is that from inside.
    places = to_tensor(knot, int64) + with_axes(arange(order + 1) - order // 2, x.ndim)
    weights = basis_values(centred - knot, range(1 - order, order + 1))
    return Stencil(_folded(places, n, mode), weights)


def _stored(values: Tensor, dtype: DType) -> Tensor:
    """The values in the result's dtype. Integers are rounded, and kept within their range."""
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        rounded = trunc(values + where(values > 0, 0.5, -0.5))
        values = clip(rounded, float(limits.min), float(limits.max))
    elif not is_inexact(dtype):
        values = trunc(values)
    return to_tensor(values, dtype)


def _sample(
    x: Tensor,
    coordinates: Sequence[Tensor],
    output: DTypeLike | None,
    order: int,
    mode: str,
    cval: TensorLike,
    prefilter: bool,
) -> Tensor:
    dtype, mode, x = result_dtype(output, x), check_mode(mode), in_double_precision(x)
    if not 0 <= (order := as_integer(order, "order")) <= 5:
        raise ArgumentError(f"the order of the spline should be from 0 to 5, not {order}")
    if not x.ndim or not int(x.size):
        raise ShapeError(
            f"the input needs axes and elements to sample, but has the shape {x.shape}"
        )
    margin = 0
    if prefilter and order > 1:
        if mode in ("nearest", "grid-constant"):
            x, margin = pad(x, _MARGIN, PADDINGS[mode], constant_values=cval), _MARGIN
        x = _prefilter(x, order, _SYMMETRIES.get(mode, "mirror"))
    if mode == "grid-constant":
        x, margin = pad(x, 1, constant_values=cval), margin + 1
    pairs = list(zip(coordinates, map(int, x.shape), strict=True))
    values = combine(x, [_stencil(at + margin, n, order, mode) for at, n in pairs])
    if mode == "constant":
        is_inside = functools.reduce(operator.and_, [(at >= 0) & (at <= n - 1) for at, n in pairs])
        values = where(is_inside, values, cval)
    return _stored(values, dtype)


def map_coordinates(
    input: TensorLike,
    coordinates: TensorLike,
    output: DTypeLike | None = None,
    order: int = 3,
    mode: str = "constant",
    cval: TensorLike = 0.0,
    prefilter: bool = True,
) -> Tensor:
    """The input at fractional indices, by a spline. `coordinates[i]` has those along axis `i`.

    `order` is from 0 to 5. Without `prefilter`, the input is taken for the spline's coefficients.
    `mode` is one of `correlate`'s, "grid-constant", which fades to `cval` where "constant" jumps,
    or "grid-wrap", whose period is the size where that of "wrap" is one less. `output` is a dtype,
    by default the input's: so integers give rounded results, which have no gradient.
    """
    x, points = to_tensor(input), as_points(coordinates, "coordinates")
    if points.ndim < 2 or len(points) != x.ndim:
        raise ShapeError(
            f"coordinates should have an array for each of the {x.ndim} axes of the input, along "
            f"a first axis, but have the shape {points.shape}"
        )
    return _sample(x, list(points), output, order, mode, cval, prefilter)


def shift(
    input: TensorLike,
    shift: TensorLike,
    output: DTypeLike | None = None,
    order: int = 3,
    mode: str = "constant",
    cval: TensorLike = 0.0,
    prefilter: bool = True,
) -> Tensor:
    """The input moved by `shift`, which may have a value for each axis, as by `map_coordinates`."""
    x = to_tensor(input)
    coordinates = [
        reshape(arange(x.shape[i]), [-1 if j == i else 1 for j in range(x.ndim)])
        - as_points(distance, "shift")
        for i, distance in enumerate(per_axis("shift", shift, x.ndim))
    ]
    return _sample(x, coordinates, output, order, mode, cval, prefilter)
