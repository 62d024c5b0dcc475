"""Checking a value against a declared spec, and converting it where it may take that dtype."""

import numpy as np

from unified.core.context import current_frame
from unified.core.dims import differ, same
from unified.core.dtypes import DType
from unified.core.errors import DTypeError, ShapeError
from unified.core.handles import AbstractTensorHandle
from unified.core.spec import HasSpec, Shape, TensorSpec, promote
from unified.core.tensor.dispatch import TensorLike, apply, as_tensor
from unified.core.tensor.tensor import Tensor
from unified.graph.sizes import require_equal


def _known_sizes(shape: Shape, declared: Shape) -> Shape:
    """The declared shape, with its unknown sizes as they are in `shape`."""
    if len(shape) != len(declared):
        return declared
    return tuple([d if type(d) is int else size for size, d in zip(shape, declared, strict=True)])


def are_worked_alike(one: DType, other: DType) -> bool:
    """Whether two dtypes are equal, or the current context computes both in the same one."""
    frame = current_frame()
    return one == other or frame.working_dtype(one) == frame.working_dtype(other)


def check_fit(given: HasSpec, spec: TensorSpec, name: str) -> None:
    """Raise unless `given` has the spec's dtype, and can have its shape."""
    if differ(given.shape, spec.shape) and differ(
        given.shape, _known_sizes(given.shape, spec.shape)
    ):
        raise ShapeError(f"{name} should have shape {spec.shape}, but has shape {given.shape}")
    if not are_worked_alike(given.dtype, spec.dtype):
        raise DTypeError(
            f"{name} should have dtype {spec.dtype}, but has dtype {given.dtype}; "
            f"convert it with un.asarray(x, dtype=un.{spec.dtype})"
        )


def conform(value: TensorLike, spec: TensorSpec, name: str) -> Tensor:
    """`value` as a tensor of this spec. Python scalars and lists are converted to its dtype.

    The spec's unknown sizes are left to `match_sizes`, which sees all the arguments.
    """
    tensor = Tensor(value) if isinstance(value, AbstractTensorHandle) else as_tensor(value)
    given = tensor._handle
    if given.weak:
        adaptable = promote(given, TensorSpec((), spec.dtype)) == spec.dtype
    else:
        python_list = isinstance(value, list | tuple)
        adaptable = python_list and np.can_cast(given.dtype, spec.dtype, "same_kind")
    dtype = spec.dtype if adaptable else given.dtype
    check_fit(TensorSpec(given.shape, dtype), spec, name)
    if not same(given.shape, expected := _known_sizes(given.shape, spec.shape)):
        require_equal(
            given.shape, expected, f"{name} should have shape {spec.shape}, not {given.shape}"
        )
    if (given.dtype, given.weak) == (dtype, spec.weak):
        return tensor
    return apply("Cast", tensor, dtype=dtype, weak=spec.weak)
