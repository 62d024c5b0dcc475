"""The gamma function, its logarithm, and the derivatives of that."""

import math

import numpy as np

from unified.core.attributes import Attribute, check_order
from unified.core.dtypes import complex128, float64
from unified.core.errors import ArgumentError
from unified.core.handles import Array
from unified.core.shapes import broadcast_shapes
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply, as_tensor
from unified.ops.basic.identity import astype
from unified.ops.basic.shaping import broadcast_to
from unified.ops.effects.checks import fail_unless
from unified.ops.math.arithmetic import cos, exp, floor, log, log1p, sin, square
from unified.ops.math.complex_parts import is_complex, real
from unified.ops.math.logic import isnan, signbit, where
from unified.ops.math.rounding import rint
from unified.ops.math.trigonometry import tan
from unified.ops.reductions.reduce import any, sum
from unified.ops.special.definitions import (
    as_floats,
    define_special,
    known_orders,
    polynomial,
    scipy_function,
)
from unified.ops.special.entropy import log_domain
from unified.ops.special.table import Binary, Unary, row

# Where Stirling's series takes over for digamma, and its coefficients of 1 / x**2, 1 / x**4, ...
_STIRLING_FROM, _STIRLING = 30, (1 / 12, -1 / 120, 1 / 252, -1 / 240)


def _polygamma(x: Array, order: int) -> Array:
    x, power, zeta = x.astype(float64), order + 1.0, scipy_function("zeta")
    sign, negative = (-1) ** (order + 1), x < 0
    total = np.asarray(zeta(power, np.where(negative, 1 - x, x)))
    # Below zero SciPy adds a term for each unit of `x`, without end for a large one. Reflect it.
    left = x[negative]
    poles = zeta(power, left - np.floor(left)) + sign * zeta(power, np.floor(left) + 1 - left)
    total[negative] = poles - sign * total[negative]
    result: Array = sign * scipy_function("gamma")(power) * total
    return result


# Of order 1 or more.
define_special("Polygamma", _polygamma, attributes={"order": Attribute(check_order)})


def _stirling_tail(x: Tensor) -> Tensor:
    inverse_square = square(1 / x)
    return inverse_square * polynomial(inverse_square, _STIRLING)


def digamma_rise(x: Tensor, step: Tensor | float) -> Tensor:
    """`digamma(x + step) - digamma(x)`, whose terms nearly cancel where `x` dwarfs the step."""
    total, ratio = x + step, step / x
    series = log1p(ratio) + 0.5 * ratio / total + (_stirling_tail(x) - _stirling_tail(total))
    is_close = (x > _STIRLING_FROM) & (total > _STIRLING_FROM - 1) & (ratio > -0.5)
    return where(is_close, series, digamma(total) - digamma(x))


def cospi_and_sinpi(x: Tensor) -> tuple[Tensor, Tensor]:
    """`cos(pi * x)` and `sin(pi * x)`. The second is accurate beside the integers."""
    whole = rint(x)
    sign, angle = where(whole % 2 == 0, 1.0, -1.0), math.pi * (x - whole)
    return sign * cos(angle), sign * sin(angle)


def rgamma_slope(z: Tensor, out: Tensor) -> Tensor:
    """The derivative of `rgamma`. Reflected, it has no product of a zero and a pole."""
    (cosine, sine), mirror = cospi_and_sinpi(z), where(z < 0.5, 1 - z, 1)
    left = gamma(mirror) * (cosine - sine * digamma(mirror) / math.pi)
    return where(z < 0.5, left, -out * digamma(z))


def _complex_digamma(z: Tensor) -> Tensor:
    """In ops, as SciPy has no complex `polygamma` for its derivatives."""
    wide = astype(z, complex128, copy=False)
    is_left = real(wide) < 0
    right = where(is_left, 1 - wide, wide)
    far = right + _STIRLING_FROM
    steps = sum(1 / (right[..., None] + np.arange(_STIRLING_FROM)), -1)
    value = log(far) - 0.5 / far - _stirling_tail(far) - steps
    angle = math.pi * where(is_left, wide - rint(real(wide)), 0.5)
    return astype(where(is_left, value - math.pi / tan(angle), value), z.dtype, copy=False)


gammaln: Unary = row(
    "GammaLn",
    "The logarithm of the absolute value of the gamma function.",
    widens=False,
    x=lambda x: digamma(x),
)
digamma: Unary = row(
    "Digamma",
    "The derivative of `gammaln`, or for complex numbers that of `loggamma`.",
    ufunc="psi",
    widens=False,
    of_complex=_complex_digamma,
    x=lambda x: apply("Polygamma", x, order=1),
)
betaln: Binary = row(
    "BetaLn",
    "The logarithm of the absolute value of the beta function.",
    a=lambda a, b: -digamma_rise(a, b),
    b=lambda a, b: -digamma_rise(b, a),
)


gamma: Unary = row(
    "Gamma",
    "The gamma function, of real or complex numbers.",
    of_complex=lambda z: exp(_complex_loggamma(z)),
    x=lambda x, out: out * digamma(x),
)
rgamma: Unary = row("RGamma", "`1 / gamma(z)`, which is 0 at the poles.", z=rgamma_slope)
beta: Binary = row(
    "Beta",
    "The beta function, `gamma(a) * gamma(b) / gamma(a + b)`.",
    a=lambda a, b, out: -out * digamma_rise(a, b),
    b=lambda a, b, out: -out * digamma_rise(b, a),
)
_complex_loggamma: Unary = row(
    "ComplexLogGamma", name="loggamma", is_complex=True, z=_complex_digamma
)


def loggamma(z: TensorLike, /) -> Tensor:
    """The principal branch of the logarithm of the gamma function. For a negative real, NaN."""
    if is_complex(z := as_tensor(z)):
        return _complex_loggamma(z)
    return gammaln(log_domain(as_floats("loggamma", z)))


def gammasgn(x: TensorLike, /) -> Tensor:
    """The sign of the gamma function, or NaN at a negative pole."""
    x = as_floats("gammasgn", x)
    below = floor(x)
    sign = where(signbit(x) & ((below % 2 == 1) | (x == 0)), -1, x.dtype.type(1))
    return where((x < 0) & (x == below) | isnan(x), math.nan, sign)


def multigammaln(a: TensorLike, d: int) -> Tensor:
    """The logarithm of the gamma function in `d` dimensions. `a` must exceed `(d - 1) / 2`."""
    a, dimensions = as_floats("multigammaln", a), known_orders("multigammaln", d)
    if dimensions.ndim:
        raise ArgumentError(f"multigammaln takes one number of dimensions, not {d!r}")
    d = int(dimensions)
    holds, message = ~any(a <= (d - 1) / 2), f"multigammaln needs a above {(d - 1) / 2}"
    a = fail_unless(holds, a, message, error=ArgumentError)
    terms = gammaln(a[..., None] - np.arange(d, dtype=a.dtype) / 2)
    return sum(terms, -1) + d * (d - 1) / 4 * math.log(math.pi)


def polygamma(n: TensorLike, x: TensorLike) -> Tensor:
    """The `n`th derivative of `digamma`. `n` may be an array, but cannot be traced."""
    orders, x = known_orders("polygamma", n), as_floats("polygamma", x)

    def of_order(order: float) -> Tensor:
        return apply("Polygamma", x, order=int(order)) if order else digamma(x)

    if not orders.ndim:
        return of_order(orders.item())
    result = broadcast_to(x, broadcast_shapes("polygamma", orders.shape, x.shape))
    for order in np.unique(orders):
        result = where(orders == order, of_order(order), result)
    return result
