"""`f(...)`, for any `f`."""

import builtins
import contextlib
import functools
import inspect
import logging
from collections.abc import Callable, Sequence
from types import BuiltinMethodType, FunctionType, MethodType, MethodWrapperType

import numpy as np

from unified.core import tree
from unified.core.tensor import Tensor
from unified.frontend.control.errors import NOT_CAUGHT, Catching
from unified.frontend.control.messages import print_when_run
from unified.frontend.python import (
    builtin_functions,
    math_functions,
    numpy_functions,
    ordering,
    standard_functions,
)
from unified.frontend.python.attributes import ArrayMethod, store_attribute
from unified.frontend.python.entering import original_of
from unified.frontend.python.items import will_modify
from unified.frontend.python.iteration import append, iterate
from unified.frontend.python.libraries import call_array_method, call_library, in_text
from unified.frontend.python.purity import STRUCTURAL, module_of
from unified.frontend.python.users import class_attribute, is_users, package_of, special_method
from unified.frontend.source.building import converted
from unified.frontend.source.finding import NoSourceError
from unified.frontend.values.arrays import operand, resolved
from unified.frontend.values.known import constant, hashable, if_constant
from unified.frontend.values.labels import Label
from unified.frontend.values.reach import reaches_tensors
from unified.frontend.values.session import current_session, made_by, new, refuse_side_effect
from unified.frontend.values.slots import Value
from unified.function.api import Function
from unified.state.places import CONTAINERS

_TABLES = [
    module.FUNCTIONS
    for module in (builtin_functions, math_functions, numpy_functions, ordering, standard_functions)
]
# By id, as what is called need not be hashable.
_REPLACED = {id(function): ours for table in _TABLES for function, ours in table.items()}
_READING_METHODS = {"get", "keys", "values", "items", "copy", "index", "count", "most_common"}
_READING_METHODS |= {"union", "intersection", "difference", "issubset", "issuperset", "isdisjoint"}
_LEVELS = {"debug": logging.DEBUG, "info": logging.INFO}
_WITH_KEYS = {"get", "pop", "setdefault", "insert", "add", "discard", "rotate"}


def _call_container_method(
    method: Value, args: Sequence[Value], options: dict[str, Value]
) -> Value:
    container, name = method.__self__, method.__name__
    if name == "extend" and len(args) == 1:
        args = [list(iterate(args[0]))]
    if type(container) is list and name in ("append", "extend") and len(args) == 1:
        functools.reduce(append, args[0] if name == "extend" else args, container)
        return None
    if name in _READING_METHODS:
        operand(container)
    else:
        will_modify(container)
    if isinstance(container, set) and name not in ("add", "discard", "remove"):
        args = [map(hashable, iterate(x)) for x in args]
    elif isinstance(container, set | dict) and name in {*_WITH_KEYS, "remove"} and args:
        args = [hashable(args[0]), *args[1:]]
    elif name in _WITH_KEYS and args:
        args = [constant(args[0], f"the position for .{name}()"), *args[1:]]
    if name == "sort" and not args:
        container[:] = ordering.sort(container, **options)
        return None
    return made_by(method, *args, **options)


def _is_plain_class(kind: type) -> bool:
    """Whether making an instance runs nothing but the user's code, and generated code."""
    start = class_attribute(kind, "__init__")
    is_record = tree.is_container(kind) and package_of(kind.__module__) not in STRUCTURAL
    is_simple = is_users(start) or original_of(start) or start is object.__init__
    is_ours = package_of(kind.__module__) in ("unified", "numpy", "builtins")
    return type(kind).__call__ is type.__call__ and not is_ours and bool(is_record or is_simple)


def _make_instance(kind: type, args: Sequence[Value], options: dict[str, Value]) -> Value:
    """Call a class. The user's `__init__`, or a dataclass's `__post_init__`, runs converted."""
    if not _is_plain_class(kind):
        if not issubclass(kind, BaseException):
            return call_library(kind, args, options)
        return in_text(kind, [x.described if isinstance(x, Label) else x for x in args], options)
    maker: Value = kind.__new__
    start, after = (class_attribute(kind, name) for name in ("__init__", "__post_init__"))
    if maker is object.__new__:
        instance = made_by(maker, kind)
    else:
        instance = (call if is_users(maker) else made_by)(maker, kind, *args, **options)
    if not isinstance(instance, kind) or (start is object.__init__ and maker is not object.__new__):
        return instance
    if is_users(start) or original_of(start):
        call(start, instance, *args, **options)
    elif is_users(after) and hasattr(instance, "__dict__"):
        # The generated `__init__` has no source, but it looks this up on the object.
        vars(instance)["__post_init__"] = functools.partial(call, after, instance)
        start(instance, *args, **options)
        del vars(instance)["__post_init__"]
    else:
        start(instance, *args, **options)
    return instance


def _is_context_manager(function: Value) -> bool:
    """Whether `contextlib.contextmanager` has made this of a generator of the user's."""
    is_wrapper = type(function) is FunctionType and function.__globals__ is vars(contextlib)
    return is_wrapper and is_users(getattr(function, "__wrapped__", None))


def _call_cached(function: Value, args: Sequence[Value], options: dict[str, Value]) -> Value:
    """Call what `functools.cache` has made. What is worth caching has no effects."""
    args, options = [*map(if_constant, args)], {x: if_constant(y) for x, y in options.items()}
    if any(isinstance(operand(x), Tensor) for x in (*args, *options.values())):
        return call(function.__wrapped__, *args, **options)
    if not reaches_tensors(function.__wrapped__, args, options):
        return function(*args, **options)
    # Its own cache would keep tensors beyond the trace that they belong to.
    regions, key = current_session().regions, (function, *args, frozenset(options.items()))
    for region in regions:
        if key in region.cached:
            return region.cached[key]
    regions[-1].cached[key] = result = call(function.__wrapped__, *args, **options)
    return result


def _wrapped_by(function: Value, args: Sequence[Value]) -> Value | None:
    """The user's function in a wrapper that changes only how fast it runs, or that picks one."""
    if isinstance(function, Function):
        return function._python
    if _is_context_manager(function):
        return contextlib.contextmanager(functools.partial(call, function.__wrapped__))
    if type(function) is FunctionType and hasattr(function, "dispatch") and args:
        return function.dispatch(type(builtin_functions.example_of(args[0])))
    if package_of(type(function).__module__) == "numba":
        return getattr(function, "py_func", None)
    return original_of(function)


def _call_users(function: FunctionType, args: Sequence[Value], options: dict[str, Value]) -> Value:
    try:
        ready = converted(function)
    except NoSourceError:
        if any(isinstance(x, Tensor) for x in resolved(args)):
            raise
        return call_library(function, args, options)
    is_generator = function.__code__.co_flags & inspect.CO_GENERATOR
    return new(ready(*args, **options)) if is_generator else ready(*args, **options)


def _call_method(method: Value, args: Sequence[Value], options: dict[str, Value]) -> Value:
    owner, name, function = method.__self__, method.__name__, getattr(method, "__func__", None)
    if is_users(function) or hasattr(function, "cache_info") or _wrapped_by(function, args):
        return call(function, owner, *args, **options)
    if isinstance(owner, type) and method in standard_functions.FUNCTIONS:
        return standard_functions.FUNCTIONS[method](*args, **options)  # It is bound anew each time.
    if (
        isinstance(owner, logging.Logger)
        and name in _LEVELS
        and not owner.isEnabledFor(_LEVELS[name])
    ):
        return None
    if name == "__setattr__":
        return store_attribute(owner, *args)
    if isinstance(owner, BaseException):
        return in_text(method, args, options)
    if isinstance(owner, CONTAINERS):
        return _call_container_method(method, args, options)
    if isinstance(owner, str):
        return in_text(method, [list(iterate(*args))] if name == "join" else args, options)
    if name == "__init__" and function is None:
        return method(*args, **options)
    return call_library(method, args, options)


def call(function: Value, /, *args: Value, **options: Value) -> Value:
    """`function(*args, **options)`."""
    if replacement := _REPLACED.get(id(function)):
        return replacement(*args, **options)
    if is_users(function):
        return _call_users(function, args, options)
    if (inner := _wrapped_by(function, args)) is not None:
        return call(inner, *args, **options)
    match function:
        case ArrayMethod(array, name):
            return call_array_method(array, name, args, options)
        case functools.partial():
            return call(function.func, *function.args, *args, **function.keywords | options)
        case BuiltinMethodType() | MethodType() | MethodWrapperType():
            return _call_method(function, args, options)
        case type():
            return _make_instance(function, args, options)
        case np.vectorize():
            return numpy_functions.call_vectorized(function, *args, **options)
    if hasattr(function, "cache_info"):
        return _call_cached(function, args, options)
    if method := special_method(function, "__call__"):
        return method(*args, **options)
    return call_library(function, args, options)


def apply(function: Callable[..., Value], *args: Value) -> Value:
    """Call a function of our own."""
    return function(*args)


def show(function: Value, given: Callable[[], tuple[Sequence[Value], dict[str, Value]]]) -> Value:
    """A call of what is named `print`, with a function that gives its arguments."""
    if function is builtins.print:
        return print_when_run(given)
    args, options = given()
    return call(function, *args, **options)


class _UsersManager:
    def __init__(self, manager: Value) -> None:
        self._manager = manager

    def __enter__(self) -> Value:
        return call(self._manager.__enter__)

    def __exit__(self, *exception: object) -> Value:
        return call(self._manager.__exit__, *exception)


class _Suppressing(Catching):
    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:  # type: ignore[override]
        super().__exit__(kind, error, traceback)
        return isinstance(error, self._kinds()) and not isinstance(error, NOT_CAUGHT)


def manager(value: Value) -> Value:
    """What a `with` enters."""
    if special_method(value, "__enter__"):
        return _UsersManager(value)
    if isinstance(value, contextlib.suppress):
        return _Suppressing(lambda: value._exceptions)  # type: ignore[attr-defined]
    if package_of(module_of(value)) not in ("numpy", "unified", "warnings") and not isinstance(
        value, contextlib.nullcontext
    ):
        refuse_side_effect(f"enters a {type(value).__name__}")
    return value


def match_subject(value: Value) -> Value:
    """What a `match` looks at."""
    if isinstance(value, Label):
        value.refuse()
    return constant(operand(value), "the subject of a `match`")
