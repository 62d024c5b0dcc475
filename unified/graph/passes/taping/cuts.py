"""The minimum cut of a network. SciPy's takes longer to import than a loop does to compile."""

import collections
import itertools
from collections.abc import Hashable, Iterable

#: Where all flow ends.
SINK = object()


class Network:
    """Directed edges with capacities."""

    def __init__(self) -> None:
        self._room: dict[Hashable, dict[Hashable, float]] = collections.defaultdict(dict)

    def connect(self, start: Hashable, end: Hashable, capacity: float) -> None:
        """Add an edge."""
        self._room[start][end] = capacity
        self._room[end].setdefault(start, 0)

    def cut(self, sources: Iterable[Hashable]) -> set[Hashable]:
        """The nodes on the side of the sources, in the cheapest cut between them and `SINK`."""
        cut_off: set[Hashable] = set()
        for source in sources:
            while source not in cut_off:
                came_from = self._search(source, cut_off)
                if SINK in came_from:
                    self._fill_path(came_from)
                else:
                    cut_off.update(came_from)
        return cut_off

    def _search(self, source: Hashable, cut_off: set[Hashable]) -> dict[Hashable, Hashable]:
        """Breadth first, along edges that have room, until `SINK` is found."""
        came_from: dict[Hashable, Hashable] = {source: None}
        queue = [source]
        for node in queue:
            for other, room in self._room[node].items():
                if room and other not in came_from and other not in cut_off:
                    came_from[other] = node
                    queue.append(other)
            if SINK in came_from:
                break
        return came_from

    def _fill_path(self, came_from: dict[Hashable, Hashable]) -> None:
        path: list[Hashable] = [SINK]
        while (earlier := came_from[path[-1]]) is not None:
            path.append(earlier)
        edges = list(itertools.pairwise(reversed(path)))
        flow = min(self._room[start][end] for start, end in edges)
        for start, end in edges:
            self._room[start][end] -= flow
            self._room[end][start] += flow
