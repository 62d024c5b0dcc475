"""Running a function that writes a small part of a large tensor, without copying that tensor.

A compiled program must leave its operands as they are, so it would copy the tensor to change it.
An eager op need not, as it can keep the old value at little cost. So the graph is cut at those
writes. They run as eager ops, and each stretch between them is compiled on its own.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from attrs import frozen

from unified.core.context import current_frame
from unified.core.devices import Device
from unified.core.handles import ArrayHandle, Handle
from unified.core.marks import internally
from unified.core.memory import is_small_part
from unified.core.tensor.dispatch import execute
from unified.core.wrapping import inspector
from unified.graph.function import GraphFunction
from unified.graph.ir import Graph, Node, Value
from unified.graph.passes.simplify import simplify

# Each stage adds about as much to a call as copying this many bytes would.
_BYTES_PER_STAGE = 1 << 19
_MOST_COMPILED_STAGES = 8


class _Stage(NamedTuple):
    run: Callable[[Sequence[Handle]], Sequence[Handle]]
    inputs: Sequence[Value]
    outputs: Sequence[Value]
    #: The values that no later stage needs.
    dying: Sequence[Value]


@frozen
class Stages:
    """A graph, as eager writes and compiled functions that run in turn."""

    _graph: Graph
    _stages: Sequence[_Stage]
    #: The size of the tensors that are not copied.
    saved_bytes: int

    @staticmethod
    def can_run(handles: Sequence[Handle]) -> bool:
        """Whether ops run here on these operands in this process, and nothing follows them."""
        frame = current_frame()
        is_followed = frame.watchers or inspector(frame) or not frame.has_values
        is_here = not isinstance(frame.base, Device)
        return is_here and not is_followed and all(isinstance(x, ArrayHandle) for x in handles)

    def run(self, handles: Sequence[Handle]) -> list[Handle]:
        """The graph's outputs for these parameters."""
        known: dict[Value, Handle] = {x: ArrayHandle(x.constant) for x in self._graph.constants}
        known.update(zip(self._graph.parameters, handles, strict=True))
        for run, inputs, outputs, dying in self._stages:
            known.update(zip(outputs, run([known[x] for x in inputs]), strict=True))
            for value in dying:
                del known[value]
        return [known[value] for value in self._graph.outputs]


def _nbytes(value: Value) -> int:
    return int(value.spec.size) * value.spec.dtype.itemsize


def _small_writes(output: Value, parameter: Value, made_by: Mapping[Value, Node]) -> set[Node]:
    """The writes and views that make an output of a parameter. Empty if it takes anything else."""
    found, pending = set[Node](), [output]
    while pending:
        if (value := pending.pop()) is parameter or (node := made_by.get(value)) in found:
            continue
        if node is None or not (node.op.update or node.op.gives_view):
            return set()
        found.add(node)
        pending.append(node.inputs[0])
        if node.op.update and not is_small_part(node.inputs[1].spec, parameter.spec):
            pending.append(node.inputs[1])  # It may be a view that has been written to.
    return found if any(node.op.update for node in found) else set()


def _cut(graph: Graph, writes: set[Node]) -> list[Node | list[Node]]:
    """The writes, each as late as it can be, and the stretches of other nodes between them."""
    parts: list[Node | list[Node]] = []
    stretch: list[Node] = []
    waiting: dict[Value, Node] = {}
    for node in graph.nodes:
        if node in writes:
            waiting[node.outputs[0]] = node
            continue
        if not waiting.keys().isdisjoint(node.inputs):
            parts += [stretch, *waiting.values()]
            stretch, waiting = [], {}
        stretch.append(node)
    return [part for part in (*parts, stretch, *waiting.values()) if part]


def _eagerly(node: Node) -> Callable[[Sequence[Handle]], Sequence[Handle]]:
    def run(handles: Sequence[Handle]) -> Sequence[Handle]:
        with internally():  # Labels were checked when the op was recorded.
            return execute(node.op_type, *handles, **node.attrs)

    return run


def in_stages(function: GraphFunction, written: Sequence[int]) -> Stages | None:
    """How to run a function whose last outputs replace these parameters. None if as a whole."""
    graph = function.graph
    if graph.symbols or all(_nbytes(graph.parameters[i]) < _BYTES_PER_STAGE for i in written):
        return None
    graph = simplify(graph)
    made_by = {value: node for node in graph.nodes for value in node.outputs}
    writes, saved_bytes = set[Node](), 0
    for position, output in zip(written, graph.outputs[-len(written) :], strict=True):
        chain = _small_writes(output, parameter := graph.parameters[position], made_by)
        if chain and len(chain) * _BYTES_PER_STAGE <= _nbytes(parameter):
            writes |= chain
            saved_bytes += _nbytes(parameter)
    parts = _cut(graph, writes)
    compiled = sum(isinstance(part, list) for part in parts)
    if (
        len(parts) * _BYTES_PER_STAGE > saved_bytes
        or not writes
        or compiled > _MOST_COMPILED_STAGES
    ):
        return None

    stages, needed = [], set(graph.outputs)
    for part in reversed(parts):
        if isinstance(part, Node):
            run, inputs, outputs = _eagerly(part), [*part.inputs], [*part.outputs]
        else:
            made = dict.fromkeys(value for node in part for value in node.outputs)
            used = dict.fromkeys(value for node in part for value in node.inputs)
            inputs = [value for value in used if value not in made and value.constant is None]
            outputs = [value for value in made if value in needed]
            stretch = Graph(graph.name, inputs, part, outputs)
            run = GraphFunction(stretch, function.implementation, function._compile)._run
        stages.append(_Stage(run, inputs, outputs, [*set(inputs) - needed]))
        needed.update(inputs)
    return Stages(graph, stages[::-1], saved_bytes)
