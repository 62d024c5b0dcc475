"""Norms of vectors and matrices. None overflows or underflows unless its result does."""

import math
import numbers
from typing import cast

import numpy as np

from unified.core.attributes import REDUCTION_ATTRIBUTES
from unified.core.dims import same
from unified.core.dtypes import DType, float16, float32
from unified.core.errors import ArgumentError, AxisError, DTypeError, MatrixShapeError
from unified.core.handles import Array
from unified.core.opdef import Kind, define
from unified.core.shapes import Axes, normalize_axes, reduced_shape
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply
from unified.formulas.sums import accurate_sum
from unified.ops.basic.creation import to_tensor, zeros
from unified.ops.basic.identity import stop_gradient
from unified.ops.basic.shaping import moveaxis, reshape, stack
from unified.ops.linalg.factorisations import svdvals
from unified.ops.linalg.matrices import as_inexact, as_matrices, check_matrices, real_dtype
from unified.ops.linalg.solving import identity_like
from unified.ops.math.arithmetic import abs, sqrt
from unified.ops.math.complex_parts import imag, is_complex, real
from unified.ops.math.logic import isfinite, isnan, where
from unified.ops.reductions import reduce

Order = float | str | None


def _safe_range(dtype: DType) -> tuple[np.floating, np.floating]:
    """The size up to which squaring is safe, and a power of two that brings any within it."""
    exponent = np.finfo(dtype).maxexp // 3
    return dtype.type(2.0**exponent), dtype.type(4.0**exponent)


def _norm(x: Array, axis: int | tuple[int, ...] | None, keepdims: bool) -> Array:
    limit, factor = _safe_range(x.dtype)
    plain: Array = np.sqrt(accurate_sum(np.square(x), axis, keepdims))
    if ((plain < limit) & (plain > 1 / limit)).all():
        return plain
    largest = np.abs(x).max(axis, keepdims=True, initial=0)
    scale = np.where(largest > limit, factor, np.where(largest < 1 / limit, 1 / factor, 1))
    rescaled: Array = np.sqrt(accurate_sum(np.square(x / scale), axis, keepdims=True)) * scale
    return rescaled.reshape(plain.shape)


def _norm_in_parts(x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    limit, factor = _safe_range(x.dtype)
    largest = _max_or_zero(abs(x), axis)
    shrink = where(largest > limit, 1 / factor, where(largest < 1 / limit, factor, 1))
    length = sqrt(reduce.sum((x * shrink) ** 2, axis, keepdims=True)) / shrink
    return reshape(length, reduced_shape(x.shape, axis, keepdims))


def _infer_norm(x: TensorSpec, axis: Axes, keepdims: bool) -> TensorSpec:
    if x.dtype.kind != "f":
        raise DTypeError(f"Norm takes real floats, not {x.dtype}; use un.linalg.vector_norm")
    return TensorSpec(reduced_shape(x.shape, axis, keepdims), x.dtype)


define(
    "Norm",
    _norm,
    _infer_norm,
    attributes=REDUCTION_ATTRIBUTES,
    kind=Kind.REDUCTION,
    decompose=_norm_in_parts,
)


def _max_or_zero(sizes: Tensor, axis: Axes) -> Tensor:
    """The maximum, which is 0 if there are no elements, with its axes kept."""
    if same(sizes.size, 0):
        return zeros(reduced_shape(sizes.shape, axis, keepdims=True), dtype=sizes.dtype)
    return reduce.max_from(sizes, normalize_axes(axis, sizes.ndim), 0)


def _other_norm(x: Tensor, axes: Axes, order: float) -> Tensor:
    """A norm other than the Euclidean, with its axes kept."""
    if order == 0:
        return reduce.sum(x != 0, axes, dtype=real_dtype(x.dtype), keepdims=True)
    sizes = abs(x)
    if order == 1 or (math.isfinite(order) and (same(x.size, 0) if order > 0 else not x.size)):
        total = reduce.sum(sizes, axes, keepdims=True)
        return total if order > 0 else total + math.inf
    dominant = _max_or_zero(sizes, axes) if order > 0 else reduce.min(sizes, axes, keepdims=True)
    if math.isinf(order):
        return dominant
    # A norm is homogeneous, so the scale cancels and needs no derivative.
    scale = stop_gradient(where(isfinite(dominant) & (dominant != 0), dominant, 1))
    total = reduce.sum((sizes / scale) ** order, axes, keepdims=True)
    return where(dominant == 0, 0, total ** (1 / order) * scale)


def vector_norm(
    x: TensorLike, /, *, axis: Axes = None, keepdims: bool = False, ord: float = 2
) -> Tensor:
    """`sum(abs(x) ** ord) ** (1 / ord)` along `axis`; by default, of everything.

    An `ord` of inf or -inf gives the largest or the smallest size, and 0 counts the elements that
    are not zero. The gradient is 0 where the norm is.
    """
    if not isinstance(ord, numbers.Real) or math.isnan(ord):
        raise ArgumentError(f"the order of a vector norm is a number or an infinity, not {ord!r}")
    x = as_inexact(x)
    if x.dtype == float16:
        wide = vector_norm(to_tensor(x, dtype=float32), axis=axis, keepdims=keepdims, ord=ord)
        return to_tensor(wide, dtype=float16)
    axes = normalize_axes(axis, x.ndim)
    if ord == 2 and not is_complex(x):
        return apply("Norm", x, axis=axes, keepdims=bool(keepdims))
    if ord == 2:  # `abs` would put a kink at each element that is zero.
        kept = apply("Norm", stack([real(x), imag(x)], axis=-1), axis=(*axes, x.ndim))
    else:
        kept = _other_norm(x, axes, float(ord))
    return apply("Reshape", kept, shape=reduced_shape(x.shape, axes, keepdims))


def matrix_norm(x: TensorLike, /, *, keepdims: bool = False, ord: Order = "fro") -> Tensor:
    """The norm of each matrix.

    `ord` is "fro" for the root of the sum of squares, "nuc" for the sum of the singular values, 2
    for the largest of them, 1 for the largest sum of sizes in a column, and inf for that in a row.
    -2, -1 and -inf give the smallest.
    """
    x = as_inexact(x)
    check_matrices("matrix_norm", x.shape)
    if ord in (None, "fro", "f"):
        return vector_norm(x, axis=(-2, -1), keepdims=keepdims)
    if ord in (2, -2, "nuc"):
        parts = abs(svdvals(x))  # For the gradient of 0 at 0.
    elif ord in (1, -1, math.inf, -math.inf):
        parts = reduce.sum(abs(x), -2 if ord in (1, -1) else -1)
    else:
        raise ArgumentError(
            f"the order of a matrix norm is 'fro', 'nuc', 1, -1, 2, -2, inf or -inf, not {ord!r}"
        )
    if ord == "nuc":
        result = reduce.sum(parts, -1)
    else:
        result = _max_or_zero(parts, -1) if ord in (1, 2, math.inf) else reduce.min(parts, -1)
    return apply("Reshape", result, shape=reduced_shape(x.shape, (-2, -1), keepdims))


def norm(x: TensorLike, /, ord: Order = None, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """`vector_norm` along one axis, or `matrix_norm` along two.

    With neither `ord` nor `axis`, the Euclidean norm of all the elements.
    """
    x = as_inexact(x)
    axes = normalize_axes(axis, x.ndim)
    if len(axes) == 1 or (ord is None and axis is None):
        order = cast(float, 2 if ord is None else ord)  # `vector_norm` refuses a name.
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=order)
    if len(axes) != 2:
        raise AxisError(
            f"norm works along one axis or two, not {len(axes)}; give axis=, or use vector_norm"
        )
    result = matrix_norm(moveaxis(x, axes, (-2, -1)), ord=ord)
    return apply("Reshape", result, shape=reduced_shape(x.shape, axes, keepdims))


def cond(x: TensorLike, /, p: Order = None) -> Tensor:
    """The condition number of each matrix in the norm `p`, by default 2; inf if it is singular."""
    by_values = p in (None, 2, -2)
    x = as_matrices("cond", x, square=not by_values)
    if 0 in x.shape[-2:]:
        raise MatrixShapeError(f"cond needs matrices with elements, but got the shape {x.shape}")
    if by_values:
        values = svdvals(x)
        largest, smallest = reduce.max(values, -1), reduce.min(values, -1)
        ratio = smallest / largest if p == -2 else largest / smallest
    else:
        ratio = matrix_norm(x, ord=p) * matrix_norm(apply("Solve", x, identity_like(x)), ord=p)
    return where(isnan(ratio) & ~reduce.any(isnan(x), (-2, -1)), math.inf, ratio)
