"""Rules for the convolution of vectors."""

from unified.core.dtypes import float32
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import apply
from unified.gradients.engine.forward_rules import forward, sum_tangents
from unified.gradients.masks import Masked, guard, guarded
from unified.gradients.registry import rule
from unified.gradients.reverse_rules import Derivatives, MaskedRule, Op
from unified.ops.basic.creation import ones


def _masked_convolution(derivative: Masked, other: Tensor, start: int, length: int) -> Masked:
    """`ConvolveVectors` without the elements of `other` that meet only dead ones."""
    value, live = derivative
    if live is not None:
        weights, size = apply("Cast", live, dtype=float32), value.shape[-1]
        meetings = apply(
            "ConvolveVectors",
            weights[..., ::-1],
            ones((*value.shape[:-1], length), dtype=float32),
            start=size - 1 - start,
            length=other.shape[-1],
        )
        everywhere = ones(other.shape, dtype=float32)
        live = apply("ConvolveVectors", weights, everywhere, start=start, length=length) != 0
        other = guarded(other, meetings != 0)
    return guard(apply("ConvolveVectors", value, other, start=start, length=length), live)


@rule("ConvolveVectors", kind=MaskedRule)
def _convolve_vectors(op: Op, g: Masked) -> Derivatives:
    def by(x: Tensor, other: Tensor) -> Masked:
        start = other.shape[-1] - 1 - op.attrs["start"]
        return _masked_convolution(g, other[..., ::-1], start, int(x.shape[-1]))

    a, v = op.inputs
    return by(a, v) if op.needs[0] else None, by(v, a) if op.needs[1] else None


@forward("ConvolveVectors")
def _convolve_vectors_forward(op: Op, *tangents: Masked | None) -> Derivatives:
    pairs = zip(tangents, op.inputs[::-1], strict=True)
    terms = [_masked_convolution(each, other, **op.attrs) for each, other in pairs if each]
    return [sum_tangents(terms, op.outputs[0])]
