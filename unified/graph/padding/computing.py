"""Padding elementwise ops, reductions, products, and ops that work on each matrix or row."""

import math
from collections.abc import Sequence

import numpy as np

from unified.core.dtypes import DType, int64
from unified.core.opdef import Kind
from unified.core.shapes import normalize_axes, normalize_axis
from unified.graph.ir import Node, Value
from unified.graph.padding.extents import Extent, padded_axes, rooms, size_of
from unified.graph.padding.padder import Operand, Padder, pads, require, require_broadcast


@pads(Kind.ELEMENTWISE)
def _elementwise(padder: Padder, node: Node, operands: Sequence[Operand]) -> Sequence[Value]:
    for x in operands:
        require_broadcast(x.extents, padder.extents_of(node.outputs[0]))
    return padder.like(
        node, *[padder.repeating(x) if node.has_effect else x.value for x in operands]
    )


@pads("Barrier", "CumSum", "CumProd")
def _unchanged(padder: Padder, node: Node, operands: Sequence[Operand]) -> Sequence[Value]:
    """No element depends on any that comes after it."""
    return padder.like(node, *[x.value for x in operands])


@pads("Recurrence")
def _recurrence(padder: Padder, node: Node, operands: Sequence[Operand]) -> Sequence[Value]:
    factors, terms = operands
    axis, expected = normalize_axis(node.attrs["axis"], len(terms.extents)), [*terms.extents]
    expected[axis] = padder.extents.of(size_of(expected[axis]) - 1)
    require(factors.extents == expected)
    return padder.like(node, *[x.value for x in operands])


@pads("Size")
def _size(padder: Padder, node: Node, operands: Sequence[Operand]) -> Value:
    return padder.add("Cast", padder.integer(node.attrs["size"]), dtype=int64, weak=True)


@pads("CheckSizes")
def _check_sizes(padder: Padder, node: Node, operands: Sequence[Operand]) -> Sequence[Value]:
    padder.extents.require(node.attrs["size"], 0, 0)
    return ()


@pads("Range")
def _range(padder: Padder, node: Node, operands: Sequence[Operand]) -> Value:
    return padder.positions(padder.extents.of(node.attrs["size"]))


@pads("Require", "Warn")
def _require(padder: Padder, node: Node, operands: Sequence[Operand]) -> Sequence[Value]:
    holds, *shown = operands
    for x in shown:
        require_broadcast(x.extents, holds.extents)
    return padder.like(node, padder.masked(holds, True), *[x.value for x in shown])


@pads("CheckIndex")
def _check_index(padder: Padder, node: Node, operands: Sequence[Operand]) -> Sequence[Value]:
    extent, index = padder.extents.of(node.attrs["size"]), padder.masked(operands[0], 0)
    (room,) = rooms([extent])
    if padded_axes([extent]):
        require(np.can_cast(index.spec.dtype, int64))
        index, size = padder.add("Cast", index, dtype=int64), padder.integer(size_of(extent))
        if node.attrs["axis"] is not None:
            from_back = padder.add("Add", index, size)
            index = padder.add("Where", padder.add("Less", index, 0), from_back, index)
        is_outside = padder.add("Less", index, 0), padder.add("LessEqual", size, index)
        index = padder.add("Where", padder.add("Or", *is_outside), room, index)
    return padder.like(node, index, size=room)


def _lowest(dtype: DType) -> float:
    """What no other value is below."""
    if dtype.kind in "iu":
        return np.iinfo(dtype).min
    return -math.inf if dtype.kind == "f" else False


def _highest(dtype: DType) -> float:
    """What sorts after every other value."""
    return np.iinfo(dtype).max if dtype.kind in "iu" else math.nan


@pads("Sum", "Prod", "Max", "Min", "ArgMax", "ArgMin")
def _reduction(padder: Padder, node: Node, operands: Sequence[Operand]) -> Sequence[Value]:
    (x,) = operands
    axes = normalize_axes(node.attrs["axis"], len(x.extents))
    # With several axes, a position would count the padding.
    require(not node.op_type.startswith("Arg") or set(axes[1:]).isdisjoint(padded_axes(x.extents)))
    neutral: dict[str, float] = {"Sum": 0}
    if x.value.spec.dtype.kind != "c":  # A complex infinity times 1 has a NaN.
        neutral["Prod"] = 1
    if x.value.spec.dtype.kind == "f":
        neutral |= {"Max": -math.inf, "ArgMax": -math.inf, "Min": math.inf, "ArgMin": math.inf}
    if node.op_type in neutral:
        return padder.like(node, padder.masked(x, neutral[node.op_type], axes))
    require(node.op_type != "Prod")
    return padder.like(node, padder.repeating(x, axes))


@pads("SumTo")
def _sum_to(padder: Padder, node: Node, operands: Sequence[Operand]) -> Sequence[Value]:
    (x,), target = operands, padder.extents_of(node.outputs[0])
    require_broadcast(target, x.extents)
    aligned = [1] * (len(x.extents) - len(target)) + target
    summed = [axis for axis, extent in enumerate(aligned) if extent == 1]
    return padder.like(node, padder.masked(x, 0, summed), shape=rooms(target))


@pads("MatMul")
def _matmul(padder: Padder, node: Node, operands: Sequence[Operand]) -> Sequence[Value]:
    (a, b), batch = operands, padder.extents_of(node.outputs[0])[:-2]
    in_a = len(a.extents) - (2 if node.attrs["transpose_a"] else 1)
    in_b = len(b.extents) - (1 if node.attrs["transpose_b"] else 2)
    require(a.extents[in_a] == b.extents[in_b])
    for x in operands:
        require_broadcast(x.extents[:-2], batch)
    # Both, as zero times the other's padding could be NaN.
    return padder.like(node, padder.masked(a, 0, [in_a]), padder.masked(b, 0, [in_b]))


@pads("Convolve", "PaddedConvolve")
def _convolve(padder: Padder, node: Node, operands: Sequence[Operand]) -> Sequence[Value]:
    """Any axis but the spatial ones may be padded. In a weight's gradient, samples are channels."""
    (x, weights), count = operands, len(node.attrs["stride"])
    require(not padded_axes([*x.extents[1 : count + 1], *weights.extents[:count]]))
    channels, *groups, _ = weights.extents[count:]
    require(x.extents[count + 1 :] == [*groups, channels])
    masked = padder.masked(x, 0, [len(x.extents) - 1]), padder.masked(weights, 0, [count])
    return padder.like(node, *masked)


@pads("Sort", "ArgSort")
def _sort(padder: Padder, node: Node, operands: Sequence[Operand]) -> Sequence[Value]:
    (x,) = operands
    last, dtype = len(x.extents) - 1, x.value.spec.dtype
    require(dtype.kind != "c")
    # The sort is stable, so the padding stays last.
    return padder.like(node, padder.masked(x, _highest(dtype), [last]))


@pads("ArgTopK")
def _top_k(padder: Padder, node: Node, operands: Sequence[Operand]) -> Sequence[Value]:
    (x,) = operands
    last = len(x.extents) - 1
    padder.extents.require(size_of(x.extents[last]), node.attrs["count"])
    # Ties go to the earliest, so never to the padding.
    return padder.like(node, padder.masked(x, _lowest(x.value.spec.dtype), [last]))


@pads("SearchSorted")
def _search(padder: Padder, node: Node, operands: Sequence[Operand]) -> Value:
    rows, values = operands
    last, dtype = len(rows.extents) - 1, rows.value.spec.dtype
    require(dtype.kind != "c" and rows.extents[:-1] == values.extents[:-1])
    (places,) = padder.like(node, padder.masked(rows, _highest(dtype), [last]), values.value)
    return padder.add("Minimum", places, padder.integer(size_of(rows.extents[last])))


@pads("Fft", "Rfft", "Irfft")
def _transform(padder: Padder, node: Node, operands: Sequence[Operand]) -> Sequence[Value]:
    require(isinstance(operands[0].extents[node.attrs["axis"]], int))
    return padder.like(node, *[x.value for x in operands])


@pads("Cholesky", "Cofactors", "Det", "Eigh", "Qr", "Slogdet", "Solve", "SolveTriangular", "Svd")
@pads("SolveBanded")
def _each_matrix(padder: Padder, node: Node, operands: Sequence[Operand]) -> Sequence[Value]:
    """Only the batch may be padded."""
    depth = max(len(x.extents) for x in operands) - 2
    batch: Sequence[Extent] = padder.extents_of(node.outputs[0])[:depth]
    for x in operands:
        require(not padded_axes(x.extents[-2:]))
        require_broadcast(x.extents[:-2], batch)
    return padder.like(node, *map(padder.repeating, operands))
