"""Calling a function of ours with arguments that were meant for one of NumPy's or SciPy's."""

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

import numpy as np

from unified.core.errors import ArgumentError

F = TypeVar("F", bound=Callable[..., object])
_Parameter = inspect.Parameter
_VARIADIC = (_Parameter.VAR_POSITIONAL, _Parameter.VAR_KEYWORD)

#: The default of those of NumPy's options that it passes on only if they were given.
NOT_GIVEN = inspect.signature(np.sum).parameters["keepdims"].default

#: By NumPy's function or ufunc: ours, where there is no public one or that takes fewer options.
#: Loading `numpy_only` fills it.
NUMPY_ONLY: dict[object, Callable[..., Any]] = {}


class NoCounterpartError(ArgumentError):
    """We lack a function of NumPy's or SciPy's, or one of its options."""


def answers(*theirs: object) -> Callable[[F], F]:
    """A decorator that puts a function in `NUMPY_ONLY`. It need not take `out`."""

    def register(ours: F) -> F:
        NUMPY_ONLY.update(dict.fromkeys(theirs, ours))
        return ours

    return register


def no_function_error(name: str) -> NoCounterpartError:
    """The error for a function that we lack."""
    return NoCounterpartError(
        f"unified has no counterpart of {name}, so it cannot take a tensor. Write it with other "
        "functions, wrap it with un.define_op, or give it x.numpy(), which no gradient follows"
    )


def no_option_error(name: str, option: str, repair: str = "") -> NoCounterpartError:
    """The error for an option that we lack, such as `mode='raw'`."""
    repair = repair or "do without it, or wrap the call with un.define_op"
    return NoCounterpartError(f"{name} cannot take {option} with a tensor; {repair}")


@functools.cache
def their_signature(function: Callable[..., object]) -> inspect.Signature | None:
    """Its signature. NumPy 2.3 states none for its C functions."""
    try:
        return inspect.signature(function)
    except ValueError:
        return None


our_signature = functools.cache(inspect.signature)


@functools.cache
def renames(function: Callable[..., object], counterpart: Callable[..., object]) -> dict[str, str]:
    """Our name for each of their parameters: the same one, or else the one in the same place."""
    theirs, ours = inspect.signature(function), our_signature(counterpart)
    positional = [p for p in ours.parameters.values() if p.kind <= _Parameter.VAR_POSITIONAL]
    placed = [p.name for p in theirs.parameters.values() if p.kind < _Parameter.KEYWORD_ONLY]
    by_place = {
        name: our.name
        for name, our in zip(placed, positional, strict=False)
        if our.name not in placed and name not in ("out", "order")
    }
    return by_place | {name: name for name in theirs.parameters if name in ours.parameters}


def _is_default(value: object, default: object) -> bool:
    # 0.0 does not stand for a default of 0, as it may change the dtype of the result.
    is_comparable = type(value) in (str, int) or type(value) is type(default) is float
    return value is default or (is_comparable and value == default)


def without_defaults(options: Mapping[str, Any], defaults: Mapping[str, object]) -> dict[str, Any]:
    """The options that ask for something other than the default."""
    return {
        key: value
        for key, value in options.items()
        if key not in defaults or not _is_default(value, defaults[key])
    }


def unknown_option(options: Iterable[str], ours: Callable[..., object]) -> str | None:
    """The first of these that `ours` does not take."""
    known = our_signature(ours).parameters
    return next((key for key in options if key not in known), None)


def check_options(options: Iterable[str], ours: Callable[..., object], name: str) -> None:
    """Raise unless `ours` takes all of these. `name` is that of their function."""
    if key := unknown_option(options, ours):
        known = ", ".join(our_signature(ours).parameters)
        raise no_option_error(name, f"{key}=", f"it takes ({known}). Or wrap it with un.define_op")


def call_by_name(ours: Callable[..., Any], arguments: Mapping[str, object]) -> Any:
    """Call with arguments by name, even those that have to be given by place."""
    bound = our_signature(ours).bind_partial()
    bound.arguments.update(arguments)
    return ours(*bound.args, **bound.kwargs)


@functools.cache
def takes_as_given(
    function: Callable[..., object], ours: Callable[..., object], count: int, *names: str
) -> bool:
    """Whether so many arguments by place, and then these by name, mean the same to both functions.

    This holds only if none of them is `NOT_GIVEN`.
    """
    if (theirs := their_signature(function)) is None:
        return False
    try:
        given, taken = (
            signature.bind(*range(count), **{name: name for name in names}).arguments
            for signature in (theirs, our_signature(ours))
        )
    except TypeError:
        return False
    our_names = renames(function, ours)
    if "out" in given or taken != {our_names.get(key): x for key, x in given.items()}:
        return False
    for key in given:
        their, our = theirs.parameters[key], our_signature(ours).parameters[our_names[key]]
        is_alike = their.default is _Parameter.empty or their.default is NOT_GIVEN
        if not (is_alike or _is_default(our.default, their.default)) or our.kind in _VARIADIC:
            return False
    return True
