"""NumPy's functions, other than ufuncs, on arrays whose length is traced."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from unified.core.dtypes import DType
from unified.core.errors import ShapeError
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import as_tensor
from unified.frontend.values import integers, windows
from unified.frontend.values.ragged import Extent, Ragged, align, elementwise, make, unsupported
from unified.frontend.values.slots import Value
from unified.ops.effects.checks import require

Axis = int | Sequence[int] | None


def _axes(x: Ragged, axis: Axis) -> tuple[int, ...]:
    return normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)


def _count(x: Ragged, axis: Axis = None) -> integers.Int:
    return integers.product(x.shape[i] for i in _axes(x, axis))


def _reduced(x: Ragged, result: Tensor, axis: Axis, keepdims: bool) -> Value:
    axes = _axes(x, axis)
    kept = [None if i in axes else e for i, e in enumerate(x.extents) if keepdims or i not in axes]
    return make(result, kept)


def _reduction(function: Callable[..., Value], fill: float) -> Callable[..., Value]:
    def reduce(x: Ragged, axis: Axis = None, *, keepdims: bool = False, **options: Value) -> Value:
        result = function(x.filled(fill), axis=axis, keepdims=keepdims, **options)
        return _reduced(x, result, axis, keepdims)

    return reduce


def _range_of(dtype: DType) -> tuple[float, float]:
    if dtype.kind == "b":
        return False, True
    if dtype.kind in "iu":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return -np.inf, np.inf


def _extreme(function: Callable[..., Value], *, is_greatest: bool) -> Callable[..., Value]:
    def reduce(x: Ragged, axis: Axis = None, *, keepdims: bool = False) -> Value:
        if function in (np.argmax, np.argmin):
            if axis is None and x.ndim > 1:
                raise unsupported(f"np.{function.__name__} of all the axes")
            x = x.compact()
        message = f"zero-size array to reduction operation {function.__name__}"
        require(_count(x, axis) > 0, message, error=ShapeError)
        lowest, highest = _range_of(x.dtype)
        fill = lowest if is_greatest else highest
        return _reduced(x, function(x.filled(fill), axis=axis, keepdims=keepdims), axis, keepdims)

    return reduce


_sum = _reduction(np.sum, 0)


def _combine(function: Callable[..., Value], *operands: Value) -> Value:
    is_ragged = any(isinstance(x, Ragged) for x in operands)
    return elementwise(function, *operands) if is_ragged else function(*operands)


def _mean(x: Ragged, axis: Axis = None, *, keepdims: bool = False) -> Value:
    return _combine(np.divide, _sum(x, axis, keepdims=keepdims), _count(x, axis))


def _std(x: Ragged, axis: Axis = None, *, ddof: int = 0, keepdims: bool = False) -> Value:
    # As a norm, it has a slope of zero, and not NaN, where all the elements are equal.
    deviations = _combine(np.subtract, x, _mean(x, axis, keepdims=True)).filled(0)
    length = np.linalg.vector_norm(deviations, axis=_axes(x, axis), keepdims=keepdims)
    count = integers.maximum(integers.subtract(_count(x, axis), ddof), 0)
    return _combine(np.divide, _reduced(x, length, axis, keepdims), count**0.5)


def _var(x: Ragged, axis: Axis = None, *, ddof: int = 0, keepdims: bool = False) -> Value:
    squares = _combine(lambda a, b: abs(a - b) ** 2, x, _mean(x, axis, keepdims=True))
    count = integers.maximum(integers.subtract(_count(x, axis), ddof), 0)
    return _combine(np.divide, _sum(squares, axis, keepdims=keepdims), count)


def _norm(x: Ragged, ord: float | None = None, axis: Axis = None, keepdims: bool = False) -> Value:
    if ord is not None and (ord <= 0 or len(_axes(x, axis)) > 1):
        raise unsupported(f"np.linalg.norm of order {ord}")
    return _reduced(x, np.linalg.norm(x.filled(0), ord, axis, keepdims), axis, keepdims)  # type: ignore[arg-type]


def _extents(x: Value) -> tuple[Extent | None, ...]:
    return x.extents if isinstance(x, Ragged) else (None,) * np.ndim(x)


def matmul(a: Value, b: Value) -> Value:
    """`a @ b`, for vectors and matrices."""
    left, right = list(_extents(a)), list(_extents(b))
    if not (1 <= len(left) <= 2 and 1 <= len(right) <= 2):
        raise unsupported("a product of anything but vectors and matrices")
    if any(x and x.mask is not None for x in (*left[:-1], *right[1:])):
        return matmul(*(x.compact() if isinstance(x, Ragged) else x for x in (a, b)))
    (a, b), (shared,) = align([a, b], axes=[-1, -len(right)])
    left[-1] = right[0] = shared
    a, b = (Ragged(x, tuple(e)).filled(0) if any(e) else x for x, e in ((a, left), (b, right)))
    return make(a @ b, [*left[:-1], *right[1:]])


def _dot(a: Value, b: Value) -> Value:
    return matmul(a, b) if _extents(a) and _extents(b) else elementwise(np.multiply, a, b)


def _of_vectors(function: Callable[[Value, Value], Value]) -> Callable[[Value, Value], Value]:
    def checked(a: Value, b: Value) -> Value:
        if (len(_extents(a)), len(_extents(b))) != (1, 1):
            raise unsupported("a product of anything but vectors")
        return function(a, b)

    return checked


def _outer(a: Value, b: Value) -> Value:
    left, right = (x.filled(0) if isinstance(x, Ragged) else as_tensor(x) for x in (a, b))
    return make(left[:, None] * right, [*_extents(a), *_extents(b)])


def _flip(x: Ragged, axis: Axis = None) -> Ragged:
    x, axes = x.compact(), _axes(x, axis)
    picks = [
        windows.Span(integers.subtract(length, 1), -1, int(size), isinstance(length, Tensor))
        if i in axes
        else windows.Span(0, 1, int(size))
        for i, (length, size) in enumerate(zip(x.shape, x.padded.shape, strict=True))
    ]
    path = windows.extended(windows.path_of(x.padded), tuple(picks))
    return Ragged(windows.view_at(path), x.extents)


def _transpose(x: Ragged, axes: Sequence[int] | None = None) -> Ragged:
    order = range(x.ndim)[::-1] if axes is None else axes
    return Ragged(x.values.transpose(tuple(order)), tuple(x.extents[i] for i in order))


def _running(function: Callable[..., Value], fill: float) -> Callable[..., Value]:
    def run(x: Ragged, axis: int | None = None) -> Ragged:
        if axis is None and x.ndim > 1:
            raise unsupported(f"np.{function.__name__} of all the axes")
        return Ragged(function(x.filled(fill), axis), x.extents)

    return run


def _of_the_first(function: Callable[..., Value]) -> Callable[..., Value]:
    return lambda x, *args, **options: Ragged(function(x.values, *args, **options), x.extents)


def _of_all(function: Callable[..., Value]) -> Callable[..., Value]:
    def call(*operands: Value) -> Value:
        def on_padded(*padded: Value) -> Value:
            given = iter(padded)
            return function(*[x if x is None else next(given) for x in operands])

        return elementwise(on_padded, *[x for x in operands if x is not None])

    return call


_LIKE = (np.zeros_like, np.ones_like, np.empty_like, np.full_like, np.copy, np.array, np.asarray)
_ONE_BY_ONE = (np.astype, np.real, np.imag, np.round, np.around, np.nan_to_num, np.sinc, np.angle)

#: What stands for each function.
FUNCTIONS: dict[Callable[..., Value], Callable[..., Value]] = {
    **{f: _reduction(f, 0) for f in (np.sum, np.nansum, np.any, np.count_nonzero)},
    **{f: _reduction(f, 1) for f in (np.prod, np.all)},
    **{f: _extreme(f, is_greatest=True) for f in (np.max, np.amax, np.argmax)},
    **{f: _extreme(f, is_greatest=False) for f in (np.min, np.amin, np.argmin)},
    **{f: _of_the_first(f) for f in (*_LIKE, *_ONE_BY_ONE)},
    **{f: _of_all(f) for f in (np.where, np.clip, np.isclose)},
    np.mean: _mean,
    np.var: _var,
    np.std: _std,
    np.linalg.norm: _norm,
    np.cumsum: _running(np.cumsum, 0),
    np.cumprod: _running(np.cumprod, 1),
    np.matmul: matmul,
    np.dot: _dot,
    np.inner: _of_vectors(matmul),
    np.vdot: _of_vectors(lambda a, b: matmul(_combine(np.conj, a), b)),
    np.outer: _of_vectors(_outer),
    np.flip: _flip,
    np.flipud: lambda x: _flip(x, 0),
    np.transpose: _transpose,
    np.shape: lambda x: x.shape,
    np.ndim: lambda x: x.ndim,
    np.size: _count,
}
