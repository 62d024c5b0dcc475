"""`minimize` and `least_squares`: SciPy's, with compiled exact derivatives, on nested values."""

import copy
from collections.abc import Callable, Mapping, Sized
from typing import Any

import numpy as np

from unified.core import tree, watchers
from unified.core.context import current_frame
from unified.core.errors import ArgumentError, ShapeError, TracingError, check_callable
from unified.core.handles import Array
from unified.core.process.progress import showing_progress
from unified.core.tensor import Tensor
from unified.core.tensor.callbacks import name_of, reboxed
from unified.function.signature import signature_of
from unified.gradients.transforms.jacobians import hessian, hvp, jacobian
from unified.gradients.transforms.reverse import value_and_grad
from unified.ops.array.flattening import ravel
from unified.ops.basic.creation import to_tensor
from unified.ops.basic.shaping import reshape
from unified.ops.sparse.matrix import SparseArray
from unified.solvers.arguments import as_arguments
from unified.solvers.optimize.failed_points import (
    Lenient,
    Objective,
    Residuals,
    violated_where_failed,
    zero_where_failed,
)
from unified.solvers.optimize.sharing import SharingFunction
from unified.solvers.unknowns import Unknowns

_NO_DERIVATIVES = ("nelder-mead", "powell", "cobyla", "cobyqa")
_HESSIANS = ("dogleg", "trust-exact")
_HESSIAN_PRODUCTS = ("newton-cg", "trust-ncg", "trust-krylov", "trust-constr")
_DENSE_ONLY = (*_HESSIANS, "bfgs", "slsqp")
_LINE_SEARCHES = ("bfgs", "cg", "l-bfgs-b", "newton-cg", "tnc")
_USE_ROOT = (
    "For an optimum that can be differentiated, traced and mapped, give its condition to "
    "un.optimize.root, as in root(un.grad(fun), x0, args)"
)


def _has_a_pair_for_each(bounds: tree.Tree, count: int) -> bool:
    """Whether these are bounds in SciPy's form, in which one pair may also serve every element."""

    def has_length(value: object, *lengths: int) -> bool:
        return np.iterable(value) and isinstance(value, Sized) and len(value) in lengths

    return has_length(bounds, 1, count) and all(
        has_length(pair, 2) and all(np.size(side) == 1 for side in pair) for pair in bounds
    )


class _SciPyAdapter:
    """Between SciPy's float64 vectors and the user's containers of tensors."""

    def __init__(self, name: str, x0: tree.Tree) -> None:
        if not current_frame().has_values:
            raise TracingError(
                f"{name} runs SciPy, so it cannot be traced or mapped; call it outside "
                f"un.function and un.vmap, as it compiles its function by itself. {_USE_ROOT}"
            )
        self._name, self.unknowns = name, Unknowns(x0, "x0")
        self.unknowns.check_real()
        self.start = self.to_numpy(self.unknowns.vector)

    def to_numpy(self, tensor: Tensor) -> Array:
        repair = f"{_USE_ROOT}; or pass x0 and args through un.stop_gradient"
        watchers.refuse_export(current_frame(), tensor.handle, f"SciPy's {self._name}", repair)
        return np.array(tensor.numpy(), np.float64)

    def flatten_function(
        self, fun: Callable[..., object], args: object = ()
    ) -> Callable[[Tensor], Tensor]:
        """`fun`, from a vector to a vector."""
        check_callable(f"optimize.{self._name}", fun=fun)

        def on_vectors(x: Tensor) -> Tensor:
            return ravel(fun(self.unknowns.unravel(x), *reboxed(as_arguments(args))))[0]

        on_vectors.__name__ = name_of(fun)
        return on_vectors

    def compile(self, fun: Callable[..., object]) -> Callable[..., tree.Tree]:
        """`fun`, compiled, from arrays to arrays."""
        run = SharingFunction(fun)

        def on_arrays(*arrays: Array) -> tree.Tree:
            result = run(*[np.asarray(x, np.float64) for x in arrays])
            result = tree.map(self.to_numpy, result)
            return result.to_scipy() if isinstance(result, SparseArray) else result

        return on_arrays

    def unflatten_result(self, result: Any) -> Any:
        """SciPy's result, with `x` in the user's containers."""
        result = copy.copy(result)
        result.x = self.unknowns.unravel(result.x)
        return result

    def wrap_callback(
        self, callback: Callable[..., object] | None, first: Callable[[], None] | None = None
    ) -> Callable[..., object] | None:
        """`first`, and then the callback, given `x` in containers."""
        if callback is None:
            return None if first is None else lambda *_: first()
        check_callable(f"optimize.{self._name}", callback=callback)
        prepare = first or (lambda: None)

        def with_result(intermediate_result: object) -> object:
            prepare()
            return callback(intermediate_result=self.unflatten_result(intermediate_result))

        def with_point(x: Array, *others: object) -> object:
            prepare()
            return callback(self.unknowns.unravel(x), *others)

        # SciPy tells the two kinds apart by this name.
        takes_result = set(signature_of(callback).parameters) == {"intermediate_result"}
        return with_result if takes_result else with_point

    def flatten_limits(self, lower: tree.Tree, upper: tree.Tree) -> tuple[Array, Array]:
        """Bounds that are each a number or like `x0`, as vectors."""
        low = self.to_numpy(self.unknowns.broadcast_and_flatten(lower, "lower bounds"))
        return low, self.to_numpy(self.unknowns.broadcast_and_flatten(upper, "upper bounds"))

    def convert_bounds(self, bounds: tree.Tree) -> object:
        """`minimize`'s bounds, which may be a pair or None in the place of each array of `x0`."""
        import scipy.optimize

        structure = self.unknowns.structure
        if bounds is None or isinstance(bounds, scipy.optimize.Bounds):
            return bounds
        if structure is None and _has_a_pair_for_each(bounds, self.start.size):
            return bounds
        given = tree.flatten_prefix(structure, bounds, "bounds", spreads=lambda x: x is None)
        lower, upper = [], []
        for pair, path in zip(given, tree.paths(structure, "bounds"), strict=True):
            if pair is not None and not (isinstance(pair, tuple | list) and len(pair) == 2):
                each = ", or one such pair for each element" if structure is None else ""
                raise ArgumentError(f"{path} should be (lower, upper) or None{each}, not {pair!r}")
            low, high = pair or (None, None)
            lower.append(-np.inf if low is None else low)
            upper.append(np.inf if high is None else high)
        sides = (tree.unflatten(structure, side) for side in (lower, upper))
        return scipy.optimize.Bounds(*self.flatten_limits(*sides))

    def convert_constraint(self, given: object, *, with_hessian: bool, sparse: bool) -> object:
        """One of SciPy's constraints, with its function's derivatives."""
        import scipy.optimize

        if isinstance(given, Mapping):
            if given.get("type") not in ("eq", "ineq") or "fun" not in given:
                raise ArgumentError(
                    f'a constraint should be {{"type": "eq" or "ineq", "fun": f}}, not {given!r}'
                )
            flat = self.flatten_function(given["fun"], given.get("args", ()))
            lower, upper = 0.0, (np.inf if given["type"] == "ineq" else 0.0)
            options: dict[str, object] = {}
        elif isinstance(given, scipy.optimize.NonlinearConstraint):
            flat, lower, upper = self.flatten_function(given.fun), given.lb, given.ub
            options = {"keep_feasible": given.keep_feasible}
        else:
            return given
        if with_hessian:
            weighted = hessian(lambda x, weights: flat(x) @ weights, sparse=sparse)
            options["hess"] = Lenient(self.compile(weighted))
        value = violated_where_failed(self.compile(flat), lower)
        jac = Lenient(self.compile(jacobian(flat, sparse=sparse)))
        return scipy.optimize.NonlinearConstraint(value, lower, upper, jac, **options)


def minimize(
    fun: Callable[..., object],
    x0: tree.Tree,
    args: object = (),
    method: str | Callable[..., object] | None = None,
    *,
    bounds: tree.Tree = None,
    constraints: object = (),
    tol: float | None = None,
    callback: Callable[..., object] | None = None,
    options: Mapping[str, object] | None = None,
    sparse: bool = False,
) -> Any:
    """`scipy.optimize.minimize` of `fun(x, *args)`, with the exact derivatives that `method` uses.

    `x0` may be nested. `fun`, the constraints' functions and `callback` get `x` in its containers,
    and so does the result's `x`. `bounds` is as in SciPy, or has `(lower, upper)` or None in
    the place of each array. As in SciPy, look at the result's `success`.

    It backs off from a point where `fun` gives NaN, or would raise `LinAlgError` or
    `ConvergenceError`. At `x0` those errors are raised.

    With `sparse`, the Hessian and the derivatives of the constraints are sparse matrices. Of
    SciPy's methods only "trust-constr" takes those, so that is then the default.
    """
    import scipy.optimize

    method = "trust-constr" if sparse and method is None else method
    adapter = _SciPyAdapter("minimize", x0)
    name = method.lower() if isinstance(method, str) else method
    if sparse and name in _DENSE_ONLY:
        raise ArgumentError(
            f'{method} works on dense matrices; with sparse=True, use "trust-constr"'
        )
    if sparse := sparse and name == "trust-constr":  # The other methods form no matrix.
        options = {"sparse_jacobian": True, **(options or {})}
    flat = adapter.flatten_function(fun, args)

    def objective(x: Tensor) -> Tensor:
        if (value := flat(x)).size != 1:
            raise ShapeError(
                f"minimize needs {name_of(fun)} to return a scalar, but it returned {value.size} "
                "numbers; reduce them with un.sum, or use un.optimize.least_squares"
            )
        return reshape(value, ())

    derivatives: dict[str, object] = {} if name in _NO_DERIVATIVES else {"jac": True}
    if name in _HESSIANS or sparse:
        derivatives["hess"] = zero_where_failed(adapter.compile(hessian(objective, sparse=sparse)))
    elif name in _HESSIAN_PRODUCTS:
        derivatives["hessp"] = Lenient(adapter.compile(lambda x, v: hvp(objective, (x,), (v,))[0]))
    listed = constraints if isinstance(constraints, tuple | list) else [constraints]
    listed = [x for x in listed if x is not None]
    # Without constraints, SciPy's own choice is a method that searches along lines.
    searches_lines = name in _LINE_SEARCHES or (name is None and not listed)
    run = adapter.compile(value_and_grad(objective) if derivatives else objective)
    guarded = Objective(run if derivatives else lambda x: (run(x), None), searches_lines)
    with showing_progress("minimize"):
        result = scipy.optimize.minimize(
            guarded,
            adapter.start,
            method=method,
            bounds=adapter.convert_bounds(bounds),
            constraints=[
                adapter.convert_constraint(x, with_hessian=name == "trust-constr", sparse=sparse)
                for x in listed
            ],
            tol=tol,
            callback=adapter.wrap_callback(
                callback, guarded.note_iteration if searches_lines else None
            ),
            options=options,
            **derivatives,
        )
    return adapter.unflatten_result(guarded.corrected(result, is_constrained=bool(listed)))


def least_squares(
    fun: Callable[..., object],
    x0: tree.Tree,
    *,
    bounds: tree.Tree = (-np.inf, np.inf),
    args: object = (),
    kwargs: Mapping[str, object] | None = None,
    sparse: bool = False,
    **options: Any,
) -> Any:
    """`scipy.optimize.least_squares` of the residuals `fun(x, *args)`, with their exact Jacobian.

    `x0` and the residuals may be nested, and the result's `x` is in the containers of `x0`. Each
    side of `bounds` is a number or like `x0`. `options`, such as `method` and `loss`, are SciPy's.

    It backs off from a failing point as `minimize` does. A Jacobian that is not finite raises
    `GradientError`, which names the parameter. With `sparse` it is a sparse matrix, which "lm"
    does not take.
    """
    import scipy.optimize

    check_callable("optimize.least_squares", fun=fun)
    if "jac" in options:
        raise ArgumentError("least_squares computes the Jacobian by itself; leave out jac")
    adapter = _SciPyAdapter("least_squares", x0)
    if not isinstance(bounds, scipy.optimize.Bounds):
        if not isinstance(bounds, tuple | list) or len(bounds) != 2:
            raise ArgumentError(f"bounds should be (lower, upper), not {bounds!r}")
        bounds = adapter.flatten_limits(*bounds)
    if "callback" in options:
        options["callback"] = adapter.wrap_callback(options["callback"])
    flat = adapter.flatten_function(lambda *given: fun(*given, **(kwargs or {})), args)

    def residuals(x: Tensor) -> Tensor:
        return to_tensor(flat(x), dtype=np.float64)

    value, jac = adapter.compile(residuals), adapter.compile(jacobian(residuals, sparse=sparse))
    limits = (bounds.lb, bounds.ub) if isinstance(bounds, scipy.optimize.Bounds) else bounds
    guarded = Residuals(value, jac, adapter.unknowns, limits, options.get("method"))
    with showing_progress("least_squares"):
        result = scipy.optimize.least_squares(
            guarded.values, adapter.start, guarded.jacobian, bounds, **options
        )
    return adapter.unflatten_result(result)
