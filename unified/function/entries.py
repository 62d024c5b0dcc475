"""What `un.function` keeps of each trace, and making one."""

from collections.abc import Callable, Hashable, Sequence, Set
from contextvars import ContextVar

from attrs import evolve, field, mutable

from unified.core import tree
from unified.core.errors import LeakError
from unified.core.failures import keeping_errstate
from unified.core.interrupts import Block, setting
from unified.core.process.caches import Cache
from unified.core.tensor import Tensor
from unified.core.tensor.stale import HeldWarning, holding_warnings
from unified.function.call import Call, Static
from unified.function.labels import TracedLabels
from unified.function.shortcut import Shortcut
from unified.graph.capture import Trace, trace
from unified.graph.context import TracingContext
from unified.graph.sized import MOST_SPECIALISATIONS
from unified.graph.stages import may_have_stages
from unified.state.carrying import StateFound, traced_function
from unified.state.changes import Watch, computed_slots, is_computed, is_leaked, restore
from unified.state.places import Binding, Place, RandomState, Slot
from unified.state.survey import Survey, classes_in

MOST_SIGNATURES = 64
# For one signature, how many states of the guarded names keep their traces.
MOST_VARIANTS = 4


@mutable(eq=False)
class Entry:
    """A trace, with what has to hold for it to serve another call."""

    trace: Trace
    guards: list[Place]
    captured_ids: frozenset[int]
    #: What the function did that it would do otherwise next time, in words. If there is anything,
    #: the trace serves one call only.
    advanced: Sequence[str] = ()
    #: The positions or keywords of the arguments in which it changed a list, a dict or a record.
    changed_arguments: Sequence[int | str] = ()
    #: Whether it has drawn random numbers that are now constants.
    is_random: bool = False
    #: What it does with the labels and missing values of pandas, if anything.
    labels: TracedLabels | None = None
    #: The places that it sets to constants, each expecting its own.
    assignments: Sequence[Binding] = ()
    #: The warnings of views that are out of date, which a call that uses it has to give.
    stale_reads: Sequence[HeldWarning] = ()
    #: By the types of a call's leaves: how often it has run without a shortcut, and the shortcut.
    shortcuts: dict[tuple[type, ...], tuple[int, Shortcut | None]] = field(factory=dict)
    #: If unknown sizes decide how it writes to a tensor: an entry for each set of shapes.
    sized: "Cache[Entry] | None" = None

    def to_capture(self, call: Call) -> Set[int]:
        """The ids of the arguments that no parameter can stand for, so that they are captured.

        A tensor that is both passed and captured has to be one box, as it is in Python. And if
        only a traced flag tells whether a tensor is a scalar, a `+=` on it has to see that flag.
        """
        written = (call.inputs[i] for i in self.trace.written if i < len(call.inputs))
        flagged = {id(x) for x in written if isinstance(x, Tensor) and x._view and x._view.twin}
        return flagged | self.captured_ids.intersection(map(id, call.inputs))

    def for_sizes_of(self, call: Call) -> "Entry":
        """The entry that can run this call directly."""
        if self.sized is None:
            return self
        shapes = tuple([getattr(x, "shape", ()) for x in (*call.inputs, *self.trace.captured)])
        if (entry := self.sized.get(shapes)) is None:
            traced = evolve(self.trace, function=self.trace.function._specialised(shapes))
            entry = Entry(traced, self.guards, self.captured_ids, assignments=self.assignments)
            entry = self.sized.put(shapes, entry)
        return entry


class History:
    """The traces of one function, or of one method on one object."""

    def __init__(self) -> None:
        self.entries: Cache[list[Entry | StatefulEntry]] = Cache(MOST_SIGNATURES, "traces")
        #: By implementation and `errstate`: the shortcuts of the latest traces to be used.
        self.shortcuts: Cache[list[Shortcut]] = Cache(MOST_VARIANTS)
        self.count = 0
        #: A description of each argument leaf of the last trace.
        self.last: dict[str, str] = {}


@mutable(eq=False)
class StatefulEntry:
    """For a function that rebinds places to computed values: its traces with those as arguments."""

    slots: Sequence[Slot]
    guards: list[Place]
    history: History = field(factory=History)


_trial: ContextVar[dict[Hashable, list[Entry | StatefulEntry]] | None] = ContextVar(
    "trial", default=None
)


def on_trial() -> Block:
    """Functions use the traces that they have. New ones last for the block, and are not counted."""
    return setting(_trial, {})


def trial_entries(history: History, key: Hashable) -> list[Entry | StatefulEntry] | None:
    """Inside `on_trial`, the list of a function's new entries for one kind of call."""
    made = _trial.get()
    return None if made is None else made.setdefault((history, key), [])


def _refuse_kept_tensors(name: str, changed: Sequence[Place], watch: Watch) -> None:
    """Raise if the next call would read a tensor that belongs to this trace, or to a loop in it."""
    new = [x for key, x in watch.after.places.items() if key not in watch.before.places]
    for place in (*changed, *new):
        if not isinstance(place, Binding) or not place.consulted:
            continue
        if is_computed(place.get()) or is_leaked(place.get()):
            restore(changed)
            raise LeakError(
                f"{name} rebinds {place.path}, which would happen only while tracing. Make its "
                f"tensors before the first call, and write into them: {place.path}[...] = value"
            )


def new_entry(
    python: Callable[..., object],
    call: Call,
    paths: Sequence[str],
    context: TracingContext,
    name: str,
    carried: Set[Hashable] | None,
) -> Entry | StatefulEntry:
    """Trace a function for a call, whose leaves have these paths.

    `carried` has the keys of the places that are among its arguments already. For None no place
    may become one, as the graph has to have just the parameters that the call shows.
    """
    pairs = zip(paths, call.roles, strict=True)
    roots = [(path, role.value) for path, role in pairs if isinstance(role, Static)]
    roots += [("an argument", value) for value in classes_in(call.arguments())]
    watch = Watch(python, roots, carried or ())
    changed: list[Place] = []
    kept: list[Slot] = []
    # If it captures a view that it is given, it is traced again. Only that trace sees which views
    # a write to the argument makes current, so the warnings of this one wait until it is used.
    is_given_a_view = any(isinstance(x, Tensor) and x._view for x in call.inputs)
    stale_reads: list[HeldWarning] = []

    def run(*tensors: Tensor) -> tree.Tree:
        try:
            with (
                watch.enclosing(),
                setting(traced_function, None if carried is None else python),
                holding_warnings(stale_reads, is_needed=is_given_a_view),
            ):
                result = call.invoke(python, tensors)
        except StateFound:
            changed.extend(watch.changes())
            restore(changed)
            raise
        except Exception:
            restore(computed_slots(watch.changes()))  # They would spoil every later call.
            raise
        changed.extend(watch.changes())
        if carried is not None and (slots := computed_slots(changed)):
            restore(changed)
            raise StateFound(slots)
        _refuse_kept_tensors(name, changed, watch)
        kept.extend(computed_slots(changed))
        return result

    try:
        traced = trace(keeping_errstate(run), call.specs(), name, context, call.make_boxes)
    except StateFound as found:
        # The entry is for these very places. What else the function reads, its traces guard.
        keys = {place.key for place in (*changed, *found.slots)}
        survey = Survey(python, roots, {*keys, *(carried or ())})
        bindings = [x for x in survey.places.values() if isinstance(x, Binding) and x.consulted]
        return StatefulEntry(found.slots, [x for x in bindings if id(x.expected) in survey.reached])
    except KeyboardInterrupt:
        watch.take_back_traced()
        raise
    watch.share_counters(changed)
    draws = [f"draws from {x.path}" for x in changed if isinstance(x, RandomState)]
    draws += watch.after.unrepeatable
    updated = [x for x in changed if (x.consulted or x in kept) and not isinstance(x, RandomState)]
    entry = Entry(
        traced,
        watch.guards(changed),
        frozenset(map(id, traced.captured)),
        [*draws, *(f"{x.verb} {x.path}, which it also uses" for x in updated)],
        call.changed_arguments,
        bool(draws),
        call.labels or None,
        watch.assignments(changed),
        stale_reads,
    )
    if entry.to_capture(call):
        restore(changed)  # It is traced again for this call.
    if traced.function._has_unknown_sizes and may_have_stages(traced.graph, traced.written):
        entry.sized = Cache(MOST_SPECIALISATIONS)
    return entry
