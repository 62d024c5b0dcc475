"""Rules for reductions."""

import math

from unified.core.shapes import normalize_axes
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import apply
from unified.gradients.masks import Masked, guarded, with_reduced_axes
from unified.gradients.registry import register_not_differentiable, rule
from unified.gradients.reverse_rules import NO_INPUTS, Derivatives, MaskedRule, Op
from unified.ops.basic.creation import ones_like, to_tensor
from unified.ops.basic.shaping import concat, inverse_order, permute_dims, reshape, stack
from unified.ops.math.logic import isnan, where
from unified.ops.reductions import reduce

register_not_differentiable("ArgMax")
register_not_differentiable("ArgMin")


def _restore_reduced_axes(op: Op, reduced: Tensor) -> Tensor:
    return with_reduced_axes(reduced, op.inputs[0].shape, op.attrs["axis"])


@rule("Sum", NO_INPUTS)
def _sum(op: Op, g: Tensor) -> Tensor:
    return apply("BroadcastTo", _restore_reduced_axes(op, g), shape=op.inputs[0].shape)


@rule("Max", outputs=True, kind=MaskedRule)
@rule("Min", outputs=True, kind=MaskedRule)
def _extreme(op: Op, cotangent: Masked) -> Derivatives:
    g, live = cotangent
    extreme = _restore_reduced_axes(op, op.outputs[0])
    chosen = op.inputs[0] == extreme
    ties = reduce.sum(to_tensor(chosen, dtype=g.dtype), op.attrs["axis"], keepdims=True)
    unknown = isnan(extreme)
    share = _restore_reduced_axes(op, g) / where(unknown, math.nan, ties)
    reached = chosen | unknown
    if live is None:
        return [Masked(where(reached, share, 0), reached)]
    # Only a guard uses the incoming mask, so compiled code need not compute that.
    live = _restore_reduced_axes(op, live)
    return [Masked(where(reached, guarded(share, live), 0), reached & live)]


def _products_of_the_others(x: Tensor) -> Tensor:
    """For each element, the product of the rest of its row. Dividing would fail at zeros."""
    count = x.shape[-1]
    if count <= 1:
        return ones_like(x)
    padded = concat([x, ones_like(x[..., :1])], axis=-1) if count % 2 else x
    left, right = padded[..., ::2], padded[..., 1::2]
    beyond_pair = _products_of_the_others(left * right)
    pairs = stack([right * beyond_pair, left * beyond_pair], axis=-1)
    return reshape(pairs, padded.shape)[..., :count]


@rule("Prod")
def _prod(op: Op, g: Tensor) -> Tensor:
    (x,) = op.inputs
    axes = normalize_axes(op.attrs["axis"], x.ndim)
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    moved = permute_dims(x, [*kept, *axes])
    rows = reshape(moved, (*moved.shape[: len(kept)], math.prod(moved.shape[len(kept) :])))
    others = reshape(_products_of_the_others(rows), moved.shape)
    return _restore_reduced_axes(op, g) * permute_dims(others, inverse_order([*kept, *axes]))
