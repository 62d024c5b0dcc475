"""Running a padded graph on arrays of the true sizes, and judging whether that pays."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from unified.core import dims
from unified.core.errors import ShapeError
from unified.core.handles import Array
from unified.graph.executable import Executable
from unified.graph.ir import Graph
from unified.graph.padding.extents import LEAST_PADDED_SIZE, Extents
from unified.graph.padding.padder import pad
from unified.graph.passes.specialise import specialise
from unified.graph.sized import Run, SharedProgram

#: No axis gets less room, as so few elements take no time.
LEAST_ROOM = 32
# Room is a power of two, and at least this many times the size that asked for it.
_HEADROOM = 1.125
# A program serves sizes down to this part of its room.
_LEAST_FILLED = 1 / 4
# In the time that it takes to compute one element of a value: compiling a node, and padding a call.
_COST_OF_COMPILING = 2_000_000
_COST_OF_PADDING = 20_000
# If fewer calls cost as much as compiling, padding is not worth its memory.
_FEWEST_PADDED_CALLS = 8
# Too high a guess costs one compilation, and too low a one many slow calls.
_STEPS_OF_A_WHILE = 1000


def _room_for(size: int) -> int:
    return max(LEAST_ROOM, 1 << (math.ceil(size * _HEADROOM) - 1).bit_length())


def _nodes_and_elements(graph: Graph) -> tuple[int, int]:
    """How many nodes a graph has at any depth, and roughly how many elements a call computes."""
    nodes, elements = len(graph.nodes), 0
    for node in graph.nodes:
        elements += sum(int(y.spec.size) for y in node.outputs)
        steps = _STEPS_OF_A_WHILE if node.op_type == "While" else node.attrs.get("length", 1)
        for inner_nodes, inner_elements in map(_nodes_and_elements, node.subgraphs()):
            nodes += inner_nodes
            elements += inner_elements * steps
    return nodes, elements


def _calls_worth_padding(padded: Graph) -> int:
    nodes, elements = _nodes_and_elements(padded)
    elements += sum(int(x.spec.size) for x in padded.parameters)
    return _COST_OF_COMPILING * nodes // (elements + _COST_OF_PADDING)


class _PaddedProgram(SharedProgram):
    def __init__(
        self, graph: Graph, padded: Graph, extents: Extents, room: Mapping[str, int], run: Run
    ) -> None:
        self._extents, self._room, self._run = extents, room, run
        self.calls_before_own_program = _calls_worth_padding(padded)
        *self._specs, self._integers = [x.spec for x in padded.parameters]
        self._open_parameters, self._open_outputs = (
            [(i, x.spec.shape) for i, x in enumerate(values) if dims.is_unknown(*x.spec.shape)]
            for values in (graph.parameters, graph.outputs)
        )
        #: The padded arguments of the last call, to be used again.
        self._idle: list[list[Array]] = []

    def for_sizes(self, sizes: Mapping[str, int]) -> Run | None:
        for name, room in self._room.items():
            if sizes[name] > room or (sizes[name] <= room * _LEAST_FILLED and room > LEAST_ROOM):
                return None
        integers = np.zeros(self._integers.shape, self._integers.dtype)
        try:
            if (known := self._extents.integers(sizes)) is None:
                return None
            integers[: len(known)] = known
        except (ShapeError, OverflowError):  # A size is divided by zero, or is huge.
            return None
        given, wanted = (
            [(i, tuple(map(slice, dims.evaluate(shape, sizes)))) for i, shape in places]
            for places in (self._open_parameters, self._open_outputs)
        )

        def run(*arguments: Any) -> Sequence[Any]:
            operands, arrays = [*arguments, integers], self._take_arrays()
            for (i, corner), array in zip(given, arrays, strict=True):
                array[corner], operands[i] = operands[i], array
            results = [*self._run(*operands)]
            self._idle[:] = [arrays]
            for i, corner in wanted:
                results[i] = results[i][corner].copy()
            return results

        return run

    def _take_arrays(self) -> list[Array]:
        """An array for each argument that is padded, which no other thread has."""
        try:
            return self._idle.pop()
        except IndexError:
            specs = [self._specs[i] for i, _ in self._open_parameters]
            return [np.zeros(spec.shape, spec.dtype) for spec in specs]


def padded_program(
    graph: Graph, sizes: Mapping[str, int], compile: Callable[[Graph], Executable]
) -> SharedProgram | None:
    """A program for the sizes near these, if there can be one and it pays."""
    room = {name: _room_for(size) for name, size in sizes.items() if size >= LEAST_PADDED_SIZE}
    if not room or 0 in sizes.values():
        return None
    specialise(graph, sizes)  # This raises unless the sizes fit every op.
    padded = pad(graph, extents := Extents(sizes, {**sizes, **room}))
    if padded is None or _calls_worth_padding(padded) < _FEWEST_PADDED_CALLS:
        return None
    return _PaddedProgram(graph, padded, extents, room, compile(padded).run)
