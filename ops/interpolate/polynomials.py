"""Piecewise polynomials: their values, derivatives and integrals."""

import math
from typing import Self, TypeAlias

import numpy as np

from unified.core.errors import ArgumentError, ShapeError
from unified.core.shapes import normalize_axis
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike
from unified.ops.basic.creation import arange, in_double_precision, to_tensor, zeros_like
from unified.ops.basic.shaping import as_integer, concat, moveaxis
from unified.ops.effects.checks import require
from unified.ops.interpolate.base import (
    Interpolator,
    as_points,
    in_place_of,
    interval_of,
    with_axes,
)
from unified.ops.math.logic import isnan, where
from unified.ops.reductions.cumulative import cumulative_sum
from unified.ops.signal.sampled import diff

#: True, False or "periodic". None leaves the choice to the interpolator.
Extrapolate: TypeAlias = bool | str | None


def choose_extrapolation(extrapolate: Extrapolate, default: bool | str) -> bool | str:
    """The option in its plain form."""
    if not isinstance(extrapolate, str):
        return default if extrapolate is None else bool(extrapolate)
    if extrapolate != "periodic":
        raise ArgumentError(f'extrapolate is True, False or "periodic", not {extrapolate!r}')
    return extrapolate


def _horner(c: Tensor, offset: Tensor) -> Tensor:
    """The polynomials along the first axis of `c`, whose next axes are those of `offset`."""
    offset, value = with_axes(offset, c.ndim - 1 - offset.ndim), c[0]
    for i in range(1, len(c)):
        value = value * offset + c[i]
    return value


def _differentiated(c: Tensor, order: int) -> Tensor:
    if order >= len(c):
        return zeros_like(c[:1])
    factors = np.array([math.perm(power, order) for power in range(order, len(c))], float)
    return c[: len(factors)] * with_axes(to_tensor(factors[::-1]), c.ndim - 1) if order else c


def _integrated(c: Tensor) -> Tensor:
    """The integral of each piece from its own start."""
    return concat([c / with_axes(arange(len(c), 0, -1), c.ndim - 1), zeros_like(c[:1])])


class PPoly(Interpolator):
    """From `x[i]` to `x[i + 1]`, the polynomial `c[:, i]` of `t - x[i]`, highest power first.

    `x` increases. Beyond its ends the outer pieces go on; with `extrapolate=False` the value is
    NaN, and with "periodic" it repeats. It is a container of `c` and `x`.
    """

    _ARRAYS, _OPTIONS = ("c", "x"), ("extrapolate", "axis")

    #: The coefficients, by power, piece, and then any axes of the values.
    c: Tensor
    #: The knots.
    x: Tensor
    extrapolate: bool | str
    #: Where the axes of a query go among those of the values.
    axis: int

    def __init__(
        self, c: TensorLike, x: TensorLike, extrapolate: Extrapolate = None, axis: int = 0
    ) -> None:
        c, x = to_tensor(in_double_precision(c), copy=True), as_points(x, "x")
        if c.ndim < 2 or x.ndim != 1:
            raise ShapeError(
                f"c needs two or more axes and x one, but their shapes are {c.shape} and {x.shape}"
            )
        self.axis = normalize_axis(axis, c.ndim - 1)
        self.c, self.x = moveaxis(c, (self.axis, self.axis + 1), (0, 1)), x
        if not (len(self.c) and 0 < self.c.shape[1] == len(x) - 1):
            raise ShapeError(f"c of {c.shape} should have a piece between each two of {len(x)} x")
        require(diff(x) >= 0, "x should increase, but {} is followed by {}", x[:-1], x[1:])
        self.extrapolate = choose_extrapolation(extrapolate, True)

    def _with(self, c: Tensor, extrapolate: bool | str) -> Self:
        x, c = to_tensor(self.x, copy=True), to_tensor(c, copy=True)
        return self._of(c=c, x=x, extrapolate=extrapolate, axis=self.axis)

    def _locate(self, t: Tensor, extrapolate: bool | str) -> tuple[Tensor, Tensor, Tensor]:
        """For each point: its piece, how far into that it lies, and whether it has no value."""
        x = to_tensor(self.x)
        if extrapolate == "periodic":
            t = x[0] + (t - x[0]) % (x[-1] - x[0])
        piece = interval_of(x, t)
        return piece, t - x[piece], isnan(t) if extrapolate else ~((t >= x[0]) & (t <= x[-1]))

    def __call__(self, x: TensorLike, nu: int = 0, extrapolate: Extrapolate = None) -> Tensor:
        """The value at each point, or the derivative of order `nu`.

        A knot belongs to the piece that starts there, and the last to the one that ends there.
        """
        if (nu := as_integer(nu, "the order of a derivative")) < 0:
            raise ArgumentError(f"the order of a derivative cannot be negative, but is {nu}")
        x, extrapolate = as_points(x, "x"), choose_extrapolation(extrapolate, self.extrapolate)
        piece, offset, has_none = self._locate(x, extrapolate)
        c = _differentiated(to_tensor(self.c)[:, piece], nu)
        values = _horner(c, offset)
        if not extrapolate or len(c) == 1:  # Otherwise a NaN comes through by itself.
            values = where(with_axes(has_none, values.ndim - x.ndim), np.nan, values)
        return in_place_of(self.axis, values, x)

    def derivative(self, nu: int = 1) -> Self:
        """The derivative of order `nu`, as a piecewise polynomial."""
        if as_integer(nu, "the order of a derivative") < 0:
            return self.antiderivative(-nu)
        return self._with(_differentiated(to_tensor(self.c), nu), self.extrapolate)

    def antiderivative(self, nu: int = 1) -> Self:
        """The integral from the first knot, taken `nu` times. That of a periodic one has ends."""
        if as_integer(nu, "the order of an integral") <= 0:
            return self.derivative(-nu)
        c, widths = to_tensor(self.c), diff(self.x)
        for _ in range(nu):
            c = _integrated(c)
            starts = cumulative_sum(_horner(c, widths)[:-1], axis=0, include_initial=True)
            c = concat([c[:-1], starts[None]])
        return self._with(c, self.extrapolate is True)

    def integrate(self, a: TensorLike, b: TensorLike, extrapolate: Extrapolate = None) -> Tensor:
        """The integral from `a` to `b`."""
        extrapolate = choose_extrapolation(extrapolate, self.extrapolate)
        c, x = _integrated(to_tensor(self.c)), to_tensor(self.x)

        def up_to(limit: TensorLike) -> tuple[Tensor, Tensor]:
            """How often each whole piece lies before the limit, and the rest of the integral."""
            t = as_points(limit, "a limit")
            if t.ndim:
                raise ShapeError(f"a limit of an integral is a scalar, not of the shape {t.shape}")
            piece, offset, has_none = self._locate(t, extrapolate)
            counts = to_tensor(arange(len(x) - 1) < piece, x.dtype)
            if extrapolate == "periodic":
                counts = counts + (t - x[0]) // (x[-1] - x[0])
            return counts, where(has_none, np.nan, _horner(c[:, piece], offset))

        # The counts cancel exactly, so pieces outside the limits add no rounding error.
        (before_a, rest_of_a), (before_b, rest_of_b) = up_to(a), up_to(b)
        counts = with_axes(before_b - before_a, c.ndim - 2)
        whole = where(counts == 0, 0, counts * _horner(c, diff(x)))
        return whole.sum(0) + (rest_of_b - rest_of_a)
