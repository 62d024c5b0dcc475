"""Functions whose result's shape depends on values, so that most of them cannot be traced.

NumPy finds the positions. The values are then taken from the input, which keeps their gradient.
"""

from typing import NamedTuple, overload

import numpy as np

from unified.core.dims import Size
from unified.core.dtypes import bool_, int64
from unified.core.errors import DTypeError, IndexingError, ShapeError, TracingError
from unified.core.shapes import normalize_axis
from unified.core.spec import as_shape
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply, as_tensor
from unified.graph.sizes import require_equal
from unified.ops.array.indexing import known_values, take
from unified.ops.basic.creation import in_double_precision, ones, to_tensor, zeros
from unified.ops.basic.shaping import ravel
from unified.ops.effects.checks import require

_WITHOUT_POSITIONS = "use un.where(mask, x, other) or un.count_nonzero"


class UniqueAll(NamedTuple):
    """What `unique_all` gives."""

    values: Tensor
    indices: Tensor
    inverse_indices: Tensor
    counts: Tensor


class UniqueCounts(NamedTuple):
    """What `unique_counts` gives."""

    values: Tensor
    counts: Tensor


class UniqueInverse(NamedTuple):
    """What `unique_inverse` gives."""

    values: Tensor
    inverse_indices: Tensor


UniqueAll.__module__ = UniqueCounts.__module__ = UniqueInverse.__module__ = "unified.types"


def nonzero(x: TensorLike, /) -> tuple[Tensor, ...]:
    """For each axis, the positions of the elements that are not zero. It cannot be traced."""
    mask = to_tensor(x, bool_)
    if not mask.ndim:
        raise ShapeError("a tensor with no axes has no positions; use un.atleast_1d first")
    values = known_values(mask, "nonzero", _WITHOUT_POSITIONS)
    return tuple(map(to_tensor, values.nonzero()))


def flatnonzero(x: TensorLike, /) -> Tensor:
    """The positions in `x` flattened of the elements that are not zero. It cannot be traced."""
    return nonzero(ravel(x))[0]


def _unique_all(x: TensorLike, axis: int | None = None, *, equal_nan: bool = False) -> UniqueAll:
    x = as_tensor(x)
    axis = None if axis is None else normalize_axis(axis, x.ndim)
    values = known_values(x, "unique", "use un.sort, or call it outside the function")
    _, first, inverse, counts = np.unique(values, True, True, True, axis, equal_nan=equal_nan)
    return UniqueAll(take(x, first, axis), to_tensor(first), to_tensor(inverse), to_tensor(counts))


def unique_values(x: TensorLike, /) -> Tensor:
    """The distinct values, sorted; every NaN is distinct. It cannot be traced.

    The gradient of a value goes to its first occurrence.
    """
    return _unique_all(x).values


def unique_counts(x: TensorLike, /) -> UniqueCounts:
    """`unique_values`, and how often each occurs."""
    found = _unique_all(x)
    return UniqueCounts(found.values, found.counts)


def unique_inverse(x: TensorLike, /) -> UniqueInverse:
    """`unique_values`, and for each element of `x` its position among them."""
    found = _unique_all(x)
    return UniqueInverse(found.values, found.inverse_indices)


def unique_all(x: TensorLike, /) -> UniqueAll:
    """`unique_values`, where each first occurs in `x` flattened, the inverse, and the counts."""
    return _unique_all(x)


@overload
def unique(x: TensorLike, /, *, axis: int | None = None, equal_nan: bool = True) -> Tensor: ...
@overload
def unique(
    x: TensorLike,
    /,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
) -> Tensor | tuple[Tensor, ...]: ...
def unique(
    x: TensorLike,
    /,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
) -> Tensor | tuple[Tensor, ...]:
    """The distinct values, or slices along `axis`; then the parts of `unique_all` asked for."""
    values, *others = _unique_all(x, axis, equal_nan=equal_nan)
    wanted = zip(others, (return_index, return_inverse, return_counts), strict=True)
    extras = [part for part, asked in wanted if asked]
    return (values, *extras) if extras else values


def _length_of_counts(x: Tensor, minlength: int) -> int:
    try:
        values = known_values(x, "bincount", "give length= or minlength=") if x.size else [-1]
    except TracingError:
        if not minlength:
            raise
        message = (
            "a traced bincount has just minlength bins, so it cannot count {}; raise minlength"
        )
        require(x <= min(minlength - 1, np.iinfo(x.dtype).max), message, x, error=IndexingError)
        return minlength
    return max(int(np.max(values)) + 1, 0)


def bincount(
    x: TensorLike,
    /,
    weights: TensorLike | None = None,
    minlength: int = 0,
    *,
    length: Size | None = None,
) -> Tensor:
    """How often each integer from 0 up occurs in the vector `x`, or the sum of its `weights`.

    Given the result's `length`, it can be traced, and a value beyond that is an error. For a traced
    `x`, `minlength` serves as that.
    """
    x = to_tensor(x)
    if x.ndim != 1:
        raise ShapeError(f"bincount takes a vector, not the shape {x.shape}; use un.ravel first")
    if x.size and x.dtype.kind in "fc":
        raise DTypeError(f"bincount counts integers, not {x.dtype}; cast with un.astype first")
    x = x if x.dtype.kind == "u" else to_tensor(x, int64)
    weights = ones(x.shape, int64) if weights is None else in_double_precision(weights)
    if not require_equal(weights.shape, x.shape):
        raise ShapeError(f"the weights should have the shape {x.shape}, not {weights.shape}")
    if length is None:
        length = _length_of_counts(x, minlength)
    length = max(as_shape((length, minlength)))
    bins = apply("CheckIndex", x, size=length, axis=None)
    return apply("Scatter", zeros(length, weights.dtype), weights, bins, accumulate=True)


def argwhere(x: TensorLike, /) -> Tensor:
    """A row with the index of each element that is not zero. It cannot be traced."""
    return to_tensor(np.argwhere(known_values(to_tensor(x, bool_), "argwhere", _WITHOUT_POSITIONS)))
