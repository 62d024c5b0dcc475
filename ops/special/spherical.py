"""Spherical Bessel functions. Like SciPy's, they give float64."""

import math

from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike
from unified.ops.math.arithmetic import maximum
from unified.ops.math.logic import where
from unified.ops.special.definitions import as_float64, whole_order
from unified.ops.special.table import Binary, row


def _neighbours(function: Binary, n: Tensor, z: Tensor, sign: int) -> Tensor:
    """The slope from the orders on each side, which needs no division by `z`: DLMF 10.51."""
    below = where(n == 0, 0, n * function(maximum(n - 1, 0), z))
    return (below + sign * (n + 1) * function(n + 1, z)) / (2 * n + 1)


def _row(op_type: str, name: str, sign: int, factor: int = 1) -> Binary:
    ours: Binary = row(
        op_type,
        name=name,
        ufunc=f"_{name}",
        n=None,
        z=lambda n, z: factor * _neighbours(ours, n, z, sign),
    )
    return ours


# For `z` that is not negative.
_J, _Y = _row("SphericalJn", "spherical_jn", -1), _row("SphericalYn", "spherical_yn", -1)
_I, _K = _row("SphericalIn", "spherical_in", 1), _row("SphericalKn", "spherical_kn", 1, -1)


def _reflected(name: str, n: TensorLike, z: TensorLike) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The order, the size of `z`, where that is negative, and `(-1)**n`."""
    _, (n, z) = as_float64(name, n, z)
    n = whole_order(n)
    return n, where(z < 0, -z, z), z < 0, where(n % 2 == 0, 1.0, -1.0)


def _by_parity(
    function: Binary, sign: int, parity: int, n: TensorLike, z: TensorLike, derivative: bool
) -> Tensor:
    """A function that has this `parity` for even orders, and the other for odd ones."""
    n, size, is_negative, alternation = _reflected(function.__name__, n, z)
    value = _neighbours(function, n, size, sign) if derivative else function(n, size)
    return where(is_negative, value * alternation * (-parity if derivative else parity), value)


def spherical_jn(n: TensorLike, z: TensorLike, derivative: bool = False) -> Tensor:
    """The spherical Bessel function of the first kind, or its derivative."""
    return _by_parity(_J, -1, 1, n, z, derivative)


def spherical_yn(n: TensorLike, z: TensorLike, derivative: bool = False) -> Tensor:
    """The spherical Bessel function of the second kind, or its derivative."""
    return _by_parity(_Y, -1, -1, n, z, derivative)


def spherical_in(n: TensorLike, z: TensorLike, derivative: bool = False) -> Tensor:
    """The modified spherical Bessel function of the first kind, or its derivative."""
    return _by_parity(_I, 1, 1, n, z, derivative)


def spherical_kn(n: TensorLike, z: TensorLike, derivative: bool = False) -> Tensor:
    """The modified spherical Bessel function of the second kind, or its derivative."""
    n, size, is_negative, alternation = _reflected("spherical_kn", n, z)
    value = -_neighbours(_K, n, size, 1) if derivative else _K(n, size)
    mirrored = math.pi * spherical_in(n, where(is_negative, size, 0), derivative)
    mirrored = mirrored + alternation * value  # DLMF 10.47.17.
    return where(is_negative, mirrored if derivative else -mirrored, value)
