"""A context that logs the differentiated ops, so that each can be checked on its own later."""

from collections.abc import Sequence

from attrs import frozen

from unified.core.context import AbstractOperation, current_frame
from unified.core.handles import Handle
from unified.core.opdef import Attrs, OpDef
from unified.core.origin import Origin, user_line
from unified.core.watchers import CustomGradientContext
from unified.core.wrapping import WrappingContext


@frozen
class LoggedOp:
    """One op that ran on differentiated values, with the values that it saw."""

    op: OpDef
    attrs: Attrs
    inputs: Sequence[Handle]
    differentiated: Sequence[bool]
    origin: Origin | None


@frozen(eq=False)
class _LoggingOperation(AbstractOperation):
    outer: AbstractOperation
    op: OpDef
    attrs: Attrs
    logger: "LoggingContext"

    def execute(self, *handles: Handle) -> tuple[Handle, ...]:
        tape = self.logger.outer.watchers[-1]
        differentiated = [tape.tracks(handle) for handle in handles]
        # Inside a custom function, the ops' own rules play no part.
        if any(differentiated) and not current_frame().innermost(CustomGradientContext):
            self.logger.op_log.append(
                LoggedOp(self.op, self.attrs, handles, differentiated, user_line())
            )
        return self.outer.execute(*handles)


class LoggingContext(WrappingContext):
    """Notes the ops that the innermost tape tracks."""

    def __init__(self, op_log: list[LoggedOp]) -> None:
        super().__init__()
        self.op_log = op_log

    def build_operation(self, op: OpDef, attrs: Attrs) -> AbstractOperation:
        """The op, which logs each use on a differentiated value."""
        return _LoggingOperation(self.outer_operation(op, attrs), op, attrs, self)
