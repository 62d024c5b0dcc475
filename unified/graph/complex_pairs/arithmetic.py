"""Arithmetic and comparisons on pairs. Each takes NumPy's steps, and so has its special values."""

import math
from collections.abc import Callable

from unified.graph.complex_pairs.parts import Pair, Part, choose, where


def add(x: Pair, y: Pair) -> Pair:
    """`x + y`."""
    return Pair(x.real + y.real, x.imag + y.imag)


def subtract(x: Pair, y: Pair) -> Pair:
    """`x - y`."""
    return Pair(x.real - y.real, x.imag - y.imag)


def multiply(x: Pair, y: Pair) -> Pair:
    """`x * y`, with the terms fused that NumPy's vector code fuses."""
    (a, b), (c, d) = x, y
    return Pair(a.multiply_add(c, -(b * d)), a.multiply_add(d, b * c))


def multiply_unfused(x: Pair, y: Pair) -> Pair:
    """`x * y`, as NumPy's scalar code has it. If two terms overflow, their difference is NaN."""
    (a, b), (c, d) = x, y
    return Pair(a * c - b * d, a * d + b * c)


def divide(x: Pair, y: Pair) -> Pair:
    """`x / y` by Smith's method, which squares nothing, and so does not overflow early."""
    (a, b), (c, d) = x, y
    is_flat = abs(c) >= abs(d)
    large, small = where(is_flat, c, d), where(is_flat, d, c)
    ratio = small / large
    scale = 1 / (large + small * ratio)
    along, across = where(is_flat, 1, ratio), where(is_flat, ratio, 1)
    quotient = Pair((a * along + b * across) * scale, (b * along - a * across) * scale)
    return choose(y.is_zero(), x.map(lambda part: part * math.inf), quotient)


def equal(x: Pair, y: Pair) -> Part:
    """`x == y`."""
    return x.real.equals(y.real) & x.imag.equals(y.imag)


def _comes_first(x: Pair, y: Pair, on_a_tie: Part) -> Part:
    """The real parts decide, and the imaginary ones break a tie. NaN is in no order."""
    is_ordered = ~(x.imag.is_nan() | y.imag.is_nan())
    return ((x.real < y.real) & is_ordered) | (x.real.equals(y.real) & on_a_tie)


def less(x: Pair, y: Pair) -> Part:
    """`x < y`."""
    return _comes_first(x, y, x.imag < y.imag)


def less_equal(x: Pair, y: Pair) -> Part:
    """`x <= y`."""
    return _comes_first(x, y, x.imag <= y.imag)


def maximum(x: Pair, y: Pair) -> Pair:
    """The larger, or the first that is NaN."""
    return choose(x.is_nan() | less_equal(y, x), x, y)


def minimum(x: Pair, y: Pair) -> Pair:
    """The smaller, or the first that is NaN."""
    return choose(x.is_nan() | less_equal(x, y), x, y)


#: By op type. Each takes its operands in the dtype that the op works in.
FORMULAS: dict[str, Callable[..., Pair | Part]] = {
    "Complex": Pair,
    "Real": lambda z: z.real,
    "Imag": lambda z: z.imag,
    "Conj": lambda z: Pair(z.real, -z.imag),
    "Neg": lambda z: Pair(-z.real, -z.imag),
    "Rint": lambda z: z.map(lambda part: part.apply("Rint")),
    "Abs": lambda z: z.real.apply("Hypot", z.imag),
    "Add": add,
    "Sub": subtract,
    "Mul": multiply,
    "Square": lambda z: multiply(z, z),
    "Div": divide,
    "Equal": equal,
    "NotEqual": lambda x, y: ~equal(x, y),
    "Less": less,
    "LessEqual": less_equal,
    "Maximum": maximum,
    "Minimum": minimum,
    "IsFinite": Pair.is_finite,
    "Where": choose,
}
