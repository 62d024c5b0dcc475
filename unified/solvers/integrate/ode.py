"""`odeint`."""

from collections.abc import Callable, Sequence

import numpy as np

from unified.core import tree
from unified.core.dtypes import float64
from unified.core.errors import (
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
from unified.ops.basic.creation import to_tensor, zeros
from unified.ops.basic.identity import as_tolerance, astype, stop_gradient
from unified.ops.batching.api import vmap
from unified.ops.effects.checks import require
from unified.ops.math.logic import isfinite, isnan, where
from unified.ops.reductions import reduce
from unified.solvers.arguments import as_arguments, as_count
from unified.solvers.failures import Outcome
from unified.solvers.integrate.control import Limits
from unified.solvers.integrate.hopping import controller_for
from unified.solvers.integrate.runge_kutta import explicit_step
from unified.solvers.integrate.steps import Stepper, cast_to_precision
from unified.solvers.integrate.system import System
from unified.solvers.integrate.trajectory import Scheme, require_arrival, run_scheme, solution_at
from unified.solvers.problem import Problem
from unified.solvers.solver_op import Orders
from unified.solvers.unknowns import Unknowns

# By the bytes of a real number: SciPy's default, and what single precision can reach.
_TOLERANCES = {8: 1.49012e-8, 4: 1e-5, 2: 1e-2}


def integrate(
    function: Callable[..., Tensor],
    orders: Orders,
    *operands: Tensor,
    max_steps: int,
    sparse: int = 0,
) -> Sequence[Tensor]:
    """The solution at each time, from `y0`, the times, `rtol`, `atol`, `hmax` and parameters."""

    def run(
        stepper: Stepper, may_give_up: bool, orders: Orders, *operands: Tensor
    ) -> tuple[list[Tensor], Tensor]:
        y0, times, _, _, _, *parameters = operands
        fixed_times, rtol, atol, hmax = stop_gradient(operands[1:5])
        sign = where(fixed_times[-1] < fixed_times[0], -1.0, 1.0)
        start, end = sign * fixed_times[0], sign * fixed_times[-1]
        system = System(
            function, sign, y0, parameters, [(by[0] or by[1], *by[5:]) for by in orders]
        )
        first = None if stepper is explicit_step else to_tensor(0.0)
        limits = Limits(rtol, atol, hmax, first, max_steps, is_averaged=False)
        controller = controller_for(system)(
            system, stepper, limits, start, end, may_give_up=may_give_up
        )
        outcome, at_start = Outcome(), controller.first.step
        # This is a failure too, as an earlier one leads to it.
        outcome.require(
            reduce.all(isfinite(at_start.y0[: len(y0)]) & isfinite(at_start.slope[: len(y0)])),
            "odeint cannot start: y0, or what func gives for it at t = {:.6g}, holds NaN or "
            "infinity",
            sign * start,
            error=NumericsError,
        )
        by_times = any(by[1] for by in orders)
        ys, _, progress = solution_at(controller, sign * times, end, by_times=by_times)
        gave_up = require_arrival(outcome, controller, progress, end, "odeint")
        return [outcome.result(ys, [y0, times, *parameters] if orders else ())], gave_up

    return run_scheme(Scheme.EITHER, run, orders, operands, "odeint", sparse)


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
    sparse: bool = False,
) -> tree.Tree:
    """The solution of `dy/dt = func(y, t, *args)` at the times `t`, of which `y0` is at the first.

    `y0` may be nested; each of its arrays gains a first axis for the times. The method is the
    adaptive Dormand-Prince 5(4), or Rodas5P if the equation turns out to be stiff. Each step's
    error is within `atol + rtol * abs(y)`; both are 1.49e-8 by default, or 1e-5 in float32. `hmax`,
    unless 0, is the longest step. With `tfirst`, the call is `func(t, y, *args)`. With `sparse`,
    the stiff method's Jacobian is a sparse matrix.

    It can be differentiated by `y0`, `t`, `args` and what `func` closes over, and derivatives are
    integrated to the same tolerances. It raises `ConvergenceError` if it cannot reach the end.
    """
    check_callable("integrate.odeint", func=func)
    max_steps = as_count(max_steps, "max_steps")
    state, times = Unknowns(y0, "y0"), _validate_times(t)
    limits = _validate_limits(state, rtol, atol, hmax)

    def slope(vector: Tensor, time: Tensor) -> Tensor:
        y = state.unravel(vector)
        result = func(
            *((time.copy(), y) if tfirst else (y, time.copy())), *reboxed(as_arguments(args))
        )
        flat = state.flatten(result, "func's result")
        if flat.dtype.kind == "c" and vector.dtype.kind != "c":
            raise DTypeError(f"func gives {flat.dtype}, but y0 is real; make y0 complex")
        return astype(flat, vector.dtype, copy=False)

    problem = Problem(
        "odeint",
        slope,
        state.vector,
        cast_to_precision(state.vector, times[0]),
        fixes_indices=sparse,
    )
    if state.vector.size:
        operands = state.vector, times, *limits, *problem.parameters
        (rows,) = problem.solve(integrate, *operands, max_steps=max_steps, sparse=int(sparse))
    else:
        rows = zeros((len(times), 0), dtype=state.vector.dtype)
    return note_results(vmap(state.unravel)(rows))
