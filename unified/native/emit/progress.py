"""Writing the code by which the small steps of loops show a profile that they are running."""

import numpy as np

from unified.core.handles import Array
from unified.graph.executable import Progress, SampledStep
from unified.graph.ir import Node
from unified.native.emit.code import Code, memory_type
from unified.native.ir.expr import Buffer
from unified.native.math.registry import is_native
from unified.native.plan.actions import ClockReading, Sampled

# The words of the board: the step that is running, one that nobody reads, and the counts.
_CURRENT, _SINK, _COUNTS = 0, 1, 2


class ProgressWriter:
    """Numbers the sampled steps. Its methods are given a pointer to the board."""

    def __init__(self) -> None:
        self._steps: list[SampledStep] = []
        self._timed: list[tuple[Node, ...]] = []

    def read_clock(self, code: Code, board: str, reading: ClockReading) -> None:
        """Before a reading: what is timed is not sampled too."""
        code.do(f"store volatile i64 -1, ptr {board}")
        if reading.is_start:
            self._timed.append(tuple(reading.nodes))
        else:
            self._timed.pop()

    def begin(self, code: Code, board: str, step: Sampled) -> None:
        """Show that a step begins, and count it."""
        if not self._timed:
            return
        code.do(f"store volatile i64 {len(self._steps)}, ptr {board}")
        count = code.offset(board, "i64", _COUNTS + len(self._steps))
        before = code.let(f"load i64, ptr {count}")
        code.do(f"store i64 {code.let(f'add i64 {before}, 1')}, ptr {count}")
        self._steps.append(SampledStep(step.nodes, self._timed[-1]))

    def settle(self, code: Code, board: str, result: Buffer, pointer: str) -> None:
        """Keep LLVM from putting the work for a scalar off until a later step uses it."""
        if result.size == 1 and is_native(result.dtype):
            kind = memory_type(result.dtype)
            value = code.let(f"load {kind}, ptr {pointer}")
            code.do(f"store volatile {kind} {value}, ptr {code.offset(board, 'i64', _SINK)}")

    def finish(self) -> tuple[Array, Progress]:
        """The board, and what a profile needs to read it."""
        board = np.zeros(_COUNTS + len(self._steps), np.int64)
        board[_CURRENT] = -1
        return board, Progress(self._steps, board[_CURRENT:_SINK], board[_COUNTS:])
