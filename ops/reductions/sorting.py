"""Sorting, and searching in what is sorted. NaN comes after every number."""

from typing import NamedTuple

import numpy as np

from unified.core.attributes import Attribute, check_count, check_flag
from unified.core.dims import bounds, differ
from unified.core.dtypes import int64, is_inexact
from unified.core.errors import ArgumentError, DTypeError, ShapeError
from unified.core.handles import Array
from unified.core.kernels import with_true_as_one
from unified.core.opdef import define
from unified.core.shapes import normalize_axis
from unified.core.spec import TensorSpec, promote
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply, as_tensor
from unified.ops.array.indexing import pick_along, take
from unified.ops.basic.creation import to_tensor
from unified.ops.basic.shaping import moveaxis, ravel, reshape
from unified.ops.reductions import reduce
from unified.ops.reductions.sorting_kernels import positions_of_largest, stable_argsort, stable_sort

_KINDS = (None, "stable", "quicksort", "mergesort", "heapsort")
# Up to this many candidates, comparing with each is quicker than sorting them.
_MOST_COMPARED = 8


class TopKResult(NamedTuple):
    """The largest elements, and their positions."""

    values: Tensor
    indices: Tensor


TopKResult.__module__ = "unified.types"


def _infer_sort(x: TensorSpec) -> TensorSpec:
    normalize_axis(-1, x.ndim)
    return x


def _infer_argsort(x: TensorSpec) -> TensorSpec:
    return TensorSpec(_infer_sort(x).shape, int64)


def _infer_top_k(x: TensorSpec, count: int) -> TensorSpec:
    *batch, length = _infer_sort(x).shape
    if x.dtype.kind == "c":
        raise DTypeError("complex numbers have no largest; take un.abs or un.real first")
    if count > bounds(length)[1]:
        raise ShapeError(f"top_k cannot take {count} elements from an axis of {length}")
    return TensorSpec((*batch, count), int64)


def _top_k(x: Array, count: int) -> Array:
    _infer_top_k(TensorSpec(x.shape, x.dtype), count)
    return positions_of_largest(x, count)


def _sort_by_positions(x: Tensor) -> Tensor:
    return pick_along(x, apply("ArgSort", x), x.ndim - 1)


def _infer_search(rows: TensorSpec, values: TensorSpec, right: bool) -> TensorSpec:
    alike = rows.dtype == values.dtype and not differ(rows.shape[:-1], values.shape[:-1])
    if not (alike and rows.ndim and values.ndim):
        raise ShapeError(f"{rows} and {values} should differ only in the size of their last axis")
    return TensorSpec(values.shape, int64)


def _search(rows: Array, values: Array, right: bool) -> Array:
    rows, values = with_true_as_one(rows), with_true_as_one(values)
    places = np.empty(values.shape, int64)
    for i in np.ndindex(rows.shape[:-1]):
        places[i] = rows[i].searchsorted(values[i], "right" if right else "left")
    return places


# These five work along the last axis.
define("Sort", stable_sort, _infer_sort, decompose=_sort_by_positions)
define("ArgSort", stable_argsort, _infer_argsort)
define("ArgTopK", _top_k, _infer_top_k, attributes={"count": Attribute(check_count)})
define("SearchSorted", _search, _infer_search, arity=2, attributes={"right": Attribute(check_flag)})
# Sorted values as they are, but equal neighbours share their derivatives equally.
define("ShareTies", lambda x: x, lambda x: x, transparent=True)


def _reversed(x: Tensor) -> Tensor:
    """Elements in the opposite order, but for NaN. Doing this twice changes nothing."""
    return -x if is_inexact(x.dtype) else ~x


def _along(op_type: str, x: Tensor, axis: int, **attrs: object) -> Tensor:
    if normalize_axis(axis, x.ndim) == x.ndim - 1:
        return apply(op_type, x, **attrs)
    return moveaxis(apply(op_type, moveaxis(x, axis, -1), **attrs), -1, axis)


def _check_kind(kind: str | None) -> None:
    if kind not in _KINDS:
        raise ArgumentError(f"there is no kind of sort {kind!r}; leave it out for a stable sort")


def argsort(
    x: TensorLike,
    /,
    axis: int | None = -1,
    *,
    descending: bool = False,
    stable: bool | None = True,
    kind: str | None = None,
) -> Tensor:
    """The positions that sort `x` along `axis`; with `axis=None`, that sort `x` flattened.

    NaN is last in either direction. Equal elements keep their order, whatever `stable` and `kind`.
    """
    _check_kind(kind)
    x = as_tensor(x)
    x, axis = (ravel(x) if axis is None or not x.ndim else x), (-1 if axis is None else axis)
    return _along("ArgSort", _reversed(x) if descending else x, axis)


def sort(
    x: TensorLike,
    /,
    axis: int | None = -1,
    *,
    descending: bool = False,
    stable: bool | None = True,
    kind: str | None = None,
) -> Tensor:
    """The elements in the order of `argsort`. Each gets the gradient of the place it moves to."""
    _check_kind(kind)
    x, axis = (ravel(x), 0) if axis is None else (as_tensor(x), axis)
    if descending:
        return _reversed(_along("Sort", _reversed(x), axis))
    return _along("Sort", x, axis)


def top_k(x: TensorLike, /, k: int, axis: int = -1) -> TopKResult:
    """The `k` largest elements along `axis`, from the largest down, and their positions.

    As in `max` and `argmax`, NaN counts as the largest, and a tie goes to the earliest.
    """
    x = as_tensor(x)
    if isinstance(k, bool) or not isinstance(k, int | np.integer) or k < 0:
        raise ArgumentError(f"top_k needs k to be an integer that is known and not negative: {k!r}")
    positions = _along("ArgTopK", x, axis, count=int(k))
    return TopKResult(pick_along(x, positions, normalize_axis(axis, x.ndim)), positions)


def searchsorted(
    x1: TensorLike, x2: TensorLike, /, side: str = "left", sorter: TensorLike | None = None
) -> Tensor:
    """Where each element of `x2` belongs in the sorted vector `x1`, on this side of its equals.

    If `x1` is not sorted, `sorter` gives the positions that sort it.
    """
    x1, x2 = to_tensor(x1), to_tensor(x2)
    if side not in ("left", "right"):
        raise ArgumentError(f'side should be "left" or "right", not {side!r}')
    if x1.ndim != 1:
        raise ShapeError(f"searchsorted looks in a vector, not in the shape {x1.shape}")
    if sorter is not None:
        if (shape := as_tensor(sorter).shape) != x1.shape:
            raise ShapeError(f"the sorter should have the shape {x1.shape}, not {shape}")
        x1 = take(x1, sorter)
    dtype = promote(x1._handle, x2._handle)
    operands = to_tensor(x1, dtype=dtype), ravel(to_tensor(x2, dtype=dtype))
    return reshape(apply("SearchSorted", *operands, right=side == "right"), x2.shape)


def isin(x1: TensorLike, x2: TensorLike, /, *, invert: bool = False) -> Tensor:
    """Whether each element of `x1` equals some element of `x2`; with `invert`, equals none."""
    x1, candidates = to_tensor(x1), ravel(x2)
    if candidates.size <= _MOST_COMPARED:
        found = reduce.any(x1[..., None] == candidates, -1)
    else:
        candidates = sort(candidates)
        found = take(candidates, searchsorted(candidates[:-1], x1)) == x1
    return ~found if invert else found
