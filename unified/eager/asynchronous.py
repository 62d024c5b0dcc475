"""`AsyncContext`: ops return at once, and run in order on a thread of their own."""

import contextvars
import weakref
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
from unified.eager.worker import Job, Worker


class PendingHandle(AbstractTensorHandle):
    """One output of an op that may not have run yet."""

    __slots__ = ("__weakref__", "_job", "_place", "_worker", "dtype", "shape", "token", "weak")

    def __init__(self, spec: TensorSpec, worker: Worker, job: Job, place: int) -> None:
        self.shape, self.dtype, self.weak, self.token = spec.shape, spec.dtype, spec.weak, None
        self._worker, self._job, self._place = worker, job, place

    def _replaces(self, old: Handle) -> None:
        if old.device == CPU and hasattr(type(old), "value"):
            self._job.replaced[self._place] = old
            if self._job.outputs:
                self._job.replaced.clear()

    @property
    def value(self) -> Any:
        """What eager kernels read. It waits."""
        return self._finished().value  # type: ignore[attr-defined]

    def _finished(self) -> Handle:
        handle: Handle = self
        while isinstance(handle, PendingHandle):
            job, place = handle._job, handle._place
            handle._worker.wait_for(job)
            if job.error is None:
                handle = job.outputs[place]
            elif job.error is not handle._worker.error and place in job.replaced:
                handle = job.replaced[place]
            else:
                raise job.error
        return handle

    def numpy(self) -> Array:
        """The value, once it has been computed."""
        return self._finished().numpy()


@frozen(eq=False)
class _AsyncOperation(AbstractOperation):
    eager: EagerContext
    op: OpDef
    attrs: Attrs
    worker: Worker

    def execute(self, *handles: Handle) -> tuple[Handle, ...]:
        for handle in handles:
            if handle.device != CPU:
                raise mixed_devices(self.op.name, CPU, handle.device)
        specs = self.op.output_specs([spec_of(handle) for handle in handles], self.attrs)
        settings, origin = contextvars.copy_context(), user_line()
        # Copied again, as the child of a fork may find the first copy entered.
        job = self.worker.submit(lambda: settings.copy().run(self._run, handles, origin))
        return tuple([PendingHandle(spec, self.worker, job, i) for i, spec in enumerate(specs)])

    def _run(self, handles: tuple[Handle, ...], origin: Origin | None) -> tuple[Handle, ...]:
        try:
            with self.eager, attributed_to(origin):
                operation = self.eager.create_operation(self.op.name, **self.attrs)
                operands = [x._finished() if isinstance(x, PendingHandle) else x for x in handles]
                return operation.execute(*operands)
        except BaseException as error:
            if not isinstance(error, UnifiedError) or error.origin != origin:
                error.add_note(f"The op was queued at {origin}")
            raise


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
        self._eager, self._worker = EagerContext(), Worker(max_in_flight)
        weakref.finalize(self, self._worker.stop)

    def build_operation(self, op: OpDef, attrs: Attrs) -> AbstractOperation:
        """An operation that infers its outputs' specs, and queues the kernel."""
        return _AsyncOperation(self._eager, op, attrs, self._worker)

    def sync(self) -> None:
        """Wait for every op so far, and raise the error of the one that failed, if any did."""
        self._worker.drain()
        if self._worker.error is not None:
            raise self._worker.error

    def clear_error(self) -> None:
        """Let ops run again. A tensor whose update failed or never ran has its earlier value."""
        self._worker.drain()
        self._worker.error = None
