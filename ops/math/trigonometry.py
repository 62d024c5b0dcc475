"""Angles, and the trigonometric and hyperbolic functions beyond `sin`, `cos` and `tanh`."""

import math

import numpy as np

from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply
from unified.ops.basic.creation import to_tensor
from unified.ops.basic.elementwise import define_ufunc, operands_of
from unified.ops.math.arithmetic import abs, sin
from unified.ops.math.complex_parts import imag, real
from unified.ops.math.logic import where

# The series of sin(y) / y in y**2, long enough for the second derivative up to y = 1.
_SINC_SERIES = [(-1) ** k / math.factorial(2 * k + 1) for k in range(10)]

define_ufunc("Tan", np.tan)
define_ufunc("Asin", np.arcsin)
define_ufunc("Acos", np.arccos)
define_ufunc("Atan", np.arctan)
define_ufunc("Atan2", np.arctan2)
define_ufunc("Sinh", np.sinh)
define_ufunc("Cosh", np.cosh)
define_ufunc("Asinh", np.arcsinh)
define_ufunc("Acosh", np.arccosh)
define_ufunc("Atanh", np.arctanh)


def tan(x: TensorLike, /) -> Tensor:
    """The tangent of each element, in radians."""
    return apply("Tan", x)


def asin(x: TensorLike, /) -> Tensor:
    """The inverse sine of each element, between -pi/2 and pi/2."""
    return apply("Asin", x)


def acos(x: TensorLike, /) -> Tensor:
    """The inverse cosine of each element, between 0 and pi."""
    return apply("Acos", x)


def atan(x: TensorLike, /) -> Tensor:
    """The inverse tangent of each element, between -pi/2 and pi/2."""
    return apply("Atan", x)


def atan2(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """The angle of the point `(x2, x1)`, between -pi and pi. Its gradient at the origin is NaN."""
    return apply("Atan2", x1, x2)


def sinh(x: TensorLike, /) -> Tensor:
    """The hyperbolic sine of each element."""
    return apply("Sinh", x)


def cosh(x: TensorLike, /) -> Tensor:
    """The hyperbolic cosine of each element."""
    return apply("Cosh", x)


def asinh(x: TensorLike, /) -> Tensor:
    """The inverse hyperbolic sine of each element."""
    return apply("Asinh", x)


def acosh(x: TensorLike, /) -> Tensor:
    """The inverse hyperbolic cosine of each element."""
    return apply("Acosh", x)


def atanh(x: TensorLike, /) -> Tensor:
    """The inverse hyperbolic tangent of each element."""
    return apply("Atanh", x)


def sinc(x: TensorLike, /) -> Tensor:
    """`sin(pi x) / (pi x)`, and 1 at 0. Its derivatives are accurate at and near 0 too."""
    y = to_tensor(x) * math.pi
    near = abs(y) < 1
    # The quotient's derivatives cancel near 0, and those of the series do not.
    small, large = where(near, y, 0), where(near, 1, y)
    square = small * small
    series: TensorLike = _SINC_SERIES[-1]
    for coefficient in _SINC_SERIES[-2::-1]:
        series = series * square + coefficient
    return where(near, series, sin(large) / large)


def angle(z: TensorLike, /, deg: bool = False) -> Tensor:
    """The angle of each element in the complex plane, in radians, or in degrees if `deg`."""
    z = to_tensor(z)
    radians = atan2(imag(z) if z.dtype.kind == "c" else 0, real(z))
    return rad2deg(radians) if deg else radians


def deg2rad(x: TensorLike, /) -> Tensor:
    """Each angle, given in degrees, in radians."""
    return operands_of(np.deg2rad, x)[0] * (math.pi / 180)


def rad2deg(x: TensorLike, /) -> Tensor:
    """Each angle, given in radians, in degrees."""
    return operands_of(np.rad2deg, x)[0] * (180 / math.pi)
