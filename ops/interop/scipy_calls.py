"""Answering SciPy's functions with ours. SciPy passes no call on, so `convert` asks here.

A row of `_TABLE` is the name of a public function of ours, or a function that adapts one. It is
given, under SciPy's name for it or in the same place, each parameter that it has, with SciPy's
default if the caller left that out. Any other has to be at its default, or be one of `_IDLE`.
"""

import functools
import inspect
import operator
import sys
from collections.abc import Callable
from typing import Any

from unified.core.tensor.tensor import library
from unified.ops.interop import scipy_adapters as adapters
from unified.ops.interop.counterparts import (
    call_by_name,
    check_options,
    renames,
    without_defaults,
)

_FOURIER = "fft ifft rfft irfft hfft ihfft fft2 ifft2 rfft2 irfft2 fftn ifftn rfftn irfftn"
_FOURIER += " fftshift ifftshift fftfreq rfftfreq"

#: By the public name within SciPy.
_TABLE: dict[str, str | Callable[..., object]] = {
    **{f"fft.{name}": f"fft.{name}" for name in _FOURIER.split()},
    "integrate.odeint": adapters.odeint,
    "integrate.trapezoid": "trapezoid",
    "linalg.block_diag": adapters.block_diag,
    "linalg.cho_factor": "linalg.cho_factor",
    "linalg.cho_solve": "linalg.cho_solve",
    "linalg.cholesky": adapters.cholesky,
    "linalg.det": adapters.det,
    "linalg.eigh": adapters.eigh,
    "linalg.eigvals": "linalg.eigvals",
    "linalg.eigvalsh": functools.partial(adapters.eigh, eigvals_only=True),
    "linalg.expm": "linalg.expm",
    "linalg.inv": "linalg.inv",
    "linalg.lstsq": adapters.lstsq,
    "linalg.norm": "linalg.norm",
    "linalg.pinv": adapters.pinv,
    "linalg.qr": adapters.qr,
    "linalg.solve": adapters.solve,
    "linalg.solve_triangular": "linalg.solve_triangular",
    "linalg.svd": "linalg.svd",
    "linalg.svdvals": "linalg.svdvals",
    "linalg.toeplitz": adapters.toeplitz,
    "optimize.brentq": "optimize.brentq",
    "special.log_softmax": "special.log_softmax",
    "special.logsumexp": "special.logsumexp",
    "special.polygamma": "special.polygamma",
    "special.softmax": "special.softmax",
}
#: The options that concern only speed, or how SciPy's own method gets to the same result.
_IDLE = {"check_finite", "overwrite_a", "overwrite_b", "overwrite_x", "workers", "lwork"}
_IDLE |= {"driver", "lapack_driver"}
_IDLE |= {"Dfun", "col_deriv", "ml", "mu", "h0", "mxhnil", "mxordn", "mxords"}


def _public_name(function: object) -> str | None:
    """Its name within SciPy, such as "linalg.solve". A module that has it is imported already."""
    package, *path = str(getattr(function, "__module__", None)).split(".")
    name = getattr(function, "__name__", None)
    if package != "scipy" or not path or not isinstance(name, str):
        return None
    is_public = getattr(sys.modules.get(f"scipy.{path[0]}"), name, None) is function
    return f"{path[0]}.{name}" if is_public else None


@functools.cache
def _adapted(theirs: Callable[..., object], name: str) -> Callable[..., Any]:
    row = _TABLE[name]
    ours = operator.attrgetter(row)(library.namespace) if isinstance(row, str) else row
    signature, names = inspect.signature(theirs), renames(theirs, ours)
    defaults = {key: p.default for key, p in signature.parameters.items()}
    if "full_output" in defaults:
        defaults["full_output"] = False  # SciPy writes 0, and callers write either.

    def call(*args: object, **kwargs: object) -> object:
        bound = signature.bind(*args, **kwargs)
        asked = without_defaults(bound.arguments, defaults)
        others = [key for key in asked if key not in names and key not in _IDLE]
        check_options(others, ours, f"scipy.{name}")
        bound.apply_defaults()
        return call_by_name(ours, {our: bound.arguments[their] for their, our in names.items()})

    call.__name__, call.__signature__ = theirs.__name__, signature  # type: ignore[attr-defined]
    return call


def counterpart(function: object) -> Callable[..., Any] | None:
    """What runs ours in place of a function of SciPy's, with its signature and defaults.

    It raises `NoCounterpartError` for an option that we lack. Ufuncs go to `call_ufunc` instead.
    """
    name = _public_name(function)
    return _adapted(function, name) if name in _TABLE and callable(function) else None
