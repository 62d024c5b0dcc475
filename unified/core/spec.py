"""What is known of a tensor without its value."""

import operator
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Protocol, SupportsIndex, TypeAlias, cast

import numpy as np
from numpy.typing import DTypeLike

from unified.core.dims import Dim, Size, bounds, product, same, symbol
from unified.core.dtypes import DType, as_dtype, float64
from unified.core.errors import ShapeError
from unified.core.process.caches import cached_property

#: A size is a `Dim` only while tracing. In a spec that the user wrote, it may be None too.
Shape: TypeAlias = tuple[Size, ...]


#: One size or several.
ShapeLike: TypeAlias = SupportsIndex | Iterable[SupportsIndex]
#: The same, where a name or None stands for an unknown size.
DeclaredShape: TypeAlias = SupportsIndex | Iterable[SupportsIndex | str | None]


def as_size(size: SupportsIndex) -> Size:
    """`operator.index`, but an unknown size stays as it is."""
    return size if type(size) is Dim else operator.index(size)


def as_shape(shape: ShapeLike) -> Shape:
    """`shape` as a tuple of sizes, or an error that says what is wrong with it."""
    try:
        sizes = tuple(map(as_size, shape if np.iterable(shape) else [shape]))
    except TypeError as error:
        raise ShapeError(f"a shape is a tuple of integers, not {shape!r}: {error}") from None
    for size in sizes:
        if (size if type(size) is int else bounds(size)[1]) < 0:
            raise ShapeError(f"a shape cannot have a negative size: got {sizes}")
    return sizes


def _declared_shape(shape: Any) -> Shape:
    """`as_shape`, where a name or None stands for an unknown size."""
    if type(shape) is tuple and all(type(size) is int and size >= 0 for size in shape):
        return shape
    if type(shape) is str or not np.iterable(shape):
        return as_shape(cast(Any, shape))
    given: list[Any] = [symbol(size) if isinstance(size, str) else size for size in shape]
    checked = iter(as_shape(tuple([size for size in given if size is not None])))
    return tuple([size if size is None else next(checked) for size in given])  # type: ignore[misc]


@dataclass(frozen=True, init=False, repr=False, eq=False)
class TensorSpec:
    """A shape and a dtype.

    A size that is None, or a name such as "n", is unknown: one trace serves every value of it.
    Each None is a size of its own, and sizes of one name must be equal.
    A `weak` spec stands for a Python scalar, which takes the dtype of the array it meets.
    """

    shape: Shape
    dtype: DType
    weak: bool

    def __init__(
        self, shape: DeclaredShape, dtype: DTypeLike = float64, *, weak: bool = False
    ) -> None:
        vars(self).update(shape=_declared_shape(shape), dtype=as_dtype(dtype), weak=weak)

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @cached_property
    def size(self) -> Size:
        """The number of elements."""
        try:
            return product(self.shape)
        except TypeError:
            raise ShapeError(f"{self!r} has no size yet; name its unknown sizes, as 'n'") from None

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, TensorSpec):
            return NotImplemented
        return (self.dtype, self.weak) == (other.dtype, other.weak) and same(
            self.shape, other.shape
        )

    def __hash__(self) -> int:
        return hash((self.shape, self.dtype, self.weak))

    def __repr__(self) -> str:
        weak = ", weak=True" if self.weak else ""
        return f"TensorSpec({self.shape}, {self.dtype}{weak})"

    def __str__(self) -> str:
        return f"{'weak ' if self.weak else ''}{self.dtype}[{','.join(map(str, self.shape))}]"


class HasSpec(Protocol):
    """Anything that says its shape, dtype and weakness: a spec or a handle."""

    @property
    def shape(self) -> Shape:
        """The size of each axis."""

    @property
    def dtype(self) -> DType:
        """The type of the elements."""

    @property
    def weak(self) -> bool:
        """Whether it stands for a Python scalar."""


def spec_of(value: HasSpec) -> TensorSpec:
    """The spec of a handle."""
    return TensorSpec(value.shape, value.dtype, weak=value.weak)


def promote(*operands: HasSpec) -> DType:
    """The dtype in which NumPy combines these operands."""
    kinds: list[Any] = [x.dtype.type(0).item() if x.weak else x.dtype for x in operands]
    return np.result_type(*kinds)
