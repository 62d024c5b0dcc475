"""What differs between versions and builds of Python."""

import contextvars
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import assert_close, assert_equal, run_python

import unified as un

needs_lazy_annotations = pytest.mark.skipif(
    sys.version_info < (3, 14), reason="annotations are evaluated at once"
)


@needs_lazy_annotations
def test_annotations_may_name_what_is_imported_only_for_type_checkers(mode):
    def power(x: Array, n: typing.Count) -> Array:  # noqa: F821
        return x**n

    compiled = un.function(power, static=["n"])
    assert_close([compiled(2.0, 3), un.function(un.grad(power))(2.0, 3)], [8.0, 12.0])
    assert_close(un.function(un.vmap(un.checkpoint(power)))(np.ones(2), np.ones(2)), np.ones(2))
    with pytest.raises(ValueError, match="no such parameter"):
        un.function(power, static=["m"])


@needs_lazy_annotations
def test_so_may_those_of_a_callback():
    seen = []

    def callback(intermediate_result: OptimizeResult):  # noqa: F821
        seen.append(intermediate_result.fun)

    un.optimize.minimize(lambda x: un.sum(x**2), np.ones(2), callback=callback)
    assert seen


def test_items_that_are_read_through_a_constant_slice_are_guarded(implementation):
    scales, rows, table = [1.0, 2.0, 3.0], [[1.0], [2.0]], {"k": [1.0, 2.0]}
    f = un.function(lambda x: x * (sum(scales[1:]) + rows[1:][0][0] + sum(table["k"][::2])))
    assert_equal(f(1.0), 8.0)
    scales[2] = 4.0
    assert_equal(f(1.0), 9.0)
    rows[1][0] = 3.0
    assert_equal(f(1.0), 10.0)
    table["k"].append(1.0)
    assert_equal(f(1.0), 11.0)


def test_a_class_may_have_a_module_that_is_no_string(implementation):
    class Odd:
        __module__ = property()
        k = 2.0

    odd = Odd()
    assert_equal(un.function(lambda x: x * odd.k)(1.0), 2.0)


def test_a_worker_that_starts_inside_a_trace_is_not_in_it(implementation):
    def start_worker(x):
        pool.submit(int).result()
        return x

    with ThreadPoolExecutor(1) as pool:
        un.function(start_worker)(1.0)
        assert pool.submit(lambda: un.sin(0.0).item()).result() == 0


def test_a_new_thread_inherits_what_python_gives_it_but_no_override():
    theirs, found = contextvars.ContextVar("theirs", default=False), []
    thread = threading.Thread(target=lambda: found.extend([theirs.get(), un.config.num_threads]))
    theirs.set(True)
    with un.config.override(num_threads=77):
        thread.start()
        thread.join()
    assert found == [getattr(sys.flags, "thread_inherit_context", False), un.config.num_threads]


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="there are no timers here")
def test_an_interrupt_leaves_no_lock_held():
    source = """
import signal, threading
from unified.core.process.locks import new_lock, wait_until_released
signal.signal(signal.SIGALRM, signal.default_int_handler)
ours, plain = new_lock(), threading.Lock()
for i in range(2000):
    try:
        signal.setitimer(signal.ITIMER_REAL, 2e-5 + i * 1e-8)
        while True:
            with ours:
                wait_until_released(plain)
    except KeyboardInterrupt:
        assert not ours._is_owned() and not plain.locked()
"""
    run_python(source)
