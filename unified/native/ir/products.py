"""The step that multiplies matrices."""

import math
from collections.abc import Collection, Hashable, Sequence

from attrs import astuple, frozen

from unified.native.ir.expr import Buffer
from unified.native.ir.steps import Step


@frozen
class Axis:
    """A loop of a product, and how far one step of it moves in each buffer."""

    extent: int = 1
    left: int = 0
    right: int = 0
    result: int = 0


@frozen(eq=False, repr=False)
class Product(Step):
    """For each point of `batch`, `result = left @ right`, summed over all the axes in `depth`.

    The columns are cut into panels, each as wide as a tile. The rows run over all of their axes.
    """

    buffers: tuple[Buffer, Buffer, Buffer]
    starts: tuple[int, int, int]
    batch: Sequence[Axis]
    rows: Sequence[Axis]
    depth: Sequence[Axis]
    panels: Axis
    columns: int
    #: If set, each task packs the panels that it needs, from columns that lie this far apart.
    #: Otherwise the columns of a panel are contiguous, and are used where they lie.
    packs_from: int | None
    family = "products"
    is_pure = True

    @property
    def structure(self) -> Hashable:
        """All but the identity of its buffers. Products with the same one have the same code."""
        buffers, *others = astuple(self, recurse=False)
        kinds = [(buffer.dtype, buffer.size) for buffer in buffers]
        return *kinds, *[tuple(x) if isinstance(x, list) else x for x in others]

    @property
    def row_count(self) -> int:
        """How many rows there are at each point of the batch."""
        return math.prod(axis.extent for axis in self.rows)

    def reads(self) -> Collection[Buffer]:
        """The operands."""
        return self.buffers[:2]

    def writes(self) -> Collection[Buffer]:
        """The result."""
        return self.buffers[2:]
