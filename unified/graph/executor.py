"""Running a graph node by node with the ops' NumPy kernels."""

import copy
import sys
import weakref
from collections.abc import Callable, Container, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from attrs import evolve

from unified.core.errors import UnifiedError
from unified.core.handles import Array
from unified.core.kernels import bound_kernel, quiet
from unified.core.memory import LEAST_REUSED_BYTES, detached, may_overwrite
from unified.core.opdef import Attrs, Kind, Update
from unified.graph.executable import Clock, Executable, raise_blamed
from unified.graph.ir import Graph, Node, Value
from unified.graph.passes.hoist import hoist_invariants
from unified.graph.passes.simplify import simplify
from unified.graph.passes.taping.stacks import pushed


class _Step(NamedTuple):
    node: Node
    kernel: Callable[..., Any]
    #: If the kernel takes a list of its operands and gives a sequence: those that it may overwrite.
    consumed: Sequence[Value] | None
    #: The other values that are needed no more once it has run.
    dying: Sequence[Value]


def _may_change(node: Node) -> Sequence[Value]:
    """The operands that a node would change in place, if nothing else held them."""
    if not (node.op.consume or node.op.update):
        return []
    operands = node.inputs if node.op.consume else node.inputs[:1]
    return [x for x in operands if x.nbytes >= LEAST_REUSED_BYTES]


def _update(update: Update, attrs: Attrs, operands: list[Any]) -> Sequence[Array]:
    if not may_overwrite(operands, 0):
        operands[0] = np.array(operands[0])
    update.write(*operands, **attrs)
    return operands[:1]


def _step(node: Node, dying: Sequence[Value], changed: Container[Value]) -> _Step:
    """How a node runs. `changed` has the values that some node would change in place."""
    op, kernel = node.op, bound_kernel(node.op, node.attrs)
    if consumed := [x for x in dying if x in _may_change(node)]:
        if op.consume is not None:
            kernel = partial(op.consume, **node.attrs)
        elif op.update is not None:
            kernel = partial(_update, op.update, node.attrs)
        return _Step(node, kernel, consumed, [x for x in dying if x not in consumed])
    if op.selects and op.kind is Kind.MOVEMENT and node.inputs[0] in changed:
        # A view of a part would hold the whole.
        return _Step(node, lambda *operands: detached(kernel(*operands), sys.maxsize), None, dying)
    return _Step(node, kernel, None, dying)


def _steps(graph: Graph) -> list[_Step]:
    changed = {x for node in graph.nodes for x in _may_change(node)}
    return [_step(*pair, changed) for pair in zip(graph.nodes, graph.last_uses, strict=True)]


class NumpyExecutable(Executable):
    """Runs the simplified graph. It frees each value after its last use, or writes over it."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph = hoist_invariants(simplify(graph))
        self._constants = {value: value.constant for value in graph.constants}
        self._steps = _steps(graph)
        self.host_ops = frozenset(node.op_type for node in graph.nodes)

    def run(self, *arguments: Any) -> Sequence[Any]:
        """The graph's outputs for these arguments."""
        return quiet().run(self._interpret, [*arguments])

    def consume(self, arguments: list[Any]) -> Sequence[Any]:
        """`run`, but it empties the list, and may overwrite the arrays that nothing else holds."""
        return quiet().run(self._interpret, arguments)

    def clocked(self, clock: Clock) -> "NumpyExecutable":
        """The same program, but it tells `clock` of each node, also of those in subgraphs."""

        def with_clocks_inside(node: Node) -> Node:
            twins = {}
            for name, graph in node.named_subgraphs().items():
                twins[name] = twin = evolve(graph)
                _of_subgraphs[twin] = _of_subgraph(graph).clocked(clock)
            return evolve(node, attrs={**node.attrs, **twins}) if twins else node

        def timed(nodes: Sequence[Node], kernel: Callable[..., Any], *operands: Any) -> Any:
            clock.read(nodes, True)
            results = kernel(*operands)
            clock.read(nodes, False)
            return results

        twin = copy.copy(self)
        steps = _steps(evolve(self._graph, nodes=map(with_clocks_inside, self._graph.nodes)))
        twin._steps = [x._replace(kernel=partial(timed, [x.node], x.kernel)) for x in steps]
        return twin

    def _interpret(self, arguments: list[Any]) -> Sequence[Any]:
        known = self._constants.copy()
        known.update(zip(self._graph.parameters, arguments, strict=True))
        arguments.clear()
        for node, kernel, consumed, dying in self._steps:
            try:
                if consumed is not None:
                    given = [known[value] for value in node.inputs]
                    for value in consumed:
                        del known[value]
                    known.update(zip(node.outputs, kernel(given), strict=True))
                    del given
                elif node.op.several_outputs:
                    operands = map(known.__getitem__, node.inputs)
                    known.update(zip(node.outputs, kernel(*operands), strict=True))
                else:
                    known[node.outputs[0]] = kernel(*map(known.__getitem__, node.inputs))
            except (UnifiedError, OverflowError, IndexError) as error:
                raise_blamed(node, error)
            for value in dying:
                del known[value]
        return [known[value] for value in self._graph.outputs]

    def source(self) -> str:
        """A listing of the graph after the passes."""
        return str(self._graph)


class NumpyProgram(NumpyExecutable):
    """The same for a whole function, whose loops may keep values on stacks."""

    def run(self, *arguments: Any) -> Sequence[Any]:
        """The graph's outputs. A call that fails leaves nothing on the stacks."""
        outer, pushed.records = pushed.records, {}
        try:
            return super().run(*arguments)
        finally:
            pushed.records = outer


_of_subgraphs: weakref.WeakKeyDictionary[Graph, NumpyExecutable] = weakref.WeakKeyDictionary()


def _of_subgraph(graph: Graph) -> NumpyExecutable:
    if graph not in _of_subgraphs:
        _of_subgraphs[graph] = NumpyExecutable(graph)
    return _of_subgraphs[graph]


def numpy_function(graph: Graph) -> Callable[..., Sequence[Any]]:
    """What the kernel of an op calls to run one of its subgraphs."""
    return _of_subgraph(graph).run


def consuming_function(graph: Graph) -> Callable[[list[Any]], Sequence[Any]]:
    """The same for a list of the operands, which it empties. See `OpDef.consume`."""
    return _of_subgraph(graph).consume
