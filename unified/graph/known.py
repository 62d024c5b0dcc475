"""The values of a trace that depend on none of its inputs, computed when Python asks for them."""

import functools
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from attrs import evolve

from unified.core.errors import ConversionError
from unified.core.handles import Array, ArrayHandle, Handle
from unified.core.kernels import run_kernel
from unified.core.opdef import OpDef
from unified.graph.context import GraphHandle
from unified.graph.ir import Node, Value


@functools.lru_cache(maxsize=256)
def _never_raising(op: OpDef) -> OpDef:
    return evolve(op, can_raise=None)


def _without_checks(node: Node) -> Node:
    """The node, where nothing is kept for the sake of what it prints or raises."""
    graphs = {
        name: evolve(graph, nodes=[_without_checks(x) for x in graph.nodes if x.outputs])
        for name, graph in node.named_subgraphs().items()
        if node.op.prune
    }
    return evolve(node, op=_never_raising(node.op), attrs={**node.attrs, **graphs})


def is_known(handle: Handle) -> bool:
    """Whether Python can have this value now."""
    if isinstance(handle, ArrayHandle):
        return True
    if isinstance(handle, GraphHandle) and isinstance(peek := handle.recording.peek, KnownValues):
        return not handle.recording.finished and peek.is_known(handle.value_in_graph)
    try:
        handle.numpy()
    except TypeError:  # `TracingError` is one.
        return False
    return True


def value_if_known(handle: Handle) -> Array | None:
    """Its value, if that is at hand, or follows from the constants of its trace."""
    if isinstance(handle, GraphHandle) and handle.recording.peek is None:
        known = KnownValues(handle.recording.nodes, lambda _: None)
        return known(handle.value_in_graph) if known.is_known(handle.value_in_graph) else None
    return handle.numpy() if is_known(handle) else None


class KnownValues:
    """The `peek` of a recording, whose list of nodes it follows as that grows."""

    def __init__(self, nodes: Sequence[Node], outer: Callable[[Value], Handle | None]) -> None:
        """`outer` gives what a parameter stands for, if it does so whenever the graph runs."""
        self._nodes, self._outer, self._seen = nodes, outer, 0
        self._producers: dict[Value, Node] = {}
        self._known: dict[Value, bool] = {}
        self._values: dict[Value, object] = {}
        self._pruned: set[Value] = set()
        #: The parameters whose values have been used.
        self.assumed: list[Value] = []

    def producer(self, value: Value) -> Node | None:
        """The node that computes a value. A branch or loop is cut down to what that one needs."""
        for node in self._nodes[self._seen :]:
            self._producers |= dict.fromkeys(node.outputs, node)
        self._seen = len(self._nodes)
        found = self._producers.get(value)
        if found is not None and found.op_type == "IdentityN":
            source = found.inputs[found.outputs.index(value)]
            return evolve(found, inputs=(source,), outputs=(value,))
        if found is not None and found.op.prune and value not in self._pruned:
            found = self._producers[value] = found.op.prune(_without_checks(found), {value})
            self._pruned.add(value)
        return found

    def _inputs_first(self, goal: Value, done: Callable[[Value], bool]) -> Iterator[Value]:
        """The values that `goal` needs and that are not done, each after its own inputs."""
        pending = [goal]
        while pending:
            node = None if done(value := pending[-1]) else self.producer(value)
            inputs = node.inputs if node else ()
            # One input that is not known settles the matter.
            is_settled = any(self._known.get(x) is False for x in inputs)
            if not is_settled and (missing := [x for x in inputs if not done(x)]):
                pending.append(missing[0])
            elif not done(pending.pop()):
                yield value

    def is_known(self, goal: Value) -> bool:
        """Whether a value depends on constants alone."""
        for value in self._inputs_first(goal, self._known.__contains__):
            if (node := self.producer(value)) is not None:
                is_fixed = not (node.stateful or node.symbols)
                known = is_fixed and all(self._known.get(x) for x in node.inputs)
            elif value.constant is None:
                known = (outer := self._outer(value)) is not None and is_known(outer)
            else:
                known = True
            self._known[value] = known
        return self._known[goal]

    def __call__(self, goal: Value) -> Array:
        """A known value."""
        if not self.is_known(goal):
            raise ConversionError(
                f"Python needs the value of a {goal.spec} here, but that depends on traced data. "
                "Write this with NumPy's array functions, or list the argument that it comes from "
                "in un.function(..., static=...)"
            )
        for value in self._inputs_first(goal, self._values.__contains__):
            if (node := self.producer(value)) is not None:
                results = run_kernel(node.op, node.attrs, [self._values[x] for x in node.inputs])
                self._values |= zip(node.outputs, results, strict=True)
            elif value.constant is not None:
                self._values[value] = value.constant
            elif outer := self._outer(value):
                self._values[value] = outer.numpy().item() if outer.weak else outer.numpy()
                self.assumed.append(value)
        return ArrayHandle(np.asarray(self._values[goal])).numpy()
