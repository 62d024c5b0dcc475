"""Which calls into libraries have no effect but their result, so that tracing them once will do."""

from collections.abc import Iterable, Iterator

import numpy as np

from unified.frontend.python.users import package_of
from unified.frontend.values.session import current_session, refuse_side_effect
from unified.frontend.values.slots import Value
from unified.ops.interop.scipy_calls import module_of_class

#: Python's own modules whose functions only put values together, or take them apart.
STRUCTURAL = frozenset(
    """builtins collections _collections copy dataclasses functools _functools itertools operator
    _operator types typing contextlib""".split()  # noqa: SIM905
)
_PURE_PACKAGES = STRUCTURAL | {
    "numpy",
    "scipy",
    "math",
    "cmath",
    "statistics",
    "fractions",
    "decimal",
}
_PURE_PACKAGES |= {"enum", "re", "string", "numbers", "einops", "unified"}
_IMPURE_MODULES = ("numpy.random", "scipy.io", "scipy.stats._qmc", "scipy.datasets")
#: How the names begin of those of their functions that have effects.
_IMPURE_NAMES = tuple(
    """save load set rvs random tofile fromfile genfromtxt open input exec eval breakpoint delitem
    iadd isub imul iconcat differential_evolution dual_annealing basinhopping resample
    bootstrap""".split()  # noqa: SIM905
)
# Calling a method of one of their objects leaves it as it is.
_UNCHANGING = (
    "scipy.stats",
    "scipy.interpolate",
    "scipy.special",
    "scipy.spatial",
    "numpy",
    "unified",
)
_READING_A_MATRIX = (
    "to",
    "as",
    "conj",
    "copy",
    "diagonal",
    "dot",
    "mat",
    "mul",
    "solve",
    "sum",
    "tra",
)
_IMMUTABLE = (str, bytes, tuple, frozenset, int, float, complex, range, type)


def module_of(function: Value) -> str:
    """The name of the module that a function, or the object of a method, comes from."""
    owner = getattr(function, "__self__", None)
    if isinstance(function, np.ufunc) and not hasattr(np, function.__name__):
        return "scipy.special"  # A ufunc does not say where it is from.
    if owner is not None and type(owner).__name__ not in ("module", "PyCapsule"):
        return module_of_class(owner if isinstance(owner, type) else type(owner))
    module = getattr(getattr(function, "__objclass__", function), "__module__", None)
    return module if isinstance(module, str) else type(function).__module__


def _distribution_of(function: Value) -> str | None:
    """The name of the distribution of SciPy's that this is, or whose method it is."""
    owner = getattr(function, "__self__", function)
    kind = type(getattr(owner, "dist", owner))
    name, _, ending = kind.__name__.rpartition("_")
    return (
        name if kind.__module__.startswith("scipy.stats") and ending in ("gen", "frozen") else None
    )


def name_of(function: Value) -> str:
    """What to call a library's function in messages."""
    public = [part for part in module_of(function).split(".") if not part.startswith("_")]
    name = str(getattr(function, "__name__", type(function).__name__))
    if package_of(module_of(function)) == "scipy" and (distribution := _distribution_of(function)):
        name = f"{distribution}.{name}" if hasattr(function, "__self__") else distribution
    if isinstance(ufunc := getattr(function, "__self__", None), np.ufunc):
        name = f"{ufunc.__name__}.{name}"
    return ".".join([*public, name]).removeprefix("builtins.")


def _is_pure(function: Value, arguments: Iterable[Value]) -> bool:
    session, module = current_session(), module_of(function)
    name = str(getattr(function, "__name__", ""))
    if package_of(module) == "unified":
        return True
    if package_of(module) not in _PURE_PACKAGES or module.startswith(_IMPURE_MODULES):
        return False
    if name.startswith(_IMPURE_NAMES) and not name.startswith(("setdiff", "setxor", "eval_")):
        return False
    owner = getattr(function, "__self__", None)
    is_method = owner is not None and type(owner).__name__ not in ("module", "PyCapsule")
    if module.startswith("scipy.sparse") and name.startswith(_READING_A_MATRIX):
        return True
    if is_method and not (isinstance(owner, _IMMUTABLE) or module.startswith(_UNCHANGING)):
        return not session.traced_since(owner)
    has_state = (Iterator, np.random.Generator, np.random.RandomState)
    return not any(isinstance(x, has_state) and session.traced_since(x) for x in arguments)


def check_purity(function: Value, arguments: Iterable[Value]) -> None:
    """Refuse a call in a traced branch or loop, unless it is known to have no effects."""
    if current_session().is_in_graph and not _is_pure(function, arguments):
        refuse_side_effect(f"calls {name_of(function)}")
