"""Elementwise functions, spaced values, differences and products."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from unified.core import dims
from unified.core.dtypes import float64, is_inexact
from unified.core.errors import ArgumentError, ShapeError, TracingError
from unified.core.shapes import normalize_axes
from unified.core.spec import promote
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, as_result, as_tensor
from unified.core.tensor.tensor import library
from unified.ops.array.diagonals import tril
from unified.ops.array.joining import concatenate
from unified.ops.array.manipulation import broadcast_arrays
from unified.ops.basic.creation import asarray, copy, in_double_precision, linspace, to_tensor
from unified.ops.basic.shaping import as_integer, concat, moveaxis, ravel, reshape
from unified.ops.effects.checks import require
from unified.ops.interop.counterparts import answers
from unified.ops.math.arithmetic import sign
from unified.ops.math.complex_parts import imag
from unified.ops.math.logic import isinf, where
from unified.ops.math.piecewise import nan_to_num
from unified.ops.math.powers import log10
from unified.ops.math.rounding import trunc
from unified.ops.reductions import reduce
from unified.ops.reductions.cumulative import cumsum


@answers(np.isscalar)
def _isscalar(element: object) -> bool:
    return isinstance(element, Tensor) and element._is_scalar


@answers(np.array_equiv)
def _array_equiv(a1: TensorLike, a2: TensorLike) -> Tensor:
    try:
        return reduce.all(to_tensor(a1) == to_tensor(a2))
    except ShapeError:
        return as_result(to_tensor(False))


@answers(np.fix)
def _fix(x: TensorLike) -> Tensor:
    return trunc(x)


@answers(np.modf)
def _modf(x: TensorLike) -> tuple[Tensor, Tensor]:
    x = to_tensor(x)
    x = to_tensor(x, np.modf.resolve_dtypes((x.dtype, None, None))[0])
    whole = trunc(x)
    return where(isinf(x), 0, x - whole), whole


@answers(np.isreal)
def _isreal(x: TensorLike) -> Tensor:
    return imag(x) == 0


@answers(np.iscomplex)
def _iscomplex(x: TensorLike) -> Tensor:
    return imag(x) != 0


@answers(np.real_if_close)
def _real_if_close(a: TensorLike, tol: float = 100) -> Tensor:
    x = asarray(a)
    if x.dtype.kind != "c":
        return x
    limit = tol * np.finfo(x.dtype).eps if tol > 1 else tol
    try:
        return x.real if reduce.all(abs(x.imag) < limit) else x
    except TracingError:
        raise TracingError(
            "the dtype of real_if_close depends on values, so it cannot be traced; use x.real"
        ) from None


@answers(np.i0)
def _i0(x: TensorLike) -> Tensor:
    result: Tensor = library.namespace.special.i0(x)
    return result


@answers(np.kaiser)
def _kaiser(M: int, beta: TensorLike) -> Tensor:  # noqa: N803
    count, shape = max(as_integer(M, "the length of a window"), 0), to_tensor(beta, float64)
    places = np.linspace(-1, 1, count) if count > 1 else np.zeros(count)
    return _i0(shape * np.sqrt(1 - places**2)) / _i0(shape)


@answers(np.linspace)
def _linspace(
    start: TensorLike,
    stop: TensorLike,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> Tensor | tuple[Tensor, Tensor]:
    points = moveaxis(linspace(start, stop, num, endpoint=endpoint, dtype=dtype), 0, axis)
    if not retstep:
        return points
    gaps = num - endpoint
    return points, (to_tensor(stop) - start) / (gaps if gaps > 0 else math.nan)


@answers(np.logspace)
def _logspace(
    start: TensorLike,
    stop: TensorLike,
    num: int = 50,
    endpoint: bool = True,
    base: TensorLike = 10.0,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> Tensor:
    if as_tensor(base).ndim:
        start, stop, _ = broadcast_arrays(start, stop, base)
    points = as_tensor(base) ** linspace(start, stop, num, endpoint=endpoint)
    return to_tensor(moveaxis(points, 0, axis), dtype)


@answers(np.geomspace)
def _geomspace(
    start: TensorLike,
    stop: TensorLike,
    num: int = 50,
    endpoint: bool = True,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> Tensor:
    first, last = broadcast_arrays(in_double_precision(start), in_double_precision(stop))
    require((first != 0) & (last != 0), "a geometric sequence cannot include zero")
    direction = sign(first)
    exponents = linspace(log10(first / direction), log10(last / direction), num, endpoint=endpoint)
    points = 10.0**exponents * direction
    if num > 0:
        points[0] = first
    if num > 1 and endpoint:
        points[-1] = last
    return to_tensor(moveaxis(points, 0, axis), dtype)


@answers(np.ediff1d)
def _ediff1d(
    ary: TensorLike, to_end: TensorLike | None = None, to_begin: TensorLike | None = None
) -> Tensor:
    x = ravel(to_tensor(ary))
    parts = [ravel(part) for part in (to_begin, x[1:] - x[:-1], to_end) if part is not None]
    return concatenate(parts, dtype=x.dtype)


@answers(np.unwrap)
def _unwrap(
    p: TensorLike,
    discont: TensorLike | None = None,
    axis: int = -1,
    *,
    period: float = 2 * math.pi,
) -> Tensor:
    x = moveaxis(to_tensor(p), axis, 0)
    x = to_tensor(x, promote(x._handle, as_tensor(period)._handle))
    steps = x[1:] - x[:-1]
    half = period / 2 if is_inexact(x.dtype) else period // 2
    wrapped = (steps + half) % period - half
    # A step of half a period could wrap either way, and keeps its sign.
    if is_inexact(x.dtype) or period % 2 == 0:
        wrapped = where((wrapped == -half) & (steps > 0), half, wrapped)
    jumps = where(abs(steps) < (period / 2 if discont is None else discont), 0, wrapped - steps)
    return copy(moveaxis(concat([x[:1], x[1:] + cumsum(jumps, 0, x.dtype)]), 0, axis))


@answers(np.nan_to_num)
def _nan_to_num(
    x: TensorLike,
    copy: bool = True,
    nan: float = 0.0,
    posinf: float | None = None,
    neginf: float | None = None,
) -> Tensor:
    result = nan_to_num(x, nan=nan, posinf=posinf, neginf=neginf)
    if copy or not isinstance(x, Tensor) or x._is_scalar:
        return result
    x[...] = result
    return x


@answers(np.matvec)
def _matvec(x1: TensorLike, x2: TensorLike) -> Tensor:
    return (to_tensor(x1) @ to_tensor(x2)[..., None])[..., 0].copy()


@answers(np.vecmat)
def _vecmat(x1: TensorLike, x2: TensorLike) -> Tensor:
    return (to_tensor(x1).conj()[..., None, :] @ to_tensor(x2))[..., 0, :].copy()


@answers(np.linalg.tensorinv)
def _tensorinv(a: TensorLike, ind: int = 2) -> Tensor:
    x = to_tensor(a)
    if ind <= 0:
        raise ArgumentError(f"tensorinv needs a positive ind, not {ind}")
    inverse = library.namespace.linalg.inv(reshape(x, (dims.product(x.shape[ind:]), -1)))
    return reshape(inverse, x.shape[ind:] + x.shape[:ind])


@answers(np.linalg.tensorsolve)
def _tensorsolve(a: TensorLike, b: TensorLike, axes: Sequence[int] = ()) -> Tensor:
    x, right = to_tensor(a), to_tensor(b)
    x = moveaxis(x, normalize_axes(tuple(axes), x.ndim), range(-len(axes), 0))
    solution = library.namespace.linalg.solve(reshape(x, (right.size, -1)), ravel(right))
    return reshape(solution, x.shape[right.ndim :])


@answers(np.linalg.svd)
def _svd(
    a: TensorLike, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Any:
    x = to_tensor(a)
    x = tril(x) + tril(x, -1).conj().mT if hermitian else x
    return library.namespace.linalg.svd(x, full_matrices, compute_uv)
