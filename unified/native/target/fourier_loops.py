"""The C loops of NumPy's Fourier transforms, which run pocketfft.

A loop is `void loop(ptr operands, ptr sizes, ptr strides, ptr data)`, as that of any generalised
ufunc is. That much is public, but the module that holds these ufuncs is not, so each is checked.
"""

import ctypes
from typing import NamedTuple

import numpy as np

from unified.core.process import lazy

MODULE = "numpy.fft._pocketfft_umath"
# Each takes a row and a factor, and gives a row.
_SIGNATURES = ("(n),()->(m)", "(m),()->(n)")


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


class FourierLoop(NamedTuple):
    """One loop of one ufunc."""

    ufunc: str
    #: The letters of the dtypes of its three operands, such as "DdD".
    types: str

    def addresses(self) -> tuple[int, int] | None:
        """Of the loop, and of its `data` or else 0. None if this NumPy has no such loop."""
        try:
            ufunc = getattr(lazy.load(MODULE), self.ufunc)
        except (ImportError, AttributeError):
            return None
        types = f"{self.types[:2]}->{self.types[2]}"
        if not isinstance(ufunc, np.ufunc) or ufunc.signature not in _SIGNATURES:
            return None
        fields = _Ufunc.from_address(id(ufunc) + object.__basicsize__)
        counts = fields.nin, fields.nout, fields.nargs, fields.ntypes
        if counts != (2, 1, 3, ufunc.ntypes) or types not in ufunc.types or not fields.functions:
            return None
        position = ufunc.types.index(types)
        loop, data = fields.functions[position], fields.data[position] if fields.data else None
        return (loop, data or 0) if loop else None

    def name(self, which: str) -> str:
        """The name of its "loop" or its "data" in `MODULE`, as `externals` has it."""
        return f"{self.ufunc}_{self.types}_{which}"


def address_of(name: str) -> int:
    """The address that a `FourierLoop.name` stands for."""
    ufunc, types, which = name.rsplit("_", 2)
    addresses = FourierLoop(ufunc, types).addresses()
    assert addresses is not None
    return addresses[which == "data"]
