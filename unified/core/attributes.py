"""How an op declares an attribute, and the checks that many ops share.

Shape rules and back ends trust the library's own functions to pass sound attributes, so applying an
op runs none of these checks. A file is not trusted: they run on saving and on loading.
"""

import math
import re
import string
from collections.abc import Callable
from typing import TypeAlias, TypeVar

import numpy as np
from attrs import frozen

from unified.core import errors
from unified.core.dims import Dim
from unified.core.dtypes import DType, as_dtype
from unified.core.errors import FileFormatError

T = TypeVar("T")

#: Gives a value in its plain form, such as an `int` for a NumPy integer, or raises.
Check: TypeAlias = Callable[[object], T]

#: The default of an attribute that has none.
REQUIRED = object()

MOST_AXES = 64
LARGEST_SIZE = 2**63 - 1
_HIGHEST_ORDER = 2**16
_PLAIN_FIELD = r"\d*(\[\d+\]|\.(shape|dtype|ndim|size|real|imag|T)\b)*"

_BUILT_IN_ERRORS = [Exception, ArithmeticError, AssertionError, FloatingPointError, IndexError]
_BUILT_IN_ERRORS += [KeyError, LookupError, NotImplementedError, OverflowError, RuntimeError]
_BUILT_IN_ERRORS += [TypeError, UnboundLocalError, ValueError, ZeroDivisionError]
#: The classes that an attribute may name, by name.
ERRORS: dict[str, type[Exception]] = {
    kind.__name__: kind
    for kind in (*_BUILT_IN_ERRORS, *vars(errors).values())
    if isinstance(kind, type) and issubclass(kind, Exception)
}


@frozen
class Attribute:
    """One attribute of an op."""

    #: Without a check it has no form in a file, so its op can be neither saved nor loaded.
    check: Check[object] | None = None
    default: object = REQUIRED


def expect(holds: object, problem: str) -> None:
    """Raise unless something holds of what is being read or written."""
    if not holds:
        raise FileFormatError(problem)


def expect_type(value: object, kind: type[T]) -> T:
    """`value`, which has to be of exactly this type."""
    if type(value) is not kind:
        raise FileFormatError(f"expected the type {kind.__name__}, but found {value!r:.60}")
    return value


def integer_in(low: float, high: float) -> Check[int]:
    """The check for an integer from `low` to `high`, both included."""

    def check(value: object) -> int:
        number = expect_type(int(value) if isinstance(value, np.integer) else value, int)
        expect(low <= number <= high, f"{number} is not from {low} to {high}")
        return number

    return check


def one_of(*choices: str) -> Check[str]:
    """The check for one of these strings."""

    def check(value: object) -> str:
        text = check_text(value)
        expect(text in choices, f"{value!r:.60} is not one of {', '.join(choices)}")
        return text

    return check


def or_unknown(check: Check[T]) -> Check[T | Dim]:
    """The same check, which also lets an unknown size pass."""
    return lambda value: value if type(value) is Dim else check(value)


def or_none(check: Check[T]) -> Check[T | None]:
    """The same check, which also lets None pass."""
    return lambda value: None if value is None else check(value)


def tuple_of(check: Check[T]) -> Check[tuple[T, ...]]:
    """The check for a tuple or list, each of whose items passes `check`."""
    return lambda value: tuple(
        map(check, value if type(value) is list else expect_type(value, tuple))
    )


def check_flag(value: object) -> bool:
    """A boolean, 0 or 1."""
    return bool(value if isinstance(value, bool | np.bool_) else integer_in(0, 1)(value))


def check_text(value: object) -> str:
    """A string."""
    return expect_type(value, str)


def check_template(value: object) -> str:
    """Only plain fields, as `str.format` follows any attribute and pads to any width."""
    text = check_text(value)
    for _, field, layout, _ in string.Formatter().parse(text):
        expect(
            re.fullmatch(_PLAIN_FIELD, field or "") and not re.search(r"\{|\d{4}", layout or ""),
            f"the fields of {value!r:.60} should be plain ones, such as {{}} or {{0:.3f}}",
        )
    return text


def check_dtype(value: object) -> DType:
    """A dtype or a scalar type."""
    if not isinstance(value, np.dtype | type):
        raise FileFormatError(f"{value!r:.60} is not a dtype")
    return as_dtype(value)


def check_error(value: object) -> type[Exception]:
    """One of the library's error classes or Python's; for the user's own, the nearest of those."""
    for base in getattr(getattr(value, "kind", value), "__mro__", ()):
        if (kind := ERRORS.get(base.__name__)) and issubclass(kind, base):
            return kind
    raise FileFormatError(f"{value!r:.60} is not in un.errors")


check_axis = integer_in(-MOST_AXES, MOST_AXES - 1)
check_axis_from_front = integer_in(0, MOST_AXES - 1)
check_count = integer_in(0, LARGEST_SIZE)
check_size = or_unknown(check_count)
check_shape = tuple_of(check_size)
#: The order of a derivative or of a special function, or a power.
check_order = integer_in(0, _HIGHEST_ORDER)
# A slice is cut to its axis before it is used, so its ends may be anything.
_check_position = or_none(or_unknown(integer_in(-math.inf, math.inf)))


def _check_key_entry(value: object) -> object:
    if type(value) is not tuple:
        return _check_position(value)
    expect(len(value) == 3, "a slice has a start, a stop and a step")
    return tuple_of(_check_position)(value)


#: A basic index: see `shapes.Key`.
check_key = tuple_of(_check_key_entry)


def _check_reduced_axes(value: object) -> tuple[int, ...] | int | None:
    if isinstance(value, tuple | list):
        return tuple_of(check_axis)(value)
    return or_none(check_axis)(value)


#: The attributes of every op of `Kind.REDUCTION`.
REDUCTION_ATTRIBUTES = {
    "axis": Attribute(_check_reduced_axes, default=None),
    "keepdims": Attribute(check_flag, default=False),
}
