"""Planning Fourier transforms: which rows each call of NumPy's loop takes, and in which task."""

from attrs import frozen

from unified.native.ir.fourier import Transform
from unified.native.plan.actions import Action
from unified.native.plan.planner import Planner
from unified.native.target import tuning
from unified.native.target.machine import task_count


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
    most_tasks = max(count // tuning.FEWEST_TRANSFORMS_IN_A_TASK, min(count, 2))
    tasks = min(task_count(work), most_tasks) if length <= tuning.LONGEST_SHARED_TRANSFORM else 1
    planner.count_work(work, tasks)
    rows = min(max(step.outer, step.inner), -(-count // tasks))
    return TransformCalls(step, step.inner > step.outer, rows, tasks)
