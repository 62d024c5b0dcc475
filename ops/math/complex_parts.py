"""Between complex numbers and their parts."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from unified.core.dtypes import DType, complex64
from unified.core.handles import Array
from unified.core.spec import TensorSpec, promote
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply, as_tensor
from unified.ops.basic.creation import to_tensor
from unified.ops.basic.elementwise import define_elementwise, define_ufunc
from unified.ops.basic.viewing import as_view


def _part_dtypes(z: TensorSpec) -> Sequence[DType]:
    return z.dtype, np.zeros((), z.dtype).real.dtype


def _from_parts_dtypes(x: TensorSpec, y: TensorSpec) -> Sequence[DType]:
    whole = np.result_type(promote(x, y), complex64)
    return [*[np.finfo(whole).dtype] * 2, whole]


def _from_parts(x: ArrayLike, y: ArrayLike) -> Array:
    # `x + 1j * y` would make NaN of an infinite part.
    z = np.empty(np.broadcast(x, y).shape, np.result_type(np.result_type(x, y), complex64))
    z.real, z.imag = x, y
    return z


define_elementwise("Real", lambda z: np.asarray(z).real, _part_dtypes, linear=True)
define_elementwise("Imag", lambda z: np.asarray(z).imag, _part_dtypes, linear=True)
define_elementwise("Complex", _from_parts, _from_parts_dtypes, arity=2, linear=True)
define_ufunc("Conj", np.conjugate, linear=True)


def is_complex(x: Tensor) -> bool:
    """Whether the tensor has a complex dtype."""
    return x.dtype.kind == "c"


def from_parts(real: TensorLike, imag: TensorLike) -> Tensor:
    """The complex numbers that have these parts."""
    return apply("Complex", real, imag)


def _part(op_type: str, z: Tensor, put: Callable[[Tensor, Tensor], Tensor] | None) -> Tensor:
    def take(parent: Tensor) -> Tensor:
        return apply(op_type, parent)

    def locate(array: Array) -> Array:
        return array.imag if op_type == "Imag" and array.dtype.kind == "c" else array.real

    return as_view(take(z._without_view()), z, take, put, locate)


def real(x: TensorLike, /) -> Tensor:
    """The real part of each element. As in NumPy, writes to it reach `x`."""
    x = to_tensor(x)
    return _part("Real", x, lambda z, new: from_parts(new, imag(z))) if is_complex(x) else x


def imag(x: TensorLike, /) -> Tensor:
    """The imaginary part of each element. Writes to it reach `x`, or raise if that is real."""
    x = as_tensor(x)
    if is_complex(x):
        return _part("Imag", x, lambda z, new: from_parts(real(z), new))
    return _part("ZerosLike", x, None)


def conjugated(x: Tensor) -> Tensor:
    """`conj`, but a real tensor is returned as it is."""
    return apply("Conj", x) if is_complex(x) else x


def conj(x: TensorLike, /) -> Tensor:
    """The complex conjugate of each element."""
    x = as_tensor(x)
    return apply("Conj", x) if is_complex(x) else to_tensor(x, copy=True)


def abs_squared(x: Tensor) -> Tensor:
    """`abs(x) ** 2`, which is smooth at 0."""
    return real(x) ** 2 + imag(x) ** 2 if is_complex(x) else x**2
