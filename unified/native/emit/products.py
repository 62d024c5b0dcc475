"""Writing a matrix product's loops over tiles."""

import math
import operator
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from typing import TypeAlias

from unified.core.dtypes import int64
from unified.native.emit.code import Code, memory_type
from unified.native.emit.packing import (
    Terms,
    move,
    pack_function,
    prefetch,
    transposing_pack_function,
)
from unified.native.emit.program import ProgramWriter
from unified.native.emit.tiles import Walk, tile_function
from unified.native.ir.products import Axis
from unified.native.plan.products import TiledProduct
from unified.native.target import tuning
from unified.native.target.machine import Machine

_STRIDES = [operator.attrgetter(name) for name in ("left", "right", "result")]
_LEFT, _RIGHT, _RESULT = range(3)

_Index: TypeAlias = str | int
#: An index along each of some axes.
_Point: TypeAlias = Sequence[tuple[_Index, Axis]]


class _ProductWriter:
    def __init__(
        self, plan: TiledProduct, machine: Machine, code: Code, pointers: Sequence[str]
    ) -> None:
        self._plan, self._product, self._machine = plan, plan.step, machine
        self._code, self._pointers = code, pointers
        self._dtype = plan.step.buffers[2].dtype
        is_even_on_right = plan.step.packs_from is not None or plan.depth.is_even_on_right
        #: Whether packing has put the runs of a block end to end, so that a tile takes them as one.
        self._joins_runs = plan.depth.has_runs and plan.packed_left is not None and is_even_on_right

    def write(self) -> None:
        code, plan, product = self._code, self._plan, self._product
        with code.share(plan.units, "%task", plan.tasks) as unit:
            axes = [*product.batch, Axis(plan.blocks), Axis(plan.groups)]
            *point, (block, _), (group, _) = _unravel(code, unit, axes)
            tiles = _part(code, plan.tiles, block, plan.blocks)
            panels = _part(code, product.panels.extent, group, plan.groups)
            with code.loop(plan.depth.count) as number:
                terms = _unravel(code, number, plan.depth.blocks)
                counts, place = self._counts(terms[-1][0]), [*point, *terms]
                adds = f"i1 {code.let(f'icmp ne i64 {number}, 0')}"
                joined = 1, code.weighted_sum([(counts[0], plan.depth.steps.extent)])
                arguments = f"{_listed(joined if self._joins_runs else counts)}, {adds}"
                if plan.packed_left is not None:
                    self._pack_left(place, tiles, counts)
                with code.loop(panels[1], 1, panels[0]) as panel:
                    here = [*place, (panel, product.panels)]
                    right = self._right(here, panel, counts)
                    upcoming = self._next_panel(point, number, panel, panels)
                    with code.loop(tiles[1], 1, tiles[0]) as tile:
                        turn = code.weighted_sum([(tile, 1), (tiles[0], -1)])
                        if upcoming is not None:
                            self._prefetch_part(upcoming, turn)
                        self._write_tile(here, tile, turn, arguments, right)

    def _address(self, operand: int, place: _Point) -> str:
        weighted = [(index, _STRIDES[operand](axis)) for index, axis in place]
        offset = self._code.weighted_sum(weighted, self._product.starts[operand])
        return self._moved(self._pointers[operand], offset)

    def _moved(self, pointer: str, count: _Index) -> str:
        return self._code.offset(pointer, memory_type(self._dtype), count)

    def _counts(self, block: _Index) -> tuple[_Index, _Index]:
        """The runs of a block of terms, and the steps in each."""
        depth = self._plan.depth
        whole, rest = divmod((depth.runs if depth.has_runs else depth.steps).extent, depth.size)
        is_whole = _less(self._code, block, whole)
        count = self._code.let(f"select i1 {is_whole}, i64 {depth.size}, i64 {rest}")
        return (count, depth.steps.extent) if depth.has_runs else (1, count)

    def _first_row(self, tile: _Index) -> _Index:
        code, (rows, taller) = self._code, divmod(self._product.row_count, self._plan.tiles)
        extra = code.let(f"select i1 {_less(code, tile, taller)}, i64 {tile}, i64 {taller}")
        return code.weighted_sum([(tile, rows), (extra, 1)])

    def _heights(self, tile: _Index) -> Iterator[tuple[int, float]]:
        """Tiles differ by one row at most: a short one would leave the processor idle."""
        rows, taller = divmod(self._product.row_count, self._plan.tiles)
        return _branch_on_size(self._code, tile, taller, self._plan.tiles, rows + 1, rows)

    def _widths(self, panel: _Index) -> Iterator[tuple[int, float]]:
        product, width = self._product, self._plan.tile_width
        whole, rest = divmod(product.columns, width)
        return _branch_on_size(self._code, panel, whole, product.panels.extent, width, rest)

    def _left_in_place(self, place: _Point, row: _Index) -> Terms:
        rows, depth = self._product.rows, self._plan.depth
        along = _unravel(self._code, row, rows) if len(rows) > 1 else [(row, rows[0])]
        return Terms(self._address(_LEFT, [*place, *along]), depth.runs.left, depth.steps.left)

    def _left_copy(self, turn: _Index) -> str:
        """Where the packed rows lie of the tile that has this turn in its block."""
        copy = self._plan.packed_left
        assert copy is not None
        offset = self._code.weighted_sum([(turn, copy.tile_bytes)], copy.start)
        return self._code.offset(self._pointers[-1], "i8", offset)

    def _pack_left(self, place: _Point, tiles: Sequence[_Index], counts: Sequence[_Index]) -> None:
        """Deal each term out among the tiles, so that memory is read in its order."""
        code, plan, depth = self._code, self._plan, self._plan.depth
        rows, taller = divmod(self._product.row_count, plan.tiles)
        ends = [str(end) for end in tiles]
        middle = code.call_intrinsic("llvm.umax", int64, 1, [ends[0], str(taller)])
        middle = code.call_intrinsic("llvm.umin", int64, 1, [ends[1], middle])
        kinds = [(rows + 1, 0, ends[0], middle)] if taller else []
        kinds.append((rows, taller, middle, ends[1]))
        with code.loop(counts[0]) as run, code.loop(counts[1]) as step:
            source = self._address(_LEFT, [*place, (run, depth.runs), (step, depth.steps)])
            term = code.weighted_sum([(run, depth.steps.extent), (step, 1)])
            for height, extra, first, stop in kinds:
                is_any = code.let(f"icmp ult i64 {first}, {stop}")
                with code.when(is_any), code.loop(stop, 1, first) as tile:
                    copy = self._left_copy(code.weighted_sum([(tile, 1), (tiles[0], -1)]))
                    origin = self._moved(source, code.weighted_sum([(tile, height)], extra))
                    target = self._moved(copy, code.weighted_sum([(term, height)]))
                    move(code, self._dtype, height, origin, target)

    def _right(self, place: _Point, panel: _Index, counts: Sequence[_Index]) -> Terms:
        """A block of a panel, packed first if that is for each task to do."""
        code, depth, gap = self._code, self._plan.depth, self._product.packs_from
        source = Terms(self._address(_RIGHT, place), depth.runs.right, depth.steps.right)
        if gap is None:
            return source
        target, lanes = (
            self._pointers[-1],
            min(self._machine.vector_bytes, 32) // self._dtype.itemsize,
        )
        for width, _ in self._widths(panel):
            if gap == 1:
                name = pack_function(code.module, self._dtype, width)
            else:
                name = transposing_pack_function(code.module, self._dtype, width, lanes)
                source = source._replace(step=gap)
            code.do(f"call void {name}({_listed(counts)}, {source}, ptr {target})")
        whole, rest = divmod(self._product.columns, self._plan.tile_width)
        is_whole = _less(code, panel, whole)
        step = code.let(f"select i1 {is_whole}, i64 {self._plan.tile_width}, i64 {rest}")
        return Terms(target, code.weighted_sum([(step, depth.steps.extent)]), step)

    def _next_panel(
        self, point: _Point, number: _Index, panel: _Index, panels: Sequence[_Index]
    ) -> str | None:
        """Where the block of a panel lies that is needed after this one, if it is to be fetched."""
        code, plan = self._code, self._plan
        if not plan.prefetches_panels:
            return None
        following, later = (code.weighted_sum([(x, 1)], 1) for x in (panel, number))
        stays = code.let(f"icmp ult i64 {following}, {panels[1]}")
        block = code.let(f"select i1 {stays}, i64 {number}, i64 {later}")
        goes_on = code.let(f"or i1 {stays}, {code.let(f'icmp eq i64 {later}, {plan.depth.count}')}")
        panel = code.let(f"select i1 {goes_on}, i64 {following}, i64 {panels[0]}")
        terms = _unravel(code, block, plan.depth.blocks)
        return self._address(_RIGHT, [*point, *terms, (panel, self._product.panels)])

    def _prefetch_part(self, panel: str, turn: _Index) -> None:
        """Each tile of a block fetches its share of the next panel, while it computes."""
        code, plan, gap = self._code, self._plan, self._product.packs_from
        if gap in (None, 1):
            count, stride, length = plan.depth.terms, plan.depth.steps.right, plan.tile_width
        else:
            count, stride, length = plan.tile_width, gap or 0, plan.depth.terms
        line = max(tuning.CACHE_LINE_BYTES // self._dtype.itemsize, 1)
        lines = math.ceil(length / line)
        share = math.ceil(count * lines / (plan.tiles // plan.blocks))
        with code.loop(share) as i:
            number = code.weighted_sum([(turn, share), (i, 1)])
            (outer, _), (inner, _) = _unravel(code, number, [Axis(count), Axis(lines)])
            # If a line is shared with the panel before, it is the first.
            offset = code.weighted_sum([(outer, stride), (inner, line)], (length - 1) % line)
            prefetch(code, self._moved(panel, offset))

    def _write_tile(
        self, place: _Point, tile: _Index, turn: _Index, arguments: str, right: Terms
    ) -> None:
        code, plan, rows = self._code, self._plan, self._product.rows
        first, panel, row_step = self._first_row(tile), place[-1][0], rows[-1].result
        result = self._address(_RESULT, [*place, (first, rows[-1])])
        for height, share in self._heights(tile):
            if plan.packed_left is not None:
                left = Terms(self._left_copy(turn), height * plan.depth.steps.extent, height)
            else:
                left = self._left_in_place(place, first)
            spacing = f"i64 {rows[-1].left}"
            if len(rows) > 1:
                others = (code.weighted_sum([(first, 1)], i) for i in range(1, height))
                spacing += "".join(f", ptr {self._left_in_place(place, x).pointer}" for x in others)
            for i in range(height) if plan.prefetches_result else ():
                prefetch(
                    code, self._moved(result, i * row_step + plan.tile_width - 1), to_write=True
                )
            operands = f"{right}, ptr {result}, i64 {row_step}, {left}, {spacing}"
            for width, part in self._widths(panel):
                walk = self._walk(share * part, left)
                name = tile_function(code.module, self._machine, self._dtype, height, width, walk)
                code.do(f"call void {name}({arguments}, {operands})")

    def _walk(self, share: float, left: Terms) -> Walk:
        """For the tiles that do this share of the product."""
        plan, rows = self._plan, self._product.rows
        if share < max(tuning.LEAST_HOT_SHARE, tuning.LEAST_HOT_CYCLES / plan.cycles):
            return Walk(has_row_pointers=len(rows) > 1)
        strides = {"%left_step": left.step, "%left_row": rows[-1].left}
        depth = plan.depth
        runs = math.gcd(depth.size, depth.runs.extent) if self._joins_runs else 1
        return Walk(
            tuple(name for name, stride in strides.items() if stride == 1),
            math.gcd(runs * depth.steps.extent, tuning.MOST_UNROLLED_TERMS),
            has_row_pointers=len(rows) > 1,
        )


def _listed(counts: Sequence[_Index]) -> str:
    return ", ".join(f"i64 {count}" for count in counts)


def _part(code: Code, count: int, part: _Index, parts: int) -> Sequence[_Index]:
    """The start and the stop of one of several nearly equal parts of `range(count)`."""
    if parts == 1:
        return 0, count
    ends = (code.weighted_sum([(part, count)], end) for end in (0, count))
    return [code.let(f"udiv i64 {end}, {parts}") for end in ends]


def _less(code: Code, index: str | int, bound: int) -> str:
    return code.let(f"icmp ult i64 {index}, {bound}")


def _unravel(code: Code, number: _Index, axes: Sequence[Axis]) -> _Point:
    point: list[tuple[_Index, Axis]] = []
    for axis in reversed(axes):
        point.insert(0, (code.let(f"urem i64 {number}, {axis.extent}"), axis))
        number = code.let(f"udiv i64 {number}, {axis.extent}")
    return point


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

    def write(code: Code, pointers: Sequence[str]) -> None:
        _ProductWriter(action, writer.machine, code, pointers).write()

    step, tasks, workspace = action.step, action.tasks, action.workspace
    writer.call(
        "product", step.buffers, write, tasks=tasks, workspace=workspace, key=step.structure
    )
