"""Laying a function's temporary buffers out in one piece of scratch memory."""

import bisect

from unified.core.tensor.inputs import ALIGNMENT


def aligned(nbytes: int) -> int:
    """This size, rounded up so that what follows it is aligned."""
    return nbytes + -nbytes % ALIGNMENT


class Arena:
    """Hands out offsets, reusing those that have been given back."""

    def __init__(self) -> None:
        #: How many bytes have ever been in use at once, gaps included.
        self.size = 0
        self._gaps: list[tuple[int, int]] = []

    def take(self, nbytes: int) -> range:
        """The first place with room for this many bytes."""
        nbytes = aligned(nbytes)
        for i, (start, stop) in enumerate(self._gaps):
            if stop - start >= nbytes or stop == self.size:
                self._gaps[i : i + 1] = [(start + nbytes, stop)] if start + nbytes < stop else []
                break
        else:
            start = self.size
        self.size = max(self.size, start + nbytes)
        return range(start, start + nbytes)

    def give_back(self, place: range) -> None:
        """Free a place that `take` gave."""
        if not place:
            return
        start, stop = place.start, place.stop
        first = last = bisect.bisect(self._gaps, (start, stop))
        if last < len(self._gaps) and self._gaps[last][0] == stop:
            stop, last = self._gaps[last][1], last + 1
        if first and self._gaps[first - 1][1] == start:
            start, first = self._gaps[first - 1][0], first - 1
        self._gaps[first:last] = [(start, stop)]
