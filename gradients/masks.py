"""Live masks: which elements of a derivative were selected at all.

`where(x > 0, log(x), 0)` sends a cotangent of 0 to the unchosen logarithms, whose slopes may be
NaN or infinite. A zero that was computed must still give NaN there, but one that means "not
selected" must give 0. So a derivative carries a mask, and is zeroed where that is false after each
op that multiplies. An op may drop a mask, which costs at most a NaN.
"""

import functools
import operator
from collections.abc import Sequence
from typing import NamedTuple

from unified.core.dims import same
from unified.core.dtypes import float32
from unified.core.shapes import reduced_shape
from unified.core.spec import Shape
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import apply
from unified.ops.basic.creation import full
from unified.ops.reductions import reduce


class Masked(NamedTuple):
    """A cotangent or tangent. It is zero wherever `live`, of the same shape, is false."""

    value: Tensor
    #: None means true everywhere.
    live: Tensor | None = None


def add_masked(one: Masked, other: Masked) -> Masked:
    """The sum, which is live wherever either term is."""
    live = None if one.live is None or other.live is None else one.live | other.live
    return tuple.__new__(Masked, (apply("Add", one.value, other.value), live))  # Quicker.


def zero_dead(value: Tensor, live: Tensor | None) -> Masked:
    """`value`, made exactly zero outside `live`, which is broadcast to its shape."""
    if live is None:
        return Masked(value)
    if not same(live.shape, value.shape):
        live = apply("BroadcastTo", live, shape=value.shape)
    return Masked(apply("Where", live, value, 0), live)


def any_live(derivatives: Sequence[Masked | None], *, elementwise: bool = False) -> Tensor | None:
    """Whether any of these is live: at each place, or anywhere. None if that is certain."""
    lives = []
    for derivative in filter(None, derivatives):
        if derivative.live is None:
            return None
        lives.append(derivative.live if elementwise else reduce.any(derivative.live))
    return functools.reduce(operator.or_, lives) if lives else None


def as_weights(masked: Masked) -> Tensor:
    """The mask as ones and zeros, to follow through a linear op."""
    if masked.live is None:
        return full(masked.value.shape, 1, dtype=float32)
    return apply("Cast", masked.live, dtype=float32)


def with_reduced_axes(reduced: Tensor, shape: Shape, axis: Sequence[int]) -> Tensor:
    """A reduction's output, ready to broadcast against its input of this shape."""
    kept = reduced_shape(shape, axis, keepdims=True)
    ready = not reduced.shape or same(reduced.shape, kept)
    return reduced if ready else apply("Reshape", reduced, shape=kept)
