"""Elliptic integrals. Their slopes are Carlson's forms, which do not cancel for a small `m`."""

import math

from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike
from unified.ops.basic.identity import astype
from unified.ops.math.arithmetic import cos, sin, sqrt, square
from unified.ops.math.logic import where
from unified.ops.math.rounding import rint
from unified.ops.special.definitions import as_float64
from unified.ops.special.entropy import weigh
from unified.ops.special.table import Binary, Ternary, Unary, row

# Each takes the root of a large ratio between the arguments, and a quarter of a small difference.
_DUPLICATIONS = 15


def _carlson_d(x: Tensor | float, y: Tensor | float, z: Tensor | float) -> Tensor:
    """R_D by duplication (DLMF 19.36.2), in ops: its slopes have no closed form at `x == z`."""
    is_pole, terms = (x == 0) & (y == 0) & (z >= 0), []
    for step in range(_DUPLICATIONS):
        root_x, root_y, root_z = sqrt(x), sqrt(y), sqrt(z)
        shift = root_x * (root_y + root_z) + root_y * root_z
        terms.append(3 / 4**step / (root_z * (z + shift)))
        x, y, z = (x + shift) / 4, (y + shift) / 4, (z + shift) / 4
    mean = (x + y + 3 * z) / 5
    product, gap = (1 - x / mean) * (1 - y / mean), z / mean - 1
    second, third = product - 6 * square(gap), (8 * square(gap) - 3 * product) * gap
    fourth, fifth = 3 * (product - square(gap)) * square(gap), -product * gap**3
    series = 1 - 3 / 14 * second + third / 6 + 9 / 88 * square(second) - 3 / 22 * fourth
    series = series - 9 / 52 * second * third + 3 / 26 * fifth
    total = sum(terms[::-1], series / 4**_DUPLICATIONS / (mean * sqrt(mean)))
    return where(is_pole, math.inf, total)


def _incomplete_by_m(phi: Tensor, m: Tensor, *, is_first_kind: bool) -> Tensor:
    def part(cosine_squared: Tensor | float, rest: Tensor) -> Tensor:
        if is_first_kind:
            return _carlson_d(cosine_squared, 1.0, rest) / 6
        return -_carlson_d(cosine_squared, rest, 1.0) / 6

    turns = rint(phi / math.pi)
    sine, cosine_squared = where(turns % 2 == 0, sin(phi), -sin(phi)), square(cos(phi))
    whole = where(turns == 0, 0, 2 * turns * part(0.0, 1 - m))
    return whole + sine**3 * part(cosine_squared, _delta_squared(phi, m))


def _delta_squared(phi: Tensor, m: Tensor) -> Tensor:
    return square(cos(phi)) + (1 - m) * square(sin(phi))


def _symmetric_slope(x: Tensor, y: Tensor, z: Tensor) -> Tensor:
    return (elliprf(x, y, z) - weigh(z, _carlson_d(x, y, z)) / 3) / 4


ellipk: Unary = row(
    "EllipK",
    "The complete elliptic integral of the first kind.",
    m=lambda m: _carlson_d(0.0, 1.0, 1 - m) / 6,
)
ellipkm1: Unary = row(
    "EllipKm1",
    "`ellipk(1 - p)`, accurate for small `p`.",
    p=lambda p: -_carlson_d(0.0, 1.0, p) / 6,
)
ellipe: Unary = row(
    "EllipE",
    "The complete elliptic integral of the second kind.",
    m=lambda m: -_carlson_d(0.0, 1 - m, 1.0) / 6,
)
ellipkinc: Binary = row(
    "EllipKInc",
    "The incomplete elliptic integral of the first kind.",
    phi=lambda phi, m: 1 / sqrt(_delta_squared(phi, m)),
    m=lambda phi, m: _incomplete_by_m(phi, m, is_first_kind=True),
)
ellipeinc: Binary = row(
    "EllipEInc",
    "The incomplete elliptic integral of the second kind.",
    phi=lambda phi, m: sqrt(_delta_squared(phi, m)),
    m=lambda phi, m: _incomplete_by_m(phi, m, is_first_kind=False),
)
elliprf: Ternary = row(
    "EllipRF",
    "Carlson's symmetric elliptic integral of the first kind.",
    x=lambda x, y, z: -_carlson_d(y, z, x) / 6,
    y=lambda x, y, z: -_carlson_d(z, x, y) / 6,
    z=lambda x, y, z: -_carlson_d(x, y, z) / 6,
)
elliprg: Ternary = row(
    "EllipRG",
    "Carlson's completely symmetric elliptic integral of the second kind.",
    x=lambda x, y, z: _symmetric_slope(y, z, x),
    y=lambda x, y, z: _symmetric_slope(z, x, y),
    z=_symmetric_slope,
)


def elliprd(x: TensorLike, y: TensorLike, z: TensorLike, /) -> Tensor:
    """Carlson's elliptic integral of the second kind, which is symmetric in `x` and `y`."""
    dtype, (x, y, z) = as_float64("elliprd", x, y, z)
    return astype(where(x + y + z == math.inf, 0, _carlson_d(x, y, z)), dtype, copy=False)


def elliprc(x: TensorLike, y: TensorLike, /) -> Tensor:
    """`elliprf(x, y, y)`, or its principal value for a negative `y`."""
    dtype, (x, y) = as_float64("elliprc", x, y)
    size = where(y < 0, -y, where(y == 0, math.nan, y))
    value = elliprf(where(y < 0, x - y, x), size, size)
    return astype(where(y < 0, sqrt(x / (x - y)) * value, value), dtype, copy=False)
