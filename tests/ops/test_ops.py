"""What must hold of every op, driven by its record."""

import itertools
import os

import numpy as np
import pytest
from helpers import IMPLEMENTATIONS

import unified as un
from records import RECORDS
from records.sampling import (
    DIFFERENTIABLE,
    agrees_on_special_values,
    assert_gradients_agree,
    assert_same,
    differentiable_samples,
    gradients_of,
    loss_through,
    operands,
    samples,
)
from unified.core.opdef import OPS, Kind
from unified.core.process.lazy import load_everything
from unified.gradients.reverse_rules import Partials

load_everything()
BUILT_IN = sorted(name for name, op in OPS.items() if not op.is_users)


each_op = pytest.mark.parametrize("name", RECORDS)


class Spy(un.EagerContext):
    def __init__(self):
        super().__init__()
        self.seen = set()

    def create_operation(self, op_type, /, **attrs):
        self.seen.add(op_type)
        return super().create_operation(op_type, **attrs)


@pytest.mark.parametrize("name", BUILT_IN)
def test_has_a_record_that_runs_it(name):
    record = RECORDS[name]
    with Spy() as spy:
        record.call(*map(un.asarray, samples(record)[0]))
    traced = un.function(record.call, implementation="graph").trace(*samples(record)[0])
    assert name in spy.seen | {node.op_type for node in traced.graph.nodes}
    assert record.bad


@pytest.mark.parametrize("name", BUILT_IN)
def test_has_a_rule_or_is_marked_not_differentiable(name):
    rule = un.GradientRegistry.default().lookup(name)
    assert callable(rule)
    if isinstance(rule, Partials):  # Or else an element that was not selected could add NaN.
        assert OPS[name].kind is Kind.ELEMENTWISE, "define it with define_elementwise"


@each_op
def test_value_matches_numpy(name):
    record = RECORDS[name]
    for arrays in samples(record):
        with np.errstate(all="ignore"):
            expected = record.reference(*arrays)
        assert_same(record.call(*map(un.asarray, arrays)), expected, record)


@each_op
def test_shape_rule_matches_kernel(name):
    record = RECORDS[name]
    for arrays in samples(record):
        graph = un.function(record.call, implementation="graph").trace(*arrays).graph
        results = un.tree.leaves(record.call(*map(un.asarray, arrays)))
        assert [value.spec for value in graph.outputs] == [
            un.TensorSpec(y.shape, y.dtype) for y in results
        ]


@each_op
@pytest.mark.parametrize("implementation", IMPLEMENTATIONS)
@pytest.mark.slow
def test_modes_agree(name, implementation):
    record = RECORDS[name]
    cases = samples(record)
    if agrees_on_special_values(name, implementation):
        floats = [dtype for dtype in record.dtypes if dtype.startswith("float")]
        cases += [
            operands(record, s, dtype, special=True) for s in record.shapes for dtype in floats
        ]

    def all_cases(cases):
        return [record.call(*arrays) for arrays in cases]

    traced = un.function(all_cases, implementation=implementation)(cases)
    assert_same(traced, all_cases(un.tree.map(un.asarray, cases)), record)


def mapped_cases(record):
    """For three lanes: each choice of operands to map, with the arguments and the lanes' own."""
    for shapes in record.shapes:
        stacks = operands(record, [(3, *shape) for shape in shapes], record.dtypes[0])
        for axes in itertools.product([0, None], repeat=len(shapes)):
            if 0 in axes:
                pairs = list(zip(stacks, axes, strict=True))
                lanes = [[x[i if axis == 0 else 0, ...] for x, axis in pairs] for i in range(3)]
                yield axes, [x if axis == 0 else x[0, ...] for x, axis in pairs], lanes


@pytest.mark.slow
@each_op
def test_vmap_matches_a_loop(name):
    record = RECORDS[name]
    for axes, arguments, lanes in mapped_cases(record):
        each = [record.call(*map(un.asarray, lane)) for lane in lanes]
        expected = un.tree.map(lambda *rows: np.stack(rows), *each)
        mapped = un.vmap(record.call, axes)
        for run in (mapped, un.function(mapped, implementation="graph")):
            assert_same(run(*map(un.asarray, arguments)), expected, record)


def in_a_plane(loss, arrays):
    """The loss as a function of two numbers, each of which moves every element at random."""
    rng = np.random.default_rng(0)

    def direction(x):
        parts = rng.uniform(0.5, 1, (2, *x.shape)) * rng.choice([-1, 1], (2, *x.shape))
        return abs(x) * (parts[0] + 1j * parts[1] if x.dtype.kind == "c" else parts[0])

    moves = [(un.asarray(x), direction(x), direction(x)) for x in arrays]
    return lambda s, t: loss(*[x + s * u + t * v for x, u, v in moves])


@pytest.mark.slow
@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_derivatives_match_finite_differences_in_a_random_plane(name):
    """A wrong element shows here too, and it takes far fewer evaluations than the next test."""
    record = RECORDS[name]
    for arrays in differentiable_samples(record):
        if any(x.size for x in arrays):
            loss = in_a_plane(loss_through(record), arrays)
            un.assert_gradients(loss, 0.0, 0.0, order=2, forward=record.has_forward_form)


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_derivatives_match_finite_differences(name):
    record = RECORDS[name]
    for arrays in differentiable_samples(record):
        if any(x.size for x in arrays):
            un.assert_gradients(
                loss_through(record), *arrays, order=2, forward=record.has_forward_form
            )


@pytest.mark.parametrize("name", DIFFERENTIABLE)
@pytest.mark.parametrize("implementation", IMPLEMENTATIONS)
@pytest.mark.slow
def test_gradients_agree_across_modes(name, implementation):
    record = RECORDS[name]
    cases = differentiable_samples(record)
    traced = un.function(lambda cases: gradients_of(record, cases), implementation=implementation)
    assert_gradients_agree(traced(cases), gradients_of(record, cases), name)


@each_op
def test_bad_input_gets_the_same_clear_error_in_every_mode(name):
    for built_in, call in RECORDS[name].bad:
        messages = set()
        for run in (call, *(un.function(call, implementation=each) for each in IMPLEMENTATIONS)):
            with pytest.raises(built_in) as caught:
                run()
            assert isinstance(caught.value, un.errors.UnifiedError)
            messages.add(str(caught.value))
        (message,) = messages
        assert f"records{os.sep}" in message


@pytest.mark.slow
@each_op
def test_native_code_needs_no_numpy_kernel(name):
    record = RECORDS[name]
    dtype = record.dtypes[0]
    traced = un.function(record.call, implementation="native")
    host_ops = traced.trace(*operands(record, record.shapes[0], dtype)).host_ops
    assert host_ops == record.host_ops, "give the op a decompose, or the record its host_ops"
