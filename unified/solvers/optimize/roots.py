"""`root` and `brentq`, whose derivatives follow from the equation and not from the search."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from unified.core import tree
from unified.core.dtypes import float64
from unified.core.errors import DTypeError, ShapeError, check_callable
from unified.core.failures import failures_are_values
from unified.core.spec import promote
from unified.core.tensor import Tensor
from unified.core.tensor.callbacks import reboxed
from unified.core.tensor.dispatch import TensorLike, as_result, as_tensor
from unified.core.wrapping import note_results
from unified.gradients.transforms.jacobians import jacobian
from unified.ops.array.flattening import ravel
from unified.ops.basic.identity import astype, stop_gradient
from unified.ops.control.staging import known_truth
from unified.ops.math.logic import isnan
from unified.ops.reductions import reduce
from unified.solvers.arguments import as_arguments, as_count, as_nonnegative_scalar
from unified.solvers.failures import nan_unless
from unified.solvers.optimize.brent import brent
from unified.solvers.optimize.newton import newton, newton_step, row_sizes, sizes_of
from unified.solvers.problem import Problem
from unified.solvers.solver_op import Orders
from unified.solvers.unknowns import Unknowns


@dataclass(frozen=True, eq=False)
class RootResult:
    """What `root` gives, under SciPy's names. Only `x` has derivatives."""

    __module__ = "unified.types"

    #: The root, in the containers of `x0`.
    x: tree.Tree
    #: The residual there, as one vector.
    fun: Tensor
    #: The number of iterations.
    nit: Tensor

    @property
    def success(self) -> bool | Tensor:
        """True, but for a failure under `errstate`. There, traced or mapped, it is a tensor."""
        found = ~reduce.any(isnan(self.fun))
        if (known := known_truth(found)) is not None:
            return known
        return found if failures_are_values() else True


tree.register(
    RootResult,
    lambda result: ((result.x, result.fun, result.nit), None),
    lambda _, fields: RootResult(*fields),
)


def implicit(
    function: Callable[..., Tensor],
    orders: Orders,
    root: Tensor,
    *parameters: Tensor,
    sparse: int = 0,
) -> list[Tensor]:
    """The root, as a function of the parameters that is right to as many orders as are taken.

    Each Newton step with the Jacobian held fixed makes one more order exact.
    """
    x = root
    if orders:
        jac = jacobian(function, sparse=bool(sparse))(*stop_gradient((root, *parameters)))
        rows = row_sizes(jac, sizes_of(stop_gradient(root)))
        for _ in orders:
            x = x + newton_step(jac / rows[:, None], function(x, *parameters) / rows)
        if failures_are_values():
            x = nan_unless(~reduce.any(isnan(root)), x, parameters)
    return [x]


def _root_problem(
    name: str, fun: Callable[..., object], unknowns: Unknowns, args: object, sparse: bool = False
) -> Problem:
    unknowns.check_real()

    def residual(x: Tensor) -> Tensor:
        flat = ravel(fun(unknowns.unravel(x), *reboxed(as_arguments(args))))[0]
        if flat.size != x.size:
            raise ShapeError(
                f"{name} needs as many equations as unknowns, but got {flat.size} for {x.size}; "
                "un.optimize.least_squares takes any number"
            )
        if flat.dtype.kind != "f":
            raise DTypeError(f"{name} needs its function to give real floats, not {flat.dtype}")
        return astype(flat, x.dtype, copy=False)

    return Problem(name, residual, unknowns.vector, fixes_indices=sparse)


def _search(
    problem: Problem,
    method: Callable[..., list[Tensor]],
    *operands: Tensor,
    maxiter: int,
    **settings: int,
) -> list[Tensor]:
    maxiter = as_count(maxiter, "maxiter")
    fixed = stop_gradient((*operands, *problem.parameters))
    x, *others = problem.solve(method, *fixed, second=None, maxiter=maxiter, **settings)
    return [
        *problem.solve(implicit, x, *problem.parameters, sparse=settings.get("sparse", 0)),
        *others,
    ]


def _precision(unknowns: Unknowns) -> float:
    return max(float(np.finfo(x.dtype).eps) for x in unknowns.leaves)


def root(
    fun: Callable[..., object],
    x0: tree.Tree,
    args: object = (),
    *,
    tol: TensorLike | None = None,
    maxiter: int = 100,
    sparse: bool = False,
) -> RootResult:
    """Solve `fun(x, *args) == 0` by Newton's method with a line search, starting from `x0`.

    `x0` and the residual may be nested, and must hold equally many numbers. The search ends after
    a step of at most `tol` relative to `x`, by default the square root of the dtype's precision;
    it raises `ConvergenceError` if it cannot. The units of the equations do not matter. The
    result's `x` can be differentiated, to any order, by `args` and by what `fun` closes over. It
    does not depend on `x0`. With `sparse`, the Jacobian is found and solved with as a sparse
    matrix.
    """
    return find_root(fun, x0, args, tol, maxiter, sparse=sparse)


def find_root(
    fun: Callable[..., object],
    x0: tree.Tree,
    args: object,
    tol: TensorLike | None,
    maxiter: int,
    *,
    sparse: bool = False,
    nudges: bool = False,
) -> RootResult:
    """`root`. See `newton` for `nudges`."""
    check_callable("optimize.root", fun=fun)
    unknowns = Unknowns(x0, "x0")
    tol = as_nonnegative_scalar(
        math.sqrt(_precision(unknowns)) if tol is None else tol, "tol", unknowns.vector.dtype
    )
    problem = _root_problem("root", fun, unknowns, args, sparse)
    method = {"maxiter": maxiter, "nudges": int(nudges), "sparse": int(sparse)}
    x, residual, iterations = _search(problem, newton, unknowns.vector, tol, **method)
    return note_results(RootResult(unknowns.unravel(x), residual, iterations))


def brentq(
    f: Callable[..., object],
    a: TensorLike,
    b: TensorLike,
    args: object = (),
    *,
    xtol: TensorLike = 2e-12,
    rtol: TensorLike | None = None,
    maxiter: int = 100,
) -> Tensor:
    """A root of the continuous scalar `f(x, *args)` between `a` and `b`, by Brent's method.

    `f` must have different signs at the two ends. The root is within `xtol + rtol * abs(x)`, where
    `rtol` is by default four times the dtype's precision. It is differentiated as `root`'s is.
    """
    check_callable("optimize.brentq", f=f)
    ends = as_tensor(a), as_tensor(b)
    if any(end.shape for end in ends):
        raise ShapeError(
            f"the ends of the bracket should be scalars, but have shapes {ends[0].shape} and "
            f"{ends[1].shape}; use un.vmap for many roots"
        )
    dtype = promote(ends[0]._handle, ends[1]._handle)
    low, high = tree.map(lambda end: astype(end, dtype if dtype.kind in "fc" else float64), ends)
    unknowns = Unknowns(low, "the bracket")
    problem = _root_problem("brentq", f, unknowns, args)
    rtol = as_nonnegative_scalar(
        4 * _precision(unknowns) if rtol is None else rtol, "rtol", low.dtype
    )
    xtol = as_nonnegative_scalar(xtol, "xtol", low.dtype)
    (x,) = _search(problem, brent, low, high, xtol, rtol, maxiter=maxiter)
    return note_results(as_result(x.reshape(())))
