"""Refusing what would take a value out of the sight of a tape that is tracking it."""

from collections.abc import Sequence
from functools import partial
from typing import Protocol, cast

from unified.core.context import Frame, Watcher, entered_frames
from unified.core.errors import DroppedGradientError
from unified.core.handles import Handle
from unified.core.interrupts import Block
from unified.core.process.forking import in_forked_child
from unified.core.process.locks import new_lock
from unified.core.scope import Box
from unified.core.wrapping import WrappingContext


class CustomGradientContext(WrappingContext):
    """Runs code whose derivative the user supplies, so its values may leave one tape's sight."""


class VariableWatcher(Watcher, Protocol):
    """A watcher that `follows_variables`."""

    def variable_missed(self, variable: Box, handle: Handle) -> None:
        """Hear, on another thread, that `handle` is a reading whose uses it will not see."""


#: The tapes that are recording, on any thread, oldest first.
recording: tuple[Watcher, ...] = ()
_lock = new_lock()


@in_forked_child
def _forget_other_threads() -> None:
    global recording, _lock
    _lock = new_lock()  # What it guards is whole between any two bytecodes.
    open_here = [watcher for frame in entered_frames() for watcher in frame.watchers]
    recording = tuple(watcher for watcher in recording if watcher in open_here)


def start(watcher: Watcher) -> None:
    """Note that a tape has started recording."""
    global recording
    with _lock:
        recording = (*recording, watcher)


def stop(watcher: Watcher) -> None:
    """Note that a tape has stopped recording."""
    global recording
    with _lock:
        recording = tuple(other for other in recording if other is not watcher)


def watching(watcher: Watcher) -> Block:
    """`start` before the block, and `stop` after it."""
    return Block(partial(start, watcher), partial(stop, watcher))


def refuse_unseen_use(frame: Frame, handles: Sequence[Handle]) -> None:
    """Raise if a tape that cannot see ops under `frame` tracks one of these operands."""
    for watcher in recording:
        if watcher in frame.watchers or not any(map(watcher.tracks, handles)):
            continue
        # A context may run its rules below a tape that was opened inside it.
        if watcher.base is frame.base and any(watcher in f.watchers for f in entered_frames()):
            continue
        raise DroppedGradientError(
            "this tensor is being differentiated by a tape that cannot see this op, which runs on "
            "another thread or under an unrelated context. Run the op where the tape is (another "
            "thread can through contextvars.copy_context().run), or use un.stop_gradient(x)"
        )


def refuse_unseen_reading(frame: Frame) -> None:
    """Raise if a context that was entered inside a tape hides a variable's reading from it."""
    for outer in entered_frames():
        if outer.base is not frame.base and any(w.follows_variables for w in outer.watchers):
            raise DroppedGradientError(
                "a tape is recording outside this context, and cannot see the variable being read "
                "here. Enter the context first, and open the tape inside it"
            )


def on_other_threads() -> list[VariableWatcher]:
    """The tapes that follow variables, and are recording on other threads or in other tasks."""
    here = [watcher for frame in entered_frames() for watcher in frame.watchers]
    return [cast(VariableWatcher, x) for x in recording if x.follows_variables and x not in here]


def times_differentiated(handle: Handle) -> int:
    """How many derivatives are being taken through this value right now."""
    return sum(watcher.tracks(handle) for watcher in recording)


def refuse_export(frame: Frame, handle: Handle, action: str, repair: str) -> None:
    """Raise if turning this value into a plain number or array would lose a derivative."""
    supplied = sum(type(context) is CustomGradientContext for context in frame.wrappers)
    if times_differentiated(handle) > supplied:
        raise DroppedGradientError(
            f"{action} would lose the gradient of a tensor that is being differentiated. {repair}"
        )
