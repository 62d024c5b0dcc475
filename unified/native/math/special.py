"""The error function and the normal distribution, as branch-free formulas, which vectorise."""

import math

from unified.core.dtypes import float32, float64
from unified.native.ir.expr import Expr, select
from unified.native.math.exponentials import exp, log
from unified.native.math.floats import multiply_add, polynomial
from unified.native.math.registry import long_formula

# For a centre `c`, `(x + c) * erfcx(x)` is smooth in `t = (x - c) / (x + c)` for all `x >= 0`.
# These are its Chebyshev interpolants on -1 <= t <= 1, from `mpmath.chebyfit`, in rising powers.
_ERFCX_CENTRE = {float32: 2, float64: 4}
_ERFCX = {
    float32: (
        *(1.02158271, -0.687160625, 0.279471892, -0.0364434982, -0.0215066218, 0.00648746614),
        *(0.00306769409, -0.000862080043, -0.000609438173, 7.35287233e-05, 8.85768293e-05),
    ),
    float64: (
        *(1.095995661000491, -0.9765487290808824, 0.7732087022652361, -0.5408538313131965),
        *(0.33085158787810337, -0.17401093724091568, 0.07638151490700863, -0.026370053328949945),
        *(0.0061120556821152045, -0.0002809589371945609, -0.0004550528495048933),
        *(0.00017681308475719695, -3.634558037436345e-06, -1.8861481777975764e-05),
        *(4.693043799316667e-06, 1.42495728038385e-06, -8.444415138513227e-07),
        *(-7.597760874906101e-08, 1.231160742255897e-07, 8.276487613621898e-10),
        *(-1.5522062791612513e-08, 2.6471770049944693e-10, 1.252169228211782e-09),
    ),
}
_ERF_TAYLOR_BELOW, _ERF_TERMS = 0.75, {float32: 8, float64: 15}


def _erfcx(size: Expr) -> Expr:
    """`exp(size**2) * erfc(size)`, for a size that is not negative."""
    centre = _ERFCX_CENTRE[size.dtype]
    inverse = 1 / (size + centre)
    return inverse * polynomial(multiply_add(inverse, -2 * centre, 1), _ERFCX[size.dtype])


def _erfc_of_size(x: Expr) -> Expr:
    return _erfcx(abs(x)) * exp(-(x * x))


@long_formula("Erf")
def erf(x: Expr) -> Expr:
    """The error function."""
    taylor = [
        2 / math.sqrt(math.pi) * (-1) ** k / (math.factorial(k) * (2 * k + 1))
        for k in range(_ERF_TERMS[x.dtype])
    ]
    far = (1 - _erfc_of_size(x)).copysign(x)
    return select(abs(x) < _ERF_TAYLOR_BELOW, x * polynomial(x * x, taylor), far)


@long_formula("Erfc")
def erfc(x: Expr) -> Expr:
    """`1 - erf(x)`."""
    tail = _erfc_of_size(x)
    return select(x.equals(0), 1, select(x < 0, 2 - tail, tail))


@long_formula("Erfcx")
def erfcx(x: Expr) -> Expr:
    """`exp(x**2) * erfc(x)`."""
    right = select(x.equals(0), 1, _erfcx(abs(x)))
    return select(x < 0, exp(x * x) * 2 - right, right)


def _normal_tail(x: Expr) -> tuple[Expr, Expr]:
    """Two factors of `ndtr(-abs(x))`. The second is `exp(-x**2 / 2)`."""
    scaled = _erfcx(abs(x) * math.sqrt(0.5)) * 0.5
    return select(x.equals(0), 0.5, scaled), exp(x.like(-0.5) * (x * x))


@long_formula("Ndtr")
def ndtr(x: Expr) -> Expr:
    """The standard normal distribution function."""
    scaled, bell = _normal_tail(x)
    tail = scaled * bell
    return select(x < 0, tail, 1 - tail)


@long_formula("LogNdtr")
def log_ndtr(x: Expr) -> Expr:
    """`log(ndtr(x))`."""
    scaled, bell = _normal_tail(x)
    tail = scaled * bell
    rest = 1 - tail
    # One logarithm serves both sides. On the right, put back what the difference rounded away.
    lost = (1 - rest - tail) * (1 + tail)
    return log(select(x < 0, scaled, rest)) + select(x < 0, -(x * 0.5 * x), lost)


@long_formula("LogNdtrSlope")
def log_ndtr_slope(x: Expr) -> Expr:
    """The derivative of `log_ndtr`."""
    scaled, bell = _normal_tail(x)
    density = select(x < 0, 1, bell) * (1 / math.sqrt(2 * math.pi))
    return density / select(x < 0, scaled, 1 - scaled * bell)
