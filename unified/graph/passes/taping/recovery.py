"""Rewriting a backward loop, so that it gets each value of the forward one that it reads.

Start at `rewrite_loop`. Each backward block is emptied, and its steps are put back in order, with
every operand passed through `_Recovery.get`. That gets a forward value in one of four ways:

- it is stored, as a row of a scan's output or on a stack;
- it is computed again from its operands, which are brought to hand first;
- it follows from the number of the step, if it is a counter or a row;
- it is a state of an array, which is *rewound*: the later writes are undone, the last one first.
"""

import functools
from collections.abc import Mapping, Sequence

import numpy as np
from attrs import frozen, mutable

from unified.core.opdef import find_op
from unified.graph.ir import Value
from unified.graph.passes.taping import costs
from unified.graph.passes.taping.blocks import (
    Block,
    Branch,
    Carry,
    Last,
    Local,
    Loop,
    Plain,
    Result,
    Row,
    Step,
    cast_like,
)
from unified.graph.passes.taping.merging import Merger
from unified.graph.passes.taping.residuals import Choice
from unified.graph.passes.taping.reversal import READ_OF_WRITE, counter_stride, states
from unified.graph.passes.taping.stacks import POP, POP_PART, PUSH, PUSH_PART, Stack


@frozen
class Taping:
    """What is decided about one backward loop, and those inside it."""

    merger: Merger
    #: For each backward loop or branch, the forward one that computes for it.
    partners: Mapping[Step, Step]
    choice: Choice


@mutable(eq=False)
class _Rewinding:
    """An array whose writes are being undone."""

    #: What the forward block makes of it, from its start to its end.
    states: Sequence[Value]
    #: The position of the state that has been reached.
    reached: int


def _integer(number: int) -> Value:
    return Value.of(np.asarray(number, np.int64))


def _sources(value: Local) -> Sequence[Value]:
    """What computing a value again would read."""
    if isinstance(value, Row):
        return [value.array]
    return value.step.inputs if isinstance(value.step, Plain) else []


class _Recovery:
    """Rewrites one backward block. Each value is got just before its first use."""

    def __init__(
        self, taping: Taping, forward: Block, backward: Block, outer: "_Recovery | None"
    ) -> None:
        self._taping, self._outer = taping, outer
        self._forward, self._backward = forward, backward
        assert backward.owner is not None
        self._origin = backward.owner.origin
        self._steps = backward.take_steps()
        #: The forward steps whose backward ones are still to come, or are being written.
        self._awaited = [taping.partners[x] for x in self._steps if x in taping.partners]
        #: For each forward value that has been recovered, what stands for it.
        self._at_hand: dict[Value, Value] = {}
        #: The arrays that are being rewound, each under all of its states.
        self._rewinding: dict[Value, _Rewinding] = {}

    def _apply(self, op_type: str, *inputs: Value, **attrs: object) -> Value:
        step = Plain.of(op_type, *inputs, origin=self._origin, **attrs)
        return self._backward.append(step).outputs[0]

    def _like(self, value: Value, like: Value) -> Value:
        if value.spec == like.spec:
            return value
        return self._backward.append(cast_like(value, like.spec, self._origin)).outputs[0]

    def from_outside(self, value: Value) -> Value:
        """What stands for a value just before this block's loop or branch."""
        return self._outer.get(value) if self._outer else self._taping.merger.name(value)

    def get(self, value: Value) -> Value:
        """What stands for a value of either loop, at the end of the backward block so far."""
        value = self._taping.merger.name(value)
        if value in self._rewinding:
            self._rewind_to(value)
        elif not self._is_own(value):
            return self.from_outside(value)
        pending = [value]
        while pending:  # A step may be too long for recursion.
            if pending[-1] in self._at_hand:
                pending.pop()
            else:
                pending += self._recover(pending[-1])
        return self._at_hand[value]

    def _is_own(self, value: Value) -> bool:
        return isinstance(value, Local) and value.block is self._forward

    def _recover(self, value: Value) -> Sequence[Value]:
        """Bring a value to hand, or give the values that have to come first."""
        assert isinstance(value, Local)
        step = value.step
        is_recomputed = value in self._taping.choice.recomputed
        if not (is_recomputed and all(map(self._is_within_reach, _sources(value)))):
            where = costs.padded(value)
            self._at_hand[value] = self._padded_again(where) if where else self._stored(value)
        elif not isinstance(step, Plain):
            self._at_hand[value] = self._from_step_number(value)
        else:
            own = [x for x in step.inputs if self._is_own(x) and x not in self._rewinding]
            if missing := [x for x in own if x not in self._at_hand]:
                return missing
            copy = self._backward.append(step.on(list(map(self.get, step.inputs))))
            self._at_hand.update(zip(step.outputs, copy.outputs, strict=True))
        return ()

    def _from_step_number(self, value: Local) -> Value:
        """A row or a counter, which only a loop has."""
        raise NotImplementedError

    def _stored(self, value: Value) -> Value:
        """Make the forward block keep a value, and give it as the backward one reads it."""
        push, pop = self._stack
        push.inputs = [*push.inputs, value]
        push.attrs["stack"].specs.append(value.spec)
        return pop.giving([value.spec]).outputs[-1]

    def _padded_again(self, where: Plain) -> Value:
        """Store the slice that this step pads, at its real length."""
        (mask, _, padding), (value,) = where.inputs, where.outputs
        attrs = {"stack": Stack([value.spec])}
        # At once, before the array that it is read from is updated.
        self._forward.insert(Plain(self._origin, PUSH_PART, attrs, [value, mask]), where.rank)
        pop = self._backward.append(Plain(self._origin, POP_PART, attrs, []).giving([value.spec]))
        return self._apply("Where", self.get(mask), pop.outputs[0], self.get(padding))

    @functools.cached_property
    def _stack(self) -> tuple[Plain, Plain]:
        """One push at the end of the forward block, and one pop at the start of the backward."""
        attrs = {"stack": Stack()}
        push = self._forward.append(Plain(self._origin, PUSH, attrs, []))
        return push, self._backward.prepend(Plain(self._origin, POP, attrs, []))

    def rewind(self, last: Value, at_hand: Value) -> Value:
        """Begin to undo an array's updates. Gives its first state, which `get` then reaches."""
        found = states(last, self._forward)
        self._rewinding.update(dict.fromkeys(found, _Rewinding(found, len(found) - 1)))
        self._at_hand[last] = at_hand
        return found[0]

    def _is_within_reach(self, value: Value) -> bool:
        """False for a state that is past, or that only a later backward step should bring back.

        Reading such a state would cost a copy of the array.
        """
        if (array := self._rewinding.get(value)) is None:
            return self._is_own(value) or not self._outer or self._outer._is_within_reach(value)
        position = array.states.index(value)
        between = array.states[position + 1 : array.reached + 1]
        is_awaited = any(isinstance(x, Local) and x.step in self._awaited for x in between)
        return position <= array.reached and not is_awaited

    def _rewind_to(self, state: Value) -> None:
        """Undo updates until a state is at hand. A loop or a branch gets a new one to undo it."""
        array = self._rewinding[state]
        while state not in self._at_hand:
            latest = array.states[array.reached]
            assert isinstance(latest, Local)
            # Where an update wrote may depend on the array itself, and then has to be stored.
            self._awaited.append(step := latest.step)
            if isinstance(step, Plain):
                self._note_undone(latest, self._undo_write(step))
            elif isinstance(step, Loop):
                self._rewrite_pair(
                    Loop(self._origin, step.length, not step.reverse), step, [latest]
                )
            else:
                assert isinstance(step, Branch)
                self._rewrite_pair(Branch(self._origin, step.predicate), step, [latest])
            self._awaited.remove(step)

    def _note_undone(self, state: Value, earlier: Value) -> None:
        """Record that `earlier` stands for the state before this one."""
        array = self._rewinding[state]
        position = array.states.index(state) - 1
        array.reached = min(array.reached, position)
        self._at_hand[array.states[position]] = earlier

    def _undo_write(self, write: Plain) -> Value:
        """The array before a write. The forward loop stores the elements that it replaces."""
        updated = self._at_hand[write.outputs[0]]
        if write.op.name == "Identity":
            return updated
        array, _, *indices = write.inputs
        read_op = find_op(READ_OF_WRITE[write.op.name])
        place = {name: x for name, x in write.attrs.items() if name in (read_op.attributes or ())}
        read = Plain.of(read_op.name, array, *indices, origin=write.origin, **place)
        old = self._stored(self._taping.merger.add(read, self._forward).outputs[0])
        attrs = {name: False if name == "accumulate" else x for name, x in write.attrs.items()}
        return self._apply(write.op.name, updated, old, *map(self.get, indices), **attrs)

    def rewrite(self) -> None:
        """Put the backward steps in again, reading what stands for the forward values."""
        for step in self._steps:
            if (partner := self._taping.partners.get(step)) is None:
                for each in step.walk():
                    each.replace_operands(self.get)
                self._backward.append(step)
                continue
            outputs = [x for x in self._rewinding if isinstance(x, Last | Result)]
            ends = [x for x in outputs if x.step is partner and self._is_within_reach(x)]
            self._rewrite_pair(step, partner, ends)
            self._awaited.remove(partner)

    def _rewrite_pair(self, backward: Step, forward: Step, ends: Sequence[Local]) -> None:
        """`ends` are outputs of the forward step, whose updates the backward one is to undo."""
        backward.block = self._backward
        if isinstance(forward, Loop):
            assert isinstance(backward, Loop)
            starts = rewrite_loop(self._taping, forward, backward, ends, self)
        else:
            assert isinstance(backward, Branch)
            starts = self._rewrite_branch(backward, forward, ends)
        self._backward.append(backward)
        for end, start in zip(ends, starts, strict=True):
            self._note_undone(end, start)

    def _rewrite_branch(
        self, backward: Branch, forward: Step, ends: Sequence[Local]
    ) -> list[Value]:
        backward.predicate, at_hand = self.get(backward.predicate), list(map(self.get, ends))
        results = [end for end in ends if isinstance(end, Result)]
        restored = []
        for i, side in enumerate(backward.sides):
            inner = _Recovery(self._taping, forward.blocks()[i], side, self)
            starts = list(map(inner.rewind, [end.sides[i] for end in results], at_hand))
            inner.rewrite()
            for result in backward.results:
                result.sides = [inner.get(x) if k == i else x for k, x in enumerate(result.sides)]
            restored.append(list(map(inner.get, starts)))
        return [backward.result(sides, sides[0].spec) for sides in zip(*restored, strict=True)]


class _LoopRecovery(_Recovery):
    """The same for the body of a loop."""

    def __init__(
        self, taping: Taping, forward: Loop, backward: Loop, outer: _Recovery | None
    ) -> None:
        super().__init__(taping, forward.body, backward.body, outer)
        self._forward_loop, self._backward_loop = forward, backward

    def _stored(self, value: Value) -> Value:
        if self._forward_loop.length is None:
            return super()._stored(value)
        history = self.from_outside(self._forward_loop.stack(value))
        return self._like(self._backward_loop.row_of(history), value)

    def _from_step_number(self, value: Local) -> Value:
        if isinstance(value, Row):
            return self._backward_loop.row_of(self.from_outside(value.array))
        assert isinstance(value, Carry)
        first, stride, counted = self.from_outside(value.first), counter_stride(value), self._number
        assert stride is not None
        if stride != 1:
            counted = self._apply("Mul", counted, _integer(stride))
        if first.constant is None or first.constant != 0:
            counted = self._apply("Add", first, counted)
        return self._like(counted, value)

    @functools.cached_property
    def _steps_left(self) -> Carry:
        forward = self._forward_loop
        if forward.length is not None:
            total = _integer(forward.length)
        else:
            taken = forward.carry(_integer(0))
            more = Plain.of("Add", taken, _integer(1), origin=forward.origin)
            (taken.following,) = forward.body.append(more).outputs
            total = self.from_outside(taken.last)
        left = self._backward_loop.carry(total)
        left.following = self._apply("Sub", left, _integer(1))
        return left

    @property
    def _number(self) -> Value:
        """Which step of the forward loop this is, from 0."""
        return self._steps_left.following

    def add_condition(self) -> None:
        """Make the backward loop of a `While` take as many steps as that did."""
        loop = self._backward_loop
        total = self._steps_left.first
        starts = Plain.of("Less", _integer(0), total, origin=self._origin)
        condition = loop.carry(loop.block.insert(starts, loop.block.rank_of(total)).outputs[0])
        condition.following = self._apply("Less", _integer(0), self._number)
        loop.carries.insert(0, loop.carries.pop())
        loop.unwinds = None


def rewrite_loop(
    taping: Taping,
    forward: Loop,
    backward: Loop,
    ends: Sequence[Local] = (),
    outer: _Recovery | None = None,
) -> list[Value]:
    """Rewrite a backward loop, which is to be appended to its block next.

    It also undoes the updates that gave `ends`. The results are those arrays as they were at first.
    """
    recovery = _LoopRecovery(taping, forward, backward, outer)
    carries, stacked = backward.carries.copy(), backward.stacked.copy()
    for carry in carries:
        carry.first = recovery.from_outside(carry.first)
    for row in backward.rows:
        row.array = recovery.from_outside(row.array)
    undone = {}
    for array in forward.carries:
        if array.last in ends or array in taping.choice.reversed:
            undone[array] = backward.carry(recovery.from_outside(array.last))
            recovery.rewind(array.following, undone[array])
    recovery.rewrite()
    for carry in carries:
        carry.following = recovery.get(carry.following)
    for output in stacked:
        output.value = recovery.get(output.value)
    for array, carry in undone.items():
        carry.following = recovery.get(array)
    if forward.length is None:
        recovery.add_condition()
    return [undone[end.carry].last for end in ends if isinstance(end, Last)]
