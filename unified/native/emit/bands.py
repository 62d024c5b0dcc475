"""Reading down a band of a matrix's columns, by transposing square blocks in registers."""

import math
from collections.abc import Sequence

from unified.native.emit.code import Code, memory_type, vector_of
from unified.native.emit.evaluator import Evaluator
from unified.native.ir.expr import Buffer, Expr, Load, Var
from unified.native.ir.indexing import affine, is_static, stride
from unified.native.ir.traversal import transform
from unified.native.target import tuning


def transposed_vectors(code: Code, rows: list[str], kind: str) -> list[str]:
    """As many vectors as each has lanes, transposed by swapping ever smaller corners."""
    size = len(rows)
    for half in (size >> shift for shift in range(1, size.bit_length())):
        pairs = [(rows[i & ~half], rows[i | half]) for i in range(size)]
        rows = []
        for i, pair in enumerate(pairs):
            picks = [(j & ~half | i & half) + (size if j & half else 0) for j in range(size)]
            rows.append(code.shuffle(kind, *pair, picks))
    return rows


def _transposed_load(here: Evaluator, load: Load, along: Var, column: Var, size: int) -> Expr:
    """The load, from a local copy of its part of the band in which the lanes lie side by side."""
    code, width, element = here.code, here.width, memory_type(load.dtype)
    kind, aligned = vector_of(element, size), f"align {load.dtype.alignment}"
    step, corner = stride(load.offset, along) or 0, here.across(column, 0).address(load)
    copy = code.allocate(f"[{width * column.extent} x {element}], align 64")

    def place(pointer: str, *weighted: tuple[str | int, int]) -> str:
        return f"ptr {code.offset(pointer, element, code.weighted_sum(weighted))}, {aligned}"

    with code.loop(width, size) as row, code.loop(column.extent, size) as first:
        rows = [
            code.let(f"load {kind}, {place(corner, (row, step), (i, step), (first, 1))}")
            for i in range(size)
        ]
        for i, vector in enumerate(transposed_vectors(code, rows, kind)):
            code.do(f"store {kind} {vector}, {place(copy, (first, width), (i, width), (row, 1))}")
    return here.window(Buffer(load.dtype, 0), copy).at(affine([(column, width), (along, 1)]))


def with_transposed_loads(
    here: Evaluator, formulas: Sequence[Expr], column: Var, lanes: int
) -> list[Expr]:
    """The formulas for a loop over `column`, inside the vector loop that `here` is in."""
    along, size = here.along, math.gcd(here.width, column.extent, lanes)
    if (
        not along
        or along.extent < tuning.SHORTEST_TRANSPOSED_COLUMN
        or size < tuning.SMALLEST_TRANSPOSED_BLOCK
        or column.extent > tuning.WIDEST_TRANSPOSED_BAND
    ):
        return list(formulas)

    def change(node: Expr, _: object) -> Expr | None:
        if not isinstance(node, Load) or not is_static(offset := node.offset):
            return None
        is_across = stride(offset, column) == 1 and stride(offset, along) not in (0, 1)
        return _transposed_load(here, node, along, column, size) if is_across else None

    return transform(formulas, change)
