"""Noticing that one Python loop records thousands of ops.

The stack is sampled only once in many ops. A loop that is found running in enough samples in a row
has recorded all the ops between them.
"""

import dis
import functools
import sys
import warnings
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import NamedTuple

from attrs import field, mutable

from unified.core.origin import is_plumbing
from unified.core.warnings import UnrollWarning

OPS_BETWEEN_SAMPLES = 250
_MOST_OPS = 2000
#: How many instructions may lie between the end of an `except` and its jump to what follows.
_CLEAN_UP = 5


class _Loop(NamedTuple):
    #: The offsets of its first and last instructions.
    start: int
    end: int
    line: int


@functools.lru_cache(maxsize=256)
def _loops_in(code: CodeType) -> list[_Loop]:
    """Its loops, outermost first. They are found by their jumps, so no source is needed."""
    steps, ends = list(dis.get_instructions(code)), {}
    for i, step in enumerate(steps):
        if "JUMP_BACKWARD" not in step.opname or step.opname.endswith("NO_INTERRUPT"):
            continue
        # From Python 3.12, handlers lie at the end, and jump back without being loops.
        if all(x.opname != "POP_EXCEPT" for x in steps[max(i - _CLEAN_UP, 0) : i]):
            ends[step.argval] = step.offset

    def first_line(start: int, end: int) -> int:
        lines = (
            line for low, high, line in code.co_lines() if line and low <= end and start < high
        )
        return min(lines, default=code.co_firstlineno)

    return [_Loop(start, end, first_line(start, end)) for start, end in sorted(ends.items())]


def _user_frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if not is_plumbing(frame):
            yield frame
        frame = frame.f_back


def _place_of_caller() -> tuple[int, CodeType, int] | None:
    frame = next(_user_frames(), None)
    return frame and (id(frame), frame.f_code, frame.f_lasti)


@mutable(eq=False)
class LoopWatch:
    """The loops that are running within one trace."""

    #: Where the user began the trace. The loops around that are not part of it.
    _beginning: tuple[int, CodeType, int] | None = field(factory=_place_of_caller)
    #: The number of ops when each was first seen. Holding the frame tells one call from the next.
    _since: dict[tuple[FrameType, _Loop], int] = field(factory=dict)
    _has_warned: bool = False

    def _running(self) -> Iterator[tuple[FrameType, _Loop]]:
        """From the innermost frame outwards, the outermost loop that each is in."""
        for frame in _user_frames():
            began_at = -1
            if self._beginning and self._beginning[:2] == (id(frame), frame.f_code):
                began_at = self._beginning[2]
            if "__unified__" not in frame.f_code.co_freevars:  # `convert` gives its own reasons.
                for loop in _loops_in(frame.f_code):
                    if loop.start <= frame.f_lasti <= loop.end and began_at < loop.start:
                        yield frame, loop
                        break
            if began_at >= 0:
                return

    def sample(self, count: int) -> None:
        """Warn, once, if a loop has run for too many of the `count` ops that there are by now."""
        if self._has_warned:
            return
        self._since = {key: self._since.get(key, count) for key in self._running()}
        for (frame, loop), since in self._since.items():
            if count - since >= _MOST_OPS:
                self._has_warned, self._since = True, {}
                warnings.warn_explicit(
                    f"this loop has recorded over {_MOST_OPS:,} ops, as a trace unrolls a Python "
                    "loop, and so large a graph is slow to compile. Decorate the function with "
                    "un.convert, which compiles the loop once, or write it with un.scan",
                    UnrollWarning,
                    frame.f_code.co_filename,
                    loop.line,
                    frame.f_globals.get("__name__") or "<string>",
                    frame.f_globals.setdefault("__warningregistry__", {}),
                )
                return

    def stop(self) -> None:
        """Let go of the user's frames."""
        self._since = {}
