"""The walk that writes a padded graph, and what the rules of its ops have in common."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from unified.core.dims import Dim, Size
from unified.core.dtypes import int64
from unified.core.errors import UnifiedError
from unified.core.opdef import OPS, Attrs, Kind, OpDef, find_op
from unified.core.origin import Origin
from unified.core.spec import TensorSpec
from unified.graph.decompose import decompose
from unified.graph.ir import Graph, Node, Value
from unified.graph.padding.extents import (
    MOST_INTEGERS,
    CannotPadError,
    Extent,
    Extents,
    Padded,
    padded_axes,
    rooms,
    size_of,
)
from unified.graph.passes.simplify import remove_transparent_ops
from unified.graph.passes.specialise import HoldsSizes


class Operand(NamedTuple):
    """A value of the padded graph, and the true extent of each of its axes."""

    value: Value
    extents: Sequence[Extent]


#: From a node of the original graph and its operands to its outputs, or to its only one. It raises
#: `CannotPadError` unless the sizes that the op needs to agree are the very same extents.
Rule: TypeAlias = Callable[["Padder", Node, Sequence[Operand]], Value | Sequence[Value]]

#: By op type. That for all elementwise ops is under their kind.
RULES: dict[str | Kind, Rule] = {}


def pads(*op_types: str | Kind) -> Callable[[Rule], Rule]:
    """A decorator that registers the rule for these ops."""

    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(op_types, rule))
        return rule

    return register


def require(holds: object) -> None:
    """Give up on padding the graph, unless this holds."""
    if not holds:
        raise CannotPadError


def require_broadcast(extents: Sequence[Extent], target: Sequence[Extent]) -> None:
    """Give up unless axes broadcast to others, whatever the true sizes are."""
    require(all(x in (1, y) for x, y in zip(extents[::-1], target[::-1], strict=False)))


def _rule_for(op_type: str) -> Rule | None:
    op = OPS.get(op_type)
    if op is None or op.is_users:  # A user's kernel is not to be shown any padding.
        return None
    return RULES.get(op_type) or RULES.get(op.kind)


class _WithRules:
    def __contains__(self, op_type: object) -> bool:
        return _rule_for(str(op_type)) is not None


def _alone(node: Node) -> Graph:
    return Graph(node.op_type, node.inputs, [node], node.outputs)


class Padder:
    """Writes one graph or subgraph."""

    def __init__(self, extents: Extents) -> None:
        self.extents = extents
        #: The parameter with the integers that depend on the sizes.
        self.integers = Value(TensorSpec((MOST_INTEGERS,), int64))
        self.nodes: list[Node] = []
        self._origin: Origin | None = None
        self._values: dict[Value, Value] = {}

    def graph(self, graph: Graph, *, clears_padding: bool = False) -> Graph:
        """The padded graph, which takes `integers` last."""
        parameters = [Value(self.spec_of(x)) for x in graph.parameters]
        self._values.update(zip(graph.parameters, parameters, strict=True))
        results = self._walk(graph)
        outputs = [self.masked(y, 0) if clears_padding else y.value for y in results]
        return Graph(graph.name, [*parameters, self.integers], self.nodes, outputs)

    def _walk(self, graph: Graph) -> list[Operand]:
        graph = remove_transparent_ops(graph)
        for node in graph.nodes:
            self._origin = node.origin
            outputs = self._outputs(node, list(map(self._operand, node.inputs)))
            require([y.spec for y in outputs] == list(map(self.spec_of, node.outputs)))
            self._values.update(zip(node.outputs, outputs, strict=True))
        return list(map(self._operand, graph.outputs))

    def _outputs(self, node: Node, operands: Sequence[Operand]) -> Sequence[Value]:
        hides_sizes = any(isinstance(x, HoldsSizes) for x in node.attrs.values())
        if not (hides_sizes or _alone(node).symbols):
            return self.like(node, *[x.value for x in operands])
        if (rule := _rule_for(node.op_type)) is not None:
            outputs = rule(self, node, operands)
            return [outputs] if isinstance(outputs, Value) else outputs
        require(not node.op.is_users)
        simpler = decompose(_alone(node), _WithRules())
        require(node not in simpler.nodes)
        return [y.value for y in self._walk(simpler)]

    def _operand(self, value: Value) -> Operand:
        return Operand(self._values.get(value, value), self.extents_of(value))

    def extents_of(self, value: Value) -> list[Extent]:
        """The axes of a value of the original graph."""
        return self.extents.of_shape(value.spec.shape)

    def spec_of(self, value: Value) -> TensorSpec:
        """The spec of the array that holds a value of the original graph."""
        return TensorSpec(rooms(self.extents_of(value)), value.spec.dtype, weak=value.spec.weak)

    def add_many(self, op_type: str, *inputs: Value | int, **given: object) -> Sequence[Value]:
        """Append a node, and give its outputs."""
        op = find_op(op_type)
        operands = [x if isinstance(x, Value) else Value.of(x) for x in inputs]
        return self._append(op, op.bind(given), operands)

    def add(self, op_type: str, *inputs: Value | int, **given: object) -> Value:
        """Append a node that has one output, and give that."""
        return self.add_many(op_type, *inputs, **given)[0]

    def like(self, node: Node, *inputs: Value, **changed: object) -> Sequence[Value]:
        """Append the node's op on other operands, and give its outputs."""
        return self._append(node.op, {**node.attrs, **changed}, inputs)

    def _append(self, op: OpDef, attrs: Attrs, inputs: Sequence[Value]) -> Sequence[Value]:
        self.nodes.append(node := Node.of(op, attrs, inputs, self._origin))
        return node.outputs

    def integer(self, size: Size) -> Value:
        """A size, or an expression in sizes, as an int64."""
        if not isinstance(size, Dim):
            return Value.of(np.asarray(size, int64))
        return self.add("Slice", self.integers, key=(self.extents.position_of(size),))

    def positions(self, extent: Extent, later_axes: int = 0) -> Value:
        """The positions along an axis that so many others follow, padding included."""
        (room,) = rooms([extent])
        return self.add("Reshape", self.add("Range", size=room), shape=(room, *[1] * later_axes))

    def is_inside(self, extent: Extent, later_axes: int = 0) -> Value:
        """For each of those positions, whether it is no padding."""
        return self.add("Less", self.positions(extent, later_axes), self.integer(size_of(extent)))

    def masked(self, x: Operand, filler: float, axes: Iterable[int] | None = None) -> Value:
        """The value with a number in the padding of these axes; by default, of all."""
        value, constant = x.value, Value.of(np.asarray(filler).astype(x.value.spec.dtype))
        for axis in range(len(x.extents)) if axes is None else axes:
            if isinstance(extent := x.extents[axis], Padded):
                inside = self.is_inside(extent, len(x.extents) - 1 - axis)
                value = self.add("Where", inside, value, constant)
        return value

    def picked(self, value: Value, axis: int, positions: Value) -> Value:
        """The slices at these positions along an axis. Any beyond an end gives the one there."""
        last = int(value.spec.shape[axis]) - 1
        positions = self.add("Minimum", self.add("Maximum", positions, 0), last)
        return self.add("Gather", value, positions, axes=(axis,))

    def repeating(self, x: Operand, axes: Iterable[int] | None = None) -> Value:
        """The value with its last true slice in the padding of these axes; by default, of all.

        Whatever would fail there fails in that slice anyway.
        """
        value = x.value
        for axis in padded_axes(x.extents) if axes is None else axes:
            if isinstance(extent := x.extents[axis], Padded):
                last = self.integer(extent.size - 1)
                value = self.picked(value, axis, self.add("Minimum", self.positions(extent), last))
        return value


def pad(graph: Graph, extents: Extents) -> Graph | None:
    """The graph for padded arguments and `extents.integers`, or None if it cannot have one.

    It raises whenever the original would, but its errors may speak of the padding.
    """
    if graph.stateful or not graph.repeatable:  # After an error, the original has to run.
        return None
    try:
        padded = Padder(extents).graph(graph, clears_padding=True)
    except (CannotPadError, UnifiedError):
        return None
    return None if padded.symbols else padded  # An attribute may have kept one.
