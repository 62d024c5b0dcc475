"""The innermost part of a matrix product: one tile of the result, summed in registers."""

from attrs import frozen

from unified.core.dtypes import DType
from unified.native.emit.code import Code, Module, memory_type, vector_of
from unified.native.target.machine import Machine

_PARAMETERS = [
    *("i64 %runs", "i64 %depth", "i1 %adds"),
    *("ptr %right", "i64 %right_run", "i64 %right_step"),
    *("ptr noalias %result", "i64 %result_row"),
    *("ptr %left0", "i64 %left_run", "i64 %left_step", "i64 %left_row"),
]


@frozen
class Walk:
    """What is known of how a tile walks through its operands. Products alike in this share code."""

    #: The parameters that are known to be 1, which saves adding up addresses.
    unit_strides: tuple[str, ...] = ()
    #: How many terms each turn of the loop adds. It divides the depth.
    terms: int = 1
    #: Whether the rows are not evenly spaced, so that each after the first has a parameter too.
    has_row_pointers: bool = False


class _Part:
    """The columns of a tile that share a register."""

    def __init__(self, code: Code, machine: Machine, dtype: DType, first: int, count: int) -> None:
        self._code, self._dtype, self._first = code, dtype, first
        full = 1 << (count - 1).bit_length()
        # LLVM would move an odd number of lanes piece by piece.
        self.width = full if machine.has_masked_moves else count
        self.kind = vector_of(memory_type(dtype), self.width)
        lanes = ", ".join(f"i1 {int(lane < count)}" for lane in range(full))
        self._mask = f"<{full} x i1> <{lanes}>" if self.width > count else None

    def _masked(self, action: str, result: str, *operands: str) -> str:
        name = f"@llvm.masked.{action}.v{self.width}f{8 * self._dtype.itemsize}.p0"
        kinds = [x[: x.index(">") + 1] if x.startswith("<") else x.split()[0] for x in operands]
        self._code.module.declare(f"declare {result} {name}({', '.join(kinds)})")
        return f"call {result} {name}({', '.join(operands)})"

    def _place(self, row: str) -> str:
        return f"ptr {self._code.offset(row, memory_type(self._dtype), self._first)}"

    def load(self, row: str) -> str:
        place, alignment = self._place(row), self._dtype.alignment
        if self._mask is None:
            return self._code.let(f"load {self.kind}, {place}, align {alignment}")
        operands = place, f"i32 {alignment}", self._mask, f"{self.kind} zeroinitializer"
        return self._code.let(self._masked("load", self.kind, *operands))

    def store(self, row: str, register: str) -> None:
        value, place, alignment = f"{self.kind} {register}", self._place(row), self._dtype.alignment
        if self._mask is None:
            self._code.do(f"store {value}, {place}, align {alignment}")
        else:
            self._code.do(
                self._masked("store", "void", value, place, f"i32 {alignment}", self._mask)
            )


def tile_function(
    module: Module, machine: Machine, dtype: DType, rows: int, columns: int, walk: Walk
) -> str:
    """The function that computes a tile of this size, or adds to it, from `runs * depth` terms."""
    key = "tile", dtype, rows, columns, walk
    if key not in module.memo:
        code = Code(module)
        _write_tile(code, machine, dtype, rows, columns, walk)
        pointers = [f"ptr %left{i}" for i in range(1, rows if walk.has_row_pointers else 1)]
        module.memo[key] = module.define("tile", [*_PARAMETERS, *pointers], code)
    return module.memo[key]


def _write_tile(
    code: Code, machine: Machine, dtype: DType, rows: int, columns: int, walk: Walk
) -> None:
    element, lanes = memory_type(dtype), machine.vector_bytes // dtype.itemsize
    parts = [
        _Part(code, machine, dtype, j, min(lanes, columns - j)) for j in range(0, columns, lanes)
    ]
    sums = [[code.variable(part.kind, "zeroinitializer") for part in parts] for _ in range(rows)]

    def moved(pointer: str, count: str | int, step: str) -> str:
        stride = 1 if step in walk.unit_strides else step
        return code.offset(pointer, element, code.let(f"mul i64 {count}, {stride}"))

    def add_term(left_rows: list[str], right_row: str) -> None:
        others = [part.load(right_row) for part in parts]
        for left, slots in zip(left_rows, sums, strict=True):
            factor = code.let(f"load {element}, ptr {left}")
            for part, other, slot in zip(parts, others, slots, strict=True):
                so_far = code.let(f"load {part.kind}, ptr {slot}")
                operands = [code.splat(factor, element, part.width), other, so_far]
                total = code.call_intrinsic("llvm.fmuladd", dtype, part.width, operands)
                code.do(f"store {part.kind} {total}, ptr {slot}")

    with code.loop("%runs") as run:
        right = moved("%right", run, "%right_run")
        if walk.has_row_pointers:
            starts = [moved(f"%left{i}", run, "%left_run") for i in range(rows)]
        else:
            left = moved("%left0", run, "%left_run")
            starts = [moved(left, i, "%left_row") for i in range(rows)]
        with code.loop("%depth", walk.terms) as first:
            for term in range(walk.terms):
                k = code.weighted_sum([(first, 1)], term)
                add_term(
                    [moved(x, k, "%left_step") for x in starts], moved(right, k, "%right_step")
                )
    places = [
        (row, part, slot)
        for row, slots in zip(
            [moved("%result", i, "%result_row") for i in range(rows)], sums, strict=True
        )
        for part, slot in zip(parts, slots, strict=True)
    ]
    with code.when("%adds"):
        for row, part, slot in places:
            new = code.let(f"load {part.kind}, ptr {slot}")
            total = code.let(f"fadd {part.kind} {part.load(row)}, {new}")
            code.do(f"store {part.kind} {total}, ptr {slot}")
    for row, part, slot in places:
        part.store(row, code.let(f"load {part.kind}, ptr {slot}"))
