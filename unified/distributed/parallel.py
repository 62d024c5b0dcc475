"""`ParallelContext`: a tensor has one component for each of several contexts."""

import contextvars
import functools
import itertools
import math
import queue
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from attrs import frozen

from unified.core import watchers
from unified.core.context import AbstractContext, AbstractOperation, current_frame
from unified.core.devices import Device
from unified.core.errors import ArgumentError, ComponentsDifferError, ShapeError, TracingError
from unified.core.handles import AbstractTensorHandle, Array, Handle
from unified.core.opdef import Attrs, OpDef
from unified.core.origin import attributed_to, user_line
from unified.core.process.cancellation import cancel_on, cancelling_events
from unified.core.spec import spec_of
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, as_tensor, boxes, execute, unbox
from unified.distributed import collectives
from unified.eager.local import EagerContext

# Below this many elements, starting threads would take longer than a plain op does.
_LEAST_THREADED_SIZE = 100_000


class ParallelHandle(AbstractTensorHandle):
    """One value for each context. All have the same shape and dtype."""

    __slots__ = ("__weakref__", "components", "device", "dtype", "shape", "token", "weak")

    def __init__(self, device: "ParallelContext", components: Sequence[Handle]) -> None:
        self.device, self.components, self.token = device, components, None
        first = components[0]
        self.shape, self.dtype, self.weak = first.shape, first.dtype, first.weak

    def numpy(self) -> Array:
        """The value, if every component has the same."""
        first, *others = [component.numpy() for component in self.components]
        if not all(np.array_equal(first, other, equal_nan=True) for other in others):
            raise ComponentsDifferError(
                f"the components of this {spec_of(self)} tensor differ, so it has no one value; "
                "use context.unpack(x) for each, or un.all_reduce(x, ...) to combine them"
            )
        return first


def _as_array(handle: Handle) -> Handle:
    return execute("Cast", handle, dtype=handle.dtype)[0] if handle.weak else handle


def _all_at_once(calls: Sequence[Callable[[], Any]]) -> list[Any]:
    """The results. The first failure is raised without waiting, and cancels the others."""
    finished: queue.SimpleQueue[tuple[int, Any, BaseException | None]] = queue.SimpleQueue()
    failed, origin = threading.Event(), user_line()
    events = (*cancelling_events(), failed)

    def run(place: int) -> None:
        cancel_on(*events)
        try:
            with attributed_to(origin):
                finished.put((place, calls[place](), None))
        except BaseException as error:
            finished.put((place, None, error))

    results = [None] * len(calls)
    try:
        for place in range(len(calls)):
            settings = contextvars.copy_context()
            threading.Thread(target=settings.run, args=(run, place), daemon=True).start()
        for _ in calls:
            place, results[place], error = finished.get()
            if error is not None:
                raise error
    finally:
        failed.set()
    return results


@frozen(eq=False)
class _ParallelOperation(AbstractOperation):
    context: "ParallelContext"
    op: OpDef
    attrs: Attrs

    def execute(self, *handles: Handle) -> tuple[Handle, ...]:
        context, op = self.context, self.op
        context.check_operands(op.name, handles)
        if collectives.is_collective(op, self.attrs):
            with context:
                return collectives.run(op, self.attrs, handles, context._combine)
        operands = (
            zip(*map(context._components, handles), strict=True)
            if handles
            else [()] * len(context.contexts)
        )
        calls = [
            functools.partial(self._run, *pair)
            for pair in zip(context.contexts, operands, strict=True)
        ]
        may_be_slow = op.stateful or not op.reusable or op.unroll
        if may_be_slow or any(math.prod(x.shape) >= _LEAST_THREADED_SIZE for x in handles):
            results = _all_at_once(calls)
        else:
            results = [call() for call in calls]
        return tuple([ParallelHandle(context, each) for each in zip(*results, strict=True)])

    def _run(self, component: AbstractContext, handles: Sequence[Handle]) -> tuple[Handle, ...]:
        with self.context._ground, component:
            return component.create_operation(self.op.name, **self.attrs).execute(*handles)


class ParallelContext(Device):
    """Runs each op, or graph function, on all of these contexts at once.

    A tensor has one component for each. An ordinary tensor counts as the same in all.
    """

    def __init__(self, contexts: Sequence[AbstractContext]) -> None:
        given = tuple(contexts) if isinstance(contexts, Sequence) else ()
        if not given or not all(isinstance(each, AbstractContext) for each in given):
            raise ArgumentError(
                f"ParallelContext takes a list of contexts, such as [un.EagerContext(), "
                f"un.EagerContext()], not {contexts!r}"
            )
        super().__init__()
        self.contexts = given
        #: Entered under each component, so that one which wraps its parent does not wrap this.
        self._ground = EagerContext()

    def __repr__(self) -> str:
        names = [str(x) if isinstance(x, Device) else type(x).__name__ for x in self.contexts]
        return f"ParallelContext([{', '.join(names)}], at {id(self):#x})"

    def build_operation(self, op: OpDef, attrs: Attrs) -> AbstractOperation:
        """An operation that runs the op on each component."""
        return _ParallelOperation(self, op, attrs)

    def pack(self, values: Iterable[TensorLike]) -> Tensor:
        """The tensor whose components are these, each moved to its context."""
        if len(values := list(values)) != len(self.contexts):
            raise ArgumentError(
                f"pack needs a value for each of {len(self.contexts)} contexts, not {len(values)}"
            )
        given = [self._exported(x, "packing") if isinstance(x, Tensor) else x for x in values]
        with self._ground:
            handles = [_as_array(unbox(x)) for x in given]
        if len(specs := dict.fromkeys(map(spec_of, handles))) > 1:
            raise ShapeError(
                f"components have one shape and dtype, not {' and '.join(map(str, specs))}"
            )
        moved = [x._receive(handle) for x, handle in zip(self.contexts, handles, strict=True)]
        return Tensor(ParallelHandle(self, moved))

    def unpack(self, tensor: TensorLike) -> list[Tensor]:
        """The components of a tensor."""
        handle = self._exported(as_tensor(tensor), "unpacking")._handle
        self.check_operands("unpack", (handle,))
        return boxes(self._components(handle))

    def device_ids(self) -> Tensor:
        """The tensor whose components are 0, 1, 2 and so on, counted through nested contexts."""
        return self._numbered(itertools.count())

    def _numbered(self, numbers: Iterator[int]) -> Tensor:
        return self.pack(
            x._numbered(numbers) if isinstance(x, ParallelContext) else next(numbers)
            for x in self.contexts
        )

    def sync(self) -> None:
        """`sync` on each asynchronous component."""
        for context in self.contexts:
            getattr(context, "sync", lambda: None)()

    def clear_error(self) -> None:
        """`clear_error` on each asynchronous component."""
        for context in self.contexts:
            getattr(context, "clear_error", lambda: None)()

    def _exported(self, tensor: Tensor, action: str) -> Tensor:
        if current_frame().tracing:
            raise TracingError(f"{action} cannot be traced; do it outside the function")
        repair = (
            "Do it outside the tape, or to un.stop_gradient(x); un.all_reduce is differentiable"
        )
        watchers.refuse_export(current_frame(), handle := tensor.handle, action, repair)
        return Tensor(handle)

    def _components(self, handle: Handle) -> Sequence[Handle]:
        if isinstance(handle, ParallelHandle) and handle.device is self:
            return handle.components
        return [handle] * len(self.contexts)

    def _leaves(
        self, handles: Sequence[Handle]
    ) -> Iterator[tuple[AbstractContext, Sequence[Handle]]]:
        """Each context at the bottom of the nesting, with its part of these values."""
        parts = zip(*map(self._components, handles), strict=True)
        for context, own in zip(self.contexts, parts, strict=True):
            yield from (
                context._leaves(own) if isinstance(context, ParallelContext) else [(context, own)]
            )

    def _spread(self, handle: Handle) -> Handle:
        components = [
            x._spread(handle) if isinstance(x, ParallelContext) else x._receive(handle, lazily=True)
            for x in self.contexts
        ]
        return ParallelHandle(self, components)

    def _combine(self, handles: Sequence[Handle], reduction: str) -> tuple[Handle, ...]:
        """Reduce on the first context, so that all get the same bits."""
        leaves = list(self._leaves(handles))
        home = leaves[0][0]
        gathered = [home._receive(handle, lazily=True) for _, own in leaves for handle in own]
        fold = collectives.folding(reduction, tuple(map(spec_of, handles)), len(leaves))
        with self._ground, home:
            totals = home.create_operation("Call", function=fold).execute(*gathered)
        return tuple(map(self._spread, totals))
