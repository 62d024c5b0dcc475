"""Lowering the ops behind random numbers."""

from unified.core.dtypes import uint32, uint64
from unified.formulas.threefry import encrypt
from unified.graph.ir import Node
from unified.native.elementwise import cast
from unified.native.expr import Expr, intrinsic
from unified.native.lowering import Lowering, lowers
from unified.native.math_rules import converted_operands


def _halves(word: Expr) -> tuple[Expr, Expr]:
    return cast(word, uint32), cast(word.binary(32, "", "lshr"), uint32)


def _encrypted(key: Expr, block: Expr) -> Expr:
    low, high = encrypt(_halves(key), _halves(block), lambda x, by: intrinsic("fshl", x, x, by))
    return cast(low, uint64) | cast(high, uint64).binary(32, "", "shl")


@lowers("Threefry")
def _threefry(lowering: Lowering, node: Node) -> Expr:
    # As one formula, the rounds stay in registers; op by op, each would be stored.
    return Expr("math", uint64, converted_operands(lowering, node), _encrypted)
