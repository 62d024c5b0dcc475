"""Writes through what NumPy would make a view.

Tensors are values, so a slice shares nothing with its parent. It does remember the parent,
though, and a write to the slice is applied to the parent too, as in NumPy.
"""

import itertools
from collections.abc import Callable
from typing import Any, Generic, Protocol, Self, TypeVar

import numpy as np
from attrs import mutable

from unified.core.errors import ArgumentError, TracingError
from unified.core.spec import Shape


class _Viewable(Protocol):
    """What this module needs of a tensor."""

    @property
    def shape(self) -> Shape: ...

    @property
    def _view(self) -> "View[Self] | None": ...


T = TypeVar("T", bound=_Viewable)


@mutable(eq=False)
class View(Generic[T]):
    """How a tensor was cut from its parent."""

    parent: T
    #: Takes the view from the parent: works on tensors and on NumPy arrays.
    take: Callable[[Any], Any]
    #: From the parent and the view's new value, the parent's new value. None if read-only.
    put: Callable[[T, T], T] | None
    #: The parent's count of writes when the view last agreed with it.
    version: int
    #: Whether it is a reshape, the only view that NumPy may have to copy.
    reshapes: bool = False


def overlap(one: T, other: T) -> bool:
    """Whether NumPy would keep some element of two tensors in the same memory."""
    probes: dict[int, Any] = {}

    def probe(box: T) -> Any:
        if id(box) not in probes:
            view = box._view
            probes[id(box)] = (
                view.take(probe(view.parent)) if view else np.empty(box.shape, np.bool_)
            )
        return probes[id(box)]

    return bool(np.shares_memory(probe(one), probe(other)))


def _shared_in_numpy(chain: list[tuple[T, View[T]]], root: T) -> list[tuple[T, View[T]]]:
    # Whether a reshape copies depends on strides, so ask NumPy, on memory that is never touched.
    probe = np.empty(root.shape, np.bool_)
    shared: list[tuple[T, View[T]]] = []
    for child, view in reversed(chain):
        taken = view.take(probe)
        shared = [(child, view), *shared] if np.may_share_memory(taken, probe) else []
        probe = taken
    return shared


def shared_chain(box: T) -> list[tuple[T, View[T]]]:
    """`box` and each ancestor with its view, as far up as NumPy would share their memory."""
    chain = []
    while box._view is not None:
        chain.append((box, box._view))
        box = box._view.parent
    try:
        shared = _shared_in_numpy(chain, box)
    except TracingError:  # Some size is unknown.
        if any(b.reshapes and not a.reshapes for (_, b), (_, a) in itertools.pairwise(chain)):
            raise TracingError(
                "whether a write to this reshaped view reaches its parent depends on an unknown "
                "size; write to a .copy() of it, or write x = x + y in place of x += y"
            ) from None
        shared = chain
    if any(view.put is None for _, view in shared):
        raise ArgumentError(
            "a broadcast, a diagonal or the imaginary part of a real tensor is read-only, as in "
            "NumPy. Write to the original, as in x[i, j] = v, or to a copy made with .copy()"
        )
    return shared
