"""Modified Bessel functions of the first kind."""

from unified.core.attributes import Attribute, check_order
from unified.core.dtypes import float64
from unified.core.handles import Array
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply
from unified.ops.special.definitions import define_special, scipy_function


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
