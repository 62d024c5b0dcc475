"""Making tensors: from the user's values, filled with one, or as ranges."""

from collections.abc import Sequence
from typing import Any, SupportsIndex, cast

import numpy as np
from numpy.typing import DTypeLike

from unified.core import dims
from unified.core.attributes import Attribute, check_size
from unified.core.devices import DeviceLike
from unified.core.dims import Dim, Size, is_unknown, same
from unified.core.dtypes import SCALAR_DTYPES, DType, as_dtype, float64, int64, is_inexact
from unified.core.errors import ArgumentError, RangeError, ShapeError, TracingError
from unified.core.handles import ArrayHandle
from unified.core.kernels import quiet
from unified.core.marks import MARKED, internally
from unified.core.opdef import define
from unified.core.spec import ShapeLike, TensorSpec, as_shape, as_size, promote
from unified.core.tensor import Tensor
from unified.core.tensor.borrowing import borrowed
from unified.core.tensor.dispatch import TensorLike, apply, as_array, as_tensor, holds_tensors
from unified.core.tensor.inputs import to_array
from unified.core.tensor.labels import labels_of
from unified.ops.basic.identity import astype
from unified.ops.basic.shaping import as_integer, stack
from unified.ops.basic.viewing import as_view

_LONGEST_CONSTANT_RANGE = 4096


def to_tensor(
    obj: TensorLike,
    /,
    dtype: DTypeLike | None = None,
    *,
    device: DeviceLike | None = None,
    copy: bool | None = None,
) -> Tensor:
    """`un.asarray` for our own functions: a tensor that stands for a NumPy scalar stays so."""
    if device is not None:
        return to_tensor(obj, dtype, copy=copy).to_device(device)
    if (
        type(obj) is Tensor
        and not obj._handle.weak
        and copy is None
        and (dtype is None or dtype is obj.dtype)
    ):
        return obj  # Most calls have nothing to do.
    dtype = None if dtype is None else as_dtype(dtype)
    if copy is False:
        _check_sharing(obj, dtype)
    if holds_tensors(obj):
        obj = stack([to_tensor(item, dtype=dtype) for item in cast("Sequence[TensorLike]", obj)])
    elif type(obj) is Dim:
        obj = as_tensor(obj)
    elif not isinstance(obj, Tensor):
        array = to_array(obj, dtype, copy=copy is not False)
        return Tensor(ArrayHandle(borrowed(array) if copy is False else array))
    return astype(obj, obj.dtype if dtype is None else dtype, copy=bool(copy))


def _without_labels(x: Tensor) -> Tensor:
    """A view of all of a tensor that came from pandas, which is a plain array."""

    def take(parent: Tensor) -> Tensor:
        with internally():
            return apply("Identity", parent)

    return as_view(take(x), x, take, lambda parent, new: new, lambda array: array)


def asarray(
    obj: TensorLike,
    /,
    dtype: DTypeLike | None = None,
    *,
    device: DeviceLike | None = None,
    copy: bool | None = None,
) -> Tensor:
    """A tensor of `obj`: an array, a buffer, a scalar, or a nested list, which may hold tensors.

    A tensor is returned as it is, unless it stands for a scalar. An array is copied, so that
    changing it later changes nothing here; `copy=False` shares its memory instead, or raises.
    """
    if MARKED and isinstance(obj, Tensor) and labels_of(obj._without_view().handle):
        obj = _without_labels(obj)
    tensor = to_tensor(obj, dtype, device=device, copy=copy)
    if tensor is not obj:
        return as_array(tensor)
    return as_array(to_tensor(tensor, copy=True)) if tensor._is_scalar else tensor


def array(
    obj: TensorLike, /, dtype: DTypeLike | None = None, *, copy: bool | None = True
) -> Tensor:
    """`asarray`, but by default it gives a new tensor. Gradients flow to the tensors in `obj`."""
    return asarray(obj, dtype, copy=copy)


def as_floating(x: TensorLike) -> Tensor:
    """`as_tensor`, with integers and booleans converted to float64."""
    tensor = as_tensor(x)
    return tensor if is_inexact(tensor.dtype) else astype(tensor, float64)


def in_double_precision(x: TensorLike) -> Tensor:
    """`x` as float64, or as complex128 if it is complex."""
    tensor = as_tensor(x)
    return to_tensor(tensor, np.result_type(tensor.dtype, float64))


def _check_sharing(obj: TensorLike, dtype: DType | None) -> None:
    if isinstance(obj, list | tuple | int | float | complex):
        raise ArgumentError(f"a tensor of a {type(obj).__name__} needs a copy, but copy=False")
    if isinstance(obj, Tensor | np.ndarray) and dtype is not None and dtype != obj.dtype:
        raise ArgumentError(f"converting {obj.dtype} to {dtype} needs a copy, but copy=False")


def copy(x: TensorLike, /) -> Tensor:
    """A new tensor with the same value. Gradients flow through it, and writes do not."""
    return as_array(to_tensor(x, copy=True))


def full(
    shape: ShapeLike,
    fill_value: TensorLike,
    dtype: DTypeLike | None = None,
    *,
    device: DeviceLike | None = None,
) -> Tensor:
    """A tensor with `fill_value` everywhere."""
    value = to_tensor(fill_value, dtype, device=device)
    return as_array(apply("BroadcastTo", value, shape=as_shape(shape)))


def zeros(
    shape: ShapeLike, dtype: DTypeLike | None = None, *, device: DeviceLike | None = None
) -> Tensor:
    """A tensor of zeros, float64 by default."""
    return full(shape, 0, float64 if dtype is None else dtype, device=device)


def ones(
    shape: ShapeLike, dtype: DTypeLike | None = None, *, device: DeviceLike | None = None
) -> Tensor:
    """A tensor of ones, float64 by default."""
    return full(shape, 1, float64 if dtype is None else dtype, device=device)


def empty(
    shape: ShapeLike, dtype: DTypeLike | None = None, *, device: DeviceLike | None = None
) -> Tensor:
    """A tensor to be filled in. It holds zeros, so that every mode gives the same."""
    return zeros(shape, dtype, device=device)


def full_like(
    x: TensorLike,
    /,
    fill_value: TensorLike,
    dtype: DTypeLike | None = None,
    *,
    shape: ShapeLike | None = None,
    device: DeviceLike | None = None,
) -> Tensor:
    """A tensor with the shape and dtype of `x`, and `fill_value` everywhere."""
    x = as_tensor(x)
    shape = x.shape if shape is None else shape
    return full(shape, fill_value, x.dtype if dtype is None else dtype, device=device)


define(
    "ZerosLike",
    np.zeros_like,
    lambda x: TensorSpec(x.shape, x.dtype),
    decompose=lambda x: full_like(x, 0),
)


def zeros_like(
    x: TensorLike,
    /,
    dtype: DTypeLike | None = None,
    *,
    shape: ShapeLike | None = None,
    device: DeviceLike | None = None,
) -> Tensor:
    """Zeros with the shape and dtype of `x`."""
    if dtype is None and shape is None and device is None:
        return as_array(apply("ZerosLike", x))
    return full_like(x, 0, dtype, shape=shape, device=device)


def ones_like(
    x: TensorLike,
    /,
    dtype: DTypeLike | None = None,
    *,
    shape: ShapeLike | None = None,
    device: DeviceLike | None = None,
) -> Tensor:
    """Ones with the shape and dtype of `x`."""
    return full_like(x, 1, dtype, shape=shape, device=device)


def empty_like(
    x: TensorLike,
    /,
    dtype: DTypeLike | None = None,
    *,
    shape: ShapeLike | None = None,
    device: DeviceLike | None = None,
) -> Tensor:
    """A tensor with the shape and dtype of `x`, to be filled in. It holds zeros."""
    return zeros_like(x, dtype, shape=shape, device=device)


def range_in_parts(size: int, dtype: DTypeLike | None = None) -> Tensor:
    """`arange(size)`. A long one is a sum of two short ones, so that no graph has to store it."""
    width = _LONGEST_CONSTANT_RANGE
    if size <= width:
        return arange(size, dtype=dtype)
    grid = arange(0, size, width, dtype)[:, None] + arange(width, dtype=dtype)
    return grid.reshape(-1)[:size]


# `arange(size)`, for a size that may be unknown.
define(
    "Range",
    lambda size: np.arange(int(as_shape(size)[0]), dtype=int64),
    lambda size: TensorSpec(as_shape(size), int64),
    arity=0,
    attributes={"size": Attribute(check_size)},
    decompose=range_in_parts,
)


def _unknown_range(start: SupportsIndex, stop: SupportsIndex, step: SupportsIndex) -> Tensor:
    first, end, step = map(as_size, (start, stop, step))
    count = dims.maximum(-((first - end) // step), 0)
    places = apply("Range", size=count)
    return places if same((first, step), (0, 1)) else places * step + first


def arange(
    start: float | Dim,
    /,
    stop: float | Dim | None = None,
    step: float | Dim = 1,
    dtype: DTypeLike | None = None,
    *,
    device: DeviceLike | None = None,
) -> Tensor:
    """Evenly spaced values from `start` up to, but not including, `stop`."""
    first, end, step = map(
        _concrete_bound, (0, start, step) if stop is None else (start, stop, step)
    )
    if step == 0:
        raise ArgumentError("the step of arange cannot be 0")
    dtype = None if dtype is None else as_dtype(dtype)
    if is_unknown(first, end, step):
        if not all(isinstance(x, int | np.integer | Dim) for x in (first, end, step)):
            raise TracingError("arange over an unknown size takes only integers; scale its result")
        return to_tensor(_unknown_range(first, end, step), dtype, device=device)
    try:
        values = quiet().run(lambda: np.arange(first, end, step, dtype=dtype))
    except OverflowError as error:
        raise RangeError(f"arange: {error}; give a wider dtype") from None
    except (TypeError, ValueError) as error:
        raise ArgumentError(f"arange has no values for {first, end, step}: {error}") from None
    return to_tensor(values, device=device)


def _concrete_bound(number: TensorLike) -> Any:
    """A bound that sets a result's length, so it cannot be traced or differentiated."""
    plain = type(number) in SCALAR_DTYPES or type(number) is Dim
    return number if plain else np.asarray(number)[()]


def linspace(
    start: TensorLike,
    stop: TensorLike,
    /,
    num: int = 50,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    endpoint: bool = True,
) -> Tensor:
    """`num` evenly spaced values from `start` to `stop`, which may be differentiated."""
    if (num := as_integer(num, "the number of points")) < 0:
        raise ArgumentError(f"linspace needs a number of points that is not negative, not {num}")
    working = promote(as_tensor(start)._handle, as_tensor(stop)._handle)
    working = working if is_inexact(working) else float64
    start, stop = to_tensor(start, working), to_tensor(stop, working)
    step = (stop - start) / max(num - endpoint, 1)
    points = to_tensor(np.arange(num).reshape(num, *[1] * step.ndim), working) * step + start
    if endpoint and num > 1:
        points[-1] = stop
    if dtype is not None and as_dtype(dtype).kind in "iu":
        points = apply("Floor", points)
    return to_tensor(points, dtype, device=device)


def logspace(
    start: TensorLike,
    stop: TensorLike,
    /,
    num: int = 50,
    *,
    endpoint: bool = True,
    base: float = 10.0,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """`num` powers of the scalar `base`, with exponents evenly spaced from `start` to `stop`."""
    if shape := as_tensor(base).shape:
        raise ShapeError(f"the base of logspace should be a scalar, but has shape {shape}")
    return to_tensor(as_tensor(base) ** linspace(start, stop, num, endpoint=endpoint), dtype)


def eye(
    n_rows: Size,
    n_cols: Size | None = None,
    /,
    k: int = 0,
    dtype: DTypeLike | None = None,
    *,
    device: DeviceLike | None = None,
) -> Tensor:
    """A matrix with ones on the `k`th diagonal and zeros elsewhere."""
    rows, columns = as_shape((n_rows, n_rows if n_cols is None else n_cols))
    k = as_integer(k, "a diagonal's offset")
    if is_unknown(rows, columns):
        on_diagonal = arange(columns) == arange(rows)[:, None] + k
        return to_tensor(on_diagonal, float64 if dtype is None else dtype, device=device)
    return to_tensor(np.eye(int(rows), int(columns), k), dtype, device=device)


def identity(n: Size, dtype: DTypeLike | None = None) -> Tensor:
    """The identity matrix of `n` rows."""
    return eye(n, dtype=dtype)
