"""Answering SciPy's functions with ours. SciPy passes no call on, so `convert` asks here.

A row of `_TABLE` is the name of a public function of ours, or a function that adapts one. It is
given, under SciPy's name for it or in the same place, each parameter that it has, with SciPy's
default if the caller left that out. Any other has to be at its default, or be one of `_IDLE`.
"""

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

from unified.core.process import lazy
from unified.ops.interop import scipy_integrate, scipy_linalg, scipy_optimize
from unified.ops.interop.counterparts import (
    call_by_name,
    check_options,
    renames,
    without_defaults,
)

#: The modules of SciPy's in which a function is answered by ours of the same name, if there is one.
_MIRRORED = {"fft", "integrate", "interpolate", "ndimage", "signal", "spatial.distance"}
_MIRRORED |= {"special", "stats"}
#: The others, and the exceptions, by the public name within SciPy.
_TABLE: dict[str, str | Callable[..., object]] = {
    **{f"integrate.{name}": row for name, row in scipy_integrate.TABLE.items()},
    **{f"linalg.{name}": row for name, row in scipy_linalg.TABLE.items()},
    **{f"optimize.{name}": row for name, row in scipy_optimize.TABLE.items()},
}
#: For the modules of SciPy's that have objects: ours with a `from_scipy`, which gives the
#: counterpart of one, or None.
_CONVERTERS = {
    "interpolate": "unified.ops.interpolate.from_scipy",
    "sparse": "unified.ops.sparse.from_scipy",
    "stats": "unified.ops.stats.from_scipy",
}
#: SciPy states no signature for these, or one that is not what they take.
_AS_THEY_ARE = {"sparse.linalg.LinearOperator", "special.sph_harm_y"}
#: The options that concern only speed, or how SciPy's own method gets to the same result.
_IDLE = {"check_finite", "overwrite_a", "overwrite_b", "overwrite_x", "workers", "lwork"}
_IDLE |= {"driver", "lapack_driver"}
#: The same, for single functions.
_IDLE_IN = {
    "integrate.odeint": {"Dfun", "col_deriv", "h0", "mxhnil", "mxordn", "mxords"},
    "sparse.linalg.splu": {"permc_spec", "diag_pivot_thresh", "relax", "panel_size", "options"},
    "sparse.linalg.spsolve": {"permc_spec", "use_umfpack"},
    "sparse.linalg.spsolve_triangular": {"overwrite_A"},
}


def _public_name(function: object) -> str | None:
    """Its name within SciPy, such as "linalg.solve". A module that has it is imported already."""
    package, *path = str(getattr(function, "__module__", None)).split(".")
    name = getattr(function, "__name__", None)
    if package != "scipy" or not path or not isinstance(name, str):
        return None
    for module in ("sparse", path[0], ".".join(path[:2])):  # `issparse` is from a private module.
        if getattr(sys.modules.get(f"scipy.{module}"), name, None) is function:
            return f"{module}.{name}"
    return None


def _ours(name: str) -> Callable[..., object] | None:
    """What answers the function that has this public name within SciPy."""
    row = _TABLE.get(name, name if name.rpartition(".")[0] in _MIRRORED else None)
    if name.startswith("sparse."):
        lazy.load("unified.sparse")
        row = lazy.load(_CONVERTERS["sparse"]).TABLE.get(name.removeprefix("sparse."))
    if not isinstance(row, str):
        return row
    module, _, function = f"unified.{row}".rpartition(".")
    return getattr(lazy.load(module), function, None)


def answered_names() -> dict[str, list[str]]:
    """By module of SciPy's: its functions, classes and distributions that take tensors."""
    modules = sorted(
        _MIRRORED | {name.rpartition(".")[0] for name in _TABLE} | {"sparse", "sparse.linalg"}
    )
    return {
        f"scipy.{module}": sorted(
            name for name in {*lazy.load(f"scipy.{module}").__all__} if _ours(f"{module}.{name}")
        )
        for module in modules
    }


@functools.cache
def _adapted(theirs: Callable[..., object], name: str) -> Callable[..., Any] | None:
    if (ours := _ours(name)) is None:
        return None
    if name in _AS_THEY_ARE:
        return ours
    signature, names = inspect.signature(theirs), renames(theirs, ours)
    defaults = {key: p.default for key, p in signature.parameters.items()}
    if "full_output" in defaults:
        defaults["full_output"] = False  # SciPy writes 0, and callers write either.

    # SciPy may gather some options, as in `**options`, which ours lists by name.
    gathering = [key for key, p in signature.parameters.items() if p.kind is p.VAR_KEYWORD]

    def call(*args: object, **kwargs: object) -> object:
        bound = signature.bind(*args, **kwargs)
        gathered = {}
        for key in {*gathering} - {*names}:
            gathered = bound.arguments.pop(key, {})
        asked = without_defaults(bound.arguments, defaults)
        others = [key for key in asked if key not in {*names, *_IDLE, *_IDLE_IN.get(name, ())}]
        check_options([*others, *gathered], ours, f"scipy.{name}")
        bound.apply_defaults()
        named = {our: bound.arguments[their] for their, our in names.items()}
        return call_by_name(ours, named | gathered)

    call.__name__, call.__signature__ = theirs.__name__, signature  # type: ignore[attr-defined]
    return call


def module_of_class(kind: type) -> str:
    """The name of the module that a class is from. SciPy's `SuperLU` does not tell."""
    is_lu = kind is getattr(sys.modules.get("scipy.sparse.linalg"), "SuperLU", None)
    return "scipy.sparse.linalg" if is_lu else str(kind.__module__)


def our_object(theirs: object) -> object | None:
    """Our counterpart of an object of SciPy's, if we have one."""
    package, *path = module_of_class(type(theirs)).split(".")
    if package != "scipy" or not path or path[0] not in _CONVERTERS:
        return None
    ours: object | None = lazy.load(_CONVERTERS[path[0]]).from_scipy(theirs)
    return ours


def is_family(function: object) -> bool:
    """Whether this is one of SciPy's distributions, which a call freezes."""
    return str(type(function).__module__).startswith("scipy.stats") and callable(function)


def is_frozen(kind: type) -> bool:
    """Whether this is a class of SciPy's frozen distributions."""
    return str(kind.__module__).startswith("scipy.stats") and kind.__name__.endswith("_frozen")


def _method_of_ours(function: object) -> Callable[..., Any] | None:
    """For an object of SciPy's or a method of one, such as a spline: that of our counterpart."""
    owner = getattr(function, "__self__", function)
    ours = our_object(owner)
    name = "__call__" if owner is function else getattr(function, "__name__", "")
    return None if ours is None else getattr(ours, name, None)


def counterpart(function: object) -> Callable[..., Any] | None:
    """What runs ours in place of a function of SciPy's, with its signature and defaults.

    It raises `NoCounterpartError` for an option that we lack. Ufuncs go to `call_ufunc` instead.
    """
    name = _public_name(function)
    return _adapted(function, name) if name and callable(function) else _method_of_ours(function)
