"""What formulas for mathematical functions are made of: bits, exponents and polynomials."""

import math
from collections.abc import Sequence

import numpy as np

from unified.core.dtypes import DType, float32, float64, uint32, uint64
from unified.native.ir.expr import Builder, Call, Expr, Operand, intrinsic, select
from unified.native.math.registry import formula
from unified.native.target import tuning

_BITS = {float32: uint32, float64: uint64}


def bits(x: Expr) -> Expr:
    """A float's bits, as an unsigned integer."""
    return x.bitcast(_BITS[x.dtype])


@formula("Sqrt")
def sqrt(x: Expr) -> Expr:
    """The square root."""
    return intrinsic("sqrt", x)


@formula("SignBit")
def signbit(x: Expr) -> Expr:
    """Whether the sign bit is set."""
    return bits(x) >= 1 << 8 * x.dtype.itemsize - 1


@formula("MultiplyAdd")
def multiply_add(a: Expr, b: Operand, c: Operand) -> Expr:
    """`a * b + c`, fused if the processor can do that."""
    return intrinsic("fmuladd", a, b, c)


def fused_multiply_add(a: Expr, b: Operand, c: Operand) -> Expr:
    """`a * b + c`, rounded once, even where that takes a call of the C library."""
    return intrinsic("fma", a, b, c)


def polynomial(x: Expr, coefficients: Sequence[float]) -> Expr:
    """The polynomial with these coefficients, lowest power first."""
    if len(coefficients) <= tuning.LONGEST_HORNER_CHAIN:
        return _horner(x, coefficients)
    # Two chains run side by side. The first term comes last, which keeps rounding small.
    square = x * x
    rest = multiply_add(_horner(square, coefficients[2::2]), x, _horner(square, coefficients[1::2]))
    return multiply_add(rest, x, coefficients[0])


def _horner(x: Expr, coefficients: Sequence[float]) -> Expr:
    result = x.like(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        result = multiply_add(result, x, coefficient)
    return result


def whole_power(x: Expr, exponent: int) -> Expr:
    """`x ** exponent` by repeated squaring, for an exponent that is not negative."""
    if exponent == 0:
        return x.like(1)
    half = whole_power(x, exponent // 2)
    return half * half * x if exponent % 2 else half * half


def at_most(x: Expr, high: float) -> Expr:
    """`x`, or `high` if that is less; NaN stays."""
    return select(x > high, high, x)


def clip(x: Expr, low: float, high: float) -> Expr:
    """`x` clipped to a range; NaN stays."""
    return at_most(select(x < low, low, x), high)


def round_product(x: Expr, factor: float) -> tuple[Expr, Expr]:
    """`x * factor` rounded to a whole number: as a float, and as an integer that may wrap."""
    # Adding this rounds to a whole number, and leaves it in the low bits.
    shifter = x.like(1.5 * 2.0 ** np.finfo(x.dtype).nmant)
    shifted = multiply_add(x, factor, shifter)
    return shifted - shifter, bits(shifted) - bits(shifter)


def bias(dtype: DType) -> int:
    """What the dtype adds to an exponent to store it."""
    return int(np.finfo(dtype).maxexp) - 1


def power_of_two(n: Expr, dtype: DType, offset: int = 0) -> Expr:
    """`2 ** (n + offset)`, which must be a normal number, for an integer `n`."""
    return ((n + (bias(dtype) + offset)) << np.finfo(dtype).nmant).bitcast(dtype)


def split_exponent_of_normal(x: Expr) -> tuple[Expr, Expr]:
    """Floats `(n, f)` such that a normal `x > 0` is `2**n * (1 + f)`, with `f` nearest to 0."""
    digits = np.finfo(x.dtype).nmant
    one, root = np.array([1, math.sqrt(0.5)], x.dtype).view(_BITS[x.dtype]).tolist()
    moved = bits(x) + (one - root)
    shifter = 2.0**digits
    n = (moved >> digits | bits(x.like(shifter))).bitcast(x.dtype)
    return n - (shifter + bias(x.dtype)), ((moved & (2**digits - 1)) + root).bitcast(x.dtype) - 1


def split_exponent(x: Expr) -> tuple[Expr, Expr]:
    """`split_exponent_of_normal`, for subnormal numbers too."""
    info = np.finfo(x.dtype)
    subnormal = x < float(info.smallest_normal)
    n, f = split_exponent_of_normal(select(subnormal, x * 2.0**info.nmant, x))
    return select(subnormal, n - info.nmant, n), f


def libm(name: str) -> Builder:
    """The C library's function of this name, which takes one lane at a time."""

    def call(x: Expr) -> Expr:
        return Call(f"@{name}f" if x.dtype == float32 else f"@{name}", x.dtype, (x,))

    return call
