"""Checking what users ask to differentiate, and the derivatives that they pass in."""

from unified.core.dtypes import is_inexact
from unified.core.errors import DTypeError, ShapeError
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, as_tensor
from unified.gradients.backward import project
from unified.gradients.masks import Masked
from unified.graph.sizes import require_equal
from unified.ops.math.complex_parts import is_complex


def check_differentiable(tensor: Tensor, name: str) -> None:
    """Raise unless derivatives can be taken with respect to this tensor."""
    if not is_inexact(tensor.dtype):
        advice = "use floats, such as 3.0 in place of 3"
        if "." in name:  # It is an attribute of a record.
            advice += ', or declare a fixed field with metadata={"static": True}'
        raise DTypeError(
            f"cannot differentiate with respect to {name}, which has dtype {tensor.dtype}; {advice}"
        )


def as_derivative(value: TensorLike, like: Tensor, name: str) -> Tensor:
    """The user's cotangent or tangent for `like`, checked, and in its dtype."""
    tensor = as_tensor(value)
    if not require_equal(tensor.shape, like.shape):
        raise ShapeError(f"{name} should have shape {like.shape}, but has shape {tensor.shape}")
    if is_complex(tensor) and not is_complex(like):
        raise DTypeError(f"{name} should be real, as its value is, but has dtype {tensor.dtype}")
    return project(Masked(tensor), like._handle).value
