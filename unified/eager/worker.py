"""The thread behind an `AsyncContext`, and the jobs that it runs in order.

Callers and the thread meet through plain locks and a `SimpleQueue` only. Futures, events and
semaphores are written in Python, so a Ctrl-C can leave one locked, and the thread stuck at it.
"""

import collections
import queue
import threading
import weakref
from collections.abc import Callable
from typing import TypeAlias

from unified.core.handles import Handle
from unified.core.interrupts import uninterrupted
from unified.core.process.forking import in_forked_child
from unified.core.process.locks import new_lock, wait_until_released

Work: TypeAlias = Callable[[], tuple[Handle, ...]]


def _held_lock() -> threading.Lock:
    lock = threading.Lock()
    lock.acquire()
    return lock


class Job:
    """One op. Once it is finished it has either outputs or an error."""

    __slots__ = ("error", "outputs", "replaced", "unfinished", "work")

    def __init__(self, work: Work) -> None:
        #: None once it is finished, so that it holds its operands no longer.
        self.work: Work | None = work
        self.outputs: tuple[Handle, ...] = ()
        self.error: BaseException | None = None
        #: By the place of an output: what a tensor held before it, for as long as this may fail.
        self.replaced: dict[int, Handle] = {}
        self.unfinished = _held_lock()


class Worker:
    """The thread, and what it shares with callers. It does not keep the context alive."""

    def __init__(self, max_in_flight: int) -> None:
        self.error: BaseException | None = None
        self._max_in_flight, self._is_stopped = max_in_flight, False
        #: The unfinished jobs. The first stays here while it runs.
        self._jobs: collections.deque[Job] = collections.deque()
        self._start_afresh()
        _workers.add(self)

    def _start_afresh(self) -> None:
        self._thread: threading.Thread | None = None
        #: True tells the thread to look for jobs, and False to end.
        self._calls: queue.SimpleQueue[bool] = queue.SimpleQueue()
        self._starting, self._submitting = new_lock(), new_lock()
        for job in self._jobs:
            job.unfinished = _held_lock()

    def _wake(self) -> None:
        if self._thread is None:
            with self._starting, uninterrupted():
                if self._thread is None:
                    thread = threading.Thread(target=self._work, name="unified-async", daemon=True)
                    thread.start()
                    self._thread = thread
        self._calls.put(not self._is_stopped)

    def submit(self, work: Work) -> Job:
        """Queue some work, as soon as there is room for it."""
        with self._submitting:
            while len(self._jobs) >= self._max_in_flight:
                self._wait_for_place(0)
            self._jobs.append(job := Job(work))
        self._wake()
        return job

    def wait_for(self, job: Job) -> None:
        """Return once this job is finished."""
        if job.work is not None:
            self._wake()  # After a fork or a Ctrl-C, nobody may have.
            wait_until_released(job.unfinished)

    def _wait_for_place(self, place: int) -> None:
        try:
            job = self._jobs[place]
        except IndexError:
            return
        self._wake()
        wait_until_released(job.unfinished)

    def drain(self) -> None:
        """Return once every job so far is finished."""
        self._wait_for_place(-1)

    def stop(self) -> None:
        """Let the thread end, once it has run the jobs that there are."""
        self._is_stopped = True
        self._calls.put(False)

    def _work(self) -> None:
        goes_on = True
        while goes_on:
            goes_on = self._calls.get()
            while self._jobs:
                self._run_first()

    def _run_first(self) -> None:
        job = self._jobs[0]
        if job.work is not None:  # A fork may have come between its end and its removal.
            if self.error is None:
                try:
                    job.outputs = job.work()
                    job.replaced.clear()
                except BaseException as error:
                    self.error = error
            job.error, job.work = self.error, None
        self._jobs.popleft()
        job.unfinished.release()


_workers: weakref.WeakSet[Worker] = weakref.WeakSet()


@in_forked_child
def _replace_threads() -> None:
    """The child runs the unfinished jobs itself, if it ever waits for one or adds another."""
    for worker in _workers:
        if worker._thread is not threading.current_thread():  # A kernel may have forked.
            worker._start_afresh()
