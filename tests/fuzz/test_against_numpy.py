"""Random programs with views, aliases, scalars and Python state give NumPy's results, or warn.

Every result that comes before a program's first warning has to be right, and so has the gradient
of those results. No warning may come before the first stale read or dropped write that the oracle
in `shadows` finds.
"""

import collections
import os
import random
import warnings

import numpy as np
import pytest

import unified as un
from fuzz import linearised, stand_ins
from fuzz.shadows import Oracle
from fuzz.stateful_programs import Writer

pytestmark = pytest.mark.slow

SEEDED = 200
PROGRAMS = int(os.environ.get("FUZZ_PROGRAMS", "0"))
BATCH = 100

NAMES = {
    "xp": un,
    "function": un.function,
    "checkpoint": un.checkpoint,
    "scan": un.scan,
    "while_loop": un.while_loop,
    "cond": un.cond,
}
UNCOMPILED = NAMES | {"function": lambda f: lambda *args: un.array(f(*args))}
GRAPH, NATIVE = ({"tracing_implementation": name} for name in ("graph", "native"))


def as_it_is(f):
    return f


#: The names that a program gets, the settings, and what is done to the program as a whole.
MODES = {
    "eager": (UNCOMPILED, {}, as_it_is),
    "run_eagerly": (NAMES, {"run_eagerly": True}, as_it_is),
    "graph": (NAMES, GRAPH, as_it_is),
    "one graph": (NAMES, GRAPH, un.function),
    "native": (NAMES, NATIVE, as_it_is),
    "one native graph": (NAMES, NATIVE, un.function),
}


def write_program(seed):
    return Writer(random.Random(seed)).write(seed)


def numpy_results(program, inputs):
    return [np.array(x) for x in program.load(stand_ins.NAMES)(*inputs)]


def loss(xp, results):
    """A number that each element of each result counts for, with a weight of its own."""
    total = 0.0
    for i, result in enumerate(results):
        weights = np.cos(i + np.arange(result.size)).reshape(result.shape)
        total = total + xp.sum(weights * (result.real + 0.5 * result.imag))
    return total


def run(program, mode, differentiated):
    """The results that come before any warning, their gradient if wanted, and the warnings."""
    names, settings, transform = MODES[mode]
    generate = program.load(names)

    def trusted(*inputs):
        copies = (1.0 * un.array(x) for x in generate(*inputs))
        return [x for x in copies if not caught]

    def with_gradient(*inputs):
        results, pull_back = un.vjp(trusted, *inputs)
        return results, pull_back(un.grad(lambda xs: loss(un, xs))(results))

    with warnings.catch_warnings(record=True) as caught, un.config.override(**settings):
        warnings.simplefilter("always")
        warnings.simplefilter("ignore", un.errors.RetracingWarning)
        inputs = map(un.asarray, program.inputs)
        if differentiated:
            return *transform(with_gradient)(*inputs), caught
        return transform(trusted)(*inputs), None, caught


def check_gradient(program, gradient, expected):
    """Against the slope of the first results on NumPy, along a random direction."""
    numbers = np.random.default_rng(program.seed)
    direction = [numbers.normal(size=x.shape) for x in program.inputs]
    slope = loss(np, linearised.slopes(program, direction)[: len(expected)])
    found = sum(np.sum(g.numpy() * d) for g, d in zip(gradient, direction, strict=True))
    np.testing.assert_allclose(found, slope, rtol=1e-7, atol=1e-9 * (1 + abs(loss(np, expected))))


def check(program, oracle, mode, differentiated=False):
    """Gives the sort of the program in this mode."""
    try:
        results, gradient, caught = run(program, mode, differentiated)
    except un.errors.ArgumentError as error:
        if oracle.may_refuse and "overlaps" in str(error):
            return "refused"
        raise
    expected = numpy_results(program, program.inputs)
    for i, result in enumerate(results):
        np.testing.assert_allclose(result.numpy(), expected[i], 1e-9, 1e-9, err_msg=f"result {i}")
    if caught:
        is_due = oracle.doubts and len(results) >= oracle.sure_count
        assert is_due, f"needless warning at line {caught[0].lineno}: {caught[0].message}"
    else:
        assert len(results) == len(expected)
    if differentiated:
        check_gradient(program, gradient, expected[: len(results)])
    return "warned" if caught else "doubted" if oracle.doubts else "clean"


def trials(seed):
    """Each mode to run in, and whether to differentiate. Native code takes long to compile."""
    quick = ["eager", "run_eagerly", "graph", "one graph"]
    yield from ((mode, False) for mode in quick)
    yield quick[seed % 4], True
    if seed % 11 == 0:
        yield ["native", "one native graph"][seed % 2], seed % 3 == 0


@pytest.mark.parametrize("batch", range(max((PROGRAMS or SEEDED) // BATCH, 1)))
def test_programs_are_right_or_warn(batch):
    first = random.SystemRandom().getrandbits(40) if PROGRAMS else batch * BATCH
    sorts = collections.Counter()
    for seed in range(first, first + BATCH):
        program = write_program(seed)
        oracle = Oracle(program)
        for mode, differentiated in trials(seed):
            try:
                sorts[check(program, oracle, mode, differentiated)] += 1
            except Exception as error:
                error.add_note(f"{mode=}, {differentiated=}{program}")
                raise
    assert sorts["clean"] > 0.3 * sorts.total(), sorts
    # This checks the writer's mix, which a batch of fresh seeds may miss by chance.
    if not PROGRAMS:
        assert sorts["warned"] > 0.05 * sorts.total(), sorts
