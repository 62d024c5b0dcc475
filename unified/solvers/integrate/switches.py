"""Finding the places in the user's function where it jumps, such as `t < s` or `floor(y)`.

Each element of such an op is a *switch*. Its *mode* is a number that changes when it jumps, and its
*signal* a smooth one whose level decides when that is, such as `t - s`. A kink is a jump in the
equation of a sensitivity, so it counts from the second order on.
"""

import enum
import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from unified.core.dims import Size, guess, same
from unified.core.dtypes import float64
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import apply, as_tensor
from unified.graph.capture import trace
from unified.graph.ir import Graph, Node, Value, split
from unified.graph.replay import call_graph
from unified.ops.basic.creation import arange, full, to_tensor, zeros
from unified.ops.basic.identity import astype
from unified.ops.basic.shaping import concat, ravel
from unified.ops.control.branching import run_cond
from unified.ops.control.definitions import AS_RECORDED
from unified.ops.control.loops import run_scan, run_while
from unified.ops.math.arithmetic import abs, maximum, minimum
from unified.ops.math.logic import isnan, signbit, where
from unified.ops.math.rounding import rint
from unified.ops.reductions import reduce
from unified.solvers.jumps import with_jumps_shown
from unified.solvers.optimize.roots import implicit
from unified.solvers.problem import AlgorithmKey


class Source(enum.Flag):
    """What a value depends on."""

    NOTHING = 0
    TIME = enum.auto()
    STATE = enum.auto()
    #: A parameter that is being differentiated.
    PARAMETER = enum.auto()


class Reading(NamedTuple):
    """A vector of float64 for each. A signal is NaN where none is known."""

    signals: Tensor
    modes: Tensor


def _joined(readings: Iterable[Reading]) -> Reading:
    columns = zip(Reading(zeros(0), zeros(0)), *readings, strict=True)
    return Reading(*(concat([ravel(astype(x, float64)) for x in each]) for each in columns))


def _without_signal(modes: Tensor) -> Reading:
    return Reading(full(modes.shape, np.nan), modes)


def _by_sign(signal: Tensor) -> Reading:
    return Reading(signal, signal > 0)


def _in_table(position: Tensor, table: Tensor, x: Tensor, **_: object) -> Reading:
    if table.ndim != 1 or not len(table):
        return _without_signal(position)
    below, above = x - table[maximum(position - 1, 0)], x - table[minimum(position, len(table) - 1)]
    return Reading(where(abs(below) < abs(above), below, above), position)


def _lead(x: Tensor, axis: int | Sequence[int]) -> Reading:
    """How far each element is ahead of the largest of the others."""
    top = reduce.max(x, axis, keepdims=True)
    second = reduce.max(where(x == top, -np.inf, x), axis, keepdims=True)
    return Reading(x - where(x == top, second, top), x == top)


def _rules(names: str, rule: Callable[..., Reading]) -> dict[str, Callable[..., Reading]]:
    return dict.fromkeys(names.split(), rule)


#: By op type: `rule(result, *operands, **attributes)`.
_JUMPS = {
    **_rules("Less LessEqual", lambda z, x, y: Reading(x - y, z)),
    **_rules("Sign SignBit Floor Ceil Rint Trunc Cast", lambda z, x, **_: Reading(x, z)),
    **_rules("Mod Fmod", lambda z, x, y: Reading(x / y, rint((x - z) / y))),
    **_rules("FloorDiv", lambda z, x, y: Reading(x / y, z)),
    **_rules("CopySign", lambda z, x, y: Reading(y, signbit(y))),
    **_rules("SearchSorted", _in_table),
    **_rules("ArgMax", lambda z, x, axis, **_: _lead(x, axis)),
    **_rules("ArgMin", lambda z, x, axis, **_: _lead(-x, axis)),
    **_rules("ArgSort ArgTopK", lambda z, x, **_: _without_signal(z)),
}
_KINKS = {
    **_rules("Abs Relu", lambda z, x: _by_sign(x)),
    **_rules("Maximum Minimum", lambda z, x, y: _by_sign(x - y)),
    **_rules("Max", lambda z, x, axis, **_: _lead(x, axis)),
    **_rules("Min", lambda z, x, axis, **_: _lead(-x, axis)),
    **_rules("Sort", lambda z, x: _without_signal(apply("ArgSort", x))),
}
# A longer table is taken for samples of something smooth, and not worth a stop at each.
_LONGEST_SCHEDULE = 1000
_EXACT_TESTS = frozenset({"Equal", "NotEqual", *_JUMPS})


def _can_switch(node: Node) -> bool:
    kinds = {x.spec.dtype.kind for x in node.inputs}
    is_rounding = node.op_type != "Cast" or node.outputs[0].spec.dtype.kind in "iu"
    is_empty = any(same(x.spec.size, 0) for x in (node.inputs[-1], *node.outputs))
    return "f" in kinds and "c" not in kinds and is_rounding and not is_empty


def _may_make_a_pulse(node: Node) -> bool:
    if node.op_type == "SearchSorted":
        return guess(node.inputs[0].spec.shape[-1]) <= _LONGEST_SCHEDULE
    return node.op_type in _JUMPS or node.op_type == "Abs"


def _is_switch(node: Node, source: Source, order: int) -> bool:
    """Whether the steps have to stop at it.

    A long step could pass over a pulse in time, so that counts even for a value. The step control
    copes with any other by itself, but a derivative has to know how it moves.
    """
    name = node.op_type
    if not ((name in _JUMPS or name in _KINKS) and source & (Source.TIME | Source.STATE)):
        return False
    is_pulse = Source.STATE not in source and _may_make_a_pulse(node)
    moves = source != Source.TIME and order >= (1 if name in _JUMPS else 2)
    return (is_pulse or moves) and _can_switch(node)


def _run_node(node: Node, operands: Sequence[Tensor]) -> list[Tensor]:
    inputs = tuple(Value(x.spec) for x in node.inputs)
    alone = Node(node.op, node.attrs, inputs, node.outputs, node.origin)
    return call_graph(Graph(node.op_type, inputs, [alone], node.outputs), *operands)


def _equation_of_root(node: Node) -> Graph | None:
    """For the op that gives a root its derivatives: the equation, which takes the same operands."""
    key = node.attrs["method"].key
    return (
        key.equation.graph if isinstance(key, AlgorithmKey) and key.algorithm is implicit else None
    )


class Switches:
    """Those of a graph that matter to derivatives of some order, given its parameters' sources."""

    def __init__(self, graph: Graph, sources: Sequence[Source], order: int) -> None:
        graph = with_jumps_shown(graph)
        self._graph, self._own = graph, set[Node]()
        self._inner: dict[Node, list[Switches]] = {}
        known = dict(zip(graph.parameters, sources, strict=True))
        for node in graph.nodes:
            given = [known.get(x, Source.NOTHING) for x in node.inputs]
            source = functools.reduce(operator.or_, given, Source.NOTHING)
            known.update(dict.fromkeys(node.outputs, source))
            if _is_switch(node, source, order):
                self._own.add(node)
            elif any(inner := self._within(node, given, source, order)):
                self._inner[node] = inner

    @staticmethod
    def _within(node: Node, given: list[Source], source: Source, order: int) -> list["Switches"]:
        if node.op_type == "Solver":
            graphs = filter(None, [_equation_of_root(node)])
            return [Switches(graph, given, order) for graph in graphs]
        if node.op_type in ("Scan", "While"):  # In time, a carry may come to depend on anything.
            carried = node.attrs.get("carried", len(node.outputs))
            given = [*[source] * carried, *given[carried:]]
        elif node.op_type == "Cond":
            given = given[1:]  # The branches do not take the condition.
        elif node.op_type != "Checkpoint":
            return []
        return [Switches(x, given, order) for x in node.subgraphs()]

    def __bool__(self) -> bool:
        return bool(self._own or self._inner)

    def _nodes_for(
        self, values: Iterable[Value], nodes: Iterable[Node]
    ) -> tuple[list[Node], set[Value]]:
        """All the nodes and values that these depend on."""
        needed, wanted, found = set(values), set(nodes), []
        for node in reversed(self._graph.nodes):
            if node in wanted or not needed.isdisjoint(node.outputs):
                found.append(node)
                needed.update(node.inputs)
        return found[::-1], needed

    def can_nudge(self, count: int) -> list[bool]:
        """For each parameter after so many: whether it moves a switch, and meets no exact test."""
        parameters, switches = self._graph.parameters, [*self._own, *self._inner]
        varying = set(parameters[:count])
        for node in self._graph.nodes:
            varying.update(() if varying.isdisjoint(node.inputs) else node.outputs)
        fixed = [x for x in self._graph.nodes if varying.isdisjoint(x.inputs)]
        tested = self._nodes_for(
            (), (x for x in fixed if x.op_type in _EXACT_TESTS and _can_switch(x))
        )[1]
        moving = self._nodes_for((), switches)[1]
        return [x in moving and x not in tested for x in parameters[count:]]

    def read(self, *operands: Tensor) -> Reading:
        """The switches, in the order of the program, for these values of the graph's parameters."""
        signals, modes = self._run(operands, ())[1]
        return Reading(signals, where(isnan(modes), 0, modes))

    def _run(
        self, operands: Sequence[Tensor], outputs: Sequence[Value] | None = None
    ) -> tuple[list[Tensor], Reading]:
        """These values of the graph, by default its outputs, and the reading."""
        graph, readings = self._graph, []
        outputs = graph.outputs if outputs is None else outputs
        known = {x: as_tensor(x.constant) for x in graph.constants}
        known.update(zip(graph.parameters, operands, strict=True))
        for node in self._nodes_for(outputs, [*self._own, *self._inner])[0]:
            given = [known[x] for x in node.inputs]
            if node in self._inner:
                results, reading = _NESTED[node.op_type](node, given, *self._inner[node])
                readings.append(reading)
            else:
                results = _run_node(node, given)
            if node in self._own:
                rule = _JUMPS.get(node.op_type) or _KINKS[node.op_type]
                readings.append(rule(results[0], *given, **node.attrs))
            known.update(zip(node.outputs, results, strict=True))
        return [known[y] for y in outputs], _joined(readings)

    @functools.cached_property
    def _size(self) -> Size:
        specs = [x.spec for x in self._graph.parameters]
        return trace(self.read, specs, "switches").graph.outputs[0].spec.shape[0]


def _in_branch(
    node: Node, operands: Sequence[Tensor], *sides: Switches
) -> tuple[list[Tensor], Reading]:
    def run(taken: Switches) -> tuple[list[Tensor], Reading]:
        results, reading = taken._run(operands[1:])
        idle = [Reading(zeros(side._size), zeros(side._size)) for side in sides]
        return results, _joined(
            reading if side is taken else x for side, x in zip(sides, idle, strict=True)
        )

    return run_cond(operands[0], lambda: run(sides[0]), lambda: run(sides[1]), AS_RECORDED)


def _in_scan(
    node: Node, operands: Sequence[Tensor], body: Switches
) -> tuple[list[Tensor], Reading]:
    carried, length, reverse = (node.attrs[x] for x in ("carried", "length", "reverse"))
    init, xs, fixed = split(operands, carried, node.attrs["scanned"])

    def step(
        carry: list[Tensor], x: list[Tensor]
    ) -> tuple[list[Tensor], tuple[list[Tensor], Reading]]:
        results, reading = body._run([*carry, *x, *fixed])
        return results[:carried], (results[carried:], reading)

    last, (ys, readings) = run_scan(step, init, xs, length, reverse, AS_RECORDED)
    return [*last, *ys], _joined([readings])


def _in_while(
    node: Node, operands: Sequence[Tensor], body: Switches
) -> tuple[list[Tensor], Reading]:
    """It has any number of switches, so they count as one whose mode is a checksum of theirs."""
    init, fixed = split(operands, len(node.outputs))

    def step(state: list[Tensor]) -> list[Tensor]:
        results, (_, modes) = body._run([*state[:-1], *fixed])
        return [*results, state[-1] + 1 + reduce.sum(modes * (1 + arange(len(modes))))]

    *results, checksum = run_while(step, [*init, to_tensor(0.0)], AS_RECORDED)
    return results, _without_signal(checksum)


_NESTED: dict[str, Callable[..., tuple[list[Tensor], Reading]]] = {
    "Cond": _in_branch,
    "Scan": _in_scan,
    "While": _in_while,
    "Checkpoint": lambda node, operands, body: body._run(operands),
    "Solver": lambda node, operands, equation: (
        _run_node(node, operands),
        equation.read(*operands),
    ),
}
