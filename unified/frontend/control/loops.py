"""Running a loop: in Python where that is right, and otherwise as one op.

A step that cannot be traced at first often can be after one or two have run, when a variable that
starts as None or 0 has its real shape. Failing that, the loop is unrolled, with another try
now and then, as a window of the last few values takes some steps to fill.
"""

from collections.abc import Callable, Iterator

from unified.core.errors import ConversionError, UnifiedError
from unified.core.interrupts import contextmanager
from unified.core.origin import origin_of
from unified.core.tensor import Tensor
from unified.core.warnings import UnrollWarning, warn
from unified.frontend.control.branches import run_branch
from unified.frontend.control.carrying import (
    MOST_STEPS_IN_PYTHON,
    BetterInPython,
    CompiledLoop,
    Loop,
)
from unified.frontend.control.conditions import Truth, any_flag, negation
from unified.frontend.control.variables import Variables
from unified.frontend.values.integers import Int
from unified.frontend.values.known import recorded_count
from unified.frontend.values.session import current_session
from unified.frontend.values.slots import Value
from unified.ops.control.staging import stages_control_flow

_TRIES = 3
# A loop of so few steps is unrolled, unless those around it make that too many.
_SHORT, _MOST_SHORT_STEPS = 4, 16
# Unrolling so many steps, with those of inner loops, is worth a warning.
_LONG = 64


class _Unrolling:
    """Counts the steps that Python takes inside a trace."""

    def __init__(self, site: object) -> None:
        self._site, self._region = site, current_session().regions[-1]
        self._steps_before, self._ops_before = self._region.steps, recorded_count()

    @property
    def steps(self) -> int:
        return self._region.steps - self._steps_before

    @property
    def has_recorded(self) -> bool:
        return recorded_count() > self._ops_before

    def count_step(self, why: Exception | str | None) -> None:
        self._region.steps += 1
        warned = current_session().warned
        is_long = _LONG <= self.steps <= recorded_count() - self._ops_before
        if why is None or not is_long or self._site in warned:
            return
        warned.add(self._site)
        if isinstance(why, Exception):
            text = why.args[0] if isinstance(why, UnifiedError) else repr(why)
            why = f"{text}\n  at {origin}" if (origin := origin_of(why)) else text
        warn(f"this loop is unrolled, which makes it slow to compile, because {why}", UnrollWarning)


@contextmanager
def _as_short_loop(count: int) -> Iterator[None]:
    session = current_session()
    before = session.unrolled
    try:
        session.unrolled = before * count
        yield
    finally:
        session.unrolled = before


def run_loop(loop: Loop) -> None:
    """Run all the steps."""
    count = loop.count()
    if not stages_control_flow():
        _run_from(loop, 0, tries=0)
    elif isinstance(count, int) and count <= min(
        _SHORT, _MOST_SHORT_STEPS / current_session().unrolled
    ):
        with _as_short_loop(max(count, 1)):
            _run_from(loop, 0, tries=0)
    else:
        _run_from(loop, 0, _TRIES)


def _is_worth_another_try(number: int, count: Int | None) -> bool:
    """At each power of two, so that the tries cost little beside the steps between them."""
    return (
        number > _SHORT
        and number.bit_count() == 1
        and isinstance(count, int)
        and count >= 2 * number
    )


def _run_from(loop: Loop, number: int, tries: int, *, is_nested: bool = False) -> None:
    """Run from this step on. `tries` is how often to try compiling while Python could go on."""
    unrolling, failure, is_left_to_python = _Unrolling(loop.site), None, False
    while (goes_on := loop.goes_on(number)) is not False:
        has_count = isinstance(loop.count(), int) and stages_control_flow()
        is_stuck = isinstance(goes_on, Tensor) and not has_count
        if is_left_to_python and (unrolling.has_recorded or unrolling.steps > MOST_STEPS_IN_PYTHON):
            tries = _TRIES
        is_unrolled = failure is not None and not (tries or is_left_to_python)
        if is_unrolled and _is_worth_another_try(number, loop.count()):
            tries = 1
        if tries or is_stuck:
            try:
                CompiledLoop(loop, number, goes_on, may_decline=not is_left_to_python).run()
                return
            except BetterInPython:
                is_left_to_python, tries = True, 0
            except (Warning, MemoryError):
                raise
            except Exception as error:
                failure, is_left_to_python = error, False
                if is_stuck and not (tries or is_nested):
                    tries = _TRIES  # Python could go on until now, so this is a fresh start.
                tries -= 1
                if is_stuck and tries <= 0:
                    raise
        if is_stuck:

            def step_and_go_on(number: int = number, tries: int = tries) -> None:
                loop.step(number)
                _run_from(loop, number + 1, tries, is_nested=True)

            run_branch(goes_on, step_and_go_on, None, loop.variables)
            return
        run_branch(goes_on, lambda: loop.step(number), None, loop.variables)  # noqa: B023
        unrolling.count_step(failure)
        number += 1


def run_over_iterator(
    items: Iterator[Value],
    step: Callable[[Value], object],
    has_ended: Callable[[], Truth],
    variables: Variables,
    site: object,
    *,
    can_look_ahead: bool,
) -> None:
    """Run a `for` over items that only Python can give, one after another."""
    unrolling, goes_on = _Unrolling(site), negation(False)
    for item in items:
        run_branch(goes_on, lambda: step(item), None, variables)  # noqa: B023
        unrolling.count_step("it runs over an iterator, and not over a range, an array or a list")
        if (goes_on := negation(any_flag(has_ended()))) is False:
            return
        if goes_on is not True and not can_look_ahead:
            raise ConversionError(
                "this loop leaves an iterator when a traced condition holds, so it is not known "
                "how many items to take. Loop over a range, an array or a list"
            )
