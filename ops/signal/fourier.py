"""Discrete Fourier transforms: three ops along one axis, and the functions made of them."""

import operator
from collections.abc import Sequence
from typing import Any, Literal, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from unified.core.attributes import Attribute, check_axis_from_front, check_flag, check_size, one_of
from unified.core.devices import DeviceLike
from unified.core.dims import Size
from unified.core.dtypes import as_dtype, float64
from unified.core.errors import ArgumentError, DTypeError, ShapeError, TracingError
from unified.core.handles import Array
from unified.core.opdef import OpDef, define
from unified.core.shapes import Axes, normalize_axis
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply, as_tensor
from unified.ops.array.indexing import along
from unified.ops.basic.creation import to_tensor, zeros
from unified.ops.basic.identity import astype
from unified.ops.basic.shaping import concat, with_size
from unified.ops.batching.context import Lanes, batches
from unified.ops.math.complex_parts import conjugated, is_complex

Norm: TypeAlias = str | None
Integers: TypeAlias = Sequence[int] | None

#: The `norm` under which a transform in the other direction is scaled alike.
OPPOSITE_NORM = {"backward": "forward", "ortho": "ortho", "forward": "backward"}


def _fft(
    x: Array, axis: int, norm: Literal["backward", "ortho", "forward"], inverse: bool
) -> Array:
    return (np.fft.ifft if inverse else np.fft.fft)(x, axis=axis, norm=norm)


def _infer_fft(x: TensorSpec, **attrs: object) -> TensorSpec:
    return TensorSpec(x.shape, np.result_type(x.dtype, 1j))


def _infer_rfft(x: TensorSpec, axis: int, norm: str) -> TensorSpec:
    return _infer_fft(TensorSpec(with_size(x.shape, axis, x.shape[axis] // 2 + 1), x.dtype))


def _infer_irfft(x: TensorSpec, axis: int, norm: str, n: Size) -> TensorSpec:
    return TensorSpec(with_size(x.shape, axis, n), np.finfo(x.dtype).dtype)


def _has_axis(x: TensorSpec, axis: int, **_: object) -> bool:
    return axis < x.ndim


# Their operands have been cut or padded to size, and `axis` counts from the front. They are not
# marked `linear`, which would find live masks by transforming them, and those sums may cancel.
_ATTRIBUTES = {
    "axis": Attribute(check_axis_from_front),
    "norm": Attribute(one_of("backward", "ortho", "forward")),
}
define(
    "Fft",
    _fft,
    _infer_fft,
    attributes=_ATTRIBUTES | {"inverse": Attribute(check_flag)},
    accepts=_has_axis,
)
define(
    "Rfft",
    lambda x, **attrs: np.fft.rfft(x, **attrs),
    _infer_rfft,
    attributes=_ATTRIBUTES,
    accepts=lambda x, axis, norm: _has_axis(x, axis) and x.dtype.kind != "c",
)
define(
    "Irfft",
    lambda x, **attrs: np.fft.irfft(x, **attrs),
    _infer_irfft,
    attributes=_ATTRIBUTES | {"n": Attribute(check_size)},
    accepts=_has_axis,
)


@batches("Fft", "Rfft", "Irfft")
def _batch_transform(op: OpDef, size: Size, x: Lanes, axis: int, **attrs: object) -> Tensor:
    return apply(op.name, x.value, axis=axis + 1, **attrs)


def check_norm(norm: Norm) -> str:
    """The name of a normalisation, of which None stands for "backward"."""
    if norm not in (None, *OPPOSITE_NORM):
        raise ArgumentError(f"norm is one of {', '.join(map(repr, OPPOSITE_NORM))}, not {norm!r}")
    return norm or "backward"


def check_points(n: SupportsIndex) -> int:
    """The length of a transform, which is a fixed, positive integer."""
    try:
        count = operator.index(n)
    except TracingError:
        raise
    except TypeError:
        raise ArgumentError(f"the length of a transform is a fixed integer, not {n!r}") from None
    if count < 1:
        raise ShapeError(f"a transform needs at least one point, but its length would be {count}")
    return count


def resize(x: Tensor, axis: int, size: int) -> Tensor:
    """`x` cut short along an axis, or padded with zeros."""
    missing = size - x.shape[axis]
    if missing > 0:
        return concat([x, zeros(with_size(x.shape, axis, missing), dtype=x.dtype)], axis=axis)
    return along(x, axis, None, size) if missing else x


def _as_complex(x: TensorLike) -> Tensor:
    x = as_tensor(x)
    return astype(x, np.result_type(x.dtype, 1j), copy=False)


def _transform(x: TensorLike, n: int | None, axis: int, norm: Norm, inverse: bool) -> Tensor:
    x = _as_complex(x)
    axis = normalize_axis(axis, x.ndim)
    x = resize(x, axis, check_points(x.shape[axis] if n is None else n))
    return apply("Fft", x, axis=axis, norm=check_norm(norm), inverse=inverse)


def fft(x: TensorLike, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The discrete Fourier transform along an axis, which is first cut or zero-padded to `n`.

    `norm` names the direction that is divided by `n`; "ortho" divides both by its square root.
    """
    return _transform(x, n, axis, norm, inverse=False)


def ifft(x: TensorLike, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The inverse of `fft`."""
    return _transform(x, n, axis, norm, inverse=True)


def rfft(x: TensorLike, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The first `n // 2 + 1` terms of the `fft` of real values, which determine the rest."""
    x = as_tensor(x)
    if is_complex(x):
        raise DTypeError(f"this transform takes real values, not {x.dtype}; use fft or fftn")
    x = astype(x, np.finfo(np.result_type(x.dtype, 1j)).dtype, copy=False)
    axis = normalize_axis(axis, x.ndim)
    x = resize(x, axis, check_points(x.shape[axis] if n is None else n))
    return apply("Rfft", x, axis=axis, norm=check_norm(norm))


def irfft(
    x: TensorLike, /, n: int | None = None, axis: int = -1, norm: Norm = "backward"
) -> Tensor:
    """The inverse of `rfft`: `n` real values, by default `2 * (m - 1)` from `m` terms."""
    x = as_tensor(x)
    axis = normalize_axis(axis, x.ndim)
    n = check_points(2 * (x.shape[axis] - 1) if n is None else n)
    terms = resize(_as_complex(x), axis, n // 2 + 1)
    values = apply("Irfft", terms, axis=axis, norm=check_norm(norm), n=n)
    return astype(values, x.dtype, copy=False) if x.dtype.kind == "f" else values


def hfft(x: TensorLike, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The `fft` of `n` values with Hermitian symmetry, from their first half. It is real."""
    return irfft(conjugated(as_tensor(x)), n, axis, OPPOSITE_NORM[check_norm(norm)])


def ihfft(
    x: TensorLike, /, n: int | None = None, axis: int = -1, norm: Norm = "backward"
) -> Tensor:
    """The inverse of `hfft`."""
    return conjugated(rfft(x, n, axis, OPPOSITE_NORM[check_norm(norm)]))


def _as_list(value: Any) -> list[Any]:
    return list(value) if np.iterable(value) else [value]


def plan_axes(
    x: Tensor, s: Integers | int, axes: Axes, *, halved: bool = False
) -> list[tuple[Any, int]]:
    """The length and the axis of each transform. If one is `halved`, there must be a last one."""
    if axes is None:
        axes = range(x.ndim) if s is None else range(-len(_as_list(s)), 0)
    places = [normalize_axis(axis, x.ndim) for axis in _as_list(axes)]
    sizes = [None] * len(places) if s is None else _as_list(s)
    if len(sizes) != len(places):
        raise ShapeError(f"s needs one length for each axis, but s is {s} and axes is {axes}")
    if halved and not places:
        raise ShapeError("a transform of real values needs at least one axis")
    return [(x.shape[at] if n == -1 else n, at) for n, at in zip(sizes, places, strict=True)]


def _transform_each_axis(
    x: Tensor, plan: Sequence[tuple[Any, int]], norm: Norm, inverse: bool
) -> Tensor:
    check_norm(norm)
    for n, axis in plan:
        x = _transform(x, n, axis, norm, inverse)
    return x if plan else to_tensor(x, copy=True)


def fftn(
    x: TensorLike, /, s: Integers = None, axes: Integers = None, norm: Norm = "backward"
) -> Tensor:
    """`fft` along several axes, by default all. `s` has their lengths; -1 keeps one as it is."""
    x = as_tensor(x)
    return _transform_each_axis(x, plan_axes(x, s, axes)[::-1], norm, inverse=False)


def ifftn(
    x: TensorLike, /, s: Integers = None, axes: Integers = None, norm: Norm = "backward"
) -> Tensor:
    """The inverse of `fftn`."""
    x = as_tensor(x)
    return _transform_each_axis(x, plan_axes(x, s, axes)[::-1], norm, inverse=True)


def rfftn(
    x: TensorLike, /, s: Integers = None, axes: Integers = None, norm: Norm = "backward"
) -> Tensor:
    """`rfft` along the last of the axes, and `fft` along the others."""
    x = as_tensor(x)
    *others, last = plan_axes(x, s, axes, halved=True)
    return _transform_each_axis(rfft(x, *last, norm), others[::-1], norm, inverse=False)


def irfftn(
    x: TensorLike, /, s: Integers = None, axes: Integers = None, norm: Norm = "backward"
) -> Tensor:
    """The inverse of `rfftn`. `s` has the lengths of the result."""
    x = as_tensor(x)
    *others, last = plan_axes(x, s, axes, halved=True)
    return irfft(_transform_each_axis(x, others, norm, inverse=True), *last, norm)


def fft2(
    x: TensorLike, /, s: Integers = None, axes: Integers = (-2, -1), norm: Norm = "backward"
) -> Tensor:
    """`fftn`, by default along the last two axes."""
    return fftn(x, s, axes, norm)


def ifft2(
    x: TensorLike, /, s: Integers = None, axes: Integers = (-2, -1), norm: Norm = "backward"
) -> Tensor:
    """`ifftn`, by default along the last two axes."""
    return ifftn(x, s, axes, norm)


def rfft2(
    x: TensorLike, /, s: Integers = None, axes: Integers = (-2, -1), norm: Norm = "backward"
) -> Tensor:
    """`rfftn`, by default along the last two axes."""
    return rfftn(x, s, axes, norm)


def irfft2(
    x: TensorLike, /, s: Integers = None, axes: Integers = (-2, -1), norm: Norm = "backward"
) -> Tensor:
    """`irfftn`, by default along the last two axes."""
    return irfftn(x, s, axes, norm)


def _frequencies(
    cycles: TensorLike, n: int, d: TensorLike, dtype: DTypeLike | None, device: DeviceLike | None
) -> Tensor:
    if dtype is not None and as_dtype(dtype).kind != "f":
        raise DTypeError(f"frequencies are real floats, not {as_dtype(dtype)}")
    return to_tensor(
        to_tensor(cycles, dtype=float64) * (1 / (n * to_tensor(d))), dtype, device=device
    )


def fftfreq(
    n: int,
    /,
    d: TensorLike = 1.0,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
) -> Tensor:
    """The frequency of each term of the `fft` of `n` samples that lie `d` apart."""
    n = check_points(n)
    return _frequencies((np.arange(n) + n // 2) % n - n // 2, n, d, dtype, device)


def rfftfreq(
    n: int,
    /,
    d: TensorLike = 1.0,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
) -> Tensor:
    """The frequency of each term of the `rfft` of `n` samples that lie `d` apart."""
    n = check_points(n)
    return _frequencies(np.arange(n // 2 + 1), n, d, dtype, device)


def _swap_halves(x: TensorLike, axes: Axes, *, longer_first: bool) -> Tensor:
    y = to_tensor(x, copy=True)
    for _, axis in plan_axes(y, None, axes):
        cut = (y.shape[axis] + longer_first) // 2
        y = concat([along(y, axis, cut, None), along(y, axis, None, cut)], axis=axis)
    return y


def fftshift(x: TensorLike, /, axes: int | Integers = None) -> Tensor:
    """A spectrum with frequency zero moved to the middle of these axes, by default all."""
    return _swap_halves(x, axes, longer_first=True)


def ifftshift(x: TensorLike, /, axes: int | Integers = None) -> Tensor:
    """The inverse of `fftshift`."""
    return _swap_halves(x, axes, longer_first=False)
