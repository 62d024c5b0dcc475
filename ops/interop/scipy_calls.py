"""Answering SciPy's functions with ours. SciPy passes no call on, so `convert` asks here."""

from collections.abc import Callable


def counterpart(function: object) -> Callable[..., object] | None:
    """What runs ours in place of a function of SciPy's, with its signature and defaults."""
    return None
