"""`convolve` and `correlate`, by direct sums in linear memory.

`ConvolveVectors(a, v)` gives `length` elements of the full convolution along the last axis, from
the one at `start`. Both of its gradients are the same op again. Unlike a network's convolution, it
multiplies by no padding, so a NaN or an infinity reaches only the sums that it is a term of.
"""

import numpy as np

from unified.core.attributes import LARGEST_SIZE, Attribute, integer_in
from unified.core.dims import differ
from unified.core.dtypes import float16, float32, is_inexact
from unified.core.errors import ArgumentError, ShapeError
from unified.core.handles import Array, ArrayHandle
from unified.core.opdef import define
from unified.core.spec import HasSpec, TensorSpec, promote
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply
from unified.formulas.sums import wider
from unified.ops.array.joining import atleast_1d
from unified.ops.basic.creation import arange, to_tensor, zeros
from unified.ops.control.loops import scan
from unified.ops.math.complex_parts import conjugated
from unified.ops.math.logic import where
from unified.ops.math.piecewise import clip


def _infer(a: HasSpec, v: HasSpec, start: int, length: int) -> TensorSpec:
    sizes = [int(size) for size in (*a.shape[-1:], *v.shape[-1:])]
    if len(sizes) < 2 or 0 in sizes or differ(a.shape[:-1], v.shape[:-1]):
        raise ShapeError(f"cannot convolve vectors of the shapes {a.shape} and {v.shape}")
    return TensorSpec((*a.shape[:-1], length), promote(a, v))


def _convolve_pair(short: Array, long: Array, start: int, length: int) -> Array:
    first = start - len(short) + 1
    under = np.zeros(length + len(short) - 1, long.dtype)
    inside = long[max(first, 0) : max(first + len(under), 0)]
    under[max(-first, 0) :][: len(inside)] = inside
    sums = np.convolve(under, short, "valid")
    if not np.isfinite(short).all():  # The sums at the ends must then do without the zeros.
        ends = {*range(min(-first, length)), *range(max(len(long) - start, 0), length)}
        for i in ends:
            taps = np.arange(max(start + i - len(long) + 1, 0), min(start + i + 1, len(short)))
            sums[i] = np.dot(short[taps], long[start + i - taps])
    return sums


def _convolve(a: Array, v: Array, start: int, length: int) -> Array:
    dtype = _infer(ArrayHandle(a), ArrayHandle(v), start, length).dtype
    working = float32 if dtype == float16 else dtype
    short, long = sorted((x.astype(working, copy=False) for x in (v, a)), key=lambda x: x.shape[-1])
    sums = np.empty((*a.shape[:-1], length), dtype)
    for i in np.ndindex(a.shape[:-1]):
        sums[i] = _convolve_pair(short[i], long[i], start, length)
    return sums


def _convolve_in_a_loop(a: Tensor, v: Tensor, start: int, length: int) -> Tensor:
    """One step for each element of the shorter vector, as XLA would hold all the products."""
    dtype = promote(a._handle, v._handle)
    working = wider(dtype) if is_inexact(dtype) else dtype
    short, long = sorted((to_tensor(x, working) for x in (v, a)), key=lambda x: x.shape[-1])

    def add_tap(sums: Tensor, tap: Tensor) -> tuple[Tensor, None]:
        places = arange(start, start + length) - tap
        nearest = clip(places, 0, long.shape[-1] - 1)
        terms = long[..., nearest] * short[..., tap, None]
        return where(places == nearest, sums + terms, sums), None

    nothing = zeros((*a.shape[:-1], length), dtype=working)
    return to_tensor(scan(add_tap, nothing, arange(short.shape[-1]))[0], dtype)


define(
    "ConvolveVectors",
    _convolve,
    _infer,
    arity=2,
    attributes={
        "start": Attribute(integer_in(-LARGEST_SIZE, LARGEST_SIZE)),
        "length": Attribute(integer_in(1, LARGEST_SIZE)),
    },
    decompose=_convolve_in_a_loop,
)


def convolve(a: TensorLike, v: TensorLike, mode: str = "full") -> Tensor:
    """The convolution of two vectors, by direct sums. `mode` is "full", "same" or "valid".

    Its time grows with the product of the lengths, so for two long vectors `un.fft` is quicker.
    """
    short, long = sorted(atleast_1d(v, a), key=len)
    if short.ndim != 1 or long.ndim != 1 or not short.size:
        raise ShapeError(
            f"convolve takes two vectors that are not empty, not {long.shape} and {short.shape}"
        )
    m, n = len(short), len(long)
    windows = {"full": (0, n + m - 1), "same": ((m - 1) // 2, n), "valid": (m - 1, n - m + 1)}
    if mode not in windows:
        raise ArgumentError(f'mode should be "full", "same" or "valid", not {mode!r}')
    start, length = windows[mode]
    return apply("ConvolveVectors", long, short, start=start, length=length)


def correlate(a: TensorLike, v: TensorLike, mode: str = "valid") -> Tensor:
    """The sums of `a[n + k] * conj(v[n])` for two vectors. `mode` is as for `convolve`."""
    a, v = atleast_1d(a, v)
    if len(a) < len(v):  # NumPy then centres "same" from the other end.
        return convolve(a[::-1], conjugated(v), mode)[::-1]
    return convolve(a, conjugated(v)[::-1], mode)
