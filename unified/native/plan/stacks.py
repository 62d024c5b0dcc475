"""Planning pushes and pops, whose memory grows as the code runs."""

from attrs import frozen

from unified.native.ir.stacks import StackStep
from unified.native.plan.actions import Action
from unified.native.plan.planner import Planner


@frozen(eq=False, repr=False)
class StackAccess(Action):
    """Pushes or pops a record."""

    step: StackStep
    family = "stacks"


def plan_step(planner: Planner, step: StackStep) -> Action:
    """The action that runs the step."""
    planner.count_work(sum(buffer.size for buffer in step.buffers))
    return StackAccess(step)
