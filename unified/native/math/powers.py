"""Powers and roots as formulas that vectorise. Only a rare operand of a power takes a branch."""

import math

import numpy as np

from unified.core.dtypes import float32, float64
from unified.native.ir.expr import Const, Conversion, Expr, Function, Rarely, intrinsic, select
from unified.native.math import polynomials
from unified.native.math.exponentials import (
    LN2_PARTS,
    scale_by_power_of_two,
    small_expm1,
    with_edges_of_log,
    within_range_of_exp,
)
from unified.native.math.floats import (
    bits,
    clip,
    fused_multiply_add,
    multiply_add,
    polynomial,
    power_of_two,
    round_product,
    split_exponent,
    split_exponent_of_normal,
    sqrt,
    whole_power,
)
from unified.native.math.registry import long_formula
from unified.native.target import tuning

# These exponents take four roundings at most.
_BY_ROOT_AND_PRODUCTS = (-4, -3, -2.5, -2, -1.5, -0.5, 1.5, 2.5)
_LN2 = math.log(2)
# What rounding 2/3 to float64 leaves out.
_TWO_THIRDS_LOW = 2.0**-53 / 3


def _exact_sum(large: Expr, small: Expr) -> tuple[Expr, Expr]:
    """The rounded sum, and its error."""
    total = large + small
    return total, (large - total) + small


def _exact_product(a: Expr, b: Expr) -> tuple[Expr, Expr]:
    """The rounded product, and its error."""
    product = a * b
    return product, fused_multiply_add(a, b, -product)


def _long_log(x: Expr) -> tuple[Expr, Expr]:
    """The logarithm of a finite, positive float64 to about 64 bits, as the sum of two."""
    n, f = split_exponent(x)
    # log(1 + f) = 2 atanh(s) = 2 s + 2/3 s**3 + ..., and these two terms need their low parts.
    divisor, divisor_low = _exact_sum(x.like(2), f)
    inverse = 1 / divisor
    s = f * inverse
    s_low = multiply_add(-s, divisor_low, fused_multiply_add(-s, divisor, f)) * inverse
    square, square_low = _exact_product(s, s)
    cube, cube_low = _exact_product(square, s)
    second, low = _exact_product(cube, x.like(2 / 3))
    low = multiply_add(multiply_add(square_low, s, cube_low), 2 / 3, low)
    low = multiply_add(s_low, polynomial(square, [2, 2, 2]), low)  # The slope of 2 atanh(s).
    low = multiply_add(cube, polynomial(square, [_TWO_THIRDS_LOW, *polynomials.POW[float64]]), low)
    ln2_high, ln2_low = LN2_PARTS[float64]
    high, first_error = _exact_sum(n * ln2_high, s * 2)
    high, second_error = _exact_sum(high, second)
    return _exact_sum(high, multiply_add(n, ln2_low, first_error + second_error) + low)


def _positive_power64(x: Expr, y: Expr) -> Expr:
    log, log_low = _long_log(x)
    exponent, low = _exact_product(y, with_edges_of_log(x, log))
    clipped = within_range_of_exp(exponent, float64)
    low = select(clipped.equals(exponent), multiply_add(y, log_low, low), 0)
    (whole, n), (ln2_high, ln2_low) = round_product(clipped, 1 / _LN2), LN2_PARTS[float64]
    high, low = multiply_add(whole, -ln2_high, clipped), multiply_add(whole, -ln2_low, low)
    # Adding the parts one by one keeps exact powers, such as 10.0 ** 2.0, exact.
    r = high + low
    return scale_by_power_of_two(
        n, high + multiply_add(r * r, polynomial(r, polynomials.EXP[float64]), low)
    )


def _positive_power32(x: Expr, y: Expr) -> Expr:
    """In float64, which has the range and the extra digits, but with short polynomials."""
    x, y = (Conversion("fpext", float64, [each]) for each in (x, y))
    n, f = split_exponent_of_normal(x)
    s = f / (f + 2)
    series = polynomial(s * s, [2, 2 / 3, *polynomials.POW[float32]])
    log = with_edges_of_log(x, multiply_add(s, series, n * _LN2))
    exponent = within_range_of_exp(y * log, float32)
    whole, n = round_product(exponent, 1 / _LN2)
    p, scale = small_expm1(multiply_add(whole, -_LN2, exponent), float32), power_of_two(n, float64)
    return multiply_add(p, scale, scale).to(float32)


def _is_whole(x: Expr) -> Expr:
    return intrinsic("trunc", x).equals(x)


def _float_power(x: Expr, y: Expr) -> Expr:
    """`x ** y`, with the special cases of C."""
    size, whole = abs(x), _is_whole(y)
    power = (_positive_power32 if x.dtype == float32 else _positive_power64)(size, y)
    power = select(whole & ~_is_whole(y * 0.5), power.copysign(x), power)
    power = select(y.equals(0) | x.equals(1) | (size.equals(1) & abs(y).equals(math.inf)), 1, power)
    return select(~whole & (x < 0) & (x > -math.inf), math.nan, power)


def _integer_power(x: Expr, y: Expr) -> Expr:
    """`x ** y` for integers, which wraps around, given `y >= 0`."""
    # Most exponents are short, and the rest take a branch.
    return Rarely(y > 63, _by_squaring, [x, y], _by_squaring(x, y, 6))


def _by_squaring(x: Expr, y: Expr, digits: int | None = None) -> Expr:
    result = x.like(1)
    for digit in range(digits or np.iinfo(x.dtype).max.bit_length()):
        result, x = select((y & 1 << digit).equals(0), result, result * x), x * x
    return result


@long_formula("Cbrt")
def cbrt(x: Expr) -> Expr:
    """The real cube root."""
    size = abs(x)
    n, f = split_exponent(size)
    third, exponent = round_product(n, 1 / 3)
    rest = multiply_add(third, -3, n)

    def to_the_rest(base: float) -> Expr:
        return select(rest > 0, base, select(rest < 0, x.like(1 / base), 1))

    target = (f + 1) * to_the_rest(2)
    guess = polynomial(f, polynomials.CBRT[x.dtype]) * to_the_rest(2 ** (1 / 3))
    # One step of Halley's method triples the digits.
    excess = multiply_add(guess * guess, guess, -target)
    root = multiply_add(-guess, excess / multiply_add(target, 3, excess * 2), guess)
    root = (root * power_of_two(exponent, x.dtype)).copysign(x)
    return select((size > 0) & (size < math.inf), root, x)


@long_formula("Hypot")
def hypot(x: Expr, y: Expr) -> Expr:
    """`sqrt(x**2 + y**2)`."""
    a, b, least = abs(x), abs(y), float(np.finfo(x.dtype).smallest_normal)
    large, small = select(a > b, a, b), select(a > b, b, a)
    # Scaling by a power of two is exact, and keeps the squares in range.
    scale = clip((bits(large) & bits(x.like(math.inf))).bitcast(x.dtype), least, 1 / least)
    inverse = (bits(x.like(1)) * 2 - bits(scale)).bitcast(x.dtype)
    large, small = large * inverse, small * inverse
    length = sqrt(multiply_add(large, large, small * small)) * scale
    return select(a.equals(math.inf) | b.equals(math.inf), math.inf, length)


def _by_root_and_products(x: Expr, y: Expr) -> Expr:
    assert isinstance(y, Const)
    exponent = float(y.value)
    whole, half = divmod(abs(exponent), 1)
    product = whole_power(x, int(whole)) * (sqrt(x) if half else 1)
    size, tiny = abs(product), float(np.finfo(x.dtype).tiny)
    is_normal = (size >= tiny) & (size <= 1 / tiny)
    return Rarely(~is_normal, _float_power, (x, y), product if exponent > 0 else 1 / product)


def _long_whole_power(x: Expr, exponent: int) -> tuple[Expr, Expr | None]:
    """`whole_power`, and what its roundings left out, if there were any."""
    if exponent == 1:
        return x, None
    factor, low = _long_whole_power(x, exponent - 1 if exponent % 2 else exponent // 2)
    product, error = _exact_product(factor, x if exponent % 2 else factor)
    if low is not None:
        error = multiply_add(low, x if exponent % 2 else factor + factor, error)
    return product, error


def _by_long_products(x: Expr, y: Expr) -> Expr:
    assert isinstance(y, Const)
    product, error = _long_whole_power(x, abs(int(y.value)))
    assert error is not None
    # Below this, the error underflows.
    least = float(np.finfo(x.dtype).tiny / np.finfo(x.dtype).eps)
    is_usual = (abs(product) >= least) & (abs(product) <= 1 / least)
    product += error
    return Rarely(~is_usual, _float_power, (x, y), product if y.value > 0 else 1 / product)


def power(x: Expr, y: Expr) -> Expr:
    """`x ** y`. An integer exponent must not be negative."""
    if x.dtype.kind != "f":
        if isinstance(y, Const) and int(y.value) >= 0:
            return whole_power(x, int(y.value))
        return Function(_integer_power, (x, y))
    if not isinstance(y, Const):
        return Function(_float_power, (x, y))
    exponent = float(y.value)
    if exponent in range(tuning.LARGEST_MULTIPLIED_POWER + 1):
        return whole_power(x, int(exponent))
    if exponent == -1:
        return 1 / x
    if exponent == 0.5:
        return select(x.equals(-math.inf), math.inf, sqrt(x) + 0)
    if exponent in _BY_ROOT_AND_PRODUCTS:
        return Function(_by_root_and_products, (x, y))
    if exponent.is_integer() and 1 < abs(exponent) <= tuning.LARGEST_CORRECTED_POWER:
        return Function(_by_long_products, (x, y))
    return Function(_float_power, (x, y))
