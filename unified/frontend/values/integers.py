"""Arithmetic on traced integers that keeps track of their bounds.

With `i` in `range(n - 2)`, it follows that `a[i]` needs no check, that `i + 1` cannot overflow, and
that `a[i : i + 3]` has three elements. Each integer is a sum of multiples of atoms, and each atom
has bounds. The functions here take Python's integers and tensors alike, and check nothing.
"""

import functools
import operator
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import TypeAlias

import numpy as np
from attrs import frozen

from unified.core.dtypes import int64
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import apply

#: A Python integer, or a tensor that stands for one.
Int: TypeAlias = int | Tensor

LEAST, GREATEST = -(2**63), 2**63 - 1


@frozen(eq=False)
class _Atom:
    low: int
    high: int


@frozen
class Sum:
    """`constant`, plus each atom times its factor."""

    constant: int
    terms: Mapping[_Atom, int]

    def __add__(self, other: "Sum") -> "Sum":
        terms = {
            x: self.terms.get(x, 0) + other.terms.get(x, 0) for x in {*self.terms, *other.terms}
        }
        return Sum(self.constant + other.constant, {x: k for x, k in terms.items() if k})

    def __mul__(self, factor: int) -> "Sum":
        return Sum(self.constant * factor, {x: k * factor for x, k in self.terms.items() if factor})

    def __sub__(self, other: "Sum") -> "Sum":
        return self + other * -1

    @property
    def bounds(self) -> tuple[int, int]:
        """Its least and greatest values."""
        ends = [sorted((k * x.low, k * x.high)) for x, k in self.terms.items()]
        return self.constant + sum(x[0] for x in ends), self.constant + sum(x[1] for x in ends)


# By the id of each tensor, as long as that lives. A scalar never changes.
_sums: dict[int, tuple[weakref.ref[Tensor], Sum]] = {}


def _noted(x: Tensor, value: Sum) -> Tensor:
    if x._is_scalar:
        _sums[id(x)] = weakref.ref(x, functools.partial(_sums.pop, id(x))), value
    return x


def _between(low: int, high: int) -> Sum:
    return Sum(0, {_Atom(low, max(low, high)): 1})


def with_bounds(x: Tensor, low: int, high: int) -> Tensor:
    """A new tensor of an integer, which the caller knows to lie between these, inclusive."""
    return _noted(x, _between(low, high))


def sum_of(x: Int) -> Sum:
    """What is known of an integer."""
    if not isinstance(x, Tensor):
        return Sum(int(x), {})
    if id(x) in _sums:
        return _sums[id(x)][1]
    limits = np.iinfo(x.dtype)
    _noted(x, value := _between(int(limits.min), int(limits.max)))
    return value


def bounds(x: Int) -> tuple[int, int]:
    """The least and the greatest value that an integer may have."""
    return sum_of(x).bounds


def is_integer(x: object) -> bool:
    """Whether it is one integer, of Python's, NumPy's or ours."""
    if isinstance(x, Tensor | np.ndarray):
        return not x.shape and x.dtype.kind in "iu"
    return isinstance(x, int | np.integer) and not isinstance(x, bool)


def as_int(x: Int | np.integer) -> Int:
    """Any such integer, as Python's."""
    if not isinstance(x, Tensor):
        return operator.index(x)
    return x if x._handle.weak else _noted(apply("Cast", x, dtype=int64, weak=True), sum_of(x))


def _result(compute: Callable[[], Tensor], value: Sum, *operands: Int) -> Int:
    """The tensor that has this value, unless it is a constant or one of the operands."""
    if not value.terms:
        return value.constant
    same = [x for x in operands if sum_of(x) == value]
    return same[0] if same else _noted(compute(), value)


def note_result(result: Tensor, name: str, a: Int, b: Int) -> None:
    """Note what follows for the result of an operator, which has been computed without us."""
    if name in ("add", "sub"):
        _noted(result, getattr(operator, name)(sum_of(a), sum_of(b)))


def add(a: Int, b: Int) -> Int:
    """`a + b`."""
    return _result(lambda: a + b, sum_of(a) + sum_of(b), a, b)  # type: ignore[arg-type,return-value]


def subtract(a: Int, b: Int) -> Int:
    """`a - b`."""
    return _result(lambda: a - b, sum_of(a) - sum_of(b), a)  # type: ignore[arg-type,return-value]


def multiply(a: Int, b: Int) -> Int:
    """`a * b`."""
    if isinstance(a, Tensor) and isinstance(b, Tensor):
        corners = [x * y for x in bounds(a) for y in bounds(b)]
        return with_bounds(a * b, min(corners), max(corners))
    value = sum_of(a) * b if isinstance(b, int) else sum_of(b) * int(a)
    return _result(lambda: a * b, value, a, b)  # type: ignore[arg-type,return-value]


def product(factors: Iterable[Int]) -> Int:
    """All of them, multiplied."""
    result: Int = 1
    for factor in factors:
        result = multiply(result, factor)
    return result


def floor_divide(a: Int, b: Int) -> Int:
    """`a // b`."""
    value = sum_of(a)
    if isinstance(b, int) and b and all(k % b == 0 for k in value.terms.values()):
        quotient = Sum(value.constant // b, {x: k // b for x, k in value.terms.items()})
        return _result(lambda: a // b, quotient, a)  # type: ignore[arg-type,return-value]
    result, (low, high) = a // b, bounds(b)
    if isinstance(result, Tensor) and (low > 0 or high < 0):
        corners = [x // y for x in bounds(a) for y in (low, high)]
        return with_bounds(result, min(corners), max(corners))
    return result


def remainder(a: Int, b: Int) -> Int:
    """`a % b`."""
    if surely(operator.ge, a, 0) and surely(operator.lt, a, b):
        return a
    result, (low, high) = a % b, bounds(b)
    return with_bounds(result, 0, high - 1) if isinstance(result, Tensor) and low >= 0 else result


def decided(compare: Callable[[int, int], bool], a: Int, b: Int) -> bool | None:
    """The result of a comparison, if it is the same for every value that the two may have."""
    low, high = (sum_of(a) - sum_of(b)).bounds
    answers = {compare(gap, 0) for gap in (low, high, min(max(low, 0), high))}
    return answers.pop() if len(answers) == 1 else None


def surely(compare: Callable[[int, int], bool], a: Int, b: Int) -> bool:
    """Whether a comparison always holds."""
    return decided(compare, a, b) is True


def _as_number(x: Tensor, low: int, high: int) -> Int:
    return low if low == high else with_bounds(apply("Cast", x, dtype=int64, weak=True), low, high)


def minimum(a: Int, b: Int) -> Int:
    """The lesser."""
    if surely(operator.le, a, b) or surely(operator.le, b, a):
        return a if surely(operator.le, a, b) else b
    return _as_number(apply("Minimum", a, b), *map(min, bounds(a), bounds(b)))


def maximum(a: Int, b: Int) -> Int:
    """The greater."""
    if surely(operator.ge, a, b) or surely(operator.ge, b, a):
        return a if surely(operator.ge, a, b) else b
    return _as_number(apply("Maximum", a, b), *map(max, bounds(a), bounds(b)))


def from_the_front(position: Int, length: Int) -> Int:
    """A position, which counts from the end if it is negative."""
    if (is_negative := decided(operator.lt, position, 0)) is not None:
        return add(position, length) if is_negative else position
    (low, high), (shortest, longest) = bounds(position), bounds(length)
    wrapped = apply("Where", position < 0, position + length, position)
    return _as_number(wrapped, min(low + shortest, 0), max(high, longest - 1))


def count_of_range(start: Int, stop: Int, step: Int) -> Int:
    """`len(range(start, stop, step))`."""
    if isinstance(step, int) and step < 0:
        start, stop, step = stop, start, -step
    if isinstance(step, int):
        return maximum(floor_divide(add(subtract(stop, start), step - 1), step), 0)
    return maximum(multiply(floor_divide(subtract(start, stop), step), -1), 0)
