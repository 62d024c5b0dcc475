"""What each element of a computation depends on, as one directed graph.

An element is represented by a *vertex*, a number: 0 if it depends on no input, and from 1 on for
the inputs themselves. An op that moves elements moves these numbers. One that combines elements
makes a new vertex, with a link to each. Sets of inputs are formed only at the end, and only where
needed.
"""

import collections
import itertools

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike
from scipy.sparse.csgraph import breadth_first_order, connected_components

from unified.core.errors import ArgumentError
from unified.core.handles import Array
from unified.ops.sparse.pattern import Pattern

MOST_ENTRIES = 50_000_000
# A larger set is copied only for an output. A sum over a running sum would copy every one of those.
_LARGEST_COPIED = 500


def _check_count(entries: int) -> None:
    if entries > MOST_ENTRIES:
        raise ArgumentError(
            f"this derivative is not sparse: it may have over {MOST_ENTRIES:,} entries. Some value "
            "depends on many inputs through a sum, a solve or a traced index, and many others on "
            "that. Make it a variable of its own, or use un.jvp or un.hvp, which form no matrix"
        )


def _gathered(
    output: int, all_causes: list[list[int]], found: dict[int, set[int]], deferred: set[int]
) -> set[int]:
    """The inputs of a vertex, from the sets of its nearest causes that were not deferred."""
    if output not in deferred:
        return found[output]
    seen, waiting = {output}, [output]
    while waiting:
        new = {*all_causes[waiting.pop()]} - seen
        seen |= new
        waiting += new & deferred
    found[output] = set().union(*(found[x] for x in seen))
    deferred.remove(output)
    return found[output]


class Links:
    """The graph, for so many input elements."""

    def __init__(self, inputs: int) -> None:
        self.inputs, self._count = inputs, inputs + 1
        self._sources: list[Array] = []
        self._targets: list[Array] = []

    def new(self, shape: tuple[int, ...]) -> Array:
        """An array of new vertices, which have no links yet."""
        vertices = np.arange(self._count, self._count + int(np.prod(shape))).reshape(shape)
        self._count += vertices.size
        return vertices

    def link(self, vertices: ArrayLike, causes: ArrayLike) -> None:
        """Let each vertex depend on the cause with which it is broadcast."""
        vertices, causes = np.broadcast_arrays(vertices, causes)
        is_real = causes != 0
        self._sources.append(vertices[is_real])
        self._targets.append(causes[is_real])

    def union(self, one: Array, other: Array) -> Array:
        """For each pair of elements, a vertex that depends on both."""
        high, low = np.asarray(np.maximum(one, other)), np.minimum(one, other)
        differ = (low != 0) & (low != high)
        if count := int(np.count_nonzero(differ)):
            vertices = np.arange(self._count, self._count + count)
            self._count += count
            self._sources += [vertices, vertices]
            self._targets += [high[differ], low[differ]]
            high[differ] = vertices
        return high

    def merged(self, x: Array, axes: tuple[int, ...] | None = None) -> Array:
        """A vertex for all the elements along some axes, by default all. Those axes are kept."""
        is_needed = np.asarray(np.any(x, axes, keepdims=True))
        if is_needed.size == x.size:
            return x.copy()
        self.link(vertices := self.new(is_needed.shape), x)
        return np.where(is_needed, vertices, 0)

    def _components(self, outputs: Array) -> tuple[list[list[int]], Array]:
        """What the outputs need, with each cycle as one vertex, and causes first.

        Gives the causes of each of those, and which of them each of the old vertices is.
        """
        root = self.new(())
        self.link(root, outputs)
        ends = np.concatenate(self._sources), np.concatenate(self._targets)
        graph = scipy.sparse.csr_array((np.ones(len(ends[0]), bool), ends), (self._count,) * 2)
        is_needed = np.arange(self._count) <= self.inputs
        is_needed[breadth_first_order(graph, int(root), return_predecessors=False)[1:]] = True
        needed = np.flatnonzero(is_needed)
        graph = graph[needed][:, needed]
        count, labels = connected_components(graph, connection="strong")
        vertices, causes = labels[np.array(graph.nonzero())]
        # SciPy numbers the components as its search leaves them.
        assert np.all(vertices >= causes)
        between = (
            Pattern((count, count), vertices, causes).taken(vertices != causes).merging.pattern
        )
        flat, starts = between.columns.tolist(), between.row_starts.tolist()
        component = np.zeros(self._count, np.int64)
        component[needed] = labels
        return [flat[a:b] for a, b in itertools.pairwise(starts)], component

    def pattern(self, outputs: Array) -> Pattern:
        """A row for each of these vertices, with the inputs that it depends on."""
        all_causes, component = self._components(outputs)
        wanted = component[outputs].tolist()
        uses = collections.Counter(itertools.chain(wanted, *all_causes))
        found = {x: {i} for i, x in enumerate(component[1 : self.inputs + 1].tolist())}
        held, deferred = 0, set()
        for vertex, causes in enumerate(all_causes):
            union = found.setdefault(vertex, set())
            if any(
                x in deferred or (uses[x] > 1 and len(found[x]) > _LARGEST_COPIED) for x in causes
            ):
                deferred.add(vertex)
                continue
            for cause in causes:
                uses[cause] -= 1
                other = found[cause] if uses[cause] else found.pop(cause)
                held -= len(union) + (0 if uses[cause] else len(other))
                # At its last use a set is taken over, so a running sum costs only what it adds.
                if not uses[cause] and len(other) > len(union):
                    union, other = other, union
                union |= other
                held += len(union)
            found[vertex] = union
            _check_count(held)
        rows, total = [], 0
        for vertex in wanted:
            rows.append(_gathered(vertex, all_causes, found, deferred))
            _check_count(total := total + len(rows[-1]))
        counts = [*map(len, rows)]
        columns = np.fromiter(itertools.chain.from_iterable(rows), np.int64, total)
        shape = len(rows), self.inputs
        return Pattern(shape, np.repeat(np.arange(len(rows)), counts), columns).merging.pattern
