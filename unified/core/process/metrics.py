"""What the library counts of its own work."""

import bisect
import math
from typing import Any

from unified.core.process import caches

_SECONDS = (0.001, 0.01, 0.1, 1.0, 10.0, math.inf)


class Counters:
    """The counts so far. Slots, as a cached call adds to one of them."""

    __slots__ = ("cache_hits", "compilations", "disk_cache_hits", "traces")

    def __init__(self) -> None:
        self.cache_hits = self.compilations = self.disk_cache_hits = self.traces = 0


class Histogram:
    """How many durations fell up to each bound, and above the one before it."""

    def __init__(self) -> None:
        self._counts, self._total = [0] * len(_SECONDS), 0.0

    def add(self, seconds: float) -> None:
        """Count one duration."""
        self._counts[bisect.bisect_left(_SECONDS, seconds)] += 1
        self._total += seconds

    def data(self) -> dict[str, Any]:
        """It as plain data. The last count is of what is above every bound."""
        counts = self._counts.copy()
        return {
            "count": sum(counts),
            "sum": self._total,
            "bounds": [*_SECONDS[:-1]],
            "counts": counts,
        }


counters = Counters()
trace_seconds, compile_seconds = Histogram(), Histogram()


def metrics() -> dict[str, dict[str, Any]]:
    """The "counters", "gauges" and "histograms" of this process so far, as plain data."""
    return {
        "counters": {name: getattr(counters, name) for name in Counters.__slots__},
        "gauges": {"cache_size": caches.entries_of("traces")},
        "histograms": {
            "trace_seconds": trace_seconds.data(),
            "compile_seconds": compile_seconds.data(),
        },
    }
