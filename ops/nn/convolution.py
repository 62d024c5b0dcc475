"""`Convolve(x, w)`: a filter `(*window, in, out)` slid over an input `(batch, *sizes, in)`.

It does not pad. Both of its gradients are convolutions again, so it needs no companion op.
"""

from collections.abc import Sequence

import numpy as np

from unified.core import dims
from unified.core.attributes import LARGEST_SIZE, Attribute, integer_in, or_unknown, tuple_of
from unified.core.dims import Size, differ
from unified.core.errors import ShapeError
from unified.core.handles import Array, ArrayHandle
from unified.core.opdef import OpDef, define
from unified.core.spec import HasSpec, TensorSpec, promote
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import apply, apply_many
from unified.ops.basic.shaping import moveaxis, reshape
from unified.ops.batching.context import Lanes, batches, lane_by_lane


def _infer(x: HasSpec, w: HasSpec, stride: Sequence[int], dilation: Sequence[int]) -> TensorSpec:
    count = len(stride)
    if not (
        len(x.shape) == len(w.shape) == count + 2 == len(dilation) + 2
        and not differ(x.shape[-1], w.shape[-2])
        and all(dims.bounds(size)[1] >= 1 for size in (*stride, *dilation, *w.shape[:count]))
    ):
        raise ShapeError(f"cannot slide a filter of shape {w.shape} over the shape {x.shape}")
    rows = zip(x.shape[1:-1], w.shape[:count], stride, dilation, strict=True)
    steps = [
        dims.maximum((size - (window - 1) * gap - 1) // step + 1, 0)
        for size, window, step, gap in rows
    ]
    return TensorSpec((x.shape[0], *steps, w.shape[-1]), promote(x, w))


def _convolve(x: Array, w: Array, stride: Sequence[int], dilation: Sequence[int]) -> Array:
    count, steps = len(stride), _infer(ArrayHandle(x), ArrayHandle(w), stride, dilation).shape[:-1]
    first, *spatial, last = x.strides
    moves = [first, *np.multiply(spatial, stride), *np.multiply(spatial, dilation), last]
    shape = (*map(int, steps), *w.shape[:-1])
    patches = np.lib.stride_tricks.as_strided(x, shape, moves, writeable=False)
    return np.tensordot(patches, w, count + 1)


_check_steps = tuple_of(or_unknown(integer_in(1, LARGEST_SIZE)))
define(
    "Convolve",
    _convolve,
    _infer,
    arity=2,
    attributes={"stride": Attribute(_check_steps), "dilation": Attribute(_check_steps)},
)


@batches("Convolve")
def _batch_convolve(
    op: OpDef, size: Size, x: Lanes, w: Lanes, **attrs: object
) -> Tensor | Sequence[Lanes]:
    if not w.batched:
        y = apply(op.name, reshape(x.value, (size * x.shape[0], *x.shape[1:])), w.value, **attrs)
        return reshape(y, (size, x.shape[0], *y.shape[1:]))
    if not x.batched:
        filters = reshape(moveaxis(w.value, 0, -2), (*w.shape[:-1], size * w.shape[-1]))
        y = apply(op.name, x.value, filters, **attrs)
        return moveaxis(reshape(y, (*y.shape[:-1], size, w.shape[-1])), -2, 0)
    return lane_by_lane(size, lambda *xs: apply_many(op.name, *xs, **attrs), [x, w])
