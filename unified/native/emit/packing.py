"""Bringing the operands of a product's tiles into cache: copying blocks, and fetching ahead."""

from typing import NamedTuple

from unified.core.dtypes import DType
from unified.native.emit.bands import transposed_vectors
from unified.native.emit.code import Code, Module, memory_type, vector_of


class Terms(NamedTuple):
    """Where a tile's terms lie in one operand."""

    pointer: str
    #: How far apart the runs are, and the steps within one.
    run: str | int
    step: str | int

    def __str__(self) -> str:
        return f"ptr {self.pointer}, i64 {self.run}, i64 {self.step}"


_PARAMETERS = ["i64 %runs", "i64 %depth", "ptr %source", "i64 %run", "i64 %step"]


def move(code: Code, dtype: DType, count: int, source: str, target: str) -> None:
    """Copy so many elements."""
    kind, aligned = vector_of(memory_type(dtype), count), f"align {dtype.alignment}"
    value = code.let(f"load {kind}, ptr {source}, {aligned}")
    code.do(f"store {kind} {value}, ptr {target}, {aligned}")


def _moved(code: Code, dtype: DType, pointer: str, count: str | int, stride: str | int) -> str:
    return code.offset(pointer, memory_type(dtype), code.let(f"mul i64 {count}, {stride}"))


def pack_function(module: Module, dtype: DType, width: int) -> str:
    """The function that copies so many neighbours from each term of a block, with no gaps."""
    key = "pack", dtype, width
    if key not in module.memo:
        code = Code(module)
        with code.loop("%runs") as run:
            source = _moved(code, dtype, "%source", run, "%run")
            target = _moved(code, dtype, "%target", code.let(f"mul i64 {run}, %depth"), width)
            with code.loop("%depth") as k:
                places = (
                    _moved(code, dtype, source, k, "%step"),
                    _moved(code, dtype, target, k, width),
                )
                move(code, dtype, width, *places)
        module.memo[key] = module.define("pack", [*_PARAMETERS, "ptr noalias %target"], code)
    return module.memo[key]


def transposing_pack_function(module: Module, dtype: DType, width: int, lanes: int) -> str:
    """`pack_function`, for one run of contiguous terms, in columns that lie `%step` apart."""
    key = "transposing pack", dtype, width
    if key in module.memo:
        return module.memo[key]
    code, element = Code(module), memory_type(dtype)
    kind, aligned = vector_of(element, lanes), f"align {dtype.alignment}"

    def source(k: str | int, column: str | int) -> str:
        return code.offset(_moved(code, dtype, "%source", column, "%step"), element, k)

    def target(k: str | int, column: str | int, below: int = 0) -> str:
        place = code.weighted_sum([(k, width), (column, 1)], below * width)
        return code.offset("%target", element, place)

    first_single: str | int = 0
    if width >= lanes:
        # The last square of a row may overlap the one before it.
        first_single = code.let(f"and i64 %depth, {-lanes}")
        with (
            code.when(code.let(f"icmp ne i64 {first_single}, 0")),
            code.loop(width, lanes) as column,
            code.loop(first_single, lanes) as k,
        ):
            is_inside = code.let(f"icmp ule i64 {column}, {width - lanes}")
            first = code.let(f"select i1 {is_inside}, i64 {column}, i64 {width - lanes}")
            places = [source(k, code.weighted_sum([(first, 1)], i)) for i in range(lanes)]
            columns = [code.let(f"load {kind}, ptr {place}, {aligned}") for place in places]
            for i, row in enumerate(transposed_vectors(code, columns, kind)):
                code.do(f"store {kind} {row}, ptr {target(k, first, i)}, {aligned}")
    with (
        code.when(code.let(f"icmp ult i64 {first_single}, %depth")),
        code.loop("%depth", 1, first_single) as k,
        code.loop(width) as column,
    ):
        move(code, dtype, 1, source(k, column), target(k, column))
    module.memo[key] = module.define("pack", [*_PARAMETERS, "ptr noalias %target"], code)
    return module.memo[key]


def prefetch(code: Code, pointer: str, *, to_write: bool = False) -> None:
    """Start to fetch a line of the cache. The address need not be valid."""
    code.module.declare("declare void @llvm.prefetch.p0(ptr, i32, i32, i32)")
    code.do(f"call void @llvm.prefetch.p0(ptr {pointer}, i32 {int(to_write)}, i32 2, i32 1)")
