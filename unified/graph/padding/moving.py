"""Padding the ops that move elements. Where a place depends on the sizes, they gather."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from unified.core import dims
from unified.core.dims import Size
from unified.core.shapes import Key, indexed_axes, normalize_axis, sliced_shape
from unified.graph.ir import Node, Value
from unified.graph.padding.extents import Extent, Padded, padded_axes, rooms, size_of
from unified.graph.padding.padder import Operand, Padder, pads, require, require_broadcast

_WHOLE = (None, None, None)


@pads("Transpose")
def _transpose(padder: Padder, node: Node, operands: Sequence[Operand]) -> Sequence[Value]:
    return padder.like(node, operands[0].value)


@pads("BroadcastTo")
def _broadcast_to(padder: Padder, node: Node, operands: Sequence[Operand]) -> Sequence[Value]:
    (x,), target = operands, padder.extents_of(node.outputs[0])
    require_broadcast(x.extents, target)
    return padder.like(node, x.value, shape=rooms(target))


def _count(extents: Sequence[Extent]) -> Size:
    return dims.product(map(size_of, extents))


def _regrouping(padder: Padder, old: Sequence[Extent], new: Sequence[Extent]) -> Value:
    """For each place in an array with the new axes: its offset in one with the old, all flat."""
    number, offset, stride = padder.integer(0), padder.integer(0), 1
    for axis, extent in enumerate(new):
        number = padder.add("Mul", number, padder.integer(size_of(extent)))
        number = padder.add("Add", number, padder.positions(extent, len(new) - 1 - axis))
    for extent, room in zip(old[::-1], rooms(old)[::-1], strict=True):
        size = padder.integer(size_of(extent))
        step = padder.add("Mul", padder.add("Mod", number, size), stride)
        number, offset = padder.add("FloorDiv", number, size), padder.add("Add", offset, step)
        stride *= room
    return offset


@pads("Reshape")
def _reshape(padder: Padder, node: Node, operands: Sequence[Operand]) -> Sequence[Value]:
    (x,), target = operands, padder.extents_of(node.outputs[0])
    padder.extents.require(_count(x.extents) - _count(target), 0, 0)
    old, new = ([each for each in side if each != 1] for side in (x.extents, target))
    before: list[Extent] = []
    after: list[Extent] = []
    while old and new and old[0] == new[0]:
        before.append(old.pop(0))
        del new[0]
    while old and new and old[-1] == new[-1]:
        after.insert(0, old.pop())
        del new[-1]
    value, room = x.value, dims.product(rooms(old))
    # Padding at the end of the first axis comes after all true elements, and so stays in its place.
    if padded_axes(old[1:] + new[1:]) or room != dims.product(rooms(new)):
        flat = padder.add("Reshape", value, shape=(*rooms(before), room, *rooms(after)))
        value = padder.picked(flat, len(before), _regrouping(padder, old, new))
    return padder.like(node, value, shape=rooms(target))


class _Run(NamedTuple):
    """Evenly spaced positions along an axis."""

    first: Size
    step: int
    length: Extent

    def is_all_of(self, extent: Extent) -> bool:
        return dims.same((self.first, self.step), (0, 1)) and self.length == extent

    def as_slice(self, extent: Extent) -> tuple[int, int | None, int] | None:
        """The same with its padding, if that is a fixed slice of this axis."""
        room, length = rooms([extent, self.length])
        if not length:
            return 0, 0, 1
        if not isinstance(self.first, int):
            return None
        last = self.first + self.step * (length - 1)
        stop = last + (1 if self.step > 0 else -1)
        return (self.first, stop if stop >= 0 else None, self.step) if 0 <= last < room else None


def _from_front(padder: Padder, position: Size, size: Size) -> Size:
    if padder.extents.in_example(position) < 0:
        padder.extents.require(-position, 1)
        return position + size
    padder.extents.require(position, 0)
    return position


def _runs(padder: Padder, key: Key, extents: Sequence[Extent]) -> list[_Run]:
    """What a key picks along each axis."""
    runs = []
    for entry, size in zip([x for x in key if x is not None], map(size_of, extents), strict=True):
        if not isinstance(entry, tuple):
            first = _from_front(padder, entry, size)
            padder.extents.require(first, 0)
            padder.extents.require(size - first, 1)
            runs.append(_Run(first, 1, 1))
            continue
        start, step = entry[0], 1 if entry[2] is None else entry[2]
        require(isinstance(step, int))
        if start is None:
            first = 0 if step > 0 else size - 1
        else:
            first = _from_front(padder, start, size)
            first = dims.maximum(first, 0) if step > 0 else dims.minimum(first, size - 1)
        runs.append(_Run(first, step, padder.extents.of(sliced_shape((entry,), (size,))[0])))
    return runs


def _sliced_extents(padder: Padder, key: Key, extents: Sequence[Extent]) -> list[Extent]:
    return padder.extents.of_shape(sliced_shape(key, tuple(map(size_of, extents))))


def _slice(padder: Padder, x: Operand, key: Key | None) -> Operand:
    if key is None:
        return x
    runs, extents = _runs(padder, key, x.extents), _sliced_extents(padder, key, x.extents)
    slices = list(map(_Run.as_slice, runs, x.extents))
    value = padder.add("Slice", x.value, key=tuple([each or _WHOLE for each in slices]))
    for axis, run in enumerate(runs):
        if slices[axis] is None:
            steps = padder.add("Mul", padder.positions(run.length), run.step)
            value = padder.picked(value, axis, padder.add("Add", steps, padder.integer(run.first)))
    return Operand(padder.add("Reshape", value, shape=rooms(extents)), extents)


def _placed(padder: Padder, x: Operand, values: Value, runs: Sequence[_Run]) -> Value:
    """`x` with values at these positions. The padding of the values must not land inside it."""
    values = padder.add("Reshape", values, shape=rooms([run.length for run in runs]))
    if not values.spec.size:
        return x.value
    key, conditions = [], []
    for axis, (run, extent) in enumerate(zip(runs, x.extents, strict=True)):
        is_exact = run.is_all_of(extent) or not isinstance(run.length, Padded)
        fixed = run.as_slice(extent) if is_exact else None
        key.append(fixed or _WHOLE)
        if fixed is None:
            distance = padder.add("Sub", padder.positions(extent), padder.integer(run.first))
            number = distance if run.step == 1 else padder.add("FloorDiv", distance, run.step)
            values = padder.picked(values, axis, number)
            tests = [
                padder.add("LessEqual", 0, number),
                padder.add("Less", number, padder.integer(size_of(run.length))),
                padder.add("Equal", padder.add("Mul", number, run.step), distance),
            ]
            shape = (*rooms([extent]), *[1] * (len(runs) - 1 - axis))
            conditions += [padder.add("Reshape", test, shape=shape) for test in tests]
    kept = padder.add("Slice", x.value, key=tuple(key))
    for holds in conditions:
        values = padder.add("Where", holds, values, kept)
    if values.spec.shape == x.value.spec.shape and all(each[2] in (None, 1) for each in key):
        return values
    return padder.add("SetSlice", x.value, values, key=tuple(key))


def _set_slice(padder: Padder, x: Operand, values: Operand, key: Key) -> Value:
    require(values.extents == _sliced_extents(padder, key, x.extents))
    return _placed(padder, x, values.value, _runs(padder, key, x.extents))


def _zeros(padder: Padder, like: Value) -> Operand:
    zero, extents = Value.of(np.zeros((), like.spec.dtype)), padder.extents_of(like)
    return Operand(padder.add("BroadcastTo", zero, shape=rooms(extents)), extents)


@pads("Slice")
def _pad_slice(padder: Padder, node: Node, operands: Sequence[Operand]) -> Value:
    return _slice(padder, operands[0], node.attrs["key"]).value


@pads("SetSlice")
def _pad_set_slice(padder: Padder, node: Node, operands: Sequence[Operand]) -> Value:
    return _set_slice(padder, operands[0], operands[1], node.attrs["key"])


@pads("Unslice")
def _unslice(padder: Padder, node: Node, operands: Sequence[Operand]) -> Value:
    return _set_slice(padder, _zeros(padder, node.outputs[0]), operands[0], node.attrs["key"])


@pads("Concat")
def _concat(padder: Padder, node: Node, operands: Sequence[Operand]) -> Value | Sequence[Value]:
    (result,) = node.outputs
    extents, axis = padder.extents_of(result), normalize_axis(node.attrs["axis"], result.spec.ndim)
    for x in operands:
        require(all(one == extents[i] for i, one in enumerate(x.extents) if i != axis))
    if not padded_axes([x.extents[axis] for x in operands]):
        return padder.like(node, *[x.value for x in operands])
    joined = _zeros(padder, result)
    start: Size = 0
    for x in operands:
        runs = [_Run(start if i == axis else 0, 1, each) for i, each in enumerate(x.extents)]
        part = padder.add("Cast", x.value, dtype=result.spec.dtype)
        joined = joined._replace(value=_placed(padder, joined, part, runs))
        start += size_of(x.extents[axis])
    return joined.value


def _picked_axes(node: Node, indices: Sequence[Operand], gathered: Sequence[Extent]) -> range:
    """The axes that the indices make, among those of what they gather."""
    first = indexed_axes(node.attrs["axes"], len(indices))[0]
    axes = range(first, first + max(len(index.extents) for index in indices))
    for index in indices:
        require_broadcast(index.extents, gathered[axes.start : axes.stop])
    return axes


@pads("Gather")
def _gather(padder: Padder, node: Node, operands: Sequence[Operand]) -> Sequence[Value]:
    x, *indices = operands
    _picked_axes(node, indices, padder.extents_of(node.outputs[0]))
    part = _slice(padder, x, node.attrs["key"]).value
    return padder.like(node, part, *[padder.masked(index, 0) for index in indices], key=None)


@pads("Scatter")
def _scatter(padder: Padder, node: Node, operands: Sequence[Operand]) -> Value:
    (x, values, *indices), key = operands, node.attrs["key"]
    part, axes = _slice(padder, x, key), _picked_axes(node, indices, values.extents)
    indexed = indexed_axes(node.attrs["axes"], len(indices))
    others = [extent for axis, extent in enumerate(part.extents) if axis not in indexed]
    require(others == [extent for axis, extent in enumerate(values.extents) if axis not in axes])
    # In the padding, the last true write is made again, or else nothing is added: not even to -0.
    if node.attrs["accumulate"]:
        written = padder.masked(values, -0.0, axes)
    else:
        written = padder.repeating(values, axes)
    is_unique = node.attrs["unique"] and set(axes).isdisjoint(padded_axes(values.extents))
    places = map(padder.repeating, indices)
    (changed,) = padder.like(node, part.value, written, *places, key=None, unique=is_unique)
    return changed if key is None else _set_slice(padder, x, part._replace(value=changed), key)
