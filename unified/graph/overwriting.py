"""Running a function that replaces large tensors, as an optimiser does, in their own memory.

A compiled program leaves its operands as they are, so it would hold each of them twice. Instead,
the graph is cut in two. The first part has all that can fail, and runs as usual. The second is the
elementwise arithmetic that ends in the new values. It cannot fail and is not interrupted, so it
may write them over the old ones, if nothing else can see those.
"""

import collections
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TypeVar

import numpy as np
from attrs import frozen

from unified.core.context import current_frame
from unified.core.dtypes import float32, float64
from unified.core.handles import Array, ArrayHandle, Handle
from unified.core.interrupts import afterwards, uninterrupted
from unified.core.opdef import Kind, OpDef
from unified.core.process.locks import new_lock
from unified.core.scope import OUTERMOST
from unified.core.tensor.exclusive import release, seize
from unified.core.tensor.inputs import to_array
from unified.graph.function import GraphFunction
from unified.graph.ir import Graph, Node, Value, free_values
from unified.graph.passes.simplify import simplify

T = TypeVar("T")

# A smaller tensor stays in cache, so its copy costs little.
_LEAST_TENSOR_BYTES = 1 << 17
# For less in all, compiling and calling a second part would not pay.
_LEAST_TOTAL_BYTES = 1 << 24


def _overwrite(*arrays: Array) -> Sequence[Array]:
    count = len(arrays) // 2
    values = [np.array(x) for x in arrays[count:]]  # Copies, as one may be a view of a target.
    for target, value in zip(arrays[:count], values, strict=True):
        target[...] = value
    return ()


#: Takes some parameters, and then their new values. It is in no graph that a user can reach.
OVERWRITE = OpDef(
    "memory.Overwrite", _overwrite, lambda *_: (), arity=None, several_outputs=True, stateful=True
)


def _is_large(value: Value) -> bool:
    return value.nbytes >= _LEAST_TENSOR_BYTES


def _is_plain_arithmetic(node: Node) -> bool:
    if node.op_type == "SetSlice":  # As `x[...] = value` records.
        return node.inputs[0].spec.size == node.inputs[1].spec.size
    # A guard stays with the rest of its derivative, where it can be traded for a check.
    is_elementwise = node.op.kind is Kind.ELEMENTWISE and node.op_type != "Guard"
    return (is_elementwise or node.op_type == "BroadcastTo") and not (
        node.has_effect or node.op.is_users
    )


def _may_come_last(graph: Graph, old: Collection[Value]) -> list[Node]:
    """The large elementwise nodes that work on the old values, or on one other large value.

    A node that joins several others stays in the first part, which would else keep them all.
    """
    on_old, sources, nodes = set(old), dict[Value, Value](), []
    for node in graph.nodes:
        if not (_is_plain_arithmetic(node) and _is_large(node.outputs[0])):
            continue
        large = {sources.get(x, x) for x in node.inputs if _is_large(x)}
        if not on_old.isdisjoint(node.inputs):
            on_old.update(node.outputs)
        elif len(large) > 1:
            continue
        elif large:
            sources[node.outputs[0]] = large.pop()
        nodes.append(node)
    return nodes


def _last_part(graph: Graph, updates: Mapping[Value, Value]) -> list[Node]:
    """The nodes that serve only these new values, each of which is mapped to its parameter."""
    candidates, nodes = set(_may_come_last(graph, updates.values())), []
    needed_first = {value for value in graph.outputs if value not in updates}
    for node in reversed(graph.nodes):
        if node in candidates and needed_first.isdisjoint(node.outputs):
            nodes.append(node)
        else:
            needed_first.update(node.inputs)
    return nodes[::-1]


def _with_writes(nodes: Sequence[Node], updates: Mapping[Value, Value]) -> list[Node]:
    """The nodes in groups that share no large value, each followed by its `OVERWRITE`."""
    leaders: dict[Value, Value] = {}

    def leader(value: Value) -> Value:
        while (above := leaders.get(value, value)) is not value:
            value = above
        return value

    pairs = [(node.outputs[0], x) for node in nodes for x in node.inputs if _is_large(x)]
    for one, other in (*pairs, *updates.items()):
        leaders[leader(one)] = leader(other)
    groups: dict[Value, list[Node]] = collections.defaultdict(list)
    for node in nodes:
        groups[leader(node.outputs[0])].append(node)
    for group in groups.values():
        new = [node.outputs[0] for node in group if node.outputs[0] in updates]
        old = [updates[value] for value in new]
        group.append(Node(OVERWRITE, {}, (*old, *new), ()))
    return [node for group in groups.values() for node in group]


@frozen
class Overwriting:
    """A graph in its two parts."""

    graph: Graph
    first: GraphFunction
    last: GraphFunction
    #: For each output that the last part gives, the position of the parameter that it replaces.
    replaced: Mapping[Value, int]
    #: The size of the tensors that are not held twice.
    saved_bytes: int

    @staticmethod
    def can_run() -> bool:
        """Whether a write to a tensor is for good, so that its old value is not needed again."""
        return current_frame().scope is OUTERMOST

    def run(self, handles: Sequence[Handle], deliver: Callable[[list[Handle]], T]) -> T:
        """Run, and let `deliver` put the outputs in the tensors, with no Ctrl-C in between."""
        graph, lock = self.graph, new_lock()
        known = dict(zip(self.first.graph.outputs, self.first._run(handles), strict=True))
        targets = {graph.parameters[position]: position for position in self.replaced.values()}
        outputs = known.copy()  # One may be the old value of a parameter.
        known |= {x: handles[i] for i, x in enumerate(graph.parameters) if x not in targets}

        def release_all() -> None:
            for position in targets.values():
                release(handles[position], lock)

        with uninterrupted(), lock, afterwards(release_all):
            for parameter, position in targets.items():
                array = seize(handles, position, lock)
                known[parameter] = ArrayHandle(
                    to_array(handles[position].numpy()) if array is None else array
                )
            self.last._run([known[x] for x in self.last.graph.parameters])
            outputs |= {new: known[graph.parameters[i]] for new, i in self.replaced.items()}
            return deliver([outputs[value] for value in graph.outputs])


def overwriting(function: GraphFunction, written: Sequence[int]) -> Overwriting | None:
    """How to run a function whose last outputs replace these parameters. None if as a whole."""
    graph = function.graph
    if function.implementation != "native" or graph.symbols:
        return None
    if sum(graph.parameters[position].nbytes for position in written) < _LEAST_TOTAL_BYTES:
        return None
    graph = simplify(graph)
    uses = collections.Counter(graph.outputs)
    positions = {
        new: position
        for position, new in zip(written, graph.outputs[-len(written) :], strict=True)
        if _is_large(new) and uses[new] == 1 and new.spec.dtype in (float32, float64)
    }
    nodes = _last_part(graph, {new: graph.parameters[i] for new, i in positions.items()})
    made = {node.outputs[0] for node in nodes}
    replaced = {new: position for new, position in positions.items() if new in made}
    if (saved_bytes := sum(new.nbytes for new in replaced)) < _LEAST_TOTAL_BYTES:
        return None
    moved = set(nodes)
    nodes = _with_writes(nodes, {new: graph.parameters[i] for new, i in replaced.items()})
    given = free_values(nodes)
    parameters = set(graph.parameters)
    results = [x for x in graph.outputs if x not in made]
    results += [x for x in given if x not in parameters]
    earlier = [node for node in graph.nodes if node not in moved]
    first = function._with_graph(
        Graph(graph.name, graph.parameters, earlier, dict.fromkeys(results))
    )
    last = function._with_graph(Graph(graph.name, given, nodes, ()))
    # Asking compiles it, which must not be left until Ctrl-C is put off.
    return None if last.host_ops else Overwriting(graph, first, last, replaced, saved_bytes)
