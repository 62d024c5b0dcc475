"""Ops that rearrange elements: reshaping, transposing, broadcasting and joining."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from unified.core import dims
from unified.core.attributes import (
    Attribute,
    check_axis,
    check_axis_from_front,
    check_shape,
    tuple_of,
)
from unified.core.context import current_frame
from unified.core.dims import Dim, Size, differ, is_unknown
from unified.core.dtypes import as_dtype
from unified.core.errors import ArgumentError, AxisError, DTypeError, ShapeError, TracingError
from unified.core.handles import Array
from unified.core.opdef import Kind, define
from unified.core.shapes import broadcast_axes, broadcasts_to, normalize_axes, normalize_axis
from unified.core.spec import Shape, ShapeLike, TensorSpec, as_shape, promote
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply, as_tensor
from unified.core.tensor.stale import warn_of_stale_view
from unified.core.tensor.views import NotSharedError
from unified.formulas.sums import accurate_sum
from unified.graph.sizes import require_equal
from unified.ops.basic.identity import astype
from unified.ops.basic.viewing import as_view


def define_movement(
    name: str, kernel: Callable[..., ArrayLike], infer: Callable[..., TensorSpec], **traits: Any
) -> None:
    """Register an op that only moves and adds up elements."""
    define(name, kernel, infer, kind=Kind.MOVEMENT, linear=True, **traits)


def as_integer(value: SupportsIndex, role: str) -> int:
    """An option that has to be an integer, known while tracing. `role` is for the error."""
    try:
        return operator.index(value)
    except TracingError:
        raise
    except TypeError:
        raise ArgumentError(f"{role} should be an integer, not {value!r}") from None


def with_size(shape: Shape, axis: int, size: Size) -> Shape:
    """The shape with another size at this axis, which counts from the front."""
    return (*shape[:axis], size, *shape[axis + 1 :])


def _infer_reshape(x: TensorSpec, shape: Shape) -> TensorSpec:
    if differ(dims.product(shape), x.size):
        raise ShapeError(f"cannot reshape {x.shape}, which has {x.size} elements, into {shape}")
    return TensorSpec(shape, x.dtype)


define_movement(
    "Reshape",
    lambda x, shape: np.asarray(x).reshape(shape),
    _infer_reshape,
    attributes={"shape": Attribute(check_shape)},
    gives_view=True,
)


def reshape(x: TensorLike, /, shape: ShapeLike, *, copy: bool | None = None) -> Tensor:
    """The same elements in another shape. One size may be -1, to be worked out.

    Writes to the result reach `x` if they would in NumPy: never with `copy=True`, while
    `copy=False` raises unless they do.
    """
    tensor = as_tensor(x)
    sizes = list(shape) if np.iterable(shape) else [shape]
    if places := [i for i, size in enumerate(sizes) if type(size) is not Dim and size == -1]:
        unknown = places[0]
        known = dims.product(as_shape(sizes[:unknown] + sizes[unknown + 1 :]))
        is_nonzero = (
            require_equal(
                dims.minimum(known, 1), 1, "reshape cannot work out a -1 beside a size of 0"
            )
            if is_unknown(known)
            else known
        )
        if not is_nonzero or differ(tensor.size % known, 0):
            raise ShapeError(
                f"cannot reshape {tensor.shape}, which has {tensor.size} elements, into {shape}"
            )
        sizes[unknown] = tensor.size // known
    new_shape = as_shape(sizes)
    if copy:
        result = apply("Reshape", tensor, shape=new_shape)
        return astype(result, result.dtype)
    result = _reshaped_view(x, tensor, new_shape, flattens=False)
    if copy is False and result._view and result.size and not result._shared_view():
        raise ArgumentError(
            f"reshaping this view of shape {tensor.shape} into {new_shape} needs a copy, "
            "but copy=False"
        )
    return result


def _reshaped_view(x: TensorLike, tensor: Tensor, shape: Shape, *, flattens: bool) -> Tensor:
    """`tensor`, which is `x` as a tensor, in another shape."""

    def locate(array: Array) -> Array:
        # NumPy's `ravel` copies whatever has gaps, and its `reshape` only if it has to.
        if flattens and not array.flags.c_contiguous:
            raise NotSharedError
        sizes = tuple(map(operator.index, shape))
        try:
            return array.reshape(sizes, copy=False)
        except ValueError:
            raise NotSharedError from None

    result = as_view(
        apply("Reshape", tensor._without_view(), shape=shape),
        x,
        lambda parent: apply("Reshape", parent, shape=shape),
        lambda parent, new: apply("Reshape", new, shape=parent.shape),
        locate,
        reshapes=True,
    )
    if tensor._is_stale(current_frame().scope) and result._shared_view() is None:
        warn_of_stale_view()  # Taking a view reads nothing, but making a copy does.
    return result


def ravel(x: TensorLike, /) -> Tensor:
    """The elements as a vector, row by row."""
    tensor = as_tensor(x)
    return _reshaped_view(x, tensor, (tensor.size,), flattens=True)


def expand_dims(x: TensorLike, /, axis: int | Sequence[int] = 0) -> Tensor:
    """`x` with an axis of size 1 at each place given, counted in the result."""
    x = as_tensor(x)
    ndim = x.ndim + (len(axis) if isinstance(axis, Sequence) else 1)
    added, sizes = normalize_axes(axis, ndim), iter(x.shape)
    return reshape(x, [1 if i in added else next(sizes) for i in range(ndim)])


def squeeze(x: TensorLike, /, axis: int | Sequence[int] | None = None) -> Tensor:
    """`x` without these axes of size 1; by default, without all of them."""
    x = as_tensor(x)
    axes = normalize_axes(axis, x.ndim)
    if axis is not None and any(not require_equal(x.shape[i], 1) for i in axes):
        raise ShapeError(f"cannot squeeze axis {axis} of the shape {x.shape}: its size is not 1")
    axes = tuple(i for i in axes if axis is not None or x.shape[i] == 1)
    return reshape(x, [size for i, size in enumerate(x.shape) if i not in axes])


def _infer_transpose(x: TensorSpec, axes: Sequence[int]) -> TensorSpec:
    if sorted(axes) != list(range(x.ndim)):
        raise AxisError(f"{tuple(axes)} should name each axis of the shape {x.shape} once")
    return TensorSpec([x.shape[axis] for axis in axes], x.dtype)


define_movement(
    "Transpose",
    lambda x, axes: np.asarray(x).transpose(axes),
    _infer_transpose,
    attributes={"axes": Attribute(tuple_of(check_axis_from_front))},
    gives_view=True,
)


def inverse_order(axes: Sequence[int]) -> tuple[int, ...]:
    """The order of axes that undoes a transpose by `axes`."""
    return tuple(sorted(range(len(axes)), key=axes.__getitem__))


def permute_dims(x: TensorLike, /, axes: Sequence[int]) -> Tensor:
    """`x` with its axes in this order."""
    tensor = as_tensor(x)
    order = normalize_axes(axes, tensor.ndim)
    return as_view(
        apply("Transpose", tensor._without_view(), axes=order),
        x,
        lambda parent: apply("Transpose", parent, axes=order),
        lambda _, new: apply("Transpose", new, axes=inverse_order(order)),
        lambda array: array.transpose(order),
    )


def transpose(x: TensorLike, /, axes: Sequence[int] | None = None) -> Tensor:
    """`x` with its axes in this order; by default, reversed."""
    x = as_tensor(x)
    return permute_dims(x, range(x.ndim)[::-1] if axes is None else axes)


def matrix_transpose(x: TensorLike, /) -> Tensor:
    """`x` with its last two axes swapped."""
    x = as_tensor(x)
    last, before = normalize_axes((-1, -2), x.ndim)
    return permute_dims(x, (*range(before), last, before))


def moveaxis(
    x: TensorLike, source: int | Sequence[int], destination: int | Sequence[int], /
) -> Tensor:
    """`x` with the `source` axes moved to `destination`, and the others in their order."""
    x = as_tensor(x)
    sources, places = normalize_axes(source, x.ndim), normalize_axes(destination, x.ndim)
    if len(sources) != len(places):
        raise AxisError(f"cannot move {len(sources)} axes to {len(places)} places")
    moved = dict(zip(places, sources, strict=True))
    others = (i for i in range(x.ndim) if i not in sources)
    return permute_dims(x, [moved[i] if i in moved else next(others) for i in range(x.ndim)])


def _check_broadcast(shape: Shape, target: Shape) -> None:
    if not broadcasts_to(shape, target):
        raise ShapeError(f"cannot broadcast the shape {shape} to {target}")


def _infer_broadcast(x: TensorSpec, shape: Shape) -> TensorSpec:
    _check_broadcast(x.shape, shape)
    return TensorSpec(shape, x.dtype)


def _broadcast(x: ArrayLike, shape: tuple[int, ...]) -> Array:
    # For a few elements, filling an array is several times quicker than making a view.
    small = math.prod(shape) <= 256 and np.ndim(x) <= len(shape)
    return np.full(shape, x) if small else np.broadcast_to(x, shape)


define_movement(
    "BroadcastTo", _broadcast, _infer_broadcast, attributes={"shape": Attribute(check_shape)}
)


def broadcast_to(x: TensorLike, /, shape: ShapeLike) -> Tensor:
    """`x` repeated to fill `shape`. As in NumPy, the result is read-only."""
    target = as_shape(shape)
    return as_view(
        apply("BroadcastTo", as_tensor(x)._without_view(), shape=target),
        x,
        lambda parent: apply("BroadcastTo", parent, shape=target),
        None,
        lambda array: np.broadcast_to(array, tuple(map(operator.index, target))),
    )


def _sum_to(x: ArrayLike, shape: tuple[int, ...]) -> Array:
    x = np.asarray(x)
    _check_broadcast(shape, x.shape)
    return accurate_sum(x, broadcast_axes(shape, x.shape), dtype=x.dtype).reshape(shape)


def _infer_sum_to(x: TensorSpec, shape: Shape) -> TensorSpec:
    _check_broadcast(shape, x.shape)
    return TensorSpec(shape, x.dtype)


def _sum_to_in_parts(x: Tensor, shape: Shape) -> Tensor:
    total = apply("Sum", x, axis=broadcast_axes(shape, x.shape))
    return reshape(astype(total, x.dtype, copy=False), shape)


# Undoes a broadcast by adding up the copies.
define_movement(
    "SumTo",
    _sum_to,
    _infer_sum_to,
    attributes={"shape": Attribute(check_shape)},
    decompose=_sum_to_in_parts,
)


def _infer_concat(*specs: TensorSpec, axis: int) -> TensorSpec:
    first = specs[0].shape
    axis = normalize_axis(axis, len(first))
    for spec in specs:
        if spec.ndim != len(first) or differ(
            spec.shape[:axis] + spec.shape[axis + 1 :], first[:axis] + first[axis + 1 :]
        ):
            raise ShapeError(
                f"cannot join the shapes {first} and {spec.shape} along axis {axis}: "
                "every other axis should match"
            )
    length = sum(spec.shape[axis] for spec in specs)
    return TensorSpec(with_size(first, axis, length), promote(*specs))


define_movement(
    "Concat",
    lambda *xs, axis: np.concatenate(xs, axis),
    _infer_concat,
    attributes={"axis": Attribute(check_axis)},
    arity=None,
)


def _tensors_to_join(arrays: Sequence[TensorLike]) -> list[Tensor]:
    tensors = [as_tensor(x) for x in arrays]
    if not tensors:
        raise ArgumentError("there must be at least one tensor to join")
    return tensors


def each_as(arrays: Sequence[TensorLike], dtype: DTypeLike | None) -> Sequence[TensorLike]:
    """Tensors to join, in a dtype if one is given. As in NumPy, none may fall to a lower kind."""
    if dtype is None:
        return arrays
    tensors, dtype = _tensors_to_join(arrays), as_dtype(dtype)
    for x in tensors:
        if not np.can_cast(x.dtype, dtype, "same_kind"):
            raise DTypeError(f"cannot join {x.dtype} into {dtype}; cast it with un.astype first")
    return [astype(x, dtype, copy=False) for x in tensors]


def concat(arrays: Sequence[TensorLike], /, *, axis: int | None = 0) -> Tensor:
    """The tensors joined along an axis that they have; with `axis=None`, flattened first."""
    tensors = _tensors_to_join(arrays)
    if axis is None:
        tensors, axis = [reshape(x, -1) for x in tensors], 0
    return apply("Concat", *tensors, axis=normalize_axis(axis, tensors[0].ndim))


def stack(
    arrays: Sequence[TensorLike], /, axis: int = 0, *, dtype: DTypeLike | None = None
) -> Tensor:
    """Tensors of one shape joined along a new axis."""
    tensors = _tensors_to_join(arrays)
    shapes = dict.fromkeys(x.shape for x in tensors)
    if not all(require_equal(tensors[0].shape, shape) for shape in shapes):
        raise ShapeError(
            f"tensors to stack should have one shape, not {' and '.join(map(str, shapes))}"
        )
    axis, rows = normalize_axis(axis, tensors[0].ndim + 1), []
    for x in map(as_tensor, each_as(tensors, dtype)):
        rows.append(apply("Reshape", x, shape=(*x.shape[:axis], 1, *x.shape[axis:])))
    return apply("Concat", *rows, axis=axis)
