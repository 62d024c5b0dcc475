"""Forward mode: a context that computes each value's tangent along with the value."""

import weakref
from collections.abc import Callable, Sequence
from typing import ClassVar

from attrs import field, frozen, mutable

from unified.core import watchers
from unified.core.context import AbstractContext, AbstractOperation, Frame, current_frame
from unified.core.dtypes import is_inexact
from unified.core.errors import MissingRuleError
from unified.core.handles import Handle
from unified.core.opdef import Attrs, OpDef
from unified.core.scope import Box
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import boxes, execute
from unified.core.wrapping import WrappingContext
from unified.gradients.engine.forward_rules import JointRule, broadcast_tangent, forward_rule_of
from unified.gradients.masks import Masked
from unified.gradients.registry import GradientRegistry, is_not_differentiable
from unified.gradients.reverse_rules import Derivatives, Op


@mutable(eq=False)
class _Tangents:
    """The tangents of the values that are still alive."""

    follows_variables: ClassVar[bool] = False
    base: AbstractContext
    #: An error stands for a tangent that no rule gives. It is raised if a result needs that.
    known: weakref.WeakKeyDictionary[Handle, Masked | MissingRuleError] = field(
        factory=weakref.WeakKeyDictionary
    )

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
        return outputs


class _ForwardContext(WrappingContext):
    def __init__(self, tangents: _Tangents) -> None:
        super().__init__()
        self._tangents = tangents

    def build_operation(self, op: OpDef, attrs: Attrs) -> AbstractOperation:
        operation = self.outer_operation(op, attrs)
        if is_not_differentiable(op.name):
            return operation
        return _ForwardOperation(operation, op, attrs, self._tangents, self.outer)

    def _frame_over(self, outer: Frame) -> Frame:
        return self.outer.wrapped_by(self, self._tangents)


def push_forward(
    function: Callable[..., Sequence[Tensor]], inputs: Sequence[Tensor], tangents: Derivatives
) -> tuple[list[Tensor], Derivatives]:
    """The outputs of `function(*inputs)`, and a tangent or None for each."""
    state = _Tangents(current_frame().base)
    # A handle of its own keeps each tangent apart from other uses of the same value.
    handles = execute("IdentityN", *[x.handle for x in inputs])
    state.known.update({x: t for x, t in zip(handles, tangents, strict=True) if t is not None})
    with watchers.watching(state), _ForwardContext(state):
        outputs = [y.handle for y in function(*boxes(handles))]
    return boxes(outputs), state.lookup(outputs)
