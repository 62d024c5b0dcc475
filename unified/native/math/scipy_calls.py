"""Calls of the C code behind `scipy.special`, for the functions that have no formula."""

import functools
from collections.abc import Sequence

import numpy as np

from unified.core.dtypes import float64, int32
from unified.native.ir.expr import Call, Expr, UfuncCall, const
from unified.native.math.exact import cast
from unified.native.math.registry import NoFormulaError
from unified.native.target import externals
from unified.native.target.ufunc_loops import UfuncLoop, find_ufunc

_FUNCTIONS = "scipy.special.cython_special"


@functools.cache
def _symbol(name: str, arity: int) -> str | None:
    """The version of a function that works on doubles. Cython numbers the versions in a prefix."""
    signature = f"double ({'double, ' * arity}int __pyx_skip_dispatch)"
    for exported, found in externals.exports(_FUNCTIONS).items():
        if found == signature and exported.removeprefix("__pyx_fuse").lstrip("_0123456789") == name:
            return externals.symbol(_FUNCTIONS, exported)
    return None


def _loop(name: str, result: str) -> UfuncLoop:
    """The ufunc's loop in double precision that gives results of this type."""
    ufunc = find_ufunc(externals.SPECIAL_UFUNCS, name)
    for types in ufunc.types if ufunc else ():
        loop = UfuncLoop(externals.SPECIAL_UFUNCS, name, types.replace("->", ""))
        if types.endswith(result) and {*loop.types} <= {*"dDl"} and loop.addresses():
            return loop
    raise NoFormulaError


def call_scipy(name: str, *operands: Expr, part: int = 0) -> Expr:
    """One result of a real function.

    SciPy exports most as plain C functions. The others go through their ufunc, which costs more.
    """
    if symbol := _symbol(name, len(operands)):
        arguments = [*(cast(x, float64) for x in operands), const(0, int32)]
        return cast(Call(symbol, float64, arguments), operands[0].dtype)
    loop = _loop(name, "d")
    arguments = [cast(x, np.dtype(kind)) for x, kind in zip(operands, loop.types, strict=False)]
    return cast(UfuncCall(loop, part, arguments), operands[0].dtype)


def call_complex_scipy(name: str, operands: Sequence[Sequence[Expr]]) -> list[Expr]:
    """The two parts of a complex function's result, from those of each operand."""
    loop, arguments = _loop(name, "D"), []
    for (real, imag), kind in zip(operands, loop.types, strict=False):
        if kind == "D":
            arguments += [cast(real, float64), cast(imag, float64)]
        else:
            arguments.append(cast(real, np.dtype(kind)))
    return [UfuncCall(loop, part, arguments) for part in (0, 1)]
