"""C functions that SciPy exports for compiled code: special functions, BLAS and LAPACK.

Code refers to them by name, and gets their addresses when it is linked.
"""

import ctypes
import re
from collections.abc import Callable
from typing import Any

from unified.core.process import lazy

_SYMBOL = re.compile(r'@"((scipy\.[\w.]+):(\w+))"')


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


def addresses(text: str) -> dict[str, int]:
    """The address of each such function that some LLVM IR names."""
    return {
        whole: capsule_address(lazy.load(module).__pyx_capi__[name])
        for whole, module, name in set(_SYMBOL.findall(text))
    }
