"""Compiled code that outlasts one fit, so that the next one, on other data, compiles nothing."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from unified.core.dtypes import is_inexact
from unified.core.handles import Array
from unified.core.process.caches import Cache
from unified.function.api import Function
from unified.function.call import Call
from unified.function.entries import Entry, StatefulEntry
from unified.graph.executor import Clock, Executable
from unified.graph.function import GraphFunction
from unified.graph.ir import Graph, Value
from unified.graph.passes.simplify import simplify, splice
from unified.solvers.problem import Equation

_MOST_PROGRAMS_KEPT = 64
_programs: Cache[Executable] = Cache(_MOST_PROGRAMS_KEPT)


def _is_one_whole_number(values: Array) -> bool:
    """Derivatives are full of zeros, ones and infinities, which a compiler simplifies."""
    first = values.flat[0]
    return bool(first == np.floor(float(first.real)) and np.all(values == first))


def _data_in(graph: Graph) -> list[Value]:
    """The constants that may well differ in the next fit, and of which a compiler makes no use."""
    useful: set[Value] = set()
    for node in graph.nodes:
        if node.op_type == "Pow":
            useful.add(node.inputs[1])
        elif not (node.op.operand_dtypes and is_inexact(node.outputs[0].spec.dtype)):
            useful.update(x for x in node.inputs if not is_inexact(x.spec.dtype))  # As positions.
    others = [x for x in graph.constants if x not in useful and x.spec.size]
    return [x for x in others if not _is_one_whole_number(np.asarray(x.constant))]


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
