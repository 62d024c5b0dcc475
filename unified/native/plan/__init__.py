"""Stage 5: from steps to a `Plan`, which is data, and prints. No IR has been written yet.

A plan says where each buffer lies, which updates are in place, what is hoisted out of loops, and
how each kernel's loops are nested and shared among tasks. Read `actions`, which it is made of, and
then `planner`. That asks `blocks` about updates and hoisting, `memory` for places, `nests` for
loops, and `repeats` for the kernels that can share their code. `versions` gives a kernel a second
version if its positions may wrap around.

`control`, `stacks`, `products`, `ordering`, `lapack` and `fourier` each plan one family of steps,
and load when a graph has one. `clocking` adds what a profile needs, and `listing` prints a plan.
"""

from collections.abc import Sequence

from attrs import evolve, frozen

from unified.core.tensor.inputs import ALIGNMENT
from unified.graph.ir import Graph
from unified.native.lower.lowering import lower
from unified.native.plan.actions import PlannedBlock
from unified.native.plan.blocks import in_place_updates
from unified.native.plan.planner import Planner
from unified.native.target import tuning
from unified.native.target.machine import Machine, host_machine


@frozen(eq=False, repr=False)
class Plan:
    """All that has been decided about how one graph runs."""

    block: PlannedBlock
    machine: Machine
    #: The positions of the graph's outputs that are large, and get memory from earlier calls. They
    #: come first among the block's outputs.
    recycled_outputs: Sequence[int]
    #: The positions of the others, which get new arrays.
    new_outputs: Sequence[int]
    #: How much scratch memory a run needs, with room to align it.
    scratch_bytes: int
    #: A rough count of the operations in one run.
    work: int
    #: Whether any action has several tasks.
    is_threaded: bool
    #: The op types that are left to their NumPy kernels.
    host_ops: frozenset[str]

    def __str__(self) -> str:
        from unified.native.plan.listing import listing

        return listing(self.block, self.scratch_bytes)


def plan(graph: Graph, machine: Machine | None = None, *, clocked: bool = False) -> Plan:
    """How a graph of fixed sizes will run, by default on this machine.

    If it is `clocked`, it reads a profile's clock around each step, or lets the profile sample it.
    """
    machine = machine or host_machine()
    block = lower(graph, machine, by_line=clocked)
    large = [i for i, y in enumerate(block.outputs) if y.nbytes >= tuning.LEAST_RECYCLED_BYTES]
    small = [i for i, y in enumerate(block.outputs) if y.nbytes < tuning.LEAST_RECYCLED_BYTES]
    block = evolve(block, outputs=[block.outputs[i] for i in (*large, *small)])
    planner = Planner(machine, clocked=clocked)
    planned = planner.plan_block(block, in_place_updates(block))
    return Plan(
        planned,
        machine,
        recycled_outputs=large,
        new_outputs=small,
        scratch_bytes=planner.arena.size + ALIGNMENT,
        work=planner.work,
        is_threaded=planner.is_threaded,
        host_ops=frozenset(planner.host_ops),
    )
