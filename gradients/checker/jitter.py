"""A context that rounds differently, to show how far rounding can move a function's results."""

from collections.abc import Sequence

import numpy as np
from attrs import frozen

from unified.core.context import AbstractOperation
from unified.core.handles import Array, ArrayHandle, Handle
from unified.core.opdef import Attrs, Kind, OpDef
from unified.core.wrapping import InspectingContext

# In units of the dtype's epsilon: how far each element is moved, and how far all move one way.
_LEAST, _MOST, _DRIFT = 1.0, 3.0, 0.25
_SAMPLE_SIZE = 16


def _is_floating(handle: Handle) -> bool:
    return isinstance(handle, ArrayHandle) and handle.dtype.kind in "fc"


def _may_be_rounded(x: Array) -> Array:
    """Small whole numbers are exact, and may go on to count or to index."""
    is_whole = (x == np.rint(x)) & (np.abs(x) <= 2.0 ** (np.finfo(x.dtype).nmant // 2))
    return np.asarray(np.isfinite(x) & ~is_whole)


def _is_exact(result: Handle, operands: Sequence[Handle]) -> bool:
    """Whether the op only picked among its operands, as `max` does, whose rule needs them equal."""
    values = result.numpy()
    values = np.abs(values[_may_be_rounded(values)])
    sample = values[:: max(1, values.size // _SAMPLE_SIZE)]
    sizes = [np.abs(x.numpy()) for x in operands if _is_floating(x)]
    return all(any((x == value).any() for x in sizes) for value in sample)


@frozen(eq=False)
class _JitteredOperation(AbstractOperation):
    outer: AbstractOperation
    op: OpDef
    context: "JitterContext"

    def execute(self, *handles: Handle) -> tuple[Handle, ...]:
        results = self.outer.execute(*handles)
        floats = list(filter(_is_floating, results))
        moved = self.context.moved
        if self._adds_up(handles) and floats:
            # The error of a sum is relative to its terms, which may cancel in it.
            results = self.outer.execute(*[moved(x, together=True) for x in handles])
        elif all(_is_exact(result, handles) for result in floats):
            return results
        elif self.op.kind is not Kind.ELEMENTWISE:
            results = self.outer.execute(*[moved(x, together=True) for x in handles])
        return tuple(map(moved, results))

    def _adds_up(self, handles: Sequence[Handle]) -> bool:
        """Whether it may have rounded, even if the result is zero or one of its operands."""
        is_sum = self.op.name in ("Sum", "CumSum", "MatMul")
        return is_sum and any(np.count_nonzero(x.numpy()) > 1 for x in handles if _is_floating(x))


class JitterContext(InspectingContext):
    """Moves each inexact result by a few units in its last place, at random.

    Runs 0 and 1 move in opposite directions, and so do 2 and 3, so that one of each pair crosses
    any threshold that is within reach.
    """

    def __init__(self, run: int) -> None:
        super().__init__()
        self._rng, self._sign = np.random.default_rng(run // 2), (-1) ** run

    def in_subgraphs(self) -> type[InspectingContext]:
        """There are no values to move there."""
        return InspectingContext

    def build_operation(self, op: OpDef, attrs: Attrs) -> AbstractOperation:
        """The op, rounded otherwise."""
        operation = self.outer_operation(op, attrs)
        if op.transparent or op.stateful or not op.repeatable:
            return operation
        return _JitteredOperation(operation, op, self)

    def moved(self, handle: Handle, *, together: bool = False) -> Handle:
        """A value very near this one. `together`, all of its elements move the same way."""
        if not _is_floating(handle):
            return handle
        x, rng = handle.numpy(), self._rng

        def units() -> Array:
            signs = rng.choice([-1.0, 1.0], () if together else x.shape)
            return np.asarray(signs * rng.uniform(_LEAST, _MOST, x.shape) + _DRIFT)

        shift = units() + 1j * units() if x.dtype.kind == "c" else units()
        with np.errstate(all="ignore"):
            step = shift * (self._sign * float(np.finfo(x.dtype).eps)) * np.abs(x)
            value = np.where(_may_be_rounded(x), x + step, x).astype(x.dtype)
        return ArrayHandle(value.item() if handle.weak else value)
