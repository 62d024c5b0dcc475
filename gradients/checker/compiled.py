"""Comparing the value and gradient that compiled code gives with those op by op."""

import functools
from collections.abc import Sequence
from contextlib import nullcontext

import numpy as np
from attrs import frozen

from unified.core import tree
from unified.core.handles import Array
from unified.core.tensor.dispatch import as_tensor
from unified.function.entries import on_trial
from unified.gradients.checker.checked_function import CheckedFunction
from unified.gradients.checker.repeated_warnings import no_warnings
from unified.gradients.checker.report import GradientReport
from unified.gradients.checker.rounding import (
    Difference,
    Experiment,
    Setting,
    are_close,
    beyond_rounding,
)
from unified.gradients.checker.users_call import UsersCall
from unified.gradients.engine.pullback import Pullback
from unified.gradients.reverse_rules import instantiate_zeros

_CAUSES = (
    "likely causes: a trace is out of date, as the function reads something that has changed "
    "unseen, such as a few elements of a large NumPy array (keep it in a tensor, or pass it in); "
    "a branch or loop changes something in Python, which happens only while tracing; or the "
    "function does something else when it is traced. If it is none of these, suspect the compiler"
)


def _direct_values(call: UsersCall, setting: Setting) -> list[Array]:
    """A plain call. Its trace may not be a transform's, which passes no variables, for one."""
    args = tree.map(lambda x: x.copy("K") if isinstance(x, np.ndarray) else x, call.args)
    with call.afresh(setting):
        return [as_tensor(y).numpy() for y in tree.leaves(call.function(*args))]


def _values_and_gradients(
    call: UsersCall, checked: CheckedFunction, setting: Setting
) -> list[Array]:
    """The results, and then the gradients of the weighted sum that finite differences have seen."""
    with call.afresh(setting):
        tensors = call.selected.tensors
        pullback = Pullback(call, tensors)
        outputs = pullback.outputs
        values = [y.numpy() for y in outputs]
        if [y.shape for y in values] != [y.shape for y in checked.results]:
            return values
        gradients = instantiate_zeros(pullback(checked.seeds([y.dtype for y in values])), tensors)
        return [*values, *(x.numpy() for x in gradients)]


@frozen
class _Outcome:
    differences: Sequence[Difference] = ()
    error: Exception | None = None


def _compare(experiment: Experiment, known: list[Array]) -> _Outcome:
    try:
        found = experiment(nullcontext)
        return _Outcome(() if are_close(found, known) else beyond_rounding(found, experiment))
    except Exception as error:  # Whatever it is, the check op by op stands.
        return _Outcome(error=error)


def with_compiled_compared(
    report: GradientReport, call: UsersCall, checked: CheckedFunction
) -> GradientReport:
    """The report, which fails if the compiled function computes something else."""
    known, count = checked.results, len(checked.results)
    gradients = [x.conj() for x in checked.arrays(checked.gradient)]
    with on_trial(), no_warnings():
        direct = _compare(functools.partial(_direct_values, call), known)
        taped = _compare(
            functools.partial(_values_and_gradients, call, checked), [*known, *gradients]
        )
    notes: dict[str, str] = {}
    for difference in (*direct.differences, *taped.differences):
        position = difference.position
        if position is not None and position >= count and difference in taped.differences:
            what, place = "gradient", f"the gradient by {checked.names[position - count]}"
            place += " (outputs weighted at random)" if checked.is_weighted else ""
        else:
            what, place = "value", call.name_of_result(position)
        notes.setdefault(what, difference.describe(place, "compiled"))
    if notes:
        verb = "differs" if len(notes) == 1 else "differ"
        summary = f"the compiled {' and '.join(notes)} of {call.name} {verb} from running op by op"
        if report.status == "fail":
            return report._with_notes(summary, *notes.values(), _CAUSES)
        earlier = f"op by op, {report.summary}"
        return GradientReport(
            "fail",
            summary,
            (*notes.values(), _CAUSES, earlier, *report.notes),
            evaluations=report.evaluations,
        )
    # A plain call alone may raise because the function needs tensors, which is no fault.
    if error := taped.error:
        what = "function" if direct.error else "gradient"
        reason = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
        return report._with_notes(
            f"the compiled {what} was not compared, as tracing or running it raises {reason}"
        )
    return report
