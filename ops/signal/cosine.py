"""Discrete cosine and sine transforms, each by one Fourier transform of twice the length."""

import math

import numpy as np

from unified.core.dtypes import float16, float32
from unified.core.errors import ArgumentError, ShapeError
from unified.core.shapes import normalize_axes
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike
from unified.ops.basic.creation import as_floating, to_tensor, zeros_like
from unified.ops.basic.shaping import concat, moveaxis
from unified.ops.math.complex_parts import from_parts, imag, is_complex, real
from unified.ops.signal.fourier import (
    OPPOSITE_NORM,
    Integers,
    Norm,
    check_norm,
    check_points,
    fft,
    irfft,
    plan_axes,
    resize,
    rfft,
)

#: The type of each one's inverse.
_INVERSE_TYPE = {1: 1, 2: 3, 3: 2, 4: 4}


def _twiddled(x: Tensor, offset: float, sign: int) -> Tensor:
    """Each element `k` of `n`, rotated by `(k + offset) / n` of a right angle."""
    n = int(x.shape[-1])
    twiddles = np.exp(sign * 0.5j * np.pi / n * (np.arange(n) + offset))
    return x * twiddles.astype(np.result_type(x.dtype, 1j))


def _with_scaled(x: Tensor, places: list[int], factor: float) -> Tensor:
    factors = np.ones(int(x.shape[-1]), x.dtype)
    factors[places] = factor
    return x * factors


def _cosines(x: Tensor, kind: int, orthogonalize: bool) -> Tensor:
    """The transform along the last axis, before it is normalised."""
    n, ends = int(x.shape[-1]), [0, -1] if kind == 1 else [0]
    if orthogonalize and kind in (1, 3):
        x = _with_scaled(x, ends, math.sqrt(2))
    if kind == 1:
        y = real(rfft(concat([x, x[..., -2:0:-1]], axis=-1)))
    elif kind == 2:
        y = 2 * real(_twiddled(rfft(x, 2 * n)[..., :n], 0, -1))
    elif kind == 3:
        y = irfft(_twiddled(x, 0, 1), 2 * n, norm="forward")[..., :n]
    else:
        y = 2 * real(_twiddled(fft(_twiddled(x, 0, -1), 2 * n)[..., :n], 0.5, -1))
    return _with_scaled(y, ends, math.sqrt(0.5)) if orthogonalize and kind in (1, 2) else y


def _sines(x: Tensor, kind: int, orthogonalize: bool) -> Tensor:
    if kind == 1:
        zero = zeros_like(x[..., :1])
        return imag(rfft(concat([zero, -x, zero, x[..., ::-1]], axis=-1)))[..., 1:-1]
    signs = np.resize(np.array([1, -1], x.dtype), int(x.shape[-1]))
    if kind == 2:
        return _cosines(x * signs, kind, orthogonalize)[..., ::-1]
    return _cosines(x[..., ::-1], kind, orthogonalize) * signs


def _transform(
    x: TensorLike,
    kind: int,
    s: Integers | int,
    axes: Integers | int,
    norm: Norm,
    orthogonalize: bool | None,
    *,
    sine: bool = False,
    inverse: bool = False,
) -> Tensor:
    if kind not in tuple(_INVERSE_TYPE):
        raise ArgumentError(f"the type of a cosine or sine transform is 1, 2, 3 or 4, not {kind!r}")
    x, norm = as_floating(x), check_norm(norm)
    if inverse:
        kind, norm = _INVERSE_TYPE[kind], OPPOSITE_NORM[norm]
    orthogonalize = norm == "ortho" if orthogonalize is None else orthogonalize
    plan = plan_axes(x, s, axes)
    normalize_axes([axis for _, axis in plan], x.ndim)  # None may be named twice.

    def of_real(y: Tensor) -> Tensor:
        y = to_tensor(y, float32 if y.dtype == float16 else None, copy=True)
        for size, axis in plan:
            n = check_points(y.shape[axis] if size is None else size)
            period = 2 * (n if kind > 1 else n + 1 if sine else n - 1)
            if not period:
                raise ShapeError("a cosine transform of type 1 needs at least two points")
            rows = moveaxis(resize(y, axis, n), axis, -1)
            rows = (_sines if sine else _cosines)(rows, kind, orthogonalize)
            divisor = {"backward": 1, "ortho": math.sqrt(period), "forward": period}[norm]
            y = moveaxis(rows, -1, axis) / divisor
        return y

    return from_parts(of_real(real(x)), of_real(imag(x))) if is_complex(x) else of_real(x)


def dct(
    x: TensorLike,
    type: int = 2,
    n: int | None = None,
    axis: int = -1,
    norm: Norm = None,
    *,
    orthogonalize: bool | None = None,
) -> Tensor:
    """The discrete cosine transform of type 1 to 4, along an axis that is cut or padded to `n`.

    `norm` is as for `fft`. `orthogonalize` weights the end terms so that the matrix has orthogonal
    rows, and is on by default with "ortho".
    """
    return _transform(x, type, n, axis, norm, orthogonalize)


def idct(
    x: TensorLike,
    type: int = 2,
    n: int | None = None,
    axis: int = -1,
    norm: Norm = None,
    *,
    orthogonalize: bool | None = None,
) -> Tensor:
    """The inverse of `dct` of this type."""
    return _transform(x, type, n, axis, norm, orthogonalize, inverse=True)


def dst(
    x: TensorLike,
    type: int = 2,
    n: int | None = None,
    axis: int = -1,
    norm: Norm = None,
    *,
    orthogonalize: bool | None = None,
) -> Tensor:
    """The discrete sine transform, with the options of `dct`."""
    return _transform(x, type, n, axis, norm, orthogonalize, sine=True)


def idst(
    x: TensorLike,
    type: int = 2,
    n: int | None = None,
    axis: int = -1,
    norm: Norm = None,
    *,
    orthogonalize: bool | None = None,
) -> Tensor:
    """The inverse of `dst` of this type."""
    return _transform(x, type, n, axis, norm, orthogonalize, sine=True, inverse=True)


def dctn(
    x: TensorLike,
    type: int = 2,
    s: Integers = None,
    axes: Integers = None,
    norm: Norm = None,
    *,
    orthogonalize: bool | None = None,
) -> Tensor:
    """`dct` along several axes, by default all. `s` has their lengths."""
    return _transform(x, type, s, axes, norm, orthogonalize)


def idctn(
    x: TensorLike,
    type: int = 2,
    s: Integers = None,
    axes: Integers = None,
    norm: Norm = None,
    *,
    orthogonalize: bool | None = None,
) -> Tensor:
    """The inverse of `dctn`."""
    return _transform(x, type, s, axes, norm, orthogonalize, inverse=True)


def dstn(
    x: TensorLike,
    type: int = 2,
    s: Integers = None,
    axes: Integers = None,
    norm: Norm = None,
    *,
    orthogonalize: bool | None = None,
) -> Tensor:
    """`dst` along several axes, by default all. `s` has their lengths."""
    return _transform(x, type, s, axes, norm, orthogonalize, sine=True)


def idstn(
    x: TensorLike,
    type: int = 2,
    s: Integers = None,
    axes: Integers = None,
    norm: Norm = None,
    *,
    orthogonalize: bool | None = None,
) -> Tensor:
    """The inverse of `dstn`."""
    return _transform(x, type, s, axes, norm, orthogonalize, sine=True, inverse=True)
