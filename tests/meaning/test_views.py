"""Views and copies: NumPy's result, or a warning. Any other warning fails a test."""

import numpy as np
import pytest
from helpers import assert_close, assert_equal, peak_megabytes, run

import unified as un
from unified.errors import LostWriteWarning, MemoryOrderWarning, StaleViewWarning

M = np.arange(12.0).reshape(3, 4)


def test_a_compiled_write_to_a_view_keeps_the_parents_other_writes(mode):
    @un.function
    def put(v):
        v[1] = 5.0

    def loss(p):
        x = un.zeros(3)
        v = x[:2]
        x[0] = p
        put(v)
        return un.sum(x * x)

    assert_equal([un.grad(loss)(3.0), run(un.grad(loss), 3.0)], [6, 6])


def test_a_captured_view_catches_up_in_every_call(mode):
    x = un.zeros(3)
    v = x[:2]

    @un.function
    def bump():
        v[1] += 1

    for i in range(4):
        x[0] = i
        bump()
        assert_equal([x, v], [[i, i + 1, 0], [i, i + 1]])


def python_loop(step, count):
    for _ in range(count):
        step()


def scan_loop(step, count):
    un.scan(lambda *_: (step(), None), None, length=count)


def while_loop(step, count):
    un.while_loop(lambda i: i < count, lambda i: [step(), i + 1][1], 0)


@pytest.mark.parametrize("loop", [python_loop, scan_loop, while_loop])
def test_a_stencil_whose_slices_are_taken_before_its_loop_warns(mode, loop):
    def oscillator(start):
        s = start.copy()
        q, p = s[:1], s[1:]

        def step():
            s[...] = s + 0.01 * np.concatenate([p, -q])

        loop(step, 3)
        return s

    with pytest.warns(StaleViewWarning, match="un.convert") as caught:
        run(oscillator, np.array([1.0, 0.0]))
    assert {warning.filename for warning in caught} == {__file__}


@pytest.mark.parametrize("loop", [scan_loop, while_loop])
def test_a_loop_may_write_through_views_of_separate_parts(mode, loop):
    def leapfrog(start, loop):
        s = start.copy()
        q, p = s[:1], s[1:]

        def step():
            q[...] += 0.1 * p
            p[...] -= 0.1 * q

        loop(step, 5)
        return s, q, p

    start = np.array([1.0, 0.0])
    assert_close(run(leapfrog, start, loop), leapfrog(start, python_loop))


def test_a_stale_view_warns_in_a_later_call_too(mode):
    x = un.zeros(2)
    v = x[:1]
    captures, takes = un.function(lambda: v * 1), un.function(lambda v: v * 1)
    for _ in range(4):
        x[1] = 1.0
        assert_equal([captures(), takes(v)], [[0], [0]])
    x[0] = 1.0
    for call in (captures, lambda: takes(v)):
        with pytest.warns(StaleViewWarning):
            assert_equal(call(), [0])


def test_a_compiled_write_makes_just_its_own_elements_stale(mode):
    x = un.zeros((2, 2))
    first, second = x[0], x[1]
    un.function(lambda a: a.__setitem__(1, 5.0))(x)
    un.function(lambda: x.__setitem__((1, 0), 6.0))()
    assert_equal(first, [0, 0])
    with pytest.warns(StaleViewWarning):
        second + 0


@pytest.mark.parametrize(
    "source",
    [
        "v = x[0]; x[1] = 5; out = v",
        "v = x[:, ::2]; x[:, 1::2] += 5; out = v",
        "v = x[0]; x[[1, 2], [0, 0]] = 5; out = v",
        "v = x[0]; x[np.arange(3) > 0] = 5; out = v",
        "v = x[0]; x[0, 0] = 5; out = v[1:] + v[2]",
        "v = x[0]; x[0, 0] = 5; v[1:] += 1; out = x",
        "v = x[0]; x += 1; v *= 2; out = v",
        "v = x[:2]; w = v[:1][:, :2]; w[0] = 9; out = v",
        "v = x[0].copy(); x[0] = 5; out = v",
        "v = x.T.reshape(-1); x[0] = 5; out = v",
        "v = x.T.reshape(-1); w = v[:2]; w[0] = 9; out = v + x.sum()",
        "v = x[:, :2].ravel(); v[0] = 9; out = x",
        "z = x * 1j; a, b = z.real, z.imag; a += 1; out = b",
        "rows = list(x)\nfor row in rows: row *= 2\nout = sum(rows)",
        "v = x\nfor _ in range(9): v = v[::-1].T\nv[1:] = -1; v[0, :2] += v[1, :2]; out = x",
        "v = (2 * x.T).copy(); v.ravel()[1] = -1; out = v",
    ],
)
def test_what_numpy_computes_alike_gives_no_warning(mode, source):
    def program(m):
        names = {"np": np, "x": m.copy()}
        exec(source, names)
        return names["out"]

    assert_equal(run(program, M), program(M))


@pytest.mark.parametrize(
    "source",
    [
        "v = x[0]; x[0, 1] = 5; v + 0",
        "v = x[0]; x[0, 1] = 5; v[1]",
        "v = x[0]; x[0, 1] = 5; v[1:] + 0",
        "v = x[0]; x[:, 2][0] = 5; v.sum()",
        "v = x.T; x[x > 3] = 5; v + 0",
        "v = x.reshape(-1); x *= 2; v + 0",
        "x[0], x[1] = x[1], x[0]",
    ],
)
def test_a_stale_read_warns(mode, source):
    with pytest.warns(StaleViewWarning):
        run(lambda m: exec(source, {"x": m.copy()}), M)


def test_many_writes_are_told_apart():
    x = un.zeros(200)
    even, last = x[::2], x[-1:]
    for i in range(1, 200, 2):
        x[i] = 1.0
    assert_equal(even, np.zeros(100))
    with pytest.warns(StaleViewWarning):
        last + 0


def test_a_write_that_is_dropped_leaves_views_current():
    x = un.ones(2)
    v = x[:1]
    un.numerical_gradient(lambda p: x.__iadd__(p).sum(), 1.0)
    assert_equal(v, [1])


@pytest.mark.parametrize("share", [un.from_dlpack, lambda a: un.asarray(a, copy=False)])
def test_a_copy_of_shared_memory_is_a_copy(mode, share):
    a = np.ones(3)
    shared = share(a)
    copies = [shared.copy(), un.array(shared), un.Variable(shared), shared.astype(un.float64)]
    copies += [shared[:].flatten(), un.reshape(shared, 3, copy=True), run(un.copy, shared)]
    copies.append(un.Variable(np.zeros(3)).assign(shared))
    a *= 5
    assert_equal([shared, *copies], [a, *np.ones((8, 3))])


def test_a_copy_of_a_slice_lets_its_parent_go(mode):
    def simulate():
        u, probes, step = un.ones((300, 300)), [], un.function(lambda u: u * 1.01)
        for _ in range(200):
            u = step(u)
            probes.append(u[0, :2].copy())

    assert peak_megabytes(simulate) < 20


def test_a_chain_of_views_does_not_grow(mode):
    root, total = un.arange(4.0), un.Variable(0.0)
    x = root
    for _ in range(2001):
        x = x[::-1]
    assert len(x._view.steps) < 10
    un.function(lambda x: [total.assign_add(x[0]), x.__setitem__(1, 9.0)])(x)
    assert_equal([total, root], [3, [0, 1, 9, 3]])


def test_a_write_to_the_ravel_of_a_fortran_ordered_result_warns(mode):
    def f(x):
        a = 2 * x.T
        v = a.ravel()
        v -= v.mean()
        return a.sum()

    with pytest.warns(MemoryOrderWarning):
        run(f, M)


def halve_through_a_reshape(part):
    column = part.reshape(-1, 1)
    column *= 0.5


@pytest.mark.parametrize("xp", [np, un])
@pytest.mark.parametrize("is_nested", [False, True])
def test_a_write_through_a_reshape_of_an_argument_warns_only_where_numpy_copies(xp, is_nested):
    inner = un.function(un.convert(halve_through_a_reshape))
    halve = un.function(un.convert(lambda part: inner(part))) if is_nested else inner
    for key in (np.s_[1:], np.s_[:, 1], np.s_[:, ::2]):
        expected, found = M.copy(), xp.array(M)
        halve_through_a_reshape(expected[key])
        halve(found[key])
        np.testing.assert_array_equal(found, expected)
    with pytest.warns(MemoryOrderWarning, match="has gaps"):
        halve(xp.array(M)[:, 2:])


@pytest.mark.parametrize(
    "call", [lambda f, y: un.checkpoint(f)(y), lambda f, y: un.cond(y[0] > 0, f, lambda _: None, y)]
)
def test_a_checkpoint_or_a_branch_keeps_a_write_to_its_argument(mode, call):
    def square(y):
        y *= y

    def f(x):
        y = x.copy()
        call(square, y)
        return y.sum()

    x = np.array([1.0, 2.0])
    assert_equal([un.grad(f)(x), run(un.grad(f), x)], [2 * x, 2 * x])


def doubled(u):
    u *= 2


def stepped(params):
    params["w"] = params["w"] + 1


def test_a_write_that_function_does_not_pass_back_warns(mode):
    u, params, items = np.ones(2), {"w": un.asarray(1.0)}, [1.0]
    for f, argument in ((doubled, u), (stepped, params), (lambda xs: xs.append(2.0), items)):
        with pytest.warns(LostWriteWarning, match="does not write back"):
            un.function(f)(argument)
    assert (u.tolist(), params["w"], items) == ([1, 1], 1, [1.0])


def test_it_warns_even_if_the_trace_was_made_for_a_tensor(mode):
    f, tensor = un.function(doubled), un.ones(2)
    for _ in range(3):
        f(tensor)
    with pytest.warns(LostWriteWarning):
        f(np.ones(2))
    assert_equal(tensor, [8, 8])


def test_other_writes_that_change_only_a_copy_warn(mode):
    @un.custom_gradient
    def custom(u):
        doubled(u)
        return u, lambda g: 2 * g

    for f in (custom, lambda u: un.vmap(lambda _, u: doubled(u), (0, None))(u, u)):
        with pytest.warns(LostWriteWarning):
            run(f, np.ones(2))


def test_an_argument_that_is_differentiated_or_mapped_is_not_written_back(mode):
    def f(u):
        doubled(u)
        return u.sum()

    x = un.ones((2, 2))
    assert_equal([run(un.grad(f), x), run(un.vmap(f), x), x], [2 * x, [4, 4], np.ones((2, 2))])
