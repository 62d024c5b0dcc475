"""`cg` and `gmres`, whose derivatives follow from the equation and not from the iterations."""

import functools
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from unified.core.dtypes import DType
from unified.core.errors import ShapeError
from unified.core.spec import promote
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, as_result
from unified.core.wrapping import note_results
from unified.gradients.engine.pullback import Pullback
from unified.gradients.masks import Masked
from unified.gradients.reverse_rules import instantiate_zeros
from unified.graph.capture import trace
from unified.graph.ir import split
from unified.ops.basic.creation import to_tensor, zeros_like
from unified.ops.basic.identity import as_tolerance, astype, stop_gradient
from unified.ops.basic.shaping import reshape
from unified.ops.linalg.matrices import as_inexact, real_dtype
from unified.ops.linalg.norms import vector_norm
from unified.ops.math.arithmetic import maximum, minimum
from unified.ops.math.logic import isnan, where
from unified.ops.sparse.matrix import Operand, is_sparse
from unified.ops.sparse.operators import as_function
from unified.solvers.arguments import as_count, as_nonnegative_scalar
from unified.solvers.failures import Outcome
from unified.solvers.iterative.krylov import Iterate, Operator, conjugate_gradients, restarted_gmres
from unified.solvers.problem import Problem
from unified.solvers.solver_op import Method, Orders, solve

Function: TypeAlias = Callable[..., Tensor]

_DEFAULT_RTOL, _DEFAULT_RESTART = 1e-5, 20


def _operators(
    function: Function, second: Function | None, parameters: Sequence[Tensor], own: int
) -> list[Operator]:
    """The matrix and the preconditioner. So many parameters are the former's `own`."""
    mine, others = split(parameters, own)
    return [lambda x: function(x, *mine), lambda x: second(x, *others) if second else x]


def _transposed(operator: Operator) -> Operator:
    def transposed(y: Tensor) -> Tensor:
        gradients = Pullback(lambda x: [operator(x)], [zeros_like(y)])([Masked(y)])
        return instantiate_zeros(gradients, [y])[0]

    return transposed


def _iterate(
    operators: Sequence[Operator], b: Tensor, x0: Tensor, goal: Tensor, maxiter: int, restart: int
) -> Iterate:
    a, precondition = operators
    x0 = where(vector_norm(b) == 0, 0, x0)
    if restart:
        return restarted_gmres(a, precondition, b, x0, goal, maxiter, restart)
    return conjugate_gradients(a, precondition, b, x0, goal, maxiter)


def search(
    function: Function,
    _: Orders,
    *operands: Tensor,
    own: int,
    maxiter: int,
    restart: int,
    second: Function | None = None,
) -> list[Tensor]:
    """The solution and SciPy's `info`, from `b`, `x0`, the residual to reach, and parameters.

    Without a `restart`, the method is conjugate gradients.
    """
    b, x0, goal, *parameters = operands
    found = _iterate(_operators(function, second, parameters, own), b, x0, goal, maxiter, restart)
    return [found.x, where(found.error <= goal, 0, maximum(found.iterations, 1))]


def implicit(
    function: Function,
    orders: Orders,
    *operands: Tensor,
    own: int,
    maxiter: int,
    restart: int,
    second: Function | None = None,
) -> list[Tensor]:
    """The solution that was found, as a function of `b` and the parameters.

    As for a root, each correction by the residual makes one more order exact. The residual's value
    is left out, so only derivatives are ever solved for.
    """
    x, info, b, rtol, *parameters = operands
    if not orders:
        return [x]
    name, outcome = "gmres" if restart else "cg", Outcome()
    advice = "; raise maxiter or rtol, or give a preconditioner M"
    outcome.require(info == 0, f"{name} has not converged, so it has no derivative{advice}")

    def invert(transpose: bool, _: Orders, r: Tensor, rtol: Tensor, *fixed: Tensor) -> list[Tensor]:
        operators = _operators(function, second, fixed, own)
        operators = [*map(_transposed, operators)] if transpose else operators
        goal, outcome = rtol * vector_norm(r), Outcome()
        found = _iterate(operators, r, zeros_like(r), goal, maxiter, restart)
        # As elsewhere, a derivative that is NaN already is passed on.
        holds = (found.error <= goal) | isnan(goal)
        outcome.require(holds, f"a derivative of {name} has not converged{advice}")
        return [outcome.result(where(isnan(goal), goal, found.x))]

    forwards, backwards = (functools.partial(invert, x) for x in (False, True))
    inverse = Method(name, forwards, invert, run_transposed=backwards)
    for _ in orders:
        residual = b - function(x, *parameters[:own])
        fixed = stop_gradient((rtol, *parameters))
        x = x + solve(inverse, residual - stop_gradient(residual), *fixed)[0]
    return [outcome.result(x, [b, *parameters])]


def _as_vector(value: TensorLike, name: str) -> Tensor:
    vector = as_inexact(value)
    if not vector.ndim or vector.shape[1:] not in ((), (1,)):
        raise ShapeError(
            f"{name} should be a vector, not of shape {vector.shape}; un.vmap takes many"
        )
    return reshape(vector, -1)


def _problem(name: str, role: str, operator: Operand, b: Tensor) -> Problem:
    function = as_function(operator)

    def product(x: Tensor) -> Tensor:
        y = to_tensor(function(x.copy()))
        if y.size != x.size:
            raise ShapeError(f"{name}: {role} gives the shape {y.shape} for a vector of {x.shape}")
        return astype(reshape(y, x.shape), x.dtype, copy=False)

    return Problem(name, product, b)


def _working_dtype(operator: Operand, b: Tensor) -> DType:
    if is_sparse(operator) or isinstance(operator, Tensor | np.ndarray):
        return np.result_type(operator.dtype, b.dtype)
    graph = trace(lambda x: to_tensor(as_function(operator)(x)), [b._handle], "the operator").graph
    return promote(graph.outputs[0].spec, b._handle)


def _solve(
    name: str,
    operators: tuple[Operand, Operand],
    right: TensorLike,
    x0: TensorLike | None,
    tolerances: tuple[TensorLike, TensorLike],
    maxiter: int | None,
    restart: int,
) -> tuple[Tensor, Tensor]:
    b = _as_vector(right, "b")
    b = astype(b, _working_dtype(operators[0], b))
    start = zeros_like(b) if x0 is None else astype(_as_vector(x0, "x0"), b.dtype)
    if start.shape != b.shape:
        raise ShapeError(f"x0 should have the shape {b.shape} of b, not {start.shape}")
    rtol, atol = (
        as_tolerance(as_nonnegative_scalar(x, label, real_dtype(b.dtype)))
        for x, label in zip(tolerances, ("rtol", "atol"), strict=True)
    )
    problem = _problem(name, "A", operators[0], b)
    second = None if operators[1] is None else _problem(name, "M", operators[1], b)
    parameters = [*problem.parameters, *stop_gradient(second.parameters if second else [])]
    run = functools.partial(
        problem.solve,
        second=second,
        own=len(problem.parameters),
        maxiter=10 * len(b) if maxiter is None else as_count(maxiter, "maxiter"),
        restart=min(restart, len(b)),
    )
    size = stop_gradient(vector_norm(b))
    x, info = run(search, *stop_gradient((b, start, maximum(atol, rtol * size), *parameters)))
    # A derivative has units of its own, so only a relative tolerance means anything for it.
    relative = where(rtol > 0, rtol, minimum(atol / where(size == 0, 1, size), _DEFAULT_RTOL))
    (x,) = run(implicit, x, info, b, relative, *parameters)
    return note_results((x, as_result(info)))


def cg(
    A: Operand,  # noqa: N803 (as in SciPy)
    b: TensorLike,
    x0: TensorLike | None = None,
    *,
    rtol: TensorLike = _DEFAULT_RTOL,
    atol: TensorLike = 0.0,
    maxiter: int | None = None,
    M: Operand = None,  # noqa: N803
) -> tuple[Tensor, Tensor]:
    """`(x, info)`, where `A @ x == b` for a positive definite `A`, by conjugate gradients.

    `A` is a matrix, sparse or dense, or a linear function of a vector. So is the preconditioner
    `M`, which is like the inverse of `A`. It ends once the residual's norm is within `atol`, or
    `rtol` times that of `b`. Then `info` is 0; otherwise it is the number of iterations.

    `x` can be differentiated by `b`, by `A` and by what that closes over. Each derivative is one
    more solve to `rtol`, and raises `ConvergenceError` if that or the solution itself has not
    converged.
    """
    return _solve("cg", (A, M), b, x0, (rtol, atol), maxiter, 0)


def gmres(
    A: Operand,  # noqa: N803
    b: TensorLike,
    x0: TensorLike | None = None,
    *,
    rtol: TensorLike = _DEFAULT_RTOL,
    atol: TensorLike = 0.0,
    restart: int | None = None,
    maxiter: int | None = None,
    M: Operand = None,  # noqa: N803
) -> tuple[Tensor, Tensor]:
    """The same as `cg` for any square `A`, by GMRES.

    It starts afresh after `restart` iterations, by default 20. `maxiter` and `info` count such
    cycles.
    """
    cycle = _DEFAULT_RESTART if restart is None else as_count(restart, "restart")
    return _solve("gmres", (A, M), b, x0, (rtol, atol), maxiter, cycle)
