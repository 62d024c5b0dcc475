"""How well the checker works: it finds every corrupted rule, and accuses no correct program."""

import collections
import contextlib
import random

import pytest

import unified as un
from fuzz.programs import Writer
from records import RECORDS
from records.sampling import differentiable_samples, float_outputs
from unified.core.opdef import OPS
from unified.core.tensor.dispatch import apply_many
from unified.gradients.reverse_rules import NOT_DIFFERENTIABLE

pytestmark = pytest.mark.slow

REGISTRY = un.GradientRegistry.default()
WITH_RULES = [
    name
    for name, record in RECORDS.items()
    if name in OPS
    and REGISTRY.lookup(name) is not NOT_DIFFERENTIABLE
    and not record.cuts_derivatives
]


@contextlib.contextmanager
def corrupted(name, factor):
    right = REGISTRY.lookup(name)

    def wrong(op, *cotangents):
        return [None if g is None else factor * g for g in right(op, *cotangents)]

    REGISTRY.register(name, wrong, replace=True)
    try:
        yield
    finally:
        REGISTRY.register(name, right, replace=True)


def as_recorded(function, inputs):
    """The function with its loops, branches and calls as single ops, as in compiled code."""
    graph = un.function(function, implementation="graph").trace(*inputs).graph

    def run(*tensors):
        known = dict(zip(graph.parameters, tensors, strict=True))
        for node in graph.nodes:
            operands = [known.get(value, value.constant) for value in node.inputs]
            outputs = apply_many(node.op_type, *operands, **node.attrs)
            known.update(zip(node.outputs, outputs, strict=True))
        return [known[value] for value in graph.outputs]

    return run


def through(name, inputs):
    """A function that holds this op. The checker would run the ops with subgraphs as Python."""
    function = float_outputs(RECORDS[name])
    if name == "Call":
        traced = un.function(function, implementation="graph").trace(*inputs)
        return lambda *tensors: apply_many("Call", *tensors, function=traced)
    is_replaced = OPS[name].unroll or name in ("Barrier", "DeferredSolver")
    return as_recorded(function, inputs) if is_replaced else function


def larger_program(function):
    def program(*inputs):
        # Directly too, as two flipped signs on every path would cancel.
        outputs = [*function(*[x + 0.01 * un.tanh(x * x) for x in inputs]), *function(*inputs)]
        return [un.sin(y) * un.exp(-0.1 * y) for y in outputs]

    return program


@pytest.mark.parametrize("factor", [1.01, pytest.param(-1, marks=pytest.mark.exhaustive)])
@pytest.mark.parametrize("name", WITH_RULES)
def test_a_corrupted_rule_is_named(name, factor):
    inputs = differentiable_samples(RECORDS[name])[0]
    program = larger_program(through(name, inputs))
    assert un.check_gradients(program, *inputs)
    with corrupted(name, factor):
        report = un.check_gradients(program, *inputs)
    assert report.status == "fail", report
    assert report.culprit.name == ("cube" if name == "CustomGradient" else name)


@pytest.mark.exhaustive
def test_no_correct_program_fails_and_few_are_inconclusive():
    statuses = collections.Counter()
    for seed in range(500):
        program = Writer(random.Random(seed), smooth=True).write()
        report = un.check_gradients(program.function(), *program.inputs)
        assert report.status != "fail", (program, report)
        statuses[report.status] += 1
    assert statuses["inconclusive"] < 25
