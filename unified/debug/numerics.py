"""`debug_numerics`: finding the op whose NaN or infinity reaches a result.

Each element that is not finite is blamed on one op. To see whose fault an op passes on, it is run
again with the other faulty elements healed.
"""

import itertools
import weakref
from collections.abc import Iterator, Sequence

import numpy as np
from attrs import frozen

from unified.core import tree
from unified.core.context import AbstractOperation, current_frame
from unified.core.errors import NumericsError, TracingError
from unified.core.handles import Array, Handle
from unified.core.interrupts import contextmanager
from unified.core.kernels import run_kernel
from unified.core.opdef import Attrs, Kind, OpDef
from unified.core.origin import Origin, user_line
from unified.core.tensor import Tensor
from unified.core.wrapping import InspectingContext

_FINITE = np.iinfo(np.int64).max
_MOST_FAULTS_TOLD_APART = 8
_MOST_ELEMENTS_SHOWN = 12


@frozen
class _Fault:
    """An op that made values that are not finite."""

    op: OpDef
    operands: Sequence[Array]
    output: Array
    #: Which elements of the output it is to blame for.
    made: Array
    origin: Origin | None

    def error(self) -> NumericsError:
        index = tuple(map(int, np.argwhere(self.made)[0]))
        operands = self.operands
        if self.op.kind is Kind.ELEMENTWISE:
            operands = [np.broadcast_to(x, self.output.shape)[index] for x in operands]
        shown = [
            np.array2string(np.asarray(x), threshold=_MOST_ELEMENTS_SHOWN, separator=", ")
            for x in operands
        ]
        if self.op.transparent:
            culprit = "an input holds"
        elif forward := self.origin and self.origin.gradient_of:
            culprit = f"{self.op.name}, in the gradient of {forward}, gave"
        else:
            culprit = f"{self.op.name} gave"
        place = f" at element {list(index)}" if index else ""
        if (count := np.count_nonzero(self.made)) > 1:
            place += f" ({count} of {self.made.size} are not finite)"
        error = NumericsError(
            f"{culprit} {self.output[index]}{place}, and a result depends on it. "
            f"Its operands were: {', '.join(shown)}"
        )
        error.origin = self.origin
        return error


class _Blame:
    """For each element of a value, the number of the fault behind it."""

    def __init__(self, numbers: Array, faults: dict[int, _Fault]) -> None:
        self.numbers, self.first = numbers, int(numbers.min())
        self.faults = {n: faults[n] for n in np.unique(numbers).tolist() if n != _FINITE}
        #: Whether some op has read the value, so that it may be a mere intermediate.
        self.used = False


class _Ledger:
    """The values of one block that are not finite."""

    def __init__(self) -> None:
        self._blames: weakref.WeakKeyDictionary[Handle, _Blame] = weakref.WeakKeyDictionary()
        self._returned: set[_Blame] = set()
        #: The faults that some op left out of its outputs, as `where` does a dead branch.
        self._left_out: set[int] = set()
        self._numbers = itertools.count()

    def see(
        self, op: OpDef, attrs: Attrs, inputs: Sequence[Handle], outputs: Sequence[Handle]
    ) -> None:
        if not any(y.dtype.kind in "fc" for y in outputs):
            return  # A test of a value neither passes its fault on nor disposes of it.
        blames = [self._blames.get(handle) for handle in inputs]
        faults: dict[int, _Fault] = {}
        for blame in filter(None, blames):
            blame.used = True
            self._returned.discard(blame)
            faults |= blame.faults
        for place, output in enumerate(outputs):
            if output.dtype.kind not in "fc" or np.isfinite(value := output.numpy()).all():
                continue
            bad = made = ~np.isfinite(value)
            numbers = np.full(value.shape, _FINITE)
            if faults:
                made = bad & _not_finite(op, attrs, inputs, blames, None, place)
                numbers[bad] = min(faults)
                for number in sorted(faults)[:_MOST_FAULTS_TOLD_APART][::-1]:
                    numbers[bad & _not_finite(op, attrs, inputs, blames, number, place)] = number
            own = next(self._numbers)
            numbers[made] = own
            fault = _Fault(op, [handle.numpy() for handle in inputs], value, made, user_line())
            self._blames[output] = _Blame(numbers, faults | {own: fault})
        passed_on = [self._blames[y].faults for y in outputs if y in self._blames]
        self._left_out |= set(faults).difference(*passed_on)

    def read(self, handle: Handle) -> None:
        if blame := self._blames.get(handle):
            raise blame.faults[blame.first].error()

    def returned(self, results: object) -> None:
        tensors = [leaf for leaf in tree.leaves(results) if isinstance(leaf, Tensor)]
        self._returned.update(filter(None, [self._blames.get(x.handle) for x in tensors]))

    def close(self) -> None:
        results = self._returned | {
            x for x in self._blames.values() if not x.used or x.first not in self._left_out
        }
        if results:
            blame = min(results, key=lambda each: each.first)
            raise blame.faults[blame.first].error()


def _not_finite(
    op: OpDef,
    attrs: Attrs,
    inputs: Sequence[Handle],
    blames: Sequence[_Blame | None],
    kept: int | None,
    place: int,
) -> Array | bool:
    """Where one output is not finite, if every fault but `kept` is healed."""
    operands = []
    for handle, blame in zip(inputs, blames, strict=True):
        value = handle.numpy()
        if blame is not None:
            value = np.where((blame.numbers == _FINITE) | (blame.numbers == kept), value, 1)
        operands.append(value.item() if handle.weak else value)
    try:
        results = run_kernel(op, attrs, operands)
    except Exception:
        return False  # It refuses the healed values, so the blame stays with the first fault.
    return np.asarray(~np.isfinite(results[place]))


@frozen(eq=False)
class _WatchedOperation(AbstractOperation):
    outer: AbstractOperation
    op: OpDef
    attrs: Attrs
    ledger: _Ledger

    def execute(self, *handles: Handle) -> tuple[Handle, ...]:
        outputs = self.outer.execute(*handles)
        self.ledger.see(self.op, self.attrs, handles, outputs)
        return outputs


class _NumericsContext(InspectingContext):
    def __init__(self, ledger: _Ledger) -> None:
        super().__init__()
        self._ledger = ledger

    def build_operation(self, op: OpDef, attrs: Attrs) -> AbstractOperation:
        return _WatchedOperation(self.outer_operation(op, attrs), op, attrs, self._ledger)

    def value_read(self, handle: Handle) -> None:
        self._ledger.read(handle)

    def results_returned(self, results: object) -> None:
        self._ledger.returned(results)

    def in_subgraphs(self) -> type[InspectingContext]:
        return InspectingContext  # There are no values to look at until the subgraph is replayed.


@contextmanager
def debug_numerics() -> Iterator[None]:
    """Raise `NumericsError` for the first op in the block whose NaN or infinity reaches a result.

    A result is a value that Python reads, or one that is still held when the block ends.
    What `where` or indexing leaves out is not reported. Traced functions run op by op, and backward
    passes are covered too.
    """
    if not current_frame().has_values:
        raise TracingError(
            "debug_numerics needs values; put it around the call of the traced or mapped function"
        )
    ledger = _Ledger()
    with _NumericsContext(ledger):
        yield
    ledger.close()
