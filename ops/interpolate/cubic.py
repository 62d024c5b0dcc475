"""Piecewise cubics. Each class finds a slope for every knot, from which the pieces follow."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from unified.core.dims import same
from unified.core.errors import ArgumentError, DTypeError, ShapeError
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike
from unified.ops.array.manipulation import roll
from unified.ops.basic.creation import in_double_precision, to_tensor, zeros
from unified.ops.basic.shaping import broadcast_to, concat, moveaxis, reshape, stack
from unified.ops.effects.checks import require
from unified.ops.interpolate.base import as_points, check_samples, with_axes
from unified.ops.interpolate.bsplines import solve_along_first_axis
from unified.ops.interpolate.polynomials import Extrapolate, PPoly, choose_extrapolation
from unified.ops.math.arithmetic import sign
from unified.ops.math.complex_parts import is_complex
from unified.ops.math.logic import isfinite, where
from unified.ops.signal.sampled import diff

#: The condition at one end: a name, or the order of a derivative and its value.
End: TypeAlias = str | tuple[int, TensorLike]


class _Samples(NamedTuple):
    """Checked samples, with the axis of the knots first."""

    x: Tensor
    y: Tensor
    axis: int
    #: The width of each interval, with as many axes as `y`.
    widths: Tensor
    #: The slope of the straight line across each interval.
    chords: Tensor


def _samples(x: TensorLike, y: TensorLike, axis: int) -> _Samples:
    x, y = as_points(x, "x"), in_double_precision(y)
    axis = check_samples(x, y, axis, least=2)
    require(isfinite(x), "x should be finite, but has {}", x)
    require(isfinite(y), "y should be finite, but has {}", y)
    widths, y = diff(x), moveaxis(y, axis, 0)
    require(widths > 0, "x should increase strictly, but {} is followed by {}", x[:-1], x[1:])
    widths = with_axes(widths, y.ndim - 1)
    return _Samples(x, y, axis, widths, diff(y, axis=0) / widths)


class CubicHermiteSpline(PPoly):
    """The piecewise cubic that has the values `y` and the slopes `dydx` at the knots `x`."""

    def __init__(
        self,
        x: TensorLike,
        y: TensorLike,
        dydx: TensorLike,
        axis: int = 0,
        extrapolate: Extrapolate = None,
    ) -> None:
        y, slopes = to_tensor(y), in_double_precision(dydx)
        if not same(y.shape, slopes.shape):
            raise ShapeError(f"y and dydx should have one shape, not {y.shape} and {slopes.shape}")
        require(isfinite(slopes), "dydx should be finite, but has {}", slopes)
        samples = _samples(x, y, axis)
        self._fit(samples, moveaxis(slopes, axis, 0), choose_extrapolation(extrapolate, True))

    def _fit(self, samples: _Samples, slopes: Tensor, extrapolate: bool | str) -> None:
        self.x, y, self.axis, widths, chords = samples
        first, last = slopes[:-1] - chords, slopes[1:] - chords
        cubic, quadratic = (first + last) / widths / widths, -(2 * first + last) / widths
        self.c, self.extrapolate = stack([cubic, quadratic, slopes[:-1], y[:-1]]), extrapolate


# Pchip


def _monotone_end(widths: Tensor, chords: Tensor) -> Tensor:
    """The first slope of the parabola through three points, limited so as not to overshoot."""
    slope = chords[0] + (chords[0] - chords[1]) * widths[0] / (widths[0] + widths[1])
    overshoots = (sign(chords[0]) != sign(chords[1])) & (abs(slope) > 3 * abs(chords[0]))
    return where(sign(slope) != sign(chords[0]), 0, where(overshoots, 3 * chords[0], slope))


def _monotone_slopes(widths: Tensor, chords: Tensor) -> Tensor:
    """A weighted harmonic mean of the chords on both sides, or 0 at a turning point."""
    if len(chords) == 1:
        return concat([chords, chords])
    before, after = chords[:-1], chords[1:]
    is_monotone = sign(before) * sign(after) > 0
    share = (widths[:-1] + 2 * widths[1:]) / (3 * (widths[:-1] + widths[1:]))
    mean = where(is_monotone, share * after + (1 - share) * before, 1)
    inner = where(is_monotone, before * (after / mean), 0)
    first, last = _monotone_end(widths, chords), _monotone_end(widths[::-1], chords[::-1])
    return concat([first[None], inner, last[None]])


class PchipInterpolator(CubicHermiteSpline):
    """The piecewise cubic through real points that is monotone wherever they are.

    Its slope is continuous, but its second derivative is not.
    """

    def __init__(
        self, x: TensorLike, y: TensorLike, axis: int = 0, extrapolate: Extrapolate = None
    ) -> None:
        samples = _samples(x, y, axis)
        if is_complex(samples.y):
            raise DTypeError("PchipInterpolator takes real values; take un.real or un.abs first")
        slopes = _monotone_slopes(samples.widths, samples.chords)
        self._fit(samples, slopes, choose_extrapolation(extrapolate, True))


# Splines. An equation for the slope at each knot has terms for that and for its two neighbours.


def _solve_tridiagonal(below: Tensor, middle: Tensor, above: Tensor, right: Tensor) -> Tensor:
    """`below` starts in the second row, and `above` ends in the last but one."""
    zero = zeros(1)
    diagonals = stack([concat([zero, above]), middle, concat([below, zero])])
    return solve_along_first_axis(diagonals, right)


def _periodic_slopes(widths: Tensor, chords: Tensor) -> Tensor:
    """Find the others in terms of the first slope, and then that from its own equation."""
    if len(chords) == 1:
        return concat([chords, chords])
    earlier = roll(widths, 1, 0)
    right = 3 * (widths * roll(chords, 1, 0) + earlier * chords)
    h, middle = reshape(widths, -1), 2 * reshape(earlier + widths, -1)
    coupling = zeros(len(h) - 1)
    coupling[0] += h[1]
    coupling[-1] += h[-2]
    free = _solve_tridiagonal(h[2:], middle[1:], h[:-2], right[1:])
    response = _solve_tridiagonal(h[2:], middle[1:], h[:-2], coupling)
    pivot = middle[0] - h[-1] * response[0] - h[0] * response[-1]
    first = ((right[0] - h[-1] * free[0] - h[0] * free[-1]) / pivot)[None]
    return concat([first, free - with_axes(response, chords.ndim - 1) * first, first])


def _end_equation(end: End, h: Tensor, chords: Tensor, side: int) -> Sequence[Tensor]:
    """The factors of the slopes at an end and next to it, and the right-hand side.

    The widths `h` and the chords are in order from that end, which is on this `side`: -1 or 1.
    """
    if end == "not-a-knot":
        both = h[0] + h[1]
        right = ((h[0] + 2 * both) * h[1] * chords[0] + h[0] * h[0] * chords[1]) / both
        return h[1], both, right
    if end == "parabola":
        return h[0], h[0], 2 * h[0] * chords[0]
    named: dict[str, tuple[int, TensorLike]] = {"clamped": (1, 0.0), "natural": (2, 0.0)}
    order, given = named[end] if isinstance(end, str) else end
    value = in_double_precision(given)
    if not (isinstance(end, str) or same(value.shape, chords.shape[1:])):
        raise ShapeError(
            f"a derivative in bc_type should have the shape {chords.shape[1:]}, not {value.shape}"
        )
    if order == 1:
        return h[0], zeros(()), broadcast_to(h[0] * value, chords.shape[1:])
    return 2 * h[0], h[0], h[0] * (3 * chords[0] + side * value * h[0] / 2)


def _spline_slopes(widths: Tensor, chords: Tensor, ends: Sequence[End]) -> Tensor:
    # With so few points, there is no knot to leave out, or only one for both ends.
    if len(chords) == 1:
        ends = [(1, chords[0]) if end == "not-a-knot" else end for end in ends]
    elif len(chords) == 2 and all(end == "not-a-knot" for end in ends):
        ends = ["parabola", "parabola"]
    h = reshape(widths, -1)
    first = [x[None] for x in _end_equation(ends[0], h, chords, -1)]
    last = [x[None] for x in _end_equation(ends[1], h[::-1], chords[::-1], 1)]
    inner = 3 * (widths[1:] * chords[:-1] + widths[:-1] * chords[1:])
    return _solve_tridiagonal(
        concat([h[1:], last[1]]),
        concat([first[0], 2 * (h[:-1] + h[1:]), last[0]]),
        concat([first[1], h[:-1]]),
        concat([first[2], inner, last[2]]),
    )


def _is_end(end: object) -> bool:
    if isinstance(end, str):
        return end in ("not-a-knot", "clamped", "natural")
    return isinstance(end, tuple | list) and len(end) == 2 and end[0] in (1, 2)


class CubicSpline(CubicHermiteSpline):
    """The piecewise cubic through the points that has a continuous second derivative.

    `bc_type` is "periodic", a condition for both ends, or a pair with one for each: "not-a-knot",
    "natural", "clamped", or `(order, value)` for a first or second derivative. Time and memory are
    linear in the number of knots.
    """

    def __init__(
        self,
        x: TensorLike,
        y: TensorLike,
        axis: int = 0,
        bc_type: str | tuple[End, End] = "not-a-knot",
        extrapolate: Extrapolate = None,
    ) -> None:
        samples = _samples(x, y, axis)
        if isinstance(bc_type, str) and bc_type == "periodic":
            first, last = samples.y[0], samples.y[-1]
            message = "a periodic spline needs equal values at its ends, not {} and {}"
            require(abs(first - last) <= 1e-15 * (1 + abs(last)), message, first, last)
            slopes = _periodic_slopes(samples.widths, samples.chords)
            self._fit(samples, slopes, choose_extrapolation(extrapolate, "periodic"))
            return
        ends = [*bc_type] if isinstance(bc_type, tuple | list) else [bc_type] * 2
        if len(ends) != 2 or not all(map(_is_end, ends)):
            raise ArgumentError(
                'bc_type is "periodic", "not-a-knot", "natural" or "clamped", or a pair with one '
                f"of the last three or (1 or 2, value) for each end, not {bc_type!r}"
            )
        slopes = _spline_slopes(samples.widths, samples.chords, ends)
        self._fit(samples, slopes, choose_extrapolation(extrapolate, True))
