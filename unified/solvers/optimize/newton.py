"""Newton's method with a line search. It is not differentiated: `roots` sees to derivatives.

Nothing here depends on the units of the equations: each residual is measured against the terms of
its own row of the Jacobian. Each unknown is measured against its own size and that of its start.
Only one that starts at 0 has no size to go by, and is taken to be of about 1.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from unified.core.tensor import Tensor
from unified.gradients.transforms.jacobians import jacobian
from unified.ops.basic.creation import arange, ones, to_tensor
from unified.ops.basic.identity import astype
from unified.ops.control.branching import cond
from unified.ops.control.loops import while_loop
from unified.ops.linalg.norms import vector_norm
from unified.ops.math.arithmetic import abs, maximum, minimum
from unified.ops.math.logic import isfinite, where
from unified.ops.reductions import reduce
from unified.solvers.failures import Outcome
from unified.solvers.matrices import Matrix, absolute_product, entries, solve
from unified.solvers.solver_op import Orders

_SUFFICIENT_DECREASE, _LEAST_DAMPING, _NUDGE = 1e-4, 1e-18, 1e-3
# A step of this many roundings of `x` cannot be told from none.
_ROUNDINGS = 64
# So many steps ahead, the residual has turned round if there is a root, even amid noise.
_OVERSHOOT = 16


def newton_step(jac: Matrix, residual: Tensor) -> Tensor:
    """What to add to cancel the residual. It is not finite if the Jacobian is singular."""
    if len(residual) == 1 and isinstance(jac, Tensor):
        return -residual / jac[0]
    return -solve(jac, residual)


def sizes_of(x: Tensor) -> Tensor:
    """The size of each unknown, or 1 for a zero."""
    return where(x == 0, 1, abs(x))


def row_sizes(jac: Matrix, sizes: Tensor) -> Tensor:
    """The size of the terms of each equation. Divided by it, no pivot depends on their units."""
    total = absolute_product(jac, sizes)
    return where((total > 0) & isfinite(total), total, 1)


def _all_at_most(values: Tensor, limits: Tensor) -> Tensor:
    return reduce.all(abs(values) <= limits)


class _State(NamedTuple):
    x: Tensor
    residual: Tensor
    iterations: Tensor
    found: Tensor
    done: Tensor
    #: Whether a line search has failed once. The cause may be an unknown that is only noise about
    #: 0, as a start from an earlier root has, so from then on no size is taken to be below 1.
    has_stalled: Tensor


class _Linearisation:
    """The equations at one point, and Newton's step from there."""

    def __init__(
        self,
        function: Callable[[Tensor], Tensor],
        state: _State,
        least: Tensor,
        sparse: bool,
        nudges: bool,
    ) -> None:
        self.function, self.x, self.residual = function, state.x, state.residual
        self.jac, sizes = jacobian(function, sparse=sparse)(state.x), maximum(abs(state.x), least)
        self._rows = row_sizes(self.jac, sizes)
        self._balanced = self.jac / self._rows[:, None]
        step = self.step_for(state.residual)
        self.is_usable = reduce.all(isfinite(entries(self.jac))) & reduce.all(isfinite(step))
        #: Whether it steps a little way off a singular point, whatever that does to the residual.
        self.is_blind = ~self.is_usable & ~state.has_stalled & nudges
        nudge = _NUDGE * sizes * (1 + astype(arange(len(sizes)), sizes.dtype) / len(sizes))
        self.step = where(self.is_usable, step, where(self.is_blind, nudge, 0))
        self._sizes = maximum(sizes, abs(self.step))
        self.weights = row_sizes(self.jac, self._sizes)
        self.size = self.norm(state.residual)

    def step_for(self, residual: Tensor) -> Tensor:
        return newton_step(self._balanced, residual / self._rows)

    def norm(self, residual: Tensor) -> Tensor:
        return vector_norm(residual / self.weights)

    def improves(self, residual: Tensor, factor: Tensor) -> Tensor:
        """Whether another residual is smaller by this factor, or calls for a shorter step.

        The second test, Deuflhard's, lets the search follow a curved valley.
        """
        is_smaller = self.norm(residual) < factor * self.size
        if len(residual) == 1:  # Then the two tests are one.
            return is_smaller

        def is_nearer() -> Tensor:
            following = vector_norm(self.step_for(residual) / self._sizes)
            return following < factor * vector_norm(self.step / self._sizes)

        return cond(is_smaller, lambda: is_smaller, is_nearer)


def _line_search(at: _Linearisation, may_shorten: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The first point along the step that improves, its residual, and whether there is one."""

    def evaluate(damping: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        x = at.x + damping * at.step
        residual = at.function(x)
        moves = reduce.any(x != at.x)
        is_better = at.improves(residual, 1 - _SUFFICIENT_DECREASE * damping)
        return (
            damping,
            residual,
            moves & (is_better | (at.is_blind & reduce.all(isfinite(residual)))),
        )

    damping, residual, improves = while_loop(
        lambda attempt: ~attempt[2] & may_shorten & (attempt[0] > _LEAST_DAMPING),
        lambda attempt: evaluate(attempt[0] / 2),
        evaluate(ones((), dtype=at.x.dtype)),
    )
    x = where(improves, at.x + damping * at.step, at.x)
    return x, where(improves, residual, at.residual), improves


def newton(
    function: Callable[..., Tensor],
    _: Orders,
    x0: Tensor,
    tol: Tensor,
    *rest: Tensor,
    maxiter: int,
    sparse: int = 0,
    nudges: int = 0,
) -> list[Tensor]:
    """The root, its residual, and the number of iterations.

    If it `nudges`, it leaves a singular point once, as SciPy's methods leave a start of zeros.
    """
    first, units = function(x0, *rest), sizes_of(x0)
    noise, tiny = _ROUNDINGS * float(np.finfo(x0.dtype).eps), float(np.finfo(x0.dtype).tiny)

    def iterate(state: _State) -> _State:
        least = where(state.has_stalled, maximum(units, 1), units)
        at = _Linearisation(lambda x: function(x, *rest), state, least, bool(sparse), bool(nudges))
        scale = abs(state.x)
        close = _all_at_most(at.step, tol * scale)
        x, residual, improves = _line_search(at, at.is_usable & ~close)
        size, is_zero = at.norm(residual), reduce.all(residual == 0)
        # An element whose root is 0 may never be close in relative terms, but then it stalls.
        short = _all_at_most(at.step, tol * maximum(scale, minimum(units, 1)))
        is_stuck = state.has_stalled & ~improves
        fairly_short = is_stuck & _all_at_most(at.step, tol * maximum(scale, least))
        # That far on, noise no longer hides whether the Jacobian predicts the residual.
        far = noise**0.5 / vector_norm(at.step / maximum(scale, least))
        ahead = where(fairly_short & isfinite(far), maximum(far, _OVERSHOOT), _OVERSHOOT)
        beyond = function(state.x + ahead * where(short | fairly_short, at.step, 0), *rest)
        changes_sign = reduce.sum(beyond / at.weights * (state.residual / at.weights / at.size)) < 0
        is_linear = at.norm(beyond + (ahead - 1) * state.residual) <= ahead / 2 * at.size
        # Steps are short near a pole too, or far out on a wave, and there the residual may halve.
        is_credible = is_linear | (size <= tol * at.norm(first))
        # A search also stalls at a minimum just above zero. At a root the residual still halves,
        # or is mere rounding, or turns round further on.
        rounding = noise * absolute_product(at.jac, scale) + tiny
        halves, is_rounding = size <= at.size / 2, _all_at_most(state.residual, rounding)
        negligible = _all_at_most(residual, maximum(rounding, noise * abs(first)))
        vanishes = (halves & is_credible) | negligible
        is_root = (short & (vanishes | (changes_sign & ~is_stuck))) | (fairly_short & is_linear)
        found = is_zero | (at.is_usable & (is_root | is_rounding))
        ends = ~improves & (found | state.has_stalled | ~at.is_usable)
        done = is_zero | ends | (found & (close | (is_rounding & ~halves)))
        has_stalled = state.has_stalled | ~improves | at.is_blind
        return _State(x, residual, state.iterations + 1, found, done, has_stalled)

    at_root = reduce.all(first == 0)
    start = _State(x0, first, to_tensor(0), at_root, at_root, to_tensor(False))
    last = while_loop(lambda state: ~state.done & (state.iterations < maxiter), iterate, start)
    outcome, shown = Outcome(), (last.iterations, vector_norm(last.residual))
    failed = "root did not converge: after {} iteration(s) the residual has norm {:.3g}"
    outcome.require(
        last.found | ~last.done,
        f"{failed}, and no step lowers it. The Jacobian is singular or not finite there, or there "
        "is no root nearby; try another x0",
        *shown,
    )
    outcome.require(last.found, f"{failed}; raise maxiter, or try another x0", *shown)
    return [outcome.result(last.x), outcome.result(last.residual), last.iterations]
