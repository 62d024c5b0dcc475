"""Python's own arithmetic, for tensors that stand for its numbers. It raises as CPython does."""

import cmath
import math
import operator
from collections.abc import Callable

import numpy as np

from unified.core.dims import differ
from unified.core.dtypes import SCALAR_DTYPES, DType, float64, int64
from unified.core.errors import RangeError
from unified.core.failures import failures_are_values
from unified.core.handles import ArrayHandle
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import apply, as_tensor
from unified.frontend.control.errors import check
from unified.frontend.values import integers
from unified.frontend.values.integers import GREATEST, LEAST, Int
from unified.frontend.values.known import as_python, has_value, is_plain
from unified.frontend.values.slots import Value
from unified.ops.effects.checks import UsersError, fail_unless

#: By the names that `source.expressions` gives them.
OPERATORS: dict[str, Callable[..., Value]] = {
    name: getattr(operator, f"__{name}__")
    for name in """add sub mul truediv floordiv mod pow matmul and or xor lshift rshift neg pos
    invert abs eq ne lt le gt ge""".split()  # noqa: SIM905
}
COMPARISONS = frozenset({"eq", "ne", "lt", "le", "gt", "ge"})
_EXACT_POWERS_OF_TEN = 22
# A little under 2 ** 63, for a test in floating point.
_SAFE_SIZE = 9.223372036854e18


def is_python_number(x: Value) -> bool:
    """Whether it is a bool, int, float or complex, or a tensor that stands for one."""
    return type(x) in SCALAR_DTYPES or (isinstance(x, Tensor) and x._handle.weak)


def _kind(x: Value) -> str:
    return str((x.dtype if isinstance(x, Tensor) else SCALAR_DTYPES[type(x)]).kind)


def as_number(x: Tensor, dtype: DType) -> Tensor:
    """One element, as a Python number of this dtype."""
    if differ(x.size, 1):
        raise TypeError("only an array of one element can be converted to a Python number")
    if x._handle.weak and x.dtype == dtype:
        return x
    return apply("Cast", apply("Reshape", x, shape=()) if x.shape else x, dtype=dtype, weak=True)


def in_python(function: Callable[..., Value], *operands: Value) -> Value:
    """Arithmetic on known numbers, whose errors `errstate` may turn into NaN."""
    try:
        return function(*operands)
    except (ArithmeticError, ValueError):
        is_of_floats = function.__module__ == "math" or float in map(type, operands)
        if failures_are_values() and (is_of_floats or function is operator.truediv):
            return math.nan
        raise


def has_not_failed(result: Tensor) -> bool:
    """Whether a float is at hand and finite. None that Python would raise for is."""
    handle = result.handle
    return isinstance(handle, ArrayHandle) and cmath.isfinite(handle.value)


def unless_failing(holds: Tensor | bool, value: Tensor, error: Exception) -> Tensor:
    """A Python float where a condition holds. Otherwise the error, or NaN under `errstate`."""
    if holds is True:
        return value
    checked = fail_unless(as_tensor(holds), value, str(error), error=UsersError(error, True))
    return as_number(checked, value.dtype)


def _overflow() -> RangeError:
    return RangeError("a traced Python integer has only 64 bits; use a float")


def _fits(x: Int) -> bool:
    low, high = integers.bounds(x)
    return low >= LEAST and high <= GREATEST


def _compare(compare: Callable[[Value, Value], Value], a: Int, b: Int) -> Tensor | bool:
    answer = integers.decided(compare, a, b)
    return compare(a, b) if answer is None else answer


def _integer_power(a: Int, b: Int) -> Value:
    low = integers.bounds(b)[0]
    if LEAST // 4 < low < 0:  # Some of the results are fractions.
        return _power(_as_float(a), _as_float(b))
    check(
        _compare(operator.ge, b, 0),
        ValueError("a traced integer has a negative power; use a float"),
    )
    if isinstance(b, int) and b <= 2:
        if b == 2:
            return _of_integers("mul", a, a)
        return a if b == 1 else 1
    check(abs(_as_float(a)) ** _as_float(b) < _SAFE_SIZE, _overflow())
    return a**b


def _as_float(x: Value) -> Value:
    return as_number(x, float64) if isinstance(x, Tensor) else float(x)


def _of_integers(name: str, a: Int, b: Int) -> Value:
    result: Value
    if name in ("add", "sub"):
        result = (integers.add if name == "add" else integers.subtract)(a, b)
        if not _fits(result) and result is not a and result is not b:
            shrinks = _compare(operator.gt if name == "sub" else operator.lt, b, 0)
            check((result < a) == shrinks, _overflow())
    elif name == "mul":
        if not _fits(result := integers.multiply(a, b)):
            check(abs(_as_float(a) * _as_float(b)) < _SAFE_SIZE, _overflow())
    elif name in ("floordiv", "mod"):
        check(_compare(operator.ne, b, 0), ZeroDivisionError("integer division or modulo by zero"))
        result = (integers.remainder if name == "mod" else integers.floor_divide)(a, b)
    elif name == "pow":
        result = _integer_power(a, b)
    else:
        if name in ("lshift", "rshift"):
            check(_compare(operator.ge, b, 0), ValueError("negative shift count"))
        result = OPERATORS[name](a, b)
        if name == "lshift":
            check(result >> b == a, _overflow())
    return result


def _power(a: Value, b: Value) -> Value:
    if has_not_failed(result := a**b):
        return result
    if not (isinstance(b, int | float) and b >= 0):
        message = "0.0 cannot be raised to a negative power"
        result = unless_failing((a != 0) | (b >= 0) | (b != b), result, ZeroDivisionError(message))
    if _kind(b) == "f" and not (isinstance(b, float) and b.is_integer()):
        error = ValueError("a negative number to a fractional power is complex; write complex(x)")
        result = unless_failing(~(as_tensor(a < 0) & (b - np.floor(b) > 0)), result, error)
    is_too_large = np.isinf(result) & np.isfinite(a) & np.isfinite(b)
    return unless_failing(~is_too_large, result, OverflowError("Numerical result out of range"))


def arithmetic(name: str, a: Value, b: Value) -> Value:
    """An operator on two Python numbers, of which at least one is a tensor."""
    if all(is_plain(x) for x in (a, b) if isinstance(x, Tensor)):
        return in_python(
            OPERATORS[name], *(as_python(x) if isinstance(x, Tensor) else x for x in (a, b))
        )
    kinds = {_kind(a), _kind(b)}
    is_logical = kinds == {"b"} and name in ("and", "or", "xor")
    if kinds <= {"b", "i"} and name != "truediv" and not is_logical:
        a, b = to_int(a), to_int(b)
        return _compare(OPERATORS[name], a, b) if name in COMPARISONS else _of_integers(name, a, b)
    a, b = (float(x) if type(x) is int and not LEAST <= x <= GREATEST else x for x in (a, b))
    if name == "pow" and "c" not in kinds:
        return _power(_as_float(a), b)
    result = OPERATORS[name](a, b)
    if name in ("truediv", "floordiv", "mod") and not has_not_failed(result):
        is_nonzero = _compare(operator.ne, b, 0) if _kind(b) == "i" else b != 0
        return unless_failing(is_nonzero, result, ZeroDivisionError("division by zero"))
    return result


def unary(name: str, x: Tensor) -> Value:
    """`-x`, `+x`, `~x` or `abs(x)`, of a Python number."""
    if _kind(x) not in "bi":
        return OPERATORS[name](x)
    number = to_int(x)
    if name == "pos":
        return number
    opposite = _of_integers("sub", -1 if name == "invert" else 0, number)
    return integers.maximum(integers.maximum(number, opposite), 0) if name == "abs" else opposite


def to_int(x: Value) -> Int:
    """`int(x)`."""
    if not isinstance(x, Tensor):
        return int(x)
    if x.dtype == int64 and x._handle.weak and not is_plain(x):
        return x
    if has_value(x):
        return int(x.item())
    if x.dtype.kind == "b":
        return integers.with_bounds(as_number(x, int64), 0, 1)
    if x.dtype.kind == "f":
        check(x == x, ValueError("cannot convert float NaN to integer"))
        check(abs(as_number(x, float64)) < _SAFE_SIZE, _overflow())
    return integers.as_int(x) if integers.is_integer(x) else as_number(x, int64)


def _halves(x: Value) -> tuple[Value, Value]:
    """Two floats of 26 bits that add up to `x`, so that their products are exact (Dekker)."""
    scaled = x * (2.0**27 + 1)
    high = scaled - (scaled - x)
    return high, x - high


def round_float(x: Tensor, digits: int) -> Value:
    """Python's `round(x, digits)`. NumPy scales first, which makes a tie of 2.675 at two digits."""
    if not 0 < digits <= _EXACT_POWERS_OF_TEN:
        return round(x, digits)
    scale = 10.0**digits
    scaled, (a, b), (c, d) = x * scale, _halves(x), _halves(scale)
    error, below = a * c - scaled + a * d + b * c + b * d, np.floor(scaled)
    is_false_tie = (scaled - below == 0.5) & (error != 0)
    return np.where(is_false_tie, (below + (error > 0)) / scale, round(x, digits))
