"""`FIFOQueue`: passing tensors between threads, also from compiled code."""

import collections
import math
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from unified.core import tree, watchers
from unified.core.attributes import Attribute
from unified.core.context import current_frame
from unified.core.errors import ArgumentError, QueueClosedError, QueueTimeoutError
from unified.core.handles import Array
from unified.core.opdef import define
from unified.core.process.cancellation import check_cancelled
from unified.core.process.locks import new_lock
from unified.core.spec import TensorSpec
from unified.core.tensor.dispatch import apply_many
from unified.graph.conforming import conform

_POLL_SECONDS = 0.05


class FIFOQueue:
    """Holds up to `capacity` items, each like `spec`: a `TensorSpec`, or a container of them.

    `enqueue` and `dequeue` are ops, so a traced function does them on every call, in order.
    """

    def __init__(self, capacity: int, spec: tree.Tree) -> None:
        if not isinstance(capacity, int | np.integer) or capacity < 1:
            raise ArgumentError(f"a queue's capacity is a positive integer, not {capacity!r}")
        self._specs, self._structure = tree.flatten(spec)
        if not all(
            isinstance(x, TensorSpec) and {*map(type, x.shape)} <= {int} for x in self._specs
        ):
            raise ArgumentError(
                f"spec is a TensorSpec of fixed shape, or a container of such, not {spec!r}"
            )
        self._capacity, self._closed = capacity, False
        self._items: collections.deque[Sequence[Array]] = collections.deque()
        self._lock = new_lock()  # Taken directly: a Ctrl-C can cut a condition's exit short.
        self._changed = threading.Condition(self._lock)

    def __repr__(self) -> str:
        return f"FIFOQueue({self._capacity})"

    def __reduce__(self) -> NoReturn:
        raise ArgumentError("a queue belongs to its process, so it cannot be copied or sent away")

    def enqueue(self, item: tree.Tree, *, timeout: float | None = None) -> None:
        """Add an item, waiting while the queue is full, for at most `timeout` seconds."""
        given = tree.flatten_like(self._structure, item, "the item")
        rows = zip(given, self._specs, tree.paths(self._structure, "the item"), strict=True)
        tensors = [conform(*row) for row in rows]
        for tensor in tensors:
            repair = "Enqueue un.stop_gradient(x)"
            watchers.refuse_export(current_frame(), tensor.handle, "a queue", repair)
        apply_many("Enqueue", *tensors, queue=self, timeout=_seconds(timeout))

    def dequeue(self, *, timeout: float | None = None) -> tree.Tree:
        """Take the oldest item, waiting while there is none, for at most `timeout` seconds."""
        leaves = apply_many("Dequeue", queue=self, timeout=_seconds(timeout))
        return tree.unflatten(self._structure, leaves)

    def close(self) -> None:
        """Take no more items, and wake whatever waits. Those in the queue can still be taken."""
        apply_many("CloseQueue", queue=self)

    def _wait(self, is_ready: Callable[[], bool], timeout: float, state: str) -> None:
        deadline = time.monotonic() + timeout
        while not (is_ready() or self._closed):
            if (left := deadline - time.monotonic()) <= 0:
                raise QueueTimeoutError(f"the queue stayed {state} for {timeout} s")
            self._changed.wait(min(left, _POLL_SECONDS))
            check_cancelled()

    def _put(self, values: Sequence[Array], timeout: float) -> tuple[()]:
        with self._lock:
            self._wait(lambda: len(self._items) < self._capacity, timeout, "full")
            if self._closed:
                raise QueueClosedError("the queue is closed, so it takes no more items")
            self._items.append(values)
            self._changed.notify_all()
        return ()

    def _take(self, timeout: float) -> Sequence[Array]:
        with self._lock:
            self._wait(lambda: bool(self._items), timeout, "empty")
            if not self._items:
                raise QueueClosedError("the queue is closed, and every item has been taken")
            self._changed.notify_all()
            return self._items.popleft()

    def _close(self) -> tuple[()]:
        with self._lock:
            self._closed = True
            self._changed.notify_all()
        return ()


def _seconds(timeout: float | None) -> float:
    if timeout is not None and not (isinstance(timeout, int | float) and timeout >= 0):
        raise ArgumentError(f"a time-out is a number of seconds, or None, not {timeout!r}")
    return math.inf if timeout is None else timeout


def _define(
    name: str,
    kernel: Callable[..., Sequence[Array]],
    infer: Callable[..., Sequence[TensorSpec]],
    **traits: Any,
) -> None:
    define(
        name,
        kernel,
        infer,
        attributes={"queue": Attribute(), "timeout": Attribute(default=math.inf)},
        several_outputs=True,
        stateful=True,
        runs_once=True,
        reusable=False,
        **traits,
    )


_define(
    "Enqueue",
    lambda *values, queue, timeout: queue._put(values, timeout),
    lambda *specs, **_: (),
    arity=None,
)
_define(
    "Dequeue",
    lambda queue, timeout: queue._take(timeout),
    lambda queue, timeout: queue._specs,
    arity=0,
    repeatable=False,
)
_define("CloseQueue", lambda queue, timeout: queue._close(), lambda **_: (), arity=0)
