"""Writing a matrix product's loops over tiles."""

import math
import operator
from collections.abc import Iterator, Sequence
from contextlib import nullcontext

from unified.native.emit.code import Code, memory_type
from unified.native.emit.program import ProgramWriter
from unified.native.emit.tiles import Walk, tile_function
from unified.native.ir.products import Axis
from unified.native.plan.products import TiledProduct
from unified.native.target import tuning
from unified.native.target.machine import Machine

_STRIDES = [operator.attrgetter(name) for name in ("left", "right", "result")]


class _ProductWriter:
    def __init__(self, plan: TiledProduct, machine: Machine) -> None:
        self._plan, self._product, self._machine = plan, plan.step, machine
        self._dtype = plan.step.buffers[2].dtype

    def write(self, code: Code, pointers: Sequence[str]) -> None:
        plan, product = self._plan, self._product
        with code.share(plan.units, "%task", plan.tasks) as unit:
            axes = [*product.batch, Axis(plan.blocks), product.panels]
            *_, block, panel = index = _unravel(code, unit, axes)
            for inner, counts, adds in self._depth_blocks(code):
                with code.share(plan.tiles, block, plan.blocks) as tile:
                    # Tiles differ by one row at most: a short one would leave the processor idle.
                    rows, taller = divmod(product.rows.extent, plan.tiles)
                    extra = code.let(
                        f"select i1 {_less(code, tile, taller)}, i64 {tile}, i64 {taller}"
                    )
                    row = code.weighted_sum([(tile, rows), (extra, 1)])
                    place = [*zip(index, axes, strict=True), *inner, (row, product.rows)]
                    arguments = f"{counts}, i1 {adds}, {self._operands(code, pointers, place)}"
                    for height, share in _branch_on_size(
                        code, tile, taller, plan.tiles, rows + 1, rows
                    ):
                        self._call_tile(code, panel, height, share, arguments)

    def _call_tile(
        self, code: Code, panel: str | int, height: int, share: float, arguments: str
    ) -> None:
        """Compute one tile. Those of its height are this share of them all."""
        whole, rest = divmod(self._product.columns, self._plan.tile_width)
        for width, part in _branch_on_size(
            code, panel, whole, self._product.panels.extent, self._plan.tile_width, rest
        ):
            is_hot = share * part >= max(
                tuning.LEAST_HOT_SHARE, tuning.LEAST_HOT_CYCLES / self._plan.cycles
            )
            walk = self._walk if is_hot else Walk()
            name = tile_function(code.module, self._machine, self._dtype, height, width, walk)
            code.do(f"call void {name}({arguments})")

    @property
    def _in_tile(self) -> Sequence[Axis]:
        """The two axes of the depth that a tile's own loops run over."""
        depth = self._product.depth
        return (
            [Axis(), *depth][-2:] if depth[-1].extent < tuning.BLOCK_DEPTH else [Axis(), depth[-1]]
        )

    @property
    def _walk(self) -> Walk:
        steps = self._in_tile[1]
        strides = {"%left_step": steps.left, "%left_row": self._product.rows.left}
        unit_strides = tuple(name for name, stride in strides.items() if stride == 1)
        return Walk(unit_strides, math.gcd(steps.extent, tuning.MOST_UNROLLED_TERMS))

    def _depth_blocks(self, code: Code) -> Iterator[tuple[list[tuple[str | int, Axis]], str, str]]:
        """For each block of terms: where it starts, the tile's counts, and whether it is later."""
        runs, steps = self._in_tile
        cut, across = (steps, 1) if runs == Axis() else (runs, steps.extent)
        outer = self._product.depth[: -1 if runs == Axis() else -2]
        size = math.ceil(cut.extent / math.ceil(cut.extent * across / tuning.BLOCK_DEPTH))
        if runs == Axis():
            size += -size % self._walk.terms
        axes = [*outer, Axis(math.ceil(cut.extent / size), cut.left * size, cut.right * size)]
        with code.loop(math.prod(axis.extent for axis in axes)) as number:
            index = _unravel(code, number, axes)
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
                code.weighted_sum([(i, stride_of(axis)) for i, axis in place], start),
            )
            for stride_of, pointer, start in zip(
                _STRIDES, pointers, self._product.starts, strict=True
            )
        )
        (runs, steps), rows = self._in_tile, self._product.rows
        return (
            f"ptr {left}, i64 {runs.left}, i64 {steps.left}, i64 {rows.left}, "
            f"ptr {right}, i64 {runs.right}, i64 {steps.right}, ptr {result}, i64 {rows.result}"
        )


def _less(code: Code, index: str | int, bound: int) -> str:
    return code.let(f"icmp ult i64 {index}, {bound}")


def _unravel(code: Code, number: str | int, axes: Sequence[Axis]) -> list[str | int]:
    index: list[str | int] = []
    for axis in reversed(axes):
        index.insert(0, code.let(f"urem i64 {number}, {axis.extent}"))
        number = code.let(f"udiv i64 {number}, {axis.extent}")
    return index


def _branch_on_size(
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


def write_action(writer: ProgramWriter, action: TiledProduct) -> None:
    """Write the loops over tiles as a function, and call that."""
    write = _ProductWriter(action, writer.machine).write
    writer.call("product", action.step.buffers, write, tasks=action.tasks)
