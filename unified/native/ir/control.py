"""Steps that run blocks of steps: branches and loops."""

from abc import abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence

from attrs import frozen

from unified.native.ir.expr import Buffer
from unified.native.ir.steps import Block, Step, last_successor
from unified.native.target import tuning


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

    @abstractmethod
    def updates(self) -> Iterable[tuple[Buffer, Buffer]]:
        """Each operand that a result is a later state of, with that result."""

    def reusable(self) -> Mapping[Buffer, Buffer]:
        """The updates of what has more than a few elements, and is no other operand too."""
        pairs: dict[Buffer, Buffer] = {}
        for operand, result in self.updates():
            is_large = operand.size > tuning.MOST_UNROLLED_POINTS
            if is_large and self.operands.count(operand) == 1 and result not in pairs.values():
                pairs.setdefault(operand, result)
        return pairs

    def without_unneeded(self, needed: Collection[Buffer]) -> Step | None:
        """Itself, if it has an effect or a result is needed."""
        return self if self.has_effect else Step.without_unneeded(self, needed)


@frozen(eq=False, repr=False)
class Cond(Nested):
    """Runs one of two blocks on the operands after the first, which chooses."""

    if_true: Block
    if_false: Block

    def updates(self) -> Iterable[tuple[Buffer, Buffer]]:
        """What either block updates in place, or passes through."""
        for block in (self.if_false, self.if_true):
            successors = block.successors()
            results = dict(zip(block.outputs, self.results, strict=True))
            for operand, parameter in zip(self.operands[1:], block.parameters, strict=True):
                if (last := last_successor(parameter, successors)) in results:
                    yield operand, results[last]


@frozen(eq=False, repr=False)
class While(Nested):
    """Runs a block for as long as the first carried value is true."""

    body: Block
    #: For each carried integer to which a step adds a constant: its position, and that constant.
    increments: Mapping[int, int]
    #: Holds the number of steps, if a counter settles it. The first carry says if there are any.
    count: Buffer | None = None

    def reads(self) -> Collection[Buffer]:
        """The operands and the count."""
        return self.operands if self.count is None else [*self.operands, self.count]

    def updates(self) -> Iterable[tuple[Buffer, Buffer]]:
        """The carried values."""
        return zip(self.operands, self.results, strict=False)


@frozen(eq=False, repr=False)
class Scan(Nested):
    """Runs a block on each row of the `scanned` operands, which follow the `carried` ones."""

    body: Block
    carried: int
    scanned: int
    length: int
    reverse: bool
    #: As for a `While`.
    increments: Mapping[int, int]

    def updates(self) -> Iterable[tuple[Buffer, Buffer]]:
        """The carried values."""
        return zip(self.operands, self.results[: self.carried], strict=False)
