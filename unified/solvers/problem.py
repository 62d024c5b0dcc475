"""The user's function, traced, with all that it reads from outside made explicit."""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import TypeAlias

from attrs import evolve, field, frozen

from unified.core.context import current_frame
from unified.core.dtypes import is_inexact
from unified.core.errors import ArgumentError, TracingError
from unified.core.handles import ArrayHandle
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import boxes
from unified.core.tree import exact_key
from unified.graph.function import GraphFunction
from unified.graph.ir import Graph, Value
from unified.graph.known import value_if_known
from unified.graph.passes.simplify import fold_constants, splice
from unified.graph.replay import call_graph
from unified.ops.control.python_state import PythonState
from unified.ops.control.staging import Body, NestedContext
from unified.solvers.solver_op import Method, solve

#: `algorithm(function, orders, *operands, **settings)`. See `solver_op` for the orders. `function`
#: takes the arguments of the user's, and then the parameters. If there is a second such function,
#: it is passed as `second`.
Algorithm: TypeAlias = Callable[..., Sequence[Tensor]]


def _fingerprint(graph: Graph) -> Hashable:
    """A key that is equal for graphs that compute the same, on the same lines of the user's."""
    names: dict[Value, Hashable] = {value: i for i, value in enumerate(graph.parameters)}
    names |= {x: exact_key(x.constant) for x in graph.constants if x not in names}
    nodes = []
    for i, node in enumerate(graph.nodes):
        settings = [
            _fingerprint(x) if isinstance(x, Graph) else exact_key(x)
            for x in node.attrs.values()
            if not (isinstance(x, GraphFunction) and node.subgraphs())
        ]
        inputs = [names[value] for value in node.inputs]
        nodes.append((node.op, node.origin, *node.attrs, *settings, *inputs))
        names |= {value: (i, j) for j, value in enumerate(node.outputs)}
    return *(x.spec for x in graph.parameters), *nodes, tuple(names[x] for x in graph.outputs)


@frozen
class Equation:
    """The graph of the user's function. Those that compute the same are equal."""

    graph: Graph = field(eq=False)
    _key: Hashable = field(init=False)

    @_key.default
    def _key_of_graph(self) -> Hashable:
        return _fingerprint(self.graph)

    def evaluate(self, *tensors: Tensor) -> Tensor:
        """The graph's one output."""
        return call_graph(self.graph, *tensors)[0]


@frozen
class AlgorithmKey:
    """The key of a method that runs an algorithm on the user's function."""

    algorithm: Algorithm
    equation: Equation
    settings: tuple[tuple[str, Hashable], ...]
    second: Equation | None = None

    def method(self, name: str) -> Method:
        """The method that has this key."""
        run = functools.partial(self.algorithm, self.equation.evaluate, **dict(self.settings))
        if self.second is not None:
            run = functools.partial(run, second=self.second.evaluate)
        return Method(name, run, self)


def _with_indices_fixed(graph: Graph, captured: list[Tensor]) -> tuple[Graph, list[Tensor]]:
    """Make constants of those captured tensors that are known integers. Also gives the others."""
    values, kept = [*graph.parameters[: len(graph.parameters) - len(captured)]], []
    for tensor, value in zip(captured, graph.parameters[len(values) :], strict=True):
        is_data = is_inexact(tensor.dtype) or value.spec.weak
        known = None if is_data else value_if_known(tensor.handle)
        values.append(value if known is None else Value.of(known))
        kept += [tensor] if known is None else []
    parameters = [x for x in values if x.constant is None]
    return fold_constants(Graph(graph.name, parameters, *splice(graph, tuple(values)))), kept


class Problem:
    """A function of tensors like `like` that gives one tensor, for the solver called `name`.

    It is traced on every call, so nothing that it reads can be stale. Its floating constants become
    parameters, as the tensors that it closes over do, so that new values reuse the compiled solver.
    But a sparse Jacobian has to know where data goes, so with `fixes_indices` known integers do
    not.
    """

    def __init__(
        self, name: str, function: Callable[..., Tensor], *like: Tensor, fixes_indices: bool = False
    ) -> None:
        self._name, self._function, frame = name, function, current_frame()
        self._equation: Equation | None = None
        self.parameters: list[Tensor] = []

        try:
            title = f"the function given to {name}"
            body = PythonState(title, "repeatedly", function).call_without_carry(
                lambda: Body(function, like, NestedContext(title))
            )
        except TracingError as error:
            if frame.has_values and not frame.watchers:
                return  # Nothing needs a graph, so the solver can call the Python function.
            error.add_note(
                f"To be differentiated or mapped, {name} traces its function, even eagerly. "
                "Build its result with un.array([a, b]) or as a list, not with np.array([a, b])"
            )
            raise
        if body.written:
            raise ArgumentError(
                f"the function given to {name} writes to a tensor from outside it, or draws random "
                "numbers, but it must give the same result whenever it is called; do that outside"
            )
        captured = list(body.captured.values())
        graph = body.graph([*body.arguments, *body.before(captured)], body.results)
        if fixes_indices:
            graph, captured = _with_indices_fixed(graph, captured)
        constants = [x for x in graph.constants if is_inexact(x.spec.dtype)]
        self._equation = Equation(evolve(graph, parameters=[*graph.parameters, *constants]))
        self.parameters = [*captured, *boxes(ArrayHandle(x.constant) for x in constants)]

    def evaluate(self, *tensors: Tensor) -> Tensor:
        """The function, of its own arguments and then the parameters."""
        return (self._equation.evaluate if self._equation else self._function)(*tensors)

    def solve(
        self,
        algorithm: Algorithm,
        *operands: Tensor,
        second: "Problem | None" = None,
        **settings: Hashable,
    ) -> Sequence[Tensor]:
        """The algorithm's results: as one op, unless a function could not be traced."""
        if self._equation is None or (second and second._equation is None):
            more = {"second": second.evaluate} if second else {}
            return algorithm(self.evaluate, (), *operands, **more, **settings)
        other = second._equation if second else None
        key = AlgorithmKey(algorithm, self._equation, (*settings.items(),), other)
        return solve(key.method(self._name), *operands)
