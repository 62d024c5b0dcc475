"""One measurement, in a process of its own. `run.py` calls this, and reads the last line."""

import functools
import json
import resource
import statistics
import sys
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from libraries import LIBRARIES
from timing import seconds, steady_seconds
from workloads import WORKLOADS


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
            first, steady = seconds(call), steady_seconds(call)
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
    results = {"first": seconds(both), "both": steady_seconds(both)}
    results["value"] = steady_seconds(value)
    results["peak"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024

    import numba

    # Like ours, it raises for an index that is out of range.
    peer, (x, *others) = numba.njit(program, boundscheck=True), arguments
    results["numba"] = steady_seconds(lambda: peer(x, *others))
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
        return steady_seconds(lambda: both(x))
    lib = LIBRARIES[library]()
    differentiate = lib.xp.value_and_grad if library == "unified" else lib.differentiate
    both, start = differentiate(lambda x: _chain(lib.xp, x, 100)), lib.array(x)
    return steady_seconds(lambda: both(start))


def method() -> list[float]:
    """The time of an eager sum of a small matrix: by the tensor's method, and by our function."""
    import unified as un

    x = un.ones((8, 8))
    return [steady_seconds(lambda: x.sum(axis=0)), steady_seconds(lambda: un.sum(x, axis=0))]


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
    return steady_seconds(lambda: scaled(x))


def _steps(xp: Any, x: Any, steps: int) -> Any:
    data, state, loss = xp.asarray(np.linspace(0, 1, 8 * steps + 8).reshape(-1, 8)) * x, x, 0.0
    for t in range(steps):
        state = xp.tanh(state * x + data[t])
        loss = loss + xp.sum((state - data[t + 1]) ** 2)
    return loss


def _layers(xp: Any, weights: list[Any]) -> Any:
    x = xp.ones((8, 16))
    for w, b in zip(weights[::2], weights[1::2], strict=True):
        x = xp.tanh(x @ w + b)
    return xp.sum(x)


def unrolled(size: str, program: str = "ops") -> float:
    """The time to trace and compile a program of so many ops, time steps, layers or leaves."""
    import unified as un

    un.function(un.value_and_grad(lambda x: un.sum(x @ x)))(np.ones((8, 8)))  # Loads the compiler.
    warnings.simplefilter("ignore", un.errors.UnrollWarning)  # That is what is measured.
    count, gradient = int(size), un.value_and_grad
    programs: dict[str, tuple[Callable[..., Any], Any]] = {
        "ops": (gradient(lambda x: _chain(un, x, count // 3)), np.ones(8)),
        "time steps": (gradient(lambda x: _steps(un, x, count)), np.ones(8)),
        "layers": (gradient(lambda w: _layers(un, w)), [np.eye(16), np.ones(16)] * count),
        "leaves": (
            lambda xs: [x - 0.1 * x * x for x in xs],
            [np.ones(4), np.ones(6)] * (count // 2),
        ),
    }
    f, argument = programs[program]
    return seconds(lambda: un.function(f)(argument))


def new_sizes(model: str, rows: str) -> dict[str, float]:
    """Under an input signature: the time of a call with known rows, and of one with new rows."""
    import unified as un

    def logistic(w: Any, x: Any, y: Any) -> Any:
        return un.mean(un.logaddexp(0, z := x @ w[0]) - y * z)

    def mlp(w: Any, x: Any, y: Any) -> Any:
        return logistic(w[2:], un.tanh(x @ w[0] + w[1]), y)

    rng, known = np.random.default_rng(0), int(rows)
    loss, shapes = (logistic, [(10,)]) if model == "logistic" else (mlp, [(10, 32), (32,), (32,)])
    signature = [[*map(un.TensorSpec, shapes)], un.TensorSpec(("n", 10)), un.TensorSpec(("n",))]
    both = un.function(un.value_and_grad(loss), input_signature=signature)
    w, x, y = [*map(rng.random, shapes)], rng.random((known + 20, 10)), rng.random(known + 20)
    usual, *new = (functools.partial(both, w, x[:n], y[:n]) for n in range(known, known + 20))
    times = {"first": seconds(usual), "usual": steady_seconds(usual)}
    return times | {"new": statistics.mean(map(seconds, new))}


def call(leaves: str, kind: str) -> float:
    """The time of a compiled call that takes and gives so many small tensors, or NumPy arrays."""
    import unified as un

    doubled = un.function(lambda xs: [2 * x for x in xs])
    xs = [(un if kind == "tensor" else np).ones(4) for _ in range(int(leaves))]
    for _ in range(40):
        doubled(xs)
    return steady_seconds(functools.partial(doubled, xs))


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
