"""The "native" tracing implementation. LLVM is loaded only when something is compiled."""

from unified.core.implementations import register_tracing_implementation
from unified.core.process import lazy
from unified.graph.context import GraphContext
from unified.graph.executable import Executable
from unified.graph.ir import Graph


class NativeContext(GraphContext):
    """Records a graph, and compiles it to machine code."""

    def compile(self, graph: Graph) -> Executable:
        """The graph as one native function."""
        executable: Executable = lazy.load("unified.native.executable").executable_for(graph)
        return executable


register_tracing_implementation("native", NativeContext)
