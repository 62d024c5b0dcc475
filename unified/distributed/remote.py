"""`RemoteContext`: ops run on the workers of a Dask cluster, and their results stay there."""

import asyncio
import concurrent.futures
import math
import operator
import time
import uuid
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from attrs import frozen

from unified.core.context import AbstractOperation
from unified.core.devices import Device
from unified.core.errors import ArgumentError, DeviceError
from unified.core.handles import AbstractTensorHandle, Array, ArrayHandle, Handle
from unified.core.opdef import Attrs, OpDef, find_op
from unified.core.origin import user_line
from unified.core.process.cancellation import check_cancelled
from unified.core.process.locks import new_lock
from unified.core.spec import HasSpec, spec_of
from unified.distributed.lineage import Task, history_after
from unified.graph.function import GraphFunction

T = TypeVar("T")

_POLL_SECONDS = 0.25
_WARNING_THRESHOLD = "distributed.admin.large-graph-warning-threshold"
_configuring = new_lock()


class RemoteHandle(AbstractTensorHandle):
    """One of the outputs of a task."""

    __slots__ = ("__weakref__", "device", "dtype", "place", "shape", "task", "token", "weak")

    def __init__(self, device: "RemoteContext", like: HasSpec, task: Task, place: int) -> None:
        self.shape, self.dtype, self.weak, self.token = like.shape, like.dtype, like.weak, None
        self.device, self.task, self.place = device, task, place

    @property
    def outputs(self) -> Any:
        """The future of all the task's outputs."""
        return self.task.future

    def numpy(self) -> Array:
        """The value, fetched from its worker."""
        return ArrayHandle(self.device._fetch(self.task, self.place)).numpy()


@frozen(eq=False)
class _RemoteOperation(AbstractOperation):
    context: "RemoteContext"
    op: OpDef
    attrs: Attrs

    def execute(self, *handles: Handle) -> tuple[Handle, ...]:
        context, op = self.context, self.op
        context.check_operands(op.name, handles)
        specs = op.output_specs([spec_of(handle) for handle in handles], self.attrs)
        if op.transparent:
            passed = op.kernel(*handles, **self.attrs)
            handles = tuple(passed) if op.several_outputs else (passed,)
            if all(isinstance(handle, RemoteHandle) for handle in handles):
                return tuple(map(context._receive, handles))
            task = context._run(find_op("IdentityN"), {}, handles, specs)
        else:
            task = context._run(op, self.attrs, handles, specs)
        return tuple([RemoteHandle(context, spec, task, i) for i, spec in enumerate(specs)])


class RemoteContext(Device):
    """Runs each op, or graph function, as a task of a `distributed.Client`, and waits for it.

    Results stay on the cluster. `worker` is the address or name of the one to use; by default Dask
    chooses. Work that needs an absent worker raises after `worker_timeout` seconds.
    """

    def __init__(
        self, client: Any, worker: str | int | None = None, *, worker_timeout: float = 5
    ) -> None:
        if not hasattr(client, "run_on_scheduler"):
            raise ArgumentError(
                f"RemoteContext needs a distributed.Client, not {client!r}. Dask comes with the "
                '"cluster" extra: pip install ".[cluster]" in a clone of unified'
            )
        if not isinstance(worker_timeout, int | float) or not worker_timeout > 0:
            raise ArgumentError(f"worker_timeout is a number of seconds, not {worker_timeout!r}")
        self.client, self.worker, self._timeout = client, worker, worker_timeout
        self._where = f"worker={worker!r}" if worker is not None else "any worker"
        #: Two contexts for the same worker are the same device.
        self._identity = client.id, worker
        known = self._reaching_cluster(lambda: client.scheduler_info(n_workers=-1))["workers"]
        if worker is not None and worker not in (*known, *(x["name"] for x in known.values())):
            raise DeviceError(
                f"the cluster has no worker {worker!r}; it has: {', '.join(known) or 'none'}"
            )
        super().__init__()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RemoteContext) and other._identity == self._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def __repr__(self) -> str:
        return f"RemoteContext({self._where})"

    def build_operation(self, op: OpDef, attrs: Attrs) -> AbstractOperation:
        """An operation that submits a task."""
        return _RemoteOperation(self, op, attrs)

    def _receive(self, handle: Handle, *, lazily: bool = False) -> Handle:
        """A value on the same cluster goes from worker to worker."""
        if isinstance(handle, RemoteHandle) and handle.device.client is self.client:
            if lazily or handle.device == self:
                return RemoteHandle(self, handle, handle.task, handle.place)
            moved = self._run(find_op("IdentityN"), {}, [handle], [handle])
            return RemoteHandle(self, handle, moved, 0)
        return super()._receive(handle)

    def _submit(self, worker: str | int | None, function: Callable[..., Any], *args: object) -> Any:
        # A key of Dask's making starts a group of its own, which the scheduler never forgets.
        key, workers = ("unified", uuid.uuid4().hex), None if worker is None else [worker]
        return self._reaching_cluster(
            lambda: self.client.submit(function, *args, key=key, workers=workers)
        )

    def _fetch(self, task: Task, part: int | slice) -> Any:
        """Some of a task's outputs, in this process."""
        picked = self._submit(None, operator.getitem, task.future, part)

        async def download() -> Any:
            return await self.client.gather(picked, asynchronous=True)

        # The time-out of Dask's `result` would abandon the download, and each try start it again.
        try:
            loop = self._reaching_cluster(lambda: self.client.loop.asyncio_loop)
            downloading = asyncio.run_coroutine_threadsafe(download(), loop)
            return self._awaited(picked, downloading.result)
        finally:
            picked.release()  # It ends a download that we have given up.

    def _forget_history(self, task: Task) -> None:
        import dask.config

        outputs = self._fetch(task, slice(None))
        # The user could do nothing about Dask's warning. Its settings belong to all threads.
        with _configuring, dask.config.set({_WARNING_THRESHOLD: "1 PB"}):
            task.replace(self._submit(task.worker, tuple, list(outputs)))

    def _run(
        self, op: OpDef, attrs: Attrs, handles: Sequence[Handle], specs: Sequence[HasSpec]
    ) -> Task:
        """The task of an op whose outputs have these specs, once it has succeeded."""
        from unified.distributed import shipping

        try:
            work = (
                self._program(attrs["function"])
                if op.name == "Call"
                else shipping.Kernel(op, attrs)
            )
        except ArgumentError as error:
            raise DeviceError(f"{op.name} cannot run on {self}: {error.args[0]}") from None
        earlier = [*dict.fromkeys(x.task for x in handles if isinstance(x, RemoteHandle))]
        for task in filter(Task.is_worth_forgetting, earlier):
            self._forget_history(task)
        sources = [_source(handle) for handle in handles]
        places = [place for _, place in sources]
        arguments = work, places, user_line(), *(x for x, _ in sources)
        future = self._submit(self.worker, shipping.run, *arguments)
        if self._awaited(future, future.exception) is not None:
            self._awaited(future, future.result)  # Raises it, with its traceback.
        sent = [handle for handle in handles if not isinstance(handle, RemoteHandle)]
        return Task(future, self.worker, _bytes_in(specs), history_after(earlier), _bytes_in(sent))

    def _program(self, function: GraphFunction) -> Any:
        """The future of the function on the cluster. It is sent again only after a restart."""
        from unified.distributed import shipping

        sent = function._derived.get(self._identity)
        if sent is None or sent.status in ("cancelled", "error"):
            sent = self._submit(self.worker, shipping.itself, shipping.Program(function))
        return function._derived.put(self._identity, sent)

    def _reaching_cluster(self, call: Callable[[], T]) -> T:
        """Dask's failures to reach its cluster, as ours."""
        try:
            return call()
        except Exception as error:
            raise DeviceError(f"{self} cannot reach its cluster: {error!r}") from error

    def _awaited(self, task: Any, wait: Callable[[float], T]) -> T:
        """`wait` for a task, for as long as the workers that it needs are there."""
        from distributed import KilledWorker

        from unified.distributed.shipping import workers_awaited

        runnable = time.monotonic()
        while True:
            try:
                return wait(_POLL_SECONDS)
            except (KilledWorker, concurrent.futures.CancelledError) as error:
                raise DeviceError(f"{self} lost its work: {error!r}") from error
            except TimeoutError:
                if task.status == "error":
                    task.result()  # It may be the op's own.
            check_cancelled()
            absent = self._reaching_cluster(
                lambda: self.client.run_on_scheduler(workers_awaited, task.key)
            )
            runnable = runnable if absent else time.monotonic()
            if time.monotonic() - runnable > self._timeout:
                raise DeviceError(
                    f"{self} has waited {self._timeout} s for a worker that is not there "
                    f"({', '.join(sorted(set(absent)))}). What only that worker held is lost"
                )


def _bytes_in(specs: Sequence[HasSpec]) -> int:
    return sum(math.prod(map(operator.index, x.shape)) * x.dtype.itemsize for x in specs)


def _source(handle: Handle) -> tuple[Any, int]:
    """What holds an operand, and its place in that."""
    if isinstance(handle, RemoteHandle):
        return handle.outputs, handle.place
    if not hasattr(handle, "value"):
        raise handle.misplaced()
    return [handle.value], 0
