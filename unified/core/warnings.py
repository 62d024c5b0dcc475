"""Warnings that a result may not be the one that plain Python and NumPy give."""

import sys
import warnings
from types import FrameType

from unified.core.origin import is_plumbing


class StaleViewWarning(UserWarning):
    """A slice was read after a write to its parent, which NumPy's view would have seen."""


class MemoryOrderWarning(UserWarning):
    """Whether NumPy would pass a write on depends on the order of an array in memory."""


class LostWriteWarning(UserWarning):
    """A write to an argument does not reach the caller, as it would in plain Python."""


class FrozenRandomWarning(UserWarning):
    """Random numbers from NumPy or Python were drawn while tracing, and so are used again."""


class SideEffectWarning(UserWarning):
    """A traced branch or loop changes something in Python, which happens just once."""


class NumPyMismatchWarning(UserWarning):
    """A function gives another value on NumPy arrays, or may do so."""


class UnrollWarning(UserWarning):
    """A Python loop was traced step by step, which makes a large graph that is slow to compile."""


class SwitchWarning(UserWarning):
    """A differential equation jumps in a way that its derivative cannot follow."""


class DensePatternWarning(UserWarning):
    """A sparse matrix or derivative has more entries than expected, as any may be other than 0."""


class ToleranceWarning(UserWarning):
    """A solver's result is so small beside its absolute tolerance that few digits are right."""


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the user's line."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and is_plumbing(frame):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
