"""`profile` and `metrics`."""

import contextvars
import json
import threading

import numpy as np
import pytest
from helpers import assert_close

import unified as un

X = np.random.default_rng(0).normal(size=(120, 120))


def loss(x):
    y = un.tanh(x @ x)
    return un.sum(un.scan(lambda c, _: (un.sin(c), None), y, length=3)[0])


def rows(profile, op_type):
    return [row for row in profile.rows if op_type in row.name.split(", ")]


def test_each_op_or_kernel_has_its_time_and_its_line(mode, tmp_path):
    f = un.function(loss)
    with un.profile() as profile:
        found = [f(X), f(X)]
    assert_close(found, [f(X).item()] * 2, rtol=0)
    assert [graph.name for graph in profile.graphs] == ["loss"] * (mode != "eager")
    assert rows(profile, "function loss" if mode == "mlir" else "MatMul")
    for row in rows(profile, "Tanh"):
        assert row.calls == 2
        assert "y = un.tanh(x @ x)" in row.lines[-1]
        assert row.lines[-1] in str(profile)
    assert all(row.seconds >= 0 for row in profile.rows)
    profile.export_chrome_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert len(events) == sum(row.calls for row in profile.rows)
    assert {event["ph"] for event in events} == {"X"}


def test_each_thread_has_an_id_that_perfetto_keeps(tmp_path):
    with un.profile() as profile:
        un.sin(X)
        thread = threading.Thread(target=contextvars.copy_context().run, args=(un.cos, X))
        thread.start()
        thread.join()
    profile.export_chrome_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert {event["name"]: event["tid"] for event in events} == {"Sin": 1, "Cos": 2}


def test_a_fused_kernel_names_its_ops_and_large_steps_of_a_loop_are_seen():
    with un.profile() as profile:
        un.function(lambda x: un.sum(un.exp(x) * 2) + loss(x), implementation="native")(X)
    assert rows(profile, "Exp")[0].name.startswith("Exp, Mul, Sum")
    assert rows(profile, "Sin")[0].calls == 3


def test_gradients_and_errors_pass_through(implementation):
    f = un.function(lambda x, i: un.sin(x)[i])
    with un.profile() as profile:
        with pytest.raises(IndexError):
            f(X[0], np.array(999))
        assert_close(un.grad(f)(X[0], np.array(0))[0], np.cos(X[0, 0]))
    assert len(profile.graphs) == 2


def test_metrics_count_traces_hits_and_compilations(implementation):
    f, before = un.function(un.sin), un.metrics()
    for size in (1, 1, 1, 1, 2):
        f(np.ones(size))
    after = json.loads(json.dumps(un.metrics()))
    grown = {name: count - before["counters"][name] for name, count in after["counters"].items()}
    assert grown == {"traces": 2, "cache_hits": 3, "compilations": 2, "disk_cache_hits": 0}
    times = [x["histograms"]["compile_seconds"] for x in (before, after)]
    assert sum(times[1]["counts"]) == times[0]["count"] + 2
    assert after["gauges"]["cache_size"] >= 2
    un.clear_caches()
    assert un.metrics()["gauges"] == {"cache_size": 0}


def test_a_kernel_names_an_op_that_several_of_its_results_share():
    with un.profile() as profile:
        un.function(un.value_and_grad(lambda k: un.sum(un.exp(-k * X))), implementation="native")(
            1.0
        )
    assert rows(profile, "Exp")
