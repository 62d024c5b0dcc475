"""What a formula may do with the values of any back end."""

from typing import Protocol, Self, TypeVar

from unified.core.dtypes import DType


class Value(Protocol):
    """A number in code that is being written. A Python number beside it takes its dtype.

    Each operation is the processor's own, with no regard for NumPy: `/` of integers rounds towards
    zero, `>>` brings in zeros, and a result that C leaves undefined is undefined here too.
    """

    @property
    def dtype(self) -> DType:
        """The type of the number."""

    def like(self, other: Self | float, /) -> Self:
        """A Python number as a constant of this type. Another value stays as it is."""

    def to(self, dtype: DType, /) -> Self:
        """Converted to a dtype that can hold it, or to a narrower integer."""

    def bitcast(self, dtype: DType, /) -> Self:
        """The same bits in another dtype."""

    def select(self, if_true: Self | float, if_false: Self | float, /) -> Self:
        """One of two operands, by this condition. At most one may be a Python number."""

    def equals(self, other: Self | float, /) -> Self:
        """`self == other`."""

    def differs(self, other: Self | float, /) -> Self:
        """`self != other`, which NaN satisfies."""

    def floor(self) -> Self:
        """A float, rounded down."""

    def copysign(self, other: Self, /) -> Self:
        """This float with the sign of another."""

    def fmod(self, other: Self, /) -> Self:
        """The remainder of two floats, with the sign of this one."""

    def shift_right_arithmetic(self, count: Self | int, /) -> Self:
        """`>>` that brings in copies of the highest bit."""

    def __lshift__(self, count: Self | int, /) -> Self: ...
    def __rshift__(self, count: Self | int, /) -> Self: ...
    def __abs__(self) -> Self: ...
    def __add__(self, other: Self | float, /) -> Self: ...
    def __sub__(self, other: Self | float, /) -> Self: ...
    def __mul__(self, other: Self | float, /) -> Self: ...
    def __truediv__(self, other: Self | float, /) -> Self: ...
    def __and__(self, other: Self | float, /) -> Self: ...
    def __or__(self, other: Self | float, /) -> Self: ...
    def __xor__(self, other: Self | float, /) -> Self: ...
    def __lt__(self, other: Self | float, /) -> Self: ...
    def __le__(self, other: Self | float, /) -> Self: ...
    def __gt__(self, other: Self | float, /) -> Self: ...
    def __ge__(self, other: Self | float, /) -> Self: ...


#: The values of one back end.
V = TypeVar("V", bound=Value)
