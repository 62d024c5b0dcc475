"""`RemoteContext`: ops run on the workers of a Dask cluster, and their results stay there."""

import concurrent.futures
import operator
import time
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
from unified.core.spec import HasSpec, spec_of
from unified.graph.function import GraphFunction

T = TypeVar("T")

_POLL_SECONDS = 0.25


class RemoteHandle(AbstractTensorHandle):
    """One of the outputs of a task."""

    __slots__ = ("__weakref__", "device", "dtype", "outputs", "place", "shape", "token", "weak")

    def __init__(self, device: "RemoteContext", like: HasSpec, outputs: Any, place: int) -> None:
        self.shape, self.dtype, self.weak, self.token = like.shape, like.dtype, like.weak, None
        self.device, self.outputs, self.place = device, outputs, place

    def numpy(self) -> Array:
        """The value, fetched from its worker."""
        client = self.device.client
        picked = self.device._reaching_cluster(
            lambda: client.submit(operator.getitem, self.outputs, self.place, pure=False)
        )
        return ArrayHandle(self.device._awaited(picked, picked.result)).numpy()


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
            outputs = context._run(find_op("IdentityN"), {}, handles)
        else:
            outputs = context._run(op, self.attrs, handles)
        return tuple([RemoteHandle(context, spec, outputs, i) for i, spec in enumerate(specs)])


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
                return RemoteHandle(self, handle, handle.outputs, handle.place)
            return RemoteHandle(self, handle, self._run(find_op("IdentityN"), {}, [handle]), 0)
        return super()._receive(handle)

    def _submit(self, function: Callable[..., Any], *args: object) -> Any:
        workers = None if self.worker is None else [self.worker]
        return self._reaching_cluster(
            lambda: self.client.submit(function, *args, workers=workers, pure=False)
        )

    def _run(self, op: OpDef, attrs: Attrs, handles: Sequence[Handle]) -> Any:
        """The future of the op's outputs, once it has succeeded."""
        from unified.distributed import shipping

        try:
            work = (
                self._program(attrs["function"])
                if op.name == "Call"
                else shipping.Kernel(op, attrs)
            )
        except ArgumentError as error:
            raise DeviceError(f"{op.name} cannot run on {self}: {error.args[0]}") from None
        sources = [_source(handle) for handle in handles]
        places = [place for _, place in sources]
        task = self._submit(shipping.run, work, places, user_line(), *(x for x, _ in sources))
        if self._awaited(task, task.exception) is not None:
            self._awaited(task, task.result)  # Raises it, with its traceback.
        return task

    def _program(self, function: GraphFunction) -> Any:
        """The future of the function on the cluster. It is sent again only after a restart."""
        from unified.distributed import shipping

        sent = function._derived.get(self._identity)
        if sent is None or sent.status in ("cancelled", "error"):
            sent = self._submit(shipping.itself, shipping.Program(function))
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


def _source(handle: Handle) -> tuple[Any, int]:
    """What holds an operand, and its place in that."""
    if isinstance(handle, RemoteHandle):
        return handle.outputs, handle.place
    if not hasattr(handle, "value"):
        raise handle.misplaced()
    return [handle.value], 0
