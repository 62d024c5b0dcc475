"""A Ctrl-C, wherever it falls, leaves nothing open, held or half done for later code."""

import contextlib
import contextvars
import inspect
import itertools
import os
import random
import signal
import sys
import types

import numpy as np
import pytest
from helpers import assert_close, run_python

import unified as un
from unified.core import watchers
from unified.core.context import entered_frames
from unified.core.interrupts import uninterrupted
from unified.core.process import lazy

X = np.array([0.5, 1.0])
TAPE, ASYNCHRONOUS = un.Tape(persistent=True), un.AsyncContext(max_in_flight=2)
QUEUE = un.FIFOQueue(10**6, un.TensorSpec((2,)))
STATE = types.SimpleNamespace(total=un.zeros(()))


def own_tape():
    with TAPE:
        TAPE.watch(x := un.asarray(X))
        y = un.sin(x)
    return TAPE.gradient(y, x)


def under(make_block):
    def work():
        with make_block():
            return un.cos(un.asarray(X) + 0) * 1

    return work


@un.custom_gradient
def sine(x):
    return un.sin(x), lambda g: g * un.cos(x)


def add_to_state(x):
    STATE.total = STATE.total + 0 * un.sum(x)
    return un.cos(x) + STATE.total


def through_queue():
    QUEUE.enqueue(X)
    return un.cos(QUEUE.dequeue())


def gradient_of(f):
    return lambda: un.grad(lambda x: un.sum(f(x)))(X)


def traced(f):
    return un.function(f, implementation="graph")


# Each gives the cosine of X.
WORK = {
    "grad": gradient_of(un.sin),
    "own tape": own_tape,
    "jvp": lambda: un.jvp(un.sin, (X,), (np.ones(2),))[1],
    "vmap": lambda: un.vmap(un.grad(un.sin))(X),
    "function": lambda: traced(un.cos)(X),
    "function with state": lambda: traced(add_to_state)(X),
    "loop with state": lambda: traced(
        lambda x: un.scan(lambda c, _: (add_to_state(x), None), x, length=1)[0]
    )(X),
    "scan": gradient_of(lambda x: un.scan(lambda c, r: (c, un.sin(r)), 0.0, x)[1]),
    "checkpoint": gradient_of(un.checkpoint(un.sin)),
    "custom gradient": gradient_of(sine),
    "override": under(lambda: un.config.override(run_eagerly=True)),
    "errstate": under(lambda: un.errstate(failure="nan")),
    "profile": under(un.profile),
    "debug_numerics": under(un.debug_numerics),
    "asynchronous": under(lambda: ASYNCHRONOUS),
    "parallel": under(lambda: un.ParallelContext([un.EagerContext(), un.EagerContext()])),
    "queue": through_queue,
}


def settings():
    """Each context variable of ours that does not have its default."""
    empty = contextvars.Context()
    found = contextvars.copy_context().items()
    return {x.name: value for x, value in found if value is not empty.run(default_of, x)}


def default_of(variable):
    with contextlib.suppress(LookupError):
        return variable.get()


def assert_nothing_is_left(before):
    assert (len([*entered_frames()]), watchers.recording) == (1, ())
    assert settings() == before
    assert not lazy.lock._is_owned()
    assert not QUEUE._lock._is_owned()
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert STATE.total.item() == 0


def interrupted(work, moment):
    """The error of a run that is interrupted as its nth call starts, or as a call of C returns."""
    moments = itertools.count()

    def interrupt(frame, event, argument):
        # A generator that is being closed has the event too, but Python looks for no signal there.
        is_generator = event == "call" and frame.f_code.co_flags & inspect.CO_GENERATOR
        if event in ("call", "c_return") and not is_generator and next(moments) == moment:
            signal.raise_signal(signal.SIGINT)

    try:
        sys.setprofile(interrupt)
        work()
    except KeyboardInterrupt as error:
        return error
    finally:
        sys.setprofile(None)
    return None if moment is not None else next(moments)


# Python drops an interrupt that falls in a finalizer or in the callback of a weak reference.
dropped_interrupts = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")


@pytest.fixture(autouse=True)
def usual_handler():
    """A process that was started in the background ignores the signal."""
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, handler)


@dropped_interrupts
@pytest.mark.parametrize("most", [25, pytest.param(1500, marks=pytest.mark.exhaustive)])
@pytest.mark.parametrize("name", WORK)
def test_an_interrupt_at_any_call(name, most):
    work, before = WORK[name], settings()
    work()
    count = interrupted(work, None)
    for moment in random.Random(0).sample(range(count), min(most, count)):
        error = interrupted(work, moment)  # A notebook keeps it, with all the frames in it.
        assert_nothing_is_left(before)
        with un.Tape():
            del error
            assert len([*entered_frames()]) == 2
    assert_close(work(), np.cos(X))


@dropped_interrupts
def test_a_tape_goes_on_after_an_interrupt_inside_it():
    for moment in range(interrupted(WORK["jvp"], None)):
        with un.Tape() as tape:
            tape.watch(x := un.asarray(X))
            interrupted(WORK["jvp"], moment)
            y = un.sin(x)
        assert_close(tape.gradient(y, x), np.cos(X))


@pytest.mark.parametrize("make_block", [un.Tape, un.EagerContext, un.profile])
def test_blocks_can_be_entered_by_hand_and_inspected(make_block):
    with contextlib.ExitStack() as entered:
        entered.enter_context(block := make_block())
        inspect.getmembers(block)
        assert len([*entered_frames()]) == 2
    (block := make_block()).__enter__()
    assert len([*entered_frames()]) == 2
    block.__exit__(None, None, None)
    assert len([*entered_frames()]) == 1


def test_an_interrupt_that_is_put_off_still_arrives():
    steps = []

    def work():
        with uninterrupted(), uninterrupted():
            signal.raise_signal(signal.SIGINT)
            steps.append("finished")

    with pytest.raises(KeyboardInterrupt):
        work()
    assert steps == ["finished"]


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="there are no timers here")
def test_interrupts_during_first_imports_and_compilations():
    source = """
import random, signal, threading, numpy as np, scipy.linalg, scipy.special, unified as un
signal.signal(signal.SIGALRM, signal.default_int_handler)
work = lambda n: un.function(un.grad(lambda x: un.sum(un.sin(x))))(np.zeros(n))
random.seed(0)
for n in range(1, 150):
    try:
        signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-4, 0.04))
        work(n)
        signal.setitimer(signal.ITIMER_REAL, 0)
    except KeyboardInterrupt:
        pass
thread = threading.Thread(target=lambda: print(work(200).sum()))
thread.start()
thread.join()
"""
    assert run_python(source, UNIFIED_CACHE_DIR="none") == "200.0"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there are no forks here")
@pytest.mark.parametrize("use", ["y.item()", "(y + 0).item()", "context.sync() or y.item()"])
@pytest.mark.slow
def test_a_child_finishes_the_asynchronous_ops_that_it_was_forked_in(use):
    source = f"""
import os, signal, threading, unified as un
parent, started, forked = os.getpid(), threading.Event(), threading.Event()
def kernel(x):
    if os.getpid() == parent:
        started.set()
        forked.wait()
    return x + 1
with un.AsyncContext(max_in_flight=2) as context:
    y = un.define_op("Held", kernel, lambda x: x)(un.asarray([1.0])) * 3
    started.wait()
    if (child := os.fork()) == 0:
        signal.alarm(120)
        os._exit(int({use}))
forked.set()
print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), y.item())
"""
    assert run_python(source) == "6 6.0"
