"""The compiler's own concerns: tiling, fusion, memory and other processors."""

import sys

import numpy as np
import pytest
from helpers import ROOT, assert_close, assert_equal, f32, run_python

import unified as un
from unified.native import executable
from unified.native.plan.memory import Arena
from unified.native.target.machine import host_machine

RNG = np.random.default_rng(0)


def native(f):
    return un.function(f, implementation="native")


def test_a_value_is_the_same_in_a_vector_and_alone():
    x = RNG.normal(size=67)
    together, alone = native(lambda x: (un.tanh(x), [un.tanh(x[i]) for i in range(0, 67, 11)]))(x)
    assert_equal(alone, together.numpy()[::11])


def test_long_float32_sums_stay_accurate():
    x = RNG.random(3_000_001, dtype=np.float32)
    assert_close(native(un.sum)(x), x.sum(dtype=np.float64), rtol=2e-7)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((13, 7), (7, 17)),
        ((131, 300), (300, 70)),
        ((5, 530), (530, 33)),
        ((3, 1, 25, 90), (2, 90, 101)),
        ((2, 250, 9), (9, 8)),
    ],
)
def test_matrix_products_of_every_layout(left, right, dtype):
    # Small integers make every sum exact, whatever its order.
    a, b = (RNG.integers(-4, 5, shape).astype(dtype) for shape in (left, right))

    def products(a, b, a_t, b_t):
        return [
            a @ b,
            a_t.mT @ b_t.mT,
            (a + 1) @ (b_t.mT * 2),
            a[..., ::-1, :] @ b[..., ::2],
            a @ (b[..., :1] + np.zeros(right, np.int8)),
            a.astype(np.int32) @ b,
        ]

    arguments = a, b, a.mT.copy(), b.mT.copy()
    assert_equal(native(products)(*arguments), products(*arguments))
    assert native(products).trace(*arguments).host_ops == set()


def rosenbrock(x):
    return un.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def test_elementwise_ops_and_their_reduction_make_one_vector_loop():
    source = native(lambda x: un.sum(un.tanh(x[1:] * x[:-1]) + 1)).trace(np.ones(1000)).source()
    assert source.count("call void @") == 1
    assert " x double>" in source


def test_padded_gradients_of_a_stencil():
    def energy(u):
        middle = u[1:-1, 1:-1]
        return un.sum((u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * middle) ** 2)

    u = RNG.integers(-9, 9, (23, 41)).astype(float)
    assert_equal(native(un.grad(energy))(u), un.grad(energy)(u).numpy())


@pytest.mark.slow
@pytest.mark.parametrize("vector_bytes", [16, 32, 64])
@pytest.mark.parametrize("dtype", ["float32", "float64", "int8", "bool"])
def test_long_columns_are_read_in_bands(monkeypatch, vector_bytes, dtype):
    machine = host_machine()._replace(vector_bytes=vector_bytes)
    monkeypatch.setattr(executable, "host_machine", lambda: machine)

    def uses(x):
        y = x[:, 1:].T
        return y + x[0, 1:, None], y[:, ::-1].max(0), np.pad(y, 1)[:-2] * x[0, 1:, None]

    arrays = [RNG.integers(0, 3, s).astype(dtype) for s in [(141, 81), (260, 69), (130, 71)]]
    assert_equal(native(lambda xs: [uses(x) for x in xs])(arrays), [uses(x) for x in arrays])
    for only_copied in (arrays[0][:, 1:] + 1j, arrays[0][:, 1:].astype(np.float16)):
        assert_equal(native(lambda x: x.T)(only_copied), only_copied.T)


def test_values_and_their_gradient_share_one_factorisation():
    a = RNG.normal(size=(5, 5))
    for values, routine in ((un.linalg.eigvalsh, "dsyevd"), (un.linalg.svdvals, "dgesdd")):
        both = native(un.value_and_grad(lambda a, values=values: un.sum(values(a + a.T) ** 2)))
        assert_close(both(a), (np.sum((a + a.T) ** 2), 4 * (a + a.T)), rtol=1e-12, atol=1e-13)
        assert (
            both.trace(a).source().count(f'call void @"scipy.linalg.cython_lapack:{routine}') == 1
        )


def test_a_long_chain_compiles():
    def chain(x):
        for _ in range(1500):
            x = x * 0.999 + 0.001
        return un.sum(x)

    with pytest.warns(un.errors.UnrollWarning):
        gradient = native(un.grad(chain))(np.ones(8))
    assert_close(gradient, np.full(8, 0.999**1500), rtol=1e-12)


def test_other_dtypes_go_to_their_numpy_kernels():
    def f(z, half):
        return un.sort(z) * 2, half + half, z

    z, half = np.array([2, 1j]), np.ones(3, np.float16)
    assert_close(native(f)(z, half), (np.sort(z) * 2, half * 2, z))
    assert native(f).trace(z, half).host_ops == {"Sort", "Add"}


def test_the_entry_point_checks_its_arguments_and_keeps_no_references():
    run = native(lambda x, i: x[i]).trace(np.ones(3), np.array(0))._executable.run
    x, good, bad = np.ones(3), np.array(0), np.array(9)
    before = sys.getrefcount(x), sys.getrefcount(x.dtype)
    for arguments in [(x, good), (x, bad), (x, np.zeros(1, int)), (x[:2], good), (x,), (x, "text")]:
        try:
            assert run(*arguments) == (1,)
        except (ValueError, IndexError):
            assert arguments[-1] is not good or arguments[0] is not x
    del arguments
    assert (sys.getrefcount(x), sys.getrefcount(x.dtype)) == before


def test_an_impossible_allocation_raises_memory_error():
    with pytest.raises(MemoryError):
        native(lambda x: un.broadcast_to(x, (2**29, 2**29)) + 1)(1.0)


def test_the_arena_reuses_and_joins_gaps():
    arena = Arena()
    places = [arena.take(100) for _ in range(3)]
    arena.give_back(places[0])
    arena.give_back(places[1])
    assert (arena.take(200), arena.size) == (range(256), 384)


def layer_loss(w, x):
    return un.sum(un.nn.log_softmax(un.tanh(x @ w))[:, 0]) + rosenbrock(w[0])


@pytest.mark.parametrize(("vector_bytes", "registers"), [(16, 16), (32, 16), (64, 32)])
def test_code_for_any_vector_width_is_right(monkeypatch, vector_bytes, registers):
    machine = host_machine()._replace(vector_bytes=vector_bytes, vector_registers=registers)
    monkeypatch.setattr(executable, "host_machine", lambda: machine)
    w, x = f32(RNG.normal(size=(40, 75)) / 6), f32(RNG.normal(size=(29, 40)))
    assert_close(
        native(un.grad(layer_loss))(w, x), un.grad(layer_loss)(w, x).numpy(), rtol=1e-4, atol=1e-4
    )


@pytest.mark.skipif("+avx2" not in host_machine().features, reason="needs an x86 with AVX2")
@pytest.mark.slow
def test_code_is_right_with_avx512_turned_off():
    source = """
import numpy as np, pytest, unified as un
from unified.native.target import machine
host = machine.host_machine()
narrow = machine.Machine(host.triple, "haswell", "", 32, 16)
machine.host_machine = lambda: narrow
tests = ["tests/native/test_native_math.py"]
tests += ["tests/native/test_threads.py::test_large_programs_match_eager"]
raise SystemExit(pytest.main(["-q", *tests]))
"""
    assert " passed" in run_python(source, cwd=ROOT)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_powers_by_small_constants(dtype):
    exponents = (-4, -3, -2.5, -2, -1.5, -0.5, 1.5, 2.5)
    info = np.finfo(dtype)
    sizes = 2 ** RNG.uniform(info.minexp - info.nmant, info.maxexp - 1, 20_000)
    x = np.concatenate([sizes, -sizes[:99], [0, -0.0, np.inf, -np.inf, np.nan]]).astype(dtype)
    for exponent, found in zip(
        exponents, native(lambda x: [x**n for n in exponents])(x), strict=True
    ):
        with np.errstate(all="ignore"):
            expected = np.power(x.astype(np.longdouble), np.full(x.shape, exponent)).astype(dtype)
        np.testing.assert_array_max_ulp(found.numpy(), expected, 4)


def test_a_loop_updates_its_carry_in_place():
    def sieve(x, order):
        def step(x, i):
            before = x[i]
            x[i] = x[i - 1] + 1
            x[:2] += before
            return x, before

        return un.scan(step, x, order)

    x, order = RNG.normal(size=1000), RNG.permutation(1000)[:50]
    assert_equal(native(sieve)(x, order), un.tree.map(np.asarray, sieve(un.asarray(x), order)))
    # Once, into the result, where the carry then lies.
    assert native(sieve).trace(x, order).source().count("i64 8000, i1 0") == 1


def test_updates_in_place_disturb_no_other_value():
    def shuffle(a, b, fixed):
        def step(carry, i):
            a, b = carry
            old, changed = a * 1, fixed.copy()
            a[1:] = a[:-1]
            b[i] = old[i + 1]
            changed[i] = a[i]
            return (b, a), changed + old

        return un.scan(step, (a, b), un.arange(5)), a, fixed

    arguments = list(RNG.normal(size=(3, 100)))
    expected = un.tree.map(np.asarray, shuffle(*map(un.asarray, arguments)))
    assert_equal(native(shuffle)(*arguments), expected)


def test_a_large_result_reuses_memory_only_when_nobody_holds_it():
    double, x = native(lambda x: x * 2), np.arange(100_000.0)
    held = [double(x), double(x + 1).numpy()[5:], np.from_dlpack(double(x + 2), copy=False)]
    places = {double(x).numpy().ctypes.data for _ in range(9)}
    assert len(places) == 1
    for found, expected in zip(held, [x, x[5:] + 1, x + 2], strict=True):
        np.testing.assert_array_equal(found, 2 * expected)
