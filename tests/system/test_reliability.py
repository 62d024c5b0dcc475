"""Nothing that a user passes crashes the interpreter, and neither do threads, forks or long runs.

What could crash, hang or fill memory if it went wrong runs in a process of its own.
"""

import collections
import concurrent.futures
import copy
import functools
import gc
import io
import itertools
import pickle
import sys
import threading
import tracemalloc
import warnings
import weakref

import attrs
import numpy as np
import pytest
from helpers import assert_close, assert_equal, run, run_python

import unified as un
from unified.core import watchers
from unified.core.context import entered_frames
from unified.core.process import lazy
from unified.function.methods import MOST_KEPT_ALIVE
from unified.native.runtime import jit

pytestmark = pytest.mark.slow

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc, fork and RLIMIT_AS")

PRELUDE = """
import faulthandler, gc, os, resource, sys, threading, time
import numpy as np, unified as un
faulthandler.dump_traceback_later(200, exit=True)
def pages(column):
    with open("/proc/self/statm") as file:
        return int(file.read().split()[column]) * resource.getpagesize()
def resident():
    gc.collect()
    return pages(1)
"""

# Integers

BINARY = ["add", "subtract", "multiply", "floor_divide", "mod", "left_shift", "right_shift"]


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64, np.uint64])
def test_integer_overflow_and_division_by_zero_match_numpy(mode, dtype):
    info = np.iinfo(dtype)
    edges = [x for x in (info.min, info.min + 1, -1, 0, 1, 3, info.bits, info.max) if x >= info.min]
    a, b = np.array([*itertools.product(edges, edges)], dtype).T

    def results(xp, a, b):
        constants = [x for x in (0, -1, info.min) if x >= info.min]
        return [
            *(getattr(xp, name)(a, b) for name in BINARY),
            *(a // x for x in constants),
            *(a % x for x in constants),
            *(a[0] // b[2], a[0] % b[2], a[0] // b[0], a[-1] % b[0]),  # Scalars have no vectors.
            *(a / b, -a, abs(a), a * a + a > a, a + 1 > a, a**63, a ** (b & 127)),
            *(xp.sum(a), xp.prod(a | 1), xp.cumsum(a), a @ b),
        ]

    with np.errstate(all="ignore"):
        expected = results(np, a, b)
    for found, wanted in zip(run(functools.partial(results, un), a, b), expected, strict=True):
        np.testing.assert_array_equal(found.numpy(), wanted, strict=True)


def test_integers_that_numpy_refuses_are_refused(mode):
    with pytest.raises(ValueError, match="negative"):
        run(lambda a, b: a**b, np.array([2, 2]), np.array([1, -1]))
    for dtype, large in [(np.int8, 128), (np.uint8, -1), (np.int64, 2**63), (np.int64, 2**70)]:
        with pytest.raises(OverflowError):
            run(lambda a, large=large: a + large, np.ones(2, dtype))
    for index in (2**63 - 1, -(2**63)):
        with pytest.raises(IndexError):
            run(lambda a, i: a[i], np.ones(2), np.array(index))


# Sizes


@on_linux
def test_impossible_allocations_and_sizes_raise():
    source = """
def stored(n):
    return lambda x: un.sort(un.cumsum(un.broadcast_to(x, (n,))))[5]
def many(x):
    parts = [un.cumsum(un.broadcast_to(x + i, (2**59,))) for i in range(5)]
    return sum(un.sort(part)[0] for part in parts) + un.sum(sum(parts))
def endless(x):
    start = un.broadcast_to(x, (2**21,)) * 1
    return un.sum(un.while_loop(lambda y: y[0] > 0, lambda y: y * y, start))
cases = [
    (MemoryError, lambda x: un.ones(2**40) * x),
    (MemoryError, lambda x: un.ones((2**20, 1)) @ (un.ones((1, 2**20)) * x)),
    (MemoryError, lambda x: un.pad(x[None], 2**40)),
    (MemoryError, lambda x: un.arange(2**40) * x),
    (MemoryError, stored(2**40)),
    (MemoryError, many),
    (ValueError, stored(2**61)),
    (ValueError, lambda x: un.ones(2**64) * x),
    (ValueError, lambda x: un.ones((0, 2**70)) * x),
    (ValueError, lambda x: un.sum(un.ones((2**32, 2**32)) * x)),
    (ValueError, lambda x: un.sum(un.ones(2**64 + 3) * x)),
    (ValueError, lambda x: un.tile(x[None], (2**62, 4))),
]
traced_cases = [
    (MemoryError, lambda x: un.scan(lambda c, _: (c, c), x, length=2**40)),
    (ValueError, lambda x: un.scan(lambda c, _: (c + 1, None), x, length=2**64 + 3)),
]
def check(cases, **settings):
    for i, (error, f) in enumerate(cases):
        with un.config.override(**settings):
            try:
                un.function(f)(np.array(1.0))
                print(settings, i, "did not raise")
            except error:
                assert un.function(un.sin)(0.0).item() == 0
un.function(lambda x: un.sin(x @ x))(np.ones((500, 500)))
resource.setrlimit(resource.RLIMIT_AS, (pages(0) + 2**28,) * 2)
check(cases, run_eagerly=True)
check(cases, tracing_implementation="graph")
check(cases + traced_cases + [(MemoryError, un.grad(endless))], tracing_implementation="native")
"""
    assert run_python(PRELUDE + source) == ""


# Nesting


def nested(depth, wrap=lambda x: [x], inner=1.0):
    for _ in range(depth):
        inner = wrap(inner)
    return inner


def circular(kind):
    items = kind()
    items.extend([items, items])  # Twice, so that any search but a depth-first one has no end.
    return items


def circular_dict():
    items = {}
    items.update(a=items, b=items)
    return items


class Listed(list):
    pass


TAKERS = {
    "asarray": un.asarray,
    "asarray with a dtype": lambda x: un.asarray(x, un.float32),
    "Variable": un.Variable,
    "an operand": lambda x: un.ones(2) + x,
    "an index": lambda x: un.ones(2)[x],
    "an assignment": lambda x: un.ones(2).__setitem__(0, x),
    "stack": un.stack,
    "a shape": un.zeros,
    "tree.map": lambda x: un.tree.map(float, x),
    "an argument": un.function(lambda x: x),
    "a static argument": un.function(lambda x: x, static=0),
    "a result": lambda x: run(lambda: x),
    "grad": un.grad(lambda x: 1.0),
    "vmap": un.vmap(lambda x: x),
    "a carry": lambda x: un.scan(lambda c, _: (c, None), x, length=2),
    "save": lambda x: un.save(io.BytesIO(), x),
}


@pytest.mark.parametrize("taker", TAKERS)
def test_deep_and_circular_containers_are_refused(taker):
    for value in (nested(102), nested(102, lambda x: (x,)), circular(list), circular_dict()):
        with pytest.raises((un.errors.UnifiedError, TypeError)):  # As for any `tensor + dict`.
            TAKERS[taker](value)
    with pytest.raises((un.errors.UnifiedError, RecursionError)):  # From `repr`, for a message.
        TAKERS[taker](nested(20_000))


@pytest.mark.parametrize("kind", [Listed, collections.deque])
def test_other_circular_sequences_are_refused(kind):
    for value in (circular(kind), [circular(kind)]):
        with pytest.raises(un.errors.UnifiedError, match="nested"):
            un.asarray(value)


def test_nesting_within_the_limit_works(mode):
    same = un.function(lambda x: x)
    for _ in range(3):
        assert_equal(same(nested(98)), nested(98))


def test_a_function_may_close_over_deep_and_circular_containers():
    deep, loop, scale = nested(3000), circular(list), [2.0]
    chain = nested(3000, lambda x: Plain(x), scale)

    def f(x):
        last = chain
        while isinstance(last, Plain):
            last = last.other
        return x * len(deep) * len(loop) * last[0]

    f = un.function(f, implementation="graph")
    assert_equal(f(1.0), 4.0)
    scale[0] = 3.0
    assert_equal(f(1.0), 6.0)


NESTS = {
    "scan": lambda f: lambda x: un.scan(lambda c, _: (f(c), None), x, length=1)[0],
    "while_loop": lambda f: lambda x: un.while_loop(lambda c: c < 1, f, x),
    "cond": lambda f: lambda x: un.cond(x < 1, f, un.negative, x),
    "function": un.function,
    "checkpoint": un.checkpoint,
    "vmap": lambda f: lambda x: un.vmap(f)(x[None])[0],
    "jvp": lambda f: lambda x: un.jvp(f, (x,), (x,))[0],
    "grad": lambda f: lambda x: un.value_and_grad(f)(x)[0],
}


@pytest.mark.exhaustive
@pytest.mark.parametrize("nest", NESTS)
def test_very_deep_loops_and_transforms_are_refused_and_leave_nothing_behind(mode, nest):
    f = nested(1500, NESTS[nest], lambda x: x + 1)
    # Before Python runs out of stack, NumPy may run out of axes, or `inspect` of patience.
    with pytest.raises((RecursionError, IndexError, ValueError), match=r"recursion|65|wrapper"):
        run(f, np.array(0.5))
    assert (len([*entered_frames()]), watchers.recording) == (1, ())
    assert_equal(run(un.grad(un.square), 3.0), 6.0)


@pytest.mark.parametrize("nest", ["scan", "while_loop", "cond", "function", "vmap"])
def test_twenty_levels_work(mode, nest):
    assert_equal(run(nested(20, NESTS[nest], lambda x: x + 1), np.array(0.5)), 1.5)


# Threads


def test_threads_that_trace_one_signature_together_are_not_warned_of_retracing():
    together = threading.Barrier(12, timeout=60)

    @un.function(implementation="graph")
    def double(x):
        together.wait()
        return 2 * x

    with concurrent.futures.ThreadPoolExecutor(12) as pool, warnings.catch_warnings():
        warnings.simplefilter("error")
        assert [float(y) for y in pool.map(double, np.arange(12.0))] == list(range(0, 24, 2))


def test_eight_threads_call_and_trace_at_once(implementation):
    def loss(x, power):
        return un.scan(lambda total, row: (total + un.sum(row**power), None), 0.0, x)[0]

    shared = un.function(un.grad(loss), implementation=implementation)

    def work(seed):
        rng = np.random.default_rng(seed)
        own = un.function(lambda x: un.vmap(un.sin)(x) * seed, implementation=implementation)
        for i in range(30):
            x, power = rng.normal(size=(3, 2)), 2 + (seed + i) % 2
            assert_close(shared(x, power), power * x ** (power - 1), rtol=1e-12)
            assert_close(own(x), np.sin(x) * seed, rtol=1e-12)
            assert_close(un.grad(lambda x: un.sum(own(x)))(x), np.cos(x) * seed, rtol=1e-12)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with concurrent.futures.ThreadPoolExecutor(8) as pool:
            list(pool.map(work, range(8)))
    finally:
        sys.setswitchinterval(interval)


@on_linux
def test_eight_threads_are_the_first_to_use_each_module_and_llvm():
    source = """
import concurrent.futures, io, math
assert not {"llvmlite", "scipy", "unified.linalg"} & sys.modules.keys()
def saved(x):
    un.save(file := io.BytesIO(), {"k": 2})
    return x * un.load(io.BytesIO(file.getvalue()))["k"]
jobs = [
    (lambda x: un.linalg.solve(un.eye(9) * 2, un.ones(9) * x)[0], 0.5),
    (lambda x: un.special.gammaln(x), -0.5772156649015329),
    (lambda x: un.real(un.fft.fft(un.ones(4) * x))[0], 4),
    (lambda x: un.nn.relu(x) * 3, 3),
    (lambda x: un.jvp(un.exp, (x,), (1.0,))[1], math.e),
    (lambda x: x + 0 * un.random.default_rng(0).normal(), 1),
    (lambda x: un.sum(un.checkpoint(un.square)(un.ones(200_000) * x)), 400_000),
    (saved, 2),
]
start = threading.Barrier(8)
def work(job):
    start.wait()
    np.testing.assert_allclose(un.function(un.grad(job[0]))(1.0).item(), job[1], rtol=1e-12)
sys.setswitchinterval(1e-4)
with concurrent.futures.ThreadPoolExecutor(8) as pool:
    list(pool.map(work, jobs))
"""
    run_python(PRELUDE + source)


@on_linux
def test_no_module_waits_for_the_loading_lock_while_it_is_imported():
    """A thread that imports it directly would wait for one that waits for that import."""
    source = """
import importlib
from unified.core.process import lazy
lazy.lock = None
for module in [*lazy._waiting, "unified.native.executable"]:
    importlib.import_module(module)
"""
    run_python(PRELUDE + source)


# Processes


@on_linux
def test_compiled_functions_work_in_forked_and_spawned_children(tmp_path):
    source = """
import multiprocessing
@un.function
def slope(x):
    return un.grad(lambda x: un.sum(un.sin(x)))(x)
def check(f):
    x = np.linspace(0, 1, 1_000_000)
    np.testing.assert_allclose(f(x), np.cos(x), rtol=1e-14)
    return f(x[:5])
if __name__ == "__main__":
    expected = check(slope)
    for method in ("fork", "spawn"):
        with multiprocessing.get_context(method).Pool(1) as pool:
            print(un.all(pool.apply(check, [slope]) == expected).item())
"""
    (script := tmp_path / "script.py").write_text(PRELUDE + source)
    assert run_python(f"import runpy; runpy.run_path({str(script)!r}, run_name='__main__')") == (
        "True\nTrue"
    )


@on_linux
def test_a_fork_may_come_while_another_thread_imports_compiles_and_runs():
    source = """
import signal
x, finished = np.ones(200_000), threading.Event()
def use(k):
    return un.function(un.grad(lambda x: un.sum(un.nn.relu(x) * x) * k))(x)[7].item() == 2 * k
def keep_busy():
    while not finished.is_set():
        assert use(3)
(thread := threading.Thread(target=keep_busy)).start()
while "llvmlite" not in sys.modules:
    time.sleep(0.001)
for i in range(12):
    if os.fork() == 0:
        signal.alarm(60)
        os._exit(0 if use(i) else 1)
    if status := os.wait()[1]:
        break
    time.sleep(0.003 * i)
print(status, thread.is_alive())
finished.set()
"""
    assert run_python(PRELUDE + source) == "0 True"


@on_linux
def test_a_child_is_free_of_the_locks_and_tapes_of_other_threads():
    source = """
import signal
from unified.core.process import caches
from unified.core import watchers
x, holding, finished = un.asarray(3.0), threading.Event(), threading.Event()
def hold():
    with un.Tape() as tape, caches._lock, watchers._lock:
        tape.watch(x)
        holding.set()
        finished.wait()
with un.Tape() as tape:
    tape.watch(y := un.asarray(2.0))
    threading.Thread(target=hold).start()
    holding.wait()
    if child := os.fork():
        finished.set()
    else:
        signal.alarm(60)
        z = un.function(un.multiply, implementation="graph")(x, y)
if not child:
    os._exit(0 if tape.gradient(z, y).item() == 3 else 1)
print(os.wait()[1])
"""
    assert run_python(PRELUDE + source) == "0"


# Memory


@pytest.mark.exhaustive
@on_linux
def test_memory_is_flat_over_many_calls_and_many_functions():
    source = """
import gc
total, x = un.Variable(0.0), np.ones(3)
def step(p, i):
    total.assign_add(1.0)
    return un.grad(lambda w: un.sum(w * w) + w[i])(p["w"])
def growth(count, work, warming=1000):
    for i in range(warming):
        work(i)
    before = resident()
    for i in range(count):
        work(i)
    return (resident() - before) / count
f, good, bad = un.function(step), np.array(1), np.array(7)
def fail(_):
    try:
        f({"w": x}, bad)
    except IndexError:
        pass
print(growth(200_000, lambda _: f({"w": x}, good)), growth(5000, fail))
def compile_one(i):
    un.function(lambda x: x + i)(x)
    if i % 50 == 0:
        gc.collect()  # A free-threaded Python would wait for far more garbage.
print(growth(400, compile_one, warming=130))
"""
    each_call, each_failure, each_function = map(float, run_python(PRELUDE + source).split())
    assert each_call < 2  # Bytes. No object is that small.
    assert each_failure < 50
    assert each_function < 3500  # llvmlite loses 1,500 bytes with each pass builder.


def test_code_and_scratch_are_released_with_their_function(monkeypatch):
    un.function(un.sin, implementation="native")(np.ones(200_000))  # What is shared stays.
    trackers, library = [], jit.Library
    monkeypatch.setattr(jit, "Library", lambda x, *rest: trackers.append(x) or library(x, *rest))
    x = np.ones(200_000)
    tracemalloc.start()
    try:
        f = un.function(lambda x: un.cumsum(un.cumsum(x)[::-1]), implementation="native")
        for _ in range(3):
            f(x)
        held = tracemalloc.get_traced_memory()[0]
        assert [tracker.closed for tracker in trackers] == [False]
        del f
        gc.collect()
        assert held - tracemalloc.get_traced_memory()[0] > 2 * x.nbytes
    finally:
        tracemalloc.stop()
    assert trackers[0].closed


def test_releasing_code_waits_for_no_other_thread():
    functions = [un.function(un.sin, implementation="native")]
    functions[0](1.0)
    with concurrent.futures.ThreadPoolExecutor(1) as pool, lazy.lock:
        pool.submit(lambda: (functions.clear(), gc.collect())).result(timeout=60)
        assert jit._unwanted
    un.function(un.cos, implementation="native")(1.0)
    assert not jit._unwanted


class Scaling:
    __slots__ = ()

    @un.function
    def scaled(self, x):
        return x * self.rate


class Plain(Scaling):
    def __init__(self, other=None):
        self.rate, self.other = 2.0, other


@attrs.define(eq=False)
class Slotted(Scaling):
    rate: float = 2.0


class Unwatchable(Scaling):
    __slots__ = ("rate",)


CYCLES = {
    "itself": lambda x: x,
    "a child": lambda x: [Plain(x)],
    "its method": lambda x: x.scaled,
    "a closure": lambda x: un.grad(lambda y: x.scaled(y)),
}


def use_and_watch(model):
    for rate in (2.0, 2.0, 2.0, 3.0):
        model.rate = rate
        assert_equal(model.scaled(1.0), rate)
    gc.collect()
    assert (model.scaled(1.0).item(), model.scaled.trace_count) == (3, 2)
    return weakref.ref(model), weakref.ref(model.scaled.trace(1.0)._executable)


@pytest.mark.parametrize("cycle", [*CYCLES, None])
def test_an_object_and_the_code_of_its_methods_are_released(cycle):
    model = Plain() if cycle else Slotted()
    if cycle:
        model.other = CYCLES[cycle](model)
    references = use_and_watch(model)
    del model
    gc.collect()
    assert [reference() for reference in references] == [None, None]


def test_copies_of_an_object_that_holds_its_traces_get_their_own():
    model = Plain()
    model.scaled(1.0)
    assert vars(model).keys() == {"rate", "other"}
    model = Plain()
    model.other = model
    model.scaled(1.0)
    for twin in (copy.copy(model), copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        twin.rate = 5.0
        assert_equal([twin.scaled(1.0), model.scaled(1.0)], [5.0, 2.0])


def test_a_dict_may_have_a_traced_method():
    class Table(dict):
        scaled = un.function(lambda self, x: x * self["rate"])

    table = Table()
    for rate in (2.0, 3.0):
        table["rate"] = rate
        assert_equal(table.scaled(1.0), rate)


def test_few_objects_are_kept_that_have_no_weak_references():
    with un.config.override(tracing_implementation="graph"):
        for i in range(MOST_KEPT_ALIVE + 9):
            model = Unwatchable()
            model.rate = float(i)
            assert_equal(model.scaled(1.0), i)
    gc.collect()
    assert sum(type(x) is Unwatchable for x in gc.get_objects()) == MOST_KEPT_ALIVE
