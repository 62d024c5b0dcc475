"""Interpolating on a rectangular grid, whose lines need not be evenly spaced."""

import functools
import operator
from collections.abc import Sequence

import numpy as np

from unified.core.dims import differ
from unified.core.errors import ArgumentError, DTypeError, ShapeError
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike
from unified.ops.array.indexing import take
from unified.ops.array.manipulation import broadcast_arrays
from unified.ops.basic.creation import (
    arange,
    as_floating,
    in_double_precision,
    ones_like,
    to_tensor,
)
from unified.ops.basic.shaping import as_integer, moveaxis, reshape, stack
from unified.ops.effects.checks import require
from unified.ops.interop.counterparts import no_option_error
from unified.ops.interpolate import bsplines
from unified.ops.interpolate.base import Interpolator, as_points, interval_of, with_axes
from unified.ops.math.complex_parts import is_complex
from unified.ops.math.logic import isnan, where
from unified.ops.signal.sampled import diff

#: For each method that is a spline, its degree.
DEGREES = {"slinear": 1, "cubic": 3, "quintic": 5}


def check_method(method: str) -> str:
    """`method`, if we have it."""
    if method not in ("linear", "nearest", *DEGREES):
        repair = 'use "linear", "nearest", "slinear", "cubic" or "quintic"'
        raise no_option_error("RegularGridInterpolator", f"method={method!r}", repair)
    return method


def _columns(xi: TensorLike, count: int) -> list[Tensor]:
    """The coordinate along each axis, of points in any of the forms that SciPy takes."""
    if isinstance(xi, tuple) and len(xi) == 1:
        return _columns(xi[0], count)
    if isinstance(xi, tuple):
        columns = [as_points(x, "xi") for x in broadcast_arrays(*xi)]
    else:
        points = as_points(xi, "xi")
        if points.ndim == 1 and (count == 1 or not differ(points.size % count, 0)):
            points = reshape(points, (-1, count))
        columns = list(moveaxis(points, -1, 0)) if points.ndim else []
    if len(columns) != count:
        raise ShapeError(f"the grid has {count} axes, but the points have {len(columns)}")
    return columns


def _linear_stencil(x: Tensor, line: Tensor) -> bsplines.Stencil:
    if len(line) == 1:
        return bsplines.Stencil(interval_of(line, x)[None], ones_like(x)[None])
    i = interval_of(line, x)
    share = (x - line[i]) / (line[i + 1] - line[i])
    return bsplines.Stencil(stack([i, i + 1]), stack([1 - share, share]))


def _nearest_place(x: Tensor, line: Tensor) -> Tensor:
    places, weights = _linear_stencil(x, line)
    return where(weights[-1] <= 0.5, places[0], places[-1])


class RegularGridInterpolator(Interpolator):
    """Interpolates `values`, whose first axes have samples at the vectors in `points`.

    `method` is "linear", "nearest", or a spline: "slinear", "cubic" or "quintic". Those are solved
    for directly, so `solver` and `solver_args` change nothing. A point outside the grid raises.
    With `bounds_error=False` it gets `fill_value`, or if that is None the outer pieces go on. It
    is a container of its arrays.
    """

    _ARRAYS = ("grid", "values", "fill_value", "_coefficients")
    _OPTIONS = ("method", "bounds_error")

    #: The positions along each axis, in increasing order.
    grid: tuple[Tensor, ...]
    #: The samples, in that order.
    values: Tensor
    method: str
    bounds_error: bool
    fill_value: Tensor | None

    def __init__(
        self,
        points: Sequence[TensorLike],
        values: TensorLike,
        method: str = "linear",
        bounds_error: bool = True,
        fill_value: TensorLike | None = np.nan,
        *,
        solver: object = None,
        solver_args: object = None,
    ) -> None:
        self.method, self.bounds_error = check_method(method), bool(bounds_error)
        grid = [as_points(line, "points") for line in points]
        values = to_tensor(as_floating(values), copy=True)
        shapes, wanted = [x.shape for x in grid], [(n,) for n in values.shape[: len(grid)]]
        if not grid or shapes != wanted or (0,) in shapes:
            raise ShapeError(
                "points should have a vector for each leading axis of values, but their shapes "
                f"are {shapes} and {values.shape}"
            )
        for axis, line in enumerate(grid):
            order = arange(len(line))
            order = where(line[0] > line[-1], order[::-1], order)
            grid[axis], values = line[order], take(values, order, axis)
            message = f"the points along axis {axis} should strictly increase or decrease"
            require(diff(grid[axis]) > 0, message)
        self.grid, self.values = tuple(grid), values
        self.fill_value = None if fill_value is None else to_tensor(as_floating(fill_value))
        if self.fill_value is not None and is_complex(self.fill_value) and not is_complex(values):
            raise DTypeError(f"fill_value is complex, but the values are {values.dtype}")
        self._coefficients = self._fit(method) if method in DEGREES else None

    def _fit(self, method: str) -> Tensor:
        coefficients, k = in_double_precision(self.values), DEGREES[method]
        for axis, line in enumerate(map(to_tensor, self.grid)):
            if len(line) <= k:
                raise ShapeError(
                    f"method={method!r} needs {k + 1} or more points along each axis, but axis "
                    f"{axis} has {len(line)}"
                )
            coefficients = moveaxis(bsplines.fit(line, moveaxis(coefficients, axis, 0), k), 0, axis)
        return coefficients

    def _evaluate(self, columns: list[Tensor], method: str, nu: Sequence[int] | None) -> Tensor:
        grid, values = [*map(to_tensor, self.grid)], to_tensor(self.values)
        if method not in DEGREES:
            if nu is not None:
                raise ArgumentError(f"nu is only for the methods that are splines, not {method!r}")
            if method == "nearest":
                return values[tuple(map(_nearest_place, columns, grid))]
            return bsplines.combine(values, [*map(_linear_stencil, columns, grid)])
        orders = [as_integer(n, "nu") for n in np.ravel([0] * len(grid) if nu is None else nu)]
        if len(orders) != len(grid) or min(orders) < 0:
            raise ArgumentError(f"nu should have an order from 0 up for each axis, not {nu!r}")
        k, fitted = DEGREES[method], self._coefficients if method == self.method else None
        stencils = [
            bsplines.stencil_at(x, bsplines.knots_through(line, k), k, order)
            for x, line, order in zip(columns, grid, orders, strict=True)
        ]
        return bsplines.combine(
            self._fit(method) if fitted is None else to_tensor(fitted), stencils
        )

    def __call__(
        self, xi: TensorLike, method: str | None = None, *, nu: Sequence[int] | None = None
    ) -> Tensor:
        """The values at points that have their coordinates along a last axis, or in a tuple.

        For a spline, `nu` has the order of a derivative along each axis.
        """
        columns = _columns(xi, len(self.grid))
        values = self._evaluate(columns, check_method(method or self.method), nu)
        others, inside = values.ndim - columns[0].ndim, []
        for axis, (x, line) in enumerate(zip(columns, self.grid, strict=True)):
            inside.append((x >= line[0]) & (x <= line[-1]))
            if self.bounds_error:
                message = "{} is outside the grid, from {} to {} along axis %d; see bounds_error="
                require(inside[-1], message % axis, x, line[0], line[-1])
        if self.bounds_error:
            return values
        if self.fill_value is not None:
            is_inside = with_axes(functools.reduce(operator.and_, inside), others)
            values = where(is_inside, values, to_tensor(self.fill_value, values.dtype))
        has_nan = functools.reduce(operator.or_, map(isnan, columns))
        return where(with_axes(has_nan, others), np.nan, values)


def interpn(
    points: Sequence[TensorLike],
    values: TensorLike,
    xi: TensorLike,
    method: str = "linear",
    bounds_error: bool = True,
    fill_value: TensorLike | None = np.nan,
) -> Tensor:
    """Makes a `RegularGridInterpolator`, and calls it at `xi`."""
    return RegularGridInterpolator(points, values, method, bounds_error, fill_value)(xi)
