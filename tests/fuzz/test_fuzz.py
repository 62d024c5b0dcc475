"""Random programs give the same values, gradients and errors in every mode."""

import functools
import io
import math
import os
import re
from contextlib import contextmanager, suppress

import numpy as np
import pytest
from helpers import IMPLEMENTATIONS
from hypothesis import HealthCheck, Phase, given, note, settings, strategies as st

import unified as un
from fuzz.library_statements import inexact_elementwise_ops
from fuzz.programs import Writer
from records.sampling import real_parts
from unified.core.tensor.dispatch import as_tensor
from unified.gradients import backward
from unified.gradients.masks import add_masked
from unified.native import executable
from unified.native.target import tuning
from unified.native.target.machine import host_machine

pytestmark = pytest.mark.exhaustive

#: How many programs all the tests here run by default. A long run shares its own out alike.
SEEDED = 600
PROGRAMS = int(os.environ.get("FUZZ_PROGRAMS", "0"))
programs = st.randoms(use_true_random=False).map(lambda random: Writer(random).write())

# Modes may round these differently: the first kind in their results, the second in their terms.
# `Weigh` is a mere product: its record is inexact only as its reference works in float64.
ROUNDED_RESULTS = {*inexact_elementwise_ops(), "LogSum", "Norm"} - {"Weigh"}
ROUNDED_TERMS = {
    *("Sum", "SumTo", "Prod", "MatMul", "Scatter"),
    *("Convolve", "PaddedConvolve", "ConvolveVectors", "Fold"),
    *("Solve", "SolveTriangular", "Cholesky", "Fft", "Rfft", "Irfft"),
}
# These are exact on real numbers, but mix the parts of complex ones.
ROUNDED_IF_COMPLEX = {"Mul", "Square", "Div", "DivNoNan", "Sqrt", "CumProd", "Recurrence"}
# Where BLAS gives NaN in both parts of a complex number, other modes may keep more of it.
COMPLEX_PRODUCTS = {"MatMul", "Convolve", "PaddedConvolve", "ConvolveVectors"}
# Of an infinite right-hand side, BLAS makes NaN in some places, which depend on the layout.
SOLVES = {"Solve", "SolveTriangular"}

# What to try for each size at which the compiler changes its ways.
THRESHOLDS = {
    "LEAST_SHARED_CYCLES": [2, 40, 45_000],
    "LEAST_TASK_CYCLES": [0.25, 2],
    "SMALLEST_REARRANGED_KERNEL": [1, 16],
    "LEAST_REUSE": [2, 3],
    "SHORT_REDUCTION": [1, 4, 64],
    "FEW_VECTORS": [0, 1, 4],
    "SHORTEST_LIMITED_LOOP": [2, 12],
    "MOST_UNROLLED_POINTS": [0, 9, 4],
    "SHORTEST_COLUMN_IN_ODD_BANDS": [2],
    "SHORTEST_TRANSPOSED_COLUMN": [2, 128],
    "WIDEST_BAND": [2, 16],
    "NARROWEST_BAND": [2],
    "SMALLEST_TRANSPOSED_BLOCK": [2, 4],
    "CACHE_LINE_BYTES": [2],
    "LONGEST_FLOAT32_SUM": [1, 32],
    "LARGEST_UNROLLED_BODY": [0, 120],
    "SMALLEST_TILED_PRODUCT": [1, 16],
    "LARGEST_UNPACKED_BYTES": [0, 32768],
    "MOST_ROWS_UNPACKED": [0, 12],
    "SHORTEST_SPLIT_SUM": [8, 2048],
    "BLOCK_DEPTH": [2, 3, 7, 256],
    "BLOCK_TILES": [1, 2],
    "GROUP_PANELS": [1, 2],
    "MOST_ROWS_PACKING_IN_TASKS": [0, 512],
    "FEWEST_TERMS_IN_UNEVEN_ROWS": [1, 128],
    "FEWEST_ROWS_AS_COLUMNS": [2, 32],
    "SHORTEST_PACKED_STRIDE_BYTES": [1, 1024],
    "FEWEST_PANELS_SHARING_A_COPY": [1],
    "LARGEST_CACHED_BYTES": [0, 2**19],
    "FEWEST_TERMS_HIDING_A_FETCH": [1],
    "MOST_UNROLLED_OVERLAPS": [1, 9],
    "LEAST_HOT_CYCLES": [0, 100_000],
    "SMALL_PART_RATIO": [1, 3, 32],
    "LARGEST_LOCAL_BYTES": [0, 16, 128],
    "LARGEST_INLINED_DOMAIN": [0, 32],
    "FEWEST_TRANSFORMS_IN_A_TASK": [1, 2, 8],
    "FEWEST_SPARE_CANDIDATES": [1, 24],
    "FEWEST_SPELT_OUT_MATRICES": [1, 16],
    "LARGEST_SPELT_OUT_MATRIX": [0, 6],
    "LEAST_RECYCLED_BYTES": [1, 32],
    "MOST_VERSIONS_BY_LITERALS": [1, 3],
    "MOST_EXPANDED_FUNCTIONS": [0, 32],
    "LONGEST_OPTIMISED_DRIVER": [0, 1000],
    "WORK_BETWEEN_SIGNAL_CHECKS": [1, 40, 4_000_000],
}


class Jitter(un.EagerContext):
    """Exaggerates the rounding that modes may differ in, to see how far it moves each result.

    With no seed it rounds to fewer bits. That lands on a pole, as another mode may in
    `atanh(z / z)`, where noise never would.
    """

    def __init__(self, seed):
        super().__init__()
        self.rng = None if seed is None else np.random.default_rng(seed)

    def create_operation(self, op_type, /, **attrs):
        return JitteredOperation(super().create_operation(op_type, **attrs), op_type, self)

    def shake(self, handle):
        if handle.dtype.kind not in "fc" or handle.weak:
            return handle
        x = handle.numpy()
        with np.errstate(all="ignore"):
            if x.dtype.kind == "f":
                return un.asarray(self.moved(x, np.abs(x))).handle
            # Each part is rounded beside the size of the whole.
            parts = as_reals(x)
            size = np.abs(parts).max(-1, keepdims=True, initial=0, where=np.isfinite(parts))
            return un.asarray(self.moved(parts, size).view(x.dtype)[..., 0]).handle

    def moved(self, x, size):
        """Off by at most 16 roundings of `size`."""
        if self.rng is None:
            grid = 16 * np.spacing(size)
            result = np.rint(x / grid) * grid
        else:
            roundings = self.rng.uniform(4, 16, x.shape) * self.rng.choice([-1, 1], x.shape)
            result = x + np.copysign(size, x) * (roundings * np.finfo(x.dtype).eps)
        return np.where(np.isfinite(x) & (size != 0), result, x).astype(x.dtype)

    def add_cotangents(self, one, other):
        """Those of one value are a sum too, which a traced loop or branch groups otherwise."""
        if un.current_context() is self:  # Under a transform, shaking would cut its derivatives.
            one = one._replace(value=un.Tensor(self.shake(one.value.handle)))
        return add_masked(one, other)


class JitteredOperation(un.AbstractOperation):
    def __init__(self, operation, op_type, context):
        self.operation, self.op_type, self.shake = operation, op_type, context.shake

    def execute(self, *handles):
        meets_infinity = self.op_type in SOLVES and np.isinf(handles[1].numpy()).any()
        if self.op_type in ROUNDED_TERMS:
            handles = map(self.shake, handles)
        outputs = self.operation.execute(*handles)
        is_complex = any(y.dtype.kind == "c" for y in outputs)
        if meets_infinity or (is_complex and self.op_type in COMPLEX_PRODUCTS):
            z = outputs[0].numpy()
            return (un.asarray(np.where(np.isfinite(z), z, 1 + 1j if is_complex else 1)).handle,)
        if self.op_type in ROUNDED_RESULTS or (is_complex and self.op_type in ROUNDED_IF_COMPLEX):
            return tuple(map(self.shake, outputs))
        return outputs


def as_reals(x):
    """A complex array gets a last axis for its two parts."""
    return np.stack([x.real, x.imag], -1) if x.dtype.kind == "c" else x


def with_unknown_rows(function, inputs):
    specs = [un.TensorSpec((None, *np.shape(x)[1:]), x.dtype) for x in inputs]
    return un.function(function, input_signature=specs)


def outcome(function, inputs, calls=1, earlier=None, **settings):
    """The results of the last call as arrays, or the error. `earlier` inputs have other sizes."""
    function = with_unknown_rows(function, inputs) if earlier else un.function(function)
    try:
        with un.config.override(**settings):
            if earlier:
                with suppress(un.errors.UnifiedError):
                    function(*earlier)
            for _ in range(calls - 1):
                function(*inputs)
            return [as_reals(leaf.numpy()) for leaf in un.tree.leaves(function(*inputs))]
    except un.errors.UnifiedError as error:
        return type(error), str(error)


def has_two_faults(function, inputs, eager_outcome):
    """Eager stops at a bad value, before a bad shape that tracing finds without any values."""
    try:
        un.function(function).trace(*inputs)
    except un.errors.UnifiedError:
        return isinstance(eager_outcome, tuple) and re.match(
            r"index \S+ is out of range|checked: |an integer cannot", str(eager_outcome[1])
        )
    return False


def assert_modes_agree(function, inputs, exact=(), earlier=None):
    expected = outcome(function, inputs, run_eagerly=True)

    @functools.cache
    def shaken(seed):
        with Jitter(seed) as jitter, pytest.MonkeyPatch.context() as patch:
            patch.setattr(backward, "add_masked", jitter.add_cotangents)
            return outcome(function, inputs, run_eagerly=True)

    for implementation in IMPLEMENTATIONS:
        # The second call meets the memory, and the inputs, as the first left them.
        actual = outcome(function, inputs, 2, earlier, tracing_implementation=implementation)
        if isinstance(expected, tuple) or isinstance(actual, tuple):
            same = type(actual) is type(expected) and actual == expected
            assert same or has_two_faults(function, inputs, expected), (
                implementation,
                actual,
                expected,
            )
            continue
        for i, (one, other) in enumerate(zip(actual, expected, strict=True)):
            assert (one.dtype, one.shape) == (other.dtype, other.shape), implementation
            if exact[i : i + 1] == [True] or one.dtype.kind != "f":
                np.testing.assert_array_equal(one, other, err_msg=implementation)
                assert np.array_equal(np.signbit(one[one == 0]), np.signbit(other[one == 0]))
            elif not within_rounding(one, other, [other]).all():
                agrees = within_rounding(
                    one, other, [shaken(seed)[i] for seed in (None, *range(6))]
                )
                assert agrees.all(), (implementation, one[~agrees], other[~agrees])


def within_rounding(actual, expected, shaken):
    def same(x):
        return (x == expected) | (np.isnan(x) & np.isnan(expected))

    with np.errstate(all="ignore"):
        moves = [
            np.where(same(x), 0, np.nan_to_num(np.abs(x - expected), nan=np.inf, posinf=np.inf))
            for x in shaken
        ]
        size = np.abs(expected).max(initial=0, where=np.isfinite(expected))
        room = (
            8 * np.max(moves, 0) + 8 * np.finfo(actual.dtype).eps * size + np.finfo(np.float32).tiny
        )
        return same(actual) | (np.abs(actual - expected) <= room) | np.isinf(room)


def total(results):
    """A scalar that weights each floating element differently."""
    floats = real_parts(results)
    weighted = [y * (un.reshape(un.arange(y.size), y.shape) % 3 - 0.5) for y in floats]
    return sum(map(un.sum, weighted), un.asarray(0.0))


def floating(inputs):
    return tuple(i for i, x in enumerate(inputs) if np.asarray(x).dtype.kind in "fc")


def fuzz(seeded_programs):
    return settings(
        max_examples=math.ceil(seeded_programs * (PROGRAMS or SEEDED) / SEEDED),
        derandomize=not PROGRAMS,
        database=None,
        deadline=None,
        phases=[Phase.generate],  # Shrinking would compile thousands of programs.
        suppress_health_check=list(HealthCheck),
    )


def values(program):
    return program.function(), program.inputs, program.exact


def gradients(program):
    function = program.function()
    return un.grad(lambda *xs: total(function(*xs)), floating(program.inputs)), program.inputs


def mapped_tangents(program):
    function, places = program.function(), floating(program.inputs)

    def tangents(*xs):
        seeds = [un.ones_like(x) if i in places else None for i, x in enumerate(xs)]
        return un.jvp(function, xs, seeds)[1]

    def both_signs(first, *others):
        return un.vmap(lambda x: tangents(x, *others))(un.stack([first, -first]))

    return both_signs, program.inputs


@contextmanager
def retuned(random):
    """The compiler treats small programs as it does large ones, and on some other processor."""
    vector_bytes, registers = random.choice([(16, 16), (16, 32), (32, 16), (64, 32)])
    machine = host_machine()._replace(vector_bytes=vector_bytes, vector_registers=registers)
    threads = random.choice([3, 2, 1])
    with pytest.MonkeyPatch.context() as patch:
        for name, options in THRESHOLDS.items():
            patch.setattr(tuning, name, random.choice(options))
        patch.setattr(executable, "host_machine", lambda: machine)
        patch.setattr(executable, "allowed_threads", lambda: threads)
        yield


@fuzz(200)
@given(programs)
def test_values_and_errors_agree(program):
    assert_modes_agree(*values(program))


@fuzz(120)
@given(programs)
def test_gradients_agree(program):
    assert_modes_agree(*gradients(program))


@fuzz(60)
@given(programs)
def test_mapped_tangents_agree(program):
    assert_modes_agree(*mapped_tangents(program))


@fuzz(100)
@given(st.randoms(use_true_random=True), st.sampled_from([values, gradients, mapped_tangents]))
def test_the_paths_for_large_programs_agree(random, task):
    # A NaN would spread through a product and hide its faults, so many programs are smooth.
    note(program := Writer(random, smooth=random.random() < 0.5).write())
    with retuned(random):
        assert_modes_agree(*task(program))


@fuzz(20)
@given(programs, st.sampled_from([values, gradients]), st.booleans(), st.sampled_from([2, 3, 13]))
def test_a_new_number_of_rows_agrees(program, task, scans, count):
    function, (first, *others) = task(program)[:2]
    # As `un.function` would pass them, which the programs count on.
    others = [x if type(x) is int else as_tensor(x) for x in others]

    def for_each(rows):
        if scans:
            return un.scan(lambda _, row: (None, function(row, *others)), None, rows)[1]
        return un.vmap(lambda row: function(row, *others))(rows)

    rows = np.stack([np.roll(first, i) for i in range(count)])
    earlier = [np.stack([first] * 5)]
    try:
        with_unknown_rows(for_each, earlier).trace()
    except un.errors.UnifiedError:
        return  # It needs a fixed size, or no size fits it.
    assert_modes_agree(for_each, [rows], earlier=earlier)


def slope(f):
    return lambda *xs: [un.grad(lambda *ys: total(f(*ys)))(*xs)]


def tangent(f):
    return lambda *xs: un.jvp(f, xs, [un.cos(x) for x in xs])[1]


def mapped(f):
    return lambda x, *others: un.vmap(lambda row: f(row, *others))(un.stack([x, x * 0.9]))


def looped(f):
    return lambda x, *others: un.scan(lambda _, row: (None, f(row, *others)), None, x[None])[1]


TRANSFORMS = [slope, tangent, mapped, un.checkpoint, looped]
nestings = st.lists(st.sampled_from(TRANSFORMS), max_size=2)
smooth_programs = st.randoms(use_true_random=False).map(lambda x: Writer(x, smooth=True).write())


def nested(program, transforms):
    return functools.reduce(lambda f, transform: transform(f), transforms, program.function())


@fuzz(20)
@given(smooth_programs, nestings, st.booleans())
def test_nested_transforms_match_finite_differences(program, transforms, forward):
    report = un.check_gradients(nested(program, transforms), *program.inputs, forward=forward)
    assert report.status != "fail", report


@fuzz(40)
@given(smooth_programs, nestings)
def test_nested_transforms_agree(program, transforms):
    assert_modes_agree(nested(program, transforms), program.inputs)


def reloaded(function):
    def run(*inputs):
        un.function(function).trace(*inputs).save(file := io.BytesIO())
        return un.load(io.BytesIO(file.getvalue()))(*inputs)

    return run


@fuzz(60)
@given(programs, st.booleans())
def test_other_contexts_and_saved_functions_agree_exactly(program, differentiated):
    function, inputs, *_ = gradients(program) if differentiated else values(program)
    expected = outcome(function, inputs, run_eagerly=True)
    if isinstance(expected, tuple):
        return  # They raise at other moments, which their own tests cover.
    for context in (un.AsyncContext(), un.ParallelContext([un.EagerContext(), un.AsyncContext()])):
        with context:
            np.testing.assert_equal(outcome(function, inputs, run_eagerly=True), expected)
    if not isinstance(traced := outcome(function, inputs, tracing_implementation="graph"), tuple):
        with un.config.override(tracing_implementation="graph"):
            found = un.tree.leaves(reloaded(function)(*inputs))
        np.testing.assert_equal([as_reals(leaf.numpy()) for leaf in found], traced)
