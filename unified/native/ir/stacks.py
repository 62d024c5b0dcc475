"""Steps that keep values of a forward loop for its backward loop."""

from collections.abc import Collection, Hashable, Sequence

from attrs import frozen

from unified.native.ir.expr import Buffer, Expr
from unified.native.ir.steps import Step


@frozen(eq=False, repr=False)
class StackStep(Step):
    """Pushes some buffers as one record, or else pops a record into them."""

    #: Tells the stack from the others.
    stack: Hashable
    buffers: Sequence[Buffer]
    pushes: bool
    family = "stacks"

    def reads(self) -> Collection[Buffer]:
        """What it pushes."""
        return self.buffers if self.pushes else ()

    def writes(self) -> Collection[Buffer]:
        """What it pops into."""
        return () if self.pushes else self.buffers

    def without_unneeded(self, needed: Collection[Buffer]) -> Step | None:
        """Itself, as each push must have its pop."""
        return self


@frozen(eq=False, repr=False)
class PartPush(StackStep):
    """Pushes the start of its first buffer, and then its second, which has the number of bytes."""

    #: The offset of each element of the first buffer, and a mask that is false beyond that start.
    offset: Expr
    mask: Expr


@frozen(eq=False, repr=False)
class PartPop(StackStep):
    """Pops what a `PartPush` pushed into the start of its one buffer."""
