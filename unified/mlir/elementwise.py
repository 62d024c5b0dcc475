"""Exact elementwise ops. Each matches its NumPy kernel, also where StableHLO's own op does not."""

import math
import operator
from collections.abc import Callable

import numpy as np

from unified.core.dtypes import (
    DType,
    bool_,
    float16,
    float32,
    float64,
    int32,
    int64,
    uint32,
    uint64,
)
from unified.core.spec import TensorSpec
from unified.formulas.threefry import encrypt
from unified.mlir.code import Ssa, select
from unified.mlir.emitter import ANY, REAL, Emitter, lowers


def widened(x: Ssa) -> Ssa:
    """`x` in the dtype that NumPy computes with: float32 for float16."""
    return x.to(float32) if x.dtype == float16 else x


def formulas(table: dict[str, Callable[..., Ssa]], kinds: str = REAL, widen: bool = True) -> None:
    """Register elementwise ops, each as a function of operands that have the result's shape."""

    def register(name: str, formula: Callable[..., Ssa]) -> None:
        @lowers(name, kinds=kinds)
        def rule(emitter: Emitter, result: TensorSpec, *operands: Ssa) -> Ssa:
            spread = [(widened(x) if widen else x).broadcast(result.shape) for x in operands]
            return formula(*spread).to(result.dtype)

    for name, formula in table.items():
        register(name, formula)


def add(x: Ssa, y: Ssa) -> Ssa:
    """`x + y`, for booleans too."""
    return x | y if x.dtype == bool_ else x + y


def multiply(x: Ssa, y: Ssa) -> Ssa:
    """`x * y` for real operands, rounded before anything is added to it."""
    if x.dtype.kind != "f":
        return x & y if x.dtype == bool_ else x * y
    # XLA fuses a product into a sum, whatever its options, unless a selection stands between.
    product = x * y
    return select(product.equals(product), product, math.nan)


def _bits(x: Ssa) -> Ssa:
    return x.bitcast(np.dtype(f"i{x.dtype.itemsize}"))


def copysign(x: Ssa, y: Ssa) -> Ssa:
    """The size of `x` with the sign of `y`."""
    limits = np.iinfo(f"i{x.dtype.itemsize}")
    return ((_bits(x) & limits.max) | (_bits(y) & limits.min)).bitcast(x.dtype)


def _nextafter(x: Ssa, y: Ssa) -> Ssa:
    # Floats of one sign are in the same order as their bits, which are never flushed to zero.
    limits = np.iinfo(f"i{x.dtype.itemsize}")
    here, there = (select(b < 0, -(b & limits.max), b) for b in (_bits(x), _bits(y)))
    moved = select(here < there, here + 1, here - 1)
    is_negative = (moved < 0) | (here < 0)
    stepped = select(is_negative, -moved | limits.min, moved).bitcast(x.dtype)
    # Which of two equal operands NumPy gives shows between the zeros, and varies with its version.
    unmoved = y if np.signbit(np.nextafter(*np.array([0.0, -0.0], x.dtype))) else x
    stepped = select(here.equals(there), unmoved, stepped)
    return select(x.differs(x) | y.differs(y), math.nan, stepped)


def _sign(x: Ssa) -> Ssa:
    return select(x > 0, 1, select(x.equals(0), 0, x if x.dtype.kind == "u" else x.op("sign")))


def _negates(y: Ssa) -> Ssa:
    return y.equals(-1) if y.dtype.kind == "i" else y.code.full(y.shape, False, bool_)


def _divisor(y: Ssa) -> Ssa:
    """StableHLO leaves open an integer division by 0, and that of the lowest integer by -1."""
    return y if y.dtype.kind == "f" else select(y.equals(0) | _negates(y), 1, y)


def _fmod(x: Ssa, y: Ssa) -> Ssa:
    return x.op("remainder", _divisor(y))


def _wraps(remainder: Ssa, y: Ssa) -> Ssa:
    return remainder.differs(0) & ((y < 0) ^ (remainder < 0))


def _mod(x: Ssa, y: Ssa) -> Ssa:
    remainder = _fmod(x, y)
    signed = copysign(remainder, y) if x.dtype.kind == "f" else remainder
    return select(_wraps(remainder, y), remainder + y, signed)


def _floor_divide(x: Ssa, y: Ssa) -> Ssa:
    remainder = _fmod(x, y)
    quotient = (x - remainder) / _divisor(y) - _wraps(remainder, y).to(x.dtype)
    if x.dtype.kind != "f":
        return select(y.equals(0), 0, select(_negates(y), x.like(0) - x, quotient))
    floor = quotient.op("floor")
    nearest = copysign(select(quotient - floor > 0.5, floor + 1, floor), x / y)
    return select(y.equals(0) | abs(x).equals(math.inf) | abs(y).equals(math.inf), x / y, nearest)


def _in_width(count: Ssa) -> Ssa:
    return (count >= 0) & (count < 8 * count.dtype.itemsize)


def _right_shift(x: Ssa, count: Ssa) -> Ssa:
    if x.dtype.kind == "u":
        return select(_in_width(count), x >> count, 0)
    return x.op("shift_right_arithmetic", select(_in_width(count), count, 8 * x.dtype.itemsize - 1))


def _rounded(op: str) -> Callable[[Ssa], Ssa]:
    return lambda x: x.op(op) if x.dtype.kind == "f" else x


def _part(op: str, z: Ssa) -> Ssa:
    return z.op(op, dtype=np.finfo(z.dtype).dtype)


def _complex(x: Ssa, y: Ssa) -> Ssa:
    return x.op("complex", y, dtype=np.result_type(x.dtype, 1j))


def _conjugate(z: Ssa) -> Ssa:
    return _complex(_part("real", z), -_part("imag", z)) if z.dtype.kind == "c" else z


def is_finite(x: Ssa) -> Ssa:
    """Whether each element is neither NaN nor infinite."""
    if x.dtype.kind == "c":
        return is_finite(_part("real", x)) & is_finite(_part("imag", x))
    return x.op("is_finite", dtype=bool_) if x.dtype.kind == "f" else x.equals(x)


def _threefry(key: Ssa, block: Ssa) -> Ssa:
    keys, blocks = ((x.to(uint32), (x >> 32).to(uint32)) for x in (key, block))
    halves: tuple[Ssa, Ssa] = encrypt(keys, blocks, lambda x, by: x << by | x >> (32 - by))
    low, high = halves
    return low.to(uint64) | high.to(uint64) << 32


formulas(
    {
        "Add": add,
        "Sub": operator.sub,
        "Neg": lambda x: 0 - x if x.dtype.kind == "u" else -x,
        "Equal": Ssa.equals,
        "NotEqual": Ssa.differs,
        "IsFinite": is_finite,
        "Where": select,
        "Real": lambda z: _part("real", z) if z.dtype.kind == "c" else z,
        "Imag": lambda z: _part("imag", z) if z.dtype.kind == "c" else z.like(0),
        "Conj": _conjugate,
        "Complex": _complex,
    },
    kinds=ANY,
)
formulas(
    {
        "Mul": multiply,
        "Square": lambda x: multiply(x, x),
        "Div": operator.truediv,
        "FloorDiv": _floor_divide,
        "Mod": _mod,
        "Fmod": _fmod,
        "Sqrt": lambda x: x.op("sqrt"),
        "Maximum": lambda x, y: select((x > y) | x.differs(x), x, y),
        "Minimum": lambda x, y: select((x < y) | x.differs(x), x, y),
        "Abs": abs,
        "Sign": _sign,
        "Floor": _rounded("floor"),
        "Ceil": _rounded("ceil"),
        "Rint": _rounded("round_nearest_even"),
        "Trunc": lambda x: copysign(abs(x).op("floor"), x) if x.dtype.kind == "f" else x,
        "Less": operator.lt,
        "LessEqual": operator.le,
        "And": operator.and_,
        "Or": operator.or_,
        "Xor": operator.xor,
        "Not": operator.invert,
        "LeftShift": lambda x, count: select(_in_width(count), x << count, 0),
        "RightShift": _right_shift,
        "Threefry": _threefry,
    }
)
formulas(
    {"CopySign": copysign, "SignBit": lambda x: _bits(x) < 0, "NextAfter": _nextafter}, widen=False
)


def _truncate(x: Ssa, dtype: DType) -> Ssa:
    x, through = x.to(float64), int64 if dtype in (int64, uint32, uint64) else int32
    lowest = float(np.iinfo(through).min)
    signed = select((x >= lowest) & (x < -lowest), x, lowest).to(through).to(dtype)
    if dtype != uint64:
        return signed
    return select((x >= 2.0**63) & (x < 2.0**64), x.to(dtype), signed)


@lowers("Cast")
def _cast(emitter: Emitter, result: TensorSpec, x: Ssa, **attrs: object) -> Ssa:
    truncates = x.dtype.kind == "f" and result.dtype.kind in "iu"
    return _truncate(x, result.dtype) if truncates else x.to(result.dtype)
