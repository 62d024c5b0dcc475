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


@un.convert
def filtered(x, repeats):
    y, state = np.zeros(len(x)), 0.0
    for _ in range(repeats):
        for i in range(len(x)):
            mixed = 0.5 * state + x[i]
            state = np.sin(np.exp(np.cos(np.exp(np.sin(mixed)))))
            if x[i] > 1:
                y[i] = y[i] * y[i] * 0.1 + state
    return y.sum()


def rows_of_line(profile, text):
    return [row for row in profile.rows if row.lines and text in row.lines[-1]]


@pytest.mark.parametrize("implementation", ["graph", "native"])
def test_each_line_in_a_compiled_loop_has_rows(implementation):
    f, x = un.function(filtered, implementation=implementation), X[0]
    with un.profile() as profile:
        found = f(x, 5)
    assert_close(found, f(x, 5).item(), rtol=0)
    for text in ("mixed = 0.5", "state = np.sin"):
        assert min(row.calls for row in rows_of_line(profile, text)) == 5 * len(x)
    assert max(row.calls for row in rows_of_line(profile, "y[i] = y[i]")) >= 5 * (x > 1).sum()
    assert all(len(row.lines) == 1 for row in rows_of_line(profile, "state = np.sin"))


@pytest.mark.slow
def test_samples_find_the_costly_line():
    f = un.function(filtered, implementation="native")
    with un.profile() as profile:
        f(X.ravel(), 300)
    assert profile.rows[0] in rows_of_line(profile, "state = np.sin")
    assert profile.rows == profile.rows  # Sharing the time out again changes nothing.


def test_a_loop_of_one_line_is_sampled_as_a_whole():
    def total(xs):
        return un.scan(lambda so_far, x: (so_far + un.sin(x), None), 0.0, xs)[0]

    with un.profile() as profile:
        assert_close(un.function(total, implementation="native")(X[0]), np.sin(X[0]).sum())
    assert [row.calls for row in rows(profile, "Sin")] == [1]


def test_the_lines_of_a_gradient_are_told_apart(implementation):
    gradient = un.function(un.grad(lambda x: filtered(x, 5)))
    with un.profile() as profile:
        found = gradient(X[0, :10])
    assert_close(found, gradient(X[0, :10]).numpy(), rtol=1e-12)
    lines = [row.lines[-1] for row in rows_of_line(profile, "state = np.sin")]
    assert implementation == "mlir" or any("gradient of" in line for line in lines)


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
