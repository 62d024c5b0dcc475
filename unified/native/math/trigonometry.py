"""Trigonometric functions and their inverses as formulas that vectorise.

Only an angle too large for a short reduction takes a branch, to the C library.
"""

import math
from collections.abc import Sequence

from unified.core.dtypes import float32, float64
from unified.native.ir.expr import Expr, Rarely, select
from unified.native.math import polynomials
from unified.native.math.floats import (
    bits,
    fused_multiply_add,
    libm,
    multiply_add,
    polynomial,
    round_product,
    signbit,
    sqrt,
)
from unified.native.math.registry import long_formula

# pi/2 as a sum of three floats, which has enough digits for every angle up to the limit.
_HALF_PI_PARTS = {
    float32: (1.5707963705062866, -4.371138828673793e-08, -1.7151245100058819e-15),
    float64: (1.5707963267948966, 6.123233995736766e-17, -1.4973849048591698e-33),
}
_LARGEST_REDUCED = {float32: 2.0**17, float64: 2.0**40}


def _odd_polynomial(x: Expr, square: Expr, coefficients: Sequence[float]) -> Expr:
    """`x + x**3 P(x**2)`."""
    return multiply_add(x * square, polynomial(square, coefficients), x)


def _reduce(x: Expr) -> tuple[Expr, Expr, Expr]:
    """`(n, sin(r), cos(r))`, where `x = n pi/2 + r`; `n` is an integer that may have wrapped."""
    (whole, n), (high, middle, low) = round_product(x, 2 / math.pi), _HALF_PI_PARTS[x.dtype]
    r = fused_multiply_add(whole, -middle, fused_multiply_add(whole, -high, x))
    square = r * r
    # The last part is too small to move the cosine, and would round `r` a second time.
    sine = r + multiply_add(r * square, polynomial(square, polynomials.SIN[x.dtype]), whole * -low)
    return n, sine, multiply_add(square, polynomial(square, polynomials.COS[x.dtype]), 1)


def _sine_after_quarter_turns(n: Expr, sine: Expr, cosine: Expr) -> Expr:
    """The sine of an angle that is `n` quarter turns further on."""
    value = select((n & 1).equals(0), sine, cosine)
    sign = (n & 2) << (8 * n.dtype.itemsize - 2)
    return (bits(value) ^ sign).bitcast(value.dtype)


def _unless_huge(name: str, x: Expr, fast: Expr) -> Expr:
    return Rarely(abs(x) > _LARGEST_REDUCED[x.dtype], libm(name), [x], fast)


@long_formula("Sin")
def sin(x: Expr) -> Expr:
    """The sine."""
    return _unless_huge("sin", x, select(x.equals(0), x, _sine_after_quarter_turns(*_reduce(x))))


@long_formula("Cos")
def cos(x: Expr) -> Expr:
    """The cosine."""
    n, sine, cosine = _reduce(x)
    return _unless_huge("cos", x, _sine_after_quarter_turns(n + 1, sine, cosine))


@long_formula("Tan")
def tan(x: Expr) -> Expr:
    """The tangent."""
    n, sine, cosine = _reduce(x)
    even = (n & 1).equals(0)
    quotient = select(even, sine, -cosine) / select(even, cosine, sine)
    return _unless_huge("tan", x, select(x.equals(0), x, quotient))


def _folded_asin(x: Expr) -> tuple[Expr, Expr]:
    """Whether `abs(x) <= 1/2`; and if so `asin(abs(x))`, or else `acos(abs(x)) / 2`."""
    size = abs(x)
    small = size <= 0.5
    square = select(small, x * x, multiply_add(size, -0.5, 0.5))
    return small, _odd_polynomial(
        select(small, size, sqrt(square)), square, polynomials.ASIN[x.dtype]
    )


@long_formula("Asin")
def asin(x: Expr) -> Expr:
    """The inverse sine."""
    small, angle = _folded_asin(x)
    return select(small, angle, multiply_add(angle, -2, math.pi / 2)).copysign(x)


@long_formula("Acos")
def acos(x: Expr) -> Expr:
    """The inverse cosine."""
    small, angle = _folded_asin(x)
    outer = select(x < 0, multiply_add(angle, -2, math.pi), angle * 2)
    return select(small, x.like(math.pi / 2) - angle.copysign(x), outer)


def _first_quadrant(ratio: Expr, steep: Expr) -> Expr:
    """The angle whose tangent, or if it is `steep` whose cotangent, is `ratio <= 1`."""
    angle = _odd_polynomial(ratio, ratio * ratio, polynomials.ATAN[ratio.dtype])
    return select(steep, ratio.like(math.pi / 2) - angle, angle)


@long_formula("Atan")
def atan(x: Expr) -> Expr:
    """The inverse tangent."""
    size = abs(x)
    steep = size > 1
    return _first_quadrant(select(steep, 1 / size, size), steep).copysign(x)


@long_formula("Atan2")
def atan2(y: Expr, x: Expr) -> Expr:
    """The angle of the point `(x, y)`."""
    rise, run = abs(y), abs(x)
    steep = rise > run
    angle = _first_quadrant(select(steep, run, rise) / select(steep, rise, run), steep)
    # Two zeros have no ratio, and nor have two infinities.
    angle = select(rise.equals(run), select(run.equals(0), run, math.pi / 4), angle)
    return select(signbit(x), x.like(math.pi) - angle, angle).copysign(y)
