"""Python's state as the checker found it, so that each evaluation can start from there."""

import random
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from unified.core import tree
from unified.core.handles import Array
from unified.core.interrupts import Block, afterwards
from unified.state.changes import Watch, restore
from unified.state.places import MOST_BYTES_COMPARED, Contents, Place, Table, all_hold
from unified.state.survey import classes_in

# With more places than this, only those that are known to change are looked at for each evaluation.
_MOST_PLACES_POLLED = 1000
# Of a captured array. One that is passed is copied whatever its size.
_MOST_BYTES_COPIED = 1 << 28


def _shared_generators() -> list[object]:
    """Any library may draw from these. NumPy's keeps a spare normal beside its bit generator."""
    pythons: Any = random
    numpys: Any = np.random
    return [pythons.random.__self__, numpys.normal.__self__, numpys.get_bit_generator()]


def _is_large(value: object) -> bool:
    return (
        isinstance(value, np.ndarray)
        and value.nbytes > MOST_BYTES_COMPARED
        and value.flags.writeable
        and not value.dtype.hasobject
    )


def _differ(array: Array, copy: Array) -> bool:
    if array.shape != copy.shape or array.dtype != copy.dtype:
        return False  # It has been made into another array, which the copy does not fit.
    bits = np.dtype(f"{'u' if array.itemsize in (1, 2, 4, 8) else 'V'}{array.itemsize}")
    return not np.array_equal(array.view(bits), copy.view(bits))


class SavedState:
    """What a function can reach in Python, from itself and its arguments, as it is now."""

    def __init__(self, function: Callable[..., object], args: Sequence[object] = ()) -> None:
        shared = _shared_generators()
        roots = [*args, *classes_in(args), *shared]
        self._watch = Watch(function, [("an argument", value) for value in roots])
        found = self._watch.before
        # A survey keeps only a sample of these.
        large = {
            id(x): x
            for x in found.reached.values()
            if isinstance(x, np.ndarray) and x.nbytes <= _MOST_BYTES_COPIED
        } | {id(x): x for x in tree.leaves(args)}
        self._copies = [(np.asarray(x), np.array(x)) for x in large.values() if _is_large(x)]
        self._written: list[tuple[Array, Array]] = []
        self._changed: dict[Hashable, Place] = {}
        self._others = list(found.places.values())
        slow = set(map(id, shared))
        cheap = [x for x in self._others if not isinstance(x, Contents | Table)]
        cheap = [x for x in cheap if x.key[0] not in slow]
        self._polled = cheap if len(cheap) <= _MOST_PLACES_POLLED else []
        self._starts = 0

    def start_evaluation(self) -> None:
        """Undo what the last evaluation did. The first shows where the others will write."""
        self._starts += 1
        if self._starts > 1:
            self.reset(everywhere=self._starts == 2)

    def reset(self, *, everywhere: bool = True) -> None:
        """Undo the changes. Unless `everywhere`, data that has never changed is not compared."""
        if everywhere:
            self._written = [pair for pair in self._copies if _differ(*pair)]
        for array, copy in self._written:
            array[...] = copy
        restore([place for place in self._changed.values() if not place.holds()])
        if not all_hold(self._others if everywhere else self._polled):
            self._find_changes()

    def _find_changes(self) -> None:
        changed = self._watch.changes()
        restore(changed)
        self._changed.update((place.key, place) for place in changed)
        # What cannot be put back must not set off a survey each time.
        self._others = [x for x in self._others if x.key not in self._changed and x.holds()]
        keys = {x.key for x in self._others}
        self._polled = [x for x in self._polled if x.key in keys]

    def kept(self) -> Block:
        """Undo all that the block changes, also if it raises."""

        def undo() -> None:
            self.reset()
            self._find_changes()  # Only a survey finds an attribute that is set and never read.

        return afterwards(undo)
