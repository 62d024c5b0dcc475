"""`errstate`: whether a numerical failure raises, or gives NaN.

Library code asks `failures_are_values()`, eagerly or while tracing, and does one or the other.
`un.function` and the solvers keep a trace for each answer.

A graph from `trace` or from a file has no Python to ask again. So an op that can fail also has the
attribute `failure`, for which it passes `current_failure()`. Where that is None, no `errstate` held
when the op was recorded, and running the graph under one fills it in. `checks.fail_unless` is
such an op for any condition.
"""

import functools
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, Literal, ParamSpec, TypeVar

from attrs import evolve

from unified.core.attributes import Attribute, one_of, or_none
from unified.core.context import Failure, current_frame, stack
from unified.core.errors import ArgumentError, check_callable
from unified.core.interrupts import Recovery, afterwards, contextmanager, sure_exit
from unified.core.opdef import Attrs, OpDef

P = ParamSpec("P")
R = TypeVar("R")

#: The attribute `failure` of an op.
FAILURE = Attribute(or_none(one_of("nan", "raise")), default=None)

# The stack around each open `errstate`, as a linked list, so that threads can share one object.
_outside: ContextVar[Any] = ContextVar("outside", default=None)


def current_failure() -> Failure:
    """What the `errstate` in force says, or None if there is none."""
    return current_frame().failure


def failures_are_values() -> bool:
    """Whether a failure should give NaN here, and not raise."""
    return current_frame().failure == "nan"


def is_undecided(op: OpDef, attrs: Attrs) -> bool:
    """Whether this use of an op leaves it to its caller what a failure does."""
    return attrs.get("failure", "") is None and not op.is_users


def _set_state(failure: Failure) -> None:
    frame, below = stack.get()
    # It takes the top frame's place, as a frame more would count as one transform more.
    stack.set((evolve(frame, failure=failure), below))


@contextmanager
def failing(failure: Failure) -> Iterator[None]:
    """Run the block in exactly this state."""
    with afterwards(functools.partial(stack.set, stack.get())):
        _set_state(failure)
        yield


def keeping_errstate(function: Callable[P, R]) -> Callable[P, R]:
    """`function`, in the state that holds now. A trace starts with none, so as to serve any."""
    failure = current_frame().failure
    return function if failure is None else failing(failure)(function)


class errstate:  # noqa: N801 (as in NumPy)
    """A context manager, or a decorator, that says what a numerical failure does in this thread.

    With `failure="nan"`, what would raise `LinAlgError` or `ConvergenceError` gives NaN, in value
    and gradient, for that matrix or that `vmap` element alone. `"raise"` is the default. A
    compiled or loaded function follows the state at each call, unless it enters one itself.
    """

    def __init__(self, *, failure: Literal["nan", "raise"] = "raise") -> None:
        if not isinstance(failure, str) or failure not in ("nan", "raise"):
            raise ArgumentError(f'failure should be "nan" or "raise", not {failure!r}')
        self._failure = failure

    def __repr__(self) -> str:
        return f"errstate(failure={self._failure!r})"

    def __enter__(self) -> None:
        frame = current_frame()
        # Outside a trace, "raise" is no different from no state, whose traces it can then share.
        is_default = self._failure == "raise" and not (frame.failure or frame.tracing)
        _outside.set((stack.get(), _outside.get()))
        _set_state(None if is_default else self._failure)

    def _recovery(self) -> Recovery:
        before, rest = stack.get(), _outside.get()

        def recover(_: object) -> None:
            if (entry := _outside.get()) is not None and entry[0] is before and entry[1] is rest:
                stack.set(before)
                _outside.set(rest)

        return recover

    @sure_exit
    def __exit__(self, *exception: object) -> None:
        before, rest = _outside.get()
        stack.set(before)
        _outside.set(rest)

    def __call__(self, function: Callable[P, R]) -> Callable[P, R]:
        """`function`, which enters this state whenever it is called."""
        check_callable("errstate", function=function)

        @functools.wraps(function, updated=())
        def in_state(*args: P.args, **kwargs: P.kwargs) -> R:
            with self:
                return function(*args, **kwargs)

        return in_state
