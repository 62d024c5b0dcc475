"""A variable that is read on another thread while a tape records."""

import contextvars
import gc
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import assert_close, run

import unified as un
from unified.core.marks import MARKED
from unified.errors import DroppedGradientError


def elsewhere(work):
    """`work()` on another thread, in the current mode."""
    settings = {x: getattr(un.config, x) for x in ("run_eagerly", "tracing_implementation")}

    def in_mode():
        with un.config.override(**settings):
            return work()

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(in_mode).result()


def stored(v):
    buffer = un.zeros(2)
    buffer[0] = v
    return buffer


USES = {
    "an op": lambda v: 2 * v,
    "a captured variable": lambda v: run(lambda: un.sin(v)),
    "an argument": lambda v: run(un.sin, v),
    "a write": stored,
    "vmap": lambda v: un.vmap(lambda x: x * v)(un.ones(2)),
    "a loop": lambda v: run(lambda: un.scan(lambda c, x: (c + v * x, None), 0.0, un.ones(2))[0]),
    "a gradient": lambda v: un.grad(lambda x: x * v)(1.0),
}


@pytest.mark.parametrize("use", USES)
def test_a_gradient_through_an_unseen_reading_raises(mode, use):
    v = un.Variable(1.0)
    with un.Tape() as tape:
        y = run(lambda part: un.sum(part) + v, elsewhere(lambda: USES[use](v)))
    with pytest.raises(DroppedGradientError, match=r"variable sources\['v'\] on another thread"):
        tape.gradient(y, {"v": v})


def test_a_target_that_was_computed_wholly_elsewhere_raises():
    v = un.Variable(1.0)
    with un.Tape() as tape:
        y = elsewhere(lambda: 2 * v)
    with pytest.raises(DroppedGradientError):
        tape.gradient(y, v)


@pytest.mark.parametrize(
    "constant",
    [
        lambda v: un.stop_gradient(2 * v),
        lambda v: run(lambda: un.stop_gradient(2 * v)),
        lambda v: run(lambda x: (x * v, 2 * x), 1.0)[1],
        lambda v: 2.0 * (v > 0),
        lambda v: (2 * v).item(),
        lambda v: un.Variable(0.0).assign(2 * v),
    ],
)
def test_what_no_gradient_passes_through_may_be_used(mode, constant):
    v = un.Variable(1.0)
    with un.Tape() as tape:
        y = elsewhere(lambda: constant(v)) * v
    assert_close(tape.gradient(y, v), 2.0)


def test_other_threads_evaluate_and_differentiate_freely(mode):
    v, w = un.Variable(3.0), un.Variable(1.0)

    def own_gradient():
        with un.Tape() as own:
            y = run(lambda: v * v)
        return own.gradient(y, v)

    with un.Tape() as tape:
        value, gradient = elsewhere(lambda: run(lambda: 2 * v)), elsewhere(own_gradient)
        y = 5 * v + elsewhere(lambda: 2 * w)
    assert_close([value, gradient, tape.gradient(y, v)], [6.0, 6.0, 5.0])


def test_a_reading_from_before_the_tape_is_a_constant():
    v = un.Variable(1.0)
    with un.Tape():
        earlier = elsewhere(lambda: 2 * v)
    with un.Tape() as tape:
        y = earlier * v
    assert_close(tape.gradient(y, v), 2.0)


def test_a_thread_that_shares_the_context_is_seen(mode):
    v = un.Variable(1.0)
    with un.Tape() as tape, ThreadPoolExecutor(1) as pool:
        y = pool.submit(contextvars.copy_context().run, run, lambda: 2 * v).result() + v
    assert_close(tape.gradient(y, v), 3.0)


def test_marks_end_with_their_values():
    gc.collect()
    v, before = un.Variable(1.0), set(MARKED)
    with un.Tape():
        y = elsewhere(lambda: 2 * v)
    y = y + 1
    assert set(MARKED) <= before
