"""C functions that SciPy and NumPy export: special functions, BLAS, LAPACK, sorts and FFTs.

Code refers to them by name, and gets their addresses when it is linked.
"""

import ctypes
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from unified.core.dtypes import DType
from unified.core.process import lazy
from unified.native.target import fourier_loops, ufunc_loops

SPECIAL_UFUNCS = "scipy.special._ufuncs"
_SYMBOL = re.compile(r'@"([\w.]+:\w+)"')
_SORTS = "numpy.sort"
# Places that NumPy 2 keeps fixed: of `_PyDataType_GetArrFuncs` in its table of functions, and of
# the quick sort in the `PyArray_ArrFuncs` which that gives.
_GET_FUNCTIONS_OF_DTYPE, _QUICK_SORT = 365, 33


def python_function(name: str, result: type[Any], *parameters: type[Any]) -> Callable[..., Any]:
    """A function of Python's C interface."""
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


_capsule_name = python_function("PyCapsule_GetName", ctypes.c_char_p, ctypes.py_object)
_capsule_pointer = python_function(
    "PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p
)


def capsule_address(capsule: object) -> int:
    """The pointer that a capsule holds."""
    return int(_capsule_pointer(capsule, _capsule_name(capsule)))


def exports(module: str) -> dict[str, str]:
    """The C signature of each function of a Cython module, such as `scipy.linalg.cython_lapack`."""
    capsules = lazy.load(module).__pyx_capi__
    return {name: _capsule_name(capsule).decode() for name, capsule in capsules.items()}


def symbol(module: str, name: str) -> str:
    """How LLVM IR names one of those functions."""
    return f'@"{module}:{name}"'


def numpy_api_address(position: int) -> int:
    """The pointer at this position in the table of NumPy's C interface."""
    table = capsule_address(lazy.load("numpy._core._multiarray_umath")._ARRAY_API)
    return int(ctypes.cast(table, ctypes.POINTER(ctypes.c_void_p))[position])


def _sort_address(dtype: DType) -> int:
    signature = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_void_p), ctypes.py_object)
    functions_of = signature(numpy_api_address(_GET_FUNCTIONS_OF_DTYPE))
    return int(functions_of(dtype)[_QUICK_SORT] or 0)


def can_sort(dtype: DType) -> bool:
    """Whether NumPy lists a sort for this dtype."""
    return np.__version__.startswith("2.") and _sort_address(dtype) != 0


def sort_symbol(dtype: DType) -> str:
    """How LLVM IR names that `i32 sort(ptr elements, i64 count, ptr unused)`. It is not stable."""
    return symbol(_SORTS, dtype.name)


def _address(module: str, name: str) -> int:
    if module == _SORTS:
        return _sort_address(np.dtype(name))
    if module in (fourier_loops.MODULE, SPECIAL_UFUNCS):
        return ufunc_loops.address_of(module, name)
    return capsule_address(lazy.load(module).__pyx_capi__[name])


def named_in(text: str) -> list[str]:
    """The name of each such function that some LLVM IR has."""
    return sorted(set(_SYMBOL.findall(text)))


def address_of(name: str) -> int:
    """Where the function of such a name lies in this process."""
    return _address(*name.split(":"))
