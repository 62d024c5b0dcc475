"""Running a function that writes a small part of a large tensor, without copying that tensor.

A compiled program must leave its operands as they are, so it would copy the tensor to change it.
An eager op need not, as it can keep the old value at little cost. So the graph is cut at those
writes. They run as eager ops, and each stretch between them is compiled on its own.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

from attrs import frozen

from unified.core.context import current_frame
from unified.core.devices import Device
from unified.core.errors import TracingError
from unified.core.handles import ArrayHandle, Handle
from unified.core.marks import internally
from unified.core.memory import is_small_part
from unified.core.tensor.dispatch import execute
from unified.core.wrapping import inspector
from unified.graph.function import GraphFunction
from unified.graph.ir import Graph, Node, Value, free_values
from unified.graph.passes.simplify import remove_transparent_ops, simplify

# Each stage adds about as much to a call as copying this many bytes would.
_BYTES_PER_STAGE = 1 << 19
_MOST_COMPILED_STAGES = 8

_Run: TypeAlias = Callable[[Sequence[Handle]], Sequence[Handle]]


class _Stage(NamedTuple):
    run: _Run
    inputs: Sequence[Value]
    outputs: Sequence[Value]
    #: The values that no later stage needs.
    dying: Sequence[Value]


@frozen
class Stages:
    """A graph, as eager writes and compiled functions that run in turn."""

    run: _Run
    #: The size of the tensors that are not copied.
    saved_bytes: int

    @staticmethod
    def can_run(handles: Sequence[Handle]) -> bool:
        """Whether ops run here on these operands in this process, and nothing follows them."""
        frame = current_frame()
        is_followed = frame.watchers or inspector(frame) or not frame.has_values
        is_here = not isinstance(frame.base, Device)
        return is_here and not is_followed and all(isinstance(x, ArrayHandle) for x in handles)


def _small_writes(graph: Graph, output: Value, parameter: Value) -> set[Node] | None:
    """The writes, views and branches that make an output of a parameter. None if it takes more.

    The nodes inside those branches are among them.
    """
    made_by = {value: node for node in graph.nodes for value in node.outputs}
    found, seen, pending = set[Node](), {parameter}, [output]
    while pending:
        if (value := pending.pop()) in seen:
            continue
        if (node := made_by.get(value)) is None:
            return None
        seen.add(value)
        found.add(node)
        if node.op_type == "Cond" and (through := _through_branches(node, value)):
            pending.append(through[0])
            found |= through[1]
        elif node.op.update or node.op.gives_view:
            pending.append(node.inputs[0])
            if node.op.update and not is_small_part(node.inputs[1].spec, parameter.spec):
                pending.append(node.inputs[1])  # It may be a view that has been written to.
        else:
            return None
    return found


def _through_branches(cond: Node, output: Value) -> tuple[Value, set[Node]] | None:
    """The operand of which both branches make this output by small writes, and those writes."""
    place = cond.outputs.index(output)
    for i, operand in enumerate(cond.inputs[1:]):
        if operand.spec == output.spec:
            one, other = (
                _small_writes(x, x.outputs[place], x.parameters[i]) for x in cond.subgraphs()
            )
            if one is not None and other is not None:
                return operand, one | other
    return None


def _cut(graph: Graph, writes: set[Node]) -> list[Node | list[Node]]:
    """The writes, each as late as it can be, and the stretches of other nodes between them."""
    parts: list[Node | list[Node]] = []
    stretch: list[Node] = []
    waiting: dict[Value, Node] = {}
    for node in graph.nodes:
        if node in writes and node.op_type == "Cond":  # It may have effects, so it keeps its turn.
            parts += [stretch, *waiting.values(), node]
            stretch, waiting = [], {}
        elif node in writes:
            waiting[node.outputs[0]] = node
        elif waiting.keys().isdisjoint(node.inputs):
            stretch.append(node)
        else:
            parts += [stretch, *waiting.values()]
            stretch, waiting = [node], {}
    return [part for part in (*parts, stretch, *waiting.values()) if part]


def _eagerly(node: Node, writes: set[Node], like: GraphFunction) -> _Run:
    if node.op_type == "Cond":
        branches = {name: _staged(x, writes, like) for name, x in node.named_subgraphs().items()}
        return lambda given: branches["if_true" if given[0].numpy() else "if_false"](given[1:])

    def run(handles: Sequence[Handle]) -> Sequence[Handle]:
        with internally():  # Labels were checked when the op was recorded.
            return execute(node.op_type, *handles, **node.attrs)

    return run


def _staged(graph: Graph, writes: set[Node], like: GraphFunction) -> _Run:
    """The graph, cut at these writes. The stretches are compiled as `like` is."""
    stages, needed = list[_Stage](), set(graph.outputs)
    for part in reversed(_cut(graph, writes)):
        if isinstance(part, Node):
            run, inputs, outputs = _eagerly(part, writes, like), [*part.inputs], [*part.outputs]
        else:
            inputs = free_values(part)
            outputs = [value for node in part for value in node.outputs if value in needed]
            run = like._with_graph(Graph(like.name, inputs, part, outputs))._run
        stages.append(_Stage(run, inputs, outputs, [*set(inputs) - needed]))
        needed.update(inputs)
    return partial(_run_stages, graph, stages[::-1])


def _run_stages(graph: Graph, stages: Sequence[_Stage], handles: Sequence[Handle]) -> list[Handle]:
    known: dict[Value, Handle] = {x: ArrayHandle(x.constant) for x in graph.constants}
    known.update(zip(graph.parameters, handles, strict=True))
    for run, inputs, outputs, dying in stages:
        known.update(zip(outputs, run([known[x] for x in inputs]), strict=True))
        for value in dying:
            del known[value]
    return [known[value] for value in graph.outputs]


def may_have_stages(graph: Graph, written: Sequence[int]) -> bool:
    """Whether `in_stages` could cut a graph of unknown sizes, once those are known."""
    if not written:
        return False
    graph = remove_transparent_ops(graph)
    try:
        return any(
            _small_writes(graph, output, parameter := graph.parameters[position])
            and parameter.nbytes >= _BYTES_PER_STAGE
            for position, output in zip(written, graph.outputs[-len(written) :], strict=True)
        )
    except TracingError:  # It depends on the sizes.
        return True


def in_stages(function: GraphFunction, written: Sequence[int]) -> Stages | None:
    """How to run a function whose last outputs replace these parameters. None if as a whole."""
    graph = function.graph
    if graph.symbols or all(graph.parameters[i].nbytes < _BYTES_PER_STAGE for i in written):
        return None
    graph = simplify(graph)
    writes, saved_bytes = set[Node](), 0
    for position, output in zip(written, graph.outputs[-len(written) :], strict=True):
        parameter = graph.parameters[position]
        if (nbytes := parameter.nbytes) < _BYTES_PER_STAGE:
            continue
        chain = _small_writes(graph, output, parameter) or set()
        if any(node.op.update for node in chain) and len(chain) * _BYTES_PER_STAGE <= nbytes:
            writes |= chain
            saved_bytes += nbytes
    parts = _cut(graph, writes)
    pays = writes and len(parts) * _BYTES_PER_STAGE <= saved_bytes
    if not pays or sum(isinstance(part, list) for part in parts) > _MOST_COMPILED_STAGES:
        return None
    return Stages(_staged(graph, writes, function), saved_bytes)
