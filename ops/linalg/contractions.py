"""Products of vectors and tensors, written over `matmul` and multiplication."""

import math
import operator
from collections.abc import Sequence
from typing import cast

import numpy as np
from numpy.typing import DTypeLike

from unified.core.dims import differ
from unified.core.dtypes import is_inexact
from unified.core.errors import ArgumentError, ShapeError
from unified.core.shapes import Axes, normalize_axes
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply
from unified.graph.sizes import require_equal
from unified.ops.array.diagonals import diagonal
from unified.ops.basic.creation import to_tensor
from unified.ops.basic.shaping import moveaxis, permute_dims, reshape, stack
from unified.ops.linalg.matmul import matmul
from unified.ops.math.arithmetic import multiply
from unified.ops.math.complex_parts import conjugated
from unified.ops.reductions import reduce


def _paired_axes(
    axes: int | Sequence[Axes], a: Tensor, b: Tensor
) -> tuple[Sequence[int], Sequence[int]]:
    if isinstance(axes, np.ndarray):
        axes = axes.tolist()
    if isinstance(axes, Sequence) and len(axes) == 2:
        return normalize_axes(axes[0], a.ndim), normalize_axes(axes[1], b.ndim)
    count = cast(int, axes)
    if not hasattr(count, "__index__") or not 0 <= count <= min(a.ndim, b.ndim):
        raise ArgumentError(
            f"for the shapes {a.shape} and {b.shape}, axes should be a count from 0 to "
            f"{min(a.ndim, b.ndim)}, or a pair of lists of axes, not {axes!r}"
        )
    return range(a.ndim - operator.index(count), a.ndim), range(count)


def tensordot(x1: TensorLike, x2: TensorLike, /, axes: int | Sequence[Axes] = 2) -> Tensor:
    """The sum of products over the last `axes` axes of `x1` and as many first ones of `x2`.

    `axes` may also be a pair of lists, which name the axes of each.
    """
    a, b = to_tensor(x1), to_tensor(x2)
    of_a, of_b = _paired_axes(axes, a, b)
    sizes, others = tuple(a.shape[i] for i in of_a), tuple(b.shape[i] for i in of_b)
    if not require_equal(sizes, others):
        raise ShapeError(
            f"cannot sum products over axes {tuple(of_a)} of the shape {a.shape} and axes "
            f"{tuple(of_b)} of {b.shape}: their sizes {sizes} and {others} should be equal"
        )
    a = permute_dims(a, [*(i for i in range(a.ndim) if i not in of_a), *of_a])
    b = permute_dims(b, [*of_b, *(i for i in range(b.ndim) if i not in of_b)])
    rows, depth, columns = a.shape[: a.ndim - len(sizes)], math.prod(sizes), b.shape[len(sizes) :]
    product = matmul(reshape(a, (math.prod(rows), depth)), reshape(b, (depth, math.prod(columns))))
    return apply("Reshape", product, shape=(*rows, *columns))


def dot(a: TensorLike, b: TensorLike, /) -> Tensor:
    """The sum of products over the last axis of `a` and the second to last, or only, one of `b`.

    With a scalar, this is `a * b`.
    """
    a, b = to_tensor(a), to_tensor(b)
    if not a.ndim or not b.ndim:
        return multiply(a, b)
    if a.ndim <= 2 and b.ndim <= 2 and not differ(a.shape[-1], b.shape[0]):
        return matmul(a, b)
    return tensordot(a, b, (-1, max(b.ndim - 2, 0)))


def inner(a: TensorLike, b: TensorLike, /) -> Tensor:
    """The sum of products over the last axes, for each row of `a` with each row of `b`."""
    a, b = to_tensor(a), to_tensor(b)
    return tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else multiply(a, b)


def vecdot(x1: TensorLike, x2: TensorLike, /, *, axis: int = -1) -> Tensor:
    """The sum of `conj(x1) * x2` along `axis`. The other axes broadcast."""
    a, b = moveaxis(x1, axis, -1), moveaxis(x2, axis, -1)
    if not require_equal(a.shape[-1], b.shape[-1]):
        raise ShapeError(
            f"cannot multiply vectors of lengths {a.shape[-1]} and {b.shape[-1]}, "
            "which should be equal"
        )
    terms = conjugated(a) * b
    return reduce.sum(terms, -1, dtype=None if is_inexact(terms.dtype) else terms.dtype)


def vdot(a: TensorLike, b: TensorLike, /) -> Tensor:
    """The sum of `conj(a) * b`, with both flattened."""
    return vecdot(reshape(a, -1), reshape(b, -1))


def outer(a: TensorLike, b: TensorLike, /) -> Tensor:
    """The matrix of each element of `a` times each of `b`, with both flattened."""
    return reshape(a, (-1, 1)) * reshape(b, (1, -1))


def kron(a: TensorLike, b: TensorLike, /) -> Tensor:
    """The Kronecker product: a block `a[i, j] * b` for each element of `a`."""
    a, b = to_tensor(a), to_tensor(b)
    pairs = list(
        zip((1,) * (b.ndim - a.ndim) + a.shape, (1,) * (a.ndim - b.ndim) + b.shape, strict=True)
    )
    blocks = reshape(a, [size for m, _ in pairs for size in (m, 1)])
    within = reshape(b, [size for _, n in pairs for size in (1, n)])
    return apply("Reshape", blocks * within, shape=tuple(m * n for m, n in pairs))


def cross(
    a: TensorLike,
    b: TensorLike,
    /,
    axisa: int = -1,
    axisb: int = -1,
    axisc: int = -1,
    axis: int | None = None,
) -> Tensor:
    """The cross products of vectors of length 3.

    They lie along `axisa` of `a`, `axisb` of `b` and `axisc` of the result; `axis` sets all three.
    """
    if axis is not None:
        axisa = axisb = axisc = axis
    u, v = moveaxis(a, axisa, -1), moveaxis(b, axisb, -1)
    if not require_equal((u.shape[-1], v.shape[-1]), (3, 3)):
        raise ShapeError(
            f"cross needs vectors of length 3, not {u.shape[-1]} and {v.shape[-1]}; "
            "in the plane, write a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]"
        )
    parts = [u[..., i] * v[..., j] - u[..., j] * v[..., i] for i, j in ((1, 2), (2, 0), (0, 1))]
    return stack(parts, axis=axisc)


def trace(
    a: TensorLike,
    /,
    offset: int = 0,
    axis1: int = 0,
    axis2: int = 1,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """The sum along a diagonal of the axes `axis1` and `axis2`; `offset` above the main one."""
    return reduce.sum(diagonal(a, offset, axis1, axis2), -1, dtype=dtype)
