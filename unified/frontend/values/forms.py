"""Taking values apart into tensors, so that they can pass through a branch or a loop.

A `Form` says what several values have in common: those that the two sides of a branch leave in a
variable, or those that it has before and after a step. Where they differ, it has a tensor.
"""

import collections
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from types import MemberDescriptorType, SimpleNamespace

import numpy as np
from attrs import evolve, field, frozen, mutable

from unified.core import tree
from unified.core.context import current_frame
from unified.core.dims import same
from unified.core.dtypes import SCALAR_DTYPES, SUPPORTED, DType, bool_
from unified.core.origin import is_our_module
from unified.core.spec import Shape, TensorSpec, promote, spec_of
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import apply, as_tensor, mark_scalars
from unified.frontend.values import integers, shadows
from unified.frontend.values.arrays import as_array, locate, operand
from unified.frontend.values.labels import MOST_OPTIONS, Label, can_be_a_label, chosen
from unified.frontend.values.ragged import Extent, Ragged
from unified.frontend.values.rows import Row
from unified.frontend.values.session import Region, current_session, new
from unified.frontend.values.slots import UNBOUND, MaybeBound, Undefined, Value
from unified.frontend.values.windows import Path, Span, Window, path_of, start_of, view_at
from unified.graph.function import are_worked_alike
from unified.ops.effects.checks import require
from unified.state.objects import instance_dict
from unified.state.places import MISSING

_COMPARED_BY_VALUE = (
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
_DEEPEST_NESTING = 30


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
        if isinstance(self.value, _COMPARED_BY_VALUE):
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


def _split(value: Value) -> tuple[Hashable, list[Value]] | None:
    """What a container or an object of the user's holds, and how to put it together again."""
    kind = type(value)
    if kind is collections.deque:
        return value.maxlen, list(value)
    if tree.is_container(kind) and value is not None:
        children, extra = tree.container_of(kind).split(value)
        return extra, list(children)
    maker: object = kind.__new__
    has_other_state = maker is not object.__new__ and kind is not SimpleNamespace
    own, slots = instance_dict(value), _slots_of(kind)
    if (
        (own is None and not slots)
        or has_other_state
        or kind is np.ufunc
        or is_our_module(kind.__module__)
    ):
        return None
    own = {name: getattr(value, name) for name in slots if hasattr(value, name)} | (own or {})
    return tuple(own), list(own.values())


def _slots_of(kind: type) -> dict[str, MemberDescriptorType]:
    bases = [vars(base) for base in reversed(kind.__mro__) if "__slots__" in vars(base)]
    return {
        name: x for base in bases for name, x in base.items() if type(x) is MemberDescriptorType
    }


def _put_attribute(owner: Value, name: str, value: Value) -> None:
    """Set an attribute, and run none of the class's own code."""
    if slot := _slots_of(type(owner)).get(name):
        slot.__set__(owner, value)
    else:
        owner.__dict__[name] = value


def children_of(value: Value) -> list[Value]:
    """What a value holds whose form is `Nested`."""
    parts = _split(value)
    assert parts is not None
    return parts[1]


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

    kind: type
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
                _put_attribute(value, name, child)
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


def _form_of_array(value: Value) -> Form:
    is_ours = isinstance(value, Tensor) or shadows.shadow_of(value) or _is_older(value)
    if type(value) is np.ndarray and not is_ours:
        return Array(value.shape, value.dtype)
    root, steps = path_of(as_array(value))
    if id(root) in current_session().spoiled:
        return Clash("it may have missed a write to an array that it overlaps; take a .copy()")
    if len(steps) == 1 and isinstance(window := steps[0], Window) and _is_older(root):
        spans = [(x.step, x.size) if isinstance(x, Span) else None for x in window.picks]
        starts = [x if isinstance(x, int) else None for x in map(start_of, window.picks)]
        return Part(tree.Identity(root), tuple(spans), tuple(starts))
    return Array(value.shape, value.dtype)


def _form_of_ragged(value: Ragged) -> Form:
    if any(extent and extent.mask is None for extent in value.extents):
        return Clash("it is a slice whose length is traced; carry its bounds, and slice it later")
    pairs = zip(value.extents, value.padded.shape, strict=True)
    masks = tuple(Array((size,), bool_) if extent else None for extent, size in pairs)
    return Masked(Array(value.padded.shape, value.dtype), masks)


def _is_older(value: Value) -> bool:
    """Whether the memory of an array is older than the current region."""
    if isinstance(value, Tensor):
        return not current_frame().scope.owns(value)
    return not current_session().regions[-1].is_new(shadows.owner_of(value))


def _taken_apart(value: Value, form_of_child: "_FormOf") -> Form:
    """The form of a value whatever its identity, where it has any."""
    if isinstance(value, MaybeBound):
        return Maybe(form_of_child(value.value))
    if isinstance(value, Undefined):
        return Clash(value.reason)
    if isinstance(value, Label) or can_be_a_label(value):
        return OneOf(value.options if isinstance(value, Label) else (value,))
    if isinstance(value, Ragged):
        return _form_of_ragged(value)
    if type(value) in (Tensor, Row):
        return Number(spec_of(value._handle)) if value._is_scalar else _form_of_array(value)
    if type(value) is np.ndarray and value.dtype in SUPPORTED:
        return _form_of_array(value)
    if type(value) is int and not integers.LEAST <= value <= integers.GREATEST:
        return Same(value)
    if type(value) in SCALAR_DTYPES or (isinstance(value, np.generic) and value.dtype in SUPPORTED):
        return Number(spec_of(as_tensor(value)._handle))
    if (parts := _split(value)) is not None:
        return Nested(type(value), parts[0], tuple(map(form_of_child, parts[1])))
    return Same(value)


class _FormOf:
    """Gives the forms of the values that the current region leaves behind."""

    def __init__(self) -> None:
        self._region = current_session().regions[-1]
        self._seen: set[int] = set()
        self._depth = 0

    def __call__(self, value: Value) -> Form:
        if isinstance(value, Ragged):
            parts = [value.padded, *(x.length for x in value.extents if x)]
            is_new = any(isinstance(x, Tensor) and current_frame().scope.owns(x) for x in parts)
        elif isinstance(value, Tensor):
            is_new = current_frame().scope.owns(value)
        elif isinstance(value, np.ndarray):
            is_new = self._region.is_new(value) or not _is_older(value)
        else:
            is_new = isinstance(value, tuple | MaybeBound | Undefined) or self._region.is_new(value)
        if isinstance(value, Label):
            return OneOf(value.options)
        if not is_new or can_be_a_label(value):
            return Same(value)
        if self._depth > _DEEPEST_NESTING:
            return Clash("it contains itself")
        is_mutable = not isinstance(value, tuple | Tensor | np.ndarray | MaybeBound | Undefined)
        if is_mutable and id(value) in self._seen:
            return Clash(f"it holds a {type(value).__name__} that has another name too")
        self._seen.add(id(value))
        self._depth += 1
        form = _taken_apart(value, self)
        self._depth -= 1
        if isinstance(form, Same) and is_mutable and not isinstance(value, _COMPARED_BY_VALUE):
            return Clash(f"it is a new {type(value).__name__}, which no tensor can stand for")
        if isinstance(form, Nested) and self._region.is_sealed(value):
            return evolve(form, originals=COPIED | originals_of(value, self._region))
        return form


def forms_of(values: Sequence[Value]) -> list[Form]:
    """The forms of the values that the current region leaves behind."""
    return list(map(_FormOf(), values))


def opened(form: Form) -> Form:
    """A form that other values than this very one may have too."""
    if not isinstance(form, Same):
        return form
    result = _taken_apart(form.value, Same)  # type: ignore[arg-type]
    if isinstance(result, Nested) and not isinstance(form.value, tuple):
        if id(form.value) in current_session().regions[-1].changed:
            return Clash(f"it is a {type(form.value).__name__} that is both changed and replaced")
        return evolve(result, originals=frozenset([tree.Identity(form.value)]))
    return result


def _common_spec(one: TensorSpec, other: TensorSpec) -> TensorSpec | None:
    kinds = {one.dtype.kind, other.dtype.kind}
    if len(kinds) > 1 and any(x.dtype == bool_ and not x.weak for x in (one, other)):
        return None  # NumPy adds booleans in a way of its own.
    dtype = promote(one, other)
    if one.dtype != other.dtype and are_worked_alike(one.dtype, other.dtype):
        dtype = current_frame().working_dtype(dtype)
    return TensorSpec(one.shape, dtype, weak=one.weak and other.weak)


def join(one: Form, other: Form) -> Form:
    """The form that has room for the values of both."""
    if one == other:
        return one
    for first, second in ((one, other), (other, one)):
        if isinstance(first, Clash):
            return first
        if first == Same(UNBOUND):
            inner = (
                opened(second) if isinstance(getattr(second, "value", 0), MaybeBound) else second
            )
            return inner if isinstance(inner, Maybe | Clash) else Maybe(inner)
    one, other = opened(one), opened(other)
    match one, other:
        case (Clash() as clash, _) | (_, Clash() as clash):
            return clash
        case (Maybe(), _) | (_, Maybe()):
            inner = join(*(x.form if isinstance(x, Maybe) else x for x in (one, other)))
            return inner if isinstance(inner, Clash) else Maybe(inner)
        case Number(), Number() if spec := _common_spec(one.spec, other.spec):
            return Number(spec)
        case OneOf(), OneOf() if type(one.options[0]) is type(other.options[0]):
            options = tuple(dict.fromkeys(one.options + other.options))
            if len(options) <= MOST_OPTIONS:
                return OneOf(options)
        case Masked(), Masked() if one == other:
            return one
        case Part(), Part() if (one.root, one.spans) == (other.root, other.spans):
            pairs = zip(one.starts, other.starts, strict=True)
            return evolve(one, starts=tuple(a if a == b else None for a, b in pairs))
        case Part() | Array(), Part() | Array():
            a, b = (x.by_value if isinstance(x, Part) else x for x in (one, other))
            spec = _common_spec(TensorSpec(a.shape, a.dtype), TensorSpec(b.shape, b.dtype))
            if spec and same(a.shape, b.shape):
                return Array(a.shape, spec.dtype)
        case Nested(), Nested() if _have_one_layout(one, other):
            children = tuple(map(join, one.children, other.children))
            joined = Nested(one.kind, one.extra, children, one.originals | other.originals)
            return next((x for x in children if isinstance(x, Clash)), joined)
    first_text, second_text = ("not set" if x == Same(MISSING) else x for x in (one, other))
    return Clash(f"it may be {first_text} or {second_text}")


def narrowed(form: Form, like: Form) -> Form:
    """A joined form, for a value that is sure to be `like` one side."""
    if not isinstance(form, Nested) or not isinstance(like, Nested):
        return form
    children = tuple(map(narrowed, form.children, like.children))
    return evolve(form, children=children, originals=like.originals)


def _have_one_layout(one: Nested, other: Nested) -> bool:
    is_one_kind = (one.kind, one.extra) == (other.kind, other.extra)
    return is_one_kind and len(one.children) == len(other.children)
