"""The modes of `np.pad` that compute their margins."""

from collections.abc import Callable
from typing import Any

import numpy as np

from unified.core.dtypes import is_inexact
from unified.core.errors import ArgumentError, ShapeError
from unified.core.shapes import normalize_axis
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike
from unified.ops.array.manipulation import pad, pad_widths
from unified.ops.basic.creation import copy, linspace, to_tensor
from unified.ops.basic.shaping import broadcast_to, concat, moveaxis
from unified.ops.interop.counterparts import answers, no_option_error
from unified.ops.math.arithmetic import floor
from unified.ops.math.rounding import rint
from unified.ops.reductions import reduce
from unified.ops.reductions.quantiles import median

_STATISTICS: dict[str, Callable[..., Tensor]] = {
    "maximum": reduce.max,
    "minimum": reduce.min,
    "mean": reduce.mean,
    "median": median,
}
#: The mode, or modes, that each option is for.
_OPTIONS = {
    "constant_values": ("constant",),
    "stat_length": tuple(_STATISTICS),
    "end_values": ("linear_ramp",),
    "reflect_type": ("reflect", "symmetric"),
}


def _odd_reflection(x: Tensor, width: int, *, repeats_edge: bool) -> Tensor:
    """What goes before `x`. Reflected at both ends, it repeats, but for a steady rise."""
    if len(x) == 1:
        return broadcast_to(x, (width, *x.shape[1:]))
    cycle = concat([x, 2 * x[-1] - (x[::-1] if repeats_edge else x[-2:0:-1])])
    turns, places = np.divmod(np.arange(-width, 0), len(cycle))
    rise = to_tensor(turns.reshape(-1, *[1] * (x.ndim - 1))).astype(x.dtype) * 2 * (x[-1] - x[0])
    return cycle[places] + rise


def _margin(x: Tensor, width: int, mode: str, setting: Any) -> Tensor:
    """What goes before `x`, along the first axis."""
    if mode == "linear_ramp":
        ramp = linspace(setting, x[0], width, endpoint=False)
        return to_tensor(ramp if is_inexact(x.dtype) else floor(ramp), x.dtype)
    if mode in _STATISTICS:
        value = _STATISTICS[mode](x[:setting], 0)
        if value.dtype.kind == "f" and x.dtype.kind != "f":
            value = rint(value)
        return broadcast_to(to_tensor(value, x.dtype), (width, *x.shape[1:]))
    return _odd_reflection(x, width, repeats_edge=mode == "symmetric")


@answers(np.pad)
def _pad(
    array: TensorLike,
    pad_width: Any,
    mode: Any = "constant",
    *,
    constant_values: TensorLike | None = None,
    stat_length: TensorLike | None = None,
    end_values: TensorLike | None = None,
    reflect_type: str | None = None,
) -> Tensor:
    if callable(mode):
        raise no_option_error("numpy.pad", "a function for mode=")
    given = constant_values, stat_length, end_values, reflect_type
    for (name, modes), value in zip(_OPTIONS.items(), given, strict=True):
        if value is not None and mode not in modes:
            raise ArgumentError(f"pad takes no {name} with the mode {mode!r}")
    x = to_tensor(array)
    if isinstance(pad_width, dict):
        by_axis = {normalize_axis(i, x.ndim): width for i, width in pad_width.items()}
        pad_width = [np.broadcast_to(by_axis.get(i, 0), 2) for i in range(x.ndim)]
    if mode not in (*_STATISTICS, "linear_ramp") and reflect_type != "odd":
        fill = 0 if constant_values is None else constant_values
        return pad(x, pad_width, "constant" if mode == "empty" else mode, constant_values=fill)
    settings: Any = [[None, None]] * x.ndim
    if mode == "linear_ramp":
        settings = broadcast_to(to_tensor(0 if end_values is None else end_values), (x.ndim, 2))
    elif stat_length is not None:
        settings = pad_widths(stat_length, x.ndim)
    for axis, (before, after) in enumerate(pad_widths(pad_width, x.ndim)):
        if before + after:
            if not len(rows := moveaxis(x, axis, 0)):
                raise ShapeError(f"axis {axis} is empty, so the mode {mode!r} cannot pad it")
            first = _margin(rows, before, mode, settings[axis][0])
            last = _margin(rows[::-1], after, mode, settings[axis][1])[::-1]
            x = moveaxis(concat([first, rows, last]), 0, axis)
    return copy(x)
