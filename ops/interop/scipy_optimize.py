"""`scipy.optimize` in terms of `un.optimize`, where their conventions differ.

SciPy's choice of method is one of speed, so all that search a bracket are Brent's, and all that
solve a system are Newton's.
"""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from unified.core.dtypes import float64
from unified.core.errors import ArgumentError
from unified.core.process import lazy
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike
from unified.core.tensor.tensor import library
from unified.ops.basic.creation import to_tensor
from unified.ops.basic.shaping import ravel
from unified.ops.interop.counterparts import no_option_error
from unified.ops.math.logic import isnan

_BRACKETING = ("brentq", "brenth", "bisect", "ridder", "toms748")
_Function = Callable[..., Any]


def _result(**fields: object) -> object:
    return sys.modules["scipy.optimize"].OptimizeResult(fields)


def _item(function: _Function, position: int) -> _Function:
    return lambda *arguments: function(*arguments)[position]


def root(
    fun: _Function,
    x0: TensorLike,
    args: object,
    method: str,
    jac: object,
    tol: float | None,
    options: Mapping[str, Any] | None,
) -> object:
    """The Jacobian is exact, so `jac` only says whether `fun` gives one too."""
    settings = dict(options or {})
    tol, maxiter = settings.pop("xtol", tol), settings.pop("maxfev", settings.pop("maxiter", 0))
    if others := settings.keys() - {"disp", "col_deriv"}:
        raise no_option_error("scipy.optimize.root", f"the option {min(others)!r}")
    function = _item(fun, 0) if jac and not callable(jac) else fun
    start = to_tensor(x0, float64)
    found = lazy.load("unified.solvers.optimize.roots").find_root(
        lambda *arguments: to_tensor(function(*arguments)),
        ravel(start) if method.lower() in ("hybr", "lm") else start,
        args,
        tol=tol,
        maxiter=maxiter or 100,
        nudges=True,
    )
    message = "The solution converged." if found.success is True else "See success."
    return _result(x=found.x, fun=found.fun, success=found.success, nit=found.nit, message=message)


def root_scalar(
    f: _Function,
    args: object,
    method: str | None,
    bracket: Sequence[TensorLike] | None,
    fprime: Any,
    fprime2: Any,
    x0: TensorLike | None,
    x1: TensorLike | None,
    xtol: float | None,
    rtol: float | None,
    maxiter: int | None,
) -> object:
    """`brentq` or `newton`, as SciPy chooses."""
    optimize = library.namespace.optimize
    if fprime2 is True:
        f, fprime, fprime2 = (_item(f, i) for i in range(3))
    elif fprime is True:
        f, fprime = (_item(f, i) for i in range(2))
    if method is None and bracket is None:
        method = "secant" if not fprime and x1 is not None else "halley" if fprime2 else "newton"
    method = (method or "brentq").lower()
    given = {"xtol" if method in _BRACKETING else "tol": xtol, "rtol": rtol, "maxiter": maxiter}
    given = {name: value for name, value in given.items() if value is not None}

    def exact_slope(x: Tensor, *arguments: object) -> object:
        return library.namespace.jvp(lambda y: f(y, *arguments), (x,), (0 * x + 1,))[1]

    if method in _BRACKETING and bracket is not None:
        x = optimize.brentq(f, bracket[0], bracket[1], args, **given)
    elif method in ("secant", "newton", "halley") and x0 is not None:
        slope = None if method == "secant" else fprime or exact_slope
        bend = (fprime2 or None) if method == "halley" else None
        x = optimize.newton(f, x0, slope, args, fprime2=bend, x1=x1, **given)
    else:
        raise ArgumentError(f"root_scalar has no method {method!r}, or lacks its bracket or x0")
    return _result(root=x, converged=~isnan(x), method=method)


#: By the name in `scipy.optimize`: the name of our function, or a function that adapts it.
TABLE: dict[str, str | _Function] = {
    **dict.fromkeys(_BRACKETING, "optimize.brentq"),
    "fsolve": "optimize.fsolve",
    "newton": "optimize.newton",
    "root": root,
    "root_scalar": root_scalar,
}
