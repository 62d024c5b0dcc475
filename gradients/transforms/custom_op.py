"""The op behind `custom_gradient`, with its rules.

It passes a function's outputs through, and sends their cotangents to a backward function.
"""

from collections.abc import Callable, Sequence
from typing import NoReturn, TypeAlias, TypeVar

from attrs import evolve, frozen

from unified.core import tree
from unified.core.attributes import Attribute
from unified.core.dims import Bindings, Size
from unified.core.errors import (
    DroppedGradientError,
    MissingRuleError,
)
from unified.core.opdef import OpDef, define
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import apply_many
from unified.gradients.engine.forward_rules import forward
from unified.gradients.masks import Masked
from unified.gradients.registry import rule
from unified.gradients.reverse_rules import Op
from unified.graph.derived import call_with_sizes
from unified.graph.ir import split
from unified.ops.batching.context import Lanes, batches, call_batched
from unified.ops.reductions import reduce

T = TypeVar("T")
Gradients: TypeAlias = Sequence[Tensor | None]


@frozen(eq=False, repr=False)
class Custom:
    """One call of a custom function.

    Its op's operands are the call's outputs, its inputs, the tensors that it closed over, and the
    residuals: what a traced `backward` reads.
    """

    name: str
    outputs: int
    inputs: int
    closed_over: int
    #: From the residuals, the op's outputs and their cotangents, to a gradient or None per input.
    backward: Callable[[Sequence[Tensor], Sequence[Tensor], Sequence[Tensor]], Gradients]
    #: Calls the function again on other inputs, for the checker.
    rerun: Callable[..., tree.Tree] | None = None

    def __repr__(self) -> str:
        return self.name

    def split(self, operands: Sequence[T]) -> tuple[Sequence[T], Sequence[T], Sequence[T]]:
        """What belongs to the inputs, to the closed-over tensors, and to the residuals."""
        closed, residuals = (
            self.outputs + self.inputs,
            self.outputs + self.inputs + self.closed_over,
        )
        return operands[self.outputs : closed], operands[closed:residuals], operands[residuals:]

    def backward_specs(self, operands: Sequence[TensorSpec]) -> list[TensorSpec]:
        """The specs of what `flat_backward` takes, for an op with these operands."""
        outputs, residuals = operands[: self.outputs], self.split(operands)[2]
        return [*residuals, *outputs, *(TensorSpec(y.shape, y.dtype) for y in outputs)]

    def flat_backward(self, *tensors: Tensor) -> Gradients:
        """`backward`, with the residuals, the outputs and their cotangents in one row."""
        residuals = len(tensors) - 2 * self.outputs
        return list(self.backward(*split(tensors, residuals, self.outputs)))

    def _with_sizes(self, operands: Sequence[TensorSpec], bindings: Bindings) -> "Custom":
        flat, specs = self.flat_backward, self.backward_specs(operands)

        def backward(*given: Sequence[Tensor]) -> Gradients:
            gradients: Gradients = call_with_sizes(flat, specs, bindings, *tree.leaves(given))
            return gradients

        return evolve(self, backward=backward, rerun=None)


def _outputs(*operands: T, custom: Custom) -> Sequence[T]:
    return operands[: custom.outputs]


define(
    "CustomGradient",
    _outputs,
    _outputs,
    arity=None,
    attributes={"custom": Attribute()},
    several_outputs=True,
    transparent=True,
    reusable=False,
)


@rule("CustomGradient", outputs=True)
def _custom_gradient(op: Op, *cotangents: Tensor) -> Gradients:
    custom: Custom = op.attrs["custom"]
    if any(custom.split(op.needs)[1]):
        raise DroppedGradientError(
            f"{custom.name} has a custom gradient, but closes over a tensor that is being "
            "differentiated, or is given one by keyword. Pass that tensor by position, or use "
            "un.stop_gradient of it"
        )
    gradients = custom.backward(custom.split(op.inputs)[2], op.outputs, cotangents)
    return [
        *[None] * custom.outputs,
        *gradients,
        *[None] * (len(op.inputs) - custom.outputs - custom.inputs),
    ]


@forward("CustomGradient")
def _refuse_forward_mode(op: Op, *tangents: Masked | None) -> NoReturn:
    raise MissingRuleError(
        f"{op.attrs['custom'].name} has a custom gradient, which has no forward form. Use reverse "
        "mode (un.grad, un.vjp or un.jacobian), or un.define_op with un.register_forward"
    )


@batches("CustomGradient")
def _batch_custom_gradient(op: OpDef, size: Size, *operands: Lanes, custom: Custom) -> list[Lanes]:
    outputs, others = split(operands, custom.outputs)
    inputs, _, residuals = ([(x.batched, x.weak) for x in part] for part in custom.split(operands))

    def as_lanes(tensors: Sequence[Tensor], flags: Sequence[tuple[bool, bool]]) -> list[Lanes]:
        return [Lanes(x, *flag) for x, flag in zip(tensors, flags, strict=True)]

    def backward(read: Sequence[Tensor], *given: Sequence[Tensor]) -> Gradients:
        structure: tree.Structure = None

        def one_lane(*tensors: Tensor) -> list[Tensor]:
            nonlocal structure
            leaves, structure = tree.flatten(custom.flat_backward(*tensors))
            return leaves

        lanes = [*as_lanes(read, residuals), *map(Lanes, tree.leaves(given))]
        found = [g.spread(size).value for g in call_batched(size, one_lane, lanes)]
        pairs = zip(tree.unflatten(structure, found), inputs, strict=True)
        return [g if g is None or batched else reduce.sum(g, 0) for g, (batched, _) in pairs]

    def rerun(*tensors: Tensor) -> list[Tensor]:
        def one_lane(*arguments: Tensor) -> list[Tensor]:
            assert custom.rerun is not None
            return tree.leaves(custom.rerun(*arguments))

        return [
            y.spread(size).value for y in call_batched(size, one_lane, as_lanes(tensors, inputs))
        ]

    mapped = evolve(custom, backward=backward, rerun=custom.rerun and rerun)
    values = [*(y.spread(size).value for y in outputs), *(x.value for x in others)]
    return [Lanes(y) for y in apply_many("CustomGradient", *values, custom=mapped)]
