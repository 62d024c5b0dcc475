"""Rules for arithmetic and mathematical functions."""

import math
from collections.abc import Callable

from unified.core.dtypes import bool_
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import apply
from unified.gradients.pinning import Pinning, may_pin
from unified.gradients.registry import partials, register_not_differentiable, rule, selecting
from unified.gradients.reverse_rules import NO_INPUTS, Op
from unified.ops.basic.creation import to_tensor, zeros_like
from unified.ops.math.arithmetic import abs, cos, div_no_nan, exp, floor_divide, log, sign, sin
from unified.ops.math.complex_parts import conjugated, is_complex, real
from unified.ops.math.logic import greater, isfinite, isnan, less, where
from unified.ops.math.powers import exp2
from unified.ops.math.rounding import rint

for op_type in (
    *("Equal", "NotEqual", "Less", "LessEqual", "And", "Or", "Xor", "Not", "IsFinite"),
    *("LeftShift", "RightShift", "SignBit", "Sign", "Floor", "Ceil", "Trunc", "Rint", "FloorDiv"),
    "Pins",
):
    register_not_differentiable(op_type)


def _cast_to_match(x: Tensor, out: Tensor) -> Tensor:
    """An operand in the dtype that the op worked in, so that it neither wraps around nor rounds."""
    fits = x.dtype.kind == "f" and (x.dtype == out.dtype or x._handle.weak)
    return x if fits else to_tensor(x, dtype=out.dtype)


def _real_part(x: Tensor) -> Tensor:
    return real(x) if is_complex(x) else x


def _log_divisor(x: Tensor) -> Tensor:
    """`x`, but NaN where its logarithm is, since `1 / x` would be a made-up slope there."""
    return x if is_complex(x) else where(x < 0, math.nan, x + 0.0)


def _extremum_gradient(g: Tensor, wins: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """The gradient of one operand of `maximum` or `minimum`. Ties get half, and NaN gives NaN."""
    return where(
        wins, g, where(x == y, g * 0.5, where(isnan(x) | isnan(y), math.nan, g.dtype.type(0)))
    )


def _mod_by_divisor(g: Tensor, x: Tensor, y: Tensor, out: Tensor) -> Tensor:
    # An infinite remainder is `x + y`, and one that is NaN has no slope.
    return g * where(isfinite(out), -floor_divide(x, y), abs(sign(out)))


def _pow_by_base(g: Tensor, x: Tensor, y: Tensor) -> Tensor:
    y = _cast_to_match(y, g)
    # `x ** 0` is flat even at 0, where `0 * 0 ** -1` would be NaN.
    return g * (y * where((x == 0) & (y == 0), 1, x) ** (y - 1))


def _is_flat_power(x: Tensor, y: Tensor, out: Tensor) -> Tensor:
    """Whether a base of zero or infinity fixes `x ** y` for every exponent nearby."""
    if is_complex(out):
        return (x == 0) & (_real_part(y) > 0)
    return ((x == 0) | (x == math.inf)) & ((y > 0) | (y < 0))


def _pow_by_exponent(g: Tensor, x: Tensor, y: Tensor, out: Tensor) -> Tensor:
    x = to_tensor(x, dtype=out.dtype)
    return where(_is_flat_power(x, y, out), 0, g * (out * log(x)))


def _moves_power(op: Op) -> Tensor | None:
    (x, y), (out,) = op.inputs, op.outputs
    return ~_is_flat_power(x, y, out) if may_pin(x._handle) else None


def tanh_slope(x: Tensor, out: Tensor) -> Tensor:
    """The derivative of `out = tanh(x)`."""
    # `1 - out ** 2` loses all its digits where tanh saturates.
    folded = where(real(x) < 0, -x, x) if is_complex(x) else abs(x)
    decay = exp(-2 * folded)
    return where(_real_part(folded) < 1, 1 - out * out, 4 * decay / ((1 + decay) * (1 + decay)))


def _term_weight(power: Callable[[Tensor], Tensor], g: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """`g * power(x - out)`, from the operands' difference, which large operands do not blur."""
    x, y = _cast_to_match(x, g), _cast_to_match(y, g)
    ahead = x >= y
    small = power(where(ahead, y - x, x - y))
    return where(x == -math.inf, 0, g * (where(ahead, 1, small) / (1 + small)))


partials("Add", lambda g: g, lambda g: g)
partials("Sub", lambda g: g, lambda g: -g)
partials("Neg", lambda g: -g)
partials("Mul", lambda g, y: g * y, lambda g, x: g * x, kind=Pinning)
partials("Div", lambda g, y: g / y, lambda g, y, out: -g * (out / y), kind=Pinning)
partials(
    "DivNoNan",
    lambda g, y: div_no_nan(g, y),
    lambda g, y, out: where(y == 0, 0, -g * div_no_nan(out, y)),
    kind=Pinning,
)
partials("Mod", lambda g: g, _mod_by_divisor)
partials("Fmod", lambda g: g, lambda g, x, y, out: -g * rint((x - out) / y))
selecting("Pow", _pow_by_base, _pow_by_exponent, reaches={1: _moves_power})
selecting(
    "Maximum",
    lambda g, x, y: _extremum_gradient(g, x > y, x, y),
    lambda g, x, y: _extremum_gradient(g, y > x, x, y),
    reaches={0: lambda op: ~less(*op.inputs), 1: lambda op: ~greater(*op.inputs)},
)
selecting(
    "Minimum",
    lambda g, x, y: _extremum_gradient(g, x < y, x, y),
    lambda g, x, y: _extremum_gradient(g, y < x, x, y),
    reaches={0: lambda op: ~greater(*op.inputs), 1: lambda op: ~less(*op.inputs)},
)
selecting("Guard", None, lambda g, x: apply("Guard", x, g), reaches={1: lambda op: op.inputs[0]})
partials("Abs", lambda g, x: g * conjugated(sign(x)))
partials("CopySign", lambda g, x, out: g * (sign(x) * sign(out)), None)
partials("NextAfter", lambda g: g, None)
partials(
    "Hypot", lambda g, x, out: g * div_no_nan(x, out), lambda g, y, out: g * div_no_nan(y, out)
)
partials("Square", lambda g, x: g * (2 * x))
partials("Sqrt", lambda g, out: g / (2 * out))
selecting(
    "RootOfSquares",
    lambda g, out: div_no_nan(g, 2 * out),
    reaches={0: lambda op: op.outputs[0] != 0},
)
partials("WithSquare", lambda g: g, None)
selecting(
    "LackingSquare",
    lambda g: zeros_like(g),
    reaches={0: lambda op: zeros_like(op.inputs[0], dtype=bool_)},
)
partials("Cbrt", lambda g, out: g / (3 * (out * out)))
partials("Exp2", lambda g, out: g * (out * math.log(2)))
partials("Exp", lambda g, out: g * out)
partials("Expm1", lambda g, x: g * exp(x))
partials("Log", lambda g, x: g / _log_divisor(x))
partials("Log2", lambda g, x: g * math.log2(math.e) / _log_divisor(x))
partials("Log10", lambda g, x: g * math.log10(math.e) / _log_divisor(x))
partials("Log1p", lambda g, x: g / _log_divisor(1 + x))
partials("Sin", lambda g, x: g * cos(x))
partials("Cos", lambda g, x: -g * sin(x))
partials("Tanh", lambda g, x, out: g * tanh_slope(x, out))
partials(
    "LogAddExp",
    lambda g, x, y: _term_weight(exp, g, x, y),
    lambda g, x, y: _term_weight(exp, g, y, x),
)
partials(
    "LogAddExp2",
    lambda g, x, y: _term_weight(exp2, g, x, y),
    lambda g, x, y: _term_weight(exp2, g, y, x),
)


@rule("AddN", NO_INPUTS)
def _add_n(op: Op, g: Tensor) -> list[Tensor]:
    return [g] * len(op.inputs)
