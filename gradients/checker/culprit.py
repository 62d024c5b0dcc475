"""Finding which op makes a function's derivative wrong, by checking each on its own."""

import collections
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
from unified.gradients.checker.comparison import Comparison
from unified.gradients.checker.report import Culprit, Mismatch
from unified.gradients.checker.subject import Step, Subject
from unified.gradients.registry import find_rule, is_not_differentiable

#: How many recorded ops are checked, at most. The first from each line of the program go first.
MOST_SUSPECTS = 1000
_CUTS = {"StopGradient": "stop_gradient", "Assign": "an assignment to a variable"}


def _suspects(steps: Sequence[Step]) -> list[Step]:
    seen: collections.Counter[tuple[OpDef, Origin | None]] = collections.Counter()

    def repeats(step: Step) -> int:
        seen[step.op, step.origin] += 1
        return seen[step.op, step.origin]

    return sorted((step for step in steps if step.op.name not in _CUTS), key=repeats)[
        :MOST_SUSPECTS
    ]


def _alone(step: Step, *, plain_sum: bool) -> Subject | None:
    """The step as a function of its differentiated operands."""
    handles, differentiated, custom = step.inputs, step.differentiated, step.attrs.get("custom")
    if step.op.name == "CustomGradient":
        if custom is None or custom.again is None:
            return None
        handles, differentiated = custom.split(handles)[0], custom.split(differentiated)[0]
    places = [i for i, flag in enumerate(differentiated) if flag]

    def run(*tensors: Tensor) -> Sequence[Tensor]:
        given = dict(zip(places, tensors, strict=True))
        operands = [given.get(i, other) for i, other in enumerate(boxes(handles))]
        if step.op.name == "CustomGradient":
            return [as_tensor(leaf) for leaf in tree.leaves(custom.again(*operands))]  # type: ignore[union-attr]
        return apply_many(step.op.name, *operands, **step.attrs)

    try:
        values = [handles[i].numpy() for i in places]
        return Subject(run, values, [f"its argument {i}" for i in places], plain_sum=plain_sum)
    except TypeError:
        return None  # It gives no floats.


def _name(step: Step) -> str:
    return (
        str(step.attrs["custom"]) if step.op.name == "CustomGradient" else shown_name(step.op.name)
    )


def _has_users_rule(op: OpDef) -> bool:
    rule = find_rule(op.name)
    return rule is not None and not rule.built_in and not is_not_differentiable(op.name)


def with_users_rules(steps: Sequence[Step]) -> list[Step]:
    """For each line of the program, the first use of each op whose rule is not built in."""
    first = {}
    for step in reversed(steps):
        if step.op.name == "CustomGradient" or _has_users_rule(step.op):
            first[step.op.name, _name(step), step.origin] = step
    return list(first.values())[::-1]


def wrong_ops(
    steps: Sequence[Step], compare: Callable[[Subject], Comparison], what: str
) -> Iterator[Culprit]:
    """The ops for which `compare` finds a mismatch."""

    def mismatch(step: Step, *, plain_sum: bool) -> Mismatch | None:
        alone = _alone(step, plain_sum=plain_sum)
        return None if alone is None else compare(alone).worst()

    for step in _suspects(steps):
        if found := mismatch(step, plain_sum=False):
            # Unweighted values are the ones that a reader can recognise.
            plain = mismatch(step, plain_sum=True) if found.weighted else None
            marked = is_not_differentiable(step.op.name)
            fault = "it is marked as not differentiable" if marked else f"its {what} is wrong"
            yield Culprit(_name(step), step.origin, plain or found, fault)


@frozen(eq=False)
class _Uncut(AbstractOperation):
    cut: AbstractOperation
    identity: AbstractOperation
    origin: Origin | None

    def execute(self, *handles: Handle) -> tuple[Handle, ...]:
        return (
            self.identity.execute(handles[-1])
            if user_line() == self.origin
            else self.cut.execute(*handles)
        )


class _Reconnecting(WrappingContext):
    """Lets derivatives through the cuts of one kind that one line makes."""

    def __init__(self, cut: OpDef, origin: Origin | None) -> None:
        super().__init__()
        self._cut, self._origin = cut, origin

    def build_operation(self, op: OpDef, attrs: Attrs) -> AbstractOperation:
        operation = self.outer_operation(op, attrs)
        if op is not self._cut:
            return operation
        return _Uncut(operation, self.outer.context.create_operation("Identity"), self._origin)


def cuts(subject: Subject) -> Iterator[Culprit]:
    """The places where the function stops a derivative on purpose, and that changes the result."""
    for op, origin in dict.fromkeys((s.op, s.origin) for s in subject.steps if s.op.name in _CUTS):

        def reconnected(
            *tensors: Tensor, op: OpDef = op, origin: Origin | None = origin
        ) -> Sequence[Tensor]:
            with _Reconnecting(op, origin):
                return subject.function(*tensors)

        gradient = Subject(reconnected, subject.inputs, subject.names).gradient
        size = np.abs(gradient).max(initial=0, where=np.isfinite(gradient))
        if not np.allclose(gradient, subject.gradient, rtol=0, atol=1e-9 * size, equal_nan=True):
            yield Culprit(_CUTS[op.name], origin, None, "it holds back part of the derivative")
