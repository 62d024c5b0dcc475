"""`un.convert`."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from types import FunctionType
from typing import ParamSpec, TypeVar

from unified.core import tree
from unified.core.context import current_frame
from unified.core.errors import ArgumentError, check_callable
from unified.core.failures import failures_are_values
from unified.core.origin import is_our_module
from unified.core.tensor import Tensor
from unified.frontend import hooks  # noqa: F401 (it puts itself where converted code finds it)
from unified.frontend.python.entering import converting, original_of
from unified.frontend.source.finding import require_source
from unified.frontend.values.session import active
from unified.function.api import Function

P = ParamSpec("P")
R = TypeVar("R")


def _is_plain_call(args: Sequence[object], kwargs: Mapping[str, object]) -> bool:
    """Whether Python and NumPy can do all of it."""
    frame = current_frame()
    if frame.tracing or frame.wrappers or active.get() or failures_are_values():
        return False
    return not any(isinstance(leaf, Tensor) for leaf in tree.leaves((args, kwargs)))


def convert(f: Callable[P, R]) -> Callable[P, R]:
    """A function that computes what `f` does on NumPy arrays, and can be transformed and compiled.

    `f` may be plain Python and NumPy: it may branch and loop on traced values, fill in arrays from
    `np.zeros`, call `math`, and keep state in objects. Its source is read, and so is that of your
    other functions and methods as it calls them. Also a decorator. Apply it first, as in
    `un.function(un.grad(un.convert(f)))`. With nothing traced or differentiated, it just calls `f`.
    """
    if isinstance(f, staticmethod | classmethod):
        return type(f)(convert(f.__func__))  # type: ignore[return-value,unused-ignore]
    check_callable("convert", f=f)
    if original_of(f) is not None:
        return f
    inner = getattr(f, "__func__", f)
    is_transformed = isinstance(inner, FunctionType) and is_our_module(
        inner.__globals__.get("__name__")
    )
    if isinstance(f, Function) or (is_transformed and hasattr(inner, "__wrapped__")):
        raise ArgumentError("convert a function before you transform it: un.grad(un.convert(f))")
    if inspect.iscoroutinefunction(f) or inspect.isasyncgenfunction(f):
        raise ArgumentError("un.convert cannot take an async function")
    if isinstance(inner, FunctionType):
        require_source(inner.__code__, inner.__globals__)
    return converting(f, is_needless=_is_plain_call)
