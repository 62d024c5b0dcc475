"""Rules for the ops that move, pick and order elements."""

import math
from collections.abc import Callable, Sequence

from unified.core.dtypes import bool_, int64
from unified.core.shapes import Key, indexed_axes, normalize_axis, resolve_key
from unified.formulas.sizes import FixedShape
from unified.mlir.code import Ssa, TensorType, integers, select
from unified.mlir.elementwise import add
from unified.mlir.emitter import REAL, Emitter, lowers


@lowers("Reshape")
def _reshape(emitter: Emitter, result: TensorType, x: Ssa, shape: FixedShape) -> Ssa:
    return x.reshape(result.shape)


@lowers("BroadcastTo")
def _broadcast(emitter: Emitter, result: TensorType, x: Ssa, shape: FixedShape) -> Ssa:
    return x.broadcast(result.shape)


@lowers("Transpose")
def _transpose(emitter: Emitter, result: TensorType, x: Ssa, axes: Sequence[int]) -> Ssa:
    return x.transpose([normalize_axis(axis, result.ndim) for axis in axes])


@lowers("Concat")
def _concat(emitter: Emitter, result: TensorType, *operands: Ssa, axis: int) -> Ssa:
    first, *rest = (x.to(result.dtype) for x in operands if 0 not in x.shape)
    dimension = str(normalize_axis(axis, result.ndim))
    return first.op("concatenate", *rest, shape=result.shape, dimension=dimension)


@lowers("Barrier")
def _barrier(emitter: Emitter, results: Sequence[TensorType], *operands: Ssa) -> Sequence[Ssa]:
    return emitter.code.write_op("optimization_barrier", operands, operands) if operands else []


def _picks(key: Key, shape: FixedShape) -> tuple[list[range], list[int]]:
    """The positions that a key picks on each axis, rising; and the axes on which they fall."""
    entries = [pick for pick in resolve_key(key, shape) if pick is not None]
    picks = [range(pick, pick + 1) if isinstance(pick, int) else pick for pick in entries]
    # The step of a single position means nothing, and may be too large to write.
    picks = [pick if len(pick) > 1 else range(pick[0], pick[0] + 1) for pick in picks]
    falling = [axis for axis, pick in enumerate(picks) if pick.step < 0]
    return [pick[::-1] if pick.step < 0 else pick for pick in picks], falling


def _reversed(x: Ssa, axes: Sequence[int]) -> Ssa:
    return x.op("reverse", dimensions=integers(axes)) if axes else x


@lowers("Slice")
def _slice(emitter: Emitter, result: TensorType, x: Ssa, key: Key) -> Ssa:
    picks, falling = _picks(key, x.shape)
    part = x.op(
        "slice",
        shape=[len(pick) for pick in picks],
        start_indices=integers(pick[0] for pick in picks),
        limit_indices=integers(pick[-1] + 1 for pick in picks),
        strides=integers(pick.step for pick in picks),
    )
    return _reversed(part, falling).reshape(result.shape)


@lowers("Unslice")
def _unslice(emitter: Emitter, result: TensorType, values: Ssa, key: Key, shape: FixedShape) -> Ssa:
    return emitter.zeros(result) if 0 in values.shape else _among_zeros(values, key, shape)


def _among_zeros(values: Ssa, key: Key, shape: FixedShape) -> Ssa:
    picks, falling = _picks(key, shape)
    return _reversed(values.reshape([len(pick) for pick in picks]), falling).op(
        "pad",
        values.code.full((), 0, values.dtype),
        shape=shape,
        edge_padding_low=integers(pick[0] for pick in picks),
        edge_padding_high=integers(n - 1 - pick[-1] for n, pick in zip(shape, picks, strict=True)),
        interior_padding=integers(pick.step - 1 for pick in picks),
    )


@lowers("SetSlice")
def _set_slice(emitter: Emitter, result: TensorType, x: Ssa, values: Ssa, key: Key) -> Ssa:
    if 0 in values.shape:
        return x
    picks, falling = _picks(key, x.shape)
    if all(pick.step == 1 for pick in picks):
        block = _reversed(values.reshape([len(pick) for pick in picks]), falling)
        start = [emitter.code.full((), pick[0], int64) for pick in picks]
        return x.op("dynamic_update_slice", block, *start)
    ones = emitter.code.full(values.shape, True, bool_)
    return select(_among_zeros(ones, key, x.shape), _among_zeros(values, key, x.shape), x)


def _as_rows(
    x: Ssa, indices: Sequence[Ssa], axes: Sequence[int] | None, key: Key | None, shape: FixedShape
) -> tuple[Ssa, Ssa]:
    """`x` as a matrix, and a column of its rows that make up what a Gather of this shape picks."""
    picks = resolve_key(key or ((None, None, None),) * len(x.shape), x.shape)
    along = indexed_axes(axes, len(indices))
    kept = [pick for pick in picks if not isinstance(pick, int)]
    count, first = len(shape) - len(kept) + len(along), along[0]
    row_axes = 0  # The last axes, while they are taken whole.
    while row_axes < min(len(kept) - 1 - along[-1], len(x.shape)) and picks[-1 - row_axes] == range(
        x.shape[-1 - row_axes]
    ):
        row_axes += 1
    outer = shape[: len(shape) - row_axes]
    later = (1,) * (len(outer) - first - count)
    given = {
        axis: index.reshape([*index.shape, *later]).broadcast(outer)
        for axis, index in zip(along, indices, strict=True)
    }
    others = (x.code.iota(outer, i) for i in range(len(outer)) if not first <= i < first + count)
    index = (given[axis] if axis in given else next(others) for axis in range(len(kept)))
    number, sizes = x.code.full(outer, 0, int64), iter(x.shape)
    for pick in picks[: len(picks) - row_axes]:
        if isinstance(pick, int):
            number = number * next(sizes) + pick
        elif pick is None:
            next(index)
        else:
            step = pick.step if len(pick) > 1 else 0
            number = number * next(sizes) + (next(index) * step + pick.start)
    width = math.prod(shape[len(outer) :])
    return x.reshape([math.prod(x.shape) // width, width]), number.reshape([math.prod(outer), 1])


def _take(rows: Ssa, numbers: Ssa) -> Ssa:
    return rows.op(
        "gather",
        numbers,
        shape=[numbers.shape[0], rows.shape[1]],
        dimension_numbers="#stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], "
        "start_index_map = [0], index_vector_dim = 1>",
        slice_sizes=integers([1, rows.shape[1]]),
    )


def _put(rows: Ssa, numbers: Ssa, values: Ssa, combine: Callable[[Ssa, Ssa], Ssa]) -> Ssa:
    """The rows with values combined into them. A number out of range is skipped."""
    return rows.op(
        "scatter",
        numbers,
        values.reshape([numbers.shape[0], rows.shape[1]]),
        regions=[rows.combiner(combine)],
        scatter_dimension_numbers="#stablehlo.scatter<update_window_dims = [1], "
        "inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>",
    )


@lowers("Gather")
def _gather(
    emitter: Emitter,
    result: TensorType,
    x: Ssa,
    *indices: Ssa,
    axes: Sequence[int] | None,
    key: Key | None,
) -> Ssa:
    if 0 in x.shape:  # The check of the index has failed.
        return emitter.zeros(result)
    return _take(*_as_rows(x, indices, axes, key, result.shape)).reshape(result.shape)


@lowers("Scatter")
def _scatter(
    emitter: Emitter,
    result: TensorType,
    x: Ssa,
    values: Ssa,
    *indices: Ssa,
    accumulate: bool,
    unique: bool,
    axes: Sequence[int] | None,
    key: Key | None,
) -> Ssa:
    if 0 in values.shape:
        return x
    rows, numbers = _as_rows(x, indices, axes, key, values.shape)
    if not (accumulate or unique) and numbers.shape[0] > 1:
        # StableHLO writes in any order, and the last write has to win: skip the others.
        turn, never = (
            emitter.code.iota(numbers.shape, 0),
            emitter.code.full((rows.shape[0], 1), -1, int64),
        )
        last = _put(never, numbers, turn, lambda a, b: a.op("maximum", b))
        numbers = select(_take(last, numbers).equals(turn), numbers, rows.shape[0])
    return _put(rows, numbers, values, add if accumulate else lambda old, new: new).reshape(x.shape)


def _precedes(x: Ssa, y: Ssa) -> Ssa:
    """NumPy's order, in which NaN is last, and the two zeros are equal."""
    return (x < y) | (y.differs(y) & x.equals(x))


def _sorting_positions(emitter: Emitter, x: Ssa, precedes: Callable[[Ssa, Ssa], Ssa]) -> Ssa:
    code, axis = emitter.code, len(x.shape) - 1
    pairs = [TensorType((), dtype) for dtype in (x.dtype, x.dtype, int64, int64)]
    order = code.region(pairs, lambda a, b, *places: [precedes(a, b)])
    operands = [x, code.iota(x.shape, axis)]
    _, positions = code.write_op(
        "sort", operands, operands, [order], dimension=str(axis), is_stable="true"
    )
    return positions


@lowers("ArgSort", kinds=REAL)
def _argsort(emitter: Emitter, result: TensorType, x: Ssa) -> Ssa:
    return _sorting_positions(emitter, x, _precedes)


@lowers("ArgTopK", kinds=REAL)
def _top_k(emitter: Emitter, result: TensorType, x: Ssa, count: int) -> Ssa:
    return _sorting_positions(emitter, x, lambda a, b: _precedes(b, a)).op(
        "slice",
        shape=result.shape,
        start_indices=integers([0] * result.ndim),
        limit_indices=integers(result.shape),
        strides=integers([1] * result.ndim),
    )


@lowers("SearchSorted", kinds=REAL)
def _search(emitter: Emitter, result: TensorType, rows: Ssa, values: Ssa, right: bool) -> Ssa:
    length, column = rows.shape[-1], (result.size, 1)
    if not length:
        return emitter.zeros(result)
    entries, values = rows.reshape([math.prod(rows.shape), 1]), values.reshape(column)
    first = emitter.code.iota(column, 0) / result.shape[-1] * length

    def halve(low: Ssa, high: Ssa) -> Sequence[Ssa]:
        middle = (low + high) >> 1
        entry = _take(entries, first + middle)
        is_after = (low < high) & (~_precedes(values, entry) if right else _precedes(entry, values))
        return select(is_after, middle + 1, low), select(is_after, high, middle)

    bounds = [first.like(0), first.like(length)]
    low, _ = emitter.code.loop(lambda low, high: (low < high).any(), halve, bounds)
    return low.reshape(result.shape)
