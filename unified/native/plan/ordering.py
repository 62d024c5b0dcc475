"""Planning the steps that work row by row: how many tasks share the rows, with what memory."""

from attrs import frozen

from unified.native.ir.ordering import BinarySearch, MergeSort, RowStep
from unified.native.plan.actions import Action, Place
from unified.native.plan.planner import Planner
from unified.native.target import tuning
from unified.native.target.machine import task_count

#: What a sort moves about: a key, and the position that it came from.
SORTED_PAIR_BYTES = 16


@frozen(eq=False, repr=False)
class RowLoop(Action):
    """Runs a step on each of its rows."""

    step: RowStep
    tasks: int
    #: An equal part of it is each task's own.
    workspace: Place | None
    family = "ordering"


def _work_per_element(step: RowStep) -> int:
    match step:
        case MergeSort():
            return 8 * step.length.bit_length()
        case BinarySearch():
            return 2 * step.length.bit_length()
        case _:
            return 4


def plan_step(planner: Planner, step: RowStep) -> Action:
    """The action that runs the step."""
    work = step.result.size * _work_per_element(step)
    tasks = min(task_count(work), step.rows, tuning.MOST_ROW_TASKS)
    planner.count_work(work, tasks)
    if isinstance(step, MergeSort):
        return RowLoop(step, tasks, planner.workspace(2 * step.length * SORTED_PAIR_BYTES, tasks))
    return RowLoop(step, tasks, None)
