"""Finding the form of a value, and the form that has room for two."""

from collections.abc import Sequence

import numpy as np
from attrs import evolve

from unified.core import tree
from unified.core.context import current_frame
from unified.core.dims import same
from unified.core.dtypes import SCALAR_DTYPES, SUPPORTED, bool_
from unified.core.spec import TensorSpec, promote, spec_of
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import as_tensor
from unified.frontend.values import integers, shadows
from unified.frontend.values.arrays import as_array
from unified.frontend.values.contents import split_object
from unified.frontend.values.forms import (
    COMPARED_BY_VALUE,
    COPIED,
    Array,
    Clash,
    Form,
    Masked,
    Maybe,
    Nested,
    Number,
    OneOf,
    Part,
    Same,
    originals_of,
)
from unified.frontend.values.labels import MOST_OPTIONS, Label, can_be_a_label
from unified.frontend.values.ragged import Ragged
from unified.frontend.values.rows import Row
from unified.frontend.values.session import current_session
from unified.frontend.values.slots import UNBOUND, MaybeBound, Undefined, Value
from unified.frontend.values.windows import Span, Window, path_of, start_of
from unified.graph.conforming import are_worked_alike
from unified.state.places import MISSING

_DEEPEST_NESTING = 30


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
    if (parts := split_object(value)) is not None:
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
        if isinstance(form, Same) and is_mutable and not isinstance(value, COMPARED_BY_VALUE):
            return Clash(f"it is a new {type(value).__name__}, which no tensor can stand for")
        if isinstance(form, Nested) and self._region.is_sealed(value):
            return evolve(form, originals=COPIED | originals_of(value, self._region))
        return form


def forms_of(values: Sequence[Value]) -> list[Form]:
    """The forms of the values that the current region leaves behind."""
    return list(map(_FormOf(), values))


def as_it_stands(form: Form) -> Form:
    """A form for what a value holds now, which other values than this very one may have too."""
    if not isinstance(form, Same):
        return form
    result = _taken_apart(form.value, Same)  # type: ignore[arg-type]
    if isinstance(result, Nested) and not isinstance(form.value, tuple):
        return evolve(result, originals=frozenset([tree.Identity(form.value)]))
    return result


def opened(form: Form) -> Form:
    """The same, for a value that leaves the current region, whose changes will be undone."""
    result = as_it_stands(form)
    changed = current_session().regions[-1].changed
    if isinstance(form, Same) and isinstance(result, Nested) and id(form.value) in changed:
        return Clash(f"it is a {type(form.value).__name__} that is both changed and replaced")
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
