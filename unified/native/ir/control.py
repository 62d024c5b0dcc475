"""Steps that run blocks of steps: branches and loops."""

from collections.abc import Collection, Sequence

from attrs import frozen

from unified.native.ir.expr import Buffer
from unified.native.ir.steps import Block, Step


@frozen(eq=False, repr=False)
class Nested(Step):
    """A node with subgraphs. Its op's definition gives the order of the operands and results."""

    operands: Sequence[Buffer]
    results: Sequence[Buffer]
    has_effect: bool
    family = "control"

    def reads(self) -> Collection[Buffer]:
        """The operands. A block reads nothing else from outside."""
        return self.operands

    def writes(self) -> Collection[Buffer]:
        """The results."""
        return self.results

    def without_unneeded(self, needed: Collection[Buffer]) -> Step | None:
        """Itself, if it has an effect or a result is needed."""
        return self if self.has_effect else Step.without_unneeded(self, needed)


@frozen(eq=False, repr=False)
class Cond(Nested):
    """Runs one of two blocks on the operands after the first, which chooses."""

    if_true: Block
    if_false: Block


@frozen(eq=False, repr=False)
class While(Nested):
    """Runs a block for as long as the first carried value is true."""

    body: Block


@frozen(eq=False, repr=False)
class Scan(Nested):
    """Runs a block on each row of the `scanned` operands, which follow the `carried` ones."""

    body: Block
    carried: int
    scanned: int
    length: int
    reverse: bool


@frozen(eq=False, repr=False)
class Unwind(Nested):
    """Runs a `While`'s body again, and then `step_back` on each of its carries, last first."""

    body: Block
    step_back: Block
