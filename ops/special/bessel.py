"""Bessel functions of real arguments. None has a derivative by its order."""

import math

import numpy as np

from unified.core.attributes import Attribute, check_order
from unified.core.dtypes import float64
from unified.core.handles import Array
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply
from unified.ops.basic.identity import astype
from unified.ops.math.arithmetic import abs, sign, sqrt
from unified.ops.math.logic import where
from unified.ops.special.definitions import (
    as_float64,
    as_floats,
    define_special,
    known_orders,
    polynomial,
    scipy_function,
    whole_order,
)
from unified.ops.special.table import Binary, Unary, row

# Hankel's expansion takes over this far beyond `2 * v**2`, with so many terms.
_HANKEL_FROM, _HANKEL_TERMS = 50, 14


def _bessel_i(x: Array, order: int) -> Array:
    if order < 2:
        return scipy_function(f"i{order}")(x)
    return scipy_function("iv")(float(order), x.astype(float64))


define_special("BesselI", _bessel_i, attributes={"order": Attribute(check_order)})


def i0(x: TensorLike, /) -> Tensor:
    """The modified Bessel function of the first kind, of order 0."""
    return apply("BesselI", x, order=0)


def i1(x: TensorLike, /) -> Tensor:
    """The modified Bessel function of the first kind, of order 1."""
    return apply("BesselI", x, order=1)


def _hankel_slope(v: Tensor | float, x: Tensor, turn: int) -> Tensor:
    """The slope of the sum of `turn**k a_k(v) x**(-k - 1/2)`: DLMF 10.40.1 and 10.40.2."""
    coefficient: Tensor | float = 1.0
    coefficients = []
    for k in range(_HANKEL_TERMS):
        coefficients.append(coefficient * -(k + 0.5))
        coefficient = coefficient * (v * v - (k + 0.5) ** 2) * (turn / (2 * k + 2))
    return polynomial(1 / x, coefficients) / (x * sqrt(x))


def _ive_slope(v: Tensor | float, x: Tensor, out: Tensor, unscaled: Tensor) -> Tensor:
    """`unscaled - sign(x) * out`, whose terms cancel far out."""
    far = abs(x) > _HANKEL_FROM + 2 * v * v
    series = _hankel_slope(v, where(far, abs(x), math.inf), -1) / math.sqrt(2 * math.pi)
    return where(far, sign(x) * sign(out) * series, unscaled - sign(x) * out)


def _kve_slope(v: Tensor | float, x: Tensor, out: Tensor, unscaled: Tensor) -> Tensor:
    """`out - unscaled`, whose terms cancel far out."""
    far = x > _HANKEL_FROM + 2 * v * v
    series = _hankel_slope(v, where(far, x, math.inf), 1) * math.sqrt(math.pi / 2)
    return where(far, series, out - unscaled)


def _derivative(function: Binary, v: Tensor, z: Tensor, n: int, signs: tuple[int, int]) -> Tensor:
    """The `n`th derivative, if the first is the mean of the next orders, with these signs."""
    weights: list[float] = [
        math.comb(n, k) * signs[0] ** (n - k) * signs[1] ** k / 2**n for k in range(n + 1)
    ]
    first, *others = [weight * function(v + (2 * k - n), z) for k, weight in enumerate(weights)]
    return sum(others, first)


j0: Unary = row("J0", "The Bessel function of the first kind, of order 0.", x=lambda x: -j1(x))
j1: Unary = row(
    "J1",
    "The Bessel function of the first kind, of order 1.",
    x=lambda x: 0.5 * (j0(x) - jv(2, x)),
)
jv: Binary = row(
    "Jv",
    "The Bessel function of the first kind, of order `v`.",
    v=None,
    z=lambda v, z: _derivative(jv, v, z, 1, (1, -1)),
)
y0: Unary = row("Y0", "The Bessel function of the second kind, of order 0.", x=lambda x: -y1(x))
y1: Unary = row(
    "Y1", "The Bessel function of the second kind, of order 1.", x=lambda x, out: y0(x) - out / x
)
yv: Binary = row(
    "Yv",
    "The Bessel function of the second kind, of order `v`.",
    v=None,
    z=lambda v, z: _derivative(yv, v, z, 1, (1, -1)),
)
iv: Binary = row(
    "Iv",
    "The modified Bessel function of the first kind, of order `v`.",
    v=None,
    z=lambda v, z: _derivative(iv, v, z, 1, (1, 1)),
)
k0: Unary = row(
    "K0", "The modified Bessel function of the second kind, of order 0.", x=lambda x: -k1(x)
)
k1: Unary = row(
    "K1",
    "The modified Bessel function of the second kind, of order 1.",
    x=lambda x, out: -k0(x) - out / x,
)
kv: Binary = row(
    "Kv",
    "The modified Bessel function of the second kind, of order `v`.",
    v=None,
    z=lambda v, z: _derivative(kv, v, z, 1, (-1, -1)),
)
k0e: Unary = row("K0e", "`k0(x) * exp(x)`.", x=lambda x, out: _kve_slope(0, x, out, k1e(x)))
k1e: Unary = row(
    "K1e", "`k1(x) * exp(x)`.", x=lambda x, out: _kve_slope(1, x, out, k0e(x) + out / x)
)
kve: Binary = row(
    "Kve",
    "`kv(v, z) * exp(z)`.",
    v=None,
    z=lambda v, z, out: _kve_slope(v, z, out, _derivative(kve, v, z, 1, (1, 1))),
)
i0e: Unary = row("I0e", "`i0(x) * exp(-abs(x))`.", x=lambda x, out: _ive_slope(0, x, out, i1e(x)))
i1e: Unary = row(
    "I1e",
    "`i1(x) * exp(-abs(x))`.",
    x=lambda x, out: _ive_slope(1, x, out, 0.5 * (i0e(x) + ive(2, x))),
)
ive: Binary = row(
    "Ive",
    "`iv(v, z) * exp(-abs(z))`.",
    v=None,
    z=lambda v, z, out: _ive_slope(v, z, out, _derivative(ive, v, z, 1, (1, 1))),
)


def _of_whole_order(name: str, function: Binary, n: TensorLike, x: TensorLike) -> Tensor:
    dtype, (n, x) = as_float64(name, n, x)
    return astype(function(whole_order(n), x), dtype, copy=False)


def yn(n: TensorLike, x: TensorLike, /) -> Tensor:
    """`yv`, of a whole order."""
    return _of_whole_order("yn", yv, n, x)


def kn(n: TensorLike, x: TensorLike, /) -> Tensor:
    """`kv`, of a whole order."""
    return _of_whole_order("kn", kv, n, x)


def jve(v: TensorLike, z: TensorLike, /) -> Tensor:
    """`jv`, scaled by `exp(-abs(imag(z)))`, which for a real `z` is 1."""
    return jv(v, z)


def yve(v: TensorLike, z: TensorLike, /) -> Tensor:
    """`yv`, scaled by `exp(-abs(imag(z)))`, which for a real `z` is 1."""
    return yv(v, z)


def _public_derivative(
    function: Binary, v: TensorLike, z: TensorLike, n: int, signs: tuple[int, int]
) -> Tensor:
    name = f"{function.__name__}p"
    dtype, (v, z) = as_float64(name, v, z)
    return astype(_derivative(function, v, z, int(known_orders(name, n)), signs), dtype, copy=False)


def jvp(v: TensorLike, z: TensorLike, n: int = 1) -> Tensor:
    """The `n`th derivative of `jv`."""
    return _public_derivative(jv, v, z, n, (1, -1))


def yvp(v: TensorLike, z: TensorLike, n: int = 1) -> Tensor:
    """The `n`th derivative of `yv`."""
    return _public_derivative(yv, v, z, n, (1, -1))


def ivp(v: TensorLike, z: TensorLike, n: int = 1) -> Tensor:
    """The `n`th derivative of `iv`."""
    return _public_derivative(iv, v, z, n, (1, 1))


def kvp(v: TensorLike, z: TensorLike, n: int = 1) -> Tensor:
    """The `n`th derivative of `kv`."""
    return _public_derivative(kv, v, z, n, (-1, -1))


def bessel_jn(z: TensorLike, *, v: int, n_iter: int = 50) -> Tensor:
    """`jv` of the orders from 0 to `v`, along a new first axis. As JAX's, but ignores `n_iter`."""
    z = as_floats("bessel_jn", z)
    orders = np.arange(int(known_orders("bessel_jn", v)) + 1, dtype=z.dtype)
    return jv(orders.reshape(-1, *[1] * z.ndim), z)
