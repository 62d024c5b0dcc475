"""Every error derives from `UnifiedError` and from the built-in that Python users would catch."""

import numpy as np

from unified.core.origin import user_line


class UnifiedError(Exception):
    """The base of this library's errors. `origin` is the user's line, where known."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.origin = user_line()

    def __str__(self) -> str:
        return str(self.args[0]) + (f"\n  at {self.origin}" if self.origin else "")


class ArgumentError(UnifiedError, ValueError, TypeError):
    """An argument, option or nested structure is not one that the callee accepts."""


class ShapeError(UnifiedError, ValueError):
    """Shapes do not fit together."""


class AxisError(ShapeError, IndexError):
    """An axis does not exist, or is named twice."""


class DTypeError(UnifiedError, TypeError):
    """A value has a type that the op, or the library, does not support."""


class RangeError(UnifiedError, OverflowError, ValueError):
    """An integer is outside the range that an op or a dtype allows."""


class IndexingError(UnifiedError, IndexError):
    """An index is out of range or malformed."""


class NumericsError(UnifiedError, FloatingPointError):
    """A value that was checked holds NaN or infinity."""


class LinAlgError(UnifiedError, np.linalg.LinAlgError):
    """A matrix is singular, or not positive definite, or not square where it has to be."""


class MatrixShapeError(ShapeError, LinAlgError):
    """An operand is not a matrix, or not a square one. NumPy raises `LinAlgError` for these."""


class ConvergenceError(UnifiedError, RuntimeError):
    """A solver could not reach the accuracy that was asked for."""


class UnknownNameError(UnifiedError, LookupError, ValueError):
    """No op, function or implementation has this name."""


class MissingDependencyError(UnifiedError, ImportError):
    """A package that this needs, from one of the extras, is not installed."""


class MissingProgramError(UnifiedError, RuntimeError, FileNotFoundError):
    """A program that this needs is not installed."""


class FileFormatError(UnifiedError, ValueError):
    """A file is damaged, foreign or too new, or a value has no form in one."""


class RegistrationError(UnifiedError, ValueError):
    """A name is already taken."""


class TracingError(UnifiedError, TypeError, ValueError):
    """Python asked for something that is not known while tracing."""


class ConversionError(TracingError):
    """`un.convert` cannot give this code the meaning that it has in Python."""


class DeviceError(UnifiedError, ValueError, RuntimeError):
    """An op met tensors on two devices, or a device could not do its work."""


class ComponentsDifferError(DeviceError, TracingError):
    """Python asked for the one value of a parallel tensor whose components differ."""


class CancelledError(UnifiedError, RuntimeError):
    """Work was given up, because other work that it belongs with failed."""


class QueueClosedError(UnifiedError, EOFError, RuntimeError):
    """A closed queue takes no more items, or has none left to give."""


class QueueTimeoutError(UnifiedError, TimeoutError):
    """A queue stayed full, or empty, for longer than the time-out."""


class LeakError(UnifiedError, RuntimeError, ValueError):
    """A tensor was used outside the trace or transform that made it."""


class GradientError(UnifiedError, RuntimeError, ValueError):
    """A gradient cannot be computed as asked."""


class MissingRuleError(GradientError, LookupError):
    """A derivative has to pass through an op that has no rule for it."""


class DroppedGradientError(GradientError, TypeError):
    """Carrying on would lose part of a gradient in silence."""


def show_hidden_cause(error: object) -> None:
    """Add our message to NumPy's error for `a[i] = t`, which blames a sequence and hides ours.

    NumPy does that for whatever can be indexed, so it is mended as it leaves a context or a tape.
    """
    if type(error) is ValueError and isinstance(error.__cause__, UnifiedError):
        text = str(error)
        if text == "setting an array element with a sequence.":
            error.args = (f"{text[:-1]}: {error.__cause__}",)


def check_callable(caller: str, **functions: object) -> None:
    """Raise unless each of these arguments of `un.<caller>` is a function."""
    for name, function in functions.items():
        if not callable(function):
            raise ArgumentError(
                f"un.{caller} needs a function for {name}, not a {type(function).__name__}"
            )
