"""Mathematical functions. Where XLA has none, or one that loses digits, they are formulas."""

import math
from collections.abc import Callable, Sequence

from unified.core.dtypes import float64
from unified.mlir.code import Ssa, TensorType, select
from unified.mlir.elementwise import Formula, is_finite, multiply, register_formulas, widened
from unified.mlir.emitter import Emitter, lowers

# Above these, exp(-x) is nothing beside exp(x), and 1 is nothing beside x * x.
_LARGE_EXPONENT, _LARGE = 22.0, 2.0**28


def _stablehlo_op(op: str) -> Formula:
    return lambda x, *others: x.op(op, *others)


def _rounded_once(formula: Formula) -> Formula:
    """A function may end in a product, which must not fuse with a sum that follows."""

    def guarded(*operands: Ssa) -> Ssa:
        y = formula(*operands)
        return select(y.equals(y), y, math.nan)

    return guarded


def _formula(op_type: str, *, in_float64: bool = True) -> Callable[[Formula], Formula]:
    """A decorator that registers an op's formula. In float64, float32 gets all its digits."""

    def register(formula: Formula) -> Formula:
        def compute(*operands: Ssa) -> Ssa:
            return formula(*[x.to(float64) if in_float64 else x for x in operands])

        register_formulas({op_type: _rounded_once(compute)})
        return formula

    return register


def _builtin(op_type: str, op: str, *, in_float64: bool = False) -> Formula:
    """Register one of XLA's own functions as an op's formula."""
    return _formula(op_type, in_float64=in_float64)(_stablehlo_op(op))


_sqrt, _power = _stablehlo_op("sqrt"), _stablehlo_op("power")
_exp = _builtin("Exp", "exponential")
_expm1 = _builtin("Expm1", "exponential_minus_one")
_log = _builtin("Log", "log")
_atan2 = _builtin("Atan2", "atan2")
_builtin("Sin", "sine")
_builtin("Cos", "cosine")
_builtin("Tan", "tan")
_builtin("Tanh", "tanh")
# CHLO is the dialect that comes with StableHLO, and that every PJRT client expands.
_builtin("Erf", "chlo.erf", in_float64=True)
_erfc = _builtin("Erfc", "chlo.erfc", in_float64=True)


@_formula("Log1p")
def _log1p(x: Ssa) -> Ssa:
    # The quotient makes up for what rounding took from the sum.
    total = 1 + x
    return select(total.equals(1) | x.equals(math.inf), x, _log(total) * (x / (total - 1)))


def _log_in_base(x: Ssa, base: int) -> Ssa:
    quotient = _log(x) / math.log(base)
    whole = quotient.op("round_nearest_even")
    is_power = _power(x.like(base), whole).equals(x)
    return select(is_power, whole, quotient)


@_formula("Log2")
def _log2(x: Ssa) -> Ssa:
    return _log_in_base(x, 2)


@_formula("Log10")
def _log10(x: Ssa) -> Ssa:
    return _log_in_base(x, 10)


@_formula("Cbrt")
def _cbrt(x: Ssa) -> Ssa:
    root = x.op("cbrt")
    refined = root - (root - x / (root * root)) / 3  # One step of Newton's method.
    return select(is_finite(refined), refined, root)


@_formula("Hypot")
def _hypot(x: Ssa, y: Ssa) -> Ssa:
    size = abs(x).op("maximum", abs(y))
    scale = select(size > 2.0**400, 2.0**-600, select(size < 2.0**-400, 2.0**600, x.like(1)))
    a, b = x * scale, y * scale
    is_infinite = abs(x).equals(math.inf) | abs(y).equals(math.inf)
    return select(is_infinite, math.inf, _sqrt(multiply(a, a) + multiply(b, b)) / scale)


def _half_exp(x: Ssa) -> Ssa:
    """`exp(x) / 2`, which overflows later than `exp(x)`."""
    root = _exp(x / 2)
    return root / 2 * root


@_formula("Sinh")
def _sinh(x: Ssa) -> Ssa:
    size, less_one = abs(x), _expm1(abs(x))
    near = (less_one + less_one / (less_one + 1)) / 2
    return select(size > _LARGE_EXPONENT, _half_exp(size), near).copysign(x)


@_formula("Cosh")
def _cosh(x: Ssa) -> Ssa:
    size, grown = abs(x), _exp(abs(x))
    return select(size > _LARGE_EXPONENT, _half_exp(size), (grown + 1 / grown) / 2)


@_formula("Asinh")
def _asinh(x: Ssa) -> Ssa:
    size = abs(x)
    near = _log1p(size + x * x / (1 + _sqrt(1 + x * x)))
    return select(size > _LARGE, _log(size) + math.log(2), near).copysign(x)


@_formula("Acosh")
def _acosh(x: Ssa) -> Ssa:
    near = _log1p(x - 1 + _sqrt((x - 1) * (x + 1)))
    return select(x < 1, math.nan, select(x > _LARGE, _log(x) + math.log(2), near))


@_formula("Atanh")
def _atanh(x: Ssa) -> Ssa:
    return (_log1p(2 * abs(x) / (1 - abs(x))) / 2).copysign(x)


def _other_leg(x: Ssa) -> Ssa:
    return _sqrt((1 - x) * (1 + x))


@_formula("Asin")
def _asin(x: Ssa) -> Ssa:
    return _atan2(x, _other_leg(x))


@_formula("Acos")
def _acos(x: Ssa) -> Ssa:
    return _atan2(_other_leg(x), x)


@_formula("Atan", in_float64=False)
def _atan(x: Ssa) -> Ssa:
    return _atan2(x, x.like(1))


@_formula("Exp2", in_float64=False)
def _exp2(x: Ssa) -> Ssa:
    return _power(x.like(2), x)


@_formula("Ndtr")
def _ndtr(x: Ssa) -> Ssa:
    return _erfc(x * -math.sqrt(0.5)) / 2


def _square_and_multiply(power: Ssa, base: Ssa, exponent: Ssa) -> Sequence[Ssa]:
    return select((exponent & 1).equals(1), power * base, power), base * base, exponent >> 1


@lowers("Pow")
def _pow(emitter: Emitter, result: TensorType, *operands: Ssa) -> Ssa:
    x, y = (widened(operand).broadcast(result.shape) for operand in operands)
    if x.dtype.kind == "f":
        return _rounded_once(_power)(x, y).to(result.dtype)
    emitter.fail_if(y < 0)
    # XLA's own power of integers reads only the lowest bits of the exponent.
    state = [x.like(1), x, y]
    return x.code.loop(lambda *xs: xs[2].differs(0).any(), _square_and_multiply, state)[0]
