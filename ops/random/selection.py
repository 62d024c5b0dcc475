"""Choosing among positions: the work behind `choice` and `permutation`."""

import math
import operator

import numpy as np

from unified.core.dims import Size
from unified.core.errors import ArgumentError, DTypeError, ShapeError
from unified.core.spec import Shape
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, as_tensor
from unified.ops.basic.identity import stop_gradient
from unified.ops.effects.checks import require
from unified.ops.math.arithmetic import log
from unified.ops.random.formulas import exponential, unit
from unified.ops.random.parameters import real
from unified.ops.reductions.cumulative import cumulative_sum
from unified.ops.reductions.sorting import argsort, searchsorted
from unified.ops.streams.state import State


def population_size(count: Tensor) -> int:
    """How many items a scalar stands for."""
    if count.dtype.kind not in "iu":
        raise DTypeError(
            f"expected an array or a whole number of items, not a {count.dtype} scalar"
        )
    return operator.index(count)


def probabilities(p: TensorLike, count: Size) -> Tensor:
    """The argument `p`, checked. As with NumPy, its sum may be off by the root of a rounding."""
    given = as_tensor(p)
    if given.shape != (count,):
        raise ShapeError(f"p should have shape ({count},), one for each item, not {given.shape}")
    slack = math.sqrt(np.finfo(np.result_type(given.dtype, 1.0)).eps)
    checked: Tensor = real(stop_gradient(given), "p")
    require(checked >= 0, "p cannot be negative or NaN")
    require(abs(checked.sum() - 1) <= slack, "p should sum to 1; divide it by its sum")
    return checked


def with_replacement(state: State, p: Tensor, shape: Shape) -> Tensor:
    """Positions, each drawn with these probabilities."""
    totals = cumulative_sum(p)
    return searchsorted(totals / totals[-1], unit(state.draw(shape)), side="right")


def without_replacement(state: State, count: Size, p: Tensor | None, shape: Shape) -> Tensor:
    """Different positions in `range(count)`, as if drawn one after another."""
    wanted = math.prod(shape)
    if wanted > count:
        raise ArgumentError(f"cannot choose {wanted} different items of {count}; use replace=True")
    ranks = state.draw((count,))
    if p is not None:
        require((p > 0).sum() >= wanted, f"fewer than {wanted} items have a p above 0")
        # Of events that happen at these rates, each is the next with just the right probability.
        ranks = log(exponential(ranks)) - log(p)
    return argsort(ranks)[:wanted].reshape(shape).copy()
