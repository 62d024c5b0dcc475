"""Large kernels, which threads share."""

import concurrent.futures
import os

import numpy as np
import pytest
from helpers import assert_close, assert_equal, run_python

import unified as un
from unified.native import executable

RNG = np.random.default_rng(0)


def pairs(x):
    gaps = x[:, None] - x
    return un.sum(un.exp(-un.sum(gaps * gaps, axis=-1)))


def stencil(u):
    return un.sum(un.sin(u[2:, 1:-1] + u[:-2, 1:-1] - u[1:-1, 2:] * u[1:-1, :-2]))


def convolved(x):
    w = x.reshape(-1)[: 9 * 5 * 21].reshape(3, 3, 5, 21)
    return un.sum(un.tanh(un.nn.conv2d(x, w / 7, stride=(1, 2), padding="same")))


PROGRAMS = {
    "one long vector": (lambda x: un.sum(un.sin(x[1:] * x[:-1])), (100_003,)),
    "rows and columns": (lambda x: un.sum(un.sum(x, 0) ** 2) + un.sum(un.max(x, 1)), (517, 403)),
    "few rows": (lambda x: un.sum(un.mean(un.cos(x), 1) ** 2), (3, 50_001)),
    "pairs": (pairs, (301, 3)),
    "stencil": (stencil, (301, 259)),
    "gather": (lambda x: un.sum(un.sin(x[np.arange(900) ** 2 % 301])), (301, 259)),
    "transposed": (lambda x: un.sum(un.sin(x) * x.T) + un.sum(un.sum(x * x.T, 0) ** 2), (260, 260)),
    "running sums": (lambda x: un.sum(un.sin(un.cumsum(x, 1) / 9)), (37, 1001)),
    "running products": (lambda x: un.sum(un.cumprod(1 + x / 99, 1)), (37, 501, 3)),
    "sorted rows": (lambda x: un.sum(un.sort(x) * np.arange(301)), (37, 301)),
    "search": (lambda x: un.sum(x * un.searchsorted(un.sort(x[0]), x)), (37, 301)),
    "aliasing terms": (lambda x: un.sum(un.tanh(x.T @ x[:, :70] / 99)), (300, 256)),
    "tall product": (lambda x: un.sum(un.tanh(x.T @ x / 99)), (4100, 37)),
    "stacked product": (lambda x: un.sum(un.tanh(x @ x[0].T / 9)), (5, 131, 70)),
    "convolution": (convolved, (6, 33, 29, 5)),
}


def compiled(f):
    return un.function(un.value_and_grad(f), implementation="native")


@pytest.mark.slow
@pytest.mark.parametrize("name", PROGRAMS)
def test_large_programs_match_eager(name, monkeypatch):
    f, shape = PROGRAMS[name]
    x, both = RNG.normal(size=shape), compiled(f)
    found = un.tree.map(np.asarray, both(x))
    assert "unified_share" in both.trace(x).source()
    assert_close(un.value_and_grad(f)(x), found, rtol=1e-11, atol=1e-10)
    for threads in (1, 2, 3, 7):  # More than there may be cores.
        monkeypatch.setattr(executable, "allowed_threads", lambda threads=threads: threads)
        assert_equal(both(x), found)


def test_small_programs_use_no_threads():
    assert "unified_share" not in compiled(pairs).trace(np.ones((9, 3))).source()


def test_many_python_threads_call_one_function():
    both, inputs = compiled(stencil), RNG.normal(size=(8, 301, 259))
    expected = [un.tree.map(np.array, both(x)) for x in inputs]
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        assert_equal(list(pool.map(both, [*inputs] * 20)), expected * 20)


def test_short_calls_on_many_threads_never_share_scratch_memory():
    """They keep the interpreter lock, so only a free-threaded Python runs them at once."""
    centred = un.function(lambda x: un.sort(x) - un.mean(x), implementation="native")
    run = centred.trace(np.ones(9))._executable.run

    def is_always_right(x):
        expected = run(x)[0].tobytes()
        return all(run(x)[0].tobytes() == expected for _ in range(20_000))

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_always_right, RNG.normal(size=(4, 9))))


PRELUDE = """
import os, time, numpy as np, unified as un
def threads():
    return set(os.listdir("/proc/self/task"))
def state(thread):
    return open(f"/proc/self/task/{thread}/stat").read().rpartition(")")[2].split()[0]
f, x, before = un.function(lambda x: un.sum(un.sin(x))), np.ones(1_000_000), threads()
"""
has_two_cores = pytest.mark.skipif(
    not hasattr(os, "sched_getaffinity") or len(os.sched_getaffinity(0)) < 2,
    reason="needs Linux and two cores",
)


@has_two_cores
def test_threads_honour_the_setting_and_the_affinity_and_sleep_when_idle():
    source = """
cores = os.sched_getaffinity(0)
with un.config.override(num_threads=1):
    f(x)
os.sched_setaffinity(0, [min(cores)])
f(x)
assert threads() == before
os.sched_setaffinity(0, cores)
un.config.num_threads = 2
f(x)
(worker,) = threads() - before
while state(worker) != "S":
    time.sleep(0.01)
print("asleep")
"""
    assert run_python(PRELUDE + source) == "asleep"


@has_two_cores
def test_a_forked_child_starts_its_own_threads():
    source = """
expected = f(x).item()
if os.fork() == 0:
    same = [f(x).item(), un.function(lambda y: un.sum(un.sin(y)))(x).item()] == [expected] * 2
    os._exit(0 if same and len(threads()) > 1 else 1)
print(os.wait()[1])
"""
    assert run_python(PRELUDE + source) == "0"


@pytest.mark.parametrize("value", [0, 1.5, "2"])
def test_a_bad_number_of_threads_is_refused(value):
    with pytest.raises(ValueError, match="positive integer"):
        un.config.num_threads = value
