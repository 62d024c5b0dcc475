"""Estimating a slope by finite differences, together with the error of the estimate.

Steps shrink by a constant ratio, and each three in a row give one estimate: two extrapolations,
whose disagreement measures the truncation error. The same values show whether the slopes on the
two sides differ, which is a kink, or whether one side is outside the function's domain.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from attrs import frozen

from unified.core.handles import Array
from unified.gradients.checker.checked_function import CheckedFunction, random_weights

_RATIO = 4
_MOST_STEPS = 18
# Not round numbers, so that no step is a multiple of a period.
_USUAL_STEP, _LARGEST_STEP = 0.00113, 0.0917
_PERTURBATION = 0.01
_ROUNDING = 2 * float(np.finfo(float).eps)
#: An estimate this precise, relative to its value, is not worth improving.
TARGET_PRECISION = 1e-6
# An error this small, relative to the function's values, cannot be improved much.
_NEGLIGIBLE = 1e-9


@frozen
class Estimate:
    """A slope by finite differences."""

    value: float
    error: float
    #: At a kink, the slopes on the two sides are `value - jump` and `value + jump`.
    jump: float = 0.0
    #: Whether the function is finite on one side only.
    one_sided: bool = False
    #: Whether the error is too small to matter beside the function's own size.
    negligible: bool = False
    step: float = 0.0

    @property
    def is_precise(self) -> bool:
        """Whether it is known to many digits."""
        return (
            self.error <= TARGET_PRECISION * max(abs(self.value), self.jump)
            and self.error < math.inf
        )

    @property
    def is_zero(self) -> bool:
        """Whether the slope is zero, as far as that can ever be told."""
        return self.negligible and abs(self.value) <= self.error and not self.jump


@frozen
class _Sample:
    step: float
    ahead: float
    behind: float
    magnitude: float


def _extrapolate(values: Sequence[float], order: int) -> tuple[float, float]:
    """The limit of three values whose error goes as the step to this power, and its own error."""
    coarse, fine = (b + (b - a) / (_RATIO**order - 1) for a, b in (values[:2], values[1:]))
    return fine, abs(fine - coarse)


def _estimate(checked: CheckedFunction, window: Sequence[_Sample], reach: float) -> Estimate | None:
    ahead = [(s.ahead - checked.value) / s.step for s in window]
    behind = [(checked.value - s.behind) / s.step for s in window]
    sides = [side for side in (ahead, behind) if all(map(math.isfinite, side))]
    if not sides:
        return None
    # If nothing moved, the change may have been rounded away inside the function.
    flat = not any(slope for side in sides for slope in side)
    magnitude = (
        checked.largest_intermediate
        if flat
        else max(checked.magnitude, *(s.magnitude for s in window))
    )
    noise = _ROUNDING * (magnitude + abs(sides[0][-1])) / window[-1].step
    jump = 0.0
    if len(sides) == 1:
        value, error = _extrapolate(sides[0], 1)
        error += 2 * noise
    else:
        value, error = _extrapolate([(a + b) / 2 for a, b in zip(*sides, strict=True)], 2)
        gap, gap_error = _extrapolate([(a - b) / 2 for a, b in zip(*sides, strict=True)], 1)
        if abs(gap) > 30 * (gap_error + noise):
            jump, error = abs(gap), error + gap_error + noise
        else:
            error += abs(gap) + noise
    negligible = error * reach <= _NEGLIGIBLE * magnitude
    return Estimate(value, error, jump, len(sides) == 1, negligible, window[0].step)


def _estimates_at_shrinking_steps(
    checked: CheckedFunction, direction: Array, first: float, last: float, reach: float
) -> Iterator[Estimate]:
    samples: list[_Sample] = []
    best = math.inf
    for level in range(_MOST_STEPS):
        step = first / _RATIO**level
        # Below this, rounding alone exceeds an error that has been reached already.
        if step < last or (level > 3 and _ROUNDING * checked.magnitude / step > 100 * best):
            return
        ahead, behind = (
            checked.evaluate(checked.point + side * direction) for side in (step, -step)
        )
        magnitude = max((size for _, size in (ahead, behind) if math.isfinite(size)), default=0.0)
        samples.append(_Sample(step, ahead[0], behind[0], magnitude))
        if level >= 2 and (estimate := _estimate(checked, samples[-3:], reach)):
            if (
                not estimate.jump
                and not estimate.one_sided
                and (estimate.is_precise or estimate.is_zero)
            ):
                best = min(best, estimate.error)
            yield estimate


def estimates(checked: CheckedFunction, direction: Array) -> Iterator[Estimate]:
    """Estimates of the slope along `direction`, whose size is that of the elements it moves.

    The likeliest steps come first, and nothing is evaluated until it is asked for.
    """
    # A tiny input may matter on the scale of 1, as in `sin(x + 1)`, so larger steps follow.
    reach = max(1.0, 1 / float(np.abs(direction).max()))
    yield from _estimates_at_shrinking_steps(checked, direction, _USUAL_STEP, 0.0, reach)
    yield from _estimates_at_shrinking_steps(
        checked, direction, _LARGEST_STEP * reach, _USUAL_STEP / _RATIO**2, reach
    )


def central_difference(checked: CheckedFunction, direction: Array, step: float) -> float:
    """The slope along `direction`, from two evaluations."""
    ahead, behind = (
        checked.evaluate(checked.point + side * direction)[0] for side in (step, -step)
    )
    return (ahead - behind) / (2 * step)


def step_sizes(checked: CheckedFunction) -> Array:
    """The scale of each element: its own size, or for a zero, that of its neighbours."""
    scales = []
    for x in checked.split(checked.point):
        sizes = np.abs(x).ravel()
        usable = np.isfinite(sizes) & (sizes > 1e-290)
        scales.append(np.where(usable, sizes, np.median(sizes[usable]) if usable.any() else 1.0))
    return np.concatenate([np.zeros(0), *scales])


def at_nearby_point(checked: CheckedFunction) -> CheckedFunction:
    """The same function at a point nearby, which is unlikely to be on a kink."""
    noise = random_weights(np.random.default_rng(2), checked.point.shape)
    point = checked.point + _PERTURBATION * step_sizes(checked) * noise
    return CheckedFunction(checked.function, checked.arrays(point), checked.names)


def coordinate_direction(scales: Array, position: int) -> Array:
    """The direction that moves one element."""
    direction = np.zeros_like(scales)
    direction[position] = scales[position]
    return direction


def best_slope(checked: CheckedFunction, direction: Array) -> float:
    """The most trustworthy estimate along `direction`, or NaN if there is none."""
    found = []
    for estimate in estimates(checked, direction):
        if (estimate.is_precise or estimate.is_zero) and not estimate.jump:
            return estimate.value
        found.append(estimate)
    return min(found, key=lambda estimate: estimate.error).value if found else math.nan
