"""The step that takes the Fourier transform of each row of an array."""

from collections.abc import Collection

from attrs import frozen

from unified.native.ir.expr import Buffer
from unified.native.ir.steps import Step
from unified.native.target.ufunc_loops import UfuncLoop


@frozen(eq=False, repr=False)
class Rows:
    """An array of the shape `(outer, length, inner)`, whose rows run along the middle axis."""

    buffer: Buffer
    length: int
    #: Of one element, which may be complex.
    itemsize: int


@frozen(eq=False, repr=False)
class Transform(Step):
    """Runs one of NumPy's loops on all the rows."""

    loop: UfuncLoop
    source: Rows
    result: Rows
    outer: int
    inner: int
    #: What the result is multiplied by.
    factor: float
    family = "fourier"
    is_pure = True

    def reads(self) -> Collection[Buffer]:
        """The source."""
        return [self.source.buffer]

    def writes(self) -> Collection[Buffer]:
        """The result."""
        return [self.result.buffer]
