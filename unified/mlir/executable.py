"""A graph as compiled parts, with the ops that have no StableHLO form between them."""

import collections
from collections.abc import Sequence
from typing import Any

import numpy as np
from attrs import evolve

from unified.core.opdef import OpDef
from unified.core.process.caches import cached_property
from unified.core.process.config import config
from unified.graph.complex_pairs.splitting import split_complex_values
from unified.graph.executable import Executable
from unified.graph.executor import NumpyExecutable
from unified.graph.ir import Graph, Node, Value, free_values
from unified.mlir import array_rules, control, functions, math_rules  # noqa: F401 (they register rules)
from unified.mlir.emitter import RULES, can_emit, emit, in_primitives
from unified.mlir.pjrt import Loaded


class _Part:
    """A graph that is all StableHLO. Its only effect is that it may raise."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self.text, self._is_flagged = emit(graph)
        self._loaded: dict[str, Loaded] = {}

    @cached_property
    def _in_numpy(self) -> NumpyExecutable:
        return NumpyExecutable(self._graph)

    def after_failure(self, *arguments: Any) -> Sequence[Any]:
        """NumPy comes to the check that failed, and raises the eager error."""
        return self._in_numpy.run(*arguments)

    def run(self, *arguments: Any) -> Sequence[Any]:
        graph, platform = self._graph, config.pjrt_platform
        if platform not in self._loaded:
            self._loaded[platform] = Loaded(self.text, platform)
        pairs = zip(arguments, graph.parameters, strict=True)
        results = self._loaded[platform]([np.asarray(x, value.spec.dtype) for x, value in pairs])
        if self._is_flagged and results.pop():
            return self.after_failure(*arguments)
        outputs = zip(results, graph.outputs, strict=True)
        return [y.item() if value.spec.weak else y for y, value in outputs]

    def as_node(self) -> Node:
        """A node whose kernel runs this part."""
        graph = self._graph
        op = OpDef(
            "StableHLO",
            self.run,
            lambda *specs: [value.spec for value in graph.outputs],
            arity=None,
            several_outputs=True,
            can_raise=lambda *specs: graph.has_effect,
            reusable=False,
        )
        return Node(op, {}, tuple(graph.parameters), tuple(graph.outputs))


def _stages(graph: Graph) -> list[tuple[bool, list[Node]]]:
    """The nodes in groups that are on the host and compiled in turn, each as early as it can be."""
    stages: dict[int, list[Node]] = collections.defaultdict(list)  # The odd ones are on the host.
    made_in: dict[Value, int] = {}
    last_ordered = 0
    for node in graph.nodes:
        on_host = not can_emit(node)
        # A loop keeps its place too: it may end only because a check before it has passed.
        is_ordered = on_host or node.has_effect or bool(node.subgraphs())
        stage = max((made_in.get(x, 0) for x in node.inputs), default=0)
        if is_ordered:
            stage = max(stage, last_ordered)
        if (stage % 2 == 1) != on_host:
            stage += 1
        stages[stage].append(node)
        made_in.update(dict.fromkeys(node.outputs, stage))
        last_ordered = stage if is_ordered else last_ordered
    return [(stage % 2 == 1, stages[stage]) for stage in sorted(stages)]


def _cut_out(graph: Graph, nodes: Sequence[Node]) -> Graph:
    """Some of a graph's nodes, as a function from what they read to what the rest reads."""
    inside = set(nodes)
    wanted = {
        *graph.outputs,
        *(x for node in graph.nodes if node not in inside for x in node.inputs),
    }
    outputs = [y for node in nodes for y in node.outputs if y in wanted]
    return Graph(graph.name, free_values(nodes), nodes, outputs)


class MlirExecutable(Executable):
    """Runs a graph through PJRT: as one module, unless some of its ops need the host."""

    def __init__(self, graph: Graph) -> None:
        self._name, self.host_ops = graph.name, frozenset()
        self._parts: list[_Part] = []
        if graph.has_complex_values:
            graph = split_complex_values(graph, RULES)
        graph = in_primitives(graph)
        if all(map(can_emit, graph.nodes)):
            self._parts.append(_Part(graph))
            self.run = self._parts[0].run
        else:
            self.run = NumpyExecutable(self._in_parts(graph)).run

    def _in_parts(self, graph: Graph) -> Graph:
        """The graph with one node for each compiled part, also in the loops that the host runs."""
        nodes = []
        for on_host, group in _stages(graph):
            if on_host:
                self.host_ops |= {node.op_type for node in group}
                nodes += [node.map_subgraphs(self._in_parts) for node in group]
            else:
                self._parts.append(_Part(_cut_out(graph, group)))
                nodes.append(self._parts[-1].as_node())
        return evolve(graph, nodes=nodes)

    def source(self) -> str:
        """The StableHLO module of each part, with MLIR's separator between them."""
        # Names are the user's own text, and `ascii` keeps each on its line of comment.
        lines = [f"// {self._name!a}"]
        if self.host_ops:
            lines.append(f"// On the host: {', '.join(map(ascii, sorted(self.host_ops)))}")
        return "\n".join([*lines, "\n// -----\n".join(part.text for part in self._parts), ""])
