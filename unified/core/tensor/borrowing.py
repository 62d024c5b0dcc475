"""Memory that a tensor shares with its maker, who may still write to it."""

import numpy as np

from unified.core.handles import Array


class _Loan:
    def __init__(self, array: Array) -> None:
        self.array, self.__array_interface__ = array, array.__array_interface__


def borrowed(array: Array) -> Array:
    """A view of the array. Its base is no array, by which a copy can tell that it is shared."""
    return np.asarray(_Loan(array))


def is_borrowed(array: Array) -> bool:
    """Whether this is a view of memory that was `borrowed` from a writable array."""
    owner: object = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    return isinstance(owner, _Loan) and owner.array.flags.writeable
