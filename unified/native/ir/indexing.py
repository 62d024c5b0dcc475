"""Indices and offsets: weighted sums of loop indices, and what is known of their range."""

import functools
import math
from collections.abc import Iterable, Sequence

import numpy as np

from unified.core.dtypes import DType, bool_
from unified.formulas.sizes import FixedShape
from unified.native.ir.expr import (
    Affine,
    Buffer,
    Clamp,
    Const,
    Expr,
    Load,
    Var,
    Within,
    Wrap,
    const,
)


@functools.lru_cache(maxsize=1024)
def index_along(axis: int, extent: int) -> Expr:
    """The index along an axis, counted from the last."""
    return Var(axis, extent) if extent > 1 else const(0)


def extent_of(index: Expr) -> int:
    """The size of the axis that `index_along` gave this index for."""
    return index.extent if isinstance(index, Var) else 1


def indices(shape: FixedShape) -> list[Expr]:
    """The index along each axis of a tensor."""
    return [index_along(len(shape) - 1 - i, extent) for i, extent in enumerate(shape)]


def terms(index: Expr) -> tuple[dict[Expr, int], int]:
    """An index as weights of its parts, and a constant."""
    match index:
        case Affine():
            return dict(zip(index.args, index.weights, strict=True)), index.constant
        case Const():
            return {}, int(index.value)
        case _:
            return {index: 1}, 0


def is_static(offset: Expr) -> bool:
    """Whether an offset is a weighted sum of loop indices alone."""
    return all(isinstance(part, Var) for part in terms(offset)[0])


def affine(weighted: Iterable[tuple[Expr, int]], constant: int = 0) -> Expr:
    """A weighted sum of indices, plus a constant."""
    weights: dict[Expr, int] = {}
    for index, factor in weighted:
        if type(index) is Var:
            weights[index] = weights.get(index, 0) + factor
            continue
        parts, offset = terms(index)
        constant += factor * offset
        for part, weight in parts.items():
            weights[part] = weights.get(part, 0) + factor * weight
    weights = {part: weight for part, weight in weights.items() if weight}
    if not weights:
        return const(constant)
    return Affine(weights, constant)


def flat_offset(index: Sequence[Expr], shape: FixedShape) -> Expr:
    """Where an element lies in a contiguous array."""
    strides = [1] * len(shape)
    for axis in range(len(shape) - 1, 0, -1):
        strides[axis - 1] = strides[axis] * shape[axis]
    return affine(zip(index, strides, strict=True))


def bounds(index: Expr) -> tuple[float, float]:
    """The least and the greatest value that an index may have."""
    parts, constant = terms(index)
    low: float = constant
    high: float = constant
    for part, weight in parts.items():
        bounded = part.buffer if isinstance(part, Load) else part
        if isinstance(bounded, Var | Clamp | Wrap | Buffer) and bounded.extent is not None:
            reach = weight * (bounded.extent - 1)
            low, high = low + min(reach, 0), high + max(reach, 0)
        else:
            return -np.inf, np.inf
    return low, high


def clamp(index: Expr, size: int) -> Expr:
    """The nearest index in `range(size)`. That is the index itself, if it is known to be there."""
    low, high = bounds(index)
    if high <= 0 or low >= size - 1 or size == 1:
        return const(0 if high <= 0 else size - 1)
    return index if low >= 0 and high < size else Clamp(index, size)


def within(index: Expr, size: int) -> Expr:
    """Whether the index is in `range(size)`."""
    low, high = bounds(index)
    if high < 0 or low >= size or (low >= 0 and high < size):
        return const(low >= 0 and high < size, bool_)
    return Within(index, size)


def stride(offset: Expr, index: Var | None) -> int | None:
    """How far the offset moves when the index moves by one; None if that varies."""
    parts = terms(offset)[0]
    if any(index in part.vars and not isinstance(part, Var) for part in parts):
        return None
    return 0 if index is None else parts.get(index, 0)


def size_of(index: Iterable[Var]) -> int:
    """The number of points that these indices run over."""
    return math.prod([each.extent for each in index])


@functools.lru_cache(maxsize=256)
def _offset_along(index: tuple[Var, ...]) -> Expr:
    return flat_offset(index, tuple(each.extent for each in index))


@functools.lru_cache(maxsize=256)
def offset_in(shape: FixedShape) -> Expr:
    """Where the element at `indices(shape)` lies in a contiguous array."""
    return flat_offset(indices(shape), shape)


def element_of_new_buffer(dtype: DType, index: Sequence[Var]) -> Load:
    """The element at `index` of a new, contiguous buffer that has these axes."""
    return Buffer(dtype, size_of(index)).at(_offset_along(tuple(index)))


def view(buffer: Buffer, shape: FixedShape) -> Load:
    """The formula for a tensor that fills a buffer."""
    return buffer.at(offset_in(shape))
