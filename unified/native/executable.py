"""A graph, compiled: planned, written as IR, and loaded."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from unified.core.dtypes import int64
from unified.core.spec import TensorSpec
from unified.graph.executor import Clock, Executable
from unified.graph.ir import Graph
from unified.native.emit.program import write_program
from unified.native.plan import plan
from unified.native.runtime.entry import callable_for
from unified.native.runtime.recycling import Recycler
from unified.native.runtime.threads import allowed_threads
from unified.native.target.machine import host_machine


class NativeExecutable(Executable):
    """Runs a graph as one function in machine code."""

    borrows_arguments = is_slow_to_compile = True

    def __init__(self, graph: Graph, clock: Clock | None = None) -> None:
        self._graph = graph
        planned = plan(graph, host_machine(), clocked=clock is not None)
        program = write_program(planned)
        if clock is not None and program.progress is not None:
            clock.sample(program.progress)
        self._text, self.host_ops = program.text, planned.host_ops
        outputs, threaded = [value.spec for value in graph.outputs], planned.is_threaded
        # Large outputs are passed in, after the parameters; the entry point makes the others.
        large, small = planned.recycled_outputs, planned.new_outputs
        given = [*(value.spec for value in graph.parameters), *(outputs[i] for i in large)]
        if threaded:
            given.insert(0, TensorSpec((), int64))  # The number of threads.
        entry = callable_for(planned, program, given, [outputs[i] for i in small], clock)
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
