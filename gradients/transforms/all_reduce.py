"""`all_reduce`, and its rule. What is differentiated is the sum of all the components' targets."""

from collections.abc import Sequence

import numpy as np

from unified.core import tree
from unified.core.attributes import Attribute, one_of
from unified.core.dtypes import is_inexact
from unified.core.errors import ArgumentError
from unified.core.opdef import define
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import apply_many
from unified.distributed.collectives import FOLDS
from unified.gradients.masks import Masked
from unified.gradients.registry import rule
from unified.gradients.reverse_rules import Derivatives, MaskedRule, Op
from unified.ops.basic.creation import as_floating, to_tensor, zeros_like
from unified.ops.basic.identity import astype, weaken
from unified.ops.batching.context import batches
from unified.ops.batching.rules import leading_axes
from unified.ops.math.logic import isnan, where
from unified.ops.reductions import reduce


def _infer(*specs: TensorSpec, reduction: str) -> Sequence[TensorSpec]:
    if reduction not in FOLDS or not specs:
        raise ArgumentError(f"AllReduce needs a tensor, and one of {', '.join(FOLDS)}")
    return [TensorSpec(x.shape, x.dtype) for x in specs]


# Outside a parallel context there is one component. It is stateful so that no pass assumes that.
define(
    "AllReduce",
    lambda *values, reduction: [np.asarray(value) for value in values],
    _infer,
    arity=None,
    attributes={"reduction": Attribute(one_of("sum", "prod", "max"))},
    several_outputs=True,
    stateful=True,
    decompose=lambda *tensors, reduction: list(map(to_tensor, tensors)),
)
batches("AllReduce")(leading_axes)


def _reduce_components(reduction: str, *tensors: Tensor) -> list[Tensor]:
    return apply_many("AllReduce", *tensors, reduction=reduction)


def all_reduce(x: tree.Tree, reduction: str = "sum") -> tree.Tree:
    """The "sum", "mean", "prod" or "max" of the components of `x`, in every component.

    `x` may be a container, which is quicker than one call for each tensor. Outside a parallel
    context there is only one component.
    """
    if reduction != "mean" and reduction not in FOLDS:
        raise ArgumentError(f'the reduction is "sum", "mean", "prod" or "max", not {reduction!r}')
    leaves, structure = tree.flatten(x)
    tensors = [to_tensor(leaf) for leaf in leaves]
    if reduction == "mean":
        tensors = list(map(as_floating, tensors))
        wide = [to_tensor(x, np.result_type(x.dtype, np.float32)) for x in tensors]
        *totals, count = _reduce_components("sum", *wide, to_tensor(1))
        pairs = zip(totals, tensors, strict=True)
        return tree.unflatten(structure, [to_tensor(y / weaken(count), x.dtype) for y, x in pairs])
    if reduction != "max":  # Small integers widen, as they do in `sum`.
        tensors = [x if is_inexact(x.dtype) else reduce.sum(x, ()) for x in tensors]
    return tree.unflatten(structure, _reduce_components(reduction, *tensors) if tensors else [])


def _product_of_the_others(x: Tensor) -> Tensor:
    """Dividing the whole product by `x` would fail at zeros, so those are kept apart."""
    is_zero = x == 0
    usual, zero = where(is_zero, 1, x), where(is_zero, x, 0)
    zeros, their_sum = _reduce_components("sum", astype(is_zero, int), zero)
    others = zeros - is_zero
    # One other zero is its own product. That of several is flat; its curvature is not known here,
    # and the power makes that infinite in place of a made-up 0.
    rest = their_sum - zero
    of_zeros = where(others == 0, 1, where(others == 1, rest, rest**1.5))
    return _reduce_components("prod", usual)[0] / usual * of_zeros


def _share_of_the_largest(x: Tensor, largest: Tensor) -> Tensor:
    is_largest = astype(x == largest, x.dtype)
    return where(isnan(largest), np.nan, is_largest / _reduce_components("sum", is_largest)[0])


def _on_device_of(output: Tensor, cotangent: Tensor) -> Tensor:
    """Outside the context's `with`, a seed lies on the CPU, where it would count only once."""
    return cotangent if cotangent.device == output.device else cotangent + zeros_like(output)


@rule("AllReduce", outputs=True, kind=MaskedRule)
def _all_reduce(op: Op, *cotangents: Masked | None) -> Derivatives:
    # A mask says nothing of the other components, so it is dropped.
    pairs = zip(cotangents, op.outputs, strict=True)
    totals = _reduce_components(
        "sum", *[zeros_like(y) if g is None else _on_device_of(y, g.value) for g, y in pairs]
    )
    gradients: list[Masked | None] = []
    for total, x, y, given, need in zip(
        totals, op.inputs, op.outputs, cotangents, op.needs, strict=True
    ):
        if need and given and op.attrs["reduction"] == "prod":
            total = total * _product_of_the_others(x)
        elif need and given and op.attrs["reduction"] == "max":
            total = total * _share_of_the_largest(x, y)
        gradients.append(Masked(total) if need and given else None)
    return gradients
