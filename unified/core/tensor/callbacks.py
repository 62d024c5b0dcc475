"""What every transform does with the user's function and the arguments that it passes on."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FunctionType
from typing import Any, ParamSpec, TypeVar
from weakref import WeakKeyDictionary

from unified.core import tree
from unified.core.errors import check_callable
from unified.core.scope import watch_writes
from unified.core.tensor.dispatch import mark_scalars
from unified.core.tensor.tensor import Tensor
from unified.core.warnings import LostWriteWarning, warn
from unified.core.wrapping import note_results

P = ParamSpec("P")
R = TypeVar("R")


def name_of(function: Callable[..., object]) -> str:
    """What to call a function in messages."""
    return str(getattr(function, "__name__", type(function).__name__))


#: The functions that `convert` has made, and transforms of those. Each has what to wrap a transform
#: of it in, so that its writes to NumPy arrays are made when that transform is over.
CONVERTED: WeakKeyDictionary[object, Callable[[Any], Any]] = WeakKeyDictionary()


def is_converted(function: object) -> bool:
    """Whether no unconverted code of the user's runs when this is called."""
    plain = getattr(function, "__func__", function)
    return type(plain) is FunctionType and plain in CONVERTED


def transformed(
    function: Callable[P, object], transform: str
) -> Callable[[Callable[..., R]], Callable[P, R]]:
    """A decorator for what a transform makes of `function`: it keeps the name and signature."""
    check_callable(transform, f=function)

    def decorate(inner: Callable[..., R]) -> Callable[P, R]:
        @functools.wraps(function, updated=())
        def outer(*args: P.args, **kwargs: P.kwargs) -> R:
            return note_results(inner(*args, **kwargs))

        if is_converted(function):
            wrapped: Callable[P, R] = CONVERTED[getattr(function, "__func__", function)](outer)
            return wrapped
        return outer

    return decorate


@contextmanager
def warning_of_writes(copies: object, message: str) -> Iterator[None]:
    """Warn if the block changes these containers, or a plain tensor in them."""
    before = tree.flatten(copies)
    logs = [watch_writes(leaf) for leaf in before[0] if type(leaf) is Tensor]
    yield
    if any(log.latest for log in logs) or not tree.is_unchanged(copies, before):
        warn(message, LostWriteWarning)


def _copy(tensor: Tensor) -> Tensor:
    return mark_scalars([Tensor(tensor.handle)], [tensor._is_scalar])[0]


def reboxed(value: R) -> R:
    """`value` with a new box for each plain tensor in it. A variable stays itself."""
    if not any(type(leaf) is Tensor for leaf in tree.leaves(value)):
        return value
    copies: R = tree.map(lambda leaf: _copy(leaf) if type(leaf) is Tensor else leaf, value)
    return copies
