"""For a profile: which steps are timed, which are sampled, and which are left alone."""

from collections.abc import Sequence

from unified.graph.ir import Node
from unified.native.ir.steps import Block, Copy, HostCall, IndexCheck, Kernel, Step
from unified.native.plan.actions import AnyAction, ClockReading, Sampled
from unified.native.target import tuning

# In additions: a load, and a step or a comparison.
_COSTLIEST_COUNTING = 3


def _nodes_of(*steps: Step) -> list[Node]:
    return [*dict.fromkeys(node for x in steps for buffer in x.writes() for node in buffer.sources)]


def _only_counts(step: Step) -> bool:
    """Whether it advances or checks an index. Showing that would take longer than doing it."""
    if not isinstance(step, Kernel):
        return isinstance(step, IndexCheck)
    return step.size == 1 and all(
        x.value.dtype.kind in "ib" and x.value.cost <= _COSTLIEST_COUNTING for x in step.stores
    )


def one_line_in(step: Step) -> list[Node]:
    """If a step is a loop whose work is on scalars and all on one line, the nodes of that work.

    Such a loop is sampled as a whole. That tells as much, and leaves LLVM free to vectorise it.
    """
    if not isinstance(body := getattr(step, "body", None), Block):
        return []
    # A copy comes before each write to an array, and is nearly always left out.
    work = [x for x in body.steps if not (_only_counts(x) or isinstance(x, Copy))]
    if not all(isinstance(x, Kernel) and x.size == 1 for x in work):
        return []
    lines = {buffer.sources[-1].line for x in work for buffer in x.writes() if buffer.sources}
    return _nodes_of(*work) if len(lines) == 1 else []


def with_clock(
    step: Step, actions: Sequence[AnyAction], work: int, *, in_loop: bool
) -> Sequence[AnyAction]:
    """A step's actions, which do this much work, with what a profile needs to find their time."""
    if line := one_line_in(step):
        actions = [Sampled(line, actions, ())]
    if not (nodes := _nodes_of(step)):
        return actions
    if in_loop:
        if _only_counts(step) or getattr(step, "family", None) == "control":
            return actions  # An inner loop or a branch counts as the steps that are in it.
        calls_python = isinstance(step, HostCall) and step.only_if is None
        if work < tuning.LEAST_CLOCKED_WORK and not calls_python:
            return [Sampled(nodes, actions, [*step.writes()])]
    return [ClockReading(nodes, is_start=True), *actions, ClockReading(nodes, is_start=False)]
