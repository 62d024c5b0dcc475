"""Timing one call, or many."""

import statistics
import time
from collections.abc import Callable

_SECONDS_PER_SAMPLE, _SAMPLES = 0.03, 9


def seconds(call: Callable[[], object], repeats: int = 1) -> float:
    """The mean time of so many calls."""
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    return (time.perf_counter() - start) / repeats


def steady_seconds(call: Callable[[], object]) -> float:
    """The median time of a call that has warmed up."""
    repeats = int(_SECONDS_PER_SAMPLE / min(seconds(call, 3) for _ in range(2))) + 1
    return statistics.median(seconds(call, repeats) for _ in range(_SAMPLES))
