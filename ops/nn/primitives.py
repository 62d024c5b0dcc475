"""The ops of neural networks: `Relu`, `BiasAdd` and the sparse cross entropy, with its softmax."""

import numpy as np

from unified.core.attributes import Attribute, one_of
from unified.core.dims import differ, same
from unified.core.dtypes import float16, int64
from unified.core.errors import ArgumentError, DTypeError, ShapeError
from unified.core.handles import Array, ArrayHandle
from unified.core.opdef import define
from unified.core.shapes import Axes
from unified.core.spec import HasSpec, Shape, TensorSpec, promote
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply, as_tensor
from unified.ops.array.slice_gather import check_index
from unified.ops.basic.creation import arange
from unified.ops.basic.elementwise import define_elementwise, ufunc_dtypes
from unified.ops.basic.shaping import as_integer, expand_dims
from unified.ops.math import arithmetic
from unified.ops.math.logic import where
from unified.ops.reductions import reduce
from unified.ops.special import exponentials
from unified.ops.special.definitions import widened

_maximum_dtypes = ufunc_dtypes("Relu", np.maximum)
define_elementwise(
    "Relu",
    lambda x: np.maximum(x, 0),
    lambda x: _maximum_dtypes(x, TensorSpec((), int64, weak=True))[1:],
    decompose=lambda x: arithmetic.maximum(x, 0),
)


def relu(x: TensorLike, /) -> Tensor:
    """`maximum(x, 0)`, with a gradient of 0 at 0."""
    return apply("Relu", x)


def bias_shape(x: Shape, bias: Shape, data_format: str) -> Shape:
    """The shape in which a bias broadcasts along the channels of `x`."""
    if data_format not in ("NHWC", "NCHW"):
        raise ArgumentError(f'data_format is "NHWC" or "NCHW", not {data_format!r}')
    channels = len(x) - 1 if data_format == "NHWC" else 1
    if not 0 <= channels < len(x) or differ(bias, (x[channels],)):
        raise ShapeError(
            f"a bias is a vector with one entry for each channel, but has shape {bias} "
            f"for an {data_format} tensor of shape {x}"
        )
    return bias + (1,) * (len(x) - channels - 1)


def _bias_add(x: Array, bias: Array, data_format: str) -> Array:
    shape = bias_shape(np.shape(x), np.shape(bias), data_format)
    return x + bias.reshape(shape)


def _infer_bias_add(x: TensorSpec, bias: TensorSpec, data_format: str) -> TensorSpec:
    bias_shape(x.shape, bias.shape, data_format)
    return TensorSpec(x.shape, promote(x, bias))


define(
    "BiasAdd",
    _bias_add,
    _infer_bias_add,
    arity=2,
    attributes={"data_format": Attribute(one_of("NHWC", "NCHW"), default="NHWC")},
    linear=True,
    decompose=_bias_add,
)


def bias_add(x: TensorLike, b: TensorLike, /, *, data_format: str = "NHWC") -> Tensor:
    """`x` plus one bias for each channel: its last axis for "NHWC", its second for "NCHW"."""
    return apply("BiasAdd", x, b, data_format=data_format)


def softmax(x: TensorLike, /, *, axis: Axes = -1) -> Tensor:
    """`exp(x)`, scaled to sum to 1 along `axis`."""
    return exponentials.softmax(x, axis)


def log_softmax(x: TensorLike, /, *, axis: Axes = -1) -> Tensor:
    """`log(softmax(x))`, without overflow or underflow."""
    return exponentials.log_softmax(x, axis)


def _infer_cross_entropy(logits: HasSpec, labels: HasSpec) -> TensorSpec:
    if logits.dtype.kind != "f" or labels.dtype.kind not in "iu":
        raise DTypeError(
            f"logits are floats and labels integers, not {logits.dtype} and {labels.dtype}"
        )
    if not logits.shape or differ(labels.shape, logits.shape[:-1]) or same(logits.shape[-1], 0):
        raise ShapeError(
            f"logits of shape {logits.shape} need at least one class, and one label for each row: "
            f"shape {logits.shape[:-1]}, not {labels.shape}"
        )
    return TensorSpec(labels.shape, logits.dtype)


def _cross_entropy(logits: Array, labels: Array) -> Array:
    _infer_cross_entropy(ArrayHandle(logits), ArrayHandle(labels))
    labels = check_index(labels, logits.shape[-1], None)
    shifted = logits - logits.max(-1, keepdims=True)
    result: Array = (
        np.log(np.exp(shifted).sum(-1)) - np.take_along_axis(shifted, labels[..., None], -1)[..., 0]
    )
    return result


def is_label(logits: Tensor, labels: Tensor) -> Tensor:
    """Whether each logit is that of its row's label."""
    return expand_dims(labels, -1) == arange(logits.shape[-1])


def _cross_entropy_in_parts(logits: Tensor, labels: Tensor) -> Tensor:
    labels = apply("CheckIndex", labels, size=logits.shape[-1], axis=None)
    shifted = exponentials.shifted("sparse_softmax_cross_entropy", logits, -1)
    chosen = reduce.sum(where(is_label(logits, labels), shifted, 0), -1)
    return arithmetic.log(reduce.sum(arithmetic.exp(shifted), -1)) - chosen


define(
    "SparseSoftmaxCrossEntropyWithLogits",
    _cross_entropy,
    _infer_cross_entropy,
    arity=2,
    can_raise=lambda logits, labels: True,
    decompose=_cross_entropy_in_parts,
)


def sparse_softmax_cross_entropy(
    logits: TensorLike, labels: TensorLike, *, ignore_index: int | None = None
) -> Tensor:
    """For each row of `logits`, minus the log of the probability that softmax gives its label.

    A row whose label is `ignore_index` gives 0, and adds nothing to a gradient, whatever it holds.
    """
    logits, labels = as_tensor(logits), as_tensor(labels)
    if logits.dtype == float16:
        losses = sparse_softmax_cross_entropy(widened(logits), labels, ignore_index=ignore_index)
        return losses.astype(float16)
    if ignore_index is None:
        return apply("SparseSoftmaxCrossEntropyWithLogits", logits, labels)
    _infer_cross_entropy(logits._handle, labels._handle)
    counts = labels != as_integer(ignore_index, "ignore_index")
    losses = apply("SparseSoftmaxCrossEntropyWithLogits", logits, where(counts, labels, 0))
    return where(counts, losses, 0)
