"""The error function's relatives along the imaginary axis, and in the complex plane."""

import math

from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike
from unified.ops.basic.identity import astype
from unified.ops.math.arithmetic import abs, exp, square
from unified.ops.math.complex_parts import from_parts, imag, real
from unified.ops.math.logic import where
from unified.ops.special.definitions import as_float64
from unified.ops.special.table import Unary, row

_ROOT_PI = math.sqrt(math.pi)
# Where Laplace's continued fraction takes over, and its length.
_FAR, _FRACTION_TERMS = 8, 14


def _slope(z: Tensor, out: Tensor, constant: complex, far: Tensor) -> Tensor:
    """`constant - 2 * z * out`, whose terms cancel far out."""
    distant = where(far, z, _FAR)
    rest = _FRACTION_TERMS / 2 / distant
    for k in range(_FRACTION_TERMS - 1, 0, -1):
        rest = k / 2 / (distant - rest)
    return where(far, -2 * rest * out, constant - 2 * z * out)


def _wofz_slope(z: Tensor, out: Tensor) -> Tensor:
    # The fraction leaves out `exp(-z**2)`, which counts on the real axis and below it.
    lacks_nothing = (imag(z) > 1e-9) | (abs(real(z)) - abs(imag(z)) > 27)
    return _slope(z, out, 2j / _ROOT_PI, (abs(z) > _FAR) & lacks_nothing)


wofz: Unary = row(
    "Wofz",
    "The Faddeeva function, `exp(-z**2) * erfc(-1j * z)`. It is complex.",
    is_complex=True,
    z=_wofz_slope,
)
dawsn: Unary = row(
    "Dawsn",
    "Dawson's integral: that of `exp(t**2 - x**2)` from 0 to `x`.",
    x=lambda x, out: _slope(x, out, 1, abs(x) > _FAR),
)
erfi: Unary = row(
    "Erfi", "The imaginary error function.", x=lambda x: 2 / _ROOT_PI * exp(square(x))
)


def voigt_profile(x: TensorLike, sigma: TensorLike, gamma: TensorLike, /) -> Tensor:
    """The density of the sum of a normal variable of scale `sigma` and a Cauchy one of `gamma`."""
    dtype, (x, sigma, gamma) = as_float64("voigt_profile", x, sigma, gamma)
    z, width = from_parts(x, gamma), math.sqrt(2) * sigma
    # The second term is 0 here, but has the curvature by `sigma`.
    cauchy = -imag((1 + square(sigma / z)) / z) / math.pi
    cauchy = where(gamma == 0, where(x == 0, math.inf, cauchy), cauchy)
    profile = where(sigma == 0, cauchy, real(wofz(z / width)) / (_ROOT_PI * width))
    return astype(where(abs(x) == math.inf, 0, profile), dtype, copy=False)
