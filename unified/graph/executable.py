"""`Executable`: what every back end makes of a graph, and how it reports its time and errors."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn, Protocol

from unified.core.errors import UnifiedError
from unified.core.handles import Array
from unified.core.kernels import explained
from unified.graph.ir import Node


class SampledStep(NamedTuple):
    """A step inside a compiled loop that takes less time than reading a clock would."""

    nodes: Sequence[Node]
    #: The nodes of the timed loop that it is a part of.
    loop: Sequence[Node]


class Progress(NamedTuple):
    """Memory in which a running program shows another thread where it is."""

    steps: Sequence[SampledStep]
    #: One element: the position of the step that is running, or -1.
    current: Array
    #: How often each step has begun.
    calls: Array


class Clock(Protocol):
    """What a program tells a profile."""

    def read(self, nodes: Sequence[Node], begins: bool) -> None:
        """Hear that the work of some nodes begins, or has ended."""

    def sample(self, progress: Progress) -> None:
        """Hear of a program's steps that are too short to be timed."""


class Executable(ABC):
    """What a tracing implementation makes of a graph."""

    #: Takes an array, or a Python scalar if it is weak, for each parameter, and gives the outputs.
    run: Callable[..., Sequence[Any]]
    #: The op types that are left to their NumPy kernels.
    host_ops: frozenset[str]
    #: Whether `run` keeps no reference to its arguments, so that callers need not copy them.
    borrows_arguments = False
    #: Whether making one takes so long that new sizes had better share one, on padded arrays.
    is_slow_to_compile = False

    @abstractmethod
    def source(self) -> str:
        """The program that runs, as text."""

    def clocked(self, clock: Clock) -> "Executable":
        """The same program, but it tells `clock` of each of its steps, if it can."""
        return self


def raise_blamed(node: Node, error: Exception) -> NoReturn:
    """Raise the error of a node's kernel, pointing at the line that recorded the node."""
    ours = explained(node.op, error)
    if isinstance(ours, UnifiedError) and not node.op.unroll:
        ours.origin = node.origin or ours.origin
    try:
        raise ours from ours.__cause__
    finally:
        del error, ours  # Or a cycle through the traceback would keep the call's arrays.
