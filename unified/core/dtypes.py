"""The supported dtypes, which are NumPy's own."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from unified.core.errors import DTypeError

DType: TypeAlias = np.dtype[Any]

bool_: DType = np.dtype(np.bool_)
int8: DType = np.dtype(np.int8)
int16: DType = np.dtype(np.int16)
int32: DType = np.dtype(np.int32)
int64: DType = np.dtype(np.int64)
uint8: DType = np.dtype(np.uint8)
uint16: DType = np.dtype(np.uint16)
uint32: DType = np.dtype(np.uint32)
uint64: DType = np.dtype(np.uint64)
float16: DType = np.dtype(np.float16)
float32: DType = np.dtype(np.float32)
float64: DType = np.dtype(np.float64)
complex64: DType = np.dtype(np.complex64)
complex128: DType = np.dtype(np.complex128)

SUPPORTED = frozenset(np.dtype(code) for code in "?bhiqBHIQefdFD")
SCALAR_DTYPES: dict[type, DType] = {bool: bool_, int: int64, float: float64, complex: complex128}

_KIND_NAMES = {
    "U": "strings",
    "S": "strings",
    "T": "strings",
    "O": "Python objects",
    "M": "dates",
    "m": "durations",
    "V": "structured records, or numbers of a type that NumPy lacks",
}


def as_dtype(value: DTypeLike) -> DType:
    """The supported dtype, in native byte order, that `value` names."""
    try:
        dtype: DType = np.dtype(value)
    except (TypeError, ValueError, SyntaxError):
        raise DTypeError(f"{value!r} is not a dtype; give one such as un.float32") from None
    if dtype in SUPPORTED:
        return dtype
    if not dtype.isnative:
        return as_dtype(dtype.newbyteorder())
    what = _KIND_NAMES.get(dtype.kind, "extended precision")
    raise DTypeError(
        f"a tensor cannot hold {what} (dtype {dtype}); convert to bool, integers or floats first"
    )


def is_inexact(dtype: DType) -> bool:
    """Whether values of this dtype can have a derivative."""
    return dtype.kind in "fc"
