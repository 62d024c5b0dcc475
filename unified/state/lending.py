"""Passing a captured NumPy array to a trace as an argument, so that writes to it reach it."""

from collections.abc import Iterable
from contextvars import ContextVar

from unified.core.handles import Array
from unified.core.tensor import Tensor
from unified.state.places import Contents, Slot

_lent: ContextVar[dict[int, tuple[Array, Tensor]] | None] = ContextVar("lent", default=None)


def lent_arrays() -> Iterable[tuple[Array, Tensor]]:
    """Each array that the current trace has been lent, with the parameter that stands for it."""
    return (_lent.get() or {}).values()


class LentArray(Slot):
    """The elements of an array. In a trace they are a tensor, which converted code uses instead."""

    __slots__ = ()

    def __init__(self, array: Array) -> None:
        super().__init__(array, Contents, "a captured array")
        self.expected = array

    def holds(self) -> bool:
        """Any elements will do."""
        return True

    def get(self) -> Array | Tensor:
        """The array, or the tensor that stands for it."""
        return (_lent.get() or {}).get(id(self.expected), (None, self.expected))[1]

    def set(self, value: Array | Tensor) -> None:
        """Let a tensor stand for it, or with the array itself, end that."""
        others = {key: x for key, x in (_lent.get() or {}).items() if key != id(self.expected)}
        if isinstance(value, Tensor):
            others[id(self.expected)] = self.expected, value
        _lent.set(others)
