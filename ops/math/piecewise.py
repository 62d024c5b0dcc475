"""Functions that choose between values by comparing them."""

from collections.abc import Sequence

import numpy as np

from unified.core.dtypes import is_inexact
from unified.core.errors import ArgumentError
from unified.core.spec import promote
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, as_result, as_tensor
from unified.ops.basic.creation import to_tensor
from unified.ops.basic.elementwise import operands_of
from unified.ops.math.arithmetic import maximum, minimum, sign
from unified.ops.math.complex_parts import from_parts, imag, is_complex, real
from unified.ops.math.logic import isfinite, isnan, where


def clip(x: TensorLike, /, min: TensorLike | None = None, max: TensorLike | None = None) -> Tensor:
    """Each element moved between the bounds, of which either may be None. NaN in any gives NaN.

    An element that lies on a bound shares the gradient equally with it.
    """
    x = as_tensor(x)
    if x.dtype.kind in "iu" and not x._handle.weak:
        # A Python integer that the dtype cannot hold is no bound at all.
        limits = np.iinfo(x.dtype)
        min = None if type(min) is int and min <= limits.min else min
        max = None if type(max) is int and max >= limits.max else max
    if min is None:
        return to_tensor(x, copy=True) if max is None else minimum(x, max)
    return maximum(x, min) if max is None else minimum(maximum(x, min), max)


def _without_lone_nans(x: TensorLike, y: TensorLike) -> tuple[Tensor, Tensor]:
    return where(isnan(x), y, x), where(isnan(y), x, y)


def fmax(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """The larger of each pair, ignoring NaN unless both are. Ties share the gradient equally."""
    return maximum(*_without_lone_nans(x1, x2))


def fmin(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """The smaller of each pair, ignoring NaN unless both are. Ties share the gradient equally."""
    return minimum(*_without_lone_nans(x1, x2))


def heaviside(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """0 where `x1` is negative, 1 where it is positive, and `x2` where it is 0."""
    x1, x2 = operands_of(np.heaviside, x1, x2)
    return where(x1 == 0, x2, maximum(sign(x1), 0))


def nan_to_num(
    x: TensorLike,
    /,
    *,
    nan: TensorLike = 0.0,
    posinf: TensorLike | None = None,
    neginf: TensorLike | None = None,
) -> Tensor:
    """`x` with NaN and infinities replaced; the latter, by default, with the dtype's extremes.

    An element that is replaced gets a gradient of exactly zero.
    """
    x = to_tensor(x)
    if is_complex(x):
        parts = [nan_to_num(f(x), nan=nan, posinf=posinf, neginf=neginf) for f in (real, imag)]
        return from_parts(*parts)
    if not is_inexact(x.dtype):
        return to_tensor(x, copy=True)
    limits = np.finfo(x.dtype)
    high = limits.max if posinf is None else posinf
    low = limits.min if neginf is None else neginf
    nan, high, low = (to_tensor(value, dtype=x.dtype) for value in (nan, high, low))
    return where(isfinite(x), x, where(isnan(x), nan, where(x > 0, high, low)))


def isclose(
    a: TensorLike,
    b: TensorLike,
    /,
    rtol: TensorLike = 1e-5,
    atol: TensorLike = 1e-8,
    equal_nan: bool = False,
) -> Tensor:
    """Whether `abs(a - b) <= atol + rtol * abs(b)`. An infinity is close only to itself."""
    a, b = as_tensor(a), as_tensor(b)
    b = b if is_inexact(b.dtype) else b * 1.0  # A difference of integers could wrap around.
    close = ((abs(a - b) <= atol + rtol * abs(b)) & isfinite(b)) | (a == b)
    return to_tensor(close | (isnan(a) & isnan(b)) if equal_nan else close)


def allclose(
    a: TensorLike,
    b: TensorLike,
    /,
    rtol: TensorLike = 1e-5,
    atol: TensorLike = 1e-8,
    equal_nan: bool = False,
) -> Tensor:
    """Whether `isclose` holds everywhere, as a boolean tensor."""
    return isclose(a, b, rtol, atol, equal_nan).all()


def array_equal(a: TensorLike, b: TensorLike, /, equal_nan: bool = False) -> Tensor:
    """Whether two tensors have the same shape and elements, as a boolean tensor."""
    a, b = to_tensor(a), to_tensor(b)
    if a.shape != b.shape:
        return as_result(to_tensor(False))
    same: Tensor = a == b
    return (same | (isnan(a) & isnan(b)) if equal_nan else same).all()


def select(
    condlist: Sequence[TensorLike], choicelist: Sequence[TensorLike], default: TensorLike = 0
) -> Tensor:
    """At each place, the choice whose condition is the first to hold, or else `default`."""
    if not 0 < len(condlist) == len(choicelist):
        raise ArgumentError(
            "select needs one or more conditions and a choice for each, but got "
            f"{len(condlist)} and {len(choicelist)}"
        )
    choices = [as_tensor(x) for x in (*choicelist, default)]
    dtype = promote(*[x._handle for x in choices])
    result = to_tensor(choices.pop(), dtype)
    for condition, choice in reversed([*zip(condlist, choices, strict=True)]):
        result = where(condition, to_tensor(choice, dtype), result)
    return result
