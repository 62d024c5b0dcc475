"""Moving what a backward loop computes without its cotangents into the forward loop."""

from collections.abc import Callable, Iterator

from unified.graph.ir import Value
from unified.graph.passes.taping import costs
from unified.graph.passes.taping.blocks import (
    Block,
    Branch,
    Carry,
    Loop,
    Stacked,
    Step,
    recast,
    uncast,
)
from unified.graph.passes.taping.merging import Merger, can_move
from unified.graph.passes.taping.reversal import counter_stride, is_updated_in_parts


def forward_loop_of(loop: Loop, name: Callable[[Value], Value] = lambda x: x) -> Loop | None:
    """The loop whose carries this one visits in reverse, if there is one."""
    for row in loop.rows:
        array = name(row.array)
        if isinstance(array, Stacked) and isinstance(array.value, Carry):
            forward = array.step
            if isinstance(forward, Loop) and forward.reverse != loop.reverse:
                return forward
    return loop.unwinds


def _pairs_in(block: Block) -> Iterator[tuple[Loop, Loop]]:
    for step in block.steps:
        if isinstance(step, Loop) and (forward := forward_loop_of(step)):
            yield forward, step


def _least_history(forward: Loop, backward: Loop) -> float:
    """About the fewest bytes that one run of a loop has to store for its backward loop."""
    arrays = [row.array for row in backward.rows]
    read = {*map(uncast, backward.free_values())}
    read.update(x.value for x in arrays if isinstance(x, Stacked))
    per_step: float = sum(
        costs.ELEMENT_BYTES if is_updated_in_parts(carry) else carry.nbytes
        for carry in forward.carries
        if carry in read and counter_stride(carry) is None
    )
    per_step += sum(_least_history(*pair) for pair in _pairs_in(backward.body))
    return per_step * costs.steps_of(forward)


class Splitter:
    """Splits one backward loop, with the loops and branches in it."""

    def __init__(self, merger: Merger, forward: Loop) -> None:
        self._merger, self._outermost = merger, forward
        #: For each backward loop or branch, the forward one that computes for it.
        self.partners: dict[Step, Step] = {}

    def split_loop(self, backward: Loop, forward: Loop) -> None:
        """Leave in a backward loop only the steps that the forward one cannot run."""
        self.partners[backward], merger = forward, self._merger
        for row in backward.rows.copy():
            array = merger.name(row.array)
            if isinstance(array, Stacked) and array.step is forward:
                value = recast(array.value, row.spec, forward.body)
            elif forward.body.sees(array):
                value = forward.row_of(array)
            else:
                continue
            merger.renamed[row] = value
            backward.rows.remove(row)
        self._split_block(backward.body, forward.body)

    def _split_block(self, backward: Block, forward: Block) -> None:
        history: dict[Step, float] = {x: _least_history(x, y) for x, y in _pairs_in(backward)}
        left = []
        for step in backward.in_order():
            read = list(map(self._merger.name, step.free_values()))
            if not all(map(forward.sees, read)) or not can_move(step):
                left.append(step)
                self._split_inside(step, read, forward)
            elif step in history and not self._is_worth_storing(step, history[step], read, forward):
                left.append(step)
            else:
                self._merger.copy(step, forward)
        backward.steps = left

    def _is_worth_storing(self, loop: Step, history: float, read: list[Value], at: Block) -> bool:
        """Whether to keep an inner loop's history, or else to run it again from what it reads."""
        if history <= sum(x.nbytes for x in read if at.varies(x)):
            return True
        around = costs.frequency(at, self._outermost)
        is_bounded = costs.has_fixed_counts(loop) and costs.has_fixed_counts(self._outermost)
        return is_bounded and history * around <= costs.HISTORY_BUDGET

    def _split_inside(self, step: Step, read: list[Value], block: Block) -> None:
        """Split a branch or a loop that stays, with a partner in the forward `block`."""
        merger = self._merger
        if isinstance(step, Branch) and block.sees(merger.name(step.predicate)):
            self.partners[step] = host = merger.branch_like(step, block)
            for side, target in zip(step.sides, host.sides, strict=True):
                self._split_block(side, target)
        if not isinstance(step, Loop):
            return
        forward = forward_loop_of(step, merger.name)
        if forward is not None:
            forward = merger.hosts.get(forward, forward)
            if forward.block is block:
                self.split_loop(step, forward)
        elif step.length is not None and any(
            block.sees(x) and block.varies(x) and x.nbytes > costs.bytes_read(step) for x in read
        ):
            # It needs no history, yet reads parts of an array that is too large to keep for it.
            self.split_loop(step, merger.new_host(step, block, reverse=not step.reverse))
