"""Forward mode: a context that computes each value's tangent along with the value."""

import weakref
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import ClassVar

from attrs import field, frozen, mutable

from unified.core import watchers
from unified.core.context import AbstractContext, AbstractOperation, Frame, current_frame
from unified.core.dims import guess, product
from unified.core.dtypes import is_inexact
from unified.core.errors import MissingRuleError
from unified.core.handles import Handle
from unified.core.opdef import Attrs, OpDef
from unified.core.scope import Box
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import boxes, execute
from unified.gradients.engine.forward_rules import JointRule, broadcast_tangent, forward_rule_of
from unified.gradients.kinks import DifferentiatingContext, Kinks
from unified.gradients.masks import Masked
from unified.gradients.registry import GradientRegistry, is_not_differentiable
from unified.gradients.repeats import MOST_RECENT_STEPS, Step
from unified.gradients.reverse_rules import Derivatives, Op

# Forward mode is chosen for needing little memory, so its recent steps hold no larger constant.
_LARGEST_CONSTANT_KEPT = 2**14


@mutable(eq=False)
class _Tangents:
    """The tangents of the values that are still alive."""

    follows_variables: ClassVar[bool] = False
    base: AbstractContext
    #: An error stands for a tangent that no rule gives. It is raised if a result needs that.
    known: weakref.WeakKeyDictionary[Handle, Masked | MissingRuleError] = field(
        factory=weakref.WeakKeyDictionary
    )
    recent: deque[Step] = field(factory=lambda: deque(maxlen=MOST_RECENT_STEPS))

    def note_step(self, op: Op, operands: Sequence[Handle], result: Handle) -> None:
        sources: list[object] = []
        constants = []
        for position, operand in enumerate(operands):
            if op.needs[position]:
                sources.append(weakref.ref(operand))
            elif operand.shape and guess(product(operand.shape)) > _LARGEST_CONSTANT_KEPT:
                return
            else:
                sources.append(None)
                constants.append(operand)
        step = op.definition, op.attrs, sources, weakref.ref(result), constants
        self.recent.append(tuple.__new__(Step, step))  # Quicker.

    def tracks(self, handle: Handle) -> bool:
        return handle in self.known

    def variable_read(self, variable: Box, handle: Handle) -> None:
        pass

    def lookup(self, handles: Sequence[Handle]) -> Derivatives:
        tangents = []
        for tangent in map(self.known.get, handles):
            if isinstance(tangent, MissingRuleError):
                raise tangent
            tangents.append(tangent)
        return tangents


@frozen(eq=False)
class _ForwardOperation(AbstractOperation):
    operation: AbstractOperation
    definition: OpDef
    attrs: Attrs
    tangents: _Tangents
    kinks: Kinks
    outer: Frame

    def execute(self, *handles: Handle) -> tuple[Handle, ...]:
        known = self.tangents.known
        needs = [handle in known for handle in handles]
        if True not in needs:
            return self.operation.execute(*handles)
        rule, registry = forward_rule_of(self.definition), GradientRegistry.default()
        outputs = None
        with self.outer:
            op = Op(self.definition, self.attrs, boxes(handles), (), needs, needs, registry)
            try:
                if isinstance(rule, JointRule):
                    values, tangents = rule.function(op, *self.tangents.lookup(handles))
                    outputs = execute("IdentityN", *[y.handle for y in values])
                else:
                    outputs = self.operation.execute(*handles)
                    if not any(is_inexact(y.dtype) for y in outputs):
                        return outputs
                    op.outputs = boxes(outputs)
                    tangents = rule(op, *self.tangents.lookup(handles))
            except MissingRuleError as error:
                outputs = self.operation.execute(*handles) if outputs is None else outputs
                failure = error.with_traceback(None)
                known.update({y: failure for y in outputs if is_inexact(y.dtype)})
                return outputs
            for output, tangent in zip(outputs, tangents, strict=True):
                if tangent is not None and is_inexact(output.dtype):
                    known[output] = broadcast_tangent(tangent, output)
        if len(outputs) == 1:
            self.tangents.note_step(op, handles, outputs[0])
            if self.definition.name in self.kinks.op_types:
                return (self.kinks.follow(self.definition, self.attrs, handles, outputs[0]),)
        return outputs


class _ForwardContext(DifferentiatingContext):
    def __init__(self, tangents: _Tangents) -> None:
        super().__init__(tangents.tracks)
        self._tangents = tangents

    def identity(self, handle: Handle) -> object:
        return weakref.ref(handle)  # There is only one such reference while it is held.

    def recent_steps(self) -> Iterable[Step]:
        return self._tangents.recent

    def differentiated(
        self, outer: AbstractOperation, op: OpDef, attrs: Attrs
    ) -> AbstractOperation:
        if is_not_differentiable(op.name):
            return outer
        return _ForwardOperation(outer, op, attrs, self._tangents, self.kinks, self.outer)

    def _frame_over(self, outer: Frame) -> Frame:
        return self.outer.wrapped_by(self, self._tangents)


def push_forward(
    function: Callable[..., Sequence[Tensor]], inputs: Sequence[Tensor], tangents: Derivatives
) -> tuple[list[Tensor], Derivatives]:
    """The outputs of `function(*inputs)`, and a tangent or None for each."""
    state = _Tangents(current_frame().base)
    # A handle of its own keeps each tangent apart from other uses of the same value.
    # One op for them all would make an outer tape follow the constants among them.
    handles = [execute("Identity", x.handle)[0] for x in inputs]
    state.known.update({x: t for x, t in zip(handles, tangents, strict=True) if t is not None})
    with watchers.watching(state), _ForwardContext(state):
        outputs = [y.handle for y in function(*boxes(handles))]
    return boxes(outputs), state.lookup(outputs)
