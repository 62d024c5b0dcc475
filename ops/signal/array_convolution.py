"""SciPy's convolutions of arrays with any number of axes, by direct sums or by transforms."""

from collections.abc import Sequence

import numpy as np

from unified.core.dtypes import float32, is_inexact
from unified.core.errors import ArgumentError, DTypeError, ShapeError
from unified.core.process import lazy
from unified.core.shapes import Axes, normalize_axes
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply
from unified.ops.array.manipulation import flip, pad
from unified.ops.array.unfolding import crop
from unified.ops.basic.creation import as_floating, to_tensor, zeros
from unified.ops.basic.shaping import ravel
from unified.ops.math.complex_parts import conjugated, is_complex
from unified.ops.math.rounding import rint
from unified.ops.nn import convolution as _defines_convolve  # noqa: F401
from unified.ops.signal.fourier import fftn, ifftn, irfftn, rfftn

#: `pad`'s name for each `boundary`.
_BOUNDARIES = {"fill": "constant", "wrap": "wrap", "symm": "symmetric"}
_BOUNDARIES |= {"pad": "constant", "circular": "wrap", "symmetric": "symmetric"}


def slide(x: Tensor, weights: Tensor) -> Tensor:
    """The sum of products wherever `weights`, of as many axes, lies wholly within `x`."""
    steps = (1,) * x.ndim
    sums = apply(
        "Convolve", x[None, ..., None], weights[..., None, None], stride=steps, dilation=steps
    )
    return sums[0, ..., 0]


def _sizes(x: Tensor) -> list[int]:
    return [int(size) for size in x.shape]


def _operands(in1: TensorLike, in2: TensorLike) -> tuple[Tensor, Tensor]:
    x, w = to_tensor(in1), to_tensor(in2)
    if x.ndim != w.ndim:
        raise ShapeError(
            f"in1 and in2 should have the same number of axes, not the shapes {x.shape} and "
            f"{w.shape}"
        )
    return x, w


def _check_not_empty(x: Tensor, w: Tensor) -> None:
    if 0 in (*_sizes(x), *_sizes(w)):
        raise ShapeError(f"cannot convolve the shapes {x.shape} and {w.shape}, as one is empty")


def _kept_part(x: Tensor, w: Tensor, mode: str, axes: Sequence[int]) -> list[range]:
    """The positions that `mode` keeps of the full result. The other axes are broadcast."""
    if mode not in ("full", "same", "valid"):
        raise ArgumentError(f'mode should be "full", "same" or "valid", not {mode!r}')
    pairs = list(zip(_sizes(x), _sizes(w), strict=True))
    excess = [n - m for i, (n, m) in enumerate(pairs) if i in axes]
    if mode == "valid" and min(excess, default=0) < 0 < max(excess, default=0):
        raise ShapeError(
            'for mode="valid", one operand should be at least as large as the other along every '
            f"axis, but their shapes are {x.shape} and {w.shape}"
        )
    parts = []
    for i, (n, m) in enumerate(pairs):
        whole, valid = (n + m - 1, abs(n - m) + 1) if i in axes else (max(n, m),) * 2
        size = {"full": whole, "same": n, "valid": valid}[mode]
        parts.append(range((whole - size) // 2, (whole + size) // 2))
    return parts


def _by_sums(x: Tensor, w: Tensor, mode: str) -> Tensor:
    parts = _kept_part(x, w, mode, range(x.ndim))
    if x.ndim == 1:
        return apply("ConvolveVectors", x, w, start=parts[0].start, length=len(parts[0]))
    w, x = sorted((w, x), key=lambda each: int(each.size))
    pairs = list(zip(parts, _sizes(w), strict=True))
    starts, sizes = [at.start - m + 1 for at, m in pairs], [len(at) + m - 1 for at, m in pairs]
    return slide(crop(x[None], starts, sizes)[0], flip(w))


def fftconvolve(in1: TensorLike, in2: TensorLike, mode: str = "full", axes: Axes = None) -> Tensor:
    """`convolve` by Fourier transforms along `axes`, by default all. The others are broadcast.

    Its rounding errors are relative to the largest result, and one NaN spreads to all of it.
    """
    x, w = _operands(in1, in2)
    if 0 in (*_sizes(x), *_sizes(w)):
        return zeros(0)
    chosen = normalize_axes(axes if axes is None else np.asarray(axes).ravel().tolist(), x.ndim)
    long = {i for i in range(x.ndim) if x.shape[i] > 1 and w.shape[i] > 1}
    if any(x.shape[i] != w.shape[i] for i in long.difference(chosen)) or (x.ndim and not chosen):
        raise ShapeError(f"cannot convolve the shapes {x.shape} and {w.shape} along {chosen}")
    axes = sorted(long.intersection(chosen))
    part = tuple(slice(at.start, at.stop) for at in _kept_part(x, w, mode, axes))
    if not axes:
        return (x * w)[part]
    is_real = not (is_complex(x) or is_complex(w))
    forward, inverse = (rfftn, irfftn) if is_real else (fftn, ifftn)
    fast_length = lazy.load("scipy.fft").next_fast_len
    sizes = [fast_length(x.shape[i] + w.shape[i] - 1, is_real) for i in axes]
    x, w = (to_tensor(y, np.result_type(y.dtype, float32)) for y in map(as_floating, (x, w)))
    return inverse(forward(x, sizes, axes) * forward(w, sizes, axes), sizes, axes)[part]


def oaconvolve(in1: TensorLike, in2: TensorLike, mode: str = "full", axes: Axes = None) -> Tensor:
    """The same as `fftconvolve`. SciPy's gets to that result block by block."""
    return fftconvolve(in1, in2, mode, axes)


def _quicker_method(x: Tensor, w: Tensor, mode: str) -> str:
    """SciPy's choice, as the two methods round differently. Integers get exact sums."""
    if not is_inexact(np.result_type(x.dtype, w.dtype)):
        return "direct"
    stand_ins = [np.broadcast_to(0.0, _sizes(each)) for each in (x, w)]
    return str(lazy.load("scipy.signal").choose_conv_method(*stand_ins, mode))


def convolve(in1: TensorLike, in2: TensorLike, mode: str = "full", method: str = "auto") -> Tensor:
    """The convolution of two arrays that have the same number of axes.

    `mode` keeps the "full" result, its middle in the "same" shape as `in1`, or the "valid" part
    that needs no padding. `method` is "direct", "fft", or "auto" for whichever is quicker.
    """
    x, w = _operands(in1, in2)
    if method not in ("auto", "direct", "fft"):
        raise ArgumentError(f'method should be "auto", "direct" or "fft", not {method!r}')
    _check_not_empty(x, w)
    _kept_part(x, w, mode, range(x.ndim))
    if not x.ndim:
        return x * w
    if (_quicker_method(x, w, mode) if method == "auto" else method) == "direct":
        return _by_sums(x, w, mode)
    y, dtype = fftconvolve(x, w, mode), np.result_type(x.dtype, w.dtype)
    return to_tensor(y if is_inexact(dtype) else rint(y), dtype)


def correlate(in1: TensorLike, in2: TensorLike, mode: str = "full", method: str = "auto") -> Tensor:
    """`convolve` with `in2` reversed and conjugated."""
    return convolve(in1, flip(conjugated(to_tensor(in2))), mode, method)


def _convolve_matrices(
    x: Tensor, w: Tensor, mode: str, boundary: str, fillvalue: TensorLike
) -> Tensor:
    if x.ndim != 2 or w.ndim != 2:
        raise ShapeError(f"in1 and in2 should be matrices, not of {x.shape} and {w.shape}")
    if boundary not in _BOUNDARIES:
        raise ArgumentError(f'boundary should be "fill", "wrap" or "symm", not {boundary!r}')
    _check_not_empty(x, w)
    is_zero = isinstance(fillvalue, int | float) and fillvalue == 0
    if mode == "valid" or (is_zero and _BOUNDARIES[boundary] == "constant"):
        return _by_sums(x, w, mode)
    dtype, fill = np.result_type(x.dtype, w.dtype), to_tensor(fillvalue)
    if fill.size != 1:
        raise ShapeError(f"fillvalue should be one number, not of the shape {fill.shape}")
    if is_complex(fill) and dtype.kind != "c":
        raise DTypeError(f"fillvalue is complex, but the operands are {dtype}")
    rows = zip(_kept_part(x, w, mode, (0, 1)), _sizes(x), _sizes(w), strict=True)
    margins = [(m - 1 - at.start, at.stop - n) for at, n, m in rows]
    x = pad(to_tensor(x, dtype), margins, _BOUNDARIES[boundary], constant_values=ravel(fill))
    return slide(x, flip(w))


def convolve2d(
    in1: TensorLike,
    in2: TensorLike,
    mode: str = "full",
    boundary: str = "fill",
    fillvalue: TensorLike = 0,
) -> Tensor:
    """`convolve` for two matrices, by direct sums.

    Beyond its edges `in1` has `fillvalue`, or with `boundary` "wrap" or "symm" repeats or mirrors.
    """
    return _convolve_matrices(to_tensor(in1), to_tensor(in2), mode, boundary, fillvalue)


def correlate2d(
    in1: TensorLike,
    in2: TensorLike,
    mode: str = "full",
    boundary: str = "fill",
    fillvalue: TensorLike = 0,
) -> Tensor:
    """`correlate` for two matrices, with the options of `convolve2d`.

    As in SciPy, "same" starts one element later than `correlate`'s where `in2` has an even size.
    """
    x, w = flip(to_tensor(in1)), conjugated(to_tensor(in2))
    return flip(_convolve_matrices(x, w, mode, boundary, fillvalue))
