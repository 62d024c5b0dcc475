"""Steps whose loops must run in order: running totals, sorting and searching."""

from collections.abc import Collection, Sequence

from attrs import frozen

from unified.native.ir.expr import Buffer, Builder
from unified.native.ir.steps import Step


@frozen(eq=False, repr=False)
class RowStep(Step):
    """A step that works on each of some rows alone, so that threads can share those."""

    operands: Sequence[Buffer]
    result: Buffer
    rows: int
    length: int
    family = "ordering"

    def reads(self) -> Collection[Buffer]:
        """The operands."""
        return self.operands

    def writes(self) -> Collection[Buffer]:
        """The result."""
        return [self.result]


@frozen(eq=False, repr=False)
class RunningTotal(RowStep):
    """In each row, of shape `(length, inner)`, runs along the first axis.

    It starts from the first elements of the last operand.
    """

    inner: int
    #: From the result so far and the operands' next elements, the next result.
    advance: Builder


class Sort(RowStep):
    """Sorts each row of the first operand.

    For floats, a second has a flag for each row that holds NaN or -0. Those are equal to other
    values, and yet can be told from them, so their order has to be put back.
    """

    __slots__ = ()


@frozen(eq=False, repr=False)
class ArgSort(RowStep):
    """Gives the first `count` of the positions that sort each row of int64 keys. It is stable."""

    count: int


@frozen(eq=False, repr=False)
class BinarySearch(RowStep):
    """Finds the place of each key among `length` sorted ones, which serve `count` keys in turn."""

    count: int
    right: bool
