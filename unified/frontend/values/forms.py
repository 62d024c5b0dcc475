"""Taking values apart into tensors, so that they can pass through a branch or a loop.

A `Form` says what several values have in common: those that the two sides of a branch leave in a
variable, or those that it has before and after a step. Where they differ, it has a tensor.
"""

import collections
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from types import SimpleNamespace

import numpy as np
from attrs import evolve, field, frozen, mutable

from unified.core import tree
from unified.core.dims import same
from unified.core.dtypes import SCALAR_DTYPES, DType, bool_
from unified.core.spec import Shape, TensorSpec, spec_of
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import apply, as_tensor, mark_scalars
from unified.frontend.values.arrays import locate, operand
from unified.frontend.values.contents import children_of, put_attribute, rebuilt_kind
from unified.frontend.values.labels import Label, chosen
from unified.frontend.values.ragged import Extent, Ragged
from unified.frontend.values.session import Region, current_session, new
from unified.frontend.values.slots import UNBOUND, MaybeBound, Undefined, Value
from unified.frontend.values.windows import Path, Span, Window, start_of, view_at
from unified.ops.effects.checks import require

COMPARED_BY_VALUE = (
    int,
    float,
    complex,
    str,
    bytes,
    range,
    slice,
    frozenset,
    np.generic,
    np.dtype,
)


@mutable
class Packed:
    """The tensors of some values."""

    tensors: list[Tensor] = field(factory=list)
    #: For each `Array` among their forms, where it had its values, if it had any of ours.
    arrays: list[Path | None] = field(factory=list)


class Form(ABC):
    """What some values have in common."""

    @abstractmethod
    def pack(self, value: Value, into: Packed) -> None:
        """Add the tensors of a value. For `UNBOUND`, any that have the right specs."""

    @abstractmethod
    def unpack(self, tensors: Iterator[Tensor], arrays: list[Tensor]) -> Value:
        """The value that the next of these new tensors make. Adds its arrays to the list."""


@frozen(eq=False)
class Same(Form):
    """One object, or one constant."""

    value: Value

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Same) or type(self.value) is not type(other.value):
            return False
        if isinstance(self.value, COMPARED_BY_VALUE):
            return bool(tree.exact_key(self.value) == tree.exact_key(other.value))
        return self.value is other.value or (
            type(self.value) is tree.Exact and self.value == other.value
        )

    def __str__(self) -> str:
        is_plain = self.value is None or isinstance(self.value, str)
        return repr(self.value) if is_plain else f"a {type(self.value).__name__}"

    def pack(self, value: Value, into: Packed) -> None:  # noqa: D102
        pass

    def unpack(self, tensors: Iterator[Tensor], arrays: list[Tensor]) -> Value:  # noqa: D102
        return self.value


@frozen
class Clash(Form):
    """Values for which no one value can stand."""

    reason: str

    def pack(self, value: Value, into: Packed) -> None:  # noqa: D102
        pass

    def unpack(self, tensors: Iterator[Tensor], arrays: list[Tensor]) -> Value:  # noqa: D102
        return Undefined(self.reason)


@frozen
class Number(Form):
    """A scalar of Python's or NumPy's."""

    spec: TensorSpec

    def __str__(self) -> str:
        return f"a number ({self.spec.dtype})"

    def pack(self, value: Value, into: Packed) -> None:  # noqa: D102
        dtype, weak = self.spec.dtype, self.spec.weak
        if not isinstance(value, Tensor):
            number = dtype.type(0 if value is UNBOUND else value)
            value = as_tensor(number.item() if weak else number)
        elif spec_of((value := operand(value))._handle) != self.spec:
            narrowed = apply("Cast", value, dtype=dtype, weak=weak)
            if dtype.kind in "iu" and not np.can_cast(value.dtype, dtype):
                message = f"Python integer {{}} out of bounds for {dtype}"
                require(narrowed == value.astype(value.dtype), message, value, error=OverflowError)
            value = narrowed
        into.tensors.append(value)

    def unpack(self, tensors: Iterator[Tensor], arrays: list[Tensor]) -> Value:  # noqa: D102
        return mark_scalars([next(tensors)], [True])[0]


@frozen(eq=False)
class Array(Form):
    """An array that passes by value. `sharing` sees to the other names that it has."""

    shape: Shape
    dtype: DType

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Array) and self.dtype == other.dtype and same(self.shape, other.shape)
        )

    def __str__(self) -> str:
        return f"an array ({TensorSpec(self.shape, self.dtype)})"

    def pack(self, value: Value, into: Packed) -> None:  # noqa: D102
        if value is UNBOUND:
            into.tensors.append(apply("BroadcastTo", self.dtype.type(0), shape=self.shape))
            into.arrays.append(None)
            return
        into.arrays.append(locate(value))
        tensor = as_tensor(operand(value))
        is_ready = tensor.dtype == self.dtype
        into.tensors.append(Tensor(tensor.handle) if is_ready else tensor.astype(self.dtype))

    def unpack(self, tensors: Iterator[Tensor], arrays: list[Tensor]) -> Value:  # noqa: D102
        arrays.extend(mark_scalars([next(tensors)], [False]))
        return arrays[-1]


_INDEX = Number(TensorSpec((), SCALAR_DTYPES[int], weak=True))


@frozen
class OneOf(Form):
    """One of a few strings, or of the members of an enum."""

    options: tuple[Value, ...]

    def __str__(self) -> str:
        return " or ".join(map(repr, self.options))

    def pack(self, value: Value, into: Packed) -> None:  # noqa: D102
        if not isinstance(value, Label):
            _INDEX.pack(0 if value is UNBOUND else self.options.index(value), into)
        elif value.options == self.options[: len(value.options)]:
            _INDEX.pack(value.position, into)
        else:
            _INDEX.pack(as_tensor([*map(self.options.index, value.options)])[value.position], into)

    def unpack(self, tensors: Iterator[Tensor], arrays: list[Tensor]) -> Value:  # noqa: D102
        return chosen(self.options, _INDEX.unpack(tensors, arrays))


@frozen
class Masked(Form):
    """An array with traced lengths that masks give, such as `x[mask]`."""

    padded: Array
    #: For each axis, the form of its mask, if it has one.
    masks: tuple[Array | None, ...]

    def __str__(self) -> str:
        return f"a selection from {self.padded}"

    def pack(self, value: Value, into: Packed) -> None:  # noqa: D102
        self.padded.pack(value if value is UNBOUND else value.padded, into)
        for axis, form in enumerate(self.masks):
            if form:
                form.pack(
                    value if value is UNBOUND else Tensor(value.extents[axis].mask.handle), into
                )

    def unpack(self, tensors: Iterator[Tensor], arrays: list[Tensor]) -> Value:  # noqa: D102
        padded = self.padded.unpack(tensors, arrays)
        extents = [Extent.of_mask(x.unpack(tensors, arrays)) if x else None for x in self.masks]
        return Ragged(padded, tuple(extents))


@frozen
class Part(Form):
    """A view of an older array. Only where it starts may differ."""

    root: tree.Identity
    #: For each axis of the root: the step and the size, or None for a single position.
    spans: tuple[tuple[int, int] | None, ...]
    #: For each axis: where it starts, or None if that is traced.
    starts: tuple[int | None, ...]

    def __str__(self) -> str:
        return str(self.by_value)

    @property
    def by_value(self) -> Array:
        """The form of its values."""
        return Array(tuple(span[1] for span in self.spans if span), self.root.value.dtype)

    def pack(self, value: Value, into: Packed) -> None:  # noqa: D102
        for axis, start in enumerate(self.starts):
            if start is None:
                window = None if value is UNBOUND else locate(value)[1][0]
                first = start_of(window.picks[axis]) if isinstance(window, Window) else 0
                _INDEX.pack(first, into)

    def unpack(self, tensors: Iterator[Tensor], arrays: list[Tensor]) -> Value:  # noqa: D102
        starts = [_INDEX.unpack(tensors, arrays) if x is None else x for x in self.starts]
        picks = [Span(x, *span) if span else x for x, span in zip(starts, self.spans, strict=True)]
        return view_at((self.root.value, [Window.of(tuple(picks))]))


def seal(objects: Sequence[Value], region: Region | None = None) -> None:
    """Refuse any change to these, for as long as the region lasts."""
    (region or current_session().regions[-1]).sealed |= {id(each): each for each in objects}


#: The `originals` of a copy of something that has been sealed already.
COPIED = frozenset([tree.Identity(None)])


def originals_of(value: Value, region: Region) -> frozenset[tree.Identity]:
    """The containers from before a region, which is still open, that a container may be."""
    regions = current_session().regions
    inside = regions[regions.index(region) :]
    if not any(each.is_new(value) for each in inside):
        return frozenset([tree.Identity(value)])
    direct = (x.value for each in inside for x in each.originals.get(id(value), ()))
    return frozenset().union(*(originals_of(x, region) for x in direct))


def has_copies(form: Form) -> bool:
    """Whether a container in it is a copy of one that had been sealed."""
    if isinstance(form, Nested):
        return form.originals >= COPIED or any(map(has_copies, form.children))
    return isinstance(form, Maybe) and has_copies(form.form)


def standing_for(form: Form, originals: frozenset[tree.Identity]) -> Form:
    """The same form, where each container that could be changed may be any of these."""
    if not isinstance(form, Nested):
        return form
    children = tuple(standing_for(child, originals) for child in form.children)
    is_mutable = not issubclass(form.kind, tuple)
    return evolve(form, children=children, originals=originals if is_mutable else frozenset())


@frozen
class Nested(Form):
    """A container, or an object, that is put together anew."""

    kind: type = field(converter=rebuilt_kind)
    extra: Value
    children: tuple[Form, ...]
    #: The older objects that it may be. A change to one would not reach the other, so is refused.
    originals: frozenset[tree.Identity] = frozenset()

    def __str__(self) -> str:
        return f"a {self.kind.__name__} of {len(self.children)}"

    def pack(self, value: Value, into: Packed) -> None:  # noqa: D102
        children = [UNBOUND] * len(self.children) if value is UNBOUND else children_of(value)
        for form, child in zip(self.children, children, strict=True):
            form.pack(child, into)

    def unpack(self, tensors: Iterator[Tensor], arrays: list[Tensor]) -> Value:  # noqa: D102
        children = [form.unpack(tensors, arrays) for form in self.children]
        value: Value
        if self.kind is collections.deque:
            value = collections.deque(children, self.extra)
        elif tree.is_container(self.kind):
            value = tree.container_of(self.kind).join(self.extra, children)
        else:
            value = self.kind() if self.kind is SimpleNamespace else object.__new__(self.kind)
            for name, child in zip(self.extra, children, strict=True):
                put_attribute(value, name, child)
        if self.originals:
            seal([value])
            current_session().regions[-1].originals[id(value)] = self.originals
        return new(value)


_FLAG = Number(TensorSpec((), bool_, weak=True))


@frozen
class Maybe(Form):
    """A variable that may not be bound."""

    form: Form

    def pack(self, value: Value, into: Packed) -> None:  # noqa: D102
        is_traced = isinstance(value, MaybeBound)
        _FLAG.pack(value.is_bound if is_traced else value is not UNBOUND, into)
        self.form.pack(value.value if is_traced else value, into)

    def unpack(self, tensors: Iterator[Tensor], arrays: list[Tensor]) -> Value:  # noqa: D102
        is_bound = _FLAG.unpack(tensors, arrays)
        return MaybeBound(self.form.unpack(tensors, arrays), is_bound)
