"""The ops by which derivatives are kept right at their edges. Users never name them."""

from collections.abc import Sequence

import numpy as np

from unified.core.dtypes import DType, bool_
from unified.core.handles import Array
from unified.core.spec import TensorSpec, promote
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import apply
from unified.ops.basic.creation import zeros_like
from unified.ops.basic.elementwise import define_elementwise, define_ufunc
from unified.ops.math.arithmetic import sqrt
from unified.ops.math.logic import isinf, where


def _guard_dtypes(live: TensorSpec, x: TensorSpec) -> Sequence[DType]:
    return bool_, x.dtype, x.dtype


# `where(live, x, 0)`, with a promise: while `x` is finite, leaving it out changes no derivative.
define_elementwise(
    "Guard",
    lambda live, x: np.where(live, x, np.zeros((), np.result_type(x))),
    _guard_dtypes,
    arity=2,
    linear=True,
    decompose=lambda live, x: where(live, x, x.dtype.type(0)),
)


def _pins(x: Array) -> Array:
    pins: Array = np.equal(x, 0) | np.isinf(x)
    return pins


# Whether each element is zero or infinite, and so fixes a product or a quotient. A context that
# differentiates the operand answers False, as to that context it fixes nothing.
define_elementwise(
    "Pins", _pins, lambda x: (x.dtype, bool_), decompose=lambda x: (x == 0) | isinf(x)
)

# `x`, which is a kink. `square` is zeros with the derivatives that the square of `x` would lack.
define_elementwise(
    "WithSquare",
    lambda x, square: np.where(True, x, square),
    lambda x, square: (promote(x, square),) * 3,
    arity=2,
    decompose=lambda x, square: where(True, x, square),
)

# Zeros, to which a context that differentiates adds what the square of `x` would lack.
define_elementwise(
    "LackingSquare", np.zeros_like, lambda x: (x.dtype, x.dtype), decompose=zeros_like
)

define_ufunc("RootOfSquares", np.sqrt, decompose=sqrt)


def root_of_squares(x: Tensor) -> Tensor:
    """`sqrt` of a sum of squares. At zero that is a kink, as of `abs`, with a gradient of 0."""
    return apply("RootOfSquares", x)
