"""`Convolve(x, w)`: a filter `(*window, in, out)` slid over an input `(batch, *sizes, in)`.

With groups of channels, the filter is `(*window, in, groups, out)`, the input is
`(batch, *sizes, groups, in)`, and the result ends in `(groups, out)`.

It does not pad. `PaddedConvolve` does, so that its gradient need not be computed for the margins.
"""

import string
from collections.abc import Sequence

import numpy as np

from unified.core import dims
from unified.core.attributes import (
    LARGEST_SIZE,
    Attribute,
    check_count,
    integer_in,
    or_unknown,
    tuple_of,
)
from unified.core.dims import Size, differ
from unified.core.dtypes import float16, float32
from unified.core.errors import ShapeError
from unified.core.handles import Array, ArrayHandle
from unified.core.opdef import OpDef, define
from unified.core.spec import HasSpec, Shape, TensorSpec, promote
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import apply
from unified.formulas.sizes import fixed_shape
from unified.formulas.sums import accurate_matmul
from unified.ops.array.unfolding import crop, windows_of
from unified.ops.basic.shaping import moveaxis, reshape
from unified.ops.batching.context import Lanes, batches

# Windows are copied into a matrix of at most this many elements at a time, which stays in cache.
_MOST_COPIED = 1 << 20


def _infer(x: HasSpec, w: HasSpec, stride: Sequence[int], dilation: Sequence[int]) -> TensorSpec:
    count = len(stride)
    groups = w.shape[count + 1 : -1]
    if not (
        len(x.shape) == len(w.shape) in (count + 2, count + 3)
        and len(dilation) == count
        and not differ(x.shape[count + 1 :], (*groups, w.shape[count]))
        and all(dims.bounds(size)[1] >= 1 for size in (*stride, *dilation, *w.shape[:count]))
    ):
        raise ShapeError(f"cannot slide a filter of shape {w.shape} over the shape {x.shape}")
    rows = zip(x.shape[1 : count + 1], w.shape[:count], stride, dilation, strict=True)
    steps = [
        dims.maximum((size - (window - 1) * gap - 1) // step + 1, 0)
        for size, window, step, gap in rows
    ]
    return TensorSpec((x.shape[0], *steps, *groups, w.shape[-1]), promote(x, w))


def _multiply_windows(windows: Array, w: Array, out: Array) -> None:
    """Set `out` to the sums of products. Its axes are `(groups, *places, channels)`.

    Those of `windows` are `(groups, *places, *terms)`, and of `w`, `(groups, *terms, channels)`.
    """
    first_term = out.ndim - 1
    # The copy follows the order in memory. For a filter's gradient, that has the terms outermost.
    order = sorted(range(1, windows.ndim), key=lambda axis: -abs(windows.strides[axis]))
    order.sort(key=lambda axis: windows.shape[axis] == 1)
    if windows.size > _MOST_COPIED and windows.shape[axis := order[0]] > 1:
        halves = np.array_split(windows, 2, axis)
        if axis < first_term:
            for half, part in zip(halves, np.array_split(out, 2, axis), strict=True):
                _multiply_windows(half, w, part)
            return
        sums = out, np.empty_like(out)
        for operands in zip(halves, np.array_split(w, 2, axis - first_term + 1), sums, strict=True):
            _multiply_windows(*operands)
        out += sums[1]
        return
    terms = [axis for axis in order if axis >= first_term]
    places = [axis for axis in order if axis < first_term]
    has_places_innermost = _innermost_axis(windows[0]) + 1 in places
    if not has_places_innermost:
        terms.sort()  # The filter then needs no copy.
    w = w.transpose(0, *(axis - first_term + 1 for axis in terms), -1)
    w = w.reshape(len(w), -1, w.shape[-1])
    if has_places_innermost:
        rows = windows.transpose(0, *terms, *places).reshape(len(w), w.shape[1], -1).mT
    else:
        rows = windows.transpose(0, *places, *terms).reshape(len(w), -1, w.shape[1])
    out = out.transpose(0, *places, -1)
    out[...] = accurate_matmul(rows, w).reshape(out.shape)


def _innermost_axis(x: Array) -> int:
    """The axis along which neighbouring elements are nearest in memory."""
    return min(range(x.ndim), key=lambda axis: (x.shape[axis] == 1, abs(x.strides[axis])))


def _convolve_by_matrices(
    x: Array, w: Array, stride: Sequence[int], dilation: Sequence[int]
) -> Array:
    count = len(stride)
    windows = windows_of(x, 1, w.shape[:count], stride, dilation)
    out = np.empty((*windows.shape[: count + 1], *w.shape[-2:]), x.dtype)
    _multiply_windows(*(np.moveaxis(each, -2, 0) for each in (windows, w, out)))
    return out


def _convolve_depthwise(
    x: Array, w: Array, stride: Sequence[int], dilation: Sequence[int]
) -> Array:
    """With no matrices to multiply, the long loop is the one over the groups."""
    count = len(stride)
    if _innermost_axis(x) == x.ndim - 1 and x.shape[-1] < x.shape[-2]:
        x = x.mT.copy().mT
    windows = windows_of(x, 1, w.shape[:count], stride, dilation)
    out = np.empty((*windows.shape[: count + 1], w.shape[-1], w.shape[-2]), x.dtype).mT
    terms = string.ascii_letters[: count + 2]  # The window, the groups, and the channels in each.
    formula = f"...{terms},{terms}->...{terms[count]}"
    for channel in range(w.shape[-1]):
        np.einsum(formula, windows, w[..., channel].copy().mT, out=out[..., channel])
    return out


def _convolve(x: Array, w: Array, stride: Sequence[int], dilation: Sequence[int]) -> Array:
    spec, count = _infer(ArrayHandle(x), ArrayHandle(w), stride, dilation), len(stride)
    shape = fixed_shape(spec.shape)
    if not (spec.size and w.size):
        return np.zeros(shape, spec.dtype)
    if x.ndim == count + 2:
        x, w = x[..., None, :], w[..., None, :]
    dtype = float32 if spec.dtype == float16 else spec.dtype
    x, w = x.astype(dtype, copy=False), w.astype(dtype, copy=False)
    is_depthwise = w.shape[-2] > 1 and (w.shape[-1] == 1 or _innermost_axis(x) == x.ndim - 2)
    convolve = _convolve_depthwise if is_depthwise else _convolve_by_matrices
    out = convolve(x, w, stride, dilation)
    return out.reshape(shape).astype(spec.dtype, copy=False)


_STEPS = Attribute(tuple_of(or_unknown(integer_in(1, LARGEST_SIZE))))
define("Convolve", _convolve, _infer, arity=2, attributes={"stride": _STEPS, "dilation": _STEPS})

_Margins = Sequence[Sequence[int]]


def _padded_shape(shape: Shape, padding: _Margins) -> Shape:
    if len(shape) <= len(padding) or any(len(pair) != 2 for pair in padding):
        raise ShapeError(f"cannot pad the shape {shape} by {padding}")
    sizes = [size + sum(pair) for size, pair in zip(shape[1:], padding, strict=False)]
    return (shape[0], *sizes, *shape[len(padding) + 1 :])


def padded(x: Tensor, padding: _Margins) -> Tensor:
    """`x` with a pair of margins of zeros around each of the axes after the first."""
    sizes = fixed_shape(_padded_shape(x.shape, padding)[1 : len(padding) + 1])
    return crop(x, [-before for before, _ in padding], sizes)


def _infer_padded(
    x: HasSpec, w: HasSpec, stride: Sequence[int], dilation: Sequence[int], padding: _Margins
) -> TensorSpec:
    if len(padding) != len(stride) or dims.is_unknown(*x.shape[1 : len(stride) + 1]):
        raise ShapeError(f"cannot pad the shape {x.shape} by {padding}")
    return _infer(TensorSpec(_padded_shape(x.shape, padding), x.dtype), w, stride, dilation)


def _convolve_padded(
    x: Array, w: Array, stride: Sequence[int], dilation: Sequence[int], padding: _Margins
) -> Array:
    _infer_padded(ArrayHandle(x), ArrayHandle(w), stride, dilation, padding)
    wider = np.zeros(fixed_shape(_padded_shape(x.shape, padding)), x.dtype)
    rows = zip(padding, x.shape[1:], strict=False)
    wider[:, *[slice(before, before + size) for (before, _), size in rows]] = x
    return _convolve(wider, w, stride, dilation)


define(
    "PaddedConvolve",
    _convolve_padded,
    _infer_padded,
    arity=2,
    attributes={
        "stride": _STEPS,
        "dilation": _STEPS,
        "padding": Attribute(tuple_of(tuple_of(check_count))),
    },
    decompose=lambda x, w, padding, **attrs: apply("Convolve", padded(x, padding), w, **attrs),
)


@batches("Convolve", "PaddedConvolve")
def _batch_convolve(op: OpDef, size: Size, x: Lanes, w: Lanes, **attrs: Sequence[object]) -> Tensor:
    """The lanes join the batch, or the channels that come out, or else the groups."""
    if not w.batched:
        y = apply(op.name, reshape(x.value, (size * x.shape[0], *x.shape[1:])), w.value, **attrs)
        return reshape(y, (size, x.shape[0], *y.shape[1:]))
    if not x.batched:
        filters = reshape(moveaxis(w.value, 0, -2), (*w.shape[:-1], size * w.shape[-1]))
        y = apply(op.name, x.value, filters, **attrs)
        return moveaxis(reshape(y, (*y.shape[:-1], size, w.shape[-1])), -2, 0)
    axis = len(attrs["stride"]) + 1
    groups = x.shape[axis:-1]
    joined = size * dims.product(groups)
    operands = [
        reshape(moveaxis(each.value, 0, axis), (*each.shape[:axis], joined, each.shape[-1]))
        for each in (x, w)
    ]
    y = apply(op.name, *operands, **attrs)
    return moveaxis(reshape(y, (*y.shape[:axis], size, *groups, y.shape[-1])), axis, 0)
