"""`reduce`, `accumulate`, `reduceat` and `at`, for the ufuncs that have no op for them.

Operands that may be grouped in any way are combined in halves or by doubling. Others take a loop.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from unified.core import dims
from unified.core.dtypes import DType, int64
from unified.core.errors import ArgumentError, DTypeError, IndexingError, ShapeError
from unified.core.shapes import Axes, normalize_axes, reduced_shape
from unified.core.spec import promote
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, as_result, as_tensor, holds_tensors
from unified.ops.array.indexing import scatter_add
from unified.ops.basic.creation import arange, copy, full, to_tensor
from unified.ops.basic.shaping import broadcast_to, concat, moveaxis, ravel, reshape
from unified.ops.control.loops import scan
from unified.ops.effects.checks import require
from unified.ops.interop.counterparts import NUMPY_ONLY, answers
from unified.ops.interop.writing import as_mask, put_flat
from unified.ops.math import logic
from unified.ops.math.arithmetic import maximum, minimum
from unified.ops.reductions.sorting import argsort

_ASSOCIATIVE: set[np.ufunc] = {np.add, np.multiply, np.maximum, np.minimum, np.fmax, np.fmin}
_ASSOCIATIVE |= {np.logaddexp, np.logaddexp2, np.hypot, np.gcd, np.lcm, np.bitwise_and}
_ASSOCIATIVE |= {np.bitwise_or, np.bitwise_xor, np.logical_and, np.logical_or, np.logical_xor}


def _in_working_dtype(ufunc: np.ufunc, array: TensorLike, dtype: DTypeLike | None) -> Tensor:
    x = to_tensor(array)
    try:
        working: DType = ufunc.accumulate(np.ones(1, x.dtype), dtype=dtype).dtype
    except TypeError:
        raise DTypeError(f"{ufunc.__name__} cannot fold an array of {x.dtype}") from None
    return to_tensor(x, working)


def _combine(ufunc: np.ufunc, first: Tensor, *others: Tensor) -> Tensor:
    return to_tensor(ufunc(first, *others), first.dtype)


def _running(ufunc: np.ufunc, x: Tensor, groups: Tensor | None = None) -> Tensor:
    """Each row combined with all those before it; or with those of its group, if these are sorted.

    Each step doubles how far back a row has seen, so the graph grows only as the logarithm.
    """
    reach = 1
    while reach < len(x):
        later = _combine(ufunc, x[:-reach], x[reach:])
        if groups is not None:
            later = logic.where(groups[:-reach] == groups[reach:], later, x[reach:])
        x, reach = concat([x[:reach], later]), 2 * reach
    return x


def _accumulate(
    ufunc: np.ufunc, array: TensorLike, axis: int = 0, dtype: DTypeLike | None = None
) -> Tensor:
    x = moveaxis(_in_working_dtype(ufunc, array, dtype), axis, 0)
    if ufunc in _ASSOCIATIVE or len(x) < 2:
        totals = _running(ufunc, x)
    else:
        later = scan(lambda total, row: (_combine(ufunc, total, row),) * 2, x[0], x[1:])[1]
        totals = concat([x[:1], later])
    return copy(moveaxis(totals, 0, axis))


def _fold_in_turn(
    ufunc: np.ufunc, first: Tensor, rows: Tensor, counts: Callable[[Tensor], Tensor]
) -> Tensor:
    """`first` combined with each row, at the elements for which `counts` of its position holds."""

    def step(total: Tensor, item: tuple[Tensor, Tensor]) -> tuple[Tensor, None]:
        return logic.where(counts(item[0]), _combine(ufunc, total, item[1]), total), None

    return scan(step, first, (arange(len(rows)), rows))[0]


def _reduce(
    ufunc: np.ufunc,
    array: TensorLike,
    axis: Axes = 0,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
    initial: TensorLike | None = None,
    where: TensorLike = True,
) -> Tensor:
    x, name = _in_working_dtype(ufunc, array, dtype), ufunc.__name__
    axes = normalize_axes(axis, x.ndim) if x.ndim else ()
    if len(axes) > 1 and ufunc not in _ASSOCIATIVE:
        raise ArgumentError(f"the order matters to {name}, so it reduces one axis at most")
    kept = reduced_shape(x.shape, axes, False)

    def as_rows(whole: Tensor) -> Tensor:
        count = dims.product(x.shape[i] for i in axes)
        return reshape(moveaxis(whole, axes, range(len(axes))), (count, *kept))

    rows, mask = as_rows(x), as_rows(broadcast_to(as_mask(where), x.shape))
    if initial is None and ufunc.identity is not None:
        initial = np.asarray(ufunc.identity).astype(x.dtype)
    if initial is not None:
        first = full(kept, to_tensor(initial, x.dtype))
    elif where is True and len(rows):
        first, rows, mask = rows[0], rows[1:], mask[1:]
    else:
        raise ArgumentError(f"{name} has no identity, so with where= or no elements give initial=")
    if ufunc in _ASSOCIATIVE and where is True:
        rows = concat([first[None], rows])
        while half := len(rows) // 2:
            rows = concat([_combine(ufunc, rows[:half], rows[half : 2 * half]), rows[2 * half :]])
        total = rows[0]
    else:
        total = _fold_in_turn(ufunc, first, rows, mask.__getitem__) if len(rows) else first
    return as_result(reshape(total, reduced_shape(x.shape, axes, keepdims), copy=True))


def _reduceat(
    ufunc: np.ufunc,
    array: TensorLike,
    indices: TensorLike,
    axis: int = 0,
    dtype: DTypeLike | None = None,
) -> Tensor:
    x, starts = moveaxis(_in_working_dtype(ufunc, array, dtype), axis, 0), to_tensor(indices)
    if starts.ndim != 1:
        raise ShapeError(f"reduceat takes a vector of indices, not the shape {starts.shape}")
    if starts.size and starts.dtype.kind in "fc":
        raise DTypeError(f"indices are integers, not {starts.dtype}")
    starts, longest = to_tensor(starts, int64), len(x)
    is_inside = (starts >= 0) & (starts < len(x))
    require(is_inside, "index {} is out of range", starts, error=IndexingError)
    if not (isinstance(indices, Tensor) or holds_tensors(indices)):
        longest = int(np.diff(np.asarray(indices, int64), append=len(x)).max(initial=1))
    total, place = x[starts], starts + 1
    left = maximum(concat([starts, [len(x)]])[1:] - place, 0)
    column = (-1, *[1] * (x.ndim - 1))
    if ufunc not in _ASSOCIATIVE:
        total = _fold_in_turn(
            ufunc, total, x, lambda i: reshape((i >= place) & (i < place + left), column)
        )
        return copy(moveaxis(total, 0, axis))
    # Each row of `x` combines `width` of the first. A segment takes one for each bit of its length.
    width = 1
    while width < longest:
        takes = left & width
        following = _combine(ufunc, total, x[minimum(place, len(x) - 1)])
        total, place = logic.where(reshape(takes > 0, column), following, total), place + takes
        x, width = _combine(ufunc, x[:-width], x[width:]), 2 * width
    return copy(moveaxis(total, 0, axis))


@answers(np.add.at)
def _add_at(a: Tensor, indices: object, b: TensorLike) -> None:
    # `a[...] =` would cost the gradient a pass over all of `a`.
    a._prepare_to_write()
    a._assign(scatter_add(a._taken_again(), indices, b))


def _operand(a: Tensor, b: TensorLike) -> Tensor:
    """The values for `ufunc.at`, in the dtype that it computes in."""
    b = as_tensor(b)
    if not np.can_cast(dtype := promote(a._handle, b._handle), a.dtype, "same_kind"):
        raise DTypeError(f"ufunc.at cannot store {dtype} in a tensor of {a.dtype}; cast it first")
    return to_tensor(b, dtype)


@answers(np.subtract.at)
def _subtract_at(a: Tensor, indices: object, b: TensorLike) -> None:
    _add_at(a, indices, -_operand(a, b))


def _at(ufunc: np.ufunc, a: Tensor, indices: object, *operands: TensorLike) -> None:
    positions, old = reshape(arange(a.size), a.shape)[indices], ravel(a._taken_again())
    values = [ravel(broadcast_to(_operand(a, b), positions.shape)) for b in operands]
    positions = ravel(positions)
    if ufunc in _ASSOCIATIVE:
        order = argsort(positions)
        positions = positions[order]
        # Of the writes to one place the last stays, and that has combined all the values for it.
        totals = _running(ufunc, values[0][order], groups=positions)
        put_flat(a, positions, _combine(ufunc, old[positions], totals))
        return

    def step(flat: Tensor, item: list[Any]) -> tuple[Tensor, None]:
        flat[item[0]] = _combine(ufunc, flat[item[0]], *item[1:])
        return flat, None

    put_flat(a, positions, scan(step, copy(old), [positions, *values])[0][positions])


def _answer_methods(ufunc: np.ufunc) -> None:
    methods: dict[str, Callable[..., object]] = {"at": _at}
    if ufunc.nin == 2:
        methods |= {"accumulate": _accumulate, "reduce": _reduce, "reduceat": _reduceat}
    for name, ours in methods.items():
        NUMPY_ONLY.setdefault(getattr(ufunc, name), functools.partial(ours, ufunc))


for _ufunc in vars(np).values():
    if isinstance(_ufunc, np.ufunc) and _ufunc.nout == 1 and not _ufunc.signature:
        _answer_methods(_ufunc)
