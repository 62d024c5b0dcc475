"""Checking what users ask to differentiate, and the derivatives that they pass in."""

from collections.abc import Callable, Sequence

from unified.core import tree
from unified.core.dtypes import is_inexact
from unified.core.errors import ArgumentError, DTypeError, ShapeError
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, as_tensor
from unified.core.tree.containers import container_of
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


def not_numeric_error(name: str, cause: DTypeError) -> DTypeError:
    """The error for a leaf, such as a string, that could not be made a tensor."""
    return DTypeError(f"cannot differentiate with respect to {name}: {cause.args[0]}")


def _has_extra_attribute(structure: tree.Structure) -> bool:
    """Whether some record has an attribute that is no field. It makes no list of the leaves."""
    if structure is None:
        return False
    kind, extra, children = structure
    container = container_of(kind)
    fields, keys = container.declared, container.keys
    if fields is not None and keys is not None and not set(fields).issuperset(keys(extra)):
        return True
    return any(children) and any(map(_has_extra_attribute, children))


def check_declared_fields(
    structure: tree.Structure,
    paths: Callable[[], Sequence[str]],
    only: Sequence[bool] | None = None,
) -> None:
    """Raise for a leaf in an attribute that may have been computed from the fields beside it.

    `paths()` names all the leaves, and `only` has a flag for each: whether to check it.
    """
    if not _has_extra_attribute(structure):  # Every eager `grad` asks, so this way out is quick.
        return
    for i, is_undeclared in enumerate(tree.undeclared(structure)):
        if is_undeclared and (only is None or only[i]):
            raise ArgumentError(
                f"cannot differentiate with respect to {paths()[i]}, which is not a field of its "
                "class: if it was computed from the fields, their gradients would miss that. Make "
                "it a property, or, if it is a parameter of its own, declare it as a field"
            )


def as_derivative(value: TensorLike, like: Tensor, name: str) -> Tensor:
    """The user's cotangent or tangent for `like`, checked, and in its dtype."""
    tensor = as_tensor(value)
    if not require_equal(tensor.shape, like.shape):
        raise ShapeError(f"{name} should have shape {like.shape}, but has shape {tensor.shape}")
    if is_complex(tensor) and not is_complex(like):
        raise DTypeError(f"{name} should be real, as its value is, but has dtype {tensor.dtype}")
    return project(Masked(tensor), like._handle).value
