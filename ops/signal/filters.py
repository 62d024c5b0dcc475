"""Linear filters with feedback: a convolution with the numerator, and then an `AllPoleFilter`."""

import numpy as np

from unified.core.dims import same
from unified.core.dtypes import DType, float32, float64, is_inexact
from unified.core.errors import ArgumentError, ShapeError
from unified.core.shapes import broadcasts_to, normalize_axis
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply
from unified.ops.array.joining import atleast_1d
from unified.ops.basic.creation import to_tensor, zeros
from unified.ops.basic.shaping import as_integer, broadcast_to, concat, moveaxis, stack, with_size
from unified.ops.effects.checks import require
from unified.ops.reductions.cumulative import cumsum
from unified.ops.signal.feedback import feed_back
from unified.ops.signal.fourier import resize


def _working_dtype(*operands: Tensor | None) -> DType:
    dtype = np.result_type(*[x.dtype for x in operands if x is not None])
    return np.result_type(dtype, float32) if is_inexact(dtype) else float64


def _coefficients(b: TensorLike, a: TensorLike, *others: Tensor | None) -> tuple[Tensor, Tensor]:
    """Both, divided by `a[0]`, in the dtype that they have in common with the other operands."""
    b, a = atleast_1d(to_tensor(b), to_tensor(a))
    if b.ndim != 1 or a.ndim != 1 or not (len(b) and len(a)):
        raise ShapeError(
            f"b and a should be vectors that are not empty, not of {b.shape} and {a.shape}"
        )
    dtype = _working_dtype(b, a, *others)
    b, a = to_tensor(b, dtype), to_tensor(a, dtype)
    require(a[0] != 0, "the first coefficient of a filter's denominator cannot be 0")
    return b / a[0], a / a[0]


def _convolved(taps: Tensor, x: Tensor, start: int, length: int) -> Tensor:
    """Part of the full convolution of each row."""
    if not length or same(x.size, 0):
        return zeros((*x.shape[:-1], length), x.dtype)
    taps = broadcast_to(taps, (*x.shape[:-1], len(taps)))
    return apply("ConvolveVectors", x, taps, start=start, length=length)


def _run(b: Tensor, a: Tensor, x: Tensor, state: Tensor | None) -> Tensor:
    """Filter along the last axis. A state is what earlier samples add to the next outputs."""
    n = int(x.shape[-1])
    driven = x * b[0] if len(b) == 1 else _convolved(b, x, 0, n)
    if state is not None:
        driven = driven + resize(state, x.ndim - 1, n)
    return feed_back(a[1:], driven) if len(a) > 1 else driven


def _final_state(b: Tensor, a: Tensor, x: Tensor, y: Tensor, state: Tensor) -> Tensor:
    n, order = int(x.shape[-1]), int(state.shape[-1])
    unspent = resize(state[..., n:], x.ndim - 1, order)
    return unspent + _convolved(b, x, n, order) - _convolved(a, y, n, order)


def lfilter(
    b: TensorLike, a: TensorLike, x: TensorLike, axis: int = -1, zi: TensorLike | None = None
) -> Tensor | tuple[Tensor, Tensor]:
    """The `y` with `sum(a[k] * y[n - k]) == sum(b[k] * x[n - k])` along `axis`, starting at rest.

    With `zi`, the `max(len(a), len(b)) - 1` delays of the transposed direct form II start at those
    values, and it gives `y` and their last values.
    """
    x, state = to_tensor(x), None if zi is None else to_tensor(zi)
    b, a = _coefficients(b, a, x, state)
    axis = normalize_axis(axis, x.ndim)
    rows = moveaxis(to_tensor(x, b.dtype), axis, -1)
    if state is None:
        return moveaxis(_run(b, a, rows, None), -1, axis)
    shape = with_size(x.shape, axis, max(len(a), len(b)) - 1)
    fits = state.ndim == x.ndim and same(state.shape[axis], shape[axis])
    if not (fits and broadcasts_to(state.shape, shape)):
        raise ShapeError(f"zi should have the shape {shape}, not {state.shape}")
    state = moveaxis(to_tensor(state, b.dtype), axis, -1)
    y = _run(b, a, rows, state)
    return moveaxis(y, -1, axis), moveaxis(_final_state(b, a, rows, y, state), -1, axis)


def lfilter_zi(b: TensorLike, a: TensorLike) -> Tensor:
    """The `zi` in which `lfilter` has settled after an input that was always 1."""
    b, a = _coefficients(b, a)
    size = max(len(a), len(b))
    require(a.sum() != 0, "a filter whose denominator sums to 0 never settles")
    terms = resize(b, 0, size) - resize(a, 0, size) * (b.sum() / a.sum())
    return cumsum(terms[:0:-1])[::-1]


def sosfilt(
    sos: TensorLike, x: TensorLike, axis: int = -1, zi: TensorLike | None = None
) -> Tensor | tuple[Tensor, Tensor]:
    """`lfilter` with each row `(b0, b1, b2, 1, a1, a2)` of `sos` in turn.

    `zi` has the two delays of each, along a first axis. The last ones are then given too.
    """
    sos, y, states = to_tensor(sos), to_tensor(x), None if zi is None else to_tensor(zi)
    sos = sos[None] if sos.ndim == 1 else sos
    if sos.ndim != 2 or sos.shape[1] != 6 or not len(sos):
        raise ShapeError(f"sos should have the shape (sections, 6), not {sos.shape}")
    require(sos[:, 3] == 1, "sos[:, 3] should be all ones, but has {}", sos[:, 3])
    axis = normalize_axis(axis, y.ndim)
    shape = (len(sos), *with_size(y.shape, axis, 2))
    if states is not None and not same(states.shape, shape):
        raise ShapeError(f"zi should have the shape {shape}, not {states.shape}")
    dtype, last = _working_dtype(sos, y, states), []
    y = moveaxis(to_tensor(y, dtype), axis, -1)
    for i, section in enumerate(to_tensor(sos, dtype)):
        b, a = _coefficients(section[:3], section[3:])
        state = None if states is None else moveaxis(to_tensor(states[i], dtype), axis, -1)
        x, y = y, _run(b, a, y, state)
        if state is not None:
            last.append(moveaxis(_final_state(b, a, x, y, state), -1, axis))
    y = moveaxis(y, -1, axis)
    return (y, stack(last)) if last else y


def _extended(x: Tensor, padtype: str | None, width: int) -> Tensor:
    """`x` with a margin at each end of its last axis."""
    if padtype not in ("odd", "even", "constant", None):
        raise ArgumentError(f'padtype is "odd", "even", "constant" or None, not {padtype!r}')
    if not 0 <= width < x.shape[-1]:
        raise ShapeError(f"padlen is {width}, but should be from 0 to {x.shape[-1] - 1}")

    def margin(end: Tensor, mirrored: Tensor) -> Tensor:
        if padtype == "constant":
            return broadcast_to(end, mirrored.shape)
        return 2 * end - mirrored if padtype == "odd" else mirrored

    before, after = x[..., width:0:-1], x[..., -2 : -width - 2 : -1]
    return concat([margin(x[..., :1], before), x, margin(x[..., -1:], after)], axis=-1)


def filtfilt(
    b: TensorLike,
    a: TensorLike,
    x: TensorLike,
    axis: int = -1,
    padtype: str | None = "odd",
    padlen: int | None = None,
) -> Tensor:
    """`lfilter` forwards and then backwards, so that nothing is delayed.

    Each end is first extended by `padlen` samples, by default `3 * max(len(a), len(b))`: its
    "odd" or "even" reflection, a "constant", or with None nothing.
    """
    x = to_tensor(x)
    b, a = _coefficients(b, a, x)
    width = 3 * max(len(a), len(b)) if padlen is None else as_integer(padlen, "padlen")
    width, settled = width if padtype else 0, lfilter_zi(b, a)
    y = _extended(moveaxis(to_tensor(x, b.dtype), axis, -1), padtype, width)
    for _ in range(2):
        y = _run(b, a, y, settled * y[..., :1])[..., ::-1]
    return moveaxis(y[..., width : y.shape[-1] - width], -1, axis)
