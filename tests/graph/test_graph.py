"""Graph functions, the passes, the executor, drawings and other people's implementations."""

import tracemalloc

import numpy as np
import pytest
from helpers import assert_equal, run

import unified as un
from unified.graph.passes.simplify import simplify


def op_types(f, *args):
    return [node.op_type for node in simplify(un.function(f).trace(*args).graph).nodes]


def test_dead_code_is_dropped_but_effects_stay():
    def f(x):
        un.exp(x)
        un.check_numerics(un.log(x), "unused")
        return -x

    assert op_types(f, np.ones(2)) == ["Log", "CheckNumerics", "Neg"]


def test_common_subexpressions_are_merged_exactly():
    assert op_types(lambda x: un.sin(x * 2) + un.sin(x * 2), 1.0).count("Sin") == 1
    assert op_types(lambda x: [x * 0.0, x * -0.0, x * 0], np.ones(2)) == ["Mul"] * 3


def test_constants_are_folded_unless_that_raises_or_takes_memory():
    assert op_types(lambda x: x * un.exp(un.ones(3) * 2), np.ones(3)) == ["Mul"]
    assert op_types(lambda: un.ones(10**6)) == ["BroadcastTo"]
    assert op_types(lambda: un.check_numerics(un.nan, "constant")) == ["CheckNumerics"]


def test_the_executor_frees_each_value_after_its_last_use():
    def chain(x):
        for _ in range(30):
            x = x + 1
        return x

    f, x = un.function(chain, implementation="graph"), un.asarray(np.zeros(10**6))
    f(x)
    tracemalloc.start()
    f(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * 8 * 10**6


@pytest.fixture
def square(implementation):
    context = un.create_tracing_context("square")
    with context:
        x = un.Tensor(context.add_parameter(un.float64, ()))
        function = context.finalize([(x * x).handle])
    un.current_context().register_function(function)
    yield function
    un.current_context().remove_function("square")


def call_by_name(name, x):
    return un.Tensor(*un.current_context().create_operation(name).execute(un.asarray(x).handle))


def test_registered_functions_nest_and_differentiate(square):
    def fourth(x):
        return call_by_name("square", call_by_name("square", x))

    assert_equal((fourth(2.0), run(fourth, 2.0)), (16, 16))
    assert_equal((un.grad(un.grad(fourth))(2.0), run(un.grad(fourth), 2.0)), (48, 32))
    with pytest.raises(ValueError, match="already exists"):
        un.current_context().register_function(square)
    with pytest.raises(ValueError, match=r"shape \(\), but has shape \(2,\)"):
        call_by_name("square", np.ones(2))


def test_operations_check_what_they_are_given():
    context, x = un.current_context(), un.ones(2).handle
    with pytest.raises(TypeError, match="Add takes 2 operand"):
        context.create_operation("Add").execute(x, x, x)
    with pytest.raises(TypeError, match="takes handles"):
        context.create_operation("Neg").execute(np.ones(2))
    with pytest.raises(TypeError, match="no attribute 'axes'; it has: axis, keepdims"):
        context.create_operation("Sum", axes=0)
    with pytest.raises(LookupError, match="did you mean 'MatMul'"):
        context.create_operation("Matmul")
    assert context.create_operation("Sum", axis=0) is context.create_operation("Sum", axis=0)


def test_a_context_used_directly_refuses_to_freeze_a_variable():
    variable = un.Variable(1.0)
    with un.create_tracing_context("f"), pytest.raises(TypeError, match="add_parameter"):
        variable * 2


class Counting(un.TracingContext):
    """An implementation made of public names alone."""

    counts = {}  # noqa: RUF012

    def __init__(self, name):
        self.inner = un.GraphContext(name)

    def create_operation(self, op_type, /, **attrs):
        self.counts[op_type] = self.counts.get(op_type, 0) + 1
        return self.inner.create_operation(op_type, **attrs)

    def add_parameter(self, dtype, shape, **options):
        return self.inner.add_parameter(dtype, shape, **options)

    def finalize(self, outputs):
        return self.inner.finalize(outputs)


def test_a_third_implementation_can_be_registered():
    un.register_tracing_implementation("counting", Counting)
    weight = un.Variable(3.0)
    f = un.function(lambda x: weight.assign_add(1) * un.sin(x), implementation="counting")
    assert_equal((un.grad(f)(0.0), f(0.0), weight), (4, 0, 5))
    assert f.trace(0.0).implementation == "counting"
    assert Counting.counts["Cos"] == 1
    with pytest.raises(ValueError, match="already exists"):
        un.register_tracing_implementation("counting", Counting)
