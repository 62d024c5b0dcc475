"""Planning Fourier transforms: which rows each call of NumPy's loop takes, and in which task."""

from attrs import frozen

from unified.native.ir.fourier import Transform
from unified.native.plan.actions import Action
from unified.native.plan.planner import Planner
from unified.native.target.machine import task_count

# Each call computes its own roots of unity, which takes about as long as one row does.
_FEWEST_ROWS_IN_A_TASK = 8


@frozen(eq=False, repr=False)
class TransformCalls(Action):
    """A call takes evenly spaced rows: up to `rows` along one of the two other axes."""

    step: Transform
    is_along_inner: bool
    rows: int
    tasks: int
    family = "fourier"


def plan_step(planner: Planner, step: Transform) -> Action:
    """The action that runs the step."""
    length, count = max(step.source.length, step.result.length), step.outer * step.inner
    work = count * length * length.bit_length()
    tasks = min(task_count(work), max(count // _FEWEST_ROWS_IN_A_TASK, min(count, 2)))
    planner.count_work(work, tasks)
    rows = min(max(step.outer, step.inner), -(-count // tasks))
    return TransformCalls(step, step.inner > step.outer, rows, tasks)
