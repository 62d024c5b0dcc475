"""Lowering the ops that move elements. Most only change the index in a formula."""

import math
from collections.abc import Iterator, Sequence
from typing import TypeAlias

from unified.core.dtypes import bool_
from unified.core.shapes import Key, normalize_axis, resolve_key
from unified.formulas.sizes import FixedShape
from unified.graph.ir import Node, split
from unified.graph.overwriting import OVERWRITE
from unified.native.ir.expr import Buffer, Const, Expr, Var, const, select
from unified.native.ir.indexing import affine, clamp, flat_offset, indices, view, within
from unified.native.ir.steps import Store
from unified.native.ir.traversal import adjacency_test, substitute
from unified.native.lower.in_place import write_into
from unified.native.lower.lowering import Lowering, at_index, element_count, lowers, shape_of
from unified.native.math.exact import cast

_Picks: TypeAlias = list[tuple[range, Expr]]


@lowers("BroadcastTo")
def _broadcast_to(lowering: Lowering, node: Node) -> Expr:
    return lowering.repeated(node.inputs[0], element_count(node.outputs[0]))


@lowers("Transpose")
def _transpose(lowering: Lowering, node: Node) -> Expr:
    (x,), index = node.inputs, indices(shape_of(node.outputs[0]))
    moved = dict(zip(node.attrs["axes"], index, strict=True))
    return at_index(lowering.formula(x), x, [moved[axis] for axis in range(len(index))])


def _matching_runs(old: FixedShape, new: FixedShape) -> Iterator[tuple[list[Var], list[Var]]]:
    """The shortest runs of axes, in two shapes of one size, that cover the same elements."""
    sides = [[each for each in indices(shape) if isinstance(each, Var)] for shape in (old, new)]
    while sides[0]:
        runs = [sides[0].pop()], [sides[1].pop()]
        while (sizes := [math.prod(each.extent for each in run) for run in runs])[0] != sizes[1]:
            shorter = 1 if sizes[1] < sizes[0] else 0
            runs[shorter].insert(0, sides[shorter].pop())
        yield runs


@lowers("Reshape")
def _reshape(lowering: Lowering, node: Node) -> Expr:
    (x,), shape = node.inputs, shape_of(node.outputs[0])
    formula = lowering.formula(x)
    mapping: dict[Expr, Expr] = {}
    adjacent = adjacency_test([formula])
    for old, new in _matching_runs(shape_of(x), shape):
        if not all(map(adjacent, old, old[1:])):
            return view(lowering.buffer(x), shape)  # The alternative is to divide indices.
        mapping |= dict.fromkeys(old[:-1], const(0))
        mapping[old[-1]] = flat_offset(new, tuple(each.extent for each in new))
    return substitute([formula], mapping)[0]


def _picks(key: Key, shape: FixedShape, index: Sequence[Expr]) -> _Picks:
    """For each axis of `shape`: the positions picked, and which of them `index` of the slice is."""
    remaining, picks = iter(index), []
    for pick in resolve_key(key, shape):
        along = const(0) if isinstance(pick, int) else next(remaining)
        if pick is not None:
            picks.append((range(pick, pick + 1) if isinstance(pick, int) else pick, along))
    return picks


def source_index(key: Key, shape: FixedShape, index: Sequence[Expr]) -> list[Expr]:
    """The index, in a tensor of this shape, of the element at `index` of its slice."""
    return [affine([(along, pick.step)], pick.start) for pick, along in _picks(key, shape, index)]


@lowers("Slice")
def _slice(lowering: Lowering, node: Node) -> Expr:
    (x,) = node.inputs
    index = source_index(node.attrs["key"], shape_of(x), indices(shape_of(node.outputs[0])))
    return at_index(lowering.formula(x), x, index)


def _has_gaps(picks: _Picks) -> bool:
    return any(abs(pick.step) > 1 and len(pick) > 1 for pick, _ in picks)


def _overlaid(base: Expr, shape: FixedShape, picks: _Picks, part: Expr) -> Expr:
    """The formula that is `part` in a slice without gaps, and `base` around it."""
    inside: Expr = const(True, bool_)
    mapping = {}
    for (pick, along), outer in zip(picks, indices(shape), strict=True):
        step = 1 if pick.step > 0 else -1
        position = affine([(outer, step)], -step * pick.start)
        inside, mapping[along] = inside & within(position, len(pick)), clamp(position, len(pick))
    return select(inside, substitute([part], mapping)[0], base)


@lowers("SetSlice")
def _set_slice(lowering: Lowering, node: Node) -> Expr:
    (x, values), key = node.inputs, node.attrs["key"]
    shape, index = shape_of(x), indices(shape_of(values))
    base, part = lowering.formula(x), lowering.formula(values)
    picks = _picks(key, shape, index)
    if all(pick == range(size) for (pick, _), size in zip(picks, shape, strict=True)):
        return _overlaid(base, shape, picks, part)  # As for `x[...] = values`.
    # The gradient of a write clears the slice, and padding fills in around it. If the slice is
    # most of the array, neither needs a pass of its own.
    is_most = 2 * element_count(values) > element_count(x)
    if (isinstance(part, Const) or isinstance(base, Const)) and is_most and not _has_gaps(picks):
        return _overlaid(base, shape, picks, part)
    return write_into(lowering, node, base, values, source_index(key, shape, index))


@lowers("Unslice")
def _unslice(lowering: Lowering, node: Node) -> Expr:
    (values,), key, result = node.inputs, node.attrs["key"], node.outputs[0].spec
    shape = shape_of(node.outputs[0])
    picks, zero = _picks(key, shape, indices(shape_of(values))), const(0, result.dtype)
    if not values.spec.size:
        return zero
    if _has_gaps(picks):
        return write_into(
            lowering, node, zero, values, source_index(key, shape, indices(shape_of(values)))
        )
    return _overlaid(zero, shape, picks, lowering.repeated(values, math.prod(shape)))


@lowers("Concat")
def _concat(lowering: Lowering, node: Node) -> Expr:
    result = node.outputs[0].spec
    shape = shape_of(node.outputs[0])
    buffer, axis = Buffer.to_hold(node.outputs[0]), normalize_axis(node.attrs["axis"], result.ndim)
    start = 0
    for part in node.inputs:
        index = indices(shape_of(part))
        place = [affine([(each, 1)], start if i == axis else 0) for i, each in enumerate(index)]
        start += shape_of(part)[axis]
        if part.spec.size:
            store = Store(
                buffer, flat_offset(place, shape), cast(lowering.formula(part), result.dtype)
            )
            lowering.schedule.store(index, store)
    return view(buffer, shape)


@lowers(OVERWRITE.name)
def _overwrite(lowering: Lowering, node: Node) -> Sequence[Expr]:
    targets, values = split(node.inputs, len(node.inputs) // 2)
    # Each value gets a buffer of its own, as it may be no more than another of the parameters.
    sources = [lowering.schedule.fill(lowering.formula(x), shape_of(x)) for x in values]
    lowering.schedule.overwrite(dict(zip(map(lowering.buffer, targets), sources, strict=True)))
    return []
