"""Rules for Fourier transforms. Their matrices are symmetric, so each transposes into another."""

import numpy as np

from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import apply
from unified.gradients.engine.forward_rules import forward
from unified.gradients.masks import Masked
from unified.gradients.registry import rule
from unified.gradients.reverse_rules import NO_INPUTS, Derivatives, MaskedRule, Op
from unified.ops.basic.creation import to_tensor
from unified.ops.basic.shaping import broadcast_to
from unified.ops.math.complex_parts import conj
from unified.ops.signal.fourier import OPPOSITE_NORM


def _with_row_mask(op: Op, value: Tensor, given: Masked) -> Derivatives:
    """The transformed derivative, which is live in each row where any of the given one was."""
    if given.live is None:
        return [Masked(value)]
    rows = given.live.any(op.attrs["axis"], keepdims=True)
    return [Masked(value, broadcast_to(rows, value.shape))]


def _occurrences(values: Tensor, axis: int) -> Tensor:
    """How often each term of the `rfft` of these values occurs in their whole spectrum."""
    n = values.shape[axis]
    counts = np.ones(n // 2 + 1)
    counts[1 : (n + 1) // 2] = 2
    return to_tensor(counts.reshape(-1, *[1] * (values.ndim - axis - 1)), dtype=values.dtype)


@forward("Fft", "Rfft", "Irfft")
@rule("Fft", NO_INPUTS, kind=MaskedRule)
def _apply_same_op(op: Op, vector: Masked) -> Derivatives:
    return _with_row_mask(op, apply(op.definition.name, vector.value, **op.attrs), vector)


@rule("Rfft", NO_INPUTS, kind=MaskedRule)
def _rfft(op: Op, g: Masked) -> Derivatives:
    (x,), axis, norm = op.inputs, op.attrs["axis"], OPPOSITE_NORM[op.attrs["norm"]]
    terms = conj(g.value) * (1 / _occurrences(x, axis))
    return _with_row_mask(op, apply("Irfft", terms, axis=axis, norm=norm, n=x.shape[axis]), g)


@rule("Irfft", NO_INPUTS, kind=MaskedRule)
def _irfft(op: Op, g: Masked) -> Derivatives:
    axis, norm = op.attrs["axis"], OPPOSITE_NORM[op.attrs["norm"]]
    terms = apply("Rfft", g.value, axis=axis, norm=norm)
    return _with_row_mask(op, conj(terms) * _occurrences(g.value, axis), g)
