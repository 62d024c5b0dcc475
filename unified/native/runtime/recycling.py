"""Memory for large results. A fresh allocation would cost a page fault for every page."""

import sys

import numpy as np

from unified.core.handles import Array
from unified.core.spec import TensorSpec
from unified.core.tensor.inputs import aligned_block
from unified.native.target import tuning


def _references(place: tuple[Array, int]) -> int:
    # The block is never given a name: from Python 3.14, passing a name on may or may not count.
    return sys.getrefcount(place[0])


_UNUSED = _references((np.empty(0), 0))


class Recycler:
    """Makes the arrays for one output, over the memory of earlier ones that nobody holds."""

    def __init__(self, spec: TensorSpec) -> None:
        self._spec = spec
        self._kept: list[tuple[Array, int]] = []

    def _unused(self) -> tuple[Array, int] | None:
        for _ in range(len(self._kept)):
            try:
                place = self._kept.pop(0)  # Taken out, so that no other thread has it.
            except IndexError:
                break
            # Every view of an array refers to the block under it.
            if _references(place) == _UNUSED:
                return place
            self._kept.append(place)
        return None

    def array(self) -> Array:
        """An array with no values yet."""
        place = self._unused() or aligned_block(self._spec.size * self._spec.dtype.itemsize)
        array: Array = np.ndarray(self._spec.shape, self._spec.dtype, *place)
        self._kept.append(place)
        del self._kept[: -tuning.MOST_RECYCLED_BLOCKS]
        return array
