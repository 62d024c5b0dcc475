"""Lowering the ops that slide a window, other than the convolutions that are matrix products."""

import functools
import itertools
import math
import operator
from collections.abc import Sequence

from attrs import frozen

from unified.core.dtypes import bool_
from unified.formulas.windows import covered, phase_count, phase_lag
from unified.graph.ir import Node
from unified.native.ir.expr import Buffer, Expr, Var, const, select
from unified.native.ir.indexing import (
    affine,
    clamp,
    element_of_new_buffer,
    extent_of,
    flat_offset,
    index_along,
    indices,
    within,
)
from unified.native.ir.steps import Store
from unified.native.ir.traversal import substitute
from unified.native.lower.lowering import Lowering, at_index, element_count, lowers, shape_of
from unified.native.lower.schedule import Schedule
from unified.native.math.exact import cast
from unified.native.target import tuning


@lowers("Unfold")
def _unfold(lowering: Lowering, node: Node) -> Expr:
    (x,), count = node.inputs, len(node.attrs["window"])
    *index, channel = indices(shape_of(node.outputs[0]))
    first = len(index) - 2 * count
    steps, taps = index[first : first + count], index[first + count :]
    rows = zip(steps, node.attrs["stride"], taps, node.attrs["dilation"], strict=True)
    under = [affine([(step, stride), (tap, gap)]) for step, stride, tap, gap in rows]
    formula = lowering.repeated(x, element_count(node.outputs[0]))
    return at_index(formula, x, [*index[:first], *under, channel])


def sum_over(schedule: Schedule, term: Expr, domain: Sequence[Expr], kept: Sequence[Expr]) -> Expr:
    """The sum of a term over the indices of `domain` that are not `kept`."""
    total = element_of_new_buffer(term.dtype, [each for each in kept if isinstance(each, Var)])
    schedule.store(
        domain, Store(total.buffer, total.offset, term, operator.add, const(0, term.dtype))
    )
    return total


@frozen
class _FoldedAxis:
    """An axis of `Fold`. Each element of the result gathers its terms, so threads share no sum.

    The element at `stride * place + dilation * phase` has a term for each `lap`.
    """

    steps: int
    window: int
    stride: int
    dilation: int
    place: Expr
    phase: Expr
    lap: Expr

    @classmethod
    def of(cls, axis: int, steps: int, window: int, stride: int, dilation: int) -> "_FoldedAxis":
        phases = min(window, phase_count(stride, dilation))
        laps = math.ceil(window / phases)
        places = steps + (laps - 1) * phase_lag(stride, dilation)
        index = map(index_along, range(-3 * axis - 3, 0), (places, phases, laps))
        return cls(steps, window, stride, dilation, *index)

    @property
    def position(self) -> Expr:
        return affine([(self.place, self.stride), (self.phase, self.dilation)])

    @property
    def reach(self) -> int:
        return covered(extent_of(self.place), extent_of(self.phase), self.stride, self.dilation)

    @property
    def step(self) -> Expr:
        return affine([(self.place, 1), (self.lap, -phase_lag(self.stride, self.dilation))])

    @property
    def tap(self) -> Expr:
        return affine([(self.phase, 1), (self.lap, extent_of(self.phase))])


@lowers("Fold")
def _fold(lowering: Lowering, node: Node) -> Expr:
    (x,), sizes, schedule = node.inputs, node.attrs["sizes"], lowering.schedule
    zero, shape, count = const(0, x.spec.dtype), shape_of(x), len(sizes)
    if not x.spec.size:
        return zero
    first = len(shape) - 2 * count - 1
    *batch, channel = [*indices(shape)[:first], indices(shape)[-1]]
    geometry = shape[first:], shape[first + count :], node.attrs["stride"], node.attrs["dilation"]
    axes = list(map(_FoldedAxis.of, range(count), *geometry))
    picks = [*((a.step, a.steps) for a in axes), *((a.tap, a.window) for a in axes)]
    is_inside = functools.reduce(operator.and_, itertools.starmap(within, picks), const(1, bool_))
    term = at_index(lowering.formula(x), x, [*batch, *itertools.starmap(clamp, picks), channel])
    term, laps = select(is_inside, term, zero), [axis.lap for axis in axes]
    outer = [*batch, *(each for axis in axes for each in (axis.place, axis.phase))]
    if math.prod(map(extent_of, laps)) <= tuning.MOST_UNROLLED_OVERLAPS:
        points = itertools.product(*(map(const, range(extent_of(lap))) for lap in laps))
        terms = [substitute([term], dict(zip(laps, at, strict=True)))[0] for at in points]
        total: Expr = sum(terms, zero)
    else:
        total = sum_over(schedule, term, [*outer, *laps, channel], [*outer, channel])
    # The last lap may be short of some phases, whose places then lie beyond the result.
    stored = (*shape[:first], *map(max, sizes, (axis.reach for axis in axes)), shape[-1])
    has_gaps = math.prod(map(extent_of, [*outer, channel])) < math.prod(stored)
    buffer = schedule.fill(zero, stored) if has_gaps else Buffer(zero.dtype, math.prod(stored))
    offset = flat_offset([*batch, *(axis.position for axis in axes), channel], stored)
    schedule.store([*outer, channel], Store(buffer, offset, total), overwrites=has_gaps)
    return buffer.at(flat_offset(indices(shape_of(node.outputs[0])), stored))


@lowers("ConvolveVectors")
def _convolve_vectors(lowering: Lowering, node: Node) -> Expr:
    short, long = sorted(node.inputs, key=lambda x: shape_of(x)[-1])
    *batch, position = index = indices(shape_of(node.outputs[0]))
    taps, size, dtype = shape_of(short)[-1], shape_of(long)[-1], node.outputs[0].spec.dtype
    schedule, zero, tap = lowering.schedule, const(0, dtype), index_along(-1, taps)
    # The long operand is copied with margins, so that neighbouring terms lie side by side.
    place = index_along(0, extent_of(position) + taps - 1)
    source = affine([(place, 1)], node.attrs["start"] - taps + 1)
    value = at_index(cast(lowering.formula(long), dtype), long, [*batch, clamp(source, size)])
    is_inside = within(source, size)
    rows = [value, select(is_inside, const(1, dtype), zero)]
    value, weight = substitute(
        [schedule.materialise(row) if row.vars else row for row in rows],
        {place: affine([(position, 1), (tap, 1)])},
    )
    factor = schedule.materialise(
        at_index(
            cast(lowering.formula(short), dtype), short, [*batch, affine([(tap, -1)], taps - 1)]
        )
    )
    term = (
        value * factor
        if is_inside.is_const(True)
        else select(weight.equals(0), zero, value * factor)
    )
    return sum_over(schedule, term, [*batch, position, tap], index)
