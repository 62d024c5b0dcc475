"""The option `order`, and the ways to make an array that take it.

A tensor in Fortran order is the transpose of one in C order that nobody else holds. So the rules
of views tell which of its reshapes pass a write on, as they do in NumPy.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from unified.core.dims import same
from unified.core.errors import ArgumentError, TracingError
from unified.core.spec import ShapeLike
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, as_tensor
from unified.ops.basic.creation import asarray, copy, full, full_like
from unified.ops.basic.shaping import ravel, reshape
from unified.ops.effects.checks import require
from unified.ops.interop.counterparts import answers, no_option_error
from unified.ops.math.logic import isfinite


def _letter(order: str | None) -> str:
    letter = "K" if order is None else str(order).upper()
    if letter not in ("C", "F", "A", "K"):
        raise ArgumentError(f"order should be 'C', 'F', 'A' or 'K', not {order!r}")
    return letter


def _reads_by_columns(name: str, x: Tensor, order: str | None) -> bool:
    letter = _letter(order or "C")
    if letter in "AK" and x.ndim > 1:
        repair = "it does not keep the order in memory that an array had, so say 'C' or 'F'"
        raise no_option_error(f"numpy.{name}", f"order={order!r}", repair)
    return letter == "F"


@answers(np.reshape)
def _reshape(
    a: TensorLike, shape: ShapeLike, order: str | None = "C", *, copy: bool | None = None
) -> Tensor:
    a = as_tensor(a)
    if not _reads_by_columns("reshape", a, order):
        return reshape(a, shape, copy=copy)
    sizes: Any = list(shape) if np.iterable(shape) else [shape]
    return reshape(a.T, sizes[::-1], copy=copy).T


@answers(np.ravel)
def _ravel(a: TensorLike, order: str | None = "C") -> Tensor:
    a = as_tensor(a)
    return ravel(a.T if _reads_by_columns("ravel", a, order) else a)


def _lies_in_order(x: Tensor, letter: str) -> bool:
    """Whether NumPy would have the elements of `x` in this order, with no gaps."""
    if letter in "AK":
        return True
    if (view := x._shared_view()) is None:
        is_line = sum(not same(size, 1) for size in x.shape) < 2
        return is_line or x._handle._is_permuted == (letter == "F")
    try:
        layout = view.layout()
    except TracingError:  # Some size is unknown.
        return False
    assert layout is not None
    return layout.flags.f_contiguous if letter == "F" else layout.flags.c_contiguous


def _copy_in_order(x: Tensor, order: str | None) -> Tensor:
    return copy(x.T).T if _letter(order) == "F" and x.ndim > 1 else copy(x)


@answers(np.array)
def _array(
    object: TensorLike,
    dtype: DTypeLike | None = None,
    *,
    copy: bool | None = True,
    order: str | None = "K",
    ndmin: int = 0,
) -> Tensor:
    x = asarray(object, dtype, copy=False if copy is False else None)
    if copy or not _lies_in_order(x, _letter(order)):
        if copy is False:
            raise ArgumentError(
                f"putting this tensor in {order} order needs a copy, but copy=False"
            )
        x = _copy_in_order(x, order)
    return x[(None,) * (ndmin - x.ndim)] if ndmin > x.ndim else x


@answers(np.asarray, np.asanyarray)
def _asarray(
    a: TensorLike,
    dtype: DTypeLike | None = None,
    order: str | None = None,
    *,
    copy: bool | None = None,
) -> Tensor:
    return _array(a, dtype, copy=copy, order=order)


@answers(np.ascontiguousarray)
def _ascontiguousarray(a: TensorLike, dtype: DTypeLike | None = None) -> Tensor:
    return _array(a, dtype, copy=None, order="C", ndmin=1)


@answers(np.asfortranarray)
def _asfortranarray(a: TensorLike, dtype: DTypeLike | None = None) -> Tensor:
    return _array(a, dtype, copy=None, order="F", ndmin=1)


@answers(np.asarray_chkfinite)
def _asarray_chkfinite(
    a: TensorLike, dtype: DTypeLike | None = None, order: str | None = None
) -> Tensor:
    x = _asarray(a, dtype, order)
    require(isfinite(x), "array must not contain infs or NaNs")
    return x


@answers(np.fromiter)
def _fromiter(iter: Iterable[TensorLike], dtype: DTypeLike, count: int = -1) -> Tensor:
    items = list(iter) if count < 0 else [x for _, x in zip(range(count), iter, strict=False)]
    if len(items) < count:
        raise ArgumentError(f"fromiter expected {count} items, but there are only {len(items)}")
    return asarray(items, dtype)


@answers(np.copy)
def _copy(a: TensorLike, order: str | None = "K") -> Tensor:
    return _array(a, order=order)


@answers(np.full)
def _full(
    shape: ShapeLike, fill_value: TensorLike, dtype: DTypeLike | None = None, order: str = "C"
) -> Tensor:
    return _copy_in_order(full(shape, fill_value, dtype), order)


@answers(np.full_like)
def _full_like(
    a: TensorLike,
    fill_value: TensorLike,
    dtype: DTypeLike | None = None,
    order: str | None = "K",
    *,
    shape: ShapeLike | None = None,
) -> Tensor:
    return _copy_in_order(full_like(a, fill_value, dtype, shape=shape), order)


def _filled_like(value: int) -> Callable[..., Tensor]:
    def like(
        a: TensorLike,
        dtype: DTypeLike | None = None,
        order: str | None = "K",
        *,
        shape: ShapeLike | None = None,
    ) -> Tensor:
        return _full_like(a, value, dtype, order, shape=shape)

    return like


def _filled(value: int) -> Callable[..., Tensor]:
    def filled(shape: ShapeLike, dtype: DTypeLike | None = None, order: str = "C") -> Tensor:
        return _full(shape, value, float if dtype is None else dtype, order)

    return filled


answers(np.zeros, np.empty)(_filled(0))
answers(np.ones)(_filled(1))
answers(np.zeros_like, np.empty_like)(_filled_like(0))
answers(np.ones_like)(_filled_like(1))
