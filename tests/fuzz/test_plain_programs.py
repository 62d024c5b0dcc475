"""Converted programs do what CPython does: in results, writes, errors and derivatives.

`FUZZ_SEEDS=100:200` checks those programs, and `FUZZ_TRIALS=graph:reverse,native:reverse` says how.
"""

import copy
import itertools
import os
import random
import re
import warnings

import numpy as np
import pytest

import unified as un
from fuzz.plain_programs import arguments, load, write_program
from unified.errors import ConversionError, UnrollWarning

pytestmark = pytest.mark.slow

SEEDED = 14
PROGRAMS = int(os.environ.get("FUZZ_PROGRAMS", "0"))
#: One of these programs takes about as long as this many of the other fuzzers'.
COST = 20
SEEDS, TRIALS = os.environ.get("FUZZ_SEEDS"), os.environ.get("FUZZ_TRIALS")
DATA_SETS = 3
STEP = 1e-6

#: Refusals that the manual lists: some words of the message, and the code that may cause it.
REFUSALS = {
    "The number of items must not depend on traced data": r"ys\.append|ys \+=",
    "has chosen between a view and another array": r"\bv = ",
}
SETTINGS = {
    "eager": {"run_eagerly": True},
    "graph": {"tracing_implementation": "graph"},
    "native": {"tracing_implementation": "native"},
}
PROGRAMS_OWN = (ArithmeticError, AssertionError, LookupError, UnboundLocalError, ValueError)


def outcome(f, *args):
    """What a call on copies of the arguments gives, and what it leaves in them. Or its error."""
    args = copy.deepcopy(args)
    try:
        return f(*args), *args
    except ConversionError:
        raise
    except PROGRAMS_OWN as error:
        return error


def is_error(found):
    return isinstance(found, Exception)


def assert_agree(found, expected, tolerance=1e-8):
    """`expected` is an outcome, or a list of errors of which any one will do."""
    if is_error(expected) or isinstance(expected, list):
        kinds = tuple(map(type, expected)) if isinstance(expected, list) else type(expected)
        assert isinstance(found, kinds), f"expected {expected!r}, but got {found!r}"
    elif is_error(found):
        raise found
    else:
        for ours, theirs in zip(found, expected, strict=False):
            np.testing.assert_allclose(ours, theirs, tolerance, tolerance, equal_nan=False)


class Case:
    """One set of data, with what CPython makes of it."""

    def __init__(self, names, numbers):
        self.args = x, m, *rest = arguments(numbers)
        self.direction = dx, dm = numbers.normal(size=x.shape), numbers.normal(size=m.shape)
        self.values = outcome(names["program"], *self.args)
        steps = STEP * np.array([0, -1, 1, -2, 2])
        near = [outcome(names["loss"], x + h * dx, m + h * dm, *rest) for h in steps]
        if any(map(is_error, near)):
            self.loss = self.loss_and_slope = near[0]
            self.is_smooth = all(map(is_error, near))
            return
        middle, left, right, far_left, far_right = (each[0] for each in near)
        slope, rougher = (right - left) / (2 * STEP), (far_right - far_left) / (4 * STEP)
        self.loss, self.loss_and_slope = (middle,), (middle, slope)
        #: Differences say nothing next to a jump or a kink, and a chaotic loop magnifies rounding.
        self.is_smooth = (
            abs(slope - rougher) < 1e-6 * (1 + abs(slope))
            and abs(left + right - 2 * middle) < 1e-8
            and max(abs(slope), abs(middle)) < 1e3
        )


def check_values(names, cases):
    f = un.function(un.convert(names["program"]))
    for case in cases:
        # NumPy arguments alone would just run the program, where nothing is traced.
        x, *rest = case.args
        if un.config.run_eagerly:
            x = un.asarray(x)
        yield outcome(f, x, *rest), case.values
    assert f.trace_count <= 2 or all(is_error(case.values) for case in cases)


def _check_slopes(f, cases):
    f = un.function(f)
    for case in cases:
        found = outcome(f, *case.args, case.direction)
        if is_error(found) or is_error(case.loss):
            yield found, case.loss
        else:
            yield found[0], case.loss
            assert_agree(found[0], case.loss_and_slope, tolerance=1e-5)


def check_reverse(names, cases):
    loss = un.convert(names["loss"])

    def along(x, m, n, out, direction):
        value, slopes = un.value_and_grad(lambda both: loss(*both, n, out))((x, m))
        return value, sum(un.sum(g * d) for g, d in zip(slopes, direction, strict=True))

    return _check_slopes(along, cases)


def check_forward(names, cases):
    loss = un.convert(names["loss"])

    def along(x, m, n, out, direction):
        return un.jvp(lambda x, m: loss(x, m, n, out), (x, m), direction)

    return _check_slopes(along, cases)


def check_mapped(names, cases):
    f = un.function(un.vmap(un.convert(names["loss"])))
    if errors := [case.loss for case in cases if is_error(case.loss)]:
        yield outcome(f, *map(np.stack, zip(*(x.args for x in cases), strict=True))), errors
    if good := [case for case in cases if not is_error(case.loss)]:
        found = outcome(f, *map(np.stack, zip(*(x.args for x in good), strict=True)))
        yield found, ([case.loss[0] for case in good],)


CHECKS = {
    "values": check_values,
    "reverse": check_reverse,
    "forward": check_forward,
    "mapped": check_mapped,
}


def trials(seed):
    """Each mode to run in, and what to check there. Native code takes long to compile."""
    if TRIALS:
        return [trial.split(":") for trial in TRIALS.split(",")]
    name = [*CHECKS].__getitem__
    native = [("native", name(seed // 5 % 4))] * (seed % 5 == 0)
    return [
        ("graph", "reverse"),
        ("graph", name((0, 2, 3)[seed % 3])),
        ("eager", name(seed % 4)),
        *native,
    ]


def prepare(source, seed):
    """The names of a program, and its cases."""
    names, numbers = load(source, f"plain program {seed}"), np.random.default_rng(seed)
    cases = [Case(names, numbers) for _ in range(DATA_SETS)]
    return names, [case for case in cases if case.is_smooth]


def run(names, cases, mode, check):
    with warnings.catch_warnings(), un.config.override(**SETTINGS[mode]):
        warnings.simplefilter("error", UnrollWarning)
        for found, expected in CHECKS[check](names, cases):
            assert_agree(found, expected)


def may_refuse(source, error):
    causes = (code for words, code in REFUSALS.items() if words in str(error))
    return isinstance(error, ConversionError) and any(re.search(x, source) for x in causes)


def check_program(seed):
    names, cases = prepare(source := write_program(seed), seed)
    for mode, check in trials(seed):
        try:
            run(names, cases, mode, check)
        except Exception as error:
            if may_refuse(source, error):
                continue
            error.add_note(f"FUZZ_SEEDS={seed}:{seed + 1} FUZZ_TRIALS={mode}:{check}\n{source}")
            raise


def seeds():
    return range(*map(int, SEEDS.split(":"))) if SEEDS else range(PROGRAMS // COST or SEEDED)


@pytest.mark.parametrize("seed", seeds())
def test_a_converted_program_agrees_with_cpython(seed):
    check_program(random.SystemRandom().getrandbits(40) if PROGRAMS and not SEEDS else seed)


def writes_in_loops(graph, around=()):
    """For each write to a traced position, the control flow that it is in."""
    for node in graph.nodes:
        if node.op_type == "Scatter":
            yield around
        for inner in node.subgraphs():
            yield from writes_in_loops(inner, (*around, node.op_type))


def test_the_programs_write_to_elements_in_compiled_loops_and_branches():
    nestings = set()
    for seed in range(10):
        loss = un.function(un.convert(load(write_program(seed), f"plain program {seed}")["loss"]))
        graph = loss.trace(*arguments(np.random.default_rng(seed))).graph
        nestings.update(*map(itertools.pairwise, writes_in_loops(graph)))
    assert {("Scan", "Scan"), ("Scan", "While"), ("Scan", "Cond"), ("While", "Cond")} <= nestings
