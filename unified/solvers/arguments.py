"""Checking and converting what the user passes to a solver: tolerances, counts and `args`."""

import numpy as np
from numpy.typing import DTypeLike

from unified.core.dtypes import float64, is_inexact
from unified.core.errors import ArgumentError, ShapeError
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike
from unified.ops.basic.creation import to_tensor
from unified.ops.effects.checks import require


def as_arguments(args: object) -> tuple[object, ...]:
    """A function's further arguments. As in SciPy, what is no tuple is the only one."""
    return args if isinstance(args, tuple) else (args,)


def to_inexact(value: TensorLike) -> Tensor:
    """A tensor that is real or complex. Integers and booleans become float64."""
    tensor = to_tensor(value)
    return tensor if is_inexact(tensor.dtype) else to_tensor(tensor, dtype=float64)


def as_scalar(value: TensorLike, name: str, dtype: DTypeLike | None = None) -> Tensor:
    """A setting that is one floating number, which may be traced."""
    tensor = to_inexact(to_tensor(value, dtype))
    if tensor.shape:
        raise ShapeError(f"{name} should be a scalar, but has shape {tensor.shape}")
    return tensor


def as_nonnegative_scalar(value: TensorLike, name: str, dtype: DTypeLike | None = None) -> Tensor:
    """`as_scalar`, for a setting that can be neither negative nor NaN."""
    tensor = as_scalar(value, name, dtype)
    require(tensor >= 0, f"{name} should be at least 0, not {{}}", tensor)
    return tensor


def as_count(value: object, name: str) -> int:
    """A setting that is a positive integer, and fixed in a trace, such as `maxiter`."""
    if not isinstance(value, int | np.integer) or value < 1:
        raise ArgumentError(f"{name} should be a positive integer, not {value!r}")
    return int(value)
