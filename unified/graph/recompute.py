"""Running code again for its derivative, without doing again what it did the first time."""

from attrs import frozen

from unified.core.context import AbstractOperation
from unified.core.errors import GradientError
from unified.core.handles import Handle
from unified.core.opdef import Attrs, OpDef
from unified.core.tensor import Tensor
from unified.core.wrapping import WrappingContext
from unified.graph.function import GraphFunction
from unified.graph.ir import Graph
from unified.graph.replay import call_graph, inline


class _Skipped(AbstractOperation):
    def execute(self, *handles: Handle) -> tuple[Handle, ...]:
        return ()


@frozen(eq=False)
class _InlinedCall(AbstractOperation):
    context: "RecomputeContext"
    graph: Graph

    def execute(self, *handles: Handle) -> tuple[Handle, ...]:
        with self.context:
            return inline(self.graph, handles)


class RecomputeContext(WrappingContext):
    """Leaves out the ops that run once, such as prints, and refuses those that cannot run twice."""

    spans_subgraphs = True

    def build_operation(self, op: OpDef, attrs: Attrs) -> AbstractOperation:
        """The op as it is, unless running it again would show."""
        if not op.repeatable:
            raise GradientError(
                f"this derivative runs the code around {op.name.lower()} again, which would take "
                f"another item. {op.name} outside the loop, branch, checkpoint or Jacobian that is "
                "differentiated"
            )
        if op.runs_once:
            return self.outer.context.create_operation("Identity") if op.transparent else _Skipped()
        if op.name == "Call":
            function: GraphFunction = attrs["function"]
            if function.graph.stateful:
                return _InlinedCall(self, function.graph)
        return self.outer_operation(op, attrs)


def run_again(graph: Graph, *inputs: Tensor) -> list[Tensor]:
    """The outputs of a graph that has run before, and so has printed what it prints."""
    with RecomputeContext():
        return call_graph(graph, *inputs)
