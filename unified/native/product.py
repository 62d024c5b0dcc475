"""The step that multiplies matrices: the loops over tiles, and how tasks share them."""

import math
from collections.abc import Collection, Iterator, Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING, NamedTuple

from attrs import frozen

from unified.native.code import Code, memory_type
from unified.native.machine import Machine
from unified.native.steps import Buffer, Step
from unified.native.threads import task_count
from unified.native.tiles import Walk, tile_function, tile_shape

if TYPE_CHECKING:
    from unified.native.program import Program

# This many terms of a panel stay in the first-level cache, and of this many tiles' rows in the
# second.
_BLOCK_DEPTH, _BLOCK_TILES = 256, 20
_MOST_TERMS = 4
# Tiles that do this much of a product get code that suits its strides, which is slower to compile.
_LEAST_HOT_SHARE, _LEAST_HOT_CYCLES = 0.25, 100_000


class Axis(NamedTuple):
    """A loop of a product, and how far one step of it moves in each buffer."""

    extent: int = 1
    left: int = 0
    right: int = 0
    result: int = 0


@frozen(eq=False)
class Product(Step):
    """For each point of `batch`, `result = left @ right`, summed over all the axes in `depth`.

    Columns are contiguous within each panel, which is as wide as a tile.
    """

    buffers: tuple[Buffer, Buffer, Buffer]
    starts: tuple[int, int, int]
    batch: Sequence[Axis]
    rows: Axis
    depth: Sequence[Axis]
    panels: Axis
    columns: int
    is_pure = True

    def reads(self) -> Collection[Buffer]:
        """The operands."""
        return self.buffers[:2]

    def writes(self) -> Collection[Buffer]:
        """The result."""
        return self.buffers[2:]

    def emit(self, program: "Program") -> None:
        """Write the loops over tiles as a function, and call that."""
        result, machine = self.buffers[2], program.machine
        terms = result.size * math.prod(axis.extent for axis in self.depth)
        cycles = terms * result.dtype.itemsize / min(machine.vector_bytes, 4 * self.columns) / 2
        program.work += int(cycles)
        plan = _Plan(self, machine, cycles)
        program.call("product", self.buffers, plan.write, tasks=plan.tasks)


class _Plan:
    """Cuts a product into units: one panel, for one block of rows, at one point of the batch."""

    def __init__(self, product: Product, machine: Machine, cycles: float) -> None:
        self._cycles, tasks = cycles, task_count(cycles)
        self._product, self._machine, self._dtype = product, machine, product.buffers[2].dtype
        most_rows, self._width = tile_shape(machine, self._dtype, product.columns)
        self._tiles = math.ceil(product.rows.extent / most_rows)
        others = math.prod(axis.extent for axis in (*product.batch, product.panels))
        blocks = max(math.ceil(self._tiles / _BLOCK_TILES), math.ceil(min(tasks, 8) / others))
        self._blocks = min(blocks + blocks % 2 * (blocks > 1), self._tiles)
        self._units = others * self._blocks
        self.tasks = min(tasks, self._units)

    def write(self, code: Code, pointers: Sequence[str]) -> None:
        product = self._product
        with code.share(self._units, "%task", self.tasks) as unit:
            axes = [*product.batch, Axis(self._blocks), product.panels]
            *_, block, panel = index = _unravelled(code, unit, axes)
            for inner, counts, adds in self._depth_blocks(code):
                with code.share(self._tiles, block, self._blocks) as tile:
                    # Tiles differ by one row at most: a short one would leave the processor idle.
                    rows, taller = divmod(product.rows.extent, self._tiles)
                    extra = code.let(
                        f"select i1 {_less(code, tile, taller)}, i64 {tile}, i64 {taller}"
                    )
                    row = code.weighted_sum([(tile, rows), (extra, 1)])
                    place = [*zip(index, axes, strict=True), *inner, (row, product.rows)]
                    arguments = f"{counts}, i1 {adds}, {self._operands(code, pointers, place)}"
                    for height, share in _either(code, tile, taller, self._tiles, rows + 1, rows):
                        self._call_tile(code, panel, height, share, arguments)

    def _call_tile(
        self, code: Code, panel: str | int, height: int, share: float, arguments: str
    ) -> None:
        """Compute one tile. Those of its height are this share of them all."""
        whole, rest = divmod(self._product.columns, self._width)
        for width, part in _either(code, panel, whole, whole + bool(rest), self._width, rest):
            is_hot = share * part >= max(_LEAST_HOT_SHARE, _LEAST_HOT_CYCLES / self._cycles)
            walk = self._walk if is_hot else Walk()
            name = tile_function(code.module, self._machine, self._dtype, height, width, walk)
            code.do(f"call void {name}({arguments})")

    @property
    def _in_tile(self) -> Sequence[Axis]:
        """The two axes of the depth that a tile's own loops run over."""
        depth = self._product.depth
        return [Axis(), *depth][-2:] if depth[-1].extent < _BLOCK_DEPTH else [Axis(), depth[-1]]

    @property
    def _walk(self) -> Walk:
        steps = self._in_tile[1]
        strides = {"%left_step": steps.left, "%left_row": self._product.rows.left}
        unit_strides = tuple(name for name, stride in strides.items() if stride == 1)
        return Walk(unit_strides, math.gcd(steps.extent, _MOST_TERMS))

    def _depth_blocks(self, code: Code) -> Iterator[tuple[list[tuple[str | int, Axis]], str, str]]:
        """For each block of terms: where it starts, the tile's counts, and whether it is later."""
        runs, steps = self._in_tile
        cut, across = (steps, 1) if runs == Axis() else (runs, steps.extent)
        outer = self._product.depth[: -1 if runs == Axis() else -2]
        size = math.ceil(cut.extent / math.ceil(cut.extent * across / _BLOCK_DEPTH))
        size += -size % self._walk.terms if runs == Axis() else 0
        axes = [*outer, Axis(math.ceil(cut.extent / size), cut.left * size, cut.right * size)]
        with code.loop(math.prod(axis.extent for axis in axes)) as number:
            index = _unravelled(code, number, axes)
            is_whole = _less(code, index[-1], cut.extent // size)
            count = code.let(f"select i1 {is_whole}, i64 {size}, i64 {cut.extent % size}")
            counts = f"i64 1, i64 {count}" if runs == Axis() else f"i64 {count}, i64 {across}"
            yield list(zip(index, axes, strict=True)), counts, code.let(f"icmp ne i64 {number}, 0")

    def _operands(
        self, code: Code, pointers: Sequence[str], place: Sequence[tuple[str | int, Axis]]
    ) -> str:
        left, right, result = (
            code.offset(
                pointer,
                memory_type(self._dtype),
                code.weighted_sum([(i, axis[field]) for i, axis in place], start),
            )
            for field, pointer, start in zip((1, 2, 3), pointers, self._product.starts, strict=True)
        )
        (runs, steps), rows = self._in_tile, self._product.rows
        return (
            f"ptr {left}, i64 {runs.left}, i64 {steps.left}, i64 {rows.left}, "
            f"ptr {right}, i64 {runs.right}, i64 {steps.right}, ptr {result}, i64 {rows.result}"
        )


def _less(code: Code, index: str | int, bound: int) -> str:
    return code.let(f"icmp ult i64 {index}, {bound}")


def _unravelled(code: Code, number: str | int, axes: Sequence[Axis]) -> list[str | int]:
    index: list[str | int] = []
    for axis in reversed(axes):
        index.insert(0, code.let(f"urem i64 {number}, {axis.extent}"))
        number = code.let(f"udiv i64 {number}, {axis.extent}")
    return index


def _either(
    code: Code, index: str | int, bound: int, count: int, below: int, otherwise: int
) -> Iterator[tuple[int, float]]:
    """Code for an index in `range(count)`: with one size below `bound`, and another from there.

    Gives each size, and the share of the range that has it.
    """
    for size, test, cases in ((below, "ult", bound), (otherwise, "uge", count - bound)):
        if cases:
            holds = code.let(f"icmp {test} i64 {index}, {bound}")
            with code.when(holds) if 0 < bound < count else nullcontext():
                yield size, cases / count
