"""Planning calls of LAPACK. They take no threads, as each call of OpenBLAS takes a lock."""

from attrs import frozen

from unified.core.dtypes import float64
from unified.native.ir.lapack import EachMatrix
from unified.native.plan.actions import Action, Place
from unified.native.plan.planner import Planner


@frozen(eq=False, repr=False)
class MatrixLoop(Action):
    """Runs a step's routines on each matrix in turn."""

    step: EachMatrix
    workspace: Place | None
    family = "lapack"


def plan_step(planner: Planner, step: EachMatrix) -> Action:
    """The action that runs the step."""
    largest = max(buffer.size for buffer in step.buffers) // step.count
    planner.count_work(step.count * (100 + int(largest**1.5)))
    nbytes = step.workspace * float64.itemsize
    return MatrixLoop(step, planner.workspace(nbytes) if nbytes else None)
