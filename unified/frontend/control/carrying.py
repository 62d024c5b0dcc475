"""Compiling a loop: tracing its step until it is known what that changes, and carrying all that."""

import operator
from collections.abc import Callable, Hashable, Sequence

from attrs import frozen

from unified.core import tree
from unified.core.context import current_frame
from unified.core.errors import ConversionError
from unified.core.interrupts import afterwards
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import as_tensor
from unified.frontend.control.branches import choose
from unified.frontend.control.conditions import Truth, any_flag, negation, truth_of_tensor
from unified.frontend.control.variables import FIXED_LENGTH, Variables, check_form, restore
from unified.frontend.values import integers, shadows
from unified.frontend.values.forms import Form, Maybe, Packed, Same, has_copies
from unified.frontend.values.integers import Int
from unified.frontend.values.joining import forms_of, join, narrowed, opened
from unified.frontend.values.known import computing_known_values, is_constant
from unified.frontend.values.session import Region, Retry, current_session
from unified.frontend.values.sharing import Pairs, Sharing, flags_of, link_all, pairs_in, sharing_of
from unified.frontend.values.slots import Contents, Value
from unified.frontend.values.tables import Table
from unified.ops.control.loops import record_scan, record_while
from unified.ops.control.staging import Body, NestedContext

_MOST_TRACES = 200
#: A loop that computes with known values alone is left to Python, up to this many steps.
MOST_STEPS_IN_PYTHON = 20_000
_TYPICAL_COUNT = 100


@frozen
class Loop:
    """A `for` or a `while`."""

    #: Runs the step of this number.
    step: Callable[[Int], object]
    #: How many steps there are at most, or None.
    count: Callable[[], Int | None]
    #: The condition of a `while`.
    test: Callable[[], Truth] | None
    #: Whether a `break` or a `return` has ended it.
    has_ended: Callable[[], Truth]
    variables: Variables
    site: object

    def goes_on(self, number: Int) -> Truth:
        """Whether there is a step of this number, once those before it have run."""
        ended = any_flag(self.has_ended())
        if self.test is not None:
            return _as_truth(choose(ended, lambda: False, self.test, self.variables))
        if (count := self.count()) is None:
            return negation(ended)
        if (is_over := integers.decided(operator.ge, number, count)) is None:
            return negation(any_flag(ended, number >= count))
        return False if is_over else negation(ended)


def _as_truth(value: Truth) -> Truth:
    return truth_of_tensor(value) if isinstance(value, Tensor) else value


class BetterInPython(Exception):  # noqa: N818 (it is no error)
    """The loop reads nothing that is traced, and is short enough for Python to run it."""


def _first_form(value: Value) -> Form:
    """The first guess at a variable's form. A number that a step assigns nearly always changes."""
    is_number = isinstance(value, float) or (type(value) is Tensor and value._is_scalar)
    return opened(Same(value)) if is_number else Same(value)


class CompiledLoop:
    """What is left of a loop, from some step on, as one op."""

    def __init__(self, loop: Loop, first: int, goes_on: Truth, *, may_decline: bool) -> None:
        self._loop = loop
        self._first = first
        self._goes_on = goes_on
        self._may_decline = may_decline
        self._session, self._count = current_session(), loop.count()
        self._own, self._slots = loop.variables.slots()
        self._forms = {key: _first_form(slot.expected) for key, slot in self._slots.items()}
        #: The forms that a step itself leaves, and how the arrays then share memory.
        self._after_step: dict[Hashable, Form] = {}
        self._sharing_after_step: Sharing = {}
        self._pairs: Pairs = {}
        self._tables: list[Table] = []
        #: The ids of the outer tensors that it writes, whose values are known only before it.
        self._varying: set[int] = set()
        self._region: Region | None = None
        self._refusal: ConversionError | None = None
        self._were_ahead = {x: x.is_ahead for x in self._session.shadows.values()}

    def run(self) -> None:
        """Record the loop, and give each place its last value. On an error, nothing has changed."""
        with afterwards(self._drop_tables):
            try:
                for _ in range(_MOST_TRACES):
                    if self._attempt():
                        return
                raise ConversionError("each trace of its step changes something that is new")
            except Exception:
                new = [x for x in self._session.shadows.values() if x not in self._were_ahead]
                shadows.detach(self._session, new)
                for shadow, was_ahead in self._were_ahead.items():
                    shadow.is_ahead = was_ahead
                raise

    def _drop_tables(self) -> None:
        for table in self._tables:
            self._session.tables.pop(id(table.items), None)

    @property
    def _tables_in_use(self) -> list[Table]:
        return [table for table in self._tables if not table.is_given_up]

    def _attempt(self) -> bool:
        for table in self._tables_in_use:
            table.fill()
            self._varying |= {id(x) for x in (table.count, *table.buffers) if table.is_changed}
        packed = self._pack({key: slot.expected for key, slot in self._slots.items()})
        sharing = sharing_of(packed.arrays, in_region=False)
        self._pairs = pairs_in(sharing, so_far=self._pairs)
        start = [as_tensor(self._first), *packed.tensors, *flags_of(sharing, self._pairs)]
        if not self._is_counted:
            start.insert(0, as_tensor(self._goes_on).astype(bool))
        try:
            body = Body(self._step, [start], NestedContext("step"))
        except Retry as retry:
            if retry.region is not self._region:
                raise
            if retry.growing is not None:
                self._add_table(retry.growing)
            return False
        except ConversionError as error:
            self._give_up_tables(error)
            return False
        self._decline_if_known(body, packed.tensors)
        if self._size_tables(body, start):
            return False
        self._finish(self._record(body, start))
        return True

    def _give_up_tables(self, error: ConversionError) -> None:
        """If an inner loop changes the items of a list, only that one need be unrolled."""
        self._refusal = self._refusal or error
        tables = [x for x in self._tables_in_use if x.has_mutable_items and not x.is_appended_to]
        if not tables:
            raise self._refusal
        for table in tables:
            table.give_up()

    @property
    def _is_counted(self) -> bool:
        """Whether the number of steps is known, and nothing ends the loop early."""
        slots = self._slots.items()
        flags = (self._forms[key] for key, slot in slots if slot.path.startswith("__broke"))
        is_sure = self._goes_on is True and all(form == Same(False) for form in flags)
        return isinstance(self._count, int) and is_sure

    def _add_table(self, items: list[Value]) -> None:
        self._tables.append(table := Table(items))
        self._session.tables[id(items)] = table
        if self._slots.pop(key := (id(items), Contents), None):
            del self._forms[key]
            self._pairs = {}

    def _pack(self, values: dict[Hashable, Value]) -> Packed:
        packed = Packed()
        for key, form in self._forms.items():
            form.pack(values[key], packed)
        return packed

    def _unpack(
        self, forms: dict[Hashable, Form], tensors: Sequence[Tensor], only: Sharing | None
    ) -> None:
        remaining, arrays = iter(tensors), list[Tensor]()
        for key, form in forms.items():
            self._slots[key].set(form.unpack(remaining, arrays))
        link_all(arrays, self._pairs, remaining, only)

    def _step(self, carry: list[Tensor]) -> tuple[list[Tensor], None]:
        region = self._region = Region("loop", self._loop.site)
        is_counted = self._is_counted
        number, *tensors = carry if is_counted else carry[1:]  # Past the condition.
        last = integers.GREATEST if self._count is None else integers.bounds(self._count)[1]
        integers.with_bounds(number, self._first, min(last, integers.GREATEST // 2) - 1)
        undo = afterwards(
            lambda: restore([*region.slots.values(), *self._slots.values(), *self._own])
        )
        with self._session.inside((*self._session.regions, region)), undo:
            with computing_known_values(self._varying) as assumed:
                for table in self._tables_in_use:
                    table.region = region
                    table.seal_items()
                self._unpack(self._forms, tensors, None)
                self._loop.step(number)
                for table in self._tables_in_use:
                    table.end_step()
                following = as_tensor(integers.add(number, 1))
                goes_on = (
                    [] if is_counted else [as_tensor(self._loop.goes_on(following)).astype(bool)]
                )
                tensors = self._carry_out(region)
            written = {id(write.box) for write in current_frame().scope.writes()}
            if wrong := written & {*map(id, assumed)}:
                self._varying |= wrong
                raise Retry(region)
            self._check_lists()
        return [*goes_on, following, *tensors], None

    def _carry_out(self, region: Region) -> list[Tensor]:
        """The tensors for the next step, if the carry has room for what this one has left."""
        for key, slot in region.slots.items():
            if key not in self._slots and not slot.holds():
                self._slots[key], self._forms[key] = slot, Same(slot.expected)
        values = {key: slot.get() for key, slot in self._slots.items()}
        is_stable = True
        for (key, slot), form in zip(
            self._slots.items(), forms_of([*values.values()]), strict=True
        ):
            is_untouched = isinstance(self._forms[key], Same) and slot.holds()
            self._after_step[key] = form = self._forms[key] if is_untouched else form
            joined = join(self._forms[key], form)
            check_form(slot, joined, "from one step to the next", may_be_undefined=False)
            is_stable &= joined == self._forms[key]
            self._forms[key] = joined
        if not is_stable:
            self._pairs = {}  # They go by position, and there may be more arrays now.
            raise Retry(region)
        packed = self._pack(values)
        self._sharing_after_step = sharing = sharing_of(packed.arrays)
        pairs, self._pairs = self._pairs, pairs_in(sharing, so_far=self._pairs)
        if pairs != self._pairs:
            raise Retry(region)
        return [*packed.tensors, *flags_of(sharing, pairs)]

    def _check_lists(self) -> None:
        if any(table.repeats_an_array for table in self._tables_in_use):
            raise ConversionError(
                "it appends the same array in each step, so that all those items change with it; "
                "did you mean to append a .copy()?"
            )
        if not isinstance(count := self._loop.count(), type(self._count)) or (
            isinstance(count, int) and count != self._count
        ):
            raise ConversionError("it changes the list that it runs over")

    @property
    def _steps(self) -> int:
        """About how many steps it takes, with those of the loops inside it."""
        assert self._region is not None
        most = _TYPICAL_COUNT if self._count is None else integers.bounds(self._count)[1]
        count = most if isinstance(self._count, int) or most < 2**31 - 1 else _TYPICAL_COUNT
        return count * (1 + self._region.steps)

    def _decline_if_known(self, body: Body, start: Sequence[Tensor]) -> None:
        if not (
            self._may_decline and self._goes_on is True and self._steps <= MOST_STEPS_IN_PYTHON
        ):
            return
        shadows = self._session.shadows.values()
        ours = {id(x.root) for x in shadows if not self._were_ahead.get(x)}
        for table in self._tables_in_use:
            if not any(isinstance(x, Tensor) for x in tree.leaves(table.items)):
                ours |= {id(table.count), *map(id, table.buffers)}
        is_plain = not any(
            isinstance(x, Tensor) for x in tree.leaves([x.expected for x in self._slots.values()])
        )
        if is_plain and all(map(is_constant, start)) and ours.issuperset(body.captured):
            raise BetterInPython

    def _record(self, body: Body, start: list[Tensor]) -> list[Tensor]:
        """Run the op, and give the last carry without the counter and the condition."""
        if self._is_counted:
            assert isinstance(self._count, int)
            return list(
                record_scan(body, start, (), self._count - self._first, reverse=False)[0][1:]
            )
        return list(record_while(body, start)[2:])

    def _size_tables(self, body: Body, start: list[Tensor]) -> bool:
        """Work out how long the lists get, where that is not known yet. Gives whether it did."""
        growing = [x for x in self._tables_in_use if x.is_appended_to and x.final_length is None]

        def dry_run() -> None:
            with computing_known_values(varying=()):
                self._record(body, start)
                for table in growing:
                    if not is_constant(table.count):
                        raise ConversionError(f"this loop appends to a list. {FIXED_LENGTH}")
                    table.final_length = int(table.count)

        if growing:
            Body(dry_run, (), NestedContext("dry_run"))
        return bool(growing)

    def _finish(self, tensors: Sequence[Tensor]) -> None:
        self._session.regions[-1].steps += self._steps
        if self._goes_on is not True:
            self._unpack(self._forms, tensors, None)
        else:  # It has taken a step, so what held only before the first does not matter.
            forms = {key: narrowed(x, self._after_step[key]) for key, x in self._forms.items()}
            self._unpack(forms, tensors, self._sharing_after_step)
            for key, slot in self._slots.items():
                if isinstance(forms[key], Maybe) and not isinstance(self._after_step[key], Maybe):
                    slot.set(slot.get().value)
        for table in self._tables_in_use:
            if any(map(has_copies, self._after_step.values())):
                table.note_other_names()
            table.write_back()
