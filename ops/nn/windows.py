"""Convolution and pooling: padding, and the options that say how a window moves.

An input has any number of batch axes, then its spatial axes, then one axis of channels.
"""

import math
import numbers
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from attrs import evolve, frozen

from unified.core.dims import Size, differ
from unified.core.dtypes import bool_
from unified.core.errors import ArgumentError, DTypeError, ShapeError
from unified.core.shapes import Axes
from unified.core.spec import Shape
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply, as_tensor
from unified.formulas.windows import covered, span
from unified.ops.basic.creation import full, ones
from unified.ops.basic.shaping import permute_dims, reshape
from unified.ops.nn.transposed import convolve_transposed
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
        return span(self.window, self.dilation)

    @property
    def steps(self) -> Size:
        return (self.padded - self.span) // self.stride + 1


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


def _check_layout(shape: Shape, count: int) -> None:
    if len(shape) <= count:
        layout = "(batch, length, channels)" if count == 1 else "(batch, height, width, channels)"
        raise ShapeError(f"the input should have the axes {layout}, but has shape {shape}")


def _plan_windows(
    shape: Shape, count: int, window: Sizes, stride: Sizes, padding: Padding, dilation: Sizes = 1
) -> list[_AxisWindow]:
    """The window along each of `count` spatial axes, with the options checked."""
    _check_layout(shape, count)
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


def _reduce_windows(
    reduce: Callable[[Tensor, Axes], Tensor],
    x: Tensor,
    plan: Sequence[_AxisWindow],
    fill: float = 0,
) -> Tensor:
    window = tuple(axis.window for axis in plan)
    windows = apply("Unfold", _pad(x, plan, fill), window=window, **_moves(plan))
    return reduce(windows, tuple(range(-len(plan) - 1, -1)))


def _moves(plan: Sequence[_AxisWindow]) -> dict[str, tuple[int, ...]]:
    return {
        "stride": tuple(axis.stride for axis in plan),
        "dilation": tuple(axis.dilation for axis in plan),
    }


def _in_groups(count: int, x: Tensor, w: Tensor, groups: int) -> tuple[Tensor, Tensor]:
    """The input with one batch axis and the filter, each with an axis of groups before its last."""
    if not _are_sizes([groups], 1, least=1):
        raise ArgumentError(f"groups is a positive int, not {groups!r}")
    groups = int(groups)
    if (
        w.ndim != count + 2
        or differ((groups * w.shape[-2],), x.shape[-1:])
        or differ(w.shape[-1] // groups * groups, w.shape[-1])
        or 0 in w.shape[:count]
    ):
        rule = f"; each of the {groups} groups has an equal share of both" if groups > 1 else ""
        raise ShapeError(
            f"a filter has the axes ({'length' if count == 1 else 'height, width'}, channels in"
            f"{' / groups' if groups > 1 else ''}, channels out) and an input has its channels "
            f"last, but their shapes are {w.shape} and {x.shape}{rule}"
        )
    batch, sizes = x.shape[: -count - 1], x.shape[-count - 1 : -1]
    return (
        reshape(x, (math.prod(batch), *sizes, groups, w.shape[-2])),
        reshape(w, (*w.shape[:-1], groups, w.shape[-1] // groups)),
    )


def _convolve(
    count: int,
    x: TensorLike,
    w: TensorLike,
    stride: Sizes,
    padding: Padding,
    dilation: Sizes,
    groups: int,
) -> Tensor:
    x, w = as_tensor(x), as_tensor(w)
    operands = _in_groups(count, x, w, groups)
    plan = _plan_windows(x.shape, count, w.shape[:count], stride, padding, dilation)
    if all(axis.padded == axis.length for axis in plan):
        y = apply("Convolve", *operands, **_moves(plan))
    else:
        margins = tuple((axis.before, axis.after) for axis in plan)
        y = apply("PaddedConvolve", *operands, **_moves(plan), padding=margins)
    return reshape(y, (*x.shape[: -count - 1], *y.shape[1:-2], w.shape[-1]))


def conv1d(
    x: TensorLike,
    w: TensorLike,
    *,
    stride: Sizes = 1,
    padding: Padding = "valid",
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """`conv2d` for an input (batch, length, channels) and a filter (length, in, out)."""
    return _convolve(1, x, w, stride, padding, dilation, groups)


def conv2d(
    x: TensorLike,
    w: TensorLike,
    *,
    stride: Sizes = 1,
    padding: Padding = "valid",
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """Slides a filter (height, width, in, out) over an input (batch, height, width, channels).

    The filter is not flipped. `stride` and `dilation` are an int, or one for each spatial axis.
    `padding` adds zeros: none for "valid"; for "same", enough for `ceil(size / stride)` outputs;
    or an int for every side; or for each axis an int or a pair `(before, after)`.

    With `groups`, the channels that go in and come out are cut into so many equal runs, and each
    run that comes out sees only its own run of the input. The filter is then (height, width,
    in / groups, out). A depthwise convolution has as many groups as there are channels in.
    """
    return _convolve(2, x, w, stride, padding, dilation, groups)


def _plan_transposed(
    shape: Shape, window: Shape, stride: Sizes, padding: Padding, dilation: Sizes, extra: Sizes
) -> list[_AxisWindow]:
    """The windows of the convolution whose result has this shape."""
    count = len(window)
    _check_layout(shape, count)
    extras = _repeat_if_single(extra, count)
    if not _are_sizes(extras, count, least=0):
        raise ArgumentError(
            f"output_padding is an int that is not negative, or a tuple of {count}, not {extra!r}"
        )
    options = {"window": window, "stride": stride, "dilation": dilation}
    moves = [_per_axis(name, x, count) for name, x in options.items()]
    steps = [int(size) for size in shape[-count - 1 : -1]]
    stretched = [_AxisWindow(n * row[1], *row) for n, *row in zip(steps, *moves, strict=True)]
    is_same = isinstance(padding, str) and padding.lower() == "same"
    plan = []
    for n, axis, (before, after), more in zip(
        steps, stretched, _pad_widths(padding, stretched), extras, strict=True
    ):
        whole = covered(n, axis.window, axis.stride, axis.dilation)
        length = (axis.length if is_same else whole - before - after) + int(more)
        if length < (1 if n else 0):
            raise ShapeError(
                f"a padding of {(before, after)} leaves nothing of a result of length {whole}"
            )
        plan.append(evolve(axis, length=length, before=before, after=after))
    return plan


def _convolve_transposed(
    count: int,
    x: TensorLike,
    w: TensorLike,
    stride: Sizes,
    padding: Padding,
    dilation: Sizes,
    groups: int,
    output_padding: Sizes,
) -> Tensor:
    x, w = as_tensor(x), as_tensor(w)
    pixels, filters = _in_groups(count, x, w, groups)
    plan = _plan_transposed(x.shape, w.shape[:count], stride, padding, dilation, output_padding)
    starts, sizes = [int(axis.before) for axis in plan], [int(axis.length) for axis in plan]
    filters = permute_dims(filters, (*range(count), -1, -2, -3))
    y = convolve_transposed(pixels, filters, **_moves(plan), starts=starts, sizes=sizes)
    return reshape(y, (*x.shape[: -count - 1], *sizes, w.shape[-1]))


def conv_transpose1d(
    x: TensorLike,
    w: TensorLike,
    *,
    stride: Sizes = 1,
    padding: Padding = "valid",
    dilation: Sizes = 1,
    groups: int = 1,
    output_padding: Sizes = 0,
) -> Tensor:
    """`conv_transpose2d` for an input (batch, length, channels) and a filter (length, in, out)."""
    return _convolve_transposed(1, x, w, stride, padding, dilation, groups, output_padding)


def conv_transpose2d(
    x: TensorLike,
    w: TensorLike,
    *,
    stride: Sizes = 1,
    padding: Padding = "valid",
    dilation: Sizes = 1,
    groups: int = 1,
    output_padding: Sizes = 0,
) -> Tensor:
    """Adds up a copy of a filter (height, width, in, out) for each pixel of `x`, `stride` apart.

    This is the transpose of `conv2d` with the same options, whose filter is `w.mT` if there is one
    group. So `padding` is cut off the result, and "same" gives `size * stride` pixels.
    `output_padding` lengthens each axis at its end, as several sizes convolve to the same one.
    """
    return _convolve_transposed(2, x, w, stride, padding, dilation, groups, output_padding)


def _max_pool(
    count: int, x: TensorLike, window: Sizes, stride: Sizes | None, padding: Padding
) -> Tensor:
    x = as_tensor(x)
    if x.dtype.kind == "c":
        raise DTypeError(f"max pooling takes real numbers, not {x.dtype}; take un.abs first")
    plan = _plan_windows(x.shape, count, window, window if stride is None else stride, padding)
    lowest = -math.inf if x.dtype.kind == "f" else 0 if x.dtype == bool_ else np.iinfo(x.dtype).min
    return _reduce_windows(largest, x, plan, lowest)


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
    average = _reduce_windows(mean, x, plan)
    if count_include_pad:
        return average
    inside = ones((*[axis.length for axis in plan], 1), dtype=x.dtype)
    return average / _reduce_windows(mean, inside, plan)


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
