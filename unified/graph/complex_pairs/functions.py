"""Mathematical functions on pairs, without branches.

Their cuts, infinities and NaN are those of the C standard's Annex G, which NumPy follows. Each is
accurate to a few roundings of the size of its result, and overflows only if that does.
"""

import math
from collections.abc import Callable

from unified.core.dtypes import int32
from unified.graph.complex_pairs.arithmetic import divide, multiply_unfused
from unified.graph.complex_pairs.parts import Pair, Part, choose, where

_LN2 = math.log(2)
# Beyond this, the real part of tanh is 1 or -1 in every precision.
_TANH_SATURATES = 20
# NumPy multiplies out the whole powers that are smaller than this.
_LEAST_POWER_BY_LOGARITHM = 100


def _swapped(z: Pair) -> Pair:
    """The mirror image in the diagonal. That takes `sinh` to `sin`, and so on for odd functions."""
    return Pair(z.imag, z.real)


def _mirrored(function: Callable[[Pair], Pair]) -> Callable[[Pair], Pair]:
    return lambda z: _swapped(function(_swapped(z)))


def _larger_size(z: Pair) -> Part:
    return abs(z.real).apply("Maximum", abs(z.imag))


def _signed_zero(x: Part) -> Part:
    return x.like(0).copysign(x)


def _overflows_exp(x: Part) -> Part:
    return x > math.floor(math.log(x.info.max))


# Exponentials and logarithms


def exp(z: Pair) -> Pair:
    """e to the `z`."""
    a, b = z
    cosine, sine = b.apply("Cos"), b.apply("Sin")
    if a.is_zero_or_nan:
        return Pair(cosine + a, where(b.equals(0), b, sine + a))
    # A size that overflows comes in two factors, as its product with a cosine may not.
    is_large = _overflows_exp(a)
    size = where(is_large, a * 0.5, a).apply("Exp")
    rest = where(is_large, size, 1)
    has_no_angle = a.is_infinite() & ~b.is_finite()
    return Pair(
        where(has_no_angle, size, cosine * size * rest),
        where(b.equals(0) | (has_no_angle & (a < 0)), _signed_zero(b), sine * size * rest),
    )


def expm1(z: Pair) -> Pair:
    """`exp(z) - 1`."""
    (a, b), far = z, exp(z)
    half_sine = (b * 0.5).apply("Sin")
    real = a.apply("Expm1") * b.apply("Cos") - half_sine * half_sine * 2
    is_usual = z.is_finite() & real.is_finite()
    return Pair(where(z.is_zero(), 0, where(is_usual, real, far.real - 1)), far.imag)


def _log_of_size(z: Pair) -> Part:
    large, small = _larger_size(z), abs(z.real).apply("Minimum", abs(z.imag))
    ratio = where(large.equals(0), 0, small / large)
    logarithm = large.apply("Log") + (ratio * ratio).apply("Log1p") * 0.5
    return where(z.is_infinite(), math.inf, logarithm)


def log(z: Pair) -> Pair:
    """The natural logarithm."""
    return Pair(_log_of_size(z), z.imag.apply("Atan2", z.real))


def log1p(z: Pair) -> Pair:
    """`log(1 + z)`."""
    a, b = z
    far = log(Pair(a + 1, b))
    near = (a * (a + 2) + b * b).apply("Log1p") * 0.5
    return Pair(where(a * a + b * b < 0.25, near, far.real), far.imag)


def _scaled(z: Pair, factor: float) -> Pair:
    return z.map(lambda part: part * factor)


# Roots and powers


def sqrt(z: Pair) -> Pair:
    """The square root whose real part is not negative."""
    (a, b), info, size = z, z.real.info, _larger_size(z)
    # Scaling by a power of four is exact, and keeps the sum below in range.
    root_of_scale = where(
        size > float(info.max) / 4,
        0.5,
        where(size < float(info.tiny) * 4, 2.0**info.nmant, size.like(1)),
    )
    scale = root_of_scale * root_of_scale
    run = abs(a) * scale
    large = ((run + run.apply("Hypot", b * scale)) * 0.5).apply("Sqrt") / root_of_scale
    large = where(b.is_infinite(), math.inf, large)
    small = where(b.is_infinite() | size.equals(0), large, abs(b) / (large + large))
    is_left = a < 0
    return Pair(where(is_left, small, large), where(is_left, large, small).copysign(b))


def _whole_power(z: Pair, exponent: Part) -> Pair:
    """`z ** exponent` by repeated squaring. It means nothing unless that is small and whole."""
    count, square = abs(exponent).to(int32), z
    # A product with 1 would make NaN of an infinity. NumPy has that only from the fourth power on.
    is_short = (exponent > 0) & (exponent < 4)
    product = z.like(1)
    for digit in range(_LEAST_POWER_BY_LOGARITHM.bit_length()):
        is_set = count.apply("And", 1 << digit) > 0
        is_first = is_short & count.apply("And", (1 << digit) - 1).equals(0)
        product = choose(
            is_set, choose(is_first, square, multiply_unfused(product, square)), product
        )
        if (count < 2 << digit).known_truth:
            break
        square = multiply_unfused(square, square)
    return choose(exponent < 0, divide(z.like(1), product), product)


def _product_as_in_c(x: Pair, y: Pair) -> Pair:
    """`x * y`, which is infinite if an operand is, where the plain formula gives two NaN."""

    def direction(z: Pair) -> Pair:
        rough = z.map(lambda part: part.is_infinite().to(part.dtype).copysign(part))
        return choose(z.is_infinite(), rough, z.map(lambda part: where(part.is_nan(), 0, part)))

    plain = multiply_unfused(x, y)
    is_lost = plain.real.is_nan() & plain.imag.is_nan() & (x.is_infinite() | y.is_infinite())
    return choose(is_lost, _scaled(multiply_unfused(direction(x), direction(y)), math.inf), plain)


def _power_by_logarithm(x: Pair, y: Pair) -> Pair:
    return exp(_product_as_in_c(y, log(x)))


def power(x: Pair, y: Pair) -> Pair:
    """`x ** y`."""
    is_small = abs(y.real) < _LEAST_POWER_BY_LOGARITHM
    is_whole = y.imag.equals(0) & is_small & y.real.apply("Floor").equals(y.real)
    match is_whole.known_truth:
        case True:
            result = _whole_power(x, y.real)
        case False:
            result = _power_by_logarithm(x, y)
        case None:
            result = choose(is_whole, _whole_power(x, y.real), _power_by_logarithm(x, y))
    of_zero = where(y.real > 0, 0, y.real.like(math.nan))
    return choose(y.is_zero(), x.like(1), choose(x.is_zero(), Pair(of_zero, of_zero), result))


# Hyperbolic functions. The circular ones follow from them.


def _sinh_and_cosh(x: Part) -> tuple[Part, Part, Part]:
    """Both, but for a common factor, which is the third value. That keeps them in range."""
    is_large = _overflows_exp(abs(x))
    x = where(is_large, x * 0.5, x)
    cosine = x.apply("Cosh")
    return x.apply("Sinh"), cosine, where(is_large, cosine + cosine, 1)


def sinh(z: Pair) -> Pair:
    """The hyperbolic sine."""
    a, b = z
    sine, cosine, rest = _sinh_and_cosh(a)
    real, has_no_angle = sine * b.apply("Cos") * rest, ~b.is_finite()
    return Pair(
        where(has_no_angle & a.is_infinite(), math.inf, where(has_no_angle & a.equals(0), a, real)),
        where(b.equals(0), b, cosine * b.apply("Sin") * rest),
    )


def cosh(z: Pair) -> Pair:
    """The hyperbolic cosine."""
    a, b = z
    sine, cosine, rest = _sinh_and_cosh(a)
    imag = sine * b.apply("Sin") * rest
    zero = _signed_zero(a) * _signed_zero(b)
    return Pair(
        where(a.is_infinite() & ~b.is_finite(), math.inf, cosine * b.apply("Cos") * rest),
        where((a.equals(0) | b.equals(0)) & imag.is_nan(), zero, imag),
    )


def _tanh_as_in_c(z: Pair) -> Pair:
    a, b = z
    cosine, sine, height = b.apply("Cos"), b.apply("Sin"), a.apply("Sinh")
    stretch = a.apply("Cosh")
    is_saturated = abs(a) > _TANH_SATURATES
    divisor = height * height + cosine * cosine
    one = a.like(1).copysign(a)
    real = where(is_saturated & b.is_finite(), one, height * stretch / divisor)
    imag = sine * cosine / where(is_saturated, stretch, divisor) / where(is_saturated, stretch, 1)
    return Pair(
        where(a.is_infinite(), one, where(a.equals(0) & ~b.is_finite(), a, real)),
        where(b.equals(0) | (a.is_infinite() & ~b.is_finite()), _signed_zero(b), imag),
    )


def tanh(z: Pair) -> Pair:
    """The hyperbolic tangent. At infinity its imaginary zero has the sign that its kernel gives."""
    real, imag = _tanh_as_in_c(z)
    return Pair(real, where(z.real.is_infinite(), _signed_zero(z.imag), imag))


# Their inverses


def _is_huge(z: Pair) -> Part:
    """Where adding 1 changes nothing."""
    return (_larger_size(z) > 1 / float(z.real.info.eps)) | z.is_infinite()


def _towards_asin(z: Pair) -> tuple[Part, Part]:
    """The side that is adjacent to the angle `asin(z).real`, and `asin(z).imag`.

    The opposite side is `z.real`. Nothing cancels in these products of two roots, due to Kahan.
    """
    (a, b), is_huge = z, _is_huge(z)
    below, above = sqrt(Pair(1 - a, -b)), sqrt(Pair(a + 1, b))
    adjacent = below.real * above.real - below.imag * above.imag
    height = (below.real * above.imag - below.imag * above.real).apply("Asinh")
    return (
        where(is_huge, abs(b), where(a.equals(0), 1, adjacent)),
        where(is_huge, _log_of_size(z) + _LN2, height).copysign(b),
    )


def asin(z: Pair) -> Pair:
    """The inverse sine."""
    adjacent, height = _towards_asin(z)
    return Pair(z.real.apply("Atan2", adjacent), height)


def acos(z: Pair) -> Pair:
    """The inverse cosine."""
    adjacent, height = _towards_asin(z)
    return Pair(adjacent.apply("Atan2", z.real), -height)


def acosh(z: Pair) -> Pair:
    """The inverse hyperbolic cosine."""
    angle, height = acos(z)
    return Pair(abs(height), angle.copysign(z.imag))


def atanh(z: Pair) -> Pair:
    """The inverse hyperbolic tangent."""
    (a, b), is_huge = z, _is_huge(z)
    gap, size = 1 - abs(a), a.apply("Hypot", b)
    real = (abs(a) * 4 / (gap * gap + b * b)).apply("Log1p") * 0.25
    # Right above a pole, the square of `b` may underflow.
    is_at_pole = gap.equals(0) & (abs(b) < float(b.info.eps))
    real = where(is_at_pole, (_LN2 - abs(b).apply("Log")) * 0.5, real)
    real = where(z.is_infinite() | a.equals(0), 0, where(is_huge, a / size / size, real))
    imag = (b + b).apply("Atan2", gap * (abs(a) + 1) - b * b) * 0.5
    quarter_turn = b.like(math.pi / 2).copysign(b)
    return Pair(real.copysign(a), where(is_huge & ~b.is_nan(), quarter_turn, imag))


#: By op type.
FORMULAS: dict[str, Callable[..., Pair]] = {
    "Exp": exp,
    "Exp2": lambda z: exp(_scaled(z, _LN2)),
    "Expm1": expm1,
    "Log": log,
    "Log2": lambda z: _scaled(log(z), math.log2(math.e)),
    "Log10": lambda z: _scaled(log(z), math.log10(math.e)),
    "Log1p": log1p,
    "Sqrt": sqrt,
    "Pow": power,
    "Sinh": sinh,
    "Cosh": cosh,
    "Tanh": tanh,
    "Sin": _mirrored(sinh),
    "Cos": lambda z: cosh(Pair(-z.imag, z.real)),
    "Tan": _mirrored(_tanh_as_in_c),
    "Asin": asin,
    "Acos": acos,
    "Atan": _mirrored(atanh),
    "Asinh": _mirrored(asin),
    "Acosh": acosh,
    "Atanh": atanh,
}
