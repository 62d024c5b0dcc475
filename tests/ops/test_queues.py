"""`FIFOQueue`."""

import threading

import numpy as np
import pytest
from helpers import assert_close, assert_equal, run

import unified as un

SCALAR = un.TensorSpec(())


def holding(*items):
    queue = un.FIFOQueue(9, SCALAR)
    for item in items:
        queue.enqueue(item)
    return queue


def test_a_thread_feeds_a_compiled_training_step(mode):
    batches = np.random.default_rng(0).normal(size=(30, 4, 2))
    queue = un.FIFOQueue(2, {"x": un.TensorSpec((4, 2)), "y": un.TensorSpec((4,))})
    w, expected = un.Variable(np.zeros(2)), np.zeros(2)

    def feed():
        buffer = np.empty((4, 2))
        for buffer[:] in batches:
            queue.enqueue({"y": buffer @ [1, 2], "x": buffer})
        queue.close()

    @un.function
    def step():
        with un.Tape() as tape:
            batch = queue.dequeue(timeout=60)
            loss = un.mean((batch["x"] @ w - batch["y"]) ** 2)
        w.assign_sub(0.1 * tape.gradient(loss, w))

    threading.Thread(target=feed).start()
    for x in batches:
        step()
        expected -= 0.05 * x.T @ (x @ (expected - [1, 2]))
    with pytest.raises(un.errors.QueueClosedError):
        step()
    assert_close(w, expected, rtol=1e-12)


def test_ops_keep_their_order_and_are_never_folded_merged_or_dropped(mode):
    queue = holding(1, 2, 3)

    def f():
        queue.dequeue()
        queue.enqueue(4.0)
        queue.enqueue(4.0)
        difference = queue.dequeue() - queue.dequeue()
        un.scan(lambda _, i: (queue.enqueue(i + queue.dequeue()), None), None, un.arange(3.0))
        un.cond(difference > 0, queue.close, lambda: un.vmap(queue.enqueue)(un.arange(2.0)))
        return difference

    assert_equal([run(f), *(queue.dequeue() for _ in range(4))], [-1, 5, 6, 0, 1])


def test_time_outs(mode):
    queue = un.FIFOQueue(1, SCALAR)
    with pytest.raises(TimeoutError, match="empty"):
        run(lambda: queue.dequeue(timeout=0.01))
    queue.enqueue(1)
    with pytest.raises(TimeoutError, match="full"):
        run(lambda: queue.enqueue(2.0, timeout=0))
    assert_equal(queue.dequeue(), 1)


def test_closing_wakes_what_waits_and_keeps_what_is_there(mode):
    empty, full = holding(), holding(*range(9))
    threading.Timer(0.05, lambda: [run(queue.close) for queue in (empty, full)]).start()
    for call in (empty.dequeue, lambda: full.enqueue(1.0)):
        with pytest.raises(un.errors.QueueClosedError):
            run(call)
    assert_equal(full.dequeue(), 0)


def test_a_gradient_from_outside_sees_the_item_that_was_taken(mode):
    queue = holding(2, 3, 4)
    f = un.function(lambda x: x * queue.dequeue())
    assert_equal([un.grad(f)(1.0), un.jvp(f, (1.0,), (1.0,))[1], queue.dequeue()], [2, 3, 4])


def test_a_derivative_that_would_take_again_or_be_lost_is_refused(mode):
    queue = holding(2, 3, 4)
    with pytest.raises(un.errors.GradientError, match="Dequeue outside"):
        run(un.grad(un.checkpoint(lambda x: x * queue.dequeue())), 1.0)
    with pytest.raises(un.errors.DroppedGradientError):
        run(un.grad(queue.enqueue), 1.0)


def test_a_failing_component_cancels_one_that_waits():
    queue, both = holding(), un.ParallelContext([un.EagerContext(), un.EagerContext()])
    before = set(threading.enumerate())
    with both, pytest.raises(un.errors.NumericsError):
        run(lambda x: un.check_numerics(x, "x") + queue.dequeue(), both.pack([1.0, np.nan]))
    for thread in set(threading.enumerate()) - before:
        thread.join(60)
    queue.enqueue(5)
    assert_equal(queue.dequeue(timeout=0), 5)


@pytest.mark.parametrize(
    "call",
    [
        lambda: un.FIFOQueue(0, SCALAR),
        lambda: un.FIFOQueue(1, (2,)),
        lambda: un.FIFOQueue(1, un.TensorSpec((None,))),
        lambda: holding(np.ones(2)),
        lambda: holding(np.float32(1)),
        lambda: holding().dequeue(timeout=-1),
    ],
)
def test_bad_input(call):
    with pytest.raises(un.errors.UnifiedError):
        call()
