"""Making a compiled `run` function callable from Python, through the entry in `entry.ll`."""

import ctypes
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from unified.core.dtypes import uint8
from unified.core.handles import Array
from unified.core.process import lazy
from unified.core.spec import TensorSpec
from unified.formulas.sizes import fixed_shape
from unified.native.runtime import jit
from unified.native.runtime.binary import Binary
from unified.native.runtime.host import host_function
from unified.native.runtime.threads import pool_services
from unified.native.target import externals, tuning
from unified.native.target.externals import numpy_api_address, python_function

# Positions in NumPy's table of C functions, which its ABI fixes.
_NUMPY_API = {"PyArray_Type": 2, "PyArray_FromAny": 69, "PyArray_NewFromDescr": 94}
_METH_FASTCALL = 0x80


class _MethodDef(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("code", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


def entry_text() -> str:
    """The entry point's IR for this build of Python."""
    return jit.filled_in(
        "entry.ll",
        header_bytes=object.__basicsize__,
        class_offset=object.__basicsize__ - ctypes.sizeof(ctypes.c_void_p),  # It ends the header.
        shelves=tuning.MOST_KEPT_HISTORIES,
        most_kept_bytes=tuning.MOST_KEPT_HISTORY_BYTES,
    )


class _Runtime:
    """The shared entry point, compiled once in each process."""

    def __init__(self) -> None:
        imports = {name: numpy_api_address(position) for name, position in _NUMPY_API.items()}
        self.services = jit.load_services(entry_text(), imports)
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


def _words(values: Sequence[int]) -> Array:
    return np.array(values, np.uintp)


def link(binary: Binary) -> jit.Library:
    """Load a binary's code, with the services and the outside functions that it calls."""
    with lazy.lock:
        services = _runtime().services | (pool_services() if binary.is_threaded else {})
    imports = services | {name: externals.address_of(name) for name in binary.externals}
    return jit.load(binary.code, imports, ["run"])


def callable_for(
    binary: Binary,
    library: jit.Library,
    parameters: Sequence[TensorSpec],
    outputs: Sequence[TensorSpec],
) -> Callable[..., Sequence[Any]]:
    """A builtin that takes an array for each parameter, and gives a new one for each output."""
    runtime = _runtime()  # Linking has made it.
    callbacks = [(host_function(each), count) for each, count in binary.callbacks]
    arrays = [np.require(array, requirements=("C", "A")) for array in binary.constants]

    def callback(number: int, table: int) -> None:
        function, count = callbacks[number]
        function((ctypes.c_size_t * count).from_address(table)[:])

    specs = [*parameters, *outputs, TensorSpec((binary.scratch_bytes,), uint8)]
    shapes = [_words(fixed_shape(spec.shape)) for spec in specs]
    rows = _words(
        [
            word
            for spec, shape in zip(specs, shapes, strict=True)
            for word in (id(spec.dtype), spec.ndim, shape.ctypes.data)
        ]
    )
    constants = _words([array.ctypes.data for array in arrays])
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
            binary.is_long,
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
        arrays,
        idle_scratch,
    )
    return runtime.bind(table)
