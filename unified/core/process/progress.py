"""Showing how long work is getting on, if `config.show_progress` asks for that."""

from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from unified.core.interrupts import contextmanager, setting
from unified.core.process.config import config

#: Work that ends sooner shows nothing.
QUIET_SECONDS = 0.5
_line: ContextVar[Any] = ContextVar("progress", default=None)


@contextmanager
def showing_progress(activity: str) -> Iterator[None]:
    """In the block, `report` writes to a line of its own. Only an outermost one stays after."""
    if not config.show_progress:
        yield
        return
    from tqdm import tqdm

    options = {"delay": QUIET_SECONDS, "miniters": 1, "leave": _line.get() is None}
    with tqdm(desc=activity, bar_format="{desc} [{elapsed}]{postfix}", **options) as line:
        with setting(_line, line):
            yield
        line.update()  # Its last stage may have been the long one.


def report(state: str) -> None:
    """Say where the innermost work has got to."""
    if (line := _line.get()) is not None:
        line.set_postfix_str(state, refresh=False)
        line.update()
