"""A stream's key and position, and how the lanes of a `vmap` come to have streams of their own."""

import numpy as np

from unified.core import dims
from unified.core.dims import Dim, Size
from unified.core.dtypes import uint64
from unified.core.errors import ShapeError
from unified.core.handles import ArrayHandle
from unified.core.scope import OUTERMOST
from unified.core.spec import Shape
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import apply, box
from unified.core.tensor.variable import Variable
from unified.ops.basic.creation import arange, range_in_parts, to_tensor, zeros_like
from unified.ops.basic.shaping import stack
from unified.ops.streams.words import threefry

#: A word that is mixed into every key. `vmap`'s scope reads it as another in each lane. Traces
#: capture it like any tensor, so it also parts the lanes in what was traced before the `vmap`.
LANE = box(ArrayHandle(np.zeros((), uint64)), OUTERMOST)


def inner_lanes(size: Size) -> Tensor:
    """What `LANE` is in each lane of a `vmap` that begins here."""
    return threefry(LANE, arange(size, dtype=uint64))


def _positions(count: Size) -> Tensor:
    return arange(count, dtype=uint64) if isinstance(count, Dim) else range_in_parts(count, uint64)


class State(Variable):
    """A stream's key, and how many words it has given.

    It is a variable, so that transforms pass on this very box and not a copy. Where the lanes of
    a `vmap` leave it at different positions, it takes the furthest.
    """

    __module__ = "unified.types"
    __slots__ = ()

    @classmethod
    def starting(cls, key: Tensor) -> "State":
        """The start of a stream that is the same in whichever lane it is made."""
        return cls(stack([key ^ LANE, zeros_like(key)]))

    def draw(self, shape: Shape) -> Tensor:
        """The next words of the stream, as uint64."""
        if self.shape != (2,):
            raise ShapeError(
                f"a generator's state has shape (2,), but this one has {self.shape}, as if it had "
                "been stacked by vmap or scan; return what it draws, and not the generator"
            )
        key, position = (apply("Slice", self, key=(i,)) for i in (0, 1))
        count = dims.product(shape)
        self._store(self + to_tensor([0, count], uint64))
        blocks = position + apply("Reshape", _positions(count), shape=shape) if shape else position
        return threefry(key ^ LANE, blocks)

    def __copy__(self) -> "State":
        return State(self)
