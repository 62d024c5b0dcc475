"""What every transform does with the user's function and the arguments that it passes on."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from unified.core import tree
from unified.core.errors import check_callable
from unified.core.tensor.tensor import Tensor
from unified.core.wrapping import note_results

P = ParamSpec("P")
R = TypeVar("R")


def name_of(function: Callable[..., object]) -> str:
    """What to call a function in messages."""
    return str(getattr(function, "__name__", type(function).__name__))


def transformed(
    function: Callable[P, object], transform: str
) -> Callable[[Callable[..., R]], Callable[P, R]]:
    """A decorator for what a transform makes of `function`: it keeps the name and signature."""
    check_callable(transform, f=function)

    def decorate(inner: Callable[..., R]) -> Callable[P, R]:
        @functools.wraps(function, updated=())
        def outer(*args: P.args, **kwargs: P.kwargs) -> R:
            return note_results(inner(*args, **kwargs))

        return outer

    return decorate


def reboxed(value: R) -> R:
    """`value` with a new box for each plain tensor in it. A variable stays itself."""
    if not any(type(leaf) is Tensor for leaf in tree.leaves(value)):
        return value
    copies: R = tree.map(lambda leaf: Tensor(leaf.handle) if type(leaf) is Tensor else leaf, value)
    return copies
