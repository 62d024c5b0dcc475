"""A context under which everything is computed as accurately as finite differences need."""

from collections.abc import Callable
from contextvars import ContextVar

from attrs import frozen

from unified.core.context import AbstractContext, AbstractOperation
from unified.core.dtypes import DType, complex64, complex128, float16, float32, float64
from unified.core.handles import ArrayHandle, Handle
from unified.core.interrupts import Block, setting
from unified.core.opdef import Attrs, OpDef
from unified.core.wrapping import InspectingContext

_WIDER = {float16: float64, float32: float64, complex64: complex128}
# Finite differences magnify a solver's error, which changes with the steps that it chooses.
_LOOSEST_TOLERANCE = 1e-12
# Not an attribute of the context, as each subgraph makes one of its own.
_on_compiled_call: ContextVar[Callable[[], None] | None] = ContextVar("listener", default=None)


def noting_compiled_calls(note: Callable[[], None]) -> Block:
    """In the block, call `note` whenever widening makes a compiled function run op by op."""
    return setting(_on_compiled_call, note)


@frozen(eq=False)
class _WideOperation(AbstractOperation):
    outer: AbstractOperation
    below: AbstractContext

    def execute(self, *handles: Handle) -> tuple[Handle, ...]:
        return self.outer.execute(*map(self._widened, handles))

    def _widened(self, handle: Handle) -> Handle:
        if handle.dtype not in _WIDER:
            return handle
        return self.below.create_operation("Cast", dtype=_WIDER[handle.dtype]).execute(handle)[0]


@frozen(eq=False)
class _TightTolerance(AbstractOperation):
    tolerance: AbstractOperation
    minimum: AbstractOperation

    def execute(self, *handles: Handle) -> tuple[Handle, ...]:
        tight = self.minimum.execute(*handles, ArrayHandle(_LOOSEST_TOLERANCE))
        return self.tolerance.execute(*tight)


class WideningContext(InspectingContext):
    """Widens operands and casts to double precision, and tightens the tolerances of solvers."""

    def ran_op_by_op(self) -> None:
        """Pass that on to the checker."""
        if note := _on_compiled_call.get():
            note()

    def _working_dtype(self, dtype: DType) -> DType:
        return _WIDER.get(dtype, dtype)

    def build_operation(self, op: OpDef, attrs: Attrs) -> AbstractOperation:
        """The op on widened operands."""
        if op.name == "Cast":
            attrs = {**attrs, "dtype": self._working_dtype(attrs["dtype"])}
        operation, below = self.outer_operation(op, attrs), self.outer.context
        if op.name == "Tolerance":
            operation = _TightTolerance(operation, below.create_operation("Minimum"))
        return _WideOperation(operation, below)
