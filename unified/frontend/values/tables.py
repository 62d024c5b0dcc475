"""Lists of numbers or of arrays that a compiled loop reads, writes or appends to."""

from collections.abc import Iterator, Sequence
from functools import reduce
from types import CellType

import numpy as np
from attrs import evolve

from unified.core.dtypes import int64
from unified.core.errors import ConversionError
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import apply
from unified.core.tree import Identity
from unified.frontend.values import integers, windows
from unified.frontend.values.arrays import link, locate, partners, stacked, store, unlink
from unified.frontend.values.contents import children_of
from unified.frontend.values.forms import (
    COPIED,
    Array,
    Form,
    Nested,
    Number,
    Packed,
    Part,
    Same,
    originals_of,
    seal,
    standing_for,
)
from unified.frontend.values.integers import Int
from unified.frontend.values.joining import as_it_stands, join
from unified.frontend.values.rows import Row, rows_of
from unified.frontend.values.session import Region, Retry, current_session, will_change
from unified.frontend.values.slots import Contents, Value, Variable
from unified.ops.array.joining import concatenate
from unified.ops.basic.creation import to_tensor, zeros

_MOST_FIELDS = 64


def _by_value(form: Form) -> Form:
    """The form with a tensor for every number and array in it."""
    if isinstance(form, Same) and type(form.value) is str:
        return form
    form = as_it_stands(form)
    if isinstance(form, Nested) and len(form.children) <= _MOST_FIELDS:
        form = evolve(form, children=tuple(map(_by_value, form.children)))
        # Each read makes a copy, which would not pass a change on.
        return form if issubclass(form.kind, tuple) else evolve(form, originals=COPIED)
    return form.by_value if isinstance(form, Part) else form


def _fields(form: Form) -> list[Number | Array]:
    if isinstance(form, Nested) and len(form.children) <= _MOST_FIELDS:
        return [field for child in form.children for field in _fields(child)]
    if isinstance(form, Number | Array):
        return [form]
    if isinstance(form, Same) and isinstance(form.value, str | type(None)):
        return []
    raise ConversionError(
        "this list has to be indexed or made longer by a traced amount, but its items are not "
        f"numbers or arrays that are all alike: {getattr(form, 'reason', form)}"
    )


def form_of_items(items: Sequence[Value], so_far: Form | None = None) -> Form:
    """The form that has room for each of these."""

    def kind(item: Value) -> object:
        if isinstance(item, tuple):
            return type(item), *map(kind, item)
        if type(item) is Row:
            return id(item.table)
        return type(item) if isinstance(item, float | np.generic) else id(item)

    forms = [_by_value(Same(item)) for item in {kind(item): item for item in items}.values()]
    form = reduce(join, forms if so_far is None else [so_far, *forms])
    _fields(form)
    return form


def _columns(form: Form, items: Sequence[Value]) -> list[Sequence[Value]]:
    """For each field of the items, its values."""
    if not isinstance(form, Nested):
        return [items] * len(_fields(form))
    rows = [children_of(item) for item in items]
    lines = [[row[i] for row in rows] for i in range(len(form.children))]
    return [
        x for child, line in zip(form.children, lines, strict=True) for x in _columns(child, line)
    ]


def _spec(field: Number | Array) -> TensorSpec:
    return field.spec if isinstance(field, Number) else TensorSpec(field.shape, field.dtype)


def _containers_in(form: Form, item: Value) -> Iterator[Value]:
    """The parts of an item that could be changed."""
    if isinstance(form, Nested):
        if form.originals:
            yield item
        for child, part in zip(form.children, children_of(item), strict=True):
            yield from _containers_in(child, part)


def _is_mutable(form: Form) -> bool:
    if isinstance(form, Nested):
        return bool(form.originals) or any(map(_is_mutable, form.children))
    return isinstance(form, Array)


def _path(buffer: Tensor, position: Int) -> windows.Path:
    rest = windows.whole(list(map(int, buffer.shape[1:])))
    return buffer, [windows.Window.of((position, *rest))]


class Table:
    """A list as one tensor for each field of its items, with room for more.

    It learns what it has to hold as the step of its loop is traced, again and again.
    """

    def __init__(self, items: list[Value]) -> None:
        self.items, self.start = items, len(items)
        self._form = form_of_items(items) if items else None
        #: How long the list is after the loop, once that has been worked out.
        self.final_length: int | None = None
        self.is_appended_to = self._is_overwritten = False
        #: Whether the loop needs the list as a whole, after all.
        self.is_given_up = False
        #: The trace of the step that it serves.
        self.region: Region | None = None
        self.buffers: list[Tensor] = []
        # In this step. As a variable, it stays known after a branch that appends on both sides.
        self._added = CellType(0)

    @property
    def is_changed(self) -> bool:
        """Whether the loop changes it, so that the list itself is out of date."""
        return self.is_appended_to or self._is_overwritten

    @property
    def has_mutable_items(self) -> bool:
        """Whether an item could be changed in place, which only the list itself would show."""
        return self._form is not None and _is_mutable(self._form)

    def give_up(self) -> None:
        """Leave the loop to use the list itself."""
        self.is_given_up = True
        for buffer in self.buffers:
            unlink(buffer)

    def fill(self) -> None:
        """Make the tensors, from the list."""
        earlier, self.count, self.buffers = self.buffers, to_tensor(self.start), []
        #: Whether a step appends an array that is older than the step.
        self.repeats_an_array = False
        #: The `originals` of the containers that the steps append.
        self._appended: frozenset[Identity] = frozenset()
        if self._form is None:
            return
        room = (
            int(self.is_appended_to)
            if self.final_length is None
            else self.final_length - self.start
        )
        for field, column in zip(
            _fields(self._form), _columns(self._form, self.items), strict=True
        ):
            spec = _spec(field)
            parts = [stacked(column).astype(spec.dtype)] if column else []
            values = concatenate([*parts, zeros((room, *spec.shape), spec.dtype)])
            # The loop knows a tensor by its identity, when it notes which arrays overlap.
            self.buffers.append(earlier.pop(0) if earlier else values)
            self.buffers[-1]._handle = values.handle
            if isinstance(field, Array):
                roots = (x.table if type(x) is Row else locate(x)[0] for x in column)
                for root in {id(root): root for root in roots}.values():
                    link(self.buffers[-1], root, None)

    def seal_items(self) -> None:
        """Refuse changes to the containers among the items, of which the tensors have a copy."""
        seal(self._containers())

    def _containers(self) -> list[Value]:
        if not isinstance(self._form, Nested):
            return []
        return [part for item in self.items for part in _containers_in(self._form, item)]

    @property
    def length(self) -> Int:
        """How many items it has now."""
        if not self.is_appended_to:
            return self.start
        length = apply("Cast", self.count + self._added.cell_contents, dtype=int64, weak=True)
        return integers.with_bounds(length, self.start, integers.GREATEST // 2)

    def get(self, position: Int) -> Value:
        """The item at a position that is in range."""

        def field_at(field: Number | Array, buffer: Tensor) -> Tensor:
            if isinstance(field, Array):
                return windows.view_at(_path(buffer, position))
            number = windows.value_at(_path(buffer, position))
            return apply("Cast", number, dtype=number.dtype, weak=field.spec.weak)

        if self._form is None:
            raise IndexError("list index out of range")
        form = standing_for(self._form, COPIED.union(map(Identity, self._containers())))
        return form.unpack(map(field_at, _fields(form), self.buffers), [])

    def _put(self, position: Int, item: Value, *, is_new_use: bool) -> None:
        assert self.region is not None
        form, before = form_of_items([item], self._form), self._form
        self._form = form
        if is_new_use or form != before:
            raise Retry(self.region)
        form.pack(item, packed := Packed())
        step = next(x for x in reversed(current_session().regions) if x.kind == "loop")
        for container in _containers_in(form, item):
            self._appended |= originals_of(container, self.region)
            if step.is_sealed(container) or originals_of(container, step):
                for table in current_session().tables.values():
                    table.note_other_names()
            for region in (step, self.region):
                _seal_copied(container, region)
        sources = iter(packed.arrays)
        for field, buffer, part in zip(_fields(form), self.buffers, packed.tensors, strict=True):
            store(_path(buffer, position), part.astype(part.dtype))
            if isinstance(field, Array) and (source := next(sources)):
                self.repeats_an_array |= not _is_made_in(step, source[0])
                self._link_to_other_tables(buffer, source[0])
                link(buffer, source[0], None, step)

    def _link_to_other_tables(self, buffer: Tensor, root: Tensor) -> None:
        """An array that is appended twice is still one array after the loop."""
        session = current_session()
        assert self.region is not None
        outside = session.regions[session.regions.index(self.region) - 1]
        buffers = {id(x) for table in session.tables.values() for x in table.buffers}
        for other in [x for x, _ in partners(root) if id(x) in buffers]:
            link(buffer, other, None, outside)

    def note_other_names(self) -> None:
        """Hear that a container which a step appends may be held elsewhere too."""
        self._appended |= COPIED

    def set(self, position: Int, item: Value) -> None:
        """Replace the item at a position that is in range."""
        is_new_use, self._is_overwritten = not self._is_overwritten, True
        self._put(position, item, is_new_use=is_new_use)
        if self.has_mutable_items:
            raise ConversionError(
                "this replaces an array or an object in a list; use one array with more axes"
            )

    def append(self, item: Value) -> None:
        """Add an item."""
        is_new_use, self.is_appended_to = not self.is_appended_to, True
        self._put(self.length, item, is_new_use=is_new_use)
        cell = self._added
        will_change(
            cell, lambda: Variable("the length of a list", cell), (id(cell), "cell_contents")
        )
        cell.cell_contents = integers.add(cell.cell_contents, 1)

    def end_step(self) -> None:
        """Count what the step has appended."""
        if self.is_appended_to:
            self.count._store(self.count + self._added.cell_contents)
            self._added.cell_contents = 0

    def write_back(self) -> None:
        """Give the list the items that the loop has left."""
        if self._form is None or not self.is_changed:
            return
        positions = range(
            0 if self._is_overwritten else self.start, self.final_length or self.start
        )
        columns = [
            rows_of(buffer, positions, weak=_spec(field).weak, is_scalar=isinstance(field, Number))
            for field, buffer in zip(_fields(self._form), self.buffers, strict=True)
        ]
        rows = zip(*columns, strict=True) if columns else [()] * len(positions)
        form = standing_for(self._form, self._appended)
        will_change(self.items, lambda: Contents(self.items), (id(self.items), Contents))
        self.items[positions.start :] = [form.unpack(iter(row), []) for row in rows]


def _seal_copied(container: Value, loop: Region) -> None:
    """Refuse a change to what a table gets a copy of, later in this step or in the next."""
    originals = [x.value for x in originals_of(container, loop)]
    if any(id(x) in loop.changed for x in originals):
        raise ConversionError(f"it changes a {type(container).__name__} that it puts in a list")
    seal([container, *originals], loop)


def _is_made_in(step: Region, root: Tensor) -> bool:
    regions = current_session().regions
    return any(x.frame.scope.owns(root) for x in regions[regions.index(step) :])


def table_of(items: list[Value], *, needed: bool) -> Table | None:
    """The table that stands for a list. If it is `needed`, a loop that can have one makes it."""
    session = current_session()
    table: Table | None = session.tables.get(id(items))
    for region in session.since(items) if table is None and needed else ():
        if region.kind == "loop":
            raise Retry(region, items)
    return None if table is None or table.is_given_up else table
