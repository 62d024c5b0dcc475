"""`with` blocks that end properly wherever a Ctrl-C falls.

Python raises `KeyboardInterrupt` as a function starts, after a call and at the end of a loop. So
it can cut short any `__enter__`, `__exit__` or `finally` that is written in Python. But a `with`
statement holds the bound `__exit__` from before it enters until it is left, in whatever way, and
nothing else does. If that object dies before its call has returned, the block is undone then.

Every change that has to be undone goes through this module: `Block` and `setting` for state,
`contextmanager` for generators, and `sure_exit` for classes. What cannot be undone, such as an
import, runs `uninterrupted`. Locks come from `process.locks`. Conditions, events and semaphores are
written in Python, and are not safe.
"""

import contextlib
import functools
import signal
import threading
import weakref
from collections.abc import Callable, Generator, Iterator
from contextvars import ContextVar
from functools import partial
from types import FrameType
from typing import Any, Generic, ParamSpec, TypeAlias, TypeVar, cast

P = ParamSpec("P")
T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

#: Undoes whatever part of a block is still open, which may be none. It ignores its argument.
Recovery: TypeAlias = Callable[[object], object]

# An alarm is the usual way to put a time limit on a call.
_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGALRM") if hasattr(signal, name)]


def _exit_and_disarm(
    leave: Callable[..., T], manager: object, guard: list[object], *exception: object
) -> T:
    result = leave(manager, *exception)
    guard.clear()
    return result


class _SureExit:
    def __init__(self, leave: Callable[..., object]) -> None:
        self._leave = leave

    def __get__(self, manager: Any, owner: type | None = None) -> Callable[..., object]:
        if manager is None:
            return self._leave
        guard: list[object] = []
        try:
            # Python takes a bound method apart before it calls it, but it keeps a partial alive.
            bound = partial(_exit_and_disarm, self._leave, manager, guard)
            guard.append(weakref.ref(bound, manager._recovery()))
            return bound
        except BaseException:
            guard.clear()  # Or the traceback would keep `bound`, and recover at some later time.
            raise


def sure_exit(leave: F) -> F:
    """A decorator for `__exit__`. The class's `_recovery()` is called before `__enter__` is.

    That gives a `Recovery`, which runs as the `with` statement ends, unless `__exit__` returned.
    """
    return cast(F, _SureExit(leave))


class Block:
    """`with Block(begin, end)` calls each in its turn. `end` may also come twice, or alone."""

    __slots__ = ("_begin", "_end")

    def __init__(self, begin: Callable[[], object] | None, end: Callable[[], object]) -> None:
        self._begin, self._end = begin, end

    def _recovery(self) -> Recovery:
        return self._recover

    def _recover(self, _: object) -> None:
        self._end()

    def __enter__(self) -> None:
        if self._begin is not None:
            self._begin()

    @sure_exit
    def __exit__(self, *exception: object) -> None:
        self._end()


def afterwards(end: Callable[[], object]) -> Block:
    """A `finally` that is run again if it is cut short."""
    return Block(None, end)


def setting(variable: ContextVar[T], value: T) -> Block:
    """Give a context variable a value for a block, which has to be entered at once."""
    return Block(partial(variable.set, value), partial(variable.set, variable.get()))


class GeneratorBlock(Generic[T]):
    """What a function under `contextmanager` gives. It is also a decorator."""

    def __init__(self, start: Callable[[], Iterator[T]]) -> None:
        self._start = start
        self._generator = generator = cast(Generator[T, None, None], start())
        self._manager = _managed(generator)

    def _recovery(self) -> Recovery:
        # Not one that has been entered already, whose `__exit__` somebody is merely looking at.
        is_new = not self._generator.gi_suspended  # type: ignore[attr-defined]
        return lambda _: self._generator.close() if is_new else None

    def __enter__(self) -> T:
        return self._manager.__enter__()

    @sure_exit
    def __exit__(self, *exception: Any) -> None:
        self._manager.__exit__(*exception)

    def __call__(self, function: F) -> F:
        """`function`, with each call in a block of its own."""

        @functools.wraps(function)
        def inside(*args: object, **kwargs: object) -> object:
            with GeneratorBlock(self._start):
                return function(*args, **kwargs)

        return cast(F, inside)


@contextlib.contextmanager
def _managed(generator: Iterator[T]) -> Iterator[T]:
    return generator


def contextmanager(function: Callable[P, Iterator[T]]) -> Callable[P, GeneratorBlock[T]]:
    """As in `contextlib`, but the generator never outlives its block, and swallows no error.

    One that did would clean up when the traceback is freed, in the middle of other work.
    """

    @functools.wraps(function)
    def block(*args: P.args, **kwargs: P.kwargs) -> GeneratorBlock[T]:
        return GeneratorBlock(partial(function, *args, **kwargs))

    return block


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Put off a Ctrl-C until the end of the block, which must not wait for anything."""
    is_main = threading.current_thread() is threading.main_thread()  # No other is interrupted.
    handlers = {
        x: handler for x in _SIGNALS if is_main and callable(handler := signal.getsignal(x))
    }
    arrived: dict[int, FrameType | None] = {}
    hold = arrived.__setitem__

    def put_back() -> None:
        for number, handler in handlers.items():
            if signal.getsignal(number) is hold:
                signal.signal(number, handler)

    try:
        with afterwards(put_back):
            for number in handlers:
                signal.signal(number, hold)
            yield
    finally:
        for number, frame in arrived.items():
            handlers[number](number, frame)
