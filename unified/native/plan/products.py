"""Planning a matrix product: its tiles, and how tasks share them."""

import math

from attrs import frozen

from unified.native.ir.products import Product
from unified.native.plan.actions import Action
from unified.native.plan.planner import Planner
from unified.native.target import tuning
from unified.native.target.machine import task_count, tile_shape


@frozen(eq=False, repr=False)
class TiledProduct(Action):
    """A product cut into units: one panel, for one block of rows, at one point of the batch."""

    step: Product
    #: A rough time for all of it.
    cycles: float
    #: The most columns of a tile.
    tile_width: int
    #: The rows are cut into this many tiles, and those are grouped in this many blocks.
    tiles: int
    blocks: int
    units: int
    tasks: int
    family = "products"


def plan_step(planner: Planner, step: Product) -> Action:
    """The action that runs the step."""
    result, machine = step.buffers[2], planner.machine
    terms = result.size * math.prod(axis.extent for axis in step.depth)
    cycles = terms * result.dtype.itemsize / min(machine.vector_bytes, 4 * step.columns) / 2
    wanted_tasks = task_count(cycles)
    tile_rows, tile_width = tile_shape(machine, result.dtype, step.columns)
    tiles = math.ceil(step.rows.extent / tile_rows)
    units_per_block = math.prod(axis.extent for axis in (*step.batch, step.panels))
    blocks = max(
        math.ceil(tiles / tuning.BLOCK_TILES),
        math.ceil(min(wanted_tasks, tuning.ENOUGH_TASKS) / units_per_block),
    )
    if blocks > 1:
        blocks += blocks % 2  # So that two threads get equal shares.
    blocks = min(blocks, tiles)
    units = units_per_block * blocks
    tasks = min(wanted_tasks, units)
    planner.count_work(int(cycles), tasks)
    return TiledProduct(step, cycles, tile_width, tiles, blocks, units, tasks)
