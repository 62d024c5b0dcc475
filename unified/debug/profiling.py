"""`profile`: a context that times each op, and each fused kernel of the functions that run."""

import json
import os
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

from attrs import frozen, mutable

from unified.core.context import AbstractOperation, current_frame
from unified.core.errors import TracingError
from unified.core.handles import Handle
from unified.core.interrupts import afterwards, contextmanager
from unified.core.opdef import Attrs, OpDef
from unified.core.origin import Origin, user_line
from unified.core.wrapping import WrappingContext
from unified.debug.sampling import Sampler, Samples
from unified.graph.executable import Clock, Progress
from unified.graph.function import GraphFunction
from unified.graph.ir import Graph, Node

#: The table counts every event, but only this many are kept for the trace.
MOST_EVENTS = 200_000
_ROWS_SHOWN = 20


@dataclass
class Row:
    """One op, fused kernel or function at one place in the program."""

    __module__ = "unified.types"

    name: str
    #: The user's lines that it comes from.
    lines: tuple[str, ...]
    calls: int = 0
    #: The time in it, without that in the rows under it.
    seconds: float = 0.0


#: What a row stands for: its name, and where each of its ops comes from.
_Place: TypeAlias = tuple[str, *tuple[Origin | None, ...]]


def _place_of(nodes: Sequence[Node]) -> _Place:
    name = ", ".join(dict.fromkeys(node.op_type for node in nodes))
    return name, *[node.origin for node in nodes]


def _new_row(place: _Place) -> Row:
    name, *origins = place
    return Row(name, tuple(dict.fromkeys(str(origin) for origin in origins if origin)))


@mutable
class _Open:
    key: object
    start: float
    inside: float = 0.0


class _Event(NamedTuple):
    row: Row
    start: float
    seconds: float
    thread: int


_Event.__module__ = "unified.types"


class Profile:
    """What ran in a `with un.profile()` block. Print it for a table."""

    __module__ = "unified.types"

    _samples: Sequence[Samples] = ()

    def __init__(self) -> None:
        self._rows: dict[_Place, Row] = {}
        self._events: list[_Event] = []
        self._open: dict[int, list[_Open]] = {}
        self._clocked: dict[Graph, GraphFunction] = {}
        self._start = time.perf_counter()

    @property
    def graphs(self) -> list[Graph]:
        """The graph of each function that ran."""
        return list(self._clocked)

    @property
    def rows(self) -> list[Row]:
        """Each with `name`, `lines`, `calls` and `seconds`; the slowest first."""
        rows = {place: replace(row) for place, row in self._rows.items()}
        for loop, steps in self._sampled_steps().items():
            if (whole := rows.get(loop)) is None:
                continue  # It has not ended.
            # The loop's own time is shared among its steps, as they were found running.
            seconds, total = self._rows[loop].seconds, sum(found for _, _, found in steps)
            for place, calls, found in steps:
                row = rows.setdefault(place, _new_row(place))
                row.calls += calls
                row.seconds += seconds * found / (total or 1)
            whole.seconds = 0.0 if total else seconds
        return sorted(rows.values(), key=lambda row: -row.seconds)

    def _sampled_steps(self) -> dict[_Place, list[tuple[_Place, int, int]]]:
        """By loop, the steps that have run, each with its calls and its samples."""
        loops: dict[_Place, list[tuple[_Place, int, int]]] = {}
        for samples in self._samples:
            steps, _, calls = samples.progress
            for step, count, found in zip(steps, calls.tolist(), samples.counts, strict=True):
                if count:
                    entry = _place_of(step.nodes), count, found
                    loops.setdefault(_place_of(step.loop), []).append(entry)
        return loops

    def __repr__(self) -> str:
        rows = self.rows
        total, lines = sum(row.seconds for row in rows), [f"{'ms':>10} {'%':>5} {'calls':>7}  what"]
        for row in rows[:_ROWS_SHOWN]:
            share = 100 * row.seconds / (total or 1)
            lines.append(f"{1e3 * row.seconds:10.3f} {share:5.1f} {row.calls:7}  {row.name}")
            lines += [f"{'':28}{line}" for line in row.lines[-2:]]
        if len(rows) > _ROWS_SHOWN:
            lines.append(f"and {len(rows) - _ROWS_SHOWN} more")
        return "\n".join(lines)

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Write the events as JSON, for chrome://tracing or Perfetto."""
        # Perfetto drops an id of over 32 bits, and Python's ids are addresses.
        threads = dict.fromkeys(event.thread for event in self._events)
        numbers = {thread: number for number, thread in enumerate(threads, 1)}
        events = [
            {"name": row.name, "ph": "X", "pid": os.getpid(), "tid": numbers[thread]}
            | {
                "ts": 1e6 * (start - self._start),
                "dur": 1e6 * seconds,
                "args": {"lines": row.lines},
            }
            for row, start, seconds, thread in self._events
        ]
        with open(path, "w", encoding="utf-8") as file:
            json.dump({"traceEvents": events}, file)

    def _begin(self, key: object) -> None:
        self._open.setdefault(threading.get_ident(), []).append(_Open(key, time.perf_counter()))

    def _end(self, key: object, place: _Place, end: float) -> None:
        stack = self._open[thread := threading.get_ident()]
        while (opened := stack.pop()).key is not key:
            pass  # A step that raised never ended.
        if (row := self._rows.get(place)) is None:
            row = self._rows[place] = _new_row(place)
        row.calls += 1
        row.seconds += end - opened.start - opened.inside
        if len(self._events) < MOST_EVENTS:
            self._events.append(_Event(row, opened.start, end - opened.start, thread))
        if stack:  # Nor is this bookkeeping the caller's own time.
            stack[-1].inside += time.perf_counter() - opened.start

    def _with_clocks(self, function: GraphFunction, clock: Clock) -> GraphFunction:
        """The same function, compiled to time its steps."""
        if function.graph not in self._clocked:
            clocked = function._executable.clocked(clock)
            timed = function._with_graph(function.graph)
            vars(timed).update(_executable=clocked, _derived=function._derived)
            self._clocked[function.graph] = timed
        return self._clocked[function.graph]


@frozen(eq=False)
class _Clock:
    """See `Clock`."""

    profile: Profile
    sampler: Sampler

    def read(self, nodes: Sequence[Node], begins: bool) -> None:
        if begins:
            self.profile._begin(nodes)
        else:
            end = time.perf_counter()
            self.profile._end(nodes, _place_of(nodes), end)

    def sample(self, progress: Progress) -> None:
        self.profile._samples = [*self.profile._samples, self.sampler.watch(progress)]


@frozen(eq=False)
class _TimedOperation(AbstractOperation):
    outer: AbstractOperation
    name: str
    profile: Profile

    def execute(self, *handles: Handle) -> tuple[Handle, ...]:
        origin, key = user_line(), object()
        self.profile._begin(key)
        try:
            return self.outer.execute(*handles)
        finally:
            self.profile._end(key, (self.name, origin), time.perf_counter())


class _ProfilingContext(WrappingContext):
    def __init__(self, profile: Profile, sampler: Sampler) -> None:
        super().__init__()
        self._profile, self._clock = profile, _Clock(profile, sampler)

    def build_operation(self, op: OpDef, attrs: Attrs) -> AbstractOperation:
        if op.transparent:
            return self.outer_operation(op, attrs)
        name = op.name
        if name == "Call":
            function = attrs["function"]
            name = f"function {function.name}"
            attrs = {"function": self._profile._with_clocks(function, self._clock)}
        return _TimedOperation(self.outer_operation(op, attrs), name, self._profile)


@contextmanager
def profile() -> Iterator[Profile]:
    """Time what runs in the block: each eager op, and each op or fused kernel of a traced function.

    The small steps inside a compiled loop are sampled, and share the loop's time. Functions are
    compiled again for this, which is not counted.
    """
    if current_frame().tracing:
        raise TracingError("profile times what runs; put it around the call of the traced function")
    collected, sampler = Profile(), Sampler()
    with afterwards(sampler.stop), _ProfilingContext(collected, sampler):
        yield collected
