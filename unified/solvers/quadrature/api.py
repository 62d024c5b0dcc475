"""`quad`."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from unified.core.dtypes import float64
from unified.core.errors import DTypeError, ShapeError, check_callable
from unified.core.tensor import Tensor
from unified.core.tensor.callbacks import reboxed
from unified.core.tensor.dispatch import TensorLike, as_result
from unified.core.wrapping import note_results
from unified.ops.basic.creation import to_tensor, zeros
from unified.ops.basic.identity import as_tolerance
from unified.ops.basic.shaping import reshape, stack
from unified.ops.effects.checks import require
from unified.ops.math.complex_parts import imag, real
from unified.solvers.arguments import as_arguments, as_count, as_scalar
from unified.solvers.problem import Problem
from unified.solvers.quadrature.adaptive import gauss_kronrod


def _as_real(value: TensorLike, name: str) -> Tensor:
    if (number := as_scalar(value, name)).dtype.kind == "c":
        raise DTypeError(f"{name} should be real, but is {number.dtype}")
    return to_tensor(number, float64)


def _fixed_and_moving(points: Iterable[TensorLike] | None) -> list[Tensor]:
    """Apart, as a derivative by the place of a fixed singularity would not converge."""
    if isinstance(points, Tensor):
        return [zeros(0), reshape(to_tensor(points, float64), -1)]
    listed = [] if points is None else list(points)
    fixed = np.array([x for x in listed if not isinstance(x, Tensor)], float64).ravel()
    moving = [_as_real(x, "each of points") for x in listed if isinstance(x, Tensor)]
    return [to_tensor(fixed), stack(moving) if moving else zeros(0)]


def _operand_for(limit: TensorLike, own: int, problem: Problem) -> int:
    """Which operand a limit is. A singularity that follows it has to be seen to do so."""
    if isinstance(limit, Tensor):
        for i, parameter in enumerate(problem.parameters):
            if parameter.handle is limit.handle:
                return 4 + i
    return own


def quad(
    func: Callable[..., TensorLike],
    a: TensorLike,
    b: TensorLike,
    args: object = (),
    full_output: int = 0,
    epsabs: TensorLike = 1.49e-8,
    epsrel: TensorLike = 1.49e-8,
    limit: int = 50,
    points: Iterable[TensorLike] | None = None,
    *,
    complex_func: bool = False,
) -> tuple[Any, ...]:
    """The integral of `func(t, *args)` from `a` to `b`, and an estimate of its error.

    The limits may be infinite, and the integrand singular at them or at `points`. The error is
    within `epsabs`, or `epsrel` times the result; if `4 * limit` subintervals do not reach that, it
    raises `ConvergenceError`. `full_output` adds a dict with `neval` and `last`.

    The integral can be differentiated by the limits, `args` and what `func` closes over, and
    derivatives are integrated to the same tolerances.
    """
    check_callable("integrate.quad", func=func)
    limit = as_count(limit, "limit")
    tolerances = [_as_real(epsabs, "epsabs"), _as_real(epsrel, "epsrel")]
    require((tolerances[0] > 0) | (tolerances[1] > 0), "epsabs or epsrel should be above 0")
    operands = [*map(as_tolerance, tolerances), _as_real(a, "a"), _as_real(b, "b")]
    operands += _fixed_and_moving(points)
    is_finite = not any(isinstance(x, Tensor) or np.isinf(np.asarray(x)) for x in (a, b))

    def integrate(part: Callable[[Tensor], Tensor]) -> list[Tensor]:
        def integrand(t: Tensor) -> Tensor:
            value = to_tensor(func(as_result(t.copy()), *reboxed(as_arguments(args))))
            if value.size != 1:
                raise ShapeError(
                    f"quad needs func to give one number, not the shape {value.shape}; use "
                    "un.vmap for many integrals"
                )
            if value.dtype.kind == "c" and not complex_func:
                raise DTypeError(f"func gives {value.dtype}; pass complex_func=True to quad")
            return to_tensor(reshape(part(value), ()), float64)

        problem = Problem("quad", integrand, zeros(()))
        results = problem.solve(
            gauss_kronrod,
            *operands,
            *problem.parameters,
            limit=limit,
            may_be_infinite=int(not is_finite),
            a_is=_operand_for(a, 0, problem),
            b_is=_operand_for(b, 1, problem),
        )
        return [as_result(x) for x in results]

    value, error, count, evaluations = integrate(real)
    details: dict[str, object] = {"neval": evaluations, "last": count}
    if complex_func:
        other, its_error, count, evaluations = integrate(imag)
        value, error = value + 1j * other, error + 1j * its_error
        details = {"real": (details,), "imag": ({"neval": evaluations, "last": count},)}
    return note_results((value, error, details) if full_output else (value, error))
