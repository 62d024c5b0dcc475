"""Searching for a root. Nothing here is differentiated: `roots` gives the root its derivatives."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from unified.core import tree
from unified.core.errors import ArgumentError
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
from unified.solvers.failures import Outcome
from unified.solvers.solver_op import Orders

_SUFFICIENT_DECREASE, _LEAST_DAMPING = 1e-4, 1e-18
# A step of this many roundings of `x` cannot be told from none.
_ROUNDINGS = 64
# So many steps ahead, the residual has turned round if there is a root, even amid noise.
_OVERSHOOT = 16


def newton_step(jac: Tensor, residual: Tensor) -> Tensor:
    """What to add to cancel the residual. It is not finite if the Jacobian is singular."""
    if len(residual) == 1:
        return -residual / jac[0]
    return -apply("Solve", jac, residual[:, None])[:, 0]


def _all_at_most(step: Tensor, limit: Tensor) -> Tensor:
    return reduce.all(arithmetic.abs(step) <= limit)


class _NewtonState(NamedTuple):
    x: Tensor
    residual: Tensor
    iterations: Tensor
    found: Tensor
    done: Tensor


def _line_search(
    function: Callable[[Tensor], Tensor], state: _NewtonState, step: Tensor, may_shorten: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The point along `step` where the residual first falls, that residual, and whether it does."""
    size = vector_norm(state.residual)

    def evaluate(damping: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        residual = function(state.x + damping * step)
        return (
            damping,
            residual,
            vector_norm(residual) < (1 - _SUFFICIENT_DECREASE * damping) * size,
        )

    damping, residual, decreases = while_loop(
        lambda attempt: ~attempt[2] & may_shorten & (attempt[0] > _LEAST_DAMPING),
        lambda attempt: evaluate(attempt[0] / 2),
        evaluate(ones_like(size)),
    )
    return (
        where(decreases, state.x + damping * step, state.x),
        where(decreases, residual, state.residual),
        decreases,
    )


def newton(
    function: Callable[..., Tensor], _: Orders, x0: Tensor, tol: Tensor, *rest: Tensor, maxiter: int
) -> list[Tensor]:
    """Newton's method with a line search. Gives the root, its residual, and the iterations."""

    def residual_at(x: Tensor) -> Tensor:
        return function(x, *rest)

    def iterate(state: _NewtonState) -> _NewtonState:
        jac, scale = jacobian(residual_at)(state.x), arithmetic.abs(state.x)
        step = newton_step(jac, state.residual)
        usable = reduce.all(isfinite(jac)) & reduce.all(isfinite(step))
        close = _all_at_most(step, tol * scale)
        x, residual, decreases = _line_search(
            residual_at, state, where(usable, step, 0), usable & ~close
        )
        before, size = vector_norm(state.residual), vector_norm(residual)
        # Steps are short near a pole too, so a short one counts only if the residual is small.
        small = (size <= enough) | _all_at_most(step, noise * scale)
        # An element whose root is 0 may never be close in relative terms, but then it stalls.
        short = usable & small & _all_at_most(step, tol * maximum(scale, 1))
        # So does a search at a minimum just above zero. At a root the residual still halves, or
        # is mere rounding, or turns round further on.
        beyond = residual_at(state.x + _OVERSHOOT * where(short, step, 0))
        changes_sign = reduce.sum(beyond * (state.residual / before)) < 0
        vanishes = (size <= before / 2) | (size <= negligible) | _all_at_most(step, noise * scale)
        found = (size == 0) | (short & (vanishes | changes_sign))
        return _NewtonState(
            x, residual, state.iterations + 1, found, ~decreases | (found & close) | (size == 0)
        )

    first = residual_at(x0)
    size = vector_norm(first)
    noise = _ROUNDINGS * float(np.finfo(x0.dtype).eps)
    enough, negligible = tol * maximum(size, 1), noise * maximum(size, 1)
    start = _NewtonState(x0, first, to_tensor(0), size == 0, size == 0)
    last = while_loop(lambda state: ~state.done & (state.iterations < maxiter), iterate, start)
    shown = last.iterations, vector_norm(last.residual)
    failed = "root did not converge: after {} iteration(s) the residual has norm {:.3g}"
    outcome = Outcome()
    outcome.require(
        last.found | ~last.done,
        f"{failed}, and no step lowers it. The Jacobian is singular or not finite there, or there "
        "is no root nearby; try another x0",
        *shown,
    )
    outcome.require(last.found, f"{failed}; raise maxiter, or try another x0", *shown)
    return [outcome.result(last.x), outcome.result(last.residual), last.iterations]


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
    swaps = arithmetic.abs(state.opposite.f) < arithmetic.abs(state.best.f)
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
        return (xtol + rtol * arithmetic.abs(state.best.x)) / 2

    def is_found(state: _Bracket) -> Tensor:
        return (state.best.f == 0) | (
            arithmetic.abs(state.opposite.x - state.best.x) <= 2 * least_step(state)
        )

    def iterate(state: _Bracket) -> _Bracket:
        half, least, guess = (
            state.opposite.x / 2 - state.best.x / 2,
            least_step(state),
            _interpolation_step(state),
        )
        trusted = (
            (arithmetic.abs(state.older_step) > least)
            & (arithmetic.abs(state.best.f) < arithmetic.abs(state.previous.f))
            & (arithmetic.sign(guess) == arithmetic.sign(half))
            & (
                2 * arithmetic.abs(guess)
                < minimum(arithmetic.abs(state.older_step), 3 * arithmetic.abs(half) - least)
            )
        )
        step, older = where(trusted, guess, half), where(trusted, state.step, half)
        new = point(state.best.x + arithmetic.sign(half) * maximum(arithmetic.abs(step), least))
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
    brackets = (arithmetic.sign(low.f) * arithmetic.sign(high.f) <= 0) & isfinite(a) & isfinite(b)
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
