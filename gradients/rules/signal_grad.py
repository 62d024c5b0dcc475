"""Rules for the convolution of vectors, and for its inverse, the recursive filter."""

from unified.core.dims import same
from unified.core.dtypes import float32
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import apply
from unified.gradients.engine.forward_rules import forward, sum_tangents
from unified.gradients.masks import Masked, guard, guarded
from unified.gradients.registry import rule
from unified.gradients.reverse_rules import Derivatives, MaskedRule, Op
from unified.ops.basic.creation import ones
from unified.ops.reductions.cumulative import cumsum
from unified.ops.signal.feedback import feed_back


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


def _masked_feedback(weights: Tensor, derivative: Masked) -> Masked:
    """`AllPoleFilter`, which is live from the first live element on."""
    value, live = derivative
    return guard(feed_back(weights, value), None if live is None else cumsum(live, -1) > 0)


def _reversed(derivative: Masked) -> Masked:
    value, live = derivative
    return Masked(value[..., ::-1], None if live is None else live[..., ::-1])


@rule("AllPoleFilter", slice(1), outputs=True, kind=MaskedRule)
def _all_pole_filter(op: Op, g: Masked) -> Derivatives:
    weights, (y,) = op.inputs[0], op.outputs
    if same(y.size, 0):
        return None, None
    by_x, by_weights = _reversed(_masked_feedback(weights, _reversed(g))), None
    if op.needs[0]:
        sums = _masked_convolution(by_x, y[..., ::-1], int(y.shape[-1]), int(weights.shape[-1]))
        by_weights = Masked(-sums.value, sums.live)
    return by_weights, by_x if op.needs[1] else None


@forward("AllPoleFilter")
def _all_pole_filter_forward(op: Op, of_weights: Masked | None, of_x: Masked | None) -> Derivatives:
    (y,), terms = op.outputs, [of_x] if of_x else []
    if same(y.size, 0):
        return [None]
    if of_weights:
        sums = _masked_convolution(of_weights, y, -1, int(y.shape[-1]))
        terms.append(Masked(-sums.value, sums.live))
    total = sum_tangents(terms, y)
    return [total and _masked_feedback(op.inputs[0], total)]
