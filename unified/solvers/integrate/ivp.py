"""`solve_ivp`: its arguments."""

import inspect
import math
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

import numpy as np

from unified.core.dtypes import complex128, float64
from unified.core.errors import ArgumentError, DTypeError, ShapeError, check_callable
from unified.core.failures import failures_are_values
from unified.core.shapes import broadcasts_to
from unified.core.tensor import Tensor
from unified.core.tensor.callbacks import reboxed
from unified.core.tensor.dispatch import TensorLike
from unified.core.wrapping import note_results
from unified.ops.basic.creation import to_tensor
from unified.ops.basic.identity import as_tolerance, astype, stop_gradient
from unified.ops.basic.shaping import broadcast_to, ravel, reshape, stack
from unified.ops.effects.checks import require
from unified.ops.math.arithmetic import abs, maximum
from unified.ops.math.logic import isfinite, isnan
from unified.ops.reductions import reduce
from unified.solvers.arguments import as_count, as_scalar
from unified.solvers.integrate.passes import Accuracy, direction_of
from unified.solvers.integrate.results import OdeResult
from unified.solvers.integrate.solution import EventSpec, Task, solve_task
from unified.solvers.integrate.trajectory import Scheme
from unified.solvers.problem import Problem

Function: TypeAlias = Callable[..., TensorLike]

_SCHEMES = {
    **dict.fromkeys(["RK45", "RK23", "DOP853"], Scheme.EXPLICIT),
    **dict.fromkeys(["Radau", "BDF"], Scheme.STIFF),
    "LSODA": Scheme.EITHER,
}
_LEAST_RTOL = 100 * float(np.finfo(float64).eps)


def _scheme_of(method: object) -> Scheme:
    if isinstance(method, type) and method.__module__.startswith("scipy."):
        method = method.__name__
    if not isinstance(method, str) or method not in _SCHEMES:
        raise ArgumentError(f"method should be one of {', '.join(_SCHEMES)}, not {method!r}")
    return _SCHEMES[method]


def _real_vector(value: TensorLike, name: str) -> Tensor:
    vector = to_tensor(value)
    if vector.ndim != 1:
        raise ShapeError(f"{name} should be a vector, but has shape {vector.shape}")
    if vector.dtype.kind == "c":
        raise DTypeError(f"{name} should be real, but is {vector.dtype}")
    return astype(vector, float64)


def _first_state(y0: TensorLike) -> Tensor:
    state = to_tensor(y0)
    if state.ndim != 1 or not len(state):
        raise ShapeError(f"y0 should be a vector of some numbers, but has shape {state.shape}")
    if not failures_are_values():  # An earlier failure may have made it. Then this fails too.
        require(reduce.all(isfinite(state)), "y0 should be finite, but holds NaN or infinity")
    return astype(state, complex128 if state.dtype.kind == "c" else float64)


def _times(t_span: TensorLike, t_eval: TensorLike | None) -> tuple[Tensor, Tensor | None]:
    span = _real_vector(t_span, "t_span")
    if len(span) != 2:
        raise ShapeError(f"t_span should be the first time and the last, but has {len(span)} times")
    has_failed = reduce.any(isnan(span)) & failures_are_values()
    require(
        has_failed | (isfinite(span[0]) & ~isnan(span[1])),
        "t_span should start at a finite time, and hold no NaN",
    )
    if t_eval is None:
        return span, None
    times, sign = _real_vector(t_eval, "t_eval"), direction_of(span)
    is_inside = (
        (sign * times >= sign * span[0]) & (sign * times <= sign * span[1]) & isfinite(times)
    )
    require(has_failed | is_inside, "t_eval should lie within t_span, but holds {}", times)
    is_in_order = has_failed | (sign * times[1:] >= sign * times[:-1])
    require(is_in_order, "t_eval should be sorted in the direction of t_span")
    return span, times


def _tolerance(value: TensorLike, name: str, state: Tensor) -> Tensor:
    given = to_tensor(value, float64)
    if not broadcasts_to(given.shape, state.shape):
        raise ShapeError(f"{name} should be a number, or like y0, but has shape {given.shape}")
    require(given >= 0, f"{name} cannot be negative or NaN, but holds {{}}", given)
    return broadcast_to(given, state.shape)


def _accuracy(
    state: Tensor,
    span: Tensor,
    rtol: TensorLike,
    atol: TensorLike,
    max_step: TensorLike,
    first_step: TensorLike | None,
) -> Accuracy:
    longest = as_scalar(max_step, "max_step", float64)
    require(longest > 0, "max_step should be positive, not {}", longest)
    first = as_scalar(0.0 if first_step is None else first_step, "first_step", float64)
    if first_step is not None:
        fits = (first > 0) & ~(first > abs(span[1] - span[0]))
        require(fits, "first_step should be positive, and fit in t_span, but is {}", first)
    relative = maximum(_tolerance(rtol, "rtol", state), _LEAST_RTOL)
    tolerances = as_tolerance(relative), as_tolerance(_tolerance(atol, "atol", state))
    return Accuracy(*tolerances, *stop_gradient((longest, first)))


def _slope_problem(
    fun: Function,
    state: Tensor,
    start: Tensor,
    args: Sequence[object],
    vectorized: bool,
    sparse: bool,
) -> Problem:
    def slope(y: Tensor, t: Tensor) -> Tensor:
        result = to_tensor(
            fun(t.copy(), y[:, None].copy() if vectorized else y.copy(), *reboxed(args))
        )
        result = ravel(result) if vectorized else result
        if not broadcasts_to(result.shape, y.shape):
            raise ShapeError(f"fun should give the shape {y.shape} of y0, but gives {result.shape}")
        if result.dtype.kind == "c" and y.dtype.kind != "c":
            raise DTypeError(f"fun gives {result.dtype}, but y0 is real; make y0 complex")
        result = astype(result, y.dtype, copy=False)
        return result if result.shape == y.shape else broadcast_to(result, y.shape)

    return Problem("solve_ivp", slope, state, start, fixes_indices=sparse)


def _attribute(event: object, name: str) -> float:
    """It may be on a function that the event wraps, as that which `convert` is given."""
    value = getattr(inspect.unwrap(event, stop=lambda x: hasattr(x, name)), name, None)  # type: ignore[arg-type]
    return 0.0 if value is None else float(value)


def _event_spec(
    events: Sequence[Function], state: Tensor, start: Tensor, args: Sequence[object]
) -> EventSpec:
    def level(event: Function, y: Tensor, t: Tensor) -> Tensor:
        result = to_tensor(event(t.copy(), y.copy(), *reboxed(args)))
        if result.size != 1 or result.dtype.kind == "c":
            given = f"{result.dtype} of shape {result.shape}"
            raise ShapeError(f"an event should give one real number, but gives {given}")
        return astype(reshape(result, ()), float64)

    for event in events:
        check_callable("integrate.solve_ivp", events=event)
    limits = [_attribute(event, "terminal") for event in events]
    if not all(x >= 0 and x.is_integer() for x in limits):
        raise ArgumentError("an event's terminal should be a boolean or a positive integer")
    problem = Problem(
        "solve_ivp", lambda y, t: stack([level(x, y, t) for x in events]), state, start
    )
    directions = [_attribute(event, "direction") for event in events]
    return EventSpec(problem, directions, [x or math.inf for x in limits])


def solve_ivp(
    fun: Function,
    t_span: TensorLike,
    y0: TensorLike,
    method: str | type = "RK45",
    t_eval: TensorLike | None = None,
    dense_output: bool = False,
    events: Function | Sequence[Function] | None = None,
    vectorized: bool = False,
    args: Iterable[object] | None = None,
    *,
    rtol: TensorLike = 1e-3,
    atol: TensorLike = 1e-6,
    max_step: TensorLike = math.inf,
    first_step: TensorLike | None = None,
    jac: object = None,
    jac_sparsity: object = None,
    lband: int | None = None,
    uband: int | None = None,
    min_step: float = 0.0,
    max_steps: int = 1_000_000,
    max_events: int = 100,
    sparse: bool = False,
) -> OdeResult:
    """Solve `dy/dt = fun(t, y, *args)` over `t_span`, from the vector `y0`, as SciPy's does.

    "RK45", "RK23" and "DOP853" mean the Dormand-Prince 5(4) pair, and "Radau" and "BDF" the stiff
    method Rodas5P. "LSODA" tries the first, and then the second if the equation is stiff. The
    Jacobian is always our own, so `jac` and `min_step` are idle. With `sparse` it is a sparse
    matrix, which finds its own pattern. Any `jac_sparsity`, `lband` or `uband` means the same.

    An event is a zero of `event(t, y, *args)`, which may have the attributes `terminal` and
    `direction`. The solution and the events can be differentiated by `y0`, the times, `args` and
    what the functions close over. Traced or mapped, it keeps `max_events` events of each kind, and
    without `t_eval` only the first step and the last, as in `y[:, -1]`. After a failure, such as
    more than `max_steps` steps, `success` is false, and reading the solution raises.
    """
    check_callable("integrate.solve_ivp", fun=fun)
    max_steps, max_events = as_count(max_steps, "max_steps"), as_count(max_events, "max_events")
    try:
        others = () if args is None else tuple(args)
    except TypeError:
        raise ArgumentError("args should be a tuple; for one argument, write args=(k,)") from None
    scheme, state, (span, times) = _scheme_of(method), _first_state(y0), _times(t_span, t_eval)
    accuracy = _accuracy(state, span, rtol, atol, max_step, first_step)
    sparse = bool(sparse) or any(x is not None for x in (jac_sparsity, lband, uband))
    problem = _slope_problem(fun, state, span[0], others, vectorized, sparse)
    task = Task(problem, state, span, accuracy, int(scheme), max_steps, sparse)
    listed = [] if events is None else [*events] if isinstance(events, Sequence) else [events]
    spec = _event_spec(listed, state, span[0], others) if listed else None
    result = solve_task(task, times, spec, max_events, is_dense=bool(dense_output))
    if events is not None and not listed:
        result._events = [], []
    return note_results(result)
