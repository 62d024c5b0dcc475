"""SciPy's integrals of sampled data."""

import numpy as np

from unified.core.dtypes import float64
from unified.core.errors import ArgumentError, ShapeError
from unified.core.shapes import normalize_axis
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, as_result, as_tensor
from unified.graph.sizes import require_equal
from unified.ops.basic.creation import to_tensor, zeros
from unified.ops.basic.shaping import concat, moveaxis
from unified.ops.math.logic import where
from unified.ops.reductions import reduce
from unified.ops.reductions.cumulative import cumsum
from unified.ops.signal.sampled import diff


def _samples(y: TensorLike, x: TensorLike | None, axis: int) -> tuple[Tensor, Tensor | None]:
    """The values and the steps between their places, with `axis` last."""
    y = to_tensor(y)
    y = moveaxis(y, normalize_axis(axis, y.ndim), -1)
    if y.shape[-1] == 0:
        raise ShapeError("there should be at least one sample along the axis")
    if x is None:
        return y, None
    x = to_tensor(x)
    if x.ndim not in (1, y.ndim):
        raise ShapeError(f"x should be a vector or have the {y.ndim} axes of y, not {x.ndim}")
    x = x if x.ndim == 1 else moveaxis(x, axis, -1)
    if not require_equal(x.shape[-1], y.shape[-1]):
        raise ShapeError(f"y has {y.shape[-1]} samples along the axis, but x has {x.shape[-1]}")
    return y, diff(x)


def cumulative_trapezoid(
    y: TensorLike,
    x: TensorLike | None = None,
    dx: TensorLike = 1.0,
    axis: int = -1,
    initial: int | None = None,
) -> Tensor:
    """The integral up to each sample but the first, by the trapezoid rule.

    The samples are at `x`, or `dx` apart. With `initial=0`, the first has its zero too.
    """
    if initial is not None and not (np.isscalar(initial) and initial == 0):
        raise ArgumentError(f"initial should be None or 0, not {initial!r}; add it to the result")
    y, steps = _samples(y, x, axis)
    sums = y[..., 1:] + y[..., :-1]
    areas = moveaxis(moveaxis(sums, -1, axis) * dx, axis, -1) if steps is None else sums * steps
    totals = cumsum(areas / 2.0, -1)
    if initial is not None:
        totals = concat([zeros((*totals.shape[:-1], 1), totals.dtype), totals], axis=-1)
    return moveaxis(totals, -1, axis).copy()


def _ratio(top: Tensor, bottom: Tensor) -> Tensor:
    """As in SciPy, a step of no length has no say."""
    return where(bottom == 0, 0, top / bottom)


def _last_interval(y: Tensor, before: Tensor, last: Tensor) -> Tensor:
    """The area over the last step, under the parabola through the last three samples."""
    return (
        y[..., -1] * _ratio(last * (2 * last + 3 * before), before + last)
        + y[..., -2] * _ratio(last * (last + 3 * before), before)
        - y[..., -3] * _ratio(last**3, before * (before + last))
    ) / 6


def simpson(
    y: TensorLike, x: TensorLike | None = None, *, dx: TensorLike = 1.0, axis: int = -1
) -> Tensor:
    """The integral along `axis` by Simpson's rule, of samples at `x`, or `dx` apart.

    If their number is even, the last step is integrated under the parabola through the last three.
    """
    (y, steps), dx = _samples(y, x, axis), as_tensor(dx)
    count = len(y.T)
    if count == 2:
        return 0.5 * (dx if steps is None else steps[..., 0]) * (y[..., 0] + y[..., 1])
    end = count - 1 if count % 2 else count - 2
    left, middle, right = (y[..., i : end + i : 2] for i in range(3))
    if steps is None:
        total = reduce.sum(left + 4.0 * middle + right, -1) * (dx / 3.0)
        last_steps = [to_tensor(dx, float64)] * 2
    else:
        steps = to_tensor(steps, float64)
        first, second = steps[..., 0:end:2], steps[..., 1:end:2]
        both = first + second
        terms = left * (2 - _ratio(second, first)) + right * (2 - _ratio(first, second))
        total = reduce.sum(both / 6 * (terms + middle * _ratio(both**2, first * second)), -1)
        last_steps = [steps[..., i] for i in (-2, -1) if count > 2]
    if count % 2:
        return total
    # SciPy adds in place to an array, which then keeps its dtype.
    rest = _last_interval(y, *last_steps)
    return as_result(total + (to_tensor(rest, total.dtype) if total.ndim else rest))
