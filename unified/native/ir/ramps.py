"""Integers that rise evenly with the loop indices, as `start + arange(n)` does."""

import numpy as np
from attrs import frozen

from unified.core.dtypes import int64
from unified.core.handles import Array
from unified.native.ir.expr import Const, Expr, Instruction, const
from unified.native.ir.indexing import affine, bounds, clamp, indices, is_static
from unified.native.target import tuning

# Offsets stay below this, so that no sum or multiple of them that an address needs can overflow.
_LARGEST_OFFSET = 2**40


@frozen(eq=False, repr=False)
class Ramp:
    """`start + offset`. The first has no loop indices, and the second is a weighted sum of them."""

    start: Expr | None
    offset: Expr

    @property
    def ends(self) -> tuple[int, int]:
        """The least and the greatest offset."""
        low, high = bounds(self.offset)
        return int(low), int(high)

    def unchecked(self) -> Expr:
        """As an index whose stride is known. It has to be in range."""
        return self.offset if self.start is None else affine([(self.start, 1), (self.offset, 1)])

    def clamped(self, size: int) -> Expr:
        """Like `unchecked`, but moved into `range(size)`, and as a whole if it fits."""
        low, high = self.ends
        if self.start is None or high - low >= size:
            return clamp(self.offset if self.start is None else self.start + self.offset, size)
        first = clamp(self.start + low if low else self.start, size - (high - low))
        return affine([(first, 1), (self.offset, 1)], -low)


def _times(ramp: Ramp, factor: int) -> Ramp:
    return Ramp(ramp.start and ramp.start * factor, affine([(ramp.offset, factor)]))


def _plus(one: Ramp, other: Ramp) -> Ramp:
    start = one.start + other.start if one.start and other.start else one.start or other.start
    return Ramp(start, affine([(one.offset, 1), (other.offset, 1)]))


def _is_moderate(offset: Expr) -> bool:
    return max(map(abs, bounds(offset))) < _LARGEST_OFFSET


def _is_factor(formula: Expr) -> bool:
    return isinstance(formula, Const) and abs(int(formula.value)) ** 2 < _LARGEST_OFFSET


def _split(formula: Expr) -> Ramp | None:
    if is_static(formula) and _is_moderate(formula):
        return Ramp(None, formula)
    if not formula.vars:
        return Ramp(formula, const(0))
    if not isinstance(formula, Instruction) or formula.name not in ("add", "sub", "mul"):
        return None
    left, right = formula.args
    if formula.name == "mul":
        factor, other = (left, right) if _is_factor(left) else (right, left)
        part = _split(other) if _is_factor(factor) else None
        ramp = part and _times(part, int(bounds(factor)[0]))
    elif (one := _split(left)) and (two := _split(right)):
        ramp = _plus(one, two if formula.name == "add" else _times(two, -1))
    else:
        return None
    return ramp if ramp and _is_moderate(ramp.offset) else None


def as_ramp(formula: Expr) -> Ramp | None:
    """The formula as a ramp, if it is one and has loop indices."""
    may_be = formula.dtype == int64 and formula.vars and formula.cost <= tuning.COSTLIEST_RAMP
    ramp = _split(formula) if may_be else None
    return ramp if ramp and ramp.offset.vars else None


def formula_of_ramp(array: Array) -> Expr | None:
    """The formula for a constant that rises evenly along each axis."""
    if array.dtype != int64 or array.size < 2:
        return None
    first = int(array.flat[0])
    steps = [
        int(np.moveaxis(array, axis, -1).flat[min(size - 1, 1)]) - first
        for axis, size in enumerate(array.shape)
    ]
    reaches = [step * (size - 1) for step, size in zip(steps, array.shape, strict=True)]
    if first + sum(reaches) != int(array.flat[-1]):
        return None
    if abs(first) + sum(map(abs, reaches)) >= _LARGEST_OFFSET:
        return None
    even = np.asarray(first)
    for step, size in zip(steps, array.shape, strict=True):
        even = even[..., None] + step * np.arange(size)
    if not np.array_equal(array, even):
        return None
    return affine(zip(indices(array.shape), steps, strict=True), first)
