"""The modules `math` and `cmath`, on traced numbers. They raise as CPython's do."""

import cmath
import functools
import math
from collections.abc import Callable

import numpy as np

from unified.core.dtypes import bool_, complex128, float64
from unified.core.tensor import Tensor
from unified.core.tensor.tensor import library
from unified.frontend.python.numbers import (
    arithmetic,
    as_number,
    has_not_failed,
    in_python,
    to_int,
    unless_failing,
)
from unified.frontend.values.arrays import operand
from unified.frontend.values.known import if_plain
from unified.frontend.values.slots import Value
from unified.ops.math.logic import logical_not

_Function = Callable[..., Value]


def _special(name: str) -> _Function:
    return lambda x: getattr(library.namespace.special, name)(x)


def _checked(
    function: _Function,
    outside: _Function | None = None,
    *,
    overflows: bool = False,
) -> _Function:
    """A function of floats. `outside` tells the operands that are not in its domain."""

    def compute(*operands: Value) -> Tensor:
        floats = [as_number(x, float64) if isinstance(x, Tensor) else float(x) for x in operands]
        result = as_number(function(*floats), float64)
        if has_not_failed(result):
            return result
        if outside is not None:
            is_inside = logical_not(outside(*floats))
            result = unless_failing(is_inside, result, ValueError("math domain error"))
        if overflows:
            is_too_large = functools.reduce(
                np.logical_and, map(np.isfinite, floats), np.isinf(result)
            )
            result = unless_failing(
                logical_not(is_too_large), result, OverflowError("math range error")
            )
        return result

    return compute


def _is_pole(x: Value) -> Value:
    return (x <= 0) & (x == np.floor(x))


def _log(x: Value, *base: Value) -> Value:
    logarithms = [_LOG(y) if isinstance(y, Tensor) else in_python(math.log, y) for y in (x, *base)]
    return arithmetic("truediv", *logarithms) if base else logarithms[0]


def _whole(function: _Function) -> _Function:
    return lambda x: to_int(function(x) if x.dtype.kind == "f" else x)


def _test(function: _Function) -> _Function:
    return lambda *operands, **options: as_number(function(*operands, **options), bool_)


def _is_close(a: Value, b: Value, *, rel_tol: Value = 1e-9, abs_tol: Value = 0.0) -> Value:
    room = np.maximum(rel_tol * np.maximum(abs(a), abs(b)), abs_tol)
    return (a == b) | (np.isfinite(a) & np.isfinite(b) & (abs(a - b) <= room))


def _of_complex(function: _Function) -> _Function:
    return lambda z: as_number(result := function(as_number(z, complex128)), result.dtype)


_LOG = _checked(np.log, lambda x: x <= 0)
_ALWAYS_DEFINED = "atan atan2 tanh asinh fabs copysign cbrt degrees radians".split()  # noqa: SIM905

_ON_TENSORS: dict[_Function, _Function] = {
    **{getattr(math, name): _checked(getattr(np, name)) for name in _ALWAYS_DEFINED},
    **{getattr(math, x): _checked(getattr(np, x), np.isinf) for x in ("sin", "cos", "tan")},
    **{getattr(math, x): _checked(getattr(np, x), lambda x: abs(x) > 1) for x in ("asin", "acos")},
    **{getattr(math, x): _checked(getattr(np, x), lambda x: x <= 0) for x in ("log2", "log10")},
    **{
        getattr(math, name): _checked(getattr(np, name), overflows=True)
        for name in ("exp", "exp2", "expm1", "sinh", "cosh")
    },
    **{getattr(math, name): _whole(getattr(np, name)) for name in ("floor", "ceil", "trunc")},
    **{getattr(math, name): _test(getattr(np, name)) for name in ("isnan", "isinf", "isfinite")},
    **{
        getattr(cmath, name): _of_complex(getattr(np, name))
        for name in ("exp", "log", "sqrt", "sin", "cos", "tan", "sinh", "cosh", "tanh")
    },
    cmath.phase: _of_complex(np.angle),
    math.log: _log,
    math.log1p: _checked(np.log1p, lambda x: x <= -1),
    math.sqrt: _checked(np.sqrt, lambda x: x < 0),
    math.acosh: _checked(np.acosh, lambda x: x < 1),
    math.atanh: _checked(np.atanh, lambda x: abs(x) >= 1),
    math.hypot: _checked(lambda *xs: functools.reduce(np.hypot, xs, 0.0)),
    math.fmod: _checked(np.fmod, lambda x, y: np.isinf(x) | (y == 0)),
    math.pow: _checked(
        np.power,
        lambda x, y: ((x == 0) & (y < 0)) | ((x < 0) & (y - np.floor(y) > 0)),
        overflows=True,
    ),
    math.erf: _checked(_special("erf")),
    math.erfc: _checked(_special("erfc")),
    math.gamma: _checked(_special("gamma"), _is_pole, overflows=True),
    math.lgamma: _checked(_special("gammaln"), _is_pole),
    math.isclose: _test(_is_close),
}


def _on_any(function: _Function, on_tensors: _Function) -> _Function:
    def compute(*operands: Value, **options: Value) -> Value:
        operands = tuple(if_plain(operand(x)) for x in operands)
        if any(isinstance(x, Tensor) for x in (*operands, *options.values())):
            return on_tensors(*operands, **options)
        return function(*operands, **options) if options else in_python(function, *operands)

    return compute


#: What stands for each function.
FUNCTIONS = {function: _on_any(function, ours) for function, ours in _ON_TENSORS.items()}
