"""Brent's method. It is not differentiated: `roots` gives the root its derivatives."""

import functools
from collections.abc import Callable
from typing import NamedTuple

from unified.core import tree
from unified.core.errors import ArgumentError
from unified.core.tensor import Tensor
from unified.ops.basic.creation import to_tensor
from unified.ops.control.loops import while_loop
from unified.ops.effects.checks import require
from unified.ops.math.arithmetic import abs, maximum, minimum, sign
from unified.ops.math.logic import isfinite, isnan, where
from unified.solvers.failures import Outcome
from unified.solvers.solver_op import Orders


class _Point(NamedTuple):
    x: Tensor
    f: Tensor


class _Bracket(NamedTuple):
    """The root lies between `best` and `opposite`."""

    best: _Point
    opposite: _Point
    previous: _Point
    step: Tensor
    older_step: Tensor
    iterations: Tensor


def _select_point(condition: Tensor, one: _Point, other: _Point) -> _Point:
    selected: _Point = tree.map(functools.partial(where, condition), one, other)
    return selected


def _best_first(state: _Bracket) -> _Bracket:
    swaps = abs(state.opposite.f) < abs(state.best.f)
    return state._replace(
        best=_select_point(swaps, state.opposite, state.best),
        opposite=_select_point(swaps, state.best, state.opposite),
        previous=_select_point(swaps, state.best, state.previous),
    )


def _interpolation_step(state: _Bracket) -> Tensor:
    """The step from `best` by the inverse quadratic through three points, or the secant of two."""
    a, b, c = state.previous, state.best, state.opposite
    slope = (a.x - b.x) / (a.f - b.f)
    bend = ((c.x - b.x) / (c.f - b.f) - slope) / (c.f - a.f)
    return -b.f * where(a.x == c.x, slope, slope - a.f * bend)


def brent(
    function: Callable[..., Tensor], _: Orders, *operands: Tensor, maxiter: int
) -> list[Tensor]:
    """Brent's method, for a function between vectors of one element."""
    a, b, xtol, rtol, *parameters = operands

    def point(x: Tensor) -> _Point:
        return _Point(x, function(x[None], *parameters)[0])

    def least_step(state: _Bracket) -> Tensor:
        return (xtol + rtol * abs(state.best.x)) / 2

    def is_found(state: _Bracket) -> Tensor:
        return (state.best.f == 0) | (abs(state.opposite.x - state.best.x) <= 2 * least_step(state))

    def iterate(state: _Bracket) -> _Bracket:
        half = state.opposite.x / 2 - state.best.x / 2
        least = least_step(state)
        guess = _interpolation_step(state)
        trusted = (
            (abs(state.older_step) > least)
            & (abs(state.best.f) < abs(state.previous.f))
            & (sign(guess) == sign(half))
            & (2 * abs(guess) < minimum(abs(state.older_step), 3 * abs(half) - least))
        )
        step, older = where(trusted, guess, half), where(trusted, state.step, half)
        new = point(state.best.x + sign(half) * maximum(abs(step), least))
        crossed, moved = (new.f < 0) != (state.best.f < 0), new.x - state.best.x
        steps = where(crossed, moved, step), where(crossed, moved, older)
        opposite = _select_point(crossed, state.best, state.opposite)
        return _best_first(_Bracket(new, opposite, state.best, *steps, state.iterations + 1))

    def is_nan(state: _Bracket) -> Tensor:
        return isnan(state.best.f)

    low, high = point(a), point(b)
    no_bracket = (
        "brentq needs finite ends at which f has different signs, but f({:.6g}) = {:.6g} and "
        "f({:.6g}) = {:.6g}; choose ends on both sides of the root"
    )
    # A NaN is a failure, as an earlier one leads to it. Other bad ends are wrong arguments.
    outcome, has_nan = Outcome(), isnan(a) | isnan(b) | isnan(low.f) | isnan(high.f)
    outcome.require(~has_nan, no_bracket, *low, *high, error=ArgumentError)
    brackets = (sign(low.f) * sign(high.f) <= 0) & isfinite(a) & isfinite(b)
    require(brackets | has_nan, no_bracket, *low, *high)
    last = while_loop(
        lambda state: ~is_found(state) & ~is_nan(state) & (state.iterations < maxiter),
        iterate,
        _best_first(_Bracket(high, low, low, b - a, b - a, to_tensor(0))),
    )
    outcome.require(
        is_found(last) & ~is_nan(last),
        "brentq did not converge: after {} iteration(s), f({:.9g}) = {:.3g}; raise maxiter or "
        "xtol, and keep NaN out of the bracket",
        last.iterations,
        *last.best,
    )
    return [outcome.result(last.best.x[None])]
