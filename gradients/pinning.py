"""Products and quotients of which a constant zero or infinity fixes some elements.

`k * t` does not move with `k` where `t` is 0, so that element adds exactly zero, even under a
square root. But if an outer derivative is taken by `t`, the zero has a slope that must survive.
A trace may be differentiated long after it was made, so the question is an op, `Pins`, which
each context that follows the operand answers with False.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
from attrs import frozen

from unified.core.context import AbstractOperation
from unified.core.handles import ArrayHandle, Handle, Token
from unified.core.opdef import Attrs, OpDef
from unified.core.tensor.dispatch import apply
from unified.core.wrapping import WrappingContext
from unified.gradients.masks import Masked, guard, live_in_both
from unified.gradients.reverse_rules import Op, Selecting
from unified.ops.math.logic import isnan

# Counting starts sooner than a reduction does, but takes longer for each element.
_MOST_COUNTED = 1000
_PINNING = (0, math.inf, -math.inf)


def may_pin(operand: Handle) -> bool:
    """False if the operand is known to hold no zero and no infinity."""
    if not isinstance(operand, ArrayHandle):
        return True
    value = operand.value
    if not operand.shape:
        return value in _PINNING
    if value.size > _MOST_COUNTED:
        return not value.all() or bool(np.isinf(value).any())
    return bool(np.count_nonzero(value) < value.size or np.count_nonzero(np.isinf(value)))


def may_be_pinned(operand: Handle, constant: Handle) -> bool:
    """Whether a constant may pin its product. Where it cannot, a tape drops the other's value."""
    return type(operand) is not Token and may_pin(constant)


class Pinning(Selecting):
    """The rule of a product or a quotient."""

    def reads(self, tracked: Sequence[bool]) -> tuple[Sequence[bool], bool]:
        """What the partials name, and the first operand if it may turn out to pin the second."""
        (first, second), outputs = super().reads(tracked)
        return (first or tracked[1], second), outputs

    def term(self, op: Op, position: int, vector: Masked) -> Masked | None:
        """The vector times a partial derivative, dead where the other operand pins the result."""
        own, other = op.inputs[position], op.inputs[1 - position]
        value, live = self.times(op, position, vector.value), vector.live
        assert value is not None
        if not op.needs[1 - position] and may_be_pinned(own._handle, other._handle):
            # Zero times infinity is not pinned, but indeterminate.
            moves = ~apply("Pins", other) | isnan(apply(op.definition.name, *op.inputs))
            live = live_in_both(live, moves)
        return guard(value, live)


@frozen(eq=False)
class _PinsUnless(AbstractOperation):
    _pins: AbstractOperation
    _zeros_like: AbstractOperation
    _varies: Callable[[Handle], bool]

    def execute(self, *handles: Handle) -> tuple[Handle, ...]:
        found = self._pins.execute(*handles)
        return self._zeros_like.execute(*found) if self._varies(*handles) else found


def pins_unless(context: WrappingContext, varies: Callable[[Handle], bool]) -> AbstractOperation:
    """The op `Pins`, for a context in which some values vary."""
    outer = context.outer.context
    return _PinsUnless(outer.create_operation("Pins"), outer.create_operation("ZerosLike"), varies)


class NothingPins(WrappingContext):
    """For differentiating a rule by its vector: the slopes that it holds fixed are no constants."""

    def build_operation(self, op: OpDef, attrs: Attrs) -> AbstractOperation:
        """The op as it is, but for `Pins`."""
        if op.name == "Pins":
            return pins_unless(self, lambda _: True)
        return self.outer_operation(op, attrs)
