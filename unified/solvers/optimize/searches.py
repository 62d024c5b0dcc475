"""Searching for a root. Nothing here is differentiated: `roots` gives the root its derivatives."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from unified.core import tree
from unified.core.errors import ConvergenceError
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import apply
from unified.gradients.transforms.jacobians import jacobian
from unified.ops.basic.creation import ones_like, to_tensor
from unified.ops.control.loops import while_loop
from unified.ops.effects.checks import require
from unified.ops.linalg.norms import vector_norm
from unified.ops.math import arithmetic
from unified.ops.math.arithmetic import maximum, minimum
from unified.ops.math.logic import isfinite, isnan, where
from unified.ops.reductions import reduce
from unified.solvers.solver_op import Orders

_SUFFICIENT_DECREASE, _LEAST_DAMPING = 1e-4, 1e-18
# A step of this many roundings of `x` cannot be told from none.
_ROUNDINGS = 64
# So many steps ahead, the residual has turned round if there is a root, even amid noise.
_OVERSHOOT = 16


def newton_step(slopes: Tensor, residual: Tensor) -> Tensor:
    """What to add to cancel the residual. It is not finite if the Jacobian is singular."""
    if len(residual) == 1:
        return -residual / slopes[0]
    return -apply("Solve", slopes, residual[:, None])[:, 0]


def _within(step: Tensor, limit: Tensor) -> Tensor:
    return reduce.all(arithmetic.abs(step) <= limit)


class _Newton(NamedTuple):
    x: Tensor
    residual: Tensor
    iterations: Tensor
    found: Tensor
    done: Tensor


def _damped(
    function: Callable[[Tensor], Tensor], now: _Newton, step: Tensor, may_shorten: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The point along `step` where the residual first falls, that residual, and whether it does."""
    size = vector_norm(now.residual)

    def tried(damping: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        residual = function(now.x + damping * step)
        return (
            damping,
            residual,
            vector_norm(residual) < (1 - _SUFFICIENT_DECREASE * damping) * size,
        )

    damping, residual, falls = while_loop(
        lambda trial: ~trial[2] & may_shorten & (trial[0] > _LEAST_DAMPING),
        lambda trial: tried(trial[0] / 2),
        tried(ones_like(size)),
    )
    return where(falls, now.x + damping * step, now.x), where(falls, residual, now.residual), falls


def newton(
    function: Callable[..., Tensor], _: Orders, x0: Tensor, tol: Tensor, *rest: Tensor, maxiter: int
) -> list[Tensor]:
    """Newton's method with a line search. Gives the root, its residual, and the iterations."""

    def residual_at(x: Tensor) -> Tensor:
        return function(x, *rest)

    def iterate(now: _Newton) -> _Newton:
        slopes, scale = jacobian(residual_at)(now.x), arithmetic.abs(now.x)
        step = newton_step(slopes, now.residual)
        usable = reduce.all(isfinite(slopes)) & reduce.all(isfinite(step))
        close = _within(step, tol * scale)
        x, residual, falls = _damped(residual_at, now, where(usable, step, 0), usable & ~close)
        before, size = vector_norm(now.residual), vector_norm(residual)
        # Steps are short near a pole too, so a short one counts only if the residual is small.
        small = (size <= enough) | _within(step, noise * scale)
        # An element whose root is 0 may never be close in relative terms, but then it stalls.
        short = usable & small & _within(step, tol * maximum(scale, 1))
        # So does a search at a minimum just above zero. At a root the residual still halves, or
        # is mere rounding, or turns round further on.
        beyond = residual_at(now.x + _OVERSHOOT * where(short, step, 0))
        turns = reduce.sum(beyond * (now.residual / before)) < 0
        vanishes = (size <= before / 2) | (size <= negligible) | _within(step, noise * scale)
        found = (size == 0) | (short & (vanishes | turns))
        return _Newton(
            x, residual, now.iterations + 1, found, ~falls | (found & close) | (size == 0)
        )

    first = residual_at(x0)
    size = vector_norm(first)
    noise = _ROUNDINGS * float(np.finfo(x0.dtype).eps)
    enough, negligible = tol * maximum(size, 1), noise * maximum(size, 1)
    start = _Newton(x0, first, to_tensor(0), size == 0, size == 0)
    last = while_loop(lambda now: ~now.done & (now.iterations < maxiter), iterate, start)
    shown = last.iterations, vector_norm(last.residual)
    failed = "root did not converge: after {} iteration(s) the residual has norm {:.3g}"
    require(
        last.found | ~last.done,
        f"{failed}, and no step lowers it. The Jacobian is singular or not finite there, or there "
        "is no root nearby; try another x0",
        *shown,
        error=ConvergenceError,
    )
    require(
        last.found, f"{failed}; raise maxiter, or try another x0", *shown, error=ConvergenceError
    )
    return [last.x, last.residual, last.iterations]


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


def _either(condition: Tensor, one: _Point, other: _Point) -> _Point:
    chosen: _Point = tree.map(functools.partial(where, condition), one, other)
    return chosen


def _ordered(now: _Bracket) -> _Bracket:
    swaps = arithmetic.abs(now.opposite.f) < arithmetic.abs(now.best.f)
    return now._replace(
        best=_either(swaps, now.opposite, now.best),
        opposite=_either(swaps, now.best, now.opposite),
        previous=_either(swaps, now.best, now.previous),
    )


def _interpolated(now: _Bracket) -> Tensor:
    """The step from `best` by the inverse quadratic through three points, or the secant of two."""
    a, b, c = now.previous, now.best, now.opposite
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

    def least_step(now: _Bracket) -> Tensor:
        return (xtol + rtol * arithmetic.abs(now.best.x)) / 2

    def is_found(now: _Bracket) -> Tensor:
        return (now.best.f == 0) | (
            arithmetic.abs(now.opposite.x - now.best.x) <= 2 * least_step(now)
        )

    def iterate(now: _Bracket) -> _Bracket:
        half, least, guess = (
            now.opposite.x / 2 - now.best.x / 2,
            least_step(now),
            _interpolated(now),
        )
        trusted = (
            (arithmetic.abs(now.older_step) > least)
            & (arithmetic.abs(now.best.f) < arithmetic.abs(now.previous.f))
            & (arithmetic.sign(guess) == arithmetic.sign(half))
            & (
                2 * arithmetic.abs(guess)
                < minimum(arithmetic.abs(now.older_step), 3 * arithmetic.abs(half) - least)
            )
        )
        step, older = where(trusted, guess, half), where(trusted, now.step, half)
        new = point(now.best.x + arithmetic.sign(half) * maximum(arithmetic.abs(step), least))
        crossed, moved = (new.f < 0) != (now.best.f < 0), new.x - now.best.x
        steps = where(crossed, moved, step), where(crossed, moved, older)
        opposite = _either(crossed, now.best, now.opposite)
        return _ordered(_Bracket(new, opposite, now.best, *steps, now.iterations + 1))

    def is_nan(now: _Bracket) -> Tensor:
        return isnan(now.best.f)

    low, high = point(a), point(b)
    require(
        (arithmetic.sign(low.f) * arithmetic.sign(high.f) <= 0) & isfinite(a) & isfinite(b),
        "brentq needs finite ends at which f has different signs, but f({:.6g}) = {:.6g} and "
        "f({:.6g}) = {:.6g}; choose ends on both sides of the root",
        *low,
        *high,
    )
    last = while_loop(
        lambda now: ~is_found(now) & ~is_nan(now) & (now.iterations < maxiter),
        iterate,
        _ordered(_Bracket(high, low, low, b - a, b - a, to_tensor(0))),
    )
    require(
        is_found(last) & ~is_nan(last),
        "brentq did not converge: after {} iteration(s), f({:.9g}) = {:.3g}; raise maxiter or "
        "xtol, and keep NaN out of the bracket",
        last.iterations,
        *last.best,
        error=ConvergenceError,
    )
    return [last.best.x[None]]
