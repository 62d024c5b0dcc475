"""`check_gradients`, `assert_gradients` and `numerical_gradient`."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from unified.core import tree
from unified.core.context import current_frame, in_scope
from unified.core.errors import ArgumentError, check_callable
from unified.core.scope import Scope
from unified.core.tensor import Tensor
from unified.core.tensor.callbacks import name_of
from unified.core.tensor.variable import Variable
from unified.gradients.checker import culprit
from unified.gradients.checker.comparison import Comparison, Outcome
from unified.gradients.checker.differences import along_one, best_slope, nudged, step_sizes
from unified.gradients.checker.report import Culprit, GradientReport
from unified.gradients.checker.subject import Subject
from unified.gradients.transforms.arguments import Argnums, Chosen
from unified.gradients.transforms.reverse import Flattened

_MOST_PLACES_LISTED = 3
# An op on its own is checked along random directions sooner, as there may be many ops.
_MOST_SINGLE_ELEMENTS_OF_AN_OP = 8


class _Stage(NamedTuple):
    """One kind of derivative to check."""

    order: int
    #: Whether the last differentiation is by forward mode.
    forward: bool = False

    def __str__(self) -> str:
        names = {1: "derivative" if self.forward else "gradient", 2: "second derivative"}
        name = names.get(self.order, f"derivative of order {self.order}")
        return f"forward-mode {name}" if self.forward else name

    def compare(self, subject: Subject, **options: int) -> Comparison:
        for _ in range(self.order - 1):
            subject = subject.derivative
        comparison = self._compare_at(subject, **options)
        for smaller in subject.smaller_outputs() if self.order == 1 else ():
            if not comparison.having(Outcome.WRONG) and (
                part := self._compare_at(smaller, **options)
            ).having(Outcome.WRONG):
                return part
        if comparison.is_blurred and not comparison.having(Outcome.WRONG):
            nearby = self._compare_at(nudged(subject), **options)
            if nearby.having(Outcome.WRONG):
                return nearby
            # Along a direction, the slopes on the two sides of many kinks leave room for anything.
            doubtful = [*nearby.having(Outcome.UNRESOLVED, Outcome.KINK)]
            comparison.findings.extend(x._replace(outcome=Outcome.UNRESOLVED) for x in doubtful)
        return comparison

    def compare_op(self, alone: Subject) -> Comparison:
        return self.compare(alone, most_single=_MOST_SINGLE_ELEMENTS_OF_AN_OP)

    def _compare_at(self, subject: Subject, **options: int) -> Comparison:
        slope = subject.forward_slope if self.forward else subject.reverse_slope
        return Comparison.run(subject, slope, **options)


def _subject(f: Callable[..., Any], chosen: Chosen, *, plain_sum: bool = False) -> Subject:
    check_callable("check_gradients", f=f)
    flat = Flattened(f, chosen)

    def run(*tensors: Tensor) -> list[Tensor]:
        # The function may reach a variable through its closure as well.
        with in_scope(Scope(current_frame().scope)) as scope:
            for given, tensor in zip(chosen.tensors, tensors, strict=True):
                if isinstance(given, Variable):
                    scope.rename(given, tensor.handle)
            return flat(*tensors)

    values = [tensor.numpy() for tensor in chosen.tensors]
    return Subject(run, values, chosen.paths(), plain_sum=plain_sum)


def numerical_gradient(f: Callable[..., Any], *args: Any, argnums: Argnums = 0) -> Any:
    """The gradient of the sum of `f`'s outputs, by finite differences in float64.

    Each element takes at least six evaluations, with steps relative to its size. A slope that
    is tiny beside the function's value has few correct digits.
    """
    chosen = Chosen(argnums, args)
    subject = _subject(f, chosen, plain_sum=True)
    scales = step_sizes(subject)
    slopes = np.array([best_slope(subject, along_one(scales, i)) for i in range(len(scales))])
    return chosen.shaped(subject.tensors(slopes / scales))


def _is_floating(leaf: Any) -> bool:
    return isinstance(leaf, float | complex) or (
        isinstance(leaf, Tensor | np.ndarray | np.generic) and leaf.dtype.kind in "fc"
    )


def _notes(comparison: Comparison, stage: _Stage) -> Iterator[str]:
    texts = {
        Outcome.KINK: "kink {}: the slopes on its two sides differ, and the {} lies between them",
        Outcome.EDGE: "edge of the domain {}: the {} was checked from one side",
        Outcome.FAINT: "not confirmed {}: the {} is too small beside the function's value",
    }
    for outcome, text in texts.items():
        places = list(dict.fromkeys(map(comparison.place, comparison.having(outcome))))
        yield from (text.format(place, stage) for place in places[:_MOST_PLACES_LISTED])
        if len(places) > _MOST_PLACES_LISTED:
            yield f"and likewise at {len(places) - _MOST_PLACES_LISTED} more elements"


def _doubt(comparison: Comparison, stage: _Stage) -> str | None:
    """Why a comparison that found nothing wrong still proves too little, if it does."""
    if not all(np.isfinite(y).all() for y in comparison.subject.outputs):
        what = "the function" if stage.order == 1 else "a lower derivative"
        return f"{what} is NaN or infinite here, so this point is outside the domain"
    for finding in comparison.having(Outcome.UNRESOLVED):
        place, estimate = comparison.place(finding), finding.estimate
        if estimate is None or estimate.one_sided:
            return f"the {stage} cannot be confirmed {place}, which is on the edge of the domain"
        if estimate.jump:
            return (
                f"there is a kink {place}, and the {stage} is not between the slopes on "
                f"its two sides"
            )
        return (
            f"finite differences do not settle {place}: the function jumps there, or is too noisy"
        )
    # Once the gradient is confirmed, higher derivatives may well be zero.
    if stage.order == 1 and not comparison.having(Outcome.VERIFIED, Outcome.KINK, Outcome.EDGE):
        if comparison.having(Outcome.FAINT):
            return "every derivative is too small beside the function's value to be confirmed"
        return "every derivative is zero here, and zeros prove nothing"
    return None


def _find_culprit(subject: Subject, failed: Comparison, stage: _Stage) -> Culprit | None:
    lowest = stage._replace(order=1)
    found = itertools.chain(
        culprit.wrong_ops(
            (failed.subject if stage.order == 1 else subject).steps, stage.compare_op, str(stage)
        ),
        # A higher derivative also passes through the rules of the ops in the backward pass.
        culprit.wrong_ops(failed.subject.steps, lowest.compare, str(lowest))
        if stage.order > 1
        else (),
        culprit.cuts(failed.subject),
    )
    return next(found, None)


_NO_CULPRIT = (
    "every op is right on its own. Look for a value that leaves through .numpy() or .item() and "
    "comes back, for an infinite slope times a zero one, or for kinks that meet at this point"
)


def _check(subject: Subject, stages: Sequence[_Stage], name: str) -> GradientReport:
    if not np.array_equal(subject.evaluate(subject.point)[0], subject.value, equal_nan=True):
        summary = f"{name} gives different results for the same input; fix its random numbers"
        return GradientReport("inconclusive", summary, evaluations=subject.evaluations)
    notes: list[str] = []
    doubts: list[str] = []
    subjects = {subject}
    for stage in stages:
        comparison = stage.compare(subject)
        subjects.add(comparison.subject)
        evaluations = sum(each.evaluations for each in subjects)
        if mismatch := comparison.worst():
            found = _find_culprit(subject, comparison, stage)
            summary = f"the {stage} of {name} differs from finite differences"
            return GradientReport(
                "fail", summary, () if found else (_NO_CULPRIT,), mismatch, found, evaluations
            )
        # A small term hides a wrong rule, which is plain to see on its own.
        suspects = culprit.with_users_rules(subject.steps)
        if found := next(culprit.wrong_ops(suspects, stage.compare_op, str(stage)), None):
            summary = f"a rule in {name} is wrong, though its share of the {stage} is small here"
            return GradientReport("fail", summary, (), None, found, evaluations)
        notes += _notes(comparison, stage)
        doubts += filter(None, [_doubt(comparison, stage)])
    if doubts:
        summary = f"{doubts[0]}. Check {name} at another point"
        return GradientReport("inconclusive", summary, tuple(notes), evaluations=evaluations)
    checked = " and ".join(map(str, stages))
    verb = "agrees" if len(stages) == 1 else "agree"
    summary = f"the {checked} of {name} {verb} with finite differences ({evaluations} evaluations)"
    return GradientReport("pass", summary, tuple(notes), evaluations=evaluations)


def check_gradients(
    f: Callable[..., Any],
    *args: Any,
    argnums: Argnums | None = None,
    order: int = 1,
    forward: bool = False,
) -> GradientReport:
    """Compare the derivatives of `f(*args)`, up to `order`, with finite differences.

    Everything runs in float64, whatever dtypes `f` uses, and writes to outer tensors are dropped.
    By default every floating argument is checked, in reverse mode; `forward` adds forward mode.
    On a failure, the report names the op at fault.
    """
    if not isinstance(order, int) or order < 1:
        raise ArgumentError(f"order is a positive integer, not {order!r}")
    if argnums is None:
        chosen = Chosen(range(len(args)), args, only=list(map(_is_floating, tree.leaves(args))))
    else:
        chosen = Chosen(argnums, args)
    if not chosen.tensors:
        raise ArgumentError(
            "there is no floating argument to check. Write 3.0 in place of 3, and pass the "
            "variables that the function closes over as arguments too"
        )
    modes = (False, True) if forward else (False,)
    stages = [_Stage(n, mode) for n in range(1, order + 1) for mode in modes]
    return _check(_subject(f, chosen), stages, name_of(f))


def assert_gradients(f: Callable[..., Any], *args: Any, **options: Any) -> GradientReport:
    """`check_gradients`, which raises `AssertionError` with the report unless the check passes."""
    report = check_gradients(f, *args, **options)
    if not report:
        raise AssertionError(repr(report))
    return report
