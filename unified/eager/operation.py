"""`EagerOperation`: one call of a NumPy kernel, and the explanation if that fails."""

from typing import Any

from numpy import ndarray

from unified.core.context import AbstractContext, AbstractOperation
from unified.core.errors import ArgumentError, UnifiedError
from unified.core.handles import CPU, AbstractTensorHandle, ArrayHandle, Handle
from unified.core.kernels import bound_kernel, explained, quiet
from unified.core.opdef import Attrs, OpDef
from unified.core.spec import spec_of

_new = object.__new__


class EagerOperation(AbstractOperation):
    """Calls a kernel. Operands are checked only once it has raised."""

    __slots__ = ("_attrs", "_kernel", "_op")

    def __init__(self, op: OpDef, attrs: Attrs) -> None:
        self._op, self._attrs, self._kernel = op, attrs, bound_kernel(op, attrs)

    def execute(self, *handles: Any) -> tuple[Handle, ...]:
        """Run the kernel on the handles' values."""
        op, count = self._op, len(handles)
        try:
            if count != op.arity and op.arity is not None:
                raise TypeError  # A ufunc would take one operand too many for its output.
            # The commonest cases are quicker spelt out.
            if count == 2:
                result = quiet().run(self._kernel, handles[0].value, handles[1].value)
            elif count == 1:
                result = quiet().run(self._kernel, handles[0].value)
            else:
                result = quiet().run(self._kernel, *[handle.value for handle in handles])
        except Exception as error:
            if device := next(
                (x.device for x in handles if getattr(x, "device", CPU) != CPU), None
            ):
                return self._follow(device, handles)
            better = self._diagnose(handles) or explained(op, error)
            if better is error:
                raise
            raise better from None
        if type(result) is not ndarray or op.several_outputs:
            return tuple(map(ArrayHandle, result if op.several_outputs else [result]))
        y = _new(ArrayHandle)
        y.value, y.shape, y.dtype = result, result.shape, result.dtype
        y.weak, y.token = False, None
        return (y,)

    def _follow(self, device: AbstractContext, handles: tuple[Handle, ...]) -> tuple[Handle, ...]:
        """Run where an operand lies."""
        return device.create_operation(self._op.name, **self._attrs).execute(*handles)

    def _diagnose(self, handles: tuple[Handle, ...]) -> UnifiedError | None:
        """The error that tracing would have given for these operands, if any."""
        for handle in handles:
            if not isinstance(handle, AbstractTensorHandle):
                return ArgumentError(
                    f"an operation takes handles, not a {type(handle).__name__}; "
                    "use un.asarray(x).handle"
                )
            if not hasattr(handle, "value"):
                return handle.misplaced()
        try:
            self._op.output_specs([spec_of(handle) for handle in handles], self._attrs)
        except UnifiedError as error:
            return error
        return None
