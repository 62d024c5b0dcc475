"""`RemoteContext`, against worker processes that these tests start."""

import asyncio
import os
import re
import signal
import subprocess
import sys

import numpy as np
import pytest
from distributed import Client, LocalCluster
from helpers import ROOT, assert_close, assert_equal, f32, this_line

import unified as un

pytestmark = pytest.mark.slow

M = f32([[1, 2], [3, 4]])


@pytest.fixture(scope="module")
def client():
    options = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs=options,
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def workers(client, count=2):
    client.wait_for_workers(count, timeout=120)
    return sorted(client.scheduler_info(n_workers=-1)["workers"])


def pair(client, **options):
    return un.ParallelContext([un.RemoteContext(client, x, **options) for x in workers(client)])


def test_a_product_stays_on_its_worker_also_after_a_failed_change(client, mode):
    worker = workers(client)[1]
    context = un.RemoteContext(client, worker)
    with pytest.raises(un.errors.DeviceError, match="no worker 'departed'"):
        un.RemoteContext(client, "departed")
    with context:
        found = un.asarray(M) @ M, un.function(un.matmul)(M, M)
    assert [list(x) for x in client.who_has([y.handle.outputs for y in found]).values()] == [
        [worker]
    ] * 2
    assert (found[0].device, (found[0] + 1).device) == (context, context)
    assert_equal(found, [[[7, 10], [15, 22]]] * 2)


def test_the_same_model_and_tape(client, mode):
    @un.custom_gradient
    def halved_slope(x):
        return x, lambda g: g / 2

    def train():
        w = un.Variable(np.zeros(2))
        loss = un.function(
            lambda x: un.sum(un.scan(lambda c, r: (c, halved_slope(r @ w) - 1), 0, x)[1] ** 2)
        )
        with un.Tape() as tape:
            value = loss(M)
        return w.assign_sub(0.1 * tape.gradient(value, w))

    with un.RemoteContext(client):
        found = train()
    assert_close(found, train().numpy(), rtol=1e-14)


def test_a_function_is_sent_once_with_the_users_ops(client, implementation, monkeypatch):
    from unified.distributed import shipping

    sent, pickled = [], shipping._pickled
    monkeypatch.setattr(shipping, "_pickled", lambda x: sent.append(x) or pickled(x))
    process = un.define_op("TestProcess", lambda x: x * 0 + os.getpid(), lambda x: x, replace=True)
    f, worker = un.function(process), workers(client)[0]
    with un.RemoteContext(client, worker):
        found = {f(np.array(i)).item() for i in range(3)}
    assert (found, len(sent)) == ({client.run(os.getpid)[worker]}, 1)


def test_a_compiled_solver(client):
    decay = un.function(
        un.grad(lambda k: un.integrate.odeint(lambda y, t: -k * y, 1.0, [0, 1.0])[1])
    )
    with un.RemoteContext(client), un.config.override(tracing_implementation="graph"):
        assert_close(decay(0.5), -np.exp(-0.5), rtol=1e-5)


def test_an_error_is_the_same_as_here_and_writes_nothing(client, mode):
    with un.RemoteContext(client):
        v = un.Variable(M[0])
        f, line = un.function(lambda i: v.assign(v * v[i])), this_line()
        with pytest.raises(IndexError, match=f"(?s)index 7 is out.*test_remote.py:{line}"):
            f(np.array(7))
        assert_equal(f(np.array(1)), [2, 4])


def test_two_workers_are_two_devices(client):
    one, other = pair(client).contexts
    x, y = un.asarray(M, device=one), un.asarray(M, device=other)
    with pytest.raises(un.errors.DeviceError, match=f"{one.worker}.*{other.worker}"):
        x + y
    moved = y.to_device(one)
    assert [*client.who_has([moved.handle.outputs]).values()] == [(one.worker,)]
    assert_equal(x + moved, 2 * M)


def test_all_reduce_does_not_pass_through_the_client(client, mode, monkeypatch):
    both = pair(client)
    with both, monkeypatch.context() as patch:
        patch.setattr(type(both.unpack(both.device_ids())[0].handle), "numpy", None)
        v = un.Variable(f32(20))
        un.function(v.assign_add)(both.pack(f32([3, -2])))
        total = un.all_reduce(both.pack([1, 2]))
        product = un.function(lambda x: un.all_reduce(x, "prod"))(both.pack([7, 9]))
    assert_equal(list(map(both.unpack, (v, total, product))), [[23, 18], [3, 3], [63, 63]])


def test_one_worker_fails_before_a_collective(client):
    f = un.function(lambda x: un.all_reduce(un.check_numerics(x, "mine")))
    with pair(client) as both:
        with pytest.raises(un.errors.NumericsError, match="mine"):
            f(both.pack([1.0, np.inf]))
        assert_equal(f(both.pack([1.0, 2.0])), 3)


def test_a_download_may_take_longer_than_a_poll(client, monkeypatch):
    gather, downloads = client._gather_remote, []

    async def slowly(*args, **options):
        downloads.append(None)
        assert len(downloads) == 1, "the download was begun again"
        await asyncio.sleep(1)
        return await gather(*args, **options)

    x = un.asarray(M, device=un.RemoteContext(client))
    monkeypatch.setattr(client, "_gather_remote", slowly)
    assert_equal(x, M)


def remembered(dask_scheduler):
    """How many tasks, and how many groups of them, the scheduler keeps."""
    spans = dask_scheduler.extensions["spans"].spans.values()
    return len(dask_scheduler.tasks), sum(len(span.groups) for span in spans)


@pytest.mark.exhaustive
@pytest.mark.parametrize("is_parallel", [False, True])
def test_the_scheduler_forgets_the_steps_of_a_long_run(client, is_parallel, monkeypatch):
    # A wait that times out leaves its future in a cycle of Dask's, until the next collection.
    monkeypatch.setattr("unified.distributed.remote._POLL_SECONDS", 60)
    step, expected = un.function(lambda w, x: un.all_reduce(w + x, "mean")), np.zeros(2)
    before, most = np.array(client.run_on_scheduler(remembered)), np.zeros(2)
    with pair(client) if is_parallel else un.RemoteContext(client):
        w, total = un.Variable(expected), 0
        for i in range(100 if is_parallel else 300):
            w.assign(step(w, M[0] * i))
            expected += M[0] * i
            total = total + w[0] if i % 10 == 0 else total
            most = np.maximum(most, client.run_on_scheduler(remembered) - before)
    assert_equal(w, expected)
    assert most[0] < 300
    assert most[1] < 10


def test_the_scheduler_forgets_the_batches_of_a_long_run(client):
    step, before = un.function(lambda w, x: w + x.sum()), client.run_on_scheduler(remembered)[0]
    with un.RemoteContext(client):
        w = un.zeros(())
        for _ in range(40):
            w = step(w, np.ones(100_000))
    assert client.run_on_scheduler(remembered)[0] - before < 15
    assert_equal(w, 4e6)


def kill(client, worker):
    os.kill(client.run(os.getpid)[worker], signal.SIGKILL)


def descend(w, x):
    return w - 0.1 * un.all_reduce(un.grad(lambda w: un.sum((x @ w - 1) ** 2) / 9)(w), "mean")


@pytest.mark.parametrize("steps", [6, 140])
def test_training_survives_a_killed_worker_if_dask_may_choose(client, steps):
    step, w, expected = un.function(descend), un.zeros(2), un.zeros(2)
    workers(client)
    for i in range(steps):
        expected = descend(expected, M)
        with un.RemoteContext(client, worker_timeout=60):
            w = step(w, M)
        if i == steps - 4:
            (holders,) = client.who_has([w.handle.outputs]).values()
            kill(client, holders[0])
    assert_close(w, expected.numpy(), rtol=1e-14)


def test_killing_a_named_worker_in_mid_training_gives_a_clear_error(client):
    step = un.function(descend)
    with pair(client, worker_timeout=1) as both:
        x, (survivor, victim) = both.pack([M, M.T]), both.contexts
        w = step(step(un.zeros(2), x), x)
        kill(client, victim.worker)
        with pytest.raises(un.errors.DeviceError, match=victim.worker):
            step(step(w, x), x).numpy()
    with survivor:
        assert_equal(un.asarray(M) @ M, [[7, 10], [15, 22]])
    with pair(client) as rejoined:  # Dask starts another in its place.
        assert_equal(un.all_reduce(rejoined.device_ids()), 1)


def test_the_example_matches_training_in_one_process(client):
    workers(client)
    options = ["--scheduler", client.scheduler.address, "--rows", "64", "--steps", "5"]
    command = [sys.executable, ROOT / "examples" / "data_parallel.py", *options]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert float(re.search(r"in a weight: (.*)", printed)[1]) < 1e-14
    assert "2 workers" in printed


def test_a_function_is_sent_again_once_the_cluster_has_dropped_it(client):
    f, context = un.function(un.square), un.RemoteContext(client)
    with context:
        f(M)
        client.cancel(f.trace(M)._trace.function._derived.get(context._identity))
        assert_equal(f(M), M * M)


def test_what_is_no_client_is_refused():
    with pytest.raises(ValueError, match=r"\[cluster\]"):
        un.RemoteContext("localhost")


def test_errstate_holds_on_the_workers(client, mode):
    context, factor = un.RemoteContext(client), un.function(un.linalg.cholesky)
    root = un.function(lambda a: un.optimize.root(lambda x: x * x - a, 1.0).x)
    with un.errstate(failure="nan"), context:
        found = factor(-M), factor.trace(M)(-M), root(-1.0)
    assert all(np.isnan(x.numpy()).all() for x in found)
    with context, pytest.raises(un.errors.LinAlgError):
        factor(-M)
