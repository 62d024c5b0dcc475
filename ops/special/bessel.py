"""Modified Bessel functions of the first kind."""

import math

from unified.core.attributes import Attribute, check_order
from unified.core.dtypes import float64
from unified.core.handles import Array
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply
from unified.ops.math.arithmetic import abs, sign, sqrt
from unified.ops.math.logic import where
from unified.ops.special.definitions import define_special, polynomial, scipy_function
from unified.ops.special.table import Binary, Unary, row

# Hankel's expansion takes over at this many times `1 + v**2`, with so many terms.
_HANKEL_FROM, _HANKEL_TERMS = 50, 14


def _bessel_i(x: Array, order: int) -> Array:
    if order < 2:
        return scipy_function(f"i{order}")(x)
    return scipy_function("iv")(float(order), x.astype(float64))


define_special("BesselI", _bessel_i, attributes={"order": Attribute(check_order)})


def i0(x: TensorLike, /) -> Tensor:
    """The modified Bessel function of the first kind, of order 0."""
    return apply("BesselI", x, order=0)


def i1(x: TensorLike, /) -> Tensor:
    """The modified Bessel function of the first kind, of order 1."""
    return apply("BesselI", x, order=1)


def _hankel_slope(v: Tensor | float, x: Tensor, turn: int) -> Tensor:
    """The slope of the sum of `turn**k a_k(v) x**(-k - 1/2)`: DLMF 10.40.1 and 10.40.2."""
    coefficient: Tensor | float = 1.0
    coefficients = []
    for k in range(_HANKEL_TERMS):
        coefficients.append(coefficient * -(k + 0.5))
        coefficient = coefficient * (v * v - (k + 0.5) ** 2) * (turn / (2 * k + 2))
    return polynomial(1 / x, coefficients) / (x * sqrt(x))


def _ive_slope(v: Tensor | float, x: Tensor, out: Tensor, unscaled: Tensor) -> Tensor:
    """`unscaled - sign(x) * out`, whose terms cancel far out."""
    far = abs(x) > _HANKEL_FROM * (1 + v * v)
    series = _hankel_slope(v, where(far, abs(x), math.inf), -1) / math.sqrt(2 * math.pi)
    return where(far, sign(x) * sign(out) * series, unscaled - sign(x) * out)


i0e: Unary = row("I0e", "`i0(x) * exp(-abs(x))`.", x=lambda x, out: _ive_slope(0, x, out, i1e(x)))
i1e: Unary = row(
    "I1e",
    "`i1(x) * exp(-abs(x))`.",
    x=lambda x, out: _ive_slope(1, x, out, 0.5 * (i0e(x) + ive(2, x))),
)
ive: Binary = row(
    "Ive",
    "`iv(v, z) * exp(-abs(z))`.",
    v=None,
    z=lambda v, z, out: _ive_slope(v, z, out, 0.5 * (ive(v - 1, z) + ive(v + 1, z))),
)
