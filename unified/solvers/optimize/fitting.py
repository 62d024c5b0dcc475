"""`minimize` and `least_squares`: SciPy's, with compiled exact derivatives, on nested values."""

import copy
import inspect
from collections.abc import Callable, Mapping, Sized
from typing import Any

import numpy as np

from unified.core import tree, watchers
from unified.core.context import current_frame
from unified.core.errors import ArgumentError, ShapeError, TracingError, check_callable
from unified.core.handles import Array
from unified.core.tensor import Tensor
from unified.core.tensor.callbacks import name_of, reboxed
from unified.function.api import function
from unified.gradients.transforms.jacobians import hessian, hvp, jacobian
from unified.gradients.transforms.reverse import value_and_grad
from unified.ops.array.flattening import ravel
from unified.ops.basic.creation import to_tensor
from unified.ops.basic.shaping import reshape
from unified.solvers.unknowns import Unknowns, as_arguments

_NO_DERIVATIVES = ("nelder-mead", "powell", "cobyla", "cobyqa")
_HESSIANS = ("dogleg", "trust-exact")
_HESSIAN_PRODUCTS = ("newton-cg", "trust-ncg", "trust-krylov", "trust-constr")
_WAY_OUT = (
    "For an optimum that can be differentiated, traced and mapped, give its condition to "
    "un.optimize.root, as in root(un.grad(fun), x0, args)"
)


def _has_a_pair_for_each(bounds: Any, count: int) -> bool:
    """Whether these are bounds in SciPy's form, in which one pair may also serve every element."""

    def has_length(value: Any, *lengths: int) -> bool:
        return np.iterable(value) and isinstance(value, Sized) and len(value) in lengths

    return has_length(bounds, 1, count) and all(
        has_length(pair, 2) and all(np.size(side) == 1 for side in pair) for pair in bounds
    )


class _Bridge:
    """Between SciPy's float64 vectors and the user's containers of tensors."""

    def __init__(self, name: str, x0: Any) -> None:
        if not current_frame().has_values:
            raise TracingError(
                f"{name} runs SciPy, so it cannot be traced or mapped; call it outside "
                f"un.function and un.vmap, as it compiles its function by itself. {_WAY_OUT}"
            )
        self._name, self.unknowns = name, Unknowns(x0, "x0")
        self.unknowns.check_real()
        self.start = self.exported(self.unknowns.vector)

    def exported(self, tensor: Tensor) -> Array:
        repair = f"{_WAY_OUT}; or pass x0 and args through un.stop_gradient"
        watchers.refuse_export(current_frame(), tensor.handle, f"SciPy's {self._name}", repair)
        return np.array(tensor.numpy(), np.float64)

    def flat(self, fun: Callable[..., Any], args: Any = ()) -> Callable[[Tensor], Tensor]:
        """`fun`, from a vector to a vector."""
        check_callable(f"optimize.{self._name}", fun=fun)

        def on_vectors(x: Tensor) -> Tensor:
            return ravel(fun(self.unknowns.unravel(x), *reboxed(as_arguments(args))))[0]

        on_vectors.__name__ = name_of(fun)
        return on_vectors

    def compiled(self, fun: Callable[..., Any]) -> Callable[..., Any]:
        """`fun`, compiled, from arrays to arrays."""
        run = function(fun)
        return lambda *xs: tree.map(self.exported, run(*[np.asarray(x, np.float64) for x in xs]))

    def nested(self, result: Any) -> Any:
        """SciPy's result, with `x` in the user's containers."""
        result = copy.copy(result)
        result.x = self.unknowns.unravel(result.x)
        return result

    def reporting(self, callback: Callable[..., Any] | None) -> Callable[..., Any] | None:
        """The callback, given `x` in containers. SciPy tells its two kinds apart by this name."""
        if callback is None:
            return None
        check_callable(f"optimize.{self._name}", callback=callback)
        if set(inspect.signature(callback).parameters) == {"intermediate_result"}:
            return lambda intermediate_result: callback(
                intermediate_result=self.nested(intermediate_result)
            )
        return lambda x, *others: callback(self.unknowns.unravel(x), *others)

    def limits(self, lower: Any, upper: Any) -> tuple[Array, Array]:
        """Bounds that are each a number or like `x0`, as vectors."""
        low = self.exported(self.unknowns.spread(lower, "lower bounds"))
        return low, self.exported(self.unknowns.spread(upper, "upper bounds"))

    def pairs(self, bounds: Any) -> Any:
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
                each = ", or one such pair for each element" * (structure is None)
                raise ArgumentError(f"{path} should be (lower, upper) or None{each}, not {pair!r}")
            low, high = pair or (None, None)
            lower.append(-np.inf if low is None else low)
            upper.append(np.inf if high is None else high)
        sides = (tree.unflatten(structure, side) for side in (lower, upper))
        return scipy.optimize.Bounds(*self.limits(*sides))

    def constraint(self, given: Any, *, curvature: bool) -> Any:
        """One of SciPy's constraints, with its function's derivatives."""
        import scipy.optimize

        if isinstance(given, Mapping):
            if given.get("type") not in ("eq", "ineq") or "fun" not in given:
                raise ArgumentError(
                    f'a constraint should be {{"type": "eq" or "ineq", "fun": f}}, not {given!r}'
                )
            flat, lower, upper = self.flat(given["fun"], given.get("args", ())), 0.0, 0.0
            upper, options = np.inf if given["type"] == "ineq" else upper, {}
        elif isinstance(given, scipy.optimize.NonlinearConstraint):
            flat, lower, upper = self.flat(given.fun), given.lb, given.ub
            options = {"keep_feasible": given.keep_feasible}
        else:
            return given
        if curvature:
            options["hess"] = self.compiled(hessian(lambda x, weights: flat(x) @ weights))
        value, slopes = self.compiled(flat), self.compiled(jacobian(flat))
        return scipy.optimize.NonlinearConstraint(value, lower, upper, slopes, **options)


def minimize(
    fun: Callable[..., Any],
    x0: Any,
    args: Any = (),
    method: Any = None,
    *,
    bounds: Any = None,
    constraints: Any = (),
    tol: float | None = None,
    callback: Callable[..., Any] | None = None,
    options: Mapping[str, Any] | None = None,
) -> Any:
    """`scipy.optimize.minimize` of `fun(x, *args)`, with the exact derivatives that `method` uses.

    `x0` may be nested. `fun`, the constraints' functions and `callback` get `x` in its containers,
    and so does the result's `x`. `bounds` is as in SciPy, or has `(lower, upper)` or None in
    the place of each array. As in SciPy, look at the result's `success`.
    """
    import scipy.optimize

    bridge, name = _Bridge("minimize", x0), method.lower() if isinstance(method, str) else method
    flat = bridge.flat(fun, args)

    def objective(x: Tensor) -> Tensor:
        if (value := flat(x)).size != 1:
            raise ShapeError(
                f"minimize needs {name_of(fun)} to return a scalar, but it returned {value.size} "
                "numbers; reduce them with un.sum, or use un.optimize.least_squares"
            )
        return reshape(value, ())

    derivatives: dict[str, Any] = {} if name in _NO_DERIVATIVES else {"jac": True}
    if name in _HESSIANS:
        derivatives["hess"] = bridge.compiled(hessian(objective))
    if name in _HESSIAN_PRODUCTS:
        derivatives["hessp"] = bridge.compiled(lambda x, v: hvp(objective, (x,), (v,))[0])
    listed = constraints if isinstance(constraints, tuple | list) else [constraints]
    result = scipy.optimize.minimize(
        bridge.compiled(value_and_grad(objective) if derivatives else objective),
        bridge.start,
        method=method,
        bounds=bridge.pairs(bounds),
        constraints=[
            bridge.constraint(x, curvature=name == "trust-constr") for x in listed if x is not None
        ],
        tol=tol,
        callback=bridge.reporting(callback),
        options=options,
        **derivatives,
    )
    return bridge.nested(result)


def least_squares(
    fun: Callable[..., Any],
    x0: Any,
    *,
    bounds: Any = (-np.inf, np.inf),
    args: Any = (),
    kwargs: Mapping[str, Any] | None = None,
    **options: Any,
) -> Any:
    """`scipy.optimize.least_squares` of the residuals `fun(x, *args)`, with their exact Jacobian.

    `x0` and the residuals may be nested, and the result's `x` is in the containers of `x0`. Each
    side of `bounds` is a number or like `x0`. `options`, such as `method` and `loss`, are SciPy's.
    """
    import scipy.optimize

    check_callable("optimize.least_squares", fun=fun)
    if "jac" in options:
        raise ArgumentError("least_squares computes the Jacobian by itself; leave out jac")
    bridge = _Bridge("least_squares", x0)
    if not isinstance(bounds, scipy.optimize.Bounds):
        if not isinstance(bounds, tuple | list) or len(bounds) != 2:
            raise ArgumentError(f"bounds should be (lower, upper), not {bounds!r}")
        bounds = bridge.limits(*bounds)
    if "callback" in options:
        options["callback"] = bridge.reporting(options["callback"])
    flat = bridge.flat(lambda *given: fun(*given, **(kwargs or {})), args)

    def residuals(x: Tensor) -> Tensor:
        return to_tensor(flat(x), dtype=np.float64)

    value, slopes = bridge.compiled(residuals), bridge.compiled(jacobian(residuals))
    return bridge.nested(
        scipy.optimize.least_squares(value, bridge.start, slopes, bounds, **options)
    )
