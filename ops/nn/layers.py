"""Dropout, labels and losses, as plain functions over other ops."""

import numbers
from typing import Protocol

from numpy.typing import DTypeLike

from unified.core.dims import Dim
from unified.core.dtypes import float64
from unified.core.errors import ArgumentError, DTypeError, ShapeError
from unified.core.shapes import normalize_axis
from unified.core.spec import ShapeLike, as_size
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply, as_tensor
from unified.graph.sizes import require_equal
from unified.ops.basic.creation import arange
from unified.ops.basic.identity import astype
from unified.ops.basic.shaping import expand_dims, reshape
from unified.ops.effects.checks import require
from unified.ops.math.logic import where
from unified.ops.nn.normalisation import check_broadcasts_to
from unified.ops.reductions.reduce import sum
from unified.ops.special.definitions import as_floats
from unified.ops.special.entropy import weigh
from unified.ops.special.exponentials import log_softmax


class _RandomSource(Protocol):
    """What `dropout` needs of a `Generator`, whose package is built on this one."""

    def random(self, size: ShapeLike, /) -> Tensor: ...


def dropout(x: TensorLike, rate: TensorLike, *, rng: _RandomSource) -> Tensor:
    """`x` with each element zeroed with probability `rate`, and the rest divided by `1 - rate`.

    `rng` is a generator from `un.random.default_rng`.
    """
    x, rate = as_floats("dropout", x), as_tensor(rate)
    draws = rng.random(x.shape) if hasattr(rng, "random") else None
    if not isinstance(draws, Tensor):
        # NumPy's generator would drop the same elements in every call of a compiled function.
        raise ArgumentError(
            f"rng should come from un.random.default_rng(seed), but is a "
            f"{type(rng).__module__}.{type(rng).__name__}"
        )
    is_valid = (check_broadcasts_to("rate", rate, x) >= 0) & (rate <= 1)
    require(is_valid, "dropout takes a rate from 0 to 1, not {}", rate)
    return where(draws >= rate, x / astype(1 - rate, x.dtype), 0)


def one_hot(
    labels: TensorLike, /, num_classes: int, *, dtype: DTypeLike | None = None, axis: int = -1
) -> Tensor:
    """For each label, a 1 at its place along a new axis, and zeros elsewhere; float64 by default.

    A label outside `range(num_classes)` raises `IndexError`.
    """
    labels = as_tensor(labels)
    if labels.dtype.kind not in "iu":
        raise DTypeError(f"labels are integers, not {labels.dtype}; cast them with un.astype")
    if not isinstance(num_classes, numbers.Integral | Dim) or num_classes < 0:
        raise ArgumentError(f"num_classes is an int that is not negative, not {num_classes!r}")
    count, axis = as_size(num_classes), normalize_axis(axis, labels.ndim + 1)
    labels = apply("CheckIndex", labels, size=count, axis=None)
    classes = reshape(arange(count), (count, *[1] * (labels.ndim - axis)))
    return astype(expand_dims(labels, axis) == classes, float64 if dtype is None else dtype)


def softmax_cross_entropy(logits: TensorLike, targets: TensorLike) -> Tensor:
    """For each row, `-sum(targets * log_softmax(logits))`. A target of 0 adds 0, even at -inf."""
    logits, targets = as_floats("softmax_cross_entropy", logits), as_tensor(targets)
    if not logits.ndim or not require_equal(targets.shape, logits.shape):
        raise ShapeError(
            f"logits of shape {logits.shape} need an axis of classes, and targets of that shape, "
            f"not {targets.shape}; for integer labels use un.nn.sparse_softmax_cross_entropy"
        )
    if targets.dtype.kind in "biu":
        targets = astype(targets, logits.dtype)
    return 0 - sum(weigh(targets, log_softmax(logits, -1)), -1)
