"""One measurement, in a process of its own. `run.py` calls this, and reads the last line."""

import functools
import json
import resource
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from libraries import LIBRARIES
from workloads import WORKLOADS

_SECONDS_PER_SAMPLE, _SAMPLES = 0.03, 9


def _seconds(call: Callable[[], Any], repeats: int = 1) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    return (time.perf_counter() - start) / repeats


def _steady_seconds(call: Callable[[], Any]) -> float:
    repeats = int(_SECONDS_PER_SAMPLE / min(_seconds(call, 3) for _ in range(2))) + 1
    return statistics.median(_seconds(call, repeats) for _ in range(_SAMPLES))


def _fingerprint(value: Any, gradient: Any) -> list[float]:
    leaves = gradient if isinstance(gradient, list | tuple) else [gradient]
    flat = np.concatenate([np.asarray(leaf, float).ravel() for leaf in leaves])
    return [float(value), float(np.linalg.norm(flat)), float(flat @ np.cos(np.arange(flat.size)))]


def compiled(library: str, *names: str) -> dict[str, Any]:
    """For each workload that the library can run: its times, and a fingerprint of its results."""
    lib, results = LIBRARIES[library](), {}
    for name in names:
        if made := WORKLOADS[name][0](lib):
            loss, *given = made
            args = [list(map(lib.array, x)) if isinstance(x, list) else lib.array(x) for x in given]
            run = lib.differentiate(loss)
            call = functools.partial(run, *args)
            first, steady = _seconds(call), _steady_seconds(call)
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
            results[name] = {"first": first, "seconds": steady, "peak": peak}
            results[name]["fingerprint"] = _fingerprint(*call())
    return results


def plain(name: str) -> dict[str, Any]:
    """The times of a plain program: its value by Numba and by us, and ours with the gradient."""
    from plain_programs import PROGRAMS

    import unified as un

    program, arguments = PROGRAMS[name]
    tensors, converted = list(map(un.asarray, arguments)), un.convert(program)
    value = functools.partial(un.function(converted), *tensors)
    both = functools.partial(un.function(un.value_and_grad(converted)), *tensors)
    results = {"first": _seconds(both), "both": _steady_seconds(both)}
    results["value"] = _steady_seconds(value)
    results["peak"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024

    import numba

    # Like ours, it raises for an index that is out of range.
    peer, (x, *others) = numba.njit(program, boundscheck=True), arguments
    results["numba"] = _steady_seconds(lambda: peer(x, *others))
    step, (found, gradient) = 1e-8 * np.cos(np.arange(x.size)).reshape(x.shape), both()
    change = (peer(x + step, *others) - peer(x - step, *others)) / 2
    results["agrees"] = bool(
        np.isclose(found, peer(x, *others), rtol=1e-9, atol=0)
        and abs(np.sum(gradient * step) - change) <= 1e-11 * np.linalg.norm(gradient)
    )
    return results


def _chain(xp: Any, x: Any, steps: int) -> Any:
    for _ in range(steps):
        x = xp.sin(x) * x + 0.5
    return xp.sum(x)


def eager(library: str) -> float:
    """The time for the value and gradient of a chain of small ops, without compiling."""
    x = np.linspace(0.1, 0.8, 8)
    if library == "autograd":
        import autograd

        both = autograd.value_and_grad(lambda x: _chain(autograd.numpy, x, 100))
        return _steady_seconds(lambda: both(x))
    lib = LIBRARIES[library]()
    differentiate = lib.xp.value_and_grad if library == "unified" else lib.differentiate
    both, start = differentiate(lambda x: _chain(lib.xp, x, 100)), lib.array(x)
    return _steady_seconds(lambda: both(start))


def guarded(kind: str, size: str) -> float:
    """The time of a compiled call that reads one element of a captured table of so many floats."""
    import pandas as pd

    import unified as un

    values = np.random.default_rng(0).random(int(size))
    makers = {"tensor": un.asarray, "array": np.asarray, "frame": pd.DataFrame}
    table = makers[kind](values.reshape(-1, 4))
    read = (lambda: table.iloc[0, 0]) if kind == "frame" else (lambda: table[0, 0])
    scaled, x = un.function(lambda x: x * read()), un.ones(8)
    for _ in range(3):
        scaled(x)
    return _steady_seconds(lambda: scaled(x))


def unrolled(ops: str) -> float:
    """The time to trace and compile the value and gradient of a chain of this many ops."""
    lib = LIBRARIES["unified"]()
    lib.differentiate(lib.xp.sum)(np.ones(8))  # Loads the compiler.
    warnings.simplefilter("ignore", lib.xp.errors.UnrollWarning)  # That is what is measured.
    both = lib.differentiate(lambda x: _chain(lib.xp, x, int(ops) // 3))
    return _seconds(lambda: both(np.ones(8)))


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
