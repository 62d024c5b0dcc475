"""Rounding, and functions of a float's sign and neighbours."""

import operator

import numpy as np

from unified.core.errors import DTypeError
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply
from unified.ops.basic.creation import to_tensor
from unified.ops.basic.elementwise import define_ufunc
from unified.ops.math.arithmetic import floor_divide, remainder
from unified.ops.math.complex_parts import from_parts, imag, is_complex, real
from unified.ops.math.logic import isfinite, where

define_ufunc("Ceil", np.ceil)
define_ufunc("Trunc", np.trunc)
define_ufunc("Rint", np.rint)
define_ufunc("Fmod", np.fmod)
define_ufunc("CopySign", np.copysign)
define_ufunc("NextAfter", np.nextafter)


def ceil(x: TensorLike, /) -> Tensor:
    """Each element rounded up."""
    return apply("Ceil", x)


def trunc(x: TensorLike, /) -> Tensor:
    """Each element rounded towards 0."""
    return apply("Trunc", x)


def rint(x: TensorLike, /) -> Tensor:
    """Each element rounded to the nearest whole number, as a float. Halves go to the even one."""
    return apply("Rint", x)


def round(x: TensorLike, /, decimals: int = 0) -> Tensor:
    """Each element rounded to this many decimal places. Halves go to the even neighbour."""
    x = to_tensor(x)
    try:
        decimals = operator.index(decimals)
    except TypeError:
        raise DTypeError(f"round needs an integer for decimals, but got {decimals!r}") from None
    if x.dtype.kind in "iu" and decimals >= 0:
        return to_tensor(x, copy=True)
    if decimals == 0:
        return rint(x)
    if is_complex(x):
        return from_parts(round(real(x), decimals), round(imag(x), decimals))
    scale = float(f"1e{abs(decimals)}")
    if decimals < 0:
        whole = rint(x / scale)
        return to_tensor(where(whole == 0, whole, whole * scale), dtype=x.dtype)
    whole = rint(x * scale)
    # What overflows when it is scaled has no digits so far to the right.
    return where(isfinite(whole), whole / scale, apply("StopGradient", x))


def fmod(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """The remainder of each division, with the sign of `x1`. See also `remainder`."""
    return apply("Fmod", x1, x2)


def divmod(x1: TensorLike, x2: TensorLike, /) -> tuple[Tensor, Tensor]:
    """`x1 // x2` and `x1 % x2`, elementwise."""
    return floor_divide(x1, x2), remainder(x1, x2)


def copysign(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """The size of `x1` with the sign of `x2`. As for `abs`, its gradient at `x1 == 0` is 0."""
    return apply("CopySign", x1, x2)


def nextafter(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """The float next to `x1` in the direction of `x2`. Its gradient is that of `x1`."""
    return apply("NextAfter", x1, x2)
