"""The gamma function, its logarithm, and the derivatives of that."""

import numpy as np

from unified.core.attributes import Attribute, check_order
from unified.core.dtypes import float64
from unified.core.errors import ArgumentError
from unified.core.handles import Array
from unified.core.shapes import broadcast_shapes
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply
from unified.ops.basic.identity import astype
from unified.ops.basic.shaping import broadcast_to
from unified.ops.math.arithmetic import exp, floor, log1p, square
from unified.ops.math.logic import signbit, where
from unified.ops.special.definitions import as_floats, define_special, polynomial, scipy_function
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


define_special(
    "Polygamma", _polygamma, attributes={"order": Attribute(check_order)}
)  # Of order 1 or more.


def _stirling_tail(x: Tensor) -> Tensor:
    inverse_square = square(1 / x)
    return inverse_square * polynomial(inverse_square, _STIRLING)


def digamma_rise(x: Tensor, step: Tensor | float) -> Tensor:
    """`digamma(x + step) - digamma(x)`, whose terms nearly cancel where `x` dwarfs the step."""
    total, ratio = x + step, step / x
    series = log1p(ratio) + 0.5 * ratio / total + (_stirling_tail(x) - _stirling_tail(total))
    return where((x > _STIRLING_FROM) & (step >= -1), series, digamma(total) - digamma(x))


gammaln: Unary = row(
    "GammaLn",
    "The logarithm of the absolute value of the gamma function.",
    widens=False,
    x=lambda x: digamma(x),
)
digamma: Unary = row(
    "Digamma",
    "The derivative of `gammaln`.",
    widens=False,
    x=lambda x: apply("Polygamma", x, order=1),
)
betaln: Binary = row(
    "BetaLn",
    "The logarithm of the absolute value of the beta function.",
    a=lambda a, b: -digamma_rise(a, b),
    b=lambda a, b: -digamma_rise(b, a),
)


def gamma(x: TensorLike, /) -> Tensor:
    """The gamma function. It comes from `gammaln`, so it is not exact at integers."""
    x = as_floats("gamma", x)
    wide = astype(x, float64)
    below = floor(wide)
    sign = where(signbit(wide) & ((below % 2 == 1) | (wide == 0)), -1.0, 1.0)
    sign = where((wide < 0) & (wide == below), np.nan, sign)
    return astype(sign * exp(gammaln(wide)), x.dtype)


def polygamma(n: TensorLike, x: TensorLike) -> Tensor:
    """The `n`th derivative of `digamma`. `n` may be an array, but cannot be traced."""
    orders, x = np.asarray(n), as_floats("polygamma", x)
    if orders.dtype.kind not in "iuf" or not np.all((orders >= 0) & (orders == np.floor(orders))):
        raise ArgumentError(f"the order of polygamma is a whole number, 0 or more, not {n!r}")

    def of_order(order: float) -> Tensor:
        return apply("Polygamma", x, order=int(order)) if order else digamma(x)

    if not orders.ndim:
        return of_order(orders.item())
    result = broadcast_to(x, broadcast_shapes("polygamma", orders.shape, x.shape))
    for order in np.unique(orders):
        result = where(orders == order, of_order(order), result)
    return result
