"""Writes to a large tensor copy nothing, and yet no value that can be seen ever changes."""

import contextlib
import copy
import itertools
import pickle
import sys
import threading
import warnings

import numpy as np
import pytest
from helpers import assert_close, assert_equal, peak_megabytes

import unified as un
from unified.core import memory
from unified.eager.versions import Place, Version

ROWS, COLUMNS = 2000, 250
#: Under a third of the table, which has 4 MB.
LITTLE = 1.3
ROW = np.arange(COLUMNS, dtype=float)
SOME_ROWS = np.arange(ROWS) % 500 == 1


def table():
    return np.arange(ROWS * COLUMNS, dtype=float).reshape(ROWS, COLUMNS)


def setting(index, value, view=lambda x: x):
    def write(x):
        view(x)[index] = value

    return write


def adding(index, value, view=lambda x: x):
    def write(x):
        view(x)[index] += value

    return write


def shifting(x):
    x[5] = x[4]
    x[7, 1:] = x[7, :-1]


def through_a_kept_view(x):
    inner = x[1:-1]
    for i in range(3):
        inner[i] += inner[i + 1]


INDICES = {
    "row": 3,
    "element": (3, -1),
    "column": (slice(None), 7),
    "block": (slice(10, 2, -2), slice(1, 9)),
    "rows": [5, 1, 5],
    "elements": ([1, 2], [3, 4]),
    "columns": (slice(None), [7, 2]),
    "parts of columns": (slice(1, None), [7, 2]),
    "scalar array": np.array(9),
    "row mask": SOME_ROWS,
    "mask": table() % 50_000 == 1,
    "new axis": (None, 3, ...),
}
VIEWS = {
    "row": lambda x: x[3],
    "most rows": lambda x: x[1:],
    "reversed": lambda x: x[::-1, ::-1][1:],
    "transpose": lambda x: x.T,
    "flat": lambda x: x.reshape(-1),
    "several": lambda x: x.reshape(2, -1, COLUMNS)[1].T[1:],
}
WRITES = {
    **{f"set {name}": setting(index, -1.0) for name, index in INDICES.items()},
    **{f"add {name}": adding(index, 0.5) for name, index in INDICES.items()},
    **{f"set in {name}": setting(4, -1.0, view) for name, view in VIEWS.items()},
    **{f"add in {name}": adding([4, 2], 0.5, view) for name, view in VIEWS.items()},
    "shift": shifting,
    "kept view": through_a_kept_view,
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["tensor", "variable", "converted"])
@pytest.mark.parametrize("name", WRITES)
def test_a_write_copies_no_table(name, kind):
    expected = table()
    x = un.Variable(expected) if kind == "variable" else un.asarray(expected)
    write = un.convert(WRITES[name]) if kind == "converted" else WRITES[name]
    write(x)
    assert peak_megabytes(lambda: write(x)) < LITTLE
    WRITES[name](expected)
    WRITES[name](expected)
    assert_equal(x, expected)


@pytest.mark.parametrize("make", [un.asarray, lambda x: un.asarray(x) * 1])
def test_nor_does_the_first_write(make):
    x = make(table())
    assert peak_megabytes(lambda: adding(3, ROW)(x)) < LITTLE


def test_nor_does_a_write_under_an_async_context():
    x = un.asarray(table())

    def write():
        with un.AsyncContext() as context:
            for i in range(5):
                x[i] += 1
            context.sync()

    write()
    assert peak_megabytes(write) < LITTLE
    assert_equal(x, table() + 2 * (np.arange(ROWS) < 5)[:, None])


HOLDERS = {
    "copy": (lambda x: x.copy(), np.asarray),
    "shallow copy": (copy.copy, np.asarray),
    "handle": (lambda x: x.handle, lambda handle: handle.numpy()),
    "pickled handle": (lambda x: x.handle, lambda x: pickle.loads(pickle.dumps(x)).numpy()),
    "stopped": (un.stop_gradient, np.asarray),
    "numpy": (lambda x: x.numpy(), np.asarray),
    "view of numpy": (lambda x: np.asarray(x).T, np.transpose),
    "buffer": (lambda x: memoryview(x.numpy()), np.asarray),
    "dlpack": (np.from_dlpack, np.asarray),
    "transpose": (lambda x: x.T.handle, lambda handle: handle.numpy().T),
    "variable": (un.Variable, np.asarray),
    "result of a call": (un.function(lambda x: x, implementation="graph"), np.asarray),
}


@pytest.mark.parametrize("is_written_before", [False, True])
@pytest.mark.parametrize("name", HOLDERS)
def test_whatever_holds_the_old_value_keeps_it(name, is_written_before):
    hold, read = HOLDERS[name]
    x, expected = un.asarray(table()), table()
    if is_written_before:
        x[0] = x[0]
    held = hold(x)
    for write in WRITES.values():
        write(x)
        write(expected)
    np.testing.assert_array_equal(read(held), table())
    assert_equal(x, expected)


def test_borrowed_memory_is_never_written():
    array = table()
    x = un.asarray(array, copy=False)
    x[0] = -1
    np.testing.assert_array_equal(array, table())


def test_a_new_tensor_leaves_its_operand_as_it_was():
    x = un.asarray(table())
    results = [un.scatter_add(x, i, 1.0) for i in range(3)]
    assert_equal(x, table())
    for i, y in enumerate(results):
        assert_equal(y, table() + (np.arange(ROWS) == i)[:, None])


def test_a_part_of_a_later_value_brings_no_other_write_along():
    x = un.asarray(table())
    x[1:] = un.scatter_add(x, 0, 1.0)[1:]
    assert_equal(x, table())


def test_a_write_that_fails_changes_nothing():
    x = un.asarray(table())
    scatter = un.current_context().create_operation("Scatter", accumulate=False)
    values, places = un.zeros((2, COLUMNS)), un.asarray([0, ROWS])
    with pytest.raises(IndexError):
        scatter.execute(x.handle, values.handle, places.handle)
    assert_equal(x, table())


@pytest.mark.slow
def test_an_old_handle_keeps_no_endless_history():
    x = un.zeros((200, 100)) + 1
    old, row = x.handle, un.zeros(100)

    def write():
        for i in range(2000):
            x[i % 200] = row

    assert peak_megabytes(write) < 0.8
    assert old.numpy().all()


@pytest.mark.parametrize("columns", [100, 4000])
def test_a_tape_keeps_no_table_for_each_write(columns):
    def f(k, np):
        y = np.ones((100, columns))
        for i in range(1, 100):
            y[i] = np.sin(y[i - 1]) * k
        return y.sum()

    found = []
    peak = peak_megabytes(lambda: found.append(un.grad(f)(0.9, un)))
    assert peak < 1.5 + 8 * (100 * columns * 8e-6)
    assert_close(found[0], (f(0.9 + 1e-6, np) - f(0.9 - 1e-6, np)) / 2e-6)


def test_a_rule_reads_the_table_as_it_was():
    def f(k, np):
        y = np.ones((200, 100)) * k
        for i in range(1, 6):
            y[i] = np.sin(y).mean(axis=0) * y[i - 1]
        return (y * y).sum()

    slope = (f(0.9 + 1e-6, np) - f(0.9 - 1e-6, np)) / 2e-6
    assert_close(un.grad(f)(0.9, un), slope)
    assert_close(un.jvp(lambda k: f(k, un), (0.9,), (1.0,))[1], slope)
    assert_close(un.vmap(un.grad(lambda k: f(k, un)))(np.full(2, 0.9)), np.full(2, slope))


def test_a_ctrl_c_anywhere_leaves_the_old_value_or_the_new():
    def interrupt_at(line):
        lines = itertools.count()

        def tracer(frame, event, argument):
            if event == "line" and "eager" in frame.f_code.co_filename and next(lines) == line:
                raise KeyboardInterrupt
            return tracer

        return tracer

    before, after = np.ones((200, 100)), np.ones((200, 100))
    after[3] = 0
    for line in itertools.count():
        x, earlier = un.asarray(before), sys.gettrace()
        old = x.handle
        with contextlib.suppress(KeyboardInterrupt):
            sys.settrace(interrupt_at(line))
            x[3] = 0
        sys.settrace(earlier)
        x[4] = 1
        np.testing.assert_array_equal(old.numpy(), before)
        if not np.array_equal(x, before):
            break
    assert line > 20
    assert_equal(x, after)


@pytest.mark.slow
def test_other_threads_see_values_that_stay():
    x, done, faults = un.zeros((200, 100)) + 0, threading.Event(), []

    def watch():
        while not done.is_set():
            seen = x.copy() if len(faults) % 2 else un.Tensor(x.handle)
            counts = seen.numpy()[:, 0].copy()
            changed = un.scatter_add(seen, 0, -1e6)
            is_right = changed[0, 0] == counts[0] - 1e6 and np.all(np.diff(counts) <= 0)
            faults.append(not (is_right and np.all(seen.numpy() == counts[:, None])))

    interval, threads = sys.getswitchinterval(), [threading.Thread(target=watch) for _ in range(2)]
    sys.setswitchinterval(1e-5)
    try:
        for thread in threads:
            thread.start()
        for i in range(1000):
            x[i % 200] += 1
    finally:
        done.set()
        sys.setswitchinterval(interval)
        for thread in threads:
            thread.join()
    assert faults
    assert not any(faults)
    assert_equal(x, np.full((200, 100), 5))


@pytest.mark.parametrize("seed", range(10))
def test_random_writes_through_views_leave_every_earlier_value(seed, monkeypatch):
    monkeypatch.setattr(memory, "_LEAST_TABLE_BYTES", 0)
    rng = np.random.default_rng(seed)
    views = [
        lambda x: x.T,
        lambda x: x[1:],
        lambda x: x[::-1],
        lambda x: x[..., :-1],
        lambda x: x.swapaxes(0, 1),
    ]
    indices = [1, (2, 1), (..., 2), [3, 0], (slice(1, None), [2]), slice(1, 3), slice(1, None)]
    expected = rng.normal(size=(9, 8, 10))
    x, kept = un.asarray(expected), []
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for _ in range(100):
            ours, theirs = x, expected
            for view in rng.choice(views, rng.integers(3)):
                ours, theirs = view(ours), view(theirs)
            if rng.random() < 0.3:
                kept.append((ours.handle if rng.random() < 0.8 else ours.copy(), theirs.copy()))
            index, value = indices[rng.integers(len(indices))], rng.normal()
            ours[index] += value
            theirs[index] += value
            if kept and rng.random() < 0.2:
                held, values = kept.pop(rng.integers(len(kept)))
                np.testing.assert_array_equal(held.numpy(), values)
    assert_equal(x, expected)
    for held, values in kept:
        np.testing.assert_array_equal(held.numpy(), values)


# The "graph" implementation


def _rows_in_python(x):
    for i in range(1, 5):
        x[i] = x[i - 1] + 1
    return x


def _rows_in_a_scan(x):
    def step(y, i):
        y[i] = y[i - 1] + 1
        return y, y[i, 0]

    return un.scan(step, x, un.arange(1, 5))[0]


@un.convert
def _rows_in_nested_loops(x):
    i = 1
    while x[i, 0] < 5 * COLUMNS:
        for j in range(COLUMNS):
            if x[i, j] >= 0:
                x[i, j] = x[i - 1, j] + 1
        i += 1
    return x


@pytest.mark.slow
@pytest.mark.parametrize("f", [_rows_in_python, _rows_in_a_scan, _rows_in_nested_loops])
def test_a_graph_overwrites_a_value_that_dies(f):
    x = un.asarray(table())
    compiled = un.function(lambda x: f(x * 1), implementation="graph")
    assert_equal(compiled(x), _rows_in_python(table()))
    assert peak_megabytes(lambda: compiled(x)) < 4 + LITTLE


@pytest.mark.slow
@pytest.mark.parametrize("f", [_rows_in_python, _rows_in_a_scan])
def test_a_graph_overwrites_nothing_else(f):
    @un.function(implementation="graph")
    def several(x):
        y = x * 1
        return y.T[1:].copy(), f(y), f(x.copy()), f(un.asarray(table()))

    x, written = un.asarray(table()), _rows_in_python(table())
    for _ in range(2):
        assert_equal(several(x), (table().T[1:], written, written, written))
    assert_equal(x, table())


# Backward passes


@pytest.mark.parametrize("index", [3, (slice(None), 3), [1, 1], (1, 2)], ids=str)
def test_a_backward_pass_updates_its_cotangent_in_place(index, monkeypatch):
    def f(x):
        y = x.copy()
        for _ in range(20):
            y[index] = y[index] + x[index]
        return y.sum()

    copies, of_copy, memory_of = [], Place.of_copy, Version.memory
    monkeypatch.setattr(Place, "of_copy", lambda x: copies.append(x.shape) or of_copy(x))
    monkeypatch.setattr(
        Version, "memory", lambda x: (x._memory is None and copies.append(x)) or memory_of(x)
    )
    expected = np.ones((ROWS, COLUMNS))
    expected[index] += 20
    assert_equal(un.grad(f)(table()), expected)
    assert len(copies) <= 4
