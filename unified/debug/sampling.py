"""Finding out where a compiled loop spends its time, by looking at it now and then."""

import threading
import time

from attrs import field, mutable

from unified.graph.executable import Progress

_SECONDS_BETWEEN_LOOKS = 2e-4


@mutable(eq=False)
class Samples:
    """How often each step of a program was found running."""

    progress: Progress
    counts: list[int]


@mutable(eq=False)
class Sampler:
    """A thread that looks at the programs which it is given, from the first of them on."""

    _watched: list[Samples] = field(factory=list)
    _thread: threading.Thread | None = None
    _is_stopped: bool = False

    def watch(self, progress: Progress) -> Samples:
        """The samples of one more program, which go on growing until `stop`."""
        self._watched.append(samples := Samples(progress, [0] * len(progress.steps)))
        if self._thread is None:
            self._thread = threading.Thread(target=self._look, name="unified-profile", daemon=True)
            self._thread.start()
        return samples

    def stop(self) -> None:
        """Let the thread end."""
        self._is_stopped = True

    def _look(self) -> None:
        while not self._is_stopped:
            for samples in self._watched:
                if (step := int(samples.progress.current[0])) >= 0:
                    samples.counts[step] += 1
            time.sleep(_SECONDS_BETWEEN_LOOKS)
