"""Starting each new thread with no context, tape or override open, on every build of Python.

A free-threaded Python gives a thread a copy of its starter's context variables. A pool's worker
that happened to start inside a trace would then record into that trace for the rest of its life.
Afterwards, such a copy cannot be told from one that the user passed on with `copy_context().run`.
So where threads inherit, `Thread.start` is wrapped to leave this library's variables out.
"""

import contextvars
import functools
import sys
import threading
from collections.abc import Callable

from unified.core.origin import is_our_module


@functools.lru_cache(maxsize=256)
def _is_ours(variable: contextvars.ContextVar[object]) -> bool:
    ours = [module for name, module in sys.modules.copy().items() if is_our_module(name)]
    return any(value is variable for module in ours for value in vars(module).copy().values())


def _without_our_variables(
    start: Callable[[threading.Thread], None],
) -> Callable[[threading.Thread], None]:
    @functools.wraps(start)
    def start_afresh(self: threading.Thread) -> None:
        inherited = contextvars.Context()
        for variable, value in contextvars.copy_context().items():
            if not _is_ours(variable):
                inherited.run(variable.set, value)
        inherited.run(start, self)

    return start_afresh


if getattr(sys.flags, "thread_inherit_context", False):
    threading.Thread.start = _without_our_variables(threading.Thread.start)  # type: ignore[method-assign, assignment]
