"""Finding the user's own line, for error messages and graph nodes."""

import functools
import inspect
import linecache
import os
import sys
from contextvars import ContextVar
from traceback import walk_tb
from types import FrameType
from typing import NamedTuple

from unified.core.interrupts import Block, setting

_PACKAGE = __name__.partition(".")[0]
_STANDARD_LIBRARY = os.path.dirname(inspect.getfile(inspect)) + os.sep


class Origin(NamedTuple):
    """A line of the user's program."""

    filename: str
    line: int
    #: For an op of a backward pass: the op on this line whose gradient it helps to compute.
    gradient_of: str | None = None

    @property
    def place(self) -> str:
        """Its file and line; in a notebook, its cell, whose file is a temporary one."""
        shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
        cell = shell and shell.compile.format_code_name(self.filename)
        return f"{' '.join(cell)}, line {self.line}" if cell else f"{self.filename}:{self.line}"

    def __str__(self) -> str:
        source = linecache.getline(self.filename, self.line).strip()
        where = self.place + (f" (gradient of {self.gradient_of})" if self.gradient_of else "")
        return f"{where}: {source}" if source else where


Origin.__module__ = "unified.types"

_attributed: ContextVar[Origin | None] = ContextVar("origin", default=None)


def is_our_module(name: object) -> bool:
    """Whether `name` names a module of this library."""
    return isinstance(name, str) and name.partition(".")[0] == _PACKAGE


def is_installed(filename: str) -> bool:
    """Whether a source file belongs to an installed package."""
    return "site-packages" in filename or "dist-packages" in filename


@functools.lru_cache(maxsize=1024)
def is_standard(filename: str) -> bool:
    """Whether a source file belongs to Python itself."""
    return filename.startswith((_STANDARD_LIBRARY, "<frozen")) and not is_installed(filename)


@functools.lru_cache(maxsize=1024)
def _is_plumbing(module: str, filename: str) -> bool:
    generated = filename.startswith("<attrs")
    return (
        is_our_module(module) or module.startswith("numpy.") or generated or is_standard(filename)
    )


def is_plumbing(frame: FrameType) -> bool:
    """Whether a frame runs this library, NumPy or Python itself, and not the user's code."""
    return _is_plumbing(frame.f_globals.get("__name__") or "", frame.f_code.co_filename)


def blamed_line() -> Origin | None:
    """The line that `attributed_to` has set, if any."""
    return _attributed.get()


def user_line() -> Origin | None:
    """The innermost calling line outside this library, or the line being replayed."""
    frame: FrameType | None = sys._getframe(1)
    if origin := _attributed.get():
        return origin
    while frame is not None:
        if not is_plumbing(frame):
            return Origin(frame.f_code.co_filename, frame.f_lineno)
        frame = frame.f_back
    return None


def origin_of(error: BaseException) -> Origin | None:
    """The innermost of the user's lines that an error has come through."""
    lines = [
        (frame, line) for frame, line in walk_tb(error.__traceback__) if not is_plumbing(frame)
    ]
    return Origin(lines[-1][0].f_code.co_filename, lines[-1][1]) if lines else None


def attributed_to(origin: Origin | None) -> Block:
    """Blame `origin` for what happens in the block: it recorded what is now replayed."""
    return setting(_attributed, origin)
