"""Rules for the special functions, in forms whose own derivatives do not cancel in the tails."""

import math

from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import apply
from unified.gradients.masks import with_reduced_axes
from unified.gradients.registry import partials, rule
from unified.gradients.reverse_rules import NO_INPUTS, Op
from unified.ops.basic.identity import astype
from unified.ops.math.arithmetic import exp, log, log1p, square, tanh
from unified.ops.math.logic import where
from unified.ops.special.entropy import log_domain, log_ratio, weigh
from unified.ops.special.gamma import digamma
from unified.ops.special.logistic import expit

_ROOT_PI, _ROOT_TWO_PI = math.sqrt(math.pi), math.sqrt(2 * math.pi)

# Where the continued fraction takes over in the normal distribution's tail, and its length.
_NORMAL_TAIL, _FRACTION_TERMS = 5, 32

# Where Stirling's series takes over for digamma, and its coefficients of 1 / x**2, 1 / x**4, ...
_STIRLING_FROM, _STIRLING = 30, (1 / 12, -1 / 120, 1 / 252, -1 / 240)


def _cast_to_match(x: Tensor, g: Tensor) -> Tensor:
    """An operand in the dtype that the op worked in."""
    return astype(x, g.dtype, copy=False)


def _log_ndtr_curvature(x: Tensor, slope: Tensor) -> Tensor:
    """`-slope * (x + slope)`. Far to the left that sum is tiny: Laplace's fraction gives it."""
    far = x < -_NORMAL_TAIL
    distance = where(far, -x, _NORMAL_TAIL)
    inner = _FRACTION_TERMS / distance
    for k in range(_FRACTION_TERMS - 1, 1, -1):
        inner = k / (distance + inner)
    gap = 1 / (distance + inner)
    return where(far, gap * (inner - gap) - 1, -slope * (x + slope))


def _stirling_tail(x: Tensor) -> Tensor:
    inverse_square = square(1 / x)
    total = _STIRLING[-1] * inverse_square
    for coefficient in _STIRLING[-2::-1]:
        total = (total + coefficient) * inverse_square
    return total


def _betaln_by_first(g: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """`g * (digamma(x) - digamma(x + y))`, whose terms nearly cancel where `x` dwarfs `y`."""
    x, y = _cast_to_match(x, g), _cast_to_match(y, g)
    total, ratio = x + y, y / x
    series = _stirling_tail(total) - _stirling_tail(x) - 0.5 * ratio / total - log1p(ratio)
    return g * where((x > _STIRLING_FROM) & (y > 0), series, digamma(x) - digamma(total))


def _xlogy_by_y(g: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return g * apply("XLogYSlope", x, y)


partials("Expit", lambda g, x: g * apply("ExpitSlope", x))
partials("ExpitSlope", lambda g, x, out: g * (out * tanh(-0.5 * x)))
partials("Softplus", lambda g, x: g * expit(x))
partials("Logit", lambda g, x: g / log_domain(x * (1 - x)))

partials("Erf", lambda g, x: g * (2 / _ROOT_PI * exp(-square(x))))
partials("Erfc", lambda g, x: g * (-2 / _ROOT_PI * exp(-square(x))))
partials("ErfInv", lambda g, out: g * (_ROOT_PI / 2 * exp(square(out))))
partials("Ndtr", lambda g, x: g * (1 / _ROOT_TWO_PI * exp(-0.5 * square(x))))
partials("Ndtri", lambda g, out: g * (_ROOT_TWO_PI * exp(0.5 * square(out))))
partials("LogNdtr", lambda g, x: g * apply("LogNdtrSlope", x))
partials("LogNdtrSlope", lambda g, x, out: g * _log_ndtr_curvature(x, out))

partials("GammaLn", lambda g, x: g * digamma(x))
partials("BetaLn", _betaln_by_first, lambda g, x, y: _betaln_by_first(g, y, x))
partials("Digamma", lambda g, x: g * apply("Polygamma", x, order=1))

partials("XLogY", lambda g, y: g * log(_cast_to_match(y, g)), _xlogy_by_y)
partials(
    "XLog1pY",
    lambda g, y: g * log1p(_cast_to_match(y, g)),
    lambda g, x, y: _xlogy_by_y(g, x, 1 + y),
)
partials("Entr", lambda g, x: g * (-1 - log(x)))
partials(
    "RelEntr",
    lambda g, x, y: g * (log_ratio(_cast_to_match(x, g), _cast_to_match(y, g)) + 1),
    lambda g, x, y: (
        -_xlogy_by_y(g, log_domain(_cast_to_match(x, g)), log_domain(_cast_to_match(y, g)))
    ),
)
partials("Weigh", lambda g, y: g * y, lambda g, x: weigh(x, g))

partials(
    "ExpFrom",
    lambda g, x, out: where(x == -math.inf, 0, g * out),
    lambda g, x, out: where(x == -math.inf, 0, -g * out),
)


@rule("LogSum", NO_INPUTS, outputs=True)
def _log_sum(op: Op, g: Tensor) -> Tensor:
    shape = op.inputs[0].shape
    share = with_reduced_axes(g * exp(-op.outputs[0]), shape, op.attrs["axis"])
    return apply("BroadcastTo", share, shape=shape)


@rule("XLogYSlope")
def _xlogy_slope(op: Op, g: Tensor) -> tuple[Tensor | None, Tensor | None]:
    (x, y), power = op.inputs, op.attrs["power"]
    return (
        g * apply("XLogYSlope", 1, _cast_to_match(y, g), power=power) if op.needs[0] else None,
        g * (-power * apply("XLogYSlope", x, y, power=power + 1)) if op.needs[1] else None,
    )


@rule("Polygamma")
def _polygamma(op: Op, g: Tensor) -> Tensor:
    return g * apply("Polygamma", *op.inputs, order=op.attrs["order"] + 1)


@rule("BesselI")
def _bessel_i(op: Op, g: Tensor) -> Tensor:
    order = op.attrs["order"]
    above = apply("BesselI", *op.inputs, order=order + 1)
    if order == 0:
        return g * above
    return g * (0.5 * apply("BesselI", *op.inputs, order=order - 1) + 0.5 * above)
