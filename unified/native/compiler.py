"""Taking a graph through the stages. A process that finds its code in a cache never loads this."""

import sys
from functools import partial

from unified.core.process.progress import report
from unified.graph.executable import Clock
from unified.graph.ir import Graph
from unified.native.emit import program as emitted
from unified.native.ir.steps import HostCall
from unified.native.plan import plan
from unified.native.plan.actions import ClockReading
from unified.native.runtime import jit
from unified.native.runtime.binary import Binary, Callback
from unified.native.target import externals, tuning
from unified.native.target.machine import Machine


def _callback(purpose: emitted.Callback, clock: Clock | None) -> Callback:
    match purpose:
        case HostCall(node=node):
            return node
        case ClockReading(nodes, is_start):
            assert clock is not None
            return partial(clock.read, nodes, is_start)
        case emitted.SignalCheck():
            return None


def compile_graph(graph: Graph, machine: Machine, clock: Clock | None = None) -> Binary:
    """The graph as machine code, which tells `clock` of each fused kernel if there is one."""
    report("planning loops")
    planned = plan(graph, machine, clocked=clock is not None)
    if planned.scratch_bytes > sys.maxsize:
        raise MemoryError(f"unable to allocate {planned.scratch_bytes} bytes for temporary values")
    report("writing LLVM IR")
    program = emitted.write_program(planned)
    if clock is not None and program.progress is not None:
        clock.sample(program.progress)
    codes = []
    for number, (text, effort) in enumerate(program.units, 1):
        report(f"machine code, part {number} of {len(program.units)}")
        codes.append(jit.cached_code(text, effort))
    return Binary(
        codes,
        externals.named_in(program.text),
        list(program.constants),
        [(_callback(purpose, clock), count) for purpose, count in program.callbacks],
        planned.recycled_outputs,
        planned.new_outputs,
        planned.scratch_bytes,
        planned.is_threaded,
        sorted(planned.host_ops),
        is_long=planned.work >= tuning.LEAST_WORK_UNLOCKED or program.progress is not None,
    )


def source_of(graph: Graph, machine: Machine, *, clocked: bool) -> str:
    """The LLVM IR that `compile_graph` compiles."""
    return emitted.write_program(plan(graph, machine, clocked=clocked)).text
