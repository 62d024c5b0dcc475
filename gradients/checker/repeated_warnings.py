"""Letting each of a function's warnings through once, however often the checker runs it.

`warnings.catch_warnings` would change what other threads see. So a filter is added whose pattern
matches only in this thread or task, and the user's own filters decide on the rest.
"""

import re
import warnings
from collections.abc import Hashable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

from attrs import field, mutable

from unified.core.interrupts import Block, contextmanager, setting
from unified.core.origin import user_line

# A message may give values, which differ from one evaluation to the next.
_NUMBERS = re.compile(r"[-+.\s]|\d+e?")


@mutable(eq=False)
class _Unwanted:
    """Stands in a filter for the pattern of the messages to ignore."""

    everything: bool
    seen: set[Hashable] = field(factory=set)

    def match(self, text: str) -> bool:
        if _current.get() is not self:
            return False
        key = user_line(), _NUMBERS.sub("", text)
        is_repeat = key in self.seen
        self.seen.add(key)
        return self.everything or is_repeat


_current: ContextVar[_Unwanted | None] = ContextVar("unwanted", default=None)


@contextmanager
def _ignoring(unwanted: _Unwanted) -> Iterator[None]:
    # On a free-threaded Python, `catch_warnings` keeps a list of its own, which has no public name.
    filters: Any = getattr(warnings, "_get_filters", lambda: warnings.filters)()
    entry = ("ignore", unwanted, Warning, None, 0)

    def remove() -> None:
        with suppress(ValueError):  # The function may have reset the filters.
            filters.remove(entry)

    with setting(_current, unwanted), Block(lambda: filters.insert(0, entry), remove):
        yield


@contextmanager
def each_warning_once() -> Iterator[None]:
    """Ignore a warning that the same line has given before in the block."""
    with _ignoring(_Unwanted(everything=False)):
        yield


@contextmanager
def no_warnings() -> Iterator[None]:
    """Ignore the warnings of the block."""
    with _ignoring(_Unwanted(everything=True)):
        yield
