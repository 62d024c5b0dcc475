"""Who holds an array's memory. Values are immutable, but memory that nobody can see is free."""

import math
import sys
from collections.abc import Sequence

from numpy import ndarray

from unified.core.handles import Array
from unified.core.spec import HasSpec

#: A part is small if the whole is at least this many times as large.
SMALL_PART_RATIO = 4
#: A smaller array is copied sooner than it is changed in place, and matters little if it is kept.
LEAST_REUSED_BYTES = 4096
# Keeping the old value of a smaller array takes longer than copying it.
_LEAST_TABLE_BYTES = 1 << 17
# Copying this much takes a fraction of the time that an op does anyway.
_MOST_DETACHED_BYTES = 16384


def is_large(x: HasSpec) -> bool:
    """Whether a value of fixed sizes is large enough to be written in place behind its handle."""
    return math.prod(x.shape) * x.dtype.itemsize >= _LEAST_TABLE_BYTES


def is_small_part(part: HasSpec | Array, whole: HasSpec | Array) -> bool:
    """Whether one value of fixed sizes has far fewer elements than another."""
    return SMALL_PART_RATIO * math.prod(part.shape) <= math.prod(whole.shape)


def _references(holder: Sequence[object], position: int) -> int:
    # The item is never given a name: from Python 3.14, passing a name on may or may not count.
    return sys.getrefcount(holder[position])


_ALONE = _references([object()], 0)


def is_only_reference(holder: Sequence[object], position: int, others: int = 0) -> bool:
    """Whether nothing refers to an object but this item of a list, and so many `others`."""
    return _references(holder, position) == _ALONE + others


def is_memory_unshared(holder: Sequence[Array], position: int, others: int = 0) -> bool:
    """Whether nothing can reach an array's memory but this item of a list, and so many `others`."""
    if type(holder[position]) is not ndarray or _references(holder, position) != _ALONE + others:
        return False
    if holder[position].flags.owndata:
        return True
    # Every view refers to the array that owns the memory. So does the list that is made here.
    owner: list[Array] = [holder[position].base]  # type: ignore[list-item]
    is_plain = type(owner[0]) is ndarray and owner[0].flags.owndata
    return is_plain and _references(owner, 0) == _ALONE + 1


def may_overwrite(holder: Sequence[Array], position: int, others: int = 0) -> bool:
    """Whether this item of a list can be changed in place without anyone's seeing that."""
    # A broadcast, whose elements share their memory, is read-only.
    return is_memory_unshared(holder, position, others) and holder[position].flags.writeable


def detached(part: Array, most_bytes: int = _MOST_DETACHED_BYTES) -> Array:
    """A view, or a copy if it is a small part of an array, which it would keep alive and shared."""
    owner = part.base
    if (
        type(owner) is ndarray
        and owner.nbytes >= LEAST_REUSED_BYTES
        and part.nbytes <= min(most_bytes, owner.nbytes // SMALL_PART_RATIO)
        and owner.base is None
        and part.flags.writeable
    ):
        return part.copy("K")
    return part
