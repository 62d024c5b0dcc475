"""What the interpolators share: being containers, and taking in samples and query points."""

from collections.abc import Hashable
from typing import ClassVar, Self

from unified.core import tree
from unified.core.dtypes import float64
from unified.core.errors import DTypeError, ShapeError
from unified.core.shapes import normalize_axis
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike
from unified.ops.basic.creation import to_tensor
from unified.ops.basic.shaping import moveaxis, reshape
from unified.ops.math.complex_parts import is_complex
from unified.ops.reductions.sorting import searchsorted


class Interpolator:
    """A container of the attributes named in `_ARRAYS`. Those in `_OPTIONS` are static."""

    _ARRAYS: ClassVar[tuple[str, ...]]
    _OPTIONS: ClassVar[tuple[str, ...]]

    def __init_subclass__(cls) -> None:
        def split(self: Interpolator) -> tuple[list[object], Hashable]:
            options = tuple(getattr(self, name) for name in cls._OPTIONS)
            return [getattr(self, name) for name in cls._ARRAYS], options

        def join(options: tuple[object, ...], arrays: list[object]) -> Interpolator:
            names = (*cls._ARRAYS, *cls._OPTIONS)
            return cls._of(**dict(zip(names, (*arrays, *options), strict=True)))

        # A user's subclass may have further attributes, which this would drop.
        if cls.__module__.startswith("unified."):
            tree.register(cls, split, join)

    @classmethod
    def _of(cls, **attributes: object) -> Self:
        """One with these attributes, which are not checked."""
        made = object.__new__(cls)
        vars(made).update(attributes)
        return made


def as_points(x: TensorLike, name: str) -> Tensor:
    """Positions along an axis, in float64."""
    x = to_tensor(x)
    if is_complex(x):
        raise DTypeError(f"{name} should be real, not {x.dtype}")
    return to_tensor(x, float64, copy=True)


def check_samples(x: Tensor, y: Tensor, axis: int, least: int) -> int:
    """The axis of `y`, counted from the front, which has a sample for each of enough points."""
    if x.ndim != 1 or len(x) < least:
        raise ShapeError(f"x should be a vector of {least} or more points, not of {x.shape}")
    axis = normalize_axis(axis, y.ndim)
    if int(y.shape[axis]) != len(x):
        raise ShapeError(f"x has {len(x)} points, but y has {y.shape[axis]} along axis {axis}")
    return axis


def interval_of(knots: Tensor, x: Tensor, side: str = "right") -> Tensor:
    """Which of the intervals between the knots each point is in. The outer two go on for ever."""
    return searchsorted(knots[1:-1], x, side)


def with_axes(x: Tensor, count: int) -> Tensor:
    """`x` with so many more axes at its end, to broadcast against those of the values."""
    return reshape(x, (*x.shape, *[1] * count)) if count else x


def in_place_of(axis: int, values: Tensor, query: Tensor) -> Tensor:
    """`values`, with its first axes, which are those of the query, moved to `axis`."""
    if not axis:
        return values
    return moveaxis(values, [*range(query.ndim)], [*range(axis, axis + query.ndim)])
