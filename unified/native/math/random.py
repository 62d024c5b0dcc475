"""The cipher behind random numbers."""

from unified.formulas.threefry import encrypt_words
from unified.native.ir.expr import Expr, intrinsic
from unified.native.math.registry import long_formula


@long_formula("Threefry")
def threefry(key: Expr, block: Expr) -> Expr:
    """As one formula, the rounds stay in registers; op by op, each would be stored."""
    return encrypt_words(key, block, lambda x, by: intrinsic("fshl", x, x, by))
