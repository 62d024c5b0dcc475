"""Compiled code that outlasts one fit, so that the next one, on other data, compiles nothing."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from unified.core.handles import Array
from unified.core.process.caches import Cache
from unified.function.api import Function
from unified.function.call import Call
from unified.function.entries import Entry, StatefulEntry
from unified.graph.executable import Clock, Executable
from unified.graph.function import GraphFunction
from unified.graph.ir import Graph, Value
from unified.graph.passes.simplify import simplify, splice
from unified.solvers.problem import Equation

_MOST_PROGRAMS_KEPT = 64
_programs: Cache[Executable] = Cache(_MOST_PROGRAMS_KEPT)


def _is_structure(values: Array) -> bool:
    """Whether a compiler makes use of a constant, as of the zeros in a derivative or of a range."""
    flat = values.ravel()
    if not flat.size or (values.dtype.kind in "iu" and len(np.unique(np.diff(flat))) <= 1):
        return True
    return bool(flat[0] in (0, 1, -1, np.inf, -np.inf) and np.all(flat == flat[0]))


def _data_in(graph: Graph) -> list[Value]:
    """The constants that may well differ in the next fit, and that lose nothing as parameters."""
    exponents = {node.inputs[1] for node in graph.nodes if node.op_type == "Pow"}
    others = [x for x in graph.constants if x not in exponents]
    return [x for x in others if not _is_structure(np.asarray(x.constant))]


class _WithData(Executable):
    """A program, with its last arguments given."""

    def __init__(self, program: Executable, data: list[Any]) -> None:
        self._program, self._data = program, data
        self.host_ops, self.borrows_arguments = program.host_ops, program.borrows_arguments
        self.run = lambda *arguments: program.run(*arguments, *data)

    def source(self) -> str:
        return self._program.source()

    def clocked(self, clock: Clock) -> Executable:
        return _WithData(self._program.clocked(clock), self._data)


def _shared_executable(function: GraphFunction) -> Executable:
    """Compiles its graph with the data as parameters, unless that was done for an equal graph."""
    graph = simplify(function.graph)
    data = _data_in(graph)
    parameters = (*graph.parameters, *[Value(x.spec) for x in data])
    opened = Graph(graph.name, [*graph.parameters, *data], graph.nodes, graph.outputs)
    general = Graph(graph.name, parameters, *splice(opened, parameters))
    key = Equation(general), function.implementation
    program = _programs.get(key) or _programs.put(key, function._compiled(general))
    return _WithData(
        program, [x.constant if x.spec.weak else np.asarray(x.constant, order="C") for x in data]
    )


class SharingFunction(Function[..., Any]):
    """`un.function`, for a function that is made anew for each fit."""

    def __init__(self, python: Callable[..., object]) -> None:
        super().__init__(python, {"input_signature": None, "static": [], "implementation": None})

    def _entry(self, call: Call, carried: frozenset[Hashable] | None) -> Entry | StatefulEntry:
        entry = super()._entry(call, carried)
        if isinstance(entry, Entry) and "_executable" not in vars(entry.trace.function):
            entry.trace.function._executable = _shared_executable(entry.trace.function)
        return entry
