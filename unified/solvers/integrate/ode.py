"""`odeint`.

Step-size control runs on a copy of the solution that carries no derivative. If derivatives are
being taken, that copy is augmented with sensitivities, and a second, differentiated copy replays
the accepted steps. So neither rejected steps nor the choice of their sizes are differentiated.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from unified.core import tree
from unified.core.dtypes import float64
from unified.core.errors import (
    ArgumentError,
    DTypeError,
    NumericsError,
    ShapeError,
    check_callable,
)
from unified.core.failures import failures_are_values
from unified.core.tensor import Tensor
from unified.core.tensor.callbacks import reboxed
from unified.core.tensor.dispatch import TensorLike
from unified.core.wrapping import note_results
from unified.gradients.masks import Masked
from unified.ops.basic.creation import arange, to_tensor, zeros, zeros_like
from unified.ops.basic.identity import as_tolerance, astype, stop_gradient
from unified.ops.basic.shaping import concat, reshape
from unified.ops.batching.api import vmap
from unified.ops.control.loops import scan, while_loop
from unified.ops.effects.checks import require
from unified.ops.math import arithmetic
from unified.ops.math.arithmetic import maximum, minimum
from unified.ops.math.logic import isfinite, isnan, where
from unified.ops.reductions import reduce
from unified.solvers.failures import Outcome
from unified.solvers.integrate.runge_kutta import Step, VectorField, cast_to_precision
from unified.solvers.integrate.sensitivities import random_direction, with_sensitivity
from unified.solvers.problem import Problem
from unified.solvers.solver_op import Orders, subroutine
from unified.solvers.unknowns import Unknowns, as_arguments

# By the bytes of a real number: SciPy's default, and what single precision can reach.
_TOLERANCES = {8: 1.49012e-8, 4: 1e-5, 2: 1e-2}
_FIRST_STEP, _SAFETY, _MOST_SHRINKING, _MOST_GROWTH = 1e-4, 0.9, 0.2, 10.0
# Relative to the time, the shortest step whose stages can still be told apart.
_SHORTEST_STEP = 10 * float(np.finfo(float64).eps)


class _State(NamedTuple):
    #: The last accepted step of the augmented system, which carries no derivative.
    control: Step
    #: The same step of the solution alone, if derivatives are being taken.
    differentiated: Step | None
    #: The length of the next step to try.
    length: Tensor
    attempts: Tensor

    def can_step(self) -> Tensor:
        return self.length > _SHORTEST_STEP * arithmetic.abs(self.control.t1)


def _error_ratio(step: Step, error: Tensor, rtol: Tensor, atol: Tensor) -> Tensor:
    """The largest error, as a multiple of what is allowed."""
    error, y0, y1 = (arithmetic.abs(reshape(x, (-1, len(rtol)))) for x in (error, step.y0, step.y1))
    ratios = where(error == 0, 0, error / (atol + rtol * maximum(y0, y1)))
    # The first row is the solution. A derivative that is not finite is no reason to refuse that.
    penalty = where(arange(len(ratios))[:, None] == 0, np.inf, 0)
    return reduce.max(where(isfinite(error) & isfinite(y1), ratios, penalty))


def _forward_time_field(
    function: Callable[..., Tensor], sign: Tensor, parameters: Sequence[Tensor]
) -> VectorField:
    """The equation in the time `sign * t`, which increases."""
    return lambda y, t: (
        cast_to_precision(y, sign) * function(y, cast_to_precision(y, sign * t), *parameters)
    )


def _augmented_system(
    function: Callable[..., Tensor], orders: Orders, y0: Tensor, parameters: Sequence[Tensor]
) -> tuple[Callable[..., Tensor], Tensor]:
    """The function and first state for step-size control. Each order doubles the state."""
    state = y0
    for seed, (by_y0, by_times, _, _, _, *by_parameters) in enumerate(orders):
        rng = np.random.default_rng(seed)
        pairs = zip(parameters, by_parameters, strict=True)
        function = with_sensitivity(
            function, [Masked(random_direction(p, rng)) if by else None for p, by in pairs]
        )
        tangent = random_direction(y0, rng) if by_y0 or by_times else zeros_like(y0)
        state = concat([state, tangent, zeros(len(state) - len(y0), dtype=y0.dtype)])
    return function, state


def _stop_time_gradients(step: Step) -> Step:
    """The same step. A loop would compute derivatives by its times, only to throw them away."""
    return step._replace(t0=stop_gradient(step.t0), t1=stop_gradient(step.t1))


def _with_time_derivatives(field: VectorField, y: Tensor, start: Tensor, end: Tensor) -> Tensor:
    """`y`, moved between two times of equal value: this gives it its derivatives by them."""
    return Step.empty(field, y, start).next_step(field, end)[0].y1


def dormand_prince(
    function: Callable[..., Tensor], orders: Orders, *operands: Tensor, max_steps: int
) -> list[Tensor]:
    """The solution at each time, from `y0`, the times, `rtol`, `atol`, `hmax` and parameters."""
    y0, times, _, _, _, *parameters = operands
    fixed_y0, fixed_times, rtol, atol, hmax, *fixed = stop_gradient(operands)
    by_times = any(by[1] for by in orders)
    sign = where(fixed_times[-1] < fixed_times[0], -1.0, 1.0)
    times, fixed_times = sign * times, sign * fixed_times
    start, end = fixed_times[0], fixed_times[-1]
    augmented, state = _augmented_system(function, orders, fixed_y0, fixed)
    field = _forward_time_field(function, sign, parameters)
    control_field = _forward_time_field(augmented, sign, fixed)

    def try_step(last: Step, length: Tensor) -> tuple[Step, Tensor]:
        step_end = minimum(last.t1 + minimum(length, hmax), end)
        candidate, error = last.next_step(control_field, step_end)
        ratio = _error_ratio(candidate, error, rtol, atol)
        growth = minimum(maximum(_SAFETY * ratio**-0.2, _MOST_SHRINKING), _MOST_GROWTH)
        kept = tree.map(functools.partial(where, ratio <= 1), candidate, last)
        return kept, (step_end - last.t1) * growth

    def replay_step(last: Step, step_end: Tensor) -> Step:
        return _stop_time_gradients(last).next_step(field, step_end)[0]

    def attempt(current: _State) -> _State:
        control, length = try_step(*stop_gradient((current.control, current.length)))
        # After a rejection, the replayed step has no length.
        differentiated = current.differentiated and replay_step(current.differentiated, control.t1)
        return _State(control, differentiated, length, current.attempts + 1)

    def advance(current: _State, row: tuple[Tensor, Tensor]) -> tuple[_State, Tensor]:
        target, t = row
        current = while_loop(
            lambda x: (x.control.t1 < target) & x.can_step() & (x.attempts < max_steps),
            attempt,
            current,
        )
        y = _stop_time_gradients(current.differentiated or current.control).at(target)
        return current, _with_time_derivatives(field, y, target, t) if by_times else y

    control, outcome = Step.empty(control_field, state, start), Outcome()
    # This is a failure too, as an earlier one leads to it.
    outcome.require(
        reduce.all(isfinite(fixed_y0) & isfinite(control.slope0[: len(y0)])),
        "odeint cannot start: y0, or what func gives for it at t = {:.6g}, holds NaN or infinity",
        sign * start,
        error=NumericsError,
    )
    if by_times:
        y0 = _with_time_derivatives(field, y0, times[0], start)
    length = maximum(_FIRST_STEP * (end - start), 10 * _SHORTEST_STEP * arithmetic.abs(start))
    first = _State(control, Step.empty(field, y0, start) if orders else None, length, to_tensor(0))
    try_step = subroutine(try_step, control, length)
    if first.differentiated is not None:
        replay_step = subroutine(replay_step, first.differentiated, start)
    last, ys = scan(advance, first, (fixed_times, times))
    what = "a derivative of the solution" if orders else "the solution"
    _require_end_reached(outcome, last, end, sign, max_steps, what)
    return [outcome.result(ys, [*operands[:2], *parameters] if orders else ())]


def _require_end_reached(
    outcome: Outcome, last: _State, end: Tensor, sign: Tensor, steps: int, what: str
) -> None:
    arrived, stopped = last.control.t1 >= end, "odeint stopped at t = {:.9g}, short of {:.9g}: "
    shown = sign * last.control.t1, sign * end
    outcome.require(
        arrived | last.can_step(),
        f"{stopped}no step is short enough to meet the tolerances. There {what} blows up, or func "
        "gives NaN or infinity; end the times earlier, or check func",
        *shown,
    )
    outcome.require(
        arrived,
        f"{stopped}{what} takes more than max_steps = {steps} steps. Raise max_steps, or rtol and "
        "atol; the equation may be too stiff for an explicit method",
        *shown,
    )


def _validate_times(t: TensorLike) -> Tensor:
    times = to_tensor(t)
    if times.ndim != 1 or not len(times):
        raise ShapeError(
            f"t should be a vector of times that begins with that of y0, but has shape "
            f"{times.shape}; write [0.0, end] for one interval"
        )
    if times.dtype.kind == "c":
        raise DTypeError(f"t should be real, but is {times.dtype}")
    times = astype(times, float64)
    gaps = times[1:] - times[:-1]
    valid = reduce.all(isfinite(times)) & (reduce.all(gaps >= 0) | reduce.all(gaps <= 0))
    if failures_are_values():  # An earlier failure may have made a time. Then no step is taken.
        has_failed = reduce.any(isnan(times))
        valid, times = valid | has_failed, times + where(has_failed, np.nan, 0)
    require(
        valid,
        "the times of odeint should be finite, and all increase or all decrease; sort them",
    )
    return times


def _validate_limits(
    state: Unknowns, rtol: tree.Tree, atol: tree.Tree, hmax: TensorLike
) -> list[Tensor]:
    default = _TOLERANCES[min(np.finfo(x.dtype).dtype.itemsize for x in state.leaves)]
    rtol, atol = (
        astype(state.broadcast_and_flatten(default if given is None else given, name), float64)
        for given, name in ((rtol, "rtol"), (atol, "atol"))
    )
    longest = to_tensor(hmax, dtype=float64)
    if longest.shape:
        raise ShapeError(f"hmax should be a scalar, but has shape {longest.shape}")
    require(
        reduce.all((rtol >= 0) & (atol >= 0) & (rtol + atol > 0)) & (longest >= 0),
        "rtol, atol and hmax cannot be negative or NaN, and rtol and atol cannot both be 0",
    )
    longest = stop_gradient(where(longest == 0, np.inf, longest))
    return [as_tolerance(rtol), as_tolerance(atol), longest]


def odeint(
    func: Callable[..., tree.Tree],
    y0: tree.Tree,
    t: TensorLike,
    args: object = (),
    *,
    rtol: tree.Tree = None,
    atol: tree.Tree = None,
    hmax: TensorLike = 0.0,
    max_steps: int = 100_000,
    tfirst: bool = False,
) -> tree.Tree:
    """The solution of `dy/dt = func(y, t, *args)` at the times `t`, of which `y0` is at the first.

    `y0` may be nested; each of its arrays gains a first axis for the times. The method is the
    adaptive Dormand-Prince 5(4), for equations that are not stiff. Each step's error is within
    `atol + rtol * abs(y)`; both are 1.49e-8 by default, or 1e-5 in float32. `hmax`, unless 0, is
    the longest step. With `tfirst`, the call is `func(t, y, *args)`.

    It can be differentiated by `y0`, `t`, `args` and what `func` closes over, and derivatives are
    integrated to the same tolerances. It raises `ConvergenceError` if it cannot reach the end.
    """
    check_callable("integrate.odeint", func=func)
    if not isinstance(max_steps, int | np.integer) or max_steps < 1:
        raise ArgumentError(f"max_steps should be a positive integer, not {max_steps!r}")
    state, times = Unknowns(y0, "y0"), _validate_times(t)
    limits = _validate_limits(state, rtol, atol, hmax)

    def slope(vector: Tensor, time: Tensor) -> Tensor:
        y = state.unravel(vector)
        result = func(
            *((time.copy(), y) if tfirst else (y, time.copy())), *reboxed(as_arguments(args))
        )
        flat = state.flatten(result, "func's result")
        if flat.dtype.kind == "c" != vector.dtype.kind:
            raise DTypeError(f"func gives {flat.dtype}, but y0 is real; make y0 complex")
        return astype(flat, vector.dtype, copy=False)

    problem = Problem("odeint", slope, state.vector, cast_to_precision(state.vector, times[0]))
    if state.vector.size:
        operands = state.vector, times, *limits, *problem.parameters
        (rows,) = problem.solve(dormand_prince, *operands, max_steps=int(max_steps))
    else:
        rows = zeros((len(times), 0), dtype=state.vector.dtype)
    return note_results(vmap(state.unravel)(rows))
