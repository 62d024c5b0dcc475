"""`AllPoleFilter(w, x)`: `y[n] = x[n] - w[0] * y[n - 1] - w[1] * y[n - 2] - ...`, from rest.

It runs along the last axis, and its operands have the same leading axes and the same dtype. Its
gradient is the same filter, run backwards.
"""

import numpy as np

from unified.core.dims import Size, differ
from unified.core.dtypes import float16, is_inexact
from unified.core.errors import DTypeError, ShapeError
from unified.core.handles import Array, ArrayHandle
from unified.core.opdef import OpDef, define
from unified.core.process import lazy
from unified.core.spec import HasSpec, TensorSpec
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply
from unified.ops.basic.creation import to_tensor, zeros
from unified.ops.basic.shaping import broadcast_to, concat, moveaxis
from unified.ops.batching.context import Lanes, batches
from unified.ops.control.loops import scan

# Up to this order, each delay is a value of its own in the loop, and so can stay in a register.
_MOST_SEPARATE_DELAYS = 16


def _infer(w: HasSpec, x: HasSpec) -> TensorSpec:
    if not (w.shape and x.shape and int(w.shape[-1])) or differ(w.shape[:-1], x.shape[:-1]):
        raise ShapeError(f"cannot filter the shape {x.shape} with weights of the shape {w.shape}")
    if w.dtype != x.dtype or not is_inexact(x.dtype) or x.dtype == float16:
        raise DTypeError(f"cannot filter {x.dtype} with weights of {w.dtype}")
    return TensorSpec(x.shape, x.dtype)


def _filter(w: Array, x: Array) -> Array:
    _infer(ArrayHandle(w), ArrayHandle(x))
    y = np.empty(x.shape, x.dtype)
    if not x.size:
        return y
    lfilter, one = lazy.load("scipy.signal").lfilter, np.ones(1, x.dtype)
    first = w[(0,) * (w.ndim - 1)]
    if (w == first).all():
        y[...] = lfilter(one, np.append(one, first), x)
        return y
    for i in np.ndindex(x.shape[:-1]):
        y[i] = lfilter(one, np.append(one, w[i]), x[i])
    return y


def _filter_in_a_loop(w: Tensor, x: Tensor) -> Tensor:
    """The state is what the outputs so far take away from each of the next ones."""
    w, samples = moveaxis(w, -1, 0), moveaxis(x, -1, 0)
    rest = zeros(w.shape, x.dtype)

    def step_each(delays: list[Tensor], sample: Tensor) -> tuple[list[Tensor], Tensor]:
        y = sample - delays[0]
        return [*(delay + w[i] * y for i, delay in enumerate(delays[1:])), w[-1] * y], y

    def step_all(delays: Tensor, sample: Tensor) -> tuple[Tensor, Tensor]:
        y = sample - delays[0]
        return concat([delays[1:], rest[:1]]) + w * y, y

    if len(w) <= _MOST_SEPARATE_DELAYS:
        return moveaxis(scan(step_each, list(rest), samples)[1], 0, -1)
    return moveaxis(scan(step_all, rest, samples)[1], 0, -1)


define("AllPoleFilter", _filter, _infer, arity=2, decompose=_filter_in_a_loop)


@batches("AllPoleFilter")
def _batch_filter(op: OpDef, size: Size, w: Lanes, x: Lanes) -> Tensor:
    return apply(op.name, w.spread(size).value, x.spread(size).value)


def feed_back(weights: TensorLike, x: Tensor) -> Tensor:
    """`AllPoleFilter`, with weights that are broadcast over the leading axes of `x`."""
    weights = to_tensor(weights, x.dtype)
    return apply("AllPoleFilter", broadcast_to(weights, (*x.shape[:-1], weights.shape[-1])), x)
