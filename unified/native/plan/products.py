"""Planning a matrix product: its tiles, and how tasks share them."""

import math
from collections.abc import Sequence

from attrs import frozen

from unified.core.tensor.inputs import ALIGNMENT
from unified.native.ir.products import Axis, Product
from unified.native.plan.actions import Action, Place
from unified.native.plan.memory import aligned
from unified.native.plan.planner import Planner
from unified.native.target import tuning
from unified.native.target.machine import task_count, tile_shape


@frozen
class Depth:
    """The terms of a product's sums, cut into blocks that stay in the first-level cache.

    A tile takes one block at a time, as so many `runs` of so many `steps`.
    """

    #: The loops over the blocks. The last is along the axis that is cut.
    blocks: Sequence[Axis]
    #: One of these two is cut: `steps` if there is only one run.
    runs: Axis
    steps: Axis
    #: The extent of the axis that is cut, in each block but the last.
    size: int

    @classmethod
    def of(cls, axes: Sequence[Axis]) -> "Depth":
        """The blocks for sums along these axes."""
        has_runs = len(axes) > 1 and axes[-1].extent < tuning.BLOCK_DEPTH
        *outer, runs, steps = axes if has_runs else [*axes[:-1], Axis(), axes[-1]]
        cut = runs if has_runs else steps
        size = math.ceil(cut.extent / math.ceil(runs.extent * steps.extent / tuning.BLOCK_DEPTH))
        if not has_runs:
            size += -size % math.gcd(steps.extent, tuning.MOST_UNROLLED_TERMS)
        along = Axis(math.ceil(cut.extent / size), cut.left * size, cut.right * size)
        return cls([*outer, along], runs, steps, size)

    @property
    def has_runs(self) -> bool:
        """Whether the terms of a block lie along two axes."""
        return self.runs.extent > 1

    @property
    def terms(self) -> int:
        """The most terms in a block."""
        return self.size * self.steps.extent if self.has_runs else self.size

    @property
    def is_even_on_right(self) -> bool:
        """Whether the terms of a block are evenly spaced in the right operand."""
        return not self.has_runs or self.runs.right == self.steps.right * self.steps.extent

    @property
    def count(self) -> int:
        """How many blocks there are."""
        return math.prod(axis.extent for axis in self.blocks)


@frozen
class LeftCopy:
    """Where a unit packs its block of the left operand, in its task's workspace."""

    start: int
    #: How far apart the tiles lie. It is an odd number of lines, so they share no set of the cache.
    tile_bytes: int


@frozen(eq=False, repr=False)
class TiledProduct(Action):
    """A product cut into units: a group of panels, for a block of rows, at a point of the batch.

    A unit goes through the blocks of terms, for each through its panels, and then its tiles.
    """

    step: Product
    #: A rough time for all of it.
    cycles: float
    #: The most columns of a tile.
    tile_width: int
    #: The rows are cut into this many tiles, and those are grouped in this many blocks.
    tiles: int
    blocks: int
    #: The panels are grouped in this many groups.
    groups: int
    depth: Depth
    units: int
    tasks: int
    packed_left: LeftCopy | None
    #: For a packed panel, and then for that copy.
    workspace: Place | None
    #: Whether the next panel, and the result, are fetched from memory ahead of their use.
    prefetches_panels: bool
    prefetches_result: bool
    family = "products"


def _should_pack_left(step: Product, depth: Depth) -> bool:
    """Whether a tile would read a few elements from each of many lines, for each of many panels."""
    itemsize = step.buffers[0].dtype.itemsize
    return (
        len(step.rows) == 1
        and step.rows[0].left == 1
        and abs(depth.steps.left) * itemsize >= tuning.SHORTEST_PACKED_STRIDE_BYTES
        and step.panels.extent >= tuning.FEWEST_PANELS_SHARING_A_COPY
    )


def _count_groups(step: Product, depth: Depth, wanted: float, *, packs_left: bool) -> int:
    """How many groups to make of the panels. Those of a group share the left operand in cache."""
    panels = step.panels.extent
    if not packs_left and depth.count == 1:
        return panels
    most = max(panels // tuning.FEWEST_PANELS_SHARING_A_COPY, 1) if packs_left else panels
    groups = max(math.ceil(panels / tuning.GROUP_PANELS), math.ceil(wanted))
    return min(groups + groups % 2 if groups > 1 else 1, most)


def plan_step(planner: Planner, step: Product) -> Action:
    """The action that runs the step."""
    (_, right, result), machine, depth = step.buffers, planner.machine, Depth.of(step.depth)
    itemsize = result.dtype.itemsize
    terms = result.size * math.prod(axis.extent for axis in step.depth)
    cycles = terms * itemsize / min(machine.vector_bytes, 4 * step.columns) / 2
    wanted_tasks = task_count(cycles)
    height, width = tile_shape(machine, result.dtype, step.columns)
    tiles, points = math.ceil(step.row_count / height), math.prod(x.extent for x in step.batch)
    wanted_units = min(wanted_tasks, tuning.ENOUGH_TASKS) / points
    blocks, packs_left = math.ceil(tiles / tuning.BLOCK_TILES), _should_pack_left(step, depth)
    groups = _count_groups(step, depth, wanted_units / blocks, packs_left=packs_left)
    blocks = max(blocks, math.ceil(wanted_units / groups))
    if blocks > 1:
        blocks += points * groups * blocks % 2  # So that two threads get equal shares.
    blocks = min(blocks, tiles)
    units, block_tiles = points * blocks * groups, math.ceil(tiles / blocks)
    panel_bytes = 0 if step.packs_from is None else aligned(depth.terms * width * itemsize)
    tile_bytes = aligned(height * depth.terms * itemsize) | ALIGNMENT
    nbytes = panel_bytes + (block_tiles * tile_bytes if packs_left else 0)
    tasks = min(wanted_tasks, units)
    if nbytes:  # A task finds its workspace out of cache.
        tasks = min(tasks, max(task_count(cycles * tuning.LEAST_TASK_CYCLES / nbytes / 16), 8))
    most_cached = tuning.LARGEST_CACHED_BYTES
    has_time = block_tiles * depth.terms >= tuning.FEWEST_TERMS_HIDING_A_FETCH
    planner.count_work(int(cycles), tasks)
    return TiledProduct(
        step,
        cycles,
        width,
        tiles,
        blocks,
        groups,
        depth,
        units,
        tasks,
        packed_left=LeftCopy(panel_bytes, tile_bytes) if packs_left else None,
        workspace=planner.workspace(nbytes, tasks) if nbytes else None,
        prefetches_panels=has_time and depth.is_even_on_right and right.nbytes > most_cached,
        prefetches_result=has_time and result.nbytes > most_cached,
    )
