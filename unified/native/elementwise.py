"""The formula for each elementwise op. Each matches its NumPy kernel, also at the edges."""

import math
import operator
from collections.abc import Callable

import numpy as np

from unified.core.dtypes import DType, bool_, float32, float64, int32, int64, uint32, uint64
from unified.core.kernels import quiet
from unified.native import floats, vector_math, vector_powers, vector_trig
from unified.native.expr import Expr, const, intrinsic, rarely, select

_LARGEST_MULTIPLIED_POWER = 4
# These take four roundings at most.
_BY_ROOT_AND_PRODUCTS = (-4, -3, -2.5, -2, -1.5, -0.5, 1.5, 2.5)


class NoFormulaError(Exception):
    """This use of an op is left to its NumPy kernel."""


def is_native(dtype: DType) -> bool:
    """Whether native code computes in this dtype. It can only copy the others."""
    return dtype.kind in "biu" or dtype in (float32, float64)


def cast(x: Expr, dtype: DType) -> Expr:
    """`x` in another dtype."""
    source = x.dtype
    if source == dtype:
        return x
    if source.kind == "f" and dtype.kind in "iu":
        return _truncate(x, dtype)
    if x.op == "const":
        return const(quiet().run(x.data.astype, dtype), dtype)
    if dtype == bool_:
        return x.differs(0)
    if dtype.kind == "f":
        between_floats = "fpext" if dtype.itemsize > source.itemsize else "fptrunc"
        op = {"f": between_floats, "i": "sitofp"}.get(source.kind, "uitofp")
    elif source == bool_ or dtype.itemsize > source.itemsize:
        op = "sext" if source.kind == "i" else "zext"
    else:
        op = "trunc" if dtype.itemsize < source.itemsize else "bitcast"
    return Expr(op, dtype, (x,))


def _truncate(x: Expr, dtype: DType) -> Expr:
    through = int64 if dtype in (int64, uint32, uint64) else int32
    lowest = float(np.iinfo(through).min)
    signed = cast(
        Expr("fptosi", through, (select((x >= lowest) & (x < -lowest), x, lowest),)), dtype
    )
    if dtype != uint64:
        return signed
    return select((x >= 2.0**63) & (x < 2.0**64), Expr("fptoui", dtype, (x,)), signed)


def maximum(x: Expr, y: Expr) -> Expr:
    """The larger, or NaN if either is."""
    return select((x > y) | x.differs(x), x, y)


def minimum(x: Expr, y: Expr) -> Expr:
    """The smaller, or NaN if either is."""
    return select((x < y) | x.differs(x), x, y)


def _abs(x: Expr) -> Expr:
    return floats.fabs(x) if x.dtype.kind == "f" else select(x < 0, -x, x)


def _sign(x: Expr) -> Expr:
    negative = x if x.dtype.kind == "u" else select(x < 0, -1, x)
    return select(x > 0, 1, select(x.equals(0), 0, negative))


def _divmod(x: Expr, y: Expr) -> tuple[Expr, Expr]:
    if x.dtype.kind == "f":
        remainder = x.binary(y, "frem", "")
        wraps = remainder.differs(0) & ((y < 0) ^ (remainder < 0))
        quotient = (x - remainder) / y - cast(wraps, x.dtype)
        floor = intrinsic("floor", quotient)
        nearest = select(quotient - floor > 0.5, floor + 1, floor)
        return (
            select(
                y.equals(0) | _abs(x).equals(math.inf) | _abs(y).equals(math.inf),
                x / y,
                select(quotient.equals(0), floats.copysign(x.like(0), x / y), nearest),
            ),
            select(
                wraps,
                remainder + y,
                select(remainder.equals(0), floats.copysign(remainder, y), remainder),
            ),
        )
    # The processor traps on a division by 0, and on the lowest integer divided by -1.
    negates = y.equals(-1) if x.dtype.kind == "i" else const(False, bool_)
    divisor = select(y.equals(0) | negates, 1, y)
    quotient = x / divisor
    remainder = x - quotient * divisor
    wraps = remainder.differs(0) & ((y < 0) ^ (remainder < 0))
    quotient = select(y.equals(0), 0, select(negates, -x, quotient - cast(wraps, x.dtype)))
    return quotient, select(wraps, remainder + y, remainder)


def _fmod(x: Expr, y: Expr) -> Expr:
    if x.dtype.kind == "f":
        return x.binary(y, "frem", "")
    traps = y.equals(0) | y.equals(-1) if x.dtype.kind == "i" else y.equals(0)
    divisor = select(traps, 1, y)
    return x - x / divisor * divisor


def _shift(x: Expr, count: Expr, instruction: str) -> Expr:
    # LLVM leaves a shift by the whole width or more undefined.
    width = 8 * x.dtype.itemsize
    emptied = x.binary(width - 1, "", instruction) if instruction == "ashr" else 0
    return select((count >= 0) & (count < width), x.binary(count, "", instruction), emptied)


def _rounded(name: str) -> Callable[[Expr], Expr]:
    return lambda x: intrinsic(name, x) if x.dtype.kind == "f" else x


def _nextafter(x: Expr, y: Expr) -> Expr:
    # Floats of one sign are in the same order as their bits.
    bits = floats.bits(x)
    moved = floats.from_bits(select((x < y) ^ (x < 0), bits + 1, bits - 1), x.dtype)
    least = floats.copysign(x.like(float(np.finfo(x.dtype).smallest_subnormal)), y)
    unmoved = select(x.differs(x), x, y)
    return select((x < y) | (x > y), select(x.equals(0), least, moved), unmoved)


def _by_root_and_products(x: Expr, y: Expr) -> Expr:
    whole, half = divmod(abs(y.data.item()), 1)
    product = floats.whole_power(x, int(whole)) * (floats.sqrt(x) if half else 1)
    size, tiny = floats.fabs(product), float(np.finfo(x.dtype).tiny)
    is_normal = (size >= tiny) & (size <= 1 / tiny)
    return rarely(
        ~is_normal, vector_powers.pow, (x, y), product if y.data > 0 else x.like(1) / product
    )


def power(x: Expr, y: Expr) -> Expr:
    """`x ** y`. An integer exponent must not be negative."""
    exponent = y.data.item() if y.op == "const" else None
    if x.dtype.kind != "f":
        if exponent is None or exponent < 0:
            return _math(vector_powers.integer_pow)(x, y)
        return floats.whole_power(x, exponent)
    if exponent in range(_LARGEST_MULTIPLIED_POWER + 1):
        return floats.whole_power(x, int(exponent))  # type: ignore[arg-type]
    if exponent == -1:
        return x.like(1) / x
    if exponent == 0.5:
        return select(x.equals(-math.inf), math.inf, floats.sqrt(x) + 0)
    if exponent in _BY_ROOT_AND_PRODUCTS:
        return _math(_by_root_and_products)(x, y)
    return _math(vector_powers.pow)(x, y)


def _math(formula: Callable[..., Expr]) -> Callable[..., Expr]:
    return lambda *xs: Expr("math", xs[0].dtype, xs, formula)


FORMULAS: dict[str, Callable[..., Expr]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": operator.truediv,
    "Neg": operator.neg,
    "Square": lambda x: x * x,
    "FloorDiv": lambda x, y: _divmod(x, y)[0],
    "Mod": lambda x, y: _divmod(x, y)[1],
    "Maximum": maximum,
    "Minimum": minimum,
    "Abs": _abs,
    "Sign": _sign,
    "Floor": _rounded("floor"),
    "Ceil": _rounded("ceil"),
    "Trunc": _rounded("trunc"),
    "Rint": _rounded("rint"),
    "Fmod": _fmod,
    "CopySign": floats.copysign,
    "SignBit": floats.signbit,
    "NextAfter": _nextafter,
    "LeftShift": lambda x, y: _shift(x, y, "shl"),
    "RightShift": lambda x, y: _shift(x, y, "ashr" if x.dtype.kind == "i" else "lshr"),
    "Sqrt": floats.sqrt,
    "Exp": _math(vector_math.exp),
    "Exp2": _math(vector_math.exp2),
    "Expm1": _math(vector_math.expm1),
    "Log": _math(vector_math.log),
    "Log2": _math(vector_math.log2),
    "Log10": _math(vector_math.log10),
    "Log1p": _math(vector_math.log1p),
    "Sinh": _math(vector_math.sinh),
    "Cosh": _math(vector_math.cosh),
    "Tanh": _math(vector_math.tanh),
    "Asinh": _math(vector_math.asinh),
    "Acosh": _math(vector_math.acosh),
    "Atanh": _math(vector_math.atanh),
    "Sin": _math(vector_trig.sin),
    "Cos": _math(vector_trig.cos),
    "Tan": _math(vector_trig.tan),
    "Asin": _math(vector_trig.asin),
    "Acos": _math(vector_trig.acos),
    "Atan": _math(vector_trig.atan),
    "Atan2": _math(vector_trig.atan2),
    "Cbrt": _math(vector_powers.cbrt),
    "Hypot": _math(vector_powers.hypot),
    "Equal": Expr.equals,
    "NotEqual": Expr.differs,
    "Less": operator.lt,
    "LessEqual": operator.le,
    "And": operator.and_,
    "Or": operator.or_,
    "Xor": operator.xor,
    "Not": operator.invert,
    "IsFinite": lambda x: _abs(x) < math.inf if x.dtype.kind == "f" else const(True, bool_),
    "Where": select,
}
