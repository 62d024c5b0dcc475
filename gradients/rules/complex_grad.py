"""Rules for the ops that are not holomorphic.

Inside a backward pass, a cotangent `g` of `z` means that the loss moves by `real(g * dz)`. So the
rule of a holomorphic op is the same as for real values, with no conjugates. What users give and
get is the conjugate of that, which points uphill: `Tape.gradient` and the transforms convert.
"""

from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import apply
from unified.gradients.engine.forward_rules import forward
from unified.gradients.masks import Masked, any_live
from unified.gradients.registry import rule
from unified.gradients.reverse_rules import NO_INPUTS, Derivatives, Op
from unified.ops.math.complex_parts import conjugated, from_parts, imag, real


@rule("Real", NO_INPUTS)
def _real(op: Op, g: Tensor) -> Tensor:
    return g


@rule("Imag", NO_INPUTS)
def _imag(op: Op, g: Tensor) -> Tensor:
    return from_parts(0, -g)


@rule("Conj", NO_INPUTS)
def _conj(op: Op, g: Tensor) -> Tensor:
    return conjugated(g)


@rule("Complex", NO_INPUTS)
def _complex(op: Op, g: Tensor) -> tuple[Tensor, Tensor]:
    return real(g), -imag(g)


@forward("Real", "Imag", "Conj", "Complex")
def _apply_same_op(op: Op, *tangents: Masked | None) -> Derivatives:
    value = apply(op.definition.name, *[0 if t is None else t.value for t in tangents])
    live = any_live(tangents, elementwise=True)
    return [Masked(value, None if live is None else apply("BroadcastTo", live, shape=value.shape))]
