"""`AsyncContext`: ops return at once, and run in order on a thread of their own."""

import contextvars
import queue
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from attrs import frozen

from unified.core.context import AbstractOperation
from unified.core.devices import ImmediateContext, mixed_devices
from unified.core.errors import ArgumentError, UnifiedError
from unified.core.handles import CPU, AbstractTensorHandle, Array, Handle
from unified.core.opdef import Attrs, OpDef
from unified.core.origin import Origin, attributed_to, user_line
from unified.core.spec import TensorSpec, spec_of
from unified.eager.local import EagerContext

_Outputs = Future[tuple[Handle, ...]]


class PendingHandle(AbstractTensorHandle):
    """One output of an op that may not have run yet."""

    __slots__ = (
        "__weakref__",
        "_old",
        "_outputs",
        "_place",
        "_worker",
        "dtype",
        "shape",
        "token",
        "weak",
    )

    def __init__(self, spec: TensorSpec, worker: "_Worker", outputs: _Outputs, place: int) -> None:
        self.shape, self.dtype, self.weak, self.token = spec.shape, spec.dtype, spec.weak, None
        self._worker, self._outputs, self._place = worker, outputs, place
        #: What a tensor held before this, for as long as this may fail.
        self._old: list[Handle] = []

    def _replaces(self, old: Handle) -> None:
        if old.device == CPU and hasattr(type(old), "value"):
            kept = self._old = [old]
            self._outputs.add_done_callback(lambda done: None if done.exception() else kept.clear())

    @property
    def value(self) -> Any:
        """What eager kernels read. It waits."""
        return self._finished().value  # type: ignore[attr-defined]

    def _finished(self) -> Handle:
        handle: Handle = self
        while isinstance(handle, PendingHandle):
            error = handle._outputs.exception()
            undone = error is not None and error is not handle._worker.error and handle._old
            handle = handle._old[0] if undone else handle._outputs.result()[handle._place]
        return handle

    def numpy(self) -> Array:
        """The value, once it has been computed."""
        return self._finished().numpy()


class _Worker:
    """The thread, and what it shares with callers. It does not keep the context alive."""

    def __init__(self, max_in_flight: int) -> None:
        self.error: BaseException | None = None
        self._jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._room = threading.Semaphore(max_in_flight)
        self._thread: threading.Thread | None = None
        self._starting = threading.Lock()

    def submit(self, job: Callable[[], None]) -> None:
        with self._starting:
            if self._thread is None or not self._thread.is_alive():  # As after a fork.
                self._thread = threading.Thread(
                    target=self._work, name="unified-async", daemon=True
                )
                self._thread.start()
        self._room.acquire()
        self._jobs.put(job)

    def stop(self) -> None:
        self._jobs.put(None)

    def _work(self) -> None:
        while job := self._jobs.get():
            job()
            del job  # Or it would hold its operands while the thread is idle.
            self._room.release()


@frozen(eq=False)
class _AsyncOperation(AbstractOperation):
    eager: EagerContext
    op: OpDef
    attrs: Attrs
    worker: _Worker

    def execute(self, *handles: Handle) -> tuple[Handle, ...]:
        for handle in handles:
            if handle.device != CPU:
                raise mixed_devices(self.op.name, CPU, handle.device)
        specs = self.op.output_specs([spec_of(handle) for handle in handles], self.attrs)
        outputs, settings, origin = _Outputs(), contextvars.copy_context(), user_line()
        self.worker.submit(lambda: settings.run(self._run, handles, origin, outputs))
        return tuple([PendingHandle(spec, self.worker, outputs, i) for i, spec in enumerate(specs)])

    def _run(self, handles: tuple[Handle, ...], origin: Origin | None, outputs: _Outputs) -> None:
        worker = self.worker
        if (error := worker.error) is None:
            try:
                with self.eager, attributed_to(origin):
                    operation = self.eager.create_operation(self.op.name, **self.attrs)
                    outputs.set_result(operation.execute(*handles))
                    return
            except BaseException as raised:
                error = worker.error = raised
                if not isinstance(raised, UnifiedError) or raised.origin != origin:
                    raised.add_note(f"The op was queued at {origin}")
        outputs.set_exception(error)


class AsyncContext(ImmediateContext):
    """Queues each op, and gives its results' handles at once. A thread runs them in order.

    Reading a value waits for it. An op waits too while `max_in_flight` others are unfinished.
    After an op has failed no more run, and reading their results raises its error, until
    `clear_error` is called.
    """

    def __init__(self, *, max_in_flight: int = 256) -> None:
        super().__init__()
        if type(max_in_flight) is not int or max_in_flight < 1:
            raise ArgumentError(f"max_in_flight is a positive integer, not {max_in_flight!r}")
        self._eager, self._worker = EagerContext(), _Worker(max_in_flight)
        weakref.finalize(self, self._worker.stop)

    def build_operation(self, op: OpDef, attrs: Attrs) -> AbstractOperation:
        """An operation that infers its outputs' specs, and queues the kernel."""
        return _AsyncOperation(self._eager, op, attrs, self._worker)

    def _drain(self) -> None:
        done = threading.Event()
        self._worker.submit(done.set)
        done.wait()

    def sync(self) -> None:
        """Wait for every op so far, and raise the error of the one that failed, if any did."""
        self._drain()
        if self._worker.error is not None:
            raise self._worker.error

    def clear_error(self) -> None:
        """Let ops run again. A tensor whose update failed or never ran has its earlier value."""
        self._drain()
        self._worker.error = None
