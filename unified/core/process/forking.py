"""Keeping the library usable in the child of a fork, which has lost every other thread."""

import functools
import os
import sys
import threading
from collections.abc import Callable

from unified.core.process import caches, lazy
from unified.core.process.locks import new_lock


def in_forked_child(repair: Callable[[], None]) -> Callable[[], None]:
    """A decorator for a function that the child of every fork calls, where there are forks."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=repair)
    return repair


def _renew_property_locks() -> None:
    """Before Python 3.12, a cached property holds one lock for all objects while it computes."""
    ours = [x for name, x in list(sys.modules.items()) if name.startswith("unified.")]
    classes = {x for module in ours for x in vars(module).values() if isinstance(x, type)}
    for kind in classes:
        for member in vars(kind).values():
            if isinstance(member, functools.cached_property):
                vars(member)["lock"] = threading.RLock()


@in_forked_child
def _renew_locks() -> None:
    lazy.lock.release()
    caches._lock = new_lock()  # What it guards is whole between any two bytecodes.
    if sys.version_info < (3, 12):
        _renew_property_locks()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=lazy.lock.acquire, after_in_parent=lazy.lock.release)
