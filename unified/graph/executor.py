"""Running a graph node by node with the ops' NumPy kernels."""

import copy
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn, TypeAlias

from unified.core.errors import UnifiedError
from unified.core.kernels import bound_kernel, explained, quiet
from unified.graph.ir import Graph, Node
from unified.graph.passes.simplify import simplify

#: Hears that the work of some nodes begins (True) or has ended (False).
Clock: TypeAlias = Callable[[Sequence[Node], bool], None]


class Executable(ABC):
    """What a tracing implementation makes of a graph."""

    #: Takes an array, or a Python scalar if it is weak, for each parameter, and gives the outputs.
    run: Callable[..., Sequence[Any]]
    #: The op types that are left to their NumPy kernels.
    host_ops: frozenset[str]
    #: Whether `run` keeps no reference to its arguments, so that callers need not copy them.
    borrows_arguments = False

    @abstractmethod
    def source(self) -> str:
        """The program that runs, as text."""

    def clocked(self, clock: Clock) -> "Executable":
        """The same program, but it tells `clock` of each of its steps, if it can."""
        return self


def raise_blamed(node: Node, error: Exception) -> NoReturn:
    """Raise the error of a node's kernel, pointing at the line that recorded the node."""
    ours = explained(node.op, error)
    if isinstance(ours, UnifiedError) and not node.op.unroll:
        ours.origin = node.origin or ours.origin
    try:
        raise ours from ours.__cause__
    finally:
        del error, ours  # Or a cycle through the traceback would keep the call's arrays.


class NumpyExecutable(Executable):
    """Runs the simplified graph, and frees each value after its last use."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph = simplify(graph)
        self._constants = {value: value.constant for value in graph.constants}
        self._steps = [
            (node, bound_kernel(node.op, node.attrs), dying)
            for node, dying in zip(graph.nodes, graph.last_uses, strict=True)
        ]
        self.host_ops = frozenset(node.op_type for node in graph.nodes)

    def run(self, *arguments: Any) -> Sequence[Any]:
        """The graph's outputs for these arguments."""
        return quiet().run(self._interpret, arguments)

    def clocked(self, clock: Clock) -> Executable:
        """The same program, but it tells `clock` of each node."""

        def timed(nodes: Sequence[Node], kernel: Callable[..., Any], *operands: Any) -> Any:
            clock(nodes, True)
            results = kernel(*operands)
            clock(nodes, False)
            return results

        twin = copy.copy(self)
        twin._steps = [(x, partial(timed, [x], kernel), dying) for x, kernel, dying in self._steps]
        return twin

    def _interpret(self, arguments: Sequence[Any]) -> Sequence[Any]:
        known = self._constants.copy()
        known.update(zip(self._graph.parameters, arguments, strict=True))
        for node, kernel, dying in self._steps:
            try:
                if node.op.several_outputs:
                    operands = map(known.__getitem__, node.inputs)
                    known.update(zip(node.outputs, kernel(*operands), strict=True))
                else:
                    known[node.outputs[0]] = kernel(*map(known.__getitem__, node.inputs))
            except (UnifiedError, OverflowError) as error:
                raise_blamed(node, error)
            for value in dying:
                del known[value]
        return [known[value] for value in self._graph.outputs]

    def source(self) -> str:
        """A listing of the graph after the passes."""
        return str(self._graph)


_of_subgraphs: weakref.WeakKeyDictionary[Graph, NumpyExecutable] = weakref.WeakKeyDictionary()


def numpy_function(graph: Graph) -> Callable[..., Sequence[Any]]:
    """What the kernel of an op calls to run one of its subgraphs."""
    if graph not in _of_subgraphs:
        _of_subgraphs[graph] = NumpyExecutable(graph)
    return _of_subgraphs[graph].run
