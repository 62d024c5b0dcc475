"""B-splines of any degree: their values, fitting them to samples, and products over several axes.

A spline of degree `k` with `n` coefficients has `n + k + 1` knots. At any one point only `k + 1` of
its basis functions are not zero.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from unified.core.tensor import Tensor
from unified.ops.array.indexing import scatter_add
from unified.ops.basic.creation import arange, ones_like, to_tensor, zeros
from unified.ops.basic.shaping import broadcast_to, concat, reshape, stack
from unified.ops.interpolate.base import interval_of, with_axes
from unified.ops.linalg.banded import solve_banded


class Stencil(NamedTuple):
    """Along one axis, the coefficients that each point depends on. The first axis lists them."""

    places: Tensor
    weights: Tensor


def basis_values(x: Tensor, knots: Sequence[Tensor | int], nu: int = 0) -> Tensor:
    """The basis functions of degree `k` that are not zero at `x`, or their `nu`th derivatives.

    `knots` are the `k` nearest on each side of `x`. This is the recurrence of Cox and de Boor.
    """
    k, values = len(knots) // 2, [ones_like(x)]
    for degree in range(1, k + 1):
        falling, rising = [], []
        for value, left, right in zip(values, knots[k - degree :], knots[k:], strict=False):
            scaled = value / (right - left)
            is_derivative = degree > k - nu
            falling.append(scaled * (-degree if is_derivative else right - x))
            rising.append(scaled * (degree if is_derivative else x - left))
        inner = [a + b for a, b in zip(falling[1:], rising, strict=False)]
        values = [falling[0], *inner, rising[-1]]
    return stack(values) if nu <= k else zeros((k + 1, *x.shape))


def stencil_at(x: Tensor, knots: Tensor, k: int, nu: int = 0) -> Stencil:
    """The stencil of a spline of degree `k`. Its outer pieces go on for ever."""
    first = interval_of(knots[k : len(knots) - k], x)
    near = knots[first + with_axes(arange(1, 2 * k + 1), x.ndim)]
    return Stencil(first + with_axes(arange(k + 1), x.ndim), basis_values(x, list(near), nu))


def combine(coefficients: Tensor, stencils: Sequence[Stencil]) -> Tensor:
    """The weighted sums, by a stencil for each leading axis. The points' axes replace those."""
    count, others = len(stencils), coefficients.ndim - len(stencils)

    def spread(x: Tensor, later: int) -> Tensor:
        return reshape(x, (len(x), *[1] * later, *x.shape[1:]))

    sums = coefficients[tuple(spread(x.places, count - 1 - i) for i, x in enumerate(stencils))]
    for i, (_, weights) in enumerate(stencils):
        sums = (sums * with_axes(spread(weights, count - 1 - i), others)).sum(0)
    return sums


def solve_along_first_axis(diagonals: Tensor, right: Tensor) -> Tensor:
    """A solve with as many diagonals below the main one as above, and any further axes."""
    width, columns = len(diagonals) // 2, reshape(right, (len(right), math.prod(right.shape[1:])))
    return reshape(solve_banded((width, width), diagonals, columns), right.shape)


def knots_through(x: Tensor, k: int) -> Tensor:
    """The knots of the spline through samples at `x`, with "not-a-knot" conditions at its ends."""
    if not k:
        return concat([x, x[-1:]])
    candidates, left_out = (x, k // 2 + 1) if k % 2 else ((x[:-1] + x[1:]) / 2, k // 2)
    return concat(
        [broadcast_to(x[0], k + 1), candidates[left_out:-left_out], broadcast_to(x[-1], k + 1)]
    )


def fit(x: Tensor, y: Tensor, k: int) -> Tensor:
    """The coefficients, for `knots_through`, of the spline that has `y` along its first axis."""
    if k < 2:
        return y
    columns, weights = stencil_at(x, knots_through(x, k), k)
    places = (k + arange(len(x)) - columns, columns)
    diagonals = scatter_add(zeros((2 * k + 1, len(x))), places, weights)
    return solve_along_first_axis(diagonals, to_tensor(y))
