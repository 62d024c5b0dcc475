"""`interp1d`: steps, broken lines and splines through samples along one axis."""

import numbers

import numpy as np

from unified.core.dtypes import float64
from unified.core.errors import ArgumentError, DTypeError, ShapeError
from unified.core.shapes import broadcasts_to
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike
from unified.ops.array.indexing import take
from unified.ops.basic.creation import as_floating, in_double_precision, to_tensor
from unified.ops.basic.shaping import moveaxis
from unified.ops.effects.checks import require
from unified.ops.interpolate import bsplines
from unified.ops.interpolate.base import (
    Interpolator,
    as_points,
    check_samples,
    in_place_of,
    interval_of,
    with_axes,
)
from unified.ops.math.complex_parts import is_complex
from unified.ops.math.logic import isnan, where
from unified.ops.reductions.sorting import argsort, searchsorted
from unified.ops.signal.sampled import diff, interp

_DEGREES = {"zero": 0, "slinear": 1, "quadratic": 2, "cubic": 3}
_KINDS = ("linear", "nearest", "nearest-up", "previous", "next")


def _plain_kind(kind: str | int) -> str | int:
    """One of `_KINDS`, or the degree of a spline."""
    if isinstance(kind, str) and kind in (*_KINDS, *_DEGREES):
        return _DEGREES.get(kind, kind)
    if isinstance(kind, numbers.Integral) and int(kind) >= 0:
        return int(kind)
    names = ", ".join(map(repr, (*_KINDS, *_DEGREES)))
    raise ArgumentError(f"kind is one of {names}, or the degree of a spline, not {kind!r}")


class interp1d(Interpolator):  # noqa: N801
    """Interpolates `y` along an axis, between samples at `x`, which need not be in order.

    `kind` is "linear", "nearest", "nearest-up", "previous", "next", or a spline: "zero", "slinear",
    "quadratic", "cubic" or any degree. A point outside the samples raises. With
    `bounds_error=False` it gets `fill_value`, which may be a tuple `(below, above)`, and with
    `fill_value="extrapolate"` the outer pieces go on. It is a container of its arrays.
    """

    _ARRAYS = ("x", "y", "_coefficients", "_fills")
    _OPTIONS = ("_kind", "axis", "bounds_error")

    #: The positions of the samples, in order.
    x: Tensor
    #: The samples, in that order.
    y: Tensor
    axis: int
    bounds_error: bool

    def __init__(
        self,
        x: TensorLike,
        y: TensorLike,
        kind: str | int = "linear",
        axis: int = -1,
        copy: bool = True,
        bounds_error: bool | None = None,
        fill_value: TensorLike | str = np.nan,
        assume_sorted: bool = False,
    ) -> None:
        x, y = to_tensor(x, copy=True), to_tensor(as_floating(y), copy=True)
        if is_complex(x):
            raise DTypeError(f"x should be real, not {x.dtype}")
        self._kind = kind = _plain_kind(kind)
        self.axis = check_samples(x, y, axis, least=kind + 1 if isinstance(kind, int) else 1)
        if not assume_sorted:
            order = argsort(x)
            x, y = x[order], take(y, order, self.axis)
        self.x, self.y, self._coefficients = x, y, None
        if isinstance(kind, int):
            x = as_points(x, "x")
            if kind:
                require(diff(x) > 0, "the x of a spline should all differ, but have {}", x[1:])
            samples = moveaxis(in_double_precision(y), self.axis, 0)
            self._coefficients = bsplines.fit(x, samples, kind)
        self._set_bounds(bounds_error, fill_value)

    def _set_bounds(self, bounds_error: bool | None, fill_value: TensorLike | str) -> None:
        """`_fills` has the values below and above the samples, or is None for extrapolating."""
        self._fills: tuple[Tensor, Tensor] | None = None
        self.bounds_error = bool(bounds_error)
        if isinstance(fill_value, str):
            if fill_value != "extrapolate":
                raise ArgumentError(f'fill_value is numbers or "extrapolate", not {fill_value!r}')
            if bounds_error:
                raise ArgumentError('fill_value="extrapolate" cannot go with bounds_error=True')
            return
        self.bounds_error = bounds_error is None or bool(bounds_error)
        pair = fill_value if isinstance(fill_value, tuple) and len(fill_value) == 2 else None
        below, above = map(self._as_fill, pair or (fill_value, fill_value))
        self._fills = below, above

    def _as_fill(self, value: TensorLike) -> Tensor:
        fill, shape = as_floating(value), self.y.shape[: self.axis] + self.y.shape[self.axis + 1 :]
        if not broadcasts_to(fill.shape, shape or (1,)):
            raise ShapeError(f"a fill_value of {fill.shape} does not broadcast to {shape}")
        return to_tensor(fill if shape else fill.reshape(()), copy=True)

    def _linear(self, t: Tensor, x: Tensor, y: Tensor) -> Tensor:
        # As in SciPy, the plainest case is `np.interp`, which differs at repeated points and NaN.
        if y.ndim == 1 and y.dtype == float64 and x.dtype in (float64, int) and self._fills:
            return interp(t, x, y)
        if len(x) == 1:
            x, y = x[[0, 0]], y[[0, 0]]
        i, others = interval_of(x, t, "left"), y.ndim - 1
        slopes = (y[i + 1] - y[i]) / with_axes(x[i + 1] - x[i], others)
        return slopes * with_axes(t - x[i], others) + y[i]

    def _evaluate(self, t: Tensor, x: Tensor, y: Tensor) -> Tensor:
        """The values, with the axes of the query first, and with no regard to `_fills`."""
        kind, others = self._kind, y.ndim - 1
        if isinstance(kind, int) and self._coefficients is not None:
            t, knots = as_points(t, "x"), bsplines.knots_through(as_points(x, "x"), kind)
            stencil = bsplines.stencil_at(t, knots, kind)
            values = bsplines.combine(to_tensor(self._coefficients), [stencil])
            return values if kind else where(with_axes(isnan(t), others), np.nan, values)
        if kind == "linear":
            return self._linear(t, x, y)
        if kind == "previous":
            return where(with_axes(t < x[0], others), np.nan, y[searchsorted(x[1:], t, "right")])
        if kind == "next":
            return where(with_axes(t > x[-1], others), np.nan, y[searchsorted(x[:-1], t)])
        return y[searchsorted(x[:-1] / 2 + x[1:] / 2, t, "left" if kind == "nearest" else "right")]

    def __call__(self, x: TensorLike) -> Tensor:
        """The values at these points, whose axes take the place of `axis`."""
        t, knots = to_tensor(as_floating(x)), to_tensor(self.x)
        if is_complex(t):
            raise DTypeError(f"x should be real, not {t.dtype}")
        values = self._evaluate(t, knots, moveaxis(self.y, self.axis, 0))
        sides = t < knots[0], t > knots[-1]
        if self.bounds_error:
            message = "{} is outside the range of the samples, from {} to {}; see bounds_error="
            require(~(sides[0] | sides[1]), message, t, knots[0], knots[-1])
        elif self._fills:
            for is_outside, fill in zip(sides, self._fills, strict=True):
                is_outside = with_axes(is_outside, values.ndim - t.ndim)
                values = where(is_outside, to_tensor(fill, values.dtype), values)
        return in_place_of(self.axis, values, t)
