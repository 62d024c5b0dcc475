"""The secant, Newton and Halley iterations, for equations that each have one unknown.

They take SciPy's steps, with no line search, so that of several roots they find SciPy's. The
function gives a row of residuals, and then one for each derivative that the user has supplied.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from unified.core.tensor import Tensor
from unified.gradients.transforms.jacobians import jvp
from unified.ops.basic.creation import full, ones_like, to_tensor
from unified.ops.basic.identity import stop_gradient
from unified.ops.control.loops import while_loop
from unified.ops.effects.checks import require
from unified.ops.math.arithmetic import abs
from unified.ops.math.logic import isfinite, where
from unified.ops.reductions import reduce
from unified.solvers.solver_op import Orders

# At a root, the residual is at most this many times what a step of the tolerance changes it by.
_MOST_STEPS_LEFT = 1000


class _State(NamedTuple):
    x: Tensor
    rows: Tensor
    previous: Tensor
    previous_residual: Tensor
    found: Tensor
    is_flat: Tensor
    iterations: Tensor

    def is_active(self) -> Tensor:
        return ~self.found & ~self.is_flat & isfinite(self.x)


def _step(state: _State) -> tuple[Tensor, Tensor]:
    """What to subtract, and where the slope is zero."""
    residual, *slopes = state.rows
    if not slopes:
        rise = residual - state.previous_residual
        return residual / rise * (state.x - state.previous), rise == 0
    step = residual / slopes[0]
    if slopes[1:]:
        bend = step * slopes[1] / slopes[0] / 2
        step = where((abs(bend) < 1) | (state.x.size > 1), step / (1 - bend), step)
    return step, slopes[0] == 0


def secant(
    function: Callable[..., Tensor], _: Orders, *operands: Tensor, maxiter: int
) -> list[Tensor]:
    """The last iterates, which of them are roots, which met a zero slope, and the iterations."""
    x0, x1, tol, rtol, *parameters = operands
    eps, first = float(np.finfo(x0.dtype).eps), function(x0, *parameters)

    def iterate(state: _State) -> _State:
        (step, is_flat), is_active = _step(state), state.is_active()
        is_zero = state.rows[0] == 0
        x = where(is_active & ~is_flat & ~is_zero, state.x - step, state.x)
        is_close = ~is_flat & (abs(step) <= tol + (rtol + 4 * eps) * abs(state.x))
        found = state.found | (is_active & (is_zero | is_close))
        is_flat = state.is_flat | (is_active & is_flat & ~is_zero)
        rows = function(x, *parameters)
        return _State(x, rows, state.x, state.rows[0], found, is_flat, state.iterations + 1)

    nowhere = full(x0.shape, False)
    start = _State(x0, first, x0, first[0], nowhere, nowhere, to_tensor(0))
    if len(first) == 1:
        second = function(x1, *parameters)
        stays = (abs(second[0]) < abs(first[0])) & (x0.size == 1)
        start = start._replace(
            x=where(stays, x0, x1),
            rows=where(stays, first, second),
            previous=where(stays, x1, x0),
            previous_residual=where(stays, second[0], first[0]),
        )
    last = while_loop(
        lambda state: reduce.any(state.is_active()) & (state.iterations < maxiter), iterate, start
    )
    # A secant through a far point is steep, and gives a short step even where there is no root.
    nearby, residual = tol + (rtol + eps**0.5) * abs(last.x), last.rows[0]
    is_far = isfinite(residual) & (residual != 0)
    for side in (nearby, -nearby):
        change = abs(function(last.x + side, *parameters)[0] - residual)
        is_far &= ~(abs(residual) <= _MOST_STEPS_LEFT * change)
    return [last.x, last.found & isfinite(residual) & ~is_far, last.is_flat, last.iterations]


def implicit_elementwise(
    function: Callable[..., Tensor], orders: Orders, root: Tensor, *parameters: Tensor
) -> list[Tensor]:
    """`roots.implicit`, for a diagonal Jacobian."""
    x = root
    if orders:
        fixed, *constants = stop_gradient((root, *parameters))

        def slope_along(direction: Tensor) -> Tensor:
            slope: Tensor = jvp(lambda y: function(y, *constants)[0], (fixed,), (direction,))[1]
            return slope

        slope = slope_along(ones_like(fixed))
        if root.size > 1:
            weights = to_tensor(np.random.default_rng(0).uniform(1, 2, root.shape), root.dtype)
            require(
                ~(abs(slope_along(weights) - weights * slope) > 1e-4 * abs(slope)),
                "to be differentiated, newton needs each element of func's result to depend on "
                "its own element of x alone; use fsolve for a system of equations",
            )
        for _ in orders:
            x = x - function(x, *parameters)[0] / slope
    return [x]
