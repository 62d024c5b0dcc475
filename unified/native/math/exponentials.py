"""Exponentials, logarithms and hyperbolic functions as branch-free formulas, which vectorise."""

import math

import numpy as np

from unified.core.dtypes import DType, float32, float64
from unified.native.ir.expr import Expr, select
from unified.native.math import polynomials
from unified.native.math.floats import (
    at_most,
    bias,
    clip,
    multiply_add,
    polynomial,
    power_of_two,
    round_product,
    split_exponent,
    split_exponent_of_normal,
    sqrt,
)
from unified.native.math.registry import long_formula

_LN2 = math.log(2)
# Constants in two parts. The first ends in zeros, so its product with an exponent is exact.
LN2_PARTS = {
    float32: (0.693145751953125, 1.4286068203094173e-06),
    float64: (0.6931471803691238, 1.9082149292705877e-10),
}
_LOG10_2_PARTS = {
    float32: (0.301025390625, 4.605038981195214e-06),
    float64: (0.30102999566361177, 3.694239077158931e-13),
}
# Below this, expm1 and sinh are the identity, and scaling their argument could underflow.
_TINY = 1e-20


def _log_of_largest(dtype: DType) -> float:
    return math.log(np.finfo(dtype).max)


def small_expm1(r: Expr, dtype: DType) -> Expr:
    """`expm1(r)` for `abs(r) <= log(2) / 2`, to the precision of `dtype`."""
    return multiply_add(r * r, polynomial(r, polynomials.EXP[dtype]), r)


def _reduce(x: Expr) -> tuple[Expr, Expr]:
    """`(n, p)` such that `exp(x) = 2**n * (1 + p)`; `n` is an integer that may have wrapped."""
    (whole, n), (high, low) = round_product(x, 1 / _LN2), LN2_PARTS[x.dtype]
    return n, small_expm1(multiply_add(whole, -low, multiply_add(whole, -high, x)), x.dtype)


def within_range_of_exp(x: Expr, dtype: DType) -> Expr:
    """`x`, clipped just beyond where `exp` underflows and overflows in `dtype`."""
    return clip(x, math.log(np.finfo(dtype).smallest_subnormal) - 1, _log_of_largest(dtype) + 0.2)


def scale_by_power_of_two(n: Expr, p: Expr) -> Expr:
    """`2**n * (1 + p)`."""
    # Two factors, as 2**n itself is out of range near overflow and for subnormal results.
    half = n.shift_right_arithmetic(1)
    first = power_of_two(half, p.dtype)
    return multiply_add(p, first, first) * power_of_two(n - half, p.dtype)


@long_formula("Exp")
def exp(x: Expr) -> Expr:
    """e to the `x`."""
    return scale_by_power_of_two(*_reduce(within_range_of_exp(x, x.dtype)))


@long_formula("Exp2")
def exp2(x: Expr) -> Expr:
    """2 to the `x`."""
    info = np.finfo(x.dtype)
    x = clip(x, info.minexp - info.nmant - 2, info.maxexp)
    whole, n = round_product(x, 1)
    return scale_by_power_of_two(n, small_expm1((x - whole) * _LN2, x.dtype))


@long_formula("Expm1")
def expm1(x: Expr) -> Expr:
    """`exp(x) - 1`."""
    n, p = _reduce(clip(x, -40, _log_of_largest(x.dtype) + 0.2))
    half = power_of_two(n, x.dtype, -1)
    return select(abs(x) < _TINY, x, multiply_add(p, half, half - 0.5) * 2)


def _quarter_exp(x: Expr) -> tuple[Expr, Expr]:
    """`(s, p)` such that `exp(abs(x)) / 4 = s * (1 + p)`, which outlasts `cosh(x)` in range."""
    n, p = _reduce(at_most(abs(x), _log_of_largest(x.dtype) + _LN2 + 0.2))
    return power_of_two(n, x.dtype, -2), p


@long_formula("Sinh")
def sinh(x: Expr) -> Expr:
    """The hyperbolic sine."""
    scale, p = _quarter_exp(x)
    grown = multiply_add(p, scale, scale - 0.25)
    size = multiply_add(grown, 2, grown / (grown + 0.25) * 0.5)
    return select(abs(x) < _TINY, x, size.copysign(x))


@long_formula("Cosh")
def cosh(x: Expr) -> Expr:
    """The hyperbolic cosine."""
    scale, p = _quarter_exp(x)
    quarter = multiply_add(p, scale, scale)
    return multiply_add(quarter, 2, 0.125 / quarter)


@long_formula("Tanh")
def tanh(x: Expr) -> Expr:
    """The hyperbolic tangent."""
    # Its slope takes `exp(-2 * abs(x))`, so in one kernel LLVM computes this part just once.
    n, p = _reduce(within_range_of_exp(abs(x) * -2, x.dtype))
    scale = power_of_two(n, x.dtype)
    shrunk = multiply_add(p, scale, scale - 1)
    return select(abs(x) > 20, 1, shrunk / (shrunk + 2)).copysign(x)


def _small_log1p(f: Expr) -> Expr:
    """`log1p(f)` for the `f` of `split_exponent`: with `s = f / (f + 2)`, that is `2 atanh(s)`."""
    s = f / (f + 2)
    square = s * s
    # 2 s = f - s f, and this way the rounding of s matters less.
    return multiply_add(
        s, multiply_add(square, polynomial(square, polynomials.LOG[f.dtype]), -f), f
    )


def _natural_log(n: Expr, f: Expr) -> Expr:
    high, low = LN2_PARTS[f.dtype]
    return multiply_add(n, high, multiply_add(n, low, _small_log1p(f)))


def with_edges_of_log(x: Expr, logarithm: Expr) -> Expr:
    """The logarithm of `x`, from a formula that holds only for finite, positive values."""
    special = select(x.equals(0), -math.inf, select(x < 0, math.nan, x))
    return select((x > 0) & (x < math.inf), logarithm, special)


@long_formula("Log")
def log(x: Expr) -> Expr:
    """The natural logarithm."""
    return with_edges_of_log(x, _natural_log(*split_exponent(x)))


@long_formula("Log2")
def log2(x: Expr) -> Expr:
    """The logarithm in base 2."""
    n, f = split_exponent(x)
    return with_edges_of_log(x, multiply_add(_small_log1p(f), 1 / _LN2, n))


@long_formula("Log10")
def log10(x: Expr) -> Expr:
    """The logarithm in base 10."""
    (n, f), (high, low) = split_exponent(x), _LOG10_2_PARTS[x.dtype]
    rest = multiply_add(_small_log1p(f), math.log10(math.e), n * low)
    return with_edges_of_log(x, multiply_add(n, high, rest))


def _log1p_but_for_zero(x: Expr) -> Expr:
    whole = x + 1
    n, f = split_exponent_of_normal(whole)
    # Put back what the sum rounded away. That is 0 where the scale would be out of range.
    scale = power_of_two(round_product(at_most(n, bias(x.dtype) - 1), -1)[1], x.dtype)
    return with_edges_of_log(whole, _natural_log(n, multiply_add(x - (whole - 1), scale, f)))


@long_formula("Log1p")
def log1p(x: Expr) -> Expr:
    """`log(1 + x)`."""
    return _log1p_but_for_zero(x).copysign(x)


def _log1p_or_log_of_double(size: Expr, excess: Expr) -> Expr:
    """`log1p(excess)`, where `excess` nears `2 * size` as that grows, and overflows too soon."""
    large = size > 1 / float(np.finfo(size.dtype).eps)
    logarithm = _log1p_but_for_zero(select(large, size, excess))
    return select(large, logarithm + _LN2, logarithm)


@long_formula("Asinh")
def asinh(x: Expr) -> Expr:
    """The inverse hyperbolic sine."""
    size = abs(x)
    excess = multiply_add(size, size / (sqrt(multiply_add(x, x, 1)) + 1), size)
    return _log1p_or_log_of_double(size, excess).copysign(x)


@long_formula("Acosh")
def acosh(x: Expr) -> Expr:
    """The inverse hyperbolic cosine."""
    above = select(x < 1, math.nan, x - 1)
    return _log1p_or_log_of_double(x, above + sqrt(multiply_add(above, above, above * 2)))


@long_formula("Atanh")
def atanh(x: Expr) -> Expr:
    """The inverse hyperbolic tangent."""
    size = abs(x)
    return (_log1p_but_for_zero(size * 2 / (1 - size)) * 0.5).copysign(x)
