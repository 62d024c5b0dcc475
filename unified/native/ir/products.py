"""The step that multiplies matrices."""

from collections.abc import Collection, Sequence

from attrs import frozen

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

    Columns are contiguous within each panel, which is as wide as a tile.
    """

    buffers: tuple[Buffer, Buffer, Buffer]
    starts: tuple[int, int, int]
    batch: Sequence[Axis]
    rows: Axis
    depth: Sequence[Axis]
    panels: Axis
    columns: int
    family = "products"
    is_pure = True

    def reads(self) -> Collection[Buffer]:
        """The operands."""
        return self.buffers[:2]

    def writes(self) -> Collection[Buffer]:
        """The result."""
        return self.buffers[2:]
