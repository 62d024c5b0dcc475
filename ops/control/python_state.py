"""What a traced branch or loop body changes in Python: names, attributes and items outside it.

A body is traced once, however often it runs. So each place that it rebinds joins the carry, or the
results of the branches, and gets its last value when the op is done.
"""

import numbers
from collections.abc import Callable, Container, Hashable, Iterator, Sequence
from typing import Literal, TypeAlias, TypeVar

import numpy as np

from unified.core import tree
from unified.core.context import current_frame
from unified.core.interrupts import contextmanager
from unified.core.tensor import Tensor
from unified.core.warnings import FrozenRandomWarning, SideEffectWarning, warn
from unified.ops.basic.creation import zeros
from unified.ops.basic.identity import weaken
from unified.ops.control.agreement import StrictReconciler
from unified.ops.control.staging import fresh
from unified.state.carrying import StateFound, holding, put
from unified.state.changes import Watch, is_accumulated, is_computed, is_leaked, restore
from unified.state.copies import ArrayCopies
from unified.state.identity import array_positions, flags_of, rejoined, up_to_date
from unified.state.places import MISSING, Binding, Elements, Members, Place, RandomState, Slot

T = TypeVar("T")
#: How often a callback runs.
Runs: TypeAlias = Literal["once", "maybe", "repeatedly"]


def _is_numeric(value: object) -> bool:
    leaves = tree.leaves(value)
    return bool(leaves) and all(
        isinstance(x, Tensor | numbers.Number | np.bool_)
        or (isinstance(x, np.ndarray) and x.dtype.kind in "biufc")
        for x in leaves
    )


class PythonState:
    """The places that the callbacks of one branch, loop or checkpoint rebind."""

    def __init__(
        self, name: str, runs: Runs, callback: Callable[..., object], *others: object
    ) -> None:
        """`others` are more callbacks, and arguments through which those can reach state."""
        self._name, self._runs, self._callback = name, runs, callback
        self._roots = [("an argument", value) for value in others]
        self._base = current_frame().base
        self.slots: list[Slot] = []
        self._may_skip = False
        #: For a place that starts with no number, and is written before it is read: a start.
        self._starts: dict[Hashable, Callable[[], tree.Tree]] = {}
        #: What the places held before the op, and the place and position of each array in that
        #: which a callback may leave where it is.
        self._originals: list[tree.Tree] = []
        self._kept: set[tuple[int, int]] = set()

    def settle(
        self,
        attempt: Callable[[list[tree.Tree]], tuple[T, Sequence[tree.Tree]]],
        *,
        may_skip: bool = False,
    ) -> T:
        """The result of `attempt(values)`, which also gives the last values of the places.

        It is begun again whenever one of its callbacks turns out to rebind another place. With
        `may_skip`, it may run none of them.
        """
        self._may_skip = may_skip
        while True:
            copies = ArrayCopies(self._name)
            self._originals = [copies.in_place_of(self._start_of(x), x.path) for x in self.slots]
            self._kept = set()
            try:
                result, values = attempt(self._packed(self._originals))
            except StateFound as found:
                self.slots += found.slots
            else:
                last = self._unpacked(values, None if may_skip else self._kept)
                put(self.slots, list(map(copies.with_arrays, last)))
                copies.watch()
                return result

    def _start_of(self, slot: Slot) -> tree.Tree:
        return self._starts[slot.key]() if slot.key in self._starts else slot.get()

    def _packed(self, held: Sequence[tree.Tree]) -> list[tree.Tree]:
        """What carries each of these: a copy, and whether its arrays are still the originals."""
        values = []
        for slot, value, original in zip(self.slots, held, self._originals, strict=True):
            flags = dict.fromkeys(array_positions(original), np.False_) | flags_of(value, original)
            values.append((fresh(up_to_date(value), slot.path), fresh(flags)))
        return values

    def _unpacked(
        self, values: Sequence[tree.Tree], kept: Container[tuple[int, int]] | None = None
    ) -> list[tree.Tree]:
        held = []
        for place, (value, flags) in enumerate(values):
            possible = {i: x for i, x in flags.items() if kept is None or (place, i) in kept}
            held.append(rejoined(value, self._originals[place], possible))
        return held

    def _first_or(self, values: Sequence[tree.Tree]) -> list[tree.Tree]:
        """What the places hold as a callback starts. Only in a loop can that be something new."""
        if self._runs == "repeatedly":
            return self._unpacked(values)

        def own(original: object, copy: object) -> object:
            return original if isinstance(original, Tensor) else copy

        return [
            tree.map(own, x, copy) for x, (copy, _) in zip(self._originals, values, strict=True)
        ]

    def call(
        self, callback: Callable[[], T], values: Sequence[tree.Tree]
    ) -> tuple[T, list[tree.Tree]]:
        """The callback's result if the places hold these values, and what they hold after it."""
        if not self.slots and current_frame().base is self._base:
            return callback(), []
        with holding(self.slots, self._first_or(values)), self._watching():
            result = callback()
            held = [slot.get() for slot in self.slots]
            for place, pair in enumerate(zip(held, self._originals, strict=True)):
                self._kept.update((place, i) for i in flags_of(*pair))
            return result, self._packed(held)

    def call_without_carry(self, callback: Callable[[], T]) -> T:
        """The result of a traced callback that can carry nothing, and so should change nothing."""
        watch = Watch(self._callback, self._roots)
        result = callback()
        self._warn_of(watch.changes(), watch)
        return result

    def reconcile(self, mine: Sequence[tree.Tree], other: Sequence[tree.Tree]) -> list[tree.Tree]:
        """The values of the places on one side, in a form that those on the other can take too."""
        mismatch = f"{self._name} leaves {{path}} as {{mine}} or as {{other}}"
        rows = zip(self.slots, mine, other, strict=True)
        return [(StrictReconciler(slot.path, mismatch)(x[0], y[0]), x[1]) for slot, x, y in rows]

    @contextmanager
    def _watching(self) -> Iterator[None]:
        if current_frame().base is self._base:  # It is not being traced, so Python does it all.
            yield
            return
        watch = Watch(self._callback, self._roots, {slot.key for slot in self.slots})
        try:
            yield
            changed = watch.changes()
            if found := [place for place in changed if self._must_carry(place, watch)]:
                slots = [place for place in found if isinstance(place, Slot)]
                for slot in slots:
                    if not _is_numeric(slot.expected):
                        self._starts[slot.key] = _zeros_like(slot.get())
                restore(changed)
                raise StateFound(slots)
            if self._runs != "once":
                self._warn_of(changed, watch)
        except (KeyboardInterrupt, GeneratorExit):
            watch.take_back_traced()
            raise

    def _must_carry(self, place: Place, watch: Watch) -> bool:
        if not isinstance(place, Binding) or not _is_numeric(value := place.get()):
            return False
        if is_leaked(value):
            return False
        if is_computed(value):
            # With no number to start from, it must be sure to be written before it is read.
            is_written_first = self._runs == "once" or (
                self._runs != "maybe" and not place.consulted
            )
            return _is_numeric(place.expected) or is_written_first
        if self._runs == "once" or not _is_numeric(place.expected):
            return False
        if place.tallied:
            return is_accumulated(place) or watch.is_read_later(place)
        is_uncertain = self._may_skip and watch.is_read_later(place)
        return place.consulted or self._runs == "maybe" or is_uncertain

    def _warn_of(self, changed: Sequence[Place], watch: Watch) -> None:
        how_often = "only if it is taken" if self._runs == "maybe" else "in each step"
        draws = [f"draws from {x.path}" for x in changed if isinstance(x, RandomState)]
        for action in [*draws, *watch.after.unrepeatable]:
            warn(
                f"{self._name} {action}, which happens once, while it is traced, and not "
                f"{how_often}. Draw from un.random.default_rng, or pass the numbers in",
                FrozenRandomWarning,
            )
        for place in changed:
            if not isinstance(place, RandomState) and self._is_lost(place, watch):
                warn(
                    f"{self._name} changes {place.path}, which happens once, while it is traced, "
                    f"and not {how_often}. Give it a number or a tensor to start from, and rebind "
                    "it to others of that shape; or return the value",
                    SideEffectWarning,
                )

    def _is_lost(self, place: Place, watch: Watch) -> bool:
        """Whether a result may differ because a change that is not carried happens just once."""
        if isinstance(place, Members) and place.has_named_items:
            return False  # Its items speak for themselves.
        if isinstance(place, Binding) and not is_computed(place.get()):
            # Filling in a blank, as a cache does, has the same effect however often it is done.
            is_blank = place.expected is MISSING or (place.expected is None and place.consulted)
            if is_blank or not (place.consulted or self._runs == "maybe"):
                return False
        may_not_run = self._runs == "maybe" or self._may_skip
        if isinstance(place, Elements) and may_not_run and watch.is_assigned(place):
            return True
        return watch.is_read_later(place)


def _zeros_like(value: tree.Tree) -> Callable[[], tree.Tree]:
    """What makes zeros of the same specs, once the trace that `value` belongs to is over."""

    def zero(like: Tensor) -> Tensor:
        made = zeros(like.shape, like.dtype)
        return weaken(made) if like._handle.weak else made

    like = fresh(value)
    return lambda: tree.map(zero, like)
