"""Arrays whose length is traced, such as `a[:j]` and `x[mask]`.

Each is a tensor with room for the greatest length, and an `Extent` for each such axis. What lies in
the padding is arbitrary, so whatever combines elements has to mask it first.
"""

import functools
import operator
from collections.abc import Callable, Sequence

import numpy as np
from attrs import frozen

from unified.core.dtypes import DType
from unified.core.errors import ConversionError, ShapeError
from unified.core.spec import Shape
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply, as_tensor
from unified.frontend.values import integers, windows
from unified.frontend.values.arrays import up_to_date
from unified.frontend.values.integers import Int
from unified.frontend.values.known import are_computed_alike
from unified.frontend.values.slots import Value
from unified.ops.array.indexing import take
from unified.ops.basic.creation import range_in_parts, zeros
from unified.ops.effects.checks import require
from unified.ops.math.logic import where

_SUMS = (operator.add, operator.sub, operator.neg)


@frozen(eq=False)
class Extent:
    """Which places along an axis hold elements: the first `length`, or those of a mask."""

    length: Int
    mask: Tensor | None = None

    @classmethod
    def of_mask(cls, mask: Tensor) -> "Extent":
        """The places where a vector is true."""
        count = integers.with_bounds(integers.as_int(mask.sum()), 0, len(mask))  # type: ignore[arg-type]
        return cls(count, mask)

    def is_used(self, size: int) -> Tensor:
        """For each place, whether it holds an element."""
        return range_in_parts(size) < self.length if self.mask is None else self.mask

    def positions(self) -> Tensor:
        """For a mask: the places that hold elements, in order, and then some zeros."""
        assert self.mask is not None
        size = len(self.mask)
        targets = where(self.mask, self.mask.cumsum() - 1, size)
        blank = zeros(size + 1, np.int64)  # Places outside the mask all go to the extra element.
        found = apply("Scatter", blank, range_in_parts(size), targets, accumulate=False)
        return found[:size].copy()

    def is_like(self, other: "Extent") -> bool:
        """Whether the two are sure to name the same places."""
        if self.mask is None or other.mask is None:
            has_no_masks = self.mask is None and other.mask is None
            return has_no_masks and integers.surely(operator.eq, self.length, other.length)
        return self is other or are_computed_alike(self.mask, other.mask)


def _is_used(extents: Sequence[Extent | None], shape: Shape) -> Tensor:
    used = [
        extent.is_used(int(size)).reshape(size, *[1] * (len(shape) - axis - 1))
        for axis, (size, extent) in enumerate(zip(shape, extents, strict=True))
        if extent
    ]
    return functools.reduce(operator.and_, used)


def unsupported(action: str) -> ConversionError:
    """The error for what cannot be done with a ragged array."""
    return ConversionError(
        f"{action} cannot take an array whose length is traced, as that of x[mask] or x[:n] is. "
        "Such an array can be combined element by element, reduced, indexed and assigned. "
        "Otherwise keep the full length, and use np.where"
    )


@frozen(eq=False)
class Ragged:
    """An array with some traced lengths. It is a view if `padded` is one."""

    padded: Tensor
    extents: tuple[Extent | None, ...]

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return self.padded.dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self.padded.ndim

    @property
    def shape(self) -> tuple[Int, ...]:
        """The real length of each axis."""
        pairs = zip(self.padded.shape, self.extents, strict=True)
        return tuple(extent.length if extent else int(size) for size, extent in pairs)

    @property
    def values(self) -> Tensor:
        """`padded`, as it is now."""
        return up_to_date(self.padded)

    def is_used(self) -> Tensor:
        """Which places hold elements, in a shape that broadcasts to that of `padded`."""
        return _is_used(self.extents, self.padded.shape)

    def filled(self, fill: TensorLike) -> Tensor:
        """The values, with this in the padding."""
        return where(self.is_used(), self.values, np.asarray(fill, self.dtype))

    def compact(self) -> "Ragged":
        """The same array, with its elements at the front of each axis."""
        if not any(extent and extent.mask is not None for extent in self.extents):
            return self
        values = self.values
        for axis, extent in enumerate(self.extents):
            if extent and extent.mask is not None:
                values = take(values, extent.positions(), axis)
        return Ragged(values, tuple(extent and Extent(extent.length) for extent in self.extents))

    def __array__(self, *args: object, **kwargs: object) -> None:
        raise unsupported("NumPy")

    def __bool__(self) -> bool:
        raise unsupported("a condition")


def make(padded: Tensor, extents: Sequence[Extent | None]) -> "Tensor | Ragged":
    """A ragged array, or a plain one if it has no extents."""
    return Ragged(padded, tuple(extents)) if any(extents) else padded


def resized(x: Tensor, axis: int, size: int) -> Tensor:
    """With an axis cut, or padded, to this size."""
    picks: list[windows.Pick] = [*windows.whole(list(map(int, x.shape)))]
    picks[axis] = windows.Span(0, 1, size, may_overrun=size > x.shape[axis])
    return x if size == x.shape[axis] else windows.take(x, tuple(picks))


def require_same_length(one: Int, other: Int) -> None:
    """Raise, when the code runs, unless two lengths are equal."""
    if not integers.surely(operator.eq, one, other):
        message = (
            "arrays of lengths {} and {} do not fit; a length that is traced does not broadcast"
        )
        require(one == other, message, one, other, error=ShapeError)


def align(
    operands: Sequence[Value], axes: Sequence[int] | None = None
) -> tuple[list[Value], list[Extent | None]]:
    """The operands as tensors that broadcast, and the extents of the result.

    With `axes`, only one axis of each has to agree, which counts from the end and does not
    broadcast. There is then one extent.
    """
    arrays = [x if isinstance(x, Ragged) or np.isscalar(x) else as_tensor(x) for x in operands]
    ndim = max(getattr(x, "ndim", 0) for x in arrays)
    result = []
    for places in [axes] if axes else [[axis] * len(arrays) for axis in range(-ndim, 0)]:
        present = {
            i: axis
            for i, (x, axis) in enumerate(zip(arrays, places, strict=True))
            if getattr(x, "ndim", 0) >= -axis
        }
        result.append(_align_axis(arrays, present, broadcasts=not axes))
    return [x.values if isinstance(x, Ragged) else x for x in arrays], result


def _align_axis(arrays: list[Value], axes: dict[int, int], *, broadcasts: bool) -> Extent | None:
    """Give one axis the same size in each array that has it, and give its extent."""

    def extent_of(i: int) -> Extent | None:
        return arrays[i].extents[axes[i]] if isinstance(arrays[i], Ragged) else None

    extents = {i: extent for i in axes if (extent := extent_of(i))}
    fixed = [arrays[i].shape[axis] for i, axis in axes.items() if i not in extents]
    fixed = [size for size in fixed if size != 1 or not broadcasts]
    if not extents:
        return None
    first, *others = extents.values()
    if fixed or not all(map(first.is_like, others)):
        for i in extents:
            arrays[i] = arrays[i].compact()
        for length in (*(extent.length for extent in others), *fixed[:1]):
            require_same_length(first.length, length)
        first = Extent(first.length)
    size = fixed[0] if fixed else min(arrays[i].padded.shape[axes[i]] for i in extents)
    for i in extents:
        arrays[i] = Ragged(resized(arrays[i].values, axes[i], size), arrays[i].extents)
    return None if fixed else first


def _may_have_slope(x: Value) -> bool:
    return isinstance(x, Tensor) and x.dtype.kind in "fc" and not x._handle.weak


def elementwise(function: Callable[..., Value], *operands: Value) -> "Tensor | Ragged":
    """An elementwise function of operands of which some are ragged."""
    padded, extents = align(operands)
    if function not in _SUMS and any(extents):
        # With a mask of its own, each operand's gradient is plainly zero in the padding, and so
        # need not be computed there. At 1, hardly any function or slope is NaN.
        sizes = np.broadcast_shapes(*[getattr(x, "shape", ()) for x in padded])
        is_used = _is_used(extents, sizes)
        padded = [where(is_used, x, x.dtype.type(1)) if _may_have_slope(x) else x for x in padded]
    return make(function(*padded), extents)


def fitted_to(target: Ragged, value: Value) -> Tensor:
    """What to write to `target.padded`, so that its elements become `value`."""
    old = target.values
    if isinstance(value, Ragged) or np.ndim(value):
        (_, new), extents = align([target, value])
        new = as_tensor(new)
        for axis in range(-min(new.ndim, old.ndim), 0):
            if (extent := target.extents[axis]) and (
                new.shape[axis] != 1 or isinstance(value, Ragged)
            ):
                new = resized(new, axis, int(old.shape[axis]))
                if extent.mask is not None and extents[axis] is not extent:
                    new = take(new, np.maximum(extent.mask.cumsum() - 1, 0), axis)
            elif extent is None and extents[axis] is not None:
                raise unsupported("an axis of length 1 that is assigned to")
        value = new
    return where(target.is_used(), as_tensor(value).astype(target.dtype), old)
