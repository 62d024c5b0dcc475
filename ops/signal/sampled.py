"""Functions of sampled data: differences, integrals, interpolation and polynomials."""

import numpy as np

from unified.core.dtypes import bool_, float64
from unified.core.errors import ArgumentError, ShapeError
from unified.core.shapes import Axes, normalize_axes, normalize_axis
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, as_tensor
from unified.ops.array.indexing import along
from unified.ops.basic.creation import as_floating, full, in_double_precision, to_tensor, zeros_like
from unified.ops.basic.shaping import as_integer, concat, moveaxis, reshape, with_size
from unified.ops.effects.checks import require
from unified.ops.math.logic import isnan, where
from unified.ops.reductions import reduce
from unified.ops.reductions.cumulative import cumprod
from unified.ops.reductions.sorting import argsort, searchsorted


def diff(
    x: TensorLike,
    /,
    n: int = 1,
    axis: int = -1,
    prepend: TensorLike | None = None,
    append: TensorLike | None = None,
) -> Tensor:
    """Each element less the one before it along `axis`, taken `n` times.

    `prepend` and `append` are joined to `x` first.
    """
    x = to_tensor(x)
    if (n := as_integer(n, "the order of diff")) < 0:
        raise ArgumentError(f"the order of diff cannot be negative, but is {n}")
    axis = normalize_axis(axis, x.ndim)
    if n and (prepend is not None or append is not None):
        edge = with_size(x.shape, axis, 1)
        parts = [as_tensor(part) for part in (prepend, x, append) if part is not None]
        x = concat([part if part.ndim else full(edge, part) for part in parts], axis=axis)
    for _ in range(n):
        later, earlier = along(x, axis, 1, None), along(x, axis, None, -1)
        x = later != earlier if x.dtype == bool_ else later - earlier
    return to_tensor(x)


def _slopes(f: Tensor, spacing: Tensor, edge_order: int) -> Tensor:
    """`gradient` along the last axis."""
    size = f.shape[-1]
    if size <= edge_order or spacing.shape not in ((), (size,)):
        raise ShapeError(
            f"gradient needs {edge_order + 1} or more samples along an axis, with one spacing or a "
            f"coordinate for each; got {size} and the shape {spacing.shape}"
        )
    if spacing.ndim:
        steps = diff(spacing)
        chords, before, after = diff(f) / steps, steps[:-1], steps[1:]
        inner = (chords[..., :-1] * after + chords[..., 1:] * before) / (before + after)
    else:
        chords, inner = diff(f) / spacing, (f[..., 2:] - f[..., :-2]) / (2 * spacing)
    first, last = chords[..., :1], chords[..., -1:]
    if edge_order == 2:  # The slope of a parabola is linear, and the chord's is that in its middle.
        first, last = 2 * first - inner[..., :1], 2 * last - inner[..., -1:]
    return to_tensor(concat([first, inner, last], axis=-1), f.dtype)


def gradient(
    f: TensorLike, /, *spacings: TensorLike, axis: Axes = None, edge_order: int = 1
) -> Tensor | tuple[Tensor, ...]:
    """Slopes of samples by central differences, one-sided at the ends; `grad` is for functions.

    Each spacing is a step or the coordinates along an axis. Several axes give a tuple.
    `edge_order` is the order of accuracy at the ends, 1 or 2.
    """
    if edge_order not in (1, 2):
        raise ArgumentError(f"edge_order should be 1 or 2, not {edge_order!r}")
    f = as_floating(f)
    axes = normalize_axes(axis, f.ndim)
    steps = [as_floating(each) for each in spacings or [1.0]]
    if len(steps) == 1 and not steps[0].ndim:
        steps *= len(axes)
    if len(steps) != len(axes):
        raise ArgumentError(
            f"gradient takes one step, or a spacing for each of {len(axes)} axes, not {len(steps)}"
        )
    slopes = tuple(
        moveaxis(_slopes(moveaxis(f, each, -1), step, edge_order), -1, each)
        for each, step in zip(axes, steps, strict=True)
    )
    return slopes[0] if len(slopes) == 1 else slopes


def trapezoid(
    y: TensorLike, x: TensorLike | None = None, dx: TensorLike = 1.0, axis: int = -1
) -> Tensor:
    """The integral along `axis` by the trapezoid rule, of samples at `x`, or `dx` apart."""
    y = as_tensor(y)
    axis = normalize_axis(axis, y.ndim) - y.ndim
    if x is not None:
        x = as_tensor(x)
        dx = reshape(diff(x), (-1, *[1] * (-1 - axis))) if x.ndim == 1 else diff(x, axis=axis)
    return reduce.sum((along(y, axis, 1, None) + along(y, axis, None, -1)) * dx / 2.0, axis)


def _piecewise_linear(x: Tensor, xp: Tensor, fp: Tensor) -> Tensor:
    """The values of the broken line, with its first and last segments going on for ever."""
    j = searchsorted(xp[1:-1], x, "right")
    x0, x1, f0, f1 = xp[j], xp[j + 1], fp[j], fp[j + 1]
    slope, at_end = (f1 - f0) / (x1 - x0), x >= x1
    value = slope * (x - where(at_end, x1, x0)) + where(at_end, f1, f0)
    # An infinite value or slope spoils that formula, even where the answer is plain.
    from_the_right = slope * (x - x1) + f1
    plain = where(at_end, f1, where((x == x0) | (f0 == f1), f0, from_the_right))
    return where(isnan(value) & ~isnan(x), plain, value)


def interp(
    x: TensorLike,
    xp: TensorLike,
    fp: TensorLike,
    left: TensorLike | None = None,
    right: TensorLike | None = None,
    period: TensorLike | None = None,
) -> Tensor:
    """The broken line through the points `(xp, fp)`, at `x`. `xp` must increase.

    Outside it gives `left` and `right`, by default the end values. At a point of `xp` the slope is
    that of the segment which starts there; at the last, of the one that ends there. With a
    `period`, `x` and `xp` are angles, and `xp` may be in any order.
    """
    x, xp, fp = to_tensor(x, float64), to_tensor(xp, float64), in_double_precision(fp)
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise ShapeError(
            f"xp and fp should be non-empty vectors of one length, not {xp.shape} and {fp.shape}"
        )
    if period is not None:
        turn = abs(to_tensor(period, float64))
        require(turn > 0, "the period of interp should be a number other than 0, not {}", turn)
        order = argsort(xp % turn)
        xp, fp = (xp % turn)[order], fp[order]
        xp, fp = concat([xp[-1:] - turn, xp, xp[:1] + turn]), concat([fp[-1:], fp, fp[:1]])
        return _piecewise_linear(x % turn, xp, fp)
    inside = _piecewise_linear(x, xp, fp) if xp.size > 1 else fp[0]
    inside = where(x > xp[-1], fp[-1] if right is None else right, inside)
    return where(x < xp[0], fp[0] if left is None else left, inside)


def polyval(p: TensorLike, x: TensorLike) -> Tensor:
    """The polynomial with the coefficients `p`, highest power first, at `x`."""
    p, x = to_tensor(p), to_tensor(x)
    if not p.ndim:
        raise ShapeError("polyval needs a sequence of coefficients, not a scalar")
    value = zeros_like(x)
    for coefficient in p:
        value = value * x + coefficient
    return value


def vander(x: TensorLike, /, N: int | None = None, increasing: bool = False) -> Tensor:  # noqa: N803
    """A column for each of the first `N` powers of a vector, by default the highest first."""
    x = to_tensor(x)
    if x.ndim != 1:
        raise ShapeError(f"vander takes a vector, not the shape {x.shape}")
    x, count = to_tensor(x, np.promote_types(x.dtype, int)), x.size if N is None else N
    factors = full((x.size, count), x[:, None])
    factors[:, :1] = 1
    powers = cumprod(factors, 1)
    return powers if increasing else powers[:, ::-1]
