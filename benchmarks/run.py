"""Time value and gradient beside JAX, PyTorch, autograd and Numba, and print the manual's tables.

Each library runs in its own process, in alternating rounds, with an empty cache of compiled code.
The exit status is 1 if results differ or a target is missed.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pretrained
import sparse_problems
import stiff
from libraries import LIBRARIES
from plain_programs import PROGRAMS
from workloads import TABLES, WORKLOADS

_MEMORY_WORKLOADS = ("rosenbrock-1m", "attention", "convnet")
misses: list[str] = []


def _python(*arguments: str, cache: str | None = None) -> str:
    # These two force OpenBLAS onto slower kernels, and the last would hide the cost of importing.
    unset = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE")
    environment = {name: value for name, value in os.environ.items() if name not in unset}
    with tempfile.TemporaryDirectory() as empty:
        environment["UNIFIED_CACHE_DIR"] = cache or empty
        printed = subprocess.check_output([sys.executable, *arguments], env=environment, text=True)
    return printed.splitlines()[-1]


def _measure(*arguments: str, cache: str | None = None) -> Any:
    return json.loads(_python(str(Path(__file__).with_name("measure.py")), *arguments, cache=cache))


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(*(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows]), sep="\n")
    print(flush=True)


def _time(seconds: float) -> str:
    scale, unit = (1e6, "us") if seconds < 1e-3 else (1e3, "ms") if seconds < 1 else (1, "s")
    return f"{float(f'{seconds * scale:.3g}'):g} {unit}"


def _expect(holds: bool, otherwise: str) -> None:
    misses.extend([] if holds else [otherwise])


def _agree(one: Sequence[float], other: Sequence[float]) -> bool:
    value, size, projection = other
    return abs(one[0] - value) <= 1e-4 * abs(value) and abs(one[2] - projection) <= 1e-3 * size


def compare(names: Sequence[str], libraries: Sequence[str], rounds: int) -> dict[str, float]:
    """Print the times of compiled code, and give each speed-up over the fastest peer."""
    runs: dict[str, dict[str, list[Any]]] = {name: {} for name in names}
    for _ in range(rounds):
        for library in libraries:
            for name, result in _measure("compiled", library, *names).items():
                runs[name].setdefault(library, []).append(result)
    libraries = [each for each in libraries if any(each in found for found in runs.values())]
    rows, ratios = [], {}
    for name, results in runs.items():
        steady, first = (
            {library: min(run[key] for run in found) for library, found in results.items()}
            for key in ("seconds", "first")
        )
        prints = [found[0]["fingerprint"] for found in results.values()]
        _expect(all(_agree(each, prints[0]) for each in prints), f"{name}: results differ")
        peers = [seconds for library, seconds in steady.items() if library != "unified"]
        ratios[name], target = min(peers, default=0) / steady["unified"], WORKLOADS[name][1]
        _expect(ratios[name] >= target, f"{name}: under {target}x")
        _expect(first["unified"] <= first.get("jax", 1e9), f"{name}: first call slower than JAX's")
        rows.append(
            [
                name,
                *(_time(steady[each]) if each in steady else "" for each in libraries),
                f"{ratios[name]:.2f}x",
                f"{target}x",
                " / ".join(_time(first[each]) for each in ("unified", "jax") if each in first),
            ]
        )
    _table(["Workload", *libraries, "Speed-up", "Target", "First call: unified / jax"], rows)
    return ratios


def plain_programs(names: Sequence[str], rounds: int) -> None:
    """Print the costs of converted programs, in units of Numba's time for the value alone."""
    rows, value_costs, costs = [], [], []
    for name in names:
        runs = [_measure("plain", name) for _ in range(rounds)]
        best = {key: min(run[key] for run in runs) for key in runs[0]}
        value_costs.append(best["value"] / best["numba"])
        costs.append(best["both"] / best["numba"])
        _expect(best["agrees"], f"{name}: results differ")
        _expect(costs[-1] <= 10, f"{name}: the gradient costs over 10x")
        _expect(best["first"] < 2 and best["peak"] < 600e6, f"{name}: first call or memory")
        ratios = f"{value_costs[-1]:.2f}x", f"{costs[-1]:.2f}x"
        others = _time(best["first"]), f"{best['peak'] / 1e6:.0f} MB"
        rows.append([name, _time(best["numba"]), *ratios, *others])
    value_cost, cost = map(statistics.geometric_mean, (value_costs, costs))
    _expect(value_cost <= 1.25 and cost <= 3, "plain programs: the mean is too high")
    rows.append(["geometric mean", "", f"{value_cost:.2f}x", f"{cost:.2f}x", "", ""])
    _table(["Program", "Numba", "Value", "With gradient", "First call", "Peak memory"], rows)


def _import_seconds(module: str) -> float:
    source = (
        f"import time; t = time.perf_counter(); import {module}; print(time.perf_counter() - t)"
    )
    return float(_python("-c", source))


def other_costs(rounds: int) -> None:
    """Print the costs of eager ops, of importing and of memory."""
    libraries = ("unified", "autograd", "torch")
    times = [[_measure("eager", library) for library in libraries] for _ in range(rounds)]
    ours, autograd, torch = map(min, zip(*times, strict=True))
    _expect(ours < min(autograd, 1.1 * torch), "eager ops: too slow")
    rows = [["eager chain", _time(ours), f"autograd {_time(autograd)}, torch {_time(torch)}"]]
    method, function = map(min, zip(*[_measure("method") for _ in range(rounds)], strict=True))
    _expect(method <= 1.5 * function, "methods: too slow")
    rows.append(["`x.sum(axis=0)`", _time(method), f"`un.sum(x, axis=0)` {_time(function)}"])
    times = [[_import_seconds(module) for module in ("unified", "numpy")] for _ in range(15)]
    ours, numpy = map(min, zip(*times, strict=True))
    _expect(ours <= 2.5 * numpy, "import: too slow")
    rows.append(["import", _time(ours), f"numpy {_time(numpy)}"])
    for name in _MEMORY_WORKLOADS:
        ours, jax = (_measure("compiled", x, name)[name]["peak"] / 1e6 for x in ("unified", "jax"))
        _expect(ours <= jax, f"{name}: more memory than JAX")
        rows.append([f"peak memory, {name}", f"{ours:.0f} MB", f"jax {jax:.0f} MB"])
    _table(["Cost", "unified", "Peers"], rows)


def long_programs() -> None:
    """Print the first calls of unrolled programs, with an empty disk cache and with a full one."""
    rows = []
    for program, size in {"ops": 3000, "time steps": 300, "layers": 100, "leaves": 1000}.items():
        cold = []
        for count in (size, 10 * size):
            with tempfile.TemporaryDirectory() as cache:
                times = [_measure("unrolled", str(count), program, cache=cache) for _ in range(2)]
            rows.append([f"{count:,} {program}", *map(_time, times)])
            cold.append(times[0])
        _expect(cold[1] <= 13 * cold[0], f"{program}: compiling takes more than linear time")
    _table(["Unrolled program", "First call", "From the disk cache"], rows)


def new_sizes(rounds: int) -> None:
    """Print what a new number of rows costs under an input signature."""
    rows = []
    for model, count in (("logistic", 300), ("logistic", 3000), ("mlp", 300), ("mlp", 3000)):
        runs = [_measure("new_sizes", model, str(count)) for _ in range(rounds)]
        first, usual, new = (min(run[key] for run in runs) for key in ("first", "usual", "new"))
        _expect(new <= 20 * usual, f"{model}: a new size costs over 20 calls")
        rows.append([f"{model}, {count:,} rows", *map(_time, (first, usual, new))])
    _table(["Value and gradient", "First call", "Later calls", "A new number of rows"], rows)


def calls(rounds: int) -> None:
    """Print the cost of a compiled call that does next to nothing."""
    kinds, rows = ("tensor", "array"), []
    for leaves in (1, 10, 1000):
        times = [[_measure("call", str(leaves), kind) for kind in kinds] for _ in range(rounds)]
        rows.append([f"{leaves:,}", *(_time(min(column)) for column in zip(*times, strict=True))])
    _table(["Arguments and results", "Tensors", "NumPy arrays"], rows)


def guards(rounds: int) -> None:
    """Print what it costs a compiled call to check that a captured table has not changed."""
    kinds, rows = ("tensor", "array", "frame"), []
    for size, label in ((128, "1 kB"), (8192, "64 kB"), (25_000_000, "200 MB")):
        times = [[_measure("guarded", kind, str(size)) for kind in kinds] for _ in range(rounds)]
        rows.append([label, *(_time(min(column)) for column in zip(*times, strict=True))])
    _table(["Captured", "Tensor", "NumPy array", "Data frame of 4 columns"], rows)


def pretrained_models(names: Sequence[str], rounds: int) -> None:
    """Print the times and memory of whole networks, and how far their gradients are apart."""
    script, rows = pretrained.__file__, []
    for name in names:
        task = pretrained.TASKS[name]
        runs = [
            json.loads(_python(script, "timed", name, library)) | {"library": library}
            for _ in range(rounds)
            for library in task.models
        ]
        runs.sort(key=lambda run: run["seconds"])
        ours = next(run for run in runs if run["library"] == "unified")
        peer = next(run for run in runs if run["library"] != "unified")
        with tempfile.TemporaryDirectory() as folder:
            paths = [Path(folder, f"{library}.npz") for library in ("unified", "torch")]
            for path in paths:
                _python(script, "save_gradient", name, path.stem, str(path))
            difference = pretrained.largest_difference(*paths)
        ratio, losses = (
            peer["seconds"] / ours["seconds"],
            zip(ours["losses"], peer["losses"], strict=True),
        )
        _expect(difference <= task.tolerance, f"{name}: gradients differ")
        _expect(all(abs(a - b) <= 1e-4 * b for a, b in losses), f"{name}: losses differ")
        _expect(ratio >= task.target, f"{name}: {ratio:.2f}x is below {task.target}x")
        _expect(ours["peak"] <= peer["peak"] or not task.bounds_memory, f"{name}: more memory")
        times = [_time(ours["seconds"]), _time(peer["seconds"]), f"{ratio:.2f}x"]
        peaks = [f"{run['peak'] / 1e6:.0f} MB" for run in (ours, peer)]
        rows.append([name, *times, *peaks, _time(ours["first"]), f"{difference:.0e}"])
    header = ["Model", "unified", "PyTorch", "Speed-up", "Peak memory", "PyTorch's", "First call"]
    _table([*header, "Gradients differ by"], rows)


def stiff_equations(names: Sequence[str], rounds: int) -> None:
    """Print the times of gradients that are equally accurate, beside diffrax."""
    rows = []
    for name in names:
        runs = [
            [json.loads(_python(stiff.__file__, name, library)) for library in stiff.SOLVERS]
            for _ in range(rounds)
        ]
        ours, peer = (min(each, key=lambda run: run["seconds"]) for each in zip(*runs, strict=True))
        ratio = peer["seconds"] / ours["seconds"]
        _expect(ratio >= 2, f"{name}: under 2x")
        times = [_time(ours["seconds"]), _time(peer["seconds"]), f"{ratio:.2f}x"]
        others = (
            [f"{run['error']:.0e}" for run in (ours, peer)],
            [_time(run["first"]) for run in (ours, peer)],
        )
        rows.append([name, *times, peer["method"], *map(" / ".join, others)])
    header = ["Equation", "unified", "diffrax", "Speed-up", "diffrax's best method"]
    _table([*header, "Error: unified / diffrax", "First call"], rows)


def sparse_matrices(names: Sequence[str], rounds: int) -> None:
    """Print the times of the sparse problems, each beside its fastest peer."""

    def best(name: str, way: str, size: int) -> dict[str, Any]:
        script = sparse_problems.__file__
        runs = [json.loads(_python(script, name, way, str(size))) for _ in range(rounds)]
        return min(runs, key=lambda run: run["seconds"]) | {"way": way}

    rows = []
    for name in names:
        sizes, ways = sparse_problems.PROBLEMS[name]
        for size in sizes:
            possible = [x for x in ways if x != "dense" or size <= sparse_problems.LARGEST_DENSE]
            ours, *peers = (best(name, way, size) for way in possible)
            rows.append(
                [f"{name}, {size:,}", _time(ours["seconds"]), "", "", "", _time(ours["first"])]
            )
            if peers:
                peer = min(peers, key=lambda run: run["seconds"])
                ratio, target = peer["seconds"] / ours["seconds"], sparse_problems.TARGETS[name]
                _expect(abs(ours["norm"] / peer["norm"] - 1) < 1e-6, f"{name}: the results differ")
                _expect(ratio >= target, f"{name}, {size}: under {target:.2g}x")
                rows[-1][2:5] = peer["way"], _time(peer["seconds"]), f"{ratio:.2f}x"
                rows[-1][5] += f" / {_time(peer['first'])}"
    header = ["Problem and size", "unified", "Fastest peer", "Its time", "Speed-up"]
    _table([*header, "Set-up and first call: unified / peer"], rows)


def draw(ratios: dict[str, float], path: str) -> None:
    """Save a chart of the speed-ups."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 2.8), layout="constrained")
    axes = figure.subplots()
    names = sorted(ratios, key=ratios.__getitem__, reverse=True)
    bars = axes.bar(names, [ratios[name] - 1 for name in names], bottom=1)
    axes.bar_label(bars, [f"{ratios[name]:.1f}" for name in names], padding=2, fontsize=9)
    limits = 0.8 * min(1, *ratios.values()), 1.5 * max(ratios.values())
    title = "Value and gradient: speed-up over the fastest of JAX and PyTorch"
    axes.set(yscale="log", title=title, ylim=limits, xmargin=0.01)
    ticks = [x for x in (0.5, 1, 2, 5, 10, 20, 50, 100) if limits[0] < x < limits[1]]
    axes.set_yticks(ticks, [f"{x}x" for x in ticks])
    axes.set_xticks(range(len(names)), names, rotation=40, ha="right", fontsize=9)
    axes.minorticks_off()
    axes.axhline(1, color="black", linewidth=0.8)
    figure.savefig(path, dpi=110)


def main() -> None:
    """Run what the command line asks for."""
    parser = argparse.ArgumentParser(description=__doc__)
    everything = [*WORKLOADS, *PROGRAMS, *pretrained.TASKS, *stiff.EQUATIONS]
    everything += sparse_problems.PROBLEMS
    parser.add_argument("--only", nargs="+", choices=everything, help="just these")
    parser.add_argument("--peers", nargs="*", choices=[*LIBRARIES][1:], default=[*LIBRARIES][1:])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--chart", help="where to save a chart, as in docs/pictures")
    options = parser.parse_args()
    chosen = options.only or everything
    for title, table in TABLES.items():
        if workloads := [name for name in chosen if name in table]:
            ratios = compare(workloads, ["unified", *options.peers], options.rounds)
            if options.chart and title == "arrays":
                draw(ratios, options.chart)
    if programs := [name for name in chosen if name in PROGRAMS]:
        plain_programs(programs, options.rounds)
    if models := [name for name in chosen if name in pretrained.TASKS]:
        pretrained_models(models, options.rounds)
    if equations := [name for name in chosen if name in stiff.EQUATIONS]:
        stiff_equations(equations, options.rounds)
    if problems := [name for name in chosen if name in sparse_problems.PROBLEMS]:
        sparse_matrices(problems, options.rounds)
    if not options.only:
        other_costs(options.rounds)
        long_programs()
        new_sizes(options.rounds)
        calls(options.rounds)
        guards(options.rounds)
    sys.exit("\n".join(misses) or None)


if __name__ == "__main__":
    main()
