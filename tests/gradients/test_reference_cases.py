"""Small models with known answers, in every mode. The values are from TensorFlow's tests."""

import numpy as np
import pytest
from helpers import assert_close, assert_equal, f32, run, this_line

import unified as un
from unified.core.opdef import OPS, define

M = f32([[1, 2], [3, 4]])
A = f32(range(1, 10)).reshape(3, 3)
B = A.ravel()[::-1].reshape(3, 3)


def gradients(f, *args, **tape_options):
    """The gradient of each argument, by a tape, in the current mode."""

    def taped(*tensors):
        with un.Tape(**tape_options) as tape:
            tape.watch(tensors)
            result = f(*tensors)
        return tape.gradient(result, tensors)

    return run(taped, *args)


def test_trace_register_call_and_remove(implementation):
    context = un.create_tracing_context("two_adds")
    a, b = (context.add_parameter(un.float32, ()) for _ in range(2))
    add = context.create_operation("Add")
    function = context.finalize([*add.execute(a, b), *add.execute(b, b)])
    assert function.implementation == implementation
    assert_equal(function(2, 3), (5, 6))

    eager = un.current_context()
    eager.register_function(function)
    handles = [un.asarray(f32(x)).handle for x in (2, 3)]
    outputs = eager.create_operation("two_adds").execute(*handles)
    assert_equal([un.Tensor(handle) for handle in outputs], (5, 6))
    eager.remove_function("two_adds")
    with pytest.raises(un.errors.UnknownNameError, match="unknown op 'two_adds'"):
        eager.create_operation("two_adds")


@pytest.mark.parametrize(
    ("f", "expected"),
    [
        (un.add, ([1, 1], [1, 1])),
        (un.subtract, ([1, 1], [-1, -1])),
        (un.multiply, ([3, 4], [1, 2])),
    ],
)
def test_binary_gradients(mode, f, expected):
    found = gradients(f, f32([1, 2]), f32([3, 4]))
    assert_equal(found, expected)
    assert found[0].dtype == un.float32


@pytest.mark.parametrize(
    ("f", "expected"),
    [(un.negative, -1), (un.exp, 7.389056), (un.sqrt, 0.353553), (un.log1p, 0.333333)],
)
def test_unary_gradients(mode, f, expected):
    assert_close(gradients(f, f32(2)), [expected], atol=1e-6)


@pytest.mark.parametrize(("y", "value", "expected"), [(4, 0.5, (0.25, -0.125)), (0, 0, (0, 0))])
def test_div_no_nan(mode, y, value, expected):
    assert_equal(run(un.div_no_nan, f32(2), f32(y)), value)
    assert_equal(gradients(un.div_no_nan, f32(2), f32(y)), expected)


def rows(values):
    return np.tile(values, (3, 1))


@pytest.mark.parametrize(
    ("transpose_a", "transpose_b", "expected"),
    [
        (False, False, (rows([24, 15, 6]), rows([12, 15, 18]).T)),
        (False, True, (rows([18, 15, 12]), rows([12, 15, 18]))),
        (True, False, (rows([24, 15, 6]).T, rows([6, 15, 24]).T)),
        (True, True, (rows([18, 15, 12]).T, rows([6, 15, 24]))),
    ],
)
def test_matmul(mode, transpose_a, transpose_b, expected):
    def product(a, b):
        return un.matmul(a, b, transpose_a=transpose_a, transpose_b=transpose_b)

    assert_equal(gradients(product, A, B), expected)
    assert un.check_gradients(un.function(product), A, B).status == "pass"


def test_numerical_gradient(mode):
    f = un.function(lambda m: m @ f32([[0.5, -1], [1, 1]]))
    assert_close(un.numerical_gradient(f, M), [[-0.5, 2], [-0.5, 2]], rtol=1e-9)


def test_relu(mode):
    x = f32([[1, 2, 3], [-5, -4, -3], [2, 10, -1]])
    assert_equal(gradients(un.nn.relu, x), [[[1, 1, 1], [0, 0, 0], [1, 1, 0]]])
    assert_equal(gradients(un.nn.relu, f32(0)), [0])


@pytest.mark.parametrize(
    ("data_format", "shape"), [("NHWC", (2, 2)), ("NCHW", (2, 2)), ("NCHW", (1, 2, 2, 1))]
)
def test_bias_add(mode, data_format, shape):
    found = gradients(
        lambda x, b: un.nn.bias_add(x, b, data_format=data_format), M.reshape(shape), f32([2, 3])
    )
    assert_equal(found, (np.ones(shape), [2, 2]))


def test_sparse_cross_entropy(mode):
    def loss(logits):
        return un.nn.sparse_softmax_cross_entropy(logits, [1, 0, 1])

    logits = f32([[1, 2, 3], [-5, -4, -3], [2, 0, -1]])
    assert_close(run(loss, logits), [1.407606, 2.407606, 2.169846])
    assert_close(gradients(loss, logits)[0][0], [0.090031, -0.755272, 0.665241], atol=1e-6)


def test_two_layer_network(mode):
    def scores(w1, w2):
        return un.nn.relu(M @ w1) @ w2

    def loss(w1, w2):
        return un.sum(un.nn.sparse_softmax_cross_entropy(scores(w1, w2), [1, 1]))

    weights = f32([[-1, 10], [0.5, 1]]), f32([[0.1, 0.2], [0.3, -0.5]])
    assert_close(run(scores, *weights), [[3.6, -6], [10.2, -17]])
    assert_close(gradients(loss, *weights), ([[0, 3.2], [0, 4.8]], [[0, 0], [46, -46]]), atol=1e-2)


def test_identity_n_leaves_the_other_input_unconnected(mode):
    assert_equal(gradients(lambda a, b: un.identity_n([a, b])[1], f32(1), f32(1)), (None, 1))


def test_custom_gradient(mode):
    passing = un.custom_gradient(lambda x: (un.exp(x), lambda g: g))
    assert_equal(gradients(passing, f32(1)), [1])


def test_a_rule_reads_a_string_attribute(mode):
    messages = []

    def rule(op, g):
        messages.append(op.attrs["message"])
        return g

    registry = un.GradientRegistry.default().copy()
    registry.register("CheckNumerics", rule, replace=True)
    assert_equal(gradients(lambda x: un.check_numerics(x, "Hello"), f32(1), registry=registry), [1])
    assert messages == ["Hello"]


def test_a_second_rule_for_one_op_is_refused():
    with pytest.raises(un.errors.RegistrationError, match="Add already has a gradient rule"):
        un.register_gradient("Add")(lambda op, g: (g, g))


@pytest.fixture
def negate():
    """An op with no rule. It is removed afterwards, as other tests go through all the ops."""
    define("TestWithoutRule", np.negative, lambda x: x)
    yield lambda x: un.Tensor(
        *un.current_context().create_operation("TestWithoutRule").execute(x.handle)
    )
    del OPS["TestWithoutRule"]


def test_a_missing_rule_raises_only_if_a_gradient_passes_through(mode, negate):
    with pytest.raises(un.errors.MissingRuleError, match="TestWithoutRule has no gradient rule"):
        gradients(negate, f32(1))
    assert_equal(gradients(lambda x: (negate(x), 2 * x)[1], f32(1)), [2])


@pytest.mark.parametrize(
    "choose",
    [
        un.set_tracing_implementation,
        lambda name: un.function(un.sin, implementation=name),
        lambda name: un.create_tracing_context("f", name),
        lambda name: un.config.override(tracing_implementation=name).__enter__(),
    ],
)
def test_an_unknown_implementation_lists_the_known_ones(choose):
    with pytest.raises(ValueError, match=r"'grph'; the known ones are .*'graph'.*'native'"):
        choose("grph")


def test_a_handle_outside_its_trace_says_where_it_was_made(implementation):
    first, second = un.create_tracing_context("first"), un.create_tracing_context("second")
    x, line = first.add_parameter(un.float32, ()), this_line()
    made_here = rf"trace of 'first'.*made at .*test_reference_cases.py:{line}:"
    with pytest.raises(un.errors.LeakError, match=made_here):
        second.create_operation("Neg").execute(x)
    first.finalize([x])
    for context in (first, second, un.current_context()):
        with pytest.raises(un.errors.LeakError, match=made_here):
            context.create_operation("Neg").execute(x)
