"""Judging a function's derivatives against finite differences."""

import enum
import math
from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np
from attrs import frozen

from unified.core.handles import Array
from unified.gradients.checker.checked_function import CheckedFunction, random_weights
from unified.gradients.checker.differences import (
    TARGET_PRECISION,
    Estimate,
    central_difference,
    coordinate_direction,
    estimates,
    step_sizes,
)
from unified.gradients.checker.report import Mismatch

#: The analytic derivative along a direction.
Slope: TypeAlias = Callable[[Array], float]

#: Up to this many elements are checked one by one; more, along random directions.
MOST_SINGLE_ELEMENTS = 64
_MOST_GROUPS = 4
#: Agreement counts as proof only if the estimate is at least this precise.
REQUIRED_PRECISION = 1e-4
# Error estimates are rough, so they are given this much room.
_SLACK = 4
_ROUNDING_RESIDUE = 4 * float(np.finfo(float).eps)


class Outcome(enum.Enum):
    """What finite differences say of the derivative along one direction."""

    VERIFIED = enum.auto()
    ZERO = enum.auto()
    #: Not zero, but lost in the rounding of the function's value.
    BELOW_ROUNDING = enum.auto()
    KINK = enum.auto()
    EDGE = enum.auto()
    WRONG = enum.auto()
    UNRESOLVED = enum.auto()


@frozen
class Finding:
    """The outcome along one direction, with the evidence."""

    outcome: Outcome
    direction: Array
    analytic: float
    estimate: Estimate | None


def _excess(analytic: float, estimate: Estimate) -> float:
    """How far the analytic slope lies outside the estimate's one-sided slopes and the tolerance."""
    if not math.isfinite(analytic):
        return math.inf
    return abs(analytic - estimate.value) - estimate.jump - TARGET_PRECISION * abs(estimate.value)


def _agrees(analytic: float, estimate: Estimate) -> bool:
    return _excess(analytic, estimate) <= _SLACK * estimate.error


def _is_precise_enough(estimate: Estimate) -> bool:
    return estimate.error <= REQUIRED_PRECISION * max(abs(estimate.value), estimate.jump)


def _contradicting_estimate(analytic: float, smooth: list[Estimate]) -> Estimate | None:
    """An estimate that contradicts `analytic`, if another confirms it and none disputes it."""
    for estimate in smooth:
        gap = _excess(analytic, estimate)
        if gap <= 10 * _SLACK * estimate.error or (
            gap == math.inf and not (_is_precise_enough(estimate) or estimate.is_zero)
        ):
            continue
        precise = [other for other in smooth if _SLACK * other.error < gap / 10]
        confirming = sum(abs(other.value - estimate.value) < gap / 10 for other in precise)
        return (
            estimate
            if confirming >= 2 and not any(_agrees(analytic, other) for other in precise)
            else None
        )
    return None


def _outcome_without_slope(checked: CheckedFunction, analytic: float) -> Outcome:
    """The outcome where finite differences see no slope. Rounding leaves traces in a zero one."""
    return (
        Outcome.BELOW_ROUNDING
        if abs(analytic) > _ROUNDING_RESIDUE * checked.largest_intermediate
        else Outcome.ZERO
    )


def _may_be_own_rounding(checked: CheckedFunction, finding: Finding) -> bool:
    """Whether a slight gap could come from large terms that cancel in the analytic slope."""
    assert finding.estimate is not None
    terms = math.sqrt(np.count_nonzero(finding.direction)) * checked.largest_intermediate
    most = min(_ROUNDING_RESIDUE * terms, REQUIRED_PRECISION * abs(finding.estimate.value))
    return _excess(finding.analytic, finding.estimate) <= most


def compare_slope(checked: CheckedFunction, direction: Array, analytic: float) -> Finding:
    """Compare one analytic slope with estimates, taking no more of them than it needs."""
    found = []
    for estimate in estimates(checked, direction):
        found.append(estimate)
        decisive = estimate.is_precise or estimate.is_zero
        if (
            decisive
            and not estimate.jump
            and not estimate.one_sided
            and _agrees(analytic, estimate)
        ):
            outcome = (
                _outcome_without_slope(checked, analytic) if estimate.is_zero else Outcome.VERIFIED
            )
            return Finding(outcome, direction, analytic, estimate)
    found.sort(key=lambda estimate: estimate.error)
    smooth = [estimate for estimate in found if not estimate.jump and not estimate.one_sided]
    if contradiction := _contradicting_estimate(analytic, smooth):
        wrong = Finding(Outcome.WRONG, direction, analytic, contradiction)
        if not _may_be_own_rounding(checked, wrong):
            return wrong
    for estimate in [*smooth, *found]:
        if _agrees(analytic, estimate) and (_is_precise_enough(estimate) or estimate.negligible):
            regular = (
                Outcome.VERIFIED
                if _is_precise_enough(estimate)
                else _outcome_without_slope(checked, analytic)
            )
            outcome = (
                Outcome.KINK if estimate.jump else Outcome.EDGE if estimate.one_sided else regular
            )
            return Finding(outcome, direction, analytic, estimate)
    return Finding(Outcome.UNRESOLVED, direction, analytic, found[0] if found else None)


def _random_directions(checked: CheckedFunction, scales: Array, movable: Array) -> Iterator[Array]:
    """Inputs whose gradients are alike in size move together, so that none hides another."""
    rng = np.random.default_rng(1)
    effects = [
        np.nan_to_num(np.abs(part)).max(initial=0)
        for part in checked.split(checked.gradient * scales)
    ]
    ranked = [leaf for leaf in np.argsort(effects) if checked.inputs[leaf].size]
    leaf_of = np.repeat(np.arange(len(effects)), np.diff(checked.ends))
    # Relative steps suit inputs that span many magnitudes, and even ones reach the smallest.
    even = np.array([np.median(part) if part.size else 1.0 for part in checked.split(scales)])[
        leaf_of
    ]
    for group in np.array_split(ranked, min(len(ranked), _MOST_GROUPS)):
        if (moved := movable & np.isin(leaf_of, group)).any():
            for sizes in (scales, even):
                yield np.where(moved, sizes * random_weights(rng, scales.shape), 0.0)


@frozen
class Comparison:
    """The findings for one function and one way of differentiating it."""

    checked: CheckedFunction
    slope: Slope
    findings: list[Finding]

    @classmethod
    def run(
        cls, checked: CheckedFunction, slope: Slope, most_single: int = MOST_SINGLE_ELEMENTS
    ) -> "Comparison":
        """Check each element, or a few random directions if there are many."""
        scales, movable = step_sizes(checked), np.isfinite(checked.point)
        if movable.sum() <= most_single:
            directions: Iterator[Array] = (
                coordinate_direction(scales, int(i)) for i in np.flatnonzero(movable)
            )
        else:
            directions = _random_directions(checked, scales, movable)
        findings = []
        for direction in directions:
            findings.append(compare_slope(checked, direction, slope(direction)))
            if findings[-1].outcome is Outcome.WRONG and np.count_nonzero(direction) > 1:
                break
        return cls(checked, slope, findings)

    def with_outcome(self, *outcomes: Outcome) -> list[Finding]:
        """The findings with one of these outcomes."""
        return [finding for finding in self.findings if finding.outcome in outcomes]

    @property
    def has_kink_along_random_direction(self) -> bool:
        """Whether a kink was met along a direction that moves several elements."""
        return any(np.count_nonzero(x.direction) > 1 for x in self.with_outcome(Outcome.KINK))

    def describe_location(self, finding: Finding) -> str:
        """Where a finding was made, in words."""
        moved = np.flatnonzero(finding.direction)
        if len(moved) > 1:
            return "along a random direction"
        name, index = self.checked.locate(int(moved[0]))
        return f"at {name}" + (f", element {list(index)}" if index else "")

    def worst(self) -> Mismatch | None:
        """The element whose derivative is furthest off, if any is wrong."""
        wrong = self.with_outcome(Outcome.WRONG)
        if not wrong:
            return None
        finding = self._bisect_to_element(max(wrong, key=_relative_gap))
        assert finding.estimate is not None
        position = int(np.abs(finding.direction).argmax())
        name, index = self.checked.locate(position)
        single = np.count_nonzero(finding.direction) == 1
        scale = float(finding.direction[position]) if single else 1.0
        return Mismatch(
            name,
            index if single else None,
            float(self.checked.point[position]),
            finding.analytic / scale,
            finding.estimate.value / scale,
            finding.estimate.error / abs(scale),
            self.checked.is_weighted,
        )

    def _bisect_to_element(self, finding: Finding) -> Finding:
        """Follow the worse half of a wrong direction down to one element, if that is wrong too."""
        assert finding.estimate is not None
        direction, step = finding.direction, finding.estimate.step

        def gap(along: Array) -> float:
            difference = abs(self.slope(along) - central_difference(self.checked, along, step))
            return difference if math.isfinite(difference) else math.inf

        while len(moved := np.flatnonzero(direction)) > 1:
            first = direction.copy()
            first[moved[len(moved) // 2] :] = 0
            direction = max(first, direction - first, key=gap)
        if direction is finding.direction:
            return finding
        single = compare_slope(self.checked, direction, self.slope(direction))
        return single if single.outcome is Outcome.WRONG else finding


def _relative_gap(finding: Finding) -> tuple[float, float]:
    assert finding.estimate is not None
    gap = _excess(finding.analytic, finding.estimate)
    size = max(abs(finding.analytic), abs(finding.estimate.value))
    return (round(gap / size, 3) if math.isfinite(gap) else gap), gap
