"""Locks that a Ctrl-C cannot leave held.

From Python 3.14, a `with` statement looks for signals after an `__enter__` that is written in C,
before it has undertaken to call `__exit__`. It does not after one that is written in Python.
"""

import _thread
import operator
import sys
import threading


class _SureLock(_thread.RLock):  # type: ignore[misc]  # It is final only in the stubs.
    def __enter__(self) -> bool:  # type: ignore[override]
        taken: list[bool] = []
        try:
            taken.extend(map(self.acquire, [True]))  # No bytecode runs between taking and noting.
        except BaseException:
            if taken:
                self.release()
            raise
        return True


def new_lock() -> threading.RLock:
    """A re-entrant lock, for `with` statements."""
    return _SureLock() if sys.version_info >= (3, 14) else threading.RLock()


def wait_until_released(lock: threading.Lock) -> None:
    """Take a lock and release it, with no bytecode in between."""
    list(map(operator.methodcaller("__call__"), [lock.acquire, lock.release]))
