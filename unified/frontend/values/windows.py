"""The views that indexing makes in converted code. Their positions may be traced.

A window is data, so a view of a view is one window, and a write through it touches only the
elements that it names.
"""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from attrs import evolve, field, frozen, mutable

from unified.core.context import current_frame
from unified.core.dtypes import int64
from unified.core.handles import Array
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply
from unified.core.tensor.views import Step, View
from unified.formulas.sizes import fixed_shape
from unified.frontend.values import integers
from unified.frontend.values.integers import Int
from unified.frontend.values.strides import Strides

_WHOLE_AXIS = (None, None, None)


@frozen(eq=False)
class Span:
    """`size` evenly spaced positions along an axis."""

    start: Int
    step: int
    size: int
    #: Whether the last of them may lie beyond the axis. Those are padding, and wrap around, so
    #: that no place is named twice.
    may_overrun: bool = False
    #: Whether it is traced how many of them count.
    is_padded: bool = False

    def at(self, position: Int) -> Int:
        """One of the positions."""
        return integers.add(self.start, integers.multiply(position, self.step))


#: What is taken from one axis: a position, or several.
Pick: TypeAlias = Int | Span
Picks: TypeAlias = tuple[Pick, ...]


def start_of(pick: Pick) -> Int:
    """The first position."""
    return pick.start if isinstance(pick, Span) else pick


def shape_of(picks: Picks) -> tuple[int, ...]:
    """The shape of what these take."""
    return tuple([pick.size for pick in picks if isinstance(pick, Span)])


def _is_fixed(pick: Pick) -> bool:
    return isinstance(start_of(pick), int) and not (isinstance(pick, Span) and pick.may_overrun)


def _is_slice(picks: Picks) -> bool:
    return all(_is_fixed(x) and not (isinstance(x, Span) and x.is_padded) for x in picks)


def _is_whole(pick: Pick, size: object) -> bool:
    return isinstance(pick, Span) and _is_fixed(pick) and (pick.step, pick.size) == (1, size)


def _slice(span: Span, start: int) -> slice:
    stop = start + span.size * span.step
    return slice(start, stop if stop >= 0 else None, span.step) if span.size else slice(0, 0)


def _key_entry(pick: Pick, size: object) -> int | tuple[int | None, int | None, int | None]:
    if not isinstance(pick, Span):
        return int(pick)
    part = slice(None) if _is_whole(pick, size) else _slice(pick, int(pick.start))
    return part.start, part.stop, part.step


def _positions(span: Span, size: object, later: int) -> TensorLike:
    """A span along an axis of this size, as an index in front of so many `later` axes."""
    offsets = np.arange(span.size, dtype=int64) * span.step
    positions: TensorLike = span.start + offsets.reshape(-1, *[1] * later)
    if span.may_overrun:
        return apply("Mod", positions, int(size))  # type: ignore[call-overload]
    return positions


def _place(picks: Picks, shape: Sequence[object]) -> tuple[list[TensorLike], dict[str, object]]:
    """The indices and the attributes with which a Gather or a Scatter reaches the elements."""
    moving = [axis for axis, pick in enumerate(picks) if not _is_fixed(pick)]
    if not moving:
        # The derivative of a Gather is added in place, and so skips the padding. That of a Slice
        # is padded to the whole array.
        return [np.int64(0)], {"key": (None, *map(_key_entry, picks, shape))}
    spans = [axis for axis in moving if isinstance(picks[axis], Span)]
    # The axes that indices make stand together, so the spans in front of them need indices too.
    between = range(moving[0], spans[-1]) if spans else ()
    axes = sorted({*moving, *(axis for axis in between if isinstance(picks[axis], Span))})
    later = len(shape_of(tuple([picks[axis] for axis in axes])))
    indices: list[TensorLike] = []
    for axis in axes:
        if not isinstance(pick := picks[axis], Span):
            indices.append(apply("Cast", pick, dtype=int64))
            continue
        later -= 1
        indices.append(_positions(pick, shape[axis], later))
    key = tuple(
        _WHOLE_AXIS if axis in axes else _key_entry(pick, size)
        for axis, (pick, size) in enumerate(zip(picks, shape, strict=True))
    )
    kept = [axis for axis, entry in enumerate(key) if isinstance(entry, tuple)]
    along = tuple(map(kept.index, axes))
    return indices, {
        "axes": None if along[-1] < len(along) else along,
        "key": None if all(entry == _WHOLE_AXIS for entry in key) else key,
    }


def take(parent: Tensor, picks: Picks) -> Tensor:
    """The elements that the picks name."""
    if _is_slice(picks):
        return apply("Slice", parent, key=tuple(map(_key_entry, picks, parent.shape)))
    if 0 in parent.shape:  # A position has failed its check by now, and a span is all padding.
        return apply("BroadcastTo", np.zeros((), parent.dtype), shape=shape_of(picks))
    indices, attrs = _place(picks, parent.shape)
    return apply("Gather", parent, *indices, **attrs)


def put(parent: Tensor, picks: Picks, part: Tensor) -> Tensor:
    """The parent, with `part` in the place of those elements."""
    if _is_slice(picks):
        return apply("SetSlice", parent, part, key=tuple(map(_key_entry, picks, parent.shape)))
    if 0 in parent.shape:
        return parent
    indices, attrs = _place(picks, parent.shape)
    return apply("Scatter", parent, part, *indices, accumulate=False, unique=True, **attrs)


@mutable(eq=False)
class Window(Step[Tensor]):
    """A step that has a pick for each axis of its parent."""

    picks: Picks = field(kw_only=True)

    @classmethod
    def of(cls, picks: Picks) -> "Window":
        """The step that takes these."""

        def like(array: Array) -> Array:
            """With some position for each that is traced."""

            def entry(pick: Pick, size: int) -> int | slice:
                if not isinstance(pick, Span):
                    return pick if isinstance(pick, int) else 0
                first = 0 if pick.step > 0 else size - 1
                return _slice(pick, int(pick.start) if _is_fixed(pick) else first)

            if not array.size:
                return np.empty(shape_of(picks), array.dtype)
            return array[(*map(entry, picks, array.shape), ...)]

        def cover(array: Array) -> Array:
            def entry(pick: Pick) -> int | slice:
                if not _is_fixed(pick):
                    return slice(None)
                return _slice(pick, int(pick.start)) if isinstance(pick, Span) else int(pick)

            return array[(*map(entry, picks), ...)]

        return cls(
            lambda parent: take(parent, picks),
            lambda parent, part: put(parent, picks, part),
            like,
            cover=None if all(map(_is_fixed, picks)) else cover,
            picks=picks,
        )


def _compose(outer: Picks, inner: Picks) -> Picks:
    """What `inner` picks from what `outer` has picked."""
    remaining = iter(inner)

    def within(span: Span, pick: Pick) -> Pick:
        if not isinstance(pick, Span):
            return span.at(pick)
        may_overrun = span.may_overrun or pick.may_overrun
        start, step = span.at(pick.start), span.step * pick.step
        return Span(start, step, pick.size, may_overrun, pick.is_padded)

    return tuple([within(x, next(remaining)) if isinstance(x, Span) else x for x in outer])


#: A root, and the steps from it to an array.
Path: TypeAlias = tuple[Tensor, Sequence[Step[Tensor]]]


def path_of(x: Tensor) -> Path:
    """Where an array has its values."""
    view = x._shared_view()
    return (x, ()) if view is None else (view.root, view.steps)


def extended(path: Path, picks: Picks) -> Path:
    """The path to a part of an array."""
    root, steps = path
    if steps and isinstance(last := steps[-1], Window):
        return root, (*steps[:-1], Window.of(_compose(last.picks, picks)))
    return root, (*steps, Window.of(picks))


def shortened(path: Path) -> Path:
    """The same path in one step, if it ends in traced positions of a view that has strides."""
    root, steps = path
    if len(steps) < 2 or not isinstance(last := steps[-1], Window) or last.cover is None:
        return path
    if (strides := Strides.of(root, steps[:-1])) is None:
        return path
    shape, positions = shape_of(last.picks), []
    for axis, (pick, size) in enumerate(zip(last.picks, strides.shape, strict=True)):
        later = len(shape_of(last.picks[axis + 1 :]))
        along = _positions(pick, size, later) if isinstance(pick, Span) else pick
        positions.append(apply("Cast", along, dtype=int64))
    indices = strides.in_root(positions)
    if np.broadcast_shapes(*[fixed_shape(index.shape) for index in indices]) != shape:
        indices[0] = apply("BroadcastTo", indices[0], shape=shape)

    def put(parent: Tensor, part: Tensor) -> Tensor:
        return apply("Scatter", parent, part, *indices, accumulate=False, unique=True)

    return root, [evolve(last, take=lambda parent: apply("Gather", parent, *indices), put=put)]


def value_at(path: Path) -> Tensor:
    """The values that an array has now. Without steps, that is the root itself."""
    value, steps = shortened(path)
    for step in steps:
        value = step.take(value)
    return value


def view_at(path: Path) -> Tensor:
    """A tensor that has those values, and is a view."""
    if not path[1]:
        return path[0]
    view = Tensor(value_at(path).handle)
    view._view = View(*path, current_frame().scope)
    return view


def whole(shape: Sequence[int]) -> Picks:
    """The picks that take everything."""
    return tuple([Span(0, 1, size) for size in shape])
