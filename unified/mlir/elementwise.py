"""Exact elementwise ops. Each matches its NumPy kernel, also where StableHLO's own op does not."""

import math
import operator
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from unified.core.dtypes import (
    bool_,
    float16,
    float32,
    float64,
)
from unified.formulas import edge_cases
from unified.formulas.threefry import encrypt_words
from unified.mlir.code import Ssa, TensorType, select
from unified.mlir.emitter import ANY, REAL, Emitter, lowers

Formula: TypeAlias = Callable[..., Ssa]


def widened(x: Ssa) -> Ssa:
    """`x` in the dtype that NumPy computes with: float32 for float16."""
    return x.to(float32) if x.dtype == float16 else x


def register_formulas(table: dict[str, Formula], kinds: str = REAL, widen: bool = True) -> None:
    """Register elementwise ops, each as a function of operands that have the result's shape."""

    def register(name: str, formula: Formula) -> None:
        @lowers(name, kinds=kinds)
        def rule(emitter: Emitter, result: TensorType, *operands: Ssa) -> Ssa:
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


def _ordered_bits(x: Ssa) -> Ssa:
    """Integers in the order of the floats. Unlike those, they are never flushed to zero."""
    bits = x.signed_bits()
    return select(bits < 0, -(bits & np.iinfo(bits.dtype).max), bits)


def _nextafter(x: Ssa, y: Ssa) -> Ssa:
    return select(x.differs(x) | y.differs(y), math.nan, edge_cases.nextafter(x, y, _ordered_bits))


def _rounded(op: str) -> Callable[[Ssa], Ssa]:
    return lambda x: x.op(op) if x.dtype.kind == "f" else x


def _part(op: str, z: Ssa) -> Ssa:
    return z.op(op, dtype=np.finfo(z.dtype).dtype)


def _complex(x: Ssa, y: Ssa) -> Ssa:
    return x.op("complex", y, dtype=np.result_type(x.dtype, 1j))


def is_finite(x: Ssa) -> Ssa:
    """Whether each element is neither NaN nor infinite."""
    if x.dtype.kind == "c":
        return is_finite(_part("real", x)) & is_finite(_part("imag", x))
    return x.op("is_finite", dtype=bool_) if x.dtype.kind == "f" else x.equals(x)


def _threefry(key: Ssa, block: Ssa) -> Ssa:
    return encrypt_words(key, block, lambda x, by: x << by | x >> (32 - by))


# All else on complex numbers has been split into their parts.
register_formulas(
    {
        "Real": lambda z: _part("real", z) if z.dtype.kind == "c" else z,
        "Imag": lambda z: _part("imag", z) if z.dtype.kind == "c" else z.like(0),
        "Complex": _complex,
    },
    kinds=ANY,
)
register_formulas(
    {
        **edge_cases.BY_OP_TYPE,
        "Add": add,
        "Sub": operator.sub,
        "Neg": lambda x: 0 - x if x.dtype.kind == "u" else -x,
        "Equal": Ssa.equals,
        "NotEqual": Ssa.differs,
        "IsFinite": is_finite,
        "Where": select,
        "Conj": lambda x: x,
        "Mul": multiply,
        "Square": lambda x: multiply(x, x),
        "Div": operator.truediv,
        "Sqrt": lambda x: x.op("sqrt"),
        "Abs": abs,
        "Floor": _rounded("floor"),
        "Ceil": _rounded("ceil"),
        "Rint": _rounded("round_nearest_even"),
        "Trunc": lambda x: abs(x).floor().copysign(x) if x.dtype.kind == "f" else x,
        "Less": operator.lt,
        "LessEqual": operator.le,
        "And": operator.and_,
        "Or": operator.or_,
        "Xor": operator.xor,
        "Not": operator.invert,
        "Threefry": _threefry,
    }
)
register_formulas(
    {"CopySign": Ssa.copysign, "SignBit": lambda x: x.signed_bits() < 0, "NextAfter": _nextafter},
    widen=False,
)


@lowers("Cast")
def _cast(emitter: Emitter, result: TensorType, x: Ssa, **attrs: object) -> Ssa:
    if x.dtype.kind == "f" and result.dtype.kind in "iu":
        return edge_cases.float_to_integer(x.to(float64), result.dtype)
    return x.to(result.dtype)
