"""The C loops of ufuncs: `void loop(ptr operands, ptr sizes, ptr strides, ptr data)`.

That much is public, but the modules that hold the ufuncs are not, so each is checked.
"""

import ctypes
from typing import NamedTuple

import numpy as np

from unified.core.process import lazy


class _Ufunc(ctypes.Structure):
    """The first fields of a `PyUFuncObject`, after Python's header."""

    _fields_ = (
        ("nin", ctypes.c_int),
        ("nout", ctypes.c_int),
        ("nargs", ctypes.c_int),
        ("identity", ctypes.c_int),
        ("functions", ctypes.POINTER(ctypes.c_void_p)),
        ("data", ctypes.POINTER(ctypes.c_void_p)),
        ("ntypes", ctypes.c_int),
    )


def find_ufunc(module: str, name: str) -> np.ufunc | None:
    """The ufunc of this name, if this version of the library has it there."""
    try:
        ufunc = getattr(lazy.load(module), name)
    except (ImportError, AttributeError):
        return None
    return ufunc if isinstance(ufunc, np.ufunc) else None


class UfuncLoop(NamedTuple):
    """One loop of one ufunc."""

    module: str
    ufunc: str
    #: The letters of the dtypes of its inputs and then its outputs, such as "DdD".
    types: str

    def addresses(self) -> tuple[int, int] | None:
        """Of the loop, and of its `data` or else 0. None if there is no such loop."""
        if (ufunc := find_ufunc(self.module, self.ufunc)) is None:
            return None
        types = f"{self.types[: ufunc.nin]}->{self.types[ufunc.nin :]}"
        fields = _Ufunc.from_address(id(ufunc) + object.__basicsize__)
        counts = fields.nin, fields.nout, fields.nargs, fields.ntypes
        if counts != (ufunc.nin, ufunc.nout, ufunc.nargs, ufunc.ntypes):
            return None
        if types not in ufunc.types or not fields.functions:
            return None
        position = ufunc.types.index(types)
        loop, data = fields.functions[position], fields.data[position] if fields.data else None
        return (loop, data or 0) if loop else None

    def name(self, which: str) -> str:
        """The name of its "loop" or its "data" in its module, as `externals` has it."""
        return f"{self.ufunc}_{self.types}_{which}"


def address_of(module: str, name: str) -> int:
    """The address that a `UfuncLoop.name` stands for."""
    ufunc, types, which = name.rsplit("_", 2)
    addresses = UfuncLoop(module, ufunc, types).addresses()
    assert addresses is not None
    loop, data = addresses
    return data if which == "data" else loop
