"""Orthogonal polynomials and spherical harmonics, by recurrences. Degrees cannot be traced."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from unified.core.dtypes import float64
from unified.core.errors import ArgumentError
from unified.core.handles import Array
from unified.core.shapes import broadcast_shapes
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike
from unified.ops.basic.creation import ones
from unified.ops.basic.identity import astype
from unified.ops.math.arithmetic import cos, sin
from unified.ops.math.complex_parts import from_parts
from unified.ops.math.logic import where
from unified.ops.special.definitions import as_float64, known_orders

#: From `k` and the polynomials of degrees `k` and `k - 1`, that of degree `k + 1`.
_Step: TypeAlias = Callable[[int, Tensor, Tensor], Tensor]


def _recur(degrees: Array, first: Tensor, step: _Step) -> Tensor:
    """The polynomials of these degrees, given that of degree 1. That of degree 0 is 1."""
    result = ones(broadcast_shapes("a polynomial", degrees.shape, first.shape), dtype=float64)
    current, previous = first, ones((), dtype=float64)
    for k in range(1, int(degrees.max(initial=0)) + 1):
        if (degrees == k).any():
            result = where(degrees == k, current, result)
        current, previous = step(k, current, previous), current
    return result


def _evaluate(
    name: str, n: TensorLike, family: Callable[..., tuple[Tensor, _Step]], *operands: TensorLike
) -> Tensor:
    degrees = known_orders(name, n)
    dtype, (_, *wide) = as_float64(name, n, *operands)
    return astype(_recur(degrees, *family(*wide)), dtype, copy=False)


def _gegenbauer(alpha: Tensor | float, x: Tensor) -> tuple[Tensor, _Step]:
    def step(k: int, p: Tensor, q: Tensor) -> Tensor:
        return (2 * (k + alpha) * x * p - (k - 1 + 2 * alpha) * q) / (k + 1)

    return 2 * alpha * x, step


def _laguerre(alpha: Tensor | float, x: Tensor) -> tuple[Tensor, _Step]:
    return 1 + alpha - x, lambda k, p, q: ((2 * k + 1 + alpha - x) * p - (k + alpha) * q) / (k + 1)


def _jacobi(a: Tensor, b: Tensor, x: Tensor) -> tuple[Tensor, _Step]:
    def step(k: int, p: Tensor, q: Tensor) -> Tensor:
        s = 2 * k + a + b
        ahead = (s + 1) * (s * (s + 2) * x + (a - b) * (a + b)) * p
        return (ahead - 2 * (k + a) * (k + b) * (s + 2) * q) / (2 * (k + 1) * (s - k + 1) * s)

    return ((a + b + 2) * x + (a - b)) / 2, step


def eval_legendre(n: TensorLike, x: TensorLike, /) -> Tensor:
    """Legendre's polynomial of degree `n`."""
    return _evaluate("eval_legendre", n, lambda x: _gegenbauer(0.5, x), x)


def eval_chebyt(n: TensorLike, x: TensorLike, /) -> Tensor:
    """Chebyshev's polynomial of the first kind, of degree `n`."""
    return _evaluate("eval_chebyt", n, lambda x: (x, lambda _, p, q: 2 * x * p - q), x)


def eval_chebyu(n: TensorLike, x: TensorLike, /) -> Tensor:
    """Chebyshev's polynomial of the second kind, of degree `n`."""
    return _evaluate("eval_chebyu", n, lambda x: _gegenbauer(1, x), x)


def eval_gegenbauer(n: TensorLike, alpha: TensorLike, x: TensorLike, /) -> Tensor:
    """Gegenbauer's polynomial of degree `n`."""
    return _evaluate("eval_gegenbauer", n, _gegenbauer, alpha, x)


def eval_jacobi(n: TensorLike, alpha: TensorLike, beta: TensorLike, x: TensorLike, /) -> Tensor:
    """Jacobi's polynomial of degree `n`."""
    return _evaluate("eval_jacobi", n, _jacobi, alpha, beta, x)


def eval_hermite(n: TensorLike, x: TensorLike, /) -> Tensor:
    """The physicists' Hermite polynomial of degree `n`."""
    return _evaluate("eval_hermite", n, lambda x: (2 * x, lambda k, p, q: 2 * (x * p - k * q)), x)


def eval_hermitenorm(n: TensorLike, x: TensorLike, /) -> Tensor:
    """The probabilists' Hermite polynomial of degree `n`."""
    return _evaluate("eval_hermitenorm", n, lambda x: (x, lambda k, p, q: x * p - k * q), x)


def eval_laguerre(n: TensorLike, x: TensorLike, /) -> Tensor:
    """Laguerre's polynomial of degree `n`."""
    return _evaluate("eval_laguerre", n, lambda x: _laguerre(0, x), x)


def eval_genlaguerre(n: TensorLike, alpha: TensorLike, x: TensorLike, /) -> Tensor:
    """The generalised Laguerre polynomial of degree `n`."""
    return _evaluate("eval_genlaguerre", n, _laguerre, alpha, x)


def sph_harm_y(
    n: TensorLike, m: TensorLike, theta: TensorLike, phi: TensorLike, *, diff_n: int = 0
) -> Tensor:
    """The spherical harmonic of degree `n` and order `m`. `theta` is the angle from the pole."""
    if diff_n != 0:
        raise ArgumentError("sph_harm_y has no diff_n= for tensors; use un.jvp or un.grad")
    orders = np.asarray(m)
    degrees, size = known_orders("sph_harm_y", n), known_orders("sph_harm_y", np.abs(orders))
    dtype, (theta, phi) = as_float64("sph_harm_y", theta, phi)
    x, sine = cos(theta), where(sin(theta) < 0, -sin(theta), sin(theta))

    def weight(k: int) -> Array:
        result: Array = np.sqrt((4 * (size + k) ** 2 - 1) / (k * (2 * size + k)))
        return result

    # The function of degree `abs(m)`, times a polynomial of the degree that is left.
    halves = np.arange(1, size.max(initial=0) + 1) * 2.0
    scale = np.sqrt(np.cumprod([1 / (4 * math.pi), *(1 + 1 / halves)]))[size]
    scale = scale * np.where(orders > 0, (-1.0) ** size, 1) * (size <= degrees)
    steps = np.maximum(degrees - size, 0)
    rest = _recur(steps, x * weight(1), lambda k, p, q: (x * p - q / weight(k)) * weight(k + 1))
    height, angle = scale * sine**size * rest, orders * phi
    parts = [astype(height * part(angle), dtype, copy=False) for part in (cos, sin)]
    return from_parts(*parts)
