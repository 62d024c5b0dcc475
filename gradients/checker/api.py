"""`check_gradients`, `assert_gradients` and `numerical_gradient`."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import TypedDict, Unpack

import numpy as np
from attrs import evolve, frozen

from unified.core import tree
from unified.core.errors import ArgumentError, check_callable
from unified.core.tensor import Tensor
from unified.core.warnings import NumPyMismatchWarning, warn
from unified.gradients.checker import culprit
from unified.gradients.checker.checked_function import CheckedFunction
from unified.gradients.checker.comparison import Comparison, Outcome
from unified.gradients.checker.compiled import with_compiled_compared
from unified.gradients.checker.differences import (
    at_nearby_point,
    best_slope,
    coordinate_direction,
    step_sizes,
)
from unified.gradients.checker.plain_numpy import compare_with_numpy
from unified.gradients.checker.report import Culprit, GradientReport
from unified.gradients.checker.users_call import UsersCall
from unified.gradients.transforms.arguments import Argnums, SelectedArguments

_MOST_PLACES_LISTED = 3
# An op on its own is checked along random directions sooner, as there may be many ops.
_MOST_SINGLE_ELEMENTS_OF_AN_OP = 8


@frozen
class _Stage:
    """One kind of derivative to check."""

    order: int
    #: Whether the last differentiation is by forward mode.
    forward: bool = False

    def __str__(self) -> str:
        names = {1: "derivative" if self.forward else "gradient", 2: "second derivative"}
        name = names.get(self.order, f"derivative of order {self.order}")
        return f"forward-mode {name}" if self.forward else name

    def compare(self, checked: CheckedFunction, **options: int) -> Comparison:
        for _ in range(self.order - 1):
            checked = checked.derivative
        comparison = self._compare_at(checked, **options)
        for smaller in checked.smaller_outputs() if self.order == 1 else ():
            if not comparison.with_outcome(Outcome.WRONG) and (
                part := self._compare_at(smaller, **options)
            ).with_outcome(Outcome.WRONG):
                return part
        if comparison.has_kink_along_random_direction and not comparison.with_outcome(
            Outcome.WRONG
        ):
            nearby = self._compare_at(at_nearby_point(checked), **options)
            if nearby.with_outcome(Outcome.WRONG):
                return nearby
            # Along a direction, the slopes on the two sides of many kinks leave room for anything.
            unresolved = [*nearby.with_outcome(Outcome.UNRESOLVED, Outcome.KINK)]
            comparison.findings.extend(evolve(x, outcome=Outcome.UNRESOLVED) for x in unresolved)
        return comparison

    def compare_op(self, single_op: CheckedFunction) -> Comparison:
        return self.compare(single_op, most_single=_MOST_SINGLE_ELEMENTS_OF_AN_OP)

    def _compare_at(self, checked: CheckedFunction, **options: int) -> Comparison:
        slope = checked.forward_slope if self.forward else checked.reverse_slope
        return Comparison.run(checked, slope, **options)


def _checked_function(call: UsersCall, *, plain_sum: bool = False) -> CheckedFunction:
    values = [tensor.numpy() for tensor in call.selected.tensors]
    return CheckedFunction(call, values, call.selected.paths(), plain_sum=plain_sum)


def numerical_gradient(
    f: Callable[..., object], *args: tree.Tree, argnums: Argnums = 0
) -> tree.Tree:
    """The gradient of the sum of `f`'s outputs, by finite differences in float64.

    Each element takes at least six evaluations, with steps relative to its size. A slope that
    is tiny beside the function's value has few correct digits.
    """
    selected = SelectedArguments(argnums, args)
    check_callable("numerical_gradient", f=f)
    call = UsersCall(f, args, selected)
    with call.isolated():
        checked = _checked_function(call, plain_sum=True)
        scales = step_sizes(checked)
        slopes = np.array(
            [best_slope(checked, coordinate_direction(scales, i)) for i in range(len(scales))]
        )
    return selected.unflatten(checked.tensors(slopes / scales))


def _is_floating(leaf: object) -> bool:
    return isinstance(leaf, float | complex) or (
        isinstance(leaf, Tensor | np.ndarray | np.generic) and leaf.dtype.kind in "fc"
    )


def _notes(comparison: Comparison, stage: _Stage) -> Iterator[str]:
    texts = {
        Outcome.KINK: "kink {}: the slopes on its two sides differ, and the {} lies between them",
        Outcome.EDGE: "edge of the domain {}: the {} was checked from one side",
        Outcome.BELOW_ROUNDING: "not confirmed {}: the {} is too small beside the function's value",
    }
    for outcome, text in texts.items():
        places = list(
            dict.fromkeys(map(comparison.describe_location, comparison.with_outcome(outcome)))
        )
        yield from (text.format(place, stage) for place in places[:_MOST_PLACES_LISTED])
        if len(places) > _MOST_PLACES_LISTED:
            yield f"and likewise at {len(places) - _MOST_PLACES_LISTED} more elements"


def _inconclusive_reason(comparison: Comparison, stage: _Stage) -> str | None:
    """Why a comparison that found nothing wrong still proves too little, if it does."""
    if not all(np.isfinite(y).all() for y in comparison.checked.outputs):
        what = "the function" if stage.order == 1 else "a lower derivative"
        return f"{what} is NaN or infinite here, so this point is outside the domain"
    for finding in comparison.with_outcome(Outcome.UNRESOLVED):
        place, estimate = comparison.describe_location(finding), finding.estimate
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
    if stage.order == 1 and not comparison.with_outcome(
        Outcome.VERIFIED, Outcome.KINK, Outcome.EDGE
    ):
        if comparison.with_outcome(Outcome.BELOW_ROUNDING):
            return "every derivative is too small beside the function's value to be confirmed"
        return "every derivative is zero here, and zeros prove nothing"
    return None


def _find_culprit(checked: CheckedFunction, failed: Comparison, stage: _Stage) -> Culprit | None:
    lowest = evolve(stage, order=1)
    found = itertools.chain(
        culprit.wrong_ops(
            (failed.checked if stage.order == 1 else checked).op_log, stage.compare_op, str(stage)
        ),
        # A higher derivative also passes through the rules of the ops in the backward pass.
        culprit.wrong_ops(failed.checked.op_log, lowest.compare, str(lowest))
        if stage.order > 1
        else (),
        culprit.gradient_stops(failed.checked),
    )
    return next(found, None)


_NO_CULPRIT = (
    "every op is right on its own. Look for a value that leaves through .numpy() or .item() and "
    "comes back, for an infinite slope times a zero one, or for kinks that meet at this point"
)


def _check(checked: CheckedFunction, stages: Sequence[_Stage], name: str) -> GradientReport:
    notes: list[str] = []
    reasons: list[str] = []
    functions = {checked}
    for stage in stages:
        comparison = stage.compare(checked)
        functions.add(comparison.checked)
        evaluations = sum(each.evaluations for each in functions)
        if mismatch := comparison.worst():
            found = _find_culprit(checked, comparison, stage)
            summary = f"the {stage} of {name} differs from finite differences"
            return GradientReport(
                "fail", summary, () if found else (_NO_CULPRIT,), mismatch, found, evaluations
            )
        # A small term hides a wrong rule, which is plain to see on its own.
        candidates = culprit.with_users_rules(checked.op_log)
        if found := next(culprit.wrong_ops(candidates, stage.compare_op, str(stage)), None):
            summary = f"a rule in {name} is wrong, though its share of the {stage} is small here"
            return GradientReport("fail", summary, (), None, found, evaluations)
        notes += _notes(comparison, stage)
        if reason := _inconclusive_reason(comparison, stage):
            reasons.append(reason)
    if reasons:
        summary = f"{reasons[0]}. Check {name} at another point"
        return GradientReport("inconclusive", summary, tuple(notes), evaluations=evaluations)
    stage_names = " and ".join(map(str, stages))
    verb = "agrees" if len(stages) == 1 else "agree"
    summary = (
        f"the {stage_names} of {name} {verb} with finite differences ({evaluations} evaluations)"
    )
    return GradientReport("pass", summary, tuple(notes), evaluations=evaluations)


def check_gradients(
    f: Callable[..., object],
    *args: tree.Tree,
    argnums: Argnums | None = None,
    order: int = 1,
    forward: bool = False,
) -> GradientReport:
    """Compare the derivatives of `f(*args)`, up to `order`, with finite differences.

    That runs op by op in float64, whatever dtypes `f` uses, and always from the same state, which
    is left as it was. By default every floating argument is checked, in reverse mode; `forward`
    adds forward mode. On a failure, the report names the op at fault.

    The check also fails if compiled code gives another value or gradient, and warns if `f` gives
    another value on NumPy arrays.
    """
    if not isinstance(order, int) or order < 1:
        raise ArgumentError(f"order is a positive integer, not {order!r}")
    if argnums is None:
        selected = SelectedArguments(
            range(len(args)), args, only=list(map(_is_floating, tree.leaves(args)))
        )
    else:
        selected = SelectedArguments(argnums, args)
    if not selected.tensors:
        raise ArgumentError(
            "there is no floating argument to check. Write 3.0 in place of 3, and pass the "
            "variables that the function closes over as arguments too"
        )
    modes = (False, True) if forward else (False,)
    stages = [_Stage(n, mode) for n in range(1, order + 1) for mode in modes]
    check_callable("check_gradients", f=f)
    call = UsersCall(f, args, selected)
    with call.isolated():
        checked = _checked_function(call)
        if not np.array_equal(checked.evaluate(checked.point)[0], checked.value, equal_nan=True):
            summary = (
                f"{call.name} gives different results for the same input; fix its random numbers"
            )
            return GradientReport("inconclusive", summary, evaluations=checked.evaluations)
        report = _check(checked, stages, call.name)
        if call.has_compiled_part:
            report = with_compiled_compared(report, call, checked)
        difference = compare_with_numpy(call, checked.results)
    if difference is None:
        return report
    if not difference.is_known:
        warn(difference.note, NumPyMismatchWarning)
    return report._with_notes(difference.note)


class _CheckOptions(TypedDict, total=False):
    argnums: Argnums | None
    order: int
    forward: bool


def assert_gradients(
    f: Callable[..., object], *args: tree.Tree, **options: Unpack[_CheckOptions]
) -> GradientReport:
    """`check_gradients`, which raises `AssertionError` with the report unless the check passes."""
    report = check_gradients(f, *args, **options)
    if not report:
        raise AssertionError(repr(report))
    return report
