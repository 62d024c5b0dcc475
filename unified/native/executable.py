"""A graph as a function in machine code: found in a cache or compiled, and then loaded."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from unified.core.dtypes import int64
from unified.core.process import lazy
from unified.core.spec import TensorSpec
from unified.graph.executable import Clock, Executable
from unified.graph.fingerprint import Fingerprint, NoFingerprintError
from unified.graph.ir import Graph
from unified.graph.optimistic import Optimistic, Variants
from unified.native.runtime import graph_cache
from unified.native.runtime.binary import Binary
from unified.native.runtime.entry import callable_for
from unified.native.runtime.recycling import Recycler
from unified.native.runtime.threads import allowed_threads
from unified.native.target.machine import host_machine

_COMPILER = "unified.native.compiler"


def _runner(graph: Graph, binary: Binary, code: graph_cache.Loaded) -> Callable[..., Sequence[Any]]:
    outputs, threaded = [value.spec for value in graph.outputs], binary.is_threaded
    # Large outputs are passed in, after the parameters; the entry point makes the others.
    large, small = binary.recycled_outputs, binary.new_outputs
    given = [*(value.spec for value in graph.parameters), *(outputs[i] for i in large)]
    if threaded:
        given.insert(0, TensorSpec((), int64))  # The number of threads.
    entry = callable_for(binary, code.library, given, [outputs[i] for i in small])
    recyclers = [Recycler(outputs[i]) for i in large]
    order = np.argsort([*large, *small]).tolist()

    def prepared(*arguments: Any) -> Sequence[Any]:
        arrays = [recycler.array() for recycler in recyclers]
        arrays += entry(*([allowed_threads()] if threaded else ()), *arguments, *arrays)
        return [
            arrays[i].item() if y.weak else arrays[i] for i, y in zip(order, outputs, strict=True)
        ]

    return prepared if large or threaded or any(y.weak for y in outputs) else entry


class NativeExecutable(Executable):
    """Runs a graph as one function in machine code."""

    borrows_arguments = is_slow_to_compile = True

    def __init__(
        self,
        variants: Variants,
        fingerprint: Fingerprint | None,
        *,
        careful: bool,
        clock: Clock | None = None,
    ) -> None:
        """Unless it is to be `careful`, it is the quick variant if there is one."""
        self._variants, self._careful, self._clock = variants, careful, clock
        self._machine = host_machine()
        variant = "careful" if careful else "first"
        binary, self._code = graph_cache.cached(fingerprint, variant, self._machine, self._compile)
        self.host_ops, self.is_optimistic = frozenset(binary.host_ops), binary.is_optimistic
        self.run = _runner(variants.graph, binary, self._code)

    def _graph(self) -> Graph:
        return self._variants.careful if self._careful else self._variants.first

    def _compile(self) -> Binary:
        graph = self._graph()
        binary: Binary = lazy.load(_COMPILER).compile_graph(graph, self._machine, self._clock)
        return binary._replace(is_optimistic=not self._careful and graph is self._variants.quick)

    def clocked(self, clock: Clock) -> Executable:
        """The graph compiled again, with calls of `clock` around each fused kernel."""
        return NativeExecutable(self._variants, None, careful=self._careful, clock=clock)

    def source(self) -> str:
        """The LLVM IR, before LLVM's own passes."""
        write = lazy.load(_COMPILER).source_of
        return str(write(self._graph(), self._machine, clocked=self._clock is not None))


def executable_for(graph: Graph) -> Executable:
    """What runs a graph. Costly guards are compiled only once a call needs them."""
    variants, fingerprint = Variants(graph), None
    with contextlib.suppress(NoFingerprintError):
        fingerprint = Fingerprint(graph)
    first = NativeExecutable(variants, fingerprint, careful=False)
    if not first.is_optimistic:
        return first
    return Optimistic(first, lambda: NativeExecutable(variants, fingerprint, careful=True))
