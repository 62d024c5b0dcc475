"""Asking work on another thread to give up. Loops and waits look now and then."""

import threading

from unified.core.errors import CancelledError


class _Requests(threading.local):
    # Not a context variable, as kernels run in a context of their own.
    events: tuple[threading.Event, ...] = ()


_requests = _Requests()


def cancelling_events() -> tuple[threading.Event, ...]:
    """The events that cancel this thread's work."""
    return _requests.events


def cancel_on(*events: threading.Event) -> None:
    """From now on, this thread's work is cancelled once one of these is set."""
    _requests.events = events


def check_cancelled() -> None:
    """Raise if this thread has been asked to give up."""
    for event in _requests.events:
        if event.is_set():
            raise CancelledError("this was cancelled, as another component failed")
