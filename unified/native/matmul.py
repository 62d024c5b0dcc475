"""Lowering matrix products and convolutions, which are both sums of products of two formulas."""

import math
import operator
from collections.abc import Sequence

from unified.core.dtypes import DType
from unified.core.tensor.inputs import ALIGNMENT
from unified.graph.ir import Node, Value
from unified.native.elementwise import cast
from unified.native.expr import (
    Expr,
    Var,
    affine,
    const,
    flat_offset,
    index_along,
    indices,
    is_static,
    substitute,
    terms,
)
from unified.native.lowering import Lowering, at, lowers
from unified.native.machine import host_machine
from unified.native.product import Axis, Product
from unified.native.schedule import Schedule
from unified.native.steps import Buffer, Store
from unified.native.tiles import tile_shape

# Products with fewer multiplications than this are left to fused loops.
_SMALLEST_TILED = 512
# A right operand is used where it lies if it is this small, or serves only this many rows.
_LARGEST_UNPACKED_BYTES, _MOST_ROWS_UNPACKED = 32_768, 12
# Terms this far apart evict each other, which is worth a copy if they serve this many columns.
_ALIASING_BYTES, _FEWEST_COLUMNS_SPACED_OUT = 2048, 64
# A small result with a long sum is summed in parts, which threads can share.
_SHORTEST_SPLIT_SUM, _LARGEST_SPLIT_RESULT, _MOST_PARTS = 2048, 8192, 32


def _variables(index: Sequence[Expr]) -> list[Var]:
    return [each for each in index if isinstance(each, Var)]


def _size(index: Sequence[Var]) -> int:
    return math.prod(each.extent for each in index)


def _laid_out(like: Expr, index: Sequence[Var]) -> Expr:
    """An element of a new buffer that has these axes."""
    offset = flat_offset(index, tuple(each.extent for each in index))
    return Buffer(like.dtype, _size(index)).at(offset)


def _summed(schedule: Schedule, term: Expr, domain: Sequence[Var], kept: Sequence[Var]) -> Expr:
    total = _laid_out(term, kept)
    schedule.store(domain, Store(total.data, total.args[0], term, operator.add, term.like(0)))
    return total


def _is_strided(formula: Expr) -> bool:
    return formula.op == "load" and is_static(formula.args[0])


def _stride(load: Expr, index: Var) -> int:
    return terms(load.args[0])[0].get(index, 0)


def _runs(index: Sequence[Var], *loads: Expr) -> list[list[Var]]:
    """The indices in groups, each of which walks evenly through all these buffers."""
    runs: list[list[Var]] = []
    for each in sorted(index, key=lambda each: -abs(_stride(loads[0], each))):
        if runs and all(_stride(x, runs[-1][-1]) == _stride(x, each) * each.extent for x in loads):
            runs[-1].append(each)
        else:
            runs.append([each])
    return runs


def _packed(
    schedule: Schedule, formula: Expr, outer: Sequence[Var], column: Var, width: int
) -> Expr:
    """The right operand, copied so that each panel is contiguous. `column` then counts panels."""
    shape = (math.ceil(column.extent / width), *(each.extent for each in outer), width)
    buffer, whole = Buffer(formula.dtype, math.prod(shape)), column.extent // width
    for first, count, size in ((0, whole, width), (whole, 1, column.extent % width)):
        if count and size:
            panel, lane = index_along(-1, count), index_along(-2, size)
            position = affine([(panel, width), (lane, 1)], first * width)
            (part,) = substitute([formula], {column: position})
            offset = flat_offset([affine([(panel, 1)], first), *outer, lane], shape)
            schedule.store([panel, *outer, lane], Store(buffer, offset, part))
    return buffer.at(flat_offset([column, *outer, const(0)], shape))


def _spaced_out(schedule: Schedule, left: Expr, summed: Sequence[Var]) -> Expr:
    """The left operand, copied with gaps if its terms would all fall in a few sets of the cache."""
    itemsize = left.dtype.itemsize
    if not summed or any(_stride(left, each) * itemsize % _ALIASING_BYTES for each in summed):
        return left
    index = sorted(left.vars, key=lambda each: -abs(_stride(left, each)))
    shape = (*(each.extent for each in index[:-1]), index[-1].extent + ALIGNMENT // itemsize)
    if math.prod(shape) > 2 * left.data.size:  # The windows of a convolution overlap.
        return left
    buffer, offset = Buffer(left.dtype, math.prod(shape)), flat_offset(index, shape)
    schedule.store(index, Store(buffer, offset, left))
    return buffer.at(offset)


def _tiled(
    schedule: Schedule, left: Expr, right: Expr, kept: Sequence[Var], summed: Sequence[Var]
) -> Expr:
    """`left` is strided, and the last of `kept` is an axis of `right` alone."""
    *outer, column = kept
    if column.extent >= _FEWEST_COLUMNS_SPACED_OUT:
        left = _spaced_out(schedule, left, summed)
    own = [each for each in outer if each not in right.vars]
    rows = _runs(own, left)[-1] if own else []
    batch = [each for each in outer if each not in rows]
    result = _laid_out(left, [*batch, *rows, column])
    width = tile_shape(host_machine(), left.dtype, column.extent)[1]
    small = _size([*summed, column]) * left.dtype.itemsize <= _LARGEST_UNPACKED_BYTES
    in_place = small or _size(own) <= _MOST_ROWS_UNPACKED or column.extent <= width
    if in_place and not _is_strided(right):
        right = schedule.settle(right)
    panel_step = width
    if not (in_place and _stride(right, column) == 1):
        order = [each for each in batch if each in right.vars]
        order += [each for run in _runs(summed, left) for each in run]
        right = _packed(schedule, right, order, column, width)
        panel_step = _stride(right, column)
    loads = left, right, result

    def axis(run: Sequence[Var]) -> Axis:
        return Axis(_size(run), *(_stride(x, run[-1]) for x in loads)) if run else Axis()

    product = Product(
        (left.data, right.data, result.data),
        (terms(left.args[0])[1], terms(right.args[0])[1], 0),
        [axis([each]) for each in batch],
        axis(rows),
        [axis(run) for run in _runs(summed, left, right)],
        Axis(math.ceil(column.extent / width), 0, panel_step, width),
        column.extent,
    )
    schedule.append(product)
    return result


def _in_parts(
    schedule: Schedule, left: Expr, right: Expr, kept: Sequence[Var], summed: Sequence[Var]
) -> Expr:
    """`_tiled`, with the outermost summed axis cut in parts, if that is worth it and it divides."""
    outermost = _runs(summed, left)[0][0]
    most = min(_MOST_PARTS, 4 * _size(summed) // _SHORTEST_SPLIT_SUM)
    count = max((n for n in range(2, most + 1) if outermost.extent % n == 0), default=1)
    if _size(summed) < _SHORTEST_SPLIT_SUM or _size(kept) > _LARGEST_SPLIT_RESULT or count == 1:
        return _tiled(schedule, left, right, kept, summed)
    length = outermost.extent // count
    part, within = (
        Var(max(x.axis for x in (*kept, *summed)) + 1, count),
        index_along(outermost.axis, length),
    )
    left, right = substitute([left, right], {outermost: affine([(part, length), (within, 1)])})
    rest = _variables([within if each == outermost else each for each in summed])
    parts = _tiled(schedule, left, right, [part, *kept], rest)
    order = sorted(kept, key=lambda each: -_stride(parts, each))
    return _summed(schedule, parts, [part, *order], order)


def _contract(
    lowering: Lowering, node: Node, summed: Sequence[Expr], places: Sequence[Sequence[Expr]]
) -> Expr:
    """The sum over some indices of the product of the node's two operands, each at its place."""
    result, schedule = node.outputs[0].spec, lowering.schedule
    if not all(value.spec.size for value in (*node.inputs, *node.outputs)):
        return const(0, result.dtype)
    kept, depth = _variables(indices(result.shape)), _variables(summed)
    a, b = node.inputs
    in_a, in_b = (frozenset().union(*(each.vars for each in place)) for place in places)
    is_tiled = (
        result.dtype.kind == "f"
        and bool(depth and kept)
        and kept[-1] not in in_a
        and not in_b.issuperset(kept)
        and _size([*(each for each in kept if not (each in in_a and each in in_b)), *depth])
        >= _SMALLEST_TILED
    )
    if not is_tiled:
        count = _size([*kept, *depth])
        left, right = (
            at(lowering.converted(x, result.dtype, count), x, place)
            for x, place in zip(node.inputs, places, strict=True)
        )
        domain = [*kept[:-1], *depth, *kept[-1:]]
        return _summed(schedule, left * right, domain, kept) if depth else left * right + 0
    left = at(_stored(lowering, a, result.dtype), a, places[0])
    right = at(cast(lowering.formula(b), result.dtype), b, places[1])
    return _in_parts(schedule, left, right, kept, depth)


def _stored(lowering: Lowering, value: Value, dtype: DType) -> Expr:
    formula = lowering.formula(value)
    formula = cast(formula if _is_strided(formula) else lowering.cheap(value, -1), dtype)
    return formula if _is_strided(formula) else lowering.schedule.settle(formula)


@lowers("MatMul")
def _matmul(lowering: Lowering, node: Node) -> Expr:
    *batch, row, column = index = indices(node.outputs[0].spec.shape)
    transposes = node.attrs["transpose_a"], node.attrs["transpose_b"]
    inner = index_along(len(index), node.inputs[0].spec.shape[-2 if transposes[0] else -1])
    places = []
    for x, last, transposed in zip(
        node.inputs, ([row, inner], [inner, column]), transposes, strict=True
    ):
        own = zip(batch[len(index) - x.spec.ndim :], x.spec.shape, strict=False)
        leading = [each if size > 1 else const(0) for each, size in own]
        places.append([*leading, *(last[::-1] if transposed else last)])
    return _contract(lowering, node, [inner], places)


@lowers("Convolve")
def _convolve(lowering: Lowering, node: Node) -> Expr:
    sample, *positions, feature = index = indices(node.outputs[0].spec.shape)
    sizes = node.inputs[1].spec.shape[:-1]
    *taps, channel = summed = [
        index_along(len(index) + len(sizes) - i, n) for i, n in enumerate(sizes)
    ]
    rows = zip(positions, node.attrs["stride"], taps, node.attrs["dilation"], strict=True)
    under = [affine([(position, stride), (tap, gap)]) for position, stride, tap, gap in rows]
    return _contract(lowering, node, summed, [[sample, *under, channel], [*summed, feature]])
