"""Running sums and products. Every mode takes the elements one by one, in NumPy's order."""

import numpy as np
from numpy.typing import DTypeLike

from unified.core import dims
from unified.core.attributes import Attribute, check_axis
from unified.core.dims import differ
from unified.core.errors import ArgumentError, ShapeError
from unified.core.handles import Array
from unified.core.opdef import define
from unified.core.shapes import normalize_axis
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply, as_tensor
from unified.ops.basic.creation import full, to_tensor
from unified.ops.basic.shaping import concat, define_movement, ravel, with_size


def _infer_cumulative(x: TensorSpec, axis: int) -> TensorSpec:
    normalize_axis(axis, x.ndim)
    return TensorSpec(x.shape, x.dtype)


define_movement(
    "CumSum",
    lambda x, axis: x.cumsum(axis, x.dtype),
    _infer_cumulative,
    attributes={"axis": Attribute(check_axis)},
)
define(
    "CumProd",
    lambda x, axis: x.cumprod(axis, x.dtype),
    _infer_cumulative,
    attributes={"axis": Attribute(check_axis)},
)


def _infer_recurrence(factors: TensorSpec, terms: TensorSpec, axis: int) -> TensorSpec:
    axis = normalize_axis(axis, terms.ndim)
    shape = tuple(dims.maximum(n - 1, 0) if i == axis else n for i, n in enumerate(terms.shape))
    if differ(factors.shape, shape) or factors.dtype != terms.dtype:
        raise ShapeError(f"the factors should be {TensorSpec(shape, terms.dtype)}, not {factors}")
    return TensorSpec(terms.shape, terms.dtype)


def _recurrence(factors: Array, terms: Array, axis: int) -> Array:
    _infer_recurrence(
        TensorSpec(factors.shape, factors.dtype), TensorSpec(terms.shape, terms.dtype), axis
    )
    result = np.array(terms)
    rows = np.moveaxis(result, axis, 0)
    for i, factor in enumerate(np.moveaxis(factors, axis, 0)):
        rows[i + 1] += factor * rows[i]
    return result


# `y[0] = terms[0]`, then `y[i + 1] = terms[i + 1] + factors[i] * y[i]`. The derivatives of a
# running product, of every order, are made of this, and so need not divide by what may be zero.
define(
    "Recurrence",
    _recurrence,
    _infer_recurrence,
    arity=2,
    attributes={"axis": Attribute(check_axis)},
)


def _accumulate(
    op_type: str,
    x: TensorLike,
    axis: int | None,
    dtype: DTypeLike | None,
    initial: int | None = None,
) -> Tensor:
    x = as_tensor(x)
    if axis is None or not x.ndim:
        x = ravel(x)
    axis = normalize_axis(0 if axis is None else axis, x.ndim)
    if dtype is None:
        dtype = np.zeros(0, x.dtype).sum().dtype  # Small integers widen.
    result = apply(op_type, to_tensor(x, dtype=dtype), axis=axis)
    if initial is None:
        return result
    first = full(with_size(x.shape, axis, 1), initial, dtype=dtype)
    return concat([first, result], axis=axis)


def _check_axis_given(x: TensorLike, axis: int | None) -> Tensor:
    tensor = as_tensor(x)
    if axis is None and tensor.ndim > 1:
        raise ArgumentError(
            f"a tensor of shape {tensor.shape} has several axes to run along; give axis="
        )
    return tensor


def cumulative_sum(
    x: TensorLike,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Tensor:
    """The running sum along `axis`, which a vector need not name; optionally starting with 0."""
    return _accumulate(
        "CumSum", _check_axis_given(x, axis), axis, dtype, 0 if include_initial else None
    )


def cumulative_prod(
    x: TensorLike,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Tensor:
    """The running product along `axis`, which a vector need not name; optionally from 1."""
    return _accumulate(
        "CumProd", _check_axis_given(x, axis), axis, dtype, 1 if include_initial else None
    )


def cumsum(x: TensorLike, /, axis: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """The running sum along `axis`; by default, of `x` flattened."""
    return _accumulate("CumSum", x, axis, dtype)


def cumprod(x: TensorLike, /, axis: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """The running product along `axis`; by default, of `x` flattened."""
    return _accumulate("CumProd", x, axis, dtype)
