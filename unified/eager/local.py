"""`EagerContext`: runs each op's NumPy kernel at once. Its results define every op's meaning."""

from unified.core.context import AbstractOperation, set_default_context
from unified.core.devices import ImmediateContext
from unified.core.opdef import Attrs, OpDef
from unified.eager.in_place import operation_for


class EagerContext(ImmediateContext):
    """Runs each op at once, in NumPy. This is the context that is current by default."""

    def build_operation(self, op: OpDef, attrs: Attrs) -> AbstractOperation:
        """An operation that calls the op's kernel."""
        return operation_for(op, attrs)


set_default_context(EagerContext())
