"""The formula of each elementwise op. A formula registers itself where it is defined."""

from collections.abc import Callable
from typing import TypeVar

from unified.core.dtypes import DType, float32, float64
from unified.native.ir.expr import Builder, Function

_B = TypeVar("_B", bound=Builder)

#: By op type. Each takes its operands in the dtype that the op works in.
FORMULAS: dict[str, Builder] = {}


class NoFormulaError(Exception):
    """This use of an op is left to its NumPy kernel."""


def is_native(dtype: DType) -> bool:
    """Whether native code computes in this dtype. It can only copy the others."""
    return dtype.kind in "biu" or dtype in (float32, float64)


def formula(op_type: str) -> Callable[[_B], _B]:
    """A decorator that registers an op's formula, which is built as the op is lowered."""

    def register(build: _B) -> _B:
        FORMULAS[op_type] = build
        return build

    return register


def long_formula(op_type: str) -> Callable[[_B], _B]:
    """`formula`, for one of tens of instructions. It is one `Function` node until IR is written."""

    def register(expand: _B) -> _B:
        FORMULAS[op_type] = lambda *operands: Function(expand, operands)
        return expand

    return register
