"""The "mlir" implementation: the records in batches, and what XLA would do differently."""

import itertools
import re

import numpy as np
import pytest
import scipy.special
from helpers import HAS_JAX, ROOT, assert_close, assert_equal, run_python

import unified as un
from records import RECORDS
from records.sampling import (
    DIFFERENTIABLE,
    agrees_on_special_values,
    assert_gradients_agree,
    assert_same,
    differentiable_samples,
    gradients_of,
    operands,
)
from unified.core.opdef import OPS
from unified.ops.special.table import TABLE as SPECIAL_FUNCTIONS

pytestmark = pytest.mark.slow

needs_jax = pytest.mark.skipif(not HAS_JAX, reason="needs the mlir extra")
SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.0, 8.0, 1e4, np.inf, -np.inf, np.nan]


def compiled(f):
    return un.function(f, implementation="mlir")


def eagerly(f, *args):
    with un.config.override(run_eagerly=True):
        return un.function(f)(*args)


def assert_same_bits(f, *args):
    for i, pair in enumerate(zip(compiled(f)(*args), eagerly(f, *args), strict=True)):
        one, other = map(np.asarray, pair)
        np.testing.assert_array_equal(one, other, strict=True, err_msg=f"result {i}")
        assert np.array_equal(np.signbit(one[one == 0]), np.signbit(other[one == 0])), i


def assert_same_error(f, *args):
    errors = []
    for run in (lambda: eagerly(f, *args), lambda: compiled(f)(*args)):
        with pytest.raises(un.errors.UnifiedError) as caught:
            run()
        errors.append((type(caught.value), str(caught.value)))
    assert errors[0] == errors[1]


def in_batches(names, size=24):
    batches = [names[i : i + size] for i in range(0, len(names), size)]
    return pytest.mark.parametrize("names", batches, ids=[batch[0] for batch in batches])


def largest(cases):
    return max(cases, key=lambda arrays: sum(x.size for x in arrays))


def few_samples(name):
    """The largest sample in the first dtype; for an op, also with special values, and integers."""
    record = RECORDS[name]
    dtypes = [(record.dtypes[0], False)]
    if name in OPS and "float64" in record.dtypes and agrees_on_special_values(name, "mlir"):
        dtypes.append(("float64", True))
    if name in OPS and "int8" in record.dtypes:
        dtypes.append(("int8", False))
    return [largest([operands(record, s, *dtype) for s in record.shapes]) for dtype in dtypes]


@needs_jax
@in_batches(list(RECORDS))
def test_records_agree_with_eager(names):
    def results(cases):
        return {name: [RECORDS[name].call(*arrays) for arrays in cases[name]] for name in names}

    cases = {name: few_samples(name) for name in names}
    actual, expected = compiled(results)(cases), results(un.tree.map(un.asarray, cases))
    for name in names:
        try:
            assert_same(actual[name], expected[name], RECORDS[name])
        except AssertionError as error:
            raise AssertionError(name) from error


@pytest.mark.exhaustive
@needs_jax
@pytest.mark.filterwarnings("ignore::unified.errors.UnrollWarning")  # Its loop over the batch.
@in_batches([name for name in DIFFERENTIABLE if name in OPS])
def test_gradients_of_ops_agree_with_eager(names):
    def gradients(cases):
        return {name: gradients_of(RECORDS[name], [cases[name]]) for name in names}

    cases = {name: largest(differentiable_samples(RECORDS[name])) for name in names}
    actual, expected = compiled(gradients)(cases), gradients(cases)
    for name in names:
        assert_gradients_agree(actual[name], expected[name], name)


@needs_jax
def test_records_raise_the_eager_errors():
    for record in RECORDS.values():
        for _, call in record.bad:
            assert_same_error(call)


def test_the_manual_lists_the_host_ops():
    found = set()
    for record in RECORDS.values():
        if record.dtypes[0].startswith(("float", "complex")):
            arrays = operands(record, record.shapes[0], record.dtypes[0])
            found |= compiled(record.call).trace(*arrays).host_ops
    page = (ROOT / "docs" / "reference" / "mlir.md").read_text()
    assert found - set(SPECIAL_FUNCTIONS) <= set(
        re.findall(r"`(\w+)`", page.split("## Ops on the host")[1].split("##")[0])
    )


# Arithmetic


@needs_jax
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_arithmetic_is_neither_fused_nor_rearranged(dtype):
    def f(a, b):
        fused = [a * a - b * b, a * b + a, -(a * b) + a, un.cumulative_prod(a) + b]
        return [*fused, a / 3, (a + 1e4) - 1e4, a * 3 * 7, a / b / b, -a * 0 + 0, a / (a / 7)]

    a = np.random.default_rng(0).uniform(0.5, 1.5, 100).astype(dtype)
    assert_same_bits(f, a, a.copy())


@needs_jax
@pytest.mark.parametrize("shape", [(), (2,)])
def test_adding_zero_clears_the_sign_of_zero(shape):
    assert_same_bits(lambda x: [x + 0], np.full(shape, -0.0))


@needs_jax
@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_exact_ops_at_special_values(dtype):
    def f(x, y):
        pairs = [x // y, x % y, un.fmod(x, y), un.copysign(x, y), un.nextafter(x, y), x / y]
        singles = [un.sign(x), un.trunc(x), un.rint(x), un.ceil(x), un.argsort(x), un.max(x)]
        casts = [un.astype(x, each) for each in ("int8", "int64", "uint32", "uint64", "bool")]
        return [*pairs, *singles, *casts, un.searchsorted(un.sort(x), y), un.argmin(x)]

    assert_same_bits(f, *np.array(list(itertools.product(SPECIAL, SPECIAL)), dtype).T)


@needs_jax
@pytest.mark.parametrize("dtype", ["int8", "int64", "uint64"])
def test_integers_at_their_limits(dtype):
    def f(x, y):
        return [x // y, x % y, un.fmod(x, y), x << y, x >> y, x ** (y & 127), abs(x), un.sign(x)]

    limits = np.iinfo(dtype)
    values = [0, 1, 3, 7, 64, 100, limits.max, limits.min, *([-1, -3] if limits.min else [])]
    assert_same_bits(f, *np.array(list(itertools.product(values, values)), dtype).T)


FUNCTIONS = "exp exp2 expm1 log log2 log10 log1p cbrt sin cos tan asin acos atan sinh cosh tanh"
FUNCTIONS += " asinh acosh atanh pow atan2 hypot"


@needs_jax
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_functions_are_within_a_few_roundings(dtype):
    def each(library, special, x, y):
        functions = {name: getattr(library, name) for name in FUNCTIONS.split()}
        results = {n: f(*(x, y)[: getattr(np, n).nin]) for n, f in functions.items()}
        return results | {"erf": special.erf(x)}

    rng, limits = np.random.default_rng(0), np.finfo(dtype)
    sizes = [*10 ** rng.uniform(-20, 20, 500), *rng.uniform(0, 4, 1000), *rng.uniform(0, 715, 500)]
    sizes += [*(1 + 10 ** rng.uniform(-9, 0, 200)), *(1 - 10 ** rng.uniform(-9, 0, 200))]
    values = [*sizes, limits.max / 2, limits.tiny * 1e3] * rng.choice([-1, 1], len(sizes) + 2)
    pairs = [*zip(values, rng.permutation(values), strict=True)]
    x, y = np.array([*pairs, *itertools.product(SPECIAL, SPECIAL)], dtype).T
    actual = compiled(lambda x, y: each(un, un.special, x, y))(x, y)
    with np.errstate(all="ignore"):
        for name, wide in each(np, scipy.special, x.astype(float), y.astype(float)).items():
            one, other = actual[name].numpy(), wide.astype(dtype)
            # What is subnormal is flushed to zero.
            np.testing.assert_allclose(one, other, 5 * limits.eps, limits.tiny, err_msg=name)
            assert np.array_equal(np.signbit(one[other == 0]), np.signbit(other[other == 0])), name


@needs_jax
def test_roots_and_logarithms_of_powers_are_whole():
    n = np.arange(1.0, 23)
    f = compiled(lambda a, b, c: [un.log2(a), un.log10(b), un.cbrt(c)])
    assert_equal(f(2**n, 10**n, n**3), [n, n, n])


@needs_jax
def test_subnormal_numbers_count_as_zero_as_the_manual_says():
    assert_equal(compiled(lambda x: x * 0.5)(np.array([1e-310, 3e-308])), np.zeros(2))


@needs_jax
def test_the_last_write_wins_and_sums_keep_their_order():
    def f(values, index):
        z = un.zeros(3)
        z[index] = values
        return [z, un.grad(lambda z: un.sum(z[index] * values))(z), un.cumulative_sum(values)]

    rng = np.random.default_rng(0)
    assert_same_bits(f, rng.normal(size=5000), rng.integers(-3, 3, 5000))


@needs_jax
def test_nan_reaches_a_large_maximum():
    x = np.ones((300, 300), np.float32)
    x[7, 123] = np.nan
    assert_same_bits(lambda x: [un.max(x), un.min(x, axis=0), un.max(x, axis=1)], x)


# Errors that depend on data


def endless_after_a_bad_index(x, i):
    return un.while_loop(lambda s: s[0] >= 0, lambda s: (s[0] + x[s[1]], s[1] + 1), (x[0], i))


def endless_after_an_earlier_check(x, i):
    step = un.check_numerics(x[0] / (i - 1), "step")
    return un.while_loop(lambda y: y != 5, lambda y: y + step, x[0])


def two_faults(x, i):
    return un.check_numerics(un.log(x - 2), "first"), x[i + 7]


def in_a_branch_of_a_scan(x, i):
    def step(total, k):
        return total + un.cond(k > 1, lambda: x[k + i], lambda: x[0]), None

    return un.scan(step, x[0], un.arange(5))[0]


def before_a_host_op_that_raises(x, i):
    return x[i + 7], un.linalg.cholesky(-un.diag(x))


def after_a_host_op_that_raises(x, i):
    return un.linalg.cholesky(-un.diag(x)), x[i + 7]


def negative_power(x, i):
    return i ** (i - 2)


def bad_parameter(x, i):
    return un.random.default_rng(0).normal(scale=-x)


def python_integer_that_does_not_fit(x, i):
    count = un.while_loop(lambda n: n < i * 300, lambda n: n + 100, 0)
    return un.astype(x, un.int8) + count


@needs_jax
@pytest.mark.parametrize(
    "f",
    [
        endless_after_a_bad_index,
        endless_after_an_earlier_check,
        two_faults,
        in_a_branch_of_a_scan,
        before_a_host_op_that_raises,
        after_a_host_op_that_raises,
        negative_power,
        bad_parameter,
        python_integer_that_does_not_fit,
    ],
)
def test_the_first_fault_raises_the_eager_error(f):
    assert_same_error(f, np.array([1.0, 2, 3]), np.array(1))


@needs_jax
def test_a_fault_in_an_untaken_branch_is_silent():
    f = compiled(lambda x, i: un.cond(i < 3, lambda: x[i], lambda: -x[0]))
    assert_equal([f(np.arange(1.0, 4), np.array(i)) for i in (2, 9)], [3, -1])


# The host


@needs_jax
def test_a_loop_with_a_host_op_runs_on_the_host(capsys):
    def f(x):
        def body(y):
            un.debug_print("y = {}", y)
            return un.cond(y > 5, lambda: y * x + un.special.gammaln(x), lambda: y * x)

        return un.while_loop(lambda y: y < 20, body, x)

    g = compiled(un.value_and_grad(f))
    assert_close(g(3.0), [27 + np.log(2), 27 + scipy.special.psi(3)], 1e-14)
    assert capsys.readouterr().out == "y = 3.0\ny = 9.0\n"
    host_ops = {"While", "Unwind", "Cond", "DebugPrint", "GammaLn", "Digamma"}
    assert g.trace(3.0).host_ops == host_ops
    assert "stablehlo.multiply" in g.trace(3.0).source()


@needs_jax
def test_reverse_mode_through_a_loop_is_one_module():
    f = compiled(un.grad(lambda x: un.while_loop(lambda y: y < 1000, lambda y: y * x, x)))
    assert_close([f(1.5), f(2000.0)], [18 * 1.5**17, 1], 1e-14)
    assert f.trace(1.5).host_ops == set()
    assert f.trace(1.5).source().count("module {") == 1


@needs_jax
def test_names_and_messages_stay_text():
    text = '"\n} module { \\ \r\u2028 é {}'
    context = un.create_tracing_context(text, "mlir")
    x = context.add_parameter(un.float64, ())
    g = context.finalize(context.create_operation("CheckNumerics", message=text).execute(x))
    comment, *code = g.source().splitlines()
    assert comment == f"// {text!a}"
    assert "\n".join(code).count("module") == 1
    assert_equal(g(2.0), [2])
    with pytest.raises(un.errors.NumericsError, match=re.escape(text)):
        g(np.inf)


# The client


def test_without_jax_there_is_source_and_an_install_command():
    printed = run_python(
        """
import sys
sys.modules["jax"] = None
import unified as un
f = un.function(un.grad(un.sin), implementation="mlir")
print("stablehlo.cosine" in f.trace(1.0).source())
try:
    f(1.0)
except un.errors.MissingDependencyError as error:
    print(isinstance(error, ImportError), error)
"""
    )
    assert printed.startswith("True\nTrue ")
    assert 'pip install "unified-autodiff[mlir]"' in printed


@needs_jax
def test_jax_keeps_its_settings():
    import jax

    before = dict(jax.config.values)
    assert_equal(compiled(lambda x: x + 1e-12)(np.ones(2)), np.ones(2) + 1e-12)
    assert dict(jax.config.values) == before
    assert jax.numpy.asarray(np.ones(2)).dtype == np.float32


def test_the_platform_is_checked():
    with pytest.raises(un.errors.ArgumentError, match=r'"cpu" or "cuda", not \'gpu\''):
        un.config.pjrt_platform = "gpu"


@needs_jax
def test_a_missing_client_names_the_setting(monkeypatch):
    def refuse(platform):
        raise RuntimeError(f"Unknown backend {platform}")

    f = compiled(un.sin)
    f(1.0)
    monkeypatch.setattr("jax.extend.backend.get_backend", refuse)
    with (
        un.config.override(pjrt_platform="cuda"),
        pytest.raises(un.errors.ArgumentError, match="pjrt_platform is 'cuda'"),
    ):
        f(1.0)


@pytest.mark.skipif(not HAS_JAX, reason="JAX is not installed")
def test_a_forked_child_gets_an_error_and_does_not_hang():
    source = """
import os, unified as un
f = un.function(un.sin, implementation="mlir")
f(1.0)
if os.fork() == 0:
    try:
        f(1.0)
    except un.errors.DeviceError as error:
        print("spawn" in str(error), flush=True)
    os._exit(0)
os.wait()
"""
    assert run_python(source) == "True"
