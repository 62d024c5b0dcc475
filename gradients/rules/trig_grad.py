"""Rules for the trigonometric and hyperbolic functions and their inverses.

On a branch cut, the sign of a zero part picks the side, for a derivative as for the value.
"""

import math

from unified.core.tensor import Tensor
from unified.gradients.registry import partials
from unified.gradients.rules.math_grad import tanh_slope
from unified.ops.math.arithmetic import abs, hypot, sqrt
from unified.ops.math.complex_parts import from_parts, imag, is_complex, real
from unified.ops.math.logic import where
from unified.ops.math.trigonometry import cosh, sinh


def _times_i(z: Tensor) -> Tensor:
    return from_parts(-imag(z), real(z))


def _plus_one(x: Tensor) -> Tensor:
    return x - -1  # Adding would turn an imaginary part of -0.0 into 0.0.


def _one_minus_square(x: Tensor) -> Tensor:
    """`1 - x**2`; NaN for a real `x` beyond 1, which is outside the domains of its users."""
    size = abs(x)
    # The product keeps its digits near 1, but its derivative loses them near 0.
    result = where(size < 0.5, 1 - x * x, (1 - x) * (1 + x))
    return result if is_complex(x) else where(size > 1, math.nan, result)


def _cos_of_asin(x: Tensor) -> Tensor:
    return sqrt(-(x - 1)) * sqrt(_plus_one(x)) if is_complex(x) else sqrt(_one_minus_square(x))


def _tan_slope(x: Tensor, out: Tensor) -> Tensor:
    return tanh_slope(_times_i(x), _times_i(out)) if is_complex(x) else 1 + out * out


def _over_squared_distance(part: Tensor, x: Tensor, y: Tensor) -> Tensor:
    distance = hypot(x, y)  # The squares themselves could overflow or underflow.
    return part / distance / distance


partials("Tan", lambda g, x, out: g * _tan_slope(x, out))
partials("Asin", lambda g, x: g / _cos_of_asin(x))
partials("Acos", lambda g, x: -g / _cos_of_asin(x))
partials("Atan", lambda g, x: g / (_one_minus_square(_times_i(x)) if is_complex(x) else 1 + x * x))
partials(
    "Atan2",
    lambda g, x, y: g * _over_squared_distance(y, x, y),
    lambda g, x, y: -g * _over_squared_distance(x, x, y),
)
partials("Sinh", lambda g, x: g * cosh(x))
partials("Cosh", lambda g, x: g * sinh(x))
partials("Asinh", lambda g, x: g / (_cos_of_asin(_times_i(x)) if is_complex(x) else hypot(x, 1)))
partials("Acosh", lambda g, x: g / (sqrt(x - 1) * sqrt(_plus_one(x))))
partials("Atanh", lambda g, x: g / _one_minus_square(x))
