"""`un.function`: the trace cache, and the choice of how a call runs."""

import functools
import sys
import time
import types
import warnings
from collections.abc import Callable, Container, Hashable, Iterable, Sequence
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, cast, overload

import numpy as np

from unified.core import tree, watchers
from unified.core.context import current_frame, in_scope, stack
from unified.core.errors import ArgumentError
from unified.core.failures import current_failure, failing
from unified.core.handles import ArrayHandle
from unified.core.implementations import check_implementation
from unified.core.origin import Origin, user_line
from unified.core.process.config import config, current_settings
from unified.core.process.metrics import counters, trace_seconds
from unified.core.process.progress import showing_progress
from unified.core.scope import OUTERMOST, Scope, watch_writes
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor
from unified.core.tensor.callbacks import is_converted
from unified.core.tensor.dispatch import box, boxes, execute
from unified.core.tensor.stale import release
from unified.core.tensor.views import warn_of_layout
from unified.core.warnings import FrozenRandomWarning, warn
from unified.core.wrapping import inspector, note_results
from unified.eager.local import EagerContext
from unified.function.call import Call
from unified.function.entries import (
    MOST_VARIANTS,
    Entry,
    History,
    StatefulEntry,
    new_entry,
    trial_entries,
)
from unified.function.lost_writes import arrays_written, warn_of_lost_writes, write_to_arrays
from unified.function.methods import State, States
from unified.function.shortcut import MISS, Shortcut, runs_before_shortcut, shortcut
from unified.function.signature import Parameters
from unified.function.traced import TracedFunction
from unified.graph.capture import Trace, result_handles
from unified.graph.context import create_tracing_context
from unified.graph.function import GraphFunction
from unified.state.carrying import HeldState, WithState
from unified.state.places import all_hold

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R")

TRACES_BEFORE_WARNING = 8
_MOST_SHORTCUTS = 3

_top = stack.get
_IMMUTABLE = frozenset({float, complex})
_BORROWED = _IMMUTABLE | {np.ndarray}


class RetracingWarning(UserWarning):
    """A function is being traced again and again, which is slow."""


class Function(Generic[P, R]):
    """A Python function that is traced once for each kind of call. See `un.function`."""

    __module__ = "unified.types"

    def __init__(self, python: Callable[P, R], options: dict[str, Any]) -> None:
        functools.update_wrapper(self, python, updated=())
        self._python, self._options = python, options
        self._name: str = getattr(python, "__name__", type(python).__name__)
        self._implementation: str | None = options["implementation"]
        self._parameters = Parameters(python, options["static"], options["input_signature"])
        self._history = History()
        self._is_converted = is_converted(python)
        #: The state for each object that it is a method of. Bound to one, it shares this.
        self._methods = States()
        #: The keys of the places in Python's state that are among its arguments.
        self._carried: frozenset[Hashable] = frozenset()

    @property
    def trace_count(self) -> int:
        """How many times the Python function has been traced."""
        return self._history.count

    def __repr__(self) -> str:
        return f"<unified function {self._name}>"

    def __reduce__(self) -> Any:
        qualified = getattr(self, "__qualname__", "")
        found: Any = sys.modules.get(self.__module__)
        for name in qualified.split("."):
            found = getattr(found, name, None)
        if found is self:
            return qualified  # It decorates a definition, whose name now means this object.
        return Function, (self._python, self._options)

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(
        self: "Function[Concatenate[Any, Q], R]", instance: object, owner: type | None = None
    ) -> "Function[Q, R]": ...
    def __get__(self, instance: object, owner: type | None = None) -> "Function[..., R]":
        """As a method, the function has separate traces for each object."""
        if instance is None:
            return self
        method = types.MethodType(self._python, instance)
        if (state := self._methods.get(instance)) is None:
            # Positions count `self`, as in the definition; the bound method no longer has it.
            static = [
                x - 1 if isinstance(x, int) else x
                for x in self._options["static"]
                if x not in (0, "self")
            ]
            state = State(vars(Function(method, self._options | {"static": static})))
            del state["_python"], state["__wrapped__"]
            state["_methods"] = self._methods
            self._methods.put(instance, state)
        bound = object.__new__(Function)
        vars(bound).update(state, _python=method, __wrapped__=method)
        return bound

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Run the trace that fits these arguments, tracing first if there is none."""
        frame, settings = _top()[0], current_settings()
        if (
            type(frame.context) is not EagerContext
            or frame.scope is not OUTERMOST
            or watchers.recording
            or settings.run_eagerly
        ):
            return self._run_indirectly(args, kwargs)
        kind: Hashable = self._implementation or settings.tracing_implementation
        shortcuts = self._history.shortcuts.get(
            (kind, frame.failure) if frame.failure else kind, ()
        )
        # Arguments that a shortcut takes as they are fit the input signature, so need no preparing.
        for run in shortcuts:
            result: R = run(args, kwargs)
            if result is not MISS:
                counters.cache_hits += 1
                return result
        return self._run_trace(args, kwargs, shortcuts, direct=True)

    def _run_indirectly(self, args: tuple[object, ...], kwargs: dict[str, object]) -> R:
        """A call that some context has to see, or that is not to be traced."""
        frame = current_frame()
        if frame.wrappers and (listener := inspector(frame)):
            listener.ran_op_by_op()
            if listener.calls_plain_python:
                return cast(Callable[..., R], self._python)(*args, **kwargs)
            return self._run_python(args, kwargs)
        if config.run_eagerly:
            return self._run_python(args, kwargs)
        return self._run_trace(args, kwargs, (), direct=False)

    def _run_trace(
        self,
        args: tuple[object, ...],
        kwargs: dict[str, object],
        shortcuts: Iterable[Shortcut],
        *,
        direct: bool,
    ) -> R:
        """The general way through a call. It is `direct` under the plain eager context."""
        result: R
        if self._parameters.are_declared:
            args, kwargs = self._parameters.prepare(args, kwargs)
            for run in shortcuts:
                if (result := run(args, kwargs)) is not MISS:
                    counters.cache_hits += 1
                    return result
        call, entry = self._call_and_entry(args, kwargs, self._carried)
        if isinstance(entry, StatefulEntry):
            return self._run_with_state(entry, args, kwargs)
        for place in entry.assignments:
            place.restore()
        if (traced := entry.trace).written or traced.lost_updates or entry.changed_arguments:
            arrays = arrays_written(call, traced.written) if self._is_converted else {}
            lost = [position for position in traced.written if position not in arrays]
            warn_of_lost_writes(
                self._name,
                self._parameters,
                call,
                lost,
                traced.lost_updates,
                entry.changed_arguments,
            )
            if arrays:
                for position, array in arrays.items():
                    warn_of_layout(self._name, traced.reshapes.get(position, ()), array)
                result = traced.call(tensors := call.tensors())
                write_to_arrays(arrays, tensors)
                return result
        if entry.labels is not None:
            entry.labels.check(call.marks)
            result = entry.trace.call(call.tensors())
            entry.labels.mark_result(result, call.marks)
            return result
        if not direct or TensorSpec in map(type, call.inputs):
            result = entry.trace.call(call.tensors())
            return result
        entry = entry.for_sizes_of(call)
        if (stages := entry.trace.stages) is not None:
            # Running in stages copies the NumPy arguments, so it has to save more than that.
            arrays_bytes = sum(x.nbytes for x in call.inputs if type(x) is np.ndarray)
            if arrays_bytes < stages.saved_bytes:
                result = entry.trace.call(call.tensors())
                return result
        result = _run_directly(entry.trace, call)
        self._offer_shortcut(self._implementation or config.tracing_implementation, entry, call)
        return result

    def _run_with_state(
        self, entry: StatefulEntry, args: tuple[object, ...], kwargs: dict[str, object]
    ) -> R:
        """Run as a function of the places that it rebinds too, and then rebind them."""
        inner = object.__new__(Function)
        vars(inner).update(vars(self), _history=entry.history)
        inner._python = WithState(self._python, entry.slots)
        inner._parameters = self._parameters.undeclared()
        inner._carried = self._carried | {slot.key for slot in entry.slots}
        # A converted function passes its writes back to the arrays themselves.
        state = HeldState(entry.slots, self._name, copies_arrays=not self._is_converted)
        count = entry.history.count
        result: R
        # The state of a function around this one, if it has any, goes in under its own keyword.
        result, changed = inner(*args, **kwargs, **{inner._python.keyword: state.values})
        self._history.count += entry.history.count - count
        state.update(changed)
        return result

    def _call(
        self, args: tuple[object, ...], kwargs: dict[str, object], by_capture: Container[int] = ()
    ) -> Call:
        call = Call(args, kwargs, by_capture)
        if self._parameters.open_shapes:
            call.declare(self._parameters.open_shapes)
        return call

    def _offer_shortcut(self, implementation: str, entry: Entry, call: Call) -> None:
        # Arrays and tensors share a trace, but a shortcut takes only one or the other.
        kinds = tuple(map(type, call.leaves))
        runs, run = entry.shortcuts.get(kinds, (0, None))
        if runs + 1 == runs_before_shortcut(entry.trace, call):
            run = shortcut(entry.trace, call, [*entry.guards, *entry.assignments])
        if len(entry.shortcuts) > _MOST_SHORTCUTS and kinds not in entry.shortcuts:
            entry.shortcuts.clear()
        entry.shortcuts[kinds] = runs + 1, run
        kind = (implementation, failure) if (failure := current_failure()) else implementation
        known = self._history.shortcuts.get(kind) or []
        if run and run not in known:
            self._history.shortcuts.put(kind, [run, *known][:_MOST_SHORTCUTS])

    def trace(self, /, *args: object, **kwargs: object) -> GraphFunction:
        """The graph function for arguments like these. A `TensorSpec` may stand for a tensor."""
        if self._parameters.are_declared:
            args, kwargs = self._parameters.prepare(
                args if args or kwargs else self._parameters.declared_arguments(), kwargs
            )
        with failing(None):  # The graph follows the state at each of its own calls.
            call, entry = self._call_and_entry(args, kwargs, None)
        assert isinstance(entry, Entry)
        if entry.is_random:
            warn(
                f"{self._name} {entry.advanced[0]}, which happens only while tracing, so this "
                "graph has fixed numbers. Draw from un.random.default_rng, or pass them in",
                FrozenRandomWarning,
            )
        if entry.labels is not None:
            entry.labels.check(call.marks)
        return TracedFunction(entry.trace, call, self._parameters)

    def _call_and_entry(
        self,
        args: tuple[object, ...],
        kwargs: dict[str, object],
        carried: frozenset[Hashable] | None,
    ) -> tuple[Call, Entry | StatefulEntry]:
        call = self._call(args, kwargs)
        entry = self._entry(call, carried)
        if isinstance(entry, Entry) and (by_capture := entry.to_capture(call)):
            call = self._call(args, kwargs, by_capture)
            entry = self._entry(call, carried)
        for warning in entry.stale_reads if isinstance(entry, Entry) else ():
            release(warning)
        return call, entry

    def _entry(self, call: Call, carried: frozenset[Hashable] | None) -> Entry | StatefulEntry:
        key = (self._implementation or config.tracing_implementation, call.key, current_failure())
        outdated = self._history.entries.get(key)
        trial = trial_entries(self._history, key)
        for entry in (trial or []) + (outdated or []):
            if all_hold(entry.guards) and (carried is not None or isinstance(entry, Entry)):
                if isinstance(entry, Entry):  # The other kind is counted by its own traces.
                    counters.cache_hits += 1
                return entry
        start, context = time.perf_counter(), create_tracing_context(self._name, key[0])
        paths = self._parameters.paths(call)
        with showing_progress(f"tracing {self._name}"):
            entry = new_entry(self._python, call, paths, context, self._name, carried)
        if trial is not None:
            if isinstance(entry, StatefulEntry) or not entry.advanced:
                trial[:] = [entry, *trial][:MOST_VARIANTS]
            return entry
        # Threads that meet a new signature together each trace it, which is no fault of the caller.
        raced = self._history.entries.get(key) is not outdated
        if isinstance(entry, StatefulEntry) or not entry.advanced:
            self._history.entries.put(key, [entry, *(outdated or ())][:MOST_VARIANTS])
        if isinstance(self._python, types.MethodType):
            self._methods.avoid_keeping_alive(self._python.__self__)
        if isinstance(entry, Entry):
            counters.traces += 1
            trace_seconds.add(time.perf_counter() - start)
            if not raced:
                self._count_trace(call, entry, outdated or [])
        return entry

    def _count_trace(
        self, call: Call, entry: Entry, outdated: Sequence[Entry | StatefulEntry]
    ) -> None:
        history = self._history
        described = dict(zip(self._parameters.paths(call), map(str, call.roles), strict=True))
        last, history.last = history.last, described
        history.count += 1
        if history.count != TRACES_BEFORE_WARNING:
            return
        if entry.advanced:
            changes = [f"it {action}" for action in entry.advanced]
        elif outdated:
            changes = [f"{x.path} was {x.verb}" for x in outdated[0].guards if not x.holds()]
        else:
            changes = [
                f"{path} was {last.get(path, 'absent')} and is now {now}"
                for path, now in described.items()
                if last.get(path) != now
            ]
        filename, line, _ = user_line() or Origin("<unknown>", 0)
        warnings.warn_explicit(
            f"{self._name} has been traced {history.count} times, which is slow. This time "
            f"{'; '.join(changes[:3]) or 'the containers or the settings changed'}. "
            "Pass values that vary as arrays or floats of one shape, or keep them in a un.Variable",
            RetracingWarning,
            filename,
            line,
        )

    def _run_python(self, args: tuple[object, ...], kwargs: dict[str, object]) -> R:
        """Run untraced, but convert arguments and results, and write back, as a trace would."""
        if self._parameters.are_declared:
            args, kwargs = self._parameters.prepare(args, kwargs)
        call = Call(args, kwargs)
        tensors = call.tensors()
        logs = list(map(watch_writes, tensors))
        with in_scope(Scope(current_frame().scope)) as scope:
            results, structure = result_handles(call.invoke(self._python, tensors))
            scope.commit()
        written = [position for position, log in enumerate(logs) if log.latest]
        arrays = arrays_written(call, written) if self._is_converted else {}
        write_to_arrays(arrays, tensors)
        lost = [position for position in written if position not in arrays]
        warn_of_lost_writes(self._name, self._parameters, call, lost, (), call.changed_arguments)
        result: R = tree.unflatten(structure, boxes(execute("IdentityN", *results)))
        return note_results(result)


def _run_directly(traced: Trace, call: Call) -> Any:
    """What `traced.call` does under the plain eager context, without going through it."""
    function = traced.function
    inputs: list[Any] = [*call.inputs, *traced.captured]
    if function._has_unknown_sizes:
        run, borrows = function._sized.prepare_for(inputs), function._sized.borrows_arguments
    else:
        run, borrows = function._executable.run, function._executable.borrows_arguments
    if any(isinstance(x, Tensor) and x._is_stale(OUTERMOST) for x in inputs):
        return traced.call(call.tensors())  # That sees to views that are out of date.
    plain = _BORROWED if borrows else _IMMUTABLE
    try:
        values = [x if type(x) in plain else x._handle.value for x in inputs]
    except AttributeError:  # An array to copy first, or something that is an error.
        values = None
    if values is None:  # Outside the handler, which would show in the traceback of any error.
        return traced.call(call.tensors())
    outputs = [box(ArrayHandle(value), OUTERMOST) for value in run(*values)]
    return (
        traced.deliver(inputs, outputs)
        if traced.written
        else tree.unflatten(traced.structure, outputs)
    )


@overload
def function(
    fn: Callable[P, R],
    *,
    input_signature: Sequence[tree.Tree] | None = None,
    static: int | str | Iterable[int | str] = (),
    implementation: str | None = None,
) -> Function[P, R]: ...
@overload
def function(
    *,
    input_signature: Sequence[tree.Tree] | None = None,
    static: int | str | Iterable[int | str] = (),
    implementation: str | None = None,
) -> Callable[[Callable[P, R]], Function[P, R]]: ...
def function(
    fn: Callable[P, R] | None = None,
    *,
    input_signature: Sequence[tree.Tree] | None = None,
    static: int | str | Iterable[int | str] = (),
    implementation: str | None = None,
) -> Function[P, R] | Callable[[Callable[P, R]], Function[P, R]]:
    """Trace `fn` into a graph function, once for each kind of call. Also a decorator.

    Arrays, tensors and Python floats are traced. Other arguments, and those whose names or
    positions are in `static`, are fixed in the trace, so each new value traces again.
    `input_signature` gives a `TensorSpec` for each other argument, which calls must then fit;
    where it has None or a name for a size, one trace serves every size.
    `implementation` overrides `un.config.tracing_implementation`.

    Tensors that `fn` closes over are read on every call. Writes to them, or to tensor arguments,
    are written back once the call has succeeded.
    """
    options: dict[str, Any] = {
        "input_signature": input_signature,
        "static": [static] if isinstance(static, int | str) else list(static),
        "implementation": None if implementation is None else check_implementation(implementation),
    }
    if fn is None:
        decorator = functools.partial(function, **options)
        return cast(Callable[[Callable[P, R]], Function[P, R]], decorator)
    if not callable(fn):
        raise ArgumentError(f"un.function needs a function, not a {type(fn).__name__}")
    return Function(fn, options)
