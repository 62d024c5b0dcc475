"""Which other names see a write: the same as in NumPy."""

import numpy as np
import pytest
from helpers import assert_close, assert_equal, run

import unified as un

P = np.array([2.0, 3.0, 5.0])
M = np.array([[2.0, 1.0], [0.5, 3.0]])


def test_a_scalar_is_rebound(mode):
    def powers(p):
        m, out = p[0], []
        for _ in range(3):
            m *= p[1]
            out.append(m)
        return out

    assert_equal(run(powers, P), powers(P))
    assert_equal(run(un.grad(lambda p: sum(powers(p))), P), [39, 68, 0])


WITHOUT_AXES = [
    "p[0]", "p[0] * p[1]", "+p[0]", "p @ p", "m[0][1]", "next(iter(p))", "p[0].real",
    "p[0].astype(float)", "p[0].reshape(())", "xp.take(p, 1)", "xp.quantile(p, 0.3)",
    *(f"xp.{name}(p)" for name in ["sum", "mean", "max", "std", "var", "median"]),
    *(f"xp.{name}(p)" for name in ["nanmean", "nanmax", "nanstd", "average", "trapezoid", "ptp"]),
    *(f"xp.{name}(p, p)" for name in ["dot", "vdot", "inner", "vecdot"]),
    *(f"xp.linalg.{name}(m)" for name in ["norm", "det", "cond", "trace", "matrix_norm"]),
    "xp.linalg.vector_norm(p, ord=1)", "xp.linalg.slogdet(m)[1]", "xp.linalg.multi_dot([p, p])",
    "xp.trace(m)", "xp.einsum('i,i', p, p)", "xp.interp(2.5, p, p)", "xp.polyval(p, 2.0)",
    "xp.clip(p[0], 0, 9)", "xp.argmax(p)",
    # These are arrays.
    "xp.asarray(p[0])", "xp.array(1.0)", "xp.zeros(())", "xp.full((), p[0])", "xp.copy(p[0])",
    "xp.zeros_like(p[0])", "xp.ones_like(p[0])", "p[:1].reshape(())", "p[0, ...]",
    "xp.array(1).astype(float)",
]  # fmt: skip


def test_values_without_axes(mode):
    def moved(xp, p, m):
        found = {}
        for source in WITHOUT_AXES:
            first = second = eval(source, {"xp": xp, "p": p.copy(), "m": m})
            second += 1
            found[source] = second - first
        return found

    found = run(lambda p, m: moved(un, p, m), P, M)
    assert {key: round(x.item()) for key, x in found.items()} == {
        key: round(x.item()) for key, x in moved(np, P, M).items()
    }


def test_an_outer_scalar_adds_up(mode):
    total, v = un.sum(P), un.Variable(0.0)

    def add(x, alias=v):
        nonlocal total
        total += x
        alias += x
        return None, None

    step = un.function(add)
    step(1.0)
    step(2.0)
    run(lambda: un.scan(lambda _, x: add(x), None, P))
    un.scan(lambda _, x: add(x), None, P)
    assert_equal([total, v], [33, 23])


@pytest.mark.parametrize(
    "source",
    [
        "z.real *= 2",
        "z.imag = 7",
        "z.real[0] = z.imag[1]",
        "np.imag(z.T)[0] += 1",
        "np.real(y)[0] = 9",
        "y.real += 1",
        "y.conj()[0] = 9",
        "np.conj(y)[0] = 9",
        "np.einsum('ii->i', y)[:] += 1",
        "np.einsum('ij->ji', y)[0] = 9",
        "np.einsum('ij->i', y)[0] = 9",
        "y[0, 1, ...][...] = 9",
        "y[0, 1].reshape(1)[0] = 9",
        "np.diff(y, 0)[0] = 9",
        "np.linalg.matrix_power(y, 1)[0] = 9",
        "np.atleast_3d(y)[0] = 9",
        "np.broadcast_arrays(y, 1)[0][0] = 9",
        "np.unstack(y, axis=1)[0][:] = 9",
        "np.hsplit(y, 2)[1][:] = 9",
        "np.linalg.matrix_transpose(y)[0] = 9",
        "np.fill_diagonal(y[::-1], 9)",
    ],
)
def test_writes_through_views(mode, source):
    def written(m):
        names = {"np": np, "y": m.copy(), "z": m + 1j * m.T}
        exec(source, names)
        return names["y"], names["z"]

    assert_close(run(written, M), written(M))


def test_writes_through_parts_are_differentiated(mode):
    def f(m):
        z = m + 1j * m.T
        z.real *= m
        np.einsum("ii->i", z)[:] *= m[0]
        return abs(z).sum()

    un.assert_gradients(un.function(f), M)


@pytest.mark.parametrize(
    "source", ["y.imag[0] = 1", "y.imag = 1", "np.linalg.diagonal(y)[0] = 1", "y[0, 0].real = 1"]
)
def test_what_numpy_cannot_write_to_raises(mode, source):
    with pytest.raises(un.errors.ArgumentError, match=r"read-only|of a scalar"):
        run(lambda y: exec(source, {"np": np, "y": y}), M)
