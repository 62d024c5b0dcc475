"""The "mlir" tracing implementation. Its rules are loaded only when something is compiled."""

from unified.core.implementations import register_tracing_implementation
from unified.core.process import lazy
from unified.graph.context import GraphContext
from unified.graph.executable import Executable
from unified.graph.ir import Graph


class MlirContext(GraphContext):
    """Records a graph, and emits it as StableHLO."""

    def compile(self, graph: Graph) -> Executable:
        """The graph as StableHLO, which is compiled when it first runs."""
        executable: Executable = lazy.load("unified.mlir.executable").MlirExecutable(graph)
        return executable


register_tracing_implementation("mlir", MlirContext)
