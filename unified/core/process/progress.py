"""Showing how long work is getting on, if `config.show_progress` asks for that."""

import threading
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from unified.core.interrupts import afterwards, contextmanager, setting
from unified.core.process.config import config

#: Work that ends sooner shows nothing.
QUIET_SECONDS = 0.5
_TICK_SECONDS = 0.25
_line: ContextVar[Any] = ContextVar("progress", default=None)


@contextmanager
def _ticking(line: Any) -> Iterator[None]:
    """Keep the line's clock going, also through a long stage that reports nothing."""
    is_over = threading.Event()

    def tick() -> None:
        while not is_over.wait(_TICK_SECONDS):
            line.update()

    ticker = threading.Thread(target=tick, name="unified-progress", daemon=True)
    with afterwards(is_over.set):
        ticker.start()
        yield
    ticker.join()


@contextmanager
def showing_progress(activity: str) -> Iterator[None]:
    """In the block, `report` writes to a line of its own. Only an outermost one stays after."""
    if not config.show_progress:
        yield
        return
    from tqdm import tqdm

    options = {"delay": QUIET_SECONDS, "miniters": 1, "leave": _line.get() is None}
    line = tqdm(desc=activity, bar_format="{desc} [{elapsed}]{postfix}", **options)
    with line, setting(_line, line), _ticking(line):
        yield


def report(state: str) -> None:
    """Say where the innermost work has got to."""
    if (line := _line.get()) is not None:
        line.set_postfix_str(state, refresh=False)
        line.update()
