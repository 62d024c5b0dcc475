"""Reading down a band of a matrix's columns, by transposing square blocks in registers."""

import math
from collections.abc import Sequence

from unified.native.code import Code, memory_type, vector_of
from unified.native.evaluator import Evaluator, stride
from unified.native.expr import Expr, Var, affine, is_static, transform
from unified.native.steps import Buffer

#: A smaller block is no quicker than its elements one by one.
SMALLEST_BLOCK = 4
#: Shorter columns stay in the first-level cache, where transposing would not repay its compiling.
LONG_COLUMN = 128
# The copy of a band lies on the stack.
_WIDEST = 64


def _transposed(code: Code, rows: list[str], kind: str) -> list[str]:
    """As many vectors as each has lanes, transposed by swapping ever smaller corners."""
    size = len(rows)
    for half in (size >> shift for shift in range(1, size.bit_length())):
        pairs = [f"{kind} {rows[i & ~half]}, {kind} {rows[i | half]}" for i in range(size)]
        rows = []
        for i, pair in enumerate(pairs):
            picks = (f"i32 {(j & ~half | i & half) + size * bool(j & half)}" for j in range(size))
            rows.append(code.let(f"shufflevector {pair}, <{size} x i32> <{', '.join(picks)}>"))
    return rows


def _turned(here: Evaluator, load: Expr, along: Var, column: Var, size: int) -> Expr:
    """The load, from a local copy of its part of the band in which the lanes lie side by side."""
    code, width, element = here.code, here.width, memory_type(load.dtype)
    kind, aligned = vector_of(element, size), f"align {load.dtype.alignment}"
    step, corner = stride(load.args[0], along) or 0, here.across(column, 0).address(load)
    copy = code.allocate(f"[{width * column.extent} x {element}], align 64")

    def place(pointer: str, *weighted: tuple[str | int, int]) -> str:
        return f"ptr {code.offset(pointer, element, code.weighted_sum(weighted))}, {aligned}"

    with code.loop(width, size) as row, code.loop(column.extent, size) as first:
        rows = [
            code.let(f"load {kind}, {place(corner, (row, step), (i, step), (first, 1))}")
            for i in range(size)
        ]
        for i, vector in enumerate(_transposed(code, rows, kind)):
            code.do(f"store {kind} {vector}, {place(copy, (first, width), (i, width), (row, 1))}")
    return here.window(Buffer(load.dtype, 0), copy).at(affine([(column, width), (along, 1)]))


def with_blocks_turned(
    here: Evaluator, formulas: Sequence[Expr], column: Var, lanes: int
) -> list[Expr]:
    """The formulas for a loop over `column`, inside the vector loop that `here` is in."""
    along, size = here.along, math.gcd(here.width, column.extent, lanes)
    if not along or along.extent < LONG_COLUMN or size < SMALLEST_BLOCK or column.extent > _WIDEST:
        return list(formulas)

    def change(node: Expr, _: object) -> Expr | None:
        if node.op != "load" or not is_static(offset := node.args[0]):
            return None
        is_across = stride(offset, column) == 1 and stride(offset, along) not in (0, 1)
        return _turned(here, node, along, column, size) if is_across else None

    return transform(formulas, change)
