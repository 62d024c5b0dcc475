"""Functions that are defined by an integral or a differential equation, which gives their slope."""

import math

from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike
from unified.ops.basic.identity import astype
from unified.ops.math.arithmetic import abs, cos, exp, log, maximum, sin, square
from unified.ops.math.logic import where
from unified.ops.math.trigonometry import cosh
from unified.ops.special.definitions import as_float64, polynomial, whole_order
from unified.ops.special.entropy import log_domain
from unified.ops.special.hypergeometric import hyp0f1
from unified.ops.special.normal import erf
from unified.ops.special.spherical import spherical_jn
from unified.ops.special.table import Binary, Unary, row

# The Taylor series of the slope of `exprel`, for sizes up to 1.
_EXPREL_SLOPE = [(k + 1) / math.factorial(k + 2) for k in range(20)]


def _exprel_slope(x: Tensor, out: Tensor) -> Tensor:
    return where(abs(x) < 1, polynomial(x, _EXPREL_SLOPE), (exp(x) - out) / x)


exprel: Unary = row("Exprel", "`expm1(x) / x`, which is 1 at 0.", x=_exprel_slope)
exp1: Unary = row("Exp1", "The exponential integral E1.", z=lambda z: -exp(-z) / log_domain(z))
expi: Unary = row("Expi", "The exponential integral Ei.", x=lambda x: exp(x) / x)
_expn: Binary = row(
    "Expn",
    n=None,
    x=lambda n, x, out: -where(n < 1, out * (1 + 1 / x), _expn(maximum(n - 1, 0), x)),
)
spence: Unary = row(
    "Spence",
    "Spence's function: the dilogarithm of `1 - z`.",
    z=lambda z: -1 / exprel(log(z)),
)
owens_t: Binary = row(
    "OwensT",
    "Owen's T function, for probabilities of two normal variables.",
    name="owens_t",
    h=lambda h, a: -exp(-0.5 * square(h)) * erf(a * h / math.sqrt(2)) / math.sqrt(8 * math.pi),
    a=lambda h, a: exp(-0.5 * (square(h) + square(a * h))) / (2 * math.pi * (1 + square(a))),
)

_si: Unary = row("Si", name="sici", part=0, x=lambda x: spherical_jn(0, x))
_ci: Unary = row("Ci", name="sici", part=1, x=lambda x: cos(x) / x)
_shi: Unary = row("Shi", name="shichi", part=0, x=lambda x: hyp0f1(1.5, square(x) / 4))
_chi: Unary = row("Chi", name="shichi", part=1, x=lambda x: cosh(x) / x)
_fresnel_s: Unary = row(
    "FresnelS", name="fresnel", part=0, z=lambda z: sin(math.pi / 2 * square(z))
)
_fresnel_c: Unary = row(
    "FresnelC", name="fresnel", part=1, z=lambda z: cos(math.pi / 2 * square(z))
)
_ai: Unary = row("AiryAi", name="airy", part=0, z=lambda z: _ai_slope(z))
_ai_slope: Unary = row("AiryAiSlope", name="airy", part=1, z=lambda z: z * _ai(z))
_bi: Unary = row("AiryBi", name="airy", part=2, z=lambda z: _bi_slope(z))
_bi_slope: Unary = row("AiryBiSlope", name="airy", part=3, z=lambda z: z * _bi(z))


def expn(n: TensorLike, x: TensorLike, /) -> Tensor:
    """The exponential integral of the whole order `n`."""
    dtype, (n, x) = as_float64("expn", n, x)
    return astype(_expn(whole_order(n), x), dtype, copy=False)


def sici(x: TensorLike, /) -> tuple[Tensor, Tensor]:
    """The sine and the cosine integral."""
    return _si(x), _ci(x)


def shichi(x: TensorLike, /) -> tuple[Tensor, Tensor]:
    """The hyperbolic sine and cosine integral."""
    return _shi(x), _chi(x)


def fresnel(z: TensorLike, /) -> tuple[Tensor, Tensor]:
    """The integrals of `sin(pi * t**2 / 2)` and of `cos(pi * t**2 / 2)`, from 0 to `z`."""
    return _fresnel_s(z), _fresnel_c(z)


def airy(z: TensorLike, /) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The Airy function Ai and its derivative, then Bi and its derivative."""
    return _ai(z), _ai_slope(z), _bi(z), _bi_slope(z)
