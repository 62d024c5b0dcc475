"""Finding which op makes a function's derivative wrong, by checking each on its own."""

import collections
import functools
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from attrs import frozen

from unified.core import tree
from unified.core.context import AbstractOperation
from unified.core.handles import Handle
from unified.core.opdef import Attrs, OpDef, shown_name
from unified.core.origin import Origin, user_line
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import apply_many, as_tensor, boxes
from unified.core.wrapping import WrappingContext
from unified.gradients.checker.checked_function import CheckedFunction
from unified.gradients.checker.comparison import Comparison
from unified.gradients.checker.op_log import LoggedOp
from unified.gradients.checker.report import Culprit, Mismatch
from unified.gradients.checker.saved_state import SavedState
from unified.gradients.registry import find_rule, is_not_differentiable

#: How many recorded ops are checked, at most. The first from each line of the program go first.
MOST_OPS_CHECKED = 1000
_GRADIENT_STOPS = {"StopGradient": "stop_gradient", "Assign": "an assignment to a variable"}


def _ops_to_check(op_log: Sequence[LoggedOp]) -> list[LoggedOp]:
    seen: collections.Counter[tuple[OpDef, Origin | None]] = collections.Counter()

    def repeats(logged: LoggedOp) -> int:
        seen[logged.op, logged.origin] += 1
        return seen[logged.op, logged.origin]

    candidates = [logged for logged in op_log if logged.op.name not in _GRADIENT_STOPS]
    return sorted(candidates, key=repeats)[:MOST_OPS_CHECKED]


def _as_checked_function(logged: LoggedOp, *, plain_sum: bool) -> CheckedFunction | None:
    """The op as a function of its differentiated operands."""
    handles, differentiated = logged.inputs, logged.differentiated
    call: Callable[..., object] = functools.partial(apply_many, logged.op.name, **logged.attrs)
    state = None
    if logged.op.name == "CustomGradient":
        custom = logged.attrs["custom"]
        if custom.rerun is None:
            return None
        # From the state that an evaluation has left, as the function may have set some up for it.
        call, state = custom.rerun, SavedState(custom.rerun)
        handles, differentiated = custom.split(handles)[0], custom.split(differentiated)[0]
    indices = [i for i, flag in enumerate(differentiated) if flag]

    def run(*tensors: Tensor) -> Sequence[Tensor]:
        if state:
            state.start_evaluation()
        given = dict(zip(indices, tensors, strict=True))
        operands = [given.get(i, other) for i, other in enumerate(boxes(handles))]
        return [as_tensor(leaf) for leaf in tree.leaves(call(*operands))]

    try:
        values = [handles[i].numpy() for i in indices]
        return CheckedFunction(
            run, values, [f"its argument {i}" for i in indices], plain_sum=plain_sum
        )
    except TypeError:
        return None  # It gives no floats.


def _name(logged: LoggedOp) -> str:
    if logged.op.name == "CustomGradient":
        return str(logged.attrs["custom"])
    return shown_name(logged.op.name)


def _has_users_rule(op: OpDef) -> bool:
    rule = find_rule(op.name)
    return rule is not None and not rule.built_in and not is_not_differentiable(op.name)


def with_users_rules(op_log: Sequence[LoggedOp]) -> list[LoggedOp]:
    """For each line of the program, the first use of each op whose rule is not built in."""
    first = {}
    for logged in reversed(op_log):
        if logged.op.name == "CustomGradient" or _has_users_rule(logged.op):
            first[logged.op.name, _name(logged), logged.origin] = logged
    return list(first.values())[::-1]


def wrong_ops(
    op_log: Sequence[LoggedOp], compare: Callable[[CheckedFunction], Comparison], what: str
) -> Iterator[Culprit]:
    """The ops for which `compare` finds a mismatch."""

    def mismatch(logged: LoggedOp, *, plain_sum: bool) -> Mismatch | None:
        single_op = _as_checked_function(logged, plain_sum=plain_sum)
        return None if single_op is None else compare(single_op).worst()

    for logged in _ops_to_check(op_log):
        if found := mismatch(logged, plain_sum=False):
            # Unweighted values are the ones that a reader can recognise.
            plain = mismatch(logged, plain_sum=True) if found.weighted else None
            marked = is_not_differentiable(logged.op.name)
            fault = "it is marked as not differentiable" if marked else f"its {what} is wrong"
            yield Culprit(_name(logged), logged.origin, plain or found, fault)


@frozen(eq=False)
class _BypassedStop(AbstractOperation):
    stop: AbstractOperation
    identity: AbstractOperation
    origin: Origin | None

    def execute(self, *handles: Handle) -> tuple[Handle, ...]:
        return (
            self.identity.execute(handles[-1])
            if user_line() == self.origin
            else self.stop.execute(*handles)
        )


class _BypassingContext(WrappingContext):
    """Lets derivatives through the ops of one kind that stop them on one line."""

    def __init__(self, stop: OpDef, origin: Origin | None) -> None:
        super().__init__()
        self._stop, self._origin = stop, origin

    def build_operation(self, op: OpDef, attrs: Attrs) -> AbstractOperation:
        operation = self.outer_operation(op, attrs)
        if op is not self._stop:
            return operation
        return _BypassedStop(
            operation, self.outer.context.create_operation("Identity"), self._origin
        )


def gradient_stops(checked: CheckedFunction) -> Iterator[Culprit]:
    """The places where the function stops a derivative on purpose, and that changes the result."""
    for op, origin in dict.fromkeys(
        (s.op, s.origin) for s in checked.op_log if s.op.name in _GRADIENT_STOPS
    ):

        def bypassed(
            *tensors: Tensor, op: OpDef = op, origin: Origin | None = origin
        ) -> Sequence[Tensor]:
            with _BypassingContext(op, origin):
                return checked.function(*tensors)

        gradient = CheckedFunction(bypassed, checked.inputs, checked.names).gradient
        size = np.abs(gradient).max(initial=0, where=np.isfinite(gradient))
        if not np.allclose(gradient, checked.gradient, rtol=0, atol=1e-9 * size, equal_nan=True):
            yield Culprit(
                _GRADIENT_STOPS[op.name], origin, None, "it holds back part of the derivative"
            )
