"""Scopes: who sees a write to a tensor that was made further out.

A box knows the scope that made it. Inside a scope, writes to outer boxes go to a log, so that
other threads never see them, and the scope's owner decides what becomes of them: a traced
function makes them outputs, and a failed call drops them.
"""

import functools
import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

from unified.core.handles import Array, Handle
from unified.core.writes import WHOLE, Change, Part, WriteLog, missed_by, now


class Box:
    """A mutable reference to a handle. This is the part of a `Tensor` that scopes work with."""

    __slots__ = ("__weakref__", "_handle", "_log", "_scope")

    _handle: Handle
    #: The scope that made it.
    _scope: "Scope"
    _log: "weakref.ref[WriteLog] | None"


def watch_writes(box: Box) -> WriteLog:
    """The log of the writes that reach a box. It is kept for as long as the caller holds it."""
    log = box._log() if box._log else None
    if log is None:
        log = WriteLog(box._handle)
        box._log = weakref.ref(log)
    return log


class Snapshot(ABC):
    """Some elements of a box as they were at one time. This is what scopes know of a view."""

    __slots__ = ("is_inherited", "log", "missed", "root", "scope", "time")

    root: Box
    #: The writes to `root` outside every scope that keeps a log of its own.
    log: WriteLog
    #: The scope that made it.
    scope: "Scope"
    time: int
    #: The writes before that time that it has not seen, if there are any.
    missed: WriteLog | None
    #: Whether it has its values from a view that was made further out, and not from its root.
    is_inherited: bool

    @abstractmethod
    def locate(self, whole: Array, index: tuple[Any, ...] = (...,)) -> Array:
        """Its elements at `index`, or more if they are not known, in an array like `root`."""


#: The `time` and `missed` of a snapshot.
Age: TypeAlias = tuple[int, WriteLog | None]


class Write(NamedTuple):
    """All that a scope did to one outer box."""

    box: Box
    handle: Handle
    change: Change


class Scope:
    """A log of the outer boxes that some code read and wrote. The outermost has no parent."""

    def __init__(self, parent: "Scope | None") -> None:
        self.parent = parent
        self._open = True
        self._forget()

    def _forget(self) -> None:
        # Boxes compare elementwise, so they are keyed by id, and held so that the id stays theirs.
        self._boxes: dict[int, Box] = {}
        self._first_reads: dict[int, Handle] = {}
        self._latest: dict[int, Handle] = {}
        self._written: dict[int, WriteLog] = {}
        #: By the id of their root: when outer views were last brought up to date.
        self._refreshed: dict[int, dict[Snapshot, Age]] = {}

    def _contains(self, home: "Scope") -> bool:
        while not home._open and home is not self and home.parent is not None:
            home = home.parent
        return home is self or self.parent is None

    def owns(self, box: Box) -> bool:
        """Whether the box was made here, or in a finished scope inside this one."""
        return self._contains(box._scope)

    def _up_to(self, home: "Scope") -> Iterator["Scope"]:
        """This scope and those around it that keep logs of what `home` made."""
        scope: Scope | None = self
        while scope is not None and not scope._contains(home):
            yield scope
            scope = scope.parent

    # Values

    def read(self, box: Box) -> Handle:
        """The box's value as seen from this scope."""
        if self._contains(box._scope):
            return box._handle
        key = id(box)
        if key not in self._latest:
            self._first_reads[key] = self._latest[key] = self.bring_in(box)
            self._boxes[key] = box
        return self._latest[key]

    def bring_in(self, box: Box) -> Handle:
        """The handle that stands here for an outer box, on its first read."""
        assert self.parent is not None
        return self.parent.read(box)

    def rename(self, box: Box, handle: Handle) -> None:
        """Give the box another handle to the same value. This does not count as a write."""
        if self.owns(box):
            box._handle = handle
        else:
            self._boxes[id(box)] = box
            self._latest[id(box)] = handle

    def write(self, box: Box, handle: Handle, change: Change = WHOLE) -> None:
        """Give the box a new value."""
        self.rename(box, handle)
        if self.owns(box):
            log = box._log() if box._log else None
        elif (log := self._written.get(id(box))) is None:
            log = self._written[id(box)] = WriteLog(handle)
        if log is not None:
            log.record(change.region)
        for view, missed in change.refreshed.items():
            assert isinstance(view, Snapshot)
            self.mark_current(view, missed)

    def note_rebinding(self, scalar: Box, handle: Handle) -> None:
        """Hear that `scalar += ...` has given this value, and left the scalar as it was."""

    # Views

    def age_of(self, view: Snapshot) -> Age:
        """When a view last agreed with its root, and but for what, as seen from this scope."""
        for scope in self._up_to(view.scope):
            if age := scope._refreshed.get(id(view.root), {}).get(view):
                return age
        return view.time, view.missed

    def mark_current(self, view: Snapshot, missed: WriteLog | None = None) -> None:
        """Note that a view has the values that its root has now, but for the writes it missed."""
        if self._contains(view.scope):
            view.time, view.missed, view.is_inherited = now(), missed, False
        else:
            self._refreshed.setdefault(id(view.root), {})[view] = now(), missed

    def _logs_of(self, view: Snapshot) -> list[WriteLog]:
        key = id(view.root)
        inner = [x._written[key] for x in self._up_to(view.root._scope) if key in x._written]
        return [*inner, view.log]

    def is_written(self, view: Snapshot) -> bool:
        """Whether any part of a view's root has been written since the two agreed."""
        time, missed = self.age_of(view)
        return missed is not None or any(log.latest > time for log in self._logs_of(view))

    def is_stale(self, view: Snapshot, index: tuple[Any, ...] = (...,)) -> bool:
        """Whether some of a view's own elements have, of those that a NumPy index picks."""
        (time, missed), locate = self.age_of(view), functools.partial(view.locate, index=index)
        if missed and missed.is_written(locate, 0):
            return True
        return any(log.is_written(locate, time) for log in self._logs_of(view))

    def sees_every_write_to(self, view: Snapshot) -> bool:
        """Whether `is_stale` holds for each time that this code runs: a trace is run again."""
        if self._contains(view.scope):
            return not view.is_inherited
        return view in self._refreshed.get(id(view.root), ())

    # What it has logged

    def reads(self) -> list[tuple[Box, Handle]]:
        """Each outer box that was read, with the handle that the first read gave."""
        return [(self._boxes[key], handle) for key, handle in self._first_reads.items()]

    def writes(self) -> list[Write]:
        """Each outer box that was written, with its last value."""

        def change(key: int, log: WriteLog) -> Change:
            refreshed: dict[Part, WriteLog | None] = {}
            for view, (time, missed) in self._refreshed.get(key, {}).items():
                regions = [missed.region()] if missed else []
                if log.latest > time:
                    regions.append(log.region(time))
                refreshed[view] = missed_by(view, regions, self._latest[key])
            return Change(log.region(), refreshed)

        logs = self._written.items()
        return [Write(self._boxes[key], self._latest[key], change(key, log)) for key, log in logs]

    def commit(self) -> None:
        """Pass the writes on to the parent scope."""
        assert self.parent is not None
        for write in self.writes():
            self.parent.write(*write)

    def close(self) -> None:
        """Forget the log, and hand the boxes made here to the parent."""
        self._open = False
        self._forget()


OUTERMOST = Scope(None)
