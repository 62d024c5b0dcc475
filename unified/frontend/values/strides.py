"""Reaching elements of a transposed or reshaped view in its root, as NumPy does with strides.

Step by step, a loop would rearrange the whole root for each element that it reads or writes.
"""

from collections.abc import Sequence

import numpy as np
from attrs import frozen

from unified.core.dims import is_unknown
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import apply
from unified.core.tensor.views import NotSharedError, SameIf, Step, blank_like


@frozen
class Strides:
    """Where a view's elements lie in its root, counted in the order of `root.ravel()`."""

    root_shape: tuple[int, ...]
    shape: tuple[int, ...]
    start: int
    strides: tuple[int, ...]

    @classmethod
    def of(cls, root: Tensor, steps: Sequence[Step[Tensor]]) -> "Strides | None":
        """Those of a view, if they are known and it has elements."""
        if is_unknown(*root.shape) or any(x.cover or isinstance(x, SameIf) for x in steps):
            return None
        part = whole = blank_like(root)
        try:
            for step in steps:
                part = step.locate(part)
        except NotSharedError:
            return None
        if not whole.ndim or part.dtype != whole.dtype or not np.may_share_memory(part, whole):
            return None
        start = (part.ctypes.data - whole.ctypes.data) // whole.itemsize
        return cls(whole.shape, part.shape, start, tuple(x // whole.itemsize for x in part.strides))

    def _moves(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The root's index of the first element, and how each axis of the view changes that.

        None if an axis of the view runs on from one row of the root into the next.
        """
        second = [self.start + x * (n > 1) for x, n in zip(self.strides, self.shape, strict=True)]
        first, *others = np.transpose(np.unravel_index([self.start, *second], self.root_shape))
        moves = np.array(others) - first
        reach = moves * (np.array(self.shape)[:, None] - 1)
        lowest, highest = first + reach.clip(max=0).sum(0), first + reach.clip(min=0).sum(0)
        return (first, moves) if (lowest >= 0).all() and (highest < self.root_shape).all() else None

    def in_root(self, positions: Sequence[Tensor]) -> list[Tensor]:
        """From positions along each axis of the view, those along each axis of the root."""
        if (moves := self._moves()) is not None:
            return [
                _sum(x, steps, positions) for x, steps in zip(moves[0], moves[1].T, strict=True)
            ]
        rest, indices = _sum(self.start, self.strides, positions), []
        for size in self.root_shape[:0:-1]:
            indices.append(rest % size)
            rest = rest // size
        return [rest, *indices[::-1]]


def _sum(start: int, steps: Sequence[int], positions: Sequence[Tensor]) -> Tensor:
    total = apply("Cast", int(start), dtype=np.dtype(np.int64))
    for step, position in zip(steps, positions, strict=True):
        if step:
            total = total + (position if step == 1 else position * int(step))
    return total
