"""A context under which every floating op works in double precision."""

from dataclasses import dataclass, replace

from unified.core.context import AbstractOperation, Frame, WrappingContext
from unified.core.dtypes import complex64, complex128, float16, float32, float64
from unified.core.handles import Handle
from unified.core.opdef import Attrs, OpDef

_WIDER = {float16: float64, float32: float64, complex64: complex128}


@dataclass(frozen=True, eq=False)
class _WideOperation(AbstractOperation):
    outer: AbstractOperation
    below: Frame

    def execute(self, *handles: Handle) -> tuple[Handle, ...]:
        return self.outer.execute(*map(self._widened, handles))

    def _widened(self, handle: Handle) -> Handle:
        if handle.dtype not in _WIDER:
            return handle
        return self.below.context.create_operation("Cast", dtype=_WIDER[handle.dtype]).execute(
            handle
        )[0]


class WideningContext(WrappingContext):
    """Widens operands and casts. Traced functions run op by op, so that theirs are widened too."""

    def build_operation(self, op: OpDef, attrs: Attrs) -> AbstractOperation:
        """The op on widened operands."""
        if op.name == "Cast":
            attrs = {**attrs, "dtype": _WIDER.get(attrs["dtype"], attrs["dtype"])}
        return _WideOperation(self.outer_operation(op, attrs), self.outer)

    def _frame_over(self, outer: Frame) -> Frame:
        return replace(self.outer, context=self, inlining=True, widening=True, observer=None)
