"""NumPy's exact functions, where they differ from the processor's or it leaves them undefined."""

import math
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from unified.core.dtypes import DType, bool_, int32, int64, uint32, uint64
from unified.formulas.values import V


def extremes(dtype: DType) -> tuple[float, float]:
    """The lowest and the highest value, from which `max` and `min` start."""
    if dtype.kind in "iu":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return (False, True) if dtype == bool_ else (-math.inf, math.inf)


def maximum(x: V, y: V) -> V:
    """The larger, or NaN if either is."""
    return ((x > y) | x.differs(x)).select(x, y)


def minimum(x: V, y: V) -> V:
    """The smaller, or NaN if either is."""
    return ((x < y) | x.differs(x)).select(x, y)


def sign(x: V) -> V:
    """-1, 0 or 1. Either zero gives +0, and NaN stays."""
    negative = x if x.dtype.kind == "u" else (x < 0).select(-1, x)
    return (x > 0).select(1, x.equals(0).select(0, negative))


def _safe_divisor(y: V) -> V:
    """The processor traps on an integer division by 0, and on the lowest integer divided by -1."""
    traps = y.equals(0) | y.equals(-1) if y.dtype.kind == "i" else y.equals(0)
    return traps.select(1, y)


def fmod(x: V, y: V) -> V:
    """The remainder with the sign of `x`. That of an integer divided by 0 is 0."""
    if x.dtype.kind == "f":
        return x.fmod(y)
    divisor = _safe_divisor(y)
    return x - x / divisor * divisor


def _has_wrong_sign(rest: V, y: V) -> V:
    """Whether a division that rounded towards zero, and left this rest, rounded up."""
    return rest.differs(0) & ((y < 0) ^ (rest < 0))


def remainder(x: V, y: V) -> V:
    """`x % y`, which has the sign of `y`, even if it is zero."""
    rest = fmod(x, y)
    signed = rest.equals(0).select(rest.copysign(y), rest) if x.dtype.kind == "f" else rest
    return _has_wrong_sign(rest, y).select(rest + y, signed)


def floor_divide(x: V, y: V) -> V:
    """`x // y`. An integer divided by 0 gives 0, and the lowest divided by -1 wraps around.

    With an infinity it is `x / y`, as in the Array API, and unlike NumPy.
    """
    if x.dtype.kind == "f":
        return _floor_divide_floats(x, y)
    if x.dtype.kind == "i":
        negates = y.equals(-1)
        quotient = _floor_divide_integers(x, y, traps=y.equals(0) | negates)
        quotient = negates.select(x.like(0) - x, quotient)
    else:
        quotient = _floor_divide_integers(x, y, traps=y.equals(0))
    return y.equals(0).select(0, quotient)


def _floor_divide_integers(x: V, y: V, traps: V) -> V:
    divisor = traps.select(1, y)
    truncated = x / divisor
    return truncated - _has_wrong_sign(x - truncated * divisor, y).to(x.dtype)


def _is_infinite(x: V) -> V:
    return cast(V, abs(x)).equals(math.inf)


def _floor_divide_floats(x: V, y: V) -> V:
    rest = x.fmod(y)
    quotient = (x - rest) / y - _has_wrong_sign(rest, y).to(x.dtype)
    # That is whole but for its rounding.
    floor = quotient.floor()
    nearest = (quotient - floor > 0.5).select(floor + 1, floor)
    signed = quotient.equals(0).select(x.like(0).copysign(x / y), nearest)
    return (y.equals(0) | _is_infinite(x) | _is_infinite(y)).select(x / y, signed)


def _is_within_width(count: V) -> V:
    return (count >= 0) & (count < 8 * count.dtype.itemsize)


def left_shift(x: V, count: V) -> V:
    """`x << count`. A count that is negative or too large shifts every bit out."""
    return _is_within_width(count).select(x << count, 0)


def right_shift(x: V, count: V) -> V:
    """`x >> count`. A count that is negative or too large leaves only the sign."""
    if x.dtype.kind != "i":
        return _is_within_width(count).select(x >> count, 0)
    only_sign = x.shift_right_arithmetic(8 * x.dtype.itemsize - 1)
    return _is_within_width(count).select(x.shift_right_arithmetic(count), only_sign)


def nextafter(x: V, y: V, sort_key: Callable[[V], V] = lambda x: x) -> V:
    """The float beside `x`, towards `y`.

    A back end that compares subnormal numbers as zero gives a `sort_key` that tells them apart.
    """
    here, there = sort_key(x), sort_key(y)
    # Floats of one sign are in the same order as their bits.
    bits = x.bitcast(np.dtype(f"u{x.dtype.itemsize}"))
    neighbour = ((here < there) ^ (here < 0)).select(bits + 1, bits - 1).bitcast(x.dtype)
    least = x.like(float(np.finfo(x.dtype).smallest_subnormal)).copysign(y)
    moved = here.equals(0).select(least, neighbour)
    # Which of two equal operands NumPy gives shows between the zeros, and varies with the dtype.
    gives_second = np.signbit(np.nextafter(*np.array([0.0, -0.0], x.dtype)))
    usual, other = (y, x) if gives_second else (x, y)
    unmoved = other.differs(other).select(other, usual)
    return ((here < there) | (here > there)).select(moved, unmoved)


def float_to_integer(x: V, dtype: DType) -> V:
    """`x` rounded towards zero. As on x86, NaN and what does not fit become the lowest integer.

    That is the lowest of the 32 or 64 bits that the conversion goes through.
    """
    through = int64 if dtype in (int64, uint32, uint64) else int32
    lowest = float(np.iinfo(through).min)
    signed = (cast(V, abs(x)) < -lowest).select(x, lowest).to(through).to(dtype)
    if dtype != uint64:
        return signed
    return ((x >= 2.0**63) & (x < 2.0**64)).select(x.to(dtype), signed)


def is_out_of_range(index: V, size: int, *, allow_negative: bool) -> V:
    """Whether an index of any integer dtype is outside an axis of this size."""
    # An unsigned index that looks negative as an int64 is huge.
    lowest = -size if allow_negative and index.dtype.kind != "u" else 0
    return (index.to(int64) < lowest) | (index.to(int64) >= size)


def from_front(index: V, size: int) -> V:
    """An index that is in range, as an int64 that is not negative."""
    index = index.to(int64)
    return (index < 0).select(index + size, index)


#: The ops that every back end computes with these, by op type.
BY_OP_TYPE: dict[str, Callable[..., Any]] = {
    "Maximum": maximum,
    "Minimum": minimum,
    "Sign": sign,
    "Fmod": fmod,
    "Mod": remainder,
    "FloorDiv": floor_divide,
    "LeftShift": left_shift,
    "RightShift": right_shift,
}
