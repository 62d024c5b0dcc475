"""Lowering matrix products and convolutions, which are both sums of products of two formulas."""

import math
from collections.abc import Sequence
from typing import TypeGuard

from unified.core.dtypes import DType
from unified.graph.ir import Node, Value
from unified.native.ir.expr import Buffer, Expr, Load, Var, const
from unified.native.ir.indexing import (
    affine,
    element_of_new_buffer,
    flat_offset,
    index_along,
    indices,
    is_static,
    size_of,
    terms,
)
from unified.native.ir.products import Axis, Product
from unified.native.ir.steps import Store
from unified.native.ir.traversal import loads, substitute
from unified.native.lower.lowering import Lowering, at_index, lowers, shape_of
from unified.native.lower.schedule import Schedule
from unified.native.lower.window_rules import sum_over
from unified.native.math.exact import cast
from unified.native.target import tuning
from unified.native.target.machine import tile_shape


def _variables(index: Sequence[Expr]) -> list[Var]:
    return [each for each in index if isinstance(each, Var)]


def _is_strided(formula: Expr) -> TypeGuard[Load]:
    return isinstance(formula, Load) and is_static(formula.offset)


def _as_strided(schedule: Schedule, formula: Expr) -> Load:
    return formula if _is_strided(formula) else schedule.materialise(formula)


def _stride(load: Load, index: Var) -> int:
    return terms(load.offset)[0].get(index, 0)


def _runs(index: Sequence[Var], *operands: Load) -> list[list[Var]]:
    """The indices in groups, each of which walks evenly through all these buffers."""
    runs: list[list[Var]] = []
    for each in sorted(index, key=lambda each: -abs(_stride(operands[0], each))):
        if runs and all(
            _stride(x, runs[-1][-1]) == _stride(x, each) * each.extent for x in operands
        ):
            runs[-1].append(each)
        else:
            runs.append([each])
    return runs


def _pack(schedule: Schedule, formula: Expr, outer: Sequence[Var], column: Var, width: int) -> Load:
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


def _pack_once(
    lowering: Lowering, formula: Expr, outer: Sequence[Var], column: Var, width: int
) -> Load:
    """Products with one stored operand share its copy, as the four of a complex product do."""
    if not _is_strided(formula):
        return _pack(lowering.schedule, formula, outer, column, width)
    strides, start = terms(formula.offset)
    key = "packed", formula.buffer, frozenset(strides.items()), start, *outer, column, width
    if key not in lowering.shared:
        lowering.shared[key] = _pack(lowering.schedule, formula, outer, column, width)
    packed: Load = lowering.shared[key]
    return packed


def _choose_rows(left: Load, own: Sequence[Var], summed: Sequence[Var]) -> list[list[Var]]:
    """The runs of indices that tiles are cut from. Any others are left to the batch."""
    runs = _runs(own, left)
    is_short = bool(runs) and size_of(runs[-1]) < tuning.FEWEST_EVEN_ROWS
    is_deep = size_of(summed) >= tuning.FEWEST_TERMS_IN_UNEVEN_ROWS
    return runs if is_short and is_deep else runs[-1:]


def _can_pack_in_tasks(left: Load, right: Expr, summed: Sequence[Var], column: Var) -> bool:
    """Whether a block of a panel can be copied by vectors, along its columns or its terms."""
    if not _is_strided(right):
        return False
    *outer, steps = _runs(summed, left, right)
    is_one_run = not outer or size_of(steps) >= tuning.BLOCK_DEPTH
    return _stride(right, column) == 1 or (_stride(right, steps[-1]) == 1 and is_one_run)


def _multiply_in_tiles(
    lowering: Lowering, left: Load, right: Expr, kept: Sequence[Var], summed: Sequence[Var]
) -> Load:
    """`left` is strided, and the last of `kept` is an axis of `right` alone."""
    schedule, (*outer, column) = lowering.schedule, kept
    own = [each for each in outer if each not in right.vars]
    runs = _choose_rows(left, own, summed)
    rows = [each for run in runs for each in run]
    batch = [each for each in outer if each not in rows]
    result = element_of_new_buffer(left.dtype, [*batch, *rows, column])
    width = tile_shape(lowering.machine, left.dtype, column.extent)[1]
    small = size_of([*summed, column]) * left.dtype.itemsize <= tuning.LARGEST_UNPACKED_BYTES
    in_place = small or size_of(own) <= tuning.MOST_ROWS_UNPACKED or column.extent <= width
    if in_place:
        right = _as_strided(schedule, right)
    # Tasks would each pack the same panel again for a block of rows, so there have to be few.
    has_few_blocks = size_of(own) <= tuning.MOST_ROWS_PACKING_IN_TASKS and len(rows) == len(own)
    if in_place and _is_strided(right) and _stride(right, column) == 1:
        packs_from, panel_step = None, width
    elif not small and has_few_blocks and _can_pack_in_tasks(left, right, summed, column):
        right = _as_strided(schedule, right)
        packs_from, panel_step = _stride(right, column), width * _stride(right, column)
    else:
        order = [each for each in batch if each in right.vars]
        order += [each for run in _runs(summed, left) for each in run]
        right = _pack_once(lowering, right, order, column, width)
        packs_from, panel_step = None, _stride(right, column)
    operands = left, right, result

    def axis(run: Sequence[Var]) -> Axis:
        return Axis(size_of(run), *(_stride(x, run[-1]) for x in operands))

    product = Product(
        (left.buffer, right.buffer, result.buffer),
        (terms(left.offset)[1], terms(right.offset)[1], 0),
        [axis([each]) for each in batch],
        [axis(run) for run in runs] or [Axis()],
        [axis(run) for run in _runs(summed, left, right)],
        Axis(math.ceil(column.extent / width), 0, panel_step, width),
        column.extent,
        packs_from,
    )
    schedule.append(product)
    return result


def _multiply_in_parts(
    lowering: Lowering, left: Load, right: Expr, kept: Sequence[Var], summed: Sequence[Var]
) -> Expr:
    """The outermost summed axis is cut in parts, if that is worth it and it divides."""
    outermost = _runs(summed, left)[0][0]
    most = min(tuning.MOST_SUM_PARTS, 4 * size_of(summed) // tuning.SHORTEST_SPLIT_SUM)
    count = max((n for n in range(2, most + 1) if outermost.extent % n == 0), default=1)
    if (
        size_of(summed) < tuning.SHORTEST_SPLIT_SUM
        or size_of(kept) > tuning.LARGEST_SPLIT_RESULT
        or count == 1
    ):
        return _multiply_in_tiles(lowering, left, right, kept, summed)
    length = outermost.extent // count
    part, within = (
        Var(max(x.axis for x in (*kept, *summed)) + 1, count),
        index_along(outermost.axis, length),
    )
    position = affine([(part, length), (within, 1)])
    offset, right = substitute([left.offset, right], {outermost: position})
    left = left.buffer.at(offset)
    rest = _variables([within if each == outermost else each for each in summed])
    parts = _multiply_in_tiles(lowering, left, right, [part, *kept], rest)
    order = sorted(kept, key=lambda each: -_stride(parts, each))
    return sum_over(lowering.schedule, parts, [part, *order], order)


def _in_memory_order(domain: Sequence[Var], operands: Sequence[Expr]) -> Sequence[Var]:
    """The indices as they lie in an operand that has them all, if one does.

    So `A @ x` and `y @ A` share one pass over the matrix, and neither goes down its columns.
    """
    for load in loads(operands):
        if load.vars.issuperset(domain):
            return sorted(domain, key=lambda each: -abs(_stride(load, each)))
    return domain


def _contract(
    lowering: Lowering,
    node: Node,
    summed: Sequence[Expr],
    places: Sequence[Sequence[Expr]],
    *,
    transposed: bool = False,
) -> Expr:
    """The sum over some indices of the product of the node's two operands, each at its place.

    If `transposed`, the operands trade places, and so do the last two axes in memory.
    """
    result, schedule = node.outputs[0].spec, lowering.schedule
    if not all(value.spec.size for value in (*node.inputs, *node.outputs)):
        return const(0, result.dtype)
    kept, depth = _variables(indices(shape_of(node.outputs[0]))), _variables(summed)
    a, b = node.inputs
    if transposed:
        a, b, places, kept = b, a, places[::-1], [*kept[:-2], kept[-1], kept[-2]]
    in_a, in_b = (frozenset().union(*(each.vars for each in place)) for place in places)
    is_tiled = (
        result.dtype.kind == "f"
        and bool(depth and kept)
        and kept[-1] not in in_a
        and not in_b.issuperset(kept)
        and size_of([*(each for each in kept if not (each in in_a and each in in_b)), *depth])
        >= tuning.SMALLEST_TILED_PRODUCT
    )
    if not is_tiled:
        count = size_of([*kept, *depth])
        left, right = (
            at_index(lowering.converted(x, result.dtype, count), x, place)
            for x, place in zip((a, b), places, strict=True)
        )
        domain = _in_memory_order([*kept[:-1], *depth, *kept[-1:]], [left, right])
        return sum_over(schedule, left * right, domain, kept) if depth else left * right + 0
    strided = _store_strided(lowering, a, result.dtype)
    left = strided.buffer.at(at_index(strided.offset, a, places[0]))
    right = at_index(cast(lowering.formula(b), result.dtype), b, places[1])
    return _multiply_in_parts(lowering, left, right, kept, depth)


def _store_strided(lowering: Lowering, value: Value, dtype: DType) -> Load:
    formula = lowering.formula(value)
    formula = cast(formula if _is_strided(formula) else lowering.stored(value), dtype)
    return _as_strided(lowering.schedule, formula)


def _is_only_transposed(lowering: Lowering, node: Node) -> bool:
    """Whether a product is wanted transposed, as is the gradient of `w` in `x @ w.T`."""
    (result,), count = node.outputs, node.outputs[0].spec.ndim
    swap, users = (*range(count - 2), count - 1, count - 2), lowering.users[result]
    return (
        min(shape_of(result)[-2:]) >= tuning.FEWEST_ROWS_AS_COLUMNS
        and any(user.op_type == "Transpose" and tuple(user.attrs["axes"]) == swap for user in users)
        and all(user.op_type in ("Transpose", "Slice") for user in users)
    )


@lowers("MatMul")
def _matmul(lowering: Lowering, node: Node) -> Expr:
    *batch, row, column = index = indices(shape_of(node.outputs[0]))
    transposes = node.attrs["transpose_a"], node.attrs["transpose_b"]
    inner = index_along(len(index), shape_of(node.inputs[0])[-2 if transposes[0] else -1])
    places = []
    for x, last, transposed in zip(
        node.inputs, ([row, inner], [inner, column]), transposes, strict=True
    ):
        own = zip(batch[len(index) - x.spec.ndim :], shape_of(x), strict=False)
        leading = [each if size > 1 else const(0) for each, size in own]
        places.append([*leading, *(last[::-1] if transposed else last)])
    return _contract(
        lowering, node, [inner], places, transposed=_is_only_transposed(lowering, node)
    )


@lowers("Convolve")
def _convolve(lowering: Lowering, node: Node) -> Expr:
    count = len(node.attrs["stride"])
    sample, *index, feature = indices(shape_of(node.outputs[0]))
    positions, group, sizes = index[:count], index[count:], shape_of(node.inputs[1])[: count + 1]
    *taps, channel = summed = [
        index_along(len(index) + 2 + len(sizes) - i, n) for i, n in enumerate(sizes)
    ]
    rows = zip(positions, node.attrs["stride"], taps, node.attrs["dilation"], strict=True)
    under = [affine([(position, stride), (tap, gap)]) for position, stride, tap, gap in rows]
    places = [sample, *under, *group, channel], [*summed, *group, feature]
    return _contract(lowering, node, summed, places)
