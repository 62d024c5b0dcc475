"""Rules for the neural-network ops."""

from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import apply
from unified.gradients.masks import Masked, guard
from unified.gradients.registry import rule, selecting
from unified.gradients.reverse_rules import NO_INPUTS, Derivatives, MaskedRule, Op
from unified.ops.basic.identity import stop_gradient
from unified.ops.basic.shaping import expand_dims, reshape
from unified.ops.math.logic import where
from unified.ops.nn.primitives import bias_shape, is_label, softmax

selecting(
    "Relu",
    # Where the result is not positive it is 0 or NaN, and so is the derivative.
    lambda g, out: where(out > 0, g, stop_gradient(out)),
    reaches={0: lambda op: op.outputs[0] != 0},
)


@rule("BiasAdd", NO_INPUTS)
def _bias_add(op: Op, g: Tensor) -> tuple[Tensor, Tensor | None]:
    x, bias = op.inputs
    if not op.needs[1]:
        return g, None
    total = apply("SumTo", g, shape=bias_shape(x.shape, bias.shape, op.attrs["data_format"]))
    return g, reshape(total, bias.shape)


@rule("SparseSoftmaxCrossEntropyWithLogits", kind=MaskedRule)
def _cross_entropy(op: Op, g: Masked) -> Derivatives:
    logits, labels = op.inputs
    gradient = expand_dims(g.value, -1) * (softmax(logits) - is_label(logits, labels))
    return guard(gradient, None if g.live is None else expand_dims(g.live, -1)), None
