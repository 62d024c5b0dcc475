"""Running a recorded graph's ops again, under whichever context is current."""

from collections.abc import Sequence

from unified.core.failures import current_failure, is_undecided
from unified.core.handles import ArrayHandle, Handle
from unified.core.marks import MARKED, internally, is_internal
from unified.core.origin import attributed_to
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, boxes, execute, unbox
from unified.graph.ir import Graph, Value


def replay(graph: Graph, handles: Sequence[Handle]) -> tuple[Handle, ...]:
    """The graph's outputs for these parameters."""
    if MARKED and not is_internal.get():  # Labels were checked when the ops were recorded.
        with internally():
            return replay(graph, handles)
    known: dict[Value, Handle] = {value: ArrayHandle(value.constant) for value in graph.constants}
    known.update(zip(graph.parameters, handles, strict=True))
    failure = current_failure()
    for node, dying in zip(graph.nodes, graph.last_uses, strict=True):
        operands = [known[value] for value in node.inputs]
        attrs = node.attrs
        if failure and is_undecided(node.op, attrs):
            attrs = {**attrs, "failure": failure}
        with attributed_to(node.origin):
            if node.op.unroll is None:
                results = execute(node.op.name, *operands, **attrs)
            else:
                results = tuple(map(unbox, node.op.unroll(*boxes(operands), **attrs)))
        known.update(zip(node.outputs, results, strict=True))
        for value in dying:
            del known[value]
    return tuple(known[value] for value in graph.outputs)


def inline(graph: Graph, handles: Sequence[Handle]) -> tuple[Handle, ...]:
    """`replay`, where each output has an identity of its own, as tapes tell values apart by it."""
    seen = set(handles)
    outputs = []
    for output in replay(graph, handles):
        outputs.append(execute("Identity", output)[0] if output in seen else output)
        seen.add(output)
    return tuple(outputs)


def call_graph(graph: Graph, *operands: TensorLike) -> list[Tensor]:
    """`replay`, on tensors."""
    return boxes(replay(graph, [unbox(operand) for operand in operands]))
