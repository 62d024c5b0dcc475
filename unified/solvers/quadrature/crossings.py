"""Where an integrand jumps or bends, at a place that moves with what is differentiated.

The derivative of `where(t < s, 1, 0)` by `s` is 0 at every node, but that of its integral is not.
So each such op has a *level*, here `t - s`, and a panel ends where a level crosses zero.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from unified.core.spec import spec_of
from unified.core.tensor import Tensor
from unified.gradients.transforms.jacobians import jacobian
from unified.graph.capture import trace
from unified.graph.ir import Graph, Node, Value
from unified.graph.replay import call_graph
from unified.ops.basic.creation import arange, to_tensor
from unified.ops.basic.identity import stop_gradient
from unified.ops.basic.shaping import concat, ravel
from unified.ops.batching.api import vmap
from unified.ops.control.loops import while_loop
from unified.ops.math.arithmetic import abs, cos, sin
from unified.ops.math.logic import isnan, where
from unified.ops.reductions.cumulative import cumsum
from unified.ops.reductions.sorting import searchsorted
from unified.solvers.jumps import with_jumps_shown

_LEVELS: dict[str, Callable[..., Tensor]] = {
    **dict.fromkeys(["Less", "LessEqual", "Maximum", "Minimum"], lambda x, y: x - y),
    **dict.fromkeys(["Abs", "Sign", "SignBit", "Relu"], lambda x, *_: x),
    **dict.fromkeys(["Floor", "Ceil", "Trunc", "Cast"], lambda x: sin(math.pi * x)),
    **dict.fromkeys(["Mod", "Fmod", "FloorDiv"], lambda x, y: sin(math.pi * x / y)),
    "Rint": lambda x: cos(math.pi * x),
    "CopySign": lambda _, y: y,
    "SearchSorted": lambda knots, x: x[..., None] - knots[..., None, :],
}
# These switch too, but have no level. Nor has what happens in a loop.
_SELECTIONS = {"Max", "Min", "ArgMax", "ArgMin", "Sort", "ArgSort", "ArgTopK"}
_BISECTIONS = 60
# A level that is still this much of what it was, after the bisections, jumps over zero.
_JUMP = 1e-6


def _has_level(node: Node) -> bool:
    kinds = {x.spec.dtype.kind for x in node.inputs}
    if node.op_type == "Cast" and node.outputs[0].spec.dtype.kind not in "iu":
        return False
    return node.op_type in _LEVELS and "f" in kinds and "c" not in kinds


class Switches:
    """The ops of a graph that switch as its `varying` parameters change.

    The `moving` parameters are those that are differentiated.
    """

    def __init__(self, graph: Graph, varying: Sequence[bool], moving: Sequence[bool]) -> None:
        graph = with_jumps_shown(graph)
        varies, moves = (
            {x for x, flag in zip(graph.parameters, flags, strict=True) if flag}
            for flags in (varying, moving)
        )
        #: Whether any that has a level moves, and whether any that has none may.
        self.any_moves = self.any_hidden = False
        self._found: list[tuple[Node, list[Switches]]] = []
        for node in graph.nodes:
            does_vary, does_move = (not x.isdisjoint(node.inputs) for x in (varies, moves))
            varies.update(node.outputs if does_vary else ())
            moves.update(node.outputs if does_move else ())
            if does_vary and node.op_type == "Cond":
                flags = [[x in group for x in node.inputs[1:]] for group in (varies, moves)]
                branches = [Switches(branch, *flags) for branch in node.subgraphs()]
                self._found.append((node, branches))
                self.any_moves |= any(x.any_moves for x in branches)
                self.any_hidden |= any(x.any_hidden for x in branches)
            elif does_vary and _has_level(node):
                self._found.append((node, []))
                self.any_moves |= does_move
            elif does_vary and does_move:
                self.any_hidden |= node.op_type in _SELECTIONS or bool(node.named_subgraphs())
        self._operands = _computing(graph, [x for node, _ in self._found for x in node.inputs])

    @classmethod
    def of(
        cls, function: Callable[..., Tensor], operands: Sequence[Tensor], moving: Sequence[bool]
    ) -> "Switches":
        """Those of a function, as its first operand changes. `moving` is for the others."""
        graph = trace(function, [spec_of(x._handle) for x in operands], "integrand").graph
        return cls(graph, [True, *[False] * len(moving)], [False, *moving])

    def _levels(self, *operands: Tensor) -> list[Tensor]:
        values, levels = iter(call_graph(self._operands, *operands)), []
        for node, branches in self._found:
            inputs = [next(values) for _ in node.inputs]
            levels += [x for branch in branches for x in branch._levels(*inputs[1:])]
            if not branches:
                levels.append(ravel(to_tensor(_LEVELS[node.op_type](*inputs), np.float64)))
        return levels

    def levels(self, points: Tensor, *parameters: Tensor) -> Tensor:
        """A row of all the levels for each point."""
        rows: Tensor = vmap(lambda t: concat(self._levels(t, *parameters)))(points)
        return rows


def _computing(graph: Graph, outputs: Sequence[Value]) -> Graph:
    """The part of a graph that computes these of its values."""
    needed, nodes = set(outputs), []
    for node in reversed(graph.nodes):
        if not needed.isdisjoint(node.outputs):
            needed.update(node.inputs)
            nodes.append(node)
    return Graph(graph.name, graph.parameters, nodes[::-1], outputs)


def changes_of_sign(levels: Tensor) -> Tensor:
    """Whether each level crosses zero between each row and the next."""
    return ((levels[1:] > 0) != (levels[:-1] > 0)) & ~isnan(levels[1:] * 0 + levels[:-1] * 0)


class Crossings(NamedTuple):
    """A fixed number of places. Those that are not `is_found` are only filling."""

    #: The nearest number to each, and the nearest at which the level is above zero.
    points: Tensor
    above: Tensor
    is_found: Tensor
    #: Which level crosses at each, and its slope there.
    columns: Tensor
    slopes: Tensor
    #: How many there are, which may be more than there is room for.
    total: Tensor

    @classmethod
    def find(
        cls, switches: Switches, grid: Tensor, parameters: Sequence[Tensor], room: int
    ) -> "Crossings":
        """By bisection, between neighbours in the grid."""
        levels = switches.levels(grid, *parameters)
        counts, width = cumsum(ravel(changes_of_sign(levels))), levels.shape[1]
        is_used = arange(room) < counts[-1]
        cells = where(is_used, searchsorted(counts, arange(room), "right"), 0)
        rows, columns = cells // width, cells % width
        rises = levels[rows + 1, columns] > 0
        ends = grid[where(rises, rows, rows + 1)], grid[where(rises, rows + 1, rows)]

        def level(points: Tensor) -> Tensor:
            return switches.levels(points, *parameters)[arange(room), columns]

        def bisect(state: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
            below, above, steps = state
            middle = below / 2 + above / 2
            is_above = level(middle) > 0
            return where(is_above, below, middle), where(is_above, middle, above), steps + 1

        below, above, _ = while_loop(
            lambda state: is_used[0] & (state[2] < _BISECTIONS), bisect, (*ends, to_tensor(0))
        )
        # A level jumps only where another crosses, and that one says how the place moves.
        before = abs(levels[rows + 1, columns] - levels[rows, columns])
        over, under = level(above), level(below)
        is_found = is_used & (over - under <= _JUMP * before)
        slopes = jacobian(lambda shift: level(above + shift))(to_tensor(0.0, np.float64))
        return cls(where(-under < over, below, above), above, is_found, columns, slopes, counts[-1])

    def moving(self, switches: Switches, order: int, parameters: Sequence[Tensor]) -> Tensor:
        """The points, with their derivatives: each Newton step makes one more order exact."""
        points = self.above
        for _ in range(order):
            level = switches.levels(points, *parameters)[arange(len(points)), self.columns]
            points = points - where(self.is_found, (level - stop_gradient(level)) / self.slopes, 0)
        return points + (self.points - self.above)
