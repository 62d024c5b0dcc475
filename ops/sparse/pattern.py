"""Where the entries of a sparse matrix lie."""

import hashlib
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from unified.core.handles import Array
from unified.core.process.caches import cached_property

MatrixShape: TypeAlias = tuple[int, int]


def _frozen(positions: ArrayLike) -> Array:
    array = np.ascontiguousarray(positions, np.int64)
    array.flags.writeable = False
    return array


def runs(starts: Array, lengths: Array) -> tuple[Array, Array]:
    """For ranges with these starts and lengths, end to end: which range, and which number."""
    which = np.repeat(np.arange(len(lengths)), lengths)
    return which, np.arange(len(which)) + (starts + lengths - np.cumsum(lengths))[which]


class Pattern:
    """The row and the column of each entry. They may come in any order, and places may repeat.

    It keeps the arrays that it is given, and never changes.
    """

    def __init__(self, shape: MatrixShape, rows: ArrayLike, columns: ArrayLike) -> None:
        self.shape, self.rows, self.columns = shape, _frozen(rows), _frozen(columns)

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def _digest(self) -> bytes:
        digest = hashlib.sha256(repr(self.shape).encode())
        digest.update(self.rows.data)
        digest.update(self.columns.data)
        return digest.digest()

    def __hash__(self) -> int:
        return hash(self._digest)

    def __eq__(self, other: object) -> bool:
        return other is self or (isinstance(other, Pattern) and other._digest == self._digest)

    def __repr__(self) -> str:
        return f"<pattern {self._digest.hex()[:6]} of {len(self)} entries in {self.shape}>"

    @cached_property
    def transposed(self) -> "Pattern":
        """The same entries, in the same order, in the transposed matrix."""
        return Pattern(self.shape[::-1], self.columns, self.rows)

    @cached_property
    def places(self) -> Array:
        """The position of each entry in the flattened matrix."""
        return _frozen(self.rows * self.shape[1] + self.columns)

    @cached_property
    def is_canonical(self) -> bool:
        """Whether the entries go row by row and from left to right, with no place twice."""
        return bool(np.all(self.places[1:] > self.places[:-1]))

    @cached_property
    def merging(self) -> "Merging":
        """How to make it canonical."""
        _, first, targets = np.unique(self.places, return_index=True, return_inverse=True)
        return Merging(self.taken(first), _frozen(first), _frozen(targets))

    @cached_property
    def row_starts(self) -> Array:
        """Of a pattern that goes row by row: where each row begins, and where the last one ends."""
        return _frozen(np.searchsorted(self.rows, np.arange(self.shape[0] + 1)))

    def taken(self, entries: Array) -> "Pattern":
        """The pattern of some of the entries."""
        return Pattern(self.shape, self.rows[entries], self.columns[entries])

    def entries_in_rows(self, rows: Array) -> tuple[Array, Array]:
        """Of a canonical pattern, for each entry of these rows: which of them, and which entry."""
        starts = self.row_starts[rows]
        return runs(starts, self.row_starts[rows + 1] - starts)

    def find(self, places: Array) -> Array:
        """Of a canonical pattern: the entry at each place. With none, the number of entries."""
        found = np.searchsorted(self.places, places)
        return np.where(np.append(self.places, -1)[found] == places, found, len(self))


class Merging(NamedTuple):
    """The canonical form of a pattern."""

    pattern: Pattern
    #: For each of its entries, the first of the old ones at that place.
    sources: Array
    #: For each of the old entries, its new position.
    targets: Array
