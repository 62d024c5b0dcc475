"""Raising an error, or giving a warning, that depends on data, from compiled code too."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from attrs import evolve

from unified.core import warnings
from unified.core.attributes import Attribute, check_error, check_template, check_text, one_of
from unified.core.context import Failure, current_frame
from unified.core.dtypes import bool_
from unified.core.errors import ArgumentError, UnifiedError
from unified.core.failures import FAILURE, current_failure
from unified.core.handles import Array
from unified.core.opdef import define
from unified.core.origin import user_line
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply, apply_many


class UsersError:
    """Makes copies of an error of any class. A file holds the nearest class that we know."""

    def __init__(self, error: Exception, takes_message: bool) -> None:
        self.kind, self._origin = type(error), user_line()
        self._args, self._attributes = None if takes_message else error.args, dict(vars(error))

    def __repr__(self) -> str:
        return self.kind.__name__

    def __call__(self, message: str) -> Exception:
        """A new one. Its class may take other arguments than those that it keeps."""
        args = (message,) if self._args is None else self._args
        error = self.kind.__new__(self.kind, *args)
        error.args = args
        vars(error).update({"origin": self._origin} | self._attributes)
        if self._origin and not isinstance(error, UnifiedError):
            error.__notes__ = [*getattr(error, "__notes__", ()), f"  at {self._origin}"]
        return error


def _complaint(holds: Array | bool, shown: Sequence[Array], message: str) -> str | None:
    """The message for the first place that fails, if any does."""
    if np.all(holds):
        return None
    holds, *values = np.broadcast_arrays(holds, *shown)
    if not holds.size:
        return None
    return message.format(*[x.item(holds.argmin()) for x in values]) if values else message


def _require(
    holds: Array | bool,
    *shown: Any,
    error: Callable[[str], Exception],
    message: str,
    failure: Failure,
) -> tuple[()]:
    if failure != "nan" and (text := _complaint(holds, shown, message)) is not None:
        raise error(text)
    return ()


def _accepts(holds: TensorSpec, *shown: TensorSpec, message: str, **_: object) -> bool:
    if shown:  # Only then is the message formatted.
        check_template(message)
    return holds.dtype == bool_


define(
    "Require",
    _require,
    lambda *specs, **_: (),
    arity=None,
    attributes={
        "error": Attribute(check_error),
        "message": Attribute(check_text),
        "failure": evolve(FAILURE, default="raise"),
    },
    accepts=_accepts,
    several_outputs=True,
    can_raise=lambda *specs, failure, **_: failure != "nan",
)


def require(
    holds: Tensor | bool,
    message: str,
    *shown: TensorLike,
    error: Callable[[str], Exception] = ArgumentError,
) -> None:
    """Raise unless every element holds; if traced, when the function runs.

    Each `{}` in the message shows one of `shown`, at the first place that fails.
    """
    if isinstance(holds, Tensor):
        apply_many("Require", holds, *shown, error=error, message=message)
    else:
        _require(holds, *shown, error=error, message=message, failure="raise")


def fail_unless(
    holds: Tensor,
    value: Tensor,
    message: str,
    *shown: TensorLike,
    error: Callable[[str], Exception],
) -> Tensor:
    """`require` for a numerical failure. Gives `value`; under `errstate`, NaN where it fails.

    Unlike a test of `failures_are_values()`, this leaves the choice open in a graph that is saved.
    """
    failure = current_failure()
    apply_many("Require", holds, *shown, error=error, message=message, failure=failure)
    if failure == "nan" or (failure is None and current_frame().tracing):
        return apply("Where", holds, value, value * np.nan)  # The product makes the slope NaN too.
    return value


def _warn(holds: Array, *shown: Array, category: str, message: str) -> tuple[()]:
    if (text := _complaint(holds, shown, message)) is not None:
        warnings.warn(text, getattr(warnings, category))
    return ()


define(
    "Warn",
    _warn,
    lambda *specs, **_: (),
    arity=None,
    attributes={
        "category": Attribute(one_of("DensePatternWarning", "SwitchWarning", "ToleranceWarning")),
        "message": Attribute(check_text),
    },
    accepts=_accepts,
    several_outputs=True,
    can_raise=lambda *specs, **_: True,  # A filter can make an error of it.
    reusable=False,  # Or else one on constants would be given while compiling, and only then.
)


def warn_unless(holds: Tensor, message: str, *shown: TensorLike, category: type[Warning]) -> None:
    """As `require`, but it only warns."""
    apply_many("Warn", holds, *shown, category=category.__name__, message=message)
