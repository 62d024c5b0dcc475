"""Live masks: which elements of a derivative were selected at all.

`where(x > 0, log(x), 0)` sends a cotangent of 0 to the unchosen logarithms, whose slopes may be
NaN or infinite. A zero that was computed must still give NaN there, but one that means "not
selected" must give 0. So a derivative carries a mask, and is zeroed where that is false after each
op that multiplies. An op may drop a mask, which costs at most a NaN.

That zeroing is an op of its own, `Guard`, as it changes nothing while values are finite. Compiled
code leaves it out until they are not: see `unified.graph.optimistic`. An eager backward pass first
tries without any masks, for the same reason.
"""

import functools
import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from unified.core import watchers
from unified.core.context import current_frame
from unified.core.dims import same
from unified.core.dtypes import bool_, float32
from unified.core.handles import ArrayHandle
from unified.core.shapes import reduced_shape
from unified.core.spec import Shape
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import apply
from unified.ops.basic.creation import full
from unified.ops.math import for_derivatives  # noqa: F401 (it defines Guard)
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


def add_derivatives(one: Masked | None, other: Masked | None) -> Masked | None:
    """`add_masked`, where either may be missing."""
    return add_masked(one, other) if one and other else one or other


def zero_dead(value: Tensor, live: Tensor | None) -> Masked:
    """`value`, made exactly zero outside `live`, which is broadcast to its shape."""
    if live is None:
        return Masked(value)
    if not same(live.shape, value.shape):
        live = apply("BroadcastTo", live, shape=value.shape)
    return Masked(apply("Where", live, value, 0), live)


def _is_known_true(live: Tensor) -> bool:
    """Whether the mask is at hand, and true everywhere."""
    handle = live._handle
    return isinstance(handle, ArrayHandle) and np.count_nonzero(handle.value) == np.size(
        handle.value
    )


def is_finite_array(x: Tensor) -> bool:
    """Whether the value is at hand and finite."""
    handle = x._handle
    if not isinstance(handle, ArrayHandle) or current_frame().tracing:
        return False
    finite = np.isfinite(handle.value)
    return bool(np.count_nonzero(finite) == finite.size)


def is_known_finite(x: Tensor) -> bool:
    """Whether the value is at hand and finite, and no derivative at all is being taken."""
    return not watchers.recording and is_finite_array(x)


def unless_all(live: Tensor | None) -> Tensor | None:
    """The mask, or None if it is known to be true everywhere."""
    return None if live is None or _is_known_true(live) else live


def live_in_both(one: Tensor | None, other: Tensor | None) -> Tensor | None:
    """Where both masks are true."""
    return other if one is None else one if other is None else one & other


def guarded(value: Tensor, live: Tensor) -> Tensor:
    """`where(live, value, 0)`, for a value whose other elements do no harm while they are finite.

    That is so if they are zero, or are only ever multiplied by zeros.
    """
    if _is_known_true(live):
        return value
    if not watchers.times_differentiated(value._handle) and is_finite_array(value):
        return value
    return apply("Guard", live, value)


def guard(value: Tensor, live: Tensor | None) -> Masked:
    """`zero_dead`, for a derivative that is zero outside `live` unless it is not finite."""
    if live is None or _is_known_true(live):
        return Masked(value)
    if not same(live.shape, value.shape):
        live = apply("BroadcastTo", live, shape=value.shape)
    return Masked(guarded(value, live), live)


def any_along(live: Tensor, axis: int) -> Tensor:
    """Whether any element along an axis is live, with that axis kept."""
    if type(size := live.shape[axis]) is int and size:
        return apply("Max", live, axis=(axis % live.ndim,), keepdims=True)  # Quicker than counting.
    return reduce.any(live, axis, keepdims=True)


def any_live(derivatives: Sequence[Masked | None], *, elementwise: bool = False) -> Tensor | None:
    """Whether any of these is live: at each place, or anywhere. None if that is certain."""
    lives = []
    for derivative in filter(None, derivatives):
        if derivative.live is None:
            return None
        lives.append(derivative.live if elementwise else reduce.any(derivative.live))
    return functools.reduce(operator.or_, lives) if lives else None


def as_mask(masked: Masked) -> Tensor:
    """The mask, even if it is true everywhere."""
    return full(masked.value.shape, True, dtype=bool_) if masked.live is None else masked.live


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
