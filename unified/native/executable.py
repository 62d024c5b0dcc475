"""A graph, compiled."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from unified.core.dtypes import int64
from unified.core.spec import TensorSpec
from unified.graph.executor import Clock, Executable
from unified.graph.ir import Graph
from unified.native import array_rules, math_rules  # noqa: F401 (they register rules)
from unified.native.lowering import lower
from unified.native.machine import host_machine
from unified.native.program import Program
from unified.native.recycling import LEAST_RECYCLED_BYTES, Recycler
from unified.native.runtime import callable_for
from unified.native.threads import allowed_threads


class NativeExecutable(Executable):
    """Runs a graph as one function in machine code."""

    borrows_arguments = True

    def __init__(self, graph: Graph, clock: Clock | None = None) -> None:
        self._graph = graph
        block, outputs = lower(graph), [value.spec for value in graph.outputs]
        # Large outputs are passed in, after the parameters; the entry point makes the others.
        large = [i for i, y in enumerate(block.outputs) if y.nbytes >= LEAST_RECYCLED_BYTES]
        small = [i for i in range(len(outputs)) if i not in large]
        block = block._replace(outputs=[block.outputs[i] for i in (*large, *small)])
        program = Program(block, host_machine(), clock)
        self._text = program.text()
        self.host_ops = frozenset(program.host_ops)
        given = [*(value.spec for value in graph.parameters), *(outputs[i] for i in large)]
        threaded = program.is_threaded
        entry = callable_for(
            program,
            self._text,
            [*[TensorSpec((), int64)] * threaded, *given],
            [outputs[i] for i in small],
        )
        recyclers = [Recycler(outputs[i]) for i in large]
        order = np.argsort([*large, *small]).tolist()

        def prepared(*arguments: Any) -> Sequence[Any]:
            arrays = [recycler.array() for recycler in recyclers]
            arrays += entry(*([allowed_threads()] if threaded else ()), *arguments, *arrays)
            return [
                arrays[i].item() if y.weak else arrays[i]
                for i, y in zip(order, outputs, strict=True)
            ]

        self.run = prepared if large or threaded or any(y.weak for y in outputs) else entry

    def clocked(self, clock: Clock) -> Executable:
        """The graph compiled again, with calls of `clock` around each fused kernel."""
        return NativeExecutable(self._graph, clock)

    def source(self) -> str:
        """The LLVM IR, before LLVM's own passes."""
        return self._text
