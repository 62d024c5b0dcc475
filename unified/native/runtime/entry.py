"""Making a compiled `run` function callable from Python, through the entry in `entry.ll`."""

import ctypes
import functools
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

import numpy as np

from unified.core.dtypes import uint8
from unified.core.handles import Array
from unified.core.process import lazy
from unified.core.spec import TensorSpec
from unified.formulas.sizes import fixed_shape
from unified.graph.executor import Clock
from unified.native.emit.program import Program
from unified.native.plan import Plan
from unified.native.runtime import jit
from unified.native.runtime.host import host_function
from unified.native.runtime.threads import pool_services
from unified.native.target import externals, tuning
from unified.native.target.externals import capsule_address, python_function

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
        shelves=tuning.MOST_KEPT_HISTORIES,
        most_kept_bytes=tuning.MOST_KEPT_HISTORY_BYTES,
    )


class _Runtime:
    """The shared entry point, compiled once in each process."""

    def __init__(self) -> None:
        table = capsule_address(import_module("numpy._core._multiarray_umath")._ARRAY_API)
        numpy_api = ctypes.cast(table, ctypes.POINTER(ctypes.c_void_p))
        imports = {name: numpy_api[position] for name, position in _NUMPY_API.items()}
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


def callable_for(
    plan: Plan,
    program: Program,
    parameters: Sequence[TensorSpec],
    outputs: Sequence[TensorSpec],
    clock: Clock | None,
) -> Callable[..., Sequence[Any]]:
    """A builtin that takes an array for each parameter, and gives a new one for each output."""
    if plan.scratch_bytes > sys.maxsize:
        raise MemoryError(f"unable to allocate {plan.scratch_bytes} bytes for temporary values")
    with lazy.lock:
        runtime = _runtime()
        services = runtime.services | (pool_services() if plan.is_threaded else {})
    imports = services | externals.addresses(program.text)
    library = jit.load(program.units, imports, ["run"])
    callbacks = [(host_function(each, clock), count) for each, count in program.callbacks]

    def callback(number: int, table: int) -> None:
        function, count = callbacks[number]
        function((ctypes.c_size_t * count).from_address(table)[:])

    specs = [*parameters, *outputs, TensorSpec((plan.scratch_bytes,), uint8)]
    shapes = [_words(fixed_shape(spec.shape)) for spec in specs]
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
            plan.work >= tuning.LEAST_WORK_UNLOCKED or program.progress is not None,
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
