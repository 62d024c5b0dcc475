"""Convolution and pooling: padding, and the options that say how a window moves.

An input has any number of batch axes, then its spatial axes, then one axis of channels.
"""

import itertools
import math
import numbers
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from attrs import evolve, frozen

from unified.core.dims import Size, differ
from unified.core.dtypes import bool_
from unified.core.errors import ArgumentError, DTypeError, ShapeError
from unified.core.spec import Shape
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply, as_tensor
from unified.ops.basic.creation import full, ones
from unified.ops.basic.shaping import concat, reshape
from unified.ops.nn import convolution  # noqa: F401 (it defines the op)
from unified.ops.reductions.reduce import max as largest, mean
from unified.ops.special.definitions import as_floats

#: One size for all spatial axes, or one for each.
Sizes: TypeAlias = int | Sequence[Size]
#: "valid", "same", one amount for every side, or for each axis an amount or `(before, after)`.
Padding: TypeAlias = str | int | Sequence[int | Sequence[int]]


@frozen
class _AxisWindow:
    """How a window moves along one spatial axis."""

    length: Size
    window: int
    stride: int
    dilation: int
    before: Size = 0
    after: Size = 0

    @property
    def padded(self) -> Size:
        return self.before + self.length + self.after

    @property
    def span(self) -> int:
        return (self.window - 1) * self.dilation + 1

    @property
    def steps(self) -> Size:
        return (self.padded - self.span) // self.stride + 1

    def picks(self, offset: int) -> slice:
        """The element at this offset of every window, in the padded input."""
        start = offset * self.dilation
        return slice(start, start + self.steps * self.stride, self.stride)


def _repeat_if_single(value: Any, count: int) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value] * count


def _are_sizes(sizes: Sequence[object], count: int, least: int) -> bool:
    return len(sizes) == count and all(
        isinstance(size, numbers.Integral) and int(size) >= least for size in sizes
    )


def _per_axis(name: str, value: Sizes, count: int) -> list[int]:
    sizes = _repeat_if_single(value, count)
    if not _are_sizes(sizes, count, least=1):
        raise ArgumentError(f"{name} is a positive int, or a tuple of {count}, not {value!r}")
    return [int(size) for size in sizes]


def _same_padding(axis: _AxisWindow) -> list[Size]:
    """What gives `ceil(length / stride)` steps. An odd amount has its extra element at the end."""
    steps = -(-axis.length // axis.stride)
    total = max((steps - 1) * axis.stride + axis.span - axis.length, 0)
    return [total // 2, total - total // 2]


def _pad_widths(padding: Padding, plan: Sequence[_AxisWindow]) -> Sequence[Sequence[Size]]:
    count = len(plan)
    if isinstance(padding, str) and padding.lower() in ("same", "valid"):
        return [_same_padding(axis) if padding.lower() == "same" else [0, 0] for axis in plan]
    given = _repeat_if_single(padding, count)
    pairs = (
        [given]
        if count == 1 and len(given) == 2
        else [_repeat_if_single(each, 2) for each in given]
    )
    if len(pairs) != count or not all(_are_sizes(pair, 2, least=0) for pair in pairs):
        raise ArgumentError(
            f'padding is "valid", "same", an int that is not negative, or such an int or a pair '
            f"(before, after) for each of the {count} spatial axes, not {padding!r}"
        )
    return [[int(amount) for amount in pair] for pair in pairs]


def _plan_windows(
    shape: Shape, count: int, window: Sizes, stride: Sizes, padding: Padding, dilation: Sizes = 1
) -> list[_AxisWindow]:
    """The window along each of `count` spatial axes, with the options checked."""
    if len(shape) <= count:
        layout = "(batch, length, channels)" if count == 1 else "(batch, height, width, channels)"
        raise ShapeError(f"the input should have the axes {layout}, but has shape {shape}")
    options = {"window": window, "stride": stride, "dilation": dilation}
    windows, strides, dilations = (_per_axis(name, x, count) for name, x in options.items())
    rows = zip(shape[-count - 1 : -1], windows, strides, dilations, strict=True)
    unpadded = [_AxisWindow(*row) for row in rows]
    plan = [
        evolve(axis, before=before, after=after)
        for axis, (before, after) in zip(unpadded, _pad_widths(padding, unpadded), strict=True)
    ]
    if any(axis.steps < (1 if axis.length else 0) for axis in plan):
        raise ShapeError(
            f"a window that spans {tuple(s.span for s in plan)} does not fit the padded input's "
            f"{tuple(s.padded for s in plan)}; pad more, and check that channels come last"
        )
    return plan


def _pad(x: Tensor, plan: Sequence[_AxisWindow], fill: float) -> Tensor:
    if all(axis.padded == axis.length for axis in plan):
        return x
    batch, channels = x.shape[: -len(plan) - 1], x.shape[-1]
    shape = (*batch, *[axis.padded for axis in plan], channels)
    starts = (*[0] * len(batch), *[axis.before for axis in plan], 0)
    key = tuple((start, start + size, 1) for start, size in zip(starts, x.shape, strict=True))
    if fill == 0:
        return apply("Unslice", x, key=key, shape=shape)
    return apply("SetSlice", full(shape, fill, dtype=x.dtype), x, key=key)


def _extract_patches(x: Tensor, plan: Sequence[_AxisWindow], fill: float = 0) -> Tensor:
    """What each window covers, in the shape `(*batch, *steps, window's elements, channels)`."""
    x = _pad(x, plan, fill)
    picks = [[axis.picks(offset) for offset in range(axis.window)] for axis in plan]
    parts = [x[..., *pick, None, :] for pick in itertools.product(*picks)]
    return concat(parts, axis=-2)


def _convolve(
    count: int, x: TensorLike, w: TensorLike, stride: Sizes, padding: Padding, dilation: Sizes
) -> Tensor:
    x, w = as_tensor(x), as_tensor(w)
    if w.ndim != count + 2 or differ(w.shape[-2:-1], x.shape[-1:]) or 0 in w.shape[:count]:
        raise ShapeError(
            f"a filter has the axes ({'length' if count == 1 else 'height, width'}, channels in, "
            f"channels out) and an input has its channels last, but their shapes are {w.shape} "
            f"and {x.shape}"
        )
    plan = _plan_windows(x.shape, count, w.shape[:count], stride, padding, dilation)
    x, batch = _pad(x, plan, 0), x.shape[: -count - 1]
    y = apply(
        "Convolve",
        reshape(x, (math.prod(batch), *x.shape[len(batch) :])),
        w,
        stride=tuple(axis.stride for axis in plan),
        dilation=tuple(axis.dilation for axis in plan),
    )
    return reshape(y, (*batch, *y.shape[1:]))


def conv1d(
    x: TensorLike,
    w: TensorLike,
    *,
    stride: Sizes = 1,
    padding: Padding = "valid",
    dilation: Sizes = 1,
) -> Tensor:
    """`conv2d` for an input (batch, length, channels) and a filter (length, in, out)."""
    return _convolve(1, x, w, stride, padding, dilation)


def conv2d(
    x: TensorLike,
    w: TensorLike,
    *,
    stride: Sizes = 1,
    padding: Padding = "valid",
    dilation: Sizes = 1,
) -> Tensor:
    """Slides a filter (height, width, in, out) over an input (batch, height, width, channels).

    The filter is not flipped. `stride` and `dilation` are an int, or one for each spatial axis.
    `padding` adds zeros: none for "valid"; for "same", enough for `ceil(size / stride)` outputs;
    or an int for every side; or for each axis an int or a pair `(before, after)`.
    """
    return _convolve(2, x, w, stride, padding, dilation)


def _max_pool(
    count: int, x: TensorLike, window: Sizes, stride: Sizes | None, padding: Padding
) -> Tensor:
    x = as_tensor(x)
    if x.dtype.kind == "c":
        raise DTypeError(f"max pooling takes real numbers, not {x.dtype}; take un.abs first")
    plan = _plan_windows(x.shape, count, window, window if stride is None else stride, padding)
    lowest = -math.inf if x.dtype.kind == "f" else 0 if x.dtype == bool_ else np.iinfo(x.dtype).min
    return largest(_extract_patches(x, plan, lowest), -2)


def max_pool1d(
    x: TensorLike, window: Sizes, *, stride: Sizes | None = None, padding: Padding = "valid"
) -> Tensor:
    """`max_pool2d` for an input (batch, length, channels)."""
    return _max_pool(1, x, window, stride, padding)


def max_pool2d(
    x: TensorLike, window: Sizes, *, stride: Sizes | None = None, padding: Padding = "valid"
) -> Tensor:
    """The largest element in each window of an input (batch, height, width, channels).

    `stride` is the window by default. `padding` is as for `conv2d`, but adds -inf. Ties share the
    gradient equally.
    """
    return _max_pool(2, x, window, stride, padding)


def _avg_pool(
    count: int,
    x: TensorLike,
    window: Sizes,
    stride: Sizes | None,
    padding: Padding,
    count_include_pad: bool,
) -> Tensor:
    x = as_floats("average pooling", x)
    plan = _plan_windows(x.shape, count, window, window if stride is None else stride, padding)
    average = mean(_extract_patches(x, plan), -2)
    if count_include_pad:
        return average
    inside = ones((*[axis.length for axis in plan], 1), dtype=x.dtype)
    return average / mean(_extract_patches(inside, plan), -2)


def avg_pool1d(
    x: TensorLike,
    window: Sizes,
    *,
    stride: Sizes | None = None,
    padding: Padding = "valid",
    count_include_pad: bool = True,
) -> Tensor:
    """`avg_pool2d` for an input (batch, length, channels)."""
    return _avg_pool(1, x, window, stride, padding, count_include_pad)


def avg_pool2d(
    x: TensorLike,
    window: Sizes,
    *,
    stride: Sizes | None = None,
    padding: Padding = "valid",
    count_include_pad: bool = True,
) -> Tensor:
    """The mean of each window of an input (batch, height, width, channels).

    `stride` is the window by default. `padding` is as for `conv2d`; its zeros count towards the
    mean unless `count_include_pad` is false.
    """
    return _avg_pool(2, x, window, stride, padding, count_include_pad)
