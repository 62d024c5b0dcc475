"""Adding steps to a block, unless it computes the same already.

A loop or a branch that takes the same course as one that is there becomes a part of it. So an array
that both update is updated once, and in place.
"""

from collections.abc import Hashable, Sequence

from unified.graph.ir import Value
from unified.graph.passes.taping.blocks import (
    START,
    Block,
    Branch,
    Carry,
    Loop,
    Plain,
    Rank,
    Step,
    changes_only_weakness,
    recast,
)
from unified.graph.passes.taping.equality import are_equal, signature


def _can_raise(step: Step) -> bool:
    return any(
        each.op.can_raise(*[x.spec for x in each.inputs], **each.attrs)
        for each in step.walk()
        if isinstance(each, Plain) and each.op.can_raise
    )


def can_move(step: Step) -> bool:
    """Whether a step gives the same wherever it runs, and nothing is meant to hold it back."""
    for each in step.walk():
        if isinstance(each, Loop) and each.unwinds:
            return False
        if isinstance(each, Plain) and (
            each.op.stateful or each.op.unroll or each.op.name == "Barrier"
        ):
            return False
    return True


class Merger:
    """Copies steps into blocks, and remembers what became of them."""

    def __init__(self) -> None:
        #: For each value of a step that was copied, the value that stands for it.
        self.renamed: dict[Value, Value] = {}
        #: For each loop that was copied, the one that it became a part of.
        self.hosts: dict[Loop, Loop] = {}
        self._known: dict[Block, dict[Hashable, Plain]] = {}
        #: The latest of the copied steps that can raise. What may fail or never end stays after it.
        self._last_check: dict[Block, Rank] = {}

    def name(self, value: Value) -> Value:
        """What stands for a value."""
        return self.renamed.get(value, value)

    def copy(self, step: Step, block: Block) -> None:
        """Compute a step's outputs in a block that sees all that it reads."""
        if isinstance(step, Plain):
            host: Step | None = self._copy_plain(step, block)
        elif isinstance(step, Branch):
            host = self._copy_branch(step, block)
        else:
            assert isinstance(step, Loop)
            host = self.find_loop(step, block) or self.new_host(step, block)
            self.merge_loop(step, host)
        if host and _can_raise(step):
            self._last_check[block] = max(host.rank, self._last_check.get(block, START))

    def add(self, step: Plain, block: Block) -> Plain:
        """A step that gives what this new one would, as early as it can run."""
        if block not in self._known:
            self._known[block] = {signature(x): x for x in block.steps if isinstance(x, Plain)}
        key = signature(step)
        if key not in self._known[block]:
            after = self._rank_after(step.inputs, block, checked=_can_raise(step))
            self._known[block][key] = block.insert(step, after)
        return self._known[block][key]

    def _rank_after(self, values: Sequence[Value], block: Block, *, checked: bool) -> Rank:
        earliest = self._last_check.get(block, START) if checked else START
        return max([earliest, *map(block.rank_of, values)])

    def _copy_plain(self, step: Plain, block: Block) -> Plain | None:
        inputs = list(map(self.name, step.inputs))
        if changes_only_weakness(step):
            self.renamed[step.outputs[0]] = recast(inputs[0], step.outputs[0].spec, block)
            return None
        host = self.add(step.on(inputs), block)
        self.renamed.update(zip(step.outputs, host.outputs, strict=True))
        return host

    def new_host(self, step: Loop, block: Block, *, reverse: bool | None = None) -> Loop:
        """An empty loop in a block, after all that is there of what this loop reads."""
        host = Loop(step.origin, step.length, step.reverse if reverse is None else reverse)
        return block.insert(host, self._rank_after(self._read_by(step), block, checked=True))

    def _read_by(self, step: Step) -> list[Value]:
        return list(map(self.name, step.free_values()))

    def branch_like(self, branch: Branch, block: Block, needs: Sequence[Value] = ()) -> Branch:
        """The branch on the same predicate that reads the most of the same values, or a new one.

        It runs after the values that it `needs`.
        """
        predicate, read = self.name(branch.predicate), self._read_by(branch)
        after = self._rank_after(needs, block, checked=False)
        twins = [
            x
            for x in block.steps
            if isinstance(x, Branch) and x.predicate is predicate and x.rank > after
        ]
        if twins:
            return max(twins, key=lambda x: len(set(x.free_values()).intersection(read)))
        after = self._rank_after(read, block, checked=True)
        return block.insert(Branch(branch.origin, predicate), after)

    def _copy_branch(self, branch: Branch, block: Block) -> Branch:
        host = self.branch_like(branch, block, self._read_by(branch))
        for side, target in zip(branch.sides, host.sides, strict=True):
            for step in side.in_order():
                self.copy(step, target)
        for result in branch.results:
            self.renamed[result] = host.result(list(map(self.name, result.sides)), result.spec)
        return host

    def find_loop(self, loop: Loop, block: Block) -> Loop | None:
        """The other loop in a block that shares the most carries with this one, if any does."""
        after, best, most = self._rank_after(self._read_by(loop), block, checked=False), None, 0
        for other in block.steps:
            if other is loop or not isinstance(other, Loop) or other.rank <= after:
                continue
            if (loop.block is block and other.rank > loop.rank) or other.length != loop.length:
                continue
            shared = sum(self._twin_carry(carry, other) is not None for carry in loop.carries)
            if shared > most:
                best, most = other, shared
        return best

    def _twin_carry(self, carry: Carry, host: Loop) -> Carry | None:
        return next((other for other in host.carries if are_equal(carry, other, self.name)), None)

    def merge_loop(self, loop: Loop, host: Loop) -> None:
        """Make a loop that takes the same steps compute this one's outputs too."""
        self.hosts[loop] = host
        twins = [self._twin_carry(carry, host) for carry in loop.carries]
        added = []
        for carry, twin in zip(loop.carries, twins, strict=True):
            if twin is None:
                added.append((carry, twin := host.carry(self.name(carry.first), carry.spec)))
            self.renamed[carry], self.renamed[carry.last] = twin, twin.last
        for row in loop.rows:
            self.renamed[row] = host.row_of(self.name(row.array))
        for step in loop.body.in_order():
            self.copy(step, host.body)
        for carry, twin in added:
            twin.following = self.name(carry.following)
        for stacked in loop.stacked:
            self.renamed[stacked] = host.stack(self.name(stacked.value))
