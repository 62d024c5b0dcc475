"""Warning that a view is out of date, at once or when a trace turns out to be used."""

import functools
import warnings
from collections.abc import Callable
from contextvars import ContextVar
from typing import TypeAlias

from unified.core.interrupts import Block, setting
from unified.core.origin import Origin, user_line
from unified.core.warnings import StaleViewWarning, warn

#: A warning that has its line already, and is given when it is called.
HeldWarning: TypeAlias = Callable[[], None]

_MESSAGE = (
    "this reads a slice that was taken before a write to its parent. It still has the old "
    "values, where NumPy's view would have the new ones. Take the slice again after the write, "
    "or use un.convert, whose views are NumPy's. To keep the old values, take a .copy() of it"
)
_held: ContextVar[list[HeldWarning] | None] = ContextVar("held", default=None)


def holding_warnings(held: list[HeldWarning], *, is_needed: bool) -> Block:
    """Put the block's warnings in a list, if that is needed or a block around it does so too."""
    return setting(_held, held if is_needed or _held.get() is not None else None)


def release(warning: HeldWarning) -> None:
    """Give a warning that was held back, or pass it to the block that holds them now."""
    if (held := _held.get()) is None:
        warning()
    else:
        held.append(warning)


def warn_of_stale_view() -> None:
    """Say that a view was read after a write to its elements."""
    if (held := _held.get()) is None:
        warn(_MESSAGE, StaleViewWarning)
        return
    filename, line, _ = user_line() or Origin("<unknown>", 0)
    details = _MESSAGE, StaleViewWarning, filename, line
    held.append(functools.partial(warnings.warn_explicit, *details, registry={}))
