"""`un.function`: the cache, captures, write-back, guards and containers."""

import collections
import dataclasses
import gc
import pickle
import types
import weakref
from concurrent.futures import ThreadPoolExecutor

import attrs
import numpy as np
import pytest
from helpers import assert_close, assert_equal, f32, f64, run, run_python

import unified as un
from unified.function.entries import MOST_SIGNATURES

Pair = collections.namedtuple("Pair", "left right")
GLOBAL_SCALE = 2


@dataclasses.dataclass(frozen=True)
class Layer:
    weight: object
    name: str = "layer"


@attrs.define
class Box:
    content: object


@un.function
def doubled(x):
    return 2 * x


def test_arrays_and_floats_are_traced_and_other_arguments_key_the_cache(implementation):
    f = un.function(lambda x, rate, n: x * rate * n)
    calls = [
        (f64([1]), 0.5, 2),
        (un.asarray([2.0]), 1.5, 2),
        (f64([1]), 0.5, 3),
        (f32([1]), 0.5, 3),
        (f64([1]), 0.5, True),
    ]
    counts = []
    for x, rate, n in calls:
        assert_equal(f(x, rate, n), np.asarray(x) * rate * n)
        counts.append(f.trace_count)
    assert counts == [1, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("one", "other"), [((1,), (1.0,)), (0.0, -0.0), ({1: 2}, {True: 2}), (f64([1]), f64([2]))]
)
def test_static_arguments_key_by_type_and_exact_value(one, other):
    f = un.function(lambda x, option: x, static="option")
    for option in (one, other, one):
        f(1.0, option)
    assert f.trace_count == 2


def test_static_arguments_are_checked():
    with pytest.raises(TypeError, match="no such parameter"):
        un.function(lambda x: x, static="y")
    with pytest.raises(TypeError, match="holds a tensor"):
        un.function(lambda x: x, static=0)(un.ones(1))


def test_the_cache_is_bounded_and_retracing_warns():
    f = un.function(lambda x, n: x * n, implementation="graph")
    with pytest.warns(un.errors.RetracingWarning, match="n was 6 and is now 7") as caught:
        [f(1.0, n) for n in range(MOST_SIGNATURES + 1)]
    assert [warning.filename for warning in caught] == [__file__]
    f(1.0, 0)
    assert f.trace_count == MOST_SIGNATURES + 2


def test_clear_caches():
    f = un.function(un.sin)
    f(1.0)
    un.clear_caches()
    f(1.0)
    assert f.trace_count == 2


def test_containers_go_in_and_out(mode):
    def f(nested, *, scale):
        first = nested["z"]
        return {
            "b": Pair(first.weight * scale, None),
            "a": [Box(nested["a"].content + len(first.name))],
        }

    result = un.function(f)({"z": Layer(f64(2)), "a": Box(1.0)}, scale=3.0)
    assert list(result) == ["b", "a"]
    assert isinstance(result["b"], Pair)
    assert_equal((result["b"], result["a"][0].content), ((6, None), 6))
    assert run(lambda: None) is None


def test_dict_order_is_kept(mode):
    def difference(d):
        a, b = d.values()
        return a - b

    f = un.function(difference)
    assert_equal((f({"z": 5.0, "a": 2.0}), f({"a": 2.0, "z": 5.0})), (3, -3))


def test_a_result_that_is_no_tensor_is_named(mode):
    with pytest.raises(TypeError, match=r"result\['name'\] is a str"):
        run(lambda: {"name": "text"})


def test_captured_tensors_are_read_on_every_call_and_written_back(mode):
    count, scale = un.Variable(0), un.asarray(2.0)

    @un.function
    def step(x):
        count.assign_add(1)
        return x * scale

    assert_equal(step(1.0), 2)
    scale += 1
    assert_equal((step(1.0), count), (3, 2))
    assert step.trace_count <= 1


def test_nested_functions_write_back_through_each_level(mode):
    total = un.asarray(0.0)
    inner = un.function(lambda x: total.__iadd__(x))
    outer = un.function(lambda x: [inner(x), inner(x) * 1])
    assert_equal((outer(1.0)[1], outer(1.0)[1], total), (2, 4, 4))


def test_arguments_are_written_back_and_aliases_stay_aliases(mode):
    def bump(a, b):
        a += 1
        return b * 1

    f, x, y, array = un.function(bump), un.asarray(1.0), un.asarray(1.0), np.ones(())
    with pytest.warns(un.errors.LostWriteWarning, match="argument a"):
        assert_equal((f(x, y), f(x, x), f(array, array), x, y), (1, 3, 1, 3, 1))
    assert array == 1


def test_an_argument_may_also_be_captured(mode):
    shared = un.asarray(1.0)

    @un.function
    def bump(x):
        x += 1
        return shared * 1

    assert_equal((bump(un.asarray(5.0)), bump(shared), bump(shared), shared), (1, 2, 3, 3))


def test_a_failed_call_writes_nothing_back(mode):
    state, argument = un.Variable(0.0), un.asarray(0.0)

    @un.function
    def step(x, i):
        state.assign_add(1)
        x += 1
        return un.ones(2)[i]

    with pytest.raises(IndexError):
        step(argument, np.array(5))
    assert_equal((state, argument), (0, 0))
    step(argument, np.array(1))
    assert_equal((state, argument), (1, 1))


def test_results_that_are_held_are_never_overwritten(mode):
    f = un.function(lambda x: (un.exp(x), x))
    x = np.zeros(100)
    first = f(x)
    f(x + 1)
    assert_equal(first, (np.ones(100), np.zeros(100)))


def test_an_outer_tape_differentiates_arguments_and_captures(mode):
    weight, x, unused = un.Variable(3.0), un.asarray(2.0), un.asarray(1.0)
    f = un.function(lambda x, _: weight * x**3)
    with un.Tape() as outer:
        outer.watch(x)
        with un.Tape() as inner:
            inner.watch([x, unused])
            y = f(x, unused)
        first = inner.gradient(y, [x, weight, unused])
    assert_equal(first, (36, 8, None))
    assert_equal(outer.gradient(first[0], [x, weight]), (36, 12))


def test_variables_passed_in_are_watched_inside(mode):
    def slope(v):
        with un.Tape() as tape:
            y = v * v
        return tape.gradient(y, v)

    assert_equal(run(slope, un.Variable(3.0)), 6)


def test_rebinding_a_closure_name_retraces(mode):
    k = 2
    f = un.function(lambda x: x * k)
    assert_equal(f(1.0), 2)
    k = 5
    assert_equal(f(1.0), 5)


def scaled_by_global(x):
    return x * GLOBAL_SCALE


def test_rebinding_a_global_that_a_helper_reads_retraces(mode, monkeypatch):
    f = un.function(un.grad(lambda x: scaled_by_global(x)))
    assert_equal(f(1.0), 2)
    monkeypatch.setitem(globals(), "GLOBAL_SCALE", 7)
    assert_equal(f(1.0), 7)


class Scale:
    offset = 0.0

    def __init__(self, rate):
        self.rate = rate

    def __call__(self, x):
        return x * self.rate + self.offset


class Slotted:
    __slots__ = ("k",)


def test_rebinding_an_attribute_retraces_however_it_is_reached(mode):
    config = types.SimpleNamespace(inner=Slotted(), layers=[Scale(2.0)], table={"b": 0.0})
    config.inner.k = 1

    def apply_layers(options, x):
        for layer in options.layers:
            x = layer(x)
        return x * options.inner.k + options.table["b"]

    f = un.function(lambda x: apply_layers(config, x))
    assert_equal(f(1.0), 2)
    config.layers[0].rate = 3.0
    assert_equal(f(1.0), 3)
    config.layers[0].offset = 1.0
    assert_equal(f(1.0), 4)
    config.inner.k = 10
    assert_equal(f(1.0), 40)
    config.layers.append(Scale(0.5))
    assert_equal(f(1.0), 20)
    config.table["b"] = 1.0
    assert_equal(f(1.0), 21)


def test_equal_values_earlier_values_and_side_effects_do_not_retrace():
    calls, count, rate = [], 0, 0.5

    @un.function
    def f(x):
        nonlocal count
        count += 1
        calls.append(x.shape)
        return x * rate

    for text in ("0.5", "0.25", "0.5", "0.25"):
        rate = float(text)
        assert_equal((f(1.0), f(np.ones(1))), (rate, [rate]))
    assert f.trace_count == count == len(calls) == 4


def test_a_graph_function_that_would_rebind_a_captured_tensor_is_refused(implementation):
    model = types.SimpleNamespace(state=un.asarray(1.0))

    @un.function
    def step():
        model.state = model.state + 1

    with pytest.raises(un.errors.LeakError, match=r"model\.state\[\.\.\.\] = value"):
        step.trace()
    assert_equal(model.state, 1)
    step()
    assert_equal(model.state, 2)


@dataclasses.dataclass
class Model:
    rate: float

    @un.function(static="power")
    def apply(self, x, power=1.0):
        return self.rate * x**power


def test_methods_trace_for_each_object_and_let_it_go(implementation):
    one, other = Model(2.0), Model(3.0)
    assert_equal(
        (one.apply(1.0), other.apply(2.0, 2.0), one.apply(2.0), Model(4.0).apply(1.0)),
        (2, 12, 4, 4),
    )
    assert one.apply.trace_count == 1
    one.rate = 5.0
    assert_equal(one.apply(1.0), 5)
    gone = weakref.ref(one)
    del one
    gc.collect()
    assert gone() is None


def test_bool_of_a_traced_tensor_explains_and_leaves_the_trace_usable(implementation):
    def f(x):
        with pytest.raises(TypeError, match=r"un\.cond or un\.where.*static") as caught:
            bool(x > 0)
        assert isinstance(caught.value, ValueError)
        return x + 1

    assert_equal(run(f, 1.0), 2)


def test_a_failed_trace_leaves_everything_usable(implementation):
    context, f = un.current_context(), un.function(lambda a, b: a + b)
    with pytest.raises(ValueError, match="broadcast"):
        f(np.ones(2), np.ones(3))
    assert un.current_context() is context
    assert_equal(f(1.0, 2.0), 3)


def test_a_leaked_tensor_is_refused(implementation):
    leaked = []
    run(lambda x: leaked.append(x * 2), 1.0)
    for use in (un.sin, float, un.function(un.sin), un.function(lambda _: leaked[0] + 1)):
        with pytest.raises(un.errors.LeakError, match=r"made at .*leaked\.append"):
            use(leaked[0])


def test_input_signature(mode):
    f = un.function(
        lambda x, y: x * y["w"],
        input_signature=[un.TensorSpec((2,), un.float32), {"w": un.TensorSpec(())}],
    )
    assert_equal((f([1, 2], {"w": 2}), f(f32([1, 2]), y={"w": 3.0})), ([2, 4], [3, 6]))
    assert f.trace_count <= 1
    assert_equal(f.trace()([1, 2], {"w": 2}), [2, 4])
    with pytest.raises(ValueError, match=r"argument x .* shape \(2,\), but has shape \(3,\)"):
        f(f32([1, 2, 3]), {"w": 1.0})
    with pytest.raises(
        TypeError, match=r"argument y\['w'\] .* dtype float64, but has dtype float32"
    ):
        f([1, 2], {"w": f32(1)})


def test_a_trace_is_called_like_its_function(implementation):
    offset = un.Variable(1.0)
    g = un.function(lambda x, n: {"y": x * n + offset}).trace(un.TensorSpec((2,), un.float64), 3)
    offset.assign(2.0)
    assert_equal(g([1, 2], 3), {"y": [5, 8]})
    assert g.implementation == implementation
    with pytest.raises(ValueError, match=r"argument n .* fixed at 3"):
        g([1, 2], 4)
    with pytest.raises(ValueError, match="shape"):
        g(np.ones(3), 3)


class PassThrough(un.AbstractContext):
    def __init__(self):
        self.outer, self.seen = un.current_context(), []

    def create_operation(self, op_type, /, **attrs):
        self.seen.append(op_type)
        return self.outer.create_operation(op_type, **attrs)


def test_the_direct_call_equals_the_general_path(implementation):
    def results():
        state, x = un.Variable(f32([1, 2])), un.asarray(2.0)

        def f(x, array, rate):
            state.assign_add(array * rate)
            x *= 3
            return {"weak": rate * 2, "same": x, "none": None, "sum": un.sum(state)}

        out = run(f, x, f32([1, 1]), 0.5)
        return [(y.tolist(), y.dtype, y.handle.weak) for y in un.tree.leaves([out, state, x])]

    direct = results()
    with PassThrough() as context:
        assert results() == direct
    assert "Call" in context.seen


def test_the_implementation_is_chosen_by_argument_then_override_then_setting():
    def chosen(**options):
        return un.function(un.sin, **options).trace(1.0).implementation

    before = un.config.tracing_implementation
    un.set_tracing_implementation("graph")
    try:
        assert chosen() == "graph"
        with un.config.override(tracing_implementation="native"), ThreadPoolExecutor(1) as pool:
            assert (chosen(), chosen(implementation="graph"), pool.submit(chosen).result()) == (
                "native",
                "graph",
                "graph",
            )
    finally:
        un.set_tracing_implementation(before)


@pytest.mark.slow
def test_settings_come_from_the_environment():
    show = "import unified as un; print(un.config)"
    assert run_python(show, UNIFIED_TRACING_IMPLEMENTATION="").startswith(
        "Config(tracing_implementation='native', run_eagerly=False, num_threads=None"
    )
    shown = run_python(
        show,
        UNIFIED_TRACING_IMPLEMENTATION="graph",
        UNIFIED_RUN_EAGERLY="1",
        UNIFIED_NUM_THREADS="3",
        UNIFIED_CACHE_DIR="/kept",
        UNIFIED_SHOW_PROGRESS="1",
        UNIFIED_PJRT_PLATFORM="cuda",
    )
    assert shown == (
        "Config(tracing_implementation='graph', run_eagerly=True, num_threads=3, "
        "cache_dir=PosixPath('/kept'), show_progress=True, pjrt_platform='cuda')"
    )
    with pytest.raises(AssertionError, match="UNIFIED_RUN_EAGERLY is 'maybe'"):
        run_python(show, UNIFIED_RUN_EAGERLY="maybe")


def test_threads_trace_and_call_at_once(implementation):
    f = un.function(lambda x: un.sum(un.exp(x) * x))
    inputs = [np.full(20_000 + i % 3, i / 50) for i in range(60)]
    with ThreadPoolExecutor(6) as pool:
        found = list(pool.map(un.function(f, implementation=implementation), inputs[:6]))
        found += pool.map(f, inputs[6:])
    assert_close(found, [np.sum(np.exp(x) * x) for x in inputs], rtol=1e-11)


def test_functions_pickle():
    assert pickle.loads(pickle.dumps(doubled)) is doubled
    assert_equal(pickle.loads(pickle.dumps(un.function(un.negative)))(1.0), -1)


class Trainer:
    def __init__(self):
        self.params, self.array, self.total = {"w": [un.ones(1)]}, np.ones(1), 0.0
        self.moment, self.step, self.slots = None, 0, {}

    def rebind_container(self, g):
        self.params = un.tree.map(lambda w: w - g, self.params)

    def rebind_item(self, g):
        self.params["w"][0] = self.params["w"][0] - g

    def rebind_array(self, g):
        self.array = self.array - g

    def rebind_number(self, g):
        self.total = self.total + g

    def create_late(self, g):
        if self.moment is None:
            self.moment = un.Variable(g)

    def create_slot(self, g):
        self.slots.setdefault("moment", un.zeros_like(g))[...] += g

    def count(self, g):
        self.step += 1
        return g / self.step


REBINDINGS = ["rebind_container", "rebind_item", "rebind_array", "rebind_number", "create_late"]


@pytest.mark.parametrize("method", REBINDINGS)
def test_state_that_would_freeze_is_refused_and_left_as_it_was(implementation, method):
    trainer = Trainer()
    with pytest.raises(un.errors.LeakError, match=r"rebinds self\.\w+"):
        un.function(getattr(trainer, method)).trace(1.0)
    assert_equal(trainer.params, {"w": [[1]]})
    assert (trainer.array.tolist(), trainer.total, trainer.moment) == ([1], 0, None)


@pytest.mark.parametrize("method", [*REBINDINGS, "create_slot"])
def test_state_is_rebound_as_in_python(mode, method):
    plain, compiled = Trainer(), Trainer()
    step = un.function(getattr(compiled, method))
    for g in (1.0, 2.0, 4.0, 8.0):
        getattr(plain, method)(un.full(1, g))
        step(un.full(1, g))
    expected = un.tree.map(np.asarray, vars(plain))
    assert_equal(un.tree.map(un.asarray, vars(compiled)), expected)
    assert type(compiled.moment) is type(plain.moment)
    assert step.trace_count <= 2


def test_a_python_counter_that_is_used_stays_right_and_warns(implementation):
    step = un.function(Trainer().count)
    with pytest.warns(un.errors.RetracingWarning, match="rebound self.step, which it also uses"):
        results = [step(1.0).item() for _ in range(9)]
    assert results == [1 / n for n in range(1, 10)]


@pytest.mark.parametrize("slots", [False, True])
def test_attributes_that_are_read_by_reflection_are_guarded(mode, slots):
    params = dataclasses.make_dataclass("Params", ["first", "second"], slots=slots)(1.0, 2.0)
    type(params).__module__ = __name__
    layers = Trainer()
    layers.w0 = 10.0
    f = un.function(lambda x, i: x * sum(un.tree.leaves(params)) + getattr(layers, f"w{i}"))
    assert_equal(f(1.0, 0), 13)
    params.first = 5.0
    assert_equal(f(1.0, 0), 17)
    layers.w0 = 20.0
    assert_equal(f(1.0, 0), 27)


def test_a_write_to_overlapping_arguments_is_refused(implementation):
    @un.function
    def bump(a, b):
        a += 1
        b += 10

    x = un.asarray([1.0, 2.0, 3.0])
    with pytest.raises(ValueError, match="overlaps"):
        bump(x[:2], x)
    bump(x[:2], x[2:])
    assert_equal(x, [2, 3, 13])


def test_a_static_field_is_neither_traced_nor_differentiated(mode):
    @dataclasses.dataclass
    class Layer:
        weight: float
        activation: str = dataclasses.field(metadata={"static": True})

    slope = un.function(un.grad(lambda layer: getattr(un, layer.activation)(layer.weight)))
    assert [slope(Layer(0.0, name)).weight.item() for name in ("sin", "cos")] == [1, 0]
    assert slope(Layer(0.0, "sin")).activation == "sin"


def test_a_repeated_call_still_notices_every_change(implementation):
    state, settings = un.Variable(0.0), {"scale": 2}

    def python(tree, y, n):
        state.assign_add(1.0)
        first = next(iter(tree.values()))[0]
        y += 1
        return {"sum": (first * settings["scale"] + y * n, None), "calls": [state * 1]}

    def outcomes(f):
        state.assign(0.0)
        settings["scale"] = 2
        x, y, found = un.ones(2), un.ones(2), []
        calls = [
            ({"a": [x], "b": 1.0}, y, 3),
            ({"b": [2.0], "a": x}, y, 3),
            ({"a": (x,), "b": 1.0}, y, True),
            ({"a": [y], "b": 1.0}, y, 3),
            ({"a": [np.ones(2, np.float32)], "b": 1.0}, un.ones((1, 2)), 3),
        ]
        for scale in (2, 5):
            for arguments in calls[: 9 // scale + 1]:
                found += [f(*calls[0]), f(*calls[0]), f(*calls[0])]
                settings["scale"] = scale
                found += [f(*arguments), f(*arguments), f(*arguments), y.copy()]
        return repr(found)

    with un.config.override(run_eagerly=True):
        expected = outcomes(un.function(python))
    assert outcomes(un.function(python)) == expected
