"""The step that calls LAPACK or BLAS on each matrix of a stack."""

import enum
from collections.abc import Collection, Sequence
from typing import TypeAlias

import numpy as np
from attrs import frozen

from unified.native.ir.expr import Buffer
from unified.native.ir.steps import Step


class Memory(enum.Enum):
    """An argument that is in no buffer."""

    WORKSPACE = enum.auto()
    #: For the status of a routine that cannot fail.
    IGNORED_STATUS = enum.auto()


#: A buffer stands for one matrix's part of it, and `bytes` for a letter.
Argument: TypeAlias = Buffer | Memory | bytes | int | float | complex | np.float32


@frozen(eq=False, repr=False)
class Routine:
    """A call of one of LAPACK's or BLAS's routines, or of one that `emit.lapack` writes:

    - `copy(target, source, nbytes)`;
    - `swap_rows(n, columns, doubles, x, swaps, step)`: `laswp` on elements of so many doubles, for
      which OpenBLAS would wake its threads however small they are;
    - `triangular_cofactors(n, upper, result)`, which expects zeros in the result;
    - `complex_triangular_cofactors`, which is the same for complex numbers.
    """

    name: str
    arguments: Sequence[Argument]


@frozen(eq=False, repr=False)
class EachMatrix(Step):
    """Calls some routines, in order, on each of the `count` equal parts of its buffers."""

    routines: Sequence[Routine]
    count: int
    read: Sequence[Buffer] = ()
    #: These are overwritten, so nothing else may read what they held.
    updated: Sequence[Buffer] = ()
    written: Sequence[Buffer] = ()
    #: How many doubles `Memory.WORKSPACE` holds.
    workspace: int = 0
    #: One of its buffers, with an int32 for each matrix. Those whose number is 0 are left alone.
    only_if: Buffer | None = None
    family = "lapack"

    @property
    def buffers(self) -> list[Buffer]:
        """All that it works on."""
        return [*self.read, *self.updated, *self.written]

    def reads(self) -> Collection[Buffer]:
        """What it reads or updates."""
        return [*self.read, *self.updated]

    def writes(self) -> Collection[Buffer]:
        """What it updates or fills."""
        return [*self.updated, *self.written]


@frozen(eq=False, repr=False)
class LuFactorisation(EachMatrix):
    """`getrf`, which is safe on any numbers, unlike routines that iterate."""

    is_pure = True
