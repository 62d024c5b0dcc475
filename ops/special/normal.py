"""The error function, and the standard normal distribution."""

import math

from unified.core.dtypes import float64
from unified.core.handles import Array
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import apply
from unified.ops.math.arithmetic import exp, square
from unified.ops.math.logic import where
from unified.ops.special.definitions import define_special, scipy_function
from unified.ops.special.table import Unary, row

_ROOT_PI, _ROOT_TWO_PI = math.sqrt(math.pi), math.sqrt(2 * math.pi)
# Where the continued fraction takes over in the normal distribution's tail, and its length.
_NORMAL_TAIL, _FRACTION_TERMS = 5, 32


def _log_ndtr_slope(x: Array) -> Array:
    return math.sqrt(2 / math.pi) / scipy_function("erfcx")(x.astype(float64) * -math.sqrt(0.5))


# The density over the distribution function, also where both underflow.
define_special("LogNdtrSlope", _log_ndtr_slope)


def _laplace_fraction(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Where `x` is far to the left; `x + log_ndtr'(x)` there, which is tiny; and `1 / that + x`."""
    far = x < -_NORMAL_TAIL
    distance = where(far, -x, _NORMAL_TAIL)
    inner = _FRACTION_TERMS / distance
    for k in range(_FRACTION_TERMS - 1, 1, -1):
        inner = k / (distance + inner)
    return far, 1 / (distance + inner), inner


def log_ndtr_curvature(x: Tensor, slope: Tensor) -> Tensor:
    """The second derivative of `log_ndtr`, from the first."""
    far, gap, inner = _laplace_fraction(x)
    return where(far, gap * (inner - gap) - 1, -slope * (x + slope))


def _erfcx_slope(x: Tensor, out: Tensor) -> Tensor:
    far, gap, _ = _laplace_fraction(-math.sqrt(2) * x)
    return where(far, -math.sqrt(2) * gap * out, 2 * x * out - 2 / _ROOT_PI)


def _erf_slope(x: Tensor) -> Tensor:
    return 2 / _ROOT_PI * exp(-square(x))


erf: Unary = row(
    "Erf",
    "The error function, of real or complex numbers.",
    widens=False,
    of_complex=row("ComplexErf", name="erf", is_complex=True, x=_erf_slope),
    x=_erf_slope,
)
erfc: Unary = row(
    "Erfc",
    "`1 - erf(x)`, accurate for large `x`, which may be complex.",
    widens=False,
    of_complex=row("ComplexErfc", name="erfc", is_complex=True, x=lambda x: -_erf_slope(x)),
    x=lambda x: -_erf_slope(x),
)
erfcx: Unary = row("Erfcx", "`exp(x**2) * erfc(x)`, without overflow.", x=_erfcx_slope)
erfinv: Unary = row(
    "ErfInv", "The inverse of `erf`.", widens=False, y=lambda out: _ROOT_PI / 2 * exp(square(out))
)
erfcinv: Unary = row(
    "ErfcInv", "The inverse of `erfc`.", y=lambda out: -_ROOT_PI / 2 * exp(square(out))
)
ndtr: Unary = row(
    "Ndtr",
    "The probability that a standard normal variable is below `x`.",
    widens=False,
    x=lambda x: 1 / _ROOT_TWO_PI * exp(-0.5 * square(x)),
)
log_ndtr: Unary = row(
    "LogNdtr",
    "`log(ndtr(x))`, accurate in both tails.",
    name="log_ndtr",
    widens=False,
    x=lambda x: apply("LogNdtrSlope", x),
)
ndtri: Unary = row(
    "Ndtri",
    "The inverse of `ndtr`: the quantiles of the standard normal distribution.",
    widens=False,
    p=lambda out: _ROOT_TWO_PI * exp(0.5 * square(out)),
)
ndtri_exp: Unary = row(
    "NdtriExp",
    "The inverse of `log_ndtr`.",
    name="ndtri_exp",
    y=lambda out: 1 / apply("LogNdtrSlope", out),
)
