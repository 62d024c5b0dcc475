"""`fsolve` and `newton`, which have SciPy's signatures."""

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from unified.core.dtypes import float64
from unified.core.errors import (
    ConvergenceError,
    DTypeError,
    ShapeError,
    check_callable,
)
from unified.core.failures import errstate
from unified.core.shapes import broadcasts_to
from unified.core.tensor import Tensor
from unified.core.tensor.callbacks import reboxed
from unified.core.tensor.dispatch import TensorLike, as_result
from unified.core.wrapping import note_results
from unified.ops.basic.creation import as_floating, in_double_precision, to_tensor
from unified.ops.basic.identity import stop_gradient
from unified.ops.basic.shaping import broadcast_to, ravel, stack
from unified.ops.effects.checks import fail_unless, require
from unified.ops.math.complex_parts import real
from unified.ops.math.logic import where
from unified.solvers.arguments import as_arguments, as_count, as_nonnegative_scalar
from unified.solvers.optimize.roots import find_root
from unified.solvers.optimize.secant import implicit_elementwise, secant
from unified.solvers.problem import Problem


class ScalarRoot(NamedTuple):
    """What `newton` adds with `full_output`, for one unknown."""

    root: Tensor
    iterations: Tensor
    converged: Tensor


class ElementwiseRoots(NamedTuple):
    """What `newton` gives with `full_output`, for an array."""

    root: Tensor
    converged: Tensor
    zero_der: Tensor


ScalarRoot.__module__ = ElementwiseRoots.__module__ = "unified.types"


def fsolve(
    func: Callable[..., TensorLike],
    x0: TensorLike,
    args: object = (),
    fprime: Callable[..., object] | None = None,
    full_output: int = 0,
    col_deriv: int = 0,
    xtol: TensorLike = 1.49012e-8,
    maxfev: int = 0,
    band: object = None,
    epsfcn: object = None,
    factor: object = 100,
    diag: object = None,
) -> Any:
    """A vector `x` at which `func(x, *args)` is zero: `root`, with SciPy's conventions.

    The Jacobian is exact and the scaling automatic, so `fprime`, `col_deriv` and the last four
    options change nothing. `maxfev`, unless 0, limits the iterations. With `full_output` it gives
    `(x, {"fvec": residual}, ier, message)`, and in place of raising `ConvergenceError`, NaN and an
    `ier` of 5.
    """
    check_callable("optimize.fsolve", func=func)
    start = ravel(in_double_precision(x0))

    def residual(x: Tensor, *arguments: object) -> Tensor:
        return as_floating(to_tensor(func(x, *arguments)))

    with errstate(failure="nan") if full_output else contextlib.nullcontext():
        result = find_root(residual, start, args, xtol, maxfev or 100, nudges=True)
        success = result.success
    if not full_output:
        return result.x
    message = "The solution converged." if success is True else "See ier: it is 1 at a root."
    ier = where(success, 1, 5) if isinstance(success, Tensor) else 1 if success else 5
    return result.x, {"fvec": result.fun}, ier, message


def _second_point(x0: Tensor, x1: TensorLike | None) -> Tensor:
    if x1 is not None:
        require(x0 != x1, "x1 and x0 should differ, but both are {}", x0)
        return broadcast_to(to_tensor(x1, x0.dtype), x0.shape)
    step = 1e-4 if x0.size == 1 else float(np.finfo(float64).eps) ** 0.33
    return x0 * (1 + step) + to_tensor(where(real(x0) >= 0, step, -step), x0.dtype)


def newton(
    func: Callable[..., TensorLike],
    x0: TensorLike,
    fprime: Callable[..., TensorLike] | None = None,
    args: object = (),
    tol: TensorLike = 1.48e-8,
    maxiter: int = 50,
    fprime2: Callable[..., TensorLike] | None = None,
    x1: TensorLike | None = None,
    rtol: TensorLike = 0.0,
    full_output: bool = False,
    disp: bool = True,
) -> Any:
    """A root of `func(x, *args)` near `x0`; for an array, of one equation for each element.

    The method is the secant's, Newton's with `fprime`, and Halley's with `fprime2` too. It ends
    after a step of at most `tol + rtol * abs(x)`, or raises `ConvergenceError`. Without `disp`, or
    for an array with `full_output`, a root that is not found is NaN instead. It is differentiated
    as `root`'s is.
    """
    functions = {"func": func} | ({} if fprime is None else {"fprime": fprime})
    functions |= {} if fprime is None or fprime2 is None else {"fprime2": fprime2}
    check_callable("optimize.newton", **functions)
    maxiter = as_count(maxiter, "maxiter")
    start = as_floating(to_tensor(x0))
    start = start if start.size == 1 else in_double_precision(start)
    precision = np.finfo(start.dtype).dtype
    tolerances = [as_nonnegative_scalar(x, n, precision) for x, n in ((tol, "tol"), (rtol, "rtol"))]

    def row(name: str, x: Tensor) -> Tensor:
        value = to_tensor(functions[name](as_result(x.copy()), *reboxed(as_arguments(args))))
        if not broadcasts_to(value.shape, x.shape):
            raise ShapeError(f"{name} gives the shape {value.shape}, but x0 has {x.shape}")
        if value.dtype.kind == "c" and x.dtype.kind != "c":
            raise DTypeError(f"{name} gives {value.dtype}, but x0 is real; make x0 complex")
        return broadcast_to(to_tensor(value, x.dtype), x.shape)

    problem = Problem("newton", lambda x: stack([row(name, x) for name in functions]), start)
    operands = start, _second_point(start, x1), *tolerances, *problem.parameters
    last, found, is_flat, count = problem.solve(secant, *stop_gradient(operands), maxiter=maxiter)
    if disp and not (full_output and start.size > 1):
        message = (
            "newton did not converge: from {:.6g}, it is at {:.6g} after {} iteration(s), where "
            "there is no root or the slope is zero; try another x0, or raise maxiter"
        )
        last = fail_unless(found, last, message, start, last, count, error=ConvergenceError)
    else:
        last = where(found, last, np.nan)
    x = as_result(*problem.solve(implicit_elementwise, last, *problem.parameters))
    if not full_output:
        return note_results(x)
    if start.size > 1:
        return note_results(ElementwiseRoots(x, found, is_flat))
    return note_results((x, ScalarRoot(x, count, found)))
