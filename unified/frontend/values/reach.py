"""The arrays that code which is not converted could get at, through the objects that it is given.

Such code reads a NumPy array's own memory, which is out of date once its shadow has been written.
"""

import gc
import logging
from collections.abc import Iterable, Iterator
from types import CodeType, FrameType, FunctionType, ModuleType

import numpy as np

from unified.core import tree
from unified.core.origin import is_installed, is_our_module, is_standard
from unified.core.tensor import Tensor
from unified.frontend.values import shadows
from unified.frontend.values.session import current_session
from unified.frontend.values.slots import Value

_HOLD_NO_DATA = (int, float, str, type, ModuleType, CodeType, FrameType, logging.Logger)


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names_in(inner)


def _held_by(value: Value) -> Iterable[Value]:
    if isinstance(value, np.ndarray):
        return value.flat if value.dtype == object else ()
    if type(value) is not FunctionType:
        is_closed = is_our_module(type(value).__module__) and not tree.is_container(type(value))
        return () if is_closed else gc.get_referents(value)
    code, namespace = value.__code__, value.__globals__
    if is_our_module(namespace.get("__name__")):
        return ()
    is_library = is_standard(code.co_filename) or is_installed(code.co_filename)
    named = () if is_library else map(namespace.get, _names_in(code))
    return value.__closure__, value.__defaults__, value.__kwdefaults__, *named


def arrays_within(*roots: Value) -> Iterator[Tensor | np.ndarray]:
    """The arrays in these containers and objects, and those that these functions name."""
    seen, waiting = dict[int, Value](), list(roots)
    while waiting:
        if isinstance(value := waiting.pop(), _HOLD_NO_DATA) or id(value) in seen:
            continue
        seen[id(value)] = value
        if isinstance(value, Tensor | np.ndarray):
            yield value
        waiting += () if isinstance(value, Tensor) else _held_by(value)


def is_behind(array: Value) -> bool:
    """Whether this is a NumPy array whose shadow has newer values."""
    shadow = shadows.shadow_of(array) if isinstance(array, np.ndarray) else None
    return shadow is not None and shadow.is_ahead


def reaches_stale_memory(*roots: Value) -> bool:
    """Whether any array within these is behind its shadow."""
    may_have_any = any(shadow.is_ahead for shadow in current_session().shadows.values())
    return may_have_any and any(map(is_behind, arrays_within(*roots)))


def reaches_tensors(*roots: Value) -> bool:
    """Whether any array within these is a tensor, or has its values in one."""
    return any(isinstance(x, Tensor) or is_behind(x) for x in arrays_within(*roots))
