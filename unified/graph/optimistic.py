"""Running derivatives without their guards, until they meet a value that is not finite."""

from collections.abc import Callable, Sequence
from typing import Any

from unified.core.process import lazy
from unified.core.process.caches import cached_property
from unified.graph.executable import Clock, Executable
from unified.graph.ir import Graph
from unified.graph.passes.checks import rely_on_checks
from unified.graph.passes.unguard import GuardsNeededError, unguard


class Optimistic(Executable):
    """Runs the quick program. Once that has given up, runs the careful one instead."""

    def __init__(self, quick: Executable, make_careful: Callable[[], Executable]) -> None:
        self._current, self._make_careful = quick, make_careful
        self.host_ops, self.borrows_arguments = quick.host_ops, quick.borrows_arguments
        self.is_slow_to_compile = quick.is_slow_to_compile

    def run(self, *arguments: Any) -> Sequence[Any]:
        """The graph's outputs for these arguments."""
        try:
            return self._current.run(*arguments)
        except GuardsNeededError:
            pass  # An error of the careful program is not to be chained to this one.
        self._current = careful = self._make_careful()
        return careful.run(*arguments)

    def clocked(self, clock: Clock) -> Executable:
        """Both programs, telling `clock` of their steps."""
        make_careful = self._make_careful
        return Optimistic(self._current.clocked(clock), lambda: make_careful().clocked(clock))

    def source(self) -> str:
        """The program that the next call runs."""
        return self._current.source()


def _may_have_backward_loops(graph: Graph) -> bool:
    """Such a loop unwinds a `While`, or is a scan that runs against another one."""
    nodes = [node for node in graph.walk() if node.op.unroll]
    directions = {node.attrs["reverse"] for node in nodes if node.op_type == "Scan"}
    return len(directions) > 1 or any(node.op_type == "Unwind" for node in nodes)


def with_taped_loops(graph: Graph) -> Graph:
    """The graph with its loops taped. That pass is loaded only for a graph that needs it."""
    if not _may_have_backward_loops(graph):
        return graph
    taped: Graph = lazy.load("unified.graph.passes.taping.pairs").tape_loops(graph)
    return taped


class Variants:
    """The graphs that are compiled for a recorded one. Each is made when it is first asked for."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    @cached_property
    def _checked(self) -> Graph:
        return rely_on_checks(self.graph)

    @cached_property
    def quick(self) -> Graph | None:
        """The one with checks in the place of its costly guards, if it has any."""
        unguarded = unguard(self._checked)
        return unguarded and with_taped_loops(unguarded)

    @cached_property
    def careful(self) -> Graph:
        """The one with all of its guards."""
        return with_taped_loops(self._checked)

    @property
    def first(self) -> Graph:
        """The one to start with."""
        return self.quick or self.careful


def optimistically(graph: Graph, compile: Callable[[Graph], Executable]) -> Executable:
    """`compile(graph)`, but costly guards are compiled only once a call needs them."""
    variants = Variants(graph)
    first = compile(variants.first)
    return Optimistic(first, lambda: compile(variants.careful)) if variants.quick else first
