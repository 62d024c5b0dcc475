"""Tensors that stand for NumPy arrays, in places that traced code rebinds.

Only a tensor can go through a graph, so such a place is given a copy of its array. If the graph
leaves that copy in the place, Python would still have the array there, and share each write with
the array's other names and views. A copy cannot, so it warns when that comes to matter.
"""

import gc
import weakref

import numpy as np

from unified.core import tree
from unified.core.dtypes import SUPPORTED
from unified.core.handles import Array
from unified.core.tensor import Tensor
from unified.core.tensor.inputs import literal
from unified.core.warnings import SideEffectWarning, warn
from unified.core.writes import Region, WriteLog
from unified.state.places import Contents


class _CopyLog(WriteLog):
    """The writes to a copy. Its views tell this of each write, and ask it before each read."""

    __slots__ = ("_contents", "_latest", "_subject", "array", "is_watching")

    def __init__(self, copy: Tensor, array: Array, subject: str) -> None:
        super().__init__(copy._handle)
        self._subject, self.is_watching = subject, False
        #: None once the two have parted ways.
        self.array: Array | None = array
        self._contents: Contents | None = Contents(array, subject)

    @property
    def latest(self) -> int:
        if self.is_watching:
            self.check_array()
        return self._latest

    @latest.setter
    def latest(self, time: int) -> None:
        self._latest = time

    def record(self, region: Region | None) -> None:
        super().record(region)
        if self.is_watching:
            self.check_other_names()

    def check_array(self) -> None:
        """Warn if the array has been written, which the copy has missed."""
        if self._contents is not None and not self._contents.holds():
            self.array = self._contents = None
            self._warn("misses a write to the array under another name")

    def check_other_names(self) -> None:
        """After a write to the copy, warn if anything could still read the array."""
        if self._contents is None:
            return
        owner = weakref.ref(self._contents.owner)
        is_shared = self._contents.owner.base is not None
        self.array = self._contents = None
        if owner() is not None:
            gc.collect()  # A trace that was given up may be all that has it.
        if is_shared or owner() is not None:
            self._warn("takes a write that the array's other names miss")

    def _warn(self, problem: str) -> None:
        warn(
            f"{self._subject}, so the NumPy array there is carried as a copy, which {problem}. "
            "Start from a tensor, made with un.array, or from a .copy() that has no other name",
            SideEffectWarning,
        )


def copied_array(tensor: Tensor) -> Array | None:
    """The NumPy array that a tensor may be a view of in Python, if there is one."""
    view = tensor._view
    return view.log.array if view is not None and isinstance(view.log, _CopyLog) else None


def _needs_copy(leaf: object) -> bool:
    return type(leaf) is np.ndarray and leaf.dtype in SUPPORTED


class ArrayCopies:
    """The copies for one call, branch or loop, which messages call `user`."""

    def __init__(self, user: str) -> None:
        self._user = user
        #: By the id of the array, and by that of the copy.
        self._copies: dict[int, Tensor] = {}
        self._logs: dict[int, _CopyLog] = {}

    def in_place_of(self, value: tree.Tree, path: str) -> tree.Tree:
        """What the place of this path holds, with a copy for each NumPy array."""
        if type(value) is Tensor or not any(map(_needs_copy, tree.leaves(value))):
            return value

        def copy_of(leaf: tree.Tree) -> tree.Tree:
            if not _needs_copy(leaf):
                return leaf
            if id(leaf) not in self._copies:
                copy = self._copies[id(leaf)] = Tensor(literal(leaf))
                log = self._logs[id(copy)] = _CopyLog(copy, leaf, f"{self._user} rebinds {path}")
                copy._log = weakref.ref(log)
            return self._copies[id(leaf)]

        return tree.map(copy_of, value)

    def is_written(self, value: tree.Tree) -> bool:
        """Whether a value has a copy that has been written in place."""
        if not self._logs:
            return False
        logs = (self._logs.get(id(leaf)) for leaf in tree.leaves(value))
        return any(log is not None and log.latest for log in logs)

    def with_arrays(self, value: tree.Tree) -> tree.Tree:
        """A value with the array itself in place of each copy that has not been written."""

        def original(leaf: object) -> object:
            log = self._logs.get(id(leaf))
            return leaf if log is None or log.latest else log.array

        return tree.map(original, value) if self._logs else value

    def watch(self) -> None:
        """Once the places have their last values: warn of writes so far, and of those to come."""
        for log in self._logs.values():
            log.check_array()
            if log.latest:
                log.check_other_names()
            log.is_watching = True
