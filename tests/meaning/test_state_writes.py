"""Names, attributes and items that traced code rebinds end as plain Python leaves them."""

import collections
import gc
import itertools
import types
import weakref

import numpy as np
import pytest
from helpers import assert_close, assert_equal, run

import unified as un
from unified.errors import FrozenRandomWarning, SideEffectWarning

XS = np.array([1.0, 2.0, 3.0])
RUNNING = 0.0


def momentum_in_a_dict():
    state = {"v": 0.0}

    def f(g):
        state["v"] = 0.9 * state["v"] + g
        return state["v"]

    return f


def counter_in_a_dict():
    state = {"t": 0}

    def f(x):
        state["t"] += 1
        return x / state["t"]

    return f


def counter_through_a_local():
    class Model:
        step = 0

        def count(self, x):
            step = self.step + 1
            self.step = step
            return x * step

    return Model().count


def counter_in_an_array():
    count = np.zeros(1)

    def f(x):
        count[0] += 1
        return x * count[0]

    return f


def counter_in_a_list():
    count = [0]

    def f(x):
        count[0] += 1
        return x * count[-1]

    return f


def counter_in_a_counter():
    seen = collections.Counter()

    def f(x):
        seen["k"] += 1
        return x * seen["k"]

    return f


def total_in_a_closure():
    total = 0.0

    def f(x):
        nonlocal total
        total += x
        return total

    return f


def total_in_a_global():
    globals()["RUNNING"] = 0.0

    def f(x):
        global RUNNING
        RUNNING = RUNNING / 2 + x
        return RUNNING

    return f


def previous_in_a_slot():
    class Filter:
        __slots__ = ("last",)

        def __call__(self, x):
            change = x - getattr(self, "last", 0.0)
            self.last = x
            return change

    return Filter()


def first_call_differs():
    state = types.SimpleNamespace(mean=None)

    def f(x):
        state.mean = x if state.mean is None else 0.5 * (state.mean + x)
        return state.mean

    return f


def window_in_a_deque():
    window = collections.deque(maxlen=2)

    def f(x):
        window.append(x * x)
        return sum(window)

    return f


def history_in_a_list():
    history = []

    def f(x):
        history.append(x)
        return history[-1] - history[0]

    return f


def adam():
    state = {"m": np.zeros(()), "t": 0}

    def f(g):
        state["t"] += 1
        state["m"] = 0.9 * state["m"] + 0.1 * g
        return state["m"] / (1 - 0.9 ** state["t"])

    return f


def swap():
    pair = [1.0, 2.0]

    def f(x):
        pair[0], pair[1] = pair[1], pair[0] + x
        return pair[0]

    return f


def total_in_a_loop():
    state = {"total": 0.0}

    def step(_, row):
        state["total"] = state["total"] * 0.5 + row
        return None, None

    def f(x):
        un.scan(step, None, XS * x)
        return state["total"]

    return f


def numpy_generator():
    rng = np.random.default_rng(0)
    return lambda x: x + rng.normal()


def numpy_global_generator():
    np.random.seed(0)
    return lambda x: x + np.random.normal()


def python_generator():
    import random

    random.seed(0)
    return lambda x: x + random.random()


def iterator():
    rates = iter(range(10))
    return lambda x: x * next(rates)


def iterator_in_a_loop():
    rates = iter(range(20))
    return lambda x: sum(x * rate for _, rate in zip(range(2), rates, strict=False))


def bound_next():
    rate = itertools.count().__next__
    return lambda x: x * rate()


def spawned_generators():
    rng = np.random.default_rng(0)
    return lambda x: x + rng.spawn(1)[0].normal()


STATEFUL = [
    *(momentum_in_a_dict, counter_in_a_dict, counter_through_a_local, counter_in_an_array),
    *(counter_in_a_list, counter_in_a_counter, total_in_a_closure, total_in_a_global),
    *(previous_in_a_slot, first_call_differs, window_in_a_deque, history_in_a_list, adam, swap),
    *(total_in_a_loop, numpy_generator, numpy_global_generator, python_generator, iterator),
    *(iterator_in_a_loop, bound_next, spawned_generators),
]


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("make", STATEFUL)
def test_calls_follow_each_other_as_in_python(mode, make, nested):
    inputs = [1.0, 3.0, 2.0, 7.0, 5.0]
    expected = [np.asarray(y) for y in map(make(), inputs)]
    inner = un.function(make())
    f = un.function(lambda x: inner(x)) if nested else inner
    assert_close([f(x) for x in inputs], expected)


@pytest.mark.parametrize("make", [momentum_in_a_dict, total_in_a_closure, swap, total_in_a_loop])
def test_computed_state_is_not_traced_again_for_each_call(implementation, make):
    f = un.function(make())
    for _ in range(20):
        f(1.0)
    assert f.trace_count <= 3


def test_state_can_be_set_from_outside_and_differentiated_through(mode):
    state = {"v": 0.0}

    @un.function
    def f(g):
        state["v"] = 0.5 * state["v"] + g * g

    def twice(g):
        state["v"] = 8.0
        f(g), f(g)
        return state["v"]

    assert_equal([*un.value_and_grad(twice)(2.0), run(un.grad(twice), 2.0)], [8, 6, 6])


def test_state_belongs_to_the_object_that_a_name_has_now(mode):
    first, second = types.SimpleNamespace(total=0.0), types.SimpleNamespace(total=10.0)

    @un.function
    def add(x):
        model.total = model.total + x

    for model in (first, second, first, second, first):  # noqa: B007
        add(1.0)
    assert_equal([first.total, second.total], [3, 12])


def test_a_result_kept_in_an_attribute_is_the_latest(mode):
    class Model:
        @un.function
        def loss(self, x):
            self.last = x * x
            return x

    model = Model()
    for x in (1.0, 2.0, 3.0, 4.0):
        model.loss(x)
        assert_equal(model.last, x * x)
    assert model.loss.trace_count <= 2
    gone = weakref.ref(model)
    del model
    gc.collect()
    assert gone() is None


def test_a_failed_call_leaves_state_usable(implementation):
    state = {"v": 1.0}

    @un.function
    def f(x, i):
        state["v"] = state["v"] + x[i]

    with pytest.raises(IndexError):
        f(XS, np.array(5))
    f(XS, np.array(1))
    assert_equal(state["v"], 3)


def test_logs_and_counters_that_feed_no_result_happen_only_while_tracing(implementation):
    calls, counts, stats = [], collections.Counter(), types.SimpleNamespace(rows=0)
    state = {"calls": 0, "v": 0.0, "scale": 2.0}

    @un.function
    def f(x, key="k"):
        calls.append("traced")
        counts[key] += 1
        stats.rows += len(x)
        state["calls"] += 1
        state["v"] = x[0] * state["scale"]
        return un.scan(lambda c, _: (calls.append("step"), None), None, x)

    state["v"] = un.sum(XS)
    for _ in range(4):
        f(XS)
    assert (calls, counts, stats.rows, state["calls"]) == (["traced", "step"], {"k": 1}, 3, 1)


def in_scan(step):
    un.scan(lambda _, x: (step(x), None), None, XS)


def in_while(step):
    un.while_loop(lambda i: i < 3, lambda i: [step(un.asarray(XS)[i]), i + 1][1], un.asarray(0))


def in_checkpoints(step):
    for x in XS:
        un.checkpoint(step)(x)


def in_branches(step):
    for x in un.asarray([-1.0, *XS]) + 0:
        un.cond(x > 0, step, lambda _: None, x)


def in_nested_loops(step):
    un.scan(
        lambda _, x: (un.scan(lambda _, y: (step(y), None), None, x)[0], None), None, XS[:, None]
    )


@pytest.mark.parametrize("loop", [in_scan, in_while, in_checkpoints, in_branches, in_nested_loops])
def test_a_body_rebinds_outer_places_with_their_gradients(mode, loop):
    def f(w):
        total, count, model, table = 0.0, 0, types.SimpleNamespace(p=w), {"v": np.zeros(2)}

        def step(x):
            nonlocal total, count
            total += w * x
            count += 1
            model.p = model.p * x
            table["v"] = table["v"] + w

        loop(step)
        return total / count + model.p + table["v"].sum()

    both = un.value_and_grad(f)
    assert_close([both(2.0), run(both, 2.0)], [(28, 14)] * 2)


def test_a_name_that_only_a_loop_binds(mode):
    def f(w):
        last = None

        def step(x):
            nonlocal last
            last = w * x

        in_scan(step)
        return last

    assert_equal(run(un.value_and_grad(f), 2.0), (6, 3))


def test_a_loop_that_takes_no_step_sets_no_flag(mode):
    def f(x):
        doubled = False

        def double(y):
            nonlocal doubled
            doubled = True
            return 2 * y

        return un.while_loop(lambda y: y < 5, double, x) + doubled

    assert_equal([run(f, 1.0), run(f, 9.0)], [8 + True, 9 + False])


def test_a_branch_that_is_not_taken_changes_nothing(mode):
    state = {"sign": 0, "seen": 0.0}

    def positive(x):
        state["sign"], state["seen"] = 1, x

    def negative(x):
        state["sign"] = -1

    f = un.function(lambda x: un.cond(x > 0, positive, negative, x))
    for x, expected in [(2.0, [1, 2]), (-1.0, [-1, 2]), (3.0, [1, 3])]:
        f(x)
        assert [*state.values()] == expected


def test_each_lane_has_the_state_of_its_own_branch(mode):
    def f(x):
        n = 0

        def count():
            nonlocal n
            n += 1

        un.while_loop(lambda y: y < 4, lambda y: [count(), y + 1][1], x)
        un.cond(x > 2, count, lambda: None)
        return n

    assert_equal(run(un.vmap(f), XS), np.array([3, 2, 2]))


def test_a_change_in_a_body_that_cannot_be_carried_warns(implementation):
    def appends(x):
        rows = []
        in_scan(lambda _: rows.append(1))
        return x * len(rows)

    def names(x):
        state = {"side": "none"}
        un.cond(x > 0, lambda: state.__setitem__("side", "up"), lambda: None)
        return x * len(state["side"])

    def counts(x):
        count = np.zeros(1)
        in_scan(lambda _: count.__iadd__(1) is None or None)
        return x * count[0]

    for f in (appends, names, counts):
        with pytest.warns(SideEffectWarning, match="happens once"):
            run(f, 1.0)


def test_random_numbers_that_freeze_warn(implementation):
    rng = np.random.default_rng(0)
    for f in (
        lambda: run(lambda x: un.scan(lambda c, _: (c + rng.normal(), None), x, length=3), 0.0),
        lambda: un.function(lambda x: x + rng.normal()).trace(0.0),
        lambda: un.vmap(lambda x: x + rng.normal())(XS),
        lambda: run(un.vmap(lambda x, g: x * g.normal(), in_axes=(0, None)), XS, rng),
        lambda: un.integrate.odeint(lambda y, t: rng.normal() - y, 1.0, XS),
    ):
        with pytest.warns(FrozenRandomWarning):
            f()


def test_a_generator_without_a_seed_does_not_freeze(mode):
    f = un.function(lambda x: x + np.random.default_rng().normal())
    assert f(0.0).item() != f(0.0).item()


def test_a_generator_made_from_a_seed_is_a_constant(implementation):
    f = un.function(lambda x: x + np.random.default_rng(0).normal())
    assert (f(0.0).item(), f.trace_count) == (f(0.0).item(), 1)


def test_a_generator_passed_to_a_custom_gradient_advances(mode):
    @un.custom_gradient
    def noisy(x, rng):
        return x + rng.normal(), lambda g: (g, None)

    rng = un.random.default_rng(0)
    expected = un.random.default_rng(0).normal(size=2).numpy()
    assert_close(
        [run(un.value_and_grad(noisy), 0.0, rng) for _ in range(2)], [(x, 1) for x in expected]
    )


@pytest.mark.parametrize("transform", [un.jacobian, un.hessian])
def test_a_transform_that_runs_a_function_twice_changes_state_once(mode, transform):
    state = {"t": 0}

    def f(x):
        state["t"] += 1
        return un.stack([x * x, x * x]) * state["t"] / 2

    assert_equal(run(transform(f), 1.0), np.ones(2))
    assert state == {"t": 1}


def test_a_write_to_a_numpy_array_that_is_then_carried_warns(implementation):
    def f(x):
        name = array = np.ones(2)

        def step(carry, _):
            nonlocal name
            name += 1
            name = 2 * name
            return carry + array.sum(), None

        return un.scan(step, x, length=2)[0]

    with pytest.warns(SideEffectWarning, match="carried as a copy"):
        un.function(f)(1.0)
