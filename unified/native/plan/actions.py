"""What a plan is made of: actions, which leave `emit` no choice of memory, loops or tasks."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple, TypeAlias

from attrs import frozen

from unified.graph.ir import Node
from unified.native.ir.expr import Buffer, Expr, Var
from unified.native.ir.steps import Copy, HostCall, IndexCheck, Kernel


@frozen(eq=False, repr=False)
class Place:
    """Memory that lasts for part of a run."""

    nbytes: int
    #: Where it starts in the scratch memory; None for a local variable, on the stack.
    offset: int | None


class Action:
    """One thing that the compiled function does."""

    __slots__ = ()

    #: For an action that is not in this file: the name of its module, here and in `emit`.
    family: ClassVar[str]


#: A copy, a call of the host or a check needs no planning, and stays the step that it was.
AnyAction: TypeAlias = Action | Copy | HostCall | IndexCheck


@frozen(eq=False, repr=False)
class Allocate(Action):
    """From here on, a buffer lies at this place."""

    buffer: Buffer
    place: Place


@frozen(eq=False, repr=False)
class TakeOver(Action):
    """In place of a copy: the target lies where the source does, which nothing reads again."""

    source: Buffer
    target: Buffer


@frozen(eq=False, repr=False)
class Nest(Action):
    """A kernel whose domain is in the order of its loops."""

    kernel: Kernel
    #: The loop that works on vectors of `lanes` elements.
    along: Var | None
    lanes: int
    #: The loop that tasks share out, and the index of the task.
    shared: Var | None = None
    task: Var | None = None
    #: If limits may leave too little work for other threads: the formula for whether they do not.
    is_worth_sharing: Expr | None = None
    #: Whether its code goes into its caller's.
    inline: bool = False
    #: Whether it calls long formulas, such as `sin`, and has no copy of their code.
    calls_functions: bool = False
    #: What it reads, and then what it only writes.
    buffers: Sequence[Buffer] = ()

    @property
    def tasks(self) -> int:
        """How many tasks share it."""
        return self.task.extent if self.task else 1


class Shifted(NamedTuple):
    """A buffer, as if it began so many elements further on."""

    buffer: Buffer
    shift: int


@frozen(eq=False, repr=False)
class Repeat(Action):
    """The code of an earlier nest, run with an operand in the place of each of its buffers."""

    nest: Nest
    operands: Sequence[Shifted]


@frozen(eq=False, repr=False)
class ClockReading(Action):
    """Tells a profile that the work of these nodes starts, or ends."""

    nodes: Sequence[Node]
    is_start: bool


@frozen(eq=False, repr=False)
class Sampled(Action):
    """The work of these nodes, which is too short to be timed. A profile samples it instead."""

    nodes: Sequence[Node]
    actions: Sequence[AnyAction]
    results: Sequence[Buffer]


@frozen(eq=False, repr=False)
class PlannedBlock:
    """The actions of one graph. Whoever runs it says where its parameters and outputs lie."""

    parameters: Sequence[Buffer]
    actions: Sequence[AnyAction]
    #: For each output, the first buffer to lie in its memory. That is a parameter if it is updated
    #: in place.
    outputs: Sequence[Buffer]
