"""What NumPy would make a view: a root tensor, and the steps that cut the view from it.

The root owns the value. A write through a view goes to the root, and so cannot undo another. The
view itself keeps what it held when it was taken, and reading it warns once that is out of date.
"""

import functools
import itertools
import weakref
from collections.abc import Callable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from attrs import field, mutable

from unified.core.dims import is_unknown
from unified.core.errors import ArgumentError, TracingError
from unified.core.handles import Array
from unified.core.scope import Box, Scope, Snapshot, watch_writes
from unified.core.warnings import MemoryOrderWarning, warn
from unified.core.writes import Cuts, Region, now, stamp

T = TypeVar("T", bound=Box)


class NotSharedError(Exception):
    """NumPy would copy in this step."""


@mutable(eq=False)  # Every slice makes one, and a frozen record is slower to make.
class Step(Generic[T]):
    """How a view is cut from what it was taken of."""

    take: Callable[[T], T]
    #: From that and the view's new value, the new value of that. None if the view is read-only.
    put: Callable[[T, T], T] | None
    #: The same view of a NumPy array. It may raise `NotSharedError`.
    locate: Callable[[Array], Array]
    #: Whether it is a reshape, the only view that NumPy may have to copy.
    reshapes: bool = False
    #: If a traced index leaves its elements unknown, so that `locate` tells only their layout:
    #: all those that it may pick.
    cover: Callable[[Array], Array] | None = None
    #: Whether it is a reshape that NumPy copies or not, depending on a traced flag.
    may_copy: bool = False


@mutable(eq=False)
class SameIf(Step[T]):
    """The whole of what it was taken of if a traced flag is set, and otherwise none of it."""

    flag: T = field(kw_only=True)
    #: What it is if the flag is clear.
    own: T = field(kw_only=True)
    #: If that may be a scalar, which `+=` leaves as it is: makes the tensor that `+=` writes to.
    twin: Callable[[], T] | None = field(kw_only=True)


class PartMasks(NamedTuple):
    """In place of an index into complex elements: which of their parts it picks."""

    real: Array
    imag: Array


def blank_like(box: Box) -> Array:
    """Memory that is never touched, on which NumPy can show what it would share."""
    handle = box._handle
    return np.empty(handle.shape, np.complex64 if handle.dtype.kind == "c" else np.bool_)


class View(Snapshot, Generic[T]):
    """The part of a tensor that says what it is a view of."""

    __slots__ = ("is_settled", "parents", "steps")

    root: T

    def __init__(self, root: T, steps: Sequence[Step[T]], scope: Scope) -> None:
        self.root, self.steps, self.scope = root, steps, scope
        self.log, self.time = watch_writes(root), now()
        self.missed, self.is_inherited = None, False
        #: The views that it was taken of, which see its writes if they are still in use.
        self.parents: Sequence[weakref.ref[T]] = ()
        #: Whether it is known to be a view. A reshape of one is asked only when that matters.
        self.is_settled = True

    @property
    def is_alias(self) -> bool:
        """Whether in Python it is no new view but, if anything, its parent. It sees every write."""
        return type(self.steps[-1]) is SameIf

    @property
    def twin(self) -> Callable[[], T] | None:
        """See `SameIf.twin`."""
        return last.twin if isinstance(last := self.steps[-1], SameIf) else None

    def locate(self, whole: Array, index: tuple[Any, ...] = (...,)) -> Array:
        """Its elements at `index`, or more if they are not known, in an array like `root`."""
        for step in self.steps:
            if step.cover is not None:
                return step.cover(whole)
            whole = step.locate(whole)
        if isinstance(index, PartMasks):
            return np.concatenate([whole.real[index.real], whole.imag[index.imag]])
        try:
            return np.asarray(whole[index])
        except (IndexError, TracingError):  # The call will raise, or a bound is an unknown size.
            return whole

    def layout(self, rebound_at: Step[T] | None = None) -> Array | None:
        """An array with its shape and strides, or None if NumPy would have made a copy.

        That is if the step `rebound_at` gives a new array, and every other `SameIf` the old one.
        """
        cuts = [np.ndarray.copy if step is rebound_at else step.locate for step in self.steps]
        return _view_of(blank_like(self.root), cuts)

    def is_copy(self) -> bool:
        """Whether NumPy would have made a copy, and no view."""
        if not self.is_settled:
            try:
                if self.layout() is None:
                    return True
            except TracingError:
                return False  # Some size is unknown, so `check_writable` will refuse.
            self.is_settled = True
        return False

    def allow_for_either_layout(self) -> None:
        """Keep a reshape a view if whether NumPy would copy depends on a traced flag."""
        choices = [step for step in self.steps if type(step) is SameIf]
        if not choices or is_unknown(*self.root._handle.shape):
            return
        if len({self.layout(choice) is None for choice in (None, *choices)}) > 1:
            step, locate = self.steps[-1], self.steps[-1].locate
            step.locate, step.cover = lambda x: locate(x.copy()), lambda x: x
            step.may_copy = self.is_settled = True

    def take(self) -> T:
        """Its value, as the root has it now."""
        value = self.root
        for step in self.steps:
            value = step.take(value)
        return value

    def put(self, value: T) -> T:
        """The root's value, if the view had this one."""
        outer = [*itertools.accumulate(self.steps[:-1], lambda x, s: s.take(x), initial=self.root)]
        for step, parent in zip(reversed(self.steps), reversed(outer), strict=True):
            assert step.put is not None
            value = step.put(parent, value)
        return value

    def region_in_root(self, region: Region | None) -> Region:
        """The elements of the root that a write to these elements of the view may reach."""
        steps = self.steps  # Not the view itself, which would keep its root alive in a log.

        def mark(times: Array, time: int) -> None:
            for step in steps:
                if step.cover is not None:
                    step.cover(times)[...] = stamp(times, time)
                    return
                times = step.locate(times)
            if region is None:
                times[...] = stamp(times, time)
            else:
                region(times, time)

        return mark

    def check_memory_order(self) -> None:
        """Before a write, warn if it rests on the root's being in C order, and it may not be.

        If the root is the argument of a trace, that is noted for each call to check.
        """
        if self.log.reshapes is not None and any(step.reshapes for step in self.steps):
            self.log.reshapes.append([step.locate for step in self.steps])
        if any(step.may_copy for step in self.steps):
            warn(
                "this writes through a reshape of a name that a traced branch or loop may have "
                "rebound. NumPy would copy in just one of the two cases, so that the write would "
                "not reach it. Reshape a .copy() of it, or write to it directly",
                MemoryOrderWarning,
            )
        elif any(step.reshapes for step in self.steps) and self.root._handle._is_permuted:
            warn(
                "this writes through a reshape of a tensor that was computed from a transpose. "
                "NumPy may keep that in another order, and so differ on whether the write reaches "
                "it. Reshape a .copy() of it, or write to it directly",
                MemoryOrderWarning,
            )

    def check_writable(self) -> None:
        """Raise unless a write can be passed on to the root."""
        pairs = itertools.pairwise(self.steps)
        if not self.is_settled and any(b.reshapes and not a.reshapes for a, b in pairs):
            raise TracingError(
                "whether a write to this reshaped view reaches its parent depends on an unknown "
                "size; write to a .copy() of it, or write x = x + y in place of x += y"
            )
        if any(step.put is None for step in self.steps):
            raise ArgumentError(
                "a broadcast, a diagonal or the imaginary part of a real tensor is read-only, as "
                "in NumPy. Write to the original, as in x[i, j] = v, or to a copy made with .copy()"
            )


def _view_of(array: Array, cuts: Cuts) -> Array | None:
    """None if NumPy would copy."""
    try:
        return functools.reduce(lambda x, cut: cut(x), cuts, array)
    except NotSharedError:
        return None


def warn_of_layout(name: str, reshapes: Sequence[Cuts], argument: Array) -> None:
    """Warn if a function, which took this for an array in C order, passes on other writes."""
    if not argument.flags.c_contiguous:
        layouts = argument, np.empty(argument.shape, argument.dtype)
        if any(len({_view_of(x, cuts) is None for x in layouts}) > 1 for cuts in reshapes):
            warn(
                f"{name} writes through a reshape of an argument that has gaps or is transposed. "
                "NumPy would differ on whether the write reaches that. Reshape a .copy() of it, "
                "or write to it directly",
                MemoryOrderWarning,
            )


def check_layout(name: str, reshapes: Sequence[Cuts], box: Box, view: View[Any] | None) -> None:
    """The same for a tensor. If its root is the argument of an outer trace, that learns of it."""
    root, steps = (view.root, view.steps) if view else (box, ())
    if (outer := watch_writes(root).reshapes) is not None:
        outer += ([*(step.locate for step in steps), *cuts] for cuts in reshapes)
    if (steps or root._handle._is_permuted) and not is_unknown(*root._handle.shape):
        whole = blank_like(root)
        whole = np.empty_like(whole, order="F") if root._handle._is_permuted else whole
        if (argument := _view_of(whole, [step.locate for step in steps])) is not None:
            warn_of_layout(name, reshapes, argument)


def overlap(one: Box, its_view: View[Any] | None, other: Box, other_view: View[Any] | None) -> bool:
    """Whether NumPy may keep some element of two tensors in the same memory."""
    root = its_view.root if its_view else one
    if root is not (other_view.root if other_view else other):
        return False
    if is_unknown(*root._handle.shape):
        return True
    blank = blank_like(root)
    mine, theirs = (view.locate(blank) if view else blank for view in (its_view, other_view))
    return bool(np.shares_memory(mine, theirs))
