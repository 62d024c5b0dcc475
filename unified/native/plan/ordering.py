"""Planning the steps that work row by row: how many tasks share the rows, with what memory."""

from attrs import frozen

from unified.core.dtypes import int64
from unified.native.ir.ordering import ArgSort, BinarySearch, RowStep, Sort
from unified.native.plan.actions import Action, Place
from unified.native.plan.planner import Planner
from unified.native.target import tuning
from unified.native.target.machine import task_count


@frozen(eq=False, repr=False)
class RowLoop(Action):
    """Runs a step on each of its rows."""

    step: RowStep
    tasks: int
    #: An equal part of it is each task's own.
    workspace: Place | None
    family = "ordering"


def most_candidates(step: ArgSort) -> int:
    """How many positions are gathered before they are sorted, and all but `count` are dropped."""
    return min(step.length, step.count + max(step.count, tuning.FEWEST_SPARE_CANDIDATES))


def _work(step: RowStep) -> int:
    depth = step.length.bit_length()
    match step:
        case Sort():
            return step.result.size * depth
        case ArgSort():
            return step.rows * (2 * step.length + 2 * most_candidates(step) * depth)
        case BinarySearch():
            return step.result.size * 2 * depth
        case _:
            return step.result.size * 4


def plan_step(planner: Planner, step: RowStep) -> Action:
    """The action that runs the step."""
    work = _work(step)
    tasks = min(task_count(work), step.rows, tuning.MOST_ROW_TASKS)
    planner.count_work(work, tasks)
    if isinstance(step, ArgSort) and step.count < step.length:
        nbytes = most_candidates(step) * int64.itemsize
        return RowLoop(step, tasks, planner.workspace(nbytes, tasks))
    return RowLoop(step, tasks, None)
