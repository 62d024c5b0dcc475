"""The parts of the library that are imported on first use, which keeps `import unified` quick."""

import importlib
import sys
from collections.abc import Iterable, Iterator
from types import ModuleType

from unified.core.interrupts import contextmanager, uninterrupted
from unified.core.process.locks import new_lock

_waiting: list[str] = []
#: Held while a module loads, and for all work in LLVM. A fork waits for it, as the child could
#: finish neither.
lock = new_lock()


@contextmanager
def exclusively() -> Iterator[None]:
    """Hold the lock, and put off Ctrl-C.

    A module that is imported again would register its ops twice, and llvmlite's own lock is
    written in Python, so it could stay held.
    """
    with lock, uninterrupted():
        yield


def load(module: str) -> ModuleType:
    """Import a module. Threads take turns, as Python may show them half of one otherwise."""
    with lock if module in sys.modules else exclusively():
        return importlib.import_module(module)


def defer(modules: Iterable[str]) -> None:
    """Note modules that `load_everything` has to import."""
    _waiting.extend(modules)


def load_everything() -> None:
    """Import what is left, before relying on the lists of ops and rules being complete."""
    for module in _waiting:
        load(module)
