"""The formulas that give the same bits as their NumPy kernels, also at the edges."""

import math
import operator

from unified.core.dtypes import DType, bool_
from unified.formulas import edge_cases
from unified.native.ir.expr import Builder, Expr, const, intrinsic, select
from unified.native.math.registry import FORMULAS, formula

FORMULAS.update(
    edge_cases.BY_OP_TYPE,
    NextAfter=edge_cases.nextafter,
    Add=operator.add,
    Sub=operator.sub,
    Mul=operator.mul,
    Div=operator.truediv,
    Neg=operator.neg,
    Abs=abs,
    Square=lambda x: x * x,
    CopySign=Expr.copysign,
    Equal=Expr.equals,
    NotEqual=Expr.differs,
    Less=operator.lt,
    LessEqual=operator.le,
    And=operator.and_,
    Or=operator.or_,
    Xor=operator.xor,
    Not=operator.invert,
    Where=select,
)


def cast(x: Expr, dtype: DType) -> Expr:
    """`x` in another dtype, as `astype` gives it."""
    if x.dtype.kind == "f" and dtype.kind in "iu":
        return edge_cases.float_to_integer(x, dtype)
    return x.to(dtype)


@formula("IsFinite")
def is_finite(x: Expr) -> Expr:
    """Whether `x` is neither NaN nor infinite."""
    return abs(x) < math.inf if x.dtype.kind == "f" else const(True, bool_)


def _rounding(name: str) -> Builder:
    return lambda x: intrinsic(name, x) if x.dtype.kind == "f" else x


FORMULAS.update(
    Floor=_rounding("floor"),
    Ceil=_rounding("ceil"),
    Trunc=_rounding("trunc"),
    Rint=_rounding("rint"),
)
