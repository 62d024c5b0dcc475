"""Elementwise functions, spaced values, differences and products."""

import math

import numpy as np
from numpy.typing import DTypeLike

from unified.core import dims
from unified.core.dtypes import float64, int64, is_inexact
from unified.core.errors import ArgumentError, DTypeError, TracingError
from unified.core.spec import promote
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, as_tensor
from unified.core.tensor.tensor import library
from unified.ops.array.joining import concatenate
from unified.ops.array.manipulation import broadcast_arrays
from unified.ops.basic.creation import asarray, copy, in_double_precision, linspace, to_tensor
from unified.ops.basic.shaping import concat, moveaxis, ravel, reshape
from unified.ops.effects.checks import require
from unified.ops.interop.counterparts import answers
from unified.ops.math.arithmetic import sign
from unified.ops.math.complex_parts import imag
from unified.ops.math.logic import isinf, where
from unified.ops.math.piecewise import clip, nan_to_num
from unified.ops.math.powers import log10
from unified.ops.math.rounding import trunc
from unified.ops.reductions import reduce
from unified.ops.reductions.cumulative import cumsum


@answers(np.isscalar)
def _isscalar(element: object) -> bool:
    return isinstance(element, Tensor) and element._is_scalar


@answers(np.fix)
def _fix(x: TensorLike) -> Tensor:
    return trunc(x)


@answers(np.modf)
def _modf(x: TensorLike) -> tuple[Tensor, Tensor]:
    x = to_tensor(x)
    x = to_tensor(x, np.modf.resolve_dtypes((x.dtype, None, None))[0])
    whole = trunc(x)
    return where(isinf(x), 0, x - whole), whole


@answers(np.ldexp)
def _ldexp(x1: TensorLike, x2: TensorLike) -> Tensor:
    x, power = to_tensor(x1), to_tensor(x2)
    if power.dtype.kind in "fc":
        raise DTypeError(f"the exponent of ldexp is an integer, not {power.dtype}")
    dtype = np.ldexp.resolve_dtypes((x.dtype, np.dtype(np.intc), None))[0]
    # In three steps, as a power of two may be out of range though the product is not.
    power = clip(to_tensor(power, int64), -2200, 2200)
    third, powers = power // 3, to_tensor(np.ldexp(1.0, np.arange(-740, 741)))
    result = to_tensor(x, float64)
    for part in (third, third, power - 2 * third):
        result = result * powers[part + 740]
    return to_tensor(result, dtype)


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
    if (
        is_inexact(x.dtype) or period % 2 == 0
    ):  # Half a period may go either way, and keeps its own.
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
def _tensorsolve(a: TensorLike, b: TensorLike) -> Tensor:
    x, right = to_tensor(a), to_tensor(b)
    solution = library.namespace.linalg.solve(reshape(x, (right.size, -1)), ravel(right))
    return reshape(solution, x.shape[right.ndim :])
