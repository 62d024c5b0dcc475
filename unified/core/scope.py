"""Scopes: who sees a write to a tensor that was made further out.

A box knows the scope that made it. Inside a scope, writes to outer boxes go to a log, so that
other threads never see them, and the scope's owner decides what becomes of them: a traced
function makes them outputs, and a failed call drops them.
"""

from unified.core.handles import Handle


class Box:
    """A mutable reference to a handle. This is the part of a `Tensor` that scopes work with."""

    __slots__ = ("__weakref__", "_handle", "_scope", "_version")

    _handle: Handle
    #: The scope that made it.
    _scope: "Scope"
    #: Counts writes, so that views can tell when they are out of date.
    _version: int


class Scope:
    """A log of the outer boxes that some code read and wrote. The outermost has no parent."""

    def __init__(self, parent: "Scope | None") -> None:
        self.parent = parent
        self._open = True
        # Boxes compare elementwise, so they are keyed by id, and held so that the id stays theirs.
        self._boxes: dict[int, Box] = {}
        self._first_reads: dict[int, Handle] = {}
        self._latest: dict[int, Handle] = {}
        self._written: dict[int, None] = {}

    def owns(self, box: Box) -> bool:
        """Whether the box was made here, or in a finished scope inside this one."""
        home = box._scope
        while not home._open and home is not self and home.parent is not None:
            home = home.parent
        return home is self or self.parent is None

    def read(self, box: Box) -> Handle:
        """The box's value as seen from this scope."""
        if self.owns(box):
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

    def write(self, box: Box, handle: Handle) -> None:
        """Give the box a new value."""
        self.rename(box, handle)
        box._version += 1
        if not self.owns(box):
            self._written[id(box)] = None

    def reads(self) -> list[tuple[Box, Handle]]:
        """Each outer box that was read, with the handle that the first read gave."""
        return [(self._boxes[key], handle) for key, handle in self._first_reads.items()]

    def writes(self) -> list[tuple[Box, Handle]]:
        """Each outer box that was written, with its last value."""
        return [(self._boxes[key], self._latest[key]) for key in self._written]

    def commit(self) -> None:
        """Pass the writes on to the parent scope."""
        assert self.parent is not None
        for box, handle in self.writes():
            self.parent.write(box, handle)

    def close(self) -> None:
        """Forget the log, and hand the boxes made here to the parent."""
        self._open = False
        self._boxes, self._first_reads, self._latest, self._written = {}, {}, {}, {}


OUTERMOST = Scope(None)
