"""The options that the functions share: how an array goes on beyond its ends, and `output`."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from unified.core.dtypes import DType, as_dtype
from unified.core.errors import ArgumentError, DTypeError
from unified.core.shapes import Axes, normalize_axes
from unified.core.tensor import Tensor
from unified.ops.interop.counterparts import no_option_error
from unified.ops.math.complex_parts import is_complex

#: For each mode, `pad`'s name for the way in which a filter extends its input.
PADDINGS = {
    "reflect": "symmetric",
    "constant": "constant",
    "nearest": "edge",
    "mirror": "reflect",
    "wrap": "wrap",
    "grid-mirror": "symmetric",
    "grid-constant": "constant",
    "grid-wrap": "wrap",
}


def check_mode(mode: str) -> str:
    """`mode`, if it is one."""
    if not isinstance(mode, str) or mode not in PADDINGS:
        raise ArgumentError(f"mode is one of {', '.join(map(repr, PADDINGS))}, not {mode!r}")
    return mode


def chosen_axes(axes: Axes, x: Tensor) -> tuple[int, ...]:
    """The axes that `axes=` names, by default all."""
    return normalize_axes(axes.tolist() if isinstance(axes, np.ndarray) else axes, x.ndim)


def per_axis(name: str, option: Any, count: int) -> list[Any]:
    """An option that is given once for all the axes, or once for each."""
    if isinstance(option, str) or not np.iterable(option):
        return [option] * count
    if len(values := list(option)) != count:
        raise ArgumentError(f"{name} needs one value, or {count}, but has {len(values)}")
    return values


def result_dtype(output: DTypeLike | None, x: Tensor, *others: Tensor) -> DType:
    """The dtype that `output` names, by default that of the input. Complex operands widen it."""
    if isinstance(output, np.ndarray | Tensor):
        raise no_option_error("ndimage", "an array as output=", "assign the result to that array")
    dtype = x.dtype if output is None else as_dtype(output)
    if dtype.kind == "c" or not any(map(is_complex, (x, *others))):
        return dtype
    if output is not None:
        raise DTypeError(f"the result is complex, so output cannot be {dtype}")
    return np.promote_types(dtype, np.complex64)
