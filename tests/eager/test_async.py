"""`AsyncContext`."""

import gc
import threading

import numpy as np
import pytest
from helpers import assert_close, assert_equal, f32, this_line

import unified as un

M = f32([[1, 2], [3, 4]])


class Gate:
    """An op that holds the worker up until it is opened."""

    def __init__(self):
        self.open = threading.Event()
        self.op = un.define_op("TestGate", self.kernel, lambda x: x, replace=True)

    def kernel(self, x):
        assert self.open.wait(60)
        return x


def test_a_product(mode):
    with un.AsyncContext():
        found = un.asarray(M) @ M, un.function(un.matmul)(M, M)
    assert_equal(found, [[[7, 10], [15, 22]]] * 2)
    assert_equal(found[0] + 1, [[8, 11], [16, 23]])


def test_ops_return_before_they_run_and_know_their_specs():
    gate = Gate()
    with un.AsyncContext() as context:
        y = un.sum(gate.op(M), axis=0)
        assert (y.shape, y.dtype, y.device) == ((2,), un.float32, "cpu")
        gate.open.set()
        context.sync()
    assert_equal(y, [4, 6])


def test_only_so_many_ops_are_in_flight():
    gate, context, queued = Gate(), un.AsyncContext(max_in_flight=2), []

    def submit():
        with context:
            for _ in range(3):
                queued.append((gate.op(M), gate.open.is_set()))

    thread = threading.Thread(target=submit)
    thread.start()
    thread.join(0.2)
    gate.open.set()
    thread.join()
    assert queued[2][1]


def test_the_same_model_and_tape(mode):
    def train():
        w, rng = un.Variable(np.zeros(2)), un.random.default_rng(0)

        @un.function
        def loss(x):
            return un.sum(un.scan(lambda c, row: (c + (row @ w - 1) ** 2, None), 0.0, x)[0])

        for _ in range(3):
            with un.Tape() as tape:
                value = loss(rng.normal(size=(4, 2)))
            w.assign_sub(0.1 * tape.gradient(value, w))
        return w

    with un.AsyncContext():
        found = train()
    assert_close(found, train().numpy(), rtol=1e-14)


def test_an_error_names_its_line_cancels_the_rest_and_stays_until_cleared():
    ran, v = [], un.Variable(1.0)
    note = un.define_op("TestNote", lambda x: ran.append(1) or x, lambda x: x, replace=True)
    with un.AsyncContext() as context:
        before = un.ones(3) * 2
        bad, line = before[np.array(7)], this_line()
        unrelated = note(1.0)
        v.assign(bad)
        for read in (
            bad.numpy,
            unrelated.numpy,
            context.sync,
            context.sync,
            (before + 1).numpy,
            v.numpy,
        ):
            with pytest.raises(IndexError, match=f"test_async.py:{line}"):
                read()
        context.clear_error()
        assert_equal([before + 1, v + 1], [[3, 3, 3], 2])
        context.sync()
        with pytest.raises(IndexError):
            bad.numpy()
    assert ran == []


def test_a_kernels_own_error_is_kept_and_says_where_it_was_queued():
    fail = un.define_op("TestFail", lambda x: {}["key"], lambda x: x, replace=True)
    with un.AsyncContext() as context:
        fail(1.0)
    with pytest.raises(KeyError) as caught:
        context.sync()
    assert "fail(1.0)" in caught.value.__notes__[0]


def test_the_thread_ends_with_its_context():
    before = set(threading.enumerate())
    with un.AsyncContext():
        y = un.sin(0.0)
    (thread,) = set(threading.enumerate()) - before
    for _ in range(60):  # A free-threaded Python frees an object only while its maker runs.
        gc.collect()
        thread.join(1)
        if not thread.is_alive():
            break
    assert (thread.is_alive(), y.item()) == (False, 0)


def test_a_failed_step_writes_nothing_back(implementation):
    def trained(indices, context):
        optimiser, plain = un.optimize.Adam(un.ones(3), 0.1), un.zeros(3)
        step = un.function(lambda i: optimiser.step(un.grad(lambda w: w[i] ** 2)(optimiser.params)))
        with context:
            for i in map(np.array, indices):
                step(i)
                plain[i] += 1
                context.clear_error()
        return optimiser.params, plain

    expected = un.tree.map(np.asarray, trained([0, 1], un.AsyncContext()))
    assert_equal(trained([0, 7, 1], un.AsyncContext()), expected)
    assert expected[1].tolist() == [1, 1, 0]


def test_closing_a_queue_keeps_its_turn():
    queue, gate = un.FIFOQueue(2, un.TensorSpec(())), Gate()
    with un.AsyncContext():
        queue.enqueue(gate.op(1.0))
        queue.close()
    gate.open.set()
    assert_equal(queue.dequeue(), 1)


@pytest.mark.parametrize("context", [un.AsyncContext, un.EagerContext])
def test_a_tape_outside_the_context_does_not_lose_a_variable(context):
    v = un.Variable(3.0)
    with un.Tape(), context(), pytest.raises(un.errors.DroppedGradientError, match="inside it"):
        v * v
