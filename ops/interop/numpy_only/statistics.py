"""The options of `average`, `cov` and `corrcoef` that the public functions lack."""

import numpy as np
from numpy.typing import DTypeLike

from unified.core.dtypes import float64
from unified.core.errors import DTypeError, ShapeError
from unified.core.shapes import Axes
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, as_result
from unified.graph.sizes import require_equal
from unified.ops.basic.creation import ones, ones_like, to_tensor
from unified.ops.basic.shaping import broadcast_to, squeeze
from unified.ops.effects.checks import require
from unified.ops.interop.counterparts import answers
from unified.ops.math.arithmetic import maximum
from unified.ops.math.rounding import rint
from unified.ops.reductions import reduce
from unified.ops.reductions.statistics import aligned_weights, as_variables, average, corrcoef


@answers(np.average)
def _average(
    a: TensorLike,
    axis: Axes = None,
    weights: TensorLike | None = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    x, mean = to_tensor(a), average(a, axis, weights, keepdims=keepdims)
    if not returned:
        return mean
    each = ones_like(x) if weights is None else aligned_weights(to_tensor(weights), x, axis)
    total = reduce.sum(broadcast_to(each, x.shape), axis, dtype=mean.dtype, keepdims=keepdims)
    return mean, total


def _weights(given: TensorLike | None, name: str, x: Tensor) -> Tensor:
    weights = ones(x.shape[1:]) if given is None else to_tensor(given, float64)
    if not require_equal(weights.shape, x.shape[1:]):
        raise ShapeError(f"{name} should have the shape {x.shape[1:]}, not {weights.shape}")
    require(~(weights < 0), f"{name} cannot be negative, as {{}} is", weights)
    return weights


@answers(np.cov)
def _cov(
    m: TensorLike,
    y: TensorLike | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: TensorLike | None = None,
    aweights: TensorLike | None = None,
    *,
    dtype: DTypeLike | None = None,
) -> Tensor:
    x = as_variables(m, y, rowvar)
    counts, shares = _weights(fweights, "fweights", x), _weights(aweights, "aweights", x)
    require(counts == rint(counts), "fweights are whole numbers, not {}", counts, error=DTypeError)
    weights, lost = counts * shares, int(not bias) if ddof is None else ddof
    x, total = x - average(x, 1, weights, keepdims=True), reduce.sum(weights)
    freedom = maximum(total - lost * (weights @ shares) / total, 0)
    result = squeeze(x @ (x * weights).conj().T / freedom)
    return to_tensor(result, dtype) if fweights is None and aweights is None else result


@answers(np.corrcoef)
def _corrcoef(
    x: TensorLike,
    y: TensorLike | None = None,
    rowvar: bool = True,
    *,
    dtype: DTypeLike | None = None,
) -> Tensor:
    return as_result(to_tensor(corrcoef(x, y, rowvar), dtype))
