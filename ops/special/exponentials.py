"""Sums of exponentials. Each takes one exponential per element, which its gradient uses again."""

import math
from typing import Literal, overload

import numpy as np

from unified.core.attributes import REDUCTION_ATTRIBUTES
from unified.core.dims import same
from unified.core.handles import Array
from unified.core.opdef import Kind, define
from unified.core.shapes import Axes, broadcast_shapes, normalize_axes, reduced_shape
from unified.core.spec import TensorSpec, promote
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply, as_tensor
from unified.formulas.sums import accurate_sum
from unified.ops.basic.identity import astype, stop_gradient
from unified.ops.basic.shaping import reshape
from unified.ops.math.arithmetic import abs, exp, log, log1p, sign
from unified.ops.math.logic import isfinite, isnan, where
from unified.ops.reductions.reduce import max_from, sum
from unified.ops.special.definitions import as_floats, define_special, floating_dtype, widened
from unified.ops.special.entropy import weigh


def _exp_from(x: Array, top: Array) -> Array:
    result: Array = np.exp(x - top if np.isfinite(top).all() else np.where(x == top, 0, x - top))
    return result


# `exp(x - top)`, where equal infinities have no difference.
define_special(
    "ExpFrom", _exp_from, arity=2, decompose=lambda x, top: exp(where(x == top, 0, x - top))
)


def _log_sum(x: Array, axis: int | tuple[int, ...] | None, keepdims: bool) -> Array:
    total = accurate_sum(x, axis, keepdims=keepdims)
    if not (total < 1.5).any():
        return np.log(total)
    whole = np.floor(x)
    ones, rest = (accurate_sum(part, axis, keepdims=keepdims) for part in (whole, x - whole))
    result: Array = np.log1p(rest + (ones - 1))
    return result


def _log_sum_in_parts(x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    whole = astype(x == 1, x.dtype)
    ones, rest = (sum(part, axis, keepdims=keepdims) for part in (whole, x - whole))
    return log1p(rest + (ones - 1))


# `log(sum(x))` for floats whose largest is 1. The others count even if adding 1 would lose them.
define(
    "LogSum",
    _log_sum,
    lambda x, axis, keepdims: TensorSpec(reduced_shape(x.shape, axis, keepdims), x.dtype),
    attributes=REDUCTION_ATTRIBUTES,
    accepts=lambda x, **_: x.dtype.kind == "f",
    kind=Kind.REDUCTION,
    decompose=_log_sum_in_parts,
)


def _is_empty(x: Tensor, axes: tuple[int, ...]) -> bool:
    return any(same(x.shape[axis], 0) for axis in axes)


def _plain_logsumexp(a: Tensor, axes: tuple[int, ...], keepdims: bool) -> Tensor:
    if _is_empty(a, axes):
        return sum(a, axes, keepdims=keepdims) - math.inf
    top = max_from(stop_gradient(a), axes, -math.inf)
    rest = apply("LogSum", apply("ExpFrom", a, top), axis=axes, keepdims=keepdims)
    return rest + (top if keepdims else reshape(top, rest.shape))


def _weighted_sum(
    a: Tensor, b: Tensor, axes: tuple[int, ...], keepdims: bool
) -> tuple[Tensor, Tensor | float]:
    """`(total, shift)` such that `sum(b * exp(a))` is `total * exp(shift)`."""
    if _is_empty(a, axes):
        return sum(a * b, axes, keepdims=keepdims), 0
    top = max_from(where(b == 0, -math.inf, stop_gradient(a)), axes, -math.inf)
    top = where(top == -math.inf, 0, top)
    terms = apply("ExpFrom", a, top)
    # A term with no weight may overflow, and then its gradient of zero would turn into NaN.
    terms = where((b == 0) & ~isfinite(terms), stop_gradient(terms), terms)
    total = sum(weigh(b, terms), axes, keepdims=keepdims)
    return total, reshape(top, total.shape)


@overload
def logsumexp(
    a: TensorLike,
    axis: Axes = ...,
    b: TensorLike = ...,
    keepdims: bool = ...,
    return_sign: Literal[False] = ...,
) -> Tensor: ...
@overload
def logsumexp(
    a: TensorLike,
    axis: Axes = ...,
    b: TensorLike = ...,
    keepdims: bool = ...,
    *,
    return_sign: Literal[True],
) -> tuple[Tensor, Tensor]: ...
def logsumexp(
    a: TensorLike,
    axis: Axes = None,
    b: TensorLike | None = None,
    keepdims: bool = False,
    return_sign: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    """`log(sum(b * exp(a)))` along `axis`, without overflow. A term of -inf gets no gradient.

    With `return_sign`, the logarithm of the sum's absolute value, and the sum's sign.
    """
    operands = [as_tensor(x) for x in ((a,) if b is None else (a, b))]
    dtype = floating_dtype("logsumexp", promote(*[x.handle for x in operands]))
    shape = broadcast_shapes("logsumexp", *[x.shape for x in operands]) or (1,)
    axes, keepdims = normalize_axes(axis, len(shape)), bool(keepdims)
    a = astype(operands[0], dtype, copy=False)
    a = a if same(a.shape, shape) else apply("BroadcastTo", a, shape=shape)
    if b is None:
        result = _plain_logsumexp(a, axes, keepdims)
        if not return_sign:
            return result
        return result, where(isnan(result), math.nan, astype(result > -math.inf, dtype))
    total, shift = _weighted_sum(a, astype(operands[1], dtype, copy=False), axes, keepdims)
    result = log(abs(total) if return_sign else total) + shift
    return (result, where(isnan(result), math.nan, sign(total))) if return_sign else result


def shifted(name: str, logits: TensorLike, axis: Axes) -> Tensor:
    """The logits less their largest along `axis`, so that `exp` cannot overflow."""
    x = as_floats(name, logits)
    if _is_empty(x, axes := normalize_axes(axis, x.ndim)):
        return x
    return x - max_from(stop_gradient(x), axes, -math.inf)


def softmax(x: TensorLike, axis: Axes = None) -> Tensor:
    """`exp(x)`, scaled to sum to 1 along `axis`; by default, over everything."""
    x = as_floats("softmax", x)
    weights = exp(shifted("softmax", widened(x), axis))
    # Dividing each weight would cost three divisions for each element, with the gradient.
    return astype(weights * (1 / sum(weights, axis, keepdims=True)), x.dtype, copy=False)


def log_softmax(x: TensorLike, axis: Axes = None) -> Tensor:
    """`log(softmax(x, axis))`, without overflow or underflow."""
    x = as_floats("log_softmax", x)
    logits = shifted("log_softmax", widened(x), axis)
    return astype(logits - log(sum(exp(logits), axis, keepdims=True)), x.dtype, copy=False)
