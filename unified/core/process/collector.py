"""Pausing the garbage collector, for work that makes many objects and little garbage."""

import gc
from functools import partial

from unified.core.interrupts import Block, afterwards
from unified.core.process.forking import in_forked_child

#: A token for each block that has switched the collector off.
_pauses: set[object] = set()


def _pause(token: object) -> None:
    _pauses.add(token)
    gc.disable()


def _resume(token: object) -> None:
    gc.enable()
    _pauses.discard(token)


@in_forked_child
def _resume_for_lost_threads() -> None:
    for token in list(_pauses):
        _resume(token)


def collector_paused() -> Block:
    """No collection starts by itself in this block. A collector that is switched off stays so."""
    if not gc.isenabled():
        return afterwards(lambda: None)
    token = object()
    return Block(partial(_pause, token), partial(_resume, token))
