"""Making a compiled `run` function callable from Python, through the entry in `runtime.ll`."""

import ctypes
import functools
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

import numpy as np

from unified.core.dtypes import uint8
from unified.core.process import lazy
from unified.core.spec import TensorSpec
from unified.native import jit
from unified.native.externals import addresses, capsule_address, python_function
from unified.native.program import Program
from unified.native.threads import pool_services

# Positions in NumPy's table of C functions, which its ABI fixes.
_NUMPY_API = {"PyArray_Type": 2, "PyArray_FromAny": 69, "PyArray_NewFromDescr": 94}
_METH_FASTCALL = 0x80
# Shorter runs keep the interpreter lock: getting it back can take longer than they do.
_LEAST_WORK_UNLOCKED = 100_000


class _MethodDef(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("code", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


class _Runtime:
    """The shared entry point, compiled once in each process."""

    def __init__(self) -> None:
        table = capsule_address(import_module("numpy._core._multiarray_umath")._ARRAY_API)
        numpy_api = ctypes.cast(table, ctypes.POINTER(ctypes.c_void_p))
        imports = {name: numpy_api[position] for name, position in _NUMPY_API.items()}
        self.services = jit.load_services("runtime.ll", imports, header_bytes=object.__basicsize__)
        self._method = _MethodDef(b"run", self.services["unified_entry"], _METH_FASTCALL, None)
        self._new_builtin = python_function(
            "PyCFunction_NewEx",
            ctypes.py_object,
            ctypes.c_void_p,
            ctypes.py_object,
            ctypes.c_void_p,
        )

    def bind(self, table: "_Table") -> Callable[..., Sequence[Any]]:
        builtin: Callable[..., Sequence[Any]] = self._new_builtin(
            ctypes.addressof(self._method), table, None
        )
        return builtin


_runtime = functools.cache(_Runtime)


class _Table(np.ndarray[Any, Any]):
    """The words of a `%Table`. It keeps alive what they point to."""

    owned: object


def _words(values: Sequence[int]) -> Any:
    return np.array(values, np.uintp)


def callable_for(
    program: Program, text: str, parameters: Sequence[TensorSpec], outputs: Sequence[TensorSpec]
) -> Callable[..., Sequence[Any]]:
    """A builtin that takes an array for each parameter, and gives a new one for each output."""
    if program.scratch_bytes > sys.maxsize:
        raise MemoryError(f"unable to allocate {program.scratch_bytes} bytes for temporary values")
    with lazy.lock:
        runtime = _runtime()
        services = runtime.services | (pool_services() if program.is_threaded else {})
    library = jit.load(text, services | addresses(text), ["run"])
    callbacks = program.callbacks

    def callback(number: int, table: int) -> None:
        function, count = callbacks[number]
        function((ctypes.c_size_t * count).from_address(table)[:])

    specs = [*parameters, *outputs, TensorSpec((program.scratch_bytes,), uint8)]
    shapes = [_words(spec.shape) for spec in specs]
    rows = _words(
        [
            word
            for spec, shape in zip(specs, shapes, strict=True)
            for word in (id(spec.dtype), spec.ndim, shape.ctypes.data)
        ]
    )
    constants = _words([array.ctypes.data for array in program.constants])
    # An object array releases what it points to, and may point to nothing.
    idle_scratch = np.empty(1, object)
    ctypes.c_void_p.from_address(idle_scratch.ctypes.data).value = None
    table = _words(
        [
            library.addresses["run"],
            len(parameters),
            len(outputs),
            *(array.ctypes.data for array in (rows, idle_scratch, constants)),
            id(callback),
            program.work >= _LEAST_WORK_UNLOCKED,
        ]
    ).view(_Table)
    table.owned = (
        runtime,
        library,
        callback,
        specs,
        shapes,
        rows,
        constants,
        program.constants,
        idle_scratch,
    )
    return runtime.bind(table)
