"""Judging whether results that were computed another way differ by more than rounding."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from typing import TypeAlias

import numpy as np
from attrs import frozen

from unified.core.handles import Array
from unified.core.wrapping import InspectingContext
from unified.gradients.checker.jitter import JitterContext
from unified.gradients.checker.widening import WideningContext

#: Makes the context of one run.
Setting: TypeAlias = Callable[[], AbstractContextManager[object]]
#: Computes some results under a setting, each time from the same state.
Experiment: TypeAlias = Callable[[Setting], Sequence[Array]]

# Always allowed, relative to an element: two libraries' special functions differ by this much.
_LEAST_EPSILONS, _LEAST_TOLERANCE = 16, 1e-11
# What is allowed, as a multiple of the most that rounding has been seen to do.
_MARGIN = 4
_JITTERED_RUNS = 6


@frozen
class Difference:
    """How one result differs from what it is op by op."""

    #: Its position among the results. None if there is another number of them.
    position: int | None
    #: Where in it, or None if the shapes differ.
    element: tuple[int, ...] | None
    found: object
    expected: object
    allowed: float = 0.0

    def describe(self, place: str, how: str) -> str:
        """In words, for a result that is called `place` and was found `how`."""
        if self.element is None:
            verb = "has the shape" if self.position is not None else "has a count of arrays of"
            return f"{place} {verb} {self.found} {how}, and {self.expected} op by op"
        place += f", element {list(self.element)}," if self.element else ""
        gap = float(_distance(np.asarray(self.found), np.asarray(self.expected)))
        return (
            f"{place} is {self.found:.12g} {how}, and {self.expected:.12g} op by op: they differ "
            f"by {gap:.3g}, where rounding explains {self.allowed:.1g}"
        )


def _distance(one: Array, other: Array) -> Array:
    """For each element. NaN equals NaN, and is infinitely far from anything else."""
    with np.errstate(all="ignore"):
        gap = np.abs(np.subtract(one, other, dtype=np.result_type(one, other, float)))
    same = (one == other) | (np.isnan(one) & np.isnan(other))
    return np.where(same, 0.0, np.where(np.isnan(gap), np.inf, gap))


def _least_tolerance(found: Array, expected: Array) -> Array:
    if expected.dtype.kind not in "fc":
        return np.zeros(expected.shape)
    infos = [np.finfo(x.dtype) for x in (found, expected) if x.dtype.kind in "fc"]
    relative = max(_LEAST_TOLERANCE, *(_LEAST_EPSILONS * float(x.eps) for x in infos))
    sizes = np.where(np.isfinite(expected), np.abs(expected), 0).astype(float)
    return np.asarray(relative * sizes + max(float(x.tiny) for x in infos))


def _shapes(results: Sequence[Array]) -> list[tuple[int, ...]]:
    return [x.shape for x in results]


def are_close(found: Sequence[Array], expected: Sequence[Array]) -> bool:
    """Whether they agree so well that nothing need be known of how they were computed."""
    return _shapes(found) == _shapes(expected) and all(
        (_distance(x, y) <= _least_tolerance(x, y)).all()
        for x, y in zip(found, expected, strict=True)
    )


def _tolerance(found: Array, expected: Array, spread: Array) -> Array:
    # In a few runs, some of many elements happen to move little. Their neighbours speak for them.
    moved = spread[(spread > 0) & np.isfinite(spread)]
    usual = np.quantile(moved, 0.5, method="lower") if moved.size else 0.0
    return np.asarray(_least_tolerance(found, expected) + _MARGIN * (spread + usual))


def _worst(
    found: Sequence[Array], expected: Sequence[Array], spreads: Sequence[Array]
) -> Iterator[Difference]:
    """For each result that has one, the largest difference that the spread does not cover."""
    for position, (x, y, spread) in enumerate(zip(found, expected, spreads, strict=True)):
        gaps, allowed = _distance(x, y), _tolerance(x, y, spread)
        if (beyond := gaps > allowed).any():
            index = np.unravel_index(np.where(beyond, gaps, 0).argmax(), gaps.shape)
            element = tuple(map(int, index))
            yield Difference(
                position, element, x[element].item(), y[element].item(), float(allowed[element])
            )


def _rounded_otherwise(experiment: Experiment) -> Iterator[Sequence[Array]]:
    settings: list[Setting] = [WideningContext]
    settings += [functools.partial(JitterContext, run) for run in range(_JITTERED_RUNS)]
    for setting in settings:
        results = None
        with suppress(Exception):  # It may be on the edge of its domain, or need its own dtypes.
            results = experiment(setting)
        if results is not None:
            yield results


def beyond_rounding(found: Sequence[Array], experiment: Experiment) -> list[Difference]:
    """How `found` differs from the experiment's results op by op, if rounding does not explain it.

    What rounding can do is measured, with no more runs than it takes to explain the difference.
    A run in float64 with tight tolerances shows the error of float32 and of solvers. Jittered
    runs show what cancellation and long chains of ops make of the last digits, in any dtype.
    """
    expected = experiment(InspectingContext)
    if len(found) != len(expected):
        return [Difference(None, None, len(found), len(expected))]
    for position, (x, y) in enumerate(zip(found, expected, strict=True)):
        if x.shape != y.shape:
            return [Difference(position, None, x.shape, y.shape)]
    spreads: list[Array] = [np.zeros(y.shape) for y in expected]
    others = _rounded_otherwise(experiment)
    while worst := list(_worst(found, expected, spreads)):
        if (other := next(others, None)) is None:
            break
        if _shapes(other) == _shapes(expected):
            spreads = list(map(np.maximum, spreads, map(_distance, other, expected)))
    return worst
