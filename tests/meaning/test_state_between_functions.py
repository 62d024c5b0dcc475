"""What one traced function sets or counts, others and the caller see as in plain Python."""

import types

import numpy as np
import pandas as pd
import pytest
from helpers import assert_close

import unified as un
from unified.errors import SideEffectWarning

XS = np.array([1.0, 2.0, 3.0])


def plain(f):
    return f


def reset_between_sequences(jit, start, *, compile_step, reset_first):
    cell = types.SimpleNamespace(h=start())

    def step(x):
        cell.h += x
        return cell.h * 1

    @jit
    def reset():
        cell.h = start()

    step, seen = jit(step) if compile_step else step, []
    for i in range(4):
        if i or reset_first:
            reset()
        seen += [np.array(step(x)) for x in (1.0, 2.0)]
    return seen


@pytest.mark.parametrize("reset_first", [False, True])
@pytest.mark.parametrize(
    ("start", "compile_step"),
    [
        *((lambda: 0.0, compiled) for compiled in (False, True)),
        *((lambda: un.zeros(2), compiled) for compiled in (False, True)),
        *((lambda: un.asarray([1.0, 2.0]), compiled) for compiled in (False, True)),
        (lambda: np.zeros(2), False),
    ],
)
def test_a_reset_happens_on_every_call(mode, start, compile_step, reset_first):
    options = {"compile_step": compile_step, "reset_first": reset_first}
    expected = reset_between_sequences(plain, start, **options)
    np.testing.assert_array_equal(reset_between_sequences(un.function, start, **options), expected)


def test_setting_constants_needs_no_new_traces(implementation):
    first = un.ones(2)
    state = {"h": first, "steps": 0, "phase": None}

    @un.function
    def reset(x):
        state["h"], state["phase"] = first, "warm-up"
        state["steps"] = 0
        return x

    for i in range(20):
        for _ in range(3):
            reset(1.0)
        assert state["h"] is first
        assert (state["steps"], state["phase"]) == (0, "warm-up")
        state.update(h=un.zeros(2), steps=i + 1, phase=str(i))
    assert reset.trace_count == 2


def test_a_list_that_is_emptied_is_a_new_one(mode):
    model = types.SimpleNamespace(rows=[0])

    @un.function
    def clear():
        model.rows = []

    for i in range(3):
        clear()
        model.rows.append(i)
        assert model.rows == [i]


def test_what_a_function_does_not_set_is_left_alone(implementation):
    class Model:
        def __init__(self):
            self.epoch, self.last = 0, None

        @un.function
        def predict(self, x, keep):
            if keep:
                self.last = x * x
            return x

    model = Model()
    for i in range(20):
        model.epoch = i
        model.predict(float(i), True), model.predict(-1.0, False)
        assert (model.epoch, model.last) == (i, i * i)
    assert model.predict.trace_count <= 4


def early_stopping(jit, cond):
    state = {"best": np.inf, "patience": 0}

    def better(loss):
        state["best"], state["patience"] = loss, 0

    def worse(_):
        state["patience"] += 1

    update = jit(lambda loss: cond(loss < state["best"], better, worse, loss))
    return [(update(x), int(state["patience"]))[1] for x in (3.0, 4.0, 2.0, 5.0, 6.0, 1.0)]


def test_a_count_that_a_branch_resets_is_kept(mode):
    expected = early_stopping(plain, lambda pred, a, b, x: a(x) if pred else b(x))
    assert early_stopping(un.function, un.cond) == expected


def schedule(jit):
    state = {"step": 0}

    @jit
    def train(x):
        state["step"] += 1
        return 2 * x

    return train, jit(lambda x: x / (1 + state["step"]))


@pytest.mark.parametrize(
    "combine",
    [
        lambda jit, train, decay: lambda x: decay(train(x)),
        lambda jit, train, decay: lambda x: train(decay(x)),
        lambda jit, train, decay: jit(lambda x: decay(train(x))),
    ],
)
def test_a_count_that_another_function_reads_is_kept(mode, combine):
    def results(jit):
        f = combine(jit, *schedule(jit))
        return [f(XS) for _ in range(5)]

    assert_close(results(un.function), results(plain))


def test_reading_a_count_that_has_missed_calls_warns(implementation):
    train, decay = schedule(un.function)
    for _ in range(5):
        train(XS)
    with pytest.warns(SideEffectWarning, match=r"reads state\['step'\]"):
        decay(XS)


@pytest.mark.parametrize("mask", [np.ma.nomask, [False] * 3])
def test_the_mask_of_a_captured_array_is_guarded(mode, mask):
    data = np.ma.array(XS.copy(), mask=mask)
    f = un.function(lambda x: x * data.mean())
    f(1.0)
    data[0] = np.ma.masked
    assert f(1.0) == data.mean()


def clock(jit, scan):
    sim = types.SimpleNamespace(t=0, rate=1.0, inner=0.0)

    def substep(carry, _):
        sim.inner += 0.25
        return carry, None

    @jit
    def advance(y):
        sim.t += 0.5
        sim.rate *= 0.5
        scan(substep, None, XS)
        return y

    for _ in range(12):
        advance(1.0)
    return [float(x) for x in vars(sim).values()]


def test_a_float_that_is_only_updated_is_no_count_of_calls(mode):
    assert clock(un.function, un.scan) == clock(plain, lambda f, c, xs: [f(c, x) for x in xs])


def test_a_reset_by_update_that_changes_nothing_at_first(mode):
    state = {"total": 0.0}
    reset = un.function(lambda: state.update(total=0.0))
    for _ in range(3):
        reset()
        state["total"] += 1
        assert state == {"total": 1}


def test_a_view_of_a_dict_is_guarded(mode):
    weights = {"a": 1.0}
    values = weights.values()
    f = un.function(lambda x: x * sum(values))
    f(1.0)
    weights["a"] = 2.0
    assert f(1.0) == sum(values)


@pytest.mark.parametrize("rows", [400, 20_000])
def test_the_later_rows_of_a_text_column_are_guarded(mode, rows):
    data = pd.DataFrame({"group": ["a"] * rows})
    f = un.function(lambda x: x * (data.group == "a").sum())
    f(1.0)
    data.loc[300:, "group"] = "b"
    assert f(1.0) == 300


def test_the_frame_under_a_grouping_is_guarded(mode):
    data = pd.DataFrame({"group": [0, 0, 1], "x": XS})
    groups = data.groupby("group")
    f = un.function(lambda w: w * groups["x"].mean().to_numpy())
    f(1.0)
    data["x"] *= 2
    assert_close(f(1.0), groups["x"].mean().to_numpy())
