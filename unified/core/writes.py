"""When each element of a tensor was last written, which tells whether a view of it is stale.

Time is a count. The log of a tensor lives only as long as something, such as a view, holds it.
"""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Protocol, TypeAlias

import numpy as np
from attrs import frozen

from unified.core.dims import is_unknown
from unified.core.handles import Array
from unified.core.spec import HasSpec

#: The next moment.
now: Callable[[], int] = itertools.count(1).__next__

#: `mark(times, time)` sets the written elements in an array of the tensor's shape.
Region: TypeAlias = Callable[[Array, int], None]
#: How NumPy would take a view of an array, step by step.
Cuts: TypeAlias = Sequence[Callable[[Array], Array]]

# Regions wait until they are asked about. Beyond this many, an array takes less memory.
_MOST_WAITING = 64


def stamp(times: Array, time: int) -> complex:
    """What marks an element of `times`. A complex one has a time for each of its parts."""
    return complex(time, time) if times.dtype.kind == "c" else time


def _parts(times: Array) -> Sequence[Array]:
    return (times.real, times.imag) if times.dtype.kind == "c" else (times,)


class WriteLog:
    """The writes to one tensor."""

    __slots__ = (
        "__weakref__",
        "_dtype",
        "_shape",
        "_times",
        "_waiting",
        "_whole",
        "latest",
        "reshapes",
    )

    def __init__(self, like: HasSpec) -> None:
        self._shape, self._dtype = like.shape, like.dtype
        #: The time of the last write, and of the last one to every element.
        self.latest = self._whole = 0
        self._waiting: list[tuple[Region, int]] = []
        self._times: Array | None = None
        #: Only for the argument of a trace: the reshaped views of it that have been written to.
        self.reshapes: list[Cuts] | None = None

    def record(self, region: Region | None) -> None:
        """Note a write. None is every element."""
        self.latest = now()
        if region is None or is_unknown(*self._shape):
            self._whole, self._waiting, self._times = self.latest, [], None
            return
        self._waiting.append((region, self.latest))
        if len(self._waiting) > _MOST_WAITING:
            self._all_times()

    def _all_times(self) -> Array:
        if self._times is None:
            self._times = np.zeros(self._shape, complex if self._dtype.kind == "c" else np.int64)
        waiting, self._waiting = self._waiting, []
        for region, time in waiting:
            region(self._times, time)
        return self._times

    def is_written(self, locate: Callable[[Array], Array], since: int) -> bool:
        """Whether some element that `locate` picks has been written after this time."""
        if self.latest <= since or self._whole > since:
            return self.latest > since
        return any(part.max(initial=0) > since for part in _parts(locate(self._all_times())))

    def region(self, since: int = 0) -> Region | None:
        """All that has been written after this time."""
        if self._whole > since:
            return None
        waiting, earlier = [x for x, time in self._waiting if time > since], self._times

        def mark(times: Array, time: int) -> None:
            if earlier is not None:
                for part, written in zip(_parts(times), _parts(earlier), strict=False):
                    part[written > since] = time
            for region in waiting:
                region(times, time)

        return mark


class Part(Protocol):
    """Some elements of a tensor, such as those of a view."""

    def locate(self, whole: Array) -> Array:
        """Those elements, in an array like the tensor."""


def missed_by(view: Part, regions: Iterable[Region | None], like: HasSpec) -> WriteLog | None:
    """A log of writes to these regions of a tensor, or None if they leave the view alone."""
    log = WriteLog(like)
    for region in regions:
        log.record(region)
    return log if log.is_written(view.locate, 0) else None


@frozen(eq=False)
class Change:
    """What one write does to a tensor that owns its value, beyond giving it a new one."""

    #: The elements that it reaches. None is all.
    region: Region | None = None
    #: The views that have new values too, each with the part of the write that it has missed.
    refreshed: Mapping[Part, WriteLog | None] = MappingProxyType({})

    def unseen_by(self, view: Part) -> list[Region | None]:
        """The regions in which it leaves a view stale."""
        if view not in self.refreshed:
            return [self.region]
        return [missed.region()] if (missed := self.refreshed[view]) else []


WHOLE = Change()


def one_of(changes: Sequence[Change], like: HasSpec) -> Change:
    """One of these changes to a tensor, it is not known which.

    A view that any of them refreshes has to be current beforehand. So it is stale afterwards only
    where one of them leaves it so.
    """
    either = WriteLog(like)
    for change in changes:
        either.record(change.region)
    refreshed = {
        view: missed_by(view, (x for change in changes for x in change.unseen_by(view)), like)
        for view in {view for change in changes for view in change.refreshed}
    }
    return Change(either.region(), refreshed)
