"""Telling the user's own functions, which are converted, from those of libraries."""

import functools
from collections.abc import Callable
from types import FunctionType

from unified.core.origin import is_installed, is_our_module, is_standard
from unified.frontend.source.building import hooks_cell
from unified.frontend.values.session import current_session
from unified.frontend.values.slots import Value


def package_of(module: object) -> str:
    """The top-level package in a module's name."""
    return module.partition(".")[0] if isinstance(module, str) else ""


def is_users(function: object) -> bool:
    """Whether this is a Python function of the user's own, and not a generated one."""
    if type(function) is not FunctionType:
        return False
    module, filename = function.__globals__.get("__name__"), function.__code__.co_filename
    # What dataclasses and named tuples generate has a namespace of its own, or a special name.
    is_special = function.__name__.startswith("_") or str(module).startswith("namedtuple_")
    is_generated = filename.startswith("<attrs") or (filename == "<string>" and is_special)
    if is_our_module(module) or is_standard(filename) or is_generated:
        return False
    return not is_installed(filename) or package_of(module) in current_session().homes


def call(function: Value, /, *args: Value, **kwargs: Value) -> Value:
    """`calls.call`, for the modules that it is made of."""
    return hooks_cell.cell_contents.call(function, *args, **kwargs)


def class_attribute(kind: type, name: str) -> Value:
    """What a class or one of its bases defines under a name, as it is written there, or None."""
    return next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), None)


def special_method(value: Value, name: str) -> Callable[..., Value] | None:
    """A method such as `__len__`, ready to be called converted, if the user has written it."""
    if type(value).__module__ in ("builtins", "numpy", "unified"):
        return None
    method = class_attribute(type(value), name)
    is_written = is_users(method) or is_users(getattr(method, "__wrapped__", None))
    return functools.partial(call, method, value) if is_written else None
