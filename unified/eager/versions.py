"""Large arrays that are written in place, while every handle goes on showing its own value.

A `Version` is the state of a block of memory between two writes. A write hands the memory on to the
next version, and leaves the old one the elements that it replaced. Nearly always the old version
then dies. If it is read after all, it copies the memory and puts those elements back. So handles
may be held by anything, such as a tape or another thread, and a write may fail or be cut short.

Only NumPy arrays cannot be told to look elsewhere. So handles hold none, and make one each time
they are read; and while any such array is alive, a write goes to a copy.
"""

import weakref
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from attrs import mutable

from unified.core.dtypes import DType
from unified.core.handles import Array, ArrayHandle, is_permuted
from unified.core.memory import is_memory_unshared, may_overwrite
from unified.core.opdef import Elements

#: Undoing a write takes about as long as copying this many bytes, on top of its own.
_BYTES_PER_UNDO = 1024

#: Finds some elements in an array.
Locate: TypeAlias = Callable[[Array], Elements]


def _address(array: Array) -> int:
    address: int = array.__array_interface__["data"][0]
    return address


class Layout(NamedTuple):
    """Where an array lies in a block of memory."""

    shape: tuple[int, ...]
    dtype: DType
    offset: int
    strides: tuple[int, ...]

    @classmethod
    def of(cls, array: Array, memory: Array) -> "Layout":
        """That of a view of this memory."""
        offset = 0 if array is memory else _address(array) - _address(memory)
        return cls(array.shape, array.dtype, offset, array.strides)

    def over(self, memory: Array) -> Array:
        """The array, in this memory."""
        return np.ndarray(self.shape, self.dtype, memory, self.offset, self.strides)


@mutable(eq=False)
class _Undo:
    """How to get a version back from the next one."""

    following: "Version"
    layout: Layout
    locate: Locate
    replaced: Array


class Version:
    """One state of a block of memory. It has that memory, or the way to get it back, or both.

    That holds between any two bytecodes, so there is no lock, and nothing to do after a Ctrl-C.
    """

    __slots__ = ("_debt", "_last_undo", "_memory", "_turn", "_undo")

    def __init__(self, memory: Array) -> None:
        self._memory: Array | None = memory
        self._undo: _Undo | None = None
        #: Whoever pops this may hand the memory on, so no two threads do.
        self._turn = [True]
        #: What leads here from the version before, and the cost of all that is chained to that.
        self._last_undo: weakref.ref[_Undo] | None = None
        self._debt = 0

    def _path(self) -> tuple[Array, list[_Undo]]:
        """The memory of the first version from here on that has any, and the writes up to that."""
        version, undos = self, []
        while (memory := version._memory) is None:
            if (undo := version._undo) is not None:  # Or another thread has just got it back.
                undos.append(undo)
                version = undo.following
        return memory, undos

    def memory(self) -> Array:
        """The memory with this version's values. They stay for as long as it is held."""
        if (memory := self._memory) is not None:
            return memory
        memory, undos = self._path()
        memory = memory.copy("K")
        for undo in reversed(undos):
            array, index = undo.locate(undo.layout.over(memory))
            array[index] = undo.replaced
        self._memory = memory
        self._undo = None
        return memory

    def any_memory(self) -> Array:
        """Memory of the same size, whose values may be those of a later version."""
        return self._path()[0]

    def is_followed_by(self, other: "Version") -> bool:
        """Whether one write in place has made `other` of this."""
        return (undo := self._undo) is not None and undo.following is other

    def written(
        self, layout: Layout, locate: Locate, write: Callable[[Array], object]
    ) -> "Version | None":
        """The version after `write` has changed the located elements. None if it needs a copy."""
        holder = [self.memory()]
        # An old version that stays alive keeps each later undo, until a copy ends the chain.
        debt = self._debt if self._last_undo and self._last_undo() else 0
        if debt > holder[0].nbytes or not is_memory_unshared(holder, 0, others=1):
            return None
        try:
            self._turn.pop()
        except IndexError:
            return None
        undo = _Undo(Version(holder[0]), layout, locate, _copy_of(*locate(layout.over(holder[0]))))
        following = undo.following
        following._last_undo = weakref.ref(undo)
        following._debt = debt + undo.replaced.nbytes + _BYTES_PER_UNDO
        self._undo = undo
        self._memory = None
        if not is_memory_unshared(holder, 0, others=1):
            return None  # Another thread has read it in the meantime.
        write(layout.over(holder[0]))
        return following


def _copy_of(array: Array, index: tuple[object, ...]) -> Array:
    part = np.asarray(array[index])  # type: ignore[index]
    return part if part.base is None else part.copy()


@mutable(eq=False)
class Place:
    """What a handle holds in the place of an array."""

    version: Version
    layout: Layout
    #: Whether it has every element of the write that made its version.
    has_last_write: bool = False
    #: The array that was last made of it. Graphs know a constant again by its identity.
    last_array: "weakref.ref[Array] | None" = None

    @classmethod
    def of_copy(cls, array: Array) -> "Place":
        """A copy in memory of its own, with the order of the axes kept."""
        axes = [*range(array.ndim)]
        if is_permuted(array):
            axes.sort(key=lambda axis: -abs(array.strides[axis]))
        memory = array.transpose(axes).copy()
        strides = tuple([memory.strides[axes.index(axis)] for axis in range(array.ndim)])
        return cls(Version(memory), Layout(array.shape, array.dtype, 0, strides), True)

    def array(self) -> Array:
        """The values."""
        array = self.last_array() if self.last_array else None
        if array is None:
            array = self.layout.over(self.version.memory())
            self.last_array = weakref.ref(array)
        return array


class VersionHandle(ArrayHandle):
    """All or part of a version. It is like any other `ArrayHandle`, but holds no array."""

    __slots__ = ()

    _place: Place

    def __init__(self, place: Place) -> None:
        self._place, self.shape, self.dtype = place, place.layout.shape, place.layout.dtype
        self.weak, self.token = False, None

    @property
    def value(self) -> Array:
        """What kernels read."""
        return self._place.array()

    @property
    def _is_permuted(self) -> bool:
        if hasattr(self, "_was_permuted"):
            return True
        return is_permuted(self._place.layout.over(self._place.version.any_memory()))

    def __reduce__(self) -> tuple[type[ArrayHandle], tuple[Array]]:
        return ArrayHandle, (self.value,)


def take_over(handle: ArrayHandle) -> bool:
    """Turn a plain handle into a `VersionHandle`, if nothing else holds its array."""
    holder = [handle.value]
    if not may_overwrite(holder, 0, others=1):
        return False
    array = holder[0]
    memory = array if array.base is None else array.base
    if not memory.flags.forc or memory.nbytes > 2 * array.nbytes:
        return False
    handle._place = Place(Version(memory), Layout.of(array, memory))
    handle.__class__ = VersionHandle
    vars(ArrayHandle)["value"].__set__(handle, None)  # The property now hides this slot.
    return True
