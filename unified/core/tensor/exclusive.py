"""Taking an array from its handle for a moment, to overwrite all of it."""

import threading
from collections.abc import Sequence

from unified.core.handles import Array, ArrayHandle, Handle
from unified.core.memory import is_only_reference, may_overwrite

_SLOT = vars(ArrayHandle)["value"]


class _BusyHandle(ArrayHandle):
    """A handle whose array is being overwritten. A thread that comes by it waits for the result."""

    __slots__ = ()

    @property
    def value(self) -> Array:
        with self._place:
            array: Array = _SLOT.__get__(self)
            return array


def seize(handles: Sequence[Handle], position: int, lock: threading.RLock) -> Array | None:
    """A handle's array, if only this list and one tensor can reach it, and it is contiguous.

    The caller holds the lock, and has to `release` the handle in either case.
    """
    if type(handles[position]) is not ArrayHandle:
        return None
    _close(handles[position], lock)
    # The references are counted only now, so that no thread can come in between.
    holder = [_SLOT.__get__(handles[position])]
    is_alone = is_only_reference(handles, position, others=1) and may_overwrite(holder, 0, others=1)
    array: Array = holder[0]
    return array if is_alone and array.flags.carray else None


def _close(handle: Handle, lock: threading.RLock) -> None:
    assert isinstance(handle, ArrayHandle)
    handle._place = lock
    handle.__class__ = _BusyHandle


def release(handle: Handle, lock: threading.RLock) -> None:
    """Make it a plain handle again, if it was seized under this lock."""
    if type(handle) is _BusyHandle and handle._place is lock:
        handle.__class__ = ArrayHandle  # type: ignore[assignment]
