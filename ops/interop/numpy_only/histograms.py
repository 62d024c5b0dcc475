"""Counting in bins. An element is compared with the edges, so it falls where it does in NumPy."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from unified.core import tree
from unified.core.dims import same
from unified.core.dtypes import float64, int64, is_inexact
from unified.core.errors import ArgumentError, ShapeError
from unified.core.spec import promote
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, as_result, as_tensor
from unified.graph.sizes import require_equal
from unified.ops.array.indexing import known_values, scatter_add
from unified.ops.basic.creation import (
    arange,
    as_floating,
    full,
    in_double_precision,
    ones,
    to_tensor,
    zeros,
)
from unified.ops.basic.shaping import as_integer, concat, reshape
from unified.ops.effects.checks import require
from unified.ops.interop.counterparts import answers
from unified.ops.math.logic import isfinite, where
from unified.ops.reductions import reduce
from unified.ops.reductions.sorting import searchsorted
from unified.ops.signal.sampled import diff


def _is_plain(value: object) -> bool:
    return not any(isinstance(x, Tensor) for x in tree.leaves(value))


def _even_edges(x: Tensor, count: int, limits: Any) -> Tensor:
    if _is_plain(limits) and (limits is not None or same(x.size, 0)):
        return to_tensor(np.histogram_bin_edges(np.empty(0, x.dtype), count, limits))
    low, high = (reduce.min(x), reduce.max(x)) if limits is None else map(as_tensor, limits)
    is_valid = isfinite(low) & isfinite(high) & (low <= high)
    require(is_valid, "a histogram's range should be finite and rise, not [{}, {}]", low, high)
    dtype = promote(low._handle, high._handle, x._handle)
    low, high = as_floating(low), as_floating(high)
    low, high = where(low == high, low - 0.5, low), where(low == high, high + 0.5, high)
    step = (high - low) / count
    # Rounded by itself, as in NumPy. Fused with the sum, it could move an edge past an element.
    offsets = abs(arange(count, dtype=step.dtype) * step)
    return to_tensor(concat([offsets + low, high[None]]), dtype if is_inexact(dtype) else float64)


@answers(np.histogram_bin_edges)
def _edges(
    a: TensorLike, bins: Any = 10, range: object = None, weights: TensorLike | None = None
) -> Tensor:
    if isinstance(bins, str):
        values = known_values(a, f"a histogram with bins={bins!r}", "give a count, or the edges")
        bins = len(np.histogram_bin_edges(values, bins, range, weights)) - 1  # type: ignore[arg-type]
    edges = to_tensor(bins)
    if edges.ndim == 0:
        if (count := as_integer(bins, "the number of bins")) < 1:
            raise ArgumentError(f"the number of bins should be positive, not {count}")
        return _even_edges(to_tensor(a), count, range)
    if edges.ndim != 1:
        raise ShapeError(f"the edges of bins should be a vector, not of shape {edges.shape}")
    require(~(edges[:-1] > edges[1:]), "the edges of bins must increase monotonically")
    return edges


def _count(
    columns: Sequence[Tensor], edges: Sequence[Tensor], weights: TensorLike | None
) -> Tensor:
    """The total weight in each cell of a grid, for points with a coordinate in each column."""
    shape = columns[0].shape
    weights = ones(shape, int64) if weights is None else to_tensor(weights)
    if not all(require_equal(x.shape, shape) for x in (*columns, weights)):
        raise ShapeError(f"a histogram's data and weights should all have the shape {shape}")
    inside, index = full(shape, True), []
    for x, sides in zip(columns, edges, strict=True):
        inside = inside & (x >= sides[0]) & (x <= sides[-1])
        # Only the inner edges divide, so the last bin includes its right edge.
        index.append(searchsorted(sides[1:-1], x, "right"))
    wide = in_double_precision(weights) if is_inexact(weights.dtype) else weights
    cells = zeros([sides.size - 1 for sides in edges], wide.dtype)
    return to_tensor(scatter_add(cells, tuple(index), where(inside, wide, False)), weights.dtype)


@answers(np.histogram)
def _histogram(
    a: TensorLike,
    bins: object = 10,
    range: object = None,
    density: bool | None = None,
    weights: TensorLike | None = None,
) -> tuple[Tensor, Tensor]:
    x = to_tensor(a)
    edges = _edges(x, bins, range)
    counts = _count([x], [edges], weights)
    if density:
        counts = counts / to_tensor(diff(edges), float64) / reduce.sum(counts)
    return counts, edges


@answers(np.histogramdd)
def _histogramdd(
    sample: Any,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: TensorLike | None = None,
) -> tuple[Tensor, list[Tensor]]:
    # A matrix has a row for each point, but a list has an item for each coordinate.
    table = to_tensor(sample)
    table = table.T if table.ndim == 2 and not isinstance(sample, list | tuple) else table
    columns = list(table[None] if table.ndim == 1 else table)
    bins = bins if isinstance(bins, list | tuple) or np.ndim(bins) else [bins] * len(columns)
    ranges = [None] * len(columns) if range is None else range
    if not len(bins) == len(ranges) == len(columns):
        raise ShapeError(f"bins and range should have an item for each of {len(columns)} axes")
    edges = [
        _edges(x if limits is None else to_tensor(x, float64), count, limits)
        for x, count, limits in zip(columns, bins, ranges, strict=True)
    ]
    counts = to_tensor(_count(columns, edges, weights), float64)
    if density:
        counts = counts / reduce.sum(counts)
        for i, sides in enumerate(reversed(edges)):
            counts = counts / reshape(diff(sides), (-1, *[1] * i))
    return counts, edges


@answers(np.histogram2d)
def _histogram2d(
    x: TensorLike,
    y: TensorLike,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: TensorLike | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    is_pair = (isinstance(bins, list | tuple) or np.ndim(bins) > 0) and len(bins) == 2
    counts, (across, down) = _histogramdd(
        [x, y], bins if is_pair else [bins] * 2, range, density, weights
    )
    return counts, across, down


@answers(np.digitize)
def _digitize(x: TensorLike, bins: TensorLike, right: bool = False) -> Tensor:
    edges, side = to_tensor(bins), "left" if right else "right"
    if edges.ndim != 1:
        raise ShapeError(f"the edges of bins should be a vector, not of shape {edges.shape}")
    rises = reduce.all(edges[:-1] <= edges[1:])
    falls = reduce.all(edges[:-1] >= edges[1:])
    require(rises | falls, "bins must be monotonically increasing or decreasing")
    found = searchsorted(where(rises, edges, edges[::-1]), x, side)
    return as_result(where(rises, found, edges.size - found))
