"""Errors that depend on traced data. They become checks, which raise when the graph runs."""

from collections.abc import Callable, Iterable, Iterator

from unified.core.context import current_frame
from unified.core.errors import (
    ConvergenceError,
    ConversionError,
    GradientError,
    IndexingError,
    LeakError,
    LinAlgError,
    NumericsError,
    RangeError,
    TracingError,
)
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import as_tensor
from unified.frontend.control.messages import as_template, leaving_blanks
from unified.frontend.values.known import recorded_count
from unified.frontend.values.session import Retry, current_session
from unified.frontend.values.slots import Value
from unified.graph.context import GraphContext
from unified.graph.ir import Node
from unified.ops.effects.checks import UsersError, require
from unified.state.carrying import StateFound

#: What says that code cannot be traced as it is. Plain Python would never have raised these, so
#: the user's handlers do not see them.
NOT_CAUGHT = (Retry, StateFound, TracingError, GradientError, LeakError)
# Python would raise these too, if it got there. Others may be due to a tensor in a number's place.
_GENUINE = (ArithmeticError, LookupError, ValueError, UnboundLocalError)


def check(holds: Tensor | bool, error: Exception) -> None:
    """Raise a copy of an error unless a condition holds. If that is traced, when the graph runs."""
    if holds is True:
        return
    shown = current_session().raised.get(id(error), (error, []))[1]
    has_text = len(error.args) == 1 and isinstance(error.args[0], str)
    text = error.args[0] if has_text else str(error)
    template, tensors = as_template(text, shown)
    if not tensors or any(x.shape for x in tensors):
        template, tensors = text, []
    require(as_tensor(holds), template, *tensors, error=UsersError(error, has_text))


def make_error(make: Callable[[], Value]) -> Value:
    """The error of a `raise`, whose message may show traced values."""
    with leaving_blanks() as shown:
        error = make()
    error = error() if isinstance(error, type) else error
    if not current_frame().has_values:
        current_session().raised[id(error)] = error, shown
    return error


def can_wait(error: Exception) -> bool:
    """Whether an error that arose in a traced branch is one to raise only if that is taken."""
    if id(error) in current_session().raised:
        return True
    return isinstance(error, _GENUINE) and not isinstance(error, (TypeError, *NOT_CAUGHT))


def _errors_of(nodes: Iterable[Node]) -> Iterator[type[Exception]]:
    """What these may raise, for some data."""
    for node in nodes:
        for graph in node.subgraphs():
            yield from _errors_of(graph.nodes)
        if not (node.op.can_raise and node.has_effect):
            continue
        if node.op_type == "Require":
            error = node.attrs["error"]
            kind = error.kind if isinstance(error, UsersError) else error
            # Python's integers do not overflow, so no handler is meant for that.
            yield from [kind] if kind is not RangeError else []
        elif "failure" in node.attrs:
            yield from (LinAlgError, ConvergenceError)
        else:
            known = {"CheckIndex": IndexingError, "CheckNumerics": NumericsError}
            yield known.get(node.op_type, RangeError)


class Catching:
    """The body of a `try`. A graph cannot go on after an error, so its handlers must not matter."""

    def __init__(self, kinds: Callable[[], Value]) -> None:
        self._kinds, self._start = kinds, recorded_count()

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        frame = current_frame()
        if frame.has_values or isinstance(error, NOT_CAUGHT):
            return
        possible: set[type[BaseException]] = set()
        if isinstance(frame.base, GraphContext):
            possible.update(_errors_of(frame.base._recording.nodes[self._start :]))
        elif error is not None and hasattr(error, "origin"):
            possible.add(type(error))  # An op raised it under `vmap`, perhaps for some lanes only.
        if caught := sorted(x.__name__ for x in possible if issubclass(x, self._kinds())):
            raise ConversionError(
                f"this `try` would catch {caught[0]}, which depends on traced data, and compiled "
                "code cannot go on after an error. Test for the case with `if`, or use "
                'un.errstate(failure="nan")'
            )
