"""How ops treat the lanes. One with no rule here is decomposed, or run lane by lane."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from numpy.typing import DTypeLike

from unified.core import dims
from unified.core.dims import Size
from unified.core.opdef import Kind, OpDef
from unified.core.shapes import Axes, Key, indexed_axes, normalize_axes, normalize_axis
from unified.core.spec import Shape, TensorSpec
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import apply, apply_many
from unified.graph.derived import call_derived
from unified.graph.function import GraphFunction
from unified.graph.replay import call_graph
from unified.ops.basic.creation import arange
from unified.ops.basic.identity import astype
from unified.ops.basic.shaping import moveaxis, ravel, reshape
from unified.ops.batching.context import Lanes, batches, call_batched

_EVERY_LANE = (None, None, None)


def _align(operands: Sequence[Lanes]) -> list[Tensor]:
    ndim = max(len(x.shape) for x in operands)
    return [x.aligned(ndim) for x in operands]


@batches(Kind.ELEMENTWISE)
def _elementwise(op: OpDef, size: Size, /, *operands: Lanes, **attrs: object) -> Tensor:
    tensors = _align(operands)
    if op.operand_dtypes is not None and any(x.weak for x in operands):
        specs = [
            TensorSpec(x.shape, x.value.dtype, weak=x.weak or x.value._handle.weak)
            for x in operands
        ]
        rows = zip(operands, tensors, op.operand_dtypes(*specs), strict=True)
        tensors = [astype(tensor, dtype) if x.weak else tensor for x, tensor, dtype in rows]
    return apply(op.name, *tensors, **attrs)


@batches("Require", "Warn")
def _require(op: OpDef, size: Size, *operands: Lanes, **attrs: object) -> list[Lanes]:
    apply_many(op.name, *_align(operands), **attrs)
    return []


@batches("Cast")
def _cast(op: OpDef, size: Size, x: Lanes, dtype: DTypeLike, weak: bool) -> Tensor:
    return astype(x.value, dtype)


@batches("IdentityN", "Barrier")
def _pass_through(op: OpDef, size: Size, *operands: Lanes) -> list[Lanes]:
    outputs = apply_many(op.name, *[x.value for x in operands])
    return [Lanes(y, x.batched, x.weak) for x, y in zip(operands, outputs, strict=True)]


@batches("ArgSort", "ArgTopK", "Sort", "Assign", "ShareTies", "SparseSoftmaxCrossEntropyWithLogits")
@batches("Unfold", "Fold", "ConvolveVectors")
def leading_axes(op: OpDef, size: Size, /, *operands: Lanes, **attrs: object) -> list[Lanes]:
    """The rule of an op that takes any leading axes, if all its operands have the same ones."""
    outputs = apply_many(op.name, *[x.spread(size).value for x in operands], **attrs)
    return [Lanes(y) for y in outputs]


@batches(Kind.REDUCTION)
def _reduction(op: OpDef, size: Size, x: Lanes, axis: Axes, keepdims: bool) -> Tensor:
    axes = tuple(each + 1 for each in normalize_axes(axis, len(x.shape)))
    return apply(op.name, x.value, axis=axes, keepdims=keepdims)


@batches("Reshape")
def _reshape(op: OpDef, size: Size, x: Lanes, shape: Shape) -> Tensor:
    return apply("Reshape", x.value, shape=(size, *shape))


@batches("Transpose")
def _transpose(op: OpDef, size: Size, x: Lanes, axes: Sequence[int]) -> Tensor:
    return apply("Transpose", x.value, axes=(0, *(axis + 1 for axis in axes)))


@batches("BroadcastTo")
def _broadcast_to(op: OpDef, size: Size, x: Lanes, shape: Shape) -> Tensor:
    return apply("BroadcastTo", x.aligned(len(shape)), shape=(size, *shape))


@batches("SumTo")
def _sum_to(op: OpDef, size: Size, x: Lanes, shape: Shape) -> Tensor:
    padding = (1,) * (len(x.shape) - len(shape))
    total = apply("SumTo", x.value, shape=(size, *padding, *shape))
    return apply("Reshape", total, shape=(size, *shape))


@batches("SearchSorted")
def _searchsorted(
    op: OpDef, size: Size, rows: Lanes, values: Lanes, right: bool
) -> Tensor | list[Lanes]:
    if rows.batched or len(rows.shape) > 1:
        return leading_axes(op, size, rows, values, right=right)
    places = apply("SearchSorted", rows.value, ravel(values.value), right=right)
    return reshape(places, values.value.shape)


@batches("Concat", "CumSum", "CumProd", "Recurrence")
def _along_axis(op: OpDef, size: Size, *parts: Lanes, axis: int) -> list[Lanes]:
    return leading_axes(op, size, *parts, axis=normalize_axis(axis, len(parts[0].shape)) + 1)


@batches("Slice", "SetSlice")
def _slice(op: OpDef, size: Size, *operands: Lanes, key: Key) -> list[Lanes]:
    return leading_axes(op, size, *operands, key=(_EVERY_LANE, *key))


@batches("Unslice")
def _unslice(op: OpDef, size: Size, x: Lanes, key: Key, shape: Shape) -> Tensor:
    return apply("Unslice", x.value, key=(_EVERY_LANE, *key), shape=(size, *shape))


class _Place(NamedTuple):
    """Where a Gather or a Scatter reaches in an array that has lanes."""

    indices: list[Tensor]
    attrs: dict[str, object]
    #: The axes that the indices make, where the op has them and where each lane does.
    moved: tuple[Sequence[int], Sequence[int]] | None = None


def _place_in_lanes(
    size: Size, indices: Sequence[Lanes], axes: Sequence[int] | None, key: Key | None
) -> _Place:
    along = tuple([axis + 1 for axis in indexed_axes(axes, len(indices))])
    key = None if key is None else (_EVERY_LANE, *key)
    if not any(index.batched for index in indices):
        return _Place([index.value for index in indices], {"axes": along, "key": key})
    count, first = max(len(index.shape) for index in indices), along[0]
    return _Place(
        _align([Lanes(arange(size)), *indices]),
        {"axes": None if axes is None else (0, *along), "key": key},
        (range(1, 1 + count), range(first, first + count)) if count and first > 1 else None,
    )


@batches("Gather")
def _gather(
    op: OpDef, size: Size, x: Lanes, *indices: Lanes, axes: Sequence[int] | None, key: Key | None
) -> Tensor:
    if not x.batched:
        picked = apply("Gather", x.value, *_align(indices), axes=axes, key=key)
        return moveaxis(picked, axes[0], 0) if axes and axes[0] else picked
    place = _place_in_lanes(size, indices, axes, key)
    picked = apply("Gather", x.value, *place.indices, **place.attrs)
    return moveaxis(picked, *place.moved) if place.moved else picked


@batches("Scatter")
def _scatter(
    op: OpDef,
    size: Size,
    x: Lanes,
    values: Lanes,
    *indices: Lanes,
    axes: Sequence[int] | None,
    key: Key | None,
    **attrs: bool,
) -> Tensor:
    place, spread = _place_in_lanes(size, indices, axes, key), values.spread(size).value
    spread = moveaxis(spread, *place.moved[::-1]) if place.moved else spread
    return apply("Scatter", x.spread(size).value, spread, *place.indices, **place.attrs, **attrs)


def _rows_times_matrix(rows: Tensor, matrix: Tensor, transposed: bool) -> Tensor:
    """One large product, which is quicker than one for each lane, and so is its gradient."""
    *leading, depth = rows.shape
    flat = reshape(rows, (dims.product(leading), depth))
    product = apply("MatMul", flat, matrix, transpose_b=transposed)
    return reshape(product, (*leading, product.shape[-1]))


@batches("MatMul")
def _matmul(
    op: OpDef, size: Size, a: Lanes, b: Lanes, transpose_a: bool, transpose_b: bool
) -> Tensor:
    if b.value.ndim == 2:
        return _rows_times_matrix(a.value.mT if transpose_a else a.value, b.value, transpose_b)
    if a.value.ndim == 2:
        columns = b.value if transpose_b else b.value.mT
        return _rows_times_matrix(columns, a.value, not transpose_a).mT
    return apply("MatMul", *_align([a, b]), transpose_a=transpose_a, transpose_b=transpose_b)


@batches("Call")
def _call(op: OpDef, size: Size, *operands: Lanes, function: GraphFunction) -> Sequence[Lanes]:
    run = functools.partial(call_batched, size, functools.partial(call_graph, function.graph))
    outputs: Sequence[Lanes] = call_derived(function, "vmap", run, operands)
    return outputs
